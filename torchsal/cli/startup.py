"""Starting a command quickly."""

import atexit
import gc
import importlib
import sys


def import_torch() -> None:
    """Import torch out of the garbage collector's sight, which saves a third of a short run.

    Its objects live as long as the process, yet would be scanned over and over, and again at exit.
    """
    if "torch" in sys.modules:
        return
    gc.disable()
    importlib.import_module("torch")
    gc.freeze()
    gc.enable()
    atexit.register(gc.freeze)
