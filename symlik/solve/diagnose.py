"""What the end of a search means: an answer, an answer at a boundary, or an error that names the cause."""

import numpy as np

from symlik.declare.domains import Interval
from symlik.errors import FitError, listed
from symlik.model.likelihood import Likelihood
from symlik.model.plan import EXACT, VALUE
from symlik.model.structure import Model, unit_free
from symlik.model.sweep import Sweep
from symlik.numerics import arrow
from symlik.numerics.memory import address_of
from symlik.solve.boundaries import mark_limits, net
from symlik.solve.estimate import Estimate
from symlik.solve.newton import CONVERGED, EXHAUSTED, FLAT, INFEASIBLE, LIMIT, RISING, UNBOUNDED
from symlik.solve.search import Search
from symlik.solve.separation import separated

_TOUCHING = 1e-7  # a gap to the support's end, as a share of the responses' range
_CLOSING = 1e-3  # and one that explains why a search could only crawl
_CLIFF = 100.0  # a range of a predictor such as a log or a logit that no smooth trend has


def no_start(model: Model, given: bool) -> str:
    source = "the start" if given else "any automatic start"
    pairs = zip(model.code.parameters, model.predictors, strict=True)
    logged = any(predictor.offset and parameter.link == "log" for parameter, predictor in pairs)
    hint = " An offset is on the link's scale: for an exposure, give its logarithm." if logged else ""
    return (
        f"The likelihood is zero or undefined at {source}: some row lies outside the support there, or a predictor "
        f"is NaN or outside its parameter's domain. Give other values with start={{...}} for {listed(model.names)}."
        f"{hint}"
    )


def may_be_at_edge(likelihood: Likelihood, search: Search) -> bool:
    """Whether a search may have been stopped where a link leaves its parameter's domain."""
    model = likelihood.model
    if search.succeeded:  # only where the parameter levels off at the edge can Newton's method converge on it
        flat = [a for a, parameter in enumerate(model.code.parameters) if parameter.link == "sqrt"]
        theta = search.theta
        return any(min(likelihood.each(lambda part, a=a: part.predictors(theta)[a].min())) < 1e-6 for a in flat)  # type: ignore[misc]
    pairs = zip(model.code.parameters, model.predictors, strict=True)
    return any(predictor.names and parameter.predictors != Interval() for parameter, predictor in pairs)


def doubt(model: Model, search: Search) -> None:
    """Call a search unbounded if it was float64 that stopped it, whatever it looked like from inside."""
    if search.status == CONVERGED:
        constants = zip(model.dense_ranges, model.predictors, model.code.parameters, strict=True)
        spent = any(
            each.constant and unit_free(of) and abs(search.theta[span.start]) > 690 for span, each, of in constants
        )
    else:
        spent = search.status != INFEASIBLE and search.state["floor"] > 1e-4 * search.state["rows"]
    if spent:
        search.status = UNBOUNDED


def is_spike(likelihood: Likelihood, search: Search, settled: bool = True) -> bool:
    """Whether a search ended where the likelihood is unbounded, or never began. If not `settled`, it may go on."""
    return search.status in (UNBOUNDED, INFEASIBLE) or bool(
        touching(likelihood, search.theta, search.status if settled else LIMIT)
    )


def cliffs(likelihood: Likelihood, theta: np.ndarray) -> list[int]:
    """The later predictors that have become a step, with their parameter at an end of its domain on one side of it."""
    model = likelihood.model
    later = [a for a in range(1, len(model.predictors)) if model.predictors[a].linear]
    return [
        a
        for a in later
        if unit_free(model.code.parameters[a])
        and max(likelihood.each(lambda part, a=a: np.ptp(part.predictors(theta)[a]))) > _CLIFF  # type: ignore[misc]
    ]


def is_chance(likelihood: Likelihood, search: Search, interior: float) -> bool:
    """Whether a search beats the `interior` maximum's nll only by a step that picks out a few odd rows.

    Some corner of the covariates nearly always holds such rows, and is worth about 1 for each coefficient.
    """
    count = sum(len(likelihood.model.indices[a]) for a in cliffs(likelihood, search.theta))
    return count > 0 and interior - search.value < 2 * count


