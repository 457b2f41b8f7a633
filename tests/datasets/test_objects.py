import numpy as np
import pytest
import torch
from scipy.io import savemat

from tests.files import fill, run
from tests.sets import blob, object_set, save
from torchsal import datasets

LAYOUTS = [
    ("asd", "Image/7/{}.jpg", "binarymasks/{}.bmp"),
    ("msra-b", "MSRA-B/{}.jpg", "MSRA-B/{}.png"),
    ("msra-b", "MSRA-B/image/{}.jpg", "MSRA-B/annotation/{}.png"),
    ("msra-b", "image/{}.jpg", "annotation/{}.png"),
    ("msra10k", "MSRA10K_Imgs_GT/Imgs/{}.jpg", "MSRA10K_Imgs_GT/Imgs/{}.png"),
    ("ecssd", "images/{}.jpg", "ground_truth_mask/{}.png"),
    ("duts", "DUTS-TE/DUTS-TE-Image/{}.jpg", "DUTS-TE/DUTS-TE-Mask/{}.png"),
    ("dut-omron", "DUT-OMRON-image/{}.jpg", "pixelwiseGT-new-PNG/{}.png"),
    ("pascal-s", "datasets/imgs/pascal/{}.jpg", "datasets/masks/pascal/{}.png"),
    ("pascal-s", "PASCAL-S/Image/{}.jpg", "PASCAL-S/Mask/{}.png"),
    ("pascal-s", "PASCALS/Imgs/{}.jpg", "PASCALS/Imgs/{}.png"),
    ("hku-is", "HKU-IS/imgs/{}.png", "HKU-IS/gt/{}.png"),
    ("sod", "SOD/images/{}.jpg", "SOD/gt/{}.png"),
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
        assert name in ("folder", "fixations") or kind.publisher in str(error.value)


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


def test_the_real_sets_are_whole(data_root):
    assert len(datasets.ASD(data_root / "asd")) == 1000
    dataset = datasets.Toronto(data_root / "toronto")
    assert sum(int(dataset.fixations(index).sum()) for index in range(120)) == 11199


@pytest.mark.parametrize(("name", "masks"), [("folder", "masks"), ("ecssd", "ground_truth_mask")])
def test_two_images_with_one_mask_are_named(tmp_path, name, masks):
    fill(object_set(tmp_path, "12", mask=masks + "/{}.png"), "images/1.bmp")
    with pytest.raises(ValueError, match=r"1\.bmp, .*1\.jpg share one mask"):
        datasets.create(name, tmp_path)


def test_the_two_misfits_of_duts_are_resized_with_a_note_and_no_other(tmp_path):
    stems = ["ILSVRC2012_test_00036002", "other", "sun_bcogaqperiljqupq"]
    object_set(tmp_path, stems, "DUTS-TE-Image/{}.jpg", "DUTS-TE-Mask/{}.png")
    for stem in stems:
        save(tmp_path / f"DUTS-TE-Mask/{stem}.png", blob()[:40])
    dataset = datasets.DUTS(tmp_path)
    assert [dataset[index][0].shape for index in (0, 2)] == [(3, 40, 64)] * 2
    assert f"resized to their masks: {stems[0]}.jpg, {stems[2]}.jpg" in dataset.notes()[1]
    with pytest.raises(ValueError, match="but its image is"):
        dataset[1]


def test_pascal_s_is_picked_out_of_its_archive_and_out_of_other_sets(tmp_path):
    for name, stems in ("pascal", "12"), ("ft", "123"):
        image, mask = f"datasets/imgs/{name}/{{}}.jpg", f"datasets/masks/{name}/{{}}.png"
        object_set(tmp_path / "salObj", stems, image, mask)
    object_set(tmp_path / "other")
    save(tmp_path / "salObj/algmaps/pascal/gbvs/1.png", blob())
    votes = np.array([0, 43, 128, 149, 255], np.uint8).repeat(13)[:64] * np.ones((48, 1), np.uint8)
    save(tmp_path / "salObj/datasets/masks/pascal/1.png", votes)
    for root in tmp_path, tmp_path / "salObj", tmp_path / "salObj/datasets/imgs/pascal":
        dataset = datasets.PASCALS(root)
        assert dataset.names == ["1.jpg", "2.jpg"]
    np.testing.assert_array_equal(dataset[0][1][0], votes >= 149)
    with pytest.raises(FileNotFoundError, match="no HKUIS dataset"):
        datasets.HKUIS(tmp_path)
    assert "found 2 images, where the published set has 850" in dataset.notes()


def test_sod_is_drawn_from_the_boundaries_that_people_agree_on(tmp_path):
    def box(top, left, bottom, right):
        return np.array([(top, left), (top, right), (bottom, right), (bottom, left)], np.uint16)

    def chosen(confidence, *parts):
        cells = np.empty(len(parts), object)
        for index, part in enumerate(parts):
            cells[index] = part
        return cells, confidence

    def sessions(*objects):
        fields = [("BND", object), ("MMC", object)]
        rows = [(np.array(found, fields), [48, 64]) for found in objects]
        return {"SES": np.array(rows, [("obj", object), ("ImSize", object)])}

    fill(tmp_path / "BSDS300/images", "train/8.jpg", "test/9.jpg", "test/10.jpg")
    (tmp_path / "SOD").mkdir()
    ring = chosen(0.9, box(1, 1, 20, 30), box(5, 5, 10, 10))
    doubtful, unlikely = chosen(0.5, box(30, 40, 48, 64)), chosen(0.2, box(2, 2, 9, 9))
    savemat(tmp_path / "SOD/SO8.mat", sessions([ring, doubtful], [], [chosen(1, box(9, 9, 9, 50))]))
    savemat(tmp_path / "SOD/SO9.mat", sessions([doubtful], [unlikely]))
    expected = np.zeros((2, 48, 64), bool)
    expected[0, :20, :30] = expected[1, 29:, 39:] = True
    expected[0, 5:9, 5:9], expected[0, 8, 8:50] = False, True
    for root in tmp_path, tmp_path / "SOD":
        dataset = datasets.SOD(root)
        assert dataset.names == ["9.jpg", "8.jpg"]
        np.testing.assert_array_equal([dataset[i][1][0] for i in (1, 0)], expected)
    assert "drawn from their boundaries" in dataset.notes()[0]
    savemat(tmp_path / "SOD/SO9.mat", {"SES": np.eye(3)})
    with pytest.raises(ValueError, match=r"SO9\.mat has no SES"):
        dataset[0]
