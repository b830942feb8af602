"""Integrate or sum along one leg, panel by panel, adapting the step as a solver of differential equations does.

All sizes are kept as logs or relative to a running level, so a tail of exp(-1000) is as accurate as the bulk.
"""

import math
from typing import Any

import numpy as np

from symlik.distribution.charts import coordinate, place
from symlik.distribution.workspace import (
    CURVED,
    INFORMATION,
    LISTED,
    MOST_PANELS,
    ORDER,
    PANEL,
    PANEL_BYTES,
    PANEL_SIZE,
    PANELS,
    SUMMED,
    TABLE,
    TERMS,
    WORK,
    output,
    spare,
)
from symlik.numerics.elementary import exp, log, select
from symlik.numerics.jit import Routine, inlined
from symlik.numerics.memory import call, doubles, int64s, record
from symlik.numerics.quadrature import (
    NODES,
    POSITIONS,
    WEIGHTS,
    mean_and_error,
    plan_realignment,
    realign,
    summing_weight,
    weighted_sum,
)

_LAST = NODES - 1
_MOST_TRIALS = 6000
_FEWEST_SUMMED = 48  # integers in a panel for Euler-Maclaurin to be exact in float64
_CONTINUOUS = 1e7  # integers in a panel for its corrections to vanish
# A tail is followed this many times its scale: at first only so far that a square cannot overflow.
_NEAR, _FAR = 1e140, 1e300
_NEGLIGIBLE = math.log(1e-16)
# Gauss' rule is exact to twice the degree of the interpolant, so its relative error is about the square of the last
# coefficients' share. The power 1.6 leaves a margin.
_LOG_TOLERANCE, _GAUSS_POWER = math.log(1e-13), 1.6
_LOG_TABLE_TOLERANCE = math.log(1e-9)  # for those coefficients; partial integrals are some 1e4 times better
_LOGS, _DISTANCES, _ACTUAL, _VALUES, _MASSES, _SPARE, _MATRIX = range(7)  # spare rows; the last takes two


@inlined
def _set_horizon(address: int, reach: float) -> None:
    """Choose the last y at which the kernel is trusted. Beyond it the density is continued as a power law."""
    work = record(address, WORK, 0)
    direction = math.copysign(1.0, work.pole - work.origin)
    if abs(work.pole) == math.inf:
        work.horizon = work.origin + direction * min((work.behind + abs(work.origin)) * reach, 1e305)
    else:
        ahead = abs(work.pole - work.origin)
        remaining = max(abs(work.pole) * 2.0**-45, ahead * 1e-280, 1e-306)
        if work.support:  # balance the kernel's rounding error against the power law's
            remaining = max(remaining, 4e-9 * math.sqrt(abs(work.pole)) * math.sqrt(ahead))
        work.horizon = work.pole - direction * remaining


@inlined(forceinline=False)
def _bend(address: int, at: float, ratio: float) -> float:
    """How far an infinite tail is from a power law: a second difference of the nll, back from `at`."""
    work = record(address, WORK, 0)
    y, nll = doubles(address + work.block), output(address, 0)
    y[0], y[1], y[2] = at, at / ratio, at / ratio**2
    call(work.nll, (address + work.block, 3))
    return abs(nll[0] - 2 * nll[1] + nll[2])


@inlined(forceinline=False)
def _mend(address: int, row: Any, resolved: int, rounded: bool) -> None:
    """Continue a kernel's outputs past the horizon, and undo the rounding of the nodes."""
    if resolved < NODES:
        distances, last, earlier = spare(address, _DISTANCES), row[NODES], row[NODES + 1]
        # The score grows as a power near an end that moves; all else is linear in the log of the distance.
        growing = last / earlier > 4 and abs(last) > 1e4
        for i in range(resolved, NODES):
            steps = (distances[i] - distances[NODES]) / (distances[NODES] - distances[NODES + 1])
            row[i] = last * math.exp(steps * math.log(last / earlier)) if growing else last + steps * (last - earlier)
    if rounded:
        realign(row, spare(address, _MATRIX), spare(address, _SPARE))


