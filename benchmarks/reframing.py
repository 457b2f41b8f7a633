"""Measures `torchsal video` on DAVIS, a folder with videos/NAME.mp4 and masks/NAME/*.png.

path  a 9:16 crop beside each frame's own. Targets: as much mask, a tenth of the acceleration
cost  the whole process on 30 s of 720p at 30 frames a second. Targets: real time, with twice that
      as the aim; and 1.2 times the memory of 3 s

Constants are tuned on the even-numbered sequences; the odd-numbered ones are held out.
"""

import argparse
import sys
import tempfile
from itertools import cycle, islice
from pathlib import Path

import av
import numpy as np
from command import measure
from PIL import Image

WRITES = ("map",), ("overlay",), ("crop", "--aspect", "9:16")


def path_scores(lefts: np.ndarray, width: int, masks: np.ndarray) -> list[float]:
    """Mask kept, mean acceleration, largest step, and the share of frames at rest."""
    pairs = zip(lefts, masks, strict=True)
    kept = [mask[:, left : left + width].sum() / mask.sum() for left, mask in pairs if mask.any()]
    steps = np.abs(np.diff(lefts))
    return [np.mean(kept), np.abs(np.diff(lefts, 2)).mean(), steps.max(), np.mean(steps == 0)]


def path(davis: Path, half: int, method: str) -> bool:
    import torch  # Not above: a child's peak memory would start from this process's.

    import torchsal
    from torchsal.io.video.pixels import Converter
    from torchsal.io.video.read import Video
    from torchsal.runner.video import VideoJob
    from torchsal.segment.crops import crop_boxes

    job = VideoJob(torchsal.VideoSaliency(method), "crop", 9 / 16, torch.device("cpu"))
    scores: dict[str, list[list[float]]] = {}
    for source in sorted(davis.glob("videos/*.mp4"))[half::2]:
        video, files = Video(source), sorted((davis / "masks" / source.stem).glob("*.png"))
        masks = np.stack([np.asarray(Image.open(file).convert("L")) > 0 for file in files])
        (window, corners), converter = job.plan_crop(video), Converter(video.first)
        frames = torch.stack([converter.image(frame, video.size) for frame in video.frames()])
        maps = job.saliency(frames)
        crops = {
            "`torchsal video`": corners[:, 1],
            "`find_crop` of each frame": torchsal.find_crop(frames, size=window)[:, 0],
            "the most of each video map": crop_boxes(maps, video.size, window)[:, 0],
            "the centre": np.full(len(masks), (video.size[1] - window[1]) // 2),
        }
        for name, lefts in crops.items():
            scores.setdefault(name, []).append(path_scores(np.asarray(lefts), window[1], masks))
    means = {name: np.mean(rows, 0) for name, rows in scores.items()}
    print("| crop | masks kept | acceleration | largest step | at rest |")
    for name, (kept, acceleration, step, rest) in means.items():
        print(f"| {name} | {kept:.3f} | {acceleration:.2f} | {step:.0f} | {rest:.0%} |")
    ours, theirs, *_ = means.values()
    return ours[0] >= theirs[0] and ours[1] <= theirs[1] / 10


def save_clip(davis: Path, clip: Path, seconds: int) -> Path:
    """The sequences one after another, enlarged, at a camera's 6 Mbit/s and with sound."""
    sources = cycle(sorted(davis.glob("videos/*.mp4")))
    frames = (frame for source in sources for frame in av.open(source).decode(video=0))
    hiss = np.random.default_rng(0).normal(0, 0.05, (1, 1600)).astype(np.float32)
    with av.open(clip, "w") as file:
        picture, sound = file.add_stream("libx264", 30), file.add_stream("aac", 48000)
        codec = picture.cctx
        codec.width, codec.height, codec.bit_rate = 1280, 720, 6_000_000
        codec.options = {"preset": "superfast"}
        for frame in islice(frames, 30 * seconds):
            (samples := av.AudioFrame.from_ndarray(hiss, "flt", "mono")).rate = 48000
            large = av.VideoFrame.from_ndarray(frame.to_ndarray(width=1280, height=720), "yuv420p")
            file.mux([*picture.encode(large), *sound.encode(samples)])
        file.mux([*picture.drain(), *sound.drain()])
    return clip


def cost(davis: Path, method: str, seconds: int = 30) -> bool:
    met = True
    with tempfile.TemporaryDirectory() as scratch:
        clips = [save_clip(davis, Path(scratch, f"{x}.mp4"), x) for x in (seconds // 10, seconds)]
        command = sys.executable, "-m", "torchsal", "video", "-m", method, "--overwrite"
        out = Path(scratch, "out.mp4")
        # Kernels are compiled once for each installation, which is not the job's cost.
        measure(*command, clips[0], out, "--write", "crop")
        for write in WRITES:
            short, long = (measure(*command, clip, out, "--write", *write) for clip in clips)
            growth = long.peak_megabytes / short.peak_megabytes
            print(
                f"{write[0]}: {long.seconds:.1f} s, {seconds / long.seconds:.2f}× real time; "
                f"{long.peak_megabytes:.0f} MB, {growth:.2f}× that of a tenth"
            )
            met &= long.seconds < seconds and growth <= 1.2
    return met


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("case", choices=["path", "cost"])
    parser.add_argument("davis", type=Path)
    parser.add_argument("-m", "--method", default="object")
    parser.add_argument("--even", action="store_true", help="score the tuning half")
    arguments = parser.parse_args()
    if arguments.case == "path":
        met = path(arguments.davis, int(not arguments.even), arguments.method)
    else:
        met = cost(arguments.davis, arguments.method)
    print("met" if met else "MISSED")


if __name__ == "__main__":
    main()
