"""The expected information, the mean and the variance in closed form, each confirmed by quadrature."""

import contextlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import sympy
from sympy import S

from symlik.derive.atoms import NotClosed, branches, size, smooth_log
from symlik.derive.declaration import Declaration
from symlik.derive.evaluation import evaluate
from symlik.derive.identities import Identities
from symlik.derive.probes import Probe, confirmed, probes
from symlik.derive.series import ONE
from symlik.derive.substitution import Expectation, Substitution, substitutions, surely_positive
from symlik.derive.tidy import oriented, tidy

_LARGEST_SCORES = 1500  # nodes in all; a density with more has never been seen to close
_MOST_SPURIOUS = 3


@dataclass(frozen=True)
class Moment(Expectation):
    """A mean or a variance, with its value where a condition fails: an infinity, or NaN if that is not known."""

    otherwise: sympy.Expr = S.NaN


class Expectations:
    """Closed expectations under one family. The constructor raises NotClosed where the method does not apply."""

    def __init__(self, declaration: Declaration) -> None:
        self._declaration, self._y = declaration, declaration.y
        self._branches, self._probes = branches(declaration), probes(declaration)
        self._log = smooth_log(self._branches.general, declaration)
        mixture = self._branches.general.as_independent(self._y, as_Add=False)[1].is_Add
        if (
            mixture
            or self._branches.general.has(sympy.Piecewise)
            or not self._probes
            or size(self._log) * len(declaration.parameters) > _LARGEST_SCORES
        ):
            raise NotClosed
        self._typical = self._probes[-1].point
        self._scores = {parameter: self._log.diff(parameter) for parameter in declaration.parameters}
        if sum(map(size, self._scores.values())) > _LARGEST_SCORES:
            raise NotClosed

    def information(self, a: sympy.Symbol, b: sympy.Symbol) -> Expectation | None:
        """One entry of the expected information."""
        kinked = any(call.has(self._y) for call in self._log.atoms(sympy.Abs, sympy.sign, sympy.Max, sympy.Min))
        # At a kink the Hessian holds a delta function, which the squared score does not.
        general = self._scores[a] * self._scores[b] if kinked else -self._scores[a].diff(b)
        masses = self._branches.special.values()
        outer = sympy.Add(*(tidy(mass.diff(a) * mass.diff(b)) / mass for mass in masses))
        curved = S.Zero if kinked else sympy.Add(*masses).diff(a).diff(b)
        for found in self._totals(general):
            value = tidy(found.value - curved) + outer
            value = oriented(min(value, tidy(value), key=size) if masses else value, self._typical)
            entry = Expectation(value, self._binding(found.conditions, value))
            numbers, scales = (self._expected(a, b), np.sqrt(self._expected(a, a) * self._expected(b, b)))
            if self._confirms(entry, numbers, scales):
                return entry
        return None

    def moments(self) -> tuple[Moment | None, Moment | None]:
        """The mean and the variance."""
        y = self._y
        means = np.array([probe.expect(probe.nodes) for probe in self._probes])
        spreads = np.array([np.ptp(probe.typical) for probe in self._probes])
        mean = self._moment(1, lambda total: total, means, spreads)
        if mean is None or S.Zero in mean.conditions:
            return mean, mean and replace(mean, otherwise=abs(mean.otherwise))
        if self._identities is not None and not mean.conditions:
            with contextlib.suppress(NotClosed):
                self._identities.differentiate(y)
        squares = [probe.expect((probe.nodes - centre) ** 2) for probe, centre in zip(self._probes, means, strict=True)]
        variance = self._moment(2, lambda total: total - mean.value**2, np.array(squares), 0 * spreads)
        if variance and mean.conditions and mean.otherwise is S.NaN:  # no mean, no variance
            exists = sympy.And(*(condition > 0 for condition in mean.conditions))
            variance = replace(variance, otherwise=sympy.Piecewise((variance.otherwise, exists), (S.NaN, True)))
        return mean, variance

    def _moment(
        self, order: int, finish: Callable[[sympy.Expr], sympy.Expr], numbers: np.ndarray, floor: np.ndarray
    ) -> Moment | None:
        special = sympy.Add(*(mass * point**order for point, mass in self._branches.special.items()))
        for found in self._totals(self._y**order):
            otherwise = found.otherwise if isinstance(found, Moment) else S.NaN
            conditions = _essential(found.conditions)
            if any(condition.is_nonpositive for condition in conditions):
                return Moment(S.NaN, (S.Zero,), otherwise)
            moment = Moment(oriented(tidy(finish(found.value + special)), self._typical), conditions, otherwise)
            if self._confirms(moment, numbers, floor):
                return moment
        return None

    def _totals(self, expr: sympy.Expr) -> Iterator[Expectation]:
        """The sum of density * expr over the general branch, by each method that finds one."""
        try:
            if self._identities is not None:
                yield Expectation(self._identities.total(expr))
                return
        except NotClosed:
            pass
        for substitution in self._substitutions:
            try:
                found = substitution.expect(expr)
                yield Moment(found.value * self._branches.weight, found.conditions, _divergence(substitution, expr))
            except NotClosed:
                continue

    @cached_property
    def _identities(self) -> Identities | None:
        # Where the support moves, the score's mean is zero only under conditions that the identities do not give.
        moving = any(end.has(*self._scores) for end in self._branches.ends)
        return None if moving else Identities(self._y, self._branches, self._scores)

    @cached_property
    def _substitutions(self) -> list[Substitution]:
        if self._declaration.response.discrete:
            return []
        special = [float(point) for point in self._branches.special]
        found = tuple(probe.without(special) for probe in self._probes)
        return list(substitutions(self._log, self._y, self._branches.ends, found))

    @cached_property
    def _score_values(self) -> list[dict[sympy.Symbol, np.ndarray]]:
        def values(probe: Probe, parameter: sympy.Symbol) -> np.ndarray:
            scores = probe.at(self._scores[parameter], probe.nodes)
            for point, mass in self._branches.special.items():
                scores = np.where(
                    probe.nodes == float(point), evaluate(mass.diff(parameter) / mass, probe.point), scores
                )
            return scores

        return [{parameter: values(probe, parameter) for parameter in self._scores} for probe in self._probes]

    def _expected(self, a: sympy.Symbol, b: sympy.Symbol) -> np.ndarray:
        pairs = zip(self._probes, self._score_values, strict=True)
        with np.errstate(all="ignore"):
            return np.array([probe.expect(scores[a] * scores[b]) for probe, scores in pairs])

    def _binding(self, conditions: tuple[sympy.Expr, ...], value: sympy.Expr) -> tuple[sympy.Expr, ...]:
        """Terms may diverge while their sum does not. The sum holds as far as the first pole that it really has."""

        def spurious(condition: sympy.Expr) -> bool:
            x = min(condition.free_symbols, key=str, default=None)
            if x is None or not (slope := condition.diff(x)).is_Number:
                return False
            edge = self._typical[x] - evaluate(condition / slope, self._typical)
            near, nearer = evaluate(value, {**self._typical, x: edge + np.array([1e-2, 1e-3]) / float(slope)})
            return bool(abs(nearer - near) < 0.1 * abs(near))

        binding = []
        for condition in _essential(conditions):
            for _ in range(_MOST_SPURIOUS):
                condition += int(spurious(condition) and not surely_positive(condition))
            binding += [] if surely_positive(condition) else [condition]
        return _essential(tuple(dict.fromkeys(binding)))

    def _confirms(self, found: Expectation, numbers: np.ndarray, floor: np.ndarray) -> bool:
        holds = [all(evaluate(each, probe.point) > 0 for each in found.conditions) for probe in self._probes]
        return confirmed(found.value, np.where(holds, numbers, math.nan), self._probes, floor)


