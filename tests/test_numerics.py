"""The compiled scalar functions against mpmath, over their whole range."""

import re
from importlib import import_module
from math import inf, nan

import mpmath
import numba
import numpy as np
import pytest
import scipy.special
import sympy as sp

from symlik.derive.primitives import COMPILED
from symlik.derive.stable_functions import Primitive, plain
from symlik.numerics import elementary, remainders, special
from symlik.numerics.memory import doubles

EPS, TINY, HUGE = 2.0**-52, 5e-324, np.finfo(float).max
_rng = np.random.default_rng(0)
EDGES = [TINY, 1e-310, 1e-300, 1e-100, 1e-20, 0.5, 1 - EPS, 1, 1 + EPS, 2, 21, 37, 709.7, 710.3, 744]
EDGES += [1e20, 1e150, 1e300]
SIZES = np.concatenate([EDGES, 10 ** _rng.uniform(-12, 12, 30), _rng.uniform(0, 3, 60), _rng.uniform(3, 45, 25)])
POINTS = np.concatenate([SIZES, -SIZES])


def vectorised(function):
    """A loop over the function, compiled afresh."""
    if function.__code__.co_argcount == 1:

        def loop(out, x, y):
            for i in range(len(out)):
                out[i] = function(x[i])
    else:

        def loop(out, x, y):
            for i in range(len(out)):
                out[i] = function(x[i], y[i])

    native = numba.njit(loop, error_model="numpy", _nrt=False, no_cfunc_wrapper=True)

    def apply(x, y=0.0):
        x, y = (np.array(values, dtype=float) for values in np.broadcast_arrays(x, y))
        out = np.empty_like(x)
        native(out, x, y)
        return out

    return apply


def exact(function, x):
    # The definitions cancel: by a few powers of x near 0 and far out, and by exp(-x) in the tails.
    with mpmath.workdps(40 + int(5 * abs(np.log10(abs(x))) + (abs(x) < 750) * min(abs(x), 37) ** 2 / 4)):
        return function(mpmath.mpf(x))


def within(low=-inf, high=inf):
    return POINTS[(low < POINTS) & (high > POINTS)]


def normal_quantile(p):
    tail = min(p, 1 - p)
    start = float(scipy.special.ndtri(max(float(tail), TINY)))
    return mpmath.sign(0.5 - p) * mpmath.findroot(lambda z: mpmath.log(mpmath.ncdf(z) / tail), (start, start + 1e-9))


UNIT, POSITIVE, MODERATE = within(-1, 1), within(0), within(-1e13, 1e13)
GAMMA_POINTS = np.array([x for x in within(-150) if x > 0 or abs(x - round(x)) > 1e-300])
# name: the points, the units in the last place allowed, and the size below which the error is absolute
RANGES = {
    "exp": (POINTS, 1, 0),
    "expm1": (POINTS, 2, 0),
    "log": (POSITIVE, 1.5, 0),
    "log1p": (within(-1), 2, 0),
    **dict.fromkeys(["sin", "cos", "tan", "versine"], (MODERATE, 3, 0)),
    **dict.fromkeys(["asin", "acos", "atanh", "erfinv"], (UNIT, 4, 0)),
    "acosh": (within(1), 4, 0),
    "erfcinv": (within(0, 2), 4, 0),
    **dict.fromkeys(["rest", "share"], (within(-1), 2, 0)),
    "log1mexp": (within(0, 1e13), 16, 0),
    **dict.fromkeys(["log1mexp_slope", "log1mexp_curve"], (within(0, 1e13), 16, 1e-300)),  # exp(-744) is subnormal
    **dict.fromkeys(["log_exprel", "log_exprel_slope", "log_exprel_curve"], (MODERATE, 8, 0)),
    **dict.fromkeys(["exp_tail2", "exp_tail3", "exp_tail4"], (MODERATE, 24, 0)),
    **dict.fromkeys(["stirling", "stirling_slope", "stirling_curve"], (POSITIVE, 48, 0)),
    **{f"stirling{part}_above_one": (within(1), 24, 0) for part in ("", "_slope", "_curve")},
    **dict.fromkeys(["loggamma_positive", "digamma_positive"], (POSITIVE, 4, 1)),
    "factorial_rest": (within(0.1), 4, 1),
    "trigamma_positive": (POSITIVE, 8, 0),
    **dict.fromkeys(["loggamma", "digamma", "trigamma"], (GAMMA_POINTS, 16, 1)),
    "gamma": (GAMMA_POINTS[GAMMA_POINTS < 171], 1000, 0),
    **dict.fromkeys(["erf", "erfc", "normal_cdf", "normal_density", "log_normal_cdf", "mills"], (MODERATE, 6, 0)),
    **dict.fromkeys(["mills_excess", "mills_curve"], (MODERATE, 16, 0)),
    **dict.fromkeys(["log_scaled_normal_cdf", "log_scaled_i0"], (MODERATE, 6, 1)),
    "bessel_ratio": (POINTS, 8, 0),
    "bessel_gap": (MODERATE, 200, 0),  # 1 - ratio, just below the switch to the asymptotic series
    "bessel_curve": (MODERATE, 8000, 0),  # likewise, and it cancels twice
    "erfcx": (within(-27, 1e13), 6, 0),
    **dict.fromkeys(["scaled_i0", "scaled_i1"], (MODERATE, 12, 0)),
    "normal_quantile": (np.concatenate([within(0, 1), 1 - within(1e-15, 0.5)]), 4, 0),
}
REFERENCES = {
    "loggamma": lambda x: mpmath.loggamma(x).real,
    "floor": mpmath.floor,
    "erfcx": lambda x: mpmath.exp(x * x) * mpmath.erfc(x),
    "erfcinv": lambda x: -normal_quantile(x / 2) / mpmath.sqrt(2),
    "scaled_i0": lambda x: mpmath.besseli(0, x) * mpmath.exp(-abs(x)),
    "scaled_i1": lambda x: mpmath.besseli(1, x) * mpmath.exp(-abs(x)),
    "normal_quantile": normal_quantile,
    "nonzero": lambda x: x if abs(x) >= 1e-40 else 1e-40,
}


