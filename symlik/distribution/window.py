"""A family that is seen only inside an interval whose probability has no closed form.

Its likelihood kernels call the whole family's, and take away the terms of that probability as a censored row has them.
"""

import ctypes
import math
import threading
from dataclasses import replace
from typing import Any

import numba
import numpy as np

from symlik.contract import FamilyCode
from symlik.declare.domains import Interval
from symlik.distribution.censoring import CensoredRows
from symlik.numerics.jit import Routine
from symlik.numerics.kernel import ROW, Kernel
from symlik.numerics.memory import address_of, call, doubles, layout, record

# `whole` is the whole family's kernel. The others are a CensoredRows' address, context and scratch, for (lower, upper].
_WINDOW = layout("whole rows context scratch varies inputs outputs terms", "lower upper")
_CLOSED_FORMS = ("information", "lower_tail", "upper_tail", "probabilities", "quantile", "moments")
_SUMMARIES = ("statistics", "summarised", "estimates")
# A kernel is given no scratch, and any thread may call it, from inside another integral too.
_allocate: Any = numba.types.ExternalFunction("malloc", numba.int64(numba.int64))
_release: Any = numba.types.ExternalFunction("free", numba.void(numba.int64))
_BINDING = threading.RLock()


def seen_within(whole: FamilyCode, window: Interval) -> FamilyCode:
    """The family, given that its response lies in a closed interval."""
    absent: dict[str, Any] = dict.fromkeys(_CLOSED_FORMS + _SUMMARIES)
    return replace(
        whole,
        response=window,
        # The window stays put, so a change of origin or of unit no longer keeps the family.
        parameters=tuple(replace(each, location=False, power=0, log_power=0) for each in whole.parameters),
        masses=tuple(value for value in whole.masses if window.low <= value <= window.high),
        nll=_Conditioned(whole.nll, whole, window),
        density=_Conditioned(whole.density, whole, window),
        **absent,
    )


class _Conditioned(Kernel):
    def __init__(self, kernel: Kernel, whole: FamilyCode, window: Interval) -> None:
        super().__init__(kernel.function, kernel.inputs, kernel.outputs)
        self._kernel, self._whole, self._window = kernel, whole, window

    def routine(self, varies: tuple[bool, ...]) -> Routine:
        with _BINDING:
            if varies not in self._routines:
                self._routines[varies] = _Bound(self._kernel, self._whole, self._window, varies)
            return self._routines[varies]


class _Bound(Routine):
    """`_conditioned`, with its record's address compiled in. That address is this process's, so it is not cached."""

    def __init__(self, kernel: Kernel, whole: FamilyCode, window: Interval, varies: tuple[bool, ...]) -> None:
        self._rows = rows = CensoredRows(whole, (True, *varies[1:]), {"interval"})
        flags = sum(int(flag) << j for j, flag in enumerate(varies))
        sizes = kernel.inputs, kernel.outputs, whole.density.outputs
        included = window.discrete or window.low in whole.masses
        ends = math.nextafter(window.low, -math.inf) if included else window.low, window.high
        self._record = np.array(
            [(kernel.routine(varies).address, rows.address, rows.context, rows.scratch, flags, *sizes, *ends)], _WINDOW
        )
        shared, own, low, high = _conditioned.address, address_of(self._record), float(window.low), float(window.high)

        def bound(block: int, size: int) -> None:
            call(shared, (block, size, own))
            y, nll = doubles(block), doubles(block + 8 * ROW * sizes[0])
            for i in range(size):
                if y[i * (flags & 1)] < low or y[i * (flags & 1)] > high:
                    nll[i] = math.inf

        native: Any = numba.cfunc("void(int64, int64)")(bound)
        self._native, self.address = native, native.address
        self.call = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)(self.address)


@Routine
def _conditioned(block: int, size: int, address: int) -> None:
    window = record(address, _WINDOW, 0)
    rows = window.inputs + window.terms
    room = _allocate(8 * ((rows + 2) * ROW + window.scratch))
    given, side, bounds = doubles(block), doubles(room), room + 8 * ROW * rows
    count = 1  # rows that are all alike share one integral
    for j in range(1, window.inputs):
        step = window.varies >> j & 1
        for i in range(size):
            side[j * ROW + i] = given[j * ROW + i * step]
            if side[j * ROW + i] != side[j * ROW]:
                count = size
    for i in range(count):
        side[i], doubles(bounds)[i], doubles(bounds)[ROW + i] = window.lower, window.upper, -math.inf
    if size:
        call(window.rows, (room, count, bounds, window.context, bounds + 16 * ROW))
    call(window.whole, (block, size))
    for j in range(window.inputs, window.inputs + window.outputs):
        for i in range(size):
            term = side[j * ROW + i * (count > 1)]
            given[j * ROW + i] = math.inf if j == window.inputs and term == math.inf else given[j * ROW + i] - term
    _release(room)
