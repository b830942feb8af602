"""Families made from families, against SciPy."""

import math
import pickle

import numpy as np
import pytest
from scipy import special, stats

import symlik as sl
from symlik.generated import binomial, zero_truncated_poisson

COUNTS = np.arange(9.0)
VALUES = np.array([-1, 0, 0.5, 1, 2, 3.5])


def density(family, y, **at):
    return np.exp(-family.nll(y, **at))


def test_zero_inflation_of_a_family_with_a_known_value():
    expected = 0.2 * (COUNTS == 0) + 0.8 * stats.binom.pmf(COUNTS, 6, 0.3)
    assert density(sl.zero_inflated(binomial), COUNTS, p=0.3, n=6, pi=0.2) == pytest.approx(expected)


def test_a_hurdle_on_a_continuous_family_has_a_mass_at_zero():
    family, gamma = sl.hurdle("gamma"), stats.gamma(2, scale=1.5)
    assert family.code.masses == (0,)
    assert density(family, VALUES, mu=3, shape=2, pi=0.2) == pytest.approx(
        0.2 * (VALUES == 0) + 0.8 * gamma.pdf(VALUES)
    )
    assert family.cdf(VALUES, mu=3, shape=2, pi=0.2) == pytest.approx(0.2 * (VALUES >= 0) + 0.8 * gamma.cdf(VALUES))


def test_a_hurdle_is_zero_inflation_of_the_truncated_family():
    expected = density(sl.hurdle("poisson"), COUNTS, mu=2, pi=0.4)
    assert density(sl.zero_inflated(zero_truncated_poisson), COUNTS, mu=2, pi=0.4) == pytest.approx(expected)


@pytest.mark.parametrize(("low", "high"), [(3, math.inf), (1.5, 5)])
@pytest.mark.parametrize("mu", [1e-7, 0.2, 4, 200])
def test_truncated_counts_keep_their_digits(low, high, mu):
    counts = np.arange(600.0)
    logs = np.where((low <= counts) & (counts <= high), stats.poisson.logpmf(counts, mu), -np.inf)
    expected = special.logsumexp(logs) - logs[:9]
    assert sl.truncated("poisson", low, high).nll(COUNTS, mu=mu) == pytest.approx(expected, rel=1e-10, abs=1e-11)


@pytest.mark.parametrize(("p", "n"), [(1e-6, 40), (1e-6, 5), (0.5, 3), (0.5, 40)])
def test_so_do_truncated_counts_with_a_known_bound(p, n):
    expected = stats.binom.logsf(2, n, p) - stats.binom.logpmf(COUNTS[3:], n, p)
    assert sl.truncated("binomial", 3).nll(COUNTS[3:], p=p, n=n) == pytest.approx(expected, rel=1e-10, abs=1e-11)


@pytest.mark.parametrize("mu", [-30, 1, 30])
def test_a_truncated_normal_holds_in_both_far_tails(mu):
    expected = -stats.truncnorm.logpdf(VALUES, 0.5 - mu, 2 - mu, loc=mu)
    assert sl.truncated("normal", 0.5, 2).nll(VALUES, mu=mu, sigma=1) == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("mu", [1, 4])
def test_truncation_inside_or_outside_a_moving_support(mu):
    gev = stats.genextreme(-0.5, loc=mu)
    expected = (VALUES >= 0) * gev.pdf(VALUES) / gev.sf(0)
    assert density(sl.truncated("gev", low=0), VALUES, mu=mu, sigma=1, xi=0.5) == pytest.approx(expected)


def test_shifts():
    expected = stats.lognorm.pdf(VALUES, 0.7, loc=-0.5)
    assert density(sl.shifted("lognormal"), VALUES, mu=0, sigma=0.7, loc=-0.5) == pytest.approx(expected)
    assert density(sl.shifted("poisson", by=2), COUNTS, mu=3) == pytest.approx(stats.poisson.pmf(COUNTS, 3, loc=2))


def test_a_mixture_of_different_supports():
    family = sl.mixture("rayleigh", "normal")
    expected = 0.3 * stats.rayleigh.pdf(VALUES) + 0.7 * stats.norm.pdf(VALUES, 2, 3)
    assert density(family, VALUES, sigma1=1, mu2=2, sigma2=3, w1=0.3) == pytest.approx(expected)


