"""Functions of doubles that are written in Python and emitted straight into their compiled caller.

Running such a function on `Value`s writes one LLVM instruction for each operation. Numba has no bytecode to analyse,
so it compiles in milliseconds. No branch can be written, so it works on vectors too, and LLVM can merge the work that
two of them share, and move it out of a loop.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.core.typing.templates import ConcreteTemplate, infer_global
from numba.extending import lower_builtin

DOUBLE, _BITS, _INDEX = ir.DoubleType(), ir.IntType(64), ir.IntType(32)
# Numba adds its caller's fast-math flags only to instructions that have none, so rounding tricks survive `reassoc`.
_FLAGS = ("contract",)


def _operator(on_doubles: str, on_bits: str, reflected: bool = False) -> Callable[["Value", Any], "Value"]:
    def apply(self: "Value", other: Any) -> "Value":
        operands = self.matched(other)[:: -1 if reflected else 1]
        if self.element == DOUBLE:
            return Value(self.builder, getattr(self.builder, on_doubles)(*operands, flags=_FLAGS))
        return Value(self.builder, getattr(self.builder, on_bits)(*operands))

    return apply


def _comparison(symbol: str) -> Callable[["Value", Any], Any]:
    compare = ir.IRBuilder.fcmp_unordered if symbol == "!=" else ir.IRBuilder.fcmp_ordered
    return lambda self, other: Value(self.builder, compare(self.builder, symbol, *self.matched(other)))


class Value:
    """A double, a flag or 64 bits in the function being compiled, or a vector of them. Only doubles compare."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder, self.ir = builder, value
        vector = isinstance(value.type, ir.VectorType)
        self.element = value.type.element if vector else value.type
        self.width: int = value.type.count if vector else 1

    __add__, __radd__ = _operator("fadd", "add"), _operator("fadd", "add", reflected=True)
    __sub__, __rsub__ = _operator("fsub", "sub"), _operator("fsub", "sub", reflected=True)
    __mul__, __rmul__ = _operator("fmul", "mul"), _operator("fmul", "mul", reflected=True)
    __truediv__, __rtruediv__ = _operator("fdiv", "udiv"), _operator("fdiv", "udiv", reflected=True)
    __and__ = __rand__ = _operator("", "and_")
    __or__ = __ror__ = _operator("", "or_")
    __xor__ = __rxor__ = _operator("", "xor")
    __lshift__, __rshift__ = _operator("", "shl"), _operator("", "lshr")
    __lt__, __le__, __gt__, __ge__ = _comparison("<"), _comparison("<="), _comparison(">"), _comparison(">=")
    __eq__, __ne__ = _comparison("=="), _comparison("!=")

    def __neg__(self) -> "Value":
        return Value(self.builder, self.builder.fneg(self.ir))

    def __abs__(self) -> "Value":
        return self.intrinsic("fabs")

    def __bool__(self) -> bool:
        raise TypeError("A traced function cannot branch on a value: use select.")

    def constant(self, number: float) -> "Value":
        """A number of this one's kind."""
        return Value(self.builder, self.element(number))

    def widened(self, width: int) -> ir.Value:
        """Its IR, repeated in every lane if it is a scalar."""
        if self.width == width:
            return self.ir
        kind = ir.VectorType(self.element, width)
        if isinstance(self.ir, ir.Constant):
            return kind([self.ir] * width)
        first = self.builder.insert_element(kind(None), self.ir, _INDEX(0))
        return self.builder.shuffle_vector(first, first, ir.VectorType(_INDEX, width)(None))

    def matched(self, *others: Any) -> list[ir.Value]:
        """The IR of this and other operands, at one width."""
        operands = [self, *(other if isinstance(other, Value) else self.constant(other) for other in others)]
        return [operand.widened(max(each.width for each in operands)) for operand in operands]

    def reinterpreted(self) -> "Value":
        """A double's bits, or the double that these bits spell."""
        element = _BITS if self.element == DOUBLE else DOUBLE
        kind = element if self.width == 1 else ir.VectorType(element, self.width)
        return Value(self.builder, self.builder.bitcast(self.ir, kind))

    def bit(self, position: int) -> "Value":
        """Whether one of 64 bits is set."""
        return Value(self.builder, self.builder.icmp_signed("<", *(self << 63 - position).matched(0)))

    def intrinsic(self, name: str, *others: Any) -> "Value":
        """One of LLVM's functions of doubles."""
        operands = self.matched(*others)
        kind = operands[0].type
        full_name = f"llvm.{name}.f64" if kind == DOUBLE else f"llvm.{name}.v{kind.count}f64"
        function = get_or_insert_function(self.builder.module, ir.FunctionType(kind, [kind] * len(operands)), full_name)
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
    builder = condition.builder
    values = [x if isinstance(x, Value) else Value(builder, DOUBLE(float(x))) for x in (condition, chosen, otherwise)]
    width = max(value.width for value in values)
    return Value(builder, builder.select(*(value.widened(width) for value in values)))


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """From the constant term up. Long ones are split into even and odd powers, whose chains run side by side."""
    if len(coefficients) > 6:
        square = x * x
        return polynomial(square, coefficients[::2]) + x * polynomial(square, coefficients[1::2])
    total: Any = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = x * total + coefficient
    return total
