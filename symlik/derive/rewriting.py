"""Rewriting an expression, and its logarithm, in functions that neither overflow nor cancel."""

from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from itertools import combinations

import sympy as sp
from sympy import Add, Expr, Mul, S, exp, log, pi, sqrt

from symlik.derive.gamma_functions import Digamma, LogGamma, Trigamma
from symlik.derive.logarithm import gamma_factors
from symlik.derive.primitives import SYNONYMS
from symlik.derive.ranges import Ranges
from symlik.derive.special_functions import BesselRatio, LogI0, LogPhi, Phi
from symlik.derive.stable_functions import (
    Arccot,
    Expm1,
    Log1mexp,
    Log1p,
    LogAddExp,
    LogExprel,
    Rest,
    Share,
    Versine,
    antilog,
    exponent_of,
    is_simple_exp,
)


class Rewriter:
    """Stable forms where `ranges` hold. `zeros` are the symbols of data that can be exactly 0.

    `finish` is applied to each logarithm that is complete: a branch of a Piecewise, or a component of a sum.
    """

    def __init__(
        self,
        substitutions: Mapping[sp.Symbol, Expr],
        ranges: Ranges,
        zeros: frozenset[sp.Symbol],
        finish: Callable[["Rewriter", Expr], Expr],
    ) -> None:
        self.ranges, self.zeros = ranges, zeros
        self._substitutions, self._finish = substitutions, finish
        self._values: dict[sp.Basic, sp.Basic] = dict(substitutions)

    def given(self, condition: sp.Basic) -> "Rewriter":
        ranges = self.ranges.given(condition)
        return self if ranges is self.ranges else Rewriter(self._substitutions, ranges, self.zeros, self._finish)

    def value(self, expr: sp.Basic) -> Expr:
        """The expression with the substitutions made, rewritten from its leaves up."""
        if expr not in self._values:
            self._values[expr] = expr if expr.is_Atom or expr.is_number else self._value(expr)
        return self._values[expr]

    def _value(self, expr: sp.Basic) -> Expr:
        if isinstance(expr, sp.Piecewise):
            pieces = [(value, self.value(condition)) for value, condition in expr.args]
            return sp.Piecewise(*((self.given(condition).value(value), condition) for value, condition in pieces))
        if expr.func in SYNONYMS:
            return self.value(SYNONYMS[expr.func](*expr.args))
        if gammas := gamma_factors(expr):
            return self._product([self._gamma(self.value(x)) ** power for x, power in gammas])
        args = [self.value(argument) for argument in expr.args]
        if expr.is_Add:
            return self.sum(Add(*args))
        if expr.is_Mul:
            return self._product(args)
        if expr.is_Pow:
            return self._power(*args)
        return self._function(expr.func, args)

    def _gamma(self, x: Expr) -> Expr:
        return exp(LogGamma(x)) if self.ranges.sign(x) == 1 and not x.is_number else sp.gamma(x)

    def _function(self, kind: type, args: list[Expr]) -> Expr:
        x = args[-1]
        if kind is log:
            return self.log(x)
        if kind is exp:
            return antilog(x)
        if kind is sp.erfc:
            return 2 * Phi(distributed(-sqrt(2), x))
        if kind is sp.besseli and args[0] in (0, 1):
            return exp(LogI0(x)) * BesselRatio(x) ** args[0]
        if kind is sp.Abs and self.ranges.sign(x):
            return self.ranges.sign(x) * x
        if kind is sp.loggamma and self.ranges.sign(x) == 1:
            return LogGamma(x)
        if kind is sp.polygamma and args[0] in (0, 1) and self.ranges.sign(x) == 1:
            return (Digamma, Trigamma)[args[0]](x)
        return kind(*args)

    def sum(self, total: Expr) -> Expr:
        """A sum, with each pair of terms that would cancel, such as 1 - exp(x), merged."""
        addends = set(Add.make_args(total))
        for term in Add.make_args(total) if total.is_Add else ():
            for function, offset, merged in self._complements(term):
                weight = term / function
                if weight * offset in addends - {term}:
                    return self.sum(total - term - weight * offset + weight * merged)
        rules = (self._erf_difference, self._root_and_leg) if total.is_Add and not total.is_number else ()
        return next((found for rule in rules for found in rule(total)), total)

    def _erf_difference(self, total: Expr) -> Iterator[Expr]:
        """erf(a) - erf(b) = 2 Phi(a sqrt(2)) - 2 Phi(b sqrt(2)), whose logarithm holds in both tails."""
        erfs = [(term / f, f) for term in total.args for f in Mul.make_args(term) if isinstance(f, sp.erf)]
        for (weight, first), (other, second) in combinations(erfs, 2):
            if (sign := other / weight) in (1, -1):
                a, b = distributed(sqrt(2), first.args[0]), distributed(-sign * sqrt(2), second.args[0])
                yield total - weight * first - other * second + 2 * weight * Phi(a) - 2 * weight * Phi(b)

    def _root_and_leg(self, total: Expr) -> Iterator[Expr]:
        """sqrt(c + t^2) + t = sqrt(c) exp(asinh(t/sqrt(c))), and the same divided by the root."""
        roots = ((term, f) for term in total.args for f in Mul.make_args(term) if f.is_Pow and f.base.is_Add)
        for term, root in roots:
            if root.exp not in (S.Half, -S.Half):
                continue
            weight, rest = term / root, total - term
            scale, leg = (weight, rest / weight) if root.exp > 0 else (rest * root, weight / rest)
            for square in {leg**2, (-leg) ** 2} & set(root.base.args):
                if self.ranges.sign(c := root.base - square) == 1:
                    yield scale * sqrt(c) * exp(sp.asinh(leg / sqrt(c), evaluate=False), evaluate=False)

    def _complements(self, term: Expr) -> Iterator[tuple[Expr, Expr, Expr]]:
        """Factors f of a term, each with a number c and the stable form of f + c."""
        factors = Mul.make_args(term)
        for f in factors:
            yield from ((f, offset, merged) for offset, merged in _offsets(f))
            if f.is_Pow and f.exp == 2 and f.base.is_Add and f.base.has(Share, Phi):
                yield f, S.NegativeOne, self.sum(f.base - 1) * self.sum(f.base + 1)
        positive = [f for f in factors if isinstance(f.base if f.is_Pow else f, (exp, Share, Rest, Phi))]
        for chosen in (positive, [f for f in positive if not is_simple_exp(f)]):
            if chosen and (exponent_of(Mul(*chosen)) is not None or self.ranges.bounds(Mul(*chosen))[1] <= 1):
                yield Mul(*chosen), S.NegativeOne, Expm1(self.log(Mul(*chosen)))

    def _product(self, factors: list[Expr]) -> Expr:
        product = Mul(*factors)
        for factor in Mul.make_args(product):
            base, power = factor.args if factor.is_Pow else (factor, S.One)
            if isinstance(base, (Share, Rest)):
                (odds,) = base.args
                other = Share(odds) / odds if isinstance(base, Rest) else Rest(odds) * odds
                trial = product / factor * other**power
                product = min(product, trial, key=lambda p: len(Mul.make_args(p.as_coeff_Mul()[1])))
            if base.is_Add and power.is_Integer:
                # (y - m)^2/m^2 stays in range as (y/m - 1)^2.
                scales = (term.as_coeff_Mul()[1] for term in base.args)
                scale = next((m for m in scales if is_simple_exp(m) and m**-power in Mul.make_args(product)), None)
                if scale is not None:
                    product *= (distributed(1 / scale, base) * scale) ** power / factor
        # One exp of the sum stays in range where the factors would not.
        wild = [f for f in Mul.make_args(product) if isinstance(f, exp) and not is_simple_exp(f)]
        if len(wild) > 1:
            return Mul(*(f for f in product.args if f not in wild)) * exp(Add(*(f.args[0] for f in wild)))
        return product

    def _power(self, base: Expr, exponent: Expr) -> Expr:
        if exponent.is_Integer and exponent < 0 and base.is_Add and (pivot := self._pivot(base)) is not None:
            odds = distributed(1 / pivot, base - pivot)
            if self.ranges.sign(odds) == 1:
                return pivot**exponent * Rest(odds) ** -exponent
        if exponent.is_number and (2 * exponent).is_Integer:
            return base**exponent
        if any(self._may_be_zero(factor) for factor in Mul.make_args(base)):
            return sp.Pow(base, exponent)
        return antilog(exponent * self.log(base))

    def _may_be_zero(self, factor: Expr) -> bool:
        symbols = factor.free_symbols
        return bool(symbols) and symbols <= self.zeros and self.ranges.bounds(factor)[0] <= 0

    def _pivot(self, total: Expr) -> Expr | None:
        """A term that is surely positive and in range, to write the sum as pivot (1 + u)."""
        constant = Add(*(term for term in total.args if term.is_number))
        if constant.is_positive:
            return constant
        tame = (t for t in total.args if exponent_of(t) is not None and not _is_wild(t))
        return next(tame, None)

    def finished_log(self, expr: Expr) -> Expr:
        return self._finish(self, self.log(expr))

    def log(self, expr: Expr) -> Expr:
        """The logarithm of a rewritten expression that is not negative."""
        if expr == 0:
            return S.NegativeInfinity
        if expr.is_Rational:
            return sp.expand_log(log(expr.p) - log(expr.q), factor=True)
        for factor in Mul.make_args(expr):
            base, power = factor.args if factor.is_Pow else (factor, S.One)
            if isinstance(base, Expm1) and power.is_Integer:
                # In expm1(u)/u both sides pass through 0 together, so they cannot be taken apart.
                (u,), others = base.args, expr / factor
                if self._crossing(u) & self._crossing(others) - self._crossing(others * u**power):
                    return self.log(others * u**power) + power * LogExprel(u)
        factors, rest = self.ranges.factors(expr)
        return Add(*(exponent * self._log_factor(sign, base) for sign, base, exponent in factors), log(rest))

    def _crossing(self, product: Expr) -> set[Expr]:
        """The bases of a product's factors that may change sign."""
        bases = (factor.base if factor.is_Pow else factor for factor in Mul.make_args(product))
        return {base for base in bases if self.ranges.sign(base) == 0}

    def _log_factor(self, sign: int, base: Expr) -> Expr:
        if base.is_Rational or (base.is_Mul or base.is_Pow):
            return self.log(sign * base)
        if base.is_Add:
            return self._log_sum(sign * base)
        if isinstance(base, sp.Piecewise):
            return sp.Piecewise(*((self.given(when).finished_log(sign * value), when) for value, when in base.args))
        if base.is_Atom:
            return log(sign * base)
        x = base.args[0]
        if isinstance(base, exp):
            return x
        if isinstance(base, Expm1):
            return Log1mexp(-x) if sign < 0 else x + Log1mexp(x)
        if isinstance(base, Share):
            return self.log(x) - Log1p(x) if exponent_of(x) is None else -Log1p(1 / x)
        if isinstance(base, Rest):
            return -Log1p(x)
        if isinstance(base, Phi):
            return LogPhi(x)
        if isinstance(base, sp.cosh):
            return (Log1p(exp(2 * x)) + Log1p(exp(-2 * x))) / 2 - log(2)
        if isinstance(base, sp.sinh):
            return sign * x + Log1mexp(2 * sign * x) - log(2)
        if isinstance(base, sp.gamma):
            return sp.loggamma(x)
        return log(sign * base)

    def _log_sum(self, total: Expr) -> Expr:
        if total.is_number:
            return log(total)
        if (between := self._log_normal_interval(total)) is not None:
            return between
        signs = {term: self.ranges.sign(term) for term in total.args}
        pivot = self._pivot(total)
        if pivot is not None:
            odds = distributed(1 / pivot, total - pivot)
            if not _is_wild(odds) or exponent_of(odds) is not None:
                return self.log(pivot) + Log1p(odds)
        if _is_wild(total) and set(signs.values()) in ({1}, {1, -1}):
            gained = reduce(LogAddExp, [self.finished_log(term) for term in total.args if signs[term] > 0])
            lost = [self.finished_log(-term) for term in total.args if signs[term] < 0]
            return gained + Log1mexp(gained - reduce(LogAddExp, lost)) if lost else gained
        return log(total)

    def _log_normal_interval(self, total: Expr) -> Expr | None:
        """log(Phi(a) - Phi(b)), reflected into the lower tail, where the logarithms cannot underflow."""
        found = [(term / f, f.args[0]) for term in total.args for f in Mul.make_args(term) if isinstance(f, Phi)]
        if not len(found) == len(total.args) == 2 or found[0][0] != -found[1][0]:
            return None
        (weight, a), (_, b) = sorted(found, key=lambda pair: -self.ranges.sign(pair[0]))
        if self.ranges.sign(weight) != 1:
            return None
        upper, lower = (LogPhi(sp.Piecewise((-other, a + b > 0), (end, True))) for end, other in ((a, b), (b, a)))
        return self.log(weight) + upper + Log1mexp(upper - lower)


