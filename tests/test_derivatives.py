"""Kernels' values and derivatives against differences of the declared density, taken in mpmath."""

from dataclasses import replace
from functools import cache
from itertools import product

import mpmath
import numpy as np
import pytest
from reference import Case, assert_close, exact_terms

from symlik.catalogue import declarations
from symlik.loader import relinked, resolve

CATALOGUE = declarations()


@cache
def case(name, **links):
    declaration = CATALOGUE[name]
    return Case(replace(declaration, links=declaration.links | links), relinked(resolve(name).code, links))


def involving(index, k):
    """Where the derivatives in one predictor stand among the terms."""
    pairs = [(a, b) for a in range(k) for b in range(a + 1)]
    return [1 + index, *(1 + k + place for place, pair in enumerate(pairs) if index in pair)]


@pytest.mark.parametrize("name", CATALOGUE)
def test_terms_at_ordinary_points(name):
    rows, etas = case(name).ordinary()
    assert rows
    for data in rows:
        assert_close(*case(name).compare(data, etas), 1e-13)


@pytest.mark.parametrize("name", CATALOGUE)
def test_terms_where_a_predictor_is_far_out(name):
    """The first predictor goes to 700, where its parameter is about to overflow; shapes and scales go to 8."""
    rows, etas = case(name).ordinary()
    compared = 0
    for data, index, side in product((rows[0], rows[-1]), range(len(etas)), (-1, 1)):
        far = side * (8 if index or name in ("kumaraswamy", "rayleigh", "half_normal") else 700)
        moved = [*etas[:index], far, *etas[index + 1 :]]
        if abs(case(name).code.nll(*data, *moved)[0]) < 1e300:
            assert_close(*case(name).compare(data, moved, 400 if abs(far) > 8 else 80), 1e-9)
            compared += 1
    assert compared


@pytest.mark.parametrize(
    ("name", "link"),
    [
        *product(["bernoulli", "binomial"], ["logit", "probit", "cloglog", "log"]),
        *product(["poisson"], ["log", "identity", "sqrt", "inverse"]),
        ("gamma", "inverse"),
        ("negative_binomial", "identity"),
    ],
)
def test_every_link_keeps_relative_accuracy_out_to_700(name, link):
    parameter = case(name).code.parameters[0].name
    linked = case(name, **{parameter: link})
    (rows, etas), reach = case(name).ordinary(), linked.code.parameters[0].predictors
    for data, eta in product(rows, (-700, -40, -0.3, 1e-3, 0.6, 40, 700)):
        if not reach.low < eta < reach.high:
            continue
        computed = linked.code.density(*data, eta, *etas[1:])
        computed[0] += linked.code.constant(*data)[0]
        exact = exact_terms(binary_nll(link) or linked.exact, data, [eta, *etas[1:]], 400)
        assert_close(computed, exact, 1e-11, floor=1e-290 if link != "identity" else 1e-3)


# mpmath would need up to 1e304 digits to tell these links' p from 1, so it is given 1 - p itself.
SIDES = {
    "logit": lambda eta: (mpmath.sigmoid(eta), mpmath.sigmoid(-eta)),
    "probit": lambda eta: (mpmath.ncdf(eta), mpmath.ncdf(-eta)),
    "cloglog": lambda eta: (-mpmath.expm1(-mpmath.exp(eta)), mpmath.exp(-mpmath.exp(eta))),
}


def binary_nll(link):
    def nll(data, etas):
        (y, n), (p, q) = (*data, 1)[:2], SIDES[link](*etas)
        return -mpmath.log(mpmath.binomial(n, y) * p**y * q ** (n - y))

    return nll if link in SIDES else None


@pytest.mark.parametrize("link", ["probit", "cloglog"])
@pytest.mark.parametrize(("name", "rows"), [("beta", [[0.15]]), ("beta_binomial", [[0, 7], [2, 7], [7, 7]])])
def test_gamma_functions_of_a_mean_that_underflows(name, rows, link):
    def nll(data, etas):
        a, b = (side * mpmath.exp(etas[1]) for side in SIDES[link](etas[0]))
        if name == "beta":
            return mpmath.log(mpmath.beta(a, b)) - (a - 1) * mpmath.log(data[0]) - (b - 1) * mpmath.log(1 - data[0])
        y, n = data
        return -mpmath.log(mpmath.binomial(n, y) * mpmath.rf(a, y) * mpmath.rf(b, n - y) / mpmath.rf(a + b, n))

    code = case(name, **{case(name).code.parameters[0].name: link}).code
    for data, eta in product(rows, (-700, -40, -20, -9, -6, 0.6, 3.8, 5, 7, 9, 20, 40, 300)):
        computed = code.density(*data, eta, 0.4)
        computed[0] += code.constant(*data)[0]
        assert_close(computed, exact_terms(nll, data, [eta, 0.4], 400), 1e-9)


