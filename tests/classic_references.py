"""The comparison methods step by step, in float64 NumPy and SciPy, sharing no code with torchsal.

Each takes an (H, W, 3) RGB array in [0, 1] and returns an unstretched map.
"""

import itertools

import numpy as np
import pywt
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from scipy import ndimage, signal, stats
from scipy.spatial.distance import cdist
from skimage import color


def min_max(x, axis=None):
    return (x - x.min(axis, keepdims=True)) / np.ptp(x, axis, keepdims=True)


def resize(x, size, method=Image.Resampling.BICUBIC):
    if x.ndim == 3:
        return np.dstack([resize(plane, size, method) for plane in np.moveaxis(x, 2, 0)])
    return np.asarray(Image.fromarray(x.astype(np.float32)).resize(size[::-1], method), float)


def bilinear(x, size):
    return resize(x, size, Image.Resampling.BILINEAR)


def blur(x, size, sigma, mode):
    taps = signal.windows.gaussian(size, sigma)
    kernel = np.outer(taps, taps) / taps.sum() ** 2
    return ndimage.correlate(x, kernel, mode=mode, origin=size % 2 - 1)


def mean_inside(x, taps):
    kernel = np.outer(taps, taps)[..., None].astype(float)
    origin = (len(taps) % 2 - 1,) * 2 + (0,)
    total, weight = (
        ndimage.correlate(y, kernel, mode="constant", origin=origin) for y in (x, np.ones_like(x))
    )
    return total / weight


