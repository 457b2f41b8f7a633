import os
from pathlib import Path

import pytest
import torch

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_cuda)])
def device(request):
    return torch.device(request.param)


@pytest.fixture(scope="session")
def data_root():
    """The folder that holds the evaluation sets."""
    if not os.environ.get("TORCHSAL_DATA"):
        pytest.skip("needs the evaluation data: set TORCHSAL_DATA")
    return Path(os.environ["TORCHSAL_DATA"])
