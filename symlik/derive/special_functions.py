"""The normal cdf and the Bessel functions as stable primitives, with the derivatives that a Hessian needs."""

from math import inf
from typing import Any

import sympy as sp
from sympy import Expr, exp, log, pi, sqrt

from symlik.derive.stable_functions import Primitive


def _normal_cdf(x: Expr) -> Any:
    return sp.erfc(-x / sqrt(2), evaluate=x.is_number and x.is_negative) / 2


def _mills(x: Expr) -> Expr:
    return exp(-(x**2) / 2) / sqrt(2 * pi) / _normal_cdf(x)


class Phi(Primitive):
    """The standard normal cdf."""

    compiled, bounds = "special.normal_cdf", (0, 1)
    definition = staticmethod(_normal_cdf)
    slope = staticmethod(lambda x: NormalDensity(x))


class NormalDensity(Primitive):
    compiled = "special.normal_density"
    definition = staticmethod(lambda x: exp(-(x**2) / 2) / sqrt(2 * pi))
    slope = staticmethod(lambda x: -x * NormalDensity(x))


class LogPhi(Primitive):
    compiled, bounds = "special.log_normal_cdf", (-inf, 0)
    definition = staticmethod(lambda x: log(_normal_cdf(x)))
    slope = staticmethod(lambda x: Mills(x))

    def antilog(self) -> Expr:
        return Phi(*self.args)


class Mills(Primitive):
    compiled = "special.mills"
    definition = staticmethod(_mills)
    slope = staticmethod(lambda x: -Mills(x) * MillsExcess(x))


class LogScaledPhi(Primitive):
    compiled = "special.log_scaled_normal_cdf"
    definition = staticmethod(lambda x: log(_normal_cdf(x)) + x**2 / 2)
    slope = staticmethod(lambda x: MillsExcess(x))


class MillsExcess(Primitive):
    compiled = "special.mills_excess"
    definition = staticmethod(lambda x: _mills(x) + x)
    slope = staticmethod(lambda x: MillsCurve(x))


class MillsCurve(Primitive):
    compiled = "special.mills_curve"
    definition = staticmethod(lambda x: 1 - _mills(x) * (_mills(x) + x))


def _bessel_ratio(x: Expr) -> Expr:
    return sp.besseli(1, x) / sp.besseli(0, x)


class LogI0(Primitive):
    bounds = (0, inf)
    definition = staticmethod(lambda x: log(sp.besseli(0, x)))
    slope = staticmethod(lambda x: BesselRatio(x))


class LogScaledI0(Primitive):
    """log(I0(x)) - |x|. Its slope is for x >= 0."""

    compiled = "special.log_scaled_i0"
    definition = staticmethod(lambda x: log(sp.besseli(0, x)) - abs(x))
    slope = staticmethod(lambda x: -BesselGap(x))


class BesselRatio(Primitive):
    compiled = "special.bessel_ratio"
    definition = staticmethod(_bessel_ratio)
    slope = staticmethod(lambda x: BesselCurve(x))


class BesselGap(Primitive):
    compiled = "special.bessel_gap"
    definition = staticmethod(lambda x: 1 - _bessel_ratio(x))
    slope = staticmethod(lambda x: -BesselCurve(x))


class BesselCurve(Primitive):
    compiled = "special.bessel_curve"
    definition = staticmethod(lambda x: 1 - _bessel_ratio(x) / x - _bessel_ratio(x) ** 2)
    # Only a density that holds I1 gets this far.
    slope = staticmethod(lambda x: (BesselRatio(x) / x - BesselCurve(x)) / x - 2 * BesselRatio(x) * BesselCurve(x))
