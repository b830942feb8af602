"""Compiled: fit after fit, each by the starts, sweep and Newton step of a single fit."""

import math
from typing import Any

from symlik.model.passes import TALLY, TALLY_BYTES
from symlik.model.plan import COLUMN, JOB, MODEL
from symlik.numerics.arrow import place
from symlik.numerics.jit import Routine, inlined
from symlik.numerics.kernel import BLOCK
from symlik.numerics.lanes import clear, copy
from symlik.numerics.memory import call, doubles, int64s, layout, record
from symlik.solve.candidates import STARTER
from symlik.solve.climbing import SAME
from symlik.solve.newton import CONVERGED, FLAT, INFEASIBLE, LIMIT, UNBOUNDED
from symlik.solve.scatter import SPARSE
from symlik.solve.step import SEARCH, SLOW

_SEARCH_FIELDS = len(SEARCH)
_TEACHERS = 8  # fits that are searched in full before their neighbours profit from them

# `edges` has each fit's first row, and then the end; without it, each fit has the job's rows of its own response.
LOOP = layout(
    """
    job edges most_rows sample_rows sparse_rows incomplete typical found starter attempts attempt_count wanted
    learning learned guess offsets exported export_count curved
    tally choose minimise advance sweep export inverse_root
    outcomes theta drift roots leading terms width
    """
)
# One way to search: its SEARCH record, that record and its `held` as they are before a fit, and which start it takes.
ATTEMPT = layout("search blank held start")
# A status of 0 means that the fit was not made. `discord` is the range of the maxima that were found.
OUTCOME = layout("status iterations exported", "loglik pivot nobs discord")


@inlined
def _summarise_typical(loop: Any, job: Any, found: Any) -> None:
    """Starts go by the stand-ins of censored responses."""
    column = record(loop.typical, COLUMN, 0)
    total, found.smallest, found.largest = 0.0, math.inf, -math.inf
    for row in range(job.first, job.last):
        value = doubles(column.values + job.fit * column.fit_stride + row * column.stride)[0]
        total, found.smallest, found.largest = total + value, min(found.smallest, value), max(found.largest, value)
    found.total = total / (job.last - job.first) * found.weight


@inlined(forceinline=False)
def _try(address: int, index: int, start: int, passes: int) -> int:
    """Make one attempt, and give its search's address."""
    loop = record(address, LOOP, 0)
    attempt = record(loop.attempts, ATTEMPT, index)
    copy(attempt.blank, attempt.search, _SEARCH_FIELDS)
    search = record(attempt.search, SEARCH, 0)
    search.rows = record(loop.found, TALLY, 0).weight
    copy(attempt.held, search.held, search.p)
    copy(start, search.trial, search.p)
    call(loop.minimise, (attempt.search, loop.advance, loop.sweep, loop.job, passes))
    return attempt.search


@inlined
def _follow_neighbours(address: int, loop: Any, p: int) -> int:
    """Search from the fit's plainest start, moved as far as the earlier fits ended from theirs. Gives it, or 0."""
    starts = record(loop.starter, STARTER, 0).starts
    call(loop.choose, (loop.starter, loop.job, loop.found, 0))
    copy(starts, loop.guess, p)
    if loop.learned < _TEACHERS:
        return 0
    for j in range(p):
        doubles(starts)[j] += doubles(loop.offsets)[j]
    found = _try(address, 0, starts, SLOW)
    return found if record(found, SEARCH, 0).status == CONVERGED else 0


@inlined
def _learn(loop: Any, search: Any) -> None:
    loop.learned += 1
    offsets, share = doubles(loop.offsets), 1 / min(loop.learned, 30)
    for j in range(search.p):
        offsets[j] += share * (doubles(search.trial)[j] - doubles(loop.guess)[j] - offsets[j])


