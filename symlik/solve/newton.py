"""Compiled: the one Newton iteration, from the sums at a trial point to the next trial point or a verdict.

A single fit, a batch, a profile and a cluster all use it, and differ only in who sums the rows.
The decrement g' inverse(H) g, twice the gain still to be had, measures convergence free of units.
"""

import math
from typing import Any

from symlik.model.plan import EXACT, SCORING
from symlik.numerics.arrow import place
from symlik.numerics.jit import Routine, inlined
from symlik.numerics.lanes import clear, copy, dot
from symlik.numerics.memory import call, doubles, int64s, record
from symlik.solve.step import SEARCH, SLOW

RUNNING = 0
CONVERGED = 1
LIMIT = 2  # the nll has settled, but the coefficients marked in `drift` run on
FLAT = 3  # the nll has settled where the curvature is singular
UNBOUNDED = 4  # the fit is sharper than float64 can resolve
STALLED = 5  # no step gains, though the gradient is not zero
EXHAUSTED = 6
INFEASIBLE = 7  # the sums at the start are not finite
RISING = 8  # a ridge climbs on as far as it can be followed; only ridges.py says so

FREE = 0
HELD = 1
LATER = 2  # held until the others have roughly settled
PARKED = 3  # held at a limit, where its derivatives have become noise

ROUGH = 1e-2  # the tolerance on a sample, where a limit need only be recognised

_EPSILON = 2.0**-52
_SETTLED = 1e-10  # a decrement that no user could see in the log-likelihood
_LOOSE = 1e-4  # how little a curve's linear coefficients count in the length of a step


@inlined
def _begin(search: Any) -> None:
    p = search.p
    search.iterations = search.idle = search.refusals = search.corrections = search.parked = search.whole = 0
    search.radius = search.previous = search.decrement = search.marked = math.inf
    # What counts as a small change in the nll: the same for all data, unless their total weight is extreme.
    search.grain = min(search.rows, max(1.0, 1e-8 * search.rows))
    clear(search.stride, p)
    clear(search.scale, p)
    clear(search.drift, p)
    for mark in range(3):
        copy(search.trial, search.marks + 8 * mark * p, p)


@inlined
def _rounding(search: Any) -> float:
    """A gain below which the difference of two nlls is mostly rounding."""
    return 1e-11 * (abs(doubles(search.sums)[0]) + search.rows) + 4 * math.sqrt(search.floor)


@inlined
def _corrected(address: int, search: Any) -> bool:
    """Whether the trial point fell so short of its promise that it has been moved, to be summed again."""
    gain = doubles(search.sums)[0] - doubles(search.fresh)[0]
    due = search.projecting or search.iterations >= SLOW
    if not (
        due and gain < search.predicted / 2 and search.corrections < 4 and -gain + search.predicted > _rounding(search)
    ):
        return False
    call(search.propose, (address, 1))
    return search.corrections > 0


@inlined
def _judge(search: Any, finite: bool) -> bool:
    """Whether to accept the trial point. The radius follows how well the quadratic model foresaw the gain."""
    value, p = doubles(search.sums)[0], search.p
    gain = value - doubles(search.fresh)[0] if finite else -math.inf
    if max(abs(gain), search.predicted) < _rounding(search):  # the gradients still tell the gain
        gain = -(dot(search.sums + 8, search.step, p) + dot(search.fresh + 8, search.step, p)) / 2
    ratio = gain / search.predicted
    if not ratio > 1e-4:
        search.radius = search.length * (0.5 / (1 - ratio) if ratio > -3 else 0.125 if finite else 0.3)
        search.refusals += 1
        return False
    if ratio < 0.25:
        search.radius = search.length / 2
    elif ratio > 0.75:
        search.radius = math.inf if search.whole and not search.curved else max(search.radius, 2.5 * search.length)
    search.idle = search.idle + 1 if gain < 10 * _SETTLED * search.grain else 0
    search.iterations += 1
    search.refusals = 0
    return True


@inlined
def _accept(search: Any) -> None:
    search.previous = search.decrement if search.whole and search.mode == search.wanted else math.inf
    search.mode, search.sums, search.fresh = search.wanted, search.fresh, search.sums
    copy(search.trial, search.theta, search.p)


@inlined(forceinline=False)
def _measure(address: int, anew: bool) -> None:
    """Renew the scales, and the floor that rounding the coefficients sets to the decrement."""
    search = record(address, SEARCH, 0)
    p, d, held = search.p, search.d, int64s(search.held)
    theta, scale, unit = doubles(search.theta), doubles(search.scale), doubles(search.unit)
    gradient, curvature = doubles(search.sums + 8), doubles(search.sums + 8 * (1 + p))
    floor, size, loose = 1e-30 * search.rows, 0.0, search.projecting != 0
    for j in range(p):
        loose &= held[j] != LATER
    for j in range(p):
        bend = abs(curvature[place(j, j, p, d)])
        # A curve's scales never shrink, or a coefficient that has lost its influence would be free to fly off.
        remembered = 0.0 if anew else scale[j] if search.curved else scale[j] / 4
        scale[j] = max(
            math.sqrt(bend), remembered, math.sqrt(abs(gradient[j]) / unit[j]) / 2 if unit[j] else 0.0, 1e-150
        )
        if search.projecting and int64s(search.linear)[j]:
            scale[j] = max(math.sqrt(bend) * (_LOOSE if loose else 1.0), 1e-150)
        if held[j] != HELD:
            floor += bend * (_EPSILON * (abs(theta[j]) + unit[j])) ** 2
            size += (scale[j] * theta[j]) ** 2
    search.floor = floor
    if anew and search.first_radius > 0 and loose == (search.projecting != 0):
        search.radius = search.first_radius * max(math.sqrt(size), 1.0)


