"""Somebody's plain module, under the contract of a detector."""

from torch import Tensor, nn

from torchsal.detectors.base import Detector


class Adapter(Detector):
    """Gives a module float RGB in [0, 1] at full size, and resizes and stretches its maps."""

    capabilities = frozenset()

    def __init__(self, module: nn.Module) -> None:
        super().__init__(max_size=None)
        self.module = module

    def score(self, images: Tensor) -> Tensor:
        return self.module(images)
