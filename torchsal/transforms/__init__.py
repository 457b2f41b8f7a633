"""Saliency in data pipelines: transforms that compose with `torchvision.transforms.v2`."""

from torchsal.transforms.append import AppendSaliency
from torchsal.transforms.crop import SaliencyCrop
from torchsal.transforms.mix import SaliencyMix

__all__ = ["AppendSaliency", "SaliencyCrop", "SaliencyMix"]
