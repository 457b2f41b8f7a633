"""Image files for the tests, and ways to run the command on them."""

import os
import subprocess
import sys

import numpy as np
from click.testing import CliRunner
from PIL import Image

from tests import pictures
from torchsal.cli import main

# Plain torch, so that no test here waits for a kernel to compile.
PLAIN = ("-m", "mspca", "--set", "backend=torch", "--device", "cpu")
TORCHSAL = (sys.executable, "-m", "torchsal")
TORCHRUN = (sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1")


def picture(name="coffee", height=48, width=64):
    pixels = pictures.photograph(name, height, width).mul(255).round().byte()
    return Image.fromarray(pixels.permute(1, 2, 0).numpy())


def fill(folder, *names):
    """Save a different picture under each name."""
    for index, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        picture(pictures.NAMES[index % 4]).rotate(7 * (index // 4)).save(folder / name)
    return folder


def contents(folder):
    """The bytes of every file below a folder, hidden ones too, by relative name."""
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def pixels(path):
    with Image.open(path) as image:
        return np.asarray(image).astype(int)


def invoke(*arguments, **options):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)


def run(source, folder, *arguments, **options):
    """`torchsal run`, with the options of `PLAIN` that the arguments do not give."""
    pairs = zip(PLAIN[::2], PLAIN[1::2], strict=True)
    plain = [
        word for pair in pairs if pair[0] == "--set" or pair[0] not in arguments for word in pair
    ]
    return invoke("run", source, folder, *plain, *arguments, **options)


def counts(result):
    """Written, up to date and failed."""
    summary = result.stdout.rpartition(": ")[2]
    return tuple(int(part.split()[0]) for part in summary.split(", "))


def launch(*command, **options):
    """Start a process that finds this checkout's torchsal, and whose ranks talk over loopback."""
    loopback = {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
    return subprocess.Popen(
        list(map(str, command)),
        env=os.environ | loopback | {"PYTHONPATH": os.pathsep.join(sys.path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        **options,
    )
