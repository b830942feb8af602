"""Profile intervals against exact ones, refits, and SciPy's optimisers."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import symlik as sl
from symlik.infer.fitted import Fitted
from symlik.infer.profile import Profiler
from symlik.model.sweep import Sweep

pytestmark = pytest.mark.filterwarnings("ignore:The (likelihood is greatest|maximum is):symlik.BoundaryWarning")
CHI = stats.chi2.isf(0.05, 1)
# Biochemical oxygen demand, from Marske (1967) by way of Bates and Watts (1988).
BOD = {"days": [1, 2, 3, 4, 5, 7], "demand": [8.3, 10.3, 19.0, 16.0, 15.6, 19.8]}


def bod():
    return sl.fit("normal", "demand", BOD, mu=sl.Curve("a*(1 - exp(-k*days))", a=20, k=0.5))


def counts(n=150, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(50, 1, n), "g": rng.choice(list("abcdefg"), n)})
    return data.assign(y=rng.negative_binomial(3, 3 / (3 + np.exp(1 + 0.4 * (data.x - 50)))))


@pytest.mark.parametrize("n", [4, 12, 300])
@pytest.mark.parametrize("unit", [1, 1e-9])
def test_normal_regression_has_the_exact_t_intervals(n, unit):
    rng = np.random.default_rng(n)
    design = np.column_stack([np.ones(n), rng.normal(1000, 1, n)])
    y = unit * rng.normal(design[:, 1])
    line = stats.linregress(design[:, 1], y)
    estimates, se = np.array([[line.intercept, line.slope], [line.intercept_stderr, line.stderr]])[:, :, None]
    fit = sl.fit("normal", y, mu=design)
    for method in ("profile", "wald"):
        ends = fit.confint(["mu[0]", "mu[1]"], 0.9, method).to_numpy()
        np.testing.assert_allclose((ends - estimates) / se, [stats.t.interval(0.9, n - 2)] * 2, rtol=1e-6)


@pytest.mark.parametrize("family", ["gamma", "weibull", "negative_binomial", "gev"])
@pytest.mark.parametrize("n", [15, 200])
def test_refitting_at_an_end_loses_the_cutoff(family, n):
    rng = np.random.default_rng(1)
    y = rng.negative_binomial(2, 0.2, n) if family == "negative_binomial" else rng.gamma(6, size=n)
    fit = sl.fit(family, y)
    for name, ends in fit.confint(small_sample=False).iterrows():
        for end in ends[ends != 0]:
            assert 2 * (fit.loglik - sl.fit(family, y, **{name: end}).loglik) == pytest.approx(CHI, abs=1e-5)
            assert fit.relative_likelihood({name: end}) == pytest.approx(math.exp(-CHI / 2), rel=1e-5)


def test_a_factor_s_levels_and_their_contrast_match_refits_with_an_offset():
    data = counts()
    fit = sl.fit("negative_binomial", "y ~ x + g", data)
    design = pd.get_dummies(data[["x", "g"]], dtype=float).assign(g_a=1.0)
    cases = {
        "mu[Intercept]": (design.drop(columns="g_a"), design.g_a),
        "mu[g[T.c]]": (design.drop(columns="g_c"), design.g_c),
        "mu[g[T.c]] - mu[g[T.d]]": (design.drop(columns="g_c").assign(g_d=design.g_c + design.g_d), design.g_c),
    }
    for name, (rest, column) in cases.items():
        for end in fit.confint(name).to_numpy()[0]:
            refit = sl.fit("negative_binomial", data.y, mu=rest.to_numpy(), offset=end * column)
            assert 2 * (fit.loglik - refit.loglik) == pytest.approx(CHI, abs=1e-5)


def test_the_quick_way_takes_few_passes_and_agrees_with_the_search(monkeypatch):
    fit = sl.fit("negative_binomial", "y ~ x + g", counts(3000))
    passes, sums = [], Sweep.sums
    monkeypatch.setattr(Sweep, "sums", lambda *arguments: passes.append(1) or sums(*arguments))
    quick = fit.confint()
    assert len(passes) <= 2.2 * quick.size
    monkeypatch.setattr(Profiler, "_quick", lambda *_: None)
    assert (abs(fit.confint() - quick).div(fit.se, axis=0) < 1e-5).all(axis=None)


def test_a_curve_matches_its_sum_of_squares_and_opens_where_that_levels_off():
    fit, (days, demand) = bod(), map(np.array, BOD.values())

    def squares(k):
        shape = 1 - np.exp(-k * days)
        return demand @ demand - (shape @ demand) ** 2 / (shape @ shape)

    bound = squares(fit.params["k"]) * (1 + stats.t.isf(0.025, 4) ** 2 / 4)
    ends = [optimize.brentq(lambda k: squares(k) - bound, fit.params["k"], far) for far in (0.01, 10)]
    np.testing.assert_allclose(fit.confint(["k", "log(2)/k"]), [ends, np.log(2) / ends[::-1]], rtol=1e-6)
    wide = fit.confint(["a", "k", "a + k", "1/k", "k**2"], 0.99)
    assert (wide.upper == math.inf).all() and wide.lower["k"] < 0
    assert (wide.lower["1/k"], wide.lower["k**2"]) == (-math.inf, 0)


@pytest.mark.parametrize("slope", [1.0, 0.02])
def test_a_ratio_has_fieller_s_interval(slope):
    rng, x = np.random.default_rng(2), np.linspace(0, 4, 10)
    fit = sl.fit("normal", "y ~ x", {"x": x, "y": rng.normal(slope * (x - 1), 0.5)})
    (a, b), v = fit.params.iloc[:2], fit.cov().to_numpy() * 10 / 8 * stats.t.isf(0.025, 8) ** 2
    bounded = b * b > v[1, 1]
    assert bounded == (slope == 1)
    want = (
        np.sort(np.roots([b * b - v[1, 1], 2 * (a * b - v[0, 1]), a * a - v[0, 0]])) if bounded else [-np.inf, np.inf]
    )
    np.testing.assert_allclose(fit.confint("-mu[Intercept]/mu[x]").to_numpy()[0], want, rtol=1e-5)


@pytest.mark.parametrize("method", ["profile", "wald"])
def test_a_ratio_does_not_depend_on_the_covariate_s_origin(method):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 50)
    y = rng.random(50) < 1 / (1 + np.exp(5 - x))
    near, far = (
        sl.fit("bernoulli", "y ~ x", {"x": x + origin, "y": y}).confint("-p[Intercept]/p[x]", method=method) - origin
        for origin in (0, 2_460_000)
    )
    np.testing.assert_allclose(far, near, atol=1e-5)


def test_a_return_level_matches_a_refit_in_that_parameter():
    y = stats.genextreme.rvs(-0.05, 10, 2, size=40, random_state=3)
    fit, reduced = sl.fit("gev", y), -math.log(0.99)
    ends = fit.predict_interval(what=0.99, small_sample=False).to_numpy()[0, 1:]
    written = fit.confint("mu + sigma/xi*((-log(0.99))**(-xi) - 1)", small_sample=False)
    np.testing.assert_allclose(written.to_numpy()[0], ends, rtol=1e-6)
    assert fit.confint("xi").lower["xi"] < 0 < fit.confint("xi").upper["xi"]  # a denominator of 0, but no pole

    def nll(point, level):
        sigma, xi = point
        return -stats.genextreme.logpdf(y, -xi, level - sigma / xi * (reduced**-xi - 1), abs(sigma)).sum()

    for end, start in zip(ends, ([2, -0.05], [2, 0.3]), strict=True):
        best = optimize.minimize(nll, start, (end,), "Nelder-Mead", options={"fatol": 1e-9, "xatol": 1e-7})
        assert 2 * (best.fun + fit.loglik) == pytest.approx(CHI, abs=1e-4)


def test_estimates_on_a_boundary_have_one_sided_intervals():
    heads = sl.fit("bernoulli", [1, 1])
    np.testing.assert_allclose(heads.likelihood_interval(), [[8**-0.5, 1]], rtol=1e-6)
    np.testing.assert_allclose(heads.relative_likelihood({"p": [0, 0.5, 1]}), [0, 0.25, 1], rtol=1e-7)
    assert heads.confint(method="wald").isna().all(axis=None)

    y = [2, 3, 2, 3, 4, 2]
    fit = sl.fit("negative_binomial", y)
    (low, high), inverse = fit.confint(["alpha", "1/alpha"]).to_numpy()
    assert low == 0 and inverse == pytest.approx([1 / high, math.inf])
    assert 2 * (fit.loglik - sl.fit("negative_binomial", y, alpha=high).loglik) == pytest.approx(CHI, abs=1e-5)


def test_a_parameter_leaves_its_boundary_while_another_is_profiled():
    y = [1, 2, 3, 4, 5, 6, 2, 1, 5, 1]
    fit = sl.fit("negative_binomial", [*y, 3])
    assert fit.boundary == ("alpha",)
    refit = sl.fit("negative_binomial", [*y, 3], mu=fit.confint("mu").upper["mu"])
    assert refit.params["alpha"] > 0.01
    assert 2 * (fit.loglik - refit.loglik) == pytest.approx(CHI, abs=1e-5)


def test_a_level_without_events():
    fit = sl.fit("poisson", "y ~ g", {"y": [1, 2, 3, 0, 0, 0], "g": list("aaabbb")})
    ratio = math.expm1(CHI / 12)  # all six events fall in a with probability (1 + ratio)**-6
    ends = fit.confint(["mu[g[T.b]]", "exp(mu[g[T.b]])", "mu[Intercept] + mu[g[T.b]]"])
    np.testing.assert_allclose(ends, [[-np.inf, np.log(ratio)], [0, ratio], [-np.inf, np.log(CHI / 6)]], rtol=1e-6)


def test_rows_at_the_end_of_a_link_s_reach():
    x, y = np.arange(6.0), np.array([0, 0, 0, 2, 5, 9])
    fit = sl.fit("poisson", "y ~ x", {"x": x, "y": y}, links={"mu": "identity"})
    ends = fit.confint()
    assert ends.lower["mu[Intercept]"] == pytest.approx(0, abs=1e-6)
    for slope in ends.loc["mu[x]"]:
        nll = lambda a, slope=slope: -stats.poisson.logpmf(y, a + slope * x).sum()  # noqa: E731
        best = optimize.minimize_scalar(nll, bounds=(0, 3), options={"xatol": 1e-9})
        assert 2 * (best.fun + fit.loglik) == pytest.approx(CHI, abs=1e-4)


def test_a_better_optimum_is_not_hidden():
    y = np.array([-2.1, -2, 2, 2.1, 2.2])
    fitted = sl.fit("cauchy", y, sigma=1)._fitted
    lesser = optimize.minimize_scalar(lambda mu: -stats.cauchy.logpdf(y, mu).sum(), bounds=(-2, -1))
    assert -2 < lesser.x < -1.01
    fitted.estimate.theta[:] = lesser.x  # as if the search had ended there
    short = sl.Fit(Fitted(fitted.recipe, fitted.reading, fitted.estimate, None, False))
    with pytest.raises(sl.FitError, match=r"better optimum.*start=\{'mu': 1\."):
        short.confint()


def test_the_profile_s_table_and_a_joint_relative_likelihood():
    y = np.random.default_rng(4).normal(3, 2, 20)
    fit = sl.fit("normal", y)
    table = fit.profile("sigma", points=21)
    assert len(table) == 21 and table.relative_likelihood.max() == pytest.approx(1)
    np.testing.assert_allclose(table.loglik, stats.norm.logpdf(y[:, None], y.mean(), table.value).sum(0), atol=1e-7)
    assert fit.profile("mu", [1e3]).loglik[0] == pytest.approx(sl.fit("normal", y, mu=1e3).loglik)
    mu, sigma = np.array([2.5, 3, 3.5]), np.array([[1.5], [2.5]])
    want = np.exp(stats.norm.logpdf(y[:, None, None], mu, sigma).sum(0) - fit.loglik)
    np.testing.assert_allclose(fit.relative_likelihood({"mu": mu, "sigma": sigma}), want, rtol=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.confint("sigm"), "Did you mean 'sigma'"),
        (lambda fit: fit.confint("mu/tau"), "Unknown coefficient 'tau'"),
        (lambda fit: fit.confint("mu +"), "Cannot read"),
        (lambda fit: fit.confint(0.9), "level=0.9"),
        (lambda fit: fit.confint(level=95), "between 0 and 1"),
        (lambda fit: fit.confint(method="bootstrap"), "Unknown method"),
        (lambda fit: fit.likelihood_interval(cutoff=8), "between 0 and 1"),
        (lambda fit: fit.relative_likelihood({"sigma": -1}), "outside the domain"),
        (lambda fit: fit.relative_likelihood({"mu": math.nan}), "Expected numbers"),
        (lambda fit: fit.relative_likelihood(3), "by name"),
    ],
)
def test_bad_requests_are_refused(call, message):
    with pytest.raises(sl.DataError, match=message):
        call(sl.fit("normal", [4.1, 5.2, 6.3, 4.4]))


def test_a_location_that_a_limit_made_an_end_of_the_support_can_pass_the_outermost_row():
    y = stats.expon.ppf(np.linspace(0.02, 0.98, 30))
    fit = sl.fit("skew_normal", y)
    upper = fit.confint("mu").upper["mu"]
    best = optimize.minimize(lambda t: -stats.skewnorm.logpdf(y, np.exp(t[0]), upper, np.exp(t[1])).sum(), [3, 0])
    assert fit.boundary == ("alpha",) and upper > y.min()
    assert 2 * (fit.loglik + best.fun) == pytest.approx(30 * np.log1p(stats.t.isf(0.025, 29) ** 2 / 29), abs=2e-3)
