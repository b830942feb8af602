"""From several starts to the ends of their searches: first on a small sample, then the survivors on ever more rows."""

import itertools
from typing import NamedTuple

import numpy as np

from symlik.model.likelihood import Likelihood
from symlik.solve import scatter, secant
from symlik.solve.newton import CONVERGED, EXHAUSTED, FLAT, FREE, HELD, INFEASIBLE, LIMIT, ROUGH, STALLED
from symlik.solve.search import Search, Settings, descend

_HOPELESS = 12.0  # an optimum that trails by this much on a sample is not followed further
SAME = 1e-6  # nlls this close belong to one optimum
_HANDICAPS = {CONVERGED: 0.0, LIMIT: SAME / 10, FLAT: SAME}
_AMPLE = 2000  # rows, from which a limit needs no more confirming than any optimum
_EASY = 30  # passes within which a curve shows no sign of trouble


class Attempt(NamedTuple):
    start: np.ndarray
    settings: Settings
    reached: np.ndarray | None = None  # its optimum on a smaller sample


Run = tuple[Search, Attempt]


def rank(search: Search) -> float:
    """The nll; between ends that are the same but for rounding, the plainer one wins."""
    return search.value + _HANDICAPS.get(search.status, 1e-3)


def _run(stage: Likelihood, attempt: Attempt, weight: float, last: bool) -> Search:
    settings = attempt.settings if last else attempt.settings._replace(tolerance=ROUGH, closeness=ROUGH)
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


def _by_gradients(stage: Likelihood, sample: Search, attempt: Attempt, weight: float) -> Search:
    near = secant.approach(stage, sample, attempt.settings, weight)
    search = _run(stage, attempt._replace(reached=near), weight, True)
    if search.status == CONVERGED and not search.state["iterations"] and not secant.is_typical(sample, search):
        return _run(stage, attempt._replace(reached=search.theta), weight, True)
    return search


def _credit(search: Search) -> int:
    return 2 if search.status == CONVERGED else search.status in (LIMIT, FLAT)


def _explore(stage: Likelihood, attempts: list[Attempt], wanted: int, weight: float, last: bool) -> list[Run]:
    """Try the starts until enough have succeeded, and more widely if there is reason to doubt the best of them."""
    runs: list[Run] = []
    credit = 0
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
        first, best = attempts[0], min(searches, key=rank)
        agreed = all(search.status == CONVERGED and search.value < best.value + 0.1 for search in searches)
        if agreed and not scatter.misfits(stage.local, best.theta):
            return runs
        if better := scatter.better_curve(stage, first.start, best, first.settings, weight):
            attempt = Attempt(better.start, first.settings, better.theta.copy())
            runs.append((_run(stage, attempt, weight, last), attempt))
    elif len(attempts) > 1 and scatter.may_have_rivals(stage.local, searches):
        plain = attempts[0].settings._replace(held=stage.basis.aliased.astype(np.int64), patience=100)
        starts = scatter.around(stage, [attempt.start for attempt in attempts], searches, plain.units)
        further = attempts[len(runs) :] + [Attempt(start, plain) for start in starts]
        usual = min((search for search in searches if search.status == CONVERGED), key=rank, default=None)
        for attempt in further:
            search = _run(stage, attempt, weight, last)
            if usual and abs(search.value - usual.value) < SAME:  # perhaps a mixture with its labels swapped
                continue
            if usual and search.status in (CONVERGED, FLAT) and search.value < usual.value - 1e-2:  # noqa: SIM102
                if search.status == FLAT or scatter.is_fluke(stage.local, search, usual):
                    continue
            runs.append((search, attempt))
    return runs


def climb(likelihood: Likelihood, attempts: list[Attempt], wanted: int, weight: float) -> list[Search]:
    """The searches on all the rows. `wanted` counts 2 for an interior optimum, and 1 for a limit."""
    runs: list[Run] = []
    for place, stage in enumerate(likelihood.stages()):
        last, share = stage is likelihood, weight * stage.count / likelihood.count
        if place == 0:
            runs = _explore(stage, attempts, wanted, share, last)
            continue
        leading = _survivors(runs, weight / likelihood.count) or attempts[:1]
        best = min((search for search, _ in runs), key=rank, default=None)
        if last and best and len(leading) == 1 and secant.pays(stage, best, leading[0].settings):
            runs = [(_by_gradients(stage, best, leading[0], weight), leading[0])]
        else:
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
