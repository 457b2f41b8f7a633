"""Runs of float32 that stay in vector registers, for sums that the compiler would keep in memory.

A run is `LANES` neighbouring values in a row of a contiguous matrix.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model
from numpy import ndarray

from torchsal.kernels.cpu.runtime import inline

LANES = 32

_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _Run(types.Type):
    pass


_RUN = _Run("run")
register_model(_Run)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """To the run of the first three arguments: a matrix, a row and the first column."""
    kind, (matrix, row, first) = signature.args[0], arguments[:3]
    array = context.make_array(kind)(context, builder, matrix)
    for column in builder.add(first, first.type(LANES - 1)), first:
        pointer = cgutils.get_item_pointer(
            context, builder, kind, array, [row, column], boundscheck=context.enable_boundscheck
        )
    return builder.bitcast(pointer, _VECTOR.as_pointer())


@intrinsic
def zeros(typing: Any) -> Any:
    return _RUN(), lambda *_: ir.Constant(_VECTOR, None)


@intrinsic
def load(typing: Any, matrix: Any, row: Any, first: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, arguments), align=4)

    return _RUN(matrix, types.intp, types.intp), build


@intrinsic
def store(typing: Any, matrix: Any, row: Any, first: Any, run: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[3], _pointer(context, builder, signature, arguments), align=4)

    return types.none(matrix, types.intp, types.intp, _RUN), build


@intrinsic
def add_scaled(typing: Any, total: Any, scale: Any, run: Any) -> Any:
    """total + scale · run"""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        total, scale, run = arguments
        first = builder.insert_element(ir.Constant(_VECTOR, None), scale, ir.IntType(32)(0))
        everywhere = ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)
        scales = builder.shuffle_vector(first, first, everywhere)
        return builder.fadd(
            total, builder.fmul(scales, run, flags=["contract"]), flags=["contract"]
        )

    return _RUN(_RUN, types.float32, _RUN), build


@inline
def multiply(vectors: ndarray, matrix: ndarray, out: ndarray) -> None:
    """out = vectors @ matrix, for a matrix of at least `LANES` columns."""
    (rows, columns), last = matrix.shape, len(vectors) - 1
    # Four vectors share each load. Where that or a run does not fit, some work is done twice.
    for a in range(0, last + 1, 4):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        for first in range(0, columns, LANES):
            at = min(first, columns - LANES)
            ta = tb = tc = td = zeros()
            for row in range(rows):
                run = load(matrix, row, at)
                ta, tb = add_scaled(ta, vectors[a, row], run), add_scaled(tb, vectors[b, row], run)
                tc, td = add_scaled(tc, vectors[c, row], run), add_scaled(td, vectors[d, row], run)
            store(out, a, at, ta)
            store(out, b, at, tb)
            store(out, c, at, tc)
            store(out, d, at, td)
