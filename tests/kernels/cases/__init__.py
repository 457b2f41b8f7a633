"""Arguments at awkward sizes for each op that has kernels, and how closely a kernel must agree.

A case is `name: (op, its arguments, the largest error as a share of the largest result)`, and may
end in another such share for the gradients. `CASES` are for both devices.
"""

from unittest import mock

import torch

from tests.kernels.cases import basics, figure, papers, planes, scoring, segment, video
from tests.pictures import random
from torchsal import kernels
from torchsal.ops import pca, subspace
from torchsal.ops.backend import use_backend
from torchsal.ops.dispatch import BACKWARDS, BINDINGS

_GROUPS = basics, papers, planes, figure, segment, scoring, video
CASES = {name: case for group in _GROUPS for name, case in group.CASES.items()}
CPU_CASES = {name: case for group in _GROUPS for name, case in group.CPU_CASES.items()}


def check(name, device, kernels_of=None):
    """Compare an op's kernels with its definition in float64. The op itself has to call them."""
    op, make_arguments, tolerance, *others = (CASES | CPU_CASES)[name]
    kind, ran = kernels_of or torch.device(device).type, set()
    bindings = [BINDINGS[op], *BACKWARDS.get(op, ())[1:]]

    def load(kernel_name, device_type, definition):
        own = next((x for x in bindings if x.definition is definition), None)
        if not own:  # An op inside a formula.
            return kernels.resolve(kernel_name, device_type)

        def watched(*arguments):
            result = kernels.resolve(own.kernels[kind], kind)(*arguments)
            ran.update([] if result is NotImplemented else [definition])
            return result

        return watched if kind in own.kernels else None

    with use_backend("torch"):
        arguments = make_arguments()
        exact = [x.double() if _is_float(x) else x for x in arguments]
        expected = _several(BINDINGS[op].definition(*exact))
    arguments = [x.to(device) if torch.is_tensor(x) else x for x in arguments]
    # An op with no CPU kernel would never ask for the one that is interpreted.
    borrowed = {device: BINDINGS[op].kernels[kind]} if kernels_of else {}
    with mock.patch.object(kernels, "load", load), mock.patch.dict(BINDINGS[op].kernels, borrowed):
        actual = _several(op(*arguments))
    if op in (pca.leading_components, pca.patch_features, subspace.leading_subspace):
        actual = [
            x * torch.where((x.cpu() * expected[0]).sum(1, True) < 0, -1, 1).to(x) for x in actual
        ]
    _assert_close(actual, expected, tolerance)

    if op in BACKWARDS and BACKWARDS[op][0].covers(torch.device(kind)) and _is_float(arguments[0]):
        with use_backend("torch"):
            wanted = gradients(op, exact)
        with mock.patch.object(kernels, "load", load):
            _assert_close(gradients(op, arguments), wanted, *others or [10 * tolerance])
    else:
        bindings = bindings[:1]
    assert ran >= {x.definition for x in bindings if kind in x.kernels}, "a kernel did not run"


def gradients(op, arguments):
    arguments = [x.clone() if torch.is_tensor(x) else x for x in arguments]
    places = BACKWARDS[op][0].places(BINDINGS[op].definition)
    inputs = [arguments[at].requires_grad_() for at in places if _is_float(arguments[at])]
    if not inputs:
        return []
    results = _several(op(*arguments))
    grads = [(random(*x.shape, seed=3) - 0.3).to(x) for x in results]
    return torch.autograd.grad(results, inputs, grads, materialize_grads=True)


def _assert_close(actual, expected, tolerance):
    for got, wanted in zip(actual, expected, strict=True):
        allowed = tolerance * wanted.double().abs().max().item()
        torch.testing.assert_close(got.cpu().to(wanted.dtype), wanted, rtol=0, atol=allowed)


def _several(result):
    return (result,) if torch.is_tensor(result) else result


def _is_float(value):
    return torch.is_tensor(value) and value.is_floating_point()
