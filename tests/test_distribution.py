"""A family's calls: properties of the whole catalogue, then hard cases against SciPy and mpmath."""

import math
import pickle
from functools import cache

import mpmath
import numpy as np
import pytest
import sympy
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from specimens import AT, by_quadrature

import symlik as sl
from symlik.distribution.bound import Distribution
from symlik.loader import catalogue_names, relinked, resolve

every_family = pytest.mark.parametrize("name", AT)
LEVELS = np.array([1e-6, 0.003, 0.1, 0.35, 0.5, 0.8, 0.99, 1 - 1e-6])


def double_exponential_rule(low, high):
    """A fixed, fine rule that shares nothing with the adaptive one."""
    t = np.arange(-1000, 1001) / 300
    s, weights = np.pi / 2 * np.sinh(t), np.pi / 2 * np.cosh(t) / 300
    if math.isfinite(low) and math.isfinite(high):
        return low + (high - low) / (1 + np.exp(-2 * s)), weights * (high - low) / (2 * np.cosh(s) ** 2)
    if math.isinf(low) and math.isinf(high):
        return np.sinh(2 * s), 2 * weights * np.cosh(2 * s)
    return low + np.exp(2 * s) if math.isfinite(low) else high - np.exp(2 * s), 2 * weights * np.exp(2 * s)


@cache
def masses(name, up_to=math.inf):
    """Points of the support, and the probabilities that they stand for."""
    family = resolve(name)
    low, high = family.quantile([0, 1], **AT[name])
    if family.code.response.discrete:
        y, weights = np.arange(min(1500, up_to) + 1), 1
    else:
        y, weights = double_exponential_rule(low, min(high, up_to))
    probabilities = weights * np.exp(-family.nll(y, **AT[name]))
    return y[probabilities > 1e-200], probabilities[probabilities > 1e-200]


def test_the_specimens_are_the_catalogue():
    assert set(AT) == set(catalogue_names())


@every_family
def test_the_mass_is_one(name):
    assert masses(name)[1].sum() == pytest.approx(1, abs=1e-12)


@every_family
def test_the_score_has_mean_zero_and_the_information_for_its_variance(name):
    (y, p), family, at = masses(name), resolve(name), AT[name]
    score = family.score(y, **at)
    variance = score.T * p @ score
    units = np.sqrt(np.diag(variance))
    assert_allclose(p @ score / units, 0, atol=1e-10)
    observed = np.tensordot(p, family.hessian(y, **at), 1)
    for information in (family.fisher(**at), by_quadrature(name).fisher(**at), observed):
        assert_allclose((information - variance) / np.outer(units, units), 0, atol=1e-9)


@pytest.mark.parametrize("name", [name for name in AT if name != "cauchy"])
def test_moments(name):
    y, p = masses(name)
    for family in (resolve(name), by_quadrature(name)):
        assert family.mean(**AT[name]) == pytest.approx(p @ y, rel=1e-10)
        assert family.variance(**AT[name]) == pytest.approx(p @ (y - p @ y) ** 2, rel=1e-10)


@every_family
def test_tails_add_up_the_density_and_quantiles_undo_them(name):
    at, discrete = AT[name], resolve(name).code.response.discrete
    y = resolve(name).quantile(LEVELS, **at)
    below = [masses(name, value)[1].sum() for value in y[:-2]]
    for family in (resolve(name), by_quadrature(name)):
        cdf, sf = family.cdf(y, **at), family.sf(y, **at)
        assert_allclose(cdf[:-2], below, rtol=1e-9)
        assert_allclose([family.cdf(value, **at) for value in y], cdf, rtol=1e-10)  # these need no table
        assert_allclose(cdf + sf, 1, atol=1e-13)
        assert_allclose(family.quantile(cdf, **at), y, rtol=1e-8)
        if discrete:
            assert np.all((family.cdf(y - 1, **at) < LEVELS) & (cdf >= LEVELS))
            assert_array_equal(family.cdf(y + 0.7, **at), cdf)
        else:
            assert_allclose([cdf, sf], [LEVELS, 1 - LEVELS], rtol=1e-8)


