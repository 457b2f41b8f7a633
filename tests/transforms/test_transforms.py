import itertools
import pickle

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_leaves
from torchvision import tv_tensors
from torchvision.transforms import v2

import torchsal
from tests import files, pictures
from torchsal.ops.windows import best_windows
from torchsal.transforms import AppendSaliency, SaliencyCrop, SaliencyMix

DETECTOR = torchsal.MultiscalePCA(backend="torch")


class Redness(torch.nn.Module):
    """A detector whose maps a test can draw."""

    def forward(self, images):
        return images[..., :1, :, :].float()


def scenes(*corners, device="cpu"):
    """40×60 images, each with a red 10×10 square at a (top, left), and noise in green and blue."""
    images = pictures.random(len(corners), 3, 40, 60)
    images[:, 0] = 0
    for image, (top, left) in zip(images, corners, strict=True):
        image[0, top : top + 10, left : left + 10] = 1
    return images.to(device)


@pytest.mark.parametrize("seed", range(5))
def test_windows_hold_as_much_as_a_search_finds(seed, device):
    maps = pictures.random(6, 1, 7, 9, seed=seed).to(device) ** 8
    heights, widths = torch.tensor([[1, 7, 3, 7, 0, 4], [1, 9, 9, 2, 0, 5]], device=device)
    together = torch.stack(best_windows(maps, heights, widths), 1).tolist()
    for one, h, w, (top, left) in zip(
        maps, heights.tolist(), widths.tolist(), together, strict=True
    ):
        places = itertools.product(range(8 - h), range(10 - w))
        sums = {(y, x): one[0, y : y + h, x : x + w].sum().item() for y, x in places}
        assert sums[top, left] >= 0.995 * max(sums.values())
        if h:
            assert torch.cat(best_windows(one[None], h, w)).tolist() == [top, left]


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16, torch.float32])
def test_append_adds_the_map_in_the_images_dtype(dtype, device):
    images = v2.functional.to_dtype(pictures.photographs(32, 40), dtype, scale=True).to(device)
    mask = tv_tensors.Mask(torch.zeros(4, 32, 40))
    appended, same_mask, label = AppendSaliency(DETECTOR)(tv_tensors.Image(images), mask, 7)
    assert isinstance(appended, tv_tensors.Image) and appended.dtype == dtype
    assert torch.equal(appended[:, :3], images) and same_mask is mask and label == 7
    maps = v2.functional.to_dtype(appended[:, 3:], torch.float32, scale=True)
    torch.testing.assert_close(maps, DETECTOR(images), atol=0.002, rtol=0)


def test_gradients_flow_through_the_appended_map():
    images = pictures.photograph("coffee", 32, 32).requires_grad_()
    AppendSaliency(DETECTOR)(images)[3].square().sum().backward()
    assert images.grad.isfinite().all() and images.grad.any()


def test_crop_centres_each_images_object_as_far_as_it_can(device):
    images = scenes((15, 20), (0, 50), (28, 3), (40, 60), device=device)
    masks = tv_tensors.Mask(images[:, 1] > 0.5)
    crops, mask_crops = SaliencyCrop((20, 30), detector=Redness())(images, masks)
    assert isinstance(mask_crops, tv_tensors.Mask)
    for index, (top, left) in enumerate([(10, 10), (0, 30), (20, 0), (10, 15)]):
        assert torch.equal(crops[index], v2.functional.crop(images[index], top, left, 20, 30))
    assert torch.equal(mask_crops, crops[:, 1] > 0.5)


