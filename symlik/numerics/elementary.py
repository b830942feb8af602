"""Elementary functions for compiled code, free of branches so that loops over them vectorise.

Each is right to a few units in the last place, and treats 0, infinities, NaN and subnormals as NumPy does.
"""

import math
from math import inf, nan

from symlik.numerics.coefficients import ATAN, COS, EXP, LOG, SIN
from symlik.numerics.tracing import Value, polynomial, select, traced

_LOG_2 = math.log(2)
_LOG_2_HIGH, _LOG_2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # the first has 21 trailing zero bits
_QUARTER_TURN = (math.pi / 2, 6.123233995736766e-17, -1.4973849048591698e-33)  # pi/2 to 160 bits
_ROUNDER = 1.5 * 2**52  # adding it rounds to a whole number, which then stands in the lowest bits
_ONE, _ROOT_HALF, _TWO_TO_52 = 0x3FF << 52, 0x3FE6A09E667F3BCD, 0x433 << 52  # as bits


@traced
def sqrt(x: Value) -> Value:
    return x.intrinsic("sqrt")


@traced
def absolute(x: Value) -> Value:
    return abs(x)


@traced
def negated(x: Value) -> Value:
    return -x


@traced
def floor(x: Value) -> Value:
    return x.intrinsic("floor")


@traced
def ceiling(x: Value) -> Value:
    return x.intrinsic("ceil")


@traced
def copysign(x: Value, signed: Value) -> Value:
    return x.intrinsic("copysign", signed)


@traced
def sign(x: Value) -> Value:
    return select(x > 0, 1, select(x < 0, -1, x))


@traced
def minimum(x: Value, bound: Value) -> Value:
    """The smaller of the two; NaN if x is."""
    return select(x > bound, bound, x)


@traced
def maximum(x: Value, bound: Value) -> Value:
    """The larger of the two; NaN if x is."""
    return select(x < bound, bound, x)


def reduce_exp(x: Value) -> tuple[Value, Value, Value, Value]:
    """r, exp(r) - 1 - r and two powers of 2, such that exp(x) is exp(r) times both, and |r| <= log(2)/2."""
    x = maximum(minimum(x, 710.0), -746.0)
    rounded = x * (1 / _LOG_2) + (_ROUNDER + 2 * 1023)
    k = rounded - (_ROUNDER + 2 * 1023)
    r = x - k * _LOG_2_HIGH - k * _LOG_2_LOW
    # Two factors reach the subnormals and overflow by themselves.
    exponents = rounded.reinterpreted()
    half = exponents >> 1
    return r, r * r * polynomial(r, EXP), (half << 52).reinterpreted(), (exponents - half << 52).reinterpreted()


@traced
def exp(x: Value) -> Value:
    r, rest, first, second = reduce_exp(x)
    return ((r + rest) * first + first) * second


@traced
def expm1(x: Value) -> Value:
    r, rest, first, second = reduce_exp(x)
    scale = first * second
    return select(x > 700, exp(x), (r + rest) * scale + (scale - 1))


def atanh_series(f: Value) -> tuple[Value, Value]:
    """s = f/(2 + f) and R, such that log(1 + f) = s (2 + R), for 1 + f within a factor sqrt(2) of 1."""
    s = f / (2 + f)
    square = s * s
    return s, square * polynomial(square, LOG)


def _binary_parts(x: Value) -> tuple[Value, Value, Value]:
    """k, the bits that scale by 2^k, and m, such that x = m 2^k with m within a factor sqrt(2) of 1."""
    biased = x.reinterpreted() + (_ONE - _ROOT_HALF) >> 52
    scaling = (biased << 52) - _ONE
    k = (biased | _TWO_TO_52).reinterpreted() - (2.0**52 + 1023)
    return k, scaling, (x.reinterpreted() - scaling).reinterpreted()


def _assemble_log(k: Value, f: Value) -> Value:
    s, rest = atanh_series(f)
    return k * _LOG_2 + (f - s * (f - rest))


def _log_parts(x: Value) -> tuple[Value, Value]:
    subnormal = x < 2.0**-1022
    k, _, m = _binary_parts(select(subnormal, x * 2.0**54, x))
    return k - select(subnormal, 54, 0), m - 1


def _log_limits(x: Value, regular: Value) -> Value:
    return select(x > 0, regular, select(x == 0, -inf, nan))


@traced
def log(x: Value) -> Value:
    return _log_limits(x, _assemble_log(*_log_parts(x)) + select(x == inf, inf, 0))


