"""A separable filter as two convolutions, where shifted sums would be hundreds of ONNX nodes."""

import torch
from torch import Tensor
from torch.nn import functional as F

from torchsal.kernels.filter import Border, Filter


def separable_filter(
    planes: Tensor, vertical: Filter, horizontal: Filter, border: Border
) -> Tensor:
    if not torch.onnx.is_in_onnx_export():  # In torch, the TF32 switch would round these.
        return NotImplemented
    flat = planes.reshape(-1, 1, *planes.shape[-2:])
    for dim, filter in (2, vertical), (3, horizontal):
        if (sources := filter.sources(flat.shape[dim], border)) is None:
            return NotImplemented
        if border == "zeros":
            flat = F.pad(flat, (0, 0) * (3 - dim) + filter.margins)
        else:
            flat = flat.index_select(dim, torch.tensor(sources.tolist(), device=flat.device))
        taps = flat.new_tensor(filter.taps)[:, None]
        flat = F.conv2d(flat, (taps if dim == 2 else taps.T)[None, None], dilation=filter.dilation)
    return flat.view(planes.shape)
