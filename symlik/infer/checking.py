"""Residuals and simulated responses."""

from typing import Any

import numpy as np
from scipy.special import ndtri

from symlik.distribution.bound import Distribution
from symlik.infer.fitted import Fitted
from symlik.infer.prediction import predictors_of
from symlik.model.sweep import Sweep


def bound(fitted: Fitted, sweep: Sweep) -> Distribution:
    """The fitted distribution of each of the sweep's rows."""
    return Distribution(fitted.model.code, sweep.known, predictors_of(fitted, sweep))


def residuals(fitted: Fitted, sweep: Sweep, rng: Any) -> np.ndarray:
    """Normal scores of the fitted cdf, drawn evenly within the probability of a count or of a censored row's bounds."""
    law, y = bound(fitted, sweep), sweep.rows["y"]
    upper = sweep.rows.get("upper", y)
    lower = np.where(upper == y, y - 1, y) if fitted.model.code.response.discrete else y
    below, above = law.cdf(lower), law.sf(lower)
    if lower is not upper:
        share = np.random.default_rng(rng).uniform(size=sweep.n)
        below, above = below + share * (law.cdf(upper) - below), (1 - share) * above + share * law.sf(upper)
    if "entry" in fitted.model.kinds:
        gone, left = law.cdf(sweep.rows["entry"]), law.sf(sweep.rows["entry"])
        below, above = np.where(gone < 0.5, below - gone, left - above) / left, above / left
    return np.where(below < above, 1, -1) * ndtri(np.minimum(below, above))  # each tail from its own side
