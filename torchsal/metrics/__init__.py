"""Scores of saliency maps against masks and fixations, batched and on the maps' device.

A function gives one metric of one batch. The `Scores` classes give all metrics of a whole set.
"""

from torchsal.metrics.fixations import FixationPool, FixationScores
from torchsal.metrics.functional import (
    adaptive_f,
    auc,
    auc_borji,
    auc_judd,
    auc_pooled,
    cc,
    e_measure,
    ig,
    iou,
    kl,
    mae,
    max_f,
    mean_f,
    nss,
    precision_recall,
    s_measure,
    sauc,
    sim,
    weighted_f,
)
from torchsal.metrics.masks import SegmentScores
from torchsal.metrics.objects import ObjectScores
from torchsal.metrics.scores import LOWER_IS_BETTER, Scores

__all__ = [
    "LOWER_IS_BETTER",
    "FixationPool",
    "FixationScores",
    "ObjectScores",
    "Scores",
    "SegmentScores",
    "adaptive_f",
    "auc",
    "auc_borji",
    "auc_judd",
    "auc_pooled",
    "cc",
    "e_measure",
    "ig",
    "iou",
    "kl",
    "mae",
    "max_f",
    "mean_f",
    "nss",
    "precision_recall",
    "s_measure",
    "sauc",
    "sim",
    "weighted_f",
]
