"""Precision, recall and F-measure of binary masks, as in Achanta et al., CVPR 2009."""

from torch import Tensor

from torchsal.metrics.inputs import as_planes, check_pair
from torchsal.metrics.labels import Survey
from torchsal.metrics.scores import MaskScores, Statistics
from torchsal.ops.levels import count_levels
from torchsal.ops.maps import widened
from torchsal.ops.object_scores import f_measure


def mask_statistics(predicted: Tensor, masks: Tensor) -> Statistics:
    """Each image's precision and recall, of bool masks; zero for an empty prediction or mask."""
    counts = widened(count_levels(as_planes(predicted).byte(), as_planes(masks).byte(), 2))
    hits = counts[:, 1, 1]
    return {
        "segment_precision": hits / counts[:, :, 1].sum(1).clamp(min=1),
        "segment_recall": hits / counts[:, 1].sum(1).clamp(min=1),
    }


class SegmentScores(MaskScores):
    """`segment_precision`, `segment_recall`, and one `segment_f` from those two means; in [0, 1].

    Args:
        masks: "graded" takes values above half of white, and "labels" every value but 0. By default
            the masks seen so far decide.

    Raises:
        ValueError: In `update`: the shapes or devices differ, or a value is not finite.

    Example:
        >>> scores = SegmentScores()
        >>> scores.update(torch.tensor([[[True, True]]]), torch.tensor([[[True, False]]]))
        >>> scores.compute()["segment_precision"]
        0.5
    """

    _STATISTICS = ("segment_precision", "segment_recall")

    def update(self, predicted: Tensor, masks: Tensor) -> None:
        """Score `predicted` masks against the true `masks`, both `(..., 1, H, W)`."""
        check_pair(predicted, masks, "masks")
        self.add(mask_statistics(Survey("graded").read(predicted), self._survey.read(masks)))

    def _summarize(self, means: Statistics) -> Statistics:
        return {
            **means,
            "segment_f": f_measure(means["segment_precision"], means["segment_recall"]),
        }
