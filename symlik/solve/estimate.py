"""Where a search ended, and how its coefficients and their covariance look to the user."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from symlik.contract import Code
from symlik.model.likelihood import Likelihood, Tally
from symlik.model.structure import Model, as_slice
from symlik.numerics import arrow
from symlik.numerics.memory import address_of
from symlik.solve.search import Search, Settings


class Estimate:
    """A maximum, or the limit that stands for one. Arrays run over the stored coefficients."""

    def __init__(self, likelihood: Likelihood, search: Search, settings: Settings, tally: Tally) -> None:
        self.likelihood, self.settings, self.tally, self.status = likelihood, settings, tally, search.status
        self.theta, self.factor, self.resting = search.theta.copy(), search.factor, search.resting
        wrap_angles(likelihood.model, self.theta)
        self.drift, self.iterations, self.pivot = search.drift, search.state["iterations"], search.state["pivot"]
        self.grain = search.state["grain"]
        self.loglik = -(search.value + float(tally.sums[-1]))
        self.limits = np.zeros(likelihood.p)  # the side to which each of the user's coefficients runs off
        self.pinned = np.zeros(likelihood.p, dtype=bool)  # held by rows whose parameter is at its domain's end
        self.sharp = np.zeros(likelihood.p, dtype=bool)  # finite, but with a curvature that gives no standard error

    @cached_property
    def root(self) -> tuple[np.ndarray, np.ndarray]:
        """The inverse of the observed information, as R and v: it is R'R, plus v on the leading diagonal."""
        p, d = self.likelihood.p, self.likelihood.d
        root = np.empty((p - d, p))
        arrow.inverse_root.call(address_of(self.factor), p, d, address_of(root))
        root[:, self.resting] = 0
        return root, np.where(self.resting[:d], 0, self.factor[:d] ** -2.0)

    def covariance(self) -> np.ndarray:
        """The inverse of the observed information, in full."""
        root, leading = self.root
        matrix = root.T @ root
        matrix[np.diag_indices(len(leading))] += leading
        return matrix


class _Linked(NamedTuple):
    code: Code
    place: int
    stored: slice


def _linked(model: Model) -> list[_Linked]:
    """The coefficients that are reported on a natural scale: constants, and those of curves."""
    found = []
    for a, predictor in enumerate(model.predictors):
        if predictor.constant:
            found.append(_Linked(model.code, a, as_slice(model.dense_ranges[a])))
        elif predictor.curve:
            found += [_Linked(predictor.curve, j, as_slice(span)) for j, span in enumerate(model.curve_ranges(a))]
    return found


def natural(model: Model, coefficients: np.ndarray, limits: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The user's coefficients (along the last axis) as they are reported, and the slopes of that map.

    Those with a sign in `limits`, and infinite ones, become the end of their domain or of their link's range.
    """
    values, slopes = coefficients.copy(), np.ones(coefficients.shape)
    if bounded := limits is not None and np.count_nonzero(limits) > 0:
        assert limits is not None
        values = np.where(limits == 0, values, np.copysign(np.inf, limits))
    for each in _linked(model):
        parameter, k, eta = each.code.parameters[each.place], len(each.code.parameters), values[..., each.stored]
        if parameter.link == "identity" and bounded:
            eta.clip(parameter.domain.low, parameter.domain.high, out=eta)
        elif parameter.link != "identity":
            endless = np.isinf(eta)
            count = np.count_nonzero(endless)
            found = each.code.inverse_link(*[np.where(endless, 1.0, eta) if count else eta] * k)
            value, slope = found[each.place], found[k + each.place]
            if count:
                end = np.where(eta * slope > 0, parameter.domain.high, parameter.domain.low)
                value = np.where(endless, _reached(each, np.sign(eta), end), value)
            values[..., each.stored], slopes[..., each.stored] = value, slope
    return values, slopes


def _reached(each: _Linked, side: np.ndarray, end: np.ndarray) -> np.ndarray:
    """The domain's `end`, unless the link levels off before it: under the log link, a real mean stops at 0."""
    reach, k = each.code.parameters[each.place].predictors, len(each.code.parameters)
    far, farther = (each.code.inverse_link(*[side * size] * k)[each.place] for size in (1e100, 1e150))
    with np.errstate(invalid="ignore"):
        level = (abs(far - farther) < 1e-50) & (abs(far) < 1e50) & np.isinf(np.where(side > 0, reach.high, reach.low))
    return np.where(level, np.where(abs(far) < 1e-50, 0.0, far), end)


def wrap_angles(model: Model, theta: np.ndarray) -> None:
    """Bring each constant in which the density is periodic to within half a turn of 0."""
    for a, parameter in enumerate(model.code.parameters):
        if parameter.period and parameter.link == "identity" and model.predictors[a].constant:
            angle = theta[..., model.dense_ranges[a].start]
            angle -= parameter.period * np.round(angle / parameter.period)


def on_link_scale(model: Model, values: np.ndarray) -> np.ndarray:
    """The inverse of `natural`."""
    coefficients = values.copy()
    for each in _linked(model):
        coefficients[..., each.stored] = each.code.link(*[values[..., each.stored]] * len(each.code.parameters))[
            each.place
        ]
    return coefficients
