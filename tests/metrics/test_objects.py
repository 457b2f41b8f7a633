import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage
from scipy.spatial import distance as spatial

from benchmarks.toolkits import pysodmetrics_results, pysodmetrics_scores
from torchsal import datasets, functional, metrics, segment
from torchsal.metrics.objects import ObjectComparison, ObjectTruth
from torchsal.ops.distance import distance_transform

NAMES = ["mae", "max_f", "mean_f", "adaptive_f", "weighted_f", "s_measure", "e_measure", "iou"]


def reference(pairs, toolkit=pysodmetrics_scores):
    pytest.importorskip("py_sod_metrics")
    scores = toolkit([(saliency, mask.byte() * 255) for saliency, mask in pairs])
    ious = [jaccard(saliency, mask) for saliency, mask in pairs if mask.any()]
    return scores | {"iou": np.mean(ious)} if ious else scores


def jaccard(saliency, mask):
    levels = saliency.numpy().ravel() / 255
    levels = (levels - levels.min()) / np.ptp(levels) if np.ptp(levels) else levels
    return 1 - spatial.jaccard(levels > 0.5, mask.numpy().ravel())


def scene(seed, size=(37, 50)):
    """A blobby mask, and a noisy map of it that spans a random range of levels."""
    random = np.random.default_rng(seed)
    field = ndimage.gaussian_filter(random.normal(size=size), 4)
    mask = field > np.quantile(field, random.uniform(0.3, 0.95))
    saliency = field / field.std() + random.normal(size=size) * random.uniform(0, 2)
    saliency = (saliency - saliency.min()) / np.ptp(saliency)
    saliency = saliency * random.integers(20, 200) + random.integers(0, 55)
    return torch.from_numpy(saliency.astype(np.uint8))[None], torch.from_numpy(mask)[None]


def batch(count):
    return tuple(map(torch.stack, zip(*map(scene, range(count)), strict=True)))


def accumulate(pairs):
    scores = metrics.ObjectScores()
    for pair in pairs:
        scores.update(*pair)
    return scores


@pytest.mark.parametrize("seed", range(12))
def test_each_image_scores_as_in_pysodmetrics(seed):
    expected = reference([scene(seed)])
    assert accumulate([scene(seed)]).compute() == pytest.approx(expected, abs=1e-6)


def test_functions_and_curves_of_a_batch_match_pysodmetrics():
    maps, masks = batch(6)
    pairs = list(zip(maps, masks, strict=True))
    expected, curves = reference(pairs), reference(pairs, pysodmetrics_results)["pr"]
    actual = {name: getattr(metrics, name)(maps, masks).item() for name in NAMES}
    assert actual == pytest.approx(expected, abs=1e-6)
    for precision, recall in (
        metrics.precision_recall(maps, masks),
        accumulate([(maps, masks)]).precision_recall(),
    ):
        np.testing.assert_allclose(precision, curves["p"][::-1], atol=1e-6)
        np.testing.assert_allclose(recall, curves["r"][::-1], atol=1e-6)


def test_real_maps_score_as_in_pysodmetrics(data_root):
    dataset = datasets.MSRA10K(data_root)
    for image, (_, mask) in list(zip(dataset.images, dataset, strict=True))[::3]:
        for file in sorted((data_root / "msra10k/Saliency").glob(f"{image.stem}_*"))[::2]:
            pairs = [(datasets.read_map(file), mask)]
            assert accumulate(pairs).compute() == pytest.approx(reference(pairs), abs=1e-5)


@pytest.mark.parametrize("mask_kind", ["blobs", "empty", "full", "dot"])
@pytest.mark.parametrize("map_kind", ["noisy", "black", "white", "binary"])
def test_degenerate_pairs_score_as_in_pysodmetrics(map_kind, mask_kind, backend, device):
    saliency, mask = scene(0)
    dot = torch.zeros_like(mask)
    dot[0, 9, 20] = True
    maps = {"noisy": saliency, "black": saliency * 0, "white": saliency * 0 + 255}
    maps["binary"] = mask.byte() * 255
    masks = {"blobs": mask, "empty": mask & False, "full": mask | True, "dot": dot}
    pairs = [(maps[map_kind], masks[mask_kind])]
    scores = accumulate([[x.to(device) for x in pairs[0]]]).compute()
    assert scores == pytest.approx(reference(pairs), abs=1e-6)


