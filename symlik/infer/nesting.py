"""The likelihood-ratio test, and where the smaller model lies within the larger.

The larger model is fitted to the data that the smaller expects. If it cannot do as well there, the two are not nested.
If it still can with a coefficient sent to the end of its domain, the null is on a boundary, and the statistic follows
a mixture of chi-squares (Self and Liang, 1987).
"""

import hashlib
import math
import warnings
from typing import NamedTuple

import numpy as np

from symlik.errors import BoundaryWarning, DataError, FitError
from symlik.infer import covariance
from symlik.infer.checking import bound
from symlik.infer.fitted import Fitted
from symlik.infer.hypotheses import Test
from symlik.model.conditioning import NotFinite
from symlik.model.plan import VALUE
from symlik.model.structure import Basis, Model, take
from symlik.model.sweep import Sweep
from symlik.solve.estimate import Estimate
from symlik.solve.maximise import maximise
from symlik.solve.newton import FREE, HELD
from symlik.solve.search import descend

_NODES = 20  # of Gauss-Hermite quadrature, which reach 7.6 standard deviations
_ENUMERATED = 400  # counts that spread over more values than this are treated as continuous
_SAME = 1e-7  # a loss in log-likelihood per observation that is only the error of quadrature or of a limit
_DIFFERENT = 1e-5
_PUSH = 12.0  # units of a link scale
_NOT_NESTED = "The models are not nested: the larger cannot give the smaller's fitted distribution. Compare their AIC."


class _Expected(NamedTuple):
    """Weighted responses for some rows of the fit: `rows[i]` has `y[i]` with probability `weight[i]`."""

    rows: np.ndarray
    y: np.ndarray
    weight: np.ndarray


class _Edge(NamedTuple):
    stored: int  # the coefficient's index
    side: int
    alone: bool  # no other coefficient loses its meaning there


def likelihood_ratio(smaller: Fitted, larger: Fitted) -> Test:
    from scipy.special import chdtrc

    _require_same_rows(smaller, larger)
    df, gain = larger.count - smaller.count, larger.estimate.loglik - smaller.estimate.loglik
    if df <= 0:
        advice = "Put the smaller model first." if df else "Neither lies within the other: compare their AIC."
        raise DataError(f"The first fit has {smaller.count} coefficients and the second {larger.count}. {advice}")
    weights = _mixture(smaller, larger)
    if gain < -1e-6 - 1e-11 * abs(larger.estimate.loglik):
        raise DataError(
            f"The larger model's log-likelihood is lower than the smaller's, by {-gain:.4g}. Either they are not "
            "nested, or it stopped at a local optimum: fit it again with start= near the smaller's estimates."
        )
    statistic = 2 * gain if gain > 1e-8 else 0.0
    terms = list(enumerate(weights, df + 1 - len(weights)))
    pvalue = sum(weight * float(chdtrc(k, statistic)) for k, weight in terms if k) if statistic else 1.0
    reference = " + ".join(f"{weight:.3g} " * (weight < 1) + f"chi-square({k})" for k, weight in terms)
    return Test(statistic, df, pvalue, reference)


def _digest(part: Sweep) -> bytes:
    digest = hashlib.sha1(usedforsecurity=False)
    for key in ("y", "upper", "entry", "weight"):
        if key in part.rows and not (key == "weight" and (part.rows[key] == 1).all()):
            digest.update(np.broadcast_to(part.rows[key], part.n) + 0.0)
    return digest.digest()


def _require_same_rows(smaller: Fitted, larger: Fitted) -> None:
    one, other = smaller.model.code, larger.model.code
    if (one.response.discrete, one.masses) != (other.response.discrete, other.masses):
        raise DataError(
            f"The likelihoods of {one.name} and {other.name} do not compare: one has a probability mass where the "
            "other has a density."
        )
    if not math.isclose(smaller.nobs, larger.nobs, rel_tol=1e-12):
        dropped = smaller.reading.dropped != larger.reading.dropped
        raise DataError(
            f"The fits are on different rows: {smaller.nobs:,.10g} observations and {larger.nobs:,.10g}."
            + " Drop the rows with missing values before fitting either." * dropped
        )
    first, second = smaller.reading, larger.reading
    moved = first.total == second.total and not np.array_equal(first.kept, second.kept)  # type: ignore[arg-type]
    digests = [each.likelihood.each(_digest) for each in (smaller, larger)]
    if len(digests[0]) != len(digests[1]):
        raise DataError("The fits' rows are partitioned differently, so they cannot be matched. Fit both to one frame.")
    if moved or digests[0] != digests[1]:
        raise DataError("The fits are on different rows: their responses, weights or censoring differ.")


