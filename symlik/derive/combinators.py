"""Families made from families."""

import math
from dataclasses import replace

import sympy

from symlik.declare.domains import Interval
from symlik.derive.declaration import Declaration, symbol


def _with_weight(base, name, description, make):
    pi = symbol("pi", Interval(0, 1))
    y = base.y
    at_zero = base.density.subs(y, 0)
    zero, rest = make(pi, at_zero)
    density = sympy.Piecewise((zero, sympy.Eq(y, 0)), (rest, True))
    parameters = base.parameters | {pi: Interval(0, 1)}
    return replace(base, name=name, description=description, parameters=parameters, density=density, cdf=None)


def zero_inflated(base: Declaration) -> Declaration:
    return _with_weight(
        base, f"zero_inflated_{base.name}", "", lambda pi, f0: (pi + (1 - pi) * f0, (1 - pi) * base.density)
    )


def hurdle(base: Declaration) -> Declaration:
    return _with_weight(base, f"hurdle_{base.name}", "", lambda pi, f0: (pi, (1 - pi) * base.density / (1 - f0)))


def truncated(base: Declaration, low: float) -> Declaration:
    response = Interval(low, math.inf, discrete=True)
    y = symbol(base.y.name, response)
    density = base.density.subs(base.y, y) / (1 - base.density.subs(base.y, 0))
    return replace(base, y=y, response=response, density=density)
