"""Intervals and profiles for coefficients and expressions in them."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from symlik.errors import DataError, unknown
from symlik.infer import expressions
from symlik.infer.fitted import Fitted
from symlik.infer.profile import Profiler
from symlik.infer.quantities import Quantity, named, parsed
from symlik.progress import tracked

METHODS = ("profile", "wald")
_MOST_POINTS = 100_000


def check_method(method: str) -> None:
    if method not in METHODS:
        raise unknown("method", method, METHODS)


def chosen(fitted: Fitted, names: str | Iterable[str] | None) -> list[str]:
    if names is None:
        return list(fitted.model.names)
    if not isinstance(names, Iterable):
        raise DataError(f"Expected names of coefficients, but got {names!r}. A level goes by keyword: level=0.9.")
    return [names] if isinstance(names, str) else list(names)


def _is_aliased(fitted: Fitted, quantity: Quantity) -> bool:
    if quantity.name in fitted.places:
        return bool(fitted.aliased[fitted.places[quantity.name]])
    return math.isnan(quantity.derivatives(fitted.estimate.theta)[0])


def estimable(fitted: Fitted, names: Iterable[str]) -> list[Quantity]:
    quantities = [named(fitted, name) for name in names]
    if not quantities:
        raise DataError("Name at least one coefficient.")
    for quantity in quantities:
        if _is_aliased(fitted, quantity):
            raise DataError(f"The data say nothing of {quantity.name}, since a column is aliased.")
    return quantities


def profile_intervals(fitted: Fitted, names: list[str], cutoff: float) -> np.ndarray:
    formulas = {name: parsed(fitted, name) for name in names if not (isinstance(name, str) and name in fitted.places)}
    ends, profiler = np.full((len(names), 2), np.nan), Profiler(fitted)
    for row, name in enumerate(tracked(names, "Profiling", len(names))):
        if not _is_aliased(fitted, quantity := named(fitted, name)):
            formula = formulas.get(name)
            ends[row] = (
                expressions.interval(profiler, formula, cutoff) if formula else profiler.interval(quantity, cutoff)
            )
    return ends


def wald_intervals(fitted: Fitted, names: list[str] | None, multiple: float) -> np.ndarray:
    """For these names, or for all the coefficients."""
    own = np.sort(fitted.natural(fitted.linked + multiple * fitted.linked_se * np.array([[-1.0], [1.0]])).T)
    if names is None:
        return own
    ends = np.empty((len(names), 2))
    for row, name in enumerate(names):
        if isinstance(name, str) and name in fitted.places:
            ends[row] = own[fitted.places[name]]
        else:
            value, se = _estimate_and_se(fitted, named(fitted, name))
            ends[row] = value - multiple * se, value + multiple * se
    return ends


def linearised(fitted: Fitted, quantity: Quantity) -> tuple[float, np.ndarray]:
    """A coefficient on its link scale, or an expression as it is, and its gradient in the stored coefficients.

    The gradient is NaN if it involves a boundary estimate, where no normal approximation holds.
    """
    psi, slopes, _ = quantity.derivatives(fitted.estimate.theta)
    gradient = np.zeros(fitted.model.p)
    gradient[quantity.support] = slopes
    if fitted.irregular[[fitted.places[name] for name in quantity.uses]].any():
        gradient[:] = np.nan
    if quantity.linear:
        return psi, gradient
    return quantity.report(psi), gradient * (quantity.report(psi + 1e-5) - quantity.report(psi - 1e-5)) / 2e-5


def normal_approximation(fitted: Fitted, quantities: list[Quantity]) -> tuple[np.ndarray, np.ndarray]:
    """The quantities' estimates and covariance, on their natural scales."""
    values, gradients = map(np.array, zip(*(linearised(fitted, quantity) for quantity in quantities), strict=True))
    for row, quantity in enumerate(quantities):
        if (place := fitted.places.get(quantity.name)) is not None:
            values[row], gradients[row] = fitted.values[place], gradients[row] * fitted.slopes[place]
    return values, fitted.covariance_of(gradients)


def _estimate_and_se(fitted: Fitted, quantity: Quantity) -> tuple[float, float]:
    values, covariance = normal_approximation(fitted, [quantity])
    return values[0], math.sqrt(covariance[0, 0])


def numbers(name: str, values: Any) -> np.ndarray:
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        array = np.array(np.nan)
    if np.isnan(array).any():
        raise DataError(f"Expected numbers for {name}, but got {values!r:.60}.")
    return array


