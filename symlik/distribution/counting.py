"""Small counts whose parameters differ by row: add up masses from the least count, a block of rows at a time.

This is ten times quicker than a survey and a sum for each row, and gives NaN for the rows that need those.
"""

import math

import numpy as np

from symlik.contract import FamilyCode
from symlik.distribution.table import FUZZ
from symlik.distribution.workspace import everything_varying
from symlik.numerics.elementary import exp
from symlik.numerics.jit import compiled
from symlik.numerics.kernel import BLOCK, ROW
from symlik.numerics.memory import address_of, call, doubles
from symlik.numerics.threads import run_tasks

CDF, SF, QUANTILE = range(3)
_MOST_COUNTS = 160
_LEAST_COMPLEMENT = 1e-3  # below it, 1 - cdf has too few digits
_TASK = 64 * BLOCK


def suits(code: FamilyCode, values: list[np.ndarray]) -> bool:
    """Whether these known values and predictors are many rows of a count."""
    return code.response.discrete and code.response.low > -math.inf and np.broadcast(*values).size > 16


def count_up(code: FamilyCode, question: int, inputs: list[np.ndarray]) -> np.ndarray:
    """Answer for the known values, predictors and argument in `inputs`, with a leading axis of length 1."""
    shape = np.broadcast(*inputs).shape
    out = np.empty(math.prod(shape))
    kernel = everything_varying(code.nll)
    columns = [np.broadcast_to(values, shape).reshape(-1) for values in inputs]

    def task(index: int) -> None:
        rows, block = slice(index * _TASK, (index + 1) * _TASK), np.empty((len(inputs) + 4) * ROW)
        table = np.array([column[rows] for column in columns])
        _count_up(kernel, question, code.response.low, table, out[rows], address_of(block))

    run_tasks(task, -(-out.size // _TASK))
    return out.reshape(1, *shape)


@compiled
def _count_up(kernel: int, question: int, least: float, table: np.ndarray, out: np.ndarray, address: int) -> None:
    """Each lane of the block works on one row, and takes the next row when it is done."""
    values = len(table) - 1
    block, y, nll = doubles(address), doubles(address), doubles(address + 8 * ROW * (1 + values))
    sums, goals = doubles(address + 8 * ROW * (2 + values)), doubles(address + 8 * ROW * (3 + values))
    owners, inverse = doubles(address + 8 * ROW * (4 + values)), question == QUANTILE
    lanes = waiting = 0
    while lanes or waiting < len(out):
        while lanes < BLOCK and waiting < len(out):
            goal, out[waiting] = table[values, waiting], math.nan
            if 0 < goal < 1 - _LEAST_COMPLEMENT if inverse else least <= goal < least + _MOST_COUNTS:
                for j in range(values):
                    block[(1 + j) * ROW + lanes] = table[j, waiting]
                y[lanes], sums[lanes], owners[lanes] = least - 1, 0.0, waiting
                goals[lanes] = goal - FUZZ * min(goal, 1 - goal) if inverse else np.floor(goal)
                lanes += 1
            waiting += 1
        for i in range(lanes):
            y[i] += 1
        call(kernel, (address, lanes))
        for i in range(lanes):
            sums[i] += exp(-nll[i])
        reached = sums if inverse else y
        for i in range(lanes - 1, -1, -1):
            # A row whose first masses are minute lies far off, or will come to no harm by the other road.
            if reached[i] < goals[i] and y[i] < least + (_MOST_COUNTS if sums[i] > 1e-30 else 2):
                continue
            if reached[i] >= goals[i] and not (question == SF and sums[i] > 1 - _LEAST_COMPLEMENT):
                below = sums[i] if sums[i] < 1 - 1e-13 else math.nan  # only the other tail can tell it from 1
                out[int(owners[i])] = y[i] if inverse else 1 - below if question == SF else below
            lanes -= 1
            for j in range(values + 5):
                block[j * ROW + i] = block[j * ROW + lanes]
