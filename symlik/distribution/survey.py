"""Find where a density's mass lies: cut the support at its breaks, and each piece into cells of one peak."""

import math
from typing import Any

import numpy as np

from symlik.distribution.charts import place
from symlik.distribution.workspace import (
    CELL,
    CELLS,
    GUESS,
    LOCATION,
    LOG_SCALE,
    MOST_CELLS,
    SCALE,
    WORK,
    evaluate_aside,
    output,
    spare,
)
from symlik.numerics.elementary import log, select
from symlik.numerics.jit import Routine, inlined
from symlik.numerics.kernel import ROW
from symlik.numerics.memory import call, doubles, record

# Coordinates of the first probes, dense near the hint and reaching e**116 away. A quick search takes every eighth.
_PROBES = 0.35 * np.sinh((np.arange(128) - 64) * 6.5 / 64)
_FEW = 16
_LISTABLE = 48  # so few integers are summed sooner than searched
_MOST_HINTS = 32
_CELL_WORDS = CELL.itemsize // 8
_GRID, _MERITS, _ZOOM_GRID, _ZOOM_MERITS, _POLES, _HINTS = range(6)  # spare rows


@inlined
def _insert(ordered: Any, count: int, value: float) -> int:
    """Add a pole to the sorted list, unless it is there already or outside the first and last."""
    j = count - 1
    if not ordered[0] < value < ordered[j]:
        return count
    while ordered[j - 1] > value:
        j -= 1
    if ordered[j - 1] == value:
        return count
    for later in range(count, j, -1):
        ordered[later] = ordered[later - 1]
    ordered[j] = value
    return count + 1


