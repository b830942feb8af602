"""The terms of a block whose rows may be censored or enter late: closed tails where they hold, quadrature elsewhere."""

import ctypes
import math
import threading
from _thread import interrupt_main
from collections.abc import Collection
from typing import Any

import numpy as np

from symlik.contract import FamilyCode
from symlik.distribution.integrals import shared_routines, workspace_of
from symlik.distribution.intervals import REQUEST, interval_terms, take_away
from symlik.distribution.units import movers
from symlik.distribution.workspace import WORK
from symlik.numerics.jit import Routine, inlined
from symlik.numerics.kernel import ROW, Kernel
from symlik.numerics.memory import address_of, call, doubles, int64s, layout, record

KINDS = frozenset({"right", "left", "interval", "entry"})

# Kernels' addresses are 0 if absent. `quadrature` is 0 until `prepare` has been called; `template` is its WORK record.
# A lower end at or below `low` is open, unless the response can take that value (`attained`).
CONTEXT = layout(
    "density upper_tail lower_tail support tails quadrature prepare template varies k known discrete attained mover",
    "low high power",
)
# The scratch: a REQUEST, rows of these, a block for kernels and two sets of terms, and then the quadrature's workspace.
_REQUEST, _ROWS, _CHOSEN, _ENTERED, _LOWER, _UPPER, _SIDE = (8 * ROW * row for row in range(7))
_WORK_WORDS = WORK.itemsize // 8


class CensoredRows:
    """What the sweep calls in place of a family's density: `call(address, (block, size, bounds, context, scratch))`.

    The block is filled as for the density, with each row's lower end for y. `bounds` is two more rows: the upper ends,
    and the entry points. A row whose ends are equal is exact. `kinds` names the other rows that occur, so that only
    their kernels are compiled.
    """

    def __init__(self, code: FamilyCode, varies: tuple[bool, ...], kinds: Collection[str] = KINDS) -> None:
        def variant(kernel: Kernel | None, needed: bool, first: int = 0) -> int:
            return kernel.routine((True, *varies[1:])[first:]).address if kernel and needed else 0

        k, known, response = len(code.parameters), len(code.known), code.response
        self._workspace = workspace_of(code)
        self._callback = ctypes.CFUNCTYPE(None, ctypes.c_int64)(self._prepare_meanwhile)
        self._context = np.zeros(1, CONTEXT)
        described: dict[str, Any] = {
            "density": code.density.routine(varies).address,
            "upper_tail": variant(code.upper_tail, bool({"right", "interval", "entry"} & set(kinds))),
            "lower_tail": variant(code.lower_tail, bool({"left", "interval"} & set(kinds))),
            "support": variant(code.support, True, first=1),
            "tails": _tails.address,
            "prepare": ctypes.cast(self._callback, ctypes.c_void_p).value,
            "template": address_of(self._workspace.record),
            "varies": sum(int(flag) << j for j, flag in enumerate(varies)),
            "attained": response.low in code.masses,
        } | {"k": k, "known": known, "discrete": response.discrete, "low": response.low, "high": response.high}
        moving = [j for j, flag in enumerate(varies[1 + known :]) if flag]
        power = movers(code).get(moving[0]) if len(moving) == 1 else None
        # Intervals keep their own ends, whose rounding could spoil a narrow one. A scale acts about its location.
        if power is not None and "interval" not in kinds and not (power and 0 in movers(code).values()):
            described |= {"mover": 1 + known + moving[0], "power": power}
        for name, value in described.items():
            self._context[name] = value
        if kinds and not (described["upper_tail"] or described["lower_tail"]):
            self._prepare()
        self.address = _censored_rows.address
        self.context = address_of(self._context)
        self.scratch = _SIDE // 8 + (1 + known + k + 2 * (1 + k + k * (k + 1) // 2) + 1) * ROW + self._workspace.size

    def _prepare(self) -> None:
        self._workspace.compile(shared_routines, derivatives=True)
        self._context["quadrature"] = interval_terms.address

    def _prepare_meanwhile(self, _: int) -> None:
        """Called from compiled code by the first row that the closed tails cannot serve. Most fits have none."""
        try:
            self._prepare()
        except KeyboardInterrupt:  # it cannot pass through compiled code, so it comes again
            threading.Timer(0.05, interrupt_main).start()


