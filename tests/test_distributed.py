import pytest
import torch

from torchsal.distributed import local_device


@pytest.mark.parametrize(("current", "rank", "expected"), [(2, None, 2), (0, 5, 1), (3, 1, 3)])
def test_the_gpu_is_the_current_one_or_else_the_ranks(monkeypatch, current, rank, expected):
    for name, value in {"is_available": True, "device_count": 4, "current_device": current}.items():
        monkeypatch.setattr(torch.cuda, name, lambda value=value: value)
    monkeypatch.setenv("LOCAL_RANK", str(rank or 0))
    assert local_device() == local_device("cuda") == torch.device("cuda", expected)
    assert local_device("cuda:0").index == 0
