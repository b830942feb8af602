"""Forms of a density, a tail probability or a plain value that keep their digits in float64.

The links are substituted first, so that what cancels or overflows between a link and the density is seen.
"""

import math
from collections.abc import Mapping

import sympy as sp
from sympy import Expr

from symlik.declare.domains import Interval
from symlik.derive.cancellations import LogSum
from symlik.derive.gamma_functions import LogGamma
from symlik.derive.ranges import Bounds, Ranges
from symlik.derive.rewriting import Rewriter
from symlik.derive.stable_functions import Expm1, ExpTail2, Log1p, Nonzero


def stable_log(expr: Expr, substitutions: Mapping[sp.Symbol, Expr], domains: Mapping[sp.Symbol, Interval]) -> Expr:
    """The logarithm of a density or a probability, with each parameter replaced by its inverse link.

    `domains` gives the ranges of the response, the known values and the parameters.

    >>> p, eta = sp.symbols("p eta", real=True)
    >>> stable_log(1 - p, {p: 1 / (1 + sp.exp(-eta))}, {p: Interval(0, 1)})
    -Log1p(exp(eta))
    """
    rewriter = _rewriter(substitutions, domains)
    return _off_singularities(rewriter.finished_log(rewriter.value(sp.sympify(expr))), rewriter.ranges)


def stable(expr: Expr, substitutions: Mapping[sp.Symbol, Expr], domains: Mapping[sp.Symbol, Interval]) -> Expr:
    """The same for the value itself.

    >>> x = sp.Symbol("x", real=True)
    >>> stable(1 - sp.exp(-x), {}, {})
    -Expm1(-x)
    """
    rewriter = _rewriter(substitutions, domains)
    value = rewriter.value(sp.sympify(expr))
    gammas = {part: sp.exp(rewriter.finished_log(part)) for part in value.atoms(sp.exp) if part.has(LogGamma)}
    return _off_singularities(value.xreplace(gammas), rewriter.ranges)


def _rewriter(substitutions: Mapping[sp.Symbol, Expr], domains: Mapping[sp.Symbol, Interval]) -> Rewriter:
    links = {symbol: sp.sympify(link) for symbol, link in substitutions.items()}
    predictors = {eta for link in links.values() for eta in link.free_symbols}
    data = frozenset(domains.keys() - links.keys() - predictors)
    counts = frozenset(symbol for symbol in data if domains[symbol].discrete)
    zeros = frozenset(s for s in data if domains[s].closed or domains[s].low < 0 < domains[s].high)
    logarithmic = frozenset(eta for link in links.values() if link.has(sp.exp) for eta in link.free_symbols)

    def finish(rewriter: Rewriter, total: Expr) -> Expr:
        return LogSum(rewriter, data, counts, logarithmic).merged(total)

    facts = {symbol: (domain.low, domain.high) for symbol, domain in domains.items() if symbol not in links}
    bare = Rewriter({}, Ranges(facts), zeros, finish)
    links = {symbol: bare.value(link) for symbol, link in links.items()}
    for symbol, link in links.items():
        if symbol in domains:
            facts |= _link_facts(link, domains[symbol])
    return Rewriter(links, Ranges(facts), zeros, finish)


def _link_facts(link: Expr, domain: Interval) -> dict[Expr, Bounds]:
    """What a parameter's domain says of its predictor, where the link does not keep it inside by itself."""
    facts = {link: (domain.low, domain.high)}
    if link.is_Pow and link.exp == -1 and domain.low >= 0:
        facts[link.base] = (1 / domain.high, 1 / domain.low if domain.low else math.inf)
    if isinstance(link, sp.exp) and domain.high > 0:
        facts[link] = (max(domain.low, 0), domain.high)
        facts[link.args[0]] = (math.log(domain.low) if domain.low > 0 else -math.inf, math.log(domain.high))
    return facts


def _off_singularities(expr: Expr, ranges: Ranges) -> Expr:
    """Keep from 0 each symbol that divides a function which vanishes with it, as xi does in log(1 + xi z)/xi."""
    divisors = {power.base for power in expr.atoms(sp.Pow) if power.base.is_Symbol and power.exp.is_negative}
    vanishing = {factor for f in expr.atoms(Log1p, Expm1, ExpTail2) for factor in _common_factors(f.args[0])}
    return expr.xreplace({symbol: Nonzero(symbol) for symbol in divisors & vanishing if ranges.sign(symbol) == 0})


def _common_factors(expr: Expr) -> set[Expr]:
    return set.intersection(*(set(sp.Mul.make_args(term)) for term in sp.Add.make_args(expr)))
