import itertools

import numpy as np
import pytest
import torch
from scipy import stats

import torchsal
from tests.evaluation.results import METHODS, fixations, objects
from torchsal.evaluation.significance import compare_pairs, holm
from torchsal.metrics import SegmentScores, scores


def evaluate(dataset, methods=METHODS):
    return torchsal.evaluate(methods, dataset, segment=False)


@pytest.mark.parametrize(
    ("dataset", "metric"), [(objects(8), "mae"), (objects(40), "iou"), (fixations(20), "nss")]
)
def test_means_agree_with_scipy(dataset, metric):
    if metric == "iou":
        dataset[3][1].zero_()  # An empty mask has none.
    result = evaluate(dataset)
    for first, second in itertools.permutations(result, 2):
        a, b = (result.per_image(label)[metric].numpy() for label in (first, second))
        gaps, test = (a - b)[np.isfinite(a)], result.paired_tests[metric][first, second]
        expected = stats.bootstrap([gaps], np.mean, method="percentile", random_state=0)
        assert test.difference == pytest.approx(gaps.mean())
        assert test.interval == pytest.approx(
            [*expected.confidence_interval], abs=0.15 * expected.standard_error
        )
        t = stats.t.isf(test.p / 2, len(gaps) - 1)
        assert t == pytest.approx(abs(stats.ttest_rel(a, b, nan_policy="omit").statistic), rel=0.03)


def test_max_f_finds_its_threshold_again_in_each_resample():
    result = evaluate(objects(12))
    red, blue = (
        result.accumulators[x][0].statistics()["f"].double().numpy() for x in ("red", "blue")
    )
    expected = stats.bootstrap(
        [np.arange(12)],
        lambda rows: red[rows].mean(0).max() - blue[rows].mean(0).max(),
        n_resamples=3000,
        method="percentile",
        random_state=0,
    )
    test, error = result.paired_tests["max_f"]["red", "blue"], expected.standard_error
    assert test.interval == pytest.approx([*expected.confidence_interval], abs=0.2 * error)
    t = test.difference / error * (11 / 12) ** 0.5
    assert stats.t.isf(test.p / 2, 11) == pytest.approx(t, rel=0.04)


def test_holm_by_hand():
    assert holm([0.04, 0.01, 0.6, 0.03, 0.7]) == pytest.approx([0.12, 0.05, 1, 0.12, 1])


def test_equal_methods_and_single_images_are_never_significant():
    tests = evaluate(objects(5), {"a": METHODS["red"], "b": METHODS["red"]}).paired_tests
    assert {x["a", "b"] for x in tests.values()} == {(0, (0, 0), 1, 1)}
    tests = evaluate(objects(1)).paired_tests
    assert {test.p for pairs in tests.values() for test in pairs.values()} == {1}


def segment_scores(values):
    accumulator = SegmentScores()
    accumulator.add({"segment_precision": values, "segment_recall": values})
    return [accumulator]


def test_among_many_methods_only_the_better_one_stands_out():
    values = torch.rand(16, 10, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    values[0] += 2
    tests = compare_pairs({n: segment_scores(row) for n, row in enumerate(values)})["segment_f"]
    assert all(test.significant == (0 in pair) for pair, test in tests.items())
    assert min(test.p for pair, test in tests.items() if 0 not in pair) < 0.05
    best = min(tests.values(), key=lambda test: test.p)
    assert best.p_holm == pytest.approx(120 * best.p)


def test_the_size_of_a_block_changes_no_replicate(monkeypatch):
    accumulators = evaluate(objects(9)).accumulators["red"]
    whole = scores.bootstrap(accumulators, 50)
    monkeypatch.setattr(scores, "_BLOCK", 7 * 256)
    torch.testing.assert_close(scores.bootstrap(accumulators, 50), whole)
