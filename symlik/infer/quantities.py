"""Functions of the coefficients that an interval can be asked for, each on a scale where it is roughly linear."""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from symlik.declare.arithmetic import parse
from symlik.errors import DataError, unknown
from symlik.infer.fitted import Fitted
from symlik.solve.estimate import natural, on_link_scale

_FAR = 40.0  # units of a link scale that stand for the end of a domain


class Quantity(NamedTuple):
    """psi(theta), which depends on the stored coefficients at `support` (ascending) alone."""

    name: str
    support: np.ndarray
    # The value, and on the support the gradient and the Hessian (None if psi is linear).
    derivatives: Callable[[np.ndarray], tuple[float, np.ndarray, np.ndarray | None]]
    report: Callable[[float], float]  # from psi, which may be infinite, to the user's scale
    to_psi: Callable[[float], float]
    unit: float = 0  # of psi, if its scale is free of the data's units
    limit: float = 0  # the side to which it runs off at the estimate


def linear(name: str, weights: np.ndarray, shift: float = 0) -> Quantity:
    support = np.flatnonzero(weights)
    gradient = weights[support]
    return Quantity(
        name, support, lambda theta: (float(theta[support] @ gradient) + shift, gradient, None), float, float
    )


@cache
def _stencil(k: int, cross: bool) -> np.ndarray:
    axes = np.eye(k)
    pairs = np.reshape([axes[a] + axes[b] for a in range(k) for b in range(a * cross)], (-1, k))
    return np.concatenate([np.zeros((1, k)), axes, -axes, 2 * axes, -2 * axes, pairs, -pairs]).T


def differences(
    function: Callable[[np.ndarray], np.ndarray], point: np.ndarray, steps: np.ndarray, cross: bool = True
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The value, gradient and Hessian of a function of k arguments, from one vectorised call.

    `point` and `steps` have shape (k, ...); the function sees (k, points, ...). This serves for what has no formula:
    a user's expression, or a quantile found by quadrature. Without `cross`, the Hessian has only its diagonal.
    """
    k, steps = len(point), (point + steps) - point
    offsets = _stencil(k, cross).reshape(k, -1, *[1] * (point.ndim - 1))
    with np.errstate(all="ignore"):
        values = function(point[:, None] + offsets * steps[:, None])
        centre, (up, down, far_up, far_down) = values[0], values[1 : 1 + 4 * k].reshape(4, *point.shape)
        gradient, bends = (8 * (up - down) - (far_up - far_down)) / (12 * steps), up + down - 2 * centre
        hessian = np.zeros((k, *point.shape))
        corners = iter(values[1 + 4 * k :].reshape(2, cross * k * (k - 1) // 2, *point.shape[1:]).sum(axis=0))
        for a in range(k):
            hessian[a, a] = bends[a] / steps[a] ** 2
            for b in range(a * cross):
                hessian[a, b] = hessian[b, a] = (next(corners) - 2 * centre - bends[a] - bends[b]) / (
                    2 * steps[a] * steps[b]
                )
    return centre, gradient, hessian


def named(fitted: Fitted, name: str) -> Quantity:
    """A coefficient, or an expression in the coefficients as they are reported."""
    return (
        _coefficient(fitted, fitted.model.names.index(name))
        if name in fitted.model.names
        else _expression(fitted, name)
    )


def _weights(fitted: Fitted, index: int) -> np.ndarray:
    """The user's coefficient that is stored at `index`, as a combination of the working ones."""
    model = fitted.model
    others = np.arange(model.p - sum(map(len, model.dense_ranges)), model.p)  # a slot's coefficient moves no other
    directions = np.zeros((len(others), model.p))
    directions[np.arange(len(others)), others] = 1
    weights = np.zeros(model.p)
    weights[index] = 1
    weights[others] = fitted.basis.to_user(model, directions)[:, index]
    return np.where(fitted.basis.aliased, 0, weights)


def _coefficient(fitted: Fitted, place: int) -> Quantity:
    model, index = fitted.model, fitted.model.order[place]
    weights, unit = _weights(fitted, index), float(fitted.basis.units[index])
    centre = fitted.linked[place]
    periods = {each.name: each.period for each in model.code.parameters if each.link == "identity"}
    period = periods.get(model.names[place], 0)

    def report(psi: float) -> float:
        if period:  # half a turn each way is all there is
            return float(centre + np.clip(psi - centre, -period / 2, period / 2))
        return float(natural(model, np.full(model.p, psi))[0][index])

    def to_psi(value: float) -> float:
        if period:
            return centre + math.remainder(value - centre, period)
        psi = float(on_link_scale(model, np.full(model.p, value))[index])
        if math.isnan(psi):
            raise DataError(f"{value!r} is outside the domain of {model.names[place]}.")
        return math.copysign(max(_FAR * unit, abs(centre)) or 1e8, psi) if math.isinf(psi) else psi

    quantity = linear(model.names[place], weights)
    return quantity._replace(report=report, to_psi=to_psi, unit=unit, limit=float(fitted.estimate.limits[index]))


def _expression(fitted: Fitted, text: str) -> Quantity:
    model, theta = fitted.model, fitted.estimate.theta
    try:
        arithmetic = parse(text)
    except DataError:
        raise unknown("coefficient", text, model.names) from None
    for name in arithmetic.names or [text]:
        if name not in model.names:
            raise unknown("coefficient", name, model.names)
    places = [model.names.index(name) for name in arithmetic.names]
    if fitted.aliased[places].any():
        return linear(text, np.zeros(model.p), math.nan)
    indices = model.order[places]
    weights = np.array([_weights(fitted, index) for index in indices])
    support = np.flatnonzero(weights.any(axis=0))
    weights = weights[:, support]
    units, se = fitted.basis.units[indices], fitted.linked_se[places]
    fallback = np.where(units > 0, units, np.maximum(abs(fitted.linked[places]), se))
    steps = 1e-3 * np.fmin(se, np.where(np.isnan(fallback), abs(fitted.linked[places]), fallback))

    def evaluate(points: np.ndarray) -> np.ndarray:
        stored = np.zeros((points.shape[1], model.p))
        stored[:, indices] = points.T
        return np.asarray(
            arithmetic.evaluate(dict(zip(arithmetic.names, natural(model, stored)[0].T[indices], strict=True)))
        )

    value, gradient, _ = differences(evaluate, weights @ theta[support], steps)
    if not np.isfinite(value):
        raise DataError(f"{text} is {value} at the estimates.")
    # On an asinh scale, a ratio that runs off or collapses does so at an even pace.
    at_limit = fitted.boundary[places].any()
    size = (min(abs(value), 1.0) if at_limit else abs(value) + 100 * float(abs(gradient) @ se)) or 1.0

    def derivatives(theta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        point = weights @ theta[support]
        wide = np.where(units > 0, steps, np.maximum(steps, 1e-4 * abs(point - fitted.linked[places])))
        psi, slope, bend = differences(lambda points: np.arcsinh(evaluate(points) / size), point, wide)
        return float(psi), slope @ weights, weights.T @ bend @ weights

    def report(psi: float) -> float:
        return size * float(np.sinh(psi)) if abs(psi) < 700 else math.copysign(math.inf, psi)

    return Quantity(text, support, derivatives, report, lambda value: math.asinh(value / size), unit=1.0)
