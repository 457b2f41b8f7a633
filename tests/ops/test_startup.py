import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import torch

from torchsal.ops import startup


def test_no_two_threads_make_a_gpus_first_linalg_call_at_once(monkeypatch):
    events = []

    def load(matrix):
        events.append("start")
        time.sleep(0.02)
        events.append("end")

    monkeypatch.setattr(startup, "_loaded", set())
    monkeypatch.setattr(torch.linalg, "cholesky_ex", load)
    images = mock.Mock(is_cuda=True, device=torch.device("cuda"))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(startup.load_linalg, [images] * 20))
    assert 0 < len(events) <= 8 and events == ["start", "end"] * (len(events) // 2)
