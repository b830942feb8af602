"""The gamma, normal and Bessel functions for compiled code, free of branches.

The functions of one group start from the same work, which LLVM does once where a kernel calls several.
"""

import math
from fractions import Fraction
from math import inf

from symlik.numerics.coefficients import (
    ERF,
    MILLS,
    QUANTILE,
    QUANTILE_FAR,
    QUANTILE_TAIL,
    STIRLING,
    STIRLING_CURVE,
    STIRLING_SLOPE,
)
from symlik.numerics.elementary import copysign, cos, exp, floor, log, log1p, minimum, sin, sqrt
from symlik.numerics.tracing import Value, polynomial, select, traced

_LOG_ROOT_TAU = 0.5 * math.log(math.tau)
_ROOT_2 = math.sqrt(2)


def _stirling_table(x: Value, coefficients: tuple[float, ...]) -> Value:
    inverse = 1 / (x + 1)
    return inverse * polynomial(inverse - 0.25, coefficients)


@traced
def stirling_above_one(x: Value) -> Value:
    """`stirling` for x >= 1, where it needs no logarithm."""
    return _stirling_table(x, STIRLING)


@traced
def stirling_slope_above_one(x: Value) -> Value:
    return _stirling_table(x, STIRLING_SLOPE)


@traced
def stirling_curve_above_one(x: Value) -> Value:
    return _stirling_table(x, STIRLING_CURVE)


def _raised(x: Value) -> Value:
    """x, or x + 1 below 1: one step of the recurrence brings every positive number into the tables' range."""
    return x + select(x < 1, 1, 0)


def _step(x: Value) -> tuple[Value, Value, Value]:
    """x/(x + 1), 1/(x + 1) and log(1 + 1/x)."""
    q = 1 / (x + 1)
    return x * q, q, -log(x * q)


@traced
def stirling(x: Value) -> Value:
    """Stirling's remainder, log(gamma(x)) - (x - 1/2) log(x) + x - log(2 pi)/2, for x > 0."""
    return stirling_above_one(_raised(x)) + select(x < 1, (x + 0.5) * _step(x)[2] - 1, 0)


@traced
def stirling_slope(x: Value) -> Value:
    """The derivative of `stirling` in log(x)."""
    slope, (p, q, step) = stirling_slope_above_one(_raised(x)), _step(x)
    return select(x < 1, p * slope + x * minimum(step, 1e300) + (0.5 * q - 1), slope)


@traced
def stirling_curve(x: Value) -> Value:
    """The second derivative of `stirling` in log(x)."""
    slope, curve = stirling_slope_above_one(_raised(x)), stirling_curve_above_one(_raised(x))
    p, q, step = _step(x)
    return select(x < 1, p * (q * (slope - 0.5) + p * curve - 1) + x * minimum(step, 1e300), curve)


@traced
def factorial_rest(n: Value) -> Value:
    """log(n!) - n log(n) + n, for n >= 0. Between 0 and 1 the error is absolute: about 1e-16 |log(n)|."""
    return select(n == 0, 0, 0.5 * log(n) + _LOG_ROOT_TAU + stirling(n))


@traced
def loggamma_positive(x: Value) -> Value:
    """log(gamma(x)) for x >= 0. Near its zeros, 1 and 2, the error is absolute: under 1e-15."""
    z = _raised(x)
    value = (z - 0.5) * (log(z) - 1) + (_LOG_ROOT_TAU - 0.5) + stirling_above_one(z)
    return select((z == 1) | (z == 2), 0, value) - select(x < 1, log(x), 0)


@traced
def digamma_positive(x: Value) -> Value:
    z = _raised(x)
    return log(z) + (stirling_slope_above_one(z) - 0.5) / z - select(x < 1, 1 / x, 0)


@traced
def trigamma_positive(x: Value) -> Value:
    z = _raised(x)
    inverse = 1 / z
    value = inverse + inverse * inverse * (0.5 + stirling_curve_above_one(z) - stirling_slope_above_one(z))
    return value + select(x < 1, 1 / (x * x), 0)


def _reflection(x: Value) -> tuple[Value, Value]:
    """A positive argument (1 - x for negative x), and pi times the distance of x from the nearest whole number."""
    return select(x < 0, 1 - x, x), math.pi * (x - x.intrinsic("rint"))


