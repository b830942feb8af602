"""Explicit SIMD vectors of doubles, for the few loops whose register use decides the speed of a fit.

They also compile much faster than loops left to LLVM's vectoriser. All addresses are in bytes.
"""

from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, register_model

from symlik.numerics.jit import inlined
from symlik.numerics.memory import doubles

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 8 if "+avx512f" in _FEATURES else 4 if "+avx" in _FEATURES else 2
STEP = 8 * LANES

_INDEX = ir.IntType(32)
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _Vector(types.Type):
    pass


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Any) -> None:
        super().__init__(manager, vector, _VECTOR)


_vector = _Vector("lanes")


def _shuffle(builder: Any, left: Any, right: Any, order: Any) -> Any:
    return builder.shuffle_vector(left, right, ir.Constant(ir.VectorType(_INDEX, len(order)), list(order)))


@intrinsic
def load(typing: Any, address: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(builder.inttoptr(args[0], _VECTOR.as_pointer()), align=8)

    return _vector(types.int64), lower


@intrinsic
def store(typing: Any, address: Any, vector: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[1], builder.inttoptr(args[0], _VECTOR.as_pointer()), align=8)

    return types.void(types.int64, _vector), lower


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), args[0], _INDEX(0))
        return _shuffle(builder, first, first, [0] * LANES)

    return _vector(types.float64), lower


def _lanewise(operation: Any) -> Any:
    def define(typing: Any, left: Any, right: Any) -> Any:
        return _vector(_vector, _vector), lambda context, builder, signature, args: operation(builder, *args)

    return intrinsic(define)


plus = _lanewise(ir.IRBuilder.fadd)
times = _lanewise(ir.IRBuilder.fmul)
lesser = _lanewise(lambda builder, x, y: builder.select(builder.fcmp_ordered("<", x, y), x, y))
is_below = _lanewise(lambda builder, x, y: builder.select(builder.fcmp_ordered("<", x, y), _VECTOR(1.0), _VECTOR(0.0)))
greater = _lanewise(lambda builder, x, y: builder.select(builder.fcmp_ordered(">", x, y), x, y))


@intrinsic
def fma(typing: Any, left: Any, right: Any, addend: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{LANES}f64"), args)

    return _vector(_vector, _vector, _vector), lower


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value, half = args[0], LANES // 2
        while half:
            low, high = (_shuffle(builder, value, value, range(start, start + half)) for start in (0, half))
            value, half = builder.fadd(low, high), half // 2
        return builder.extract_element(value, _INDEX(0))

    return types.float64(_vector), lower


@intrinsic
def transpose4(typing: Any, source: Any, source_stride: Any, target: Any, target_stride: Any) -> Any:
    """Transpose a 4 by 4 tile."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def row(base: Any, stride: Any, index: int) -> Any:
            address = builder.add(base, builder.mul(stride, stride.type(index)))
            return builder.inttoptr(address, ir.VectorType(ir.DoubleType(), 4).as_pointer())

        a, b, c, d = (builder.load(row(args[0], args[1], i), align=8) for i in range(4))
        for i in range(4):
            pairs = [i % 2, 4 + i % 2, 2 + i % 2, 6 + i % 2]
            halves = [0, 1, 4, 5] if i < 2 else [2, 3, 6, 7]
            column = _shuffle(builder, _shuffle(builder, a, b, pairs), _shuffle(builder, c, d, pairs), halves)
            builder.store(column, row(args[2], args[3], i), align=8)

    return types.void(types.int64, types.int64, types.int64, types.int64), lower


@intrinsic
def copy(typing: Any, source: Any, target: Any, count: Any) -> Any:
    """Copy `count` doubles."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        source, target = (builder.inttoptr(address, cgutils.voidptr_t) for address in args[:2])
        cgutils.raw_memcpy(builder, target, source, args[2], 8)

    return types.void(types.int64, types.int64, types.int64), lower


@intrinsic
def clear(typing: Any, target: Any, count: Any) -> Any:
    """Set `count` doubles to zero."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        size = builder.mul(args[1], args[1].type(8))
        cgutils.memset(builder, builder.inttoptr(args[0], cgutils.voidptr_t), size, 0)

    return types.void(types.int64, types.int64), lower


@inlined(forceinline=False)
def dot(left: int, right: int, count: int) -> float:
    """The inner product of two runs of doubles, of any length."""
    even = odd = splat(0.0)
    at = 0
    while at + 2 * STEP <= 8 * count:
        even = fma(load(left + at), load(right + at), even)
        odd = fma(load(left + at + STEP), load(right + at + STEP), odd)
        at += 2 * STEP
    result = total(plus(even, odd))
    while at < 8 * count:
        result += doubles(left + at)[0] * doubles(right + at)[0]
        at += 8
    return result