# The family, the parameter that runs to a limit, and its predictor there.
LIMITS = [
    ("negative_binomial", "alpha", -30),
    ("generalized_poisson", "alpha", -30),
    ("zero_inflated_negative_binomial", "alpha", -30),
    ("zero_inflated_negative_binomial", "pi", -30),
    ("hurdle_negative_binomial", "alpha", -30),
    ("zero_inflated_poisson", "pi", -30),
    ("student_t", "nu", 30),
    ("beta_binomial", "phi", 30),
    ("gompertz", "shape", -30),
    *product(["gev", "generalized_pareto"], ["xi"], [-1e-7, 1e-13, 1e-3]),
    *product(["generalized_gamma"], ["q"], [-1e-7, 1e-13, 1e-3]),
]


@pytest.mark.parametrize(("name", "parameter", "eta"), LIMITS)
def test_derivatives_keep_relative_accuracy_near_a_limit(name, parameter, eta):
    rows, etas = case(name).ordinary()
    index = [each.name for each in case(name).code.parameters].index(parameter)
    etas[index] = eta
    for data in rows:
        computed, exact = case(name).compare(data, etas, 120)
        assert_close(computed, exact, 1e-12)
        own = involving(index, len(etas))
        assert_close(computed[own], exact[own], 1e-10, floor=1e-3 * np.abs(exact[own]).max() + 1e-60)


@pytest.mark.parametrize("name", ["gev", "generalized_pareto", "generalized_gamma"])
def test_a_removable_singularity_takes_its_limit(name):
    rows, etas = case(name).ordinary()
    for data in rows:
        computed = case(name).code.density(*data, *etas[:-1], 0.0)
        computed[0] += case(name).code.constant(*data)[0]
        assert_close(computed, exact_terms(case(name).exact, data, [*etas[:-1], 1e-20], 150), 1e-12)


# The family, its data, and its predictors.
EXTREMES = [
    ("poisson", [1e9], [20.7233]),
    ("binomial", [4e8, 1e9], [-0.4055]),
    ("negative_binomial", [1e9], [20.5, -1.0]),
    ("negative_binomial", [1e9], [20.7233, -22.0]),
    ("negative_binomial", [3], [40.0, 0.5]),
    ("geometric", [1e9], [20.0]),
    ("generalized_poisson", [1e9], [20.7233, -22.0]),
    ("zero_inflated_poisson", [1e9], [20.7233, -1.0]),
    ("gamma", [1.0001], [0.0, 18.4]),
    ("inverse_gamma", [1.0001], [18.4, 18.4]),
    ("nakagami", [1.0001], [0.0, 18.4]),
    ("beta", [0.50002], [1e-4, 20.0]),
    ("beta", [1e-300], [0.0, -3.0]),
    ("lomax", [2.0], [30.0, 30.0]),
    ("burr", [2.0], [15.0, 0.7, 30.0]),
    ("skew_normal", [-50.0], [0.0, 0.0, 100.0]),
    ("exgaussian", [0.7], [0.0, 0.0, -20.0]),
    ("exgaussian", [900.0], [0.0, 0.0, 0.0]),
    ("von_mises", [0.02], [0.0, 7.6]),
    ("von_mises", [1e-4], [0.0, 18.0]),
    ("logistic", [800.0], [0.0, 0.0]),
    ("logistic", [-800.0], [0.0, 0.0]),
    ("sinh_arcsinh", [1e6], [0.0, 0.0, 0.0, -0.5]),
    ("kumaraswamy", [1 - 1e-12], [0.5, 0.5]),
    ("zero_truncated_poisson", [1], [-25.0]),
]


@pytest.mark.parametrize(("name", "data", "etas"), EXTREMES)
def test_terms_at_extreme_data(name, data, etas):
    computed, exact = case(name).compare(data, etas, 120)
    # Rounding a predictor moves each first derivative by that much of the second, which nothing can undo.
    k = len(etas)
    curvature = np.abs(exact[[1 + k + a * (a + 3) // 2 for a in range(k)]])
    unit = np.sqrt(np.maximum(curvature, 1))
    floor = [1, *unit, *(unit[a] * unit[b] for a in range(k) for b in range(a + 1))]
    assert_close(computed, exact, 1e-10, np.array(floor))


@pytest.mark.parametrize(
    ("name", "link", "data", "eta"),
    [("poisson", "identity", [0], 0.0), ("bernoulli", "log", [1], 0.0), ("binomial", "log", [7, 7], 0.0)],
)
def test_a_certain_outcome_at_the_edge_has_finite_terms(name, link, data, eta):
    linked = case(name, **{case(name).code.parameters[0].name: link})
    assert linked.code.nll(*data, eta)[0] == 0
    assert np.isfinite(linked.code.density(*data, eta)).all()