@every_family
def test_draws_follow_the_distribution(name):
    family, at = resolve(name), AT[name]
    draws, y = family.sample(4000, rng=3, **at), family.quantile(LEVELS, **at)
    assert_allclose((draws[:, None] <= y).mean(axis=0), family.cdf(y, **at), atol=0.03)
    assert np.isfinite(family.nll(draws, **at)).all()


HARD = [
    ("normal", {"mu": 1e6, "sigma": 0.01}, stats.norm(1e6, 0.01)),
    ("normal", {"mu": 3e-12, "sigma": 1e-12}, stats.norm(3e-12, 1e-12)),
    ("gumbel", {"mu": -1e12, "sigma": 1e11}, stats.gumbel_r(-1e12, 1e11)),
    ("cauchy", {"mu": 2, "sigma": 1e-9}, stats.cauchy(2, 1e-9)),
    ("student_t", {"mu": 0, "sigma": 1, "nu": 0.5}, stats.t(0.5)),
    ("student_t", {"mu": 0, "sigma": 1, "nu": 2.05}, stats.t(2.05)),
    ("gamma", {"mu": 1e-12, "shape": 1e4}, stats.gamma(1e4, scale=1e-16)),
    ("gamma", {"mu": 5, "shape": 0.01}, stats.gamma(0.01, scale=500)),
    ("weibull", {"scale": 1e12, "shape": 0.3}, stats.weibull_min(0.3, scale=1e12)),
    ("weibull", {"scale": 2, "shape": 300}, stats.weibull_min(300, scale=2)),
    ("lognormal", {"mu": -20, "sigma": 6}, stats.lognorm(6, scale=math.exp(-20))),
    ("lomax", {"scale": 3, "shape": 1.02}, stats.lomax(1.02, scale=3)),
    ("beta", {"mu": 0.75, "phi": 0.4}, stats.beta(0.3, 0.1)),
    ("beta", {"mu": 0.999, "phi": 1e6}, stats.beta(999_000, 1000)),
    ("gev", {"mu": 1, "sigma": 2, "xi": -0.7}, stats.genextreme(0.7, 1, 2)),
    ("gev", {"mu": 1, "sigma": 2, "xi": 0.45}, stats.genextreme(-0.45, 1, 2)),
    ("generalized_pareto", {"sigma": 2, "xi": -1}, stats.uniform(0, 2)),
    ("poisson", {"mu": 1e-9}, stats.poisson(1e-9)),
    ("poisson", {"mu": 1e4}, stats.poisson(1e4)),
    ("negative_binomial", {"mu": 1e5, "alpha": 1}, stats.nbinom(1, 1 / (1 + 1e5))),
    ("negative_binomial", {"mu": 1e9, "alpha": 8}, stats.nbinom(1 / 8, 1 / (1 + 8e9))),
    ("binomial", {"p": 0.9999, "n": 10**6}, stats.binom(10**6, 0.9999)),
]


@pytest.mark.parametrize(("name", "at", "peer"), HARD, ids=lambda value: str(value)[:40] * (not hasattr(value, "sf")))
def test_hard_parameters(name, at, peer):
    family = by_quadrature(name)
    with np.errstate(all="ignore"):
        y = np.concatenate([peer.ppf([1e-12, 1e-3, 0.2, 0.5]), peer.isf([0.3, 1e-2, 1e-5])])
    y = y[(abs(y) > 1e-300) | family.code.response.discrete]
    for points in (np.tile(y, 3), *y):
        assert_allclose(family.cdf(points, **at), peer.cdf(points), rtol=1e-8)
        assert_allclose(family.sf(points, **at), peer.sf(points), rtol=1e-8)
    central = y[(peer.cdf(y) > 1e-13) & (peer.sf(y) > 1e-6)]
    assert_allclose(family.quantile(peer.cdf(central), **at), central, rtol=1e-8, atol=1e-12 * at.get("sigma", 0))
    if np.isfinite(peer.mean()):
        assert family.mean(**at) == pytest.approx(peer.mean(), rel=1e-9, abs=1e-12 * (peer.mean() == 0))
        assert family.variance(**at) == pytest.approx(peer.var(), rel=1e-8, abs=0)


