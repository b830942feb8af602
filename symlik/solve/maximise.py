"""From a likelihood to its maximum: several starts on a small sample, then the survivors on ever more rows."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from symlik.errors import DataError, FitError
from symlik.model.conditioning import NotFinite, condition
from symlik.model.likelihood import Likelihood, Tally
from symlik.model.structure import Model, as_slice
from symlik.solve import diagnose, summarised
from symlik.solve.estimate import Estimate
from symlik.solve.newton import CONVERGED, EXHAUSTED, FLAT, FREE, HELD, INFEASIBLE, LATER, LIMIT, STALLED
from symlik.solve.search import Search, Settings, descend, descend_to_edge
from symlik.solve.starts import Starter, read_start

_HOPELESS = 12.0  # an optimum that trails by this much on a sample is not followed further
_HEAVY = 5e6  # nanoseconds a pass, from which the last one is worth saving
_START_SAMPLE = 128


class Attempt(NamedTuple):
    start: np.ndarray
    settings: Settings
    reached: np.ndarray | None = None  # its optimum on a smaller sample


def maximise(likelihood: Likelihood, start: Mapping[str, float]) -> Estimate:
    """Fit. Raises NotFinite for bad values in the rows, and FitError if there is no maximum to report."""
    model = likelihood.model
    shortcut = summarised.applies(likelihood)
    tally = _tally(likelihood, shortcut)
    condition(likelihood)
    base, given = read_start(likelihood, start)
    settings = Settings.of(model, likelihood.basis.units, likelihood.basis.aliased.astype(np.int64))
    if shortcut:
        objective = summarised.Summarised(likelihood, tally)
        search = descend(objective, objective.start(), settings, tally.weight)
        if search.status == CONVERGED and objective.is_accurate(search.theta):
            return Estimate(likelihood, search, settings, tally)
        tally = _tally(likelihood, False)
    if likelihood.count * likelihood.local.row_cost > _HEAVY:
        settings = settings._replace(tolerance=1e-7)
    starter = Starter(likelihood, base, given)
    local = likelihood.local
    for sample in dict.fromkeys([local.thinned(max(_START_SAMPLE, 20_000 if _is_fenced(model) else 0)), local]):
        attempts = list(_attempts(model, starter.choose(sample, tally), settings))
        searches = _climb(likelihood, attempts, tally.weight)
        if any(search.status != INFEASIBLE for search in searches):
            break
    else:
        raise NotFinite(FitError(diagnose.no_start(model, bool(start))))
    best = diagnose.best_of(likelihood, searches)
    if not best.succeeded and diagnose.has_restricted_link(model):
        first = next(
            a.start
            for a in attempts
            if descend(likelihood, a.start, settings._replace(patience=0)).status != INFEASIBLE
        )
        search, barred = descend_to_edge(likelihood, first, settings)
        if search.succeeded:
            assert isinstance(barred, Likelihood)
            return diagnose.at_edge(Estimate(barred, search, settings, tally), likelihood)
    return diagnose.explained(Estimate(likelihood, best, settings, tally), attempts[0].start)


def _tally(likelihood: Likelihood, statistics: bool) -> Tally:
    tally = likelihood.tally(lambda model: (statistics and model.code.statistics) or model.code.constant)
    if tally.outside or not np.isfinite(tally.sums[-1]):
        raise NotFinite(DataError("The responses are too large for float64. Change their unit."))
    return tally


def _is_fenced(model: Model) -> bool:
    """Whether one row can make a point impossible."""
    return model.code.support is not None and not model.code.response.discrete


def successes_wanted(model: Model) -> int:
    """How much agreement to seek among starts, counting 2 for an interior optimum and 1 for a limit."""
    free = sum(bool(predictor.names) for predictor in model.predictors)
    if any(predictor.curve for predictor in model.predictors):
        return 6
    return 8 if free > 2 else 4 if free == 2 and _is_fenced(model) else free


def first_held(model: Model, settings: Settings) -> Settings:
    """In a regression, shapes wait until the rest has settled, or they would chase the unexplained trend."""
    parameters, held = model.code.parameters, settings.held.copy()
    if settings.scoring and sum(bool(predictor.names) for predictor in model.predictors) > 2:
        for a, (parameter, predictor) in enumerate(zip(parameters, model.predictors, strict=True)):
            if predictor.constant and a > 1 and not (parameter.location or parameter.power or parameter.log_power):
                held[model.dense_ranges[a].start] = LATER
    return settings._replace(held=held)


def _attempts(model: Model, starts: np.ndarray, settings: Settings) -> Iterator[Attempt]:
    if not settings.curved:
        settings = first_held(model, settings) if settings.scoring else settings
        yield from (Attempt(start, settings) for start in starts)
        return
    # A curve has one start, the user's, so vary the way out of it: which coefficients move first, and how far.
    whole, nonlinear = settings.held.copy(), settings.held.copy()
    for a, predictor in enumerate(model.predictors):
        for j, span in enumerate(model.curve_ranges(a) if predictor.curve else ()):
            whole[as_slice(span)] = LATER
            nonlinear[as_slice(span)] = FREE if predictor.curve and j in predictor.curve.linear else LATER
    for start in starts[:1]:
        for held, radius in ((nonlinear, 0.3), (whole, 0.1), (nonlinear, 0.01), (whole, 100.0), (whole, 1e-3)):
            yield Attempt(
                start,
                settings._replace(
                    held=held, first_radius=radius, linear=settings.linear if held is nonlinear else None
                ),
            )
    yield from (Attempt(start, settings._replace(held=whole, first_radius=0.1)) for start in starts[1:4])


def _run(stage: Likelihood, attempt: Attempt, weight: float, last: bool) -> Search:
    settings = attempt.settings if last else attempt.settings._replace(tolerance=1e-2)
    if attempt.reached is None:
        return descend(stage, attempt.start, settings, weight)
    warm = settings._replace(held=np.where(settings.held == HELD, HELD, FREE), first_radius=0, near=True)
    # A sample's optimum may leave rows beyond it outside the support.
    for retreat in (0, 0.02, 0.2, 0.6):
        search = descend(stage, attempt.reached + retreat * (attempt.start - attempt.reached), warm, weight)
        if search.status != INFEASIBLE:
            break
    return search if search.succeeded else _run(stage, attempt._replace(reached=None), weight, last)


def _climb(likelihood: Likelihood, attempts: list[Attempt], weight: float) -> list[Search]:
    """The searches on all the rows."""
    leading: list[Attempt] = []
    for stage in likelihood.stages():
        last, runs, credit = stage is likelihood, [], 0
        wanted = 1 if leading else successes_wanted(likelihood.model)
        spare = [
            attempt
            for attempt in attempts
            if not any(attempt.settings is a.settings and attempt.start is a.start for a in leading)
        ]
        for place, attempt in enumerate(leading + spare[: 3 if leading else None]):
            if place >= len(leading) and credit >= wanted:
                break
            search = _run(stage, attempt, weight * stage.count / likelihood.count, last)
            credit += 2 if search.status == CONVERGED else search.status in (LIMIT, FLAT)
            runs.append((search, attempt))
        if last:
            return [search for search, _ in runs]
        leading = _survivors(runs, weight / likelihood.count) or attempts[:1]
    return []


def _survivors(runs: list[tuple[Search, Attempt]], mean_weight: float) -> list[Attempt]:
    """One attempt for each distinct optimum that might win. Only an interior one is a safe place to go on from."""
    kept: list[Attempt] = []
    values: list[float] = []
    ended = [run for run in runs if run[0].succeeded] or [
        run for run in runs if run[0].status in (FLAT, STALLED, EXHAUSTED)
    ][:1]
    for search, attempt in sorted(ended, key=lambda run: run[0].value):
        value = search.value / mean_weight
        if not values or values[-1] + 1e-3 < value < values[0] + _HOPELESS:
            values.append(value)
            kept.append(attempt._replace(reached=search.theta) if search.status == CONVERGED else attempt)
    return kept