def test_each_component_starts_from_its_own_part_of_the_sample():
    family = sl.mixture("poisson", components=3)
    parts = [parameter.part for parameter in family.code.parameters]
    assert parts == [(0, 1 / 3), (1 / 3, 2 / 3), (2 / 3, 1), (0, 1), (0, 1)]
    expected = np.array([0.2, 0.8 * 0.25, 0.8 * 0.75]) @ stats.poisson.pmf(COUNTS, [[1], [3], [7]])
    assert density(family, COUNTS, mu1=1, mu2=3, mu3=7, w1=0.2, w2=0.25) == pytest.approx(expected)


def test_a_truncated_normal_tends_to_the_uniform_from_either_side():
    far = sl.truncated("normal", -2, 4).nll(1.0, mu=1e4 * np.array([-60, -38.4, 38.4, 60]), sigma=1e4)
    assert far == pytest.approx(np.log(6), abs=1e-4)


@pytest.mark.parametrize(
    ("name", "low", "high", "at", "whole"),
    [
        ("gamma", 1, 8, {"mu": 3, "shape": 2}, stats.gamma(2, scale=1.5)),
        ("gamma", 1, 8, {"mu": 0.01, "shape": 2}, stats.gamma(2, scale=0.005)),
        ("poisson", 50, 200, {"mu": 60}, stats.poisson(60)),
    ],
)
def test_truncation_without_a_closed_cdf(name, low, high, at, whole):
    family = sl.truncated(name, low, high)
    discrete = family.code.response.discrete
    y, kept = np.array([low, low + 1, high]), whole.sf(low - discrete) - whole.sf(high)
    log = whole.logpmf(y) if discrete else whole.logpdf(y)
    assert family.nll([*y, low - 1, high + 1], **at) == pytest.approx([*(np.log(kept) - log), np.inf, np.inf])
    assert family.sf(y, **at) == pytest.approx((whole.sf(y) - whole.sf(high)) / kept, rel=1e-9, abs=0)
    by_row = family.nll(y, **at | {"mu": at["mu"] * np.array([1, 2, 1])})
    assert by_row[::2] == pytest.approx(np.log(kept) - log[::2])
    assert pickle.loads(pickle.dumps(family)).code is family.code


def test_a_numerically_truncated_family_is_fitted_and_shown():
    family, x = sl.truncated("gamma", 1, 8), np.linspace(-2, 2, 2000)
    y = family.sample(rng=1, mu=np.exp(1 + 0.3 * x), shape=2)
    fit = family.fit("y ~ x", {"y": y, "x": x})
    assert np.all(np.abs(fit.params - [1, 0.3, 2]) < 3 * fit.se)
    formulas, at = family.derive(), {"mu": 3, "shape": 2}
    point = {formulas.symbols[name]: value for name, value in (at | {"y": 2}).items()}
    assert family.score(2, **at) == pytest.approx([float(each.subs(point)) for each in formulas.score])
    assert "Integral" in repr(formulas)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: sl.zero_inflated("bernoulli"), "cannot be identified"),
        (lambda: sl.shifted("normal"), "mu, loc cannot be identified"),
        (lambda: sl.shifted("exponential"), "not a regular family"),
        (lambda: sl.shifted("poisson"), "by=1"),
        (lambda: sl.shifted("poisson", by=0.5), "whole number"),
        (lambda: sl.zero_inflated(sl.truncated("gamma", 1, 8)), "Truncate last"),
        (lambda: sl.truncated(sl.zero_inflated("gamma"), low=1), "pi cannot be identified"),
        (lambda: sl.truncated("normal"), "Say where"),
        (lambda: sl.truncated("normal", 2, 1), "at most one value"),
        (lambda: sl.truncated("weibull", low=-1), "cut nothing"),
        (lambda: sl.mixture("poisson", "normal"), "all discrete or all continuous"),
        (lambda: sl.mixture("normal"), "two components"),
        (lambda: sl.mixture("normal", components=12), "the limit is"),
    ],
)
def test_what_cannot_be_made_is_refused(make, cause):
    with pytest.raises(sl.DeclarationError, match=cause):
        make()
