"""A density integrated numerically at one point of its parameters, with a measure of doubt."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import sympy

from symlik.derive.declaration import Declaration
from symlik.derive.evaluation import Point, evaluate
from symlik.derive.logarithm import gamma_factors, log_density
from symlik.derive.numbers import exact
from symlik.derive.support import breaks, support

_STEP = 1 / 16
_T = np.arange(-64, 65) * _STEP
_COUNTS = 300  # summed one by one; a heavier tail is then integrated
_SETTLED, _SHARES = 1e-6, np.array([0.01, 0.5, 0.99])
_LAST_COUNT = 1e10  # beyond it, differences of log-gammas are noise


class Density:
    """A declaration's density, ends and breaks, as numbers."""

    def __init__(self, declaration: Declaration) -> None:
        self.declaration = declaration
        self.ends = support(declaration) or (exact(declaration.response.low), exact(declaration.response.high))
        self.breaks = breaks(declaration)
        self._log = _log_without_overflow(declaration.density, declaration)

    def log(self, point: Point, y: Any) -> np.ndarray:
        """The log density; NaN where the density is negative or has no value."""
        return self.at(self._log, point, y)

    def at(self, expr: sympy.Expr, point: Point, y: Any) -> np.ndarray:
        """An expression's values at these responses."""
        return np.broadcast_to(evaluate(expr, {**point, self.declaration.y: y}), np.shape(y))


def _log_without_overflow(density: sympy.Expr, declaration: Declaration) -> sympy.Expr:
    """The log density, with each product of gamma functions that is left inside a sum taken through its own log."""

    def addend(term: sympy.Expr) -> sympy.Expr:
        if not any(gamma_factors(call) and call.has(declaration.y) for call in term.atoms(sympy.Function)):
            return term
        sign = -1 if term.as_coeff_Mul()[0] < 0 else 1
        return sign * sympy.exp(_log_without_overflow(sign * term, declaration), evaluate=False)

    log = log_density(density, declaration.domains)
    sums = (call for call in log.atoms(sympy.log) if call.args[0].is_Add)
    return log.xreplace({call: sympy.log(sympy.Add(*map(addend, call.args[0].args)), evaluate=False) for call in sums})


@dataclass(frozen=True)
class Mass:
    """The probabilities that a rule puts on its nodes. Their sum is `total`, give or take `doubt`."""

    point: Point
    nodes: np.ndarray
    masses: np.ndarray
    total: float  # NaN if the density is negative or has no value somewhere
    doubt: float


def mass(density: Density, point: Point, up_to: float = math.inf) -> Mass:
    """Integrate or sum the density over its support, or over the part up to a response."""
    low, high = (float(evaluate(end, point)) for end in density.ends)
    high = min(high, up_to)
    if not low <= high:
        return Mass(point, np.empty(0), np.empty(0), 0.0, 0.0)
    with np.errstate(all="ignore"):
        if density.declaration.response.discrete:
            return _joined(density, point, _sums(density, point, low, high))
        cuts = {low, high, *(at for each in density.breaks if low < (at := float(evaluate(each, point))) < high)}
        cuts |= _peaks(density, point, cuts)
        atoms = np.array(density.declaration.masses)
        for _ in range(2):
            pieces = [_piece(density, point, a, b) for a, b in pairwise(sorted(cuts))]
            found = _joined(density, point, [*pieces, (atoms, np.exp(density.log(point, atoms)), 0.0)])
            if not (found.doubt > _SETTLED and 0 < found.total < math.inf):
                break
            # The mass may lie on a scale far from 1. Cutting at its quantiles puts nodes there.
            cuts |= set(found.nodes[np.searchsorted(np.cumsum(found.masses), found.total * _SHARES)])
        return found


def spoilt(density: Density, found: Mass) -> bool:
    """Whether the formula as written has lost its digits at this point, so that the mass found says nothing of it."""
    if not math.isfinite(found.total):
        return False
    formula, y = density.declaration.density, density.declaration.y
    for node in found.nodes[np.searchsorted(np.cumsum(found.masses), found.total * _SHARES)]:
        point = {**found.point, y: node}
        if all(abs(evaluate(call.exp, point)) < 1e15 for call in formula.atoms(sympy.exp)):  # or mpmath would stall
            precise = formula.xreplace({symbol: sympy.Float(value, 60) for symbol, value in point.items()}).evalf(60)
            if precise.is_Number and not abs(np.exp(density.log(found.point, node)) - precise) <= 1e-8 * abs(precise):
                return True
    return False


