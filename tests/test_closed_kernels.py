"""The compiled closed forms: right to nine digits, or NaN so that quadrature takes over."""

import math

import mpmath
import numpy as np
import pytest
import sympy
from published import lindley

import symlik as sl
from symlik.catalogue import declarations
from symlik.derive.closed import closed_forms
from symlik.derive.links import links_of
from symlik.loader import resolve

CATALOGUE = declarations()
LADDER = 10.0 ** np.arange(-12, 13)


def precisely(expr, symbols, *columns):
    function = sympy.lambdify(symbols, expr, "mpmath", dummify=True)
    with mpmath.workdps(120):
        return np.array(
            [float(function(*map(mpmath.mpf, row))) for row in zip(*np.broadcast_arrays(*columns), strict=True)]
        )


@pytest.mark.parametrize(
    ("name", "last"),
    [
        ("gev", np.concatenate([LADDER[:13], -LADDER[:12], [-0.4]])),
        ("student_t", np.log(LADDER)),
        ("gamma", np.log(LADDER)),
        ("kumaraswamy", np.log([*(2 + LADDER[:13]), *(1 - LADDER[:12]), 1.5])),
        ("zero_truncated_poisson", np.log(LADDER[:15])),
    ],
)
def test_information_keeps_its_digits_or_gives_way(name, last):
    links = links_of(CATALOGUE[name])
    eta = [0.3] * (len(links) - 1) + [last]
    got = resolve(name).code.information(*eta)
    slopes, inverses = (
        {link.theta: link.inverse.diff(link.eta) for link in links},
        {link.theta: link.inverse for link in links},
    )
    wanted = {
        (a, b): precisely(entry.value.xreplace(inverses) * slopes[a] * slopes[b], [link.eta for link in links], *eta)
        for (a, b), entry in closed_forms(CATALOGUE[name]).information.items()
    }
    for row, (a, b) in zip(got, wanted, strict=True):
        assert not (np.abs(row - wanted[a, b]) > 1e-9 * np.sqrt(wanted[a, a] * wanted[b, b])).any(), (a, b)
    assert np.isfinite(got).all(axis=0).any()


def test_information_that_is_infinite_is_not_a_number():
    assert np.isnan(resolve("gev").code.information(0, 0, [-0.5, -0.7, -3])).all()
    assert np.isnan(resolve("generalized_pareto").code.information(0, [-0.5, -0.7, -3])).all()


def test_an_open_entry_alone_is_not_a_number():
    assert resolve("negative_binomial").code.information(0, 0) == pytest.approx([0.5, 0, math.nan], nan_ok=True)


def test_moments_that_diverge():
    shapes = np.log([0.5, 1.5, 3])
    assert resolve("lomax").code.moments(0, shapes).tolist() == [
        pytest.approx([math.inf, 2, 0.5]),
        pytest.approx([math.inf, math.inf, 0.75]),
    ]
    assert resolve("student_t").code.moments(1, 0, shapes).tolist() == [
        pytest.approx([math.nan, 1, 1], nan_ok=True),
        pytest.approx([math.nan, math.inf, 3], nan_ok=True),
    ]


def test_gamma_functions_that_overflow_leave_a_finite_mean():
    b = 170.5  # gamma(b + 1) is just below the largest double, and gamma(b + 2) above it
    assert resolve("kumaraswamy").code.moments(0, math.log(b))[0] == pytest.approx(1 / (1 + b), rel=1e-9)


@pytest.mark.parametrize("name", ["normal", "cauchy", "weibull", "burr", "gev"])
def test_each_tail_keeps_its_digits(name):
    declaration, code = CATALOGUE[name], resolve(name).code
    links, tails = links_of(declaration), closed_forms(declaration).tails
    eta, q = [0.3, 0.2, 0.1][: len(links)], np.array([1e-40, 1e-9, 0.3, 0.5, 1 - 1e-9, 1 - 1e-15])
    y = code.quantile(q, *eta)[0]
    probabilities = code.probabilities(y, *eta)
    assert probabilities == pytest.approx(np.array([q, 1 - q]), rel=1e-9, abs=0)
    symbols, last = [declaration.y, *(link.eta for link in links)], links[-1].eta
    for tail, kernel in ((tails.cdf, code.lower_tail), (tails.sf, code.upper_tail)):
        value = -sympy.log(tail.xreplace({link.theta: link.inverse for link in links}))
        for row, expr in ((0, value), (len(links), value.diff(last)), (-1, value.diff(last).diff(last))):
            assert kernel(y, *eta)[row] == pytest.approx(precisely(expr, symbols, y, *eta), rel=1e-9, abs=1e-14)


def test_a_tail_that_is_a_difference_gives_way_where_it_cancels():
    cdf, sf = sl.family(lindley).code.probabilities([1e-12, 1, 100], 0)
    assert cdf == pytest.approx([math.nan, 1 - 1.5 / math.e, 1], nan_ok=True)
    assert sf == pytest.approx([1, 1.5 / math.e, 51 * math.exp(-100)], rel=1e-11, abs=0)


@pytest.mark.parametrize(("name", "known"), [("gamma", []), ("binomial", [9]), ("hurdle_poisson", [])])
def test_statistics_stand_for_the_sample(name, known):
    code = resolve(name).code
    y = np.arange(code.response.low, 7) + (0 if code.response.discrete else 0.5)
    eta = [0.4, -0.7][: len(code.parameters)]
    *means, constant = code.statistics(y, *known).mean(axis=1)
    value, *derivatives, magnitude = code.summarised(*means, *eta)
    assert value + constant == pytest.approx(code.nll(y, *known, *eta).mean())
    assert derivatives == pytest.approx(code.density(y, *known, *eta).mean(axis=1)[1:])
    assert abs(value) <= magnitude < 50


def test_statistics_report_impossible_data_and_cancellation():
    assert resolve("binomial").code.statistics(5, 3)[-1] == math.inf
    normal, y = resolve("normal").code, np.array([1, 2, 6])
    assert normal.estimates(*normal.statistics(y).mean(axis=1)[:-1]) == pytest.approx([3, math.sqrt(14 / 3)])
    assert normal.summarised(*normal.statistics(y + 1e8).mean(axis=1)[:-1], 1e8, 0)[-1] > 1e16
