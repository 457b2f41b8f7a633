"""Achanta, Hemami, Estrada and Süsstrunk, "Frequency-tuned salient region detection", CVPR 2009."""

from torch import Tensor

from torchsal.detectors.base import Detector
from torchsal.detectors.classic.steps import BINOMIAL, centered
from torchsal.ops.color import rgb_to_lab
from torchsal.ops.pyramid import smooth


class FrequencyTuned(Detector):
    """Frequency-tuned: each colour's distance from the image's mean (Achanta et al.).

    The distance is in CIELab and squared, as in the authors' C++ code.

    `Detector` describes the input, the output and the common keywords.

    Raises:
        ValueError: A setting is bad.

    Example:
        >>> FrequencyTuned()(torch.rand(2, 3, 60, 80)).shape
        torch.Size([2, 1, 60, 80])
    """

    capabilities = Detector.capabilities | {"onnx"}

    def score(self, images: Tensor) -> Tensor:
        lab = centered(rgb_to_lab(images))
        return smooth(lab, BINOMIAL).square().sum(1, keepdim=True)
