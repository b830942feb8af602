"""Compiled: bring a block of rows into the workspace and work out its predictors."""

from typing import Any

from symlik.model.plan import COLUMN, JOB, MODEL, PART, SPAN
from symlik.numerics.jit import Routine, inlined
from symlik.numerics.lanes import LANES, STEP, clear, copy, fma, load, splat, store, transpose4
from symlik.numerics.memory import call, doubles, int32s, record


@inlined
def pad(row: int, size: int) -> None:
    """Zero the rest of a row's last vector, so that sums may run over whole vectors."""
    if size % LANES:
        store(row + 8 * size, splat(0.0))


@inlined(forceinline=False)
def _gather(source: int, stride: int, size: int, row: int) -> None:
    if stride == 8:
        copy(source, row, size)
    else:
        target, end = row, row + 8 * size
        while target < end:
            doubles(target)[0] = doubles(source)[0]
            source, target = source + stride, target + 8
    pad(row, size)


@inlined(forceinline=False)
def fill(columns: int, index: int, fit: int, start: int, size: int, row: int) -> None:
    """Copy a block of one of the COLUMN records at `columns` to a row of the workspace."""
    column = record(columns, COLUMN, index)
    _gather(column.values + fit * column.fit_stride + start * column.stride, column.stride, size, row)
    if column.table:
        values, codes, table = doubles(row), int32s(column.codes + 4 * start), doubles(column.table)
        for i in range(size):
            values[i] *= table[codes[i]]


@inlined
def _pack_matrix(part: Any, start: int, size: int, rows: int) -> None:
    stride, count = part.row_stride, part.dense - part.column_count
    source, tiled = part.matrix + start * stride, 0
    if part.column_stride == 8 and count >= 4:
        tiled = size - size % 4
        for i in range(0, tiled, 4):
            for tile in range(0, count, 4):
                j = min(tile, count - 4)  # the last tile overlaps its neighbour
                transpose4(source + i * stride + 8 * j, stride, rows + j * SPAN + 8 * i, SPAN)
    if tiled < size or size % LANES:
        for j in range(count):
            row = rows + j * SPAN
            _gather(source + tiled * stride + j * part.column_stride, stride, size - tiled, row + 8 * tiled)
            pad(row, size)


@inlined
def _add_multiple(factor: float, source: int, target: int, size: int) -> None:
    multiple = splat(factor)
    for at in range(0, 8 * size, STEP):
        store(target + at, fma(multiple, load(source + at), load(target + at)))


@inlined
def _decorrelate(part: Any, anchor: int, size: int, rows: int) -> None:
    """Centre the rows, then apply the unit upper-triangular transform in place."""
    count, centres, transform = part.dense, doubles(part.centres), doubles(part.transform)
    for j in range(count):
        if centres[j] != 0:
            _add_multiple(-centres[j], anchor, rows + j * SPAN, size)
    for j in range(count - 1, 0, -1):
        for earlier in range(j):
            _add_multiple(transform[earlier * count + j], rows + earlier * SPAN, rows + j * SPAN, size)


@inlined
def _centre_and_combine(part: Any, anchor: int, theta: int, size: int, rows: int, eta: int) -> None:
    """Take centre * anchor from each row, and add the rows times their coefficients to eta."""
    centres, coefficients = doubles(part.centres), doubles(theta + 8 * part.coefficient)
    for at in range(0, 8 * size, 2 * STEP):
        left, right = load(eta + at), load(eta + at + STEP)
        anchor_left, anchor_right = load(anchor + at), load(anchor + at + STEP)
        for j in range(part.dense):
            row, shift, coefficient = rows + j * SPAN + at, splat(-centres[j]), splat(coefficients[j])
            first, second = fma(shift, anchor_left, load(row)), fma(shift, anchor_right, load(row + STEP))
            store(row, first)
            store(row + STEP, second)
            left, right = fma(coefficient, first, left), fma(coefficient, second, right)
        store(eta + at, left)
        store(eta + at + STEP, right)


@Routine
def predict(address: int, theta: int, start: int, size: int) -> None:
    """Fill each predictor's row, and the rows of its Jacobian."""
    job = record(address, JOB, 0)
    model = record(job.model, MODEL, 0)
    for a in range(model.k):
        part = record(model.parts, PART, a)
        eta, rows = job.work + model.eta + a * SPAN, job.work + part.rows
        length = size if part.varies else 1
        if part.offset:
            fill(part.offset, 0, job.fit, start, length, eta)
        elif part.varies:
            clear(eta, size)
        else:
            doubles(eta)[0] = 0.0
        if part.constant:
            values, value = doubles(eta), doubles(theta)[part.coefficient]
            for i in range(length):
                values[i] += value
        elif part.curve:
            call(model.pack_curve, (address, a, theta, start, size))
        elif part.varies:
            for j in range(part.column_count):
                fill(part.columns, j, job.fit, start, size, rows + j * SPAN)
            if part.matrix:
                _pack_matrix(part, start, size, rows + part.column_count * SPAN)
            anchor = rows + part.anchor * SPAN if part.anchor >= 0 else model.ones
            if part.transform:
                _decorrelate(part, anchor, size, rows)
                anchor = model.zeros
            _centre_and_combine(part, anchor, theta, size, rows, eta)
            if part.slots or part.sparse_starts:
                call(model.pack_slots, (address, a, theta, start, size))
