"""Tail probabilities and quantiles, read from a table of panels with polynomial antiderivatives."""

import math

import numpy as np

from symlik.distribution.charts import coordinate, place
from symlik.distribution.integrals import JOB, integral
from symlik.distribution.workspace import (
    AFTER,
    BEFORE,
    CELL,
    CELLS,
    CURVED,
    EDGES,
    LISTED,
    MASS,
    ORDER,
    PANEL,
    PANEL_SIZE,
    TABLE,
    TABLE_BYTES,
    WORK,
    spare,
)
from symlik.numerics.elementary import expm1, log, log1p, select
from symlik.numerics.jit import Routine, inlined
from symlik.numerics.memory import doubles, int64s, record
from symlik.numerics.quadrature import NODES, antiderivative, polynomial, slope

_SHALLOW, _DEEP = 1e-8, 1e-308  # the least tail probabilities for which a table is accurate
_FEWEST_ROWS = 5  # for a table to be quicker than an integral each
_MASS, _RATE = 2 * NODES + 1, NODES + 1  # places among a panel's values
FUZZ = 1e-11  # so that a count's quantile undoes its cdf, whatever their rounding errors

# Many quantiles come from polynomials in the tail probability: one for each eighth of an octave, found by its bits.
_OCTAVES, _DEGREE = 13, 7
_PIECES = 8 * _OCTAVES
_FEWEST_INVERTED = 40 * _PIECES
_LOBATTO = -np.cos(np.pi * np.arange(_DEGREE + 1) / _DEGREE)
_CHECKED = 0.6 * _LOBATTO[3] + 0.4 * _LOBATTO[4]
MEMORY = TABLE_BYTES + 8 * 2 * _PIECES * (_DEGREE + 1)


@inlined(forceinline=False)
def _point(at: int, share: float) -> float:
    """The y that lies a share of the way along a panel."""
    panel = record(at, PANEL, 0)
    u = panel.start + share * panel.width
    if panel.kind == CURVED:
        return place(panel.origin, panel.behind, panel.pole, u)[0]
    return panel.origin + u * np.sign(panel.pole - panel.origin)


@inlined(forceinline=False)
def _tabulate(address: int, table: int, least: float) -> float:
    """Build the table for tail probabilities down to `least`, and give the total mass."""
    work = record(address, WORK, 0)
    work.table, work.floor = table, math.log(least)
    mass = integral(address, TABLE, -math.inf, math.inf, 0.0)
    order, edges = int64s(table + ORDER), doubles(table + EDGES)
    before, after, total = doubles(table + BEFORE), doubles(table + AFTER), 0.0
    for j in range(work.panels):
        panel, values = record(order[j], PANEL, 0), doubles(order[j] + PANEL_SIZE)
        for i in range(NODES):
            values[i] /= mass
        if panel.kind == LISTED:  # the masses from each integer onward, then those up to each
            inner = outer = 0.0
            for i in range(NODES):
                inner += values[i]
                values[NODES + 2 + i] = inner
            for i in range(NODES - 1, -1, -1):
                outer += values[i]
                values[i] = outer
            values[NODES] = values[NODES + 1] = 0.0
        else:
            rate = log(values[NODES - 1] / values[0])
            antiderivative(values, math.inf if panel.kind == CURVED else panel.width, spare(address, 0))
            values[_MASS], values[_RATE] = max(polynomial(values, 1.0), 0.0), rate if abs(rate) < 50 else 0.0
        edges[j], before[j] = _point(order[j], 0.0 if panel.pole > panel.origin else 1.0), total
        total += values[_MASS]
        if panel.pole == panel.origin:  # a point mass counts from its own value on
            edges[j] = np.nextafter(panel.origin, -math.inf)
            for earlier in range(j):
                edges[earlier] = min(edges[earlier], edges[j])
    total = 0.0
    for j in range(work.panels - 1, -1, -1):
        after[j] = total
        total += doubles(order[j] + PANEL_SIZE)[_MASS]
    return mass if work.panels else math.nan


@inlined
def _last_below(address: int, count: int, sign: float, value: float) -> int:
    """The last place of a sorted row where sign * entry is below the value, or 0."""
    row, found = doubles(address), 0
    while count > 1:
        half = count >> 1
        found += half * (sign * row[found + half] < value)
        count -= half
    return found


