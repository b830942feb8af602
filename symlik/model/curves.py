"""Compiled: nonlinear predictors. A coefficient is a dense row of the Jacobian or, if it has groups, a slot."""

from symlik.model.blocks import fill, pad
from symlik.model.plan import COEFFICIENT, JOB, MODEL, PART, SPAN
from symlik.model.slots import scatter, scatter_pair
from symlik.numerics.arrow import place
from symlik.numerics.jit import Routine
from symlik.numerics.lanes import STEP, copy, dot, load, plus, store
from symlik.numerics.memory import call, doubles, int32s, int64s, record


@Routine
def pack_curve(address: int, a: int, theta: int, start: int, size: int) -> None:
    """Evaluate predictor a's curve, add it to the predictor's row, and lay out its Jacobian."""
    job = record(address, JOB, 0)
    model = record(job.model, MODEL, 0)
    part = record(model.parts, PART, a)
    block = job.work + part.curve_block
    inputs = block + part.curve_column_count * SPAN
    outputs = inputs + part.curve_size * SPAN
    for j in range(part.curve_column_count):
        fill(part.curve_columns, j, job.fit, start, size, block + j * SPAN)
    for j in range(part.curve_size):
        coefficient, values = record(part.curve_coefficients, COEFFICIENT, j), doubles(inputs + j * SPAN)
        values[0] = doubles(theta)[coefficient.index]
        if coefficient.codes:
            codes, indices = int32s(coefficient.codes + 4 * start), int64s(job.work + coefficient.row - SPAN)
            for i in range(size):
                indices[i] = coefficient.index + codes[i]
                values[i] = doubles(theta)[indices[i]]
    call(part.curve, (block, size))
    eta = job.work + model.eta + a * SPAN
    for at in range(0, 8 * size, STEP):
        store(eta + at, plus(load(eta + at), load(outputs + at)))
    for j in range(part.curve_size):
        row = job.work + record(part.curve_coefficients, COEFFICIENT, j).row
        copy(outputs + (1 + j) * SPAN, row, size)
        pad(row, size)
    int64s(job.work + model.slot_counts)[a] = part.slots


@Routine
def curve_products(address: int, size: int, out: int) -> None:
    """Add the Hessian's second term: each row's slope in the predictor times the curve's second derivatives."""
    job = record(address, JOB, 0)
    model = record(job.model, MODEL, 0)
    p, d, curvature = model.p, model.d, out + 8 * (1 + model.p)
    for a in range(model.k):
        part = record(model.parts, PART, a)
        g, pairs = job.work + model.terms + (1 + a) * SPAN, int64s(part.curve_pairs)
        seconds = job.work + part.curve_block + (part.curve_column_count + 2 * part.curve_size + 1) * SPAN
        for pair in range(part.curve_pair_count):
            one = record(part.curve_coefficients, COEFFICIENT, pairs[2 * pair])
            two = record(part.curve_coefficients, COEFFICIENT, pairs[2 * pair + 1])
            second, slot, other = seconds + pair * SPAN, job.work + one.row - SPAN, job.work + two.row - SPAN
            if one.codes and two.codes:
                scatter_pair(slot, other, g, second, size, curvature, p, d)
            elif one.codes or two.codes:
                row = curvature + 8 * place(two.index if one.codes else one.index, 0, p, d)
                scatter(slot if one.codes else other, g, second, size, row)
            else:
                doubles(curvature)[place(one.index, two.index, p, d)] += dot(g, second, size)
