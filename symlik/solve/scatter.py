"""A wider search, for when there is a sign that the usual starts have missed the best of several maxima."""

from collections.abc import Iterator

import numpy as np

from symlik.model.likelihood import Likelihood
from symlik.model.structure import Model, as_slice
from symlik.model.sweep import Sweep
from symlik.solve.newton import CONVERGED, FREE, HELD, INFEASIBLE, UNBOUNDED
from symlik.solve.search import Search, Settings, descend
from symlik.solve.step import SLOW

_DRAWS = 32  # starts in a round
_ROUNDS = 12
_WORK = 1e7  # nanoseconds that one pass from each start of a round may take
SPARSE = 15  # rows for each coefficient, below which chance alone makes extra maxima
_DECISIVE = 2.0  # the gain in log-likelihood that outweighs the maximum nearest to the user's own start


def misfits(sample: Sweep, theta: np.ndarray) -> bool:
    """Whether a curve leaves a pattern, of a size that matters: along a column, neighbours pull it the same way."""
    terms, rows = sample.terms(theta), slice(None) if sample.count == sample.n else _visited(sample)
    predictors = sample.model.predictors
    for a, predictor in enumerate(predictors):
        for column in columns_of(sample, a) if predictor.curve else ():
            pull = terms[1 + a][column[rows].argsort()]
            signs = np.sign(pull)  # a few large residuals would hide the rest
            pattern = max(_autocorrelation(pull), _autocorrelation(signs - signs.mean()))
            if predictor.curve and pattern > min(0.15, 2.5 / sample.count**0.5):  # by chance it is about 1/sqrt(n)
                bend = abs(terms[sample.model.bend(a)]).mean()
                signal = sample.count * bend**2 * sample.predictors(theta)[a].var()
                # Real data seldom fit perfectly; but the more terms, the smaller the one that may be astray.
                nonlinear = len(predictor.curve.parameters) - len(predictor.curve.linear)
                if pattern * (pull @ pull) >= signal * 0.1 ** (1 + nonlinear):
                    return True
    return False


def _autocorrelation(values: np.ndarray) -> float:
    squares = values @ values
    return values[1:] @ values[:-1] / squares if squares else 1.0


def _visited(sample: Sweep) -> np.ndarray:
    return np.add.outer(np.arange(0, sample.n, sample.gap), np.arange(sample.piece)).ravel()[: sample.count]


def columns_of(sample: Sweep, a: int) -> list[np.ndarray]:
    values = (sample.rows[column.values] for column in sample.model.predictors[a].columns if column.values)
    return [column for column in values if column.ndim]


def always_has_rivals(model: Model) -> bool:
    """Whether it is a mixture, or has a trend in an angle."""
    leading = model.code.parameters[0]
    return leading.part != (0, 1) or bool(leading.period and model.predictors[0].linear)


def may_have_rivals(sample: Sweep, searches: list[Search]) -> bool:
    """Whether the starts led to different ends, or few rows or a slow search meet a likelihood that is not concave."""
    model, first = sample.model, searches[0]
    if always_has_rivals(model):
        return True
    if len(searches) > 1 and any(abs(search.value - first.value) > 1e-2 for search in searches[1:]):
        return model.p > 2
    sparse = sample.count < SPARSE * model.p
    if not (sparse or first.state["passes"] > SLOW) or first.status == INFEASIBLE:
        return False
    free = [a for a, predictor in enumerate(model.predictors) if predictor.names]
    if len(free) != 2:
        return sparse and len(free) > 2 and (model.p > 3 or sample.count <= 20)
    bends = [model.bend(a) for a in free if model.predictors[a].linear]
    if first.status != CONVERGED:
        return sparse and bool(bends)
    return bool(bends) and bool(sample.terms(first.theta)[bends].min() < 0)


def is_fluke(sample: Sweep, found: Search, usual: Search) -> bool:
    """Whether a maximum owes its height to a far narrower peak, on no more rows than there are coefficients."""
    bends = [sample.model.bend(a) for a in range(len(sample.model.predictors))]
    narrow, wide = (abs(sample.terms(search.theta)[bends]) for search in (found, usual))
    sharper = narrow.sum(axis=1) > 100 * wide.sum(axis=1)
    return bool((narrow[sharper].sum(axis=1) ** 2 < sample.p * (narrow[sharper] ** 2).sum(axis=1)).any())