@pytest.mark.parametrize("repeats", [1, 300])
def test_far_tails_keep_their_relative_accuracy(repeats):
    normal, gamma, poisson = map(by_quadrature, ("normal", "gamma", "poisson"))
    assert_allclose(normal.cdf([-36.0] * repeats, mu=0, sigma=1), float(mpmath.ncdf(-36)), rtol=1e-10)
    exact = float(mpmath.gammainc(2.5, 600, regularized=True))
    assert_allclose(gamma.sf([600.0] * repeats, mu=2.5, shape=2.5), exact, rtol=1e-10)
    exact = float(mpmath.gammainc(151, 0, 3, regularized=True))
    assert_allclose(poisson.sf([150] * repeats, mu=3), exact, rtol=1e-10)
    assert_allclose(normal.quantile([1e-300] * repeats, mu=0, sigma=1), stats.norm.ppf(1e-300), rtol=1e-12)


def test_information_at_extremes():
    assert by_quadrature("poisson").fisher(mu=1e9) == pytest.approx(1e-9, rel=1e-8, abs=0)
    for shape in (0.01, 1e8):
        exact = [shape / 9, float(mpmath.psi(1, shape) - 1 / mpmath.mpf(shape)) if shape < 1 else 0.5 / shape**2]
        assert_allclose(np.diag(by_quadrature("gamma").fisher(mu=3, shape=shape)), exact, rtol=1e-8)
    y, mu, alpha = np.arange(3_000_000), 1e5, 0.3
    direct = stats.nbinom.sf(y, 1 / alpha, 1 / (1 + alpha * mu)) @ (1 / alpha + y) ** -2.0 - alpha**2 * mu / (
        1 + alpha * mu
    )
    exact = [1 / (mu + alpha * mu**2), direct / alpha**4]
    assert_allclose(np.diag(by_quadrature("negative_binomial").fisher(mu=mu, alpha=alpha)), exact, rtol=1e-8)


@pytest.mark.parametrize("form", [resolve, by_quadrature])
def test_divergent_moments_are_not_finite(form):
    t, lomax = form("student_t"), form("lomax")
    assert_allclose(t.mean(mu=1, sigma=1, nu=[0.5, 1, 1.01]), [np.nan, np.nan, 1], rtol=1e-9)
    assert_allclose(t.variance(mu=1, sigma=1, nu=[1, 1.5, 2, 2.5]), [np.nan, np.inf, np.inf, 5], rtol=1e-9)
    assert_allclose(lomax.mean(scale=1, shape=[0.3, 1, 1.5]), [np.inf, np.inf, 2], rtol=1e-9)
    assert np.isnan(form("cauchy").mean(mu=0, sigma=1))


def test_a_kink():
    @sl.family
    def laplace(y: sl.Real, mu: sl.Known[sl.Real], sigma: sl.Positive):
        return sympy.exp(-abs(y - mu) / sigma) / (2 * sigma)

    family, y = by_quadrature(laplace), np.linspace(-30, 40, 29)
    assert_allclose(family.sf(y, mu=5, sigma=2), stats.laplace.sf(y, 5, 2), rtol=1e-11)
    assert_allclose(family.fisher(mu=5, sigma=2), [[0.25]], rtol=1e-11)


@pytest.mark.parametrize(("mu", "sigma"), [(3.0, 0.5), (1e4, 1.0), (0.5, 1e-5), (-40.0, 1e-3)])
def test_every_component_of_a_mixture_is_found(mu, sigma):
    family = by_quadrature(two_normals())
    at = dict(zip(family.parameters, (0.0, 1.0, mu, sigma, 0.3), strict=True))
    y = np.concatenate([np.linspace(-6, 6, 7), mu + sigma * np.linspace(-6, 6, 7)])
    assert_allclose(family.cdf(y, **at), 0.3 * stats.norm.cdf(y) + 0.7 * stats.norm.cdf(y, mu, sigma), rtol=1e-9)
    assert family.sf(mu, **at) == pytest.approx(0.3 * stats.norm.sf(mu) + 0.35, rel=1e-9)
    assert family.mean(**at) == pytest.approx(0.7 * mu, rel=1e-10)


