"""What inference works from: an estimate, the rows that gave it, and the recipe that read them."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from symlik.errors import DataError
from symlik.model.likelihood import Likelihood
from symlik.model.plan import VALUE
from symlik.model.recipe import Reading, Recipe
from symlik.model.table import Table
from symlik.solve.estimate import Estimate, natural


class Fitted:
    """Arrays here are in the user's order of coefficients, unless they say that they are stored."""

    def __init__(self, recipe: Recipe, reading: Reading, estimate: Estimate, table: Table | None, borrowed: bool):
        self.recipe, self.reading, self.estimate, self.table = recipe, reading, estimate, table
        self.borrowed = borrowed  # the rows are still the caller's arrays, being too large to copy
        self.model, self.basis = estimate.likelihood.model, estimate.likelihood.basis
        self.nobs = estimate.tally.weight
        order = self.model.order
        stored = self.basis.to_user(self.model, estimate.theta)
        values, slopes = natural(self.model, stored, estimate.limits)
        self.aliased, self.boundary = self.basis.aliased[order], ((estimate.limits != 0) | estimate.pinned)[order]
        self.values, self.slopes, self.linked = values[order], slopes[order], stored[order]
        self.values[self.aliased] = np.nan

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"table": None, "borrowed": False, "_checked": self.likelihood}  # unused columns stay home

    @property
    def likelihood(self) -> Likelihood:
        """The likelihood, after making sure that its rows are still those that were fitted."""
        estimate = self.estimate
        if self.borrowed:
            constant = estimate.likelihood.tally(lambda model: model.code.constant).sums[0]
            now = -(estimate.likelihood.sums(estimate.theta, VALUE)[0] + constant)
            if not abs(now - estimate.loglik) <= 1e-6 + 1e-11 * (abs(now) + abs(constant) + self.nobs):
                raise DataError("The data have changed since this fit, which did not copy them. Fit again.")
        return estimate.likelihood

    @property
    def count(self) -> int:
        """How many coefficients were estimated."""
        return self.model.p - int(self.aliased.sum())

    def natural(self, linked: np.ndarray) -> np.ndarray:
        """Coefficients on the link scale, along the last axis, as they are reported."""
        stored = np.empty_like(linked)
        stored[..., self.model.order] = linked
        return natural(self.model, stored)[0][..., self.model.order]

    @cached_property
    def residual_df(self) -> float:
        """n - p where the small-sample calibration applies, and inf where it does not."""
        first, *others = self.model.predictors
        if self.model.code.response.discrete or not any(predictor.names for predictor in others):
            return math.inf
        left = self.nobs - len(first.names) + self.aliased[: len(first.names)].sum()
        return float(left) if left > 0 else math.inf

    def critical(self, level: float, small_sample: bool) -> tuple[float, float]:
        """The multiple of `se` for a Wald interval, and the cutoff for twice the drop in log-likelihood."""
        from scipy.special import ndtri, stdtrit

        if not 0 < level < 1:
            raise DataError(f"level must lie between 0 and 1, such as 0.95, but it is {level!r}.")
        n, df = self.nobs, self.residual_df
        if df == math.inf or not small_sample:
            z = -float(ndtri((1 - level) / 2))
            return z, z * z
        t = -float(stdtrit(df, (1 - level) / 2))
        return t * math.sqrt(n / df), n * math.log1p(t * t / df)

    @cached_property
    def linked_se(self) -> np.ndarray:
        """Standard errors on the link scale."""
        root, leading = self.estimate.root
        variances = np.square(self.basis.to_user(self.model, root)).sum(axis=0)
        variances[: len(leading)] += leading
        return np.where(self.aliased | self.boundary, np.nan, np.sqrt(variances[self.model.order]))

    @property
    def se(self) -> np.ndarray:
        return self.linked_se * abs(self.slopes)

    def reported(self, stored_covariance: np.ndarray, scale: str = "natural") -> np.ndarray:
        """A covariance of the stored coefficients, as one of the user's."""
        model, basis = self.model, self.basis
        mapped = basis.to_user(model, basis.to_user(model, stored_covariance).T)[np.ix_(model.order, model.order)]
        slopes = np.where(self.aliased | self.boundary, np.nan, self.slopes if scale == "natural" else 1.0)
        return (mapped + mapped.T) / 2 * slopes * slopes[:, None]