@inlined
def _rest(search: Any) -> bool:
    """Mark the coefficients that sit this step out; tell whether any of them is still to be let go."""
    p, held, unit = search.p, int64s(search.held), doubles(search.unit)
    gradient, curvature = doubles(search.sums + 8), doubles(search.sums + 8 * (1 + p))
    waiting = False
    for j in range(p):
        bend = abs(curvature[place(j, j, p, search.d)])
        spent = unit[j] > 0 and abs(gradient[j]) * unit[j] + bend * unit[j] ** 2 < 1e-20 * search.grain
        spent |= search.tolerance >= ROUGH and bend == 0 and gradient[j] == 0  # a level that the sample lacks
        int64s(search.resting)[j] = held[j] != FREE or spent
        waiting |= held[j] == LATER
    return waiting


@inlined
def _find_drift(search: Any) -> bool:
    """Mark the coefficients that keep moving while the gains die away."""
    p, theta, step, unit = search.p, doubles(search.theta), doubles(search.step), doubles(search.unit)
    held, drift, marks = int64s(search.held), doubles(search.drift), doubles(search.marks)
    found = False
    for j in range(p):
        earlier, lately = marks[p + j] - marks[j], marks[2 * p + j] - marks[p + j]
        if held[j] == FREE and not (search.parked and drift[j] != 0):
            # So far out the last step may be noise, and the way that it came is the better guide.
            came = theta[j] - marks[j]
            drift[j], way = 0.0, came if abs(came) > unit[j] / 2 else theta[j]
            if int64s(search.resting)[j]:
                drift[j] = math.copysign(unit[j], way)
            elif unit[j] > 0 and search.newton and abs(step[j]) > 1e-2 * max(unit[j], 1e-2 * abs(theta[j])):
                drift[j] = math.copysign(step[j], came if abs(came) > abs(step[j]) else step[j])
            elif (
                unit[j] > 0
                and not search.newton
                and doubles(search.scale)[j] * unit[j] < 1e-3 * math.sqrt(search.grain)
            ):
                drift[j] = math.copysign(unit[j], way)
            elif (
                max(search.marked, 1e4 * search.floor) < 1e-4 * search.grain
                and earlier * lately > 0.55 * earlier**2 > 0
            ):
                visible = abs(lately) * doubles(search.scale)[j] > 1e-9 or abs(lately) > 0.3
                drift[j] = lately if visible and abs(lately) > 1e-2 * max(abs(theta[j]), unit[j]) else 0.0
        found |= drift[j] != 0
    return found


@inlined
def _is_close(search: Any) -> bool:
    """Whether the step is too small to change the Hessian. Without a unit, a few standard errors stand for one.

    Units come from a few rows, and miss a rare level or a wild value. So the last step must also have left the Hessian
    nearly as it was: each change is about half the square of the one before.
    """
    p, step, unit, scale = search.p, doubles(search.step), doubles(search.unit), doubles(search.scale)
    now, before = doubles(search.sums + 8 * (1 + p)), doubles(search.fresh + 8 * (1 + p))
    close, compared = search.whole != 0, search.iterations > 0 and search.tolerance < ROUGH
    for j in range(p):
        close &= abs(step[j]) <= search.closeness * (unit[j] if unit[j] > 0 else 5 / scale[j])
        if compared and not int64s(search.resting)[j]:
            at = place(j, j, p, search.d)
            close &= abs(now[at] - before[at]) <= 2 * math.sqrt(search.closeness) * abs(now[at])
    return close


@inlined
def _verdict(search: Any, stuck: bool) -> int:
    decrement, floor = search.decrement / search.grain, search.floor / search.grain
    exact, rough = search.newton and search.mode == EXACT, search.tolerance >= ROUGH
    if search.floor > 1e-3 * search.rows and (stuck or search.decrement < search.rows * 1e3) and search.iterations > 0:
        return UNBOUNDED
    # Under quadratic convergence, this ratio is about the relative error left in the Hessian.
    rate = search.decrement / search.previous
    done = exact and (
        decrement <= 16 * floor + search.tolerance**2
        or (decrement < 1e-6 and 0 < 2 * rate < search.tolerance)
        or (decrement < 1e-14 and rate > 0.9)
        or (search.closeness > 0 and _is_close(search))
    )
    worn = search.idle > 30 or (search.idle > 8 and not exact) or (stuck and decrement < 1e-6)
    settled = decrement < (1e-3 if rough else _SETTLED)
    if done or worn or (exact and settled and rate > 0.05):
        if _find_drift(search):
            if settled or worn or decrement <= 16 * floor:
                return LIMIT
        elif done or worn:
            return CONVERGED if exact and (search.pivot > 1e-12 or (rough and not search.curved)) else FLAT
    if stuck:
        return STALLED
    return EXHAUSTED if search.iterations >= search.patience else RUNNING


