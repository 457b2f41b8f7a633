"""Vectors of `WIDTH` float32 lanes, for the loops that Numba does not vectorise well by itself.

They have Python's arithmetic, comparisons, `abs`, `min` and `max`, in which a number stands for
every lane. Nothing is reordered, though products and sums may fuse. LLVM lowers them for any CPU.
The functions here exist only inside kernels.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import lower_builtin, models, register_model, type_callable

from torchsal.kernels.cpu.runtime import inline

Lanes = Any
# What it returns takes the arguments of the function that it wraps, less the first.
intrinsic: Callable[[Any], Any] = extending.intrinsic

_FEATURES = vars(config)["CPU_FEATURES"]
#: Two registers of AVX-512 or AVX2, so that one hides the latency of the other.
WIDTH = 32 if "+avx512f" in (get_host_cpu_features() if _FEATURES is None else _FEATURES) else 16

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_FLOATS, _INTS = ir.VectorType(_FLOAT, WIDTH), ir.VectorType(_INT, WIDTH)


class _Vector(types.Type):
    """Numba's type of the lanes, and of the flags that comparing them gives."""


_LANES, _FLAGS = _Vector("lanes"), _Vector("lane flags")


@register_model(_Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        element = _FLOAT if kind == _LANES else ir.IntType(1)
        super().__init__(manager, kind, ir.VectorType(element, WIDTH))


def _broadcast(builder: Any, value: Any) -> Any:
    blank = ir.VectorType(value.type, WIDTH)(ir.Undefined)
    return builder.shuffle_vector(builder.insert_element(blank, value, _INT(0)), blank, _INTS(None))


def _call(builder: Any, name: str, result: Any, *values: Any, **options: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}")
    return builder.call(function, values, **options)


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Give `emit` the builder and the operands, with numbers spread over the lanes."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def widen(value: Any, kind: Any) -> Any:
            if isinstance(kind, _Vector):
                return value
            return _broadcast(builder, context.cast(builder, value, kind, types.float32))

        return emit(builder, *map(widen, values, signature.args))

    return lower


def _unary(function: Any, emit: Callable[..., Any], result: Any = _LANES) -> None:
    type_callable(function)(lambda _: lambda a: result if a == _LANES else None)
    lower_builtin(function, _Vector)(_lowering(emit))


def _binary(function: Any, emit: Callable[..., Any], result: Any = _LANES) -> None:
    type_callable(function)(lambda _: lambda a, b: result if _LANES in (a, b) else None)
    for kinds in (_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector):
        lower_builtin(function, *kinds)(_lowering(emit))


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=["contract"])


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(sign, a, b)


def _choice(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(sign, a, b), a, b)


def _elementwise(name: str) -> Callable[..., Any]:
    return lambda builder, a: _call(builder, f"{name}.v{WIDTH}f32", _FLOATS, a)


for _name, _instruction in ("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv"):
    _binary(getattr(operator, _name), _arithmetic(_instruction))
    _binary(getattr(operator, f"i{_name}"), _arithmetic(_instruction))
for _name, _sign in ("lt", "<"), ("le", "<="), ("eq", "=="), ("ge", ">="), ("gt", ">"):
    _binary(getattr(operator, _name), _comparison(_sign), _FLAGS)
_binary(min, _choice("<"))
_binary(max, _choice(">"))
_unary(abs, _elementwise("fabs"))


def _reduction(name: str, *first: Any) -> Callable[..., Any]:
    name = f"vector.reduce.{name}.v{WIDTH}f32"
    flags = ["reassoc"] if first else ["nnan"]
    return lambda builder, a: _call(builder, name, _FLOAT, *first, a, fastmath=flags)


# Given one argument, these go across the lanes.
_unary(sum, _reduction("fadd", _FLOAT(-0.0)), types.float32)
_unary(min, _reduction("fmin"), types.float32)
_unary(max, _reduction("fmax"), types.float32)


@intrinsic
def spread(_: Any, value: Any) -> Any:
    """A number in every lane."""
    return _LANES(value), _lowering(lambda builder, lanes: lanes)


@intrinsic
def any_set(_: Any, flags: Any) -> Any:
    def emit(builder: Any, a: Any) -> Any:
        return cgutils.is_not_null(builder, builder.bitcast(a, ir.IntType(WIDTH)))

    return types.boolean(flags), _lowering(emit)


@intrinsic
def ordinals(_: Any) -> Any:
    """0, 1, 2 and so on."""
    return _LANES(), lambda *_: _FLOATS(list(map(float, range(WIDTH))))


