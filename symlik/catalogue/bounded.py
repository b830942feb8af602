"""Families of proportions and angles."""

from sympy import Expr, besseli, cos, exp, pi
from sympy import beta as Beta

from symlik.declare.domains import Angle, Positive, Real, Unit
from symlik.derive.reading import read


@read
def beta(y: Unit, mu: Unit, phi: Positive) -> Expr:
    """Beta, with mean mu and precision phi."""
    a, b = mu * phi, (1 - mu) * phi
    return y ** (a - 1) * (1 - y) ** (b - 1) / Beta(a, b)


@read
def kumaraswamy(y: Unit, a: Positive, b: Positive) -> Expr:
    """Kumaraswamy, with cdf 1 - (1 - y**a)**b."""
    return a * b * y ** (a - 1) * (1 - y**a) ** (b - 1)


@read
def von_mises(y: Angle, mu: Real, kappa: Positive) -> Expr:
    """Von Mises, for angles in radians, with mean direction mu and concentration kappa."""
    return exp(kappa * cos(y - mu)) / (2 * pi * besseli(0, kappa))
