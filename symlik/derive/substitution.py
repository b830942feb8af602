"""Changes of variable that turn a family into a gamma, a beta prime or a normal one, and their master integrals."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import sympy
from sympy import S, gamma

from symlik.derive.atoms import NotClosed, addends, expanded, runs_out, size
from symlik.derive.evaluation import evaluate, vanishes
from symlik.derive.peeling import peel
from symlik.derive.probes import Probe, confirmed
from symlik.derive.series import LOG_U, LOG_V, ONE, Law, Monomial, Rewriter, T, U, Z
from symlik.derive.tidy import factored

_MOST_CANDIDATES = 12
_LARGEST_ROOT = 60
_P, _Q = sympy.symbols("[p] [q]")


@dataclass(frozen=True)
class Expectation:
    """A closed form, which holds where every one of `conditions` is positive."""

    value: sympy.Expr
    conditions: tuple[sympy.Expr, ...] = ()


@dataclass(frozen=True)
class Substitution:
    """A standard variable with shapes `a` and `b`, and y in terms of it: on two equally likely branches, or on one."""

    law: Law
    a: sympy.Expr
    b: sympy.Expr
    rewriters: tuple[Rewriter, ...]

    def expect(self, expr: sympy.Expr) -> Expectation:
        """The expectation of an expression in y."""
        terms = [term for rewriter in self.rewriters for term in rewriter(expr).items()]
        value = sympy.Add(*(c * self.master(key) for key, c in terms)) / len(self.rewriters)
        return Expectation(value, tuple(dict.fromkeys(each for key, _ in terms for each in self._conditions(key))))

    def master(self, key: Monomial) -> sympy.Expr:
        """E[u**p * v**q], differentiated in the exponent once for each log."""
        a, b, p, q = self.a, self.b, _P, _Q
        if self.law is Law.NORMAL:
            value, slope = sympy.exp(q**2 / 2), {q: q}
        elif self.law is Law.GAMMA:
            value = gamma(a + p) / gamma(a) * (1 - q) ** (-a - p)
            slope = {p: sympy.digamma(a + p) - sympy.log(1 - q)}
        else:
            value = gamma(a + p) * gamma(b - p - q) * gamma(a + b) / (gamma(a) * gamma(b) * gamma(a + b - q))
            rest = sympy.digamma(b - p - q)
            slope = {p: sympy.digamma(a + p) - rest, q: sympy.digamma(a + b - q) - rest}
        factor = S.One
        for exponent in [p] * key.m + [q] * key.n:
            factor = factor * slope[exponent] + factor.diff(exponent)
        return (value * factor).xreplace({p: key.p, q: key.q})

    def _conditions(self, key: Monomial) -> list[sympy.Expr]:
        if self.law is Law.NORMAL:
            return []
        at_infinity = 1 - key.q if self.law is Law.GAMMA else self.b - key.p - key.q
        ends = [expanded(end) for end, own in ((self.a + key.p, self.a), (at_infinity, self.b)) if end != own]
        return [end for end in ends if not surely_positive(end)]


def substitutions(
    log_density: sympy.Expr, y: sympy.Symbol, ends: tuple[sympy.Expr, ...], probes: tuple[Probe, ...]
) -> Iterator[Substitution]:
    """Each change of variable that makes the density, known up to a constant factor, a standard one."""
    terms = addends(log_density, y)
    for law, t in list(dict.fromkeys(_candidates(terms, y)))[:_MOST_CANDIDATES]:
        if all(runs_out(t, y, end) for end in ends):
            with contextlib.suppress(NotClosed):
                yield _substitution(law, t, sympy.Add(*terms), y, probes)


def surely_positive(expr: sympy.Expr) -> bool:
    """Whether the symbols' signs settle it, a real one being taken as not zero."""
    nonzero = {each: sympy.Dummy(real=True, nonzero=True) for each in expr.free_symbols if not each.is_positive}
    return bool(expr.xreplace(nonzero).is_positive)