def test_a_constant_grey_map_keeps_its_value():
    pairs = [(torch.full((1, 37, 50), 77, dtype=torch.uint8), scene(0)[1])]
    assert accumulate(pairs).compute() == pytest.approx(reference(pairs), abs=1e-6)


@pytest.mark.parametrize("size", [(1, 1), (1, 9), (6, 7)])
def test_a_mask_in_the_last_corner_gives_finite_scores(size):
    mask = torch.zeros(1, *size, dtype=torch.bool)
    mask[0, -1, -1] = True
    assert set(accumulate([(mask.float(), mask)]).compute()) == set(NAMES)


def test_formats_batches_and_devices_agree(device):
    maps, masks = batch(5)
    expected = accumulate(zip(maps, masks, strict=True)).compute()
    maps, masks = maps.to(device), masks.to(device)
    for pair in (
        (maps, masks),
        (maps / 255, masks.byte() * 255),
        (maps[None], masks[None].float()),
    ):
        assert accumulate([pair]).compute() == pytest.approx(expected, abs=1e-6)
    assert metrics.weighted_f(maps, masks).device.type == device.type


def test_functions_do_not_depend_on_their_chunks(monkeypatch):
    maps, masks = batch(5)
    expected = accumulate([(maps, masks)]).compute()
    monkeypatch.setattr("torchsal.metrics.inputs.block_length", lambda *_: 2)
    actual = {name: getattr(metrics, name)(maps, masks).item() for name in NAMES}
    assert actual == pytest.approx(expected, abs=1e-6)


def test_shards_merge_exactly():
    maps, masks = batch(7)
    merged = accumulate([(maps[:2], masks[:2])])
    merged.add(accumulate([(maps[2:], masks[2:])]).statistics())
    assert merged.compute() == accumulate([(maps, masks)]).compute()


def test_per_image_scores_average_to_the_sets():
    scores = accumulate([batch(7)])
    means = {name: values.mean().item() for name, values in scores.per_image().items()}
    assert means == pytest.approx(scores.compute())


def test_intervals_match_the_normal_approximation():
    scores = accumulate([batch(60)])
    errors = scores.per_image()["mae"]
    margin = 1.96 * errors.std().item() / 60**0.5
    expected = errors.mean().item() - margin, errors.mean().item() + margin
    assert scores.intervals()["mae"] == pytest.approx(expected, abs=0.15 * margin)
    assert scores.intervals() == scores.intervals()


def test_segment_f_comes_from_the_mean_precision_and_recall(device):
    masks = torch.tensor([[1, 1, 0, 0], [1, 1, 1, 1], [1, 0, 0, 0]], device=device)
    predicted = torch.tensor([[1, 1, 1, 1], [1, 0, 0, 0], [0, 0, 0, 0]], device=device)
    scores = metrics.SegmentScores()
    scores.update(predicted.view(3, 1, 2, 2).bool(), masks.view(3, 1, 2, 2))
    precision, recall = (0.5 + 1 + 0) / 3, (1 + 0.25 + 0) / 3
    f = 1.3 * precision * recall / (0.3 * precision + recall)
    assert list(scores.compute().values()) == pytest.approx([precision, recall, f])


@pytest.mark.parametrize(
    ("maps", "error", "message"),
    [
        (torch.zeros(4, 4), ValueError, r"\(\.\.\., 1, H, W\)"),
        (torch.zeros(1, 4, 5), ValueError, "masks must have the maps' shape"),
        (torch.full((1, 4, 4), torch.nan), ValueError, "NaN"),
        (np.zeros((1, 4, 4)), TypeError, "must be a tensor"),
    ],
)
def test_bad_maps_are_refused(maps, error, message):
    with pytest.raises(error, match=message):
        metrics.mae(maps, torch.zeros(1, 4, 4, dtype=torch.bool))


