"""Compiled: automatic starts, for a family that is known only by its domains and by how it follows y's units.

Each parameter gets a few candidate values from a summary of the responses. Combinations are tried on a sample of
rows, and for each candidate the best combination that holds it becomes a start, so that the starts differ in kind.
"""

import math
from typing import Any

from symlik.model.passes import TALLY
from symlik.model.plan import COLUMN, JOB, MODEL, PART, SPAN, VALUE
from symlik.numerics.jit import Routine, inlined
from symlik.numerics.kernel import ROW
from symlik.numerics.lanes import STEP, clear, copy, is_below, load, plus, splat, store
from symlik.numerics.memory import call, doubles, int64s, layout, record

SAMPLE = 48  # responses that are sorted for the summary; three vectors of any width divide it
TRIALS = 160  # combinations tried, at most
MOST = 8  # starts given, at most

# Kinds of parameter.
GIVEN_START, LOCATION, EDGE, SCALE, LOG_SCALE, PERIODIC, SHAPE, OTHER = range(8)

HINT = layout("kind choices", "low high power start first last shift")
STARTER = layout(
    "hints located skewed fenced link block typical sweep directions base sample values picks starts count",
)


@inlined
def _sort_sample(starter: Any, job: Any) -> int:
    column, sample = record(starter.typical, COLUMN, 0), doubles(starter.sample)
    rows = job.last - job.first
    count = min(rows, SAMPLE)
    first, apart = column.values + job.fit * column.fit_stride + job.first * column.stride, rows / count
    values = doubles(starter.values)
    for i in range(SAMPLE):
        values[i] = doubles(first + int((i + 0.5) * apart) * column.stride)[0] if i < count else math.inf
        sample[i] = -math.inf
    ranks = starter.values + 8 * SAMPLE
    for at in range(0, 8 * count, 3 * STEP):  # by counting ranks, which has no branches to mispredict
        x, y, z = load(starter.values + at), load(starter.values + at + STEP), load(starter.values + at + 2 * STEP)
        of_x = of_y = of_z = splat(0.0)
        for j in range(count):
            other = splat(values[j])
            of_x, of_y = plus(of_x, is_below(other, x)), plus(of_y, is_below(other, y))
            of_z = plus(of_z, is_below(other, z))
        store(ranks + at, of_x)
        store(ranks + at + STEP, of_y)
        store(ranks + at + 2 * STEP, of_z)
    for i in range(count):
        sample[int(doubles(ranks)[i])] = values[i]
    for i in range(1, count):  # ties have left gaps
        sample[i] = max(sample[i], sample[i - 1])
    return count


