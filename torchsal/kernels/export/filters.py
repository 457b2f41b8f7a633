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
    # A group for each channel: onnxruntime would pad a lone one to a whole vector of them.
    channels = planes.shape[1] if planes.ndim == 4 else 1
    flat = planes.reshape(-1, channels, *planes.shape[-2:])
    for dim, filter in (2, vertical), (3, horizontal):
        if (sources := filter.sources(flat.shape[dim], border)) is None:
            return NotImplemented
        margins, mode = (0, 0) * (3 - dim) + filter.margins + (0, 0) * (dim - 2), border
        if border == "symmetric" and max(margins) <= 1:
            mode = "replicate"
        if mode == "symmetric" or (mode == "reflect" and max(margins) >= flat.shape[dim]):
            flat = flat.index_select(dim, torch.tensor(sources.tolist(), device=flat.device))
        else:
            flat = F.pad(flat, margins, "constant" if mode == "zeros" else mode)
        taps = flat.new_tensor([filter.taps] * channels)[:, None].unsqueeze(5 - dim)
        flat = F.conv2d(flat, taps, dilation=filter.dilation, groups=channels)
    return flat.view(planes.shape)
