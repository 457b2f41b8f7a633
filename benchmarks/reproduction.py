"""Runs scripts/reproduce beside that of the release fd46cce, each as a process of its own.

time    Both scripts on the same images. Targets: a third of the time, and scores within 0.005
memory  The peak of an evaluation, by its images. Target: the statistics, and two passing copies

Reports and figures take about as long for any number of images, so --every lowers the lead. The
passes over the images are therefore timed too, and scaled to estimate the whole.
"""

import argparse
import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from measure import verdict

ROOT = Path(__file__).resolve().parents[1]
RELEASE = "fd46cce"
# Runs a script, and notes in a file the seconds of each pass over a set.
CLOCKED = """
import runpy, sys, time, torchsal
evaluate, log = torchsal.evaluate, open(sys.argv.pop(1), "w", buffering=1)
def clocked(*arguments, **options):
    start, result = time.perf_counter(), evaluate(*arguments, **options)
    if options.get("progress"):
        print(time.perf_counter() - start, file=log)
    return result
torchsal.evaluate = clocked
runpy.run_path("scripts/reproduce", run_name="__main__")
"""
# The same images, since larger ones would need more room.
REPEATED = """
import sys, torch, torchsal
root, out, count = sys.argv[1:]
images = torch.utils.data.Subset(torchsal.datasets.ASD(root), [n % 20 for n in range(int(count))])
with torchsal.evaluation.Checkpoint(out) as checkpoint:
    torchsal.evaluate(["sr", "center"], images, segment=False, checkpoint=checkpoint)
"""
STATISTICS_KB = 4.1


def run(tree: Path, *arguments: object) -> tuple[float, float]:
    """The seconds and the peak megabytes of Python with the torchsal of this tree."""
    start, words = time.perf_counter(), [sys.executable, *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(tree)}
    process = subprocess.Popen(words, cwd=tree, env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(words)} failed in {tree}")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def released_tree() -> Path:
    if not (folder := ROOT / "build" / RELEASE).exists():
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
    return folder


def scores(out: Path) -> dict[tuple[str, str, str], float]:
    """By experiment, method and metric."""
    return {
        (file.parent.name, label, metric): score
        for file in out.glob("*/scores.json")
        for label, row in json.loads(file.read_bytes()).items()
        for metric, score in row.items()
    }


def compare_time(data: Path, out: Path, options: argparse.Namespace) -> bool:
    seconds, whole = {}, {}
    for name, tree in {RELEASE: released_tree(), "now": ROOT}.items():
        script = tree, "-c", CLOCKED, out / "passes.txt", data, out / name, "--every"
        if not options.compiled:
            run(*script, 1000)
        seconds[name], peak = run(*script, options.every)
        passes = sum(map(float, (out / "passes.txt").read_text().split()))
        whole[name] = seconds[name] + passes * (options.every - 1)
        print(f"{name}: {seconds[name]:.1f} s, {passes:.1f} in passes; {peak:.0f} MB", flush=True)
    lead, estimate = (times[RELEASE] / times["now"] for times in (seconds, whole))
    print(f"{lead:.2f}× as fast, which scales to {estimate:.2f}× on all images")
    expected, actual = scores(out / RELEASE), scores(out / "now")
    differences = {key: abs(actual[key] - score) for key, score in expected.items()}
    worst = max(differences, key=differences.__getitem__)
    print(f"{len(expected)} scores differ by at most {differences[worst]:.0e}, at {worst}")
    return estimate >= 3 and differences[worst] <= 0.005


def compare_memory(data: Path, out: Path, options: argparse.Namespace) -> bool:
    script = ROOT, "-c", REPEATED, data / "asd", out
    if not options.compiled:
        run(*script, 20)
    few, many = (run(*script, count)[1] for count in (500, 3000))
    growth = (many - few) * 1000 / 2500 / 2
    print(f"500 images: {few:.0f} MB; 3000: {many:.0f} MB; {growth:.1f} kB an image and method")
    return growth <= 3 * STATISTICS_KB


def main() -> None:
    cases = {"time": compare_time, "memory": compare_memory}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("case", choices=cases)
    parser.add_argument("data", type=Path, help="holds the folders toronto and asd")
    parser.add_argument("--every", type=int, default=1, help="take every N-th image")
    parser.add_argument("--compiled", action="store_true", help="skip the run that warms the cache")
    parser.add_argument("--keep", type=Path, help="a folder for the outputs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        out = Path(options.keep or folder).resolve()
        out.mkdir(exist_ok=True)
        print(verdict(cases[options.case](options.data.resolve(), out, options)))


if __name__ == "__main__":
    main()
