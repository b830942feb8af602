"""Compiled: the passes over the rows. Each works through a JOB in blocks that stay in cache."""

import math
from typing import Any

import numpy as np

from symlik.model.blocks import fill, pad
from symlik.model.plan import CHAINED, EXACT, GIVEN, GRAM, JOB, MODEL, PART, SCORING, SPAN, VALUE
from symlik.model.products import curvature_row, row_sum
from symlik.numerics.jit import Routine, inlined
from symlik.numerics.kernel import BLOCK
from symlik.numerics.lanes import LANES, STEP, clear, copy, greater, lesser, load, splat, store, times
from symlik.numerics.memory import call, doubles, int64s, layout, record

# What `tally` is told, then what it finds. The kernel's summed outputs follow the record.
TALLY = layout("kernel outputs discrete", "low high outside weight total smallest largest")
TALLY_BYTES = TALLY.itemsize


@inlined
def _weigh(weights: int, row: int, size: int) -> None:
    for at in range(0, 8 * size, STEP):
        store(row + at, times(load(weights + at), load(row + at)))


@inlined(forceinline=False)
def _read_data(address: int, start: int, size: int) -> None:
    job = record(address, JOB, 0)
    model = record(job.model, MODEL, 0)
    for j in range(model.data):
        fill(model.columns, j, job.fit, start, size, job.work + j * SPAN)
    if model.weight:
        fill(model.weight, 0, job.fit, start, size, job.work + model.weight_row)
    if model.bounds:
        for j in range(2):
            fill(model.bounds, j, job.fit, start, size, job.work + model.bounds_rows + j * SPAN)


@inlined
def _row_terms(job: Any, model: Any, size: int) -> None:
    if model.bounds:
        bounds, scratch = job.work + model.bounds_rows, job.work + model.scratch
        call(model.censoring, (job.work, size, bounds, model.context, scratch))
    else:
        call(model.density, (job.work, size))


