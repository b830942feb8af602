"""Symmetric matrices whose leading block is diagonal, as a large factor makes the information.

Of p rows, the first d keep their diagonal entry alone. They are followed by the other p - d rows in full, of which
the lower triangle counts. So a factor costs time and memory in proportion to its levels. With d = 0 it is an
ordinary matrix.
"""

import math
from functools import cache

import numpy as np

from symlik.numerics.jit import Routine, inlined
from symlik.numerics.lanes import clear, dot
from symlik.numerics.memory import call, doubles, int32s

_LAPACK_FROM = 160  # rows outside the diagonal block; measured against the loops below


def entries(p: int, d: int) -> int:
    """How many doubles the matrix takes."""
    return d + (p - d) * p


def unpacked(stored: np.ndarray, p: int, d: int) -> np.ndarray:
    """The matrix in full."""
    lower = np.zeros((p, p))
    lower[d:] = np.tril(stored[d:].reshape(p - d, p), d)
    lower[range(d), range(d)] = stored[:d]
    return lower + np.tril(lower, -1).T


def diagonal(stored: np.ndarray, p: int, d: int) -> np.ndarray:
    return np.concatenate([stored[:d], stored[2 * d :: p + 1]])


def places(indices: np.ndarray, p: int, d: int) -> np.ndarray:
    """Where the entries among these rows and columns are kept. At most one of them is in the diagonal block."""
    row, column = np.maximum.outer(indices, indices), np.minimum.outer(indices, indices)
    return np.where(row < d, row, d + (row - d) * p + column)


def lapack_for(p: int, d: int) -> int:
    """The address of LAPACK's Cholesky routine where the matrix is large enough to gain by it, or else 0."""
    return _dpotrf() if p - d >= _LAPACK_FROM else 0


@cache
def _dpotrf() -> int:
    from numba.extending import get_cython_function_address

    return int(get_cython_function_address("scipy.linalg.cython_lapack", "dpotrf"))


@inlined
def place(i: int, j: int, p: int, d: int) -> int:
    """Where entry (i, j), i >= j, is kept."""
    return i if i < d else d + (i - d) * p + j


@inlined(forceinline=False)
def cholesky(address: int, p: int, d: int, lapack: int, scratch: int) -> float:
    """Factor in place. Gives the smallest pivot as a share of its diagonal entry: 0 unless positive definite."""
    matrix, before = doubles(address), doubles(scratch + 16)
    for i in range(p):
        before[i] = matrix[place(i, i, p, d)]
        if not before[i] > 0:
            return 0.0
        if i < d:
            matrix[i] = math.sqrt(before[i])
    for i in range(d, p):
        row = d + (i - d) * p
        for j in range(d):
            matrix[row + j] /= matrix[j]
        for j in range(d, i + 1):
            other = d + (j - d) * p
            rest = matrix[row + j] - dot(address + 8 * row, address + 8 * other, d if lapack else j)
            if lapack:
                matrix[row + j] = rest
            elif j < i:
                matrix[row + j] = rest / matrix[other + j]
            elif rest > 0:
                matrix[row + j] = math.sqrt(rest)
            else:
                return 0.0
    if lapack:
        arguments = int32s(scratch)
        arguments[0], arguments[1], arguments[2] = 0x55555555, p - d, p  # "U", for Fortran sees the transpose
        call(lapack, (scratch, scratch + 4, address + 16 * d, scratch + 8, scratch + 12))
        if arguments[3]:
            return 0.0
    smallest = 1.0
    for i in range(d, p):
        smallest = min(smallest, matrix[place(i, i, p, d)] ** 2 / before[i])
    return smallest


@inlined(forceinline=False)
def forward(factor: int, p: int, d: int, vector: int) -> None:
    """Overwrite x with the solution of L z = x."""
    lower, x = doubles(factor), doubles(vector)
    for i in range(p):
        known = dot(factor + 8 * place(i, 0, p, d), vector, i) if i >= d else 0.0
        x[i] = (x[i] - known) / lower[place(i, i, p, d)]


@inlined(forceinline=False)
def backward(factor: int, p: int, d: int, vector: int) -> None:
    """Overwrite x with the solution of L' z = x."""
    lower, x = doubles(factor), doubles(vector)
    for i in range(p - 1, -1, -1):
        value = x[i] = x[i] / lower[place(i, i, p, d)]
        if i >= d and value != 0:
            row = doubles(factor + 8 * place(i, 0, p, d))
            for j in range(i):
                x[j] -= value * row[j]


@inlined(forceinline=False)
def quadratic(address: int, p: int, d: int, vector: int) -> float:
    """x' A x."""
    matrix, x = doubles(address), doubles(vector)
    result = 0.0
    for i in range(p):
        beside = dot(address + 8 * place(i, 0, p, d), vector, i) if i >= d else 0.0
        result += x[i] * (2 * beside + matrix[place(i, i, p, d)] * x[i])
    return result


@Routine
def inverse_root(factor: int, p: int, d: int, out: int) -> None:
    """Write the p - d by p matrix R for which the inverse is R'R, plus 1/L[i, i]^2 on the first d of the diagonal."""
    clear(out, (p - d) * p)
    for i in range(d, p):
        row = out + 8 * (i - d) * p
        doubles(row)[i] = 1.0
        backward(factor, p, d, row)
