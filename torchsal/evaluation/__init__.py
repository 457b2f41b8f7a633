"""Scoring several methods on a dataset in one pass, and reporting the result."""

from torchsal.evaluation.checkpoint import Checkpoint
from torchsal.evaluation.comparison import Comparison, UnscoredWarning, compare, evaluate
from torchsal.evaluation.report.examples import plot_examples
from torchsal.evaluation.report.files import check_folder, save_file, save_report
from torchsal.evaluation.report.plots import plot_curves, plot_noise
from torchsal.evaluation.report.tables import latex_table, markdown_table
from torchsal.evaluation.result import Evaluation
from torchsal.evaluation.saved import SavedMaps, find_saved_maps
from torchsal.evaluation.significance import PairedTest

__all__ = [
    "Checkpoint",
    "Comparison",
    "Evaluation",
    "PairedTest",
    "SavedMaps",
    "UnscoredWarning",
    "check_folder",
    "compare",
    "evaluate",
    "find_saved_maps",
    "latex_table",
    "markdown_table",
    "plot_curves",
    "plot_examples",
    "plot_noise",
    "save_file",
    "save_report",
]