@inlined
def _read(table: int, panels: int, y: float) -> tuple[float, float]:
    """The masses below and above y."""
    j = _last_below(table + EDGES, panels, 1.0, y)
    at = int64s(table + ORDER)[j]
    panel, values = record(at, PANEL, 0), doubles(at + PANEL_SIZE)
    upward = panel.pole > panel.origin
    u = (y - panel.origin) * select(upward, 1.0, -1.0)
    if panel.kind == CURVED:
        beyond = (y >= panel.pole) == upward
        u = select(beyond, math.inf, select(u > 0, coordinate(panel.origin, panel.behind, panel.pole, y), 0.0))
    along = min(max(u - panel.start, 0.0), panel.width)
    if panel.kind == LISTED:
        inner, outer = values[NODES + 1 + int(along)], values[int(along)]
    else:
        inner = min(max(polynomial(values, 2 * along / panel.width - 1), 0.0), values[_MASS])
        outer = values[_MASS] - inner
    below, above = select(upward, inner, outer), select(upward, outer, inner)
    return doubles(table + BEFORE)[j] + below, doubles(table + AFTER)[j] + above


@inlined
def _tail(address: int, y: float, upper: bool) -> float:
    """One tail probability without a table, from the side that lacks the peak unless that would cancel."""
    above = y > record(address + CELLS, CELL, 0).peak
    while True:
        tail = integral(address, MASS, y if above else -math.inf, math.inf if above else y, 0.0)
        if above == upper:
            return min(tail, 1.0) if tail == tail else tail
        if tail < 0.9:
            return 1 - tail
        above = upper


@Routine
def probabilities(address: int, job_address: int) -> None:
    """Answer with P(Y > y) if the job's option is set, and else with P(Y <= y)."""
    work, job = record(address, WORK, 0), record(job_address, JOB, 0)
    sources, inputs, upper = int64s(job.sources), work.known + work.k, job.option != 0
    points, step, out = doubles(sources[2 * inputs]), sources[2 * inputs + 1], doubles(job.out)
    tabulated, least = job.last - job.first >= _FEWEST_ROWS, _SHALLOW
    if tabulated:
        job.mass = _tabulate(address, job.memory, least)
    elif job.repeated and work.cells and not work.careful:
        job.mass = 1.0
    else:
        job.mass = integral(address, MASS, -math.inf, math.inf, 0.0)
    row, last = job.first, job.last if job.mass > 0 else 0
    while row < last:
        y = np.floor(points[row * step]) + 0.5 if work.discrete else points[row * step]
        if not (work.low < y < work.high or (y == work.low and work.mass_count)):
            out[row] = y if y != y else 1.0 * ((y >= work.high) != upper)
        elif tabulated:
            below, above = _read(job.memory, work.panels, y)
            wanted, other = (above, below) if upper else (below, above)
            out[row] = select(wanted < other, wanted, 1 - other)
            if wanted < least and least > _DEEP:
                least = _DEEP
                tabulated = last - row > 20 * _FEWEST_ROWS and _tabulate(address, job.memory, least) > 0
                continue
        else:
            out[row] = _tail(address, y, upper)
        row += 1


@inlined(forceinline=False)
def _solve(address: int, tail: float, upper: bool) -> float:
    """The y with this mass above or below it. For a count it is to be rounded to the nearest integer."""
    work = record(address, WORK, 0)
    if work.discrete or work.mass_count:
        tail = tail * (1 + FUZZ) + 6e-17 if upper else tail * (1 - FUZZ)
    if upper:
        j = _last_below(work.table + AFTER - 8, work.panels, -1.0, -tail)
    else:
        j = _last_below(work.table + BEFORE, work.panels, 1.0, tail)
    at = int64s(work.table + ORDER)[j]
    panel, values = record(at, PANEL, 0), doubles(at + PANEL_SIZE)
    tail -= doubles(work.table + (AFTER if upper else BEFORE))[j]
    inward = (panel.pole > panel.origin) != upper  # whether the tail comes in by the panel's start
    if panel.kind == LISTED:
        count = 0
        for i in range(1, int(panel.width)):
            count += values[NODES + 1 + i] < tail if inward else values[i] >= tail
        return panel.origin + (panel.start + count + 0.5) * np.sign(panel.pole - panel.origin)
    target = tail if inward else values[_MASS] - tail
    share, rate = min(max(target / values[_MASS], 0.0), 1.0), values[_RATE]
    x = 2 * (log1p(share * expm1(rate)) / rate if rate else share) - 1  # exact for an exponential integrand
    left, right = -1.0, 1.0
    for _ in range(60):
        miss = polynomial(values, x) - target
        left, right = select(miss < 0, x, left), select(miss < 0, right, x)
        change = miss / slope(values, x)
        x -= change
        if abs(change) < 1e-8:
            break
        x = x if left < x < right else (left + right) / 2
    return _point(at, min(max((x + 1) / 2, 0.0), 1.0))


