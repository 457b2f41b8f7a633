"""Mean-shift filtering in the joint spatial-range domain (Comaniciu and Meer, TPAMI 2002)."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchsal.ops.dispatch import block_length, fused

_OUTSIDE = 1e6  # a colour that no window takes in


@fused(cpu="mean_shift:mean_shift_filter", cuda="mean_shift:mean_shift_filter")
def mean_shift_filter(
    image: Tensor, spatial_radius: int, color_radius: float, settled: float, max_steps: int
) -> Tensor:
    """Replace each pixel of a float `(3, H, W)` image by the colour of the mode that it climbs to.

    A step moves to the mean position and colour of the pixels that are nearer than both radii.
    The last step is one whose squared length, in radii, is below `settled`.
    """
    _, height, width = image.shape
    colors = pad(image, (spatial_radius,) * 4, value=_OUTSIDE).permute(1, 2, 0)
    reach = torch.arange(1 - spatial_radius, spatial_radius + 1, device=image.device)
    offsets = torch.cartesian_prod(reach, reach)
    bandwidths = image.new_tensor([spatial_radius] * 2 + [color_radius] * 3)

    def shift(points: Tensor) -> Tensor:
        pixels = points[:, None, :2].floor().long() + offsets
        window = torch.cat([pixels, colors[(pixels + spatial_radius).unbind(2)]], dim=2)
        differences = window - points[:, None]
        squares = differences.square()
        inside = (squares[..., :2].sum(2) < spatial_radius**2) & (
            squares[..., 2:].sum(2) < color_radius**2
        )
        return (differences * inside[..., None]).sum(1) / inside.sum(1, keepdim=True).clamp(min=1)

    grid = torch.cartesian_prod(*(torch.arange(n, device=image.device) for n in (height, width)))
    points = torch.cat([grid, image.flatten(1).T], dim=1)
    moving = torch.arange(len(points), device=image.device)
    for _ in range(max_steps):
        blocks = points[moving].split(block_length(len(offsets), image))
        step = torch.cat([shift(block) for block in blocks])
        points[moving] += step
        points[:, :2].clamp_(min=0)  # rounding could leave a position just outside
        moving = moving[(step / bandwidths).square().sum(1) >= settled]
        if not len(moving):
            break
    return points[:, 2:].T.reshape(image.shape)
