"""Published densities, declared with no aids: each derives, has the right derivatives, and fits a simulated sample."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from published import PUBLISHED
from reference import Case, assert_close
from scipy import special, stats
from specimens import by_quadrature

import symlik as sl
from symlik.derive.text import from_text

every_density = pytest.mark.parametrize("name", PUBLISHED)
LEVELS = np.array([1e-10, 1e-3, 0.3, 0.8, 1 - 1e-10])


@cache
def declared(name):
    density, at = PUBLISHED[name]
    family = sl.family(density)
    return family, at, {each: at[each] for each in family.code.known}


def compare(name, y, eta):
    family, _, known = declared(name)
    return Case(from_text(family.code.declaration), family.code).compare([y, *known.values()], list(eta), 150)


@every_density
def test_derivatives_hold_from_tail_to_tail(name):
    family, at, _ = declared(name)
    eta = family.code.link(*(at[each] for each in family.parameters))
    for y in family.quantile(LEVELS, **at):
        assert_close(*compare(name, y, eta), 1e-11)


@every_density
def test_closed_forms_agree_with_quadrature(name):
    family, at, _ = declared(name)
    numerical, y = by_quadrature(family), family.quantile(LEVELS, **at)
    assert_allclose(family.cdf(y, **at), numerical.cdf(y, **at), rtol=1e-8)
    assert_allclose(family.sf(y, **at), numerical.sf(y, **at), rtol=1e-8)
    assert np.all(numerical.cdf(np.nextafter(y, np.inf), **at) >= LEVELS * (1 - 1e-8))
    information = numerical.fisher(**at)
    units = np.sqrt(np.diag(information))
    assert_allclose((family.fisher(**at) - information) / np.outer(units, units), 0, atol=1e-8)


@every_density
def test_a_simulated_sample_is_fitted_back(name):
    family, at, known = declared(name)
    y = family.sample(1000, rng=1, **at)
    fit = family.fit(y, **known)
    gain = fit.loglik + family.nll(y, **at).sum()
    assert 0 <= 2 * gain < stats.chi2.isf(1e-3, len(family.parameters))


@pytest.mark.parametrize(("name", "y", "eta"), [("continuous_bernoulli", 0.3, [0.0]), ("slash", 0.0, [0.0, 0.2])])
def test_a_ratio_that_is_zero_over_zero_takes_its_limit(name, y, eta):
    code = declared(name)[0].code
    exact = compare(name, y, [1e-30, *eta[1:]])[1]
    assert_close(code.density(y, *eta)[1:], exact[1:], 1e-13)
    assert_close(code.nll(y, *eta), exact[:1], 1e-13)


def test_a_difference_of_normal_cdfs_holds_in_both_tails():
    expected = -special.log_ndtr(-99.5)
    assert_allclose(declared("rounded_normal")[0].nll([-100, 100], mu=0, sigma=1), expected, rtol=1e-13)


def test_a_heavy_tailed_count_keeps_its_digits():
    assert_close(*compare("yule_simon", 1e10, [0.1]), 1e-13)


def test_a_branch_for_one_value_is_a_probability_where_the_mass_needs_it():
    family, at, _ = declared("poisson_exponential")
    assert family.cdf(0, **at) == pytest.approx(np.exp(-at["lam"]))
    assert family.mean(**at) == pytest.approx(at["lam"] * at["s"])
