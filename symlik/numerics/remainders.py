"""Compositions of exp and log that would overflow or cancel if they were computed as they are written."""

import math
from fractions import Fraction
from functools import cache

from symlik.numerics.coefficients import SOFTPLUS
from symlik.numerics.elementary import (
    atanh_series,
    exp,
    expm1,
    log,
    log_near_one,
    maximum,
    minimum,
    reduce_exp,
)
from symlik.numerics.tracing import Value, polynomial, select, traced

_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(22))  # enough on [-1.5, 1.5]


@traced
def times(weight: Value, x: Value) -> Value:
    """The product, taken as 0 where the weight is 0, whatever x is."""
    return select(weight == 0, 0, weight * x)


@traced
def ratio(numerator: Value, denominator: Value) -> Value:
    return numerator / denominator


@traced
def nonzero(x: Value) -> Value:
    """x, moved off a removable singularity at 0 by too little to matter, yet enough that its powers are normal."""
    return select(abs(x) < 1e-40, 1e-40, x)


def _logistic(x: Value) -> tuple[Value, Value, Value]:
    """u = exp(-|x|), 1/(1 + u) and log(1 + u), from one division."""
    u = exp(-abs(x))
    inverse = 1 / ((1 + u) * (2 + u))
    s = u * (1 + u) * inverse
    square = s * s
    return u, (2 + u) * inverse, u - s * (u - square * polynomial(square, SOFTPLUS))


@traced
def softplus(x: Value) -> Value:
    """log(1 + exp(x))."""
    return maximum(x, 0.0) + _logistic(x)[2]


@traced
def expit(x: Value) -> Value:
    """1/(1 + exp(-x))."""
    u, larger, _ = _logistic(x)
    return select(x < 0, u * larger, minimum(larger, 1.0))


@traced
def log_add_exp(a: Value, b: Value) -> Value:
    """log(exp(a) + exp(b))."""
    return maximum(a, b) + select(a == b, math.log(2), _logistic(a - b)[2])


@traced
def rest(odds: Value) -> Value:
    """1/(1 + odds)."""
    return 1 / (1 + odds)


@traced
def share(odds: Value) -> Value:
    """odds/(1 + odds)."""
    return select(odds > 1e300, 1, odds * rest(odds))


def _near_one(excess: Value) -> Value:
    return (excess > math.sqrt(0.5) - 1) & (excess < math.sqrt(2) - 1)


@traced
def log_gap(x: Value, logarithm: Value) -> Value:
    """x - log(1 + x), given that logarithm."""
    s, series = atanh_series(x)
    return select(_near_one(x), s * (x - series), x - logarithm)


@traced
def log_gap3(x: Value, logarithm: Value) -> Value:
    """log(1 + x) - x + x^2/2, given that logarithm."""
    s, series = atanh_series(x)
    return select(_near_one(x), s * (0.5 * x * x + series), logarithm - x + 0.5 * x * x)


@traced
def log_fitted(count: Value, total: Value, part: Value, log_part: Value, gap: Value) -> Value:
    """log(total part/count), given gap = total part - count. `log_part` is read only where `part` may underflow."""
    tiny, inverse = part < 1e-200, 1 / count
    fitted = total * inverse * select(tiny, 1, part)
    return log_near_one(fitted, select(tiny, fitted - 1, gap * inverse)) + select(tiny, log_part, 0)


@traced
def exp_tail2(x: Value) -> Value:
    """exp(x) - 1 - x."""
    r, series, _, _ = reduce_exp(x)
    return select(r == x, series, expm1(x) - minimum(x, 1e300))


@traced
def exp_tail3(x: Value) -> Value:
    """exp(x) - 1 - x - x^2/2."""
    return select(abs(x) < 1.5, x * x * x * (1 / 6) + exp_tail4(x), exp_tail2(x) - 0.5 * x * x)


@traced
def exp_tail4(x: Value) -> Value:
    """exp(x) - 1 - x - x^2/2 - x^3/6."""
    square = x * x
    return select(abs(x) < 1.5, square * square * polynomial(x, _EXP_SERIES[4:]), exp_tail2(x) - square * (0.5 + x / 6))


@traced
def log1mexp(hazard: Value) -> Value:
    """log(1 - exp(-hazard))."""
    return log_near_one(-expm1(-hazard), -exp(-hazard))


@traced
def log1mexp_slope(hazard: Value) -> Value:
    """The derivative of log1mexp in log(hazard): hazard/(exp(hazard) - 1)."""
    return select(hazard == 0, 1, minimum(hazard, 1e300) * exp(-hazard) / -expm1(-hazard))


@traced
def log1mexp_curve(hazard: Value) -> Value:
    """The second derivative of log1mexp in log(hazard)."""
    bend = select(hazard < 1e-100, -0.5 * hazard, minimum(exp_tail2(-hazard), 1e300) / expm1(-hazard))
    return log1mexp_slope(hazard) * bend


@cache
def _exprel_series(order: int) -> list[float]:
    """In x^2, the `order`-th derivative of log(sinh(x/2)/(x/2)), over x^(2 - order). Enough terms for |x| < 2."""
    bernoulli = [Fraction(1)]  # each over n!
    for n in range(1, 37):
        bernoulli.append(-sum((b / math.factorial(n + 1 - j) for j, b in enumerate(bernoulli)), Fraction()))
    return [float(bernoulli[n] / n * math.perm(n, order)) for n in range(2, 37, 2)]


@traced
def log_exprel(x: Value) -> Value:
    """log((exp(x) - 1)/x)."""
    far = maximum(x, 0.0) + log(-expm1(-abs(x)) / abs(x))
    return select(abs(x) < 2, x * (0.5 + x * polynomial(x * x, _exprel_series(0))), far)


@traced
def log_exprel_slope(x: Value) -> Value:
    falling = 1 / abs(x) + exp(-abs(x)) / expm1(-abs(x))
    return select(abs(x) < 2, 0.5 + x * polynomial(x * x, _exprel_series(1)), select(x < 0, falling, 1 - falling))


@traced
def log_exprel_curve(x: Value) -> Value:
    inverse, gap = 1 / x, expm1(-abs(x))
    return select(abs(x) < 2, polynomial(x * x, _exprel_series(2)), inverse * inverse - exp(-abs(x)) / (gap * gap))
