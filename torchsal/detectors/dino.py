"""The object and gaze detectors on DINOv2's features."""

import math
from functools import cache
from typing import Any, NamedTuple, Unpack

from torch import Tensor, nn
from torch.nn import functional as F

from torchsal.detectors.base import Common
from torchsal.detectors.gaze import GazeSaliency
from torchsal.detectors.object import ObjectSaliency
from torchsal.detectors.stages import cell_grid
from torchsal.ops.constants import constant
from torchsal.ops.resample import resize

MODEL = "facebook/dinov2-with-registers-small"
OBJECT_TOKENS, GAZE_TOKENS = 400, 480
_REVISIONS = {
    MODEL: "0d9846e56b43a21fa46d7f3f5070f0506a5795a9",
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
}
_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Heads(NamedTuple):
    """Some attention heads of one layer."""

    layer: int = -1
    which: slice = slice(None)


#: Those that attend most as viewers do, by the kind and width of the network. Others use `Heads()`.
GAZE_HEADS = {("dinov2_with_registers", 384): Heads(-2, slice(0, 2))}


class Dino(nn.Module):
    """Maps (B, 3, H, W) RGB in [0, 1] to DINOv2's last tokens, as a (B, C, h, w) grid, and to the
    (B, 1, h, w) attention that its class token pays them, averaged over the `heads`."""

    heads = Heads()

    def __init__(self, model: str, tokens: int) -> None:
        super().__init__()
        self.network, self.tokens = _load(model), tokens

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        network, patch = self.network, self.network.config.patch_size
        rows, columns = cell_grid(images.shape[-2], images.shape[-1], patch, self.tokens)
        images = resize(images, (rows * patch, columns * patch))
        mean, std = (constant(values, images).view(3, 1, 1) for values in (_MEAN, _STD))
        tokens = network.embeddings((images - mean) / std)
        for layer in network.encoder.layer:
            if layer is network.encoder.layer[self.heads.layer]:
                attention = _class_attention(layer, tokens, network.config.num_attention_heads)
            tokens = layer(tokens)
        attention = attention[..., self.heads.which].mean(2, keepdim=True)
        grid, attention = (
            values[:, -rows * columns :].mT.unflatten(2, (rows, columns))
            for values in (network.layernorm(tokens), attention)
        )
        return grid, attention


class _Pointwise(nn.Linear):
    """On the CPU, a 1×1 convolution: oneDNN's is up to twice as fast as the BLAS's product."""

    def forward(self, tokens: Tensor) -> Tensor:
        if not tokens.is_cpu:
            return super().forward(tokens)
        planes = tokens.reshape(1, -1, 1, self.in_features).permute(0, 3, 1, 2)
        planes = F.conv2d(planes, self.weight[..., None, None], self.bias)
        return planes.permute(0, 2, 3, 1).reshape(*tokens.shape[:-1], self.out_features)


def _class_attention(layer: Any, tokens: Tensor, heads: int) -> Tensor:
    """(B, T, heads): the first row of the layer's attention, which its fused kernel never forms."""
    # By position, since the names of these projections differ between versions of transformers.
    query, key, *_ = (part for part in layer.attention.modules() if isinstance(part, nn.Linear))
    tokens = layer.norm1(tokens)
    products = (query(tokens[:, :1]) * key(tokens)).unflatten(2, (heads, -1))
    return (products.sum(3) / math.sqrt(products.shape[3])).softmax(1)


@cache
def _load(model: str) -> Any:
    try:
        from transformers import AutoModel
    except ImportError as error:
        raise ImportError(
            'the DINO detectors need transformers: pip install "transformers>=5"'
        ) from error
    network = AutoModel.from_pretrained(model, revision=_REVISIONS.get(model, "main"))
    if not (kind := network.config.model_type).startswith("dinov2"):
        raise ValueError(
            f"model must be a DINOv2 checkpoint, and {model!r} is of type {kind!r}. "
            "ObjectSaliency and GazeSaliency take any other network as features="
        )
    for layer in network.modules():
        if type(layer) is nn.Linear:
            layer.__class__ = _Pointwise
    return network


class DinoObjectSaliency(ObjectSaliency):
    """Whole objects, found with DINOv2's features. Needs the `deep` extra.

    `Detector` describes the input, the output and the common keywords.

    Args:
        model: A DINOv2 checkpoint: its name on the Hugging Face Hub, or a local folder.

    Raises:
        ImportError: `transformers` is not installed.
        OSError: The checkpoint cannot be found or downloaded.
        ValueError: It is not DINOv2, or a setting is bad.

    Example:
        >>> DinoObjectSaliency()(torch.rand(2, 3, 60, 80)).shape
        torch.Size([2, 1, 60, 80])
    """

    capabilities = frozenset({"flat"})

    def __init__(self, model: str = MODEL, **common: Unpack[Common]) -> None:
        super().__init__(Dino(model, OBJECT_TOKENS), **common)
        self.model = str(model)


class DinoGazeSaliency(GazeSaliency):
    """Where people look, found with DINOv2's features. Needs the `deep` extra.

    `Detector` describes the input, the output and the common keywords.

    Args:
        center_prior: Favour the middle of the image, as viewers do.
        model: A DINOv2 checkpoint: its name on the Hugging Face Hub, or a local folder.

    Raises:
        ImportError: `transformers` is not installed.
        OSError: The checkpoint cannot be found or downloaded.
        ValueError: It is not DINOv2, or a setting is bad.

    Example:
        >>> DinoGazeSaliency()(torch.rand(2, 3, 60, 80)).shape
        torch.Size([2, 1, 60, 80])
    """

    capabilities = frozenset({"flat"})
    attention_weight = 3.0

    def __init__(
        self, center_prior: bool = True, model: str = MODEL, **common: Unpack[Common]
    ) -> None:
        features = Dino(model, GAZE_TOKENS)
        config = features.network.config
        features.heads = GAZE_HEADS.get((config.model_type, config.hidden_size), Heads())
        super().__init__(center_prior, features, **common)
        self.model = str(model)
