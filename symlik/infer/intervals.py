"""Intervals, profiles and tests for coefficients and expressions in them."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from symlik.errors import DataError, unknown
from symlik.infer import covariance
from symlik.infer.fitted import Fitted
from symlik.infer.profile import Profiler, profiler_for
from symlik.infer.quantities import Quantity, named
from symlik.model.plan import EXACT
from symlik.progress import tracked
from symlik.solve.estimate import natural

METHODS = ("profile", "wald")


class Test(NamedTuple):
    """A test's statistic, its degrees of freedom, and its p-value from the `reference` distribution."""

    statistic: float
    df: int
    pvalue: float
    reference: str


def chosen(fitted: Fitted, names: str | Iterable[str] | None) -> list[str]:
    return list(fitted.model.names) if names is None else [names] if isinstance(names, str) else list(names)


def _is_aliased(fitted: Fitted, name: str) -> bool:
    return name in fitted.model.names and bool(fitted.aliased[fitted.model.names.index(name)])


def profile_intervals(fitted: Fitted, names: list[str], cutoff: float) -> np.ndarray:
    quantities, profiler = [named(fitted, name) for name in names], Profiler(fitted)
    ends = np.full((len(names), 2), np.nan)
    for row, quantity in enumerate(tracked(quantities, "Profiling", len(names))):
        if not _is_aliased(fitted, quantity.name):
            ends[row] = profiler_for(fitted, [quantity], profiler).interval(quantity, cutoff)
    return ends


def wald_intervals(fitted: Fitted, names: list[str], multiple: float) -> np.ndarray:
    model, ends = fitted.model, np.empty((2, fitted.model.p))
    ends[:, model.order] = fitted.linked + multiple * fitted.linked_se * np.array([[-1.0], [1.0]])
    own = dict(zip(model.names, np.sort(natural(model, ends)[0][:, model.order].T), strict=True))
    for name in set(names) - own.keys():
        value, gradient = _value_and_gradient(fitted, named(fitted, name), natural_scale=True)
        own[name] = value + multiple * np.array([-1, 1]) * math.sqrt(gradient @ fitted.estimate.covariance() @ gradient)
    return np.array([own[name] for name in names]).reshape(-1, 2)


def _value_and_gradient(fitted: Fitted, quantity: Quantity, natural_scale: bool) -> tuple[float, np.ndarray]:
    """NaN for a quantity that depends on a boundary estimate, where no normal approximation holds."""
    psi, slopes, _ = quantity.derivatives(fitted.estimate.theta)
    gradient = np.zeros(fitted.model.p)
    gradient[quantity.support] = slopes
    moves = fitted.basis.from_user(fitted.model, np.eye(fitted.model.p)[fitted.model.order[fitted.boundary]])
    if (abs(moves @ gradient) > 1e-9 * (abs(moves) @ abs(gradient))).any():
        gradient[:] = np.nan
    if not natural_scale:
        return psi, gradient
    return quantity.report(psi), gradient * (quantity.report(psi + 1e-5) - quantity.report(psi - 1e-5)) / 2e-5


def _hypothesis(
    fitted: Fitted, values: Mapping[str, float] | Iterable[str] | str
) -> tuple[list[Quantity], list[float]]:
    values = dict(values) if isinstance(values, Mapping) else dict.fromkeys(chosen(fitted, values), 0.0)
    if not values:
        raise DataError("Name at least one coefficient.")
    for name in values:
        if _is_aliased(fitted, name):
            raise DataError(f"{name} is aliased, so the data say nothing of it.")
    return [named(fitted, name) for name in values], list(values.values())


def relative_likelihood(fitted: Fitted, values: Mapping[str, float]) -> np.ndarray:
    quantities, given = _hypothesis(fitted, values)
    grids, profiler = (
        np.broadcast_arrays(*(np.asarray(each, dtype=float) for each in given)),
        profiler_for(fitted, quantities),
    )
    drops, last = np.empty(grids[0].shape), None
    for place in tracked(np.ndindex(drops.shape), "Profiling", drops.size):
        targets = np.array(
            [quantity.to_psi(float(grid[place])) for quantity, grid in zip(quantities, grids, strict=True)]
        )
        point = profiler.at(quantities, targets, last)
        drops[place], last = point.drop, point if point.drop < 20 else None
    return np.exp(-np.where(abs(drops) < 1e-9, 0, drops))


