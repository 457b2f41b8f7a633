"""The separate objects in an image, with boxes and scores."""

from collections.abc import Sequence
from typing import Any, TypedDict

import numpy as np
import torch
from torch import Tensor, nn

from torchsal.detectors.inputs import as_tensor, undo_normalization
from torchsal.detectors.registry import shared_detector
from torchsal.segment.confidence import ON_COLOR, ON_FEATURES, Rule, confidence

# A speck, or a pinhole, is under this share of the image or of the largest object.
SPECK_OF_IMAGE, SPECK_OF_LARGEST = 0.0005, 0.03


class Found(TypedDict):
    """One image's objects, best first."""

    masks: Tensor
    boxes: Tensor
    scores: Tensor
    confidence: float


@torch.no_grad()
def find_objects(images: Any, detector: str | nn.Module = "object") -> Any:
    """Find each separate object: the connected parts of the map above a half, less specks.

    Args:
        images: One `(3 or 1, H, W)` image, uint8 or float in [0, 1], or a PIL image; or a batch or
            a list of them.
        detector: A name, or a module from images to maps.

    Returns:
        A dict, or for a batch or a list one for each image. Its tensors are on the image's device,
        with the best object first; N is 0 for noise, a gradient or a plain wall.

        - "masks": bool `(N, H, W)`, which do not overlap.
        - "boxes": int64 `(N, 4)`: left, top, right and bottom, the last two excluded.
        - "scores": `(N,)` in [0, 1], by how salient and how large each is.
        - "confidence": A float in [0, 1]: how far to trust this image's map.

    Raises:
        TypeError: The images are not of such a kind.
        ValueError: They have another layout or range, or the detector is unknown.

    Example:
        >>> image = torch.ones(3, 120, 160)
        >>> image[1:, 30:90, 20:70] = 0
        >>> find_objects(image)["boxes"].tolist()
        [[20, 30, 70, 90]]
    """
    is_list = isinstance(images, list | tuple)
    items = [as_tensor(item) for item in (images if is_list else [images])]
    detector = shared_detector(detector)
    normalization = getattr(detector, "mean", None), getattr(detector, "std", None)
    rule = rule_for(detector)
    results: list[Found] = []
    for item in items:
        batch = item.reshape(-1, *item.shape[-3:])
        if len(batch):
            maps = detector.to(batch.device)(batch)
            shown = undo_normalization(batch, *normalization)
            results += [objects_in(*pair, rule) for pair in zip(shown, maps, strict=True)]
    return results if is_list or items[0].ndim > 3 else results[0]


def rule_for(detector: nn.Module) -> Rule:
    """How to judge this detector's maps."""
    return ON_FEATURES if getattr(detector, "features", None) else ON_COLOR


def objects_in(image: Tensor, saliency: Tensor, rule: Rule) -> Found:
    """Those of a `(1, H, W)` map. Its image may be smaller."""
    trust = confidence(image, saliency, rule)
    parts = connected_parts(saliency[0].float().cpu().numpy()) if trust else []
    masks = np.zeros((len(parts), *saliency.shape[-2:]), bool)
    for mask, (_, window, inside) in zip(masks, parts, strict=True):
        mask[window] = inside
    boxes = [[across.start, down.start, across.stop, down.stop] for _, (down, across), _ in parts]
    return Found(
        masks=torch.from_numpy(masks).to(image.device),
        boxes=torch.tensor(boxes, dtype=torch.int64, device=image.device).view(-1, 4),
        scores=torch.tensor([trust * part[0] for part in parts], device=image.device),
        confidence=trust,
    )


def connected_parts(saliency: np.ndarray) -> Sequence[tuple[float, tuple[slice, ...], np.ndarray]]:
    """Each object's score, window and mask in that window, best first."""
    from scipy import ndimage

    labels, _ = ndimage.label(saliency > 0.5, np.ones((3, 3)))
    windows = ndimage.find_objects(labels)
    least = SPECK_OF_IMAGE * saliency.size
    areas = {
        label: np.count_nonzero(labels[window] == label)
        for label, window in enumerate(windows, 1)
        if labels[window].size >= least
    }
    largest, parts = max(areas.values(), default=0), []
    for label, area in areas.items():
        if area < max(least, SPECK_OF_LARGEST * largest):
            continue
        window = windows[label - 1]
        inside = labels[window] == label
        score = float(saliency[window][inside].mean().clip(0, 1) * np.sqrt(area / largest))
        # The padding joins all that lies outside into one gap, the first.
        gaps, _ = ndimage.label(np.pad(~inside, 1, constant_values=True))
        is_pinhole = np.bincount(gaps.ravel()) < min(least, SPECK_OF_LARGEST * area)
        is_pinhole[1] = False
        parts.append((score, window, inside | is_pinhole[gaps[1:-1, 1:-1]]))
    return sorted(parts, key=lambda part: -part[0])
