"""Times the detectors, mean shift and the commands against the targets for an H100.

A part that fails is reported, and the others still run. Off a GPU, the batches are small.
"""

import contextlib
import io
import random
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from functools import partial
from itertools import cycle
from pathlib import Path

import literal
import torch
from measure import machine, parser, peak_megabytes, photographs, seconds
from PIL import Image, ImageDraw
from targets import check
from torch import Tensor

import torchsal
from torchsal import cli

RATES = {"object": 20_000, "gaze": 20_000, "mspca": 25_000, "msnr": 25_000}  # images a second
TRANSCRIPTIONS = {"mspca": literal.multiscale_pca, "msnr": literal.non_redundancy}
COMMAND_RATE = 1000
COMMANDS = {"run": [[]], "eval": [[], ["--no-segment"], ["-m", "object"]]}

Load = Callable[[int, str], Tensor]


def detector(name: str, load: Load, budget: float) -> None:
    model, images = torchsal.create(name), load(256, "400x300")
    batch, single = seconds([partial(model, images), partial(model, images[:1])], budget)
    memory = peak_megabytes(partial(model, images), images.device)
    print(f"{name}, {len(images)} of 400x300: {batch * 1e3:.1f} ms, {memory:.0f} MB")
    check("images a second", len(images) / batch, RATES[name])
    check("ms for one image", single * 1e3, most=1)
    for count in 8, 256:
        floats = (load(count, "224x224") / 255).requires_grad_()

        def both_ways(floats: Tensor = floats) -> None:
            torch.autograd.grad(model(floats).square().sum(), floats)

        both, forward = seconds([both_ways, partial(model, floats.detach())], budget)
        what = f"backward over forward ({forward * 1e3:.1f} ms), {len(floats)} of 224²"
        check(what, both / forward - 1, most=4)
    if name in TRANSCRIPTIONS:
        # They hold every pair at once, so they get just as many images as saturate them.
        some = images[: max(len(images) // 16, 1)]
        rate = len(some) / seconds([partial(TRANSCRIPTIONS[name], some)], budget)[0]
        check(f"times as fast as literal ({rate:.0f} a second)", len(images) / batch / rate, 10)
    if images.is_cuda:
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            model(images[:1])
        check("ms for one image in a CUDA graph", seconds([graph.replay], budget)[0] * 1e3, most=1)


def mean_shift(load: Load, budget: float) -> None:
    images = load(64, "400x300")
    [cost] = seconds([partial(torchsal.segment.mean_shift_regions, images)], budget)
    print(f"mean shift, {len(images)} of 400x300: {cost * 1e3:.1f} ms")
    check("images a second", len(images) / cost, COMMAND_RATE)


def command(name: str, root: Path, scratch: Path, count: int, device: torch.device) -> None:
    """Each runs twice in this process. The first pays for the imports and the compilers."""
    files = torchsal.datasets.ASD(root).images[:count]
    (listing := scratch / "files.txt").write_text("".join(f"{file}\n" for file in files))
    for options in COMMANDS[name]:
        costs = []
        for turn in "first", "second":
            inputs = {
                "run": [root, scratch / turn, "--files", listing],
                "eval": ["asd", root, "--limit", count],
            }
            words = list(map(str, [name, *inputs[name], *options, "--device", device]))
            start = time.perf_counter()
            with contextlib.redirect_stdout(io.StringIO()) as output:
                if status := cli.main(words, standalone_mode=False):
                    sys.exit(status)
            costs.append(time.perf_counter() - start)
        print(" ".join(["torchsal", name, *options]) + f": {costs[0]:.1f} s the first time")
        print(f"  {output.getvalue().splitlines()[-1]}")
        check("images a second, once started", len(files) / costs[1], COMMAND_RATE)


def imitate_asd(photos: Path, root: Path, count: int) -> Path:
    """Crops of the photographs in ASD's layout and mix of sizes. Each mask is an ellipse."""
    for folder in "images", "binarymasks":
        (root / folder).mkdir(parents=True)
    sources = [Image.open(path).convert("RGB") for path in sorted(photos.glob("*.jpg"))[:count]]
    chance = random.Random(0)
    for index, source in zip(range(count), cycle(sources)):
        sides = 400, chance.choice([300, chance.randint(220, 400)])
        size = sides if chance.random() < 0.7 else sides[::-1]
        left, top = (chance.uniform(0, 0.2) * side for side in source.size)
        box = left, top, left + 0.8 * source.width, top + 0.8 * source.height
        source.resize(size, box=box).save(root / f"images/{index}.jpg", quality=90)
        mask = Image.new("L", size)
        ImageDraw.Draw(mask).ellipse([side * end for end in (0.25, 0.75) for side in size], 255)
        mask.save(root / f"binarymasks/{index}.bmp")
    return root


def main() -> None:
    parts = [*RATES, "mean-shift", *COMMANDS]
    options = parser(__doc__)
    options.add_argument("--parts", nargs="+", choices=parts, default=parts)
    options.add_argument("--asd", type=Path, help="for the commands; by default made from --images")
    arguments = options.parse_args()
    device = arguments.device
    shrink, budget = (1, 0.5) if device.type == "cuda" else (64, 0.01)

    def load(count: int, size: str) -> Tensor:
        return photographs(arguments.images, max(count // shrink, 1), size).to(device)

    print(machine(device))
    failed = []
    with tempfile.TemporaryDirectory() as folder:
        root, scratch = arguments.asd and arguments.asd.resolve(), Path(folder)
        for part in arguments.parts:
            try:
                if part in RATES:
                    detector(part, load, budget)
                elif part in COMMANDS:
                    count = 1000 // shrink
                    root = root or imitate_asd(arguments.images, scratch / "asd", count)
                    command(part, root, scratch, count, device)
                else:
                    mean_shift(load, budget)
            except (Exception, SystemExit):
                traceback.print_exc()
                failed.append(part)
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