@inlined
def _lay_curved(address: int, start: float, width: float) -> tuple[int, bool]:
    """Lay a panel's nodes on the chart. Gives how many lie before the horizon, and whether rounding displaced them."""
    work = record(address, WORK, 0)
    origin, behind, pole = work.origin, work.behind, work.pole
    y, logs, distances = doubles(address + work.block), spare(address, _LOGS), spare(address, _DISTANCES)
    for i in range(NODES):
        y[i], logs[i], distances[i] = place(origin, behind, pole, start + width * POSITIONS[i])
    anchor = pole if abs(pole) < math.inf else origin - math.copysign(behind, pole)
    y[NODES], y[NODES + 1] = work.horizon, anchor + (work.horizon - anchor) * (8 if anchor == pole else 1 / 8)
    resolved = NODES
    while resolved > 0 and not (y[resolved - 1] < y[NODES] if pole > origin else y[resolved - 1] > y[NODES]):
        resolved -= 1
    if work.end != pole:
        resolved = NODES
    if resolved < NODES:
        for i in range(NODES, NODES + 2):
            distances[i] = math.log(abs(y[i] - anchor))
    rounded = abs(y[1] - y[0]) < 3e-5 * abs(y[0]) or abs(y[_LAST] - y[_LAST - 1]) < 3e-5 * abs(y[_LAST])
    rounded |= work.discrete != 0
    if rounded:
        for i in range(NODES + 2 if work.discrete else 0):
            y[i] = np.floor(y[i] + 0.5)
        actual = spare(address, _ACTUAL)
        for i in range(NODES):
            actual[i] = select(i < resolved, (coordinate(origin, behind, pole, y[i]) - start) / width, POSITIONS[i])
    for i in range(resolved, NODES):
        y[i] = y[NODES]
    return resolved, rounded


@inlined
def _lay_straight(address: int, start: float, width: float, listed: bool) -> None:
    """Lay a panel's nodes on `width` integers: one on each, or on those nearest to the rule's positions."""
    work = record(address, WORK, 0)
    y, logs = doubles(address + work.block), spare(address, _LOGS)
    origin, direction = work.origin, np.sign(work.pole - work.origin)
    actual = spare(address, _ACTUAL)
    for i in range(NODES):
        along = 0.5 + select(listed, min(i, width - 1), np.floor(width * POSITIONS[i]))
        y[i], actual[i] = origin + direction * (start + along), along / width
        logs[i] = select(listed & (i >= width), -math.inf, 0.0)


@inlined
def _evaluate(address: int, resolved: int, rounded: bool) -> float:
    """Find the integrand's logs, and its values relative to the greatest, whose log is returned."""
    work = record(address, WORK, 0)
    y, nll = doubles(address + work.block), output(address, 0)
    logs, values = spare(address, _LOGS), spare(address, _VALUES)
    size, power, centre = NODES + 2 * (resolved < NODES), work.power, work.centre
    call(work.nll, (address + work.block, size))
    if power:
        for i in range(size):
            nll[i] -= power * log(abs(y[i] - centre))
        if resolved < NODES and abs(work.pole) < math.inf:  # the weight has all but reached its limit
            nll[NODES + 1] += power * math.log(abs((y[NODES + 1] - centre) / (y[NODES] - centre)))
    if resolved < NODES or rounded:
        _mend(address, nll, resolved, rounded)
    top = -math.inf
    for i in range(NODES):
        logs[i] = select(logs[i] - nll[i] < math.inf, logs[i] - nll[i], -math.inf)
    for i in range(NODES):
        top = max(top, logs[i])
    top = max(top, -1e308)
    for i in range(NODES):
        values[i] = exp(logs[i] - top)
    return top


