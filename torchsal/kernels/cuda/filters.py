"""A separable filter with no padded copy."""

import triton
import triton.language as tl
from torch import Tensor

from torchsal.kernels.cuda.trials import noise
from torchsal.kernels.filter import Border, Filter

_IDENTITY = Filter((1.0,), 0)
_TILE = (8, 128)


@triton.jit
def _source(at: tl.tensor, size: tl.tensor, BORDER: tl.constexpr) -> tl.tensor:
    """The index that a position beyond the border takes its value from; -1 for a zero."""
    if BORDER == "zeros":
        index = tl.where(at < size, at, -1)
    elif BORDER == "replicate":
        index = tl.minimum(tl.maximum(at, 0), size - 1)
    else:
        repeats_edge: tl.constexpr = int(BORDER == "symmetric")
        period = tl.maximum(2 * (size - 1 + repeats_edge), 1)
        index = tl.maximum(at, -at - repeats_edge) % period
        index = tl.minimum(index, period - repeats_edge - index)
    return index


@triton.jit(do_not_specialize=range(4, 10))
def _filter(
    planes: tl.tensor,
    vertical: tl.tuple,
    horizontal: tl.tuple,
    out: tl.tensor,
    height: int,
    width: int,
    y_start: int,
    y_step: int,
    x_start: int,
    x_step: int,
    BORDER: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    across, down = tl.cdiv(width, COLUMNS), tl.cdiv(height, ROWS)
    plane = (tl.program_id(0) // (across * down)).to(tl.int64) * height * width
    y = tl.program_id(0) // across % down * ROWS + tl.arange(0, ROWS)[:, None]
    x = tl.program_id(0) % across * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for i in tl.static_range(len(vertical)):
        row = _source(y + y_start + i * y_step, height, BORDER)
        for j in tl.static_range(len(horizontal)):
            column = _source(x + x_start + j * x_step, width, BORDER)
            values = tl.load(
                planes + plane + (row * width + column), (row >= 0) & (column >= 0), 0.0
            )
            total += vertical[i] * horizontal[j] * values
    tl.store(out + plane + (y * width + x), total, (y < height) & (x < width))


def separable_filter(
    planes: Tensor, vertical: Filter, horizontal: Filter, border: Border
) -> Tensor:
    # Short filters are cheaper as one two-dimensional pass.
    if min(len(vertical.taps), len(horizontal.taps)) > 3:
        planes, vertical = separable_filter(planes, vertical, _IDENTITY, border), _IDENTITY
    out = planes.new_empty(planes.shape)
    height, width = planes.shape[-2:]
    grid = (
        planes.shape[:-2].numel() * triton.cdiv(height, _TILE[0]) * triton.cdiv(width, _TILE[1]),
    )
    taps = [tuple(map(float, f.taps)) for f in (vertical, horizontal)]
    layout = [n for f in (vertical, horizontal) for n in (f.start, f.dilation)]
    _filter[grid](planes.contiguous(), *taps, out, height, width, *layout, border, *_TILE)
    return out


_TRIAL_FILTER = Filter((0.5, 0.2, 0.3), -1, 2)
TRIALS = {
    separable_filter: lambda device: (noise(device, 2, 9, 130), *[_TRIAL_FILTER] * 2, "reflect")
}
