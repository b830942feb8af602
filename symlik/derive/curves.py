"""A curve's derivatives, in forms that stay finite wherever their limits are.

Three things go wrong in the plain forms: a power at a base of 0 (a Hill curve at dose 0) gives 0 * log(0); a logistic
term overflows into inf / inf; and a Gompertz term gives 0 * inf. The functions below carry their own derivatives, and
are spelled out in plain ones once these are taken.
"""

import math
import operator
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy
from sympy import S

from symlik import limits
from symlik.declare.arithmetic import NUMPY, Functions, Tree, parse
from symlik.declare.domains import Interval
from symlik.derive.atoms import size
from symlik.derive.choices import IfGreater, Magnitude, clipped
from symlik.derive.declaration import symbol
from symlik.derive.links import Linked, linked
from symlik.derive.numbers import exact
from symlik.derive.stable_functions import Differential, Primitive
from symlik.derive.terms import Derivative
from symlik.errors import DataError, listed

# Inside an exponent these act as infinity, yet the product of their squares is still finite.
_HUGE_LOG = sympy.Integer(10) ** 40
_HUGE_EXPONENT = sympy.Integer(180)


@dataclass(frozen=True)
class DerivedCurve:
    """`terms` are the value, the first derivatives and the second derivatives in `pairs`, all in the predictors."""

    columns: dict[str, sympy.Symbol]
    links: list[Linked]
    terms: list[sympy.Expr]
    pairs: tuple[tuple[int, int], ...]
    linear: tuple[int, ...]


def derived_curve(text: str, domains: Mapping[str, Interval]) -> DerivedCurve:
    """Differentiate a curve twice in its coefficients, which are the names in `domains`."""
    arithmetic = parse(text)
    if len(domains) > limits.CURVE_COEFFICIENTS:
        raise DataError(f"The curve has {len(domains)} coefficients; the limit is {limits.CURVE_COEFFICIENTS}.")
    if not domains:
        raise DataError(f"The curve {text!r} has no coefficients. Name each with its start: Curve('a*x', a=1).")
    if _nesting(arithmetic.tree, domains) > limits.CURVE_NESTING:
        raise DataError(
            f"A coefficient lies inside more than {limits.CURVE_NESTING} functions, powers and denominators, "
            "which is the limit for a curve."
        )
    links = [linked(symbol(name, domain), domain) for name, domain in domains.items()]
    columns = {name: sympy.Symbol(f"[{name}]", real=True) for name in arithmetic.names if name not in domains}
    plain = sympy.sympify(arithmetic.evaluate(columns | {link.theta.name: link.theta for link in links}, _FUNCTIONS))
    if plain.has(sympy.nan, sympy.zoo, sympy.oo, -sympy.oo, sympy.I):
        raise DataError(f"The curve {text!r} has a part that is never a finite number.")
    if idle := [link.theta.name for link in links if not plain.has(link.theta)]:
        raise DataError(f"The curve {text!r} does not depend on {listed(idle)}.")
    value = _guarded(plain, {link.theta for link in links}).xreplace({link.theta: link.inverse for link in links})
    if size(value, limits.CURVE_EXPANDED) >= limits.CURVE_EXPANDED:
        raise DataError(f"In its stable form the curve has over {limits.CURVE_EXPANDED} terms, which is the limit.")
    by = [Derivative(link.eta) for link in links]
    first = [d(value) for d in by]
    second = {(j, m): by[m](first[j]) for j in range(len(links)) for m in range(j + 1)}
    second = {pair: term for pair, term in second.items() if term != 0}
    linear: list[int] = []
    for j in range(len(links)):
        if not any((j, m) in second for m in (*linear, j)):
            linear.append(j)
    spelled: dict[sympy.Basic, sympy.Basic] = {}
    terms = [_spelled(term, spelled) for term in (value, *first, *second.values())]
    return DerivedCurve(columns, links, terms, tuple(second), tuple(linear))


def _nesting(tree: Tree, coefficients: Container[str]) -> float:
    """The most nonlinear steps around a coefficient. The derivatives may double in size with each."""
    if not isinstance(tree, tuple):
        return 0 if tree in coefficients else -math.inf
    depths = [_nesting(operand, coefficients) for operand in tree[1:]]
    if tree[0] == "/":
        return max(depths[0], depths[1] + 1)
    return max(depths) + (tree[0] not in ("+", "-", "*", "negative"))


class _Guarded(Primitive):
    """A function that is spelled out by its `definition` once it has been differentiated."""

    def derivative(self, d: Differential) -> sympy.Expr:
        return S.Zero


class _Log(_Guarded):
    """The logarithm, kept from SymPy so that exp(h*log(x)) does not turn back into a power."""

    def derivative(self, d: Differential) -> sympy.Expr:
        return _log_slope(self.args[0], d)

    @staticmethod
    def definition(*args: sympy.Expr) -> sympy.Expr:
        return sympy.log(args[0], evaluate=False)


