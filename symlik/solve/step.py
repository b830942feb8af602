"""Compiled: the trust-region step from the sums at the current point."""

import math
from typing import Any

from symlik.model.plan import SCORING
from symlik.numerics.arrow import backward, cholesky, forward, place, quadratic
from symlik.numerics.jit import Routine, inlined
from symlik.numerics.lanes import clear, copy, dot
from symlik.numerics.memory import doubles, int64s, layout, record

SEARCH = layout(
    """
    p d lapack propose scoring curved projecting patience
    trial fresh theta sums factor step scale damping spare unit held resting drift marks linear stride
    status mode wanted passes iterations idle refusals corrections parked newton definite whole
    """,
    "rows tolerance closeness first_radius radius length predicted decrement previous marked floor pivot grain",
)

REACH = 4.0  # units that one step may move a coefficient on a log or logit scale: further lie plateaus
SLOW = 15  # iterations that an ordinary fit does not need
_SINGULAR = 1e-14  # a pivot below this share of its diagonal entry is rounding error


@inlined(forceinline=False)
def _solve(address: int, ridge: float, shift: float) -> float:
    """Solve (H + damping + ridge diag(H) + shift D^2) step = -g for the free coefficients; give the least pivot."""
    search = record(address, SEARCH, 0)
    p, d = search.p, search.d
    factor, step, gradient = doubles(search.factor), doubles(search.step), doubles(search.sums + 8)
    scale, damping, resting = doubles(search.scale), doubles(search.damping), int64s(search.resting)
    copy(search.sums + 8 * (1 + p), search.factor, d + (p - d) * p)
    for j in range(p):
        at = place(j, j, p, d)
        factor[at] += damping[j] + ridge * abs(factor[at]) + shift * scale[j] ** 2
        step[j] = 0.0 if resting[j] else -gradient[j]
        if resting[j]:
            for i in range(max(j, d), p):
                factor[place(i, j, p, d)] = 0.0
            if j >= d:
                clear(search.factor + 8 * place(j, 0, p, d), j)
            factor[at] = 1.0
    pivot = cholesky(search.factor, p, d, search.lapack, search.spare)
    if not pivot > _SINGULAR:
        return 0.0
    forward(search.factor, p, d, search.step)
    backward(search.factor, p, d, search.step)
    length = 0.0
    for j in range(p):
        length += (scale[j] * step[j]) ** 2
    search.length = math.sqrt(length)
    return pivot


@inlined
def _fit_to_radius(address: int, search: Any) -> bool:
    """Find the shift whose step is about as long as the radius (More and Sorensen, 1983)."""
    p, scale, step, spare = search.p, doubles(search.scale), doubles(search.step), doubles(search.spare)
    slope = 0.0
    for j in range(p):
        slope += 0.0 if int64s(search.resting)[j] else (doubles(search.sums + 8)[j] / scale[j]) ** 2
    if search.radius == math.inf:
        search.radius = max(math.sqrt(slope), 1.0)
    radius, solved = search.radius, search.definite != 0
    low, high, shift = 0.0, math.inf, 0.0
    for _ in range(100):
        if solved:
            if search.length <= 1.1 * radius and (search.length >= 0.8 * radius or shift - low < 0.05 * shift):
                return True
            if search.length > radius:
                low = shift
            elif shift < 1e-12:
                return True
            else:
                high = shift
            for j in range(p):
                spare[j] = scale[j] ** 2 * step[j]
            forward(search.factor, p, search.d, search.spare)
            shift += search.length**2 / dot(search.spare, search.spare, p) * (search.length / radius - 1)
        else:
            low = shift
        if not low < shift < high:
            shift = max(10 * low, 1e-3) if high == math.inf else max(math.sqrt(low * high), 1e-3 * high)
        solved = _solve(address, 0.0, shift) > 0
    return solved


@inlined
def _reach(search: Any, j: int) -> float:
    """How far coefficient j may move, or 0 for any distance. It grows in a long search, as a steep slope needs."""
    unit = doubles(search.unit)[j]
    return (
        max(REACH * unit, abs(doubles(search.theta)[j]) / 2) if search.iterations > SLOW and unit > 0 else REACH * unit
    )


