"""Choose the basis that a fit works in, and find the aliased columns.

Raw X'WX fails on ordinary data: a quadratic in six calendar years does not factor. So columns are centred where the
design spans a constant, and decorrelated by a sample's QR if they are still nearly dependent. Only then, and on all
rows, is a column called aliased.
"""

import numpy as np

from symlik.errors import DataError, listed
from symlik.model.likelihood import Likelihood
from symlik.model.plan import GRAM, JOB, MODEL, PART, SPAN
from symlik.model.structure import Model, as_slice, unit_free
from symlik.numerics import arrow
from symlik.numerics.arrow import cholesky, place
from symlik.numerics.jit import Routine
from symlik.numerics.lanes import copy
from symlik.numerics.memory import address_of, call, doubles, record

_WEAK = 1e-6  # a pivot below this share of its diagonal entry costs more digits than can be spared
_DEPENDENT = 1e-11  # below this one, it is the rounding error of the cross-products
_ROUNDING = 1e-13  # the share of a column's size that may be rounding error in the data
_TINY = 1e-140  # a column's spread, below which its squares or its coefficient's variance leave float64
_DENSE_UP_TO = 2500  # coefficients; beyond, the largest factor counts as the earliest columns


class NotFinite(Exception):
    """A pass met NaN or inf. Whoever knows the columns' names looks for it, and failing that raises the argument."""


