"""A scikit-learn regressor for any family. It needs the `sklearn` extra."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from types import ModuleType
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from symlik.errors import BoundaryWarning, DataError, FitError, unknown
from symlik.families import Family
from symlik.fitting import fit_reading, read_request, warn_of_boundary
from symlik.loader import resolve
from symlik.model.designs import MatrixDesign
from symlik.model.structure import Column, Predictor, Rows
from symlik.model.table import Table
from symlik.result import Fit

try:
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.utils.validation import assert_all_finite, check_is_fitted, validate_data
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("symlik.sklearn needs scikit-learn. Install it, or symlik's sklearn extra.") from error

# The library finds NaN and infinities in a pass that it makes anyway, so scikit-learn is not asked to look.
_UNCOPIED: dict[str, Any] = {"accept_sparse": "csr", "dtype": np.float64, "ensure_all_finite": False}
_EXACT = "The model passes through every response, so the spread has no estimate."


class Regressor(RegressorMixin, BaseEstimator):
    """Maximum-likelihood regression, with each modelled parameter linear in the features on its link's scale.

    Parameters
    ----------
    family : a catalogue name or a family
    features : dict, optional
        For each parameter that is modelled, "all" or a list of columns, by name or position. The first parameter takes
        all unless it is named here; the others are constants.
    fixed : dict, optional
        Numbers for parameters that are not to be estimated, and for known values such as the binomial's `n`.
    fit_intercept : bool
    links, start : dict, optional
        As in `symlik.fit`.

    Attributes
    ----------
    coef_, intercept_ : those of the first parameter, with 0 for a feature that is unused or that others determine
    coefs_, intercepts_ : the same for each modelled parameter, by name
    fit_ : the full `symlik.Fit`; None if the model passes through every response, which leaves no spread to estimate

    Examples
    --------
    >>> model = Regressor("poisson").fit([[0], [1], [2]], [1, 2, 4])
    >>> model.predict([[3]]).round(6), model.predict_quantiles([[3]], [0.05, 0.95])
    (array([8.]), array([[ 4., 13.]]))
    """

    def __init__(
        self,
        family: Any = "normal",
        *,
        features: Mapping[str, str | Sequence[int | str]] | None = None,
        fixed: Mapping[str, float] | None = None,
        fit_intercept: bool = True,
        links: Mapping[str, Any] | None = None,
        start: Mapping[str, float] | None = None,
    ) -> None:
        self.family, self.features, self.fixed = family, features, fixed
        self.fit_intercept, self.links, self.start = fit_intercept, links, start

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return state | {"family": resolve(self.family)} if isinstance(self.family, ModuleType) else state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        with suppress(DataError):  # `fit` is the place to complain of an unknown family
            tags.target_tags.positive_only = resolve(self.family).code.response.low >= 0
        return tags

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        censored: ArrayLike | None = None,
        **options: Any,
    ) -> Self:
        """Fit. `sample_weight` counts how often each row occurs. The rest are per-row options of `symlik.fit`."""
        X, y = validate_data(self, X, y, y_numeric=True, **_UNCOPIED)
        family = resolve(self.family)
        self._columns = self._chosen_columns(family.parameters)
        options = _by_position(options | {"freq_weights": sample_weight, "offset": offset, "censored": censored})
        if "freq_weights" in options and not np.any(options["freq_weights"]):
            raise DataError("Every sample_weight is zero, so there are no rows to fit.")
        options = {**(self.fixed or {}), "links": self.links, "start": self.start} | self._designs(X) | options
        self._exact: str | float | None = None
        try:
            with _naming_bad_values(X):
                self._fit = self._fitted(family, y, options)
        except FitError:
            if (found := self._through_every_point(family, y, options)) is None:
                raise
            self._fit, self._exact = found
            self._columns = {name: each for name, each in self._columns.items() if name == family.parameters[0]}
            warnings.warn(f"{_EXACT} `predict` gives the limit as it shrinks to zero.", BoundaryWarning, 2)
        self.fit_ = self._fit if self._exact is None else None
        params = self._fit.params
        estimates = np.where(params.index.isin(self._fit.aliased), 0.0, params.to_numpy())
        self.coefs_, self.intercepts_ = {}, {}
        for name, columns in self._columns.items():
            own = estimates[[each.startswith(f"{name}[") for each in params.index]]
            self.intercepts_[name] = float(own[0]) if self.fit_intercept else 0.0
            self.coefs_[name] = np.zeros(X.shape[1])
            self.coefs_[name][slice(None) if columns is None else columns] = own[int(self.fit_intercept) :]
        first = family.parameters[0]
        self.coef_, self.intercept_ = self.coefs_.get(first, np.zeros(X.shape[1])), self.intercepts_.get(first, np.nan)
        if first not in self._columns:
            code, value = self._fit._fitted.model.code, np.array(params.get(first, options.get(first)), dtype=float)
            self.intercept_ = float(code.link(*[value] * len(family.parameters))[0])
        self.n_iter_ = self._fit.iterations
        return self

    def predict(self, X: Any, offset: ArrayLike | None = None, what: str | float = "mean", **known: Any) -> np.ndarray:
        """Each row's mean; or with `what`, its "variance", a parameter by name, or the quantile at a probability."""
        check_is_fitted(self)
        if self._exact is not None and what not in self._columns:
            if isinstance(what, str) and what != "mean":
                raise FitError(f"{_EXACT} So there is no {what} to predict.")
            what = self._exact
        return self._on_rows("predict", X, {"offset": offset} | known, what=what)

    def predict_distribution(self, X: Any, offset: ArrayLike | None = None, **known: Any) -> Any:
        """The fitted distribution of each row, with `cdf`, `sf`, `quantile`, `nll`, `sample`, `mean` and `params`."""
        check_is_fitted(self)
        if self._exact is not None:
            raise FitError(f"{_EXACT} So there is no distribution to predict.")
        return self._on_rows("distribution", X, {"offset": offset} | known)

    def predict_quantiles(
        self, X: Any, quantiles: ArrayLike = (0.05, 0.5, 0.95), offset: ArrayLike | None = None, **known: Any
    ) -> np.ndarray:
        """A column for each probability in `quantiles`; for one probability, a value for each row."""
        return self.predict_distribution(X, offset, **known).quantile(np.asarray(quantiles)[..., None]).T

    def _chosen_columns(self, parameters: Sequence[str]) -> dict[str, list[int] | None]:
        """For each modelled parameter, the positions of its features, or None for all."""
        features, fixed = dict(self.features or {}), self.fixed or {}
        for name in features:
            if name not in parameters:
                raise unknown("parameter in features", name, parameters)
            if name in fixed:
                raise DataError(f"{name} is in both features and fixed. Choose one.")
        if parameters[0] not in fixed:
            features = {parameters[0]: "all"} | features
        return {
            name: None if isinstance(columns, str) and columns == "all" else self._positions(name, columns)
            for name, columns in features.items()
            if not np.iterable(columns) or len(columns)  # with no features, it is a constant
        }

    def _positions(self, parameter: str, columns: Any) -> list[int]:
        names, count = list(getattr(self, "feature_names_in_", ())), self.n_features_in_
        if isinstance(columns, str) or not np.iterable(columns):
            raise DataError(f"The features of {parameter} must be 'all' or a list of columns, but are {columns!r}.")
        positions = []
        for column in columns:
            if isinstance(column, str):
                if not names:
                    raise DataError(f"X has no column names, so give the position of {column!r} in features.")
                if column not in names:
                    raise unknown("column", column, names)
            elif isinstance(column, bool) or not isinstance(column, int | np.integer) or not -count <= column < count:
                raise DataError(f"The features of {parameter} include {column!r}, but X has columns 0 to {count - 1}.")
            positions.append(names.index(column) if isinstance(column, str) else int(column) % count)
        return list(dict.fromkeys(positions))

    def _designs(self, X: Any) -> dict[str, Any]:
        return {name: X if columns is None else X[:, columns] for name, columns in self._columns.items()}

    def _fitted(self, family: Family, y: np.ndarray, options: Mapping[str, Any]) -> Fit:
        request = read_request(family, y, None, options)
        labels = np.array(getattr(self, "feature_names_in_", [f"x{j}" for j in range(self.n_features_in_)]))
        for name in request.recipe.designs.keys() & self._columns.keys():
            own = labels if self._columns[name] is None else labels[self._columns[name]]
            request.recipe.designs[name] = _Features(name, own.tolist(), self.fit_intercept)
        result = fit_reading(request, request.recipe.read(request.table, request.arrays))
        warn_of_boundary(result)
        return result

    def _through_every_point(
        self, family: Family, y: np.ndarray, options: Mapping[str, Any]
    ) -> tuple[Fit, str | float] | None:
        """Where an exact fit is why the likelihood has no maximum: that fit, and the prediction that gives back `y`.

        Its coefficients are the same whatever the spread, so they are found with the other parameters held anywhere.
        """
        first, *others = family.parameters
        if not others or family.code.response.discrete or options.keys() & {"censored", "event", "upper"}:
            return None
        middles = family.code.inverse_link(*[np.array(0.0)] * len(family.parameters))
        held = {name: float(middles[place]) for place, name in enumerate(others, 1)}
        links = {name: link for name, link in (self.links or {}).items() if name == first}
        try:
            found = self._fitted(family, y, {**options, **held, "links": links, "start": None})
        except (DataError, FitError):
            return None
        counted = np.broadcast_to(options.get("freq_weights", 1), len(y)) > 0
        for what in (first, 0.5):
            if np.allclose(found.predict(what=what)[counted], y[counted], 1e-7, 1e-9 * abs(y).max()):
                return found, what
        return None

    def _on_rows(self, method: str, X: Any, inputs: Mapping[str, Any], **others: Any) -> Any:
        X = validate_data(self, X, reset=False, **_UNCOPIED)
        rows = None if self._columns else {"row": np.arange(X.shape[0])}  # with no features, only their number counts
        with _naming_bad_values(X):
            return getattr(self._fit, method)(rows, **_by_position(inputs), **self._designs(X), **others)


