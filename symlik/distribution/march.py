"""Integrate or sum along one leg, panel by panel, adapting the step as a solver of differential equations does.

All sizes are kept as logs or relative to a running level, so a tail of exp(-1000) is as accurate as the bulk.
"""

import math
from typing import Any

import numpy as np

from symlik.distribution.charts import coordinate
from symlik.distribution.panels import (
    ACTUAL,
    DISTANCES,
    LAST,
    LOGS,
    MASSES,
    MATRIX,
    SCRATCH,
    VALUES,
    factor_row,
    find_factors,
    find_values,
    lay_curved,
    lay_straight,
)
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
    summing_weight,
    weighted_sum,
)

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
    logs, distances, worst = spare(address, LOGS), spare(address, DISTANCES), -math.inf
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
        factor, total = factor_row(address, term), work.level + log(doubles(address + work.totals)[term])
        log_mass, share, allowed = _judge(factor, log_scale, total)
        excess = max(excess, share - allowed - 2)
        negligible &= not log_scale + log(factor[LAST]) > max(total, log_mass) - 30
    return excess, negligible


@inlined
def _accumulate(address: int, kind: int, width: float, top: float) -> None:
    """Add a panel to the totals."""
    work = record(address, WORK, 0)
    totals, weights = doubles(address + work.totals), spare(address, MASSES)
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
        totals[term] += scale * weighted_sum(weights, factor_row(address, term) if term else spare(address, VALUES))


@inlined
def _store(address: int, kind: int, start: float, width: float, top: float) -> None:
    """Add a panel to the table."""
    work = record(address, WORK, 0)
    at = int64s(work.table + ORDER)[work.panels] = work.table + PANELS + work.panels * PANEL_BYTES
    panel, stored, values = record(at, PANEL, 0), doubles(at + PANEL_SIZE), spare(address, VALUES)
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
    logs, values, totals = spare(address, LOGS), spare(address, VALUES), doubles(address + work.totals)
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
            lay_straight(address, start, width, kind == LISTED)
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
            resolved, rounded = lay_curved(address, start, width)
        if rounded:
            rounded = plan_realignment(spare(address, ACTUAL), spare(address, MATRIX), spare(address, SCRATCH))
        top = find_values(address, resolved, rounded)
        log_scale, fall = top + log(width), top - min(logs[0], logs[LAST])
        reference = work.floor if work.task == TABLE else max(work.floor, work.level + log(totals[0]))

        log_mass, share, allowed = _judge(values, log_scale, reference)
        if work.task == TABLE:  # the error must be small beside the mass at the panel's thin end
            strict = _LOG_TABLE_TOLERANCE - min(max(log_mass - log_scale + top - logs[LAST], 0.0), 9.0)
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
            find_factors(address, resolved, rounded)
            if work.task == INFORMATION:
                worst, finished = _judge_information(address, log_scale)
                excess = max(excess, worst) if trial < 300 else excess
        step = width * min(max(0.8 * exp(-excess / 13), 0.02), 4.0)
        y = doubles(address + work.block)
        divisible = width > 1e-14 * start and (resolved < NODES or abs(y[LAST] - y[0]) > 1e-14 * abs(y[0]))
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
        edge = -math.inf if straight else logs[LAST] - 2 * abs(logs[LAST] - logs[LAST - 1])
        gap = 1.0 if kind == LISTED else width * (POSITIONS[LAST] - POSITIONS[LAST - 1])
        decay = (logs[LAST - 1] - logs[LAST]) / gap
        if resolved == 0 and decay < (1e-10 if reach else 1e-4) and top > -1e308:
            totals[0] = math.inf
            return
        if work.falls and finished:
            reference = work.floor if work.task == TABLE else max(reference, log_mass)
            vanished = logs[LAST] == -math.inf and (resolved < NODES or reference > -math.inf)
            if vanished or logs[LAST] - log(decay) < reference + _NEGLIGIBLE or (not divisible and top < -1e13):
                return
        if reach and noise > -14 and kind == CURVED and work.discrete:  # huge counts are wearing the kernel out
            reached = 64 * np.floor(y[LAST] / 64)
            if _bend(address, reached, 8.0) < 30 * exp(noise):
                work.horizon, reach, noise = reached, 0.0, -math.inf
        if straight and abs(work.end) == math.inf and step > max(_CONTINUOUS, start / 4):
            work.origin, work.behind = work.origin + math.copysign(start, work.pole), start + abs(work.origin)
            straight, start, step = False, 0.0, 1.0
            _set_horizon(address, reach)
    totals[0] = math.nan