def unary_functions():
    x = sp.Symbol("x", real=True)
    found = {name: (getattr(special, name), REFERENCES[name]) for name in REFERENCES if hasattr(special, name)}
    for kind, path in COMPILED.items():
        module, name = path.split(".")
        function = getattr(import_module(f"symlik.numerics.{module}"), name)
        if function.__code__.co_argcount == 1 and name not in found:
            formula = plain(kind(x)) if issubclass(kind, Primitive) else kind(x)
            found[name] = (function, REFERENCES.get(name) or sp.lambdify(x, formula, "mpmath"))
    return found


UNARY = unary_functions()


@pytest.mark.parametrize("name", UNARY)
def test_function_matches_mpmath_and_passes_nan_on(name):
    function, reference = UNARY[name]
    points, units, floor = RANGES.get(name, (POINTS, 4, 0))
    *values, from_nan = vectorised(function)([*points, nan])
    assert np.isnan(from_nan)
    for x, value in zip(points, values, strict=True):
        expected = exact(reference, x)
        if abs(expected) > HUGE:
            assert value == float(expected), x
        else:
            assert abs(value - expected) <= units * (EPS * max(abs(expected), floor) + TINY), x


@pytest.mark.parametrize(
    ("function", "peer"),
    [
        (getattr(elementary, name), getattr(np, name))
        for name in ["exp", "expm1", "log", "log1p", "asinh", "acosh", "atanh", "sinh", "cosh", "tanh", "atan", "asin"]
    ]
    + [(getattr(special, name), getattr(scipy.special, name)) for name in ("erf", "erfc", "erfcx", "erfinv")]
    + [
        (special.log_normal_cdf, scipy.special.log_ndtr),
        (special.normal_quantile, scipy.special.ndtri),
        (remainders.expit, scipy.special.expit),
        (remainders.softplus, lambda x: np.logaddexp(0, x)),
        (remainders.log1mexp, lambda x: np.log(-np.expm1(-x))),
    ],
    ids=lambda function: function.__name__,
)
def test_ends_of_the_range(function, peer):
    points = np.array([0.0, -0.0, 1, -1, 2, -2, inf, -inf, HUGE, -HUGE])
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(vectorised(function)(points), peer(points), rtol=1e-15, atol=1e-308)


def test_loggamma_at_its_zeros_and_poles():
    assert list(vectorised(special.loggamma)([1, 2, 0, -1, -7, inf])) == [0, 0, inf, inf, inf, inf]


@pytest.mark.parametrize(
    ("function", "peer"),
    [(elementary.power, np.power), (remainders.log_add_exp, np.logaddexp), (elementary.atan2, np.arctan2)],
    ids=lambda function: function.__name__,
)
def test_functions_of_two_arguments(function, peer):
    x, y = (a.ravel() for a in np.meshgrid([0, 1e-9, 0.3, 1, -1, -2.5, 40, inf], [-inf, -3, -0.5, 1e-9, 2, 3, 7.25]))
    keep = np.isfinite(x) | np.isfinite(y)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(vectorised(function)(x[keep], y[keep]), peer(x[keep], y[keep]), rtol=1e-13)


def test_zero_to_the_zero_is_one_and_zero_times_infinity_is_zero():
    assert vectorised(elementary.power)([0.0], [0.0]) == 1
    assert list(vectorised(remainders.times)([0, 0, 2], [-inf, nan, 3])) == [0, 0, 6]


def test_a_loop_of_special_functions_is_vectorised_and_calls_nothing():
    @numba.njit(error_model="numpy", _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)
    def loop(address, size):
        row = doubles(address)
        for i in range(size):
            x = row[i]
            row[i] = remainders.softplus(x) + special.loggamma(x) + special.log_normal_cdf(elementary.log1p(x))

    loop.compile((numba.int64, numba.int64))
    code = loop.inspect_llvm(loop.signatures[0])
    assert re.search(r"fdiv [a-z ]*<(vscale x )?\d+ x double>", code)
    assert not re.search(r"call [^@]*@(?!llvm\.)", code)
    assert re.search(r"mulpd|fmul\S*\s+[vz]\d", loop.inspect_asm(loop.signatures[0]))


def test_rounding_tricks_survive_a_caller_that_reassociates():
    @numba.njit(error_model="numpy", fastmath={"reassoc", "contract"})
    def total(x):
        return elementary.exp(x) + elementary.log1p(x * 1e-20)

    assert total(3.3) == pytest.approx(np.exp(3.3), rel=1e-15)
