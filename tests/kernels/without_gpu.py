"""Checks of the Triton kernels that need no GPU. Each needs a process of its own.

python -m tests.kernels.without_gpu try | interpret | 75 | 90 [CASE ...]
"""

import os
import sys
from unittest import mock

from tests.kernels.cases import CASES, check
from torchsal import kernels
from torchsal.ops.dispatch import BACKWARDS, BINDINGS


def bindings(names):
    ops = dict.fromkeys(CASES[name][0] for name in names)
    both_ways = [x for op in ops for x in (BINDINGS[op], *BACKWARDS.get(op, ())[1:])]
    return [binding for binding in both_ways if "cuda" in binding.kernels]


def first_use(names, backward=False):
    """Run the first-use checks on CPU tensors, in Triton's interpreter."""
    os.environ["TRITON_INTERPRET"] = "1"
    for binding in (x for x in bindings(names) if backward or x in BINDINGS.values()):
        assert kernels.tried(binding.kernels["cuda"], binding.definition, "cpu"), binding
        print(binding.kernels["cuda"], "passes")


def interpret(names):
    """Run those of the backward passes too, and then the cases."""
    first_use(names, backward=True)
    for name in names:
        check(name, "cpu", kernels_of="cuda")
        print(name, "agrees")


def build(names, capability):
    """Compile the kernels of the first-use trials for one GPU architecture."""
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
        for binding in bindings(names):
            kernel = kernels.resolve(binding.kernels["cuda"], "cuda")
            kernel(*kernels.trial_arguments(kernel, "cpu"))


if __name__ == "__main__":
    mode, names = sys.argv[1], sys.argv[2:] or list(CASES)
    checks = {"try": first_use, "interpret": interpret}
    checks[mode](names) if mode in checks else build(names, int(mode))