@inlined
def _find_poles(address: int) -> int:
    """List the support's ends and the breaks between them. A count's break is set apart by a pole on either side."""
    work, poles = record(address, WORK, 0), spare(address, _POLES)
    low, high, count = work.least, work.most, 2
    if work.support:
        ends = evaluate_aside(address, work.support, 0)
        low, high = max(low, ends[0]), min(high, ends[ROW])
    if work.discrete:
        low, high = np.ceil(low) - 0.5, np.floor(high) + 0.5
    work.low = poles[0] = low
    work.high = poles[1] = high
    if work.breaks:
        breaks = evaluate_aside(address, work.breaks, 0)
        for j in range(work.break_count * (1 + work.discrete)):
            at = np.floor(breaks[j // 2 * ROW]) + j % 2 - 0.5 if work.discrete else breaks[j * ROW]
            count = _insert(poles, count, at)
    return count


@inlined
def _find_hints(address: int) -> tuple[int, float, bool]:
    """List likely places of peaks. Gives their number, a typical distance, and whether there is a location."""
    work, hints = record(address, WORK, 0), spare(address, _HINTS)
    theta, roles = evaluate_aside(address, work.inverse_link, work.known), doubles(work.roles)
    located, count, scale = False, 0, math.nan
    for j in range(work.k):
        located |= roles[j] == LOCATION
    for j in range(work.k):
        role, value, power = roles[j], theta[j * ROW], roles[work.k + j]
        if role in (SCALE, LOG_SCALE):
            value = math.exp((math.log(abs(value)) if role == SCALE else value) / power)
            scale = scale if scale > 0 else value
        useful = role == LOCATION if located else count == 0 and role in (SCALE, LOG_SCALE, GUESS)
        if (useful or work.careful) and count < _MOST_HINTS:
            hints[count] = value
            count += 1
    return count, scale if 0 < scale < math.inf else 1.0, located


@inlined(forceinline=False)
def _probe(address: int, row: int, count: int, centre: float, reach: float, below: float, above: float) -> None:
    """Rate the points at the signed coordinates in a spare row, into the next row.

    The merit is the log density, lowered near a pole so that a singularity there does not count as a peak.
    """
    work, grid, merits = record(address, WORK, 0), spare(address, row), spare(address, row + 1)
    y, nll = doubles(address + work.block), output(address, 0)
    whole = work.discrete != 0
    first, last = below + 0.5 * whole, above - 0.5 * whole
    down, up = min(reach, last - centre), min(reach, centre - first)
    for i in range(count):
        rising = grid[i] > 0
        point = place(centre, select(rising, up, down), select(rising, last, first), abs(grid[i]))[0]
        y[i] = select(whole, np.floor(point + 0.5), point)
    call(work.nll, (address + work.block, count))
    trusted = max(1e13, 1e3 * abs(centre)) if whole else math.inf  # beyond, a count's log-gammas may be all noise
    for i in range(count):
        nearness = 1 / (y[i] - below) + 1 / (above - y[i])
        merit = -nll[i] - log(select(nearness > 0, nearness, 1.0))
        merits[i] = select((abs(merit) < math.inf) & (abs(y[i]) <= trusted), merit, -math.inf)


@inlined(forceinline=False)
def _add_cell(address: int, peak: float, width: float, height: float, below: float, above: float) -> None:
    """Give a peak its cell, in order, unless it has one."""
    work = record(address, WORK, 0)
    if work.discrete:
        peak, width = np.floor(peak + 0.5) - 0.5, max(width, 1.0)
    at = 0
    for j in range(work.cells):
        other = record(address + CELLS, CELL, j)
        if other.below == below and abs(other.peak - peak) <= min(other.width, width, (above - below) / 8):
            other.width = min(other.width, width)
            return
        at += other.below < below or (other.below == below and other.peak < peak)
    if work.cells < MOST_CELLS:
        words, size = doubles(address + CELLS), _CELL_WORDS
        for j in range(work.cells * size - 1, at * size - 1, -1):
            words[j + size] = words[j]
        cell = record(address + CELLS, CELL, at)
        cell.peak, cell.width, cell.peak_height, cell.below, cell.above = peak, width, height, below, above
        work.cells += 1


@inlined
def _climb(address: int, centre: float, reach: float, below: float, above: float) -> None:
    """Probe around a hint, and close in on each local maximum until its neighbours are nearly as high."""
    work = record(address, WORK, 0)
    grid, merits = spare(address, _GRID), spare(address, _MERITS)
    zoom, zoom_merits = spare(address, _ZOOM_GRID), spare(address, _ZOOM_MERITS)
    y, nll = doubles(address + work.block), output(address, 0)
    count = len(_PROBES) if work.careful else _FEW
    for i in range(count):
        grid[i] = _PROBES[i * (len(_PROBES) // count)]
    _probe(address, _GRID, count, centre, reach, below, above)
    top, rising, current = -math.inf, True, True  # the last: whether the block still holds these probes
    for i in range(count):
        top = max(top, merits[i])
    for i in range(count):
        first, last = i == 0, i == count - 1
        if not first and merits[i] != merits[i - 1]:
            rising = merits[i] > merits[i - 1]
        if not (rising and merits[i] > (-math.inf if last else merits[i + 1])):
            continue
        if merits[i] < top and abs(grid[i]) > 25:  # more likely rounding error than a second peak
            continue
        left, best, right = -700.0 if first else grid[i - 1], grid[i], 700.0 if last else grid[i + 1]
        at, rated, settled = i, merits, current and not (first or last)
        for _ in range(18):
            if settled:
                gentle = rated[at] - min(rated[at - 1], rated[at + 1]) < 4
                if gentle or (work.discrete and y[at + 1] - y[at - 1] <= 2):
                    break
            for j in range(_FEW):
                zoom[j] = best + (j - 8) * ((best - left) / 8 if j < 8 else (right - best) / 7)
            _probe(address, _ZOOM_GRID, _FEW, centre, reach, below, above)
            at, rated, settled, current = 8, zoom_merits, True, False
            for j in range(1, _FEW - 1):
                at = j if rated[j] > rated[at] else at
            left, best, right = zoom[at - 1], zoom[at], zoom[at + 1]
        if rated[at] >= top or rated[at] > -750:
            # A normal density of this width would fall between the neighbours as this one does.
            drop = min(max(2 * rated[at] - rated[at - 1] - rated[at + 1], 0.02), 8.0)
            width = max((y[at + 1] - y[at - 1]) / (2 * math.sqrt(drop)), 1e-15 * abs(y[at]), 1e-305)
            _add_cell(address, y[at], width * (1e-3 if work.careful else 1.0), -nll[at], below, above)


@inlined
def _middle(below: float, above: float, scale: float) -> float:
    """Where to start probing when no hint lies between two poles."""
    if below == -math.inf:
        return 0.0 if above == math.inf else above - max(scale, 1e-9 * abs(above))
    return below + max(scale, 1e-9 * abs(below)) if above == math.inf else below / 2 + above / 2


@Routine
def survey(address: int) -> None:
    """Load the known values and predictors at `work.values`, and find the support and its cells."""
    work = record(address, WORK, 0)
    values, block = doubles(address + work.values), doubles(address + work.block)
    poles, hints = spare(address, _POLES), spare(address, _HINTS)
    for j in range(work.known + work.k):
        for i in range(1 if j >= work.known else len(_PROBES) if work.careful else _FEW + 2):
            block[(1 + j) * ROW + i] = values[j]
    work.cells = 0
    pole_count = _find_poles(address)
    hint_count, scale, located = _find_hints(address)
    for piece in range(pole_count - 1):
        below, above = poles[piece], poles[piece + 1]
        if not below < above:
            continue
        if work.discrete and above - below <= _LISTABLE:
            _add_cell(address, below + 0.5, 1.0, -math.inf, below, above)
            continue
        first, last = below + 0.5 * work.discrete, above - 0.5 * work.discrete
        searched = False
        for j in range(hint_count + 1):
            centre = hints[j] if j < hint_count else _middle(first, last, scale)
            if first < centre < last and not (j == hint_count and searched):
                room = min(centre - first, last - centre)
                _climb(address, centre, scale if located or room == math.inf else room, below, above)
                if work.careful and j < hint_count:  # a narrow component on a wide one's slope is no local maximum
                    _add_cell(address, centre, 1e-9 * min(room, scale + abs(centre)), -math.inf, below, above)
                searched = not work.careful
    for j in range(work.mass_count):
        at = doubles(work.masses)[j]
        _add_cell(address, at, 0.0, -math.inf, at, at)
    for j in range(work.cells):
        cell = record(address + CELLS, CELL, j)
        cell.low, cell.high = cell.below, cell.above
        if j > 0 and record(address + CELLS, CELL, j - 1).above == cell.above > cell.below:
            before = record(address + CELLS, CELL, j - 1)
            cut = before.peak / 2 + cell.peak / 2
            before.high = cell.low = np.floor(cut) + 0.5 if work.discrete else cut
