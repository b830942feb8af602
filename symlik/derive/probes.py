"""A family at a few generic values of its parameters, integrated numerically: what closed forms are held against."""

import functools
import itertools
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sympy
from numpy.typing import ArrayLike

from symlik.declare.domains import Interval
from symlik.derive.atoms import support_ends
from symlik.derive.declaration import Declaration
from symlik.derive.evaluation import Point, evaluate
from symlik.derive.logarithm import log_density
from symlik.derive.support import breaks

# The size of positive parameters, and the signs that real ones take in turn.
_SETTINGS = ((1.5, (1,)), (3.6, (-1,)), (0.7, (1, -1)), (4.7, (-1, 1)))
_SHARES = (0.04, 0.17, 0.33, 0.46, 0.61, 0.79, 0.95)
_STEPS = np.arange(-144, 145) / 32
_COUNTS = 400
_MOST_PASSES = 3
TOLERANCE = 1e-6


@dataclass(frozen=True, eq=False)
class Probe:
    """A quadrature rule for the family at `point`, and its cdf at some `typical` responses."""

    y: sympy.Symbol
    point: Point
    nodes: np.ndarray
    masses: np.ndarray
    coarse: np.ndarray  # the masses of a cruder rule on the same nodes
    typical: np.ndarray
    cdf: np.ndarray

    def at(self, expr: sympy.Basic, y: Any = None) -> Any:
        """The expression at these responses, or at the typical ones."""
        y = self.typical if y is None else y
        return np.broadcast_to(evaluate(expr, {**self.point, self.y: y}), np.shape(y))

    def expect(self, values: np.ndarray) -> float:
        """The expectation of values at the nodes; NaN unless the rule has settled on it."""
        with np.errstate(all="ignore"):
            values = np.where(np.isfinite(values) | (self.masses > 1e-12), values, 0)
            addends = values * self.masses
            doubt = abs(addends.sum() - values @ self.coarse)
            return float(addends.sum()) if doubt <= TOLERANCE / 100 * np.abs(addends).sum() else math.nan

    def proportional(self, expr: sympy.Expr, other: sympy.Expr) -> bool:
        """Whether two expressions keep one ratio, also far out in the tails, where no integral would notice."""
        inner = (self.nodes > self.nodes[0] + 1e-3) & (self.nodes < self.nodes[-1] - 1e-3) & (self.masses > 1e-100)
        with np.errstate(all="ignore"):
            ratios = self.at(expr, self.nodes[inner]) / self.at(other, self.nodes[inner])
        ratios = ratios[np.isfinite(ratios) & (ratios != 0)]
        return len(ratios) > 0 and bool(np.allclose(ratios, ratios[0], TOLERANCE, 0))

    def without(self, responses: Collection[float]) -> "Probe":
        """The rule for the family given that the response is none of these."""
        kept = ~np.isin(self.nodes, list(responses))
        total = self.masses[kept].sum()
        return replace(self, nodes=self.nodes[kept], masses=self.masses[kept] / total, coarse=self.coarse[kept] / total)


def confirmed(closed: sympy.Expr, numbers: ArrayLike, found: Sequence[Probe], floor: Any = 0) -> bool:
    """Whether a closed form gives each probe's number, and there is one. Errors are relative, down to `floor`."""
    wanted, values = np.array(numbers), np.array([evaluate(closed, probe.point) for probe in found])
    scale = np.abs(wanted) + floor
    settled = np.isfinite(scale)
    return bool(settled.any() and (np.abs(values - wanted) <= TOLERANCE * scale)[settled].all())


@functools.lru_cache(maxsize=8)
def probes(declaration: Declaration) -> tuple[Probe, ...]:
    """The family at those generic points where the rule finds all its mass."""
    if declaration.density.has(sympy.Integral, sympy.Sum):  # a window's probability, as `derive()` shows it
        return ()
    domains = declaration.parameters | declaration.known
    log, found = log_density(declaration.density, declaration.domains), []
    edges = [*support_ends(declaration), *breaks(declaration)]
    for size, signs in _SETTINGS:
        turns = itertools.cycle(signs)
        point = {
            symbol: _generic(domain, size, index, next(turns) if domain == Interval() else 1)
            for index, (symbol, domain) in enumerate(domains.items())
        }
        probe = _probe(declaration, log, edges, point)
        if abs(probe.expect(np.ones(len(probe.nodes))) - 1) < TOLERANCE / 10:
            found.append(probe)
    return tuple(found)


