"""An evaluation as files: scores, per-image rows, curves and a web page."""

import base64
import csv
import io
import json
import math
import os
from collections import Counter
from pathlib import Path
from typing import Any

import jinja2
import torch
from PIL import Image
from torch import Tensor

from torchsal.datasets import Gaze
from torchsal.evaluation.figures import curves_png
from torchsal.evaluation.kinds import KINDS
from torchsal.evaluation.result import Evaluation
from torchsal.io.store import require_folder, save_files
from torchsal.metrics import LOWER_IS_BETTER
from torchsal.ops.maps import stretch, to_bytes
from torchsal.ops.resample import fit, resize

_FILES = ("scores.json", "per_image.csv", "curves.png", "report.html")
_EXAMPLES = 3
_THUMBNAIL_SIDE = 200


def check_folder(folder: str | os.PathLike[str]) -> None:
    """Create the folder, and raise now what `save_report` would about it, before any work is spent.

    Raises:
        FileExistsError: A name is taken by a file that torchsal did not write.
        PermissionError: The folder is not writable.

    Example:
        >>> check_folder("results")
    """
    require_folder(Path(folder), _FILES)


def save_report(evaluation: Evaluation, folder: str | os.PathLike[str]) -> None:
    """Write `scores.json`, `per_image.csv`, `curves.png` and `report.html`.

    Raises:
        FileExistsError: One of these names is taken by a file that torchsal did not write.

    Example:
        >>> result = torchsal.evaluate(["center"], torchsal.datasets.ECSSD("data/ecssd"))
        >>> save_report(result, "results")
        >>> Path("results/report.html").is_file()
        True
    """
    curves = curves_png(evaluation)
    contents = (
        _scores_json(evaluation),
        _per_image_csv(evaluation),
        curves,
        _page(evaluation, curves),
    )
    encoded = [
        content.encode(errors="backslashreplace") if isinstance(content, str) else content
        for content in contents
    ]
    save_files(Path(folder), dict(zip(_FILES, encoded, strict=True)))


def _scores_json(evaluation: Evaluation) -> str:
    # A float64 sum's last digits depend on the number of threads, and the file should not.
    scores = {
        label: {metric: round(score, 10) for metric, score in row.items()}
        for label, row in evaluation.items()
    }
    return json.dumps(scores, indent=2) + "\n"


def _per_image_csv(evaluation: Evaluation) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["image", "method", *evaluation.per_image(next(iter(evaluation)))])
    for label in evaluation:
        rows = torch.stack(list(evaluation.per_image(label).values()), dim=1).tolist()
        for name, row in zip(evaluation.names, rows, strict=True):
            cells = ("" if math.isnan(value) else f"{value:.6f}" for value in row)
            writer.writerow([_as_text(name), _as_text(label), *cells])
    return text.getvalue()


def _as_text(cell: str) -> str:
    """Keep a spreadsheet from running the cell as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def _page(evaluation: Evaluation, curves: bytes) -> str:
    experiment = evaluation.experiment
    ranked_by = "auc" if experiment.has_fixations else "weighted_f"
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("torchsal.evaluation", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report.html").render(
        evaluation=evaluation,
        experiment=experiment,
        dataset=type(experiment.dataset).__name__,
        lower_is_better=LOWER_IS_BETTER,
        curves=_data_url(curves, "png"),
        ranked_by=ranked_by,
        kinds=KINDS,
        counts=Counter(kind for found in evaluation.kinds for kind in found),
        by_kind={label: evaluation.by_kind(label) for label in evaluation},
        examples={label: _examples(evaluation, label, ranked_by) for label in evaluation},
        settings={label: _describe(method) for label, method in experiment.methods.items()},
    )


def _describe(method: Any) -> str:
    stages = method if isinstance(method, torch.nn.Sequential) else [method]
    return " → ".join(getattr(stage, "__qualname__", None) or repr(stage) for stage in stages)


def _examples(evaluation: Evaluation, label: str, metric: str) -> dict[str, list[dict[str, Any]]]:
    """A method's best and worst images. No map was kept, so these few are computed again."""
    experiment, scores = evaluation.experiment, evaluation.per_image(label)[metric].tolist()
    defined = (row for row, score in enumerate(scores) if not math.isnan(score))
    ranking = sorted(defined, key=lambda row: -scores[row])
    best = min(_EXAMPLES, (len(ranking) + 1) // 2)

    def example(row: int) -> dict[str, Any]:
        sample = experiment.load(evaluation.positions[row])
        images = experiment.images([sample])
        saliency = experiment.maps(label, [sample], images)[0]
        truth = sample.truth.density if isinstance(sample.truth, Gaze) else sample.truth
        pictures = {
            "image": _thumbnail(images[0]),
            "truth": _thumbnail(truth / truth.max().clamp(min=1)),
            "map": _thumbnail(stretch(saliency.float())),
        }
        return {"name": evaluation.names[row], "score": scores[row], "pictures": pictures}

    rows = {"Best": ranking[:best], "Worst": ranking[best:][::-1][:_EXAMPLES]}
    return {title: list(map(example, chosen)) for title, chosen in rows.items()}


def _thumbnail(planes: Tensor) -> str:
    """`(1 or 3, H, W)` in [0, 1] as a small JPEG."""
    small = resize(planes[None].float().cpu(), fit(planes.shape[-2:], _THUMBNAIL_SIDE))[0]
    pixels = to_bytes(small.expand(3, -1, -1).clamp(0, 1)).permute(1, 2, 0)
    file = io.BytesIO()
    Image.fromarray(pixels.numpy()).save(file, "JPEG", quality=85)
    return _data_url(file.getvalue(), "jpeg")


def _data_url(content: bytes, format: str) -> str:
    return f"data:image/{format};base64,{base64.b64encode(content).decode()}"