def drops(profiler: Profiler, quantities: list[Quantity], given: list[np.ndarray]) -> np.ndarray:
    """The fall in log-likelihood at values that broadcast together. Each starts from its inner neighbour."""
    try:
        grids = np.broadcast_arrays(*given)
    except ValueError:
        raise DataError(f"The values' shapes do not broadcast together: {[each.shape for each in given]}.") from None
    if grids[0].size > _MOST_POINTS:
        raise DataError(f"That is {grids[0].size:,} points of a profile; the limit is {_MOST_POINTS:,}.")
    targets = np.array(
        [[each.to_psi(v) for v in grid.ravel().tolist()] for each, grid in zip(quantities, grids, strict=True)]
    ).T
    offsets = targets - profiler.top(quantities).psi
    # Outwards along the last quantity, on each side of its estimate in turn.
    order = np.lexsort([abs(offsets[:, -1]), offsets[:, -1] > 0, *offsets[:, :-1].T])
    found, last, before = np.empty(len(targets)), None, 0
    for row in tracked(order, "Profiling", len(order)):
        onward = offsets[row, -1] * offsets[before, -1] > 0 and (offsets[row, :-1] == offsets[before, :-1]).all()
        point = profiler.at(quantities, targets[row], last if onward else None)
        found[row], last, before = point.drop, point if point.drop < 200 else None, row
        for quantity, grid, psi, slope in zip(quantities, grids, targets[row], point.slope, strict=True):
            # A domain's end is stood in for by a far point, and is impossible if the profile still falls there.
            if psi * slope > 1e-2 and grid.flat[row] == quantity.report(math.copysign(math.inf, psi)):
                found[row] = math.inf
    return np.where(abs(found) < 1e-9, 0, found).reshape(grids[0].shape)


def relative_likelihood(fitted: Fitted, values: Mapping[str, Any]) -> np.ndarray:
    if not hasattr(values, "items"):
        raise DataError(f"Give the values by name, as in {{{fitted.model.names[0]!r}: 0.5}}, not as {values!r:.60}.")
    given = {name: numbers(name, each) for name, each in values.items()}
    return np.exp(-drops(Profiler(fitted), estimable(fitted, given), list(given.values())))


def extent(profiler: Profiler, quantity: Quantity, cutoff: float) -> tuple[float, float]:
    """The range of psi that is worth showing: its interval, with an open side cut short."""
    (centre, spread, _), ends = profiler.normal(quantity), profiler.ends(quantity, cutoff)
    closed = [abs(end - centre) for end in ends if math.isfinite(end)]
    reach = 3 * max(closed) if closed and not quantity.limit else min(5 * spread, 8 * quantity.unit or math.inf)
    low, high = (end if math.isfinite(end) else centre + side * reach for side, end in zip((-1, 1), ends, strict=True))
    if quantity.limit:  # the estimate is far out on a plateau: show the slope that leads to it
        inner = (low, high)[quantity.limit < 0]
        low, high = sorted([inner, inner + quantity.limit * (8 * quantity.unit or 5 * abs(inner))])
    return low, high


def profile_table(fitted: Fitted, name: str, values: Iterable[float] | None, points: int) -> dict[str, np.ndarray]:
    (quantity,), profiler = estimable(fitted, [name]), Profiler(fitted)
    if values is None:
        if not (isinstance(points, int | np.integer) and 2 <= points <= _MOST_POINTS):
            raise DataError(f"points must be a whole number from 2 to {_MOST_POINTS:,}, but it is {points!r}.")
        low, high = extent(profiler, quantity, max(9.0, 1.5 * fitted.critical(0.95, True)[1]))
        centre, grid = profiler.top([quantity]).psi[0], np.linspace(low, high, points)
        if low < centre < high and points > 2:
            grid[1 + np.argmin(abs(grid[1:-1] - centre))] = centre
        values = np.unique([quantity.report(psi) for psi in grid])
    values = numbers(name, list(values) if isinstance(values, Iterable) else values).ravel()
    drop, (estimate, se) = drops(profiler, [quantity], [values]), _estimate_and_se(fitted, quantity)
    with np.errstate(all="ignore"):
        return {
            "value": values,
            "loglik": fitted.estimate.loglik - drop,
            "relative_likelihood": np.exp(-drop),
            "normal_approximation": np.exp(-(((values - estimate) / se) ** 2) / 2),
        }
