"""What decided an evaluation's scores, as plain data."""

import hashlib
import json
import math
import platform
import secrets
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib import metadata
from typing import Any

import torch
from torch import Tensor, nn

import torchsal
from torchsal.detectors.adapter import Adapter
from torchsal.detectors.identity import identify, keywords
from torchsal.detectors.registry import DETECTORS
from torchsal.evaluation.methods import Method, stages
from torchsal.evaluation.result import Evaluation
from torchsal.evaluation.saved import SavedMaps
from torchsal.metrics.scores import BOOTSTRAP_REPLICATES

_LIBRARIES = ("numpy", "pillow", "numba", "triton", "transformers")
_NAMES: dict[type, str] = {kind: name for name, kind in DETECTORS.items()}


def record(evaluation: Evaluation) -> dict[str, Any]:
    """The content of `record.json`, from which the scores can be made again."""
    experiment, dataset = evaluation.experiment, evaluation.experiment.dataset
    indices, is_whole = list(experiment.indices), range(len(dataset))
    return {
        "command": evaluation.command and ["torchsal", *evaluation.command],
        "versions": versions(),
        "device": _device(experiment.device),
        "dataset": {
            "class": _name(type(dataset)),
            "size": len(dataset),
            "subset": None if indices == list(is_whole) else indices,
            "fixations" if experiment.has_fixations else "masks": experiment.reading,
            "sha256": evaluation.digest,
        },
        "methods": {label: describe(method) for label, method in experiment.methods.items()},
        "noise": experiment.noise,
        "segment": "segment_f" in evaluation.metrics,
        "counts": {
            "scored": len(evaluation.names),
            "failed": len(evaluation.failures),
            "empty": len(evaluation.empty),
        },
        "failures": evaluation.failures,
        "notes": evaluation.notes(),
        "bootstrap": {"level": 0.95, "replicates": BOOTSTRAP_REPLICATES, "seed": 0},
        "intervals": {
            label: {
                # A float64 sum's last digits depend on the number of threads.
                metric: [round(bound, 10) if math.isfinite(bound) else None for bound in bounds]
                for metric, bounds in evaluation.intervals(label).items()
            }
            for label in evaluation
        },
    }


def versions() -> dict[str, str]:
    """Those of torchsal, and of the installed packages that can change a score."""
    return {"torchsal": torchsal.__version__, "torch": str(torch.__version__), **_installed()}


def describe(method: Method) -> list[dict[str, Any]]:
    """A method's stages. A detector's name and settings are the arguments of `torchsal.create`."""
    if isinstance(method, SavedMaps):
        options = {"suffix": method.suffix, "log_density": method.log_density}
        saved = {"name": _name(SavedMaps), "settings": {"folder": str(method.folder), **options}}
        return [saved, *(describe(method.postprocess) if method.postprocess else [])]
    return [_stage(s.module if type(s) is Adapter else s) for s in stages(method)]


def fingerprint(method: Method) -> str:
    """A digest of a method's settings, weights and code. One that hides them gets a random one."""
    code = method.postprocess if isinstance(method, SavedMaps) else method
    with suppress(Exception):  # Anybody's object may refuse to give up its state.
        return digest([type(method).__name__, identify(_Holder(code))])
    return secrets.token_hex()


def digest(parts: Iterable[Any]) -> str:
    """The SHA-256 of tensors and of what JSON can hold."""
    total = hashlib.sha256()
    for part in parts:
        if isinstance(part, Tensor):
            total.update(f"{part.dtype}{list(part.shape)}".encode())
            total.update(part.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
        else:
            total.update(json.dumps(part).encode())
    return total.hexdigest()


class _Holder(nn.Module):
    """Lets `identify` see a plain function."""

    def __init__(self, method: object) -> None:
        super().__init__()
        self._method = method


def _stage(stage: Any) -> dict[str, Any]:
    if not isinstance(stage, nn.Module):
        return {"name": _name(stage if hasattr(stage, "__qualname__") else type(stage))}
    kept = (name for name in keywords(type(stage)) or () if hasattr(stage, name))
    weights = {"weights": digest(state.values())} if (state := _tensors(stage)) else {}
    return {
        "name": _NAMES.get(type(stage)) or _name(type(stage)),
        "settings": {name: _setting(getattr(stage, name)) for name in kept},
        **weights,
    }


def _tensors(module: nn.Module) -> dict[str, Tensor]:
    return {name: x for name, x in module.state_dict().items() if isinstance(x, Tensor)}


def _setting(value: Any) -> Any:
    """As it is, if JSON has room for it; or else the name of its class."""
    if isinstance(value, list | tuple):
        return list(map(_setting, value))
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value if isinstance(value, str | int | float | None) else _name(type(value))


def _name(thing: Any) -> str:
    return f"{getattr(thing, '__module__', '')}:{thing.__qualname__}"


def _device(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type


@cache
def _installed() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found