def _count(stage: Likelihood) -> int:
    return min(_DRAWS, max(4, int(_WORK / (stage.count * stage.local.row_cost + stage.p * (stage.p - stage.d) ** 2))))


def around(stage: Likelihood, starts: list[np.ndarray], searches: list[Search], units: np.ndarray) -> list[np.ndarray]:
    """Starts scattered about the usual ones and their maxima, by about as much as one row's information allows."""
    peaks = sorted((search for search in searches if search.status == CONVERGED), key=lambda search: search.value)
    first = descend(stage, starts[0], Settings(units, np.zeros(stage.p, dtype=np.int64), patience=0))
    if first.status == INFEASIBLE:
        return []
    reach = stage.count**0.5 / (peaks[0] if peaks else first).scale
    reach = np.where(units > 0, np.minimum(reach, 1.5 * units), reach) * ~stage.basis.aliased
    centres, rng = [*(peak.theta for peak in peaks[:1] * 2 + peaks[-1:]), *starts[:3]], np.random.default_rng(0)
    count = _count(stage) * (3 if stage.count < SPARSE * stage.p and 3 < stage.p < 20 else 1)
    moves = rng.normal(size=(count, stage.p)) * rng.choice([0.3, 0.6, 1.2], size=(count, 1))
    return [centres[draw % len(centres)] + reach * move for draw, move in enumerate(moves)]


def shapes(model: Model, first: int = 0) -> list[int]:
    """Where the constants that are free of the response's units are stored, from this parameter on."""
    parts = list(zip(model.dense_ranges, model.predictors, model.code.parameters, strict=True))[first:]
    return [span.start for span, each, of in parts if each.constant and not (of.location or of.power or of.log_power)]


def across(likelihood: Likelihood, search: Search, settings: Settings, rows: float) -> list[Search]:
    """Searches from either side of a point where the information is nearly singular.

    Newton's method creeps up to an inflection as if it were a maximum, as at the skew normal's alpha = 0.
    """
    found = []
    for j in shapes(likelihood.model):
        held = settings.held.copy()
        held[j] = HELD
        for move in (-0.3, 0.3):
            start = search.theta.copy()
            start[j] += move
            aside = descend(likelihood, start, settings._replace(held=held), rows)
            if aside.status == CONVERGED:
                found.append(descend(likelihood, aside.theta, settings, rows))
                found[-1].start = search.start
    return found


