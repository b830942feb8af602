"""Intervals for predictions: a parameter, the mean, the variance, a quantile, or a new observation.

A new observation is the quantile at a standard normal score, which is profiled together with the coefficients. For
the normal linear model that gives the exact t interval.
"""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import expit, logit, ndtr

from symlik.declare.domains import Interval
from symlik.distribution import functions
from symlik.infer.fitted import Fitted
from symlik.infer.prediction import function_for, predictors_of
from symlik.infer.profile import Profiler
from symlik.infer.quantities import Quantity, differences, linear
from symlik.model.plan import CHAINED
from symlik.model.structure import unit_free
from symlik.model.sweep import Sweep
from symlik.numerics import arrow
from symlik.progress import tracked

_STEP = 1e-2  # standard errors; quadrature's noise rules out less


def _scales(domain: Interval) -> tuple[Callable[[Any], Any], Callable[[Any], Any]]:
    """A map from the domain onto the line, and its inverse."""
    low, high = domain.low, domain.high
    if low > -math.inf and high < math.inf:
        return lambda x: logit((x - low) / (high - low)), lambda psi: low + (high - low) * expit(psi)
    if low > -math.inf:
        return lambda x: np.log(x - low), lambda psi: low + np.exp(psi)
    return np.asarray, np.asarray


class Target:
    """What is predicted, as a smooth function psi of a row's predictors, and perhaps of a normal score after them."""

    def __init__(self, fitted: Fitted, what: Any, sweep: Sweep) -> None:
        self.code, self.what, self.noise = fitted.model.code, what, what == "observation"
        self.value = function_for(fitted.model, "mean" if self.noise else what)
        names, response = [parameter.name for parameter in self.code.parameters], self.code.response
        self.is_quantile = self.noise or isinstance(what, Real)
        self.parameter = names.index(what) if what in names else self._equal_parameter(fitted, sweep)
        domain = Interval(0) if what == "variance" else Interval(response.low, response.high)
        if self.is_quantile and response.discrete:
            domain = Interval(response.low - 1)
        self._forward, self._back = _scales(domain)
        self.unit = float(
            domain.low > -math.inf if self.parameter is None else unit_free(self.code.parameters[self.parameter])
        )

    def _equal_parameter(self, fitted: Fitted, sweep: Sweep) -> int | None:
        """The parameter that the prediction is, as the mean often is: its link scale is then the natural one to use."""
        if self.noise or not sweep.n:
            return None
        row = sweep.subset(np.zeros(1, dtype=np.intp))
        eta = [
            value * np.array([1, 0.99, 1.01])[[a % 3, 0, (a + 1) % 3]] + 1e-3
            for a, value in enumerate(row.predictors(fitted.estimate.theta))
        ]
        values, parameters = self.value(row.known, eta), self.code.inverse_link(*eta)
        return next((a for a in range(len(eta)) if np.allclose(values, parameters[a], rtol=1e-9, atol=0)), None)

    def psi(self, known: list[Any], points: Any) -> np.ndarray:
        if self.parameter is not None:
            return np.asarray(points[self.parameter])
        with np.errstate(all="ignore"):
            if not self.is_quantile:
                return self._forward(self.value(known, list(points)))
            eta = list(points[: len(self.code.parameters)])
            q = ndtr(points[-1]) if self.noise else np.array(float(self.what))
            y = functions.quantile(self.code, q, known, eta)
            if self.code.response.discrete:  # spread each mass evenly over the unit below it
                above, below = (functions.cdf(self.code, y - back, known, eta) for back in (0, 1))
                y = y - (above - q) / (above - below)
            return self._forward(y)

    def report(self, psi: Any) -> np.ndarray:
        if self.parameter is not None:
            parameter = self.code.parameters[self.parameter]
            eta = np.clip(psi, parameter.predictors.low, parameter.predictors.high)
            return self.code.inverse_link(*[eta] * len(self.code.parameters))[self.parameter]
        with np.errstate(over="ignore"):
            values, response = self._back(psi), self.code.response
        return (
            np.clip(np.ceil(values - 1e-9), response.low, response.high) + 0.0
            if self.is_quantile and response.discrete
            else values
        )


def _predictor_covariances(fitted: Fitted, piece: Sweep) -> np.ndarray:
    """The covariance of each row's predictors, (k, k, n)."""
    root, leading = fitted.estimate.root
    jacobians = [piece.jacobian(fitted.estimate.theta, a) for a in range(len(fitted.model.predictors))]
    whitened = np.array([jacobian @ root.T for jacobian in jacobians])
    covariances = np.einsum("anj,bnj->abn", whitened, whitened)
    for a, jacobian in enumerate(jacobians if len(leading) else ()):
        covariances[a, a] += jacobian[:, : len(leading)].power(2) @ leading
    return covariances


