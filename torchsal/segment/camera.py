"""Moving a crop through a shot, as a camera operator would. See docs/video.md."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice, tee

import numpy as np
import torch
from torch import Tensor

from torchsal.detectors.gaze import GazeSaliency
from torchsal.ops.maps import to_floats
from torchsal.segment.composition import compose
from torchsal.segment.crops import crop_boxes

LOOKS = 12  # a second: how many frames get a map
#: In windows from a frame's own crop: a place that is as good, and one where all is lost.
SLACK, FAR = 0.2, 0.6
#: Across, that counts only so much, beside the share of the subject that a place leaves out.
COMPOSED = 0.3
#: What a pan costs, in seconds of losing all: to begin; for each second; for each window that it
#: travels; and for each of those again, times its speed in windows a second.
START, UNREST, TRAVEL, HASTE = 0.05, 0.01, 0.05, 0.04
EASE = 0.7  # seconds over which any change of speed is spread

_PLACES = 128  # so that a state fits in a byte
_TICKS = 8  # of the eased path, from one look to the next
_EARLY = 0.1  # of a look: times are rounded
_BATCH = 8

#: From `(3, h, w)` frames at any scale to their `(1, h, w)` maps, as `VideoSaliency.stream`.
Stream = Callable[[Iterable[Tensor]], Iterable[Tensor]]


class Camera:
    """A window that spans one side of frames of `size`, and slides along the other."""

    def __init__(self, size: tuple[int, int], window: tuple[int, int], stream: Stream) -> None:
        self._size, self._window, self._stream = size, window, stream
        self._dim = int(size[1] - window[1] > size[0] - window[0])
        self._length = window[self._dim]
        #: Where it may start. These and all other lengths are in windows.
        self._places = np.linspace(0, size[self._dim] / self._length - 1, _PLACES)
        self._gaze = GazeSaliency(False, check_range=False)

    def follow(self, shot: Iterable[tuple[float, Tensor]]) -> np.ndarray:
        """`(T, 2)`: the window's top and left, from each frame's time in seconds and its pixels."""
        clock: list[float] = []
        looks, again = tee(_looks(shot, clock))
        views = zip(again, self._stream(looks), strict=True)
        batches = iter(lambda: list(islice(views, _BATCH)), [])
        route = _cheapest_route(chain.from_iterable(map(self._losses, batches)), self._places)
        starts = _eased(route, np.array(clock)).clip(0, self._places[-1]) * self._length
        return np.outer(starts, np.eye(2)[self._dim]).round().astype(int)

    @torch.no_grad()
    def _losses(self, views: list[tuple[Tensor, Tensor]]) -> np.ndarray:
        """`(B, _PLACES)`: what each place loses of each frame.

        No loss grows beyond `FAR`, so of two subjects the route picks one, not the gap between.
        """
        images, maps = map(torch.stack, zip(*views, strict=True))
        colors = to_floats(images)
        gaze = self._gaze.to(colors.device)(colors)
        planes = compose(maps, gaze, colors, colors.shape[3] / colors.shape[2])
        own = crop_boxes(planes, self._size, self._window)[:, 1 - self._dim, None].cpu().numpy()
        off = np.abs(self._places - own / self._length)
        missed = ((off - SLACK) / (FAR - SLACK)).clip(0, 1)
        if self._dim:  # Down, the most of a person would be the body without the head.
            held = np.stack([self._held(x) for x in maps.sum((1, 2)).cpu().numpy()])
            missed = COMPOSED * missed + held.max(1, keepdims=True) - held
        return missed + 0.01 * off

    def _held(self, profile: np.ndarray) -> np.ndarray:
        """The share of a map that the window holds at each place, from its columns' sums."""
        totals = np.append(0, profile.cumsum()) / (profile.sum() + 1)
        edges = np.linspace(0, self._places[-1] + 1, len(totals))
        return np.interp(self._places + 1, edges, totals) - np.interp(self._places, edges, totals)


def _looks(shot: Iterable[tuple[float, Tensor]], clock: list[float]) -> Iterator[Tensor]:
    """The frame at each look. `clock` gets every frame's time, counted in looks.

    A frame that is held long, as in a screen recording, counts as one look: nothing can pan then.
    """
    last, count = 0.0, 0
    for time, image in shot:
        clock.append(clock[-1] + min((time - last) * LOOKS, 1) if clock else 0)
        last = time
        if clock[-1] >= count - _EARLY:
            count += 1
            yield image


def _cheapest_route(losses: Iterable[np.ndarray], places: np.ndarray) -> np.ndarray:
    """A place for each look, by Viterbi's algorithm.

    Each place is two states, at rest and in a pan. So the route rests until a whole pan pays, and
    does not dart to what shows for a moment.
    """
    speeds = LOOKS * np.abs(places - places[:, None])
    rest, pan = np.where(speeds > 0, np.inf, 0), UNREST + (TRAVEL + HASTE * speeds) * speeds
    steps = np.block([[rest, rest], [pan + START * LOOKS, pan]])
    totals, origins = np.repeat([0, START * LOOKS], len(places)), []
    for loss in losses:
        ways = totals + steps
        origins.append(ways.argmin(1).astype(np.uint8))
        totals = ways.min(1) + np.tile(loss, 2)
    route = [totals.argmin()]
    for origin in origins[:0:-1]:
        route.append(origin[route[-1]])
    return np.tile(places, 2)[route[::-1]]


def _eased(route: np.ndarray, clock: np.ndarray) -> np.ndarray:
    """The route at each frame, with its corners rounded. Where it rests, it stays exactly still."""
    ticks = np.arange(int(clock[-1] * _TICKS) + 2) / _TICKS
    reach = round(EASE * LOOKS * _TICKS / 2)
    bell = np.hanning(2 * reach + 1)
    # Carried on past its ends, a pan that is under way at a cut keeps its speed.
    fine = np.pad(np.interp(ticks, range(len(route)), route), reach, "reflect", reflect_type="odd")
    return np.interp(clock, ticks, np.convolve(fine, bell / bell.sum(), "valid"))
