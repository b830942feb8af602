"""Intervals for predictions, by the delta method or by profiling each distinct row."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtr

from symlik.declare.domains import Interval
from symlik.distribution import functions
from symlik.infer.fitted import Fitted
from symlik.infer.profile import Profiler
from symlik.infer.quantities import Quantity, differences, linear
from symlik.infer.targets import Tail, Target
from symlik.model.plan import CHAINED
from symlik.model.structure import as_slice, take, unit_free
from symlik.model.sweep import Sweep
from symlik.numerics import arrow
from symlik.progress import tracked

_STEP = 1e-2  # standard errors; quadrature's noise rules out less
_PIECE = 2**19  # numbers in the Jacobian of the rows that are worked on at a time


def pieces(sweep: Sweep, width: int) -> Iterator[tuple[slice, Sweep]]:
    """The rows in runs that have room for `width` numbers each."""
    length = max(256, _PIECE // width)
    for first in range(0, sweep.n, length):
        run = slice(first, min(sweep.n, first + length))
        whole = length >= sweep.n
        yield run, sweep if whole else Sweep(sweep.model, sweep.basis, take(sweep.rows, run), run.stop - first)


class Linearised:
    """Some rows' psi, its standard error, and its slopes in the predictors that it uses."""

    def __init__(self, fitted: Fitted, rows: Sweep, target: Target) -> None:
        model, theta, (root, leading) = fitted.model, fitted.estimate.theta, fitted.estimate.root
        k = len(model.predictors)
        self.used = list(range(k)) if target.parameter is None else [target.parameter]
        self.eta, self.whitened, variances, headings = rows.predictors(theta), [], [], []
        for a in self.used:
            own: Any = np.zeros(1)  # the variance from the largest factor, which no two predictors share
            if model.predictors[a].slots or model.predictors[a].sparse:
                jacobian = rows.jacobian(theta, a)
                self.whitened.append((jacobian @ root.T).T)
                own, heading = jacobian[:, : len(leading)].power(2) @ leading, jacobian @ fitted.estimate.drift
            else:
                span = as_slice(model.dense_ranges[a])
                jacobian = np.ones((1, 1)) if model.predictors[a].constant else rows.dense_jacobian(theta, a)
                self.whitened.append(root[:, span] @ jacobian)
                heading = fitted.estimate.drift[span] @ jacobian if fitted.boundary.any() else np.zeros(1)
            variances.append(own)
            headings.append(heading)
        if target.parameter is not None:
            self.psi, self.slopes = np.broadcast_to(self.eta[target.parameter], rows.n), np.ones((1, 1))
            self.steps = np.empty((0, rows.n))
            whole = self.whitened[0]
        else:
            points = np.array([np.broadcast_to(values, rows.n) for values in self.eta])
            self.steps = _steps(target, points, self._se(variances, rows.n))
            if target.noise:
                points = np.vstack([points, np.zeros(rows.n)])
                self.steps = np.vstack([self.steps, np.full(rows.n, _STEP)])
            self.psi, self.slopes, _ = differences(lambda at: target.psi(rows.known, at), points, self.steps, False)
            whole = sum(slope * each for slope, each in zip(self.slopes, self.whitened, strict=False))
        own = sum(slope**2 * each for slope, each in zip(self.slopes, variances, strict=False))
        self.se = np.broadcast_to(np.sqrt(np.einsum("jn,jn->n", whole, whole) + own), rows.n)
        self.limit = np.zeros(rows.n)  # the side to which psi runs off at the estimate
        self.irregular = np.False_  # whether the delta method fails
        if fitted.boundary.any():
            heading = sum(slope * each for slope, each in zip(self.slopes, headings, strict=False))
            self.limit += np.where(abs(heading) > 1e-2 * (target.unit or abs(self.psi)), np.sign(heading), 0)
            # A count's quantile stands still at a limit of its first parameter, though it is no better known for that.
            self.irregular = (self.limit != 0) | (target.counted & (abs(headings[0]) > 1e-2))
            for a in self.used if fitted.estimate.pinned.any() else ():
                reach, eta = target.code.parameters[a].predictors, self.eta[a]
                self.irregular |= np.minimum(eta - reach.low, reach.high - eta) < 1e-6 * (np.max(abs(eta)) or 1)

    def _se(self, variances: list[np.ndarray], n: int) -> np.ndarray:
        pairs = zip(self.whitened, variances, strict=True)
        return np.sqrt([np.broadcast_to(np.einsum("jn,jn->n", each, each) + own, n) for each, own in pairs])


