"""Scores from PySODMetrics and pysaliency, under torchsal's names. The tests use these too."""

import warnings
from collections.abc import Callable, Sequence

import numpy as np
from torch import Tensor


def pysodmetrics_results(pairs: Sequence[tuple[Tensor, Tensor]]) -> dict:
    """All that PySODMetrics reports of `(1, H, W)` uint8 maps and their masks of 0 and 255."""
    import py_sod_metrics as sod

    with warnings.catch_warnings(action="ignore"):  # Fmeasure is deprecated for a slower class.
        scorers = sod.Fmeasure(), sod.WeightedFmeasure(), sod.Smeasure(), sod.Emeasure(), sod.MAE()
    for saliency, mask in pairs:
        for scorer in scorers:
            scorer.step(saliency[0].numpy(), mask[0].numpy())
    return {name: value for scorer in scorers for name, value in scorer.get_results().items()}


def pysodmetrics_scores(pairs: Sequence[tuple[Tensor, Tensor]]) -> dict[str, float]:
    results = pysodmetrics_results(pairs)
    return {
        "max_f": results["fm"]["curve"].max(),
        "mean_f": results["fm"]["curve"].mean(),
        "adaptive_f": results["fm"]["adp"],
        "weighted_f": results["wfm"],
        "s_measure": results["sm"],
        "e_measure": results["em"]["curve"].mean(),
        "mae": results["mae"],
    }


def pysaliency_scores(scenes: Sequence[tuple[Tensor, Tensor, Tensor]]) -> dict[str, float]:
    """The scores of `(1, H, W)` maps, fixation counts and densities, averaged over images."""
    with warnings.catch_warnings(action="ignore"):  # It imports pkg_resources.
        import pysaliency

    maps, counts, densities = (
        [plane[0].double().numpy() for plane in planes] for planes in zip(*scenes, strict=True)
    )
    stimuli = pysaliency.Stimuli(maps)
    points = [
        (x, y, image)
        for image, plane in enumerate(counts)
        for y, x in np.argwhere(plane)
        for _ in range(int(plane[y, x]))
    ]
    fixations = pysaliency.Fixations.create_without_history(*np.array(points).T)

    class Maps(pysaliency.SaliencyMapModel):
        def _saliency_map(self, stimulus: np.ndarray) -> np.ndarray:
            return stimulus

    class Densities(pysaliency.Model):
        def _log_density(self, stimulus: np.ndarray) -> np.ndarray:
            return np.log(stimulus / stimulus.sum() + 2.2204e-16)

    def compare(function: Callable[[np.ndarray, np.ndarray], float]) -> float:
        return np.mean([function(*pair) for pair in zip(maps, densities, strict=True)])

    def by_image(values: np.ndarray) -> float:
        return np.mean([values[fixations.n == image].mean() for image in range(len(maps))])

    model = Maps()
    return {
        "auc": model.AUC(stimuli, fixations, average="image"),
        "auc_judd": model.AUC_Judd(stimuli, fixations, jitter=False),
        "sauc": model.sAUC(stimuli, fixations, average="image"),
        "nss": by_image(model.NSSs(stimuli, fixations)),
        "cc": compare(pysaliency.metrics.CC),
        "sim": compare(pysaliency.metrics.SIM),
        "kl": compare(pysaliency.metrics.MIT_KLDiv),
        "ig": by_image(Densities().information_gains(stimuli, fixations)),
    }
