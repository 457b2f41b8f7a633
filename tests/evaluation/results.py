"""Small results to write, which take no time to score."""

import torch

from torchsal.datasets import Gaze


def objects(count, seed=0):
    """Images whose red and green show the mask about equally well, and whose blue does not."""
    generator = torch.Generator().manual_seed(seed)
    masks = torch.zeros(count, 1, 12, 16, dtype=torch.bool)
    for mask in masks:
        top, left = torch.randint(1, 6, (2,), generator=generator)
        mask[:, top : top + 5, left : left + 7] = True
    strength = torch.tensor([0.34, 0.34, 0]).view(3, 1, 1)
    strength = strength * (0.6 + 0.8 * torch.rand(count, 3, 1, 1, generator=generator))
    images = 0.5 * torch.rand(count, 3, 12, 16, generator=generator) + strength * masks
    return list(zip(images, masks, strict=True))


def fixations(count):
    return [(image, Gaze(mask.int(), mask.float())) for image, mask in objects(count)]


def channel(number):
    return lambda images: images[:, number : number + 1]


METHODS = {"red": channel(0), "green": channel(1), "blue": channel(2)}