@cache
def two_normals():
    return sl.mixture("normal", "normal")


def test_a_point_mass_in_a_continuous_family():
    family, at, base = sl.zero_inflated("gamma"), {"mu": 3, "shape": 2, "pi": 0.25}, stats.gamma(2, scale=1.5)
    y = np.array([-1, 0, 1e-9, 0.5, 2, 9])
    exact = 0.25 * (y >= 0) + 0.75 * base.cdf(y)
    assert_allclose(family.cdf(y, **at), exact, rtol=1e-11)
    assert_allclose([family.sf(value, **at) for value in y], 1 - exact, rtol=1e-11)
    assert_allclose(family.quantile([0.1, 0.25, 0.625], **at), [0, 0, base.median()], rtol=1e-9)
    assert family.mean(**at) == pytest.approx(2.25, rel=1e-11)
    assert by_quadrature(family).fisher(**at)[2, 2] == pytest.approx(1 / (0.25 * 0.75), rel=1e-10)


@pytest.mark.parametrize("name", ["student_t", "gamma", "lognormal", "gev", "negative_binomial"])
def test_a_parameter_that_varies_gives_what_each_row_would(name):
    family, at = by_quadrature(name), AT[name]
    y = family.quantile([0.2, 0.5, 0.9], **at)
    for parameter in family.parameters:
        rows = [at | {parameter: at[parameter] * factor} for factor in (0.8, 1.0, 1.3)]
        together = at | {parameter: [row[parameter] for row in rows]}
        for call in (family.mean, family.variance, family.fisher):
            assert_allclose(call(**together), [call(**row) for row in rows], rtol=1e-9, atol=1e-12)
        for call, argument in ((family.sf, y), (family.quantile, np.array([0.01, 0.6]))):
            expected = np.transpose([call(argument, **row) for row in rows])
            assert_allclose(call(argument[:, None], **together), expected, rtol=1e-10)


@pytest.mark.parametrize("name", ["negative_binomial", "zero_truncated_poisson"])
def test_many_rows_of_counts_give_what_each_would(name):
    family, rng = resolve(name), np.random.default_rng(2)
    mu, q = np.exp(rng.uniform(-3, 7, 400)), np.append(rng.random(397), [0, 1 - 1e-9, 1])
    y = family.quantile(q, **AT[name] | {"mu": mu})
    for call, argument in ((family.quantile, q), (family.cdf, y), (family.sf, y), (family.sf, 3 * y - 1.5)):
        expected = [call(value, **AT[name] | {"mu": mean}) for value, mean in zip(argument, mu, strict=True)]
        assert_allclose(call(argument, **AT[name] | {"mu": mu}), expected, rtol=1e-10)


@pytest.mark.parametrize("name", ["gamma", "von_mises", "negative_binomial"])
def test_long_calls_agree_with_short_ones_on_any_number_of_threads(name, monkeypatch):
    family, at, q = by_quadrature(name), AT[name], np.random.default_rng(0).random(300_000)
    monkeypatch.setenv("SYMLIK_THREADS", "3")
    y = family.quantile(q, **at)
    assert_allclose(y[:2000], family.quantile(q[:2000], **at), rtol=1e-10, atol=1e-12)
    monkeypatch.setenv("SYMLIK_THREADS", "1")
    assert_array_equal(family.quantile(q, **at), y)


@pytest.mark.parametrize("form", [resolve, by_quadrature])
def test_outside_the_support_and_missing_values(form):
    gev, binomial, at = form("gev"), form("binomial"), {"mu": 0, "sigma": 1, "xi": -0.5}
    y = [-np.inf, 2, 3, np.inf, np.nan]
    assert_array_equal(gev.cdf(y, **at), [0, 1, 1, 1, np.nan])
    assert_array_equal(gev.sf(y, **at), [1, 0, 0, 0, np.nan])
    assert_array_equal(gev.nll(y, **at), [np.inf] * 4 + [np.nan])
    assert_array_equal(gev.quantile([0, 1, np.nan], **at), [-np.inf, 2, np.nan])
    assert_array_equal(binomial.nll([-1, 0.5, 5], p=0.5, n=4), [np.inf] * 3)
    assert_array_equal(binomial.quantile([0, 1], p=0.5, n=4), [0, 4])
    assert_array_equal(form("zero_truncated_poisson").quantile([0, 1], mu=2), [1, np.inf])
    for call in (gev.nll, gev.cdf, gev.quantile):
        assert_array_equal(np.isnan(call(0.5, mu=[0, np.nan, 0], sigma=[1, 1, np.nan], xi=0.1)), [False, True, True])
    assert np.isnan(gev.score([3.0], **at)).all()
    assert gev.cdf([], **at).shape == gev.nll([], **at).shape == gev.sample(0, **at).shape == (0,)


