"""What the benchmarks share: photographs, clocks and memory gauges."""

import argparse
import ctypes
import importlib
import io
import platform
import re
import statistics
import subprocess
import sys
import tarfile
import time
from collections.abc import Callable, Sequence
from itertools import cycle, islice
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

import torchsal
from torchsal.kernels import memory

Call = Callable[[], object]


def parser(description: str | None) -> argparse.ArgumentParser:
    """The options that every benchmark of modules takes."""
    result = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    bundled = Path(torchsal.__file__).with_name("assets")
    result.add_argument("--images", type=Path, default=bundled, help="a folder of JPEG photographs")
    default = "cuda" if torch.cuda.is_available() else "cpu"
    result.add_argument("--device", type=torch.device, default=default)
    return result


def machine(device: torch.device) -> str:
    name = f"{platform.machine()} CPU, {torch.get_num_threads()} threads"
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else name
    return f"{name}, torch {torch.__version__}"


def photographs(folder: Path, count: int, size: str, noise: float = 0) -> Tensor:
    """`count` uint8 photographs at `size`, such as "400x300"; the folder's are used in turn."""
    width, height = map(int, size.split("x"))
    images = [
        F.interpolate(
            torchsal.io.read_image(path)[None], (height, width), mode="bilinear", antialias=True
        )
        for path in sorted(folder.glob("*.jpg"))[:count]
    ]
    batch = torch.cat(list(islice(cycle(images), count))).contiguous()
    if noise:
        grain = torch.randn(batch.shape, generator=torch.Generator().manual_seed(0))
        batch = grain.mul_(255 * noise).add_(batch).clamp_(0, 255).round_().byte()
    return batch


def release(commit: str = "fd46cce") -> ModuleType:
    """torchsal at a commit of this checkout, under another name, to be timed in this process."""
    name = f"torchsal_{commit}"
    root = Path(__file__).parents[1]
    if not (folder := root / "build" / name).exists():
        archive = subprocess.check_output(["git", "archive", f"{commit}:torchsal"], cwd=root)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
        for file in folder.rglob("*.py*"):
            file.write_text(file.read_text("utf-8").replace("torchsal", name), "utf-8")
    sys.path.append(str(folder.parent))
    return importlib.import_module(name)


def onnx_session(model: Path | bytes) -> Any:
    """An onnxruntime session on torch's number of threads, which do not spin between calls."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(model, options)


def opencv_loop(images: Tensor, kind: str = "FineGrained") -> Call | None:
    """OpenCV's saliency of each image, from arrays in its own layout. Needs the `peers` extra."""
    try:
        from cv2 import saliency
    except ImportError:
        return None
    peer = getattr(saliency, f"StaticSaliency{kind}_create")()
    arrays = images.cpu().flip(1).permute(0, 2, 3, 1).contiguous().numpy()
    return lambda: [peer.computeSaliency(array) for array in arrays]


def u2netp(model: Path) -> Callable[[Tensor], Tensor]:
    """U2-Netp (Qin et al., 2020) in onnxruntime, on (B, 3, H, W) images, as rembg prepares them."""
    session = onnx_session(model)
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]

    def saliency(image: Tensor) -> Tensor:
        small = F.interpolate(image.float().cpu(), (320, 320), mode="bicubic", antialias=True)
        inputs = ((small.clamp(min=0) / small.max().clamp(min=1e-6) - mean) / std).numpy()
        plane = torch.from_numpy(session.run(None, {session.get_inputs()[0].name: inputs})[0])
        return F.interpolate(plane, image.shape[-2:], mode="bilinear", antialias=True)

    def detect(images: Tensor) -> Tensor:
        maps = torch.cat([saliency(image) for image in images.split(1)])
        return torchsal.functional.stretch(maps).to(images.device)

    return detect


def seconds(calls: Sequence[Call], budget: float = 1.0) -> list[float]:
    """The median warm time of each call, from about `budget` seconds of it.

    The calls take turns in three rounds, so that a busy spell of the machine slows them all.
    """
    times: list[list[float]] = [[] for _ in calls]
    for call in calls:
        _once(call)
    for turn in 1, 2, 3:
        for call, record in zip(calls, times, strict=True):
            spent = sum(record)
            while not record or spent < budget * turn / 3:
                record.append(_once(call))
                spent += record[-1]
    return [statistics.median(record) for record in times]


def _once(call: Call) -> float:
    start = time.perf_counter()
    call()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def peak_megabytes(call: Call, device: torch.device) -> float:
    """The most memory that one call adds, its result included. On the CPU this needs Linux."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        call()
        return (torch.cuda.max_memory_allocated(device) - before) / 1e6
    if platform.libc_ver()[0] != "glibc":
        return float("nan")
    memory._spare.clear()
    ctypes.CDLL(None).malloc_trim(0)  # or the call would reuse freed memory unseen
    Path("/proc/self/clear_refs").write_text("5")
    before = _high_water_megabytes()
    call()
    return _high_water_megabytes() - before


def _high_water_megabytes() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"