@inlined
def _invert(address: int, pieces: int) -> None:
    """Interpolate the quantile on each piece, in Newton's form. A piece that misses at a further point gets NaN."""
    for piece in range(2 * _PIECES):
        upper, octave, eighth = piece >= _PIECES, piece % _PIECES // 8, piece % 8
        half = 2.0 ** (octave - _OCTAVES - 5)
        middle, coefficients = half * (17 + 2 * eighth), doubles(pieces + 8 * (_DEGREE + 1) * piece)
        for i in range(_DEGREE + 1):
            coefficients[i] = _solve(address, middle + half * _LOBATTO[i], upper)
        span = abs(coefficients[_DEGREE] - coefficients[0])
        for order in range(1, _DEGREE + 1):
            for i in range(_DEGREE, order - 1, -1):
                coefficients[i] = (coefficients[i] - coefficients[i - 1]) / (_LOBATTO[i] - _LOBATTO[i - order])
        exact = _solve(address, middle + half * _CHECKED, upper)
        if not abs(_interpolate(pieces, piece, _CHECKED) - exact) <= 2e-11 * span + 2e-15 * abs(exact):
            coefficients[0] = math.nan


@inlined(fastmath={"contract"})
def _interpolate(pieces: int, piece: int, x: float) -> float:
    coefficients = doubles(pieces + 8 * (_DEGREE + 1) * piece)
    value = coefficients[_DEGREE]
    for i in range(_DEGREE - 1, -1, -1):
        value = value * (x - _LOBATTO[i]) + coefficients[i]
    return value


@Routine
def quantiles(address: int, job_address: int) -> None:
    """Answer with the least y whose cdf reaches q."""
    work, job = record(address, WORK, 0), record(job_address, JOB, 0)
    sources, inputs = int64s(job.sources), work.known + work.k
    levels, step, out = doubles(sources[2 * inputs]), sources[2 * inputs + 1], doubles(job.out)
    least, inverted, discrete = 0.1, job.last - job.first >= _FEWEST_INVERTED, work.discrete != 0
    for row in range(job.first, job.last):
        tail = min(levels[row * step], 1 - levels[row * step])
        least = tail if 0 < tail < least else least
    job.mass = _tabulate(address, job.memory, min(least, 2.0 ** (-_OCTAVES - 1)) if inverted else least)
    if not job.mass > 0:
        return
    pieces = job.memory + TABLE_BYTES
    if inverted:
        _invert(address, pieces)
    for row in range(job.first, job.last):
        q, y = levels[row * step], math.nan
        tail, upper = min(q, 1 - q), q > 0.5
        bits = np.float64(tail).view(np.int64)
        piece = (bits >> 49) - 8 * (1022 - _OCTAVES)
        if inverted and 0 <= piece < _PIECES:
            y = _interpolate(pieces, piece + _PIECES * upper, (bits & (1 << 49) - 1) * 2.0**-48 - 1)
        if y != y or (discrete and abs(y - np.floor(y) - 0.5) < 1e-4):
            if tail > 0:
                y = _solve(address, tail, upper)
            elif tail == 0:
                y = _end(address, upper)
        out[row] = np.ceil(y - 0.5) + 0.0 if discrete else y


@inlined
def _end(address: int, upper: bool) -> float:
    """An end of the support, leaving out any counts there that have no mass."""
    work = record(address, WORK, 0)
    if upper:
        return work.high - 0.5 * work.discrete
    for j in range(work.cells):
        cell = record(address + CELLS, CELL, j)
        if not work.discrete or cell.above - cell.below > 1 or _read(work.table, work.panels, cell.above)[0] > 0:
            return cell.below + 0.5 * work.discrete
    return math.nan