def _points(fitted: Fitted, piece: Sweep, target: Target) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's arguments of psi, the steps for their differences, and the predictors' covariances."""
    covariances = _predictor_covariances(fitted, piece)
    eta = np.array([np.broadcast_to(values, piece.n) for values in predictors_of(fitted, piece)])
    se = np.sqrt(np.einsum("aan->an", covariances))
    free = np.array([[unit_free(parameter)] for parameter in target.code.parameters])
    steps = _STEP * np.where(se > 0, np.where(free, np.minimum(se, 1), se), 1e-3 * abs(eta) + 1e-100)
    if target.noise:
        eta, steps = np.vstack([eta, np.zeros(piece.n)]), np.vstack([steps, np.full(piece.n, _STEP)])
    return eta, steps, covariances


def wald(fitted: Fitted, sweep: Sweep, target: Target, multiple: float) -> np.ndarray:
    """The delta method on the scale of psi: the two ends, as rows."""
    ends, sides, k = np.empty((2, sweep.n)), np.array([[-multiple], [multiple]]), len(target.code.parameters)
    for run, piece in sweep.pieces():
        points, steps, covariances = _points(fitted, piece, target)
        if target.parameter is not None:
            psi, variance = points[target.parameter], covariances[target.parameter, target.parameter]
        else:
            psi, gradient, _ = differences(lambda at, piece=piece: target.psi(piece.known, at), points, steps, False)  # type: ignore[misc]
            variance = np.einsum("an,abn,bn->n", gradient[:k], covariances, gradient[:k])
        if target.noise:
            scores = sides * np.sqrt(1 + variance / gradient[k] ** 2)
            ends[:, run] = functions.quantile(target.code, ndtr(scores), piece.known, list(points[:k]))
        else:
            ends[:, run] = np.sort(target.report(psi + sides * np.sqrt(variance)), axis=0)
    return ends


def profile(fitted: Fitted, sweep: Sweep, target: Target, cutoff: float) -> np.ndarray:
    """Profile intervals, worked out once for each distinct row."""
    ends, profiler = np.empty((2, sweep.n)), Profiler(fitted, target.noise)
    nudged = fitted.estimate.theta + 1e-3 * np.cos(np.arange(sweep.p)) * np.sqrt(
        np.square(fitted.estimate.root[0]).sum(axis=0)
    )
    signature = [*sweep.known, *predictors_of(fitted, sweep), *sweep.predictors(nudged)]
    _, distinct, twin = np.unique(
        [np.broadcast_to(each, sweep.n) for each in signature], axis=1, return_index=True, return_inverse=True
    )
    for row in tracked(distinct, "Profiling", len(distinct)):
        ends[:, row] = profiler.interval(_quantity(fitted, sweep.subset(np.array([row])), target), cutoff)
    return ends[:, distinct[twin.ravel()]]


def _quantity(fitted: Fitted, row: Sweep, target: Target) -> Quantity:
    model, theta, a = fitted.model, fitted.estimate.theta, target.parameter
    name, k, p = f"the prediction of {target.what}", len(model.predictors), model.p
    scale = {"report": lambda psi: float(target.report(psi)), "unit": target.unit}
    if a is not None and not model.predictors[a].curve:
        weights = np.where(fitted.basis.aliased, 0, row.jacobian(theta, a).toarray()[0])
        heading = weights @ fitted.estimate.drift
        limit = (
            np.sign(heading)
            if fitted.boundary.any() and abs(heading) > 1e-2 * (target.unit or abs(weights @ theta))
            else 0
        )
        return linear(name, weights, float(np.ravel(row.predictors(theta)[a])[0] - weights @ theta))._replace(
            limit=limit, **scale
        )  # type: ignore[arg-type]
    _, steps, _ = _points(fitted, row, target)
    used = range(k) if a is None else [a]
    jacobians = [row.jacobian(theta, b) for b in used]
    slots = [
        each.indices[(each.data != 0) | (each.indices >= model.d) | bool(model.predictors[b].curve)]
        for b, each in zip(used, jacobians, strict=True)
    ]
    own = np.unique(np.concatenate([*slots, *(np.array(model.dense_ranges[b], dtype=np.intp) for b in used)]))
    places, lower = 1 + p + arrow.places(own, p, model.d), np.tril_indices(k)
    known = [np.ravel(values)[0] for values in row.known]
    # The row's own sweep applies the chain rule to whatever stands in `terms`.
    terms = np.zeros((1 + k + len(lower[0]), 1))
    chain = Sweep(row.model, fitted.basis, {key: v for key, v in row.rows.items() if key != "weight"}, 1, given=terms)

    def derivatives(point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        eta = np.concatenate([*map(np.ravel, row.predictors(point[:p])), point[p:]])
        psi, slope, bend = differences(lambda at: target.psi(known, at), eta, np.maximum(steps[:, 0], 1e-9 * abs(eta)))
        terms[1:, 0] = [*slope[:k], *bend[lower]]
        sums = chain.sums(point[:p], CHAINED)
        gradient, hessian = sums[1 + own], sums[places]
        if target.noise:
            terms[1 : 1 + k, 0] = bend[k, :k]
            beside = chain.sums(point[:p], CHAINED)[1 + own]
            gradient, hessian = (
                np.append(gradient, slope[k]),
                np.block([[hessian, beside[:, None]], [beside, bend[k, k]]]),
            )
        return float(psi), gradient, hessian

    return Quantity(name, np.append(own, p) if target.noise else own, derivatives, to_psi=float, **scale)  # type: ignore[arg-type]
