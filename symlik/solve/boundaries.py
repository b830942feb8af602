"""Estimates that are limits: which of the user's coefficients run off, and whether the others are still determined."""

import numpy as np

from symlik.errors import FitError, listed
from symlik.model.plan import VALUE
from symlik.model.structure import as_slice
from symlik.model.sweep import Sweep
from symlik.numerics import arrow
from symlik.solve.estimate import Estimate


def mark_limits(estimate: Estimate, separated: np.ndarray, start: np.ndarray) -> bool:
    """Enter the limits that separation explains and those of the other predictors; tell whether there are any."""
    estimate.limits = np.where(separated != 0, separated, _heading(estimate, separated))
    if estimate.limits.any():
        _check_determined(estimate, start)
        estimate.sharp = _sharp(estimate)
    return bool(estimate.limits.any())


def net(estimate: Estimate, move: np.ndarray) -> np.ndarray:
    """A move in the user's coefficients, less the traces that are left where its parts cancel."""
    model, basis = estimate.likelihood.model, estimate.likelihood.basis
    net, gross = basis.to_user(model, move), abs(move)
    for a, transform in basis.transforms.items():
        dense = as_slice(model.dense_ranges[a])
        gross[dense] = abs(transform) @ gross[dense]
    for a, (anchor, _) in basis.anchors.items():
        dense = as_slice(model.dense_ranges[a])
        gross[as_slice(anchor)] += gross[dense] @ abs(basis.centres[dense])
    return net * (abs(net) > 1e-2 * gross)


def _heading(estimate: Estimate, separated_limits: np.ndarray) -> np.ndarray:
    """The signs of the drift in the user's coefficients, outside the predictors that separation explains."""
    heading = net(estimate, estimate.drift)
    for indices in estimate.likelihood.model.indices:
        if len(indices) and separated_limits[indices].any():
            heading[indices] = 0
    return np.sign(heading)


def _check_determined(estimate: Estimate, start: np.ndarray) -> None:
    """Raise if the limit is only one of many ways to the same likelihood."""
    likelihood, model = estimate.likelihood, estimate.likelihood.model
    if idle := _idle_names(estimate, start):
        raise FitError(
            f"The data cannot identify {listed(idle)}: the likelihood is greatest on a boundary where "
            f"{'they have' if len(idle) > 1 else 'it has'} no effect. Fix a parameter, or use a simpler family."
        )
    if _is_level(estimate, start):
        raise FitError(
            f"The data cannot identify {listed(model.names)}: the likelihood is flat along a combination of them. "
            "Add data, or fix one."
        )
    free = model.names_at(~likelihood.basis.aliased)
    if len(free) > 1 and (model.code.response.discrete or model.kinds) and abs(estimate.loglik) < 1e-7 * estimate.grain:
        raise FitError(
            f"Complete separation: the model can give every row a probability of 1, as when all are censored, so "
            f"{listed(free)} have no estimates. Add data, or fix all of them but one."
        )


def _is_level(estimate: Estimate, start: np.ndarray) -> bool:
    """Whether a lone limit is only a drift along a level ridge: it has hardly left its start, and going on loses."""
    likelihood, model = estimate.likelihood, estimate.likelihood.model
    if estimate.pivot > 1e-10 or np.count_nonzero(estimate.limits) > 1:
        return False
    j, units = int(np.flatnonzero(estimate.limits)[0]), likelihood.basis.units
    constant = any(each.constant and j in span for span, each in zip(model.dense_ranges, model.predictors, strict=True))
    if not (constant and abs(estimate.theta[j] - start[j]) < 2 * units[j]):
        return False
    onward = likelihood.sums(estimate.theta + 3 * estimate.limits * units, VALUE)[0]
    return bool(onward + estimate.tally.sums[-1] + estimate.loglik > 0.1 * estimate.grain)


def _sharp(estimate: Estimate) -> np.ndarray:
    """The coefficients that a limit turns into an end of the support, as the skew normal's location.

    There the curvature comes from the outermost row, and says nothing of the estimate's error. Elsewhere it is about
    as large as the squared slopes.
    """
    model, theta, sharp = estimate.likelihood.model, estimate.theta, np.zeros(estimate.likelihood.p, dtype=bool)
    k = len(model.predictors)
    if model.code.response.discrete or k < 3:
        return sharp

    def moments(part: Sweep) -> np.ndarray:
        terms = part.terms(theta)
        return np.array([(terms[model.bend(a)].sum(), terms[1 + a] @ terms[1 + a]) for a in range(k)])

    for indices, (bend, squares) in zip(model.indices, np.sum(estimate.likelihood.each(moments), axis=0), strict=True):
        sharp[np.array(indices, dtype=np.intp)] = bend > 300 * squares
    return sharp & (estimate.limits == 0)


def _idle_names(estimate: Estimate, start: np.ndarray) -> list[str]:
    """The constants that have no say at a limit, as a count's mean has none where every zero is a structural one."""
    likelihood, model = estimate.likelihood, estimate.likelihood.model
    parts = zip(model.dense_ranges, model.predictors, model.code.parameters, strict=True)
    constants = [(span.start, parameter) for span, each, parameter in parts if each.constant]
    least, idle = -estimate.loglik - estimate.tally.sums[-1], np.zeros(model.p, dtype=bool)
    own, units = arrow.diagonal(estimate.factor, model.p, model.d), likelihood.basis.units
    for j, parameter in constants:
        # A lone limit may gain very little and still be the one maximum.
        slack = 1e-9 if estimate.limits[j] and np.count_nonzero(estimate.limits) == 1 else 1e-3
        if estimate.limits[j]:
            values = [start[j], 0.0]
        elif 0 < own[j] * (1.0 if parameter.period else units[j]) < 1e-2 * estimate.grain**0.5:
            values = [start[j], 0.0, estimate.theta[j] - 2, estimate.theta[j] + 2]  # a tiny probability is not idle
        else:
            continue
        points = (np.where(np.arange(model.p) == j, value, estimate.theta) for value in values)
        idle[j] = all(likelihood.sums(point, VALUE)[0] < least + slack * estimate.grain for point in points)
    return model.names_at(idle)
