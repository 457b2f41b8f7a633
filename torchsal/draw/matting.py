"""From a map to a solid subject whose edge is unmixed from the ground. See docs/cutouts.md.

Near the outline, a pixel is taken for a mixture of two colours: those of the subject and of the
ground nearby, which are weighted means as in Forte and Pitié's blur fusion (ICIP 2021).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional as F

from torchsal.ops.dispatch import block_length
from torchsal.ops.filters import Filter, separable_filter
from torchsal.ops.resample import fit, resize
from torchsal.segment.objects import connected_parts

SIDE = 640  # of the small copy on which the outline is found; filters are in its pixels
WIDE = Filter.gaussian(11, 2.2)  # how far the outline may move
NARROW = Filter.gaussian(7, 1.2)  # how soft the edge may be
PURE = 0.98  # a pixel with this much of its own side around it is no mixture
NOISE = 3 * 4.0**2  # the least variance of a colour, in squared levels
DOUBT = 4.0  # colours are half trusted where the two sides differ by this many variances
BENEFIT = 0.6  # of the doubt, to the map's subject: its pale rim on white is no mixture
CLEAR, SOLID = 0.15, 0.85  # beyond these, an alpha is rounded off
RIM = 0.15  # an opaque pixel with this much ground around it has its colour wholly unmixed
SPILL = 0.25  # a tint goes by this power of the trust, since little is lost if it was none
SPECK = 16  # pixels

_SMOOTH = Filter.centered((0.25, 0.5, 0.25))
_STEEP = 2 * (SOLID - CLEAR)  # which makes a straight edge hard again after that filter
_MIXED = 1  # between 0 for the ground and 2 for the subject


class Mixture(NamedTuple):
    """N pixels, each as a point between two colours."""

    subject: Tensor  # (3, N)
    ground: Tensor  # (3, N)
    share: Tensor  # (N,): of the subject
    trust: Tensor  # (N,): in that share, from 0 to 1


def matte(image: Tensor, saliency: Tensor) -> Tensor:
    """(4, H, W) RGBA, of a (3 or 4, H, W) image and its (1, H, W) map: all uint8, on the CPU."""
    colors, levels = _small_copies(image, saliency)
    solid = _moved_to_edges(_solid(levels / 255), colors)
    rgba = image.new_empty(4, *image.shape[1:])
    rgba[:3] = image[:3]
    _paint_alpha(rgba, solid, colors)
    if len(image) == 4:
        torch.minimum(rgba[3], image[3], out=rgba[3])
    rgba[:3] *= rgba[3].clamp(max=1)
    return rgba


def _small_copies(image: Tensor, saliency: Tensor) -> Sequence[Tensor]:
    """The colours and the map, as floats up to 255."""
    size = fit(image.shape[1:], min(SIDE, max(image.shape[1:])))
    if len(image) == 3:
        return _resize(image, size), _resize(saliency, size)
    # What is clear already continues what is nearest, so that its border is no outline.
    visible = image[3:].clamp(max=1)
    weight = _resize(visible, size)
    planes = torch.cat([_resize(plane * visible, size) for plane in (*image[:3], *saliency)])
    _, (rows, columns) = ndimage.distance_transform_edt(weight[0].numpy() == 0, return_indices=True)
    return (planes / weight.clamp(min=1e-6))[:, rows, columns].split(3)


def _solid(levels: Tensor) -> Tensor:
    """1 on the objects of a (1, h, w) map, less specks and pinholes."""
    solid = np.zeros(levels.shape[1:], np.float32)
    for _, window, inside in connected_parts(levels[0].numpy()):
        solid[window][inside] = 1
    return torch.from_numpy(solid)[None]


def _moved_to_edges(solid: Tensor, colors: Tensor) -> Tensor:
    """The subject, with each pixel near its outline given to the side that it looks like."""
    depth = _blur(solid, WIDE)
    band = (_zones(depth) == _MIXED).flatten().nonzero()[:, 0]
    sides = _sample(_sides(colors, depth), band, solid.shape[1:])
    mixture = _unmix(colors.flatten(1)[:, band], sides)
    alpha = solid.lerp(depth, 0.5)  # Smoother, yet thin parts stay above a half.
    share = (mixture.share * (1 + BENEFIT * solid.view(-1)[band])).clamp(max=1)
    alpha.view(-1)[band] = alpha.view(-1)[band].lerp(share, mixture.trust)
    return _solid(alpha.lerp(_blur(alpha, _SMOOTH), 0.5))


def _paint_alpha(rgba: Tensor, solid: Tensor, colors: Tensor) -> None:
    """Fill in the alpha, and mend the colours along the edge. Only those ever become floats."""
    size, pixels = rgba.shape[1:], rgba.view(4, -1)
    scale = max(1, max(size) / SIDE / 2)  # A large image's edges are not as much wider.
    depth = _blur(solid, NARROW)
    rgba[3] = F.interpolate(_zones(depth)[None], size, mode="nearest-exact")[0, 0]
    band = torch.from_numpy(np.flatnonzero(rgba[3].numpy() == _MIXED))
    rgba[3].clamp_(max=1).mul_(255)
    sides, shapes = _sides(colors, depth), torch.cat([_blur(solid, _SMOOTH), depth])
    for block in band.split(block_length(len(sides), rgba)):
        seen = pixels[:3, block].float()
        mixture = _unmix(seen, _sample(sides, block, size))
        outline, inside = _sample(shapes, block, size)
        guess = ((outline - 0.5) * _STEEP * scale + 0.5).clamp(0, 1)
        alpha = guess.lerp(mixture.share, mixture.trust)
        alpha = ((alpha - CLEAR) / (SOLID - CLEAR)).clamp(0, 1)
        rim = ((PURE - inside) / (RIM * scale)).clamp(0, 1).maximum(1 - alpha)
        color = _own_color(seen, alpha, rim, mixture).clamp(0, 255)
        pixels[:, block] = torch.cat([color, 255 * alpha[None]]).round().byte()
    _despeckle(rgba[3].numpy(), band.numpy(), SPECK * scale**2)


def _zones(depth: Tensor) -> Tensor:
    return (depth > 1 - PURE).byte() + (depth >= PURE).byte()


def _sides(colors: Tensor, depth: Tensor) -> Tensor:
    """(10, h/2, w/2): of the subject nearby and of the ground, sums of 1, colour and its square."""
    moments = torch.cat([torch.ones_like(depth), colors, colors.square().sum(0, keepdim=True)])
    half, coarse = ([-(-side // step) for side in depth.shape[1:]] for step in (2, 16))
    # A thin part has no pure pixels, and makes do with its purest.
    weights = [(own >= PURE) + 0.01 * own.square().square().square() for own in (depth, 1 - depth)]
    near = _blur(torch.cat([_resize(moments * weight, half) for weight in weights]), NARROW)
    return near.add_(_resize(_resize(near, coarse), half), alpha=1e-3)


def _unmix(seen: Tensor, sides: Tensor) -> Mixture:
    """Of (3, N) colours, and the (10, N) `_sides` at them."""
    weights, sums, squares = sides.unflatten(0, (2, 5)).split([1, 3, 1], 1)
    weights = weights.clamp(min=1e-30)
    subject, ground = means = sums / weights
    of_subject, of_ground = ((squares / weights)[:, 0] - means.square().sum(1)).relu()
    contrast = (subject - ground).square().sum(0) + 1e-3
    share = (((seen - ground) * (subject - ground)).sum(0) / contrast).clamp(0, 1)
    misfit = (seen - ground.lerp(subject, share)).square().sum(0)
    variance = of_ground.lerp(of_subject, share) + misfit + NOISE
    return Mixture(subject, ground, share, 1 / (1 + (DOUBT * variance / contrast).square()))


def _own_color(seen: Tensor, alpha: Tensor, rim: Tensor, mixture: Mixture) -> Tensor:
    """The subject's colour in each pixel: blur fusion's estimate, less any tint of the ground."""
    subject, ground, share, trust = mixture
    fused = subject + alpha * (seen - ground.lerp(subject, alpha.lerp(share, trust)))
    color = seen.lerp(fused, rim)
    # Light spills past an edge, and so does a JPEG's chroma.
    tint = (ground - subject) - (ground - subject).mean(0)
    spill = ((color - subject) * tint).sum(0) / (tint.square().sum(0) + NOISE)
    return color - tint * spill.clamp(0, 1) * (trust * rim) ** SPILL


def _despeckle(alpha: np.ndarray, band: np.ndarray, least: float) -> None:
    """Clear the islands, and fill the holes, that have under `least` of the band's pixels."""
    if not len(band):
        return
    rows, columns = np.unravel_index(band, alpha.shape)
    top, left = max(rows.min() - 1, 0), max(columns.min() - 1, 0)
    window = alpha[top : rows.max() + 2, left : columns.max() + 2]
    for level in 0, 255:
        labels = ndimage.label(window != level)[0][rows - top, columns - left]
        alpha.flat[band[np.bincount(labels)[labels] < least]] = level


def _blur(planes: Tensor, filter: Filter) -> Tensor:
    return separable_filter(planes[None], filter, filter, "symmetric")[0]


def _resize(planes: Tensor, size: Sequence[int]) -> Tensor:
    return resize(planes[None], size)[0].float()


def _sample(planes: Tensor, pixels: Tensor, size: Sequence[int]) -> Tensor:
    """(C, N): planes of any resolution, at the flat indices of pixels in an image of `size`."""
    height, width = size
    places = torch.stack([(pixels % width + 0.5) / width, (pixels // width + 0.5) / height], 1)
    grid = (2 * places - 1).to(planes.dtype)[None, None]
    return F.grid_sample(planes[None], grid, padding_mode="border", align_corners=False)[0, :, 0]
