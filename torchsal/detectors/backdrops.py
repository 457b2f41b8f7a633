"""What people put around a subject, and needs no guessing: a frame, a plain ground, a table top.

Images are float (B, 3, S, S) squares.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from torchsal.ops.dispatch import may_hold, rows_to_visit
from torchsal.ops.filters import Filter, separable_filter
from torchsal.ops.frames import reframe
from torchsal.ops.maps import extremes
from torchsal.ops.resample import resize

FLAT = 0.04  # of the range of RGB: how much a frame varies
FRAME_EDGE = 0.7  # the least share of a picture's edge that differs from its frame
LEAST_PICTURE = 0.3  # of the area

PLAIN = 2.0  # in Lab units: how far a plain ground strays from its colour
PLAIN_BORDER = 0.93  # the least share of the border that has that colour

BUSY = 2.0  # detail beyond this many times the border's is not the table's
THING = 8.0  # in Lab units: the least that a thing differs from the table around it
LEAST_THINGS = 12

_NEAR, _FAR, _BOX = Filter.gaussian(5, 1.0), Filter.gaussian(9, 1.3), Filter.centered((0.2,) * 5)


def picture_boxes(images: Tensor) -> Tensor | None:
    """(B, 2, 2): where the picture inside any frame or bars starts and ends, down and across.

    That is in shares of the side. None says that no image has a frame.
    """
    images, side = images.detach(), images.shape[-1]
    corner = images[:, :, :1, :1]
    ends = torch.stack([images[:, :, :: side - 1], images.mT[:, :, :: side - 1]], 1)
    if not may_hold((ends - corner[:, None]).abs_().amax((2, 3, 4)) < FLAT):
        return None
    differs = (images - corner).abs().amax(1) >= FLAT
    blank = ~torch.stack([differs.any(2), differs.any(1)], 1)  # (B, 2, S): rows, then columns
    margins = torch.stack([blank.cumprod(2).sum(2), blank.flip(2).cumprod(2).sum(2)], 2)
    is_paired = (margins > 0).all(2, keepdim=True)
    # One line further in, as the frame blurs into the first.
    margins = (margins + 1).clamp(max=(side - 1) // 2) * is_paired
    first, last = margins[..., :1], side - 1 - margins[..., 1:]
    steps = torch.arange(side, device=images.device)
    inside, on_edge = (steps >= first) & (steps <= last), (steps == first) | (steps == last)
    picture = inside[:, 0, :, None] & inside[:, 1, None]
    on_edge = on_edge & is_paired
    edge = picture & (on_edge[:, 0, :, None] | on_edge[:, 1, None])
    # A subject on a plain ground fills little of its box's edge, and a flat rectangle is a subject.
    is_framed = (differs & edge).sum((1, 2)) > FRAME_EDGE * edge.sum((1, 2))
    is_framed &= picture.sum((1, 2)) >= LEAST_PICTURE * side**2
    boxes = torch.cat([first, last + 1], 2).to(images.dtype) / side
    low, high = extremes(F.avg_pool2d(reframe(images, boxes), side // 12)).unbind(-1)
    is_framed &= (high - low).amax((1, 2)) > 2 * FLAT
    if not may_hold(is_framed):
        return None
    return torch.where(is_framed.view(-1, 1, 1), boxes, torch.arange(2, device=boxes.device))


def put_back(maps: Tensor, boxes: Tensor) -> Tensor:
    """The maps of the pictures in `boxes`, in their places, with zeros on the frames."""
    first, last = boxes.split(1, 2)
    around = torch.cat([-first, 1 - first], 2) / (last - first)
    steps = (torch.arange(maps.shape[-1], device=maps.device) + 0.5) / maps.shape[-1]
    slack = 1 / maps.shape[-1]
    inside = (steps > first - slack) & (steps < last + slack)
    return reframe(maps, around) * (inside[:, 0, :, None] & inside[:, 1, None])[:, None]


def plain_ground(lab: Tensor) -> tuple[Tensor, Tensor] | None:
    """Whether the border has one colour, (B, 1, 1, 1), and how surely each pixel has another.

    None says that no image has such a border.
    """
    border = _border(lab, 4)
    ground = _median(border)
    is_near = (border - ground).square().sum(1) < PLAIN**2
    is_plain = is_near.sum(1) >= PLAIN_BORDER * border.shape[2]
    if not may_hold(is_plain):
        return None
    # A half at twice that distance, beyond most of JPEG's ringing.
    subject = (lab - ground[..., None]).square().sum(1, keepdim=True) / (2 * (2 * PLAIN) ** 2)
    stands_out = subject.amax((1, 2, 3)) > 1  # A fainter subject is left to the superpixels.
    return (is_plain & stands_out).view(-1, 1, 1, 1), subject.clamp(max=1)


def touching(subject: Tensor, maps: Tensor, grid: int) -> Tensor:
    """Like both (B, 1, S, S) arguments: 1 around the parts of `subject` that reach into `maps`."""
    cell = subject.shape[-1] // grid
    occupied, reached = (
        F.max_pool2d((x > 0.5).to(x.dtype), cell) for x in (subject, subject * maps)
    )
    for _ in range(grid):
        reached = F.max_pool2d(reached, 3, 1, 1) * occupied
    return F.interpolate(F.max_pool2d(reached, 3, 1, 1), subject.shape[-2:])


def with_scattered_things(maps: Tensor, lab: Tensor, smooth: Tensor, detail: Tensor) -> Tensor:
    """The maps; or for an image of many things all over a calm table, those things.

    They are too small for superpixels. `smooth` is `lab` lightly blurred, and `detail` the size of
    what that took away.
    """
    detail = detail[:, :1].detach().contiguous()
    usual = _median(_border(detail, 4))[..., None] + 0.05
    # Such an image is busy in most sixteenths, yet shows some table in nearly all.
    cells = resize(detail, (48, 48)) / (BUSY * usual)
    sixteenths = cells.unflatten(2, (4, -1)).unflatten(4, (4, -1))
    is_mixed = (sixteenths.mean((3, 5)) > 1) & ((sixteenths < 1).sum((3, 5)) > 12)
    all_over = _total(is_mixed) >= 12
    if not may_hold(all_over):
        return maps
    rows = rows_to_visit(all_over)
    are_many, things = _things(lab[rows], smooth[rows], detail[rows])
    chosen, maps = (all_over[rows] & are_many).view(-1, 1, 1, 1), maps.clone()
    maps[rows] = torch.where(chosen, resize(things, maps.shape[-2:]), maps[rows].clone())
    return maps


def _things(lab: Tensor, smooth: Tensor, detail: Tensor) -> tuple[Tensor, Tensor]:
    """Whether many things lie apart, (B,), and how surely each pixel differs from the table."""
    detail = separable_filter(detail, _NEAR, _NEAR, "symmetric")
    calm = _around(detail < BUSY * (_median(_border(detail))[..., None] + 0.1)) > 0.99
    # The table may be unevenly lit: its colour anywhere is that of the calm pixels nearby.
    sums = resize(torch.cat([lab * calm, calm], 1), (24, 24))
    sums = separable_filter(sums, _FAR, _FAR, "symmetric") + 1e-4 * sums.mean((2, 3), keepdim=True)
    table = resize(sums[:, :3] / (sums[:, 3:] + 1e-6), lab.shape[-2:])
    distances = ((smooth - table).square().sum(1, keepdim=True) + 1e-6).sqrt()
    weights = (distances - THING).clamp(0, 1)
    usual = _total(weights * distances) / (_total(weights) + 1)
    things = (distances / usual.clamp(min=2 * THING).view(-1, 1, 1, 1)).clamp(max=1)

    found = things > 0.5
    solid = _around(_around(found) > 0.99) > 0.01
    # Euler's number, from the 2×2 blocks with one pixel and with three: things, less their holes.
    blocks = F.pad(solid, (1, 1, 1, 1)).byte()
    blocks = blocks[..., 1:] + blocks[..., :-1]
    blocks = blocks[..., 1:, :] + blocks[..., :-1, :]
    are_many = _total(blocks == 1) - _total(blocks == 3) >= 4 * LEAST_THINGS
    are_solid = _total(solid) > 0.93 * _total(found)
    return are_many & are_solid & (_border(found).float().mean((1, 2)) < 0.15), things


def _around(flags: Tensor) -> Tensor:
    """The share of the 5×5 pixels around each that are set."""
    return separable_filter(flags.float(), _BOX, _BOX, "symmetric")


def _total(planes: Tensor) -> Tensor:
    return planes.sum((1, 2, 3))


def _median(values: Tensor) -> Tensor:
    """(..., 1). Not `median`, which has no deterministic form on CUDA."""
    return values.sort(-1).values[..., values.shape[-1] // 2, None]


def _border(planes: Tensor, step: int = 1) -> Tensor:
    """(..., N): the outermost pixels, less the bottom's middle, where a subject may stand."""
    corner = planes.shape[-1] // 8
    sides = planes[..., 0, ::step], planes[..., ::step, 0], planes[..., ::step, -1]
    return torch.cat([*sides, planes[..., -1, :corner:step], planes[..., -1, -corner::step]], -1)
