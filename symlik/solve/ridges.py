"""Settle a search that crawled along a ridge, by walking the profile of the coefficient that ran furthest.

Many families tend to another as several parameters run off together: the three-parameter Weibull to the Gumbel, a
saturating curve to a straight line. The ridge is curved and ever narrower, so Newton's steps shrink. With one
coefficient held, the rest is an ordinary fit, and the profile tells whether the ridge peaks, levels off or climbs on.
"""

import math
from typing import NamedTuple

import numpy as np

from symlik.model.likelihood import Likelihood
from symlik.model.structure import Model
from symlik.solve.newton import CONVERGED, EXHAUSTED, FREE, HELD, LIMIT, RISING, UNBOUNDED
from symlik.solve.search import Search, Settings, descend

_WINDOW = 1.5  # a stretch of the walk over which movements are compared
_LEVEL = 1e-8  # a slope of the profile that leaves nothing visible to gain
_NEARLY = 1e-3  # and one that will do where float64 can follow the ridge no further
_STEPS = 80


class _Point(NamedTuple):
    time: float
    search: Search


class _Walk:
    """The profile in one coefficient, against a `time` in which its unit, or else its logarithm, moves by 1."""

    def __init__(
        self, likelihood: Likelihood, settings: Settings, rows: float, origin: np.ndarray, lead: int, way: float
    ):
        held = np.where(settings.held == HELD, HELD, FREE)
        held[lead] = HELD
        self._settings = settings._replace(held=held, patience=40, first_radius=0, near=True, tolerance=1e-7)
        self._likelihood, self._rows, self._origin, self.lead = likelihood, rows, origin, lead
        self._pace = way * settings.units[lead]
        self.points: list[_Point] = []

    def _visit(self, time: float, known: list[_Point]) -> _Point | None:
        guess = _extrapolated(known, time) if known else self._origin.copy()
        at = self._origin[self.lead]
        guess[self.lead] = at + self._pace * time if self._pace else at * math.exp(time)
        search = descend(self._likelihood, guess, self._settings, self._rows)
        return _Point(time, search) if search.succeeded else None

    def go(self, way: int) -> None:
        """Extend the walk: onwards until it levels off or turns, or back until it has visibly fallen."""
        path = self.points[::way] or [point for point in [self._visit(0.0, [])] if point]
        step = 0.05
        for _ in range(_STEPS if path else 0):
            last = path[-1]
            point = self._visit(last.time + way * step, path[-3:])
            if point is None:
                step /= 3
                if step < 5e-3:
                    break
                continue
            path.append(point)
            gain, span = last.search.value - point.search.value, abs(point.time - path[0].time)
            if way > 0 and (gain < _LEVEL * step or span > 40):
                break
            if way < 0 and (span > 25 or (span > 2 * _WINDOW and point.search.value > path[0].search.value + 1e-5)):
                break
            step = min(1.0, step * (2 if point.search.state["passes"] < 12 else 1))
        self.points = path[::way]

    def moves(self) -> tuple[np.ndarray, np.ndarray]:
        """The changes in the nll and then in each coefficient, over the last two stretches of equal length."""
        times = np.array([point.time for point in self.points])
        table = np.array([[point.search.value, *point.search.theta] for point in self.points])
        wanted = times[-1] - min(_WINDOW, np.ptp(times) / 2) * np.arange(2, -1, -1)
        weights = np.array([np.interp(wanted, times, one) for one in np.eye(len(times))])
        earlier, lately = np.diff(weights.T @ table, axis=0)
        return earlier, lately


def _extrapolated(known: list[_Point], time: float) -> np.ndarray:
    """Each coefficient as a + b exp(c time), which covers those that settle, run on evenly and grow."""
    last = known[-1].search.theta
    if len(known) == 1:
        return last.copy()
    times, ahead = np.array([point.time for point in known]), time - known[-1].time
    gaps = np.diff(times)
    slopes = np.diff([point.search.theta for point in known], axis=0) / gaps[:, None]
    rate = np.zeros_like(last)
    if len(known) == 3:
        ratio = np.divide(slopes[1], slopes[0], out=np.ones_like(last), where=slopes[0] * slopes[1] > 0)
        for _ in range(3):
            rate = np.clip(np.log(ratio * _bulge(rate * gaps[0]) / _bulge(rate * gaps[1])) / gaps.mean(), -3, 3)
    return last + slopes[-1] * ahead * np.exp(rate * (gaps[-1] + ahead) / 2) * _bulge(rate * ahead) / _bulge(
        rate * gaps[-1]
    )


