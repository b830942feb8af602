"""The result of a fit."""

import math
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from symlik.errors import DataError, listed, unknown
from symlik.infer.fitted import Fitted
from symlik.model.table import is_dask, is_pandas

if TYPE_CHECKING:
    import pandas as pd

    from symlik.batching import Fits
    from symlik.distribution.bound import Distribution
    from symlik.infer.hypotheses import Hypothesis, Test
    from symlik.report.summary import Summary

Names = str | Iterable[str] | None


class Fit:
    """A maximum-likelihood fit. It is immutable, pickles, and prints as its summary.

    >>> import symlik as sl
    >>> fit = sl.fit("bernoulli", [1, 1, 0])
    >>> round(fit.params["p"], 4), fit.nobs
    (np.float64(0.6667), 3)
    """

    __slots__ = ("_fitted",)

    def __init__(self, fitted: Fitted) -> None:
        self._fitted = fitted

    def _series(self, values: np.ndarray) -> "pd.Series":
        from symlik.report.tables import series

        return series(values, self._fitted.model.names)

    def _frame(self, values: np.ndarray, index: Any, columns: Any) -> "pd.DataFrame":
        from symlik.report.tables import frame

        return frame(values, index, columns)

    @property
    def family(self) -> str:
        """The family's name."""
        return self._fitted.model.code.name

    @property
    def params(self) -> "pd.Series":
        """The estimates: constants and a curve's coefficients on their natural scale, the rest on the link's."""
        return self._series(self._fitted.values)

    @property
    def se(self) -> "pd.Series":
        """Standard errors, from the observed information of the joint likelihood."""
        return self._series(self._fitted.se)

    @property
    def loglik(self) -> float:
        """The maximised log-likelihood, with all its constants."""
        return self._fitted.estimate.loglik

    @property
    def aic(self) -> float:
        return 2 * self._fitted.count - 2 * self.loglik

    @property
    def bic(self) -> float:
        return math.log(self.nobs) * self._fitted.count - 2 * self.loglik

    @property
    def nobs(self) -> float:
        """The number of observations: rows, or the sum of their frequency weights."""
        return int(self._fitted.nobs) if self._fitted.nobs.is_integer() else self._fitted.nobs

    @property
    def dropped(self) -> int:
        """How many rows were left out for missing values."""
        return self._fitted.reading.dropped

    @property
    def iterations(self) -> int:
        """Newton steps on all the rows."""
        return self._fitted.estimate.iterations

    @property
    def boundary(self) -> tuple[str, ...]:
        """The estimates that are at the end of their domain."""
        return tuple(self._fitted.model.names[place] for place in np.flatnonzero(self._fitted.boundary))

    @property
    def aliased(self) -> tuple[str, ...]:
        """The coefficients of columns that earlier columns determine."""
        return tuple(self._fitted.model.names[place] for place in np.flatnonzero(self._fitted.aliased))

    def cov(self, kind: str = "observed", cluster: Any = None) -> "pd.DataFrame":
        """The covariance of `params`: "observed", "expected" or "robust" (HC0; or by `cluster`, a column or an array).

        >>> import symlik as sl
        >>> sl.fit("poisson", [2, 4, 6, 4]).cov("expected").round(6)
             mu
        mu  1.0
        """
        from symlik.infer.covariance import covariance

        names = self._fitted.model.names
        return self._frame(self._fitted.reported(covariance(self._fitted, kind, cluster)), names, names)

    def laplace(self, scale: str = "natural") -> Any:
        """The normal approximation to the likelihood, as a frozen SciPy distribution over `params`.

        >>> import symlik as sl
        >>> sl.fit("poisson", [2, 4, 6, 4]).laplace().mean.round(6)
        array([4.])
        """
        from scipy import stats

        fitted = self._fitted
        if scale not in ("natural", "link"):
            raise unknown("scale", scale, ("natural", "link"))
        if names := self.boundary + self.aliased:
            raise DataError(f"There is no normal approximation for {listed(names)}. Fix or remove them, and fit again.")
        # Passed as a root, since SciPy would call a covariance singular whose entries differ in their units.
        root = fitted.basis.to_user(fitted.model, np.linalg.cholesky(fitted.estimate.covariance()).T)[
            :, fitted.model.order
        ]
        upper: Any = np.linalg.qr(root * (fitted.slopes if scale == "natural" else 1), mode="r")
        covariance = stats.Covariance.from_cholesky(upper.T * np.sign(np.diag(upper)))
        return stats.multivariate_normal((fitted.values if scale == "natural" else fitted.linked).copy(), covariance)

    def confint(
        self, names: Names = None, level: float = 0.95, method: str = "profile", small_sample: bool = True
    ) -> "pd.DataFrame":
        """Confidence intervals, by "profile" or "wald". A name may be an expression in the estimates, such as "Vm/K".

        >>> import symlik as sl
        >>> sl.fit("normal", [4.1, 5.2, 6.3, 4.4]).confint("mu").round(3)
            lower  upper
        mu  3.436  6.564
        """
        from symlik.infer import intervals

        intervals.check_method(method)
        chosen, (multiple, cutoff) = intervals.chosen(self._fitted, names), self._fitted.critical(level, small_sample)
        if method == "wald":
            return self._frame(intervals.wald_intervals(self._fitted, chosen, multiple), chosen, ["lower", "upper"])
        return self._frame(intervals.profile_intervals(self._fitted, chosen, cutoff), chosen, ["lower", "upper"])

    def likelihood_interval(self, names: Names = None, cutoff: float = 1 / 8) -> "pd.DataFrame":
        """The values whose relative likelihood is at least `cutoff`.

        >>> import symlik as sl
        >>> sl.fit("bernoulli", [1, 1, 0]).likelihood_interval().round(3)
           lower  upper
        p  0.147  0.981
        """
        from symlik.infer import intervals

        if not (isinstance(cutoff, Real) and 0 < cutoff < 1):
            raise DataError(f"cutoff must lie between 0 and 1, such as 1/8, but it is {cutoff!r}.")
        chosen = intervals.chosen(self._fitted, names)
        ends = intervals.profile_intervals(self._fitted, chosen, -2 * math.log(cutoff))
        return self._frame(ends, chosen, ["lower", "upper"])

    def relative_likelihood(self, values: Mapping[str, Any]) -> Any:
        """L/L(max) at these values, which may be arrays, with the other coefficients profiled out.

        >>> import symlik as sl
        >>> round(sl.fit("bernoulli", [1, 1, 0]).relative_likelihood({"p": 0.5}), 5)
        0.84375
        """
        from symlik.infer.intervals import relative_likelihood

        relative = relative_likelihood(self._fitted, values)
        return relative if relative.ndim else float(relative)

    def profile(self, name: str, values: Iterable[float] | None = None, points: int = 41) -> "pd.DataFrame":
        """The profile likelihood of a coefficient or an expression, by default out to three standard deviations.

        >>> import symlik as sl
        >>> list(sl.fit("poisson", [2, 4, 6, 4]).profile("mu").columns)
        ['value', 'loglik', 'relative_likelihood', 'normal_approximation']
        """
        from symlik.infer.intervals import profile_table

        columns = profile_table(self._fitted, name, values, points)
        return self._frame(np.column_stack(list(columns.values())), None, list(columns))

    def wald_test(
        self, null: "Hypothesis", kind: str = "observed", cluster: Any = None, small_sample: bool = True
    ) -> "Test":
        """Test that coefficients or expressions have the given values (0 for a list of names), with any covariance.

        >>> import symlik as sl
        >>> round(sl.fit("normal", [4.1, 5.2, 6.3, 4.4]).wald_test({"mu": 4}).pvalue, 4)
        0.1348
        """
        from symlik.infer.hypotheses import wald_test

        return wald_test(self._fitted, null, kind, cluster, small_sample)

    def score_test(self, null: "Hypothesis") -> "Test":
        """Rao's test of the same kind of hypothesis, with the expected information under it.

        >>> import symlik as sl
        >>> round(sl.fit("poisson", [2, 4, 6, 4]).score_test({"mu": 2}).statistic, 4)
        8.0
        """
        from symlik.infer.hypotheses import score_test

        return score_test(self._fitted, null)

    def predict(self, data: Any = None, what: str | float = "mean", **inputs: Any) -> np.ndarray:
        """Each row's "mean", "variance", a parameter by name, or the quantile at a probability.

        `data` is a frame, or the design if the model has one. What the fit got as an array (an offset, a known value,
        another design) is passed again by keyword.

        >>> import symlik as sl
        >>> fit = sl.fit("poisson", "y ~ x", {"y": [1, 2, 4], "x": [0, 1, 2]})
        >>> fit.predict({"x": [3]}).round(6)
        array([8.])
        """
        if any(map(is_dask, (data, *inputs.values()))):
            from symlik import partitioned

            return partitioned.predict(self, data, what, inputs)
        from symlik.infer import prediction

        return prediction.predict(self._fitted, *prediction.rows_for(self._fitted, data, inputs, what), what)

    def predict_interval(
        self,
        data: Any = None,
        what: str | float = "mean",
        level: float = 0.95,
        method: str = "profile",
        small_sample: bool = True,
        **inputs: Any,
    ) -> "pd.DataFrame":
        """What `predict` gives, with its confidence interval; or with what="observation", one for a new response.

        >>> import symlik as sl
        >>> fit = sl.fit("normal", [4.1, 5.2, 6.3, 4.4])
        >>> fit.predict_interval(what="observation").round(3).head(1)
           estimate  lower  upper
        0       5.0  1.502  8.498
        """
        from symlik.infer import intervals, prediction

        fitted = self._fitted
        intervals.check_method(method)
        critical = fitted.critical(level, small_sample)
        table = prediction.interval(fitted, *prediction.rows_for(fitted, data, inputs, what), what, method, critical)
        source = fitted.table.data if data is None and not inputs and fitted.table else data
        index = source.index if is_pandas(source, "DataFrame") and len(source) == table.shape[1] else None
        return self._frame(table.T, index, ("estimate", "lower", "upper"))

    def distribution(self, data: Any = None, **inputs: Any) -> "Distribution":
        """The family with each row's fitted parameters bound: `cdf`, `sf`, `quantile`, `sample` and more.

        >>> import symlik as sl
        >>> sl.fit("exponential", [1.0, 3.0]).distribution().sf(2).round(4)
        array([0.3679, 0.3679])
        """
        from symlik.infer import prediction

        return prediction.distribution(self._fitted, *prediction.rows_for(self._fitted, data, inputs))

    def residuals(self, rng: Any = None) -> np.ndarray:
        """Quantile residuals, standard normal if the model is right. For counts and censored rows they are randomised.

        >>> import symlik as sl
        >>> sl.fit("normal", [1.0, 3.0]).residuals().round(6)
        array([-1.,  1.])
        """
        from symlik.infer.checking import residuals

        return self._fitted.reading.spread(residuals(self._fitted, self._fitted.likelihood.local, rng))

    def simulate(self, size: int | None = None, rng: Any = None) -> np.ndarray:
        """A new, uncensored response for each row, above its entry; with `size`, a matrix with that many sets as rows.

        >>> import symlik as sl
        >>> sl.fit("poisson", [2, 4, 6, 4]).simulate(10, rng=1).shape
        (10, 4)
        """
        from symlik.infer.checking import simulated

        return self._fitted.reading.spread(simulated(self._fitted, self._fitted.likelihood.local, size, rng))

    def bootstrap(self, size: int = 1000, rng: Any = None) -> "Fits":
        """The parametric bootstrap: the same model fitted to `size` simulated data sets, censored as these were.

        >>> import symlik as sl
        >>> sl.fit("poisson", [2, 4, 6, 4]).bootstrap(200, rng=1).params.shape
        (200, 1)
        """
        from symlik.batching import bootstrap

        return bootstrap(self._fitted, size, rng)

    def summary(self) -> "Summary":
        """The verdict and the table of estimates, as text or, in a notebook, as HTML."""
        from symlik.report.summary import Summary

        return Summary(self._fitted, self.aic, self.bic)

    def plot(self) -> Any:
        """The diagnostic figure, as a matplotlib `Figure`. `symlik.plots` has its panels and other pictures.

        >>> import symlik as sl
        >>> len(sl.fit("poisson", [2, 4, 6, 4]).plot().axes)
        4
        """
        from symlik.plots import diagnostics

        return diagnostics(self)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
