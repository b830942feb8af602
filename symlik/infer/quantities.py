"""Functions of the coefficients that an interval can be asked for, each on a scale where it is roughly linear."""

import math
import re
from collections.abc import Callable
from dataclasses import replace
from difflib import get_close_matches
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from symlik.contract import Code
from symlik.declare.arithmetic import Arithmetic, Tree, parse
from symlik.declare.domains import Interval
from symlik.errors import DataError, unknown
from symlik.infer.fitted import Fitted
from symlik.model.structure import Model

_BARE_PI = re.compile(r"(`[^`]*`|\[.*?\])|(?<![\w.])pi(?![\w.\[])")  # or else a quoted name or a bracket, to skip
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
    linear: bool = False
    uses: tuple[str, ...] = ()  # the coefficients that it names

    def fits_arrow(self, d: int) -> bool:
        """Whether it joins no two of the coefficients whose block of the information is diagonal."""
        return len(self.support) < 2 or self.support[1] >= d


def linear(name: str, weights: np.ndarray, shift: float = 0) -> Quantity:
    support = np.flatnonzero(weights)
    gradient = weights[support]
    return Quantity(
        name,
        support,
        lambda theta: (float(theta[support] @ gradient) + shift, gradient, None),
        float,
        float,
        linear=True,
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
    if isinstance(name, str) and name in fitted.places:
        return _coefficient(fitted, fitted.places[name])
    return of_arithmetic(fitted, parsed(fitted, name))


def _weights(fitted: Fitted, index: int) -> np.ndarray:
    """The user's coefficient that is stored at `index`, as a combination of the working ones."""
    weights = np.zeros(fitted.model.p)
    weights[index] = 1
    weights[len(weights) - len(fitted.mixing) :] = fitted.mixing[:, index]
    weights[fitted.basis.aliased] = 0
    return weights


def _parameter_of(model: Model, index: int) -> tuple[Code, int] | None:
    """The parameter whose link and domain a stored coefficient has, if it is a constant or belongs to a curve."""
    for a, predictor in enumerate(model.predictors):
        if predictor.constant and index in model.dense_ranges[a]:
            return model.code, a
        for j, span in enumerate(model.curve_ranges(a) if predictor.curve else ()):
            if predictor.curve and index in span:
                return predictor.curve, j
    return None


def from_link(code: Code, a: int, eta: Any) -> np.ndarray:
    """A parameter from its predictor. One at or past the end of its reach gives the end of the domain."""
    parameter, k = code.parameters[a], len(code.parameters)
    reach, domain = parameter.predictors, parameter.domain
    if parameter.link == "identity":
        return np.clip(eta, domain.low, domain.high)
    inside = not np.size(eta) or (reach.low < np.min(eta) and np.max(eta) < reach.high)
    if inside:
        return code.inverse_link(*[eta if b == a else 0.0 for b in range(k)])[a]
    within = middle(reach)
    values = from_link(code, a, np.where((eta > reach.low) & (eta < reach.high), eta, within))
    rising = code.inverse_link(*[within] * k)[k + a] > 0
    first, last = (domain.low, domain.high) if rising else (domain.high, domain.low)
    return np.select([eta <= reach.low, eta >= reach.high, np.isnan(eta)], [first, last, np.nan], values)


def middle(interval: Interval, share: float = 0.5) -> float:
    """An unremarkable number in an interval, which grows with `share`."""
    low, high = interval.low, interval.high
    if low > -math.inf:
        return low + share * (high - low if high < math.inf else 3)
    return high - 3 * (1 - share) if high < math.inf else 3 * share


def _coefficient(fitted: Fitted, place: int) -> Quantity:
    model, index, name = fitted.model, fitted.model.order[place], fitted.model.names[place]
    unit, centre, owner = float(fitted.basis.units[index]), fitted.linked[place], _parameter_of(model, index)
    quantity = linear(name, _weights(fitted, index))._replace(unit=unit, limit=float(fitted.estimate.limits[index]))
    code, a = owner or (model.code, 0)
    parameter = code.parameters[a]
    period = parameter.period if owner and parameter.link == "identity" else 0

    def report(psi: float) -> float:
        if period:  # half a turn each way is all there is
            return float(centre + np.clip(psi - centre, -period / 2, period / 2))
        return float(from_link(code, a, psi)) if owner else float(psi)

    def to_psi(value: float) -> float:
        if math.isnan(value) or (owner and not parameter.domain.low <= value <= parameter.domain.high):
            raise DataError(f"{value:g} is outside the domain of {name}.")
        if period:
            return centre + math.remainder(value - centre, period)
        psi = float(code.link(*[value] * len(code.parameters))[a]) if owner else value
        if math.isnan(psi):  # a link's formula may not take the domain's very end
            psi = -math.inf if report(-math.inf) == value else math.inf
        return math.copysign(max(_FAR * unit, abs(centre)) if unit else 1e8, psi) if math.isinf(psi) else psi

    return quantity._replace(report=report, to_psi=to_psi, uses=(name,))


def degree(tree: Tree) -> int:
    """0 for a number, 1 for arithmetic that is linear in its names, and more for any other."""
    if not isinstance(tree, tuple):
        return int(isinstance(tree, str))
    degrees = [degree(operand) for operand in tree[1:]]
    if tree[0] in ("+", "-", "negative") or (tree[0] == "/" and not degrees[1]):
        return max(degrees)
    return sum(degrees) if tree[0] == "*" else 2 * max(degrees)


def parsed(fitted: Fitted, text: str) -> Arithmetic:
    """An expression in the coefficients."""
    model = fitted.model
    if not isinstance(text, str):
        raise DataError(f"A coefficient or an expression is given as text, but got {text!r}.")
    try:
        # Zero-inflated families have a parameter named pi, and it comes before the constant.
        arithmetic = replace(
            parse(_BARE_PI.sub(lambda found: found[1] or "`pi`", text) if "pi" in fitted.places else text), text=text
        )
    except DataError:
        if get_close_matches(text, model.names, cutoff=0.9) or not set(text) & set("+-*/^("):
            raise unknown("coefficient", text, model.names) from None
        raise
    for name in arithmetic.names or [text]:
        if name not in fitted.places:
            raise unknown("coefficient", name, model.names)
    return arithmetic


def _axes(fitted: Fitted, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Directions in which to difference a function of some of the user's coefficients, a standard error long.

    Their own axes will not do: the intercept and slope of a line in Julian dates are correlated to twelve digits.
    Gives the working coefficients involved, the user's moves along each direction, and the map from those to it.
    """
    support, (root, leading) = np.flatnonzero(weights.any(axis=0)), fitted.estimate.root
    variances = np.square(root[:, support]).sum(axis=0) + np.pad(leading, (0, fitted.model.p - len(leading)))[support]
    size = np.maximum(fitted.basis.units, abs(fitted.estimate.theta))[support]
    scale = np.maximum(np.where(variances > 0, np.sqrt(variances), size + (size == 0)), 1e-8 * size)
    orthonormal, triangle = np.linalg.qr((weights[:, support] * scale).T)
    return support, triangle.T, orthonormal.T / scale


def of_arithmetic(fitted: Fitted, arithmetic: Arithmetic) -> Quantity:
    model, theta, text = fitted.model, fitted.estimate.theta, arithmetic.text
    places = [fitted.places[name] for name in arithmetic.names]
    if fitted.aliased[places].any():
        return linear(text, np.zeros(model.p), math.nan)
    indices = model.order[places]
    weights = np.array([_weights(fitted, index) for index in indices])
    owners = [_parameter_of(model, index) for index in indices]

    def evaluated(points: np.ndarray) -> np.ndarray:
        values = (row if each is None else from_link(*each, row) for each, row in zip(owners, points, strict=True))
        return np.asarray(arithmetic.evaluate(dict(zip(arithmetic.names, values, strict=True))))

    at_limit = fitted.boundary[places].any()
    if degree(arithmetic.tree) == 1 and not any(owners):
        shift, *moved = evaluated(np.eye(len(places), len(places) + 1, 1))
        slopes = evaluated(1e30 * np.eye(len(places))) / 1e30 if shift else np.array(moved)
        moves = slopes * (weights @ fitted.estimate.drift) * fitted.boundary[places]
        limit = float(np.sign(moves.sum())) if abs(moves.sum()) > 1e-3 * abs(moves).sum() else 0.0
        quantity = linear(text, slopes @ weights, float(shift))
        return quantity._replace(
            uses=arithmetic.names, limit=limit, unit=float(abs(slopes) @ fitted.basis.units[indices])
        )
    support, axes, back = _axes(fitted, weights)
    weights, centre = weights[:, support], fitted.linked[places]
    units, se = fitted.basis.units[indices] * [bool(owner) for owner in owners], fitted.linked_se[places]
    # How far each coefficient may move in a difference: a small share of both its standard error and its size.
    most = 1e-2 * np.fmin(se, np.where(units > 0, units, np.maximum(abs(centre), se / 10)) / 10)
    most = np.maximum(most, 1e-10 * abs(centre))
    most = np.where(most > 0, most, 1e-3 * np.where(units > 0, units, abs(centre) + (centre == 0)))

    def around(function: Callable[[np.ndarray], np.ndarray], theta: np.ndarray) -> tuple[np.ndarray, ...]:
        point = weights @ theta[support]
        growth = np.where(units > 0, 1, np.maximum(1, 1e-4 * abs(point - centre) / most))  # for a point far out
        with np.errstate(divide="ignore"):
            steps = np.minimum(((growth * most)[:, None] / abs(axes)).min(axis=0), 1e-2 * growth.max())
        return differences(lambda z: function(point[:, None] + axes @ z), np.zeros(len(steps)), steps)

    value, gradient, _ = around(evaluated, theta)
    if not np.isfinite(value):
        raise DataError(f"{text} is {value} at the estimates.")
    # On an asinh scale, a ratio that runs off or collapses does so at an even pace.
    magnitude = abs(float(value))
    size = (min(magnitude, 1.0) if at_limit else magnitude + 100 * float(np.linalg.norm(gradient))) or 1.0

    def derivatives(theta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        psi, slope, bend = around(lambda points: np.arcsinh(evaluated(points) / size), theta)
        return float(psi), slope @ back, back.T @ bend @ back

    def report(psi: float) -> float:
        return size * math.sinh(psi) if not abs(psi) > 700 else math.copysign(math.inf, psi)

    return Quantity(
        text, support, derivatives, report, lambda value: math.asinh(value / size), 1.0, uses=arithmetic.names
    )
