"""A result as one web page that needs no other file."""

import base64
import functools
import io
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2
import torch
from PIL import Image

from torchsal.detectors.pictures import to_picture
from torchsal.evaluation.kinds import KINDS
from torchsal.evaluation.report import examples, tables
from torchsal.evaluation.report.sections import Section, labels_of, metrics_of
from torchsal.evaluation.significance import LEVEL

#: By a figure's name, its files by format.
Figures = Mapping[str, Mapping[str, bytes]]

_EXTREMES = 3
_THUMBNAIL_SIDE = 200


def evaluation_page(section: Section, figures: Figures) -> str:
    """All about one set at one level of noise."""
    evaluation = section.evaluation
    methods = evaluation.experiment.methods
    return _render(
        "evaluation.html",
        figures,
        section=section,
        evaluation=evaluation,
        columns={name: tables.column(evaluation, name, digits=4) for name in metrics_of([section])},
        level=LEVEL,
        kinds=KINDS,
        counts=Counter(kind for found in evaluation.kinds for kind in found),
        by_kind={label: evaluation.by_kind(label) for label in evaluation},
        extremes={label: _extremes(section, label) for label in evaluation},
        settings={label: _describe(method) for label, method in methods.items()},
    )


def comparison_page(
    parts: Sequence[Section], folders: Mapping[tuple[str, float], str], figures: Figures
) -> str:
    """An overview, which links to each part's page in its folder."""
    return _render(
        "comparison.html",
        figures,
        parts=parts,
        folders=folders,
        sets=list(dict.fromkeys(part.name for part in parts)),
        labels=labels_of(parts),
        bands=tables.bands(parts),
        row=tables.row,
        legend=tables.LEGEND.format(star="*", dagger="†"),
    )


def _render(template: str, figures: Figures, **values: Any) -> str:
    sources = {
        name: _jpeg(Image.open(io.BytesIO(files["png"])))
        if name == "examples"
        else _data_url(files["png"], "png")
        for name, files in figures.items()
    }
    page = _environment().get_template(template)
    return page.render(figures=sources, arrow=tables.arrow, **values)


@functools.cache
def _environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("torchsal.evaluation.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def _describe(method: Any) -> str:
    stages = method if isinstance(method, torch.nn.Sequential) else [method]
    return " → ".join(getattr(stage, "__qualname__", None) or repr(stage) for stage in stages)


def _extremes(section: Section, label: str) -> dict[str, list[dict[str, Any]]]:
    def shown(row: int, score: float) -> dict[str, Any]:
        image, truth, maps = examples.example(section, row, [label], _THUMBNAIL_SIDE)
        pictures = {"image": image, "truth": truth, "map": maps[label]}
        urls = {kind: _jpeg(to_picture(pixels)) for kind, pixels in pictures.items()}
        return {"name": section.evaluation.names[row], "score": score, "pictures": urls}

    groups = examples.extremes(section, label, _EXTREMES)
    return {title: [shown(*found) for found in group] for title, group in groups.items()}


def _jpeg(picture: Image.Image) -> str:
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=85)
    return _data_url(file.getvalue(), "jpeg")


def _data_url(content: bytes, format: str) -> str:
    return f"data:image/{format};base64,{base64.b64encode(content).decode()}"
