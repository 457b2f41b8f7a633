"""The ops of the metrics."""

import torch

from tests.pictures import photograph, random
from torchsal.ops import distributions, fixations, levels, object_scores, weighted_f
from torchsal.ops.masks import graded_levels, tally_masks


def maps(height, width):
    """Of any scale, on the levels, off them, constant, and beyond white."""
    plane = 0.8 * photograph("coffee", height, width)[0]
    on_levels = (255 * plane).round() / 255
    return torch.stack([9 * plane**2 - 3, on_levels, plane**2, 0 * plane + 0.31, 0 * plane + 7])


def grey(height, width):
    planes = (200 * photograph("coffee", height, width)[:2] + 20).byte()
    planes[0, : height // 2], planes[1] = 30, 77
    return planes


def masks(height, width):
    """Specks, which tie for the nearest; and a block in a corner, which is far from much."""
    planes = random(2, height, width) > 0.9
    planes[1] = False
    planes[1, : height // 3 + 1, -(width // 9) :] = True
    return planes


def labels(height, width):
    """Black and white; and patches of ids, voids and ground."""
    values = torch.tensor([0, 0, 1, 7, 220, 255], dtype=torch.uint8)
    patches = values[(6 * random(height // 3 + 1, width // 4 + 1)).long()]
    patches = patches.repeat_interleave(3, 0).repeat_interleave(4, 1)[:height, :width]
    return torch.stack([255 * masks(height, width)[0].byte(), patches])


def parts(height, width):
    return object_scores.mask_parts(masks(height, width))


def errors(height, width):
    return grey(height, width), *weighted_f.surroundings(masks(height, width))


def counts(pixels):
    """Many fixations, some repeated; and a few."""
    chances = random(2, pixels, seed=1) * pixels / torch.tensor([[900], [9]])
    return (chances < 1).byte() + (chances < 0.3)


def gaze(pixels):
    """A skewed map of either sign, one with ties, and their fixations."""
    rows = random(2, pixels)
    rows = torch.stack([(40 * rows[0] - 30).exp() - 1e-9, (9 * rows[1]).round()])
    return rows, fixations.fixated_places(counts(pixels))


def scaled_gaze(pixels, scaling):
    return *gaze(pixels), distributions.scalings(gaze(pixels)[0])[scaling]


def densities(pixels, scaling):
    both = gaze(pixels)[0], (random(2, pixels, seed=2) - 0.2).relu()
    return *both, *(distributions.scalings(rows)[scaling] for rows in both)


def shuffled(pixels):
    pool = (pixels * random(1500)).long()
    return *gaze(pixels), pool, pool % 3


def pool(count):
    sizes = (90 * random(count, 2) + 1).int()
    return (sizes * random(count, 2, seed=1)).int(), sizes, 21, 30


def borji(pixels):
    rows, places, stretch = scaled_gaze(pixels, 0)
    return rows, places, (pixels * random(2, 99)).long(), stretch


CASES = {
    "quantize": (levels.quantize, lambda: (maps(5, 7),), 0),
    "histogram-scores": (
        object_scores.histogram_scores,
        lambda: (levels.count_levels(grey(21, 30), parts(21, 30), 8),),
        1e-13,
    ),
    "surroundings": (weighted_f.surroundings, lambda: (masks(11, 13),), 2e-7),
    "weighted-f": (weighted_f.weighted_f, lambda: errors(11, 13), 1e-6),
}

CPU_CASES = {
    "quantize-large": (
        levels.quantize,
        lambda: (random(1, 300, 441) / 8,),
        1 / 255,
    ),
    "count-levels": (levels.count_levels, lambda: (grey(300, 441), parts(300, 441), 8), 0),
    "count-levels-alone": (levels.count_levels, lambda: (grey(21, 30), None, 1), 0),
    "region-totals": (levels.region_totals, lambda: (grey(21, 31), parts(21, 31).long(), 9), 0),
    "graded-levels": (graded_levels, lambda: (torch.linspace(-0.2, 1.3, 1002),), 0),
    "tally-masks": (tally_masks, lambda: (labels(300, 441),), 0),
    "tally-masks-thin": (tally_masks, lambda: (labels(9, 1),), 0),
    "mask-parts": (object_scores.mask_parts, lambda: (masks(21, 70),), 0),
    "surroundings-wide": (weighted_f.surroundings, lambda: (masks(200, 161),), 2e-7),
    "weighted-f-tall": (weighted_f.weighted_f, lambda: errors(200, 41), 1e-6),
    "scalings": (distributions.scalings, lambda: gaze(70_001)[:1], 1e-12),
    "correlation": (distributions.correlation, lambda: densities(70_001, 1), 1e-11),
    "similarity": (distributions.similarity, lambda: densities(1001, 2), 1e-12),
    "divergence": (distributions.divergence, lambda: densities(1001, 2), 1e-12),
    "fixated-places": (fixations.fixated_places, lambda: (counts(3001),), 0),
    "rescaled-places": (fixations.rescaled_places, lambda: pool(629), 0),
    "rescaled-places-counted": (fixations.rescaled_places, lambda: pool(5000), 0),
    "fixated-mean": (fixations.fixated_mean, lambda: (*scaled_gaze(1001, 1), False), 1e-12),
    "fixated-gain": (fixations.fixated_mean, lambda: (*scaled_gaze(1001, 2), True), 1e-12),
    "pixel-aucs": (fixations.pixel_aucs, lambda: gaze(132_001), 1e-12),
    "shuffled-auc": (fixations.shuffled_auc, lambda: shuffled(3001), 1e-12),
    "borji-auc": (fixations.borji_auc, lambda: borji(1001), 1e-12),
    "level-counts": (fixations.level_counts, lambda: scaled_gaze(132_001, 0), 0),
}
