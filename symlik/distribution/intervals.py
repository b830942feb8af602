"""The terms of -log P(a < Y <= b) by quadrature of f, f * score and f * (score score' - Hessian)."""

import math
from typing import Any

from symlik.distribution.integrals import integral
from symlik.distribution.workspace import MASS, TERMS, WORK, evaluate_aside, output, spare
from symlik.numerics.elementary import expm1, log
from symlik.numerics.jit import Routine, inlined
from symlik.numerics.kernel import ROW
from symlik.numerics.memory import call, doubles, int64s, layout, record

# The `count` rows listed at `rows` want the terms for their ends, which are at `lower` and `upper` (half-way between
# integers for a count). They go to `out`. Bit j of `varies` is set if row j of the `block` varies.
# If `mover` is not 0, that row is a predictor with the `power` that `units.movers` gives, and no other one varies.
REQUEST = layout("block varies rows count lower upper out mover", "power")
_POINTS, _MOVED = 8, 9  # spare rows that the survey and the march leave alone
_STEP = 2e-3  # of a finite difference, in units of a predictor's own scale


@inlined
def take_away(near: Any, far: Any, k: int) -> None:
    """Turn `near`, the terms of -log P, into those of -log(P - Q), where `far` has those of -log Q. Stride: ROW."""
    gap = far[0] - near[0]
    odds = 1 / expm1(gap)
    if odds == 0:
        return
    term = 1 + k
    for a in range(1, 1 + k):
        for b in range(1, 1 + a):
            outer = (far[a * ROW] - near[a * ROW]) * (far[b * ROW] - near[b * ROW])
            near[term * ROW] += odds * (near[term * ROW] - far[term * ROW] + (1 + odds) * outer)
            term += 1
    for a in range(1, 1 + k):
        near[a * ROW] += odds * (near[a * ROW] - far[a * ROW])
    near[0] -= log(-expm1(-gap))


@inlined(forceinline=False)
def _report(address: int, out: Any) -> None:
    """Write the terms that the totals amount to."""
    work = record(address, WORK, 0)
    totals, term = doubles(address + work.totals), 1 + work.k
    out[0] = -work.level - math.log(totals[0])
    for a in range(1, 1 + work.k):
        out[a * ROW] = totals[a] / totals[0]
        for b in range(1, 1 + a):
            out[term * ROW] = totals[term] / totals[0] + out[a * ROW] * out[b * ROW]
            term += 1


@inlined
def _find_moving_points(address: int) -> int:
    """List the finite ends and the breaks that move with a predictor."""
    work = record(address, WORK, 0)
    eta, points, moved = (
        doubles(address + work.values + 8 * work.known),
        spare(address, _POINTS),
        spare(address, _MOVED),
    )
    count = 0
    for part in range(0 if work.discrete else 2):
        kernel, outputs = (work.breaks, work.break_count) if part else (work.support, 2)
        for a in range(-1, work.k if kernel else -1):
            held = eta[max(a, 0)]
            eta[max(a, 0)] += 1e-6 * (1 + abs(held)) * (a >= 0)
            found = evaluate_aside(address, kernel, 0)
            eta[max(a, 0)] = held
            for j in range(count, count + outputs):
                if a < 0:
                    points[j], moved[j] = found[(j - count) * ROW], 0.0
                elif found[(j - count) * ROW] != points[j]:
                    moved[j] = 1.0
        for j in range(count, count + outputs if kernel else 0):
            if moved[j] and abs(points[j]) < math.inf:
                points[count] = points[j]
                count += 1
    return count


@inlined
def _holds(address: int, moving: int, a: float, b: float) -> bool:
    """Whether an interval holds a moving point."""
    points, held = spare(address, _POINTS), False
    for j in range(moving):
        held |= a <= points[j] <= b
    return held


@inlined(forceinline=False)
def _displaced(address: int, a: float, b: float, i: int, step_i: float, j: int, step_j: float) -> float:
    """-log P(a < Y <= b) with predictors i and j moved."""
    work = record(address, WORK, 0)
    eta = doubles(address + work.values + 8 * work.known)
    held_i, held_j = eta[i], eta[j]
    eta[i] += step_i
    eta[j] += step_j
    call(work.survey, (address,))
    integral(address, MASS, a, b, 0.0)
    eta[j], eta[i] = held_j, held_i
    return -work.level - math.log(doubles(address + work.totals)[0])