def is_mirage(likelihood: Likelihood, search: Search) -> bool:
    """Whether a hard-won maximum is an artefact of rounding: a standard error away, the likelihood has not fallen."""
    model, p, d = likelihood.model, search.p, search.d
    if search.state["pivot"] > 1e-6 and search.state["iterations"] <= 50:
        return False
    root = np.empty((p - d, p))
    arrow.inverse_root.call(address_of(search.factor), p, d, address_of(root))
    root[:, search.resting] = 0
    for span, predictor in zip(model.dense_ranges, model.predictors, strict=True):
        if predictor.constant:
            own = root[:, span.start]
            move = own @ root / np.linalg.norm(own)  # the quadratic model foresees a rise of 1/2
            if all(likelihood.sums(search.theta + way * move, VALUE)[0] < search.value + 0.01 for way in (1, -1)):
                return True
    return False


def is_exact(likelihood: Likelihood, spike: Search, other: Search) -> bool:
    """Whether a spike is an exact fit of every row, beside which another maximum is a mere misfit."""
    ends = spike.theta, other.theta
    gains = likelihood.each(lambda part: np.min(part.terms(ends[1])[0] - part.terms(ends[0])[0]))
    return bool(min(gains) > 0)


def _support_gaps(part: Sweep, theta: np.ndarray) -> np.ndarray:
    """How near the exact rows come to the support's end; the same with each predictor nudged; and the rows' range."""
    support, y = part.model.code.support, part.rows["y"]
    assert support is not None
    exact, typical = y == part.rows.get("upper", y), part.rows["typical" if "typical" in part.rows else "y"]
    eta, gaps = part.predictors(theta), []
    for nudged in range(-1, len(eta)):
        point = [value + 1e-3 * (abs(value) + 1e-3) if a == nudged else value for a, value in enumerate(eta)]
        low, high = support(*part.known, *point)
        with np.errstate(invalid="ignore"):  # an open end of a censored row
            gaps.append(np.minimum(y - low, high - y).min(where=exact, initial=np.inf))
    return np.array([*gaps, typical.min(), -typical.max()])


def touching(likelihood: Likelihood, theta: np.ndarray, status: int) -> list[str]:
    """The parameters that have moved the support's end onto a response, if any have."""
    code = likelihood.model.code
    if code.support is None or code.response.discrete:
        return []
    gap, *nudged, smallest, less_largest = np.min(likelihood.each(lambda part: _support_gaps(part, theta)), axis=0)
    if not abs(gap) <= (_TOUCHING if status in (CONVERGED, LIMIT, FLAT) else _CLOSING) * (-less_largest - smallest):
        return []
    moved = zip(code.parameters, likelihood.model.predictors, nudged, strict=True)
    return [parameter.name for parameter, predictor, other in moved if other != gap and predictor.names]


def explained(estimate: Estimate, start: np.ndarray) -> Estimate:
    """Return a sound estimate, with its limits marked, or raise."""
    if estimate.status == CONVERGED:
        return estimate
    likelihood, tally = estimate.likelihood, estimate.tally
    model, basis, travel = likelihood.model, likelihood.basis, estimate.theta - start
    ran = net(estimate, np.where(basis.units > 0, travel, 0)) if estimate.status != LIMIT else 0 * travel
    ran *= abs(ran) > 12 * basis.units
    constant = tally.smallest == tally.largest
    if not constant and (names := touching(likelihood, estimate.theta, estimate.status)):
        raise FitError(
            f"The likelihood has no interior maximum: it is unbounded, or greatest, as the end of the support, set by "
            f"{listed(names)}, closes on a response. Fix one of them at a known value, or choose a family whose "
            "support does not move."
        )
    limits = separated(estimate) if estimate.status != UNBOUNDED else np.zeros(model.p)
    settled = estimate.status == LIMIT or (estimate.status == FLAT and limits.any())
    if settled and mark_limits(estimate, limits, start):
        return estimate
    if estimate.status == UNBOUNDED or constant or (ran.any() and estimate.status != FLAT and _has_tall_row(estimate)):
        raise FitError(_unbounded(estimate, model.names_at(ran) or model.names))
    if estimate.status == RISING:
        raise FitError(
            f"The likelihood has no maximum within reach: it keeps rising with "
            f"{listed(model.names_at(net(estimate, estimate.drift)))} on the way to an end of the domain. Fix one of "
            "them at a known value, or use a simpler family."
        )
    if estimate.status in (FLAT, LIMIT):
        raise FitError(
            f"The data cannot identify {listed(_flat_names(estimate))}: the likelihood is flat along a combination of "
            "them. Fix or remove one, or try another start."
        )
    for a in cliffs(likelihood, estimate.theta):
        parameter = model.code.parameters[a].name
        raise FitError(
            f"Separation: the likelihood keeps rising as {parameter} becomes a step in its covariates, at an end of "
            f"its domain in some rows, so {listed(model.predictors[a].names)} have no estimates. Remove covariates "
            f"from {parameter}, or add data."
        )
    how = "ran out of iterations" if estimate.status == EXHAUSTED else "could make no further progress"
    moving = f", while {listed(model.names_at(ran))} ran far from the start" if ran.any() else ""
    raise FitError(
        f"The search for {listed(model.names)} {how} after {estimate.iterations} steps, at a log-likelihood of "
        f"{estimate.loglik:.6g}{moving}. Try other values with start={{...}}, fix a parameter, or use a simpler family."
    )


