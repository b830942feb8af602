"""From a likelihood to its maximum: several starts on a small sample, then the survivors on ever more rows."""

import itertools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from symlik.errors import DataError, FitError
from symlik.model.conditioning import NotFinite, condition
from symlik.model.likelihood import Likelihood, Tally
from symlik.model.structure import Model, as_slice
from symlik.solve import diagnose, ridges, scatter, summarised
from symlik.solve.estimate import Estimate
from symlik.solve.newton import (
    CONVERGED,
    EXHAUSTED,
    FLAT,
    FREE,
    HELD,
    INFEASIBLE,
    LATER,
    LIMIT,
    ROUGH,
    STALLED,
    UNBOUNDED,
)
from symlik.solve.search import Search, Settings, descend, descend_to_edge
from symlik.solve.starts import Starter, read_start

_HOPELESS = 12.0  # an optimum that trails by this much on a sample is not followed further
_HEAVY = 5e6  # nanoseconds a pass, from which the last one is worth saving
_START_SAMPLE = 128
_SAME = 1e-6  # nlls this close belong to one optimum
_SINGULAR = 1e-7  # a pivot that the design alone cannot explain, once it is conditioned
_AMPLE = 2000  # rows, from which a limit needs no more confirming than any optimum
_EASY = 30  # passes within which a curve shows no sign of trouble


class Attempt(NamedTuple):
    start: np.ndarray
    settings: Settings
    reached: np.ndarray | None = None  # its optimum on a smaller sample


Run = tuple[Search, Attempt]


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
    if start and not settings.curved and not any(search.status == CONVERGED for search in searches):
        # The user's start may lie on a plateau, or on the way to a spike.
        automatic = Starter(likelihood, np.zeros(model.p), {}).choose(sample, tally)
        searches += _climb(likelihood, list(_attempts(model, automatic, settings)), tally.weight)
    best = min(searches, key=_rank) if len(searches) > 1 else searches[0]
    if best.status in (CONVERGED, FLAT) and best.state["pivot"] < _SINGULAR and not settings.curved:
        searches += scatter.across(likelihood, best, settings, tally.weight)
    if diagnose.may_be_at_edge(likelihood, best):
        first = next(search.start for search in searches if search.status != INFEASIBLE)
        search, barred = descend_to_edge(likelihood, first, settings)
        if search.succeeded:
            assert isinstance(barred, Likelihood)
            return diagnose.at_edge(Estimate(barred, search, settings, tally), likelihood, first)
    if len(searches) > 1 or best.status != CONVERGED or best.state["iterations"] > 50:
        best = _best_of(likelihood, searches, settings, tally.weight)
    return diagnose.explained(Estimate(likelihood, best, settings, tally), best.start)


def _rank(search: Search) -> float:
    """The nll; between ends that are the same but for rounding, the plainer one wins."""
    return search.value + {CONVERGED: 0.0, LIMIT: _SAME / 10, FLAT: _SAME}.get(search.status, 1e-3)


def _best_of(likelihood: Likelihood, searches: list[Search], settings: Settings, weight: float) -> Search:
    """The best optimum. A spike, where the likelihood is unbounded, gives way to any; a merely failed search does not."""
    for search in searches:
        diagnose.doubt(likelihood.model, search)
    ordered, walked = sorted(searches, key=_rank), []
    sound: list[Search] = []
    for place, search in enumerate(ordered):
        # A search that gave up on a ridge may be a little short of its top.
        if sound and (search.succeeded or search.value > min(map(_rank, sound)) + 0.5):
            continue
        if search.status == CONVERGED:
            sound.append(search)
        elif not diagnose.is_spike(likelihood, search, settled=False):
            if search.status != LIMIT and len(walked) < 4 and all(abs(search.value - value) > 1e-2 for value in walked):
                walked.append(search.value)
                ordered[place] = search = ridges.followed(likelihood, search, settings, weight)
                diagnose.doubt(likelihood.model, search)
            elif search.status != LIMIT:
                continue
            if not diagnose.is_spike(likelihood, search):
                sound.append(search)
    best = min(sound, key=_rank, default=ordered[0])
    return ordered[0] if ordered[0].status == UNBOUNDED and diagnose.is_exact(likelihood, ordered[0], best) else best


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
    settings = attempt.settings if last else attempt.settings._replace(tolerance=ROUGH)
    if attempt.reached is None:
        return descend(stage, attempt.start, settings, weight)
    warm = settings._replace(held=np.where(settings.held == HELD, HELD, FREE), first_radius=0, near=True)
    # A sample's optimum may leave rows beyond it outside the support.
    for retreat in (0, 0.02, 0.2, 0.6):
        search = descend(stage, attempt.reached + retreat * (attempt.start - attempt.reached), warm, weight)
        if search.status != INFEASIBLE:
            break
    search.start = attempt.start
    return search if search.succeeded else _run(stage, attempt._replace(reached=None), weight, last)


