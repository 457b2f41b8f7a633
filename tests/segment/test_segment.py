import numpy as np
import pytest
import torch
from scipy import ndimage
from skimage import color, data, filters

from torchsal import segment
from torchsal.ops.mean_shift import mean_shift_filter


def photograph():
    return torch.from_numpy(data.astronaut()[40:250:7, 140:360:6].copy()).permute(2, 0, 1)


def lab_of(image):
    return color.rgb2lab(image.permute(1, 2, 0).numpy())


def brute_force_modes(lab):
    """Comaniciu and Meer's filter, comparing each point with every pixel."""
    grid = np.indices(lab.shape[:2]).reshape(2, -1).T
    pixels = np.concatenate([grid / 7, lab.reshape(-1, 3) / 10], axis=1)
    modes = pixels.copy()
    for point in modes:
        for _ in range(100):
            squares = (pixels - point) ** 2
            inside = (squares[:, :2].sum(1) < 1 - 1e-9) & (squares[:, 2:].sum(1) < 1)
            step = pixels[inside].mean(0) - point
            point += step
            if step @ step < 0.01:
                break
    return modes[:, 2:].reshape(lab.shape) * 10


def brute_force_regions(modes):
    """Join equal modes, then like regions, then each small region to its closest neighbour."""
    height, width, _ = modes.shape
    colors, labels = modes.reshape(-1, 3), np.arange(height * width)
    pairs = [(p, p + 1) for p in labels if (p + 1) % width]
    pairs += [(p, p + width) for p in labels[:-width]]

    def borders():
        mean = {label: colors[labels == label].mean(0) for label in set(labels)}
        apart = [(p, q) for p, q in pairs + [(q, p) for p, q in pairs] if labels[p] != labels[q]]
        return sorted((np.linalg.norm(mean[labels[p]] - mean[labels[q]]), p, q) for p, q in apart)

    def join(chosen):
        for _, p, q in chosen:
            labels[labels == labels[p]] = labels[q]

    join([border for border in borders() if border[0] < 1])
    while alike := [border for border in borders() if border[0] < 5]:
        join(alike)
    while small := [border for border in borders() if (labels == labels[border[1]]).sum() < 20]:
        join({labels[border[1]]: border for border in reversed(small)}.values())
    return labels


@pytest.fixture(scope="module")
def modes():
    return brute_force_modes(lab_of(photograph()))


def test_modes_match_brute_force(modes, backend, device):
    lab = torch.from_numpy(lab_of(photograph())).permute(2, 0, 1).float().to(device)
    actual = mean_shift_filter(lab, 7, 10.0, 0.01, 100)
    errors = np.abs(actual.permute(1, 2, 0).cpu().numpy() - modes).max(2)
    # A pixel on the very edge of a window may fall either way in float32.
    assert (errors < 1e-3).mean() > 0.99


def test_regions_match_brute_force(modes, device):
    expected = brute_force_regions(modes)
    actual = segment.mean_shift_regions(photograph().to(device)).flatten().cpu().numpy()
    assert len(set(expected)) > 5
    assert ((actual[:, None] == actual) == (expected[:, None] == expected)).mean() > 0.998


def test_regions_of_noise_are_connected_and_large_enough():
    images = torch.rand(2, 3, 31, 45, generator=torch.Generator().manual_seed(0))
    for labels in segment.mean_shift_regions(images)[:, 0].numpy():
        assert np.bincount(labels.ravel()).min() >= 20
        assert all(ndimage.label(labels == label)[1] == 1 for label in np.unique(labels))


@pytest.mark.parametrize("shape", [(3, 1, 1), (1, 3, 4), (0, 3, 8, 8), (2, 1, 3, 1, 9)])
def test_tiny_images_are_one_region(shape):
    regions = segment.mean_shift_regions(torch.rand(shape))
    assert regions.shape == (*shape[:-3], 1, *shape[-2:])
    assert not regions.any()


def test_a_rough_map_snaps_to_its_object_even_at_the_border(device):
    image, saliency = torch.full((3, 40, 60), 0.2), torch.zeros(1, 40, 60)
    image[0, :15, :20] = 0.9
    saliency[0, 3:18, 4:24] = 1
    mask = segment.mean_shift(saliency.to(device), image.to(device))
    assert torch.equal(mask.cpu(), image[:1] > 0.5)


def test_otsu_matches_scikit_image(device):
    maps = photograph()[:, None]
    expected = [plane > filters.threshold_otsu(plane.numpy()) for plane in maps]
    assert torch.equal(segment.otsu((maps / 255).to(device)).cpu(), torch.stack(expected))


def test_twice_the_mean_is_per_image(device):
    maps = torch.tensor([[0, 0, 0.7, 1, 0, 0], [0, 0.5, 0.7, 1, 0.3, 0], [0, 1, 1, 0.9, 0.9, 0.9]])
    masks = segment.twice_mean(maps.view(3, 1, 2, 3).to(device)).view(3, 6)
    assert masks.tolist() == [[0, 0, 1, 1, 0, 0], [0, 0, 0, 1, 0, 0], [0, 1, 1, 0, 0, 0]]


@pytest.mark.parametrize("method", segment.METHODS)
@pytest.mark.parametrize("value", [0.0, 0.7])
def test_a_constant_map_gives_an_empty_mask(method, value):
    image = photograph()
    assert not segment.METHODS[method](torch.full(image[:1].shape, value), image).any()


def test_floats_up_to_255_are_refused():
    with pytest.raises(ValueError, match=r"0\.\.255"):
        segment.mean_shift_regions(photograph().float())


@pytest.mark.parametrize(
    "call",
    [
        lambda image: segment.mean_shift_regions(image.long()),
        lambda image: segment.mean_shift_regions(image.numpy()),
        lambda image: segment.mean_shift_regions(image, color_radius=1e9),
        lambda image: segment.mean_shift_regions(image, spatial_radius=2.5),
        lambda image: segment.salient_regions(image[:1], -image[:1].long() - 1),
        lambda image: segment.salient_regions(image[:1], image[:1] / 2),
    ],
)
def test_bad_arguments_are_refused(call):
    with pytest.raises((TypeError, ValueError)):
        call(photograph())
