"""The job behind `torchsal video`."""

import contextlib
import dataclasses
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import Literal, TypeVar

import numpy as np
import torch
from av import VideoFrame
from torch import Tensor
from tqdm import tqdm

import torchsal
from torchsal.detectors.identity import identify
from torchsal.detectors.video.cuts import split_shots
from torchsal.io import store
from torchsal.io.video import pixels
from torchsal.io.video.read import Video
from torchsal.io.video.write import CONTAINERS, write_video
from torchsal.io.writers import Movie
from torchsal.ops.maps import to_bytes
from torchsal.ops.resample import fit
from torchsal.ops.windows import largest_window
from torchsal.runner.inputs import Task
from torchsal.runner.outputs import Outputs
from torchsal.runner.render import Overlay
from torchsal.segment.camera import Camera

_SEEN = 480  # the longer side of the frames that the detector gets
_GAP = 0.038  # seconds: up to 25 frames a second, each is mapped. More would outlast the video.
_AHEAD = 8  # frames between two threads

Item = TypeVar("Item")
Shot = Iterator[tuple[VideoFrame, Tensor]]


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
            write_video(file, suffix, video, frames, is_draft=self.kind != "crop")
            outputs.save(claim, file)
        return True

    def _drawn(self, video: Video) -> Generator[VideoFrame, None, None]:
        below, above = pixels.Converter(video.first), pixels.Converter(video.first)
        colors = _palette(self.kind)
        with _counted(video, "writing") as frames:
            maps = chain.from_iterable(map(self._maps, self._shots(video, frames)))
            for frame, saliency in _ahead(maps):
                drawn = above.frame(colors.take(to_bytes(saliency[0]).cpu().numpy(), 1))
                if self.kind == "overlay":
                    drawn = pixels.blended(below.ordinary(frame), drawn, Overlay.opacity)
                yield _at_time_of(frame, drawn)

    def _maps(self, shot: Shot) -> Shot:
        """Each frame with its map. One that comes within `_GAP` of a mapped one gets a blend."""
        groups: deque[list[VideoFrame]] = deque()  # a mapped frame, and those up to the next

        def mapped() -> Iterator[Tensor]:
            for frame, image in shot:
                if groups and _time(frame) - _time(groups[-1][0]) < _GAP:
                    groups[-1].append(frame)
                else:
                    groups.append([frame])
                    yield image

        maps = self.saliency.stream(mapped())
        before = next(maps)
        for after in maps:
            start, end = _time(groups[0][0]), _time(groups[1][0])
            for frame in groups.popleft():
                yield frame, before.lerp(after, (_time(frame) - start) / (end - start))
            before = after
        yield from ((frame, before) for frame in groups.pop())

    def _cropped(self, video: Video) -> Generator[VideoFrame, None, None]:
        window, corners = self.plan_crop(video)
        with _counted(video, "writing") as frames:
            for frame, (top, left) in zip(frames, corners, strict=True):
                yield _at_time_of(frame, pixels.cropped(frame, top, left, window))

    def plan_crop(self, video: Video) -> tuple[tuple[int, int], np.ndarray]:
        """The window's size, and its top and left in each frame. This is a pass of its own."""
        (height, width), aspect = video.size, self.aspect / video.pixel_aspect
        rows, columns = largest_window(height // 2, width // 2, aspect)
        camera = Camera(video.size, window := (2 * rows, 2 * columns), self.saliency.stream)
        with _counted(video, "looking") as frames:
            paths = [
                camera.follow((_time(frame), image) for frame, image in shot)
                for shot in self._shots(video, frames)
            ]
        return window, np.concatenate(paths)

    def _shots(self, video: Video, frames: Iterable[VideoFrame]) -> Iterator[Shot]:
        """Each frame with a small copy that has square pixels."""
        converter, waiting = pixels.Converter(video.first), deque[VideoFrame]()
        shown = video.size[0], round(video.size[1] * video.pixel_aspect)
        size = fit(shown, min(_SEEN, max(shown)))

        def images() -> Iterator[Tensor]:
            for frame, image in _ahead((x, converter.image(x, size)) for x in frames):
                waiting.append(frame)
                yield image

        for shot in split_shots(images()):
            yield ((waiting.popleft(), image.to(self.device)) for image in shot)


def _ahead(items: Iterator[Item]) -> Iterator[Item]:
    """The same items, which a thread of their own makes while the caller is busy."""
    pool = ThreadPoolExecutor(1)
    try:
        pending = deque(pool.submit(next, items, None) for _ in range(_AHEAD))
        while (item := pending.popleft().result()) is not None:
            pending.append(pool.submit(next, items, None))
            yield item
    finally:
        pool.shutdown(cancel_futures=True)


def _palette(kind: str) -> np.ndarray:
    """(3, 256): the colour of each of a map's levels."""
    ramp = torch.arange(256, dtype=torch.uint8).expand(3, 1, -1)
    colors = ramp if kind == "map" else torchsal.draw.overlay(ramp, ramp[:1], opacity=1)
    return colors[:, 0].contiguous().numpy()


def _counted(video: Video, doing: str) -> contextlib.AbstractContextManager[Iterable[VideoFrame]]:
    return tqdm(video.frames(), doing, video.length, leave=False, unit="frame", disable=None)


def _time(frame: VideoFrame) -> float:
    return frame.time or 0


def _at_time_of(source: VideoFrame, frame: VideoFrame) -> VideoFrame:
    frame.pts, frame.duration, frame.time_base = source.pts, source.duration, source.time_base
    return frame
