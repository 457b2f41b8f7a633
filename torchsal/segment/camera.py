"""Moving a crop through a shot, as a camera operator would. See docs/video.md."""

from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from torchsal.detectors.gaze import GazeSaliency
from torchsal.ops.maps import to_floats
from torchsal.segment.composition import compose
from torchsal.segment.crops import crop_boxes

LOOKS = 8  # a second: how often a frame is composed
SLACK, FAR = 0.1, 0.6  # in windows from that frame's own crop: as good; and all is lost
TRAVEL = 0.15  # moving by one window is as bad as losing all for this many seconds
EASE = 1.0  # seconds over which any change of speed is spread

_PLACES = 128
_TICKS = 8  # of the eased path, from one look to the next
_BATCH = 8

#: A frame's time in seconds, its `(3, h, w)` pixels at any scale, and its `(1, h, w)` map.
View = tuple[float, Tensor, Tensor]


class Camera:
    """A window that spans one side of frames of `size`, and slides along the other."""

    def __init__(self, size: tuple[int, int], window: tuple[int, int]) -> None:
        self._size, self._window = size, window
        self._dim = int(size[1] - window[1] > size[0] - window[0])
        self._room = (size[self._dim] - window[self._dim]) / window[self._dim]
        self._gaze = GazeSaliency(False, check_range=False)

    def follow(self, shot: Iterable[View]) -> np.ndarray:
        """`(T, 2)`: the window's top and left in each frame. No frame is held on to."""
        clock: list[float] = []
        looks = _looks(shot, clock)
        batches = iter(lambda: list(islice(looks, _BATCH)), [])
        wanted = np.concatenate([self._composed(batch) for batch in batches])
        length = self._window[self._dim]
        starts = _eased(_cheapest_route(wanted / length, self._room), np.array(clock))
        return (
            np.outer(starts.clip(0, self._room) * length, np.eye(2)[self._dim]).round().astype(int)
        )

    @torch.no_grad()
    def _composed(self, views: list[View]) -> np.ndarray:
        """Where each frame's own crop starts."""
        _, images, maps = zip(*views, strict=True)
        colors = to_floats(torch.stack(images))
        gaze = self._gaze.to(colors.device)(colors)
        planes = compose(torch.stack(maps), gaze, colors, colors.shape[3] / colors.shape[2])
        return crop_boxes(planes, self._size, self._window)[:, 1 - self._dim].cpu().numpy()


def _looks(shot: Iterable[View], clock: list[float]) -> Iterator[View]:
    """The first frame at or after each look. `clock` gets every frame's time, counted in looks.

    A frame that is held long, as in a screen recording, counts as one look: nothing can pan then.
    """
    last, count = 0.0, 0
    for view in shot:
        clock.append(clock[-1] + min((view[0] - last) * LOOKS, 1) if clock else 0)
        last = view[0]
        if clock[-1] >= count:
            count += 1
            yield view


def _cheapest_route(wanted: np.ndarray, room: float) -> np.ndarray:
    """A start for each look, by Viterbi's algorithm. All lengths are in windows.

    Travel costs by its distance, so the route rests until a move pays. A miss costs no more beyond
    `FAR`, so of two subjects it picks one, and not the gap between them.
    """
    places = np.linspace(0, room, _PLACES)
    travel = TRAVEL * LOOKS * np.abs(places - places[:, None])
    totals, origins = np.zeros(_PLACES), np.empty((len(wanted), _PLACES), np.uint8)
    for origin, start in zip(origins, wanted, strict=True):
        ways, off = totals + travel, np.abs(places - start)
        origin[:] = ways.argmin(1)
        totals = ways.min(1) + ((off - SLACK) / (FAR - SLACK)).clip(0, 1) + 0.01 * off
    route = [totals.argmin()]
    for origin in origins[:0:-1]:
        route.append(origin[route[-1]])
    return places[route[::-1]]


def _eased(route: np.ndarray, clock: np.ndarray) -> np.ndarray:
    """The route at each frame, with its corners rounded. Where it rests, it stays exactly still."""
    ticks = np.arange(int(clock[-1] * _TICKS) + 2) / _TICKS
    reach = round(EASE * LOOKS * _TICKS / 2)
    bell = np.hanning(2 * reach + 1)
    # Carried on past its ends, a pan that is under way at a cut keeps its speed.
    fine = np.pad(np.interp(ticks, range(len(route)), route), reach, "reflect", reflect_type="odd")
    return np.interp(clock, ticks, np.convolve(fine, bell / bell.sum(), "valid"))
