"""Integrals of a density over an interval, and the loop that answers a question for each row of parameters."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from symlik.contract import FamilyCode
from symlik.distribution.march import march
from symlik.distribution.survey import survey
from symlik.distribution.workspace import (
    CELL,
    CELLS,
    INFORMATION,
    MASS,
    ORDER,
    TABLE,
    WORK,
    Workspace,
    output,
)
from symlik.numerics.jit import Routine, inlined
from symlik.numerics.memory import address_of, call, doubles, int64s, layout, record
from symlik.numerics.threads import run_tasks

# The rows from `first` to `last` share their parameters. Inputs are (address, step) pairs at `sources`: the known
# values, the predictors, and the question's argument. Output j of row i goes to place j * rows + i of `out`.
# The answer reports the total `mass` that it met, and `repeated` says that it is not the first of its task.
JOB = layout("answer sources out outputs rows option first last repeated memory", "mass")
_JOB_WORDS = JOB.itemsize // 8
_SHARED_TASK, _ROW_TASK = 1 << 18, 1 << 9


@inlined
def _choose_origins(address: int) -> None:
    """Start each cell's part of the interval from its highest known point, and set the floor from the highest."""
    work = record(address, WORK, 0)
    y, nll, inset = doubles(address + work.block), output(address, 0), 0.5 * work.discrete
    for j in range(work.cells):
        cell = record(address + CELLS, CELL, j)
        low, high = max(cell.low, work.a), min(cell.high, work.b)
        if not low < high:
            continue
        cell.origin, cell.height = min(max(cell.peak, low), high), cell.peak_height
        if cell.origin != cell.peak:  # the highest point is at an end, though not always the nearer one
            y[0], y[1] = low + inset, high - inset
            call(work.nll, (address + work.block, 2))
            cell.height = -nll[0 if cell.origin == low else 1]
            far = high if cell.origin == low else low
            if cell.below < far < cell.above and -nll[1 if cell.origin == low else 0] > cell.height:
                cell.origin, cell.height = far, -nll[1 if cell.origin == low else 0]
        if work.task != TABLE and work.cells > 1 and cell.height < math.inf:
            extent = min(cell.width, high - low, max(min(cell.origin - cell.below, cell.above - cell.origin), inset))
            work.floor = max(work.floor, cell.height + (1 + work.power) * math.log(extent) - 7)