@inlined
def _term_count(context: Any) -> int:
    return 1 + context.k + context.k * (context.k + 1) // 2


@inlined
def _side_outputs(context: Any, scratch: int) -> int:
    return scratch + _SIDE + 8 * ROW * (1 + context.known + context.k)


@inlined(forceinline=False)
def _evaluate(context: Any, kernel: int, block: int, scratch: int, rows: Any, count: int, ends: Any, skip: int) -> None:
    """Gather the listed rows, with these ends for y, and call a kernel on them. It may `skip` the row of y."""
    side, shift = doubles(scratch + _SIDE), 0.5 * context.discrete
    for j in range(count):
        side[j] = ends[rows[j]] - shift
    for i in range(1, 1 + context.known + context.k):
        source, target = doubles(block + 8 * ROW * i), doubles(scratch + _SIDE + 8 * ROW * i)
        if context.varies >> i & 1:
            for j in range(count):
                target[j] = source[rows[j]]
        else:
            target[0] = source[0]
    call(kernel, (scratch + _SIDE + 8 * ROW * skip, count))


@inlined
def _settle_ends(context: Any, block: int, scratch: int, count: int, out: int) -> int:
    """Open the ends that lie outside the support, answer the certain and impossible rows, and list the rest."""
    rows, lower, upper = int64s(scratch + _ROWS), doubles(scratch + _LOWER), doubles(scratch + _UPPER)
    ends, discrete, moves = doubles(_side_outputs(context, scratch)), context.discrete != 0, context.support != 0
    least, most, attained, kept = context.low, context.high, context.attained != 0, 0
    if moves:
        _evaluate(context, context.support, block, scratch, rows, count, lower, 1)
    for j in range(count):
        row = rows[j]
        a, b = lower[row], upper[row]
        low, high = (max(least, ends[j]), min(most, ends[ROW + j])) if moves else (least, most)
        if discrete:
            a, b, low, high = np.floor(a) + 0.5, np.floor(b) + 0.5, np.ceil(low) - 0.5, np.floor(high) + 0.5
        impossible = a >= b or a >= high or (b < low if attained else b <= low)
        lower[row] = a = -math.inf if (a < low if attained else a <= low) else a
        upper[row] = b = math.inf if b >= high else b
        if impossible or (a == -math.inf and b == math.inf):
            for term in range(_term_count(context)):
                doubles(out)[term * ROW + row] = math.inf if impossible and term == 0 else 0.0
        else:
            rows[kept] = row
            kept += 1
    return kept


