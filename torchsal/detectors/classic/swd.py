"""Duan, Wu, Miao, Qing and Fu, "Visual saliency detection by spatially weighted dissimilarity",
CVPR 2011."""

from typing import Unpack

from torch import Tensor

from torchsal.detectors import settings
from torchsal.detectors.base import Common, Detector
from torchsal.detectors.mspca import fitted_patch_sizes
from torchsal.ops.color import rgb_to_ycbcr
from torchsal.ops.filters import Filter, separable_filter
from torchsal.ops.nearest import nearest_sum
from torchsal.ops.patches import centered_patches, grid_positions
from torchsal.ops.pca import principal_features
from torchsal.ops.resample import resize

_BLUR = Filter.gaussian(3, 3.0)


class WeightedDissimilarity(Detector):
    """Spatially weighted dissimilarity of patches, with a centre bias (Duan et al.).

    `Detector` describes the input, the output and the common keywords.

    Args:
        patch_size: The side of the patches, in pixels.
        num_components: How many principal components describe a patch.

    Raises:
        ValueError: A setting is bad.

    Example:
        >>> WeightedDissimilarity()(torch.rand(2, 3, 60, 80)).shape
        torch.Size([2, 1, 60, 80])
    """

    def __init__(
        self, patch_size: int = 14, num_components: int = 11, **common: Unpack[Common]
    ) -> None:
        super().__init__(**common)
        self.patch_size = settings.integer("patch_size", patch_size)
        self.num_components = settings.integer("num_components", num_components)

    def score(self, images: Tensor) -> Tensor:
        height, width = images.shape[-2:]
        (size,) = fitted_patch_sizes([self.patch_size], height, width)
        rows, columns = height // size, width // size
        planes = rgb_to_ycbcr(images)
        # The absolute value is in the public code, and the patches are not centred again.
        patches = centered_patches(planes, size).abs()
        features = principal_features(patches, self.num_components, whiten=True)
        cells = grid_positions(rows, columns, planes)
        scores = nearest_sum(features, features, cells, cells, rows * columns, 1)
        down, across = cells[:, 0] + 1 - rows // 2, cells[:, 1] + 1 - columns // 2
        radius = (down.square() + across.square()).sqrt().floor()
        grid = (scores * (1 - radius / radius.max())).view(-1, 1, rows, columns)
        grid = separable_filter(grid, _BLUR, _BLUR, "symmetric")
        return resize(grid, (height, width), "bicubic")