@inlined
def _values(starter: Any, hint: Any, found: Any, count: int) -> tuple[float, ...]:
    """A parameter's candidates, on its natural scale; NaN fills the unused places."""
    first = min(int(hint.first * count), count - 1)
    size = max(int(hint.last * count) - first, 1)
    part, none = doubles(starter.sample + 8 * first), math.nan
    centre, mean = part[size // 2], 0.0
    for i in range(size if size < count else 0):
        mean += part[i]
    mean = found.total / found.weight if size == count else mean / size
    width = found.largest - found.smallest
    spread = (part[3 * size // 4] - part[size // 4]) / 1.35
    spread = spread if spread > 0 else width / 4 if width > 0 else abs(centre) if centre != 0 else 1.0
    near = spread if starter.located else abs(centre) if centre != 0 else abs(mean) if mean != 0 else spread
    far = width if starter.located else max(abs(found.smallest), abs(found.largest))
    if hint.kind == GIVEN_START:
        return hint.start, none, none, none, none, none
    if hint.kind == LOCATION:
        aside = spread if starter.skewed else none
        return centre, centre - aside, centre + aside, none, none, none
    if hint.kind == EDGE:
        low, high = found.smallest, found.largest
        return centre, low - spread / 10, low - 2 * spread, high + spread / 10, high + 2 * spread, none
    if hint.kind == SCALE:
        sign = -1.0 if hint.high <= 0 else 1.0
        other = -0.1 * far**hint.power if hint.low < 0 < hint.high else none
        # Where the scale sets an end of the support, only one that more than covers the responses is possible.
        ample = sign * (far + 4 * spread) ** hint.power if starter.fenced else none
        return sign * near**hint.power, sign * far**hint.power, other, ample, none, none
    if hint.kind == LOG_SCALE:
        return hint.power * math.log(near), none, none, none, none, none
    if hint.kind == PERIODIC:
        turn = hint.power / 6
        return centre, centre + turn, centre - turn, centre + 2 * turn, centre - 2 * turn, centre + 3 * turn
    if hint.kind == SHAPE:
        mean = none
    if math.isfinite(hint.low) and math.isfinite(hint.high):
        low, width = hint.low, hint.high - hint.low
        return low + width / 2, low + 0.15 * width, low + 0.85 * width, mean, none, none
    if math.isfinite(hint.low) or math.isfinite(hint.high):
        end, sign = (hint.low, 1.0) if math.isfinite(hint.low) else (hint.high, -1.0)
        last = spread if hint.kind == OTHER and starter.located else 1 / mean
        return end + 1.2 * sign, end + 5 * sign, end + 0.25 * sign, end + mean * sign, end + last * sign, none
    return 0.15, -0.15, 1.5, -1.5, mean, math.log(mean)


@inlined
def _place(starter: Any, k: int, p: int, trial: int, theta: int) -> None:
    """The coefficients that give each predictor the candidate that this combination picks."""
    copy(starter.base, theta, p)
    for a in range(k):
        hint = record(starter.hints, HINT, a)
        if hint.choices:
            eta = doubles(starter.block)[(k + a) * ROW + int64s(starter.picks)[trial * k + a]] - hint.shift
            for j in range(p):
                doubles(theta)[j] += eta * doubles(starter.directions)[a * p + j]


@Routine
def choose(address: int, job_address: int, tally: int, compare: int) -> None:
    """Write the starts for a job's rows, best first; or else just the plainest, untried."""
    starter, job = record(address, STARTER, 0), record(job_address, JOB, 0)
    model = record(job.model, MODEL, 0)
    k, p, block, picks = model.k, model.p, doubles(starter.block), int64s(starter.picks)
    count = _sort_sample(starter, job)
    for a in range(k):
        candidates = _values(starter, record(starter.hints, HINT, a), record(tally, TALLY, 0), count)
        for c in range(6):
            block[a * ROW + c] = candidates[c]
    call(starter.link, (starter.block, 6))

    size, combinations = min(job.piece, job.last - job.first), 1
    call(model.predict, (job_address, starter.base, job.first + (job.last - job.first - size) // 2, size))
    for a in range(k):
        hint, eta = record(starter.hints, HINT, a), doubles(job.work + model.eta + a * SPAN)
        length = size if record(model.parts, PART, a).varies else 1
        hint.shift = 0.0  # what the offset adds, on average
        for i in range(length):
            hint.shift += eta[i]
        hint.shift /= length
        hint.choices = 0
        for c in range(6 if hint.kind >= 0 else 0):
            if hint.low < block[a * ROW + c] < hint.high and math.isfinite(block[(k + a) * ROW + c]):
                block[(k + a) * ROW + hint.choices] = block[(k + a) * ROW + c]
                hint.choices += 1
        combinations = min(combinations * max(hint.choices, 1), 2**40)

    if not compare:
        clear(starter.picks, k)
        _place(starter, k, p, 0, starter.starts)
        starter.count = 1
        return

    values, trials, state = doubles(starter.values), min(combinations, TRIALS), 1
    for trial in range(trials):
        rest = trial
        for a in range(k):
            choices = max(record(starter.hints, HINT, a).choices, 1)
            state = state * 48271 % 2147483647  # too many to try them all: a fixed pseudo-random choice
            picks[trial * k + a] = rest % choices if combinations <= TRIALS or trial == 0 else state // 8 % choices
            rest //= choices
        _place(starter, k, p, trial, starter.starts)
        values[trial] = 0.0
        call(starter.sweep, (job_address, starter.starts, VALUE, starter.values + 8 * trial))

    starter.count, seen = 0, int64s(starter.sample)
    for a in range(k):
        seen[a] = 0
    while starter.count < MOST:
        best, least = -1, math.inf
        for trial in range(trials):
            novel = False
            for a in range(k):
                novel |= (seen[a] >> picks[trial * k + a]) & 1 == 0
            if novel and -math.inf < values[trial] < least:
                best, least = trial, values[trial]
        if best < 0:
            break
        for a in range(k):
            seen[a] |= 1 << picks[best * k + a]
        _place(starter, k, p, best, starter.starts + 8 * p * starter.count)
        starter.count += 1
