"""From a likelihood to its maximum: which searches to make, and which of their ends is the answer."""

from collections.abc import Iterator, Mapping

import numpy as np

from symlik.errors import DataError, FitError
from symlik.model.conditioning import NotFinite, condition
from symlik.model.likelihood import Likelihood, Tally
from symlik.model.structure import Model, as_slice
from symlik.solve import diagnose, ridges, scatter, summarised
from symlik.solve.climbing import Attempt, climb, rank
from symlik.solve.estimate import Estimate
from symlik.solve.newton import CONVERGED, FLAT, FREE, HELD, INFEASIBLE, LATER, LIMIT, UNBOUNDED
from symlik.solve.search import Search, Settings, descend, descend_to_edge
from symlik.solve.starts import Starter, read_start

_HEAVY = 5e6  # nanoseconds a pass, from which the last one is worth saving
_START_SAMPLE = 128
_FENCED_SAMPLE = 20_000  # where one row can make a start impossible
_SINGULAR = 1e-7  # a pivot that the design alone cannot explain, once it is conditioned


def maximise(likelihood: Likelihood, start: Mapping[str, float]) -> Estimate:
    """Fit. Raises NotFinite for bad values in the rows, and FitError if there is no maximum to report."""
    model = likelihood.model
    shortcut = model.p > 0 and summarised.applies(likelihood)
    tally = _tally(likelihood, shortcut)
    condition(likelihood)
    base, given = read_start(likelihood, start)
    settings = Settings.of(model, likelihood.basis.units, likelihood.basis.aliased.astype(np.int64))
    if model.p == 0:
        return _without_coefficients(likelihood, settings, tally)
    if shortcut:
        objective = summarised.Summarised(likelihood, tally)
        search = descend(objective, objective.start(), settings, tally.weight)
        if search.status == CONVERGED and objective.is_accurate(search.theta):
            return Estimate(likelihood, search, settings, tally)
        tally = _tally(likelihood, False)
    if likelihood.count * likelihood.local.row_cost > _HEAVY:
        settings = settings._replace(tolerance=1e-7, closeness=2e-5)
    searches = _searches(likelihood, base, given, settings, tally)
    if not searches:
        raise NotFinite(FitError(diagnose.no_start(model, bool(start))))
    ordinary = searches[0].start
    if start and not settings.curved and not any(search.status == CONVERGED for search in searches):
        # The user's start may lie on a plateau, or on the way to a spike.
        automatic = _searches(likelihood, np.zeros(model.p), {}, settings, tally)
        searches, ordinary = searches + automatic, automatic[0].start if automatic else ordinary
    best = min(searches, key=rank) if len(searches) > 1 else searches[0]
    plain = len(searches) == 1 or all(search.succeeded for search in searches)
    if best.state["pivot"] < _SINGULAR and best.status in (CONVERGED, FLAT) and not settings.curved:
        searches, plain = searches + scatter.across(likelihood, best, settings, tally.weight), False
    if diagnose.may_be_at_edge(likelihood, best):
        first = next(search.start for search in searches if search.status != INFEASIBLE)
        search, barred = descend_to_edge(likelihood, first, settings)
        if search.succeeded:
            assert isinstance(barred, Likelihood)
            return diagnose.at_edge(Estimate(barred, search, settings, tally), likelihood, search.start)
    if best.status != CONVERGED or best.state["iterations"] > 50 or not plain:
        best = _best_of(likelihood, searches, ordinary, settings, tally.weight)
    return diagnose.explained(Estimate(likelihood, best, settings, tally), best.start)


def _without_coefficients(likelihood: Likelihood, settings: Settings, tally: Tally) -> Estimate:
    """The likelihood of a model in which everything is known, such as the null of a test."""
    search = descend(likelihood, np.zeros(0), settings, tally.weight)
    if search.status == INFEASIBLE:
        raise NotFinite(FitError("The likelihood is zero at the known values: some row lies outside the support."))
    return Estimate(likelihood, search, settings, tally)


def _searches(
    likelihood: Likelihood, base: np.ndarray, given: Mapping[int, float | None], settings: Settings, tally: Tally
) -> list[Search]:
    """The searches from starts that are built on `base`; none if the likelihood is zero at them all."""
    model, local, starter = likelihood.model, likelihood.local, Starter(likelihood, base, given)
    for sample in dict.fromkeys([local.thinned(start_sample(model)), local]):
        starts = starter.choose(sample, tally)
        if settings.curved and not len(starts):
            others = (Starter(likelihood, point, given) for point in scatter.retreats(local, base, settings))
            few = local.thinned(_FENCED_SAMPLE)
            starts = next((found for other in others if len(found := other.choose(few, tally))), starts)
        searches = climb(
            likelihood, list(attempts_from(model, starts, settings)), successes_wanted(model), tally.weight
        )
        if any(search.status != INFEASIBLE for search in searches):
            return searches
    return []