@traced
def log1p(x: Value) -> Value:
    k, scaling, _ = _binary_parts(1 + x)
    scale = (_ONE + (2 << 52) - scaling).reinterpreted()  # 4/2^k, which is never subnormal
    return _log_limits(1 + x, select(x == inf, inf, _assemble_log(k, (x * scale + (scale - 4)) * 0.25)))


@traced
def log_near_one(x: Value, excess: Value) -> Value:
    """log(x), given x - 1 as well, for the digits that x lacks near 1. It is 709.78 where x has overflowed."""
    k, f = _log_parts(x)
    return _log_limits(x, _assemble_log(k, select(k == 0, excess, f)))


@traced
def power(base: Value, exponent: Value) -> Value:
    """base**exponent, to about |exponent log(base)| units in the last place."""
    magnitude = select((exponent == 0) | (abs(base) == 1), 1, exp(exponent * log(abs(base))))
    whole, even = floor(exponent) == exponent, floor(0.5 * exponent) == 0.5 * exponent
    return select(base < 0, select(even, magnitude, select(whole, -magnitude, nan)), magnitude)


def _quadrant(x: Value) -> tuple[Value, Value, Value]:
    """Bits that count quarter turns, and the sine and versine of the rest; NaN where doubles are 1/8 apart."""
    rounded = x * (2 / math.pi) + _ROUNDER
    turns, r = _ROUNDER - rounded, select(abs(x) < 2.0**49, x, nan)
    for part in _QUARTER_TURN:
        r = turns.intrinsic("fma", part, r)
    square = r * r
    return rounded.reinterpreted(), r + r * square * polynomial(square, SIN), square * polynomial(square, COS)


def _sine(turns: Value, sine: Value, versine: Value) -> Value:
    value = select(turns.bit(0), 1 - versine, sine)
    return select(turns.bit(1), -value, value)


@traced
def sin(x: Value) -> Value:
    return _sine(*_quadrant(x))


@traced
def cos(x: Value) -> Value:
    turns, sine, versine = _quadrant(x)
    return _sine(turns + 1, sine, versine)


@traced
def versine(x: Value) -> Value:
    """1 - cos(x)."""
    turns, _, small = _quadrant(x)
    return select(turns.bit(0) | turns.bit(1), 1 - cos(x), small)


@traced
def tan(x: Value) -> Value:
    return sin(x) / cos(x)


@traced
def atan2(y: Value, x: Value) -> Value:
    """The angle of the point (x, y); NaN at the origin, and if both are infinite."""
    rise, run, slope = abs(y), abs(x), math.tan(math.pi / 8)
    flat, steep = rise <= slope * run, run <= slope * rise
    r = select(flat, rise, select(steep, -run, rise - run)) / select(flat, run, select(steep, rise, rise + run))
    angle = select(flat, 0, select(steep, math.pi / 2, math.pi / 4)) + (r + r * (r * r) * polynomial(r * r, ATAN))
    return copysign(select(x < 0, math.pi - angle, angle), y)


@traced
def atan(x: Value) -> Value:
    return atan2(x, x.constant(1))


@traced
def asin(x: Value) -> Value:
    return atan2(x, sqrt((1 - x) * (1 + x)))


@traced
def acos(x: Value) -> Value:
    return atan2(sqrt((1 - x) * (1 + x)), x)


def _half_exp(size: Value) -> Value:
    """exp(size)/2, up to where that overflows."""
    large = size > 700
    return exp(size - select(large, 2, 0)) * select(large, math.exp(2) / 2, 0.5)


@traced
def sinh(x: Value) -> Value:
    size = abs(x)
    grown = expm1(size - select(size > 700, 2, 0))  # shares its work with _half_exp
    return copysign(select(size > 700, _half_exp(size), 0.5 * (grown + grown / (grown + 1))), x)


@traced
def cosh(x: Value) -> Value:
    half = _half_exp(abs(x))
    return half + 0.25 / half


@traced
def tanh(x: Value) -> Value:
    shrunk = expm1(-2 * abs(x))
    return copysign(shrunk / (2 + shrunk), x)


@traced
def asinh(x: Value) -> Value:
    size = abs(x)
    large = size > 1e20
    excess = size + select(large, 0, size * size / (1 + sqrt(1 + size * size)))
    return copysign(log1p(excess) + select(large, _LOG_2, 0), x)


@traced
def acosh(x: Value) -> Value:
    large = x > 1e20
    return log1p(select(large, x, x - 1 + sqrt(x - 1) * sqrt(x + 1))) + select(large, _LOG_2, 0)


@traced
def atanh(x: Value) -> Value:
    size = abs(x)
    return copysign(0.5 * log1p(2 * size / (1 - size)), x)