@inlined
def _park(search: Any) -> bool:
    """Hold drifting coefficients where they are; tell whether any was still free.

    Of several that drift together only one is held, since their combination is still to be estimated.
    """
    p, held, unit, drift = search.p, int64s(search.held), doubles(search.unit), doubles(search.drift)
    parked, leader, fastest = False, -1, -1.0
    for j in range(p):
        if held[j] == FREE and drift[j] != 0:
            if (
                unit[j] > 0
                and abs(doubles(search.sums + 8 * (1 + p))[place(j, j, p, search.d)]) * unit[j] ** 2
                < 1e-6 * search.grain
            ):
                held[j], parked = PARKED, True
            elif (speed := abs(drift[j]) / unit[j] if unit[j] > 0 else 0.0) > fastest:
                leader, fastest = j, speed
    if leader >= 0 and not parked:
        held[leader], parked = PARKED, True
    search.parked |= parked
    search.idle, search.refusals, search.radius, search.previous = 0, 0, math.inf, math.inf
    return parked


@inlined
def _settled_for_now(search: Any) -> bool:
    """Whether the coefficients that go first have come far enough for the others to be let go."""
    if search.projecting and search.iterations > 0 and search.definite:
        left = 0.0
        for j in range(search.p):
            left -= doubles(search.sums + 8)[j] * doubles(search.step)[j] * int64s(search.linear)[j]
        if left < 0.1 * search.grain and search.decrement < search.rows:
            return True
    return search.decrement < 0.1 * search.grain or search.iterations > 30


@inlined
def _next_mode(search: Any) -> int:
    """Score while far from the optimum, where the Hessian misleads; finish with Newton."""
    if not search.scoring:
        return EXACT
    if search.mode == EXACT:
        return EXACT if search.definite or search.predicted < 1e-3 * search.grain else SCORING
    slowing = search.whole and search.decrement > 0.25 * search.previous
    return EXACT if search.decrement < 1e-2 * search.grain + 1e4 * search.floor or slowing or search.idle else SCORING


@Routine
def advance(address: int) -> None:
    """Take in the sums at `trial`; then set the next trial point and the curvature wanted there, or the status."""
    search = record(address, SEARCH, 0)
    p, d = search.p, search.d
    fresh, finite = doubles(search.fresh), True
    for j in range(1 + p + d + (p - d) * p):
        finite &= abs(fresh[j]) < 1e300
    search.passes += 1
    if search.passes == 1:
        _begin(search)
        if not finite:
            search.status = INFEASIBLE
            return
    elif finite and _corrected(address, search):
        return
    search.corrections = 0
    if search.passes == 1 or _judge(search, finite):
        _accept(search)
        _measure(address, search.passes == 1)
    theta, trial, step, held = doubles(search.theta), doubles(search.trial), doubles(search.step), int64s(search.held)
    while True:
        waiting = _rest(search)
        call(search.propose, (address, 0))
        moved = False
        for j in range(p):
            trial[j] = theta[j] + step[j]
            moved |= trial[j] != theta[j]
        stuck = not (moved and search.predicted > 0) or search.refusals > 40
        if waiting:
            if stuck or _settled_for_now(search):
                for j in range(p):
                    held[j] = FREE if held[j] == LATER else held[j]
                search.previous, search.refusals = math.inf, 0
                search.radius = math.inf if stuck or not search.curved else search.radius
                if search.projecting:
                    _measure(address, True)
                continue
            break
        if search.decrement < search.marked / 30:
            copy(search.marks + 8 * p, search.marks, p)
            copy(search.marks + 16 * p, search.marks + 8 * p, p)
            copy(search.theta, search.marks + 16 * p, p)
            search.marked = search.decrement
        if search.mode == SCORING and (stuck or search.idle > 8):
            # Only the Hessian can give a verdict: ask for it here.
            copy(search.theta, search.trial, p)
            search.passes, search.wanted, search.scoring = 0, EXACT, False
            return
        search.status = _verdict(search, stuck)
        if search.status == LIMIT and not search.whole and _park(search):
            continue
        break
    if search.status == RUNNING:
        search.wanted = _next_mode(search)
    elif not (search.whole and search.status == CONVERGED):
        copy(search.theta, search.trial, p)
        search.predicted = 0.0


@Routine
def minimise(address: int, iterate: int, sweep: int, job: int, passes: int) -> None:
    """Iterate on one job's rows, for at most so many passes."""
    search = record(address, SEARCH, 0)
    while passes > 0 and search.status == RUNNING:
        clear(search.fresh, 1 + search.p + search.d + (search.p - search.d) * search.p)
        call(sweep, (job, search.trial, search.wanted, search.fresh))
        call(iterate, (address,))
        passes -= 1
