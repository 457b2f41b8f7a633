"""Runs scripts/reproduce beside that of the release fd46cce, each as a process of its own.

time    Both scripts on the same images. Targets: a third of the time, and scores within 0.005
memory  The peak of `torchsal eval` on a part of ASD, and on all. Target: at most 100 MB more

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
    command = ROOT, "-m", "torchsal", "eval", "asd", data / "asd", "-m", "mspca,ft", "-o", out
    command += "--no-segment", "--noise", 0, "--noise", 0.24, "--limit"
    if not options.compiled:
        run(*command, 2)
    peaks = {count: run(*command, count)[1] for count in (200, 1000)}
    print("; ".join(f"{count} images: {peak:.0f} MB" for count, peak in peaks.items()))
    return peaks[1000] - peaks[200] <= 100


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