@inlined
def _use_tail(context: Any, block: int, scratch: int, count: int, out: int, from_above: bool) -> int:
    """Answer rows as one closed tail less a smaller one, and list those that cannot be answered so."""
    rows, chosen = int64s(scratch + _ROWS), int64s(scratch + _CHOSEN)
    lower, upper = doubles(scratch + _LOWER), doubles(scratch + _UPPER)
    kernel, near, far = (context.upper_tail, lower, upper) if from_above else (context.lower_tail, upper, lower)
    found, terms = _side_outputs(context, scratch), _term_count(context)
    left = taken = bounded = 0
    for j in range(count):
        row = rows[left] = chosen[taken] = rows[j]
        usable = abs(near[row]) < math.inf
        taken += usable
        left += not usable
    _evaluate(context, kernel, block, scratch, chosen, taken, near, 0)
    faults = doubles(scratch + _SIDE)  # becomes NaN where any term is not finite
    for j in range(taken):
        faults[j] = 0.0
    for term in range(terms):
        source, target = doubles(found + 8 * ROW * term), doubles(out + 8 * ROW * term)
        for j in range(taken):
            faults[j] += 0 * source[j]
        for j in range(taken):
            target[chosen[j]] = source[j]
    for j in range(taken):
        row = chosen[j]
        if faults[j] != 0:
            if doubles(found)[j] != math.inf:
                rows[left] = row
                left += 1
        elif abs(far[row]) < math.inf:
            chosen[bounded] = row
            bounded += 1
    if bounded:
        _evaluate(context, kernel, block, scratch, chosen, bounded, far, 0)
    for j in range(bounded):
        larger, smaller = doubles(out + 8 * chosen[j]), doubles(found + 8 * j)
        # The difference loses the digits that the two share; a tail near 1 may also have lost its distance from 1.
        sound = smaller[0] - larger[0] > 1e-5 * max(larger[0], 1.0)
        if sound:
            take_away(larger, smaller, context.k)
        for term in range(terms):
            sound &= abs(larger[term * ROW]) < math.inf
        rows[left] = chosen[j]
        left += not sound
    return left


@Routine
def _tails(block: int, count: int, out: int, context_address: int, scratch: int) -> None:
    """Write to `out` the terms of -log P(lower < Y <= upper) for the listed rows."""
    context = record(context_address, CONTEXT, 0)
    count = _settle_ends(context, block, scratch, count, out)
    for side in range(2):
        if count and (context.lower_tail if side else context.upper_tail):
            count = _use_tail(context, block, scratch, count, out, side == 0)
    if count and not context.quadrature:
        call(context.prepare, (0,))
    if count and context.quadrature:
        request, work = record(scratch + _REQUEST, REQUEST, 0), _side_outputs(context, scratch)
        work += 8 * ROW * (2 * _term_count(context) + 1)
        for j in range(_WORK_WORDS):
            int64s(work)[j] = int64s(context.template)[j]
        request.block, request.varies, request.out, request.count = block, context.varies, out, count
        request.rows, request.lower, request.upper = scratch + _ROWS, scratch + _LOWER, scratch + _UPPER
        request.mover, request.power = context.mover, context.power
        call(context.quadrature, (work, scratch + _REQUEST))
    else:
        for j in range(count):
            doubles(out)[int64s(scratch + _ROWS)[j]] = math.nan


@Routine
def _censored_rows(block: int, size: int, bounds: int, context_address: int, scratch: int) -> None:
    context = record(context_address, CONTEXT, 0)
    y, ends, entry = doubles(block), doubles(bounds), doubles(bounds + 8 * ROW)
    rows, entered = int64s(scratch + _ROWS), int64s(scratch + _ENTERED)
    lower, upper = doubles(scratch + _LOWER), doubles(scratch + _UPPER)
    out, terms = block + 8 * ROW * (1 + context.known + context.k), _term_count(context)
    count = late = 0
    for i in range(size):
        lower[i], upper[i] = y[i], ends[i]
        late += entry[i] > -math.inf
    for i in range(size):
        rows[count] = i
        count += ends[i] != y[i]
    if count < size:
        call(context.density, (block, size))
    if count:
        call(context.tails, (block, count, out, context_address, scratch))
    if not late:
        return
    count, survival = 0, _side_outputs(context, scratch) + 8 * ROW * (terms + 1)
    for i in range(size):
        rows[count] = entered[count] = i
        lower[i], upper[i] = entry[i], math.inf
        count += entry[i] > -math.inf
    call(context.tails, (block, count, survival, context_address, scratch))
    for term in range(terms):
        source, target = doubles(survival + 8 * ROW * term), doubles(out + 8 * ROW * term)
        for j in range(count):
            target[entered[j]] -= source[entered[j]]
    for j in range(count):
        if doubles(survival)[entered[j]] == math.inf:
            doubles(out)[entered[j]] = math.inf
