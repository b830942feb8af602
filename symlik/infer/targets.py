"""What a prediction is, as a smooth function psi of a row's predictors.

A new observation is the quantile at a standard normal score, which counts as one more coefficient. For the normal
linear model that gives the exact t interval.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import expit, logit, ndtr, ndtri

from symlik.contract import FamilyCode
from symlik.declare.domains import Interval
from symlik.distribution import functions
from symlik.errors import DataError, unknown
from symlik.infer.quantities import from_link, middle
from symlik.model.structure import unit_free

Function = Callable[[list[Any], Any], np.ndarray]  # of the known values and the predictors
_ELSEWHERE = {
    "median": "A quantile is asked for by its probability: what=0.5.",
    "quantile": "A quantile is asked for by its probability, as in what=0.9.",
    "observation": "predict_interval gives the interval for a new observation, and simulate draws some.",
}


def is_probability(what: Any) -> bool:
    return isinstance(what, Real) and not isinstance(what, bool)


def function_for(code: FamilyCode, what: Any) -> Function:
    names = [parameter.name for parameter in code.parameters]
    if is_probability(what):
        if not 0 <= what <= 1:
            raise DataError(f"A quantile's probability must lie between 0 and 1, but it is {what!r}.")
        return lambda known, eta: functions.quantile(code, np.array(float(what)), known, eta)
    if isinstance(what, str) and what in names:
        return lambda known, eta: from_link(code, names.index(what), eta[names.index(what)])
    if isinstance(what, str) and what in ("mean", "variance"):
        return lambda known, eta: getattr(functions, what)(code, known, eta)
    if isinstance(what, str) and what in _ELSEWHERE:
        raise DataError(f"There is no what={what!r} here. {_ELSEWHERE[what]}")
    if np.ndim(what):
        raise DataError("A prediction is of one thing at a time. For several quantiles, use distribution().quantile().")
    raise unknown("prediction", what, ["mean", "variance", *names])


def _ordinary(code: FamilyCode) -> list[np.ndarray]:
    """Predictors at a few unremarkable points, in a different order for each parameter."""
    shares = [0.41, 0.83, 0.57, 0.69]
    return [np.roll([middle(each.predictors, s) for s in shares], a) for a, each in enumerate(code.parameters)]


def ordinary_known(code: FamilyCode) -> list[float]:
    """An unremarkable value for each of the family's known ones."""
    return [
        math.ceil(middle(domain, 0.9)) + 4.0 * (domain.high == math.inf) if domain.discrete else middle(domain, 0.9)
        for domain in code.known.values()
    ]


@lru_cache(maxsize=256)
def proportional_parameter(code: FamilyCode, what: Any) -> int | None:
    """The parameter that the prediction is, as the mean often is, or that it is a known multiple of."""
    names = [parameter.name for parameter in code.parameters]
    if what in names:
        return names.index(what)
    eta, known = _ordinary(code), ordinary_known(code)
    with np.errstate(all="ignore"):
        ratios = function_for(code, what)(known, eta) / code.inverse_link(*eta)[: len(names)]
    return next(
        (a for a, row in enumerate(ratios) if np.allclose(row, row[0] if known else 1, 1e-9, 0) and row[0] > 0), None
    )


def _scales(domain: Interval) -> tuple[Callable[[Any], Any], Callable[[Any], Any]]:
    """A map from the domain onto the line, and its inverse."""
    low, high = domain.low, domain.high
    if low > -math.inf and high < math.inf:
        return lambda x: logit((x - low) / (high - low)), lambda psi: low + (high - low) * expit(psi)
    if low > -math.inf:
        return lambda x: np.log(x - low), lambda psi: low + np.exp(psi)
    return np.asarray, np.asarray


class Target:
    """A prediction's psi. Where it is proportional to a `parameter`, psi is that parameter's predictor."""

    def __init__(self, code: FamilyCode, what: Any) -> None:
        self.code, self.what, self.noise = code, what, isinstance(what, str) and what == "observation"
        self.value = function_for(code, "mean" if self.noise else what)
        self.is_quantile, response = self.noise or is_probability(what), code.response
        self.parameter = None if self.noise else proportional_parameter(code, what)
        domain = Interval(0) if what == "variance" else Interval(response.low, response.high)
        self.counted = self.is_quantile and response.discrete
        self.forward, self._back = _scales(Interval(response.low - 1) if self.counted else domain)
        self.unit = float(
            domain.low > -math.inf if self.parameter is None else unit_free(code.parameters[self.parameter])
        )

    def psi(self, known: list[Any], points: Any) -> np.ndarray:
        """At the predictors, which a new observation's normal score follows."""
        if self.parameter is not None:
            return np.asarray(points[self.parameter])
        with np.errstate(all="ignore"):
            if not self.is_quantile:
                return self.forward(self.value(known, list(points)))
            eta = list(points[: len(self.code.parameters)])
            q = ndtr(points[-1]) if self.noise else np.array(float(self.what))
            y = functions.quantile(self.code, q, known, eta)
            if self.counted:  # spread each mass evenly over the unit below it
                above, below = (functions.cdf(self.code, y - back, known, eta) for back in (0, 1))
                y = y - (above - q) / (above - below)
            return self.forward(y)

    def report(self, known: list[Any], psi: Any) -> np.ndarray:
        """From psi, whose last axis runs over the rows, to the prediction."""
        code, a = self.code, self.parameter
        if a is not None:
            if not known or self.what == code.parameters[a].name:
                return from_link(code, a, psi)
            eta = [values[0] for values in _ordinary(code)]
            return from_link(code, a, psi) * (self.value(known, eta) / from_link(code, a, eta[a]))
        with np.errstate(over="ignore"):
            values = self._back(psi)
        if not self.counted:
            return values
        low, high = functions.support(code, known, [values[0] for values in _ordinary(code)])
        return np.clip(np.ceil(values - 1e-9), low, high) + 0.0


class Tail(Target):
    """How far the cdf at a value exceeds a quantile's probability, in normal scores: smooth, unlike a quantile."""

    def __init__(self, quantile: Target, at: float) -> None:
        vars(self).update(vars(quantile))
        self.at, self.counted, self.unit = at, False, 1.0

    def psi(self, known: list[Any], points: Any) -> np.ndarray:
        eta = list(points[: len(self.code.parameters)])
        below, above = (tail(self.code, self.at, known, eta) for tail in (functions.cdf, functions.sf))
        score = np.where(below < above, 1, -1) * ndtri(np.maximum(np.minimum(below, above), 1e-300))
        return score - (points[-1] if self.noise else ndtri(float(self.what)))
