"""Colour spaces. Images are float (..., 3, H, W), sRGB in [0, 1]."""

import torch
from torch import Tensor

from torchsal.ops.backward import Backward
from torchsal.ops.dispatch import fused

Matrix = tuple[tuple[float, ...], ...]

LUMA = (0.299, 0.587, 0.114)
_YCBCR = (
    LUMA,
    (-0.299 / 1.772, -0.587 / 1.772, 0.5),
    (0.5, -0.587 / 1.402, -0.114 / 1.402),
)
# Linear sRGB to XYZ, divided by the D65 white so that grey has no chroma.
_XYZ = tuple(
    (r / (r + g + b), g / (r + g + b), b / (r + g + b))
    for r, g, b in (
        (0.412453, 0.357580, 0.180423),
        (0.212671, 0.715160, 0.072169),
        (0.019334, 0.119193, 0.950227),
    )
)


def _mix_backward(grad: Tensor, images: Tensor, matrix: Matrix) -> list[Tensor]:
    return [mix_channels(grad, tuple(zip(*matrix, strict=True)))]


@fused(Backward(["images"], _mix_backward), cpu="color:mix_channels", cuda="color:mix_channels")
def mix_channels(images: Tensor, matrix: Matrix) -> Tensor:
    """One output channel for each row of weights in `matrix`."""
    return _mix(images, matrix)


def _mix(images: Tensor, matrix: Matrix) -> Tensor:
    # Not a matrix product, which a user's TF32 or bfloat16 switch would round.
    def mixed(weights: tuple[float, ...]) -> Tensor:
        (plane, weight), *others = zip(images.unbind(-3), weights, strict=True)
        total = plane * weight
        for plane, weight in others:
            total = total.add(plane, alpha=weight)
        return total

    return torch.stack(list(map(mixed, matrix)), -3)


def rgb_to_grey(images: Tensor) -> Tensor:
    """BT.601 luma, (..., 1, H, W)."""
    return mix_channels(images, (LUMA,))


def rgb_to_ycbcr(images: Tensor) -> Tensor:
    """Full-range BT.601: Y in [0, 1], Cb and Cr in [-0.5, 0.5]."""
    return mix_channels(images, _YCBCR)


def rgb_to_lab(images: Tensor) -> Tensor:
    """CIELab under D65, with L in [0, 100]."""
    return lab(images, _XYZ)


@fused(
    Backward(["images"], cpu="color:lab_backward", cuda="color:lab_backward"),
    cpu="color:lab",
    cuda="color:lab",
)
def lab(images: Tensor, to_xyz: Matrix) -> Tensor:
    """CIELab, given the matrix from linear RGB to white-relative XYZ."""
    # The clamps keep the unused branch's gradient finite. onnxruntime's own powers are slow.
    curved = (2.4 * ((images.clamp_min(0.04045) + 0.055) / 1.055).log()).exp()
    xyz = _mix(torch.where(images > 0.04045, curved, images / 12.92), to_xyz)
    root = (xyz.clamp_min(0.008856).log() / 3).exp()
    x, y, z = torch.where(xyz > 0.008856, root, 7.787 * xyz + 16 / 116).unbind(-3)
    return torch.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)], -3)
