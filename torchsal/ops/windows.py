"""Finding and cutting the most salient window of each image, with no host synchronisation."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from torchsal.ops.constants import constant

# Windows this close to the best count as equal, so that a faint background does not decide.
_TIE = 0.005


def largest_window(height: int, width: int, aspect: float) -> tuple[int, int]:
    """The height and width of the largest window of `aspect` (width / height) in an image."""
    return max(1, round(min(height, width / aspect))), max(1, round(min(width, height * aspect)))


def best_windows(
    maps: Tensor, heights: Tensor | int, widths: Tensor | int
) -> tuple[Tensor, Tensor]:
    """Place a window where it holds the most of each map, and among equal places centre that.

    Args:
        maps: `(B, 1, H, W)`, not negative.
        heights: One height for all, from 1 to H; or `(B,)` integers, which may also be 0.
        widths: Likewise.

    Returns:
        The top and the left edges, each `(B,)` int64.
    """
    maps = maps.detach()[:, 0]
    sums = _window_sums(_window_sums(maps, widths, dim=2), heights, dim=1)
    tied = sums >= (1 - _TIE) * sums.amax(dim=(1, 2), keepdim=True)

    def nearest_centroid(weights: Tensor) -> tuple[Tensor, Tensor]:
        down = _centring_cost(weights.sum(2), heights)[:, : sums.shape[1], None]
        across = _centring_cost(weights.sum(1), widths)[:, None, : sums.shape[2]]
        best = torch.where(tied, down + across, torch.inf).flatten(1).argmin(1)
        return best // sums.shape[2], best % sums.shape[2]

    # The whole map's centroid picks among equal subjects; what it leaves out must not then pull.
    tops, lefts = nearest_centroid(maps)
    return nearest_centroid(maps * window_masks(tops, lefts, heights, widths, maps.shape[1:]))


def window_masks(
    tops: Tensor, lefts: Tensor, heights: Tensor | int, widths: Tensor | int, size: Sequence[int]
) -> Tensor:
    """`(B, *size)`, true inside each image's window."""

    def span(starts: Tensor, lengths: Tensor | int, side: int) -> Tensor:
        places = torch.arange(side, device=starts.device)
        return (places >= starts[:, None]) & (places < (starts + lengths)[:, None])

    return span(tops, heights, size[0])[:, :, None] & span(lefts, widths, size[1])[:, None]


def crop_windows(images: Tensor, tops: Tensor, lefts: Tensor, size: tuple[int, int]) -> Tensor:
    """Cut each of `(B, C, H, W)` images at its own corner, giving `(B, C, *size)`."""
    batch, channels, _, width = images.shape
    rows = tops.view(-1, 1, 1, 1) + torch.arange(size[0], device=images.device).view(-1, 1)
    columns = lefts.view(-1, 1, 1, 1) + torch.arange(size[1], device=images.device)
    pixels = (rows * width + columns).flatten(2).expand(-1, channels, -1)
    return images.flatten(2).gather(2, pixels).view(batch, channels, *size)


def quantiles(profiles: Tensor, shares: Sequence[float]) -> Tensor:
    """`(..., len(shares))`: where in [0, 1] each share of a `(..., N)` profile's sum is reached.

    An empty profile has them all in its middle.
    """
    totals = profiles.cumsum(-1)[..., None, :]
    wanted = constant(shares, profiles)[:, None] * totals[..., -1:]
    passed = ((wanted - totals) / (profiles[..., None, :] + 1e-9) + 1).clamp(0, 1)
    return torch.where(totals[..., -1] > 0, passed.mean(-1), 0.5)


def _window_sums(values: Tensor, lengths: Tensor | int, dim: int) -> Tensor:
    """Sums along one axis of `(B, H, W)`, by first index; an overhanging window is cut short."""
    size = values.shape[dim]
    totals = F.pad(values, (1, 0) if dim == 2 else (0, 0, 1, 0)).cumsum(dim)
    if isinstance(lengths, int):
        places = size - lengths + 1
        return totals.narrow(dim, lengths, places) - totals.narrow(dim, 0, places)
    ends = (torch.arange(size, device=values.device) + lengths[:, None]).clamp(max=size)
    return totals.gather(dim, ends.unsqueeze(3 - dim).expand_as(values)) - totals.narrow(
        dim, 0, size
    )


def _centring_cost(profiles: Tensor, lengths: Tensor | int) -> Tensor:
    """Squared distance from each window's centre to its `(B, N)` profile's; inf if it overhangs."""
    size = profiles.shape[1]
    starts = torch.arange(size, device=profiles.device)
    weights = profiles + 1e-12  # An empty map's centroid is its middle.
    centroids = (weights * (starts + 0.5)).sum(1, keepdim=True) / weights.sum(1, keepdim=True)
    lengths = lengths if isinstance(lengths, int) else lengths[:, None]
    return (
        (starts + lengths / 2 - centroids).square().masked_fill(starts + lengths > size, torch.inf)
    )