def _essential(conditions: tuple[sympy.Expr, ...]) -> tuple[sympy.Expr, ...]:
    """The conditions that no other one plainly implies."""

    def implied(condition: sympy.Expr, by: sympy.Expr) -> bool:
        # As 1 + 2*x > 0 implies 1 + x > 0, and x - 2 > 0 implies x - 1 > 0.
        (c, rest), (d, other) = condition.as_coeff_Add(), by.as_coeff_Add()
        ratio = rest / other if other != 0 else S.NaN
        return bool(ratio.is_Rational and ratio > 0 and c > ratio * d)

    return tuple(each for each in conditions if not any(implied(each, other) for other in conditions))


def _divergence(substitution: Substitution, expr: sympy.Expr) -> sympy.Expr:
    """What the expectation of a power of y is where it diverges. That is sure only if y is a single shifted power."""
    y, order = expr.as_base_exp()
    if not y.is_Symbol or order not in (1, 2):
        return S.NaN
    leading = [c for rewriter in substitution.rewriters for key, c in rewriter(y).items() if key != ONE]
    if len(leading) > len(substitution.rewriters):
        return S.NaN
    if order == 2 or y.is_nonnegative:
        return S.Infinity
    return S.NaN if len(leading) > 1 else sympy.Piecewise((S.Infinity, leading[0] > 0), (S.NegativeInfinity, True))
