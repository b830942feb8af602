"""Expressions as numbers, without generating code: the derivation tests its guesses this way."""

import functools
import math
import operator
import zlib
from collections.abc import Callable, Mapping
from statistics import NormalDist
from typing import Any

import mpmath
import numpy as np
import sympy

Point = Mapping[sympy.Symbol, Any]

_DIGITS = 50
_NEGLIGIBLE = 1e-15
_RELATIONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_NUMPY = {"Abs": np.abs, "Max": np.maximum, "Min": np.minimum, "Not": np.logical_not} | {
    name: getattr(np, name)
    for stem in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
    for name in (stem, f"a{stem}", "exp", "log", "sign", "atan2")
}
_MATH: dict[str, Callable[..., float]] = {
    "loggamma": math.lgamma,
    "gamma": math.gamma,
    "factorial": lambda n: math.gamma(n + 1),
    "erf": math.erf,
    "erfc": math.erfc,
    "erfcinv": lambda p: -NormalDist().inv_cdf(p / 2) / math.sqrt(2),
}


def evaluate(expr: sympy.Basic, point: Point) -> Any:
    """The value in float64, broadcast over the point's arrays; NaN where it is not a real number.

    >>> x = sympy.Symbol("x")
    >>> evaluate(sympy.sqrt(x), {x: np.array([4.0, -1.0])}).tolist()
    [2.0, nan]
    """
    values: dict[sympy.Basic, Any] = {symbol: np.asarray(value, dtype=float) for symbol, value in point.items()}

    def walk(node: sympy.Basic) -> Any:
        if node not in values:
            values[node] = _apply(node, walk)
        return values[node]

    with np.errstate(all="ignore"):
        return walk(expr)


def _apply(node: Any, walk: Callable[[sympy.Basic], Any]) -> Any:
    if isinstance(node, sympy.logic.boolalg.BooleanAtom):
        return np.bool_(bool(node))
    if not node.args:
        return np.float64(node if node.is_extended_real else math.nan)
    if isinstance(node, sympy.Piecewise):
        value: Any = np.float64(math.nan)
        for branch, condition in reversed(node.args):
            value = np.where(walk(condition), walk(branch), value)
        return value
    if isinstance(node, sympy.log) and node.args[0].is_Rational:  # of a factorial, say, which float64 cannot hold
        return np.float64(node.evalf() if node.args[0] > 0 else math.nan)
    if node.is_Add and (tail := _with_erfc(node, walk)) is not None:
        return tail
    args, name = [walk(arg) for arg in node.args], type(node).__name__
    if node.is_Pow:
        return np.power(*args)
    if node.is_Relational:
        return _RELATIONS[node.rel_op](*args)
    if name == "ITE":
        return np.where(*args)
    folds = {"Add": np.add, "Mul": np.multiply, "And": np.logical_and, "Or": np.logical_or}
    if name in folds or name in ("Max", "Min"):
        return functools.reduce((folds | _NUMPY)[name], args)
    if name in _NUMPY:
        return _NUMPY[name](*args)
    if name == "besseli" and node.args[0] == 0:
        return np.i0(args[1])
    return _elementwise(type(node), *args)


def _with_erfc(total: sympy.Expr, walk: Callable[[sympy.Basic], Any]) -> Any:
    """A sum that holds 1 - erf(x), 1 + erf(x) or 2 - erfc(x), with that normal tail's digits kept. Else None."""
    for term in total.args:
        for call in (factor for factor in sympy.Mul.make_args(term) if isinstance(factor, sympy.erf | sympy.erfc)):
            weight = term / call
            # call + offset = sign * erfc(side * x)
            for offset, sign, side in ((1, 1, -1), (-1, -1, 1)) if isinstance(call, sympy.erf) else ((-2, -1, -1),):
                if weight * offset in total.args:
                    tail = _elementwise(sympy.erfc, side * walk(call.args[0]))
                    return sign * walk(weight) * tail + walk(total - term - weight * offset)
    return None


def _elementwise(function: type, *args: Any) -> Any:
    return np.vectorize(functools.partial(_scalar, function), otypes=[float])(*args)


def _scalar(function: type, *args: float) -> float:
    name = function.__name__
    if not all(map(math.isfinite, args)):
        return math.nan
    try:
        if name in _MATH:
            return _MATH[name](*args)
        if hasattr(mpmath, name):
            order = (int(args[0]), *args[1:]) if name == "polygamma" else args
            return float(getattr(mpmath.fp if name == "polygamma" else mpmath, name)(*order))
        return float(function(*(sympy.Float(each, _DIGITS) for each in args)))
    except (ArithmeticError, NotImplementedError, TypeError, ValueError):
        return math.nan


def vanishes(expr: sympy.Expr) -> bool:
    """Whether the expression is identically zero, judged by its value at one generic point.

    >>> x = sympy.Symbol("x")
    >>> vanishes(1 / (1 + x) + x / (1 + x) - 1)
    True
    """
    if expr.is_Atom:
        return bool(expr == 0)
    if expr.is_Mul:
        return any(map(vanishes, expr.args))
    if not expr.is_Add:
        return False
    with mpmath.workdps(_DIGITS):
        addends = [_precise(addend) for addend in expr.args]
        return bool(abs(sum(addends)) <= sum(map(abs, addends)) * mpmath.mpf(10) ** (20 - _DIGITS))


@functools.lru_cache(maxsize=4096)
def _precise(node: Any) -> Any:
    """NaN for a function that is out in a tail: its value is lost in a sum here, but need not be elsewhere."""
    value = _computed(node)
    if node.is_Function or (node.is_Pow and not node.exp.is_Number):
        saturated = isinstance(node, sympy.erf | sympy.tanh) and 1 - abs(value) < _NEGLIGIBLE
        if saturated or 0 < abs(value) < _NEGLIGIBLE or abs(value) * _NEGLIGIBLE > 1:
            return mpmath.nan
    return value


def _computed(node: Any) -> Any:
    if node.is_Symbol:
        return mpmath.mpf(0.3 + 0.5 * zlib.crc32(node.name.encode()) / 2**32)
    if node.is_Rational:
        return mpmath.mpf(node.p) / node.q
    if node.is_Add or node.is_Mul or node.is_Pow:
        fold = operator.add if node.is_Add else operator.mul if node.is_Mul else operator.pow
        try:
            return functools.reduce(fold, map(_precise, node.args))
        except ZeroDivisionError:
            return mpmath.nan
    try:
        if isinstance(node, (sympy.exp, sympy.log, sympy.gamma)):
            return getattr(mpmath, type(node).__name__)(_precise(node.args[0]))
        numbers = {symbol: sympy.Float(_precise(symbol), _DIGITS) for symbol in node.free_symbols}
        return mpmath.mpmathify(node.xreplace(numbers).evalf(_DIGITS))
    except (ArithmeticError, TypeError, ValueError):
        return mpmath.nan
