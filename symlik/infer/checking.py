"""Residuals and simulated responses."""

from typing import Any

import numpy as np

from symlik.distribution.bound import Distribution
from symlik.errors import DataError
from symlik.infer.fitted import Fitted
from symlik.infer.prediction import predictors_of
from symlik.model.sweep import Sweep


def bound(fitted: Fitted, sweep: Sweep) -> Distribution:
    """The fitted distribution of each of the sweep's rows."""
    return Distribution(fitted.model.code, sweep.known, predictors_of(fitted, sweep))


def residuals(fitted: Fitted, sweep: Sweep, rng: Any) -> np.ndarray:
    """Normal scores of the fitted cdf, drawn evenly within the probability of a count or of a censored row's bounds."""
    from scipy.special import ndtri

    law, y = bound(fitted, sweep), sweep.rows["y"]
    upper: Any = sweep.rows.get("upper", y)
    lower = np.where(upper == y, y - 1, y) if fitted.model.code.response.discrete else y
    below, above, masses = law.cdf(lower), law.sf(lower), fitted.model.code.masses
    if masses:
        mass = np.where(np.isin(y, masses) & (upper == y), np.exp(-law.nll(y)), 0)
        below, above = np.maximum(below - mass, 0), above + mass
    if lower is not upper or masses:
        share = np.random.default_rng(rng).uniform(size=sweep.n)
        below, above = below + share * (law.cdf(upper) - below), (1 - share) * above + share * law.sf(upper)
    if "entry" in fitted.model.kinds:
        gone, left = law.cdf(sweep.rows["entry"]), law.sf(sweep.rows["entry"])
        below, above = np.where(gone < 0.5, below - gone, left - above) / left, above / left
    # Each tail comes from its own side. One too small for float64 gives 38.5, the largest score that there is.
    return np.where(below < above, 1, -1) * ndtri(np.maximum(np.minimum(below, above), 5e-324))


def simulated(fitted: Fitted, sweep: Sweep, size: int | None, rng: Any) -> np.ndarray:
    law, shape = bound(fitted, sweep), (sweep.n,) if size is None else (size, sweep.n)
    if size is not None and not (isinstance(size, int | np.integer) and size >= 0):
        raise DataError(f"size is a number of data sets, but it is {size!r}. A generator goes by keyword: rng=.")
    if "entry" not in fitted.model.kinds:
        return law.sample(shape, rng)
    entry, share = sweep.rows["entry"], np.random.default_rng(rng).random(shape)
    values = law.quantile(np.clip(1 - share * law.sf(entry), 2.0**-54, 1 - 2.0**-53))
    return np.maximum(values, entry + 1 if fitted.model.code.response.discrete else np.nextafter(entry, np.inf))