def _steps(target: Target, eta: np.ndarray, se: np.ndarray) -> np.ndarray:
    """Steps in the predictors for differences of psi."""
    free = np.array([[unit_free(parameter)] for parameter in target.code.parameters])
    steps = _STEP * np.where(se > 0, np.where(free, np.minimum(se, 1), se), 1e-3 * abs(eta) + 1e-100)
    return np.maximum(steps, 1e-10 * abs(eta))


def wald(fitted: Fitted, sweep: Sweep, target: Target, multiple: float) -> np.ndarray:
    """The delta method on the scale of psi: the two ends, as rows. They are NaN for a prediction at a limit."""
    ends, sides = np.empty((2, sweep.n)), np.array([[-multiple], [multiple]])
    width = (sweep.p - sweep.d + 1) * (1 if target.parameter is not None else len(fitted.model.predictors))
    for run, rows in tracked(pieces(sweep, width), "Predicting"):
        near = Linearised(fitted, rows, target)
        se = np.where(near.irregular, np.nan, near.se) if fitted.boundary.any() else near.se
        if target.noise:
            scores = sides * np.sqrt(1 + (se / near.slopes[-1]) ** 2)
            ends[:, run] = functions.quantile(target.code, ndtr(scores), rows.known, near.eta)
        else:
            one, other = target.report(rows.known, near.psi + sides * se)
            np.minimum(one, other, out=ends[0, run])
            np.maximum(one, other, out=ends[1, run])
    return ends


def distinct_rows(fitted: Fitted, sweep: Sweep, target: Target) -> tuple[np.ndarray, np.ndarray]:
    """One row of each kind, and each row's kind. Rows are alike if their predictors are, at the estimate and off it."""
    import pandas as pd

    theta, (root, leading) = fitted.estimate.theta, fitted.estimate.root
    size = np.sqrt(np.square(root).sum(axis=0) + np.pad(leading, (0, sweep.p - len(leading))))
    nudged = theta + np.random.default_rng(0).uniform(0.1, 1, sweep.p) * np.minimum(
        size + 1e-3 * abs(theta), 0.1 + abs(theta)
    )
    used = slice(None) if target.parameter is None else slice(target.parameter, target.parameter + 1)
    kind, known = np.zeros(sweep.n, dtype=np.int64), sweep.known if target.parameter is None else []
    for values in (*known, *sweep.predictors(theta)[used], *sweep.predictors(nudged)[used]):
        if values.ndim:
            kind = pd.factorize(kind * sweep.n + pd.factorize(values, use_na_sentinel=False)[0])[0]
    first = np.zeros(kind.max(initial=-1) + 1, dtype=np.intp)
    first[kind] = np.arange(sweep.n)
    return first, kind


def profiled(profiler: Profiler, rows: Sweep, target: Target, cutoff: float) -> Iterator[list[float]]:
    """The ends of each row's interval in turn, as values of psi. The rows are few."""
    if target.is_quantile and (target.counted or target.code.masses):
        guesses = wald(profiler.fitted, rows, target, math.sqrt(cutoff))
        for i, guess in enumerate(guesses.T):
            row = rows.subset(np.array([i]))
            ends = [_by_cdf(profiler, row, target, cutoff, side, at) for side, at in zip((-1, 1), guess, strict=True)]
            with np.errstate(divide="ignore"):
                psi = target.forward(np.array(ends))
            yield psi.tolist()
    else:
        for quantity, psi in _quantities(profiler.fitted, rows, target):
            # An infinite mean says nothing of where the finite ones begin.
            yield profiler.ends(quantity, cutoff) if psi < math.inf else [math.nan, psi]