@traced
def loggamma(x: Value) -> Value:
    """log|gamma(x)|."""
    positive, angle = _reflection(x)
    value = loggamma_positive(positive)
    return select(x < 0, math.log(math.pi) - log(abs(sin(angle))) - value, value)


@traced
def gamma(x: Value) -> Value:
    """To about |log(gamma(x))| units in the last place."""
    size = exp(loggamma(x))
    return select((x < 0) & (x - 2 * floor(0.5 * x) > 1), -size, size)


@traced
def digamma(x: Value) -> Value:
    positive, angle = _reflection(x)
    return digamma_positive(positive) - select(x < 0, math.pi * cos(angle) / sin(angle), 0)


@traced
def trigamma(x: Value) -> Value:
    positive, angle = _reflection(x)
    value, cosecant = trigamma_positive(positive), math.pi / sin(angle)
    return select(x < 0, cosecant * cosecant - value, value)


def _mills_fraction(t: Value) -> tuple[Value, Value]:
    """The first two tails of the continued fraction t + 1/(t + 2/(t + ...)), the normal hazard at t >= 0."""
    inverse = 1 / (t + 5)
    second = inverse * polynomial(5 * inverse - 0.5, MILLS)
    return 1 / (t + second), second


def _hazard(t: Value) -> Value:
    return t + _mills_fraction(t)[0]


def _exp_square(x: Value, factor: float) -> Value:
    """exp(factor x^2), with the square's rounding error put back. The factor is a power of 2."""
    size = minimum(abs(x), 40.0)
    square = size * size
    return exp(factor * square) * (1 + factor * size.intrinsic("fma", size, -square))


@traced
def normal_density(x: Value) -> Value:
    return _exp_square(x, -0.5) * (1 / math.sqrt(math.tau))


def _smaller_tail(x: Value) -> Value:
    return normal_density(x) / _hazard(abs(x))


@traced
def normal_cdf(x: Value) -> Value:
    tail = _smaller_tail(x)
    return select(x < 0, tail, 1 - tail)


@traced
def log_normal_cdf(x: Value) -> Value:
    return _log_normal_part(x) - select(x < 0, 0.5 * x * x, 0)


@traced
def log_scaled_normal_cdf(x: Value) -> Value:
    """log(normal_cdf(x)) + x^2/2."""
    return _log_normal_part(x) + select(x < 0, 0, 0.5 * x * x)


def _log_normal_part(x: Value) -> Value:
    logarithm = log1p(select(x < 0, math.sqrt(math.tau) * _hazard(abs(x)) - 1, -_smaller_tail(x)))
    return select(x < 0, -logarithm, logarithm)


@traced
def mills(x: Value) -> Value:
    """The derivative of log_normal_cdf: the density over the cdf."""
    return select(x < 0, _hazard(abs(x)), normal_density(x) / (1 - _smaller_tail(x)))


@traced
def mills_excess(x: Value) -> Value:
    """mills(x) + x, the derivative of log_scaled_normal_cdf."""
    return select(x < 0, _mills_fraction(abs(x))[0], mills(x) + x)


@traced
def mills_curve(x: Value) -> Value:
    """The derivative of mills_excess."""
    first, second = _mills_fraction(abs(x))
    return select(x < 0, first * (second - first), 1 - mills(x) * minimum(mills_excess(x), 1e300))


def _erfcx_of_size(x: Value) -> Value:
    return (1 / math.sqrt(math.pi / 2)) / _hazard(_ROOT_2 * abs(x))


@traced
def erfc(x: Value) -> Value:
    tail = _exp_square(x, -1) * _erfcx_of_size(x)
    return select(x < 0, 2 - tail, tail)


@traced
def erfcx(x: Value) -> Value:
    """exp(x^2) erfc(x)."""
    return select(x < 0, 2 * _exp_square(x, 1) - _erfcx_of_size(x), _erfcx_of_size(x))


@traced
def erf(x: Value) -> Value:
    return select(abs(x) < 1, x * polynomial(x * x, ERF), copysign(1 - erfc(abs(x)), x))