def _best_of(
    likelihood: Likelihood, searches: list[Search], ordinary: np.ndarray, settings: Settings, weight: float
) -> Search:
    """The best optimum. A spike of unbounded likelihood gives way to any; a merely failed search does not."""
    for search in searches:
        diagnose.doubt(likelihood.model, search)
    interior = min((search.value for search in searches if search.status == CONVERGED), default=np.inf)
    if interior < np.inf:
        searches = [
            each
            for each in searches
            if each.status == CONVERGED or each.value > interior or not diagnose.is_chance(likelihood, each, interior)
        ]
    ordered = sorted(searches, key=rank)
    walked: list[float] = []
    sound: list[Search] = []
    for place, search in enumerate(ordered):
        # A search that gave up on a ridge may be a little short of its top.
        if sound and (search.succeeded or search.value > min(map(rank, sound)) + 0.5):
            continue
        if search.status != CONVERGED:
            repeat = len(walked) == 4 or any(abs(search.value - value) < 1e-2 for value in walked)
            if (repeat and search.status != LIMIT) or diagnose.is_spike(likelihood, search, settled=False):
                continue
            if search.status != LIMIT or ridges.is_joint(likelihood.model, search, settings):
                walked.append(search.value)
                ordered[place] = search = ridges.followed(likelihood, search, settings, weight)
                diagnose.doubt(likelihood.model, search)
                if search.status != CONVERGED and diagnose.is_spike(likelihood, search):
                    continue
        if search.status == CONVERGED and not settings.curved and diagnose.is_mirage(likelihood, search):
            search.status = FLAT
        else:
            sound.append(search)
    best = min(sound, key=rank, default=ordered[0])
    if best.value < ordered[0].value + 1e-2:
        return best
    if ordered[0].status == UNBOUNDED and diagnose.is_exact(likelihood, ordered[0], best):
        return ordered[0]
    # But not to a freak: a maximum that does worse than the fit with the shapes left at their `ordinary` start.
    held = settings.held.copy()
    held[scatter.shapes(likelihood.model, 2)] = HELD
    plain = descend(likelihood, ordinary, settings._replace(held=held), weight)
    return ordered[0] if plain.status == CONVERGED and plain.value < best.value - 1e-2 else best


def _tally(likelihood: Likelihood, statistics: bool) -> Tally:
    tally = likelihood.tally(lambda model: (statistics and model.code.statistics) or model.code.constant)
    if tally.outside or not np.isfinite(tally.sums[-1]):
        raise NotFinite(DataError("The responses are too large for float64. Change their unit."))
    return tally


def is_fenced(model: Model) -> bool:
    """Whether one row can make a point impossible."""
    return model.code.support is not None and not model.code.response.discrete


def start_sample(model: Model) -> int:
    """On how many rows the candidates for a start are compared."""
    return _FENCED_SAMPLE if is_fenced(model) else _START_SAMPLE


def successes_wanted(model: Model) -> int:
    """How much agreement to seek among starts, counting 2 for an interior optimum and 1 for a limit."""
    free = sum(bool(predictor.names) for predictor in model.predictors)
    if any(predictor.curve for predictor in model.predictors):
        return 6
    # A shape may have to make up for a spread that is fixed, and can often do so in more ways than one.
    shaped = free > 1 and any(predictor.names for predictor in model.predictors[2:])
    return 8 if shaped else 4 if free == 2 and is_fenced(model) else free


def first_held(model: Model, settings: Settings) -> Settings:
    """In a regression, shapes wait until the rest has settled, or they would chase the unexplained trend."""
    held = settings.held.copy()
    if settings.scoring and sum(bool(predictor.names) for predictor in model.predictors) > 2:
        held[scatter.shapes(model, 2)] = LATER
    return settings._replace(held=held)


def attempts_from(model: Model, starts: np.ndarray, settings: Settings) -> Iterator[Attempt]:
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
            linear = settings.linear if held is nonlinear else None
            yield Attempt(start, settings._replace(held=held, first_radius=radius, linear=linear))
    yield from (Attempt(start, settings._replace(held=whole, first_radius=0.1, linear=None)) for start in starts[1:4])