@inlined
def _hurry(search: Any) -> None:
    """Lengthen the step of a coefficient that is on its own way to a limit, such as that of a level without events.

    There the gain left falls exponentially, so Newton's step is the same every time.
    """
    p, step, stride, unit = search.p, doubles(search.step), doubles(search.stride), doubles(search.unit)
    for j in range(p):
        own, slope = step[j], doubles(search.sums + 8)[j]
        alone = abs(slope + doubles(search.sums + 8 * (1 + p))[place(j, j, p, search.d)] * own) < 0.1 * abs(slope)
        steady = abs(own - stride[j]) < 0.1 * abs(own) and abs(own) > 0.1 * unit[j] > 0
        if search.whole and alone and steady and 3e-9 < -slope * own / search.grain < (0.3 if j < search.d else 1e-3):
            step[j] *= 5
        stride[j] = own


@inlined
def _correct(address: int, search: Any) -> None:
    """Move a disappointing trial point back to the floor of a curved valley, if that promises to redeem it.

    The move is Newton's step there in a curve's linear coefficients, which makes the search a variable projection
    (Golub and Pereyra, 1973). Failing those, it is in all coefficients but the one that went furthest.
    """
    p, theta, trial, step = search.p, doubles(search.theta), doubles(search.trial), doubles(search.step)
    resting, unit, length = int64s(search.resting), doubles(search.unit), search.length
    if search.corrections == 0:
        leader, furthest = 0, 0.0
        for j in range(p):
            if abs(step[j]) * doubles(search.scale)[j] > furthest:
                leader, furthest = j, abs(step[j]) * doubles(search.scale)[j]
        for j in range(p):
            resting[j] |= int64s(search.linear)[j] == 0 if search.projecting else j == leader
    clear(search.damping, p)
    search.sums, search.fresh = search.fresh, search.sums
    promising = _solve(address, 1e-13, 0.0) > 0
    promise = -dot(search.sums + 8, search.step, p) / 2
    search.sums, search.fresh, search.length = search.fresh, search.sums, length
    gain = doubles(search.sums)[0] - doubles(search.fresh)[0]
    promising &= promise > 0.1 * search.predicted and gain + 3 * promise > 0.25 * search.predicted
    for j in range(p):
        promising &= unit[j] == 0 or abs(step[j]) < _reach(search, j)
    for j in range(p):
        trial[j] += step[j] if promising else 0.0
        step[j] = trial[j] - theta[j]
    search.corrections = search.corrections + 1 if promising else 0


@Routine
def propose(address: int, correcting: int) -> None:
    """Set the step, the gain that it should bring, and what kind of step it is; or else correct the last one."""
    search = record(address, SEARCH, 0)
    if correcting:
        _correct(address, search)
        return
    p, d = search.p, search.d
    step, unit, damping = doubles(search.step), doubles(search.unit), doubles(search.damping)
    gradient, curvature = doubles(search.sums + 8), doubles(search.sums + 8 * (1 + p))
    damped = False
    for j in range(p):
        # Curvature enough that the coefficient alone would stay within reach, which also carries it off a plateau.
        needed = abs(gradient[j]) / _reach(search, j) - curvature[place(j, j, p, d)] if unit[j] > 0 else 0.0
        damping[j] = needed if needed > 0 and not int64s(search.resting)[j] else 0.0
        damped |= damping[j] > 0
        if search.curved and search.mode == SCORING and unit[j] > 0:
            # A spread's own step overshoots when the residuals have just shrunk, and the curve's would be blamed.
            damping[j] = max(damping[j], 0.7 * abs(gradient[j]) / unit[j])
    for ridge in (0.0, 1e-12, 1e-9):
        pivot = _solve(address, ridge, 0.0)
        search.pivot, search.definite = pivot if ridge == 0 else 0.0, pivot > 0
        if pivot > 0:
            break
    search.decrement = -dot(search.sums + 8, search.step, p) if search.definite else math.inf
    search.newton = search.definite and not damped
    search.whole = search.newton
    if not search.definite or search.length > 1.1 * search.radius and search.decrement > search.floor:  # noqa: RUF021
        search.whole = False
        if not _fit_to_radius(address, search):
            clear(search.step, p)
    excess = 1.0
    for j in range(p):
        excess = max(excess, abs(step[j]) / (1.5 * _reach(search, j)) if unit[j] > 0 else 0.0)
    if excess > 1:
        search.whole, search.length = False, search.length / excess
        for j in range(p):
            step[j] /= excess
    search.predicted = (
        -dot(search.sums + 8, search.step, p) - quadratic(search.sums + 8 * (1 + p), p, d, search.step) / 2
    )
    _hurry(search)