@inlined
def _by_differences(address: int, a: float, b: float, out: Any) -> None:
    """Differentiate numerically. Under the integral sign, the terms of a moving end or kink would be missed."""
    work, steps = record(address, WORK, 0), spare(address, _MOVED)
    k = work.k
    doubles(address + work.block)[0] = a if work.low < a else b
    call(work.density, (address + work.block, 1))
    for i in range(k):
        size = abs(output(address, 1 + i)[0]) + math.sqrt(abs(output(address, k + (i + 1) * (i + 2) // 2)[0]))
        steps[i] = _STEP / size if 0 < size < math.inf else _STEP
    out[0] = centre = _displaced(address, a, b, 0, 0.0, 0, 0.0)
    for i in range(k if centre < math.inf else 0):
        for _ in range(12):
            up = _displaced(address, a, b, i, steps[i], i, 0.0) - centre
            down = _displaced(address, a, b, i, -steps[i], i, 0.0) - centre
            if abs(up) + abs(down) < 4 * _STEP:
                break
            steps[i] *= max(0.01, 2 * _STEP / (abs(up) + abs(down)))
        h = steps[i]
        far_up = _displaced(address, a, b, i, 2 * h, i, 0.0) - centre
        far_down = _displaced(address, a, b, i, -2 * h, i, 0.0) - centre
        out[(1 + i) * ROW] = (8 * (up - down) - (far_up - far_down)) / (12 * h)
        first = 1 + k + i * (i + 1) // 2
        out[(first + i) * ROW] = (16 * (up + down) - (far_up + far_down)) / (12 * h * h)
        for j in range(i):
            both = _displaced(address, a, b, i, h, j, steps[j]) + _displaced(address, a, b, i, -h, j, -steps[j])
            alone = h * h * out[(first + i) * ROW] + steps[j] ** 2 * out[(k + (j + 1) * (j + 2) // 2) * ROW]
            out[(first + j) * ROW] = (both - 2 * centre - alone) / (2 * h * steps[j])
    call(work.survey, (address,))


@inlined
def _around_moving_point(address: int, moving: int, a: float, b: float, out: Any) -> None:
    """Use the other tail where that is free of moving points and does not cancel; else differences."""
    work = record(address, WORK, 0)
    low, high = (b, math.inf) if a == -math.inf else (-math.inf, a)
    one_sided = a == -math.inf or b == math.inf
    if one_sided and not _holds(address, moving, low, high) and integral(address, TERMS, low, high, 0.0) < 0.999:
        _report(address, output(address, 0))
        for term in range(1 + work.k + work.k * (work.k + 1) // 2):
            out[term * ROW] = 0.0
        take_away(out, output(address, 0), work.k)
    else:
        _by_differences(address, a, b, out)


@inlined
def _sort(rows: Any, count: int, lower: Any, upper: Any) -> None:
    """Order the rows so that each tail holds the one before it, and equal intervals come together."""
    for j in range(1, count):
        row = rows[j]
        key = (upper[row] == math.inf, -lower[row], upper[row])
        while j > 0 and key < (upper[rows[j - 1]] == math.inf, -lower[rows[j - 1]], upper[rows[j - 1]]):
            rows[j] = rows[j - 1]
            j -= 1
        rows[j] = row


@Routine
def interval_terms(address: int, request_address: int) -> None:
    """Answer a REQUEST. Where neighbours share their parameters, a row only adds what its interval has more."""
    work, request = record(address, WORK, 0), record(request_address, REQUEST, 0)
    rows, lower, upper = int64s(request.rows), doubles(request.lower), doubles(request.upper)
    block, values = doubles(request.block), doubles(address + work.values)
    mover, power = request.mover, request.power
    for j in range(request.count if mover else 0):  # move the ends instead, which leaves the derivatives as they are
        row = rows[j]
        eta = block[mover * ROW + row]
        shift, scale = (0.0, math.exp(-eta / power)) if power else (eta, 1.0)
        lower[row], upper[row] = (lower[row] - shift) * scale, (upper[row] - shift) * scale
    if mover or request.varies >> (1 + work.known) == 0:
        _sort(rows, request.count, lower, upper)
    work.careful, moving = work.mixture, 0
    done_low = done_high = math.nan  # the interval that the totals hold
    for j in range(request.count):
        row, changed = rows[j], j == 0
        for i in range(work.known + work.k):
            value = 0.0 if 1 + i == mover else block[(1 + i) * ROW + row * (request.varies >> (1 + i) & 1)]
            changed |= value != values[i]
            values[i] = value
        if changed:
            moving, done_low, done_high = _find_moving_points(address), math.nan, math.nan
            call(work.survey, (address,))
            if j == 0 and not work.careful and not abs(integral(address, MASS, -math.inf, math.inf, 0.0) - 1) < 1e-9:
                work.careful = 1
                call(work.survey, (address,))
        a, b, out = lower[row], upper[row], doubles(request.out + 8 * row)
        if _holds(address, moving, a, b):
            _around_moving_point(address, moving, a, b, out)
            done_low = done_high = math.nan
            continue
        work.task, work.power, work.a, work.b, work.keep = TERMS, 0.0, a, b, 1
        if b == done_high and a <= done_low:
            work.b = done_low
        elif a == done_low and b >= done_high:
            work.a = done_high
        else:
            work.keep = 0
        call(work.integrate, (address,))
        _report(address, out)
        done_low, done_high = a, b
        if out[0] != out[0]:  # the point will be refused, and each such failure is slow
            for later in range(j + 1, request.count):
                doubles(request.out)[rows[later]] = math.nan
            return
