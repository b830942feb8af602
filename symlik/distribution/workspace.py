"""The memory that the compiled quadrature works in: a WORK record, then arrays at fixed or recorded offsets."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from symlik.contract import FamilyCode
from symlik.numerics.jit import inlined
from symlik.numerics.kernel import ROW, Kernel
from symlik.numerics.memory import address_of, call, doubles, layout, record

WORK = layout(
    # The family: its kernels' addresses (0 if absent), its sizes, and the addresses of its `_roles` and point masses.
    "nll density support breaks inverse_link k known break_count mass_count discrete mixture roles masses "
    # The addresses of the shared routines, and the byte offsets of the arrays whose size depends on the family.
    "survey integrate march values totals factors block side "
    # The survey: whether to search thoroughly, and how many cells it found.
    "careful cells "
    # The integral: one of the tasks below; whether to add to the totals so far; a table's address and length.
    "task keep table panels "
    # The leg: whether it may end once its tail is negligible.
    "falls",
    # The response's domain, and its support at the current parameters.
    "least most low high "
    # The integral is of f * |y - centre|**power over (a, b]. It is exp(level) * totals, and NaN if it fails.
    # What lies far below exp(floor) is negligible.
    "a b centre power level floor "
    # The leg: its chart, its last y, its first step, the log of the integrand at its origin, and its horizon.
    "origin behind pole end step height horizon",
)
MASS, TABLE, TERMS, INFORMATION = range(4)

# A cell (low, high) holds one peak. `below` and `above` are the poles around it. An integral over a part of the
# cell starts from `origin`. Heights are log densities. For counts, all these places lie half-way between integers.
# A point mass of a continuous response is a cell, and a leg, whose places all coincide.
CELL = layout("", "low high below above peak width peak_height origin height")
MOST_CELLS = 64
MOST_BREAKS = 62

# A table's panel: a stretch of a leg, followed in memory by its values, which become its partial masses.
PANEL = layout("kind", "origin behind pole start width")
CURVED, SUMMED, LISTED = range(3)  # continuous; many integers as a smooth function; a few integers one by one
PANEL_SIZE = PANEL.itemsize
PANEL_BYTES = PANEL_SIZE + 8 * 34
MOST_PANELS = 4096
# A table is these rows of MOST_PANELS, then the panels. In increasing y: their addresses, their lower edges, and
# the masses before and after each.
ORDER, EDGES, BEFORE, AFTER, PANELS = (8 * MOST_PANELS * row for row in range(5))
TABLE_BYTES = PANELS + MOST_PANELS * PANEL_BYTES

CELLS = WORK.itemsize
SPARE = CELLS + MOST_CELLS * CELL.itemsize  # rows for whichever routine is running
SPARE_ROW = 8 * 136
_FIXED = SPARE + 10 * SPARE_ROW

LOCATION, SCALE, LOG_SCALE, GUESS = 1, 2, 3, 4


def _roles(code: FamilyCode) -> np.ndarray:
    """What each parameter tells of where the mass lies, and the power that goes with it."""
    roles = np.zeros((2, len(code.parameters)))
    for j, p in enumerate(code.parameters):
        if p.location or p.period:
            roles[0, j] = LOCATION
        elif p.power or p.log_power:
            roles[:, j] = (SCALE, p.power) if p.power else (LOG_SCALE, p.log_power)
    if not roles.any() and code.parameters[0].domain.high == math.inf:
        roles[0, 0] = GUESS
    return roles


def everything_varying(kernel: Kernel | None) -> int:
    """The address of a kernel's most general variant, or 0 if there is no kernel."""
    return kernel.routine((True,) * kernel.inputs).address if kernel else 0


class Workspace:
    """The WORK record that starts every integral of one family, and the number of doubles that one needs."""

    def __init__(self, code: FamilyCode) -> None:
        self.code = code
        k, known = len(code.parameters), len(code.known)
        terms = 1 + k + k * (k + 1) // 2
        breaks = min(code.breaks.outputs, MOST_BREAKS) if code.breaks else 0
        self._roles, self._masses = _roles(code), np.array(code.masses, dtype=np.float64)
        self.record = np.zeros(1, WORK)
        self.words = self.record.view(np.int64)
        self.set(k=k, known=known, break_count=breaks, roles=address_of(self._roles))
        self.set(least=code.response.low, most=code.response.high, discrete=code.response.discrete)
        self.set(mass_count=len(code.masses), masses=address_of(self._masses))
        self.set(mixture=any(p.part != (0, 1) for p in code.parameters))
        side_rows = known + k + max(3 * k, code.breaks.outputs if code.breaks else 0)
        sizes = {"values": known + k, "totals": terms, "factors": 16 * terms}
        sizes |= {"block": (1 + known + k + terms) * ROW, "side": side_rows * ROW}
        self.size = _FIXED // 8
        for name, size in sizes.items():
            self.set(**{name: 8 * self.size})
            self.size += size
        self._compiled: set[bool] = set()

    def set(self, **values: float) -> None:
        for name, value in values.items():
            self.record[name] = value

    def compile(self, routines: Callable[[], dict[str, int]], derivatives: bool) -> None:
        """Fill in the addresses, compiling what lies behind them if this is the first need."""
        if derivatives in self._compiled:
            return
        code = self.code
        nodes_vary = (True,) * (1 + len(code.known)) + (False,) * len(code.parameters)
        self.set(support=everything_varying(code.support), breaks=everything_varying(code.breaks))
        self.set(inverse_link=everything_varying(code.inverse_link), nll=code.nll.routine(nodes_vary).address)
        if derivatives:
            self.set(density=code.density.routine(nodes_vary).address)
        self.set(**routines())
        self._compiled.add(derivatives)


@inlined
def spare(address: int, row: int) -> Any:
    """One of the spare rows."""
    return doubles(address + SPARE + row * SPARE_ROW)


@inlined
def output(address: int, row: int) -> Any:
    """A row of what the nll or density kernel last wrote."""
    work = record(address, WORK, 0)
    return doubles(address + work.block + 8 * ROW * (1 + work.known + work.k + row))


@inlined
def evaluate_aside(address: int, kernel: int, first: int) -> Any:
    """Call a kernel of the known values and predictors (from `first` on). Its outputs are ROW apart."""
    work = record(address, WORK, 0)
    values, side, inputs = doubles(address + work.values), doubles(address + work.side), work.known + work.k - first
    for j in range(inputs):
        side[j * ROW] = values[first + j]
    call(kernel, (address + work.side, 1))
    return doubles(address + work.side + 8 * ROW * inputs)
