"""Mean-shift segmentation: filter, join pixels with like modes, absorb the small regions."""

import functools
from importlib.util import find_spec

import torch
from torch import Tensor

from torchsal.batching import prefetch
from torchsal.detectors import settings
from torchsal.detectors.inputs import check_layout, check_values
from torchsal.ops.color import rgb_to_lab
from torchsal.ops.maps import to_floats
from torchsal.ops.mean_shift import mean_shift_filter
from torchsal.ops.regions import MIN_AREA, join_modes

SPATIAL_RADIUS, COLOR_RADIUS = 7, 10.0  # of Achanta et al.

# EDISON's stopping rule.
_SETTLED = 0.01
_MAX_STEPS = 100
_WIDEST = 1000  # beyond any two colours, and short of the colour that pads the image
_HAS_TRITON = find_spec("triton") is not None


def mean_shift_regions(
    images: Tensor,
    *,
    spatial_radius: int = SPATIAL_RADIUS,
    color_radius: float = COLOR_RADIUS,
    min_area: int = MIN_AREA,
) -> Tensor:
    """Segment images by joint spatial-range mean shift on Lab (Comaniciu and Meer, TPAMI 2002).

    As in EDISON, neighbouring pixels with nearly the same mode form regions, and neighbouring
    regions merge while their means are within half of `color_radius`. A region of under `min_area`
    pixels then joins its most similar neighbour. Modes are found on the CPU or on CUDA, and
    labelled on the CPU's threads.

    Args:
        images: `(..., 3, H, W)` RGB or one grey channel; uint8, or float in [0, 1].

    Returns:
        int64 `(..., 1, H, W)` on the images' device. Each image's labels count from 0.

    Raises:
        TypeError: The images are not a tensor of such a dtype.
        ValueError: They have another layout or range, or a setting is bad.

    Example:
        >>> image = torch.zeros(3, 20, 20)
        >>> image[0, :, 10:] = 1
        >>> mean_shift_regions(image).unique().tolist()
        [0, 1]
    """
    check_values([check_layout(images)], None, None)
    spatial_radius = settings.integer("spatial_radius", spatial_radius)
    min_area = settings.integer("min_area", min_area, low=0)
    if settings.positive("color_radius", color_radius) > _WIDEST:
        raise ValueError(f"color_radius is in Lab units, at most {_WIDEST}, got {color_radius!r}")
    batch = images.detach().reshape(-1, *images.shape[-3:])
    regions = torch.empty(batch[:, 0].shape, dtype=torch.int64, device=images.device)
    modes = (find_modes(image, images.device, spatial_radius, color_radius) for image in batch)
    # Labelling takes one thread, so it goes on while the next images climb.
    label = functools.partial(label_modes, color_radius=color_radius, min_area=min_area)
    workers = min(torch.get_num_threads(), len(batch)) if len(batch) > 1 else 0
    for out, labels in zip(regions, prefetch(label, modes, workers), strict=True):
        out.copy_(labels)
    return regions.reshape(*images.shape[:-3], 1, *images.shape[-2:])


def climbs_on(device: torch.device) -> bool:
    """Whether this is a GPU with Triton. In plain torch, each step would wait for the host."""
    return device.type == "cuda" and _HAS_TRITON


def find_modes(
    image: Tensor,
    device: torch.device,
    spatial_radius: int = SPATIAL_RADIUS,
    color_radius: float = COLOR_RADIUS,
) -> Tensor:
    """The `(3, H, W)` Lab modes of one checked image, on `device` if it `climbs_on` that."""
    image = to_floats(image.to(device if climbs_on(device) else "cpu"))
    lab = rgb_to_lab(image.float().clamp(0, 1).expand(3, -1, -1))
    return mean_shift_filter(lab, spatial_radius, color_radius, _SETTLED, _MAX_STEPS)


def label_modes(
    modes: Tensor, color_radius: float = COLOR_RADIUS, min_area: int = MIN_AREA
) -> Tensor:
    """Their int32 `(H, W)` regions, on the CPU."""
    return join_modes(modes.cpu(), color_radius / 10, color_radius / 2, min_area)
