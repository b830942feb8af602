"""The parametric bootstrap: responses simulated from a fit, observed as its own were, and fitted as a batch."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from symlik.batching.fits import Fits, Results
from symlik.batching.matrix import bound_matrices
from symlik.batching.stack import Stack, fit_stack
from symlik.errors import DataError
from symlik.families import Family
from symlik.fitting import Request, fit_reading
from symlik.infer.checking import bound
from symlik.infer.fitted import Fitted
from symlik.model.incomplete import kinds_of
from symlik.model.recipe import Reading
from symlik.model.structure import Model, Rows
from symlik.model.sweep import Sweep
from symlik.progress import tracked
from symlik.result import Fit
from symlik.solve.scatter import always_has_rivals

_AT_ONCE = 2**21  # simulated values in memory
_MOST_ROWS = 10**8


def bootstrap(fitted: Fitted, size: int, rng: Any) -> Fits:
    """Fits to `size` simulated data sets. They are made a share at a time, and again from its seed when asked for."""
    if not (isinstance(size, Integral) and size > 0):
        raise DataError(f"size is the number of simulated data sets, such as 1000, but it is {size!r}.")
    replicates = _Replicates(fitted, int(size), rng)
    parts = [replicates.fit(share) for share in tracked(range(replicates.shares), "Bootstrap", replicates.shares)]
    results = Results.joined(parts)
    for parameter, predictor in zip(fitted.model.code.parameters, fitted.model.predictors, strict=True):
        if parameter.period and predictor.constant:  # angles are told on the turn nearest to the estimate
            angles = results.values[:, fitted.places[parameter.name]]
            angles -= parameter.period * np.round(
                (angles - fitted.values[fitted.places[parameter.name]]) / parameter.period
            )
    return Fits(pd.RangeIndex(size), results, replicates.single)


class _Replicates:
    def __init__(self, fitted: Fitted, size: int, rng: Any) -> None:
        self._fitted, self._sweep = fitted, _one_row_each(fitted)
        self._size, self._share = size, max(1, _AT_ONCE // self._sweep.n)
        self.shares = -(-size // self._share)
        self._seeds = np.random.default_rng(rng).integers(2**63, size=self.shares)
        self._latest: tuple[int, Stack] | None = None
        # Starting from the estimates keeps a curve's terms, and a mixture's components, in their places.
        self._start: dict[str, float] = {}
        usable = dict(zip(fitted.model.names, np.where(fitted.boundary, np.nan, fitted.values), strict=True))
        for design, predictor in zip(fitted.model.code.parameters, fitted.model.predictors, strict=True):
            if predictor.curve:
                coefficients = fitted.recipe.designs[design.name].curve.coefficients  # type: ignore[attr-defined]
                self._start |= {name: float(coef.start) for name, coef in coefficients.items()}
                self._start |= {name: usable[name] for name in predictor.names if np.isfinite(usable[name])}
        if always_has_rivals(fitted.model):
            self._start |= {name: value for name, value in usable.items() if np.isfinite(value)}

    def _stack(self, share: int) -> Stack:
        latest = self._latest
        if latest is None or latest[0] != share:
            sweep, rng = self._sweep, np.random.default_rng(self._seeds[share])
            shape = (min(self._share, self._size - share * self._share), sweep.n)
            law, rows = bound(self._fitted, sweep), dict(sweep.rows)
            if "entry" in sweep.model.kinds:
                gone = law.cdf(rows["entry"])
                y = law.quantile(np.minimum(gone + (1 - gone) * rng.uniform(size=shape), 1 - 2**-53))
                y = np.maximum(y, rows["entry"] + sweep.model.code.response.discrete)
            else:
                y = law.sample(shape, rng)
            rows.pop("typical", None)
            rows |= _observed(sweep.rows, y, rng) if sweep.model.kinds else {"y": y}
            model = Model(sweep.model.code, sweep.model.predictors, bound_matrices(self._fitted.recipe, rows, shape))
            latest = self._latest = share, Stack(model, rows, sweep.n, np.arange(shape[0]))
        return latest[1]

    def fit(self, share: int) -> Results:
        stack = self._stack(share)
        results = Results(len(stack.members), stack.model.names)
        fit_stack(stack, self._start, results, local=True)
        return results.finish(lambda place, start: self.single(share * self._share + place, start))

    def single(self, place: int, start: Mapping[str, float]) -> Fit:
        stack, own = self._stack(place // self._share), ("y", "upper", "entry", "typical")
        rows = stack.rows | {
            key: stack.rows[key][place % self._share] for key in own if np.ndim(stack.rows.get(key, 0)) == 2
        }
        request = Request(Family(stack.model.code), self._fitted.recipe, None, {}, {**self._start, **start})
        return fit_reading(request, Reading(stack.model, rows, stack.n, stack.n, None, 0))


def _one_row_each(fitted: Fitted) -> Sweep:
    """The fitted rows, each repeated as often as its weight says."""
    sweep = fitted.likelihood.local
    if sweep is not fitted.likelihood:
        raise DataError("The bootstrap needs all the rows in memory. Use confint(), or cov('robust').")
    if "weight" not in sweep.rows:
        return sweep
    weights = sweep.rows["weight"]
    if (weights % 1).any() or weights.sum() > _MOST_ROWS:
        raise DataError(f"The bootstrap needs whole freq_weights, with a sum of at most {_MOST_ROWS:,}.")
    repeated = sweep.subset(np.repeat(np.arange(sweep.n), weights.astype(np.intp)))
    rows = {key: values for key, values in repeated.rows.items() if key != "weight"}
    return Sweep(sweep.model, sweep.basis, rows, repeated.n)


def _observed(rows: Rows, values: np.ndarray, rng: np.random.Generator) -> Rows:
    """The bounds within which simulated values would have been seen, going by how the real ones were."""
    y, upper = rows["y"], rows["upper"]
    kind: Rows = kinds_of(rows)
    if not (kind["exact"] | kind["interval"]).any():  # each row was inspected once
        inspected = np.where(kind["right"], y, upper)
        later = values > inspected
        return {"y": np.where(later, inspected, -np.inf), "upper": np.where(later, np.inf, inspected)}
    low = high = values
    if kind["interval"].any():
        grid = np.unique(np.concatenate([y, upper, [-np.inf, np.inf]]))
        cells = np.searchsorted(grid, upper) - np.searchsorted(grid, y)
        if kind["exact"].any() or np.any((cells > 1) & kind["interval"]):
            raise DataError(
                "The bootstrap cannot tell how new values would be censored: the intervals overlap, or are mixed with "
                "exact values. Use confint(), or censor the output of simulate() yourself and pass it to fit_many."
            )
        cell = np.searchsorted(grid, values)
        low, high = grid[cell - 1], grid[cell]
    if kind["right"].any():
        seen: Any = np.where(kind["right"], y, upper)
        ends = _limits(seen, kind["right"], rows["entry"], values.shape, rng)
        low, high = np.where(values > ends, ends, low), np.where(values > ends, np.inf, high)
    if kind["left"].any():
        seen = np.where(kind["left"], upper, y)
        ends = -_limits(-seen, kind["left"], np.array(-np.inf), values.shape, rng)
        low, high = np.where(values <= ends, -np.inf, low), np.where(values <= ends, ends, high)
    return {"y": low, "upper": high}


def _limits(seen: np.ndarray, censored: np.ndarray, entry: np.ndarray, shape: Any, rng: Any) -> np.ndarray:
    """Each row's censoring limit: its own if it was censored, else a draw beyond `seen` from their Kaplan-Meier law."""
    times, counts = np.unique(seen[censored], return_counts=True)
    entered = np.searchsorted(np.sort(np.broadcast_to(entry, seen.shape)), times)
    at_risk = np.maximum(entered - np.searchsorted(np.sort(seen), times), counts)
    hazard = np.concatenate([[0], np.cumsum(-np.log(np.maximum(1 - counts / at_risk, 1e-20)))])
    reached = hazard[np.searchsorted(times, seen)] + rng.exponential(size=shape)
    return np.where(censored, seen, np.append(times, np.inf)[np.searchsorted(hazard[1:], reached)])
