"""The files that programs read: scores, per-image rows and paired tests."""

import csv
import io
import itertools
import json
import math
from collections.abc import Iterable, Sequence

import torch

from torchsal.evaluation.result import Evaluation


def scores_json(evaluation: Evaluation) -> str:
    # A float64 sum's last digits depend on the number of threads, and the file should not.
    scores = {
        label: {metric: round(score, 10) for metric, score in row.items()}
        for label, row in evaluation.items()
    }
    return json.dumps(scores, indent=2) + "\n"


def per_image_csv(evaluation: Evaluation) -> str:
    def rows(label: str) -> Iterable[list[str]]:
        scores = torch.stack(list(evaluation.per_image(label).values()), dim=1).tolist()
        for name, row in zip(evaluation.names, scores, strict=True):
            yield [_as_text(name), _as_text(label), *map(_number, row)]

    header = ["image", "method", *evaluation.per_image(next(iter(evaluation)))]
    return _csv(header, itertools.chain.from_iterable(map(rows, evaluation)))


def tests_csv(evaluation: Evaluation) -> str:
    rows = []
    for metric, tests in evaluation.paired_tests.items():
        for pair in filter(tests.__contains__, itertools.combinations(evaluation, 2)):
            difference, interval, *p_values = tests[pair]
            numbers = [*map(_number, (difference, *interval)), *(f"{p:.4g}" for p in p_values)]
            rows.append([metric, *map(_as_text, pair), *numbers])
    return _csv(["metric", "method", "other", "difference", "low", "high", "p", "p_holm"], rows)


def _csv(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(itertools.chain([header], rows))
    return text.getvalue()


def _number(value: float) -> str:
    return "" if math.isnan(value) else f"{value:.6f}"


def _as_text(cell: str) -> str:
    """Keep a spreadsheet from running the cell as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