def _credit(search: Search) -> int:
    return 2 if search.status == CONVERGED else search.status in (LIMIT, FLAT)


def _explore(stage: Likelihood, attempts: list[Attempt], weight: float, last: bool) -> list[Run]:
    """Try the starts until enough have succeeded, and more widely if there is reason to doubt the best of them."""
    runs: list[Run] = []
    wanted, credit = successes_wanted(stage.model), 0
    for attempt in attempts:
        if credit >= wanted:
            break
        search = _run(stage, attempt, weight, last)
        runs.append((search, attempt))
        credit += 2 if search.status == LIMIT and stage.count > _AMPLE else _credit(search)
        easy = attempt.settings.curved and len(runs) == 1 and search.status == CONVERGED
        if easy and search.state["passes"] <= _EASY and not scatter.misfits(stage.local, search.theta):
            return runs
    searches = [search for search, _ in runs]
    if runs and attempts[0].settings.curved:
        first, best = attempts[0], min(searches, key=_rank)
        if better := scatter.better_curve(stage, first.start, best, first.settings, weight):
            attempt = Attempt(better.start, first.settings, better.theta.copy())
            runs.append((_run(stage, attempt, weight, last), attempt))
    elif len(attempts) > 1 and scatter.may_have_rivals(stage.local, searches):
        plain = attempts[0].settings._replace(held=stage.basis.aliased.astype(np.int64), patience=100)
        starts = scatter.around(stage, [attempt.start for attempt in attempts], searches, plain.units)
        further = attempts[len(runs) :] + [Attempt(start, plain) for start in starts]
        runs += [(_run(stage, attempt, weight, last), attempt) for attempt in further]
    return runs


def _climb(likelihood: Likelihood, attempts: list[Attempt], weight: float) -> list[Search]:
    """The searches on all the rows."""
    runs: list[Run] = []
    for place, stage in enumerate(likelihood.stages()):
        last, share = stage is likelihood, weight * stage.count / likelihood.count
        if place == 0:
            runs = _explore(stage, attempts, share, last)
            continue
        leading = _survivors(runs, weight / likelihood.count) or attempts[:1]
        runs = [(_run(stage, attempt, share, last), attempt) for attempt in leading]
        spare = (
            each for each in attempts if not any(each.settings is a.settings and each.start is a.start for a in leading)
        )
        for attempt in itertools.islice(spare, 3):
            if any(_credit(search) for search, _ in runs):
                break
            runs.append((_run(stage, attempt, share, last), attempt))
    return [search for search, _ in runs]


def _survivors(runs: list[Run], mean_weight: float) -> list[Attempt]:
    """One attempt for each distinct optimum that might win."""
    kept: list[Attempt] = []
    values: list[float] = []
    ended = [run for run in runs if run[0].succeeded] or [
        run for run in runs if run[0].status in (FLAT, STALLED, EXHAUSTED)
    ][:1]
    for search, attempt in sorted(ended, key=lambda run: run[0].value):
        value = search.value / mean_weight
        if not values or values[-1] + 1e-3 < value < values[0] + _HOPELESS:
            values.append(value)
            # A limit is no place to go on from: a rare level may just have no events in the sample.
            reached = np.where(search.drift != 0, attempt.start, search.theta) if search.succeeded else attempt.reached
            kept.append(attempt._replace(reached=reached))
    return kept
