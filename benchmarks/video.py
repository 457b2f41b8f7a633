"""Measures `VideoSaliency` on DAVIS, a folder with videos/NAME.mp4 and masks/NAME/*.png.

scores  mean J and flicker, beside the still detector's. Targets: 0.65, and 0.74 with object-dino
cuts    the cuts found within sequences, and missed between them
speed   a frame at 854×480. Target: half the time of OpenCV's fine-grained saliency
memory  a stream of 60 frames at that size, and of 600. Target: 1.2 times the memory

Constants are tuned on the even-numbered sequences; the odd-numbered ones are held out.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain, cycle, islice, permutations
from pathlib import Path

import av
import numpy as np
import torch
from measure import machine, opencv_loop, parser, peak_megabytes, seconds, verdict
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from torchsal import VideoSaliency
from torchsal.detectors.video.cuts import split_shots

TARGETS = {"object": 0.65, "object-dino": 0.74}


def read_frames(source: Path) -> Tensor:
    arrays = [frame.to_ndarray(format="rgb24") for frame in av.open(source).decode(video=0)]
    return torch.from_numpy(np.stack(arrays)).permute(0, 3, 1, 2).contiguous()


def read_masks(source: Path) -> Tensor:
    files = sorted((source.parents[1] / "masks" / source.stem).glob("*.png"))
    return torch.from_numpy(np.stack([Image.open(file).convert("L") for file in files]) > 0)


def mean_j(found: Tensor, masks: Tensor) -> float:
    """As DAVIS has it: without the first and the last frame, and 1 where both are empty."""
    common, either = (x[1:-1].sum((1, 2)) for x in (found & masks, found | masks))
    return float((common / either).nan_to_num(1).mean())


def flicker(found: Tensor, masks: Tensor) -> float:
    """The share of pixels that change sides from frame to frame while the mask's do not."""
    return float((found.diff(dim=0) & ~masks.diff(dim=0)).float().mean())


def scores(sources: Sequence[Path], method: str, device: torch.device) -> bool:
    video, rows = VideoSaliency(method), []
    print("| sequence | J | flicker | J, frame by frame | flicker |")
    for source in sources:
        frames, masks = read_frames(source).to(device), read_masks(source)
        results = [model(frames)[:, 0].cpu() > 0.5 for model in (video, video.detector)]
        rows.append([score(found, masks) for found in results for score in (mean_j, flicker)])
        print("| {} | {:.3f} | {:.2%} | {:.3f} | {:.2%} |".format(source.stem, *rows[-1]))
    print("| mean | {:.3f} | {:.2%} | {:.3f} | {:.2%} |".format(*np.mean(rows, 0)))
    return np.mean(rows, 0)[0] >= TARGETS.get(method, 0)


def cuts(sources: Sequence[Path], method: str, device: torch.device) -> bool:
    def lengths(frames: Iterator[Tensor]) -> list[int]:
        return [len(list(shot)) for shot in split_shots(frames)]

    ends, false = [], 0
    for frames in map(read_frames, sources):
        false += len(lengths(iter(frames))) - 1
        ends.append((frames[:6].clone(), frames[-6:].clone()))
    joins = [lengths(chain(one[1], other[0])) for one, other in permutations(ends, 2)]
    missed = sum(join != [6, 6] for join in joins)
    print(f"{false} cuts within {len(ends)} sequences; {missed} of {len(joins)} joins are missed")
    return not false and not missed


def speed(sources: Sequence[Path], method: str, device: torch.device) -> bool:
    frames, video = _at_480p(sources[0], device), VideoSaliency(method)
    if not (peer := opencv_loop(frames)):
        raise SystemExit("this needs the `peers` extra")
    calls = {
        "OpenCV": peer,
        "clip": lambda: video(frames),
        "stream": lambda: deque(video.stream(frames), 0),
        "frame by frame": lambda: video.detector(frames),
    }
    times = dict(zip(calls, seconds(list(calls.values()), 3), strict=True))
    for name, time in times.items():
        print(f"{name}: {1e3 * time / len(frames):.1f} ms, {time / times['OpenCV']:.2f} of OpenCV")
    return max(times["clip"], times["stream"]) <= times["OpenCV"] / 2


def memory(sources: Sequence[Path], method: str, device: torch.device) -> bool:
    frames, video = _at_480p(sources[0], device), VideoSaliency(method)
    video(frames)

    def peak(length: int) -> float:
        to_and_fro = islice(cycle([*frames, *reversed(list(frames))]), length)
        return peak_megabytes(lambda: deque(video.stream(to_and_fro), 0), device)

    short, long = peak(60), peak(600)
    print(f"{short:.0f} MB and {long:.0f} MB, {long / short:.2f}×")
    return long <= 1.2 * short


def _at_480p(source: Path, device: torch.device) -> Tensor:
    return F.interpolate(read_frames(source)[:36], (480, 854), mode="bicubic").to(device)


def main() -> None:
    cases = {case.__name__: case for case in (scores, cuts, speed, memory)}
    options = parser(__doc__)
    options.add_argument("case", choices=cases)
    options.add_argument("davis", type=Path)
    options.add_argument("-m", "--method", default="object")
    options.add_argument("--even", action="store_true", help="take the tuning half")
    arguments = options.parse_args()
    sources = sorted(arguments.davis.glob("videos/*.mp4"))[not arguments.even :: 2]
    print(machine(arguments.device))
    print(verdict(cases[arguments.case](sources, arguments.method, arguments.device)))


if __name__ == "__main__":
    main()
