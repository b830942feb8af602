"""Wald and score tests of values for coefficients or expressions."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from symlik.errors import DataError
from symlik.infer import covariance
from symlik.infer.fitted import Fitted
from symlik.infer.intervals import chosen, estimable, linearised, numbers
from symlik.infer.profile import Profiler
from symlik.infer.quantities import Quantity
from symlik.model.plan import EXACT

Hypothesis = Mapping[str, float] | Iterable[str] | str


class Test(NamedTuple):
    """A test's statistic, its degrees of freedom, and its p-value from the `reference` distribution."""

    statistic: float
    df: int
    pvalue: float
    reference: str

    def __repr__(self) -> str:
        figures = f"statistic={self.statistic:.5g}, df={self.df}, pvalue={self.pvalue:.4g}"
        return f"Test({figures}, reference={self.reference!r})"


def _null(fitted: Fitted, null: Hypothesis) -> tuple[list[Quantity], list[float]]:
    values = dict(null.items()) if hasattr(null, "items") else dict.fromkeys(chosen(fitted, null), 0.0)
    quantities, given = estimable(fitted, values), [numbers(name, value) for name, value in values.items()]
    for quantity, value in zip(quantities, given, strict=True):
        if value.ndim:
            raise DataError(f"A hypothesis gives {quantity.name} one value, not {value.size}.")
        if value in (quantity.report(-math.inf), quantity.report(math.inf)):
            raise DataError(f"{quantity.name} = {value:g} is at the end of its domain, where only sl.lr_test holds.")
    return quantities, [float(value) for value in given]


def _require_independent(variance: np.ndarray, cause: str = "") -> None:
    scale = np.sqrt(np.diag(variance)) + 1e-300
    if np.linalg.matrix_rank(variance / scale / scale[:, None], 1e-12) < len(variance):
        raise DataError(f"Some of these restrictions follow from the others{cause}. Test fewer.")


def wald_test(fitted: Fitted, null: Hypothesis, kind: str, cluster: Any, small_sample: bool) -> Test:
    from scipy.special import chdtrc, fdtrc

    quantities, given = _null(fitted, null)
    values, gradients = map(np.array, zip(*(linearised(fitted, quantity) for quantity in quantities), strict=True))
    misses = values - [
        each.to_psi(value) if each.linear else value for each, value in zip(quantities, given, strict=True)
    ]
    if np.isnan(gradients).any():
        raise DataError("A Wald test does not hold for an estimate on a boundary. Use score_test or sl.lr_test.")
    if kind == "observed" and cluster is None:
        variance = fitted.covariance_of(gradients)
    else:
        variance = gradients @ covariance.covariance(fitted, kind, cluster) @ gradients.T
    _require_independent(variance, ", or there are too few clusters for so many" * (cluster is not None))
    scale, df = np.sqrt(np.diag(variance)), len(quantities)
    statistic = float(misses / scale @ np.linalg.solve(variance / scale / scale[:, None], misses / scale))
    if small_sample and (left := fitted.residual_df) < math.inf:
        statistic *= left / fitted.nobs
        reference = f"{df} * " * (df > 1) + f"F({df}, {left:.10g})"
        return Test(statistic, df, float(fdtrc(df, left, statistic / df)), reference)
    return Test(statistic, df, float(chdtrc(df, statistic)), f"chi-square({df})")


def score_test(fitted: Fitted, null: Hypothesis) -> Test:
    from scipy.special import chdtrc

    (quantities, given), profiler = _null(fitted, null), Profiler(fitted)
    gradients = np.array([linearised(fitted, quantity)[1] for quantity in quantities])
    if np.isfinite(gradients).all():
        _require_independent(fitted.covariance_of(gradients))
    targets = np.array([quantity.to_psi(value) for quantity, value in zip(quantities, given, strict=True)])
    point = profiler.at(quantities, targets, exactly=True)
    if point.drop == math.inf:
        raise DataError("The data are impossible under this hypothesis.")
    likelihood, df = fitted.estimate.likelihood, len(quantities)
    gradient = likelihood.sums(point.theta, EXACT)[1 : 1 + likelihood.p]
    information = covariance.expected_information(likelihood, point.theta)
    statistic = float(gradient @ covariance.inverse(fitted, information, fitted.basis.aliased) @ gradient)
    return Test(statistic, df, float(chdtrc(df, statistic)), f"chi-square({df})")
