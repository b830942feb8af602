"""The distribution that the rows show by themselves, allowing for weights, censoring and late entry."""

from typing import NamedTuple

import numpy as np

from symlik.model.structure import Rows, take
from symlik.plots.canvas import some

_TURNBULL_ROWS = 20_000


class Empirical(NamedTuple):
    """Masses at ascending points. They add up to less than 1 if the last rows are censored."""

    name: str
    points: np.ndarray
    masses: np.ndarray
    starts: np.ndarray | None = None  # where each mass is known only to lie between its start and its point


def empirical(rows: Rows) -> Empirical:
    y = rows["y"]
    weights = np.broadcast_to(rows.get("weight", 1.0), y.shape)
    if "upper" not in rows:
        points, place = np.unique(y, return_inverse=True)
        return Empirical("data", points, np.bincount(place, weights) / weights.sum())
    rows = {"y": y, "upper": rows["upper"], "weight": weights, "entry": np.broadcast_to(rows["entry"], y.shape)}
    if ((rows["upper"] > y) & (rows["upper"] < np.inf)).any():
        return _turnbull(take(rows, some(len(y), _TURNBULL_ROWS)))
    return _kaplan_meier(rows)


def _weight_below(values: np.ndarray, weights: np.ndarray, points: np.ndarray) -> np.ndarray:
    return np.cumsum(np.bincount(np.searchsorted(points, values, side="right"), weights, len(points) + 1))[:-1]


def _kaplan_meier(rows: Rows) -> Empirical:
    y, weights, exact = rows["y"], rows["weight"], rows["y"] == rows["upper"]
    points, place = np.unique(y[exact], return_inverse=True)
    entry = np.minimum(rows["entry"], np.nextafter(y, -np.inf))
    at_risk = _weight_below(entry, weights, points) - _weight_below(y, weights, points)
    hazard = np.minimum(np.bincount(place, weights[exact]) / at_risk, 1)
    return Empirical("Kaplan-Meier", points, -np.diff(np.cumprod(1 - hazard), prepend=1))


def _turnbull(rows: Rows) -> Empirical:
    """Turnbull's (1976) self-consistent estimate, with each mass at the upper end of the interval that holds it."""
    y, upper, weights = rows["y"], rows["upper"], rows["weight"]
    points = np.union1d(upper, [np.inf])
    last, size = np.searchsorted(points, upper) + 1, len(points) + 1
    first = np.where(y == upper, last - 1, np.searchsorted(points, y, side="right"))
    entered = np.minimum(np.searchsorted(points, rows["entry"], side="right"), first)
    masses = np.full(len(points), 1 / len(points))
    for _ in range(1000):
        reached = np.concatenate([[0], np.cumsum(masses)])
        seen = weights / np.maximum(reached[last] - reached[first], 1e-14)
        unseen = weights / np.maximum(reached[-1] - reached[entered], 1e-14)  # rows like it that never entered
        steps = np.bincount(first, seen, size) - np.bincount(last, seen, size) - np.bincount(entered, unseen, size)
        counts = masses * np.maximum(np.cumsum(steps)[:-1] + unseen.sum(), 0)
        before, masses = masses, counts / counts.sum()
        if abs(masses - before).sum() < 1e-6:
            break
    ends = np.union1d(y, upper)
    previous = np.concatenate([[-np.inf], ends])[np.searchsorted(ends, points[:-1])]
    starts = np.where(np.isin(points[:-1], y[y == upper]), points[:-1], previous)
    return Empirical("Turnbull", points[:-1], masses[:-1], starts)