@pytest.mark.parametrize("size", [(1, 1), (1, 13), (9, 1), (16, 32), (23, 41)])
def test_distance_transform_matches_scipy_ties_included(size, backend, device):
    shares = np.array([0.005, 0.02, 0.1, 0.6, 0])[:, None, None]
    masks = np.random.default_rng(0).random((5, *size)) < shares
    results = distance_transform(torch.from_numpy(masks).to(device))
    for mask, distance, nearest in zip(masks, *(x.cpu() for x in results), strict=True):
        if not mask.any():
            assert distance.isinf().all()
            assert nearest.flatten().tolist() == list(range(mask.size))
            continue
        expected, (rows, columns) = ndimage.distance_transform_edt(~mask, return_indices=True)
        np.testing.assert_allclose(distance, expected, rtol=1e-6)
        np.testing.assert_array_equal(nearest, rows * size[1] + columns)


@pytest.mark.parametrize("seed", range(10))
def test_scores_do_not_depend_on_a_maps_scale(seed):
    random = np.random.default_rng(seed)
    maps, masks = batch(3)
    maps = maps + torch.from_numpy(random.random(maps.shape))
    expected = accumulate([(functional.stretch(maps), masks)]).compute()
    gains = torch.from_numpy(10 ** random.uniform(-12, 6, (3, 1, 1, 1)))
    for changed in maps * gains, (maps - 300) * gains, maps / maps.sum((2, 3), keepdim=True):
        assert accumulate([(changed, masks)]).compute() == pytest.approx(expected, abs=1e-9)
        assert metrics.max_f(changed.float(), masks) == pytest.approx(expected["max_f"], abs=1e-3)
        assert torch.equal(segment.otsu(changed), segment.otsu(maps))


@pytest.mark.parametrize(
    "encode",
    [
        lambda masks: masks * 1.0000001,
        lambda masks: masks * 1.2 - 0.1,
        lambda masks: masks * 255.0001,
        lambda masks: masks.half() / 255,
        lambda masks: masks.long() * 15,
        lambda masks: masks.byte() * 128,
        lambda masks: masks.int() * 65535,
        lambda masks: masks * torch.tensor([1, 255, 2]).view(3, 1, 1, 1),
        lambda masks: torch.where(masks, 1 + torch.arange(50) // 25, -1),
    ],
)
def test_any_encoding_of_a_mask_tensor_scores_alike(encode):
    maps, masks = batch(3)
    assert accumulate([(maps, encode(masks))]).compute() == accumulate([(maps, masks)]).compute()
    assert metrics.max_f(maps, encode(masks)) == metrics.max_f(maps, masks)


def test_an_accumulator_reads_a_mask_as_the_set_so_far_asks():
    saliency, mask = scene(0)
    votes = torch.where(mask, 43 + 212 * (torch.arange(50) > 25), 0).byte()
    pairs = [(saliency, votes), (saliency, mask.byte() * 106)]
    expected = [(saliency, truth > 128) for _, truth in pairs]
    assert accumulate(pairs).compute() == accumulate(expected).compute()


def test_scoring_objects_reads_no_value_on_the_host():
    """Tensors on the meta device have none, so whatever would wait for a GPU raises."""
    masks, regions = (
        torch.empty(2, 1, 5, 9, dtype=kind, device="meta") for kind in (torch.bool, torch.int32)
    )
    maps = torch.empty(3, *masks.shape, device="meta")
    statistics = ObjectComparison(maps, ObjectTruth(masks, regions)).statistics()
    assert statistics["segment_recall"].shape == statistics["weighted_f"].shape == (6,)


def test_a_mask_from_a_one_bit_picture_scores_alike():
    saliency, mask = scene(0)
    pillows = torch.from_numpy(np.array(Image.fromarray(mask[0].numpy())))[None]
    assert pillows.view(torch.uint8).max() == 255  # though its dtype is bool
    assert accumulate([(saliency, pillows)]).compute() == accumulate([(saliency, mask)]).compute()
    assert metrics.max_f(saliency, pillows) == metrics.max_f(saliency, mask)


def test_a_mask_that_is_not_finite_is_refused():
    with pytest.raises(ValueError, match="masks hold NaN"):
        metrics.mae(torch.zeros(1, 4, 4), torch.full((1, 4, 4), torch.nan))
