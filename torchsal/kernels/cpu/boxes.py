"""Points in blocks of like ones, whose bounding boxes rule most of them out for a query."""

import numpy as np
from numpy import float32, ndarray

from torchsal.kernels.cpu.runtime import inline, jit
from torchsal.kernels.cpu.vectors import WIDTH, load, scratch, spread, sqrt, store

_LEAF = 8
_SAMPLED = 16  # points that choose where a cell is cut


@jit
def tree_order(points: ndarray) -> ndarray:
    """The (L, D) points' indices along the leaves of a k-d tree, so that like ones are adjacent."""
    order, cells = np.arange(len(points)), [(0, len(points))]
    sums, squares = np.empty(points.shape[1], float32), np.empty(points.shape[1], float32)
    while cells:
        start, stop = cells.pop()
        sums[:], squares[:] = 0, 0
        for sample in range(_SAMPLED):
            point = order[start + (stop - start) * sample // _SAMPLED]
            for k in range(len(sums)):
                sums[k] += points[point, k]
                squares[k] += points[point, k] * points[point, k]
        for k in range(len(sums)):
            squares[k] -= sums[k] * sums[k] / _SAMPLED
        axis = squares.argmax()
        middle, mean = start, sums[axis] / _SAMPLED
        for i in range(start, stop):
            point = order[i]
            order[i], order[middle] = order[middle], point
            middle += points[point, axis] < mean
        if middle in (start, stop):
            middle = (start + stop) // 2
        for cell in (start, middle), (middle, stop):
            if cell[1] - cell[0] > _LEAF:
                cells.append(cell)
    return order


@jit
def in_blocks(points: ndarray, places: ndarray) -> tuple[ndarray, ndarray]:
    """Blocks with a vector for each feature, for y and for x; and the least and greatest of each.

    The places beyond the last point are NaN, which is under no threshold.
    """
    (length, depth), order = points.shape, tree_order(points)
    count = -(-length // WIDTH)
    blocks = scratch(count * (depth + 2), WIDTH).reshape(count, depth + 2, WIDTH)
    boxes = scratch(2 * (depth + 2), count).reshape(2, depth + 2, -1)
    blocks[-1], boxes[:] = np.nan, 0
    for i, point in enumerate(order):
        for k in range(depth + 2):
            value = points[point, k] if k < depth else places[point, k - depth]
            blocks[i // WIDTH, k, i % WIDTH] = value
    for block in range(count):
        for k in range(depth + 2):
            values = blocks[block, k, : length - block * WIDTH]
            boxes[0, k, block], boxes[1, k, block] = values.min(), values.max()
    return blocks, boxes


@inline
def dissimilarities(four: ndarray, blocks: ndarray, block: int, rows: ndarray, at: int) -> None:
    """Of a block's points to four queries, which share each load. A query ends in its y and x."""
    a = b = c = d = spread(0)
    depth = len(four) - 2
    for k in range(depth):
        values = load(blocks, (block, k, 0))
        da, db = values - four[k, 0], values - four[k, 1]
        dc, dd = values - four[k, 2], values - four[k, 3]
        a, b, c, d = a + da * da, b + db * db, c + dc * dc, d + dd * dd
    ys, xs = load(blocks, (block, depth, 0)), load(blocks, (block, depth + 1, 0))
    for i in range(4):
        squares = a if i == 0 else b if i == 1 else c if i == 2 else d
        dy, dx = ys - four[depth, i], xs - four[depth + 1, i]
        store(rows, (i, at), sqrt(squares) / (1 + sqrt(dy * dy + dx * dx)))


@inline
def least_excess(four: ndarray, thresholds: ndarray, boxes: ndarray, out: ndarray) -> None:
    """For each block, a number that is positive only if no query has a match in it."""
    depth = len(four) - 2
    for j in range(0, boxes.shape[2], WIDTH):
        least = spread(np.inf)
        for i in range(4):
            nearest = farthest = spread(0)
            for k in range(depth):
                gap = max(load(boxes, (0, k, j)) - four[k, i], four[k, i] - load(boxes, (1, k, j)))
                nearest += max(gap, 0) * gap
            for k in range(depth, depth + 2):
                gap = max(four[k, i] - load(boxes, (0, k, j)), load(boxes, (1, k, j)) - four[k, i])
                farthest += gap * gap
            least = min(sqrt(nearest) - thresholds[i] * (1 + sqrt(farthest)), least)
        store(out, j, least)