class _FiniteLog(_Log):
    """For use in an exponent: huge but finite at 0 and at infinity, so that x**h * log(x) is 0 at x = 0."""

    @staticmethod
    def definition(*args: sympy.Expr) -> sympy.Expr:
        return clipped(_Log.definition(*args), -_HUGE_LOG, _HUGE_LOG)


class _Root(_Guarded):
    """A fixed fractional power, whose derivative is 0 where the base stays at 0."""

    def derivative(self, d: Differential) -> sympy.Expr:
        return self * self.args[1] * _log_slope(self.args[0], d)

    @staticmethod
    def definition(*args: sympy.Expr) -> sympy.Expr:
        return sympy.Pow(*args)


class _Reciprocal(_Guarded):
    """1/x, and 0 at 0, where it only ever multiplies a power of x."""

    def derivative(self, d: Differential) -> sympy.Expr:
        return -(self**2) * d(self.args[0])

    @staticmethod
    def definition(*args: sympy.Expr) -> sympy.Expr:
        return IfGreater(Magnitude(args[0]), 0, 1 / args[0], 0)


class _InnerExp(_Guarded):
    """For use in an exponent: exp that stops growing long after the outer one has reached 0 or infinity."""

    def derivative(self, d: Differential) -> sympy.Expr:
        return self * d(self.args[0])

    @staticmethod
    def definition(*args: sympy.Expr) -> sympy.Expr:
        return sympy.exp(IfGreater(args[0], _HUGE_EXPONENT, _HUGE_EXPONENT, args[0]))


# a + b*exp(u) = exp(m) * (a*exp(-m) + b*exp(u - m)) for any fixed m, and m = max(u, 0) keeps all but exp(m) small.
class _Peak(_Guarded):
    """m."""

    @staticmethod
    def definition(*args: sympy.Expr) -> sympy.Expr:
        return IfGreater(args[0], 0, args[0], 0)


class _Low(_Guarded):
    """exp(-m)."""

    @staticmethod
    def definition(*args: sympy.Expr) -> sympy.Expr:
        return IfGreater(args[0], 0, sympy.exp(-Magnitude(args[0])), 1)


class _High(_InnerExp):
    """exp(u - m)."""

    @staticmethod
    def definition(*args: sympy.Expr) -> sympy.Expr:
        return IfGreater(args[0], 0, 1, sympy.exp(-Magnitude(args[0])))


class _Tanh(_Guarded):
    """tanh, with a derivative that has no cosh to overflow."""

    definition = staticmethod(sympy.tanh)

    def derivative(self, d: Differential) -> sympy.Expr:
        return (1 - self**2) * d(self.args[0])


class _Choice(_Guarded):
    """The second argument where the first is positive, and otherwise the third."""

    def derivative(self, d: Differential) -> sympy.Expr:
        then, otherwise = (d(branch) for branch in self.args[1:])
        return then if then == otherwise else _Choice(self.args[0], then, otherwise)

    @staticmethod
    def definition(*args: sympy.Expr) -> sympy.Expr:
        return IfGreater(args[0], 0, *args[1:])


def _log_slope(expr: sympy.Expr, d: Differential) -> sympy.Expr:
    """The derivative of log(expr), factor by factor, so that a factor of data that is 0 plays no part."""
    addends = []
    for factor in sympy.Mul.make_args(expr):
        base, power = factor.args if factor.is_Pow or isinstance(factor, _Root) else (factor, 1)
        if isinstance(base, sympy.exp):
            addends.append(power * d(base.exp))
        elif base.is_Mul or isinstance(base, _Root):
            addends.append(power * _log_slope(base, d))
        else:
            reciprocal = 1 / base if base.is_Symbol or base.is_positive else _Reciprocal(base)
            addends.append(sympy.Mul(power, reciprocal, d(base)))
    return sympy.Add(*addends)


