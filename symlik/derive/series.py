"""Functions of y, rewritten in a standard variable as sums of u**p * v**q * log(u)**m * log(v)**n.

For a gamma variable t, u is t and v is exp(t). For a beta prime one, u is t and v is 1 + t. For a normal one, v is
exp(t) and there is no u.
"""

import math
from enum import Enum
from typing import NamedTuple

import sympy
from sympy import S
from sympy.functions.elementary.hyperbolic import HyperbolicFunction

from symlik.derive.atoms import NotClosed, combined, expanded
from symlik.derive.evaluation import vanishes
from symlik.derive.peeling import power

T = sympy.Symbol("[t]", positive=True)
Z = sympy.Symbol("[z]", real=True)
_HIGHEST_POWER = 8


class Law(Enum):
    """The distribution of a standard variable."""

    GAMMA = "gamma"
    BETA_PRIME = "beta prime"
    NORMAL = "normal"


class Monomial(NamedTuple):
    """u**p * v**q * log(u)**m * log(v)**n."""

    p: sympy.Expr = S.Zero
    q: sympy.Expr = S.Zero
    m: int = 0
    n: int = 0


Series = dict[Monomial, sympy.Expr]
ONE, U, LOG_U, LOG_V = Monomial(), Monomial(p=S.One), Monomial(m=1), Monomial(n=1)


class Rewriter:
    """Rewrites expressions as series, given y as `inverse`: an expression in T, or in Z for the normal law."""

    def __init__(self, law: Law, y: sympy.Symbol, inverse: sympy.Expr) -> None:
        self._law, self._y = law, y
        self._log_v = U if law is Law.GAMMA else LOG_V
        self._done: dict[sympy.Expr, Series] = {T: {U: S.One}, Z: {LOG_V: S.One}}
        self._done[y] = self(inverse)

    def __call__(self, expr: sympy.Expr) -> Series:
        if expr not in self._done:
            self._done[expr] = self._rewrite(expr)
        return self._done[expr]

    def log(self, series: Series) -> Series:
        """The log of a series that is a single power."""
        key, c = _single(series)
        return combined((_log(c), {ONE: S.One}), (key.p, {LOG_U: S.One}), (key.q, {self._log_v: S.One}))

    def _rewrite(self, expr: sympy.Expr) -> Series:
        if not expr.has(self._y, T, Z):
            return {ONE: expr}
        if expr.is_Add:
            total = combined(*((S.One, self(addend)) for addend in expr.args))
            return self._collapsed({key: c for key, c in total.items() if not vanishes(c)})
        if expr.is_Mul:
            return _product([self(factor) for factor in expr.args])
        if expr.is_Pow:
            return self._power(expr.base, expr.exp)
        if isinstance(expr, sympy.exp):
            return self._exp(self(expr.args[0]))
        if isinstance(expr, sympy.log):
            return self.log(self(expr.args[0]))
        if isinstance(expr, sympy.Abs | sympy.sign):
            key, c = _single(self(expr.args[0]))
            return {key if isinstance(expr, sympy.Abs) else ONE: expr.func(c)}
        if isinstance(expr, HyperbolicFunction):
            return self(expr.rewrite(sympy.exp, deep=False))
        raise NotClosed

    def _power(self, base: sympy.Expr, exponent: sympy.Expr) -> Series:
        if exponent.has(self._y, T, Z):
            return self._exp(_product([self(exponent), self.log(self(base))]))
        if exponent.is_Integer and 0 < exponent <= _HIGHEST_POWER:
            return _product([self(base)] * int(exponent))
        key, c = _single(self(base))
        return {Monomial(expanded(key.p * exponent), expanded(key.q * exponent)): power(c, exponent)}

    def _exp(self, series: Series) -> Series:
        if set(series) - {ONE, LOG_U, self._log_v}:
            raise NotClosed
        constant, p, q = (expanded(series.get(key, S.Zero)) for key in (ONE, LOG_U, self._log_v))
        return {Monomial(p, q): sympy.Mul(*map(_exp, sympy.Add.make_args(constant)))}

    def _collapsed(self, series: Series) -> Series:
        """With v = 1 + u, a sum may be a single power: u + u**2 is u*v, and 1 - u/v is 1/v."""
        if self._law is not Law.BETA_PRIME or len(series) < 2 or any(key.m or key.n for key in series):
            return series
        first = next(iter(series))
        steps = [(key.p - first.p, key.q - first.q) for key in series]
        if not all(step.is_Integer and abs(step) <= _HIGHEST_POWER for pair in steps for step in pair):
            return series
        least_p, least_q = (min(column) for column in zip(*steps, strict=True))
        binomials = [
            {int(p - least_p) + r: math.comb(q - least_q, r) for r in range(q - least_q + 1)} for p, q in steps
        ]
        polynomial = combined(*zip(series.values(), binomials, strict=True))
        polynomial = {r: c for r, c in polynomial.items() if not vanishes(c)}
        if not polynomial:
            return {}
        low, degree = min(polynomial), max(polynomial) - min(polynomial)
        c = polynomial[low]
        if all(vanishes(polynomial.get(low + r, 0) - c * math.comb(degree, r)) for r in range(degree)) and vanishes(
            polynomial[low + degree] - c
        ):
            return {Monomial(first.p + least_p + low, first.q + least_q + degree): c}
        return series


def _single(series: Series) -> tuple[Monomial, sympy.Expr]:
    if len(series) != 1:
        raise NotClosed
    ((key, c),) = series.items()
    if key.m or key.n:
        raise NotClosed
    return key, c


def _product(factors: list[Series]) -> Series:
    def times(a: Monomial, b: Monomial) -> Monomial:
        return Monomial(a.p + b.p, a.q + b.q, a.m + b.m, a.n + b.n)

    product = factors[0]
    for factor in factors[1:]:
        product = combined(*((c, {times(key, other): d for other, d in factor.items()}) for key, c in product.items()))
    return product


def _log(c: sympy.Expr) -> sympy.Expr:
    """The log of a positive coefficient, taken apart where its factors are surely positive too."""
    logs, rest = [], []
    for factor in sympy.Mul.make_args(c):
        base, exponent = factor.as_base_exp()
        if isinstance(base, sympy.Abs):
            logs.append(exponent / 2 * sympy.log(base.args[0] ** 2))
        elif base.is_positive or not exponent.is_integer:
            logs.append(exponent * (_log(base) if base.is_Mul or base.is_Pow else sympy.log(base)))
        elif exponent.is_even:
            logs.append(exponent / 2 * sympy.log(base**2))
        else:
            rest.append(factor)
    return sympy.Add(*logs, sympy.log(sympy.Mul(*rest)))


def _exp(term: sympy.Expr) -> sympy.Expr:
    logs = [factor for factor in sympy.Mul.make_args(term) if isinstance(factor, sympy.log)]
    return logs[0].args[0] ** (term / logs[0]) if len(logs) == 1 else sympy.exp(term)
