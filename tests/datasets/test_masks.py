import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from tests.sets import SIZE, blob, object_set, points, save
from torchsal import datasets


def with_palette(mask, colours, **info):
    picture = Image.fromarray(mask.astype(np.uint8))
    picture.putpalette(colours)
    picture.info.update(info)
    return picture


MASK_FORMATS = {
    "rgb, not binary": lambda m: np.dstack([np.where(m, 129 + m.cumsum(1), 2).astype("u1")] * 3),
    "background at 128": lambda m: np.where(m, 129, 128).astype(np.uint8),
    "1-bit": lambda m: m,
    "0 and 1": lambda m: m.astype(np.uint8),
    "16-bit": lambda m: m.astype(np.uint16) * 65535,
    "16-bit 0 and 1": lambda m: m.astype(np.uint16),
    "palette": lambda m: with_palette(~m, [255, 255, 255, 0, 0, 0]),
    "label colours": lambda m: with_palette(m, [0, 0, 0, 128, 0, 0]),
    "transparent palette": lambda m: with_palette(m, [0, 0, 0, 255, 255, 255], transparency=0),
    "white on transparent": lambda m: np.dstack([m | True, m]).astype(np.uint8) * 255,
}


@pytest.mark.parametrize("form", MASK_FORMATS)
def test_a_mask_is_the_same_however_it_was_saved(tmp_path, form):
    path = save(tmp_path / "mask.png", MASK_FORMATS[form](blob()))
    np.testing.assert_array_equal(datasets.read_mask(path)[0], blob())


def test_a_nearly_black_mask_is_empty(tmp_path):
    assert not datasets.read_mask(save(tmp_path / "mask.png", blob().astype(np.uint8) + 1)).any()


def labels(seed, count=3):
    """Ids from 0 to `count`, in rectangles of random places and sizes."""
    random, ids = np.random.default_rng(seed), np.zeros(SIZE, np.uint8)
    for label in range(1, count + 1):
        top, left = random.integers(4, 24), random.integers(4, 38)
        ids[top : top + random.integers(10, 20), left : left + random.integers(10, 20)] = label
    return ids


def outlined(ids):
    return np.where(ndimage.binary_dilation(ids, iterations=2) & (ids == 0), 255, ids).astype("u1")


def coloured(ids, colours, void=(224, 224, 192)):
    table = np.zeros((256, 3), np.uint8)
    table[: len(colours)], table[255] = colours, void
    return with_palette(ids, table.tobytes())


def lookup(ids, values, dtype="u1"):
    return np.array(values, dtype)[ids]


