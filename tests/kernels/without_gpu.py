"""Checks of the Triton kernels that need no GPU. Each needs a process of its own.

python -m tests.kernels.without_gpu interpret | 75 | 90
"""

import os
import sys
from unittest import mock

from tests.kernels.cases import CASES, check
from torchsal import kernels
from torchsal.ops.dispatch import BINDINGS


def interpret():
    """Run every case on CPU tensors in Triton's interpreter."""
    os.environ["TRITON_INTERPRET"] = "1"
    for name in CASES:
        check(name, "cpu", kernels_of="cuda")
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
            kernel = kernels.resolve(BINDINGS[op].kernels["cuda"], "cuda")
            kernel(*kernels.trial_arguments(kernel, "cpu"))


if __name__ == "__main__":
    interpret() if sys.argv[1] == "interpret" else build(int(sys.argv[1]))