@Routine
def integrate(address: int) -> None:
    """Carry out `work.task` over (a, b], from the surveyed cells."""
    work = record(address, WORK, 0)
    if not work.keep:
        work.level, work.panels = -1e308, 0
        for term in range(1 + work.k + work.k * (work.k + 1) // 2):
            doubles(address + work.totals)[term] = 0.0
    if work.task != TABLE:
        work.floor = -math.inf
    _choose_origins(address)
    for j in range(work.cells):
        cell = record(address + CELLS, CELL, j)
        low, high = max(cell.low, work.a), min(cell.high, work.b)
        if cell.below == cell.above and work.a < cell.peak <= work.b:
            work.origin = work.end = work.pole = cell.peak
            work.height = -math.inf
            call(work.march, (address,))
        for upward in range(2 if low < high else 0):
            work.origin, work.end, work.pole = (
                cell.origin,
                high if upward else low,
                cell.above if upward else cell.below,
            )
            if work.end == work.origin:
                continue
            work.falls = (cell.high if upward else cell.low) == work.pole
            spread = cell.width + abs(cell.origin - cell.peak) / 6
            work.behind = min(6 * spread, cell.origin - cell.below if upward else cell.above - cell.origin)
            rate = 1 / work.behind + 1 / abs(work.pole - work.origin)
            work.step = 2.3 * cell.width if work.discrete else min(2 * spread * rate, 1.5)
            work.height = -math.inf if work.discrete or work.power else cell.height - math.log(rate)
            first = work.panels
            call(work.march, (address,))
            order = int64s(work.table + ORDER)
            for i in range(0 if upward else (work.panels - first) // 2):
                order[first + i], order[work.panels - 1 - i] = order[work.panels - 1 - i], order[first + i]


@inlined(forceinline=False)
def integral(address: int, task: int, a: float, b: float, power: float) -> float:
    """The integral of f * |y - centre|**power over (a, b]. For counts, a and b lie half-way between integers."""
    work = record(address, WORK, 0)
    work.task, work.a, work.b, work.power, work.keep = task, a, b, power, 0
    call(work.integrate, (address,))
    total = doubles(address + work.totals)[0]
    return math.exp(work.level + math.log(total))


@inlined
def put(job: Any, j: int, value: float) -> None:
    """Give all the job's rows the same output j."""
    for row in range(job.first, job.last):
        doubles(job.out)[j * job.rows + row] = value


@Routine
def moments(address: int, job_address: int) -> None:
    """Answer with the mean, and the variance too if there are two outputs."""
    work, job = record(address, WORK, 0), record(job_address, JOB, 0)
    job.mass = integral(address, MASS, -math.inf, math.inf, 0.0)
    best, half = -math.inf, 0.5 * work.discrete
    for j in range(work.cells):
        cell = record(address + CELLS, CELL, j)
        if j == 0 or cell.peak_height + math.log(cell.width) > best:
            work.centre, best = cell.peak + half, cell.peak_height + math.log(cell.width)
    if work.low + half >= 0:  # nothing cancels about zero
        work.centre = 0.0
    below, above = work.centre - half, work.centre + half
    shift = (integral(address, MASS, above, math.inf, 1.0) - integral(address, MASS, -math.inf, below, 1.0)) / job.mass
    work.centre += shift
    put(job, 0, work.centre)
    if job.outputs > 1:
        # About the mean itself nothing cancels. Without a finite mean, its size (inf or NaN) is the answer.
        finite = abs(shift) < math.inf
        put(job, 1, integral(address, MASS, -math.inf, math.inf, 2.0) / job.mass if finite else abs(shift))


@Routine
def information(address: int, job_address: int) -> None:
    """Answer with the triangle of the score's expected outer product, which needs no Hessian at a kink."""
    work, job = record(address, WORK, 0), record(job_address, JOB, 0)
    job.mass = integral(address, INFORMATION, -math.inf, math.inf, 0.0)
    totals = doubles(address + work.totals)
    for j in range(job.outputs):
        put(job, j, totals[1 + work.k + j] / totals[0])


@Routine
def _each_run(address: int, job_address: int, first: int, last: int) -> None:
    work, job = record(address, WORK, 0), record(job_address, JOB, 0)
    sources, values, inputs = int64s(job.sources), doubles(address + work.values), work.known + work.k
    work.careful, job.last, job.repeated = work.mixture, first, 0
    while job.last < last:
        job.first, end, missing = job.last, last, False
        for j in range(inputs):
            values[j] = doubles(sources[2 * j])[job.first * sources[2 * j + 1]]
            missing |= values[j] != values[j]
        row = job.first + 1
        while row < end:
            varying = False
            for j in range(inputs):
                varying |= sources[2 * j + 1] != 0
                if doubles(sources[2 * j])[row * sources[2 * j + 1]] != values[j]:
                    end = row
            row = row + 1 if varying else end
        job.last, job.mass = end, math.nan
        while not missing:
            call(work.survey, (address,))
            call(job.answer, (address, job_address))
            if work.careful or abs(job.mass - 1) < 1e-9:
                break
            work.careful = 1  # some mass was missed: search again, and thoroughly from now on
        if not abs(job.mass - 1) < 1e-5:
            for j in range(job.outputs):
                put(job, j, math.nan)
        job.repeated = not missing


def shared_routines() -> dict[str, int]:
    """The addresses that a WORK record needs, of the routines that serve every family."""
    return {"survey": survey.address, "integrate": integrate.address, "march": march.address}


workspace_of = lru_cache(maxsize=256)(Workspace)


def for_each_row(
    code: FamilyCode, answer: Routine, inputs: Sequence[np.ndarray], outputs: int, option: int = 0, memory: int = 0
) -> np.ndarray:
    """Call `answer(work, job)` on each run of rows with equal parameters, with `memory` bytes of its own.

    The inputs broadcast together. The result's first axis runs over the outputs.
    """
    workspace = workspace_of(code)
    workspace.compile(shared_routines, derivatives=answer is information)
    shape = np.broadcast(*inputs).shape
    out = np.empty((outputs, *shape))
    rows = out.size // outputs
    columns = [a if a.size == 1 else (a if a.shape == shape else np.broadcast_to(a, shape)).ravel() for a in inputs]
    sources = [number for column in columns for number in (address_of(column), column.size > 1)]
    chunk = _ROW_TASK if any(sources[1 : 2 * (len(code.known) + len(code.parameters)) : 2]) else _SHARED_TASK
    run, head, target = _each_run.call, _JOB_WORDS + len(sources), address_of(out)

    def task(index: int) -> None:
        words = np.empty(head + workspace.size + memory // 8, np.int64)
        job = address_of(words)
        described = (answer.address, job + JOB.itemsize, target, outputs, rows, option, 0, 0, 0)
        words[:head] = (*described, job + 8 * (head + workspace.size), 0, *sources)
        words[head : head + len(workspace.words)] = workspace.words
        run(job + 8 * head, job, index * chunk, min(rows, (index + 1) * chunk))

    run_tasks(task, -(-rows // chunk))
    return out
