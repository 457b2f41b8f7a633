import numpy as np
import pytest
import torch
from torch.utils.data import Subset

import torchsal
from tests.pictures import noisy, photographs

BOTH = [torchsal.ObjectSaliency, torchsal.GazeSaliency]


@pytest.mark.parametrize("kind", BOTH)
@pytest.mark.parametrize("degrade", [torch.clone, noisy])
def test_full_size_photographs_are_close_to_float64(kind, degrade, device):
    images = degrade(photographs(240, 320)[:2]).to(device)
    errors = (kind()(images) - kind()(images.double())).abs()
    assert errors.max() <= 0.002


@pytest.mark.parametrize(
    ("name", "dataset", "metric", "margin"),
    [("object", "ecssd", "max_f", 0.2), ("gaze", "toronto", "auc", 0.03)],
)
def test_beats_the_center_on_real_scenes(name, dataset, metric, margin, data_root):
    some = Subset(torchsal.datasets.create(dataset, data_root / dataset), range(0, 24, 2))
    methods = {label: torchsal.create(label) for label in (name, "center")}
    scores = torchsal.evaluate(methods, some, segment=False)
    assert scores[name][metric] > scores["center"][metric] + margin


both = pytest.mark.parametrize("name", ["mspca", "msnr"])


@both
def test_peak_is_on_the_odd_one_out(name, device):
    pixel = torch.zeros(3, 160, 200)
    pixel[:, 47, 133] = 1
    y, x = torch.meshgrid(torch.arange(160), torch.arange(200), indexing="ij")
    tiles = torch.tensor([[0.3, 0.5, 0.3], [0.35, 0.55, 0.35]]).T[:, (y // 20 + x // 20) % 2]
    tiles[:, 100:120, 40:60] = torch.tensor([0.9, 0.1, 0.1])[:, None, None]
    for image, center in (pixel, (47, 133)), (tiles, (110, 50)):
        peak = divmod(int(torchsal.create(name)(image.to(device)).argmax()), 200)
        assert np.abs(np.subtract(peak, center)).max() <= 15
