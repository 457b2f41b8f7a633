"""The object and gaze detectors on DINOv2's features."""

import math
from functools import cache
from typing import Unpack

import torch
from torch import Tensor, nn

from torchsal.detectors.base import Common
from torchsal.detectors.gaze import GazeSaliency
from torchsal.detectors.object import ObjectSaliency
from torchsal.ops.resample import resize

MODEL = "facebook/dinov2-small"
TOKENS = 480  # about as many for every image
_MOST_ELONGATED = 4  # a longer strip is squeezed
_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Dino(nn.Module):
    """Maps (B, 3, H, W) RGB in [0, 1] to DINOv2's last tokens, as a (B, C, h, w) grid, and to the
    (B, 1, h, w) attention that its class token pays them, averaged over the heads."""

    def __init__(self, model: str) -> None:
        super().__init__()
        self.network = _load(model)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        aspect = min(max(images.shape[-2] / images.shape[-1], 1 / _MOST_ELONGATED), _MOST_ELONGATED)
        rows, columns = round(math.sqrt(TOKENS * aspect)), round(math.sqrt(TOKENS / aspect))
        patch = self.network.config.patch_size
        images = resize(images, (rows * patch, columns * patch))
        channels = zip(images.unbind(1), _MEAN, _STD, strict=True)
        pixels = torch.stack([(channel - mean) / std for channel, mean, std in channels], 1)
        output = self.network(pixels, output_attentions=True)
        grid = output.last_hidden_state[:, -rows * columns :].mT
        attention = output.attentions[-1][:, :, 0, -rows * columns :].mean(1, keepdim=True)
        return grid.unflatten(2, (rows, columns)), attention.unflatten(2, (rows, columns))


@cache
def _load(model: str) -> nn.Module:
    try:
        from transformers import AutoModel
    except ImportError as error:
        raise ImportError(
            "the DINO detectors need transformers: pip install 'torchsal[deep]'"
        ) from error
    # Only the eager implementation returns its attention.
    return AutoModel.from_pretrained(model, attn_implementation="eager")


class DinoObjectSaliency(ObjectSaliency):
    """Whole objects, found with DINOv2's features. Needs the `deep` extra.

    Args:
        model: A DINOv2 checkpoint: its name on the Hugging Face Hub, or a local folder.
    """

    capabilities = frozenset({"flat"})

    def __init__(self, model: str = MODEL, **common: Unpack[Common]) -> None:
        super().__init__(Dino(model), **common)


class DinoGazeSaliency(GazeSaliency):
    """Where people look, found with DINOv2's features. Needs the `deep` extra.

    Args:
        center_prior: Favour the middle of the image, as viewers do.
        model: A DINOv2 checkpoint: its name on the Hugging Face Hub, or a local folder.
    """

    capabilities = frozenset({"flat"})

    def __init__(
        self, center_prior: bool = True, model: str = MODEL, **common: Unpack[Common]
    ) -> None:
        super().__init__(center_prior, Dino(model), **common)
