"""The baseline that ignores the picture."""

from torch import Tensor

from torchsal.detectors.base import Detector
from torchsal.ops.maps import centered_gaussian


class Center(Detector):
    """A centred Gaussian, whatever the image: the baseline that a method has to beat.

    Its sigma is a quarter of each side.
    """

    capabilities = frozenset({"compile", "export"})

    def score(self, images: Tensor) -> Tensor:
        return centered_gaussian(images.shape[-2:], 0.25, images).expand_as(images[:, :1])
