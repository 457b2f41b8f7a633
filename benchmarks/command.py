"""Measures `torchsal run` as a whole process, on a folder of JPEG photographs such as ASD's.

opencv   against opencv_script.py, which needs the `peers` extra. Target: 1.4× as fast
startup  --help, and the first map beyond `import torch`. Targets: 0.3 s; 1.5 s, or 15 s uncached
large    12-megapixel JPEGs with --output-size 512. Target: 10 a second
memory   forty 24-megapixel JPEGs with 16 workers. Target: 2500 MB
scale    10,000 files of mixed sizes. Targets: the memory of 1000 within 10%; kills change no map
"""

import argparse
import filecmp
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

# The command's own way, which is quicker than a bare import and so the stricter baseline.
IMPORT_TORCH = "from torchsal.cli.startup import import_torch; import_torch()"
FIRST_MAP = """
import sys, torchsal
torchsal.create("object")(torchsal.io.read_image(sys.argv[1]))
"""


class Cost(NamedTuple):
    seconds: float
    peak_megabytes: float


def measure(*command: object, **environment: str) -> Cost:
    start = time.perf_counter()
    process = subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, env=os.environ | environment
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {command}")
    return Cost(time.perf_counter() - start, usage.ru_maxrss / 1024)  # Linux counts kilobytes.


def against_opencv(run: list[str], images: Path, scratch: Path) -> bool:
    script = Path(__file__).with_name("opencv_script.py")
    ours = measure(*run, images, scratch / "ours").seconds
    theirs = measure(sys.executable, script, images, scratch / "theirs").seconds
    count = len(list((scratch / "ours").iterdir()))
    if count != len(list((scratch / "theirs").iterdir())):
        sys.exit("the two programs found different images")
    print(f"{count} images: torchsal {ours:.1f} s, OpenCV {theirs:.1f} s, {theirs / ours:.2f}×")
    return theirs / ours >= 1.4


def startup(run: list[str], images: Path, scratch: Path) -> bool:
    image, python = min(images.glob("*.jpg")), sys.executable
    rounds = [
        (
            measure(python, "-m", "torchsal", "--help").seconds,
            measure(python, "-c", IMPORT_TORCH).seconds,
            measure(python, "-c", IMPORT_TORCH + FIRST_MAP, image).seconds,
            measure(*run, image, scratch / str(number)).seconds,
        )
        for number in range(3)
    ]
    usage, torch, module, command = map(statistics.median, zip(*rounds, strict=True))
    cold = measure(*run, image, scratch / "cold", NUMBA_CACHE_DIR=str(scratch / "kernels")).seconds
    print(
        f"--help {usage:.2f} s; import torch {torch:.2f} s; beyond that, a first map: "
        f"module {module - torch:.2f} s, command {command - torch:.2f} s, "
        f"command without cached kernels {cold - torch:.1f} s"
    )
    return usage < 0.3 and max(module, command) - torch < 1.5 and cold - torch < 15


def camera_files(images: Path, source: Path, count: int, size: tuple[int, int]) -> Path:
    source.mkdir()
    # An enlarged photograph is too smooth. Grain gives it the file size of a camera's.
    grain = np.random.default_rng(0).normal(0, 5, (size[1], 1000, 1)).astype(np.int16)
    for index, path in enumerate(sorted(images.glob("*.jpg"))[:4]):
        pixels = np.array(Image.open(path).convert("RGB").resize(size))
        for strip in np.split(pixels, size[0] // 1000, axis=1):
            strip[:] = (strip + grain).clip(0, 255)
        Image.fromarray(pixels).save(source / f"{index}.jpg", quality=92)
    for index in range(4, count):
        (source / f"{index}.jpg").hardlink_to(source / f"{index % 4}.jpg")
    return source


def many_workers(run: list[str], images: Path, scratch: Path) -> bool:
    source = camera_files(images, scratch / "large", 40, (6000, 4000))
    cost = measure(*run, source, scratch / "out", "--workers", 16)
    print(f"40 JPEGs of 24 megapixels: {cost.seconds:.1f} s, {cost.peak_megabytes:.0f} MB")
    return cost.peak_megabytes <= 2500


def large_photographs(run: list[str], images: Path, scratch: Path, count: int = 200) -> bool:
    source = camera_files(images, scratch / "large", count, (4000, 3000))
    megabytes = np.mean([path.stat().st_size for path in source.iterdir()]) / 1e6
    rate = count / measure(*run, source, scratch / "out", "--output-size", 512).seconds
    print(f"{count} JPEGs of 12 megapixels, {megabytes:.1f} MB each: {rate:.1f} a second")
    return rate >= 10


def at_scale(run: list[str], images: Path, scratch: Path) -> bool:
    (source := scratch / "in").mkdir()
    paths, chance = sorted(images.glob("*.jpg")), random.Random(0)
    costs = []
    for start, count in (0, 1000), (1000, 10_000):
        for index in range(start, count):
            # Half share three sizes and fill batches. The rest would swell any cache by size.
            usual = chance.choice([(160, 120), (120, 160), (192, 108)])
            size = usual if index % 2 else (chance.randint(32, 200), chance.randint(32, 200))
            Image.open(paths[index % len(paths)]).resize(size).save(source / f"{index}.jpg")
        costs.append(cost := measure(*run, source, scratch / str(count)))
        print(f"{count} files: {cost.seconds:.1f} s, at most {cost.peak_megabytes:.0f} MB")

    calm, killed = scratch / "10000", scratch / "killed"
    killed.mkdir()
    moments = sorted(chance.sample(range(9900), 10))
    for done in moments:
        process = subprocess.Popen([*run, source, killed], stdout=subprocess.DEVNULL)
        while len(os.listdir(killed)) < done and process.poll() is None:  # noqa: PTH208
            time.sleep(0.1)
        process.kill()
        process.wait()
    measure(*run, source, killed)
    names = {path.name for folder in (calm, killed) for path in folder.iterdir()}
    same = filecmp.cmpfiles(calm, killed, names, shallow=False)[0]
    print(f"after {len(moments)} kills: {len(same)} of {len(names)} files are identical")
    return len(same) == len(names) and costs[1].peak_megabytes <= 1.1 * costs[0].peak_megabytes


def main() -> None:
    cases = {
        "opencv": against_opencv,
        "startup": startup,
        "large": large_photographs,
        "memory": many_workers,
        "scale": at_scale,
    }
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
        met = cases[arguments.case](run, arguments.images, Path(scratch))
    # Not measure.verdict: a child's peak memory would start from this process's, with torch in it.
    print("met" if met else "MISSED")


if __name__ == "__main__":
    main()
