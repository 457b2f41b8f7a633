"""Counts what one warm call of a detector would launch on a GPU, without needing one.

The call runs on fake CUDA tensors, so it fails if it reads a value. Each Triton kernel, copy from
the host and torch op that writes memory counts once, though a sort or a factorisation is several.
"""

import argparse
import contextlib
import traceback
from collections import Counter
from unittest import mock

import torch
import triton
from torch._subclasses import FakeTensor, FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import torchsal
from torchsal import kernels
from torchsal.ops import constants, dispatch

TARGETS = {"object": 120}
_FREE = ("empty", "_unsafe_view", "lift_fresh", "squeeze_", "transpose_")


class Launches(TorchDispatchMode):
    """Counted by the function of torchsal that makes them."""

    def __init__(self) -> None:
        super().__init__()
        self.counts: Counter[tuple[str, str]] = Counter()

    def note(self, name: str) -> None:
        frames = [x for x in traceback.extract_stack() if "torchsal/detectors" in x.filename]
        self.counts[frames[-1].name, name] += 1

    def __torch_dispatch__(self, op, types, arguments=(), keywords=None):
        result = op(*arguments, **keywords or {})
        on_gpu = any(torch.is_tensor(x) and x.is_cuda for x in tree_leaves(result))
        if on_gpu and not op.is_view and not any(word in op.__name__ for word in _FREE):
            self.note(op.__name__.partition(".")[0])
        return result


def count(name: str, batch: int, height: int, width: int) -> Counter[tuple[str, str]]:
    detector, launches = torchsal.create(name), Launches()
    with contextlib.ExitStack() as stack:
        for owner, attribute, stand_in in (
            (triton.JITFunction, "run", lambda kernel, *_, **__: launches.note(kernel.__name__)),
            (kernels, "load", lambda name, kind, definition: kernels.resolve(name, kind)),
            (dispatch, "_watcher", lambda arguments: None),
            (constants, "Tensor", FakeTensor),
            (torch.cuda, "device_of", contextlib.nullcontext),
        ):
            stack.enter_context(mock.patch.object(owner, attribute, stand_in))
        stack.enter_context(FakeTensorMode(allow_non_fake_inputs=True))
        images = torch.empty(batch, 3, height, width, dtype=torch.uint8, device="cuda")
        detector(images)
        launches.counts.clear()
        with launches:
            detector(images)
    return launches.counts


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("names", nargs="*", default=["object", "gaze", "mspca", "msnr"])
    options.add_argument("--list", action="store_true", help="say where they come from")
    arguments = options.parse_args()
    for name in arguments.names:
        counts = count(name, 8, 300, 400)
        target = f" (at most {TARGETS[name]})" if name in TARGETS else ""
        print(f"{name}: {counts.total()} launches for 8 of 400x300{target}")
        for caller in dict.fromkeys(caller for caller, _ in counts) if arguments.list else ():
            own = {op: number for (where, op), number in counts.items() if where == caller}
            print(f"  {sum(own.values()):4} {caller}:", *(f"{op}×{n}" for op, n in own.items()))


if __name__ == "__main__":
    main()
