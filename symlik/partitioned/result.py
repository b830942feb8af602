"""The result of a fit to partitions. Nothing in it brings the rows together."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import numpy as np

from symlik.errors import DataError
from symlik.fitting import holds_dask
from symlik.partitioned import lazy
from symlik.partitioned.clusters import cluster_scores
from symlik.partitioned.likelihood import Partitioned
from symlik.result import Fit


def _holding_rows(method: Callable[..., Any]) -> Any:
    """For the calls that may make many passes."""

    @wraps(method)
    def held(self: "PartitionedFit", *arguments: Any, **keywords: Any) -> Any:
        with self._likelihood.partitions.held():
            return method(self, *arguments, **keywords)

    return held


def _seed(entropy: int, place: int) -> np.random.Generator:
    return np.random.default_rng([entropy, place])


class PartitionedFit(Fit):
    """A `Fit` whose calls for each row give lazy Dask collections."""

    __slots__ = ()

    @property
    def _likelihood(self) -> Partitioned:
        likelihood = self._fitted.estimate.likelihood
        assert isinstance(likelihood, Partitioned)
        return likelihood

    def _clusters(self, cluster: Any) -> Any:
        fitted = self._fitted
        return None if cluster is None else lambda: cluster_scores(fitted.likelihood, fitted.estimate.theta, cluster)  # type: ignore[arg-type]

    def cov(self, kind: str = "observed", cluster: Any = None) -> Any:
        return super().cov(kind, self._clusters(cluster))

    def wald_test(self, null: Any, kind: str = "observed", cluster: Any = None, small_sample: bool = True) -> Any:
        return super().wald_test(null, kind, self._clusters(cluster), small_sample)

    confint = _holding_rows(Fit.confint)
    likelihood_interval = _holding_rows(Fit.likelihood_interval)
    relative_likelihood = _holding_rows(Fit.relative_likelihood)
    profile = _holding_rows(Fit.profile)
    score_test = _holding_rows(Fit.score_test)

    def predict(self, data: Any = None, what: str | float = "mean", **inputs: Any) -> Any:
        if data is None and not inputs:
            return lazy.for_fitted_rows(self._fitted, lambda fit, _: fit.predict(None, what))
        return super().predict(data, what, **inputs)

    def predict_interval(
        self,
        data: Any = None,
        what: str | float = "mean",
        level: float = 0.95,
        method: str = "profile",
        small_sample: bool = True,
        **inputs: Any,
    ) -> Any:
        call = partial(Fit.predict_interval, what=what, level=level, method=method, small_sample=small_sample)
        own = data is None and not inputs
        if not (own or holds_dask(data, *inputs.values())):
            return _holding_rows(call)(self, data, **inputs)
        if method == "profile":
            raise DataError(
                "A profile interval takes several passes over the partitions for each row. Pass method='wald', or "
                "only the rows of interest, in memory."
            )
        if own:
            return lazy.for_fitted_rows(self._fitted, lambda fit, _: call(fit))
        return lazy.for_new_rows(self._fitted, call, what, data, inputs)

    def distribution(self, data: Any = None, **inputs: Any) -> Any:
        if (data is None and not inputs) or holds_dask(data, *inputs.values()):
            raise DataError("distribution() holds its rows in memory. Pass the rows of interest, or use predict().")
        return super().distribution(data, **inputs)

    def residuals(self, rng: Any = None) -> Any:
        entropy = int(np.random.default_rng(rng).integers(2**63))
        return lazy.for_fitted_rows(self._fitted, lambda fit, place: fit.residuals(_seed(entropy, place)))

    def simulate(self, size: int | None = None, rng: Any = None) -> Any:
        entropy = int(np.random.default_rng(rng).integers(2**63))
        return lazy.for_fitted_rows(self._fitted, lambda fit, place: fit.simulate(size, _seed(entropy, place)))


def predict(fit: Fit, data: Any, what: str | float, inputs: dict[str, Any]) -> Any:
    """Any fit's predictions for Dask data, as a lazy array."""
    return lazy.for_new_rows(fit._fitted, partial(Fit.predict, what=what), what, data, inputs)
