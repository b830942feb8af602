"""The arithmetic parser, and the kernels derived from what it reads."""

import contextlib
import math

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import symlik as sl
from symlik import limits
from symlik.declare.arithmetic import NUMPY, parse
from symlik.loader import curve_code

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)
VALUES = {"x": np.float64(0.7), "E": np.float64(1.3), "gamma": np.float64(2.1)}
MPMATH = {name: getattr(mpmath, name, None) for name in NUMPY} | {
    "number": mpmath.mpf,
    "abs": abs,
    "max": max,
    "min": min,
}


def compound(parts):
    return st.one_of(
        st.tuples(parts, st.sampled_from(["+", " - ", "*", "/", "**"]), parts).map("".join),
        st.tuples(st.sampled_from(["({})", "-{}", "exp({})", "log({})", "sqrt({})"]), parts).map(
            lambda p: p[0].format(p[1])
        ),
    )


texts = st.recursive(st.sampled_from([*VALUES, "two", "pi"]), compound, max_leaves=8)
formulas = st.recursive(
    st.sampled_from([*VALUES, "2", "10", "0.3"]),
    lambda parts: (
        st.builds("({} {} {})".format, parts, st.sampled_from(["+", "-", "*", "/", "**"]), parts)
        | st.builds("{}({})".format, st.sampled_from(sorted(set(NUMPY) - {"min", "max"})), parts)
        | st.builds("{}({}, {} + 0.01)".format, st.sampled_from(["min", "max"]), parts, parts)
    ),
    max_leaves=6,
)


@seeded
@given(texts)
def test_arithmetic_means_what_it_does_in_python(text):
    with np.errstate(all="ignore"):
        expected = eval(text, {**NUMPY, **VALUES, "two": np.float64(2), "pi": np.float64(math.pi)})
    np.testing.assert_equal(parse(text.replace("two", "2").replace("**", "^")).evaluate(VALUES), expected)


@seeded
@given(st.text("ax1.e+-*/^(),`[]_ '\n;é", max_size=14) | st.text(max_size=8))
def test_any_text_is_read_or_refused(text):
    with contextlib.suppress(sl.DataError):
        arithmetic = parse(text)
        assert isinstance(arithmetic.evaluate(dict.fromkeys(arithmetic.names, np.float64(2))), np.float64)


@settings(seeded, max_examples=60)
@given(formulas)
def test_any_curve_computes_its_arithmetic_or_is_refused(text):
    text = f"E + gamma + {text}"
    try:
        code = curve_code(text, {"E": sl.Interval(), "gamma": sl.Interval()})
    except sl.DataError:
        return
    computed = code.curve(*(VALUES[name] for name in (*code.columns, "E", "gamma")))

    def at(**steps):
        return parse(text).evaluate({name: value + steps.get(name, 0) for name, value in VALUES.items()})

    expected = [at(), *((at(**{name: 1e-6}) - at(**{name: -1e-6})) / 2e-6 for name in ("E", "gamma"))]
    if np.all(np.abs(expected) < 1e3):
        assert computed[:3] == pytest.approx(expected, rel=1e-5, abs=1e-5)


def test_names_come_in_order_and_may_be_odd():
    names = parse("b*`dose (mg)` + mu[C(g)[T.b]]/Sepal.Length - np.log(b) + pi*I").names
    assert names == ("b", "dose (mg)", "mu[C(g)[T.b]]", "Sepal.Length", "I")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a*(x + 1", "it ends"),
        ("2x", "expected an operator"),
        ("a*dose rate", "backticks"),
        ("a*epx(x)", "Did you mean 'exp'"),
        ("__import__('os')", "Unknown function"),
        ("a*log(x, 2)", "takes 1 argument"),
        ("(" * 100 + "a" + ")" * 100, "deep"),
        ("exp(-" * 11 + "a*x" + ")" * 11, "functions, powers and denominators"),
        ("(" * 9 + "x" + " + 1)**a" * 9, "stable form"),
        ("a+" * limits.CURVE_SIZE + "a", "terms; the limit"),
        ("a" * (limits.CURVE_LENGTH + 1), "characters; the limit"),
        ("a*9**9**9**9", "never a finite number"),
        ("(2*a)**1e12", "no number can hold"),
        ("a/0", "never a finite number"),
        ("x + a - a", "does not depend on a"),
    ],
)
def test_a_refused_curve_gives_its_cause(text, cause):
    with pytest.raises(sl.DataError, match=cause):
        curve_code(text, {"a": sl.Interval()})