@pytest.mark.parametrize("form", list(tv_tensors.BoundingBoxFormat))
def test_crop_moves_a_sample_as_torchvision_does(form, device):
    rotated = tv_tensors.is_rotated_bounding_format(form)
    values = [[20.0, 15, 10, 10, 15], [2, 4, 20, 30, 0]]
    boxes = tv_tensors.BoundingBoxes(
        [row if rotated else row[:4] for row in values],
        format="XYWHR" if rotated else "XYWH",
        canvas_size=(40, 60),
        device=device,
    )
    sample = {
        "image": tv_tensors.Image(scenes((15, 20), device=device)[0]),
        "boxes": v2.functional.convert_bounding_box_format(boxes, new_format=form),
        "masks": tv_tensors.Mask(pictures.random(2, 40, 60).to(device) > 0.5),
        "no masks": tv_tensors.Mask(torch.zeros(0, 40, 60)),
        "classes": tv_tensors.Mask(pictures.random(40, 60).mul(9).long()),
        "points": tv_tensors.KeyPoints([[25, 18]], canvas_size=(40, 60)),
    }
    cropped = SaliencyCrop((20, 30), detector=Redness())(sample)
    for key, item in sample.items():
        expected = v2.functional.crop(item, 10, 10, 20, 30)
        torch.testing.assert_close(cropped[key], expected)
        assert type(cropped[key]) is type(item) and v2.functional.get_size(cropped[key]) == [20, 30]


def test_crop_moves_each_images_own_targets_in_a_batch():
    images = scenes((15, 20), (0, 50))
    targets = [
        {
            "boxes": tv_tensors.BoundingBoxes([box], format="XYWH", canvas_size=(40, 60)),
            "masks": tv_tensors.Mask(image[:2]),
        }
        for image, box in zip(images, [[20, 15, 10, 10], [50, 0, 10, 10]], strict=True)
    ]
    crop = SaliencyCrop(20, detector=Redness())
    crops, moved = crop(images, targets)
    assert [target["boxes"].tolist() for target in moved] == [[[5, 5, 10, 10]], [[10, 0, 10, 10]]]
    assert torch.equal(torch.stack([target["masks"] for target in moved]), crops[:, :2])
    with pytest.raises(ValueError, match="one for each image"):
        crop(images, targets[0])


@pytest.mark.parametrize(("aspect", "size"), [(1, (40, 40)), (3, (20, 60)), (1e-3, (40, 1))])
@pytest.mark.parametrize("batch", [(), (0,), (2, 3)])
def test_crop_by_aspect_keeps_leading_dimensions(aspect, size, batch):
    crops = SaliencyCrop(aspect=aspect, detector=DETECTOR)(pictures.random(*batch, 3, 40, 60))
    assert crops.shape == (*batch, 3, *size)


@pytest.mark.parametrize("seed", range(5))
def test_mix_pastes_each_images_own_box_and_weighs_labels_by_its_area(seed, device):
    torch.manual_seed(seed)
    images = scenes((0, 0), (30, 50), (15, 20), (2, 45), device=device)
    images[:, 1] = torch.arange(4, device=device).view(4, 1, 1)
    mixed, labels = SaliencyMix(Redness(), num_classes=5)(images, torch.arange(4, device=device))
    for index in range(4):
        donor, pasted = (index - 1) % 4, mixed[index, 1] != index
        assert torch.equal(mixed[index], torch.where(pasted, images[donor], images[index]))
        height, width = int(pasted.any(1).sum()), int(pasted.any(0).sum())
        assert pasted.sum() == height * width
        assert images[donor, 0][pasted].sum() == min(height, 10) * min(width, 10)
        expected = torch.zeros(5)
        expected[donor], expected[index] = height * width / 2400, 1 - height * width / 2400
        torch.testing.assert_close(labels[index].cpu(), expected)
    assert len(labels.amax(1).unique()) > 1


def test_mix_draws_areas_from_beta_and_takes_soft_labels_in_a_dictionary():
    torch.manual_seed(0)
    batch = {"images": pictures.random(1000, 1, 32, 32), "labels": torch.eye(2).repeat(500, 1)}
    shares = SaliencyMix(Redness(), alpha=4)(batch)["labels"][::2, 1]
    assert shares.mean() == pytest.approx(0.5, abs=0.03)
    assert shares.var() == pytest.approx(1 / 36, rel=0.2)


def test_transforms_compose_and_pickle():
    steps = [v2.ToImage(), SaliencyCrop(40, detector=DETECTOR), AppendSaliency(DETECTOR)]
    pipeline = v2.Compose(steps)
    result = pipeline(files.picture())
    assert result.shape == (4, 40, 40)
    assert torch.equal(pickle.loads(pickle.dumps(pipeline))(files.picture()), result)


