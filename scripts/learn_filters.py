"""Learn the filter banks of `aim` and `sun`, and write them into the package.

    python scripts/learn_filters.py

Needs scikit-learn and scikit-image. The photographs come with scikit-image: `astronaut` (NASA) and
`rocket` (SpaceX) are in the public domain; `chelsea` (Stefan van der Walt) and `coffee` (Rachel
Michetti) are CC0.
"""

from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.stats import gennorm
from skimage import data, transform
from sklearn.decomposition import FastICA

DESTINATION = Path(__file__).parents[1] / "torchsal" / "detectors" / "classic"
PHOTOGRAPHS = ("astronaut", "chelsea", "coffee", "rocket")
SCALES = (1, 0.5)
PATCHES_AN_IMAGE = 4000
LARGEST_SHAPE = 1.5
SEED = 0


def training_images() -> list[np.ndarray]:
    """(H, W, 3) floats in [0, 1]."""
    return [
        transform.rescale(getattr(data, name)() / 255, scale, channel_axis=2)
        for name in PHOTOGRAPHS
        for scale in SCALES
    ]


def sample_patches(images: list[np.ndarray], side: int) -> np.ndarray:
    """(N, 3·side²) patches from random places."""
    generator, patches = np.random.default_rng(SEED), []
    for image in images:
        windows = sliding_window_view(image, (side, side), (0, 1))
        rows, columns = generator.integers(windows.shape[:2], size=(PATCHES_AN_IMAGE, 2)).T
        patches.append(windows[rows, columns].reshape(PATCHES_AN_IMAGE, -1))
    return np.concatenate(patches)


def independent_filters(patches: np.ndarray, count: int) -> np.ndarray:
    """(count, 3·side²): ICA within the leading principal components."""
    ica = FastICA(count, whiten_solver="eigh", max_iter=1000, random_state=SEED)
    return ica.fit(patches).components_


def fit_responses(responses: np.ndarray) -> tuple[float, float]:
    """The shape and scale of a centred generalised Gaussian, by maximum likelihood."""
    # Four photographs hold few colours. Lighter tails would make every other colour a surprise.
    shape = min(gennorm.fit(responses, 1, floc=0)[0], LARGEST_SHAPE)
    return shape, (shape * np.mean(abs(responses) ** shape)) ** (1 / shape)


def aim_bank(images: list[np.ndarray], count: int = 25, side: int = 21) -> dict[str, np.ndarray]:
    filters = independent_filters(sample_patches(images, side), count)
    return {"filters": filters.reshape(count, 3, side, side)}


def sun_bank(images: list[np.ndarray], count: int = 128, side: int = 11) -> dict[str, np.ndarray]:
    """Filters that sum to zero, and the generalised Gaussian that fits each one's responses."""
    patches = sample_patches([image / image.std() for image in images], side)
    patches -= patches.mean(1, keepdims=True)
    filters = independent_filters(patches, count)
    shapes, scales = np.array([fit_responses(responses) for responses in filters @ patches.T]).T
    return {"filters": filters.reshape(count, 3, side, side), "shapes": shapes, "scales": scales}


if __name__ == "__main__":
    images = training_images()
    for name, bank in (("aim", aim_bank(images)), ("sun", sun_bank(images))):
        arrays = {key: array.astype(np.float32) for key, array in bank.items()}
        np.savez_compressed(DESTINATION / f"{name}.npz", **arrays)
