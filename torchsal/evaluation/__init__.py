"""Scoring several methods on a dataset in one pass, and reporting the result."""

from torchsal.evaluation.checkpoint import Checkpoint
from torchsal.evaluation.comparison import Comparison, UnscoredWarning, compare, evaluate
from torchsal.evaluation.report import check_folder, save_report
from torchsal.evaluation.result import Evaluation
from torchsal.evaluation.saved import SavedMaps, find_saved_maps

__all__ = [
    "Checkpoint",
    "Comparison",
    "Evaluation",
    "SavedMaps",
    "UnscoredWarning",
    "check_folder",
    "compare",
    "evaluate",
    "find_saved_maps",
    "save_report",
]
