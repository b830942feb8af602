"""Scalar functions that are written in Python and emitted straight into their compiled caller.

Running such a function on `Value`s writes one LLVM instruction for each operation. Numba has no bytecode to analyse,
so it compiles in milliseconds. No branch can be written, so LLVM can vectorise it, merge the work that two of them
share, and move it out of a loop.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.typing.templates import ConcreteTemplate, infer_global
from numba.extending import lower_builtin

_DOUBLE, _BITS = ir.DoubleType(), ir.IntType(64)
# Numba adds its caller's fast-math flags only to instructions that have none, so rounding tricks survive `reassoc`.
_FLAGS = ("contract",)


def _operator(on_doubles: str, on_bits: str, reflected: bool = False) -> Callable[["Value", Any], "Value"]:
    def apply(self: "Value", other: Any) -> "Value":
        operands = (self.like(other), self.ir) if reflected else (self.ir, self.like(other))
        if self.ir.type == _DOUBLE:
            return Value(self.builder, getattr(self.builder, on_doubles)(*operands, flags=_FLAGS))
        return Value(self.builder, getattr(self.builder, on_bits)(*operands))

    return apply


def _comparison(symbol: str) -> Callable[["Value", Any], "Value"]:
    return lambda self, other: Value(self.builder, self.builder.fcmp_ordered(symbol, self.ir, self.like(other)))


class Value:
    """A double, a flag or 64 bits in the function being compiled. Comparisons are of doubles, and false for NaN."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder, self.ir = builder, value

    __add__, __radd__ = _operator("fadd", "add"), _operator("fadd", "add", reflected=True)
    __sub__, __rsub__ = _operator("fsub", "sub"), _operator("fsub", "sub", reflected=True)
    __mul__, __rmul__ = _operator("fmul", "mul"), _operator("fmul", "mul", reflected=True)
    __truediv__, __rtruediv__ = _operator("fdiv", "udiv"), _operator("fdiv", "udiv", reflected=True)
    __and__, __or__, __xor__ = _operator("", "and_"), _operator("", "or_"), _operator("", "xor")
    __lshift__, __rshift__ = _operator("", "shl"), _operator("", "lshr")
    __lt__, __le__, __gt__, __ge__ = _comparison("<"), _comparison("<="), _comparison(">"), _comparison(">=")
    equals = _comparison("==")

    def __neg__(self) -> "Value":
        return Value(self.builder, self.builder.fneg(self.ir))

    def __invert__(self) -> "Value":
        return Value(self.builder, self.builder.not_(self.ir))

    def __abs__(self) -> "Value":
        return self.intrinsic("fabs")

    def __bool__(self) -> bool:
        raise TypeError("A traced function cannot branch on a value: use select.")

    def like(self, other: Any) -> ir.Value:
        """The IR of another operand; a Python number takes this one's type."""
        return other.ir if isinstance(other, Value) else ir.Constant(self.ir.type, other)

    def constant(self, number: float) -> "Value":
        """A number of this one's type."""
        return Value(self.builder, self.like(number))

    def reinterpreted(self) -> "Value":
        """A double's bits, or the double that these bits spell."""
        return Value(self.builder, self.builder.bitcast(self.ir, _BITS if self.ir.type == _DOUBLE else _DOUBLE))

    def bit(self, position: int) -> "Value":
        """Whether one of 64 bits is set."""
        return Value(self.builder, self.builder.icmp_signed("<", (self << 63 - position).ir, self.like(0)))

    def intrinsic(self, name: str, *others: Any) -> "Value":
        """One of LLVM's functions of doubles."""
        operands = [self.ir, *map(self.like, others)]
        signature = ir.FunctionType(_DOUBLE, [_DOUBLE] * len(operands))
        function = self.builder.module.declare_intrinsic(f"llvm.{name}", [_DOUBLE], signature)
        return Value(self.builder, self.builder.call(function, operands))


def traced(function: Callable[..., Value]) -> Any:
    """Let compiled code call a function of `Value`s with numbers (and a flag, as `condition`). It returns a double."""
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    kinds = [types.boolean if name == "condition" else types.float64 for name in names]

    class Typing(ConcreteTemplate):
        key, cases = function, (types.float64(*kinds),)

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Sequence[ir.Value]) -> ir.Value:
        return function(*(Value(builder, argument) for argument in arguments)).ir

    infer_global(function, types.Function(Typing))
    lower_builtin(function, *kinds)(lower)
    vars(function)["py_func"] = function  # how jit.fingerprint finds the modules that a caller depends on
    return function


@traced
def select(condition: Value, chosen: Value | float, otherwise: Value | float) -> Value:
    """`chosen` if the condition holds. Both are computed, and a NaN in the other does no harm."""
    first, second = (x.ir if isinstance(x, Value) else _DOUBLE(float(x)) for x in (chosen, otherwise))
    return Value(condition.builder, condition.builder.select(condition.ir, first, second))


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """From the constant term up. Long ones are split into even and odd powers, whose chains run side by side."""
    if len(coefficients) > 6:
        square = x * x
        return polynomial(square, coefficients[::2]) + x * polynomial(square, coefficients[1::2])
    total: Any = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = x * total + coefficient
    return total