def _guarded(curve: sympy.Expr, coefficients: set[sympy.Symbol]) -> sympy.Expr:
    """The curve in the guarded functions."""

    def as_exp(factor: Any) -> sympy.Expr | None:
        """The u for which the factor is exp(u), if it is an exponential in the coefficients."""
        if isinstance(factor, sympy.exp) and factor.has_free(*coefficients):
            return factor.exp
        if factor.is_Pow and not factor.exp.is_number and factor.has_free(*coefficients):
            return factor.exp * _Log(factor.base)
        return None

    def parted(term: sympy.Expr) -> tuple[sympy.Expr, sympy.Expr]:
        """A product as (b, u) for b*exp(u)."""
        factors = {factor: as_exp(factor) for factor in sympy.Mul.make_args(term)}
        exponents = [u for u in factors.values() if u is not None]
        return sympy.Mul(*(factor for factor, u in factors.items() if u is None)), sympy.Add(*exponents)

    def binomial(expr: sympy.Expr) -> dict[sympy.Expr, sympy.Expr] | None:
        """A sum a*exp(v) + b*exp(u) as {v: a, u: b}, with v = 0 if there is such a term."""
        found: dict[sympy.Expr, sympy.Expr] = {}
        for weight, u in sorted(map(parted, expr.args if expr.is_Add else ()), key=lambda term: term[1] != 0):
            found[u] = found.get(u, S.Zero) + weight
        return found if len(found) == 2 else None

    def scaled(terms: dict[sympy.Expr, sympy.Expr], lead: sympy.Expr) -> tuple[sympy.Expr, sympy.Expr]:
        """For the sum divided by exp(lead): its exponent u, and the sum divided further by exp(_Peak(u))."""
        (other,) = set(terms) - {lead}
        u = exponent(other - lead)
        return u, walk(terms[lead]) * _Low(u) + walk(terms[other]) * _High(u)

    def logarithm(expr: sympy.Expr, kind: type[_Log]) -> sympy.Expr:
        if (terms := binomial(expr)) is None:
            return kind(walk(expr))
        lead = next(iter(terms))
        u, small = scaled(terms, lead)
        return exponent(lead) + _Peak(u) + kind(small)

    def exponent(expr: Any) -> sympy.Expr:
        if expr.is_Add:
            return sympy.Add(*map(exponent, expr.args))
        rest, u = parted(expr)
        factors = []
        for factor in sympy.Mul.make_args(rest):
            if type(factor) is _Log:
                factors.append(logarithm(factor.args[0], _FiniteLog))
            else:
                factors.append(exponent(factor) if factor.is_Add else walk(factor))
        return sympy.Mul(*factors, *([_InnerExp(exponent(u))] if u != 0 else []))

    def walk(expr: Any) -> sympy.Expr:
        if not expr.has_free(*coefficients):
            return expr
        if type(expr) is _Log:
            return logarithm(expr.args[0], _Log)
        if not (expr.is_Mul or expr.is_Pow or isinstance(expr, sympy.exp)):
            return expr.func(*map(walk, expr.args)) if expr.args else expr
        rest, u = parted(expr)
        factors = []
        for factor in sympy.Mul.make_args(rest):
            base, power = factor.args if factor.is_Pow else (factor, S.One)
            if power.is_negative and power.is_Integer and (terms := binomial(base)):
                # exp(u)/(1 + exp(u)) becomes 1/(exp(-u) + 1), whose derivatives do not cancel.
                lead = u if u in terms else next(iter(terms))
                inner, small = scaled(terms, lead)
                factors += [_Low(inner) ** -power, small**power]
                u += power * lead
            elif not base.has_free(*coefficients):
                factors.append(factor)
            elif power.is_Integer:
                factors.append(walk(base) ** power)
            elif binomial(base):
                u += power * _Log(base)
            else:
                factors.append(_Root(walk(base), power))
        return sympy.Mul(*factors, sympy.exp(exponent(u)))

    return walk(curve)


def _spelled(expr: Any, done: dict[sympy.Basic, sympy.Basic]) -> sympy.Expr:
    if expr.args and expr not in done:
        args = [_spelled(arg, done) for arg in expr.args]
        done[expr] = expr.definition(*args) if isinstance(expr, _Guarded) else expr.func(*args, evaluate=False)
    return done.get(expr, expr)


def _power(base: sympy.Expr, power: sympy.Expr) -> sympy.Expr:
    number = base.as_coeff_Mul(rational=True)[0]
    if power.is_number and base.is_number:
        return _folded(operator.pow, operator.pow)(base, power)
    if power.is_number and abs(power) * max(1, math.log2(max(abs(number.p), number.q))) > limits.EXACT_BITS:
        raise DataError(f"The curve raises {base} to the power {float(power):g}, which no number can hold.")
    return base**power


def _folded(numeric: Callable[..., Any], symbolic: Callable[..., Any]) -> Callable[..., sympy.Expr]:
    """Work in floats on plain numbers, where SymPy's exact arithmetic could run without end."""

    def apply(*args: sympy.Expr) -> sympy.Expr:
        if all(arg.is_number for arg in args):
            floats = (np.float64(arg if arg.is_extended_real else math.nan) for arg in args)
            return exact(float(numeric(*floats)))
        return symbolic(*args)

    return apply


_SYMBOLIC: Functions = {name: getattr(sympy, name) for name in NUMPY if hasattr(sympy, name)} | {
    "abs": lambda x: _Choice(x, x, -x),
    "expit": lambda x: 1 / (1 + sympy.exp(-x)),
    "expm1": lambda x: sympy.exp(x) - 1,
    "log": _Log,
    "log10": lambda x: _Log(x) / sympy.log(10),
    "log1p": lambda x: _Log(1 + x),
    "log2": lambda x: _Log(x) / sympy.log(2),
    "logit": lambda x: _Log(x / (1 - x)),
    "max": lambda a, b: _Choice(a - b, a, b),
    "min": lambda a, b: _Choice(a - b, b, a),
    "tanh": _Tanh,
}
_FUNCTIONS: Functions = {
    "number": exact,
    "**": _power,
    **{name: _folded(NUMPY[name], _SYMBOLIC[name]) for name in NUMPY},
}
