"""What the end of a search means: an answer, an answer at a boundary, or an error that names the cause."""

import numpy as np

from symlik.declare.domains import Interval
from symlik.errors import FitError, listed
from symlik.model.likelihood import Likelihood
from symlik.model.plan import EXACT, VALUE
from symlik.model.structure import Model, as_slice
from symlik.model.sweep import Sweep
from symlik.solve.estimate import Estimate
from symlik.solve.newton import CONVERGED, EXHAUSTED, FLAT, INFEASIBLE, LIMIT, UNBOUNDED
from symlik.solve.search import Search
from symlik.solve.separation import separated

SAME = 1e-6  # nlls this close belong to one optimum
_TOUCHING = 1e-7  # a gap to the support's end, as a share of the responses' range


def no_start(model: Model, given: bool) -> str:
    source = "the start" if given else "any automatic start"
    return (
        f"The likelihood is zero or undefined at {source}: some row lies outside the support there, or a predictor "
        f"is NaN or outside its parameter's domain. Give other values with start={{...}} for {listed(model.names)}."
    )


def has_restricted_link(model: Model) -> bool:
    """Whether some predictor could stray to where its link leaves the parameter's domain."""
    pairs = zip(model.code.parameters, model.predictors, strict=True)
    return any(predictor.names and parameter.predictors != Interval() for parameter, predictor in pairs)


def best_of(likelihood: Likelihood, searches: list[Search]) -> Search:
    """The best optimum. A spike, where the likelihood is unbounded, gives way to any; a merely failed search does not."""
    if len(searches) == 1:
        return searches[0]
    rank = {CONVERGED: 0.0, LIMIT: SAME / 10, FLAT: SAME}
    ordered = sorted(searches, key=lambda search: search.value + rank.get(search.status, 1e-3))
    sound = (
        s
        for s in ordered
        if s.status == CONVERGED or not (s.status in (UNBOUNDED, INFEASIBLE) or touching(likelihood, s.theta))
    )
    return next(sound, ordered[0])


def _support_gaps(part: Sweep, theta: np.ndarray) -> np.ndarray:
    """How near the rows come to the support's end; the same with each predictor nudged; and their range."""
    support, y = part.model.code.support, part.rows.get("typical", part.rows["y"])
    assert support is not None
    eta = part.predictors(theta)
    nudged = [
        eta,
        *([*eta[:a], value + 1e-3 * (abs(value) + 1e-3 * (value == 0)), *eta[a + 1 :]] for a, value in enumerate(eta)),
    ]
    ends = [support(*part.known, *point) for point in nudged]
    return np.array([*(min(np.min(y - low), np.min(high - y)) for low, high in ends), y.min(), -y.max()])


def touching(likelihood: Likelihood, theta: np.ndarray) -> list[str]:
    """The parameters that have moved the support's end onto a response, if any have."""
    code = likelihood.model.code
    if code.support is None or code.response.discrete:
        return []
    gap, *nudged, smallest, less_largest = np.min(likelihood.each(lambda part: _support_gaps(part, theta)), axis=0)
    if not abs(gap) <= _TOUCHING * (-less_largest - smallest):
        return []
    moved = zip(code.parameters, likelihood.model.predictors, nudged, strict=True)
    return [parameter.name for parameter, predictor, other in moved if other != gap and predictor.names]


