"""Compiled: the chain rule over a block's dense rows, J'g and J' diag(h) J."""

from symlik.model.plan import GRAM, JOB, MODEL, PART, SCORING, SLOPE, SPAN
from symlik.numerics.arrow import place
from symlik.numerics.jit import Routine, inlined
from symlik.numerics.lanes import STEP, fma, load, plus, splat, store, times, total
from symlik.numerics.memory import doubles, record


@inlined
def row_sum(row: int, size: int) -> float:
    """The sum of a padded row."""
    even = odd = splat(0.0)
    at = 0
    while at + STEP < 8 * size:
        even, odd = plus(even, load(row + at)), plus(odd, load(row + at + STEP))
        at += 2 * STEP
    if at < 8 * size:
        even = plus(even, load(row + at))
    return total(plus(even, odd))


@inlined
def curvature_row(terms: int, k: int, a: int, b: int) -> int:
    """The row of second derivatives in predictors a >= b."""
    return terms + (1 + k + a * (a + 1) // 2 + b) * SPAN


@inlined(forceinline=False)
def add_dots(vector: int, rows: int, count: int, size: int, out: int, stride: int) -> None:
    """Add each row's inner product with `vector` to out[0], out[stride], ..."""
    sums, last = doubles(out), rows + (count - 1) * SPAN
    for j in range(0, count, 4):
        r0 = rows + j * SPAN
        r1, r2, r3 = min(r0 + SPAN, last), min(r0 + 2 * SPAN, last), min(r0 + 3 * SPAN, last)
        s0 = s1 = s2 = s3 = splat(0.0)
        for at in range(0, 8 * size, STEP):
            v = load(vector + at)
            s0, s1 = fma(v, load(r0 + at), s0), fma(v, load(r1 + at), s1)
            s2, s3 = fma(v, load(r2 + at), s2), fma(v, load(r3 + at), s3)
        found = (total(s0), total(s1), total(s2), total(s3))
        for i in range(min(4, count - j)):
            sums[(j + i) * stride] += found[i]


@inlined
def _tile(four: int, b0: int, b1: int, b2: int, size: int) -> tuple[float, ...]:
    """Inner products of four adjacent rows with three others: twelve sums, which just fit AVX2's registers."""
    s00 = s01 = s02 = s10 = s11 = s12 = s20 = s21 = s22 = s30 = s31 = s32 = splat(0.0)
    for at in range(0, 8 * size, STEP):
        x, y, z = load(b0 + at), load(b1 + at), load(b2 + at)
        a = load(four + at)
        s00, s01, s02 = fma(a, x, s00), fma(a, y, s01), fma(a, z, s02)
        a = load(four + SPAN + at)
        s10, s11, s12 = fma(a, x, s10), fma(a, y, s11), fma(a, z, s12)
        a = load(four + 2 * SPAN + at)
        s20, s21, s22 = fma(a, x, s20), fma(a, y, s21), fma(a, z, s22)
        a = load(four + 3 * SPAN + at)
        s30, s31, s32 = fma(a, x, s30), fma(a, y, s31), fma(a, z, s32)
    return (
        total(s00), total(s01), total(s02), total(s10), total(s11), total(s12),
        total(s20), total(s21), total(s22), total(s30), total(s31), total(s32),
    )  # fmt: skip


@inlined
def _add_cross(h: int, left: int, tall: int, right: int, wide: int, size: int, spare: int, out: int, p: int) -> None:
    """Add left' diag(h) right to the matrix at `out`; only its lower triangle if the two are the same rows."""
    sums, last = doubles(out), right + (wide - 1) * SPAN
    # The incomplete group of rows comes first, where the triangle is narrowest.
    for top in range((tall - 1) % 4 - 3, tall, 4):
        for i in range(4):
            source, target = left + max(top + i, 0) * SPAN, spare + i * SPAN
            for at in range(0, 8 * size, STEP):
                store(target + at, times(load(h + at), load(source + at)))
        for first in range(0, top + 4 if left == right else wide, 3):
            b0 = right + first * SPAN
            found = _tile(spare, b0, min(b0 + SPAN, last), min(b0 + 2 * SPAN, last), size)
            for i in range(4):
                for j in range(3):
                    if top + i >= 0 and first + j < wide:
                        sums[(top + i) * p + first + j] += found[3 * i + j]


@Routine
def products(address: int, mode: int, size: int, out: int) -> None:
    """Add the block's share to the gradient and curvature of the dense coefficients."""
    job = record(address, JOB, 0)
    model = record(job.model, MODEL, 0)
    k, p, terms = model.k, model.p, job.work + model.terms
    for a in range(k):
        part = record(model.parts, PART, a)
        if part.dense == 0:
            continue
        rows, g, gradient = job.work + part.rows, terms + (1 + a) * SPAN, out + 8 * (1 + part.coefficient)
        if part.constant:
            doubles(gradient)[0] += row_sum(g, size)
        else:
            add_dots(g, rows, part.dense, size, gradient, 1)
        for b in range(a + 1 if mode == SLOPE else a if mode in (SCORING, GRAM) else 0, a + 1):
            other = record(model.parts, PART, b)
            h, other_rows = curvature_row(terms, k, a, b), job.work + other.rows
            corner = out + 8 * (1 + p + place(part.coefficient, other.coefficient, p, model.d))
            if other.dense == 0:
                continue
            if part.constant and other.constant:
                doubles(corner)[0] += row_sum(h, size)
            elif part.constant:
                add_dots(h, other_rows, other.dense, size, corner, 1)
            elif other.constant:
                add_dots(h, rows, part.dense, size, corner, p)
            else:
                _add_cross(h, rows, part.dense, other_rows, other.dense, size, job.work + model.spare_rows, corner, p)
