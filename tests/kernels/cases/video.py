"""The ops of the optical flow."""

from tests.pictures import photographs, random
from torchsal.ops import flow


def shifted(stride, spread):
    """Two textures, one of them moved, and steps that are right to within `spread` pixels."""
    textures = flow.texture_pyramid(photographs(48, 64)[:2])[0]
    steps = spread * (random(2, 2, 20 // stride, 28 // stride) - 0.5)
    return textures[..., 4:24, 9:37], textures[..., 5:25, 7:35], steps, stride


CASES = {}

CPU_CASES = {
    "match": (flow.match_patches, lambda: (*shifted(4, 3), (3, 1)), 1e-3),
    "match-beyond-the-edge": (flow.match_patches, lambda: (*shifted(2, 90), (2,)), 1e-3),
    "warp": (flow.warp, lambda: (random(2, 1, 19, 23), 2 * random(2, 2, 5, 7) - 1), 1e-4),
}
