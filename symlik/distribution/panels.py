"""One panel of a march: where its nodes lie, and the integrand's values there."""

import math
from typing import Any

import numpy as np

from symlik.distribution.charts import coordinate, place
from symlik.distribution.workspace import (
    TERMS,
    WORK,
    output,
    spare,
)
from symlik.numerics.elementary import exp, log, select
from symlik.numerics.jit import inlined
from symlik.numerics.memory import call, doubles, record
from symlik.numerics.quadrature import (
    NODES,
    POSITIONS,
    realign,
)

LAST = NODES - 1
LOGS, DISTANCES, ACTUAL, VALUES, MASSES, SCRATCH, MATRIX = range(7)  # spare rows; the last takes two


@inlined(forceinline=False)
def _mend(address: int, row: Any, resolved: int, rounded: bool) -> None:
    """Continue a kernel's outputs past the horizon, and undo the rounding of the nodes."""
    if resolved < NODES:
        distances, last, earlier = spare(address, DISTANCES), row[NODES], row[NODES + 1]
        # The score grows as a power near an end that moves; all else is linear in the log of the distance.
        growing = last / earlier > 4 and abs(last) > 1e4
        for i in range(resolved, NODES):
            steps = (distances[i] - distances[NODES]) / (distances[NODES] - distances[NODES + 1])
            row[i] = last * math.exp(steps * math.log(last / earlier)) if growing else last + steps * (last - earlier)
    if rounded:
        realign(row, spare(address, MATRIX), spare(address, SCRATCH))


@inlined
def lay_curved(address: int, start: float, width: float) -> tuple[int, bool]:
    """Lay a panel's nodes on the chart. Gives how many lie before the horizon, and whether rounding displaced them."""
    work = record(address, WORK, 0)
    origin, behind, pole = work.origin, work.behind, work.pole
    y, logs, distances = doubles(address + work.block), spare(address, LOGS), spare(address, DISTANCES)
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
    rounded = abs(y[1] - y[0]) < 3e-5 * abs(y[0]) or abs(y[LAST] - y[LAST - 1]) < 3e-5 * abs(y[LAST])
    rounded |= work.discrete != 0
    if rounded:
        for i in range(NODES + 2 if work.discrete else 0):
            y[i] = np.floor(y[i] + 0.5)
        actual = spare(address, ACTUAL)
        for i in range(NODES):
            actual[i] = select(i < resolved, (coordinate(origin, behind, pole, y[i]) - start) / width, POSITIONS[i])
    for i in range(resolved, NODES):
        y[i] = y[NODES]
    return resolved, rounded


@inlined
def lay_straight(address: int, start: float, width: float, listed: bool) -> None:
    """Lay a panel's nodes on `width` integers: one on each, or on those nearest to the rule's positions."""
    work = record(address, WORK, 0)
    y, logs = doubles(address + work.block), spare(address, LOGS)
    origin, direction = work.origin, np.sign(work.pole - work.origin)
    actual = spare(address, ACTUAL)
    for i in range(NODES):
        along = 0.5 + select(listed, min(i, width - 1), np.floor(width * POSITIONS[i]))
        y[i], actual[i] = origin + direction * (start + along), along / width
        logs[i] = select(listed & (i >= width), -math.inf, 0.0)


@inlined
def find_values(address: int, resolved: int, rounded: bool) -> float:
    """Find the integrand's logs, and its values relative to the greatest, whose log is returned."""
    work = record(address, WORK, 0)
    y, nll = doubles(address + work.block), output(address, 0)
    logs, values = spare(address, LOGS), spare(address, VALUES)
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
def find_factors(address: int, resolved: int, rounded: bool) -> None:
    """Multiply the values by the nll's gradient g, and by its Hessian less g g' (by g g' for the information)."""
    work = record(address, WORK, 0)
    k, values, observed = work.k, spare(address, VALUES), work.task == TERMS
    call(work.density, (address + work.block, NODES + 2 * (resolved < NODES)))
    rounded &= work.discrete != 0 or not work.support  # no polynomial follows a score that grows towards an end
    if resolved < NODES or rounded:
        for term in range(1, 1 + k + k * (k + 1) // 2):
            _mend(address, output(address, term), resolved, rounded)
    term = 1 + k
    for a in range(k):
        first, factor = output(address, 1 + a), factor_row(address, 1 + a)
        for i in range(NODES):
            factor[i] = select(values[i] > 0, values[i] * first[i], 0.0)
        for b in range(a + 1):
            other, second, product = output(address, 1 + b), output(address, term), factor_row(address, term)
            for i in range(NODES):
                outer = factor[i] * other[i]
                product[i] = select(values[i] > 0, select(observed, values[i] * second[i] - outer, outer), 0.0)
            term += 1


@inlined
def factor_row(address: int, term: int) -> Any:
    return doubles(address + record(address, WORK, 0).factors + 8 * NODES * term)
