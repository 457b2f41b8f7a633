"""Means of blocks by a convolution, which onnxruntime runs several times as fast as pooling."""

import torch
from torch import Tensor
from torch.nn import functional as F


def block_means(planes: Tensor, side: int) -> Tensor:
    if not torch.onnx.is_in_onnx_export():  # Another kind of graph may run under a TF32 switch.
        return NotImplemented
    weights = planes.new_full((planes.shape[1], 1, side, side), side**-2)
    return F.conv2d(planes, weights, stride=side, groups=planes.shape[1])