def pyramid(x, count):
    levels = [x]
    for _ in range(count - 1):
        height, width = x.shape[:2]
        x = mean_inside(x, [1, 5, 10, 10, 5, 1])[::2, ::2][: height // 2, : width // 2]
        levels.append(x)
    return levels


def windows(x, side):
    """(H - side + 1, W - side + 1, C·side²)."""
    view = sliding_window_view(x, (side, side), (0, 1))
    return view.reshape(*view.shape[:2], -1)


def mirrored(x, margin):
    return np.pad(x, ((margin, margin), (margin, margin), (0, 0)), "reflect")


def cells(height, width):
    return np.indices((height, width)).reshape(2, -1).T


def grey(image):
    return image @ [0.299, 0.587, 0.114]


def focused(x):
    return x * (1 - min_max(ndimage.distance_transform_edt(x <= 0.8 * x.max())))


def ft(image):
    lab = color.rgb2lab(image)
    return ((mean_inside(lab, [1, 2, 1]) - lab.mean((0, 1))) ** 2).sum(2)


def mss(image):
    lab = color.rgb2lab(image)
    height, width, _ = lab.shape
    means = np.empty_like(lab)
    for y, x in cells(height, width):
        dy, dx = min(y, height - y), min(x, width - x)
        means[y, x] = lab[y - dy : y + dy + 1, x - dx : x + dx + 1].mean((0, 1))
    return ((mean_inside(lab, [1, 2, 1]) - means) ** 2).sum(2)


def lc(image):
    values = grey(image)
    return np.array([[abs(value - values).sum() for value in row] for row in values])


def hc(image):
    pixels = image.reshape(-1, 3)
    bins, bin_of_pixel, counts = np.unique(
        np.floor(11.9999 * pixels), axis=0, return_inverse=True, return_counts=True
    )
    order = np.argsort(-counts, kind="stable")
    n = len(order)
    while n > 10 and counts[order[n - 1 :]].sum() < 0.05 * len(pixels):
        n -= 1
    n = min(n, 256)
    labels = cdist(bins, bins[order[:n]]).argmin(1)[bin_of_pixel]
    lab = color.rgb2lab(np.array([pixels[labels == k].mean(0) for k in range(n)]))
    distances = cdist(lab, lab)
    contrast = distances @ np.bincount(labels) / len(pixels)
    m, smoothed = max(int(n / 4 + 0.5), 2), []
    for row in distances:
        near = np.argsort(row)[:m]
        smoothed.append((row[near].sum() - row[near]) @ contrast[near] / (row[near].sum() * m))
    scores = np.array(smoothed)[labels].reshape(image.shape[:2])
    return ndimage.correlate(scores, np.outer([1, 2, 1], [1, 2, 1]), mode="mirror")


def sr(image):
    height, width, _ = image.shape
    spectrum = np.fft.fft2(resize(grey(image), (int(np.ceil(height * 64 / width)), 64)))
    amplitude = np.log(abs(spectrum))
    residual = amplitude - ndimage.uniform_filter(amplitude, 3, mode="nearest")
    scores = abs(np.fft.ifft2(np.exp(residual + 1j * np.angle(spectrum)))) ** 2
    return resize(blur(scores, 10, 2.5, "constant"), (height, width))


def swd(image):
    patches = windows(color.rgb2ycbcr(image), 14)[::14, ::14]
    rows, columns, _ = patches.shape
    patches = abs(patches - patches.mean((0, 1))).reshape(rows * columns, -1)
    features = np.linalg.eigh(patches @ patches.T)[1][:, -11:]
    grid = cells(rows, columns) + 1
    scores = (cdist(features, features, "cityblock") / (1 + cdist(grid, grid))).sum(1)
    radius = np.floor(cdist(grid, [[rows // 2, columns // 2]])[:, 0])
    scores = (scores * (1 - radius / radius.max())).reshape(rows, columns)
    return resize(blur(scores, 3, 3, "reflect"), image.shape[:2])


def nr(image, positions, sigma):
    total = 0
    for plane in np.dsplit(mirrored(color.rgb2lab(image), 1), 3):
        neighborhoods = windows(plane, 3)
        samples = neighborhoods[positions[:, 0], positions[:, 1]]
        squares = cdist(neighborhoods.reshape(-1, 9), samples, "sqeuclidean")
        total = total + (1 - np.exp(-squares / sigma**2)).mean(1)
    return total.reshape(image.shape[:2])


def mc(image):
    total = 0
    for level in pyramid(image, 6):
        around = sliding_window_view(mirrored(level, 4), (9, 9), (0, 1))
        contrast = ((around - level[..., None, None]) ** 2).sum((2, 3, 4))
        total = total + bilinear(contrast, image.shape[:2])
    return total


def wt(image):
    height, width, _ = image.shape
    levels = next(n for n in itertools.count(1) if 2**n > max(height, width))
    lab = 255 * min_max(color.rgb2lab(image), (0, 1))
    features = np.empty((height, width, levels, 3))
    for level, channel in np.ndindex(levels, 3):
        approximation, *details = pywt.wavedec2(lab[..., channel], "db5", "symmetric", level + 1)
        rebuilt = pywt.waverec2([0 * approximation, *details], "db5", "symmetric")
        features[..., level, channel] = rebuilt[:height, :width] ** 2 / 1e4
    local = blur(features.max(3).sum(2), 5, 5, "reflect")
    vectors = features.reshape(height * width, -1)
    density = stats.multivariate_normal(vectors.mean(0), np.cov(vectors.T))
    rarity = np.emath.sqrt(-density.logpdf(vectors) / np.log(10)).real.reshape(height, width)
    combined = min_max(local) * np.exp(min_max(blur(rarity, 5, 5, "reflect")))
    return focused(min_max(blur(combined ** np.log(np.sqrt(2)) / np.sqrt(2), 5, 5, "reflect")))


def sun(image, bank):
    half = resize(image, [(side + 1) // 2 for side in image.shape[:2]])
    filters = bank["filters"].reshape(len(bank["filters"]), -1)
    responses = windows(mirrored(half / half.std(), 5), 11) @ filters.T
    return bilinear(((abs(responses) / bank["scales"]) ** bank["shapes"]).sum(2), image.shape[:2])


def aim(image, bank, blurred=True):
    responses = windows(image, 21) @ bank["filters"].reshape(25, -1).T
    total = 0
    for bins in np.rint(999 * min_max(responses, (0, 1))).astype(int).transpose(2, 0, 1):
        total = total - np.log(np.bincount(bins.ravel())[bins] / bins.size + 1e-6)
    total = blur(total, 30, 8, "constant") if blurred else total
    return np.pad(total, 10, constant_values=total.min())


def ca(image):
    """With every pixel scored and whole patches compared, for an image of at most 250 pixels."""
    lab, total = min_max(color.rgb2lab(image), (0, 1)), 0

    def patches(scale, side, step):
        scaled = bilinear(lab, np.ceil(np.round(np.multiply(lab.shape[:2], scale), 6)).astype(int))
        grid = windows(scaled, side)[::step, ::step]
        centers = (cells(*grid.shape[:2]) * step + side / 2) / max(scaled.shape[:2])
        return grid.reshape(len(centers), -1), centers, grid.shape[:2]

    for scale, side in ((1, 7), (0.8, 5), (0.5, 3), (0.3, 3)):
        queries, positions, shape = patches(scale, side, 1)
        sources = [patches(scale / k, side, side // 2) for k in (1, 2, 4) if scale / k >= 0.2]
        pairs = np.hstack(
            [cdist(queries, other) / (1 + 3 * cdist(positions, at)) for other, at, _ in sources]
        )
        scores = 1 - np.exp(-49 / side**2 * np.partition(pairs, 63)[:, :64].mean(1))
        total = total + bilinear(np.pad(scores.reshape(shape), side // 2), lab.shape[:2])
    return focused(total)


def faded(x, width):
    x, width = x.copy(), min(width, min(x.shape) // 2)
    for k in range(1, width + 1):
        for edge in (x[k - 1], x[-k], x[:, k - 1], x[:, -k]):
            edge *= k / (width + 1)
    return x


def gabor_strengths(intensity):
    y, x = np.mgrid[-13:14, -13:14]
    for angle in np.deg2rad([0, 45, 90, 135]):
        turned = (x + 1j * y) * np.exp(1j * angle)
        gabor = np.exp(-(turned.real**2) / 8 - turned.imag**2 / 32 + 2j * turned.real)
        parts = [part - part.mean() for part in (gabor.real, gabor.imag)]
        responses = [
            signal.correlate(np.pad(intensity, 13, "edge"), part / np.linalg.norm(part), "valid")
            for part in parts
        ]
        yield abs(responses[0]) + abs(responses[1])


def harel_levels(image, count):
    """The colour, intensity and orientation features of each level."""
    for level in pyramid(np.dstack([image, image.max(2)]), count):
        r, g, b, i = np.moveaxis(level, 2, 0)
        yield [abs(b - np.minimum(r, g)) / i, abs(r - g) / i], [i], list(gabor_strengths(i))


def itti(image):
    longer = round(max(image.shape[:2]) / 8)
    size = [round(side * longer / max(image.shape[:2])) for side in image.shape[:2]]

    def promoted(x):
        x = 10 * min_max(x)
        cross = ndimage.generate_binary_structure(2, 1)
        is_peak = (x >= ndimage.maximum_filter(x, footprint=cross)) & (x >= 1)
        peaks = x[1:-1, 1:-1][is_peak[1:-1, 1:-1]]
        return x * ((10 - peaks.mean()) ** 2 if len(peaks) > 1 else 100 ** len(peaks))

    levels = [(c, i, [faded(x, 13) for x in o]) for c, i, o in harel_levels(image, 6)]
    total = 0
    for channel in range(3):
        differences = [
            (center - resize(surround, center.shape)) ** 2
            for k in (2, 3)
            for center, surround in zip(levels[k][channel], levels[k + 2][channel], strict=True)
        ]
        total = total + promoted(sum(promoted(resize(x, size)) for x in differences))
    sigma = 0.03 * longer
    total = blur(faded(total, 4), 2 * round(2 * sigma) + 1, sigma, "nearest")
    return resize(total, image.shape[:2])


def markov_equilibrium(feature, cyclic):
    """By running the chain."""
    grid = cells(*feature.shape)
    offsets = abs(grid[:, None] - grid)
    if cyclic:
        offsets = np.minimum(offsets, feature.shape - offsets)
    nearness = np.exp(-(offsets**2).sum(2) / (2 * (0.15 * np.mean(feature.shape)) ** 2))
    weights = abs(feature.reshape(-1, 1) - feature.ravel()) * nearness
    transitions, state = weights / weights.sum(1, keepdims=True), np.full(len(grid), 1 / len(grid))
    for _ in range(300):
        state = state @ transitions
    return state.reshape(feature.shape)


def gbvs_benchmark(image):
    size = [round(side * 40 / max(image.shape[:2])) for side in image.shape[:2]]
    total = sum(
        np.mean([markov_equilibrium(resize(x, size), cyclic=True) ** 2 for x in channel], 0)
        for level in list(harel_levels(image, 4))[1:]
        for channel in level
    )
    return resize(total, image.shape[:2])


def gbvs(image, monitor):
    """`monitor` holds every 16th entry of the toolbox's table, for R, G and B."""
    size = [round(side * 32 / max(image.shape[:2])) for side in image.shape[:2]]
    entries, total = [*range(0, 256, 16), 255], 0
    for level in pyramid(np.dstack([image, image.max(2)]), 5)[2:]:
        r, g, b = (np.interp(255 * level[..., k] - 1, entries, monitor[k]) for k in range(3))
        long = 18.32535 * r + 44.60077 * g + 7.46216 * b - 34.918539
        medium = 4.09544 * r + 28.20135 * g + 6.66066 * b - 19.314797
        short = 0.02114 * r + 0.10325 * g + 1.05258 * b - 0.585611
        features = [
            long + medium,
            long / 34.918539 - medium / 19.314797,
            (34.918539 + 19.314797) * short / 0.585611 - long - medium,
            level[..., 3],
            *(faded(x, 13) for x in gabor_strengths(level[..., 3])),
        ]
        total += sum(markov_equilibrium(resize(x, size), cyclic=False) ** 1.5 for x in features)
    return resize(blur(faded(total, 4), 3, 0.64, "nearest"), image.shape[:2])
