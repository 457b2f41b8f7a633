import numpy as np
import pytest
import torch
from scipy import ndimage, stats

from benchmarks.toolkits import pysaliency_scores
from torchsal import datasets, metrics
from torchsal.metrics.fixations import FixationTruth

pytestmark = pytest.mark.filterwarnings("ignore:::pysaliency")


def scene(seed, size=(30, 40), levels=None):
    """A map, fixations that favour its peaks (some repeated), and their density."""
    random = np.random.default_rng(seed)
    saliency = ndimage.gaussian_filter(random.random(size), 3)
    saliency = (saliency - saliency.min()) / np.ptp(saliency)
    weights = saliency.ravel() ** 3
    counts = random.multinomial(random.integers(20, 90), weights / weights.sum()).reshape(size)
    if levels:
        saliency = np.round(saliency * (levels - 1)) / (levels - 1)
    density = ndimage.gaussian_filter(counts.astype(float), 2)
    return tuple(torch.from_numpy(plane)[None] for plane in (saliency, counts, density))


def batch(count, **options):
    scenes = [scene(seed, **options) for seed in range(count)]
    return tuple(map(torch.stack, zip(*scenes, strict=True)))


def accumulate(scenes, pool=None):
    scores = metrics.FixationScores(pool or metrics.FixationPool(counts for _, counts, _ in scenes))
    for triple in scenes:
        scores.update(*triple)
    return scores


def assert_matches_pysaliency(scenes):
    pytest.importorskip("pysaliency")
    expected, actual = pysaliency_scores(scenes), accumulate(scenes).compute()
    assert {name: actual[name] for name in expected} == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("levels", [None, 2, 16])
def test_a_set_of_mixed_sizes_scores_as_in_pysaliency(levels, backend):
    sizes = [(30, 40), (30, 40), (45, 28), (21, 64)]
    assert_matches_pysaliency([scene(seed, size, levels) for seed, size in enumerate(sizes)])


def test_constant_maps_score_as_in_pysaliency(backend):
    scenes = [scene(seed) for seed in range(2)]
    assert_matches_pysaliency(
        [(x * 0 + 0.25 * (n + 1), *rest) for n, (x, *rest) in enumerate(scenes)]
    )


def test_toronto_scores_as_in_pysaliency(data_root):
    toronto = datasets.Toronto(data_root)
    items = [toronto[index] for index in range(3)]
    assert_matches_pysaliency([(image[:1] / 255, *gaze) for image, gaze in items])


def test_functions_batches_and_devices_agree(device, monkeypatch):
    monkeypatch.setattr("torchsal.metrics.inputs.block_length", lambda *_: 3)
    maps, fixations, density = batch(5, levels=64)
    expected = accumulate(list(zip(maps, fixations, density, strict=True))).compute()
    maps, fixations, density = maps.to(device), fixations.to(device), density.to(device)
    assert accumulate([(maps, fixations, density)]).compute() == pytest.approx(expected, abs=1e-9)
    for name, score in expected.items():
        actual = getattr(metrics, name)(maps, density if name in ("cc", "sim", "kl") else fixations)
        assert actual.device.type == device.type
        assert actual.item() == pytest.approx(score, abs=1e-9)


def test_pooled_auc_is_the_rank_statistic_of_the_whole_set():
    maps, fixations, density = batch(4, levels=256)
    positives = maps.flatten().repeat_interleave(fixations.flatten())
    wins = stats.mannwhitneyu(positives, maps.flatten()).statistic
    scores = accumulate([(maps, fixations, density)])
    assert scores.compute()["auc_pooled"] == pytest.approx(wins / len(positives) / maps.numel())
    false_rate, true_rate = scores.roc()
    assert torch.trapezoid(true_rate, false_rate) == pytest.approx(scores.compute()["auc_pooled"])


def test_auc_borji_estimates_the_auc_at_thresholds_a_tenth_apart():
    maps, fixations, _ = batch(8)
    state = torch.get_rng_state()
    score = metrics.auc_borji(maps, fixations)
    assert score == pytest.approx(metrics.auc((maps * 10).floor(), fixations).item(), abs=3e-3)
    assert score == metrics.auc_borji(maps, fixations)
    assert torch.equal(state, torch.get_rng_state())


def test_ties_count_half():
    saliency = torch.tensor([[[1.0, 1, 0, 0, 0, 0, 0, 0]]])
    fixations = torch.tensor([[[1, 0, 1, 0, 0, 0, 0, 0]]])
    assert metrics.auc(saliency, fixations) == ((6 + 2 / 2) / 8 + (6 / 2) / 8) / 2
    for metric in (metrics.auc, metrics.auc_pooled, metrics.auc_judd, metrics.auc_borji):
        assert metric(saliency * 0, fixations) == 0.5


def test_an_image_without_fixations_is_a_counted_skip(device):
    maps, fixations, density = (x.to(device) for x in batch(3))
    expected = accumulate([(maps[1:], fixations[1:], density[1:])]).compute()
    fixations[0], density[0] = 0, 0
    for scenes in ([(maps, fixations, density)], list(zip(maps, fixations, density, strict=True))):
        scores = accumulate(scenes)
        assert scores.compute() == pytest.approx(expected)
        assert scores.skipped() == dict.fromkeys(expected.keys() - {"auc_pooled"}, 1)
        assert np.isfinite(list(scores.intervals().values())).all()


def test_more_fixations_than_pixels_score_as_in_pysaliency():
    scenes = [scene(seed, (8, 9)) for seed in range(3)]
    assert sum(counts.sum() for _, counts, _ in scenes) > 8 * 9
    assert_matches_pysaliency(scenes)


def test_borjis_draws_are_bounded():
    maps, fixations, _ = batch(1)
    assert FixationTruth(1000 * fixations).drawn.numel() == 2**18
    expected = metrics.auc((maps * 10).floor(), fixations).item()
    assert metrics.auc_borji(maps, 1000 * fixations) == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("count", [-1, 0.5])
def test_a_count_that_is_none_is_refused(count):
    with pytest.raises(ValueError, match="whole counts"):
        metrics.auc(torch.zeros(1, 1, 2), torch.tensor([[[1, count]]]))


def test_shards_merge_exactly():
    scenes = [scene(seed) for seed in range(5)]
    whole = accumulate(scenes)
    merged = accumulate(scenes[:2], whole.pool)
    merged.add(accumulate(scenes[2:], whole.pool).statistics())
    assert merged.compute() == whole.compute()


def test_information_gain_over_a_baseline():
    maps, fixations, density = batch(3)
    difference = metrics.ig(density, fixations) - metrics.ig(maps, fixations)
    assert metrics.ig(density, fixations, baseline=maps) == pytest.approx(difference.item())


def test_a_density_in_place_of_fixations_is_refused():
    maps, _, density = batch(1)
    with pytest.raises(ValueError, match="is this the density"):
        metrics.auc(maps, density)


@pytest.mark.parametrize("seed", range(10))
def test_scores_do_not_depend_on_a_maps_scale(seed):
    maps, fixations, density = batch(3)
    expected = accumulate([(maps, fixations, density)]).compute()
    gains = torch.from_numpy(10 ** np.random.default_rng(seed).uniform(-12, 6, (3, 1, 1, 1)))
    for changed in maps * gains, maps / maps.sum((2, 3), keepdim=True):
        scores = accumulate([(changed, fixations, density * gains.flip(0))]).compute()
        assert scores == pytest.approx(expected, abs=1e-6)
