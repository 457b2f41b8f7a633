"""The job behind `torchsal video`."""

import contextlib
import dataclasses
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import torch
from av import VideoFrame
from torch import Tensor
from tqdm import tqdm

import torchsal
from torchsal.detectors.identity import identify
from torchsal.io import store
from torchsal.io.video import pixels
from torchsal.io.video.read import Video
from torchsal.io.video.write import CONTAINERS, write_video
from torchsal.io.writers import Movie
from torchsal.ops.resample import fit, resize
from torchsal.ops.windows import largest_window
from torchsal.runner.inputs import Task
from torchsal.runner.outputs import Outputs
from torchsal.runner.render import Overlay
from torchsal.segment.camera import Camera

_SEEN = 480  # the longer side of the frames that the detector gets


class _Seen(NamedTuple):
    frame: VideoFrame
    image: Tensor  # a small copy with square pixels
    saliency: Tensor  # of that


@dataclasses.dataclass(frozen=True)
class VideoJob:
    """What to make of a video, and with what means."""

    saliency: torchsal.VideoSaliency
    kind: Literal["map", "overlay", "crop"]
    aspect: float  # of a crop, as it is shown
    device: torch.device
    overwrite: bool = False

    def run(self, video: Video, out: Path) -> bool:
        """Write `out`, and say so, unless it is up to date."""
        suffix, source = out.suffix.lower(), Path(video.path.name)
        recipe = {
            "torchsal": torchsal.__version__,
            "detector": identify(self.saliency),
            "write": [self.kind, self.aspect, suffix],
        }
        writer = Movie(CONTAINERS[suffix].is_matroska)
        outputs = Outputs(video.path.parent, out.parent, writer, recipe, self.overwrite, out.name)
        if (claim := outputs.claim(Task(source, Path(out.name)))) is None:
            return False
        self.saliency.to(self.device)
        frames = self._cropped(video) if self.kind == "crop" else self._drawn(video)
        with store.scratch(out.parent) as file, contextlib.closing(frames):
            write_video(file, suffix, video, frames)
            outputs.save(claim, file)
        return True

    def _drawn(self, video: Video) -> Generator[VideoFrame, None, None]:
        below, above = pixels.Converter(video.first), pixels.Converter(video.first)
        for frame, image, saliency in chain.from_iterable(self._shots(video, "writing")):
            if self.kind == "map":
                drawn = pixels.grey(resize(saliency[None], video.size)[0].cpu())
            else:
                heat = above.frame(torchsal.draw.overlay(image, saliency, opacity=1).cpu())
                drawn = pixels.blended(below.ordinary(frame), heat, Overlay.opacity)
            yield _at_time_of(frame, drawn)

    def _cropped(self, video: Video) -> Generator[VideoFrame, None, None]:
        window, corners = self.plan_crop(video)
        for frame, (top, left) in zip(_counted(video, "writing"), corners, strict=True):
            yield _at_time_of(frame, pixels.cropped(frame, top, left, window))

    def plan_crop(self, video: Video) -> tuple[tuple[int, int], np.ndarray]:
        """The window's size, and its top and left in each frame. This is a pass of its own."""
        (height, width), aspect = video.size, self.aspect / video.pixel_aspect
        rows, columns = largest_window(height // 2, width // 2, aspect)
        camera = Camera(video.size, window := (2 * rows, 2 * columns))
        paths = [
            camera.follow((frame.time or 0, image, saliency) for frame, image, saliency in shot)
            for shot in self._shots(video, "looking")
        ]
        return window, np.concatenate(paths)

    def _shots(self, video: Video, doing: str) -> Iterator[Iterator[_Seen]]:
        converter = pixels.Converter(video.first)
        waiting: deque[tuple[VideoFrame, Tensor]] = deque()
        shown = video.size[0], round(video.size[1] * video.pixel_aspect)
        size = fit(shown, min(_SEEN, max(shown)))

        def images() -> Iterator[Tensor]:
            for frame in _counted(video, doing):
                waiting.append((frame, image := converter.image(frame, size).to(self.device)))
                yield image

        for maps in self.saliency.shots(images()):
            yield (_Seen(*waiting.popleft(), saliency) for saliency in maps)


def _counted(video: Video, doing: str) -> Iterable[VideoFrame]:
    return tqdm(video.frames(), doing, video.length, leave=False, unit="frame", disable=None)


def _at_time_of(source: VideoFrame, frame: VideoFrame) -> VideoFrame:
    frame.pts, frame.duration, frame.time_base = source.pts, source.duration, source.time_base
    return frame
