"""What counts as a method, and which methods each set gets."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from torchsal.detectors.base import Detector
from torchsal.detectors.registry import DETECTORS, create
from torchsal.evaluation.saved import SavedMaps
from torchsal.postprocess import Blur, CenterPrior

Method = Callable[[Tensor], Tensor] | SavedMaps
Methods = Mapping[str, Method | str | Mapping[str, Method | str]] | Sequence[str] | str


def methods_by_set(
    methods: Methods, sets: Sequence[str], device: torch.device
) -> dict[str, dict[str, Method]]:
    """Each set's methods by label. A name becomes one detector, which all sets share."""
    names = [methods] if isinstance(methods, str) else methods
    if isinstance(names, list | tuple) and all(isinstance(name, str) for name in names):
        methods = {name: name for name in names}
    if not isinstance(methods, Mapping) or not methods:
        raise TypeError("methods must be names of detectors, or map labels to detectors")

    def made(label: str, method: Any) -> Method:
        if isinstance(method, str):
            return create(method).to(device).eval()
        if not isinstance(method, SavedMaps) and (not callable(method) or isinstance(method, type)):
            raise TypeError(f"{label} must be a detector or a function, got {method!r}")
        return method

    by_set: dict[str, dict[str, Method]] = {name: {} for name in sets}
    for label, given in methods.items():
        own = given if isinstance(given, Mapping) else dict.fromkeys(sets, made(label, given))
        for name, method in own.items():
            if name not in by_set:
                raise ValueError(f"{label} has a method for {name!r}, which is not among the sets")
            by_set[name][label] = made(label, method)
    if bare := [name for name in sets if not by_set[name]]:
        raise ValueError(f"there is no method for {bare[0]}")
    return by_set


def stages(method: Any) -> list[Any]:
    """What a method applies in turn: the contents of a `Sequential`, or else itself."""
    if type(method) is not nn.Sequential:
        return [method]
    return [stage for part in method for stage in stages(part)]


def is_builtin(method: Method) -> bool:
    """Whether this is one of torchsal's detectors, with at most a blur and a prior after it."""
    first, *rest = stages(method) or [None]
    # One that undoes a normalisation treats bytes and floats differently.
    is_plain = type(first) in DETECTORS.values() and first.mean is None and first.std is None
    return is_plain and _are_filters(rest)


def is_reentrant(method: Method) -> bool:
    """Whether several threads may use it at once. Nobody else's code is trusted with that."""
    if isinstance(method, SavedMaps):
        return method.postprocess is None or _are_filters(stages(method.postprocess))
    detector: Detector = stages(method)[0]
    return is_builtin(method) and getattr(detector, "features", None) is None


def _are_filters(modules: Sequence[Any]) -> bool:
    return all(type(module) in (Blur, CenterPrior) for module in modules)
