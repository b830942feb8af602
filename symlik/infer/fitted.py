"""What inference works from: an estimate, the rows that gave it, and the recipe that read them."""

import math
from collections.abc import Mapping
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from symlik.errors import DataError
from symlik.model.likelihood import Likelihood
from symlik.model.plan import VALUE
from symlik.model.recipe import Reading, Recipe
from symlik.model.table import Table, is_pandas
from symlik.solve.estimate import Estimate, natural

VANISHED = 1e-8  # information in a unit-free coefficient, below which it is at its limit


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
        self.irregular = self.aliased | self.boundary | estimate.sharp[order]  # no normal approximation holds
        self.values, self.slopes, self.linked = values[order], slopes[order], stored[order]
        self.values[self.aliased] = np.nan

    def __getstate__(self) -> dict[str, Any]:
        self.likelihood  # noqa: B018
        table = self.table
        if table is not None:  # unused columns stay home
            used, data = self.recipe.columns(table), table.data
            table = Table(data[used] if is_pandas(data, "DataFrame") else _columns(table, used))
        return vars(self) | {"table": table, "borrowed": False}

    @property
    def likelihood(self) -> Likelihood:
        """The likelihood, after making sure that its rows are still those that were fitted."""
        estimate = self.estimate
        if self.borrowed:
            tally = estimate.tally  # of the constant alone, unless the fit used sufficient statistics
            tally = tally if len(tally.sums) == 1 else estimate.likelihood.tally(lambda model: model.code.constant)
            constant = tally.sums[0]
            now = -(estimate.likelihood.sums(estimate.theta, VALUE)[0] + constant)
            if not abs(now - estimate.loglik) <= 1e-6 + 1e-11 * (abs(now) + abs(constant) + self.nobs):
                raise DataError("The data have changed since this fit, which did not copy them. Fit again.")
        return estimate.likelihood

    @property
    def count(self) -> int:
        """How many coefficients were estimated."""
        return self.model.p - int(self.aliased.sum())

    @cached_property
    def places(self) -> dict[str, int]:
        """Where each name stands."""
        return {name: place for place, name in enumerate(self.model.names)}

    @cached_property
    def mixing(self) -> np.ndarray:
        """What each dense working coefficient adds to the user's, in stored order. A slot's moves only its own."""
        count = sum(map(len, self.model.dense_ranges))
        return self.basis.to_user(self.model, np.eye(count, self.model.p, self.model.p - count))

    def covariance_of(self, gradients: np.ndarray) -> np.ndarray:
        """The covariance of linear functions of the stored coefficients, one to a row."""
        root, leading = self.estimate.root
        whitened = np.hstack([gradients @ root.T, gradients[:, : len(leading)] * np.sqrt(leading)])
        return whitened @ whitened.T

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

    def critical(self, level: float, small_sample: bool, dimensions: int = 1) -> tuple[float, float]:
        """The multiple of `se` for a Wald interval, and the cutoff for twice the drop in log-likelihood."""
        from scipy.special import chdtri, fdtri

        if not (isinstance(level, Real) and 0 < level < 1):
            raise DataError(f"level must lie between 0 and 1, such as 0.95, but it is {level!r}.")
        n, df = self.nobs, self.residual_df
        if df == math.inf or not small_sample:
            cutoff = float(chdtri(dimensions, 1 - level))
            return math.sqrt(cutoff), cutoff
        ratio = dimensions * float(fdtri(dimensions, df, level)) / df  # for one dimension, t^2/(n - p)
        return math.sqrt(n * ratio), n * math.log1p(ratio)

    @cached_property
    def linked_se(self) -> np.ndarray:
        """Standard errors on the link scale."""
        root, leading = self.estimate.root
        variances = np.square(self.basis.to_user(self.model, root)).sum(axis=0)
        variances[: len(leading)] += leading
        return np.where(self.irregular, np.nan, np.sqrt(variances[self.model.order]))

    @property
    def se(self) -> np.ndarray:
        return self.linked_se * abs(self.slopes)

    def reported(self, stored_covariance: np.ndarray, scale: str = "natural") -> np.ndarray:
        """A covariance of the stored coefficients, as one of the user's."""
        model, basis = self.model, self.basis
        mapped = basis.to_user(model, basis.to_user(model, stored_covariance).T)[np.ix_(model.order, model.order)]
        slopes = np.where(self.irregular, np.nan, self.slopes if scale == "natural" else 1.0)
        return (mapped + mapped.T) / 2 * slopes * slopes[:, None]


def _columns(table: Table, names: list[str]) -> Any:
    return (
        {name: table.data[name] for name in names} if isinstance(table.data, Mapping) else table.data[names].to_native()
    )
