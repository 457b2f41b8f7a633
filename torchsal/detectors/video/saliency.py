"""The public module: frames in, maps out."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

import torch
from torch import Tensor, nn

from torchsal.detectors.inputs import as_tensor, check_layout, new_maps
from torchsal.detectors.registry import create
from torchsal.detectors.video.cuts import FLASH, split_shots

CHUNK = 8


class VideoSaliency(nn.Module):
    """Maps a (T, 3, H, W) clip to (T, 1, H, W) saliency in [0, 1].

    Args:
        detector: A name or a module.

    Raises:
        ValueError: The name is unknown.

    Example:
        >>> VideoSaliency("object")(torch.rand(4, 3, 60, 80)).shape
        torch.Size([4, 1, 60, 80])
    """

    #: The most frames that `stream` reads beyond the one whose map it gives.
    delay = FLASH + CHUNK

    def __init__(self, detector: str | nn.Module = "object") -> None:
        super().__init__()
        self.detector = create(detector) if isinstance(detector, str) else detector

    def forward(self, frames: Tensor) -> Tensor:
        maps = new_maps(check_layout(frames))
        for place, result in zip(maps, self.stream(frames), strict=True):
            place.copy_(result)
        return maps

    def stream(self, frames: Iterable[Tensor]) -> Iterator[Tensor]:
        """The (1, H, W) map of each (3, H, W) frame."""
        return chain.from_iterable(self.shots(frames))

    def shots(self, frames: Iterable[Tensor]) -> Iterator[Iterator[Tensor]]:
        """As `stream`, but an iterator of maps for each shot, to be used up before the next."""
        return map(self._follow, split_shots(as_tensor(frame).clone() for frame in frames))

    @torch.no_grad()
    def _follow(self, shot: Iterator[Tensor]) -> Iterator[Tensor]:
        while chunk := list(islice(shot, CHUNK)):
            yield from self.detector(torch.stack(chunk))
