"""Merging the addends of a log density that are large where their sum is small.

Log-gamma terms are split by Stirling's formula, and their x log(x) parts joined with the terms that they cancel, as
deviances. Every step is an identity, so a density that matches none of them is merely less accurate at its extremes.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations, permutations, product

import sympy as sp
from sympy import Add, Expr, Mul, S, log, pi

from symlik.derive.gamma_functions import (
    CountDeviance,
    FactorialRest,
    LogGamma,
    SplitDeviance,
    Stirling,
    StirlingAboveOne,
)
from symlik.derive.rewriting import Rewriter, distributed
from symlik.derive.special_functions import LogI0, LogPhi, LogScaledI0, LogScaledPhi, Phi
from symlik.derive.stable_functions import (
    Expm1,
    ExpTail2,
    Log1mexp,
    Log1p,
    LogAddExp,
    Times,
    Versine,
    exponent_of,
    is_simple_exp,
)

_LOGARITHMS = (log, Log1p, Log1mexp, LogPhi, LogAddExp, LogGamma)
_LOG_ROOT_TAU = log(2) / 2 + log(pi) / 2
_NEGLIGIBLE = sp.Rational(1, 10**20)


class LogSum:
    """The steps, for a density whose `logarithmic` symbols are logs of parameters, and whose `counts` are whole."""

    def __init__(
        self,
        rewriter: Rewriter,
        data: frozenset[sp.Symbol],
        counts: frozenset[sp.Symbol],
        logarithmic: frozenset[sp.Symbol],
    ) -> None:
        self._rewriter, self._ranges = rewriter, rewriter.ranges
        self._data, self._counts, self._logarithmic = data, counts, logarithmic

    def merged(self, total: Expr) -> Expr:
        if total.is_number:
            return total
        total = self._expanded(total)
        return sp.Piecewise(*self._underflows(total), (self._cancelled(total), True))

    def _underflows(self, total: Expr) -> Iterator[tuple[Expr, sp.Basic]]:
        """Where a tail probability takes a gamma function's argument x out of range, log(gamma(x)) is -log(x)."""
        arguments = [x for _, x in self._weighted(total, LogGamma)]
        for x in arguments:
            tails = Mul(*(f for f in Mul.make_args(x) if _is_tail(f) and max(map(abs, self._ranges.bounds(f))) <= 1))
            if tails == 1 or self._is_data(x):
                continue
            tiny, limit = (x < _NEGLIGIBLE) & (abs(tails) < _NEGLIGIBLE), -self._rewriter.log(x)
            far = total.xreplace({LogGamma(x): limit})
            for count in (lifted - x for lifted in arguments if (lifted - x).free_symbols <= self._counts):
                if count != 0:
                    yield (
                        self._regrouped(self._expanded(far.xreplace({LogGamma(x + count): limit}))),
                        tiny & sp.Eq(count, 0),
                    )
            yield self._regrouped(self._expanded(far)), tiny

    def _cancelled(self, total: Expr) -> Expr:
        steps = (self._flip, self._split_deviance, self._deviance, self._gamma_ratio, self._stirling, self._bessel)
        while (changed := next((new for step in steps for new in step(total)), None)) is not None:
            total = self._expanded(changed)
        return self._regrouped(next(self._scaled_tail(total), total))

    def _is_data(self, expr: Expr) -> bool:
        return expr.free_symbols <= self._data

    def _is_logarithmic(self, expr: Expr) -> bool:
        if expr.is_Add or expr.is_Mul:
            return any(map(self._is_logarithmic, expr.args))
        return isinstance(expr, _LOGARITHMS) or expr in self._logarithmic

    def _expanded(self, total: Expr) -> Expr:
        """With products multiplied out over sums of logarithms, over their weights, and over sums of counts."""
        addends = []
        for term in Add.make_args(total):
            factors = Mul.make_args(term)
            linear = sum(map(self._is_logarithmic, factors)) == 1
            if linear:  # a weight such as shape - 1 has no digits to save
                factors = tuple(
                    sp.exp(*f.args) - 1 if isinstance(f, Expm1) and is_simple_exp(sp.exp(*f.args)) else f
                    for f in factors
                )
            opened = [f.is_Add and (linear or f.free_symbols <= self._counts) for f in factors]
            if any(opened):
                choices = (f.args if flag else (f,) for f, flag in zip(factors, opened, strict=True))
                term = self._expanded(Add(*(Mul(*choice) for choice in product(*choices))))
            addends.append(term)
        return Add(*addends)

    def _weighted(self, total: Expr, kind: type[sp.Function]) -> list[tuple[Expr, Expr]]:
        """The weight and the argument of each term that is a multiple of one kind of function."""
        pairs = ((term, factor) for term in Add.make_args(total) for factor in Mul.make_args(term))
        return [(term / factor, factor.args[0]) for term, factor in pairs if isinstance(factor, kind)]

    def _gammas(self, total: Expr, sign: int) -> list[Expr]:
        return [x for weight, x in self._weighted(total, LogGamma) if weight == sign]

    def _flip(self, total: Expr) -> Iterator[Expr]:
        """w x - w log(1 + exp(x)) = -w log(1 + exp(-x))."""
        addends = set(Add.make_args(total))
        for weight, odds in self._weighted(total, Log1p):
            if exponent_of(odds) is not None:
                linear = self._expanded(weight * self._rewriter.log(odds))
                if all(-term in addends for term in Add.make_args(linear)):
                    yield total + linear - weight * Log1p(odds) + weight * Log1p(1 / odds)

    def _remainder(self, x: Expr) -> Expr:
        """Stirling's remainder. A count can only lift its argument to 1 or more, where it costs less."""
        if self._ranges.bounds(x)[0] >= 1:
            return StirlingAboveOne(x)
        for count in Add.make_args(x):
            if count in self._counts and not self._is_data(x) and self._ranges.sign(x - count) == 1:
                return sp.Piecewise((Stirling(x - count), sp.Eq(count, 0)), (StirlingAboveOne(x), True))
        return Stirling(x)

    def _gamma_rest(self, x: Expr, shift: Expr) -> Expr:
        """log(gamma(x + shift)) - x log(x) + x, for a shift of 0 or 1."""
        if shift == 1 and self._is_data(x):
            return FactorialRest(x)
        return (shift - S.Half) * self._rewriter.log(x) + _LOG_ROOT_TAU + self._remainder(x)

    def _unshifted(self, x: Expr) -> tuple[Expr, Expr]:
        shifted = x.as_coeff_Add()[0] >= 1 and self._ranges.sign(x - 1) == 1
        return (x - 1, S.One) if shifted else (x, S.Zero)

    def _deviance(self, total: Expr) -> Iterator[Expr]:
        """a log(m) - m - log(gamma(a)), as in the gamma and Poisson densities."""
        for x, term in product(self._gammas(total, -1), Add.make_args(total)):
            if term.is_number or self._is_logarithmic(term) or self._ranges.sign(term) != -1:
                continue
            (a, shift), mean = self._unshifted(x), -term
            log_mean = self._expanded(self._rewriter.log(mean))
            rest = self._expanded(total + LogGamma(x) + mean - a * log_mean)
            if _size(rest) > _size(total) - 3:
                continue
            if self._is_data(a):
                deviance = CountDeviance(a, mean, log_mean)
            else:
                deviance = a * ExpTail2(self._rewriter.log(mean / a))
            yield rest - deviance - self._gamma_rest(a, shift)

    def _split_deviance(self, total: Expr) -> Iterator[Expr]:
        """a log(p) + b log(1 - p) - log(beta(a, b)), as in the beta, binomial and negative binomial densities."""
        for whole, pair in product(self._gammas(total, 1), combinations(self._gammas(total, -1), 2)):
            (a, a_shift), (b, b_shift), (n, n_shift) = map(self._unshifted, (*pair, whole))
            rest = total - LogGamma(whole) + LogGamma(pair[0]) + LogGamma(pair[1])
            logs = self._multipliers(rest, a, b) or self._multipliers(rest, b, a)[::-1]
            if not logs or 0 in logs or not self._ranges.vanishes(a + b - n):
                continue
            if self._ranges.vanishes(sp.exp(logs[0]) + sp.exp(logs[1]) - 1):
                rests = self._gamma_rest(n, n_shift) - self._gamma_rest(a, a_shift) - self._gamma_rest(b, b_shift)
                yield rest - a * logs[0] - b * logs[1] - SplitDeviance(a, b, *logs) + rests

    def _multipliers(self, total: Expr, a: Expr, b: Expr) -> tuple[Expr, ...]:
        """What a and b multiply in the total. It needs a term in a that b lacks."""
        in_b = {term.as_coeff_Mul()[1] for term in Add.make_args(b)}
        own = [term for term in Add.make_args(a) if not term.is_number and term.as_coeff_Mul()[1] not in in_b]
        others = [term for term in Add.make_args(b) if not term.is_number]
        if not (own and others):
            return ()
        of_a = _multiplier(total, own[0])
        return of_a, _multiplier(self._expanded(total - a * of_a), others[0])

    def _gamma_ratio(self, total: Expr) -> Iterator[Expr]:
        """log(gamma(a + d)) - log(gamma(a)), where a can grow while d stays."""
        for (weight, top), (opposite, a) in permutations(self._weighted(total, LogGamma), 2):
            d = top - a
            grows = a.free_symbols - d.free_symbols - (self._data if self._is_data(d) else set())
            if weight == -opposite and grows and self._ranges.sign(d) == 1:
                ratio = (top - S.Half) * Log1p(d / a) + d * self._rewriter.log(a) - d
                ratio += self._remainder(top) - self._remainder(a)
                yield total + weight * LogGamma(a) - weight * LogGamma(top) + distributed(weight, ratio)

    def _stirling(self, total: Expr) -> Iterator[Expr]:
        """What is left of log-gamma terms whose argument can near 0, where its derivatives would overflow."""
        for weight, x in self._weighted(total, LogGamma):
            if not self._is_data(x) and self._ranges.bounds(x)[0] == 0 and not x.is_Add:
                split = x * self._rewriter.log(x) - x + self._gamma_rest(x, S.Zero)
                yield total - weight * LogGamma(x) + distributed(weight, split)

    def _bessel(self, total: Expr) -> Iterator[Expr]:
        """x cos(t) - log(I0(x)), both of which grow like x."""
        for (weight, x), (size, angle) in product(self._weighted(total, LogI0), self._weighted(total, sp.cos)):
            if size == -weight * x and self._ranges.sign(x) == 1:
                scaled = weight * LogScaledI0(x) - size * Versine(angle)
                yield total - weight * LogI0(x) - size * sp.cos(angle) + scaled

    def _scaled_tail(self, total: Expr) -> Iterator[Expr]:
        """log(Phi(x)) is about -x^2/2 far down its tail, which other terms may cancel."""
        for weight, x in self._weighted(total, LogPhi):
            powers = Add(*(t for t in Add.make_args(total) if not (self._is_logarithmic(t) or self._is_data(t))))
            if weight != 1 or powers.atoms(sp.Function) - powers.atoms(sp.exp) or sp.count_ops(powers + x) > 60:
                continue
            left = sp.expand(powers - x**2 / 2)
            if x.free_symbols - left.free_symbols:
                far = sp.factor(left) + LogScaledPhi(x)
                yield total - powers - LogPhi(x) + sp.Piecewise((far, x < 0), (powers + LogPhi(x), True))

    def _regrouped(self, total: Expr) -> Expr:
        """With the data that multiply one thing summed again, and then the plain logarithms that share a weight."""
        by_rest: dict[Expr, Expr] = defaultdict(lambda: S.Zero)
        for term in Add.make_args(total):
            weight = Mul(*(f for f in Mul.make_args(term) if f.is_Number or f in self._data))
            by_rest[term / weight] += weight
        addends, by_weight = [], defaultdict(list)
        for rest, weight in by_rest.items():
            logs = [f for f in Mul.make_args(rest) if isinstance(f, log) or f in self._logarithmic]
            low, high = self._ranges.bounds(weight)
            if weight.free_symbols & self._rewriter.zeros and low <= 0 <= high:
                addends.append(Times(weight, rest))
            elif len(logs) == 1 and weight.is_number and not self._is_data(rest / logs[0]):
                by_weight[rest / logs[0]].append(weight * logs[0])
            else:
                addends.append(weight * rest)
        return Add(*addends, *(weight * Add(*logs) for weight, logs in by_weight.items()))


def _is_tail(factor: Expr) -> bool:
    """Whether it underflows at a moderate predictor, as the probit and the complementary log-log link do."""
    return isinstance(factor, Phi) or (isinstance(factor, sp.exp | Expm1) and factor.args[0].has(sp.exp))


def _size(total: Expr) -> int:
    return 0 if total == 0 else len(Add.make_args(total))


def _multiplier(total: Expr, monomial: Expr) -> Expr:
    factors = set(Mul.make_args(monomial.as_coeff_Mul()[1]))
    return Add(*(term / monomial for term in Add.make_args(total) if factors <= set(Mul.make_args(term))))
