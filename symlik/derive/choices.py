"""Choices between values that SymPy leaves exactly as written, as it does not leave Piecewise or Abs."""

import sympy


class IfGreater(sympy.Function):
    """IfGreater(a, b, then, otherwise) is `then` where a > b."""

    nargs = 4
    is_number = False  # even between numbers, since SymPy cannot evaluate it


class Magnitude(sympy.Function):
    """The absolute value."""

    nargs = 1
    is_number = False


def clipped(value: sympy.Expr, low: sympy.Expr, high: sympy.Expr) -> sympy.Expr:
    """The value, kept between two ends. NaN stays NaN."""
    return IfGreater(value, high, high, IfGreater(low, value, low, value))
