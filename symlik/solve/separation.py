"""Separation: rows whose predictor runs to infinity, and the coefficients that go with them.

The other rows pin the coefficients down to a null space. Within it, the saturated rows allow a cone of directions.
A coefficient has a limit if it moves the same way all over that cone.
"""

from typing import Any

import numpy as np

from symlik.errors import FitError, listed
from symlik.model.conditioning import dependence
from symlik.model.plan import GRAM
from symlik.model.structure import as_slice, unit_free
from symlik.model.sweep import Sweep
from symlik.numerics import arrow
from symlik.solve.estimate import Estimate

_SATURATED = 1e-7  # a row's slope and curvature in units of its predictor, below which it has no more say


def separated(estimate: Estimate) -> np.ndarray:
    """The side to which each of the user's coefficients runs off, or 0. Raises if some limit is not determined."""
    model = estimate.likelihood.model
    limits = np.zeros(model.p)
    for a, predictor in enumerate(model.predictors):
        # A row can lose interest in a location only if it has a probability to gain, as a censored one does.
        if predictor.linear and (unit_free(model.code.parameters[a]) or model.kinds or model.code.response.discrete):
            limits += _limits(estimate, a)
    return limits


def _units(estimate: Estimate, a: int) -> tuple[float, np.ndarray]:
    """A move in predictor a that matters to a row that still has a say, and each coefficient's move that brings it."""
    likelihood, theta = estimate.likelihood, estimate.theta
    model = likelihood.model
    if unit_free(model.code.parameters[a]):
        return 1.0, np.where(likelihood.basis.units > 0, likelihood.basis.units, 1.0)
    bends = likelihood.each(lambda part: np.quantile(abs(part.terms(theta)[part.model.bend(a)]), [0.9, 1]))
    usual, greatest = np.max(bends, axis=0)
    unit = ((usual if usual > 1e-6 * greatest else greatest) or 1.0) ** -0.5
    squares = arrow.diagonal(likelihood.sums(theta, GRAM)[1 + model.p :], model.p, model.d)
    sizes, dense = np.ones(model.p), as_slice(model.dense_ranges[a])
    sizes[dense] = np.sqrt(squares[dense] / estimate.tally.weight)
    return unit, unit / np.where(sizes > 0, sizes, 1.0)


def _pull(part: Sweep, theta: np.ndarray, a: int, unit: float) -> tuple[np.ndarray, np.ndarray]:
    """Which rows are saturated in predictor a, and the side to which each has gone."""
    terms = part.terms(theta)
    slope, bend, eta = terms[1 + a], terms[part.model.bend(a)], part.predictors(theta)[a]
    # Where the slope has underflowed, the predictor itself tells the side; elsewhere the row does not depend on it.
    side = np.where(slope != 0, -np.sign(slope), np.sign(eta) * (abs(eta) > 5 * unit) * (terms[0] == 0))
    # A row may be carried against its own pull, as a zero is where there are too few zeros. Its nll then bends down.
    side[-bend * unit > 0.1 * abs(slope)] *= -1
    return abs(slope) * unit + abs(bend) * unit**2 < _SATURATED, side


def _active_products(part: Sweep, theta: np.ndarray, a: int, unit: float) -> np.ndarray:
    """The cross-products of predictor a's columns over the rows that are not saturated, and first their weight."""
    k = len(part.model.predictors)
    terms: list[Any] = [0.0] * (1 + k + k * (k + 1) // 2)
    terms[0] = terms[part.model.bend(a)] = ~_pull(part, theta, a, unit)[0]
    return part.weighted(theta, terms)


def _constraints(part: Sweep, theta: np.ndarray, a: int, unit: float, null: np.ndarray) -> np.ndarray:
    """For each distinct saturated row, how far each null direction moves it the way that it is going."""
    saturated, side = _pull(part, theta, a, unit)
    rows = np.flatnonzero(saturated & (side != 0))
    if not len(rows):
        return np.zeros((0, len(null)))
    design = part.subset(rows).jacobian(theta, a)
    mixed = design @ (np.cos(np.arange(1, len(null) + 1)) @ null) * side[rows]
    _, distinct = np.unique(np.round(mixed / (abs(mixed).max() or 1), 9), return_index=True)
    return design[distinct] @ null.T * side[rows[distinct], None]


def _limits(estimate: Estimate, a: int) -> np.ndarray:
    likelihood, theta = estimate.likelihood, estimate.theta
    model, basis = likelihood.model, likelihood.basis
    unit, units = _units(estimate, a)
    products = np.sum(likelihood.each(lambda part: _active_products(part, theta, a, unit)), axis=0)
    own = np.zeros(model.p, dtype=bool)
    own[model.indices[a]] = True
    own &= ~basis.aliased
    _, null, _ = dependence(model, products, np.where(own, 1e-9 * products[0] ** 0.5 * unit / units, np.inf))
    null = null[~null[:, ~own].any(axis=1)]
    if not len(null):
        return np.zeros(model.p)
    null /= abs(null / units).max(axis=1, keepdims=True)
    moves = basis.to_user(model, null)
    moves[abs(moves) < 1e-6 * units] = 0
    involved = np.count_nonzero(moves, axis=0) > 0
    names, parameter = listed(model.names_at(involved)), model.code.parameters[a].name
    if products[0] == 0 and own.sum() > 1:
        raise FitError(
            f"Complete separation: {parameter} goes to an end of its domain in every row, so {names} have no "
            f"estimates. Remove covariates from {parameter}, fix it, or add data."
        )
    cone = np.concatenate(likelihood.each(lambda part: _constraints(part, theta, a, unit, null)))
    limits = np.zeros(model.p)
    limits[involved] = _sides(cone / unit, moves[:, involved].T)
    if (limits[involved] == 0).any():
        raise FitError(
            f"Separation: {parameter} goes to an end of its domain in some rows, and the others do not determine "
            f"{listed(model.names_at(involved & (limits == 0)))}, not even in sign. Merge the levels or remove the "
            "terms concerned, or choose a reference level that has more varied outcomes."
        )
    return limits


def _sides(cone: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """For each row m of `moves`, the sign that m'u has for all u with cone @ u > 0, or 0 if it has none."""
    from scipy.optimize import linprog

    lengths = np.linalg.norm(cone, axis=1)
    cone = cone[lengths > 1e-6] / lengths[lengths > 1e-6, None]
    if not len(cone):
        return np.zeros(len(moves))
    moves = moves / np.linalg.norm(moves, axis=1, keepdims=True)
    # Most coefficients move just as some row does, which settles them without a linear programme.
    cosines = moves @ cone.T
    nearest = cosines[np.arange(len(moves)), abs(cosines).argmax(axis=1)]
    sides = np.sign(nearest) * (abs(nearest) > 1 - 1e-10)
    for j in np.flatnonzero(sides == 0):
        for side in (1, -1):
            least = linprog(side * moves[j], A_ub=-cone, b_ub=-np.ones(len(cone)), bounds=(None, None))
            if least.status == 0 and least.fun > 1e-7:
                sides[j] = side
        if sides[j] == 0:
            break
    return sides
