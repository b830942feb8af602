"""A density's derivatives by differences in mpmath: what kernels are held against."""

from functools import cache

import mpmath
import numpy as np
import sympy as sp

from symlik.derive.links import links_of


def exact_function(expr, declaration):
    """Minus the log of an expression, as a function of the data and the predictors."""
    links = links_of(declaration)
    symbols = [declaration.y, *declaration.known, *declaration.parameters]
    x = sp.Wild("x")  # SymPy writes erfc(-x) as 2 - erfc(x), which no precision could afford in the tail
    function = sp.lambdify(
        symbols, expr.replace(2 - sp.erfc(x), sp.Function("tail")(-x)), [{"tail": mpmath.erfc}, "mpmath"]
    )
    inverses = [sp.lambdify(link.eta, link.inverse, "mpmath") for link in links]
    return lambda data, etas: -mpmath.log(function(*data, *(f(eta) for f, eta in zip(inverses, etas, strict=True))))


def exact_terms(function, data, etas, digits):
    """The value, gradient and triangle, by central differences that keep 20 of the digits."""
    with mpmath.workdps(digits):
        step, data, k = mpmath.mpf(10) ** -15, [mpmath.mpf(value) for value in data], len(etas)

        @cache
        def at(sign, *moved):
            return function(data, [mpmath.mpf(eta) + sign * step * moved.count(a) for a, eta in enumerate(etas)])

        def bend(*moved):
            return (at(1, *moved) - 2 * at(0) + at(-1, *moved)) / step**2

        first = [(at(1, a) - at(-1, a)) / (2 * step) for a in range(k)]
        second = [bend(a) if a == b else (bend(a, b) - bend(a) - bend(b)) / 2 for a in range(k) for b in range(a + 1)]
        return np.array([float(mpmath.re(term)) for term in (at(0), *first, *second)])


class Case:
    def __init__(self, declaration, code):
        self.declaration, self.code = declaration, code
        self.exact = exact_function(declaration.density, declaration)

    def compare(self, data, etas, digits=80):
        """The kernel's terms, and the exact ones."""
        computed = self.code.density(*data, *etas)
        computed[0] += self.code.constant(*data)[0]
        return computed, exact_terms(self.exact, data, etas, digits)

    def ordinary(self):
        """A few rows of data that are inside the support, and predictors for them."""
        response, known = self.declaration.response, [7.0] * len(self.declaration.known)
        candidates = [0, 1, 5] if response.discrete else [-0.7, 0.15, 0.8, 1.9]
        ys = [y for y in candidates if response.low <= y <= response.high]
        etas = [0.35, -0.2, 0.3, 0.6][: len(self.declaration.parameters)]
        return [[y, *known] for y in ys if np.isfinite(self.code.constant(y, *known)[0])], etas


def assert_close(computed, exact, tolerance, floor=1.0):
    """Each term is right to the tolerance, relative to its own size plus the floor."""
    error = np.abs(computed - exact) / (np.abs(exact) + floor)
    assert np.all(error <= tolerance), f"computed {computed}, exact {exact}"