@intrinsic
def where(_: Any, flags: Any, a: Any, b: Any) -> Any:
    return _LANES(flags, a, b), _lowering(lambda builder, *operands: builder.select(*operands))


@intrinsic
def sqrt(_: Any, lanes: Any) -> Any:
    return _LANES(lanes), _lowering(_elementwise("sqrt"))


@intrinsic
def as_exponent(_: Any, lanes: Any) -> Any:
    """The floats whose sign and exponent are the last nine bits of these."""

    def emit(builder: Any, a: Any) -> Any:
        return builder.bitcast(builder.shl(builder.bitcast(a, _INTS), _INTS([23] * WIDTH)), _FLOATS)

    return _LANES(lanes), _lowering(emit)


def _place(context: Any, builder: Any, kinds: Any, values: Any) -> tuple[Any, Any]:
    """The address of an array's entry, and the flags of the first `count` lanes, if it is given."""
    array = context.make_array(kinds[0])(context, builder, values[0])
    is_tuple = isinstance(kinds[1], types.BaseTuple)
    parts = zip(cgutils.unpack_tuple(builder, values[1]), kinds[1], strict=True) if is_tuple else ()
    index = [context.cast(builder, *x, types.intp) for x in parts or [(values[1], kinds[1])]]
    count, flags = cgutils.intp_t(WIDTH), None
    if isinstance(kinds[-1], types.Integer) and len(kinds) > 2:
        wanted = context.cast(builder, values[-1], kinds[-1], types.intp)
        count = builder.select(builder.icmp_signed("<", wanted, count), wanted, count)
        limits = _broadcast(builder, builder.trunc(count, _INT))
        flags = builder.icmp_signed("<", _INTS(list(range(WIDTH))), limits)
    options = {"boundscheck": context.enable_boundscheck}
    last = builder.add(index[-1], builder.sub(count, cgutils.intp_t(1)))
    cgutils.get_item_pointer(context, builder, kinds[0], array, [*index[:-1], last], **options)
    pointer = cgutils.get_item_pointer(context, builder, kinds[0], array, index, **options)
    return builder.bitcast(pointer, _FLOATS.as_pointer()), flags


def _holds_lanes(array: Any) -> bool:
    return array.dtype == types.float32 and array.layout == "C"


def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    pointer, flags = _place(context, builder, signature.args, values)
    if flags is None:
        return builder.load(pointer, align=4)
    name = f"masked.load.v{WIDTH}f32.p0"
    return _call(builder, name, _FLOATS, pointer, _INT(4), flags, _FLOATS(None))


def _store(context: Any, builder: Any, signature: Any, values: Any) -> None:
    pointer, flags = _place(context, builder, signature.args, values)
    if flags is None:
        builder.store(values[2], pointer, align=4)
        return
    # Some CPUs are slow at a masked store even where it masks nothing.
    with builder.if_else(builder.extract_element(flags, _INT(WIDTH - 1))) as (all_lanes, some):
        with all_lanes:
            builder.store(values[2], pointer, align=4)
        with some:
            name = f"masked.store.v{WIDTH}f32.p0"
            _call(builder, name, ir.VoidType(), values[2], pointer, _INT(4), flags)


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The entries from `array[index]` on, along its last axis."""
    return (_LANES(array, index), _load) if _holds_lanes(array) else None


@intrinsic
def load_first(_: Any, array: Any, index: Any, count: Any) -> Any:
    """As `load`, but only up to `count` > 0 of them, and then zeros."""
    return (_LANES(array, index, count), _load) if _holds_lanes(array) else None


@intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    return (types.none(array, index, _LANES), _store) if _holds_lanes(array) else None


@intrinsic
def store_first(_: Any, array: Any, index: Any, lanes: Any, count: Any) -> Any:
    return (types.none(array, index, _LANES, count), _store) if _holds_lanes(array) else None


@inline
def whole(count: int) -> int:
    """`count`, rounded up to whole vectors."""
    return (count + WIDTH - 1) // WIDTH * WIDTH


@inline
def scratch(rows: int, columns: int) -> np.ndarray:
    """Rows of whole vectors that start on cache lines. Their values are not set."""
    size = rows * whole(columns)
    memory = np.empty(size + 16, np.float32)
    first = -np.int64(memory.ctypes.data) % 64 // 4
    return memory[first : first + size].reshape(rows, whole(columns))
