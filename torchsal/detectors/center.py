"""The baseline that ignores the picture."""

from torch import Tensor

from torchsal.detectors.base import Detector
from torchsal.ops.maps import centered_gaussian


class Center(Detector):
    """A centred Gaussian, whatever the image: the baseline that a method has to beat.

    Its sigma is a quarter of each side.

    `Detector` describes the input, the output and the common keywords.

    Raises:
        ValueError: A setting is bad.

    Example:
        >>> Center()(torch.rand(2, 3, 60, 80)).shape
        torch.Size([2, 1, 60, 80])
    """

    capabilities = frozenset({"compile", "export", "onnx"})

    def score(self, images: Tensor) -> Tensor:
        return centered_gaussian(images.shape[-2:], 0.25, images).expand_as(images[:, :1])