def _by_cdf(profiler: Profiler, row: Sweep, target: Target, cutoff: float, side: int, guess: float) -> float:
    """An end for a quantile that sticks at probability masses.

    It is the least value whose cdf reaches the probability: somewhere in the region (lower end) or everywhere in it.
    """

    def excess(value: float) -> float:
        ((quantity, _),) = _quantities(profiler.fitted, row, Tail(target, value))
        return profiler.ends(quantity, cutoff, [-side])[0]

    eta = row.predictors(profiler.theta[: row.p])
    low, high = (float(np.ravel(end)[0]) for end in functions.support(target.code, row.known, eta))
    if not target.noise and target.what in (0, 1):
        return high if target.what else low
    if not target.counted:
        from scipy.optimize import brentq

        first, last = functions.quantile(target.code, np.array([1e-12, 1 - 1e-12]), row.known, eta)
        if (at_first := excess(first) >= 0) or excess(last) < 0:
            return low if at_first else high
        return brentq(lambda value: math.atan(excess(value)), first, last, xtol=1e-12 * (last - first), rtol=1e-7)
    short, count, stride = low - 1, guess if low <= guess < math.inf else low, 1.0
    while high - short > 1:
        count = min(max(count, short + 1), high - 1)
        if count > 2**53:
            return math.inf
        short, high, onward = (short, count, -stride) if excess(count) >= 0 else (count, high, stride)
        count, stride = count + onward if short < count + onward < high else (short + high) // 2, 2 * stride
    return high


def _quantities(fitted: Fitted, rows: Sweep, target: Target) -> Iterator[tuple[Quantity, float]]:
    """Each row's psi as a function of the coefficients, and its estimate."""
    theta, near, name = fitted.estimate.theta, Linearised(fitted, rows, target), f"the prediction of {target.what}"
    jacobians = [rows.jacobian(theta, a) for a in near.used]
    curved = [bool(fitted.model.predictors[a].curve) for a in near.used]
    for i in range(rows.n):
        entries = [
            (each.indices[slice(*each.indptr[i : i + 2])], each.data[slice(*each.indptr[i : i + 2])])
            for each in jacobians
        ]
        if target.parameter is not None and not curved[0]:
            weights = np.bincount(*entries[0], minlength=rows.p) * ~fitted.basis.aliased
            quantity = linear(name, weights, float(near.psi[i] - weights @ theta))
        else:
            touched = [places[(values != 0) | bent] for (places, values), bent in zip(entries, curved, strict=True)]
            own = np.unique(np.concatenate(touched)).astype(np.intp)
            quantity = _nonlinear(name, rows.subset(np.array([i])), target, theta, own, near.steps[:, i])
        report = partial(target.report, [np.broadcast_to(values, rows.n)[i] for values in rows.known])
        yield quantity._replace(report=report, unit=target.unit, limit=float(near.limit[i])), float(near.psi[i])  # type: ignore[arg-type]


def _nonlinear(
    name: str, row: Sweep, target: Target, theta: np.ndarray, own: np.ndarray, steps: np.ndarray
) -> Quantity:
    model, a = row.model, target.parameter
    k, p = len(model.predictors), model.p
    places, lower = 1 + p + arrow.places(own, p, model.d), np.tril_indices(k)
    known = [np.ravel(values)[0] for values in row.known]
    # The row's own sweep applies the chain rule to whatever stands in `terms`.
    terms = np.zeros((1 + k + len(lower[0]), 1))
    chain = Sweep(model, row.basis, {key: v for key, v in row.rows.items() if key != "weight"}, 1, given=terms)
    reaches = [*(parameter.predictors for parameter in model.code.parameters), *[Interval()] * target.noise]
    low, high = np.array([(reach.low, reach.high) for reach in reaches]).T
    first = np.concatenate([*map(np.ravel, row.predictors(theta)), [0.0] * target.noise])

    def derivatives(point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        eta = np.concatenate([*map(np.ravel, row.predictors(point[:p])), point[p:]])
        if a is None:
            wide = np.minimum(np.maximum(steps, 1e-4 * abs(eta - first)), np.minimum(eta - low, high - eta) / 3)
            for shrink in 30.0 ** -np.arange(4):  # a moment may be infinite a step away
                psi, slope, bend = differences(lambda at: target.psi(known, at), eta, shrink * wide)
                if not math.isfinite(psi) or math.isfinite(slope.sum() + bend.sum()):
                    break
            terms[1:, 0] = [*slope[:k], *bend[lower]]
        else:
            psi, terms[1 + a] = eta[a], 1
        sums = chain.sums(point[:p], CHAINED)
        gradient, hessian = sums[1 + own], sums[places]
        if target.noise:
            terms[1 : 1 + k, 0] = bend[k, :k]
            beside = chain.sums(point[:p], CHAINED)[1 + own]
            gradient = np.append(gradient, slope[k])
            hessian = np.block([[hessian, beside[:, None]], [beside, bend[k, k]]])
        return float(psi), gradient, hessian

    return Quantity(name, np.append(own, p) if target.noise else own, derivatives, float, float)
