"""Measures `torchsal run` as a whole process, on a folder of JPEG photographs such as ASD's.

opencv   against opencv_script.py, which needs opencv-contrib-python-headless
large    12-megapixel JPEGs a second, with --output-size 512
scale    peak memory for 1000 and 10,000 files, and the same job killed and restarted
"""

import argparse
import filecmp
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image


class Cost(NamedTuple):
    seconds: float
    peak_megabytes: float


def measure(*command: object) -> Cost:
    start = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {command}")
    return Cost(time.perf_counter() - start, usage.ru_maxrss / 1024)  # Linux counts kilobytes.


def against_opencv(run: list[str], images: Path, scratch: Path) -> None:
    script = Path(__file__).with_name("opencv_script.py")
    ours = measure(*run, images, scratch / "ours").seconds
    theirs = measure(sys.executable, script, images, scratch / "theirs").seconds
    count = len(list((scratch / "ours").iterdir()))
    if count != len(list((scratch / "theirs").iterdir())):
        sys.exit("the two programs found different images")
    print(f"{count} images: torchsal {ours:.1f} s, OpenCV {theirs:.1f} s, {theirs / ours:.2f}×")


def large_photographs(run: list[str], images: Path, scratch: Path, count: int = 200) -> None:
    (source := scratch / "large").mkdir()
    # An enlarged photograph is too smooth. Grain gives it the file size of a camera's.
    grain = np.random.default_rng(0).normal(0, 5, (3000, 4000, 1)).astype(np.float32)
    for index, path in enumerate(sorted(images.glob("*.jpg"))[:4]):
        pixels = np.asarray(Image.open(path).convert("RGB").resize((4000, 3000))) + grain
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(
            source / f"{index}.jpg", quality=92
        )
    for index in range(4, count):
        (source / f"{index}.jpg").hardlink_to(source / f"{index % 4}.jpg")
    megabytes = np.mean([path.stat().st_size for path in source.iterdir()]) / 1e6
    cost = measure(*run, source, scratch / "out", "--output-size", 512)
    print(
        f"{count} JPEGs of 12 megapixels, {megabytes:.1f} MB: {count / cost.seconds:.1f} a second"
    )


def at_scale(run: list[str], images: Path, scratch: Path) -> None:
    (source := scratch / "in").mkdir()
    paths = sorted(images.resolve().glob("*.jpg"))
    costs = {}
    for count in (1000, 10_000):
        for index in range(len(list(source.iterdir())), count):
            (source / f"{index}.jpg").symlink_to(paths[index % len(paths)])
        costs[count] = cost = measure(*run, source, scratch / str(count))
        print(f"{count} files: {cost.seconds:.1f} s, at most {cost.peak_megabytes:.0f} MB")

    command, kills = [*run, str(source), str(scratch / "killed")], 0
    for moment in random.Random(0).choices(range(2, 12), k=10):
        try:
            limit = costs[10_000].seconds * moment / 100
            subprocess.run(command, timeout=limit, stdout=subprocess.DEVNULL, check=True)
        except subprocess.TimeoutExpired:  # Raised after SIGKILL.
            kills += 1
    measure(*command)
    names = {path.name for folder in ("10000", "killed") for path in (scratch / folder).iterdir()}
    same = filecmp.cmpfiles(scratch / "10000", scratch / "killed", names, shallow=False)[0]
    print(f"after {kills} kills: {len(same)} of {len(names)} files are identical")


def main() -> None:
    cases = {"opencv": against_opencv, "large": large_photographs, "scale": at_scale}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("case", choices=cases)
    parser.add_argument("images", type=Path)
    parser.add_argument("options", nargs=argparse.REMAINDER, help="passed to torchsal run")
    arguments = parser.parse_args()
    run = [sys.executable, "-m", "torchsal", "run", *arguments.options]
    with tempfile.TemporaryDirectory() as scratch:
        # Kernels are compiled once for each installation, which is not the job's cost.
        measure(*run, min(arguments.images.glob("*.jpg")), Path(scratch, "warm"))
        cases[arguments.case](run, arguments.images, Path(scratch))


if __name__ == "__main__":
    main()