VOC = [(0, 0, 0), (128, 0, 0), (0, 128, 0), (128, 128, 0)]
PRIMARIES = [(255, 0, 0), (0, 255, 0), (0, 0, 255)]
ENCODINGS = {
    "ids": lambda ids: ids,
    "class 15": lambda ids: lookup(ids, [0, 15, 15, 15]),
    "38": lambda ids: lookup(ids, [0, 38, 38, 38]),
    "128": lambda ids: lookup(ids, [0, 128, 128, 128]),
    "255": lambda ids: lookup(ids, [0, 255, 255, 255]),
    "greys": lambda ids: lookup(ids, [0, 50, 100, 200]),
    "greys and white": lambda ids: lookup(ids, [0, 10, 100, 255]),
    "ids and void": outlined,
    "16-bit ids": lambda ids: lookup(ids, [0, 1, 300, 1000], "u2"),
    "16-bit instances": lambda ids: lookup(ids, [0, 24001, 26002, 40003], "u2"),
    "ids in red": lambda ids: np.dstack([ids, 0 * ids, 0 * ids]),
    "primaries": lambda ids: lookup(ids, [(0, 0, 0), *PRIMARIES]),
    "primaries on white": lambda ids: lookup(ids, [(255, 255, 255), *PRIMARIES]),
    "a white label": lambda ids: lookup(ids, [(0, 0, 0), *PRIMARIES[:2], (255, 255, 255)]),
    "viridis": lambda ids: lookup(
        ids, [(68, 1, 84), (49, 104, 142), (53, 183, 121), (253, 231, 37)]
    ),
    "VOC": lambda ids: coloured(outlined(ids), VOC),
    "VOC as RGB": lambda ids: coloured(outlined(ids), VOC).convert("RGB"),
    "VOC as grey": lambda ids: coloured(outlined(ids), VOC).convert("L"),
    "a white void": lambda ids: coloured(outlined(ids), VOC, (255, 255, 255)),
    "black on transparency": lambda ids: lookup(ids, [(0, 0), *[(0, 255)] * 3]),
    "colours on transparency": lambda ids: lookup(
        ids, [(9, 9, 9, 0), (0, 0, 0, 255), (255, 0, 0, 255), (0, 255, 0, 255)]
    ),
    "a translucent overlay": lambda ids: lookup(ids, [(0, 0, 0, 0), *[(255, 0, 0, 100)] * 3]),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_any_encoding_of_the_same_labels_gives_the_same_mask(tmp_path, encoding):
    truths = [labels(seed, count=3 if seed < 8 else seed - 8) for seed in range(11)]
    for seed, ids in enumerate(truths):
        save(tmp_path / f"images/{seed:02}.png", np.zeros(SIZE, np.uint8))
        path = save(tmp_path / f"masks/{seed:02}.png", ENCODINGS[encoding](ids))
        if seed < 8:
            np.testing.assert_array_equal(datasets.read_mask(path)[0], ids > 0)
    for (_, mask), ids in zip(datasets.Folder(tmp_path), truths, strict=True):
        np.testing.assert_array_equal(mask[0], ids > 0)


@pytest.mark.parametrize("colour", [38, 128, 255, (128, 0, 0), (0, 255, 0)])
@pytest.mark.parametrize("damage", ["jpeg", "resizing"])
def test_blurred_labels_are_cut_halfway(tmp_path, colour, damage):
    rows, columns = np.ogrid[:200, :240]
    disc = np.hypot(rows - 90, columns - 130) < 60
    picture = Image.fromarray(lookup(disc.astype(int), [np.zeros_like(colour), colour]))
    if damage == "resizing":
        picture = picture.resize((96, 80)).resize(picture.size)
    path = save(tmp_path / ("x.jpg" if damage == "jpeg" else "x.png"), picture)
    assert (datasets.read_mask(path)[0].numpy() != disc).sum() < 0.03 * disc.sum()


def test_the_set_decides_what_a_grey_level_means(tmp_path):
    object_set(tmp_path, "ab")
    save(tmp_path / "masks/a.png", lookup(labels(0), [0, 106, 106, 106]))
    assert datasets.Folder(tmp_path)[0][1].any()
    save(tmp_path / "masks/b.png", lookup(labels(1), [0, 43, 170, 255]))  # votes of 12
    dataset = datasets.Folder(tmp_path)
    assert not dataset[0][1].any() and "above 128" in dataset.notes()[0]
    np.testing.assert_array_equal(dataset[1][1][0], labels(1) > 1)
    np.testing.assert_array_equal(datasets.Folder(tmp_path, masks="labels")[1][1][0], labels(1) > 0)


def test_specks_of_one_among_white_masks_are_noise(tmp_path):
    save(object_set(tmp_path) / "masks/a.png", points(0, count=200))
    assert not datasets.Folder(tmp_path)[0][1].any()


def test_a_named_set_keeps_its_published_rule(tmp_path):
    object_set(tmp_path, "ab", mask="ground_truth_mask/{}.png")
    save(tmp_path / "ground_truth_mask/a.png", lookup(labels(0), [0, 50, 100, 200]))
    save(tmp_path / "ground_truth_mask/b.png", blob().astype(np.uint8))
    (_, first), (_, second) = datasets.ECSSD(tmp_path)
    np.testing.assert_array_equal(first[0], labels(0) == 3)
    np.testing.assert_array_equal(second[0], blob())


def test_colour_left_on_a_masks_edge_is_no_label(tmp_path):
    pixels = np.dstack([blob().astype(np.uint8) * 255] * 3)
    pixels[ndimage.binary_dilation(blob()) & ~blob()] = (90, 40, 20)
    np.testing.assert_array_equal(datasets.read_mask(save(tmp_path / "x.bmp", pixels))[0], blob())


@pytest.mark.parametrize("name", ["asd", "pascal-s", "people", "fashion", "duts-tr"])
def test_real_graded_sets_are_read_above_128_even_unnamed(data_root, name):
    files = sorted((data_root / name).glob("*masks/*"))
    reader = datasets.masks.MaskReader.of(files)
    for path in files:
        assert np.array_equal(reader(path)[0], np.asarray(Image.open(path).convert("L")) > 128)