class _Features(MatrixDesign):
    """A matrix whose coefficients have the features' names, after an intercept that needs no copy of it."""

    def __init__(self, parameter: str, features: list[str], intercept: bool) -> None:
        super().__init__(parameter)
        self._intercept = intercept
        if intercept and "Intercept" in features:
            raise DataError("X has a column named Intercept. Drop it, or set fit_intercept=False.")
        self._names = [f"{parameter}[{name}]" for name in ["Intercept"] * intercept + features]

    def build(self, table: Table, n: int, rows: Rows) -> Predictor:
        own = super().build(table, n, rows)._replace(names=self._names)
        if not self._intercept:
            return own
        places = None if own.places is None else [0, *(place + 1 for place in own.places)]
        return own._replace(dense=own.dense + 1, columns=(Column(), *own.columns), places=places)


def log_likelihood(estimator: Any, X: Any, y: ArrayLike, sample_weight: Any = None, **inputs: Any) -> float:
    """The mean log density of exact responses: a score that judges the whole distribution, for `scoring=`.

    The estimator is a `Regressor`, or a pipeline that ends in one.

    >>> model = Regressor("poisson").fit([[0], [1], [2]], [1, 2, 4])
    >>> round(log_likelihood(model, [[0]], [0]), 6)
    -1.0
    """
    while hasattr(estimator, "steps"):
        X, estimator = estimator[:-1].transform(X) if len(estimator) > 1 else X, estimator[-1]
    return -float(np.average(estimator.predict_distribution(X, **inputs).nll(np.ravel(y)), weights=sample_weight))


def _by_position(inputs: Mapping[str, Any]) -> dict[str, Any]:
    """scikit-learn pairs rows by position, whatever a pandas index says."""
    return {
        name: np.asarray(value) if hasattr(value, "__array__") else value
        for name, value in inputs.items()
        if value is not None
    }


@contextmanager
def _naming_bad_values(X: Any) -> Iterator[None]:
    """If the library refuses the data, and NaN or an infinity in X is why, say so in scikit-learn's terms."""
    try:
        yield
    except DataError:
        assert_all_finite(X, input_name="X")
        raise
