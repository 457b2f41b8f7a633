"""Each hot op beside the least time that its arithmetic and its memory traffic allow.

The two ceilings are measured here: a float32 matrix product, and a copy the size of the batch.
"""

from functools import partial

import torch
from measure import machine, parser, photographs, seconds
from torch import Tensor

from torchsal.ops.color import rgb_to_lab, rgb_to_ycbcr
from torchsal.ops.density import rarity, sample_positions
from torchsal.ops.filters import Filter, separable_filter
from torchsal.ops.nearest import nearest_sum
from torchsal.ops.patches import centered_patches, grid_positions
from torchsal.ops.pca import leading_components, principal_features
from torchsal.ops.resample import resize
from torchsal.ops.wavelets import filter_bank, wavelet_bands

LANCZOS_STEPS = 10  # the fewest that the CPU kernel takes for four components
LANDMARKS = 10  # the mean over the bands of clean photographs


def hot_ops(images: Tensor) -> dict[str, tuple[partial[Tensor], float]]:
    """Each op's call on 400×300 images, and the operations that it needs."""
    planes, lab = rgb_to_ycbcr(images), rgb_to_lab(images)
    patches = centered_patches(planes, 10)
    features = principal_features(patches, 4, whiten=True)
    places = grid_positions(30, 40, planes) / 40
    positions = sample_positions(300, 400, 300, 0, images.device)
    band = next(wavelet_bands(lab, filter_bank("haar", 1), "approximation"))
    haar, values = Filter((0.5, 0.5), -1), images.numel()
    pairs = len(images) * len(places) ** 2
    # A multiply-add is two operations; an exponential or a power is counted as ten. Rarity's
    # differences are left out, as some CPUs have adders to spare for them.
    return {
        "Lab": (partial(rgb_to_lab, images), 30 * values),
        "resize to 192×192": (partial(resize, images, (192, 192)), 10 * values),
        "patches of 10": (partial(centered_patches, planes, 10), 2 * values),
        "4 components": (partial(leading_components, patches, 4), 4 * LANCZOS_STEPS * values),
        "nearest sum": (
            partial(nearest_sum, features, features, places, places, 101, 1),
            15 * pairs,
        ),
        "Haar level": (partial(separable_filter, lab, haar, haar, "reflect"), 6 * values),
        "rarity": (partial(rarity, band, positions, 3, 90.0), 30 * LANDMARKS * values),
    }


def main() -> None:
    arguments = parser(__doc__).parse_args()
    device = arguments.device
    count, side = (128, 8192) if device.type == "cuda" else (4, 1024)  # one chunk of a detector
    images = photographs(arguments.images, count, "400x300").to(device) / 255
    matrix = torch.rand(side, side, device=device)
    # NumPy's BLAS uses AVX-512 on every vendor's CPU, which torch's does not.
    factor = matrix if device.type == "cuda" else matrix.numpy()
    product, copy = seconds([lambda: factor @ factor, partial(images.clone().copy_, images)], 0.3)
    flops, bandwidth = 2 * side**3 / product, 2 * images.nbytes / copy
    print(f"{machine(device)}: {flops / 1e9:.0f} GFLOP/s, {bandwidth / 1e9:.0f} GB/s\n")
    print("| op | arithmetic, µs | traffic, µs | measured, µs | over the floor |")
    print("| --- | ---: | ---: | ---: | ---: |")
    for name, (call, operations) in hot_ops(images).items():
        traffic = call.args[0].nbytes + call().nbytes
        times = operations / flops, traffic / bandwidth, seconds([call], 0.3)[0]
        cells = " | ".join(f"{1e6 * time / count:.3g}" for time in times)
        print(f"| {name} | {cells} | {times[2] / max(times[:2]):.1f}× |")


if __name__ == "__main__":
    main()