def explained(estimate: Estimate, start: np.ndarray) -> Estimate:
    """Return a sound estimate, with its limits marked, or raise."""
    if estimate.status == CONVERGED:
        return estimate
    likelihood, tally = estimate.likelihood, estimate.tally
    model, basis = likelihood.model, likelihood.basis
    if names := touching(likelihood, estimate.theta):
        raise FitError(
            f"The likelihood has no interior maximum: it grows as the end of the support, set by {listed(names)}, "
            f"closes on a response. Fix one of them at a known value, or choose a family whose support does not move."
        )
    limits = separated(estimate) if estimate.status != UNBOUNDED else np.zeros(model.p)
    if estimate.status == LIMIT or (estimate.status == FLAT and limits.any()):
        estimate.limits = np.where(limits != 0, limits, _heading(estimate, limits))
        if estimate.limits.any():
            return estimate
    ran = basis.to_user(model, (abs(estimate.theta - start) > 12 * basis.units) * (basis.units > 0) * 1.0)
    constant = tally.smallest == tally.largest
    if estimate.status == UNBOUNDED or constant or (ran.any() and estimate.status != FLAT and _is_spike(estimate)):
        raise FitError(_unbounded(estimate, model.names_at(ran) or model.names))
    if estimate.status in (FLAT, LIMIT):
        raise FitError(
            f"The data cannot identify {listed(_flat_names(estimate))}: the likelihood is flat along a combination of "
            "them. Fix or remove one, or try another start."
        )
    how = "ran out of iterations" if estimate.status == EXHAUSTED else "could make no further progress"
    moving = f", while {listed(model.names_at(ran))} ran far from the start" if ran.any() else ""
    raise FitError(
        f"The search for {listed(model.names)} {how} after {estimate.iterations} steps, at a log-likelihood of "
        f"{estimate.loglik:.6g}{moving}. Try other values with start={{...}}, fix a parameter, or use a simpler family."
    )


def _is_spike(estimate: Estimate) -> bool:
    """Whether some row's density is far beyond anything that the responses' spread could give."""
    tally = estimate.tally
    least = min(estimate.likelihood.each(lambda part: part.terms(estimate.theta)[0].min()))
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


def _heading(estimate: Estimate, separated_limits: np.ndarray) -> np.ndarray:
    """The signs of the drift in the user's coefficients, outside the predictors that separation explains."""
    model, basis = estimate.likelihood.model, estimate.likelihood.basis
    heading = basis.to_user(model, estimate.drift)
    for a, predictor in enumerate(model.predictors):
        if separated_limits[model.indices[a]].any():
            heading[model.indices[a]] = 0
        elif predictor.linear:  # rounding leaves traces in coefficients that are not moving
            dense = as_slice(model.dense_ranges[a])
            heading[dense] *= abs(heading[dense]) > 1e-3 * basis.units[dense]
    return np.sign(heading)


def _flat_names(estimate: Estimate) -> list[str]:
    likelihood = estimate.likelihood
    free = np.flatnonzero(~likelihood.basis.aliased)
    hessian = likelihood.curvature(likelihood.sums(estimate.theta, EXACT))[np.ix_(free, free)]
    scale = np.sqrt(abs(np.diag(hessian))) + 1e-300
    values, vectors = np.linalg.eigh(hessian / scale / scale[:, None])
    involved = np.zeros(likelihood.p, dtype=bool)
    involved[free] = abs(vectors[:, values <= max(values[0], 1e-9)]).max(axis=1) > 1e-3
    return likelihood.model.names_at(involved)


def at_edge(estimate: Estimate, unbarred: Likelihood) -> Estimate:
    """Mark the coefficients that are held by rows whose parameter is at the end of its domain."""
    likelihood, theta = estimate.likelihood, estimate.theta
    model, basis = likelihood.model, likelihood.basis
    estimate.loglik = -float(unbarred.sums(theta, VALUE)[0] + estimate.tally.sums[-1])
    to_stored = basis.from_user(model, np.eye(model.p))

    def pinned(part: Sweep) -> np.ndarray:
        found = np.zeros(model.p, dtype=bool)
        for a, eta in enumerate(part.predictors(theta)):
            reach, eta = model.code.parameters[a].predictors, np.broadcast_to(eta, part.n)
            unit = np.ptp(eta) or 1.0
            rows = np.flatnonzero(np.minimum(eta - reach.low, reach.high - eta) < 1e-6 * unit)
            if len(rows) and model.predictors[a].names:
                slopes = abs(part.subset(rows[:1000]).jacobian(theta, a) @ to_stored.T)
                found |= slopes.max(axis=0) > 1e-12 * slopes.max()
        return found

    estimate.pinned = np.any(likelihood.each(pinned), axis=0) & ~basis.aliased
    return explained(estimate, theta)
