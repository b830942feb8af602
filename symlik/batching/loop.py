"""Compiled: fit after fit, each by the starts, sweep and Newton step of a single fit."""

import math
from typing import Any

from symlik.model.passes import TALLY, TALLY_BYTES
from symlik.model.plan import COLUMN, JOB
from symlik.numerics.arrow import place
from symlik.numerics.jit import Routine, inlined
from symlik.numerics.kernel import BLOCK
from symlik.numerics.lanes import copy
from symlik.numerics.memory import call, doubles, int64s, layout, record
from symlik.solve.candidates import STARTER
from symlik.solve.newton import CONVERGED, FLAT, INFEASIBLE, LIMIT, UNBOUNDED
from symlik.solve.step import SEARCH

_SEARCH_FIELDS = len(SEARCH)
_SAME = 1e-6  # nlls this close belong to one optimum

# `edges` has each fit's first row, and then the end; without it, each fit has the job's rows of its own response.
LOOP = layout(
    """
    job edges most_rows sample_rows incomplete typical found starter attempts attempt_count wanted
    tally choose minimise advance sweep inverse_root
    outcomes theta drift roots leading
    """
)
# One way to search: its SEARCH record, that record and its `held` as they are before a fit, and which start it takes.
ATTEMPT = layout("search blank held start")
# A status of 0 means that the fit was not made.
OUTCOME = layout("status iterations", "loglik pivot nobs")


@inlined
def _summarise_typical(loop: Any, job: Any, found: Any) -> None:
    """Starts go by the stand-ins of censored responses."""
    column = record(loop.typical, COLUMN, 0)
    total, found.smallest, found.largest = 0.0, math.inf, -math.inf
    for row in range(job.first, job.last):
        value = doubles(column.values + job.fit * column.fit_stride + row * column.stride)[0]
        total, found.smallest, found.largest = total + value, min(found.smallest, value), max(found.largest, value)
    found.total = total / (job.last - job.first) * found.weight


@inlined
def _search(loop: Any, weight: float) -> int:
    """Try the starts until enough of them have succeeded. Gives the best search's address, or 0."""
    starter = record(loop.starter, STARTER, 0)
    best, least, credit = 0, math.inf, 0
    for index in range(loop.attempt_count):
        attempt = record(loop.attempts, ATTEMPT, index)
        if credit >= loop.wanted or attempt.start >= starter.count:
            break
        copy(attempt.blank, attempt.search, _SEARCH_FIELDS)
        search = record(attempt.search, SEARCH, 0)
        search.rows = weight
        copy(attempt.held, search.held, search.p)
        copy(starter.starts + 8 * search.p * attempt.start, search.trial, search.p)
        call(loop.minimise, (attempt.search, loop.advance, loop.sweep, loop.job, 2**40))
        status = search.status
        credit += 2 if status == CONVERGED else status in (LIMIT, FLAT)
        value = doubles(search.sums)[0] - search.predicted
        value += 0.0 if status == CONVERGED else _SAME / 10 if status == LIMIT else _SAME
        if status not in (UNBOUNDED, INFEASIBLE) and value < least:
            best, least = attempt.search, value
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
    for fit in range(first, last):
        if loop.edges:
            job.first, job.last = int64s(loop.edges)[fit], int64s(loop.edges)[fit + 1]
        else:
            job.fit = fit
        rows = job.last - job.first
        if not 0 < rows <= loop.most_rows:
            continue
        call(loop.tally, (loop.job, loop.found))
        constant = doubles(loop.found + TALLY_BYTES)[0]
        if (found.outside and not loop.incomplete) or not (abs(constant) < math.inf and found.weight > 0):
            continue
        if loop.typical:
            _summarise_typical(loop, job, found)
        if rows >= 2 * loop.sample_rows:
            job.piece, job.gap = 16, (16 * rows // loop.sample_rows) | 1
        call(loop.choose, (loop.starter, loop.job, loop.found))
        job.piece = job.gap = BLOCK
        best = _search(loop, found.weight)
        if best:
            search, outcome = record(best, SEARCH, 0), record(loop.outcomes, OUTCOME, fit - first)
            outcome.status, outcome.iterations, outcome.pivot = search.status, search.iterations, search.pivot
            outcome.loglik, outcome.nobs = search.predicted - doubles(search.sums)[0] - constant, found.weight
            _report(loop, fit - first, search)
