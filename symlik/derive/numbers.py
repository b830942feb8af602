"""Floats as exact numbers, so that terms cancel and the derivation is the same on every machine."""

import math
from fractions import Fraction

import sympy

_SMALL_DENOMINATOR = 1000


def exact(value: float) -> sympy.Expr:
    """The number that a float was most likely meant as: 1/3, 2*pi, or the decimal that it prints as."""
    if math.isnan(value):
        return sympy.nan
    if math.isinf(value):
        return sympy.oo if value > 0 else -sympy.oo
    for unit in (sympy.S.One, sympy.pi):
        ratio = Fraction(value / float(unit)).limit_denominator(_SMALL_DENOMINATOR)
        if abs(ratio) < 1e6 and float(ratio) * float(unit) == value:
            return sympy.Rational(ratio.numerator, ratio.denominator) * unit
    return sympy.Rational(repr(float(value)))


def without_floats(expr: sympy.Expr) -> sympy.Expr:
    """The expression with each float made exact."""
    return expr.xreplace({number: exact(float(number)) for number in expr.atoms(sympy.Float)})
