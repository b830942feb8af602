"""The logarithm of a density, taken by its structure and left in SymPy's own functions."""

from collections.abc import Mapping

import sympy as sp
from sympy import Add, Expr, S

from symlik.declare.domains import Interval
from symlik.derive.ranges import Ranges


def gamma_factors(expr: Expr) -> list[tuple[Expr, int]]:
    """The arguments and powers of the gamma functions whose product this is; none for another kind of expression."""
    if isinstance(expr, sp.gamma):
        return [(expr.args[0], 1)]
    if isinstance(expr, sp.factorial):
        return [(expr.args[0] + 1, 1)]
    if isinstance(expr, sp.binomial):
        n, k = expr.args
        return [(n + 1, 1), (k + 1, -1), (n - k + 1, -1)]
    if isinstance(expr, sp.beta):
        a, b = expr.args[0], expr.args[-1]
        return [(a, 1), (b, 1), (min(a + b, sp.expand_mul(a + b), key=sp.count_ops), -1)]
    if isinstance(expr, sp.RisingFactorial):
        return [(expr.args[0] + expr.args[1], 1), (expr.args[0], -1)]
    if isinstance(expr, sp.FallingFactorial):
        return [(expr.args[0] + 1, 1), (expr.args[0] - expr.args[1] + 1, -1)]
    return []


def log_density(expr: Expr, domains: Mapping[sp.Symbol, Interval] | None = None) -> Expr:
    """Products become sums, powers products, and gamma functions `loggamma`; it is -oo where the density is 0.

    `domains` settles the signs that the symbols' own assumptions leave open.

    >>> y, rate = sp.symbols("y rate", positive=True)
    >>> log_density(rate * sp.exp(-rate * y))
    -rate*y + log(rate)
    """
    return _log(sp.sympify(expr), Ranges.of(domains or {}))


def _log(expr: Expr, ranges: Ranges) -> Expr:
    if expr == 0:
        return S.NegativeInfinity
    if isinstance(expr, sp.Piecewise):
        return sp.Piecewise(*((_log(value, ranges.given(condition)), condition) for value, condition in expr.args))
    if isinstance(expr, sp.exp):
        return expr.args[0]
    if gammas := gamma_factors(expr):
        return Add(*(power * sp.loggamma(x) for x, power in gammas))
    if not (expr.is_Mul or expr.is_Pow):
        return sp.log(expr)
    factors, rest = ranges.factors(expr)
    logs = (exponent * (_log(sign * base, ranges) if sign > 0 else sp.log(-base)) for sign, base, exponent in factors)
    return Add(*logs, sp.log(rest))
