"""What values an expression can take, by interval arithmetic on the domains of its symbols."""

import math
from collections.abc import Callable, Mapping
from math import inf
from typing import NamedTuple

import sympy as sp
from sympy import Expr, Mul, S

from symlik.declare.domains import Interval
from symlik.derive.special_functions import BesselRatio
from symlik.derive.stable_functions import Expm1, Log1p, Primitive

Bounds = tuple[float, float]
_LINE: Bounds = (-inf, inf)


def _exp(x: float) -> float:
    return math.exp(x) if x < 700 else inf


def _log(x: float) -> float:
    return math.log(x) if x > 0 else -inf


_INCREASING: dict[type, Callable[[float], float]] = {
    sp.exp: _exp,
    sp.log: _log,
    Expm1: lambda x: _exp(x) - 1,
    Log1p: lambda x: _log(1 + x),
    sp.sinh: lambda x: (_exp(x) - _exp(-x)) / 2,
    sp.asinh: math.asinh,
    sp.tanh: math.tanh,
    sp.atan: math.atan,
    sp.erf: math.erf,
    BesselRatio: lambda x: (x > 0) - (x < 0),
}
_FIXED: dict[type, Bounds] = {sp.sin: (-1, 1), sp.cos: (-1, 1), sp.cosh: (1, inf), sp.erfc: (0, 2), sp.Abs: (0, inf)}
GAMMA_KINDS = (sp.gamma, sp.factorial, sp.binomial, sp.beta)


class Factor(NamedTuple):
    """(sign * base)**exponent, where sign * base is not negative."""

    sign: int
    base: Expr
    exponent: Expr


class Ranges:
    """Bounds on expressions, given bounds on symbols and on some other expressions.

    >>> p = sp.Symbol("p")
    >>> Ranges.of({p: Interval(0, 1)}).sign(sp.log(1 - p))
    -1
    """

    def __init__(self, facts: Mapping[Expr, Bounds]) -> None:
        self._facts = dict(facts)
        self._found = dict(facts)

    @classmethod
    def of(cls, domains: Mapping[sp.Symbol, Interval]) -> "Ranges":
        return cls({symbol: (domain.low, domain.high) for symbol, domain in domains.items()})

    def given(self, condition: sp.Basic) -> "Ranges":
        """The ranges where a condition holds."""
        parts = condition.args if isinstance(condition, sp.And) else (condition,)
        gaps = [part.gts - part.lts for part in parts if isinstance(part, (sp.Ge, sp.Gt, sp.Le, sp.Lt))]
        facts = {gap: (max(0, self.bounds(gap)[0]), self.bounds(gap)[1]) for gap in gaps}
        return Ranges(self._facts | facts) if facts else self

    def sign(self, expr: Expr) -> int:
        """1 if it is never negative, -1 if it is never positive, and 0 if that is not known."""
        low, high = self.bounds(expr)
        return 1 if low >= 0 else -1 if high <= 0 else 0

    def bounds(self, expr: Expr) -> Bounds:
        if expr not in self._found:
            low, high = self._bounds(expr)
            self._found[expr] = (-inf if math.isnan(low) else low, inf if math.isnan(high) else high)
        return self._found[expr]

    def _bounds(self, expr: Expr) -> Bounds:
        if expr.is_number:
            return (float(expr),) * 2 if expr.is_extended_real else _LINE
        if expr.is_Symbol:
            return (0, inf) if expr.is_nonnegative else _LINE
        if expr.is_Add:
            return self._sum(expr)
        if expr.is_Mul:
            product: Bounds = (1, 1)
            for factor in expr.args:
                product = _product(product, self.bounds(factor))
            return product
        if expr.is_Pow:
            return self._power(*expr.args)
        if isinstance(expr, sp.Piecewise):
            pieces = [self.given(condition).bounds(value) for value, condition in expr.args]
            return min(low for low, _ in pieces), max(high for _, high in pieces)
        if expr.func in _INCREASING:
            low, high = map(_INCREASING[expr.func], self.bounds(expr.args[0]))
            return low, high
        if isinstance(expr, (*GAMMA_KINDS, sp.besseli)) and all(self.sign(x) == 1 for x in expr.args):
            return 0, inf
        return expr.bounds if isinstance(expr, Primitive) else _FIXED.get(expr.func, _LINE)

    def _sum(self, expr: Expr) -> Bounds:
        parts = [self.bounds(term) for term in expr.args]
        low, high = sum(part[0] for part in parts), sum(part[1] for part in parts)
        for fact, (least, _) in self._facts.items():
            if fact.is_Add and len(sp.Add.make_args(expr - fact)) < len(expr.args):
                low = max(low, least + self.bounds(expr - fact)[0])
        return low, high

    def _power(self, base: Expr, exponent: Expr) -> Bounds:
        low, high = self.bounds(base)
        if exponent.is_Integer and low < 0:
            if high > 0:
                return (0, inf) if exponent.is_even else _LINE
            return (0, inf) if exponent.is_even else (-inf, 0)
        least, most = _product((_log(low), _log(high)), self.bounds(exponent))
        return _exp(least), _exp(most)

    def factors(self, expr: Expr) -> tuple[list[Factor], Expr]:
        """A product that is not negative, as factors whose logarithms exist and a rest that cannot be split.

        A gamma function stands for its magnitude.
        """
        found, unknown, sign, magnitudes = [], [], 1, False
        for factor in Mul.make_args(expr):
            base, exponent = factor.args if factor.is_Pow else (factor, S.One)
            own = self.sign(base) if exponent.is_Integer else 1
            if own == 0 and isinstance(base, GAMMA_KINDS):
                own, magnitudes = 1, True
            if own == 0 and exponent.is_even:
                own, base = 1, sp.Abs(base)
            if own == 0:
                unknown.append((base, exponent))
            else:
                found.append(Factor(own, base, exponent))
                sign *= own if exponent.is_odd else 1
        if len(unknown) == 1 and not (magnitudes and sign < 0):
            return [*found, Factor(sign, *unknown[0])], S.One
        rest = Mul(*(base**exponent for base, exponent in unknown))
        return found, sp.Abs(rest) if magnitudes else sign * rest

    def vanishes(self, expr: Expr) -> bool:
        """Whether an expression is identically 0, judged in 30 digits at two points of no special meaning."""
        symbols = sorted(expr.free_symbols, key=str)
        for seed in (0.618, 0.414):
            point = {}
            for index, symbol in enumerate(symbols, 1):
                low, high = self.bounds(symbol)
                low = low if low > -inf else min(high, 1) - 2
                point[symbol] = sp.Float(low + (min(high, low + 2) - low) * (0.1 + 0.8 * (index * seed % 1)), 30)
            size = abs(expr.xreplace(point).evalf(30))
            if not (size.is_Number and size.is_finite and size < 1e-20):
                return False
        return True


def _product(first: Bounds, second: Bounds) -> Bounds:
    corners = [a * b if a and b else 0 for a in first for b in second]
    return min(corners), max(corners)
