"""Training-free image saliency for PyTorch."""

import lazy_loader

__version__ = "0.3.0"

# The names in __init__.pyi load at first use, so that the command starts without torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