def _quantile(centred: Value, spread: Value) -> Value:
    """The normal quantile of p, from 2p - 1 and 4p(1 - p)."""
    w = -log(spread)
    v = log(w)  # one polynomial over its whole range would cancel at the far end
    ratio = select(v < 3.75, polynomial(v - 2.75, QUANTILE_TAIL), polynomial(v - 5.25, QUANTILE_FAR))
    tail = select(w == inf, inf, sqrt(w) * ratio)
    return centred * select(w < 6, polynomial(w - 3, QUANTILE), tail)


@traced
def normal_quantile(p: Value) -> Value:
    return _quantile(2 * p - 1, 4 * p * (1 - p))


@traced
def erfinv(x: Value) -> Value:
    return _quantile(x, (1 - x) * (1 + x)) * (1 / _ROOT_2)


@traced
def erfcinv(x: Value) -> Value:
    return _quantile(1 - x, x * (2 - x)) * (1 / _ROOT_2)


# Below this the power series of I0 and I1 are summed, and above it their asymptotic ones, whose error is exp(-2x).
_BESSEL_SWITCH, _BESSEL_TERMS = 21, 36


def _bessel_series(x: Value, order: int) -> Value:
    """I(x)/(x/2)^order."""
    terms = [1 / (math.factorial(k) * math.factorial(k + order)) for k in range(_BESSEL_TERMS)]
    return polynomial(0.25 * x * x, terms)


def _hankel(order: int) -> list[Fraction]:
    """The asymptotic series of sqrt(2 pi x) exp(-x) I(x), in 1/x."""
    terms = [Fraction(1)]
    for k in range(1, _BESSEL_TERMS):
        terms.append(terms[-1] * Fraction((2 * k - 1) ** 2 - 4 * order**2, 8 * k))
    return terms


def _asymptotic(x: Value, terms: list[Fraction]) -> Value:
    return polynomial(1 / abs(x), [float(term) for term in terms])


def _asymptotic_gap(x: Value) -> Value:
    return _asymptotic(x, [a - b for a, b in zip(_hankel(0), _hankel(1), strict=True)]) / _asymptotic(x, _hankel(0))


def _series_ratio(x: Value) -> Value:
    """I1(x)/(x I0(x))."""
    return 0.5 * _bessel_series(x, 1) / _bessel_series(x, 0)


@traced
def scaled_i0(x: Value) -> Value:
    """exp(-|x|) I0(x)."""
    large = _asymptotic(x, _hankel(0)) * (1 / math.sqrt(math.tau)) / sqrt(abs(x))
    return select(abs(x) < _BESSEL_SWITCH, _bessel_series(x, 0) * exp(-abs(x)), large)


@traced
def scaled_i1(x: Value) -> Value:
    """exp(-|x|) I1(x)."""
    return scaled_i0(x) * bessel_ratio(x)


@traced
def log_scaled_i0(x: Value) -> Value:
    """log(I0(x)) - |x|. Near 0 the error is absolute."""
    return log(scaled_i0(x))


@traced
def bessel_ratio(x: Value) -> Value:
    """I1(x)/I0(x)."""
    return select(abs(x) < _BESSEL_SWITCH, x * _series_ratio(x), copysign(1 - _asymptotic_gap(x), x))


@traced
def bessel_gap(x: Value) -> Value:
    """1 - I1(x)/I0(x)."""
    return select(x < _BESSEL_SWITCH, 1 - bessel_ratio(x), _asymptotic_gap(x))


@traced
def bessel_curve(x: Value) -> Value:
    """The derivative of I1(x)/I0(x)."""
    zero, one = _hankel(0), _hankel(1)
    # In the quotient rule's numerator the leading powers of 1/x cancel, so it is multiplied out exactly.
    numerator = [sum(((k - 2 * j) * one[j] * zero[k - j] for j in range(k + 1)), Fraction()) for k in range(len(one))]
    scale, ratio = _asymptotic(x, zero), _series_ratio(x)
    large = _asymptotic(x, numerator) / (abs(x) * scale * scale)
    return select(abs(x) < _BESSEL_SWITCH, 1 - ratio - (x * ratio) * (x * ratio), large)
