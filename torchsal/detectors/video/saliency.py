"""The public module: frames in, maps out. See docs/video.md."""

from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from torchsal.detectors.adapter import Adapter
from torchsal.detectors.base import Detector
from torchsal.detectors.inputs import (
    as_tensor,
    check_layout,
    check_values,
    new_maps,
    undo_normalization,
)
from torchsal.detectors.registry import as_detector
from torchsal.detectors.video.cuts import FLASH, split_shots
from torchsal.detectors.video.motion import Flow, ForeignFlow
from torchsal.detectors.video.shot import CHUNK, follow
from torchsal.ops.backend import use_backend


class VideoSaliency(nn.Module):
    """Maps a (T, 3 or 1, H, W) clip to steady (T, 1, H, W) saliency that favours what moves.

    Frames and maps are as for `Detector`. Each shot is treated alone, and where nothing moves but
    the camera, the maps are the still detector's. They have no gradient. A list of frames gives a
    list of maps.

    Args:
        detector: A name or a module. "object" and "object-dino" mark the figure that moves;
            "gaze" and any other detector give it more weight.
        flow: An optical flow in place of torchsal's own. It maps two (B, 3, H, W) batches of RGB in
            [0, 1] to (B, 2, H, W) steps across and down in pixels, or to a list that ends in those.
            torchvision's RAFT is taken as it comes. A module is kept as a frozen copy.

    Raises:
        TypeError: An argument has another type; or in a call, a frame does.
        ValueError: The name is unknown; or in a call, the frames have another layout or range.

    Example:
        >>> video, frames = VideoSaliency("object"), torch.rand(3, 60, 80).expand(4, -1, -1, -1)
        >>> video(frames).shape
        torch.Size([4, 1, 60, 80])
        >>> next(video.stream(iter(frames))).shape
        torch.Size([1, 60, 80])
    """

    #: The most frames that `stream` reads beyond the one whose map it gives.
    delay = 2 * CHUNK + FLASH

    def __init__(self, detector: str | nn.Module = "object", flow: Flow | None = None) -> None:
        super().__init__()
        module = as_detector(detector)
        self.detector = module if isinstance(module, Detector) else Adapter(module)
        self.flow = None if flow is None else ForeignFlow(flow)

    def forward(self, frames: Any) -> Any:
        if isinstance(frames, list | tuple):
            return list(self.stream(frames))
        if check_layout(frames).ndim != 4:
            raise ValueError(f"expected a clip of shape (T, 3, H, W), got {tuple(frames.shape)}")
        maps = new_maps(frames)
        for place, found in enumerate(self.stream(frames)):
            maps[place] = found
        return maps

    def stream(self, frames: Iterable[Any]) -> Iterator[Tensor]:
        """The (1, H, W) map of each (3 or 1, H, W) frame or PIL image, up to `delay` frames late.

        The maps are those of the whole clip, and memory does not grow with its length. Each frame
        is copied as it is read. A change in the frames' shape, dtype or device is a cut.
        """
        for shot in split_shots(map(self._accept, frames), self.detector.backend):
            yield from follow(shot, self.detector, self.flow)

    def _accept(self, frame: Any) -> Tensor:
        """A checked copy, as uint8 or as floats in [0, 1]."""
        detector, frame = self.detector, as_tensor(frame).detach()
        if frame.ndim != 3:
            raise ValueError(f"expected frames of shape (3, H, W), got {tuple(frame.shape)}")
        if detector.check_range:
            with use_backend(detector.backend):
                check_values([frame], detector.mean, detector.std)
        frame = frame[None].clone(memory_format=torch.contiguous_format)
        return undo_normalization(frame, detector.mean, detector.std)[0]