@inlined
def _search(address: int, loop: Any, job: Any, p: int, outcome: Any) -> int:
    """Try the starts until enough of them have succeeded. Gives the best search's address, or 0."""
    starter, rows = record(loop.starter, STARTER, 0), job.last - job.first
    if rows >= 2 * loop.sample_rows:
        job.piece, job.gap = 16, (16 * rows // loop.sample_rows) | 1
    call(loop.choose, (loop.starter, loop.job, loop.found, 1))
    job.piece = job.gap = BLOCK
    best, least, low, high, credit = 0, math.inf, math.inf, -math.inf, 0
    for index in range(loop.attempt_count):
        start = record(loop.attempts, ATTEMPT, index).start
        if (credit >= loop.wanted and rows >= loop.sparse_rows) or start >= starter.count:
            break
        found = _try(address, index, starter.starts + 8 * p * start, 2**40)
        search = record(found, SEARCH, 0)
        status, value = search.status, doubles(search.sums)[0] - search.predicted
        credit += 2 if status == CONVERGED else status in (LIMIT, FLAT)
        if status == CONVERGED:
            low, high = min(low, value), max(high, value)
        value += 0.0 if status == CONVERGED else SAME / 10 if status == LIMIT else SAME
        if status not in (UNBOUNDED, INFEASIBLE) and value < least:
            best, least = found, value
    outcome.discord = high - low
    return best


@inlined
def _report(loop: Any, index: int, search: Any) -> None:
    """Write the estimates, and the inverse of their information as `Estimate.root` gives it."""
    p, d = search.p, search.d
    copy(search.trial, loop.theta + 8 * p * index, p)
    copy(search.drift, loop.drift + 8 * p * index, p if search.status == LIMIT else 0)
    root = loop.roots + 8 * (p - d) * p * index
    call(loop.inverse_root, (search.factor, p, d, root))
    for j in range(p):
        resting = int64s(search.resting)[j] != 0
        if j < d:
            doubles(loop.leading)[d * index + j] = 0.0 if resting else doubles(search.factor)[place(j, j, p, d)] ** -2
        for i in range(p - d if resting else 0):
            doubles(root)[i * p + j] = 0.0


@Routine
def run(address: int, first: int, last: int) -> None:
    """Make the fits from `first` up to `last`, writing the results from the start of the outputs."""
    loop = record(address, LOOP, 0)
    job, found = record(loop.job, JOB, 0), record(loop.found, TALLY, 0)
    p, done = record(job.model, MODEL, 0).p, 0
    loop.learned = 0
    clear(loop.offsets, p)
    for fit in range(first, last):
        if loop.edges:
            job.first, job.last = int64s(loop.edges)[fit], int64s(loop.edges)[fit + 1]
        else:
            job.fit = fit
        rows, outcome = job.last - job.first, record(loop.outcomes, OUTCOME, fit - first)
        done += rows
        if not 0 < rows <= loop.most_rows:
            continue
        call(loop.tally, (loop.job, loop.found))
        constant = doubles(loop.found + TALLY_BYTES)[0]
        if (found.outside and not loop.incomplete) or not (abs(constant) < math.inf and found.weight > 0):
            continue
        if loop.typical:
            _summarise_typical(loop, job, found)
        best = _follow_neighbours(address, loop, p) if loop.learning else 0
        best = best or _search(address, loop, job, p, outcome)
        if not best:
            continue
        search = record(best, SEARCH, 0)
        outcome.status, outcome.iterations = search.status, search.iterations
        outcome.loglik = search.predicted - doubles(search.sums)[0] - constant
        outcome.pivot, outcome.nobs = search.pivot, found.weight
        _report(loop, fit - first, search)
        plain = search.status == CONVERGED and search.passes <= SLOW
        if loop.learning and plain:
            _learn(loop, search)
        if loop.export_count and (loop.curved or not plain or rows < SPARSE * p):
            out, outcome.exported = loop.terms + 8 * (done - rows), True
            call(loop.export, (loop.job, search.trial, 1, loop.exported, loop.export_count, out, loop.width))
