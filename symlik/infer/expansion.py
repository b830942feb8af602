"""Profile intervals for very many predictions, where a pass over all the rows for each would take quadratic time.

With many rows the log-likelihood is nearly cubic over an interval's reach, and two passes for each coefficient give
its third derivatives. The predictions for which that is most in doubt are still profiled exactly, in order, until
many in a row agree with the expansion; the others take the expansion's ends.
"""

import math
from collections.abc import Iterator

import numpy as np

from symlik.infer import bands
from symlik.infer.fitted import Fitted
from symlik.infer.profile import Profiler
from symlik.infer.targets import Target
from symlik.model.plan import EXACT
from symlik.model.structure import as_slice
from symlik.model.sweep import Sweep
from symlik.progress import tracked

_FROM_ROWS = 1000  # distinct predictions
_LARGEST = 150  # coefficients; a prediction costs their cube
_AGREEMENT = 2e-4  # of an interval's width
_WITNESSES = 40


def profile_ends(fitted: Fitted, sweep: Sweep, target: Target, cutoff: float) -> np.ndarray:
    """The two ends for each row, as values of psi."""
    profiler, ends, order = Profiler(fitted, target.noise), np.full((2, sweep.n), np.nan), np.arange(sweep.n)
    if sweep.n >= max(_FROM_ROWS, 10 * sweep.p) and sweep.p <= _LARGEST and not fitted.boundary.any():
        with np.errstate(all="ignore"):
            ends, doubt = _expanded(fitted, sweep, target, math.sqrt(cutoff))
        order = np.argsort(-np.where(np.isfinite(ends).all(axis=0) & (doubt >= 0), doubt, np.inf), kind="stable")
    agreed, found = 0, tracked(_in_order(profiler, sweep, target, cutoff, order), "Profiling", sweep.n)
    for row, exact in zip(order, found, strict=False):
        (low, high), (lower, upper), ends[:, row] = ends[:, row].tolist(), exact, exact
        close = abs(low - lower) <= _AGREEMENT * (upper - lower) >= abs(high - upper) and upper - lower < math.inf
        if target.counted:
            known = [np.broadcast_to(values, sweep.n)[row] for values in sweep.known]
            close = np.array_equal(*target.report(known, np.array([[low, high], exact])))
        agreed = agreed + 1 if close else 0
        if agreed >= _WITNESSES:
            break
    return ends


def _in_order(
    profiler: Profiler, sweep: Sweep, target: Target, cutoff: float, order: np.ndarray
) -> Iterator[list[float]]:
    for first in range(0, len(order), 256):
        yield from bands.profiled(profiler, sweep.subset(order[first : first + 256]), target, cutoff)


def _expanded(fitted: Fitted, sweep: Sweep, target: Target, goal: float) -> tuple[np.ndarray, np.ndarray]:
    """Each row's ends, and a measure of the terms that they leave out."""
    likelihood, theta, (root, leading) = fitted.estimate.likelihood, fitted.estimate.theta, fitted.estimate.root
    # In z, with theta = estimate + z @ axes, the information is the identity.
    axes = np.vstack([np.eye(len(leading), sweep.p) * np.sqrt(leading)[:, None], root])

    def curvature(point: np.ndarray) -> np.ndarray:
        return axes @ likelihood.curvature(likelihood.sums(point, EXACT)) @ axes.T

    p, centre = sweep.p, curvature(theta)
    third, fourth = np.empty((p, p, p)), np.zeros((p, p))
    for j, axis in enumerate(tracked(axes, "Expanding the likelihood", p)):
        up, down = curvature(theta + axis), curvature(theta - axis)
        third[j], fourth = (up - down) / 2, fourth + up + down - 2 * centre
    ends, doubt = np.empty((2, sweep.n)), np.empty(sweep.n)
    for run, rows in tracked(bands.pieces(sweep, p * p // 4 + 4 * p), "Predicting"):
        near = bands.Linearised(fitted, rows, target)
        whitened = [_whitened(rows, theta, a, axes) for a in near.used]
        gradient = sum(slope * each for slope, each in zip(near.slopes, whitened, strict=False))
        se = np.hypot(near.se, near.slopes[-1]) if target.noise else near.se
        direction = np.broadcast_to(gradient / (se + (se == 0)), (p, rows.n))
        pull = np.einsum("ijn,jn->in", (third.reshape(-1, p) @ direction).reshape(p, p, -1), direction)
        skew, moves = (pull * direction).sum(axis=0), [(each * direction).sum(axis=0) for each in whitened]
        bends = [_bend(rows, theta, a, axes, direction) for a in near.used]
        for row, side in enumerate((-1, 1)):
            reach, points = side * goal - goal**2 * skew / 6, list(near.eta)
            for a, move, bend in zip(near.used, moves, bends, strict=True):
                points[a] = points[a] + reach * move + reach**2 * bend / 2
            ends[row, run] = target.psi(rows.known, points + ([reach * near.slopes[-1] / se] if target.noise else []))
        lopsided = (ends[:, run].sum(axis=0) - 2 * near.psi) / (goal**2 * se + (se == 0))
        doubt[run] = np.square(pull).sum(axis=0) + abs((fourth @ direction * direction).sum(axis=0)) / 6 + lopsided**2
    return ends, doubt


def _whitened(rows: Sweep, theta: np.ndarray, a: int, axes: np.ndarray) -> np.ndarray:
    """The derivatives of predictor a in z: a column for each row."""
    predictor = rows.model.predictors[a]
    if predictor.slots or predictor.sparse:
        return (rows.jacobian(theta, a) @ axes.T).T
    return axes[:, as_slice(rows.model.dense_ranges[a])] @ rows.dense_jacobian(theta, a)


def _bend(rows: Sweep, theta: np.ndarray, a: int, axes: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """The second derivative of predictor a along each row's direction."""
    total = np.zeros(rows.n)
    for axis, share in zip(axes if rows.model.predictors[a].curve else (), direction, strict=False):
        change = _whitened(rows, theta + axis, a, axes) - _whitened(rows, theta - axis, a, axes)
        total += share * (change * direction).sum(axis=0) / 2
    return total
