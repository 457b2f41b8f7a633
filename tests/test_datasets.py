import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage

from tests.files import fill, run
from tests.sets import blob, object_set, points, save, toronto
from torchsal import datasets

LAYOUTS = [
    ("asd", "Image/7/{}.jpg", "binarymasks/{}.bmp"),
    ("msra-b", "MSRA-B/{}.jpg", "MSRA-B/{}.png"),
    ("msra10k", "MSRA10K_Imgs_GT/Imgs/{}.jpg", "MSRA10K_Imgs_GT/Imgs/{}.png"),
    ("ecssd", "images/{}.jpg", "ground_truth_mask/{}.png"),
    ("duts", "DUTS-TE/DUTS-TE-Image/{}.jpg", "DUTS-TE/DUTS-TE-Mask/{}.png"),
    ("dut-omron", "DUT-OMRON-image/{}.jpg", "pixelwiseGT-new-PNG/{}.png"),
    ("folder", "images/{}.JPG", "masks/{}.png"),
    ("folder", "{}.jpg", "{}.png"),
]


@pytest.mark.parametrize(("name", "image", "mask"), LAYOUTS)
def test_layouts_load_from_their_root_and_one_folder_up_or_down(tmp_path, name, image, mask):
    root = object_set(tmp_path / "set", "abc", image, mask)
    for litter in (f"__MACOSX/{image.format('._a')}", image.format("._a"), "Thumbs.db"):
        (root / litter).parent.mkdir(parents=True, exist_ok=True)
        (root / litter).write_bytes(b"\0")
    down = {root / pattern.split("/")[0] for pattern in (image, mask) if "/" in pattern}
    for start in (root, tmp_path, *down):
        dataset = datasets.create(name, start)
        assert [path.stem for path in dataset.images] == ["a", "b", "c"]
        picture, truth = dataset[1]
        assert (picture.shape, picture.dtype, truth.dtype) == ((3, 48, 64), torch.uint8, torch.bool)
        np.testing.assert_array_equal(truth[0], blob(1))


@pytest.mark.parametrize("name", datasets.DATASETS)
def test_a_missing_set_names_its_layout_and_publisher(tmp_path, name):
    kind = datasets.DATASETS[name]
    for root in (tmp_path, tmp_path / "absent"):
        with pytest.raises(FileNotFoundError) as error:
            datasets.create(name, root)
        assert kind.layout in str(error.value)
        assert name == "folder" or kind.publisher in str(error.value)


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


@pytest.mark.parametrize(
    ("removed", "message"),
    [("masks/b.png", "no mask .*b.jpg"), ("images/b.jpg", "no image .*b.png")],
)
def test_a_file_without_its_partner_is_named(tmp_path, removed, message):
    (object_set(tmp_path) / removed).unlink()
    with pytest.raises(FileNotFoundError, match=message):
        datasets.Folder(tmp_path)


def test_a_mask_of_another_size_is_named(tmp_path):
    save(object_set(tmp_path) / "masks/b.png", blob().T)
    with pytest.raises(ValueError, match=r"b\.png is 48×64, but its image is 64×48"):
        datasets.Folder(tmp_path)[1]


def test_asd_picks_its_images_out_of_msra_b_and_says_so(tmp_path):
    object_set(tmp_path, "abc", "MSRA-B/{}.jpg", "MSRA-B/{}.png")
    save(tmp_path / "binarymasks/b.bmp", blob(5))
    with pytest.warns(UserWarning, match=r"no mask for them: a\.jpg, c\.jpg"):
        dataset = datasets.ASD(tmp_path)
    assert dataset.images == [tmp_path / "MSRA-B/b.jpg"]


def test_a_stray_jpeg_mask_yields_but_two_true_masks_are_refused(tmp_path):
    save(object_set(tmp_path) / "masks/a.jpg", blob(5))
    assert datasets.Folder(tmp_path).masks[0].name == "a.png"
    save(tmp_path / "masks/a.bmp", blob(5))
    with pytest.raises(ValueError, match="cannot tell which"):
        datasets.Folder(tmp_path)


def test_nested_folders_pair_by_path_and_pass_over_written_maps(tmp_path):
    object_set(tmp_path, ["p/x", "q/x"])
    assert run(tmp_path / "images", tmp_path / "images/out").exit_code == 0
    dataset = datasets.Folder(tmp_path, transform=len, target_transform=torch.Tensor.numpy)
    assert dataset.names == ["p/x.jpg", "q/x.jpg"]
    assert dataset[1][0] == 3
    np.testing.assert_array_equal(dataset[1][1][0], blob(1))


@pytest.mark.parametrize("variable", ["white", "eyeData"])
def test_toronto_pairs_by_number_from_any_nearby_root(tmp_path, variable):
    toronto(tmp_path / "set", [points(seed) for seed in range(11)], variable)
    deepest = tmp_path / "set/eyetrackingdata/fixdens/Original Image Set"
    for root in (deepest, *deepest.parents[:4]):
        dataset = datasets.Toronto(root)
        assert dataset.names[9] == "10.jpg"
        np.testing.assert_array_equal(dataset[9][1].fixations[0], points(9))
    blurred = ndimage.gaussian_filter(points(9).astype(float), 20, mode="constant", truncate=8)
    np.testing.assert_allclose(dataset[9][1].density[0], blurred / blurred.max(), atol=1e-6)


def test_toronto_names_a_wrong_variable(tmp_path):
    with pytest.raises(ValueError, match="white or eyeData"):
        datasets.Toronto(toronto(tmp_path, [points(0)], "other"))


def test_mit1003_reads_its_fixations_through_jpeg_artefacts(tmp_path):
    fill(tmp_path, "ALLSTIMULI/i1.jpeg")
    save(tmp_path / "ALLFIXATIONMAPS/i1_fixPts.jpg", points(0) * 255)
    with pytest.raises(FileNotFoundError, match="i1_fixMap"):
        datasets.MIT1003(tmp_path)
    save(tmp_path / "ALLFIXATIONMAPS/i1_fixMap.jpg", blob().astype(np.uint8) * 200, quality=100)
    _, gaze = datasets.MIT1003(tmp_path)[0]
    np.testing.assert_array_equal(gaze.fixations[0], points(0))
    np.testing.assert_allclose(gaze.density[0], blob(), atol=0.02)


def test_the_real_sets_are_whole(data_root):
    assert len(datasets.ASD(data_root / "asd")) == 1000
    dataset = datasets.Toronto(data_root / "toronto")
    assert sum(int(dataset.fixations(index).sum()) for index in range(120)) == 11199