Piece = tuple[np.ndarray, np.ndarray, float]  # nodes, masses, doubt


def _joined(density: Density, point: Point, pieces: list[Piece]) -> Mass:
    nodes, masses = (np.concatenate([piece[part] for piece in pieces]) for part in (0, 1))
    order = np.argsort(nodes)
    nodes, masses = nodes[order], masses[order]
    # The log of a product is taken factor by factor, which may hide the product's sign.
    negative = (density.at(density.declaration.density, point, nodes[masses > 1e-9]) < 0).any()
    return Mass(point, nodes, masses, math.nan if negative else float(masses.sum()), sum(piece[2] for piece in pieces))


def _sums(density: Density, point: Point, low: float, high: float) -> list[Piece]:
    first = low if math.isfinite(low) else min(high, _COUNTS) - 2 * _COUNTS
    counts = np.arange(first, min(high, max(first, 0) + _COUNTS) + 1)
    masses = np.exp(density.log(point, counts))
    pieces = [(counts, masses, 0.0)]
    for a, b, edge in ((low - 0.5, counts[0] - 0.5, masses[:2]), (counts[-1] + 0.5, high + 0.5, masses[-2:])):
        if a < b and (edge.max() > 1e-16 or masses.sum() < 0.5):
            cuts = sorted({a, b} | _peaks(density, point, {a, b}))
            pieces += [_piece(density, point, *ends) for ends in pairwise(cuts)]
            pieces.append((np.empty(0), np.empty(0), float(np.ptp(edge))))  # bounds the midpoint rule's error
    return pieces


def _rule(low: float, high: float) -> tuple[np.ndarray, np.ndarray]:
    """Double-exponential nodes and weights, which suit heavy tails and poles at the ends alike."""
    u, du = np.pi / 2 * np.sinh(_T), np.pi / 2 * np.cosh(_T) * _STEP
    if math.isfinite(high - low):
        gap = (high - low) / (1 + np.exp(2 * np.abs(u)))
        return np.where(u < 0, low + gap, high - gap), (high - low) / 2 * du / np.cosh(u) ** 2
    if math.isfinite(low) or math.isfinite(high):
        return (low + np.exp(u) if math.isfinite(low) else high - np.exp(u)), np.exp(u) * du
    return np.sinh(u), np.cosh(u) * du


def _piece(density: Density, point: Point, low: float, high: float) -> Piece:
    nodes, weights = _rule(low, high)
    masses = weights * np.exp(density.log(point, nodes))
    usable = (
        (low < nodes)
        & (nodes < high)
        & (np.abs(nodes) < _LAST_COUNT if density.declaration.response.discrete else True)
    )
    # Rounding spoils the outermost nodes of a sound density too, so only a failure between sound ones counts.
    sound = np.flatnonzero(usable & np.isfinite(masses))
    if not len(sound):
        return nodes[:1], np.array([math.nan if usable.any() else 0.0]), 0.0
    kept = np.arange(sound[0], sound[-1] + 1)
    # Overflow far out in a tail may come and go; it matters only if there is mass beside it.
    faint = np.convolve(np.nan_to_num(masses[kept], nan=0, posinf=0), np.ones(3))[1:-1] < 1e-30
    masses = np.where(faint & np.isnan(masses[kept]), 0, masses[kept])
    coarse = 2 * masses[kept % 2 == 0].sum()
    return nodes[kept], masses, float(abs(masses.sum() - coarse) + 4 * (masses[0] + masses[-1]))


def _peaks(density: Density, point: Point, cuts: set[float]) -> set[float]:
    """The density's highest local maxima. Cutting there puts nodes where the mass is."""
    nodes = np.unique(np.concatenate([_rule(a, b)[0] for a, b in pairwise(sorted(cuts))]))
    nodes = nodes[np.abs(nodes) < _LAST_COUNT]
    heights = np.nan_to_num(density.log(point, nodes), nan=-np.inf)
    middle = heights[1:-1]
    tops = 1 + np.flatnonzero((middle > heights[:-2] + 1e-9) & (middle > heights[2:] + 1e-9))
    peaks = set()
    for top in tops[np.argsort(-heights[tops])][:6]:
        low, high = nodes[top - 1], nodes[top + 1]
        for _ in range(3):
            grid = np.linspace(low, high, 35)
            best = 1 + np.argmax(np.nan_to_num(density.log(point, grid[1:-1]), nan=-np.inf))
            low, high = grid[best - 1], grid[best + 1]
        peaks.add(float(low + high) / 2)
    return peaks