def test_a_model_with_transforms_compiles_whole_and_exports(device):
    model = torch.nn.Sequential(SaliencyCrop(20, detector=Redness()), AppendSaliency(Redness()))
    images = scenes((15, 20), (0, 50), device=device)
    compiled = torch.compile(model, fullgraph=True, backend="eager")
    for traced in compiled, torch.export.export(model, (images,)).module():
        assert torch.equal(traced(images), model(images))


def test_transforms_read_no_values_and_stay_on_the_device(monkeypatch):
    # Meta tensors have no values to read, and no sampler.
    monkeypatch.setattr(torch.distributions.Beta, "sample", lambda beta: beta.mean)
    images = torch.empty(4, 3, 40, 60, device="meta")
    boxes = tv_tensors.BoundingBoxes(images[0, 0, :2, :4], format="XYXY", canvas_size=(40, 60))
    results = [
        AppendSaliency(Redness())(images),
        SaliencyCrop(20, detector=Redness())(images),
        *SaliencyCrop(20, detector=Redness())(images[0], boxes),
        *SaliencyMix(Redness(), num_classes=3)(images, images[:, 0, 0, 0].long()),
    ]
    assert {result.device.type for result in results} == {"meta"}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: SaliencyCrop(), "one of size and aspect"),
        (lambda: SaliencyCrop(0), "size"),
        (lambda: SaliencyCrop(aspect=-1), "aspect must be positive"),
        (lambda: SaliencyCrop(50, detector=Redness())(scenes((0, 0))), "does not fit"),
        (lambda: SaliencyMix(alpha=0), "alpha must be positive"),
        (lambda: SaliencyMix(Redness())(scenes((0, 0))[0], torch.eye(3)), "expected a batch"),
        (lambda: SaliencyMix(Redness())(scenes((0, 0)), torch.eye(3)), "a batch of 1"),
        (lambda: AppendSaliency(torchsal.MultiscalePCA), "a name or an nn.Module"),
        (lambda: AppendSaliency()(np.zeros((8, 8, 3), "u1")), "ToImage.*NumPy"),
        (lambda: AppendSaliency()({"image": np.zeros((8, 8, 3)), "label": 1}), "ToImage"),
        (lambda: SaliencyCrop(4)(np.zeros((8, 8, 3), "u1")), "ToImage"),
        (lambda: AppendSaliency()(files.picture()), "ToImage"),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


@pytest.mark.parametrize(("count", "instances"), [(1, 1), (1, 3), (2, 2), (3, 3), (3, 1)])
@pytest.mark.parametrize("wrap", [list, tuple, lambda masks: [{"masks": mask} for mask in masks]])
def test_each_mask_in_a_list_is_cut_with_its_own_images_window(count, instances, wrap):
    images = scenes(*[(15, 20), (0, 50), (28, 3)][:count])
    masks = wrap([tv_tensors.Mask(image[:instances]) for image in images])
    crops, cut = SaliencyCrop(20, detector=Redness())(images, masks)
    assert torch.equal(torch.stack(tree_leaves(cut)), crops[:, :instances])


def test_as_many_stacked_masks_as_images_stay_stacked():
    images = scenes((15, 20), (0, 50))
    masks = [tv_tensors.Mask(images[:, channel]) for channel in (1, 2)]
    crops, *cut = SaliencyCrop(20, detector=Redness())(images, *masks)
    assert torch.equal(torch.stack(cut, 1), crops[:, 1:])


def test_a_far_speck_does_not_push_the_subject_to_the_edge():
    image = torch.zeros(3, 40, 200)
    image[0, 10:30, 30:50] = image[0, 15:25, 180:190] = 1
    columns = SaliencyCrop(aspect=1, detector=Redness())(image)[0].any(0).nonzero()[:, 0]
    assert columns.tolist() == list(range(10, 30))


def test_mix_finds_a_large_images_subject():
    images = torch.zeros(2, 3, 600, 1600, dtype=torch.uint8)
    images[0, 0, 500:, 1500:], images[1, 1, :100, :100] = 200, 100
    torch.manual_seed(1)
    mixed, _ = SaliencyMix("lc", alpha=50, num_classes=2)(images, torch.arange(2))
    assert (mixed[1, 0, 500:, 1500:] == 200).all() and (mixed[0, 1, :100, :100] == 100).all()
