"""Arguments for the first-use checks, drawn without touching the global random state."""

import torch
from torch import Tensor


def noise(device: str, *shape: int) -> Tensor:
    """Seeded float32 values in [0, 1)."""
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.rand(shape, generator=generator, dtype=torch.float32, device="cpu").to(device)
