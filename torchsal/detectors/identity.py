"""What decides a module's results, as plain data that is the same in every process."""

import hashlib
import inspect
import json
import types
from collections.abc import Callable, Mapping, Set
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import torch
from torch import Tensor, nn

from torchsal.detectors.base import Common, Detector
from torchsal.detectors.features import Backbone

# Where a detector is in this process says nothing about its maps.
_NOT_STATE = {"_handle", "training"}


def keywords(factory: Callable[..., Any]) -> list[str] | None:
    """The names of a constructor's arguments; None if it takes any. For a `Detector`, `**keywords`
    stand for its parents'."""
    names: list[str] = []
    is_detector = isinstance(factory, type) and issubclass(factory, Detector)
    for source in factory.__mro__ if is_detector else [factory]:  # type: ignore[attr-defined]
        parameters = inspect.signature(source).parameters.values()
        names += [p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        rest = next((p for p in parameters if p.kind == p.VAR_KEYWORD), None)
        if rest is None or rest.annotation == Unpack[Common]:
            return list(dict.fromkeys([*names, *(Common.__annotations__ if rest else ())]))
    return None


def identify(module: nn.Module) -> Any:
    """JSON: the class, each constructor argument, and a digest of all else, such as weights."""
    if isinstance(module, nn.Sequential):
        return list(map(identify, module))
    kept = (name for name in keywords(type(module)) or () if hasattr(module, name))
    settings = {name: _readable(getattr(module, name)) for name in kept}
    return {"class": type(module).__qualname__, **settings, "state": _digest(module)}


def _readable(value: Any) -> Any:
    """Numbers and words as they are. Anything else might be long, or somebody's path."""
    if isinstance(value, list | tuple):
        return list(map(_readable, value))
    is_word = isinstance(value, str) and value.replace(".", "").isalnum()
    is_number = isinstance(value, int | float) and np.isfinite(float(value))
    return value if value is None or is_word or is_number else _digest(value)


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(_plain(value, {})).encode()).hexdigest()[:16]


def _plain(value: Any, seen: dict[int, Any]) -> Any:
    """Any object's state as JSON. `seen` holds the objects met so far, which ends cycles."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Tensor):
        content = value.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy()
        return [str(value.dtype), value.shape, hashlib.sha256(content.data).hexdigest()]
    if isinstance(value, np.ndarray):
        return [value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
    if isinstance(value, Mapping):
        value = list(value.items())
    if isinstance(value, list | tuple):
        return [_plain(item, seen) for item in value]
    if isinstance(value, Set):
        return sorted(map(_digest, value))
    if isinstance(value, type) and issubclass(value, nn.Module):
        return [value.__module__, value.__name__, *map(_source_digest, value.__mro__)]
    if isinstance(value, type | types.ModuleType | types.BuiltinFunctionType):
        return [getattr(value, "__module__", None), value.__name__]
    if id(value) in seen:
        return "again"
    seen[id(value)] = value
    return [_plain(type(value), seen), _plain(_state(value), seen)]


def _state(value: Any) -> Any:
    if isinstance(value, Backbone):
        return value.module
    if isinstance(value, types.FunctionType):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return value.__code__, value.__defaults__, value.__kwdefaults__, cells
    if isinstance(value, types.CodeType):
        return value.co_code.hex(), value.co_consts, value.co_names
    if isinstance(value, nn.Module):
        return {name: item for name, item in vars(value).items() if name not in _NOT_STATE}
    try:
        return value.__reduce_ex__(2)[1:3]
    except TypeError:  # A lock or an open file, which holds no setting.
        return None


@cache
def _source_digest(kind: type) -> str | None:
    """Of the file that defines somebody's class, since no version of ours follows their edits."""
    with suppress(OSError, TypeError):  # It has no file.
        if kind.__module__.partition(".")[0] not in ("torch", "torchsal"):
            return hashlib.sha256(Path(inspect.getfile(kind)).read_bytes()).hexdigest()
    return None
