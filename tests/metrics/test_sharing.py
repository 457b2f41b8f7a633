"""What depends on the ground truth alone is done once, however many methods are scored."""

import pkgutil

import pytest
import torch

import torchsal
from tests.pictures import random
from torchsal.datasets import gaze_from_points

METHODS = {name: lambda x, n=n: x[:, n : n + 1] for n, name in enumerate("rgb")}
IMAGES = random(4, 3, 20, 24)


@pytest.fixture
def handled(monkeypatch):
    """Watches a function, and lists the length of its first argument in each call."""

    def watch(name):
        function, lengths = pkgutil.resolve_name(f"torchsal.{name}"), []
        monkeypatch.setattr(
            f"torchsal.{name}", lambda *x: lengths.append(len(x[0])) or function(*x)
        )
        return lengths

    return watch


def test_a_mask_and_its_image_are_prepared_once(handled, device):
    parts, surroundings, totals, scored = (
        handled(f"metrics.objects.{name}")
        for name in ("mask_parts", "surroundings", "region_totals", "weighted_f")
    )
    segmented = handled("segment.regions.join_modes")
    torchsal.evaluate(METHODS, [(x, x[:1] > 0.6) for x in IMAGES], device=device, batch_size=2)
    assert sum(parts) == sum(surroundings) == len(segmented) == len(IMAGES)
    assert sum(scored) == len(METHODS) * len(IMAGES)
    assert sum(totals) == sum(scored) + 2 * len(IMAGES)  # each region's area, and the object's


def test_fixations_and_their_density_are_prepared_once(handled, device):
    places, scaled = handled("ops.fixations.fixated_places"), handled("metrics.densities.scalings")
    pools = handled("ops.fixations.rescaled_places")
    gaze = gaze_from_points(torch.tensor([[3, 4], [9, 9]]), IMAGES.shape[2:])
    torchsal.evaluate(METHODS, [(x, gaze) for x in IMAGES], device=device, batch_size=2)
    assert sum(places) == 2 * len(IMAGES)  # The pool is gathered first.
    assert sum(scaled) == (len(METHODS) + 1) * len(IMAGES)
    assert len(pools) == 1