def signed_root(square: sympy.Expr, y: sympy.Symbol) -> sympy.Expr:
    """A square root that passes smoothly through zero: y - mu, and not its absolute value."""
    constant, rest = square.as_independent(y, as_Add=False)
    if any(factor.is_Add for factor in sympy.Mul.make_args(rest)) and size(square) < _LARGEST_ROOT:
        constant, rest = factored(square).as_independent(y, as_Add=False)
    powers = [factor.as_base_exp() for factor in sympy.Mul.make_args(rest)]
    constant = -constant if constant.is_negative else constant  # a wrong guess, which is tested and fails
    return sympy.sqrt(constant) * sympy.Mul(*(base ** (exponent / 2) for base, exponent in powers))


def _candidates(terms: list[sympy.Expr], y: sympy.Symbol) -> Iterator[tuple[Law, sympy.Expr]]:
    parts = [term.as_independent(y, as_Add=False) for term in terms]
    plain = [-term for term, (_, atom) in zip(terms, parts, strict=True) if not isinstance(atom, sympy.log)]
    logs: dict[sympy.Expr, sympy.Expr] = {}
    for c, atom in parts:
        if isinstance(atom, sympy.log):
            logs[atom.args[0]] = logs.get(atom.args[0], S.Zero) + c
    for t in plain:
        if t.as_independent(y, as_Add=False)[1].as_base_exp()[1] == 2:
            yield Law.NORMAL, signed_root(2 * t, y)
        yield Law.GAMMA, t
    for inner in logs:
        c, g = inner.as_independent(y, as_Add=True)
        if c != 0:
            yield Law.BETA_PRIME, g / c
            yield Law.BETA_PRIME, -c / g - 1
        elif isinstance(inner, sympy.cosh | sympy.sech):
            yield Law.BETA_PRIME, sympy.exp(2 * inner.args[0])
    for inner, c in logs.items():
        yield Law.GAMMA, -expanded(c + 1) * sympy.log(inner)


def _substitution(
    law: Law, t: sympy.Expr, log_density: sympy.Expr, y: sympy.Symbol, probes: tuple[Probe, ...]
) -> Substitution:
    if not t.has(y) or not (law is Law.NORMAL or all((probe.at(t) > 0).all() for probe in probes)):
        raise NotClosed
    if law is Law.NORMAL and not probes[0].proportional(sympy.exp(log_density + t**2 / 2), t.diff(y)):
        raise NotClosed
    variable = Z if law is Law.NORMAL else T

    def reached(inverse: sympy.Expr, probe: Probe) -> bool:
        return bool(np.isclose(evaluate(inverse, {**probe.point, variable: probe.at(t)}), probe.typical).any())

    inverses = [inverse for inverse in peel(t, variable, y) if all(reached(inverse, probe) for probe in probes)]
    if not 0 < len(inverses) <= 2:
        raise NotClosed
    rewriters = tuple(Rewriter(law, y, inverse) for inverse in inverses)
    shapes = [(S.One, S.One) if law is Law.NORMAL else _shapes(law, each, log_density, t.diff(y)) for each in rewriters]
    if not all(vanishes(first - last) for first, last in zip(shapes[0], shapes[-1], strict=True)):
        raise NotClosed
    found = Substitution(law, *shapes[0], rewriters)
    # The algebra cannot tell whether t covers its whole range, as it does not in a truncated family.
    v = 1 + t if law is Law.BETA_PRIME else sympy.exp(t)
    for order in (1, 2):
        expr, key = (t**order, Monomial(n=order)) if law is Law.NORMAL else (v**-order, Monomial(q=S(-order)))
        closed = found.master(key)
        if not confirmed(closed, [probe.expect(probe.at(expr, probe.nodes)) for probe in probes], probes, floor=0.1):
            raise NotClosed
    return found


def _shapes(law: Law, rewriter: Rewriter, log_density: sympy.Expr, slope: sympy.Expr) -> tuple[sympy.Expr, sympy.Expr]:
    """The shapes, if the log density of t is (a - 1) log t - t, or (a - 1) log t - (a + b) log(1 + t)."""
    in_y, jacobian = rewriter(log_density), rewriter.log(rewriter(slope))
    other = U if law is Law.GAMMA else LOG_V
    first, second = (expanded(in_y.get(key, S.Zero) - jacobian.get(key, S.Zero)) for key in (LOG_U, other))
    if set(in_y) - {ONE, LOG_U, other} or (law is Law.GAMMA and not vanishes(second + 1)):
        raise NotClosed
    return first + 1, S.One if law is Law.GAMMA else -second - first - 1