def condition(likelihood: Likelihood) -> None:
    """Give the likelihood, which has a plain basis, a well-conditioned one."""
    model, basis = likelihood.model, likelihood.basis
    linear = [a for a, predictor in enumerate(model.predictors) if predictor.linear]
    scaled = np.zeros(model.p)  # 1 for the dense coefficients of unit-free linear predictors
    for a, (predictor, parameter) in enumerate(zip(model.predictors, model.code.parameters, strict=True)):
        if predictor.curve:
            for coefficient, span in zip(predictor.curve.parameters, model.curve_ranges(a), strict=True):
                basis.units[as_slice(span)] = unit_free(coefficient)
        elif unit_free(parameter):
            if predictor.slots and not any(slot.values for slot in predictor.slots):
                basis.units[model.indices[a]] = 1
            (scaled if predictor.linear else basis.units)[as_slice(model.dense_ranges[a])] = 1
    if not linear:
        return
    spreads, weights = _centre(likelihood, linear), likelihood.local.rows.get("weight")
    mean_weight = 1.0 if weights is None else float(weights.reshape(-1)[:: weights.size // 4096 + 1].mean()) or 1.0
    for stage in dict.fromkeys([likelihood.stages()[0], likelihood]):
        gram = stage.sums(np.zeros(model.p), GRAM)
        pivot = _least_pivot(model, gram, spreads, stage.count * mean_weight)
        if pivot > _WEAK:
            break
    else:
        _check_sizes(model, gram, spreads)
        gram = _untangle(likelihood, linear, gram)
        spreads = np.sqrt(arrow.diagonal(gram[1 + model.p :], model.p, model.d) / (likelihood.count * mean_weight))
    np.divide(scaled, spreads, out=likelihood.basis.units, where=scaled * spreads > 0)


def _centre(likelihood: Likelihood, linear: list[int]) -> np.ndarray:
    """Set the anchors and centres from a few rows; give each column's greatest distance from its centre."""
    model, basis, sample = likelihood.model, likelihood.basis, likelihood.local.thinned(256)
    found, space = np.zeros((4, model.p)), sample.borrow()
    _survey.call(space.aim(0, sample.n, sample.piece, sample.gap), address_of(found))
    sample.release(space)
    means, lows, highs = found[0], found[1], found[2]
    level = (lows == highs) & (lows != 0)
    for a in linear:
        dense, spanning = as_slice(model.dense_ranges[a]), model.predictors[a].spanning
        constant = level[dense].nonzero()[0]
        if spanning is not None:
            basis.anchors[a] = (model.slot_ranges[a, spanning], 1.0)
            basis.centres[dense] = means[dense]
        elif len(constant):
            anchor = dense.start + int(constant[0])
            basis.anchors[a] = (range(anchor, anchor + 1), lows[anchor])
            basis.centres[dense] = means[dense] / lows[anchor]
            basis.centres[anchor] = means[anchor] = 0
        else:
            means[dense] = 0
    likelihood.rebase(basis)
    return np.maximum(highs - means, means - lows)


@Routine
def _survey(address: int, out: int) -> None:
    """Each dense column's centre, least and greatest value. The fourth row of `out` holds zeros."""
    job = record(address, JOB, 0)
    model = record(job.model, MODEL, 0)
    p, found, count = model.p, doubles(out), 0
    for start in range(job.first, job.last, job.gap):
        size = min(job.piece, job.last - start)
        count += size
        call(model.predict, (address, out + 24 * p, start, size))
        for a in range(model.k):
            part = record(model.parts, PART, a)
            for j in range(0 if part.constant or part.curve else part.dense):
                values, at = doubles(job.work + part.rows + j * SPAN), part.coefficient + j
                total, low, high = 0.0, found[p + at], found[2 * p + at]
                if start == job.first:
                    low = high = values[0]
                for i in range(size):
                    total += values[i]
                    low, high = values[i] if values[i] < low else low, values[i] if values[i] > high else high
                found[at], found[p + at], found[2 * p + at] = found[at] + total, low, high
    for j in range(p):
        # Without the extremes, since one wild value would carry the centre far from all the rows that count.
        low, high = found[p + j], found[2 * p + j]
        found[j] = low if low == high else (found[j] - low - high) / (count - 2) if count > 2 else found[j] / count


def _least_pivot(model: Model, gram: np.ndarray, spreads: np.ndarray, weight: float) -> float:
    """Factor the cross-products. `spreads` grows to cover the columns that the first few rows showed nothing of."""
    p, d = model.p, model.d
    for a, predictor in enumerate(model.predictors):
        if predictor.curve:
            _set_apart(model, gram, np.array(model.indices[a]))
    room = np.empty(len(gram) + p + 3)
    room[0] = weight
    _factor.call(address_of(gram), p, d, arrow.lapack_for(p, d), address_of(spreads), address_of(room))
    return float(room[0])


def _set_apart(model: Model, gram: np.ndarray, indices: np.ndarray) -> None:
    """A curve's Jacobian changes as it is fitted, so here its coefficients count as independent."""
    p, d = model.p, model.d
    leading, rest = gram[1 + p : 1 + p + d], gram[1 + p + d :].reshape(p - d, p)
    later = indices[indices >= d]
    rest[later - d] = 0
    rest[later - d, later] = leading[indices[indices < d]] = 1


@Routine
def _factor(gram: int, p: int, d: int, lapack: int, spreads: int, room: int) -> None:
    """The room opens with the rows' total weight, which the least pivot replaces."""
    size, matrix = d + (p - d) * p, doubles(gram + 8 * (1 + p))
    for j in range(p):
        doubles(spreads)[j] = max(doubles(spreads)[j], (matrix[place(j, j, p, d)] / doubles(room)[0]) ** 0.5)
    copy(gram + 8 * (1 + p), room + 8, size)
    doubles(room)[0] = cholesky(room + 8, p, d, lapack, room + 8 * (1 + size))
    for j in range(p):
        if 0 < doubles(spreads)[j] < _TINY:
            doubles(room)[0] = 0.0


def _check_sizes(model: Model, gram: np.ndarray, spreads: np.ndarray) -> None:
    """Refuse columns whose squares leave float64. Tiny ones would pass for zeros, and so for aliased."""
    if not np.isfinite(gram).all():
        huge = model.names_at(~np.isfinite(arrow.diagonal(gram[1 + model.p :], model.p, model.d))) or model.names
        raise NotFinite(DataError(f"The column of {listed(huge)} is too large to square in float64. Change its unit."))
    if tiny := model.names_at((spreads > 0) & (spreads < _TINY)):
        raise DataError(f"The column of {listed(tiny)} is too small to square in float64. Change its unit.")


def _untangle(likelihood: Likelihood, linear: list[int], gram: np.ndarray) -> np.ndarray:
    """Find the aliased columns, and decorrelate the others if they need it. Gives the final cross-products."""
    model, basis, origin = likelihood.model, likelihood.basis, np.zeros(likelihood.p)
    anchors = dict(basis.anchors)
    for a, (anchor, _) in anchors.items():
        if model.indices[a][0] not in anchor:  # centring by a later column would change which one is aliased
            basis.centres[as_slice(model.dense_ranges[a])] = 0
    likelihood.rebase(basis)

    def cross_products() -> np.ndarray:
        sums = likelihood.sums(origin, GRAM)
        _least_pivot(model, sums, np.zeros(model.p), 1)
        return sums

    gram = cross_products() if any(model.indices[a][0] not in anchors[a][0] for a in anchors) else gram
    squares, weight = arrow.diagonal(gram[1 + model.p :], model.p, model.d), _weight(likelihood)
    sizes = np.sqrt(squares)
    for a, (_, value) in anchors.items():
        dense = as_slice(model.dense_ranges[a])
        sizes[dense] += abs(basis.centres[dense] * value) * weight**0.5
    sample = likelihood.local.thinned(max(4096, 8 * (model.p - model.d)))
    columns = {a: sample.dense_jacobian(origin, a) for a in linear if model.predictors[a].dense > 1}

    def decorrelate() -> np.ndarray:
        noise = sizes.copy()
        for a, values in columns.items():
            dense = as_slice(model.dense_ranges[a])
            floor = 1e3 * _ROUNDING * sizes[dense] * (sample.count / weight) ** 0.5
            basis.transforms[a] = _orthogonaliser(values, floor, basis.aliased[dense])
            noise[dense] = sizes[dense] @ abs(basis.transforms[a])
        likelihood.rebase(basis)
        return _ROUNDING * noise

    noise = decorrelate()
    basis.aliased[:] = dependence(model, cross_products(), noise)[0]
    if dependence(model, gram, np.where(basis.aliased, np.inf, 0))[2] > _WEAK:
        basis.transforms.clear()
    elif basis.aliased.any():
        decorrelate()
    for a, (anchor, _) in anchors.items():
        if basis.aliased[as_slice(anchor)].any() and not basis.centres[as_slice(model.dense_ranges[a])].any():
            del basis.anchors[a]
    likelihood.rebase(basis)
    return cross_products() if basis.transforms else gram


def _weight(likelihood: Likelihood) -> float:
    return float(sum(likelihood.each(lambda part: np.broadcast_to(part.rows.get("weight", 1.0), part.n).sum())))


def _orthogonaliser(columns: np.ndarray, floor: np.ndarray, aliased: np.ndarray) -> np.ndarray:
    """The unit upper-triangular T that takes from each column its projection on the earlier, independent ones."""
    count = len(columns)
    transform, units, sources = np.eye(count), np.zeros_like(columns), np.zeros((count, count))
    for j, column in enumerate(columns):
        rest = column
        for _ in range(2):  # Gram-Schmidt twice is as good as Householder
            shares = units[:j] @ rest
            rest = rest - shares @ units[:j]
            transform[:, j] -= shares @ sources[:j]
        length = np.linalg.norm(rest)
        if length > floor @ abs(transform[:, j]) and not aliased[j]:
            units[j], sources[j] = rest / length, transform[:, j] / length
    return transform


def dependence(model: Model, gram: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Which columns earlier ones determine, to within `noise`, going by their cross-products.

    Also gives a row of coefficients for each of them that the design maps to zero, and the others' least pivot.
    """
    from scipy.linalg import solve_triangular

    p, d = model.p, model.d
    squares, dependent = arrow.diagonal(gram[1 + p :], p, d), np.zeros(p, dtype=bool)
    if p <= _DENSE_UP_TO:
        d, order, matrix = 0, model.order, arrow.unpacked(gram[1 + p :], p, d)
        beside = np.zeros((p, 0))
    else:
        order, rest = model.order[model.order >= d], gram[1 + p + d :].reshape(p - d, p)
        dependent[:d] = squares[:d] <= noise[:d] ** 2
        beside = rest[:, :d] / np.where(dependent[:d], np.inf, squares[:d])
        matrix = np.tril(rest[:, d:]) + np.tril(rest[:, d:], -1).T - beside @ rest[:, :d].T
    matrix = matrix[np.ix_(order - d, order - d)]
    lower, least = np.zeros_like(matrix), 1.0
    for j, index in enumerate(order):
        column = matrix[j:, j] - lower[j:, :j] @ lower[j, :j]
        if column[0] > max(_DEPENDENT * squares[index], noise[index] ** 2):
            lower[j:, j], least = column / column[0] ** 0.5, min(least, column[0] / squares[index])
        else:
            dependent[index], lower[j, j] = True, 1.0
            least = least if noise[index] == np.inf else 0.0
    lost = dependent[order]
    solved = solve_triangular(lower, np.eye(len(order))[:, lost], lower=True, trans="T").T
    null = np.zeros((int(dependent.sum()), p))
    null[: len(solved), order] = solved
    null[: len(solved), :d] = -null[: len(solved), d:] @ beside
    null[np.arange(len(solved), len(null)), np.flatnonzero(dependent[:d])] = 1
    return dependent, null, least
