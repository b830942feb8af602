"""One panel of adaptive quadrature: a Gauss rule on (0, 1), its error, its antiderivative, and sums of integers.

A panel's values are the NODES doubles at a pointer.
"""

import math
from typing import Any

import numpy as np
from numpy.polynomial import legendre

from symlik.numerics.jit import inlined

NODES = 16
_roots, _weights = legendre.leggauss(NODES)
POSITIONS = (_roots + 1) / 2
WEIGHTS = _weights / 2

# Values -> Legendre coefficients -> powers of x in (-1, 1). Merged into one matrix, the two would lose five digits.
_TO_LEGENDRE = np.ascontiguousarray((legendre.legvander(_roots, NODES - 1) * WEIGHTS[:, None]) * np.arange(1, 32, 2))
_LAST_TWO = np.ascontiguousarray(_TO_LEGENDRE.T[-2:])
_TO_POWERS = np.zeros((NODES, NODES))
for _n in range(NODES):
    for _j in range(_n // 2 + 1):
        _TO_POWERS[_n, _n - 2 * _j] = (-1) ** _j * math.comb(_n, _j) * math.comb(2 * _n - 2 * _j, _n) / 2**_n

# Euler-Maclaurin: f(y) is the integral over y +- 1/2 of f plus these multiples of its derivatives of even order.
_MACLAURIN = np.array([-1 / 24, 7 / 5760, -31 / 967680, 127 / 154828800])
_MACLAURIN_WEIGHTS = np.zeros((len(_MACLAURIN), NODES))
for _j, _multiple in enumerate(_MACLAURIN):
    _order = 2 * _j + 1
    for _n in range(_order + 1, NODES, 2):
        _at_one = math.perm(_n + _order, 2 * _order) / (2**_order * math.factorial(_order))  # of P_n's derivative
        _MACLAURIN_WEIGHTS[_j] += _multiple * _at_one * _TO_LEGENDRE[:, _n]


@inlined(fastmath={"reassoc", "contract"})
def weighted_sum(weights: Any, values: Any) -> float:
    """The inner product of two panels."""
    total = 0.0
    for i in range(NODES):
        total += weights[i] * values[i]
    return total


@inlined(fastmath={"reassoc", "contract"})
def mean_and_error(values: Any) -> tuple[float, float]:
    """The mean of the interpolating polynomial, and the size of its last two Legendre coefficients."""
    mean = even = odd = 0.0
    for i in range(NODES):
        mean += WEIGHTS[i] * values[i]
        even += _LAST_TWO[0, i] * values[i]
        odd += _LAST_TWO[1, i] * values[i]
    return mean, abs(even) + abs(odd)


@inlined
def summing_weight(node: int, count: float) -> float:
    """A node's weight in the mean of a smooth function over the `count` integers that its panel covers."""
    square, correction = 4 / (count * count), 0.0
    for order in range(3, -1, -1):
        correction = (correction + _MACLAURIN_WEIGHTS[order, node]) * square
    return WEIGHTS[node] + correction


@inlined(fastmath={"contract"})
def antiderivative(values: Any, count: float, spare: Any) -> None:
    """Replace the values by the NODES + 1 coefficients, in x on (-1, 1), of the integral from the panel's start.

    With a finite `count` of integers in the panel, it is their partial sums, read half-way between them.
    """
    for n in range(NODES):
        spare[n] = 0.0
    for i in range(NODES):
        for n in range(NODES):
            spare[n] += values[i] * _TO_LEGENDRE[i, n]
    for n in range(NODES):
        values[n] = 0.0
    for n in range(NODES):
        for power in range(NODES):
            values[power] += spare[n] * _TO_POWERS[n, power]
    if count < math.inf:
        for power in range(NODES):
            multiple = 1.0
            for order in range(min(4, (NODES - 1 - power) // 2)):
                higher = power + 2 * order + 2
                multiple *= 4 * higher * (higher - 1) / (count * count)
                values[power] += _MACLAURIN[order] * multiple * values[higher]
    at_start = 0.0
    for power in range(NODES, 0, -1):
        values[power] = values[power - 1] * (0.5 / power)
        at_start = -(at_start + values[power])
    values[0] = -at_start


@inlined(fastmath={"contract"})
def polynomial(coefficients: Any, x: float) -> float:
    """An antiderivative's value. Four interleaved Horner chains keep the processor busy."""
    square = x * x
    fourth = square * square
    c0, c1, c2, c3 = coefficients[NODES], 0.0, 0.0, 0.0
    for j in range(NODES - 4, -1, -4):
        c0 = c0 * fourth + coefficients[j]
        c1 = c1 * fourth + coefficients[j + 1]
        c2 = c2 * fourth + coefficients[j + 2]
        c3 = c3 * fourth + coefficients[j + 3]
    return c0 + x * c1 + square * (c2 + x * c3)


@inlined(fastmath={"contract"})
def slope(coefficients: Any, x: float) -> float:
    """An antiderivative's derivative in x."""
    square = x * x
    even = odd = 0.0
    for j in range(NODES - 1, 0, -2):
        even = even * square + j * coefficients[j]
        odd = odd * square + (j + 1) * coefficients[j + 1]
    return even + x * odd


@inlined
def plan_realignment(actual: Any, matrix: Any, spare: Any) -> bool:
    """Find the NODES by NODES matrix that interpolates from the `actual` positions, where rounding put the nodes, to
    the rule's own. It says whether they are near enough for that."""
    near = True
    for i in range(NODES):
        near &= abs(actual[i] - POSITIONS[i]) < 0.0105  # less than half the least gap
        spare[i] = spare[NODES + i] = 1.0
    for j in range(NODES):
        at = actual[j]
        for i in range(NODES):
            # A floor keeps the Lagrange polynomial's factor, and so its quotient below, from being zero.
            matrix[j * NODES + i] = distance = POSITIONS[i] - at + 1e-100
            spare[i] *= distance
            spare[NODES + i] *= actual[i] - at + (i == j)
    for j in range(NODES):
        product = spare[NODES + j]
        for i in range(NODES):
            matrix[j * NODES + i] = spare[i] / (matrix[j * NODES + i] * product)
    return near


@inlined(fastmath={"contract"})
def realign(values: Any, matrix: Any, spare: Any) -> None:
    """Apply that matrix, unless a value is not finite."""
    base = values[NODES // 2]
    for i in range(NODES):
        spare[i] = 0.0
    for j in range(NODES):
        value = values[j] - base
        for i in range(NODES):
            spare[i] += value * matrix[j * NODES + i]
    for i in range(NODES if abs(spare[0]) < math.inf else 0):
        values[i] = base + spare[i]
