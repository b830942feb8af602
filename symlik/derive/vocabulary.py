"""The functions that a declaration may use."""

from collections.abc import Callable
from typing import Any

import sympy
from sympy import Piecewise, gamma
from sympy.functions.elementary.piecewise import ExprCondPair
from sympy.logic.boolalg import Boolean

from symlik import limits
from symlik.errors import DeclarationError

_CIRCULAR = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
_NAMES = ("exp", "log", "Abs", *_CIRCULAR, *(f"a{name}" for name in _CIRCULAR))
_NAMES += ("gamma", "loggamma", "factorial", "binomial", "beta", "erf", "erfc", "erfinv", "erfcinv", "besseli")
_ALLOWED = (sympy.Add, sympy.Mul, sympy.Pow, Piecewise, ExprCondPair, Boolean, *(getattr(sympy, n) for n in _NAMES))
_CONSTANTS = (sympy.Rational, sympy.NumberSymbol)

RECIPROCALS: dict[type, Callable[..., sympy.Expr]] = {
    sympy.cot: lambda x: sympy.cos(x) / sympy.sin(x),
    sympy.sec: lambda x: 1 / sympy.cos(x),
    sympy.csc: lambda x: 1 / sympy.sin(x),
    sympy.coth: lambda x: 1 / sympy.tanh(x),
    sympy.sech: lambda x: 1 / sympy.cosh(x),
    sympy.csch: lambda x: 1 / sympy.sinh(x),
    sympy.acot: lambda x: sympy.atan(1 / x),
    sympy.asec: lambda x: sympy.acos(1 / x),
    sympy.acsc: lambda x: sympy.asin(1 / x),
    sympy.acoth: lambda x: sympy.atanh(1 / x),
    sympy.asech: lambda x: sympy.acosh(1 / x),
    sympy.acsch: lambda x: sympy.asinh(1 / x),
}
# Functions that are spelled out in the others, so that no later stage need know them.
_SPELLED: dict[type, Callable[..., sympy.Expr]] = {
    **RECIPROCALS,
    sympy.erf2: lambda x, y: sympy.erf(y) - sympy.erf(x),
    sympy.RisingFactorial: lambda x, k: gamma(x + k) / gamma(x),
    sympy.FallingFactorial: lambda x, k: gamma(x + 1) / gamma(x - k + 1),
    sympy.KroneckerDelta: lambda a, b: Piecewise((1, sympy.Eq(a, b)), (0, True)),
    sympy.sign: lambda x: Piecewise((-1, x < 0), (1, True)),
    sympy.Heaviside: lambda x, at_zero: Piecewise((0, x <= 0 if at_zero == 0 else x < 0), (1, True)),
    sympy.Max: lambda *values: sympy.Max(*values).rewrite(Piecewise),
    sympy.Min: lambda *values: sympy.Min(*values).rewrite(Piecewise),
    sympy.beta: lambda a, b=None: sympy.beta(a, a if b is None else b),
}


def in_vocabulary(expr: Any, what: str) -> Any:
    """The expression in the functions that can be compiled, or a refusal that opens with `what`."""
    if expr.is_Symbol or isinstance(expr, _CONSTANTS):
        return expr
    if isinstance(expr, sympy.Expr) and not expr.args:
        raise DeclarationError(f"{what} holds {expr}, which is not a finite real number.")
    if isinstance(expr, sympy.Sum):
        return in_vocabulary(_written_out(expr, what), what)
    if isinstance(expr, sympy.besseli) and expr.order not in (0, 1):
        raise DeclarationError(f"{what} uses besseli of order {expr.order}; only orders 0 and 1 can be compiled.")
    if type(expr) not in _SPELLED and (not isinstance(expr, _ALLOWED) or isinstance(expr, sympy.Contains)):
        raise DeclarationError(
            f"{what} uses {type(expr).__name__}, which cannot be compiled. It may use elementary, hyperbolic and "
            "inverse functions, Abs, Piecewise, gamma, factorial, binomial, beta, erf, erfc and besseli."
        )
    args = tuple(in_vocabulary(arg, what) for arg in expr.args)
    if type(expr) in _SPELLED:
        return _SPELLED[type(expr)](*args)
    if isinstance(expr, Piecewise) and args[-1].cond is not sympy.true:
        return Piecewise(*args, (0, True))
    return expr if args == expr.args else expr.func(*args)


def _written_out(series: sympy.Sum, what: str) -> sympy.Expr:
    *inner, (index, first, last) = series.limits
    nested = inner or series.function.has(sympy.Sum)
    if nested or not (first.is_Integer and last.is_Integer and 0 <= last - first < limits.SUM_TERMS):
        raise DeclarationError(
            f"{what} has a Sum from {first} to {last}, which cannot be compiled. A Sum has one index, whole numbers "
            f"for limits, and up to {limits.SUM_TERMS} terms. A series that converges within so many can be cut short."
        )
    return sympy.Add(*(series.function.xreplace({index: sympy.Integer(j)}) for j in range(first, last + 1)))
