"""The methods that the two papers compare with; docs/classic.md lists their departures."""

from torchsal.detectors.base import Detector
from torchsal.detectors.classic.aim import InformationMaximization
from torchsal.detectors.classic.ca import ContextAware
from torchsal.detectors.classic.ft import FrequencyTuned
from torchsal.detectors.classic.gbvs import GraphBased
from torchsal.detectors.classic.hc import HistogramContrast
from torchsal.detectors.classic.itti import IttiKoch
from torchsal.detectors.classic.lc import LuminanceContrast
from torchsal.detectors.classic.mc import MultiscaleContrast
from torchsal.detectors.classic.mss import SymmetricSurround
from torchsal.detectors.classic.nr import SingleScaleNonRedundancy
from torchsal.detectors.classic.sr import SpectralResidual
from torchsal.detectors.classic.sun import NaturalStatistics
from torchsal.detectors.classic.swd import WeightedDissimilarity
from torchsal.detectors.classic.wt import WaveletSaliency

DETECTORS: dict[str, type[Detector]] = {
    "itti": IttiKoch,
    "aim": InformationMaximization,
    "sun": NaturalStatistics,
    "gbvs": GraphBased,
    "swd": WeightedDissimilarity,
    "sr": SpectralResidual,
    "ft": FrequencyTuned,
    "mss": SymmetricSurround,
    "lc": LuminanceContrast,
    "hc": HistogramContrast,
    "ca": ContextAware,
    "nr": SingleScaleNonRedundancy,
    "mc": MultiscaleContrast,
    "wt": WaveletSaliency,
}