def profile_table(fitted: Fitted, name: str, values: Iterable[float] | None, points: int) -> dict[str, np.ndarray]:
    (quantity,), _ = _hypothesis(fitted, name)
    profiler = profiler_for(fitted, [quantity])
    centre, spread = quantity.derivatives(fitted.estimate.theta)[0], profiler.spread(quantity)
    if values is None:
        top = profiler.top([quantity])
        ends = [profiler.end(quantity, side, 9.0, top) for side in (-1, 1)]
        closed = [abs(end - centre) for end in ends if math.isfinite(end)]
        reach = 3 * max(closed) if closed and not quantity.limit else min(5 * spread, 8 * quantity.unit or math.inf)
        low, high = (
            end if math.isfinite(end) else centre + side * reach for side, end in zip((-1, 1), ends, strict=True)
        )
        if quantity.limit:  # the estimate is far out on a plateau: show the slope that leads to it
            inner = (low, high)[quantity.limit < 0]
            low, high = sorted([inner, inner + quantity.limit * (8 * quantity.unit or 5 * abs(inner))])
        grid = np.union1d(np.linspace(low, high, points), [centre] if low < centre < high else [])
        values = np.unique([quantity.report(psi) for psi in grid])
    values = np.asarray(list(values), dtype=float)
    relative = relative_likelihood(fitted, {name: values})  # type: ignore[dict-item]
    estimate, se = quantity.report(centre), math.nan
    if name in fitted.model.names:
        estimate, se = (each[fitted.model.names.index(name)] for each in (fitted.values, fitted.se))
    else:
        gradient = _value_and_gradient(fitted, quantity, natural_scale=True)[1]
        se = math.sqrt(gradient @ fitted.estimate.covariance() @ gradient)
    with np.errstate(all="ignore"):
        return {
            "value": values,
            "loglik": fitted.estimate.loglik + np.log(relative),
            "relative_likelihood": relative,
            "normal_approximation": np.exp(-(((values - estimate) / se) ** 2) / 2),
        }


def _regular_null(quantities: list[Quantity], given: list[float]) -> np.ndarray:
    for quantity, value in zip(quantities, given, strict=True):
        if value in (quantity.report(-math.inf), quantity.report(math.inf)):
            raise DataError(f"{quantity.name} = {value:g} is at the end of its domain, where only sl.lr_test holds.")
    return np.array([quantity.to_psi(value) for quantity, value in zip(quantities, given, strict=True)])


def wald_test(
    fitted: Fitted, values: Mapping[str, float] | Iterable[str] | str, stored: np.ndarray, small_sample: bool
) -> Test:
    from scipy.special import chdtrc, fdtrc

    quantities, given = _hypothesis(fitted, values)
    targets, df = _regular_null(quantities, given), len(quantities)
    own = [quantity.name in fitted.model.names for quantity in quantities]
    found = [_value_and_gradient(fitted, quantity, not flag) for quantity, flag in zip(quantities, own, strict=True)]
    misses, gradients = (
        np.array([value for value, _ in found]) - np.where(own, targets, given),
        np.array([g for _, g in found]),
    )
    if np.isnan(gradients).any():
        raise DataError("A Wald test does not hold for an estimate on a boundary. Use sl.lr_test.")
    variance = gradients @ stored @ gradients.T
    scale = np.sqrt(np.diag(variance))
    if np.linalg.matrix_rank(variance / scale / scale[:, None], 1e-12) < df:
        raise DataError("Some of these restrictions follow from the others. Leave them out.")
    statistic = float(misses @ np.linalg.solve(variance, misses))
    if small_sample and (left := fitted.residual_df) < math.inf:
        statistic *= left / fitted.nobs
        return Test(statistic, df, float(fdtrc(df, left, statistic / df)), f"{df} F({df}, {left:g})")
    return Test(statistic, df, float(chdtrc(df, statistic)), f"chi-square({df})")


def score_test(fitted: Fitted, values: Mapping[str, float] | Iterable[str] | str) -> Test:
    from scipy.special import chdtrc

    quantities, given = _hypothesis(fitted, values)
    profiler = profiler_for(fitted, quantities)
    point = profiler.at(quantities, _regular_null(quantities, given), exactly=True)
    if point.drop == math.inf:
        raise DataError("The data are impossible under this hypothesis.")
    likelihood, df = fitted.estimate.likelihood, len(quantities)
    gradient = likelihood.sums(point.theta, EXACT)[1 : 1 + likelihood.p]
    variance = covariance.inverse(
        fitted, covariance.expected_information(likelihood, point.theta), fitted.basis.aliased
    )
    statistic = float(gradient @ variance @ gradient)
    return Test(statistic, df, float(chdtrc(df, statistic)), f"chi-square({df})")


def check_method(method: str) -> None:
    if method not in METHODS:
        raise unknown("method", method, METHODS)
