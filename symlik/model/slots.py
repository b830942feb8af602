"""Compiled: factors kept as codes, and sparse designs.

A slot gives each row one coefficient and one value. It takes two rows of the workspace: indices, then values.
"""

from symlik.model.blocks import fill
from symlik.model.plan import COLUMN, GRAM, JOB, MODEL, PART, SCORING, SPAN
from symlik.model.products import curvature_row
from symlik.numerics.arrow import place
from symlik.numerics.jit import Routine, inlined
from symlik.numerics.lanes import dot
from symlik.numerics.memory import doubles, int32s, int64s, record


@Routine
def pack_slots(address: int, a: int, theta: int, start: int, size: int) -> None:
    """Fill predictor a's slots, and add them to its row."""
    job = record(address, JOB, 0)
    model = record(job.model, MODEL, 0)
    part = record(model.parts, PART, a)
    rows, count = job.work + part.slot_rows, part.slots
    for s in range(count):
        # A slot has two records: its values, then its codes and table.
        fill(part.slot_columns, 2 * s, job.fit, start, size, rows + (2 * s + 1) * SPAN)
        levels = record(part.slot_columns, COLUMN, 2 * s + 1)
        indices, values = int64s(rows + 2 * s * SPAN), doubles(rows + (2 * s + 1) * SPAN)
        codes, table, first = int32s(levels.codes + 4 * start), int32s(levels.table), levels.values
        for i in range(size):
            index = table[codes[i]]
            indices[i] = first + max(index, 0)
            values[i] = values[i] if index >= 0 else 0.0
    if part.sparse_starts:
        starts, columns = int64s(part.sparse_starts + 8 * start), int32s(part.sparse_indices)
        stored = doubles(part.sparse_values)
        for i in range(size):
            count = max(count, starts[i + 1] - starts[i])
        for s in range(count):
            indices, values = int64s(rows + 2 * s * SPAN), doubles(rows + (2 * s + 1) * SPAN)
            for i in range(size):
                at = starts[i] + s
                indices[i] = part.slot_coefficient + (columns[at] if at < starts[i + 1] else 0)
                values[i] = stored[at] if at < starts[i + 1] else 0.0
    int64s(job.work + model.slot_counts)[a] = count
    eta, coefficients = doubles(job.work + model.eta + a * SPAN), doubles(theta)
    for s in range(count):
        indices, values = int64s(rows + 2 * s * SPAN), doubles(rows + (2 * s + 1) * SPAN)
        for i in range(size):
            eta[i] += values[i] * coefficients[indices[i]]


@inlined(forceinline=False)
def _is_level(slot: int, size: int) -> bool:
    """Whether the whole block has one level, as in sorted rows, where each addition would wait for the last."""
    indices, differences = int64s(slot), 0
    for i in range(size if indices[0] == indices[size - 1] else 0):
        differences |= indices[i] ^ indices[0]
    return indices[0] == indices[size - 1] and differences == 0


@inlined(forceinline=False)
def scatter(slot: int, left: int, right: int, size: int, out: int) -> None:
    """Add left * right to the slot's places in the vector at `out`."""
    indices, x, y, sums = int64s(slot), doubles(left), doubles(right), doubles(out)
    if _is_level(slot, size):
        sums[indices[0]] += dot(left, right, size)
        return
    for i in range(size):
        sums[indices[i]] += x[i] * y[i]


@inlined(forceinline=False)
def scatter_pair(slot: int, other: int, left: int, right: int, size: int, out: int, p: int, d: int) -> None:
    """Add left * right to two slots' places in the arrow matrix at `out`."""
    first, second, x, y, sums = int64s(slot), int64s(other), doubles(left), doubles(right), doubles(out)
    if _is_level(slot, size) and _is_level(other, size):
        sums[place(max(first[0], second[0]), min(first[0], second[0]), p, d)] += dot(left, right, size)
        return
    for i in range(size):
        sums[place(max(first[i], second[i]), min(first[i], second[i]), p, d)] += x[i] * y[i]


@Routine
def slot_products(address: int, mode: int, size: int, out: int) -> None:
    """Add the block's share to the gradient and curvature wherever a slot takes part."""
    job = record(address, JOB, 0)
    model = record(job.model, MODEL, 0)
    k, p, d, terms = model.k, model.p, model.d, job.work + model.terms
    counts, curvature, spare = int64s(job.work + model.slot_counts), out + 8 * (1 + p), job.work + model.spare_rows
    for a in range(k):
        for s in range(counts[a]):
            slot = job.work + record(model.parts, PART, a).slot_rows + 2 * s * SPAN
            scatter(slot, slot + SPAN, terms + (1 + a) * SPAN, size, out + 8)
            for b in range(k):
                if b != a and mode in (SCORING, GRAM):
                    continue
                other = record(model.parts, PART, b)
                h, values = doubles(curvature_row(terms, k, max(a, b), min(a, b))), doubles(slot + SPAN)
                for i in range(size):
                    doubles(spare)[i] = h[i] * values[i]
                for j in range(other.dense):
                    row = model.ones if other.constant else job.work + other.rows + j * SPAN
                    scatter(slot, spare, row, size, curvature + 8 * place(other.coefficient + j, 0, p, d))
                for t in range(counts[b] if b < a else s + 1 if b == a else 0):
                    second = job.work + other.slot_rows + 2 * t * SPAN
                    scatter_pair(slot, second, spare, second + SPAN, size, curvature, p, d)
