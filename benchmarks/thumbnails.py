"""Times `torchsal run` against pyvips_script.py, each as a whole process.

Both turn 12-megapixel JPEGs into 320×320 JPEG thumbnails. The JPEGs are made from a folder of
photographs such as ASD's, and pyvips comes with the `peers` extra.

Targets: 1.2 times as fast, in under 1500 MB.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from command import camera_files, measure
from PIL import Image

OPTIONS = ("--write", "crop", "--size", "320x320", "--format", "jpeg", "--quality", 85)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("images", type=Path)
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument(
        "--quality", type=int, help="save the sources anew at this, for other sizes"
    )
    arguments = parser.parse_args()
    run = (sys.executable, "-m", "torchsal", "run", "--device", "cpu", *OPTIONS)
    script = (sys.executable, Path(__file__).with_name("pyvips_script.py"))
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        source = camera_files(arguments.images, scratch / "in", arguments.count, (4000, 3000))
        if arguments.quality:
            for path in source.glob("[0-3].jpg"):  # The rest are links to these.
                Image.open(path).copy().save(path, quality=arguments.quality)
        megabytes = sum(path.stat().st_size for path in source.iterdir()) / arguments.count / 1e6
        # Kernels are compiled once for each installation, which is not the job's cost.
        measure(*run, source / "0.jpg", scratch / "warm")
        costs = []
        for name, command in ("torchsal", run), ("pyvips", script):
            costs.append(cost := measure(*command, source, scratch / name))
            sizes = [Image.open(path).size for path in (scratch / name).glob("*.jpg")]
            if sizes != [(320, 320)] * arguments.count:
                sys.exit(f"{name} did not write every thumbnail")
            print(f"{name}: {cost.seconds:.1f} s, {cost.peak_megabytes:.0f} MB")
    ours, theirs = costs
    ratio = theirs.seconds / ours.seconds
    print(f"{arguments.count} JPEGs of {megabytes:.1f} MB: {ratio:.2f} times as fast")
    print("met" if ratio >= 1.2 and ours.peak_megabytes < 1500 else "MISSED")


if __name__ == "__main__":
    main()
