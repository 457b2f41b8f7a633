"""Every detector, by name."""

import pkgutil
import re
from collections.abc import Callable
from functools import lru_cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from torch import nn

from torchsal.detectors.adapter import Adapter
from torchsal.detectors.base import Detector
from torchsal.detectors.center import Center
from torchsal.detectors.classic import DETECTORS as CLASSIC
from torchsal.detectors.dino import DinoGazeSaliency, DinoObjectSaliency
from torchsal.detectors.gaze import GazeSaliency
from torchsal.detectors.msnr import NonRedundancy
from torchsal.detectors.mspca import MultiscalePCA
from torchsal.detectors.object import ObjectSaliency

DETECTORS: dict[str, type[Detector]] = {
    "object": ObjectSaliency,
    "object-dino": DinoObjectSaliency,
    "gaze": GazeSaliency,
    "gaze-dino": DinoGazeSaliency,
    "mspca": MultiscalePCA,
    "msnr": NonRedundancy,
    **CLASSIC,
    "center": Center,
}

#: A class or a function that makes a detector of keyword settings.
Factory = Callable[..., nn.Module]

_GROUP = "torchsal.detectors"
_registered: dict[str, Factory] = {}


def register(name: str, factory: Factory) -> None:
    """Give your detector a name, for `create`, `evaluate` and the transforms in this process.

    For the commands, declare it in the entry-point group `torchsal.detectors`, or name it as
    `package.module:Name`.

    Args:
        name: Letters, digits, hyphens and underscores.
        factory: A subclass of `Detector`, or a function that makes one. It may also make a plain
            module from float `(B, 3, H, W)` RGB in [0, 1] to `(B, 1, h, w)` scores.

    Raises:
        ValueError: The name is malformed, or is another detector's.
        TypeError: `factory` is not a class or a function.

    Example:
        >>> class Brightness(torchsal.Detector):
        ...     def score(self, images):
        ...         return images.mean(1, keepdim=True)
        >>> register("brightness", Brightness)
        >>> create("brightness")(torch.rand(3, 30, 40)).shape
        torch.Size([1, 30, 40])
    """
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w-]*", name):
        raise ValueError(f"a name is letters, digits, hyphens and underscores, got {name!r}")
    if not callable(factory) or isinstance(factory, nn.Module):
        raise TypeError(f"expected a class or a function that makes a detector, got {factory!r}")
    # A notebook's cell that runs again defines the same class anew.
    if name in DETECTORS or _origin(_registered.get(name, factory)) != _origin(factory):
        raise ValueError(f"the name {name!r} is taken")
    _registered[name] = factory


def list_detectors() -> list[str]:
    """The names that `create` takes: torchsal's own, then registered and installed ones.

    Example:
        >>> list_detectors()[:2]
        ['object', 'object-dino']
    """
    return list({**DETECTORS, **_registered, **_installed()})


def create(name: str, **settings: Any) -> Detector:
    """The detector called `name`, built with these keyword arguments.

    Args:
        name: One of `list_detectors`, or "package.module:Name", which is imported.

    Raises:
        ValueError: The name is unknown, or a setting is bad.
        TypeError: The detector has no such setting.
        ImportError: Its module, or a package that it needs, is missing.

    Example:
        >>> create("mspca", num_components=11).num_components
        11
    """
    detector = find(name)(**settings)
    if not isinstance(detector, nn.Module):
        raise TypeError(f"{name} must make a torch.nn.Module, and made {type(detector).__name__}")
    return detector if isinstance(detector, Detector) else Adapter(detector)


def find(name: str) -> Factory:
    """What `create` calls."""
    if factory := DETECTORS.get(name) or _registered.get(name):
        return factory
    try:
        if ":" in str(name):
            return pkgutil.resolve_name(name)
        if entry := _installed().get(name):
            return entry.load()
    except (ImportError, AttributeError) as error:
        raise ImportError(f"cannot load the detector {name!r}: {error}") from error
    raise ValueError(
        f"unknown detector {name!r}; choose from {', '.join(list_detectors())}, "
        "or give your own as package.module:Name"
    )


def as_detector(detector: str | nn.Module) -> nn.Module:
    """The module of a `detector=`: a name, or any module from images to maps."""
    if not isinstance(detector, str | nn.Module):
        raise TypeError(f"detector must be a name or an nn.Module, got {detector!r}")
    return create(detector) if isinstance(detector, str) else detector


def shared_detector(detector: str | nn.Module) -> nn.Module:
    """`as_detector` for a function: the module of a name is kept for the next call."""
    return _named(detector, find(detector)) if isinstance(detector, str) else as_detector(detector)


@lru_cache(4)
def _named(name: str, factory: object) -> nn.Module:
    """Kept, since a network takes longer to copy than to run. `factory` is what the name means."""
    return create(name).eval()


def _installed() -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in sorted(entry_points(group=_GROUP), key=str)}


def _origin(factory: Factory) -> tuple[object, object]:
    return getattr(factory, "__module__", None), getattr(factory, "__qualname__", factory)