def test_a_probability_may_be_certain():
    binomial = resolve("binomial")
    assert_array_equal(binomial.nll([0, 1, 3], p=[[0], [1]], n=3), [[0, np.inf, np.inf], [np.inf, np.inf, 0]])
    assert_array_equal(binomial.sample(2, p=[0, 1], n=3), [0, 3])


def test_the_link_changes_nothing_on_the_natural_scale():
    usual, at, y = resolve("binomial"), AT["binomial"], [3, 11]
    other = sl.Family(relinked(usual.code, {"p": "probit"}))
    for call in ("nll", "score", "hessian", "cdf"):
        assert_allclose(getattr(other, call)(y, **at), getattr(usual, call)(y, **at), rtol=1e-11)
    assert_allclose(other.fisher(**at), usual.fisher(**at), rtol=1e-11)
    bound = Distribution(other.code, [17], [[0.0, 1.0]])
    assert_allclose([bound.params["p"], bound.mean() / 17], [stats.norm.cdf([0, 1])] * 2, rtol=1e-11)
    assert bound.sample(rng=1).shape == (2,)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"p": 0.5}, "needs a value for n"),
        ({"p": 0.5, "n": 3, "N": 3}, "Did you mean 'n'"),
        ({"p": [0.5, 1.5], "n": 3}, "p must be in .* but is 1.5 at index 1"),
        ({"p": 0.5, "n": 2.5}, "n must be in the whole numbers"),
        ({"p": "half", "n": 3}, "p must be a real number"),
        ({"p": [0.5, 0.2], "n": [1, 2, 3]}, r"p \(2,\), n \(3,\)"),
    ],
)
def test_bad_parameters_are_named(values, message):
    with pytest.raises(sl.DataError, match=message):
        resolve("binomial").cdf(1, **values)


def test_bad_arguments_are_named():
    poisson = resolve("poisson")
    with pytest.raises(sl.DataError, match="q must be in"):
        poisson.quantile(95, mu=1)
    with pytest.raises(sl.DataError, match="do not fit in a sample"):
        poisson.sample(1, mu=[1, 2])


def test_a_family_pickles_without_its_guess():
    family = sl.Family(resolve("gamma").code)
    family.guess = lambda y: {"mu": y.mean()}
    copy = pickle.loads(pickle.dumps(family))
    assert (copy.code, copy.guess, copy.parameters) == (family.code, None, ("mu", "shape"))


@pytest.mark.parametrize(
    ("name", "varied", "centre"),
    [("beta", "mu", 0.4), ("inverse_gaussian", "mu", 2.0), ("gamma", "shape", 3.0), ("skew_normal", "alpha", 1.0)],
)
def test_many_rows_with_their_own_parameter_equal_a_few(name, varied, centre, rng):
    family, values, q = resolve(name), centre * rng.uniform(0.3, 2.2, 6000), rng.uniform(size=6000)
    values[0], q[1:5] = np.nan, [0, 1, 1e-12, 1 - 1e-12]
    many, few = AT[name] | {varied: values}, AT[name] | {varied: values[:400]}
    y = family.quantile(q, **many)
    assert_allclose(y[:400], family.quantile(q[:400], **few), rtol=1e-9)
    assert_allclose(family.cdf(y, **many)[:400], family.cdf(y[:400], **few), rtol=1e-9)
    assert_allclose(family.sf(y, **many)[:400], family.sf(y[:400], **few), rtol=1e-9)