@Routine
def sweep(address: int, theta: int, mode: int, out: int) -> None:
    """Add the nll, its gradient and a curvature over the job's rows to the sums at `out`."""
    job = record(address, JOB, 0)
    model = record(job.model, MODEL, 0)
    k, terms = model.k, job.work + model.terms
    count = 1 if mode == VALUE else 1 + k + k * (k + 1) // 2
    for start in range(job.first, job.last, job.gap):
        size = min(job.piece, job.last - start)
        call(model.predict, (address, theta, start, size))
        _read_data(address, start, size)
        if mode in (GIVEN, CHAINED):
            for j in range(count):
                fill(model.given, j, 0, start, size, terms + j * SPAN)
        elif mode == GRAM:
            clear(terms, (1 + k) * SPAN // 8)
        else:
            _row_terms(job, model, size)
            if model.stiffness > 0:
                call(model.barrier, (address, size))
        for a in range(k if mode in (SCORING, GRAM) else 0):
            h = doubles(curvature_row(terms, k, a, a))
            for i in range(size):
                h[i] = abs(h[i]) if mode == SCORING else 1.0
        for j in range(count):
            if model.weight:
                _weigh(job.work + model.weight_row, terms + j * SPAN, size)
            pad(terms + j * SPAN, size)
        doubles(out)[0] += row_sum(terms, size)
        if mode != VALUE:
            call(model.products, (address, mode, size, out))
            if model.slot_products:
                call(model.slot_products, (address, mode, size, out))
            if model.curve_products and mode in (EXACT, CHAINED):
                call(model.curve_products, (address, size, out))


@Routine
def export(address: int, theta: int, with_terms: int, offsets: int, count: int, out: int, width: int) -> None:
    """Copy the workspace rows at `offsets`, block after block, to a matrix with `width` columns."""
    job = record(address, JOB, 0)
    model = record(job.model, MODEL, 0)
    for start in range(job.first, job.last, job.gap):
        size = min(job.piece, job.last - start)
        call(model.predict, (address, theta, start, size))
        if with_terms:
            _read_data(address, start, size)
            _row_terms(job, model, size)
        for j in range(count):
            copy(job.work + int64s(offsets)[j], out + 8 * j * width, size)
        out += 8 * size


@inlined
def _extremes(row: int, size: int, spare: int) -> tuple[float, float]:
    """The least and the greatest of a row's values. They may miss a NaN."""
    first = splat(doubles(row)[0])
    store(row + 8 * size, first)
    low = high = other_low = other_high = first
    for at in range(0, 8 * size, 2 * STEP):
        x, y = load(row + at), load(row + min(at + STEP, 8 * size))
        low, high, other_low, other_high = (
            lesser(x, low),
            greater(x, high),
            lesser(y, other_low),
            greater(y, other_high),
        )
    store(spare, lesser(low, other_low))
    store(spare + STEP, greater(high, other_high))
    pad(row, size)
    found = doubles(spare)
    least, greatest = found[0], found[LANES]
    for i in range(1, LANES):
        least, greatest = min(least, found[i]), max(greatest, found[LANES + i])
    return least, greatest


@inlined(forceinline=False)
def _add_outputs(address: int, out: int, size: int, weights: int) -> None:
    """Call the tally's kernel on the block, and add up its outputs over the exact rows."""
    job, found = record(address, JOB, 0), record(out, TALLY, 0)
    model = record(job.model, MODEL, 0)
    y, upper = doubles(job.work), doubles(job.work + model.bounds_rows)
    call(found.kernel, (job.work, size))
    for j in range(found.outputs):
        row = job.work + (model.data + j) * SPAN
        for i in range(size if model.bounds else 0):
            doubles(row)[i] = doubles(row)[i] if upper[i] == y[i] else 0.0
        if weights:
            _weigh(weights, row, size)
        pad(row, size)
        doubles(out + TALLY_BYTES)[j] += row_sum(row, size)


@Routine
def tally(address: int, out: int) -> None:
    """Check and summarise the responses, and sum a kernel of the data alone over the exact rows."""
    job, found = record(address, JOB, 0), record(out, TALLY, 0)
    model = record(job.model, MODEL, 0)
    y, weights = doubles(job.work), job.work + model.weight_row if model.weight else 0
    clear(out + TALLY_BYTES, found.outputs)
    # Many small counts are counted first, and the kernel sees each value once.
    counts = job.work + model.spare_rows
    counting = found.discrete and model.data == 1 and not (model.bounds or weights) and job.last - job.first > 2 * BLOCK
    if counting:
        clear(counts, 2 * BLOCK)
    fractions, weight, total, smallest, largest = 0, 0.0, 0.0, math.inf, -math.inf
    for start in range(job.first, job.last, job.gap):
        size = min(job.piece, job.last - start)
        _read_data(address, start, size)
        low, high = _extremes(job.work, size, counts + 3 * SPAN)
        smallest, largest, before = min(smallest, low), max(largest, high), fractions
        for i in range(size if found.discrete else 0):
            fractions += y[i] != np.floor(y[i])
        if counting and fractions == before and 0 <= low <= high < BLOCK and high > 1:
            for i in range(size):  # two sets of counts, so that a run of equal values waits less for itself
                int64s(counts)[2 * np.int32(y[i]) + (i & 1)] += 1
        else:
            _add_outputs(address, out, size, weights)
        if weights:
            _weigh(weights, job.work, size)
        weight += row_sum(weights, size) if weights else size
        total += row_sum(job.work, size)
    size = 0
    for value in range(BLOCK if counting else 0):
        y[size], doubles(counts + 2 * SPAN)[size] = value, int64s(counts)[2 * value] + int64s(counts)[2 * value + 1]
        size += doubles(counts + 2 * SPAN)[size] > 0
    if size:
        _add_outputs(address, out, size, counts + 2 * SPAN)
    found.outside = fractions > 0 or total != total or not (found.low <= smallest and largest <= found.high)
    found.weight, found.total, found.smallest, found.largest = weight, total, smallest, largest


@Routine
def barrier(address: int, size: int) -> None:
    """Add a logarithmic barrier that keeps each predictor where its link maps into the parameter's domain."""
    job = record(address, JOB, 0)
    model = record(job.model, MODEL, 0)
    terms, stiffness = job.work + model.terms, model.stiffness
    for a in range(model.k):
        part, eta = record(model.parts, PART, a), doubles(job.work + model.eta + a * SPAN)
        value, g, h = doubles(terms), doubles(terms + (1 + a) * SPAN), doubles(curvature_row(terms, model.k, a, a))
        for end, side in ((part.low, 1.0), (part.high, -1.0)):
            for i in range(size if math.isfinite(end) else 0):
                room = side * (eta[i if part.varies else 0] - end)
                value[i] -= stiffness * math.log(room)
                g[i] -= stiffness * side / room
                h[i] += stiffness / room**2
