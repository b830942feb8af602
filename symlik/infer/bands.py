"""Intervals for predictions, by the delta method or by profiling each distinct row."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.special import ndtr

from symlik.distribution import functions
from symlik.infer.fitted import Fitted
from symlik.infer.profile import Profiler
from symlik.infer.quantities import Quantity, differences, linear
from symlik.infer.targets import Target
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
        yield (
            run,
            sweep if length >= sweep.n else Sweep(sweep.model, sweep.basis, take(sweep.rows, run), run.stop - first),
        )


class Linearised:
    """Some rows' psi, its standard error, and its slopes in the predictors that it uses."""

    def __init__(self, fitted: Fitted, rows: Sweep, target: Target) -> None:
        model, theta, (root, leading) = fitted.model, fitted.estimate.theta, fitted.estimate.root
        k = len(model.predictors)
        self.used = list(range(k)) if target.parameter is None else [target.parameter]
        self.eta, self.whitened, variances, headings = rows.predictors(theta), [], [], []
        for a in self.used:
            own = np.zeros(1)  # the variance from the largest factor, which no two predictors share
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
            self.steps = (
                _steps(target, self.used, self.psi[None], self._se(variances, rows.n))
                if model.predictors[target.parameter].curve
                else None
            )
            self.whole = self.whitened[0]
        else:
            points = np.array([np.broadcast_to(values, rows.n) for values in self.eta])
            self.steps = _steps(target, self.used, points, self._se(variances, rows.n))
            if target.noise:
                points, self.steps = (
                    np.vstack([points, np.zeros(rows.n)]),
                    np.vstack([self.steps, np.full(rows.n, _STEP)]),
                )
            self.psi, self.slopes, _ = differences(lambda at: target.psi(rows.known, at), points, self.steps, False)
            self.whole = sum(slope * each for slope, each in zip(self.slopes, self.whitened, strict=False))
        own = sum(slope**2 * each for slope, each in zip(self.slopes, variances, strict=False))
        self.se = np.broadcast_to(np.sqrt(np.einsum("jn,jn->n", self.whole, self.whole) + own), rows.n)
        self.limit = np.zeros(rows.n)  # the side to which psi runs off at the estimate
        if fitted.boundary.any():
            heading = sum(slope * each for slope, each in zip(self.slopes, headings, strict=False))
            self.limit += np.where(abs(heading) > 1e-2 * (target.unit or abs(self.psi)), np.sign(heading), 0)

    def _se(self, variances: list[np.ndarray], n: int) -> np.ndarray:
        pairs = zip(self.whitened, variances, strict=True)
        return np.sqrt([np.broadcast_to(np.einsum("jn,jn->n", each, each) + own, n) for each, own in pairs])


def _steps(target: Target, used: list[int], eta: np.ndarray, se: np.ndarray) -> np.ndarray:
    """Steps in the predictors for differences of psi."""
    free = np.array([[unit_free(target.code.parameters[a])] for a in used])
    steps = _STEP * np.where(se > 0, np.where(free, np.minimum(se, 1), se), 1e-3 * abs(eta) + 1e-100)
    return np.maximum(steps, 1e-10 * abs(eta))


def wald(fitted: Fitted, sweep: Sweep, target: Target, multiple: float) -> np.ndarray:
    """The delta method on the scale of psi: the two ends, as rows. They are NaN for a prediction at a limit."""
    ends, sides = np.empty((2, sweep.n)), np.array([[-multiple], [multiple]])
    width = (sweep.p - sweep.d + 1) * (1 if target.parameter is not None else len(fitted.model.predictors))
    for run, rows in tracked(pieces(sweep, width), "Predicting"):
        near = Linearised(fitted, rows, target)
        se = np.where(near.limit == 0, near.se, np.nan) if fitted.boundary.any() else near.se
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


def profiled(profiler: Profiler, sweep: Sweep, target: Target, cutoff: float) -> Iterator[list[float]]:
    """The ends of each row's interval in turn, as values of psi."""
    fitted, name = profiler.fitted, f"the prediction of {target.what}"
    theta, a = fitted.estimate.theta, target.parameter
    for _, rows in pieces(sweep, 64 * (sweep.p - sweep.d + 1)):
        near = Linearised(fitted, rows, target)
        jacobians = [rows.jacobian(theta, b) for b in near.used]
        for i in range(rows.n):
            entries = [slice(*each.indptr[i : i + 2]) for each in jacobians]
            if near.steps is None and a is not None:
                weights = np.bincount(jacobians[0].indices[entries[0]], jacobians[0].data[entries[0]], sweep.p)
                weights[fitted.basis.aliased] = 0
                quantity = linear(name, weights, float(near.psi[i] - weights @ theta))
            else:
                curved = [bool(fitted.model.predictors[b].curve) for b in near.used]
                touched = zip(jacobians, entries, curved, strict=True)
                own = np.unique(np.concatenate([j.indices[at][(j.data[at] != 0) | bent] for j, at, bent in touched]))
                assert near.steps is not None
                quantity = _nonlinear(name, rows.subset(np.array([i])), target, own.astype(np.intp), near.steps[:, i])
            known = [np.broadcast_to(values, rows.n)[i] for values in rows.known]
            report = lambda psi, known=known: float(target.report(known, psi))  # noqa: E731
            quantity = quantity._replace(report=report, unit=target.unit, limit=float(near.limit[i]))
            if quantity.limit or near.se[i] != 0 or target.noise:
                yield profiler.ends(quantity, cutoff) if near.psi[i] < math.inf else [math.nan, near.psi[i]]
            else:  # as a curve is at a point that it passes through whatever its coefficients
                yield [near.psi[i]] * 2


def _nonlinear(name: str, row: Sweep, target: Target, own: np.ndarray, steps: np.ndarray) -> Quantity:
    model, a = row.model, target.parameter
    k, p = len(model.predictors), model.p
    places, lower = 1 + p + arrow.places(own, p, model.d), np.tril_indices(k)
    known = [np.ravel(values)[0] for values in row.known]
    # The row's own sweep applies the chain rule to whatever stands in `terms`.
    terms = np.zeros((1 + k + len(lower[0]), 1))
    chain = Sweep(model, row.basis, {key: v for key, v in row.rows.items() if key != "weight"}, 1, given=terms)

    def derivatives(point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        eta = np.concatenate([*map(np.ravel, row.predictors(point[:p])), point[p:]])
        if a is None:
            psi, slope, bend = differences(lambda at: target.psi(known, at), eta, np.maximum(steps, 1e-9 * abs(eta)))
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
