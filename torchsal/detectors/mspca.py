"""Zhou, Jin and Yang, "Multiscale saliency detection using principle component analysis"."""

import math
import operator
from collections.abc import Sequence
from typing import Literal, Unpack

import torch
from torch import Tensor

from torchsal.detectors import settings
from torchsal.detectors.base import Common, Detector
from torchsal.ops.color import rgb_to_ycbcr
from torchsal.ops.dispatch import side_by_side
from torchsal.ops.nearest import nearest_sum
from torchsal.ops.patches import paint_scales, patch_positions
from torchsal.ops.pca import patch_features

_LEAST_PATCHES_A_SIDE = 4
_MOST_SHRUNK_PATCHES = 4096


class MultiscalePCA(Detector):
    """Multiscale PCA patch dissimilarity (Zhou, Jin and Yang).

    A patch is salient when even the patches most like it differ from it in the image's leading
    principal components. `Detector` describes the input, the output and the common keywords.

    Args:
        patch_sizes: The side of the patches at each scale, in pixels.
        num_components: The paper takes 4 for objects and 11 for fixations.
        num_neighbors: How many of the most similar patches count.
        whiten: Give every component unit norm, as the paper does, and not its singular value.
        interpolation: "nearest" paints each patch flat, as the paper does.

    Raises:
        ValueError: A setting is bad.

    Example:
        >>> MultiscalePCA()(torch.rand(2, 3, 120, 160)).shape
        torch.Size([2, 1, 120, 160])
    """

    capabilities = Detector.capabilities | {"onnx"}
    cpu_chunk_pixels = 2**20  # Only one image's patches exist at a time.

    def __init__(
        self,
        patch_sizes: Sequence[int] = (30, 20, 10),
        num_components: int = 4,
        num_neighbors: int = 100,
        whiten: bool = True,
        interpolation: Literal["bilinear", "nearest"] = "bilinear",
        **common: Unpack[Common],
    ) -> None:
        super().__init__(**common)
        self.patch_sizes = settings.several("patch_sizes", patch_sizes, settings.integer)
        self.num_components = settings.integer("num_components", num_components)
        self.num_neighbors = settings.integer("num_neighbors", num_neighbors)
        self.whiten = settings.flag("whiten", whiten)
        self.interpolation = settings.choice(
            "interpolation", interpolation, ("bilinear", "nearest")
        )

    def score(self, images: Tensor) -> Tensor:
        height, width = images.shape[-2:]
        planes = rgb_to_ycbcr(images)
        # The finest scale takes longest, so it starts first.
        sizes = sorted(fitted_patch_sizes(self.patch_sizes, height, width))
        means = torch.cat(side_by_side(self._dissimilarities, planes, sizes), 1)
        saliency = -torch.expm1(-means)  # Eq. 4.
        return paint_scales(saliency, sizes, (height, width), self.interpolation)  # Eq. 5.

    def _dissimilarities(self, planes: Tensor, size: int) -> Tensor:
        """(B, L): the mean dissimilarity of each patch to those most like it, at one scale."""
        features = patch_features(planes, size, self.num_components, self.whiten)
        positions = patch_positions(planes.detach(), size)
        # Eqs. 1 and 2. One more than K, since a patch is its own nearest neighbour, at 0.
        count = min(self.num_neighbors + 1, positions.shape[0])
        return nearest_sum(features, features, positions, positions, count, 1) / max(count - 1, 1)


def fitted_patch_sizes(sizes: Sequence[int], height: int, width: int) -> list[int]:
    """The patch sizes, shrunk in proportion where the image is too small for a grid of them."""
    shorter, needed = min(height, width), _LEAST_PATCHES_A_SIDE * max(sizes)
    if shorter >= needed:
        return list(sizes)
    # The cost is quadratic in the patches, and a long strip would have very many.
    least = math.ceil(math.sqrt(height * width / _MOST_SHRUNK_PATCHES))
    shrunk = [(size * shorter + needed // 2) // needed for size in sizes]
    fitted = (min(max(new, least), old, shorter) for new, old in zip(shrunk, sizes, strict=True))
    # Plain integers under torch.compile too, which takes minutes over symbolic ones.
    return list(map(operator.index, fitted))