def signs_seen(declaration: Declaration) -> list[sympy.Basic]:
    """The sign of each parameter that can have both, yet has one at every probe. No closed form is trusted beyond."""
    domains, found = declaration.parameters | declaration.known, probes(declaration)
    crossing = [symbol for symbol, domain in domains.items() if domain.low < 0 < domain.high and not domain.discrete]
    signs = {symbol: {probe.point[symbol] > 0 for probe in found} for symbol in crossing}
    return [symbol >= 0 if True in seen else symbol <= 0 for symbol, seen in signs.items() if len(seen) == 1]


def _generic(domain: Interval, size: float, index: int, sign: int) -> float:
    spread = (0.618034 * (index + 1) + size) % 1  # irrational steps keep parameters apart
    if domain.discrete:
        return min(max(domain.low, 0) + 3 + index + round(size), domain.high)
    if math.isfinite(domain.high - domain.low):
        return domain.low + (domain.high - domain.low) * (0.25 + 0.5 * spread)
    if math.isfinite(domain.low):
        return domain.low + size * (1 + 0.3 * spread)
    if math.isfinite(domain.high):
        return domain.high - size * (1 + 0.3 * spread)
    return sign * (0.11 + 0.1 * spread)


def _probe(declaration: Declaration, log: sympy.Expr, edges: list[sympy.Expr], point: Point) -> Probe:
    y, response = declaration.y, declaration.response

    def weighed(nodes: np.ndarray, weights: np.ndarray, crude: np.ndarray) -> tuple[np.ndarray, ...]:
        with np.errstate(all="ignore"):
            masses = weights * np.exp(evaluate(log, {**point, y: nodes}))
        kept = np.flatnonzero(np.isfinite(masses) & (masses > 0))
        kept = kept[np.argsort(nodes[kept], kind="stable")]
        return nodes[kept], masses[kept], masses[kept] * crude[kept]

    def shares_of(nodes: np.ndarray, masses: np.ndarray) -> np.ndarray:
        return np.unique(
            nodes[np.searchsorted(np.cumsum(masses), masses.sum() * np.array(_SHARES))] if len(nodes) else []
        )

    if response.discrete:
        first = max(response.low, -_COUNTS // 2)
        counts = np.arange(first, min(response.high, first + _COUNTS) + 1)
        nodes, masses, coarse = weighed(counts, np.ones(len(counts)), np.ones(len(counts)))
        if len(nodes) > _COUNTS // 4:  # the sum was cut short
            coarse[-len(nodes) // 8 :] = 0
        typical = shares_of(nodes, masses)
    else:
        inside = {at for edge in edges if response.low < (at := float(evaluate(edge, point))) < response.high}
        cuts = {response.low, response.high, *declaration.masses, *inside}
        # Cutting again at typical values puts nodes where the mass is, and gives the cdf there.
        typical = np.empty(0)
        for _ in range(_MOST_PASSES):
            typical = shares_of(*weighed(*_rule(cuts | set(typical)))[:2])
            if len(typical) == len(_SHARES):
                break
        nodes, weights, crude = _rule(cuts | set(typical))
        ones = np.ones(len(declaration.masses))
        nodes, masses, coarse = weighed(np.r_[nodes, declaration.masses], np.r_[weights, ones], np.r_[crude, ones])
    cdf = np.array([masses[nodes <= value].sum() for value in typical])
    return Probe(y, point, nodes, masses, coarse, typical, cdf)


def _rule(cuts: set[float]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Double-exponential nodes and weights between the cuts, and the factors that double the step."""
    ends = sorted(cuts if any(map(math.isfinite, cuts)) else cuts | {0.0})
    u = np.pi / 2 * np.sinh(_STEPS)
    du = np.pi / 2 * np.cosh(_STEPS) * (_STEPS[1] - _STEPS[0])
    nodes, weights = [], []
    for low, high in itertools.pairwise(ends):
        if math.isfinite(high - low):
            gap = (high - low) / (1 + np.exp(2 * np.abs(u)))
            nodes.append(np.where(u < 0, low + gap, high - gap))
            weights.append((high - low) / 2 * du / np.cosh(u) ** 2)
        else:
            nodes.append(low + np.exp(u) if math.isfinite(low) else high - np.exp(u))
            weights.append(np.exp(u) * du)
    # The crude rule also stops earlier, so that an integral that is still growing at the ends shows.
    crude = 2.0 * (np.arange(len(u)) % 2 == 0) * (np.abs(_STEPS) < 4.1)
    inside = ~np.isin(np.concatenate(nodes), ends)
    return np.concatenate(nodes)[inside], np.concatenate(weights)[inside], np.tile(crude, len(nodes))[inside]
