"""Both papers in float64 NumPy, written from their equations and sharing no code with torchsal.

Images are (H, W, 3) in [0, 1].
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage
from scipy.spatial.distance import cdist
from skimage.color import rgb2lab, rgb2ypbpr


def stretch(values, least_range=0.0):
    return (values - values.min()) / max(np.ptp(values), least_range)


def mspca(
    image,
    patch_sizes=(30, 20, 10),
    num_components=4,
    num_neighbors=100,
    whiten=True,
    interpolation="bilinear",
):
    height, width = image.shape[:2]
    ycbcr, scales = rgb2ypbpr(image), []
    for n in patch_sizes:
        rows, columns = height // n, width // n
        corners = [(r * n, c * n) for r in range(rows) for c in range(columns)]
        x = np.stack([ycbcr[r : r + n, c : c + n].ravel() for r, c in corners], 1)
        x -= x.mean(1, keepdims=True)
        values, vectors = np.linalg.eigh(x.T @ x)
        u = vectors[:, -num_components:] * (1 if whiten else np.sqrt(values[-num_components:]))
        pairs = cdist(u, u, "cityblock") / (1 + cdist(corners, corners) / max(height, width))
        np.fill_diagonal(pairs, np.inf)
        nearest = np.sort(pairs, 1)[:, : min(num_neighbors, len(corners) - 1)]
        grid = (1 - np.exp(-nearest.mean(1))).reshape(rows, columns)
        cells = (np.mgrid[:height, :width] + 0.5) / n - 0.5
        order = int(interpolation == "bilinear")
        scales.append(ndimage.map_coordinates(grid, cells, order=order, mode="nearest"))
    return np.mean(scales, 0)


def haar_bands(plane, levels, decimated):
    """(approximation, details) at each level. From the second on, the taps straddle the pixel."""
    for level in range(levels):
        step = 1 if decimated else 2**level
        before = step // 2
        p = np.pad(plane, (before, step - before), "reflect")
        a, b, c, d = p[:-step, :-step], p[:-step, step:], p[step:, :-step], p[step:, step:]
        bands = [a + b + c + d, a + b - c - d, a - b + c - d, a - b - c + d]
        plane, *details = (band[:: 1 + decimated, :: 1 + decimated] / 4 for band in bands)
        yield plane, details


def msnr(
    image,
    positions_in,
    levels=3,
    window=3,
    sigma=90.0,
    bands="approximation",
    channel_weights=(1, 1, 1),
    decimated=False,
):
    """`positions_in(height, width)` gives the rows and columns to sample in a band of that size."""
    channels = []
    for plane in np.moveaxis(rgb2lab(image), -1, 0):
        terms = []
        for low, details in haar_bands(plane, levels, decimated):
            for band in {"approximation": [low], "detail": details, "all": [low, *details]}[bands]:
                padded = np.pad(band, window // 2, "reflect")
                windows = sliding_window_view(padded, (window, window)).reshape(*band.shape, -1)
                samples = windows[tuple(positions_in(*band.shape).T)]
                squares = cdist(windows.reshape(band.size, -1), samples, "sqeuclidean")
                s = (1 - np.exp(-squares / sigma**2)).mean(1).reshape(band.shape)
                zoom = np.divide(plane.shape, band.shape)
                s = stretch(ndimage.zoom(s, zoom, order=1, mode="nearest", grid_mode=True), 0.01)
                terms.append(np.maximum(s - s.mean(), 0) * s)
        channels.append(np.mean(terms, 0))
    return np.average(channels, 0, channel_weights)
