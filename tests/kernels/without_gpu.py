"""Checks of the Triton kernels that need no GPU. Each needs a process of its own.

python -m tests.kernels.without_gpu interpret | 80 | 90
"""

import importlib
import os
import sys
from unittest import mock

from tests.kernels.cases import CASES, check


def triton_module(op):
    return importlib.import_module(f"torchsal.kernels.cuda.{op.__module__.rpartition('.')[2]}")


def interpret():
    """Run every case on CPU tensors in Triton's interpreter."""
    os.environ["TRITON_INTERPRET"] = "1"
    for name, (op, _, _) in CASES.items():
        check(name, getattr(triton_module(op), op.__name__), "cpu")
        print(name, "agrees")


def build(capability):
    """Compile the kernels of every first-use trial for one GPU architecture."""
    import triton
    from triton.backends.compiler import GPUTarget

    driver = mock.Mock()
    driver.get_current_target.return_value = GPUTarget("cuda", capability, 32)
    triton.runtime.driver.set_active(driver)
    run = triton.JITFunction.run

    def compile_only(self, *arguments, warmup, **options):
        assert run(self, *arguments, warmup=True, **options).asm["cubin"]
        print(self.__name__, "builds")

    with mock.patch.object(triton.JITFunction, "run", compile_only):
        for op in dict.fromkeys(op for op, _, _ in CASES.values()):
            module = triton_module(op)
            getattr(module, op.__name__)(*module.TRIALS[op.__name__]("cpu"))


if __name__ == "__main__":
    interpret() if sys.argv[1] == "interpret" else build(int(sys.argv[1]))