def _bulge(x: np.ndarray) -> np.ndarray:
    """The mean of an exponential over a stretch in which it grows by exp(x), as a multiple of its middle value."""
    return np.sinh(abs(x) / 2 + 1e-9) / (abs(x) / 2 + 1e-9)


def _leads(likelihood: Likelihood, settings: Settings, start: np.ndarray, end: np.ndarray) -> list[int]:
    """The coefficients that have run furthest: in units, or else in the logarithm of their size."""
    model, units = likelihood.model, settings.units
    grown = np.log(np.divide(abs(end), abs(start), out=np.ones(model.p), where=start * end != 0))
    ran = np.divide(abs(end - start), units, out=grown, where=units > 0) * (settings.held != HELD)
    for a, (predictor, parameter) in enumerate(zip(model.predictors, model.code.parameters, strict=True)):
        own = np.array(model.indices[a], dtype=np.intp)
        if predictor.curve:  # a linear coefficient's start is often far off in any case
            ran[own] *= 1 if settings.linear is None else np.where(settings.linear[own], 0.3, 1)
        elif parameter.location or settings.curved:
            ran[own] *= 0.1
    return [int(j) for j in np.argsort(-ran)[:3] if ran[j] > 0.1]


def is_joint(model: Model, search: Search, settings: Settings) -> bool:
    """Whether a limit may involve more coefficients than were seen to drift, which a walk along it would show."""
    drifting = search.drift != 0
    pairs = zip(model.indices, model.predictors, strict=True)
    if all(predictor.linear for indices, predictor in pairs if drifting[list(indices)].any()):
        return not (model.kinds or model.code.response.discrete)  # those have separation, which has its own diagnosis
    tied = search.state["pivot"] < 1e-6 or bool(search.state["parked"]) or not settings.units[drifting].all()
    return tied and model.p > 1


def followed(likelihood: Likelihood, search: Search, settings: Settings, rows: float) -> Search:
    """A search that has reached what this one was heading for, with its verdict; or else a more patient one."""
    for lead in _leads(likelihood, settings, search.start, search.theta):
        way = math.copysign(1, search.theta[lead] - search.start[lead])
        walk = _Walk(likelihood, settings, rows, search.theta, lead, way)
        walk.go(1)
        if walk.points and walk.points[-1].time < 2 * _WINDOW:
            walk.go(-1)
        verdict = _verdict(likelihood, walk, settings, rows) if len(walk.points) > 2 else None
        if verdict is not None and verdict.value < search.value + _NEARLY and verdict.succeeded >= search.succeeded:
            verdict.state["iterations"] = search.state["iterations"] + len(walk.points)
            verdict.start = search.start
            return verdict
    if search.status != EXHAUSTED:
        return search
    further = descend(likelihood, search.theta, settings._replace(near=True, patience=4 * settings.patience), rows)
    further.start, further.state["iterations"] = search.start, search.state["iterations"] + further.state["iterations"]
    return further


def _verdict(likelihood: Likelihood, walk: _Walk, settings: Settings, rows: float) -> Search | None:
    values = [point.search.value for point in walk.points]
    end, span = walk.points[-1].search, walk.points[-1].time - walk.points[0].time
    if min(values) < values[-1] - 1e-6:
        free = settings._replace(held=np.where(settings.held == HELD, HELD, FREE), first_radius=0, near=True)
        peak = descend(likelihood, walk.points[int(np.argmin(values))].search.theta, free, rows)
        return peak if peak.status == CONVERGED else None
    if span < _WINDOW or values[0] < values[-1] + 1e-7:
        return None
    earlier, lately = walk.moves()
    slope, units = -lately[0] / min(_WINDOW, span / 2), settings.units
    visible = np.where(units > 0, abs(lately[1:]) > 0.02 * units, abs(lately[1:]) * end.scale > 0.01)
    running = visible & (earlier[1:] * lately[1:] > 0.8 * earlier[1:] ** 2)
    running[walk.lead] = True
    end.drift[running] = lately[1:][running]
    if slope < _NEARLY and lately[0] > 0.8 * earlier[0] - _LEVEL:
        end.status = LIMIT
    else:
        end.status = UNBOUNDED if slope > 0.1 and lately[0] < 0.9 * earlier[0] else RISING
    return end