def better_curve(stage: Likelihood, start: np.ndarray, best: Search, settings: Settings, rows: float) -> Search | None:
    """A search that does clearly better than `best`, from other values of the curves' nonlinear coefficients."""
    rng, brief, found = np.random.default_rng(0), settings._replace(patience=25, tolerance=1e-2), []
    leader, quiet = best, 0
    # Every other round has the linear coefficients and the spread fitted, in case their starts are far off.
    sized = descend(stage, start, settings._replace(held=np.where(settings.held == FREE, FREE, HELD)), rows).theta
    for base in [start, sized] * (_ROUNDS // 2):
        centre = start if leader.status == INFEASIBLE else leader.theta
        runs = [descend(stage, point, brief, rows) for point in _curve_starts(stage, base, centre, rng)]
        fresh = runs[2::2]
        runs.sort(key=lambda search: search.value)
        near = settings._replace(held=stage.basis.aliased.astype(np.int64))
        for search in runs[:3]:
            if search.status != INFEASIBLE:
                found.append(descend(stage, search.theta, near._replace(patience=300), rows))
                found[-1].start = search.start
        found += [search for search in runs[3:] if search.status == CONVERGED]
        before, leader = leader.value, min([leader, *found], key=lambda search: search.value)
        quiet = 0 if leader.value < before - 1e-2 else quiet + 1
        returned = sum(abs(search.value - leader.value) < 1e-2 for search in fresh)
        # A pattern may be the model's own fault, which is likely if wholly new starts keep leading to the same place.
        doubted = not leader.succeeded or misfits(stage.local, leader.theta)
        if leader.status == UNBOUNDED or quiet >= (1 if not doubted else 2 if 3 * returned >= len(fresh) else 5):
            break
    if not leader.value < best.value - (_DECISIVE if best.status == CONVERGED else 1e-4):
        return None
    # Terms can often swap places and signs cancel. Of such twins, take the one that is most like the start.
    twins = [search for search in found if search.status == CONVERGED and search.value < leader.value + 1e-3]
    return min(twins, key=lambda search: _unlikeness(search.theta, start), default=leader)


def retreats(likelihood: Likelihood, start: np.ndarray, settings: Settings) -> Iterator[np.ndarray]:
    """Points to try when a curve is impossible at its start: it overflows, say, or gives a probability above 1."""
    linear = np.zeros(likelihood.p, dtype=bool) if settings.linear is None else settings.linear > 0
    rng = np.random.default_rng(0)
    for factor in (0.5, 0.1, 1e-3):
        yield np.where(linear, factor * start, start)
    for turn in range(_ROUNDS // 2):
        for point in _curve_starts(likelihood, start, start, rng):
            sizes = 10 ** rng.uniform(-2, 0, likelihood.p) * (
                np.where(start != 0, start, 1.0) if turn % 2 == 0 else 1.0
            )
            yield np.where(linear, sizes, point)


def _unlikeness(theta: np.ndarray, start: np.ndarray) -> tuple[int, int]:
    swaps = np.sign(np.diff(theta[start.argsort(kind="stable")])) < 0
    return int((theta * start < 0).sum()), int(swaps.sum())


def _curve_starts(
    stage: Likelihood, start: np.ndarray, centre: np.ndarray, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Every other one is new throughout; the rest change a coefficient or two of the best point so far."""
    model, sample, count = stage.model, stage.local, _count(stage)
    spans, values, pooled = [], [], start.copy()
    for a, predictor in enumerate(model.predictors):
        if curve := predictor.curve:
            columns = [column[:: max(1, sample.n // 1000)] for column in columns_of(sample, a)]
            own = [as_slice(span) for span in model.curve_ranges(a)]
            given = curve.inverse_link(*(start[span.start] for span in own))[: len(own)]
            drawn = curve.link(*(_plausible(float(value), columns, count, rng) for value in given))
            for j, span in enumerate(own):
                pooled[span] = np.median(centre[span])
                if j not in curve.linear:
                    spans.append(span)
                    values.append(drawn[j])
    yield pooled  # lets a group that went astray follow the others
    for draw in range(count - 1 if spans else 0):
        point = start.copy()
        changed = range(len(spans)) if draw % 2 else rng.integers(len(spans), size=rng.integers(1, 3))
        for j, span in enumerate(spans):
            if j in changed and np.isfinite(values[j][draw]):
                point[span] = values[j][draw]
            elif draw % 4 == 0:
                point[span] = centre[span]
        yield point


def _plausible(given: float, columns: list[np.ndarray], count: int, rng: np.random.Generator) -> np.ndarray:
    """Values that a coefficient might have: like its start, or a place, a width or a rate on a column's scale."""
    kinds = [(abs(given) or 1.0) * 10 ** rng.normal(0, spread, count) for spread in (0.3, 1.5)]
    sign = np.where(rng.random(count) < (0.15 if given else 0.5), -1.0, 1.0) * (np.sign(given) or 1.0)
    kinds, places = [kind * sign for kind in kinds] * max(len(columns), 1), []
    for column in columns:
        gaps = abs(rng.choice(column, count) - rng.choice(column, count)) * 10 ** rng.uniform(-1, 0.3, count)
        gaps[gaps == 0] = np.ptp(column) or 1.0
        kinds += [sign * gaps, sign / gaps]
        places += [rng.choice(column, count), rng.choice(column, count)]
    options = np.array(kinds + places)
    return options[rng.integers(len(options), size=count), np.arange(count)]