def _has_tall_row(estimate: Estimate) -> bool:
    """Whether some row's density is far beyond anything that the responses' spread could give."""
    tally, theta = estimate.tally, estimate.theta
    least = min(estimate.likelihood.each(lambda part: part.terms(theta)[0].min()))
    return not estimate.likelihood.model.code.response.discrete and least + np.log(tally.largest - tally.smallest) < -20


def _unbounded(estimate: Estimate, names: list[str]) -> str:
    likelihood, tally = estimate.likelihood, estimate.tally
    if likelihood.count == 1:
        cause = "there is only one row"
    elif tally.smallest == tally.largest:
        cause = f"the response is constant, at {tally.smallest:g}"
    elif likelihood.count <= likelihood.p:
        cause = f"there are {likelihood.p} coefficients for only {likelihood.count} rows"
    else:
        cause = "the model can pass exactly through some or all of the responses"
    return (
        f"The likelihood is unbounded, since {cause}: it grows without end in {listed(names)}. Add data, remove "
        "coefficients, or fix the spread at a known value."
    )


def _flat_names(estimate: Estimate) -> list[str]:
    likelihood = estimate.likelihood
    free = np.flatnonzero(~likelihood.basis.aliased)
    hessian = likelihood.curvature(likelihood.sums(estimate.theta, EXACT))[np.ix_(free, free)]
    scale = np.sqrt(abs(np.diag(hessian))) + 1e-300
    values, vectors = np.linalg.eigh(hessian / scale / scale[:, None])
    involved = np.zeros(likelihood.p, dtype=bool)
    involved[free] = abs(vectors[:, values <= max(values[0], 1e-9)]).max(axis=1) > 1e-3
    return likelihood.model.names_at(involved)


def at_edge(estimate: Estimate, unbarred: Likelihood, pushed: np.ndarray) -> Estimate:
    """Mark the coefficients that are held by rows whose parameter is at the end of its domain.

    Those rows are several times as far from it at `pushed`, the optimum under a stiffer barrier.
    """
    theta, model, basis = estimate.theta, unbarred.model, unbarred.basis
    estimate.loglik = -float(unbarred.sums(theta, VALUE)[0] + estimate.tally.sums[-1])
    to_stored = basis.from_user(model, np.eye(model.p))

    def pinned(part: Sweep) -> np.ndarray:
        found = np.zeros(model.p, dtype=bool)
        for a, pair in enumerate(zip(part.predictors(theta), part.predictors(pushed), strict=True)):
            reach = model.code.parameters[a].predictors
            near, far = (np.broadcast_to(np.minimum(eta - reach.low, reach.high - eta), part.n) for eta in pair)
            rows = np.flatnonzero(far > 5 * near)
            if len(rows) and model.predictors[a].names:
                spread = rows[:: len(rows) * model.p // 10_000_000 + 1]
                slopes = abs(part.subset(spread).jacobian(theta, a) @ to_stored.T).max(axis=0)
                found |= slopes > 1e-12 * slopes.max()
        return found

    estimate.pinned = np.any(unbarred.each(pinned), axis=0) & ~basis.aliased
    estimate = explained(estimate, pushed)
    for span, predictor in zip(model.dense_ranges, model.predictors, strict=True):
        if predictor.constant and estimate.pinned[j := span.start]:  # a constant is reported as the end itself
            estimate.limits[j] = np.sign(theta[j] - pushed[j])
    return estimate
