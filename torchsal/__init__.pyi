from . import datasets as datasets
from . import evaluation as evaluation
from . import functional as functional
from . import io as io
from . import metrics as metrics
from . import segment as segment
from . import transforms as transforms
from .detectors.base import Detector as Detector
from .detectors.dino import DinoGazeSaliency as DinoGazeSaliency
from .detectors.dino import DinoObjectSaliency as DinoObjectSaliency
from .detectors.gaze import GazeSaliency as GazeSaliency
from .detectors.msnr import NonRedundancy as NonRedundancy
from .detectors.mspca import MultiscalePCA as MultiscalePCA
from .detectors.object import ObjectSaliency as ObjectSaliency
from .detectors.registry import create as create
from .detectors.registry import list_detectors as list_detectors
from .evaluation import evaluate as evaluate
from .postprocess import Blur as Blur
from .postprocess import CenterPrior as CenterPrior

__version__: str