@inlined
def _find_factors(address: int, resolved: int, rounded: bool) -> None:
    """Multiply the values by the nll's gradient g, and by its Hessian less g g' (by g g' for the information)."""
    work = record(address, WORK, 0)
    k, values, observed = work.k, spare(address, _VALUES), work.task == TERMS
    call(work.density, (address + work.block, NODES + 2 * (resolved < NODES)))
    rounded &= work.discrete != 0 or not work.support  # no polynomial follows a score that grows towards an end
    if resolved < NODES or rounded:
        for term in range(1, 1 + k + k * (k + 1) // 2):
            _mend(address, output(address, term), resolved, rounded)
    term = 1 + k
    for a in range(k):
        first, factor = output(address, 1 + a), _factor(address, 1 + a)
        for i in range(NODES):
            factor[i] = select(values[i] > 0, values[i] * first[i], 0.0)
        for b in range(a + 1):
            other, second, product = output(address, 1 + b), output(address, term), _factor(address, term)
            for i in range(NODES):
                outer = factor[i] * other[i]
                product[i] = select(values[i] > 0, select(observed, values[i] * second[i] - outer, outer), 0.0)
            term += 1


@inlined
def _factor(address: int, term: int) -> Any:
    return doubles(address + record(address, WORK, 0).factors + 8 * NODES * term)


@inlined(forceinline=False)
def _judge(values: Any, log_scale: float, reference: float) -> tuple[float, float, float]:
    """The log of a panel's integral, of its last coefficients' share, and of the share that would be allowed."""
    mean, error = mean_and_error(values)
    if not 0 < mean < math.inf:
        return -math.inf, -math.inf, 0.0
    log_mass = log_scale + log(mean)
    return log_mass, log(error / mean), (_LOG_TOLERANCE + max(0.0, reference - log_mass)) / _GAUSS_POWER


@inlined
def _noise_near_end(address: int, resolved: int, top: float) -> float:
    """The log of the values' rounding error, where the kernel finds their distance from an end by subtraction."""
    logs, distances, worst = spare(address, _LOGS), spare(address, _DISTANCES), -math.inf
    for i in range(resolved):
        worst = max(worst, logs[i] - top - distances[i])
    return worst + log(2e-15 * abs(record(address, WORK, 0).pole))


@inlined
def _judge_information(address: int, log_scale: float) -> tuple[float, bool]:
    """How far the worst diagonal entry's error exceeds what is allowed (as a log), and whether all have died away."""
    work = record(address, WORK, 0)
    excess, negligible = -math.inf, True
    for a in range(work.k):
        term = work.k + (a + 1) * (a + 2) // 2
        factor, total = _factor(address, term), work.level + log(doubles(address + work.totals)[term])
        log_mass, share, allowed = _judge(factor, log_scale, total)
        excess = max(excess, share - allowed - 2)
        negligible &= not log_scale + log(factor[_LAST]) > max(total, log_mass) - 30
    return excess, negligible


@inlined
def _accumulate(address: int, kind: int, width: float, top: float) -> None:
    """Add a panel to the totals."""
    work = record(address, WORK, 0)
    totals, weights = doubles(address + work.totals), spare(address, _MASSES)
    terms = 1 + work.k + work.k * (work.k + 1) // 2 if work.task >= TERMS else 1
    log_scale = top + (0.0 if kind == LISTED else log(width))
    scale = exp(-abs(log_scale - work.level))
    if log_scale > work.level:
        for term in range(terms):
            totals[term] *= scale
        work.level, scale = log_scale, 1.0
    for i in range(NODES):
        weights[i] = select(kind == LISTED, 1.0, WEIGHTS[i])
    for i in range(NODES if kind == SUMMED else 0):
        weights[i] = summing_weight(i, width)
    for term in range(terms):
        totals[term] += scale * weighted_sum(weights, _factor(address, term) if term else spare(address, _VALUES))


@inlined
def _store(address: int, kind: int, start: float, width: float, top: float) -> None:
    """Add a panel to the table."""
    work = record(address, WORK, 0)
    at = int64s(work.table + ORDER)[work.panels] = work.table + PANELS + work.panels * PANEL_BYTES
    panel, stored, values = record(at, PANEL, 0), doubles(at + PANEL_SIZE), spare(address, _VALUES)
    panel.origin, panel.behind, panel.pole = work.origin, work.behind, work.pole
    panel.kind, panel.start, panel.width = kind, start, width
    scale = exp(top + (0.0 if kind == LISTED else log(width)))
    for i in range(NODES):
        stored[i] = scale * values[i]
    work.panels += 1


@Routine
def march(address: int) -> None:
    """Add the leg that the WORK record describes to its totals, and to its table if it has one."""
    work = record(address, WORK, 0)
    logs, values, totals = spare(address, _LOGS), spare(address, _VALUES), doubles(address + work.totals)
    straight = work.discrete != 0 or work.pole == work.origin
    stop = max(abs(work.end - work.origin), 1.0)
    stop = stop if straight else coordinate(work.origin, work.behind, work.pole, work.end)
    start, step, edge = 0.0, work.step, work.height
    noise, refused_share, reach = -math.inf, math.inf, _NEAR
    _set_horizon(address, reach)
    for trial in range(_MOST_TRIALS):
        if work.panels == MOST_PANELS:
            break
        kind, resolved, rounded, width = CURVED, NODES, False, min(step, stop - start)
        if straight:
            width = np.floor(min((abs(work.pole - work.origin) - start) / 2, width))
            kind = SUMMED if width >= _FEWEST_SUMMED else LISTED
            width = width if kind == SUMMED else min(NODES, stop - start)
            _lay_straight(address, start, width, kind == LISTED)
            rounded = kind == SUMMED
        else:
            if (
                start + width > math.log(_NEAR)
                and abs(work.pole) == math.inf
                and reach
                and _bend(address, work.horizon, 1024.0) > 1e-9
            ):
                if work.power and work.behind * exp(start) > abs(work.horizon) and reach == _FAR:
                    break
                reach = _FAR
                _set_horizon(address, reach)
            resolved, rounded = _lay_curved(address, start, width)
        if rounded:
            rounded = plan_realignment(spare(address, _ACTUAL), spare(address, _MATRIX), spare(address, _SPARE))
        top = _evaluate(address, resolved, rounded)
        log_scale, fall = top + log(width), top - min(logs[0], logs[_LAST])
        reference = work.floor if work.task == TABLE else max(work.floor, work.level + log(totals[0]))

        log_mass, share, allowed = _judge(values, log_scale, reference)
        if work.task == TABLE:  # the error must be small beside the mass at the panel's thin end
            strict = _LOG_TABLE_TOLERANCE - min(max(log_mass - log_scale + top - logs[_LAST], 0.0), 9.0)
            allowed = strict if log_mass > reference else max(strict, allowed - 3)
        if fall < 1 and refused_share - 0.7 < share < -5:  # flat, yet no better for being shorter: rounding noise
            noise = share + 1.5
        if work.support and kind == CURVED and 0 < abs(work.pole) < math.inf:
            noise = max(noise, _noise_near_end(address, resolved, top) + log(1 + fall / width))
        excess = share - max(allowed, noise, log(4e-15 * abs(top)))
        if edge > top + 5 and edge + log_scale - top > reference + _NEGLIGIBLE:  # the nodes missed the mass
            excess = max(excess, 25.0)
        finished = True
        if work.task >= TERMS and (excess <= 0 or kind == LISTED):
            _find_factors(address, resolved, rounded)
            if work.task == INFORMATION:
                worst, finished = _judge_information(address, log_scale)
                excess = max(excess, worst) if trial < 300 else excess
        step = width * min(max(0.8 * exp(-excess / 13), 0.02), 4.0)
        y = doubles(address + work.block)
        divisible = width > 1e-14 * start and (resolved < NODES or abs(y[_LAST] - y[0]) > 1e-14 * abs(y[0]))
        if kind == LISTED:
            step = min(24 / fall if log_mass > reference + _NEGLIGIBLE else math.inf, 2 * (start + NODES))
        elif excess > 0 and divisible:
            refused_share, step = share, width * min(step / width, max(0.01, 20 / fall), 0.7)
            continue

        if kind != LISTED:
            noise, refused_share = noise - 0.05, math.inf
            step = max(step, 1.5 * width) if fall < 1 else step  # or noise near the tolerance would stall the march
        _accumulate(address, kind, width, top)
        if work.task == TABLE:
            _store(address, kind, start, width, top)
        if width >= stop - start:
            return
        start += width
        edge = -math.inf if straight else logs[_LAST] - 2 * abs(logs[_LAST] - logs[_LAST - 1])
        gap = 1.0 if kind == LISTED else width * (POSITIONS[_LAST] - POSITIONS[_LAST - 1])
        decay = (logs[_LAST - 1] - logs[_LAST]) / gap
        if resolved == 0 and decay < (1e-10 if reach else 1e-4) and top > -1e308:
            totals[0] = math.inf
            return
        if work.falls and finished:
            reference = work.floor if work.task == TABLE else max(reference, log_mass)
            vanished = logs[_LAST] == -math.inf and (resolved < NODES or reference > -math.inf)
            if vanished or logs[_LAST] - log(decay) < reference + _NEGLIGIBLE or (not divisible and top < -1e13):
                return
        if reach and noise > -14 and kind == CURVED and work.discrete:  # huge counts are wearing the kernel out
            reached = 64 * np.floor(y[_LAST] / 64)
            if _bend(address, reached, 8.0) < 30 * exp(noise):
                work.horizon, reach, noise = reached, 0.0, -math.inf
        if straight and abs(work.end) == math.inf and step > max(_CONTINUOUS, start / 4):
            work.origin, work.behind = work.origin + math.copysign(start, work.pole), start + abs(work.origin)
            straight, start, step = False, 0.0, 1.0
            _set_horizon(address, reach)
    totals[0] = math.nan