@pytest.mark.parametrize(
    ("text", "at", "extremes", "linear"),
    [
        ("low + (top - low)/(1 + (x/k)**h)", {"low": 1, "top": 3, "k": 2, "h": 1.5}, [0, 1e300], (0, 1)),
        ("top*x**h/(k**h + x**h)", {"top": 3, "k": 2, "h": 0.5}, [0, 1e300], (0,)),
        ("top/(1 + (k/x)**h)", {"top": 3, "k": 2, "h": 1.5}, [0], (0,)),
        ("A/(1 + exp((m - log(x))/s))", {"A": 3, "m": 0.5, "s": 0.8}, [0], (0,)),
        ("top/(1 + 10**(h*(e - x))) + 2**(-x/h)", {"top": 3, "h": 1.2, "e": 0.4}, [1e4], (0,)),
        ("K/(1 + A*exp(-r*x))", {"K": 3, "A": 5, "r": 2}, [-1e4, 1e4], (0,)),
        ("a/(1 + exp(b - c*x))**(1/d)", {"a": 1, "b": 2, "c": 3, "d": 0.7}, [-1e4, 1e4], (0,)),
        ("a*exp(-b*exp(-c*x))", {"a": 1, "b": 2, "c": 3}, [-1e4, 1e4], (0,)),
        ("a*(1 - exp(-k*x))**h", {"a": 1, "k": 2, "h": 1.5}, [0], (0,)),
        ("sqrt(k*x) + a*max(x - c, 0) + log(1 + exp(c*x))", {"k": 1, "a": 2, "c": 0.5}, [0, 1e4], (1,)),
        ("S*cos(2*pi*x/N) - atan(I/x) + tanh(I*x) + erfc(-N*x)", {"S": 1, "N": 2.5, "I": 5}, [200.3], (0,)),
    ],
)
def test_derivatives_are_exact_and_finite_where_their_limits_are(text, at, extremes, linear):
    code, k = curve_code(text, dict.fromkeys(at, sl.Interval())), len(at)

    def expected(x, *by):
        def curve(*theta):
            return parse(text).evaluate(dict(zip(at, theta, strict=True)) | {"x": mpmath.mpf(x)}, MPMATH)

        return float(mpmath.diff(curve, tuple(at.values()), [by.count(j) for j in range(k)]))

    orders = [(), *((j,) for j in range(k)), *code.pairs]
    for x in [0.9, *extremes]:
        nearby = x or "1e-100"
        if x == -1e4 and "exp(-b*exp" in text:
            nearby = -10  # mpmath would take long over exp(-exp(30000))
        assert code.curve(x, *at.values()) == pytest.approx(
            [expected(nearby, *by) for by in orders], rel=1e-11, abs=1e-12
        )
    omitted = [(j, m) for j in range(k) for m in range(j + 1) if (j, m) not in code.pairs]
    assert [expected(0.9, *pair) for pair in omitted] == pytest.approx([0] * len(omitted), abs=1e-12)
    assert code.linear == linear


def test_a_coefficient_in_a_domain_is_differentiated_through_its_link():
    code = curve_code('k*`a """ \n column`', {"k": sl.Interval(0)})
    assert (code.columns, code.linear, code.parameters[0].link) == (('a """ \n column',), (), "log")
    assert code.curve(3.0, code.link(2.0)[0]) == pytest.approx([6, 6, 6])


def test_a_coefficient_name_stays_text():
    name = '""" + str(1/0) + \r\n1/0 # {{ 1/0 }} \\'
    code = curve_code(f"`{name}`*block", {name: sl.Interval()})
    assert (code.parameters[0].name, code.curve(3.0, 2.0).tolist()) == (name, [6, 3])