def _mixture(smaller: Fitted, larger: Fitted) -> list[float]:
    """The weights of the chi-squares, the last being that of the full degrees of freedom."""
    sweeps = [smaller.likelihood.local, larger.likelihood.local]
    alike = not any(any(each.plan.varies) or each.known for each in sweeps)
    expected = _expected(smaller, 1 if alike else 200 + 5 * larger.model.p)
    own = _on(smaller, expected, smaller.basis)
    floor = -(own.sums(smaller.estimate.theta, VALUE)[0] + own.tally(lambda model: model.code.constant).sums[0])
    total = float(expected.weight.sum())
    try:
        estimate = maximise(_on(larger, expected, Basis.plain(larger.model.p)), _curve_starts(larger))
    except NotFinite:  # the smaller model gives responses that the larger cannot
        raise DataError(_NOT_NESTED) from None
    except FitError:
        _warn_irregular()
        return [1.0]
    if estimate.loglik < floor - _DIFFERENT * total:
        raise DataError(_NOT_NESTED)
    edges, theta = _edges(estimate, estimate.theta, floor - _SAME * total)
    if edges:  # those that the smaller model is at by its own estimates are not under test
        shared = len(_edges(smaller.estimate, smaller.estimate.theta, floor - _SAME * total, own)[0])
        tested = [edge for edge in edges if _name(larger.model, edge) not in smaller.model.names] if shared else edges
        edges = tested[: min(len(edges) - shared, larger.count - smaller.count)] if shared < len(edges) else []
    if not all(edge.alone for edge in edges):
        _warn_irregular()
        return [1.0]
    if len(edges) != 2:  # with three or more, the even mixture is an upper bound (Kodde and Palm, 1986)
        return [0.5, 0.5] if edges else [1.0]
    information = covariance.score_products(estimate.likelihood, theta)
    scale, pair = np.sqrt(np.diag(information)) + 1e-300, [edge.stored for edge in edges]
    (a, b), (_, c) = np.linalg.pinv(information / scale / scale[:, None], hermitian=True)[np.ix_(pair, pair)]
    both = 0.25 + math.asin(np.clip(edges[0].side * edges[1].side * b / math.sqrt(a * c), -1, 1)) / (2 * math.pi)
    return [0.5 - both, 0.5, both]


def _name(model: Model, edge: _Edge) -> str:
    return model.names_at(np.arange(model.p) == edge.stored)[0]


def _warn_irregular() -> None:
    warnings.warn(
        "Some coefficients of the larger model cannot be identified where the smaller holds, so the chi-square "
        "p-value is only a guide. For a calibrated one, refit both models to the smaller's simulate().",
        BoundaryWarning,
        stacklevel=5,
    )


def _curve_starts(fitted: Fitted) -> dict[str, float]:
    """A curve's estimates, drawn in from any limit. Grouped coefficients need a start under their own name as well."""
    starts, units = {}, fitted.basis.units[fitted.model.order]
    values = fitted.natural(np.where(fitted.boundary & (units > 0), np.clip(fitted.linked, -5, 5), fitted.linked))
    for predictor in fitted.model.predictors:
        for name in predictor.names if predictor.curve else ():
            starts[name] = starts[name.partition("[")[0]] = float(values[fitted.places[name]])
    return starts


def _expected(fitted: Fitted, size: int) -> _Expected:
    from scipy.special import ndtr

    local = fitted.likelihood.local
    rows = np.unique(np.linspace(0, local.n - 1, min(local.n, size)).astype(np.intp))
    law, code = bound(fitted, local.subset(rows)), fitted.model.code
    nodes, masses = np.polynomial.hermite_e.hermegauss(_NODES)
    y = np.broadcast_to(law.quantile(ndtr(nodes)[:, None]), (_NODES, len(rows)))
    weight = np.broadcast_to(masses[:, None] / masses.sum(), y.shape)
    if code.response.discrete and (width := np.max(y[-2] - y[1]) + 1) <= _ENUMERATED:
        y = y[1] + np.arange(width)[:, None]
        weight = np.exp(-law.nll(y))
    kept = (weight > 1e-12) & np.isfinite(law.nll(y))
    return _Expected(np.broadcast_to(rows, y.shape)[kept], y[kept], weight[kept])


def _on(fitted: Fitted, expected: _Expected, basis: Basis) -> Sweep:
    """The fit's model on the expected data, which are not censored."""
    given = {key: v for key, v in fitted.likelihood.local.rows.items() if key not in ("upper", "entry", "typical")}
    rows = take(given, expected.rows) | {"y": expected.y, "weight": expected.weight}
    return Sweep(Model(fitted.model.code, fitted.model.predictors), basis, rows, len(expected.y))


def _edges(
    estimate: Estimate, theta: np.ndarray, floor: float, sweep: Sweep | None = None
) -> tuple[list[_Edge], np.ndarray]:
    """The coefficients that can go to a limit together while the log-likelihood keeps above `floor`, and that point."""
    likelihood = sweep or estimate.likelihood
    model, basis, constant = likelihood.model, likelihood.basis, likelihood.tally(lambda m: m.code.constant).sums[0]
    candidates: list[tuple[int, bool]] = []
    for a, predictor in enumerate(model.predictors):
        if not predictor.linear:
            candidates += [(index, True) for index in model.dense_ranges[a]]
        elif a in basis.anchors and len(basis.anchors[a][0]) == 1:
            candidates.append((basis.anchors[a][0].start, len(predictor.names) == 1))
    held, edges = np.where(basis.aliased, HELD, FREE), []
    for index, alone in reversed(candidates):  # shapes come last, and it is they that have limits
        outward = 1 if theta[index] > 0 else -1  # first, since the way back from a limit starts out just as flat
        for side in (outward, -outward) if basis.units[index] > 0 else ():
            trial, holding = theta.copy(), held.copy()
            holding[index] = HELD
            settings = estimate.settings._replace(held=holding, first_radius=0, tolerance=1e-3, patience=60)
            for _ in range(3):  # by stages, since other coefficients may have to follow
                trial[index] += side * _PUSH / 3 * basis.units[index]
                search = descend(likelihood, trial, settings)
                if not -(search.value + constant) >= floor:
                    break
                trial = search.theta.copy()
            else:
                theta, held = trial, holding
                edges.append(_Edge(index, side, alone))
                break
    return edges, theta
