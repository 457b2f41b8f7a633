"""Every detector, by name."""

from typing import Any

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


def list_detectors() -> list[str]:
    """The names that `create` takes."""
    return list(DETECTORS)


def create(name: str, **settings: Any) -> Detector:
    """The detector called `name`, built with these keyword arguments.

    Example:
        >>> create("mspca", num_components=11).num_components
        11
    """
    if name not in DETECTORS:
        raise ValueError(f"unknown detector {name!r}; choose from {', '.join(DETECTORS)}")
    return DETECTORS[name](**settings)
