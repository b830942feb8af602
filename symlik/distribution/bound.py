"""A family with its parameters bound: what a `Family` call and a fit's `distribution()` both come down to."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from symlik.contract import FamilyCode
from symlik.declare.domains import Interval
from symlik.distribution import functions
from symlik.errors import DataError, listed, unknown

_PROBABILITY = Interval(0, 1, closed=True)  # one may be certain
_FAR = 700.0  # stands for an infinite predictor: exp of it is still finite


class Distribution:
    """A family with known values and predictors for each row. Arguments broadcast against the rows.

    >>> from symlik.generated import exponential
    >>> waits = Distribution(exponential.family.code, [], [np.log([1.0, 4.0])])
    >>> waits.mean().round(9), waits.params["rate"].round(9)
    (array([1.  , 0.25]), array([1., 4.]))
    """

    def __init__(self, code: FamilyCode, known: Sequence[ArrayLike], eta: Sequence[ArrayLike]) -> None:
        self.code = code
        self.known = [np.asarray(values, dtype=np.float64) for values in known]
        self._limits = [np.asarray(values, dtype=np.float64) for values in eta]
        self.shape = np.broadcast(*self.known, *self._limits).shape
        self._gaps = [
            a for a in (*self.known, *self._limits) if not (np.isfinite(a).all() if a.ndim else math.isfinite(a))
        ]
        self._at_limit = any(np.isinf(values).any() for values in self._gaps)
        self.eta = self._towards_limits(_FAR) if self._at_limit else self._limits

    def __repr__(self) -> str:
        values = (
            f"{name}={np.array2string(np.asarray(v), precision=6, threshold=6)}" for name, v in self.params.items()
        )
        return f"{self.code.name}({', '.join(values)})"

    def _towards_limits(self, distance: float) -> list[np.ndarray]:
        return [np.where(np.isinf(values), np.copysign(distance, values), values) for values in self._limits]

    @cached_property
    def params(self) -> dict[str, Any]:
        """Each parameter on its natural scale."""
        theta = self.code.inverse_link(*self._limits)
        return {parameter.name: theta[j][()] for j, parameter in enumerate(self.code.parameters)}

    def _argument(self, name: str, values: ArrayLike) -> np.ndarray:
        array = _numbers(name, values)
        if self.shape and array.shape != self.shape:
            _common_shape({name: array.shape, "the parameters": self.shape})
        return array

    def _unless_missing(self, y: np.ndarray, values: np.ndarray) -> np.ndarray:
        """NaN wherever an input is, even if the kernel's branch does not use that input."""
        for array in (y, *self._gaps):
            if array.size and math.isnan(array.min()):
                values = np.where(np.isnan(array), np.nan, values)
        return values

    def nll(self, y: ArrayLike) -> Any:
        """Minus the log density; `inf` outside the support."""
        y = self._argument("y", y)
        nll = self.code.nll(y, *self.known, *self.eta)[0]
        if self._at_limit:  # at the end of a parameter's domain, what still grows on the way there is infinite
            halfway = self.code.nll(y, *self.known, *self._towards_limits(_FAR / 2))[0]
            nll = np.where(nll > halfway + 1, np.inf, np.where(np.abs(nll) < 1e-290, 0.0, nll))
        return self._unless_missing(y, nll)[()]

    def _terms(self, y: ArrayLike) -> np.ndarray:
        """The nll's terms in eta, along the first axis; NaN where the density is zero."""
        y = self._argument("y", y)
        terms = self.code.density(y, *self.known, *self.eta)
        if terms.size and not terms[0].max() < np.inf:
            terms = np.where(terms[0] < np.inf, terms, np.nan)
        outside = _outside(y, self.code.response)
        return self._unless_missing(y, terms if outside is None else np.where(outside, np.nan, terms))

    @cached_property
    def _link_derivatives(self) -> np.ndarray:
        """The first and the second derivative of each parameter in its predictor."""
        values = self.code.inverse_link(*self.eta)
        return values.reshape(3, len(self.eta), *values.shape[1:])[1:]

    def _natural(self, triangle: np.ndarray) -> np.ndarray:
        """A triangle of second-order terms in eta, as matrices in the parameters along the last two axes."""
        k, slopes = len(self.eta), self._link_derivatives[0]
        out = np.empty((*triangle.shape[1:], k, k))
        with np.errstate(all="ignore"):
            for a in range(k):
                for b in range(a + 1):
                    out[..., a, b] = out[..., b, a] = triangle[a * (a + 1) // 2 + b] / slopes[a] / slopes[b]
        return out

    def score(self, y: ArrayLike) -> np.ndarray:
        """The gradient of the log density in the parameters, along the last axis."""
        terms, slopes = self._terms(y), self._link_derivatives[0]
        with np.errstate(all="ignore"):
            return np.stack([terms[1 + a] / -slope for a, slope in enumerate(slopes)], axis=-1)

    def hessian(self, y: ArrayLike) -> np.ndarray:
        """The Hessian of the nll in the parameters, along the last two axes."""
        terms, k = self._terms(y), len(self.eta)
        with np.errstate(all="ignore"):
            for a, (slope, curvature) in enumerate(zip(*self._link_derivatives, strict=True)):
                terms[k + (a + 1) * (a + 2) // 2] -= terms[1 + a] * (curvature / slope)
        return self._natural(terms[1 + k :])

    def fisher(self) -> np.ndarray:
        """The expected information of one observation in the parameters, along the last two axes."""
        return self._natural(functions.information(self.code, self.known, self.eta))

    def cdf(self, y: ArrayLike) -> Any:
        """P(Y <= y)."""
        return functions.cdf(self.code, self._argument("y", y), self.known, self.eta)[()]

    def sf(self, y: ArrayLike) -> Any:
        """P(Y > y)."""
        return functions.sf(self.code, self._argument("y", y), self.known, self.eta)[()]

    def quantile(self, q: ArrayLike) -> Any:
        """The least y with P(Y <= y) >= q."""
        q = self._argument("q", q)
        _require("q", q, _PROBABILITY)
        return functions.quantile(self.code, q, self.known, self.eta)[()]

    def sample(self, size: int | tuple[int, ...] | None = None, rng: Any = None) -> Any:
        """Draws of shape `size`, by default one for each row. `rng` is a NumPy generator or a seed."""
        shape = self.shape if size is None else tuple(size) if np.iterable(size) else (size,)
        if not all(isinstance(length, int | np.integer) and length >= 0 for length in shape):
            raise DataError(f"The size of a sample is a count or a tuple of counts, but got {size!r}.")
        if self.shape and _common_shape({"size": shape, "the parameters": self.shape}) != shape:
            raise DataError(f"Parameters of shape {self.shape} do not fit in a sample of size {size}.")
        return functions.sample(self.code, shape, np.random.default_rng(rng), self.known, self.eta)[()]

    def mean(self) -> Any:
        """The expected value: infinite if one tail is too heavy for it, NaN if both are."""
        return functions.mean(self.code, self.known, self.eta)[()]

    def variance(self) -> Any:
        """The variance: infinite if a tail is too heavy for it, NaN if there is no mean."""
        return functions.variance(self.code, self.known, self.eta)[()]


def _numbers(name: str, values: Any) -> np.ndarray:
    try:
        if values is None or getattr(getattr(values, "dtype", None), "kind", "") in ("c", "m", "M"):
            raise TypeError
        if isinstance(values, np.ma.MaskedArray):
            return np.ma.filled(values.astype(np.float64), np.nan)
        return np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError):
        raise DataError(f"{name} must be a real number or an array of them, but got {values!r:.60}.") from None


def _common_shape(shapes: Mapping[str, tuple[int, ...]]) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(*shapes.values())
    except ValueError:
        found = listed(f"{name} {shape}" for name, shape in shapes.items() if shape)
        raise DataError(f"These shapes do not broadcast together: {found}.") from None


def _outside(values: np.ndarray, domain: Interval) -> np.ndarray | None:
    """Which values are outside a domain, or None if none is. NaN is not outside."""
    if not values.size:
        return None
    least, most = (values.min(), values.max()) if values.ndim else (float(values),) * 2
    if domain.low < least and most < domain.high and not (domain.discrete and (values.ndim or least % 1)):
        return None
    outside = (values < domain.low) | (values > domain.high) | np.isinf(values)
    if domain.discrete:
        outside |= np.floor(values) < values
    elif not domain.closed:
        outside |= (values == domain.low) | (values == domain.high)
    return outside if outside.any() else None


def _require(name: str, values: np.ndarray, domain: Interval) -> None:
    outside = _outside(values, domain)
    if outside is not None:
        first = np.argwhere(outside)[0]
        where = f" at index {', '.join(map(str, first))}" if values.ndim else ""
        raise DataError(f"{name} must be in {domain}, but is {float(values[tuple(first)])!r}{where}.")


def _bind(code: FamilyCode, values: Mapping[str, ArrayLike]) -> Distribution:
    domains = {p.name: _PROBABILITY if (p.domain.low, p.domain.high) == (0, 1) else p.domain for p in code.parameters}
    domains |= code.known
    for name in values:
        if name not in domains:
            raise unknown(f"parameter of {code.name}", name, domains)
    if len(values) < len(domains):
        raise DataError(f"{code.name} needs a value for {listed(name for name in domains if name not in values)}.")
    arrays = {name: _numbers(name, values[name]) for name in domains}
    for name, domain in domains.items():
        _require(name, arrays[name], domain)
    if any(array.ndim for array in arrays.values()):
        _common_shape({name: array.shape for name, array in arrays.items()})
    theta = [arrays[parameter.name] for parameter in code.parameters]
    eta = list(code.link(*theta))
    if eta[0].ndim and eta[0].size:  # one number stays one number, so that what depends on it alone is computed once
        eta = [row if given.ndim else row.flat[0] for row, given in zip(eta, theta, strict=True)]
    return Distribution(code, [arrays[name] for name in code.known], eta)


@lru_cache(maxsize=64)
def _bind_numbers(code: FamilyCode, values: tuple[tuple[str, float], ...]) -> Distribution:
    return _bind(code, dict(values))


def bind(code: FamilyCode, values: Mapping[str, Any]) -> Distribution:
    """Check parameters and known values, given by name on their natural scale, and bind them."""
    if all(isinstance(value, int | float) for value in values.values()):
        return _bind_numbers(code, tuple(values.items()))
    return _bind(code, values)
