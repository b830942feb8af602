"""A generated kernel's loop, emitted on vectors several registers wide.

A row's exp and log form one long chain, in which each instruction waits for the last. LLVM's vectoriser runs one such
chain at a time; with several side by side the processor is kept busy. The kernel is run once on traced values, which
writes its instructions: so it always vectorises, and Numba has no bytecode to analyse.
"""

from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from symlik.numerics.lanes import LANES
from symlik.numerics.tracing import DOUBLE, Value

# The most vector instructions in a loop: beyond it, more chains only cost registers and compile time.
_BUDGET = 1600
_FREE = (ir.CastInstr, ir.InsertElement, ir.ShuffleVector)
_INDEX = ir.IntType(64)


def widened(kernel: FunctionType) -> Callable[[int, int], None]:
    """A function for Numba to compile, which does what `kernel(address, size)` does, up to a whole step."""

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        length = _length(kernel)
        chains = next((count for count in (4, 2) if count * length <= _BUDGET), 1)
        _Loop(builder, arguments[0], chains * LANES).trace(kernel, arguments[1])

    @intrinsic
    def run(typing: Any, address: Any, size: Any) -> Any:
        return types.void(types.int64, types.int64), lower

    def function(address: int, size: int) -> None:
        run(address, size)

    function.__module__, function.__name__ = kernel.__module__, kernel.__name__
    return function


def _length(kernel: FunctionType) -> int:
    """How many instructions depend on the row."""
    draft = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), [_INDEX] * 2), "draft")
    _Loop(ir.IRBuilder(draft.append_basic_block()), draft.args[0], 2).trace(kernel, draft.args[1])
    steps = (step for block in draft.blocks for step in block.instructions)
    return sum(isinstance(step.type, ir.VectorType) and not isinstance(step, _FREE) for step in steps)


class _Loop:
    """Stands in for a kernel's block and its `range`, taking `width` places at a time."""

    def __init__(self, builder: ir.IRBuilder, address: ir.Value, width: int) -> None:
        self._builder, self._width = builder, width
        self._block = builder.inttoptr(address, DOUBLE.as_pointer())

    def trace(self, kernel: FunctionType, size: ir.Value) -> None:
        called = (name for name in kernel.__code__.co_names if hasattr(kernel.__globals__.get(name), "py_func"))
        names: dict[str, Any] = {name: self._on_values(kernel.__globals__[name]) for name in called}
        names |= {"doubles": lambda address: self, "range": self._range}
        FunctionType(kernel.__code__, kernel.__globals__ | names)(None, size)

    def _value(self, x: Value | float) -> Value:
        if isinstance(x, Value):
            return x
        return Value(self._builder, ir.IntType(1)(x) if isinstance(x, bool) else DOUBLE(float(x)))

    def _on_values(self, function: Callable[..., Value]) -> Callable[..., Value]:
        return lambda *arguments: function(*map(self._value, arguments))

    def _range(self, size: ir.Value) -> Iterator[Value]:
        builder, before = self._builder, self._builder.block
        body, after = builder.append_basic_block(), builder.append_basic_block()
        builder.cbranch(builder.icmp_signed(">", size, _INDEX(0)), body, after)
        builder.position_at_end(body)
        place = builder.phi(_INDEX)
        yield Value(builder, place)
        following = builder.add(place, _INDEX(self._width))
        place.add_incoming(_INDEX(0), before)
        place.add_incoming(following, body)
        builder.cbranch(builder.icmp_signed("<", following, size), body, after)
        builder.position_at_end(after)

    def _pointer(self, place: Value) -> ir.Value:
        kind = ir.VectorType(DOUBLE, self._width)
        return self._builder.bitcast(self._builder.gep(self._block, [place.ir]), kind.as_pointer())

    def __getitem__(self, place: Value | int) -> Value:
        pointer = self._pointer(place) if isinstance(place, Value) else self._builder.gep(self._block, [_INDEX(place)])
        return Value(self._builder, self._builder.load(pointer, align=8))

    def __setitem__(self, place: Value, value: Value | float) -> None:
        self._builder.store(self._value(value).widened(self._width), self._pointer(place), align=8)
