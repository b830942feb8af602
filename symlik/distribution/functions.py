"""A family's distribution functions on the link scale: from closed forms where they hold, by quadrature elsewhere.

`known` and `eta` are sequences of arrays or numbers that broadcast together and with the first argument.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from symlik.contract import FamilyCode
from symlik.declare.domains import Interval
from symlik.distribution import counting, integrals, interpolation, table
from symlik.distribution.units import standardise

Values = Sequence[ArrayLike]
Arrays = list[np.ndarray]


def _arrays(*values: ArrayLike) -> Arrays:
    return [np.asarray(value, dtype=np.float64) for value in values]


def _completed(closed: np.ndarray | None, fallback: Callable[[Arrays], np.ndarray], inputs: Arrays) -> np.ndarray:
    """Fill a closed form's NaN entries from the fallback. In both, the first axis runs over the outputs."""
    if closed is None:
        return fallback(inputs)
    open_entries = np.isnan(closed)
    if open_entries.any():
        rows = open_entries.any(axis=0)
        if rows.all():
            return np.where(open_entries, fallback(inputs), closed)
        chosen = [a.reshape(()) if a.size == 1 else np.broadcast_to(a, rows.shape)[rows] for a in inputs]
        found = fallback(chosen).reshape(len(closed), -1)
        closed[:, rows] = np.where(open_entries[:, rows], found, closed[:, rows])
    return closed


def _from_tables(code: FamilyCode, answer: Any, inputs: Arrays, option: int, domain: Interval) -> np.ndarray:
    def exact(inputs: Arrays) -> np.ndarray:
        return integrals.for_each_row(code, answer, inputs, 1, option, table.MEMORY)

    quick = interpolation.interpolate(exact, inputs, domain) if interpolation.suits(code, inputs) else None
    return _completed(quick, exact, inputs)


def support(code: FamilyCode, known: Values, eta: Values) -> tuple[Any, Any]:
    """The ends of the support. A count attains them."""
    if code.support is None:
        return code.response.low, code.response.high
    low, high = code.support(*known, *eta)
    return np.maximum(low, code.response.low), np.minimum(high, code.response.high)


def _missing(values: Arrays) -> Any:
    return np.isnan(sum(np.abs(value) for value in values))


def _tail(code: FamilyCode, y: ArrayLike, known: Values, eta: Values, upper: bool) -> np.ndarray:
    def fallback(inputs: Arrays) -> np.ndarray:
        standard = standardise(code, inputs[:-1])
        arguments = [*standard.values, standard.reduce(inputs[-1])]
        found = _from_tables(code, table.probabilities, arguments, upper, Interval(0, np.inf))
        return np.minimum(found, 1, out=found)

    *values, y = inputs = _arrays(*known, *eta, y)
    closed = None
    if code.probabilities is not None:
        y = np.floor(y) if code.response.discrete else y
        closed = code.probabilities(y, *values)[int(upper) : int(upper) + 1]
        low, high = support(code, values, ())
        below, above = y < low if code.response.discrete or code.masses else y <= low, y >= high
        if (below | above).any():
            closed = np.where((below | above) & ~_missing(values), above != upper, closed)
    elif counting.suits(code, values):
        closed = counting.count_up(code, counting.SF if upper else counting.CDF, inputs)
    return _completed(closed, fallback, inputs)[0]


def cdf(code: FamilyCode, y: ArrayLike, known: Values, eta: Values) -> np.ndarray:
    """P(Y <= y), for any y."""
    return _tail(code, y, known, eta, upper=False)


def sf(code: FamilyCode, y: ArrayLike, known: Values, eta: Values) -> np.ndarray:
    """P(Y > y), for any y."""
    return _tail(code, y, known, eta, upper=True)


def quantile(code: FamilyCode, q: ArrayLike, known: Values, eta: Values) -> np.ndarray:
    """The least y with P(Y <= y) >= q; the support's ends at 0 and 1, and NaN beyond."""

    def fallback(inputs: Arrays) -> np.ndarray:
        standard = standardise(code, inputs[:-1])
        shape = standard.shape_with(inputs[-1])
        arguments = [*standard.values, inputs[-1] if inputs[-1].shape == shape else np.broadcast_to(inputs[-1], shape)]
        return standard.restore(_from_tables(code, table.quantiles, arguments, 0, code.response))

    *values, q = inputs = _arrays(*known, *eta, q)
    closed = None
    if code.quantile is not None:
        closed = code.quantile(q, *values)
        if q.size and not 0 < q.min() <= q.max() < 1:
            low, high = support(code, values, ())
            ends = np.where(q == 0, np.nan if code.response.discrete else low, np.where(q == 1, high, np.nan))
            closed = np.where(((q > 0) & (q < 1)), closed, np.where(_missing(values), np.nan, ends))
    elif counting.suits(code, values):
        closed = counting.count_up(code, counting.QUANTILE, inputs)
    return _completed(closed, fallback, inputs)[0]


def sample(code: FamilyCode, shape: tuple[int, ...], rng: np.random.Generator, known: Values, eta: Values) -> Any:
    """Draws by inversion, as floats. The known values and predictors broadcast to `shape`."""
    uniform = np.asarray(rng.random(shape))
    return quantile(code, np.maximum(uniform, 2.0**-54, out=uniform), known, eta)


def _moment(code: FamilyCode, known: Values, eta: Values, order: int) -> np.ndarray:
    def fallback(inputs: Arrays) -> np.ndarray:
        standard = standardise(code, inputs)
        found = integrals.for_each_row(code, integrals.moments, standard.values, order)[-1]
        found = standard.restore(found) if order == 1 else found * standard.scale**2
        return np.broadcast_to(found, np.broadcast(*inputs).shape)[None].copy()

    inputs = _arrays(*known, *eta)
    return _completed(code.moments(*inputs)[order - 1 : order] if code.moments else None, fallback, inputs)[0]


def mean(code: FamilyCode, known: Values, eta: Values) -> np.ndarray:
    """The mean: infinite if it diverges in one tail, NaN if in both."""
    return _moment(code, known, eta, 1)


def variance(code: FamilyCode, known: Values, eta: Values) -> np.ndarray:
    """The variance: infinite if it diverges, NaN if the mean is undefined."""
    return _moment(code, known, eta, 2)


def information(code: FamilyCode, known: Values, eta: Values) -> np.ndarray:
    """The triangle of the expected information in eta, along the first axis."""
    pairs = [(a, b) for a in range(len(eta)) for b in range(a + 1)]

    def fallback(inputs: Arrays) -> np.ndarray:
        standard = standardise(code, inputs)
        found = integrals.for_each_row(code, integrals.information, standard.values, len(pairs))
        out = np.empty((len(pairs), *np.broadcast(*inputs).shape))
        for entry, (a, b) in enumerate(pairs):
            out[entry] = found[entry] * standard.slopes[a] * standard.slopes[b]
        return out

    inputs = _arrays(*known, *eta)
    return _completed(code.information(*inputs) if code.information else None, fallback, inputs)