def _is_wild(expr: Expr) -> bool:
    """Whether a term has a factor that is apt to leave the range of float64."""
    if expr.is_Add or expr.is_Mul:
        return any(map(_is_wild, expr.args))
    if expr.is_Pow:
        return not expr.exp.is_number or _is_wild(expr.base)
    return isinstance(expr, (Phi, sp.Piecewise)) or (isinstance(expr, exp) and not is_simple_exp(expr))


def distributed(factor: Expr, total: Expr) -> Expr:
    """The factor times each term of a sum."""
    return Add(*(factor * term for term in Add.make_args(total)))


def _offsets(function: Expr) -> list[tuple[Expr, Expr]]:
    """Numbers c for which function + c has a form that does not cancel, with that form."""
    if not isinstance(function, sp.Function) or len(function.args) != 1:
        return []
    (x,), one = function.args, S.One
    if isinstance(function, Share):
        log_odds = exponent_of(x)
        return [(-one, -Rest(x)), *([] if log_odds is None else [(-S.Half, Expm1(log_odds) * Rest(x) / 2)])]
    if isinstance(function, Rest):
        return [(-one, -Share(x))]
    if isinstance(function, Phi):
        return [(-one, -Phi(-x))]
    if isinstance(function, Expm1):
        return [(one, antilog(x))]
    if isinstance(function, sp.cos):
        return [(-one, -Versine(x))]
    if isinstance(function, sp.erf):
        return [(side, 2 * side * Phi(distributed(side * sqrt(2), x))) for side in (one, -one)]
    if isinstance(function, sp.tanh):
        return [(side, 2 * side * Share(exp(2 * side * x))) for side in (one, -one)]
    if isinstance(function, sp.atan):
        return [(side * pi / 2, side * Arccot(-side * x)) for side in (one, -one)]
    return []
