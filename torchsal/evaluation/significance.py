"""Paired bootstrap tests between methods.

A difference is divided by its bootstrap standard error, and read against Student's t. To count the
resamples beyond zero instead would reject too often on few images, and no p could fall below one
over their number, which a correction for many pairs soon needs.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from torchsal.metrics.scores import Scores, bootstrap, interval

REPLICATES = 5000
LEVEL = 0.05
_ROUNDING = 1e-9  # a smaller difference is that of two orders of summing


class PairedTest(NamedTuple):
    """One method's score less another's, on the same images.

    Attributes:
        difference: The first score less the second.
        interval: Its 95% percentile bootstrap interval.
        p: The two-sided p-value of this test alone.
        p_holm: The same, after Holm's correction for all pairs of methods on this metric.

    Example:
        >>> result = torchsal.evaluate(["ft", "center"], torchsal.datasets.ECSSD("data/ecssd"))
        >>> test = result.paired_tests["mae"]["ft", "center"]
        >>> test.difference == result["ft"]["mae"] - result["center"]["mae"]
        True
    """

    difference: float
    interval: tuple[float, float]
    p: float
    p_holm: float

    @property
    def significant(self) -> bool:
        """Whether the corrected p is under 0.05."""
        return self.p_holm < LEVEL


#: By the labels of two methods, in either order.
Tests = dict[tuple[str, str], PairedTest]


class _Estimate(NamedTuple):
    score: float
    replicates: Tensor
    defined: Tensor  # for each image, whether it counts


def compare_pairs(accumulators: Mapping[str, Sequence[Scores]]) -> dict[str, Tests]:
    """By metric, the tests between all methods. Their accumulators hold the same images."""
    parts = [(label, scores) for label, some in accumulators.items() for scores in some]
    resampled = bootstrap([scores for _, scores in parts], REPLICATES)
    estimates: dict[str, dict[str, _Estimate]] = {}
    for (label, scores), replicates in zip(parts, resampled, strict=True):
        defined = {name: values.isfinite() for name, values in scores.per_image().items()}
        pooled = torch.stack(list(defined.values())).any(0)
        for metric, score in scores.compute().items():
            estimate = _Estimate(score, replicates[metric], defined.get(metric, pooled))
            estimates.setdefault(metric, {})[label] = estimate
    return {metric: _corrected_tests(by_label) for metric, by_label in estimates.items()}


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's step-down correction, which holds however the tests depend on each other."""
    ascending, order = torch.tensor(p_values, dtype=torch.float64).sort()
    stepped = (ascending * torch.arange(len(order), 0, -1)).cummax(0).values
    return stepped.clamp(max=1)[order.argsort()].tolist()


def _corrected_tests(estimates: Mapping[str, _Estimate]) -> Tests:
    pairs = list(itertools.combinations(estimates, 2))
    p_values = [_p_value(estimates[first], estimates[second]) for first, second in pairs]
    tests = {}
    for (first, second), p, p_holm in zip(pairs, p_values, holm(p_values), strict=True):
        a, b = estimates[first], estimates[second]
        low, high = interval(a.replicates - b.replicates)
        tests[first, second] = PairedTest(a.score - b.score, (low, high), p, p_holm)
        tests[second, first] = PairedTest(b.score - a.score, (-high, -low), p, p_holm)
    return tests


def _p_value(a: _Estimate, b: _Estimate) -> float:
    from scipy.special import stdtr  # Slow to import.

    count, gap = int((a.defined & b.defined).sum()), abs(a.score - b.score)
    if count < 2 or gap < _ROUNDING:
        return 1.0
    differences = a.replicates - b.replicates
    # Resamples vary less than fresh samples would, by this factor.
    error = differences[differences.isfinite()].std() * math.sqrt(count / (count - 1))
    return 2 * float(stdtr(count - 1, -(gap / error).item()))
