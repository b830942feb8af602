"""Covariances of the stored coefficients: from the observed or the expected information, or the sandwich."""

from typing import Any

import numpy as np

from symlik.distribution import functions
from symlik.errors import DataError, FitError, unknown
from symlik.infer.fitted import VANISHED, Fitted
from symlik.model.likelihood import Likelihood
from symlik.model.sweep import Sweep
from symlik.model.table import field_of, is_pandas

KINDS = ("observed", "expected", "robust")
_DENSE_SUMS = 1_000_000  # clusters times coefficients
_LARGEST = 15_000  # coefficients; each full matrix then takes 1.8 GB


def covariance(fitted: Fitted, kind: str, cluster: Any = None) -> np.ndarray:
    if kind not in KINDS:
        raise unknown("kind of covariance", kind, KINDS)
    if cluster is not None and kind == "expected":
        raise DataError("Clusters go with kind='robust', not 'expected'.")
    estimate = fitted.estimate
    if fitted.model.p > _LARGEST:
        raise DataError(
            f"A covariance of {fitted.model.p:,} coefficients would not fit in memory; the limit is {_LARGEST:,}. "
            "se and confint() work without it."
        )
    if kind == "expected":
        return inverse(fitted, expected_information(fitted.likelihood, estimate.theta), estimate.resting)
    bread = estimate.covariance()
    if cluster is not None:
        scores = cluster() if callable(cluster) else _cluster_scores(fitted, cluster)
        meat = scores.T @ scores
        return bread @ (meat.toarray() if hasattr(meat, "toarray") else meat) @ bread
    if kind == "robust":
        return bread @ score_products(fitted.likelihood, estimate.theta) @ bread
    return bread


def expected_information(likelihood: Likelihood, theta: np.ndarray) -> np.ndarray:
    """With censored rows it would depend on how they came to be censored, so the scores' outer product estimates it."""
    information = _summed(likelihood, _score_products if likelihood.model.kinds else _expected_terms, theta)
    if not np.isfinite(information).all():
        raise FitError("The expected information is infinite at these estimates. Use the observed information.")
    return information


def score_products(likelihood: Likelihood, theta: np.ndarray) -> np.ndarray:
    """The sum of the outer products of the rows' scores."""
    return _summed(likelihood, _score_products, theta)


def inverse(fitted: Fitted, information: np.ndarray, resting: np.ndarray) -> np.ndarray:
    """Invert an information matrix, leaving out the directions in which it has vanished at a boundary."""
    diagonal, units = np.diag(information), fitted.basis.units
    at_limit = (units > 0) & (diagonal * units**2 < VANISHED) & (fitted.estimate.limits != 0)
    free = np.flatnonzero(~resting & ~at_limit & (diagonal > 0))
    scale = np.outer(diagonal[free] ** -0.5, diagonal[free] ** -0.5)
    result = np.zeros_like(information)
    result[np.ix_(free, free)] = np.linalg.pinv(information[np.ix_(free, free)] * scale, 1e-14, hermitian=True) * scale
    return result


def _expected_terms(part: Sweep, theta: np.ndarray) -> Any:
    return functions.information(part.model.code, part.known, part.predictors(theta))


def _score_products(part: Sweep, theta: np.ndarray) -> Any:
    k = len(part.model.predictors)
    slopes = part.terms(theta)[1 : 1 + k]
    return [slopes[a] * slopes[b] for a in range(k) for b in range(a + 1)]


def _summed(likelihood: Likelihood, triangle: Any, theta: np.ndarray) -> np.ndarray:
    """The sum of J' W J, where triangle(part, theta) gives each row's W."""
    unused: list[Any] = [0.0] * (1 + len(likelihood.model.predictors))
    sums = likelihood.each(lambda part: part.weighted(theta, [*unused, *triangle(part, theta)]))
    return likelihood.curvature(np.sum(sums, axis=0))


def scores_by(part: Sweep, theta: np.ndarray, codes: np.ndarray, clusters: int) -> Any:
    """The gradient summed within each cluster, with a row for each; sparse if that is smaller."""
    from scipy import sparse

    model = part.model
    dense = not any(each.sparse or (each.slots and clusters * part.p > _DENSE_SUMS) for each in model.predictors)
    total = np.zeros((clusters, part.p)) if dense else sparse.csr_array((clusters, part.p))
    for run, piece in part.pieces():
        slopes = piece.terms(theta)[1 : 1 + len(model.predictors)] * piece.rows.get("weight", 1.0)
        own = codes[run].astype(np.intp)
        for a, predictor in enumerate(model.predictors):
            if dense:
                for indices, values in zip(*piece.slot_jacobian(theta, a), strict=True):
                    total += np.bincount(own * part.p + indices, slopes[a] * values, total.size).reshape(total.shape)
                for j, column in zip(model.dense_ranges[a], piece.dense_jacobian(theta, a), strict=True):
                    total[:, j] += np.bincount(own, slopes[a] * column, clusters)
            elif predictor.names:
                gather = sparse.csr_array((slopes[a], (own, np.arange(piece.n))), shape=(clusters, piece.n))
                total = total + gather @ piece.jacobian(theta, a)
    return total


def _cluster_scores(fitted: Fitted, cluster: Any) -> Any:
    reading, table = fitted.reading, fitted.table
    if isinstance(cluster, str):
        if table is None:
            raise DataError(f"This fit has no frame in which to find {cluster!r}. Pass the clusters as an array.")
        field = table.field(cluster)
    else:
        field = field_of(cluster)
        index = table.index(table.names[0]) if table else None
        if is_pandas(cluster, "Series") and index is not None and not cluster.index.equals(index):
            raise DataError("The indexes of the data and of cluster disagree. Align them, or pass .to_numpy().")
    if len(field.values) != reading.total:
        raise DataError(f"Lengths differ: the data have {reading.total} rows, cluster has {len(field.values)}.")
    field = field if reading.kept is None else field.take(reading.kept)
    if field.missing is not None and field.missing.any():
        row = field.missing.argmax() if reading.kept is None else reading.kept[field.missing.argmax()]
        raise DataError(f"cluster has no value in row {row}.")
    codes, levels = field.coded()
    if len(levels) < 2:
        raise DataError("A clustered covariance needs at least two clusters.")
    scores = scores_by(fitted.likelihood.local, fitted.estimate.theta, codes, len(levels))
    filled = hasattr(scores, "nnz") and scores.nnz > 0.2 * scores.shape[0] * scores.shape[1]
    return scores.toarray() if filled else scores
