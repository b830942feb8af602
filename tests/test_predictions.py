"""Predictions and their intervals."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import symlik as sl
from symlik.model.sweep import Sweep

pytestmark = pytest.mark.filterwarnings("ignore:The likelihood is greatest:symlik.BoundaryWarning")
CHI = stats.chi2.isf(0.05, 1)


@pytest.fixture
def passes(monkeypatch):
    """The number of rows in each pass."""
    seen, sums = [], Sweep.sums
    monkeypatch.setattr(Sweep, "sums", lambda sweep, *rest: seen.append(sweep.n) or sums(sweep, *rest))
    return seen


@pytest.mark.parametrize("method", ["profile", "wald"])
@pytest.mark.parametrize("what", ["mean", "observation"])
def test_the_normal_linear_model_has_the_exact_t_intervals(method, what):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=20), "g": list("abcdefg") * 2 + list("abcdef")}, index=range(50, 70))
    data["y"] = rng.normal(data.x)
    design = pd.get_dummies(data[["x", "g"]], dtype=float).to_numpy()
    hat = design @ np.linalg.pinv(design)
    mean, spread = hat @ data.y, np.std(data.y - hat @ data.y) * (20 / 12) ** 0.5
    reach = stats.t.isf(0.025, 12) * spread * np.sqrt(np.diag(hat) + (what == "observation"))
    table = sl.fit("normal", "y ~ x + g", data).predict_interval(what=what, method=method)
    assert table.index.equals(data.index)
    np.testing.assert_allclose(table, np.column_stack([mean, mean - reach, mean + reach]), atol=1e-6)


def test_a_censored_quantile_matches_a_refit_in_that_parameter():
    rng = np.random.default_rng(1)
    x = rng.normal(size=40)
    life = np.exp(0.3 * x) * rng.weibull(2, 40)
    data = {"x": x, "t": np.minimum(life, 1), "running": life > 1}
    fit = sl.fit("weibull", "t ~ x", data, censored="running")

    def nll(point, b10):
        slope, shape = point
        law = stats.weibull_min(shape, scale=b10 / (-np.log(0.9)) ** (1 / shape) * np.exp(slope * (x - 0.5)))
        return -np.where(data["running"], law.logsf(data["t"]), law.logpdf(data["t"])).sum()

    for end in fit.predict_interval({"x": [0.5]}, 0.1, small_sample=False).to_numpy()[0, 1:]:
        best = optimize.minimize(nll, [0.3, 2], (end,), "Nelder-Mead", options={"fatol": 1e-9, "xatol": 1e-7})
        assert 2 * (best.fun + fit.loglik) == pytest.approx(CHI, abs=1e-4)


def test_a_grouped_curve_s_prediction_is_its_expression():
    rng, conc, drug = np.random.default_rng(2), np.tile([0.02, 0.06, 0.2, 0.5, 1], 4), np.repeat(["u", "v"], 10)
    data = {"conc": conc, "drug": drug, "rate": rng.normal(200 * conc / (0.07 + conc), 8)}
    fit = sl.fit("normal", "rate", data, mu=sl.Curve("Vm*conc/(K+conc)", Vm=sl.Coef(200, by="drug"), K=0.1))
    for method in ("profile", "wald"):
        table = fit.predict_interval({"conc": [0.3, 0], "drug": ["v", "u"]}, method=method).to_numpy()
        np.testing.assert_allclose(table[:1, 1:], fit.confint("Vm[v]*0.3/(K+0.3)", method=method), rtol=1e-6)
        assert (table[1] == 0).all()


def test_a_binomial_mean_is_its_probability_times_the_trials():
    fit = sl.fit("binomial", "y ~ x", {"y": [0, 3, 5, 9], "x": [0, 1, 2, 3], "n": [1, 8, 8, 10]}, n="n")
    for method in ("profile", "wald"):
        shares = fit.predict_interval(what="p", method=method)
        np.testing.assert_allclose(fit.predict_interval(method=method), shares.mul([1, 8, 8, 10], axis=0), rtol=1e-9)


@pytest.mark.parametrize("y", [[0, 0, 0], [3, 5, 4], [900, 1000]])
def test_intervals_for_counts_match_an_enumeration(y):
    fit = sl.fit("poisson", y)
    means = fit.predict_interval().to_numpy()[0, 1:]
    assert fit.predict_interval(what=0.9).to_numpy()[0, 1:].tolist() == stats.poisson.ppf(0.9, means).tolist()
    mu = np.linspace(means[0] + 1e-9, means[1], 4001)
    score = np.sqrt(np.maximum(CHI - 2 * (fit.loglik - stats.poisson.logpmf(np.array(y)[:, None], mu).sum(0)), 0))
    want = stats.poisson.ppf(stats.norm.cdf(-score), mu).min(), stats.poisson.ppf(stats.norm.cdf(score), mu).max()
    assert tuple(fit.predict_interval(what="observation").to_numpy()[0, 1:]) == want


def test_a_quantile_may_stick_at_a_mass():
    rng = np.random.default_rng(5)
    y = rng.exponential(size=60) * (np.arange(60) >= 18)
    fit = sl.fit(sl.zero_inflated("exponential"), y)
    assert fit.predict_interval(what="observation").lower[0] == 0
    assert fit.predict_interval(what=0.1).loc[0].tolist() == [0, 0, 0]
    written = fit.confint("max(0, -log(0.72/(1 - pi))/rate)").to_numpy()[0]
    np.testing.assert_allclose(fit.predict_interval(what=0.28).loc[0], [0, *written], atol=1e-6)
    assert written[0] == 0 < written[1]


def test_a_prediction_at_a_limit_has_a_profile_but_no_wald_interval():
    fit = sl.fit("poisson", "y ~ g", {"y": [1, 2, 3, 0, 0, 0], "g": list("aaabbb")})
    np.testing.assert_allclose(fit.predict_interval({"g": ["b"]}), [[0, 0, CHI / 6]], atol=1e-6)
    assert fit.predict_interval({"g": ["a", "b"]}, method="wald").upper.isna().tolist() == [False, True]


def test_missing_rows_stay_in_place_and_offsets_apply():
    data = pd.DataFrame({"y": [2, 3, 12, 9, 4], "x": [0, np.nan, 1, 1, 0], "years": [1, 1, 2, 1, 1.0]})
    fit = sl.fit("poisson", "y ~ x", data, offset="log(years)")
    np.testing.assert_allclose(fit.predict(), [3, np.nan, 14, 7, 3])
    for method in ("profile", "wald"):
        table = fit.predict_interval(data, method=method)
        assert table.isna().sum(axis=1).tolist() == [0, 3, 0, 0, 0]
        np.testing.assert_allclose(table.loc[2], 2 * table.loc[3], rtol=1e-6)
        assert fit.predict_interval(data[1:2], method=method).isna().all(axis=None)
    np.testing.assert_allclose(fit.distribution(data).sf(3), stats.poisson.sf(3, fit.predict()))


def test_inputs_that_were_arrays_come_by_keyword_in_any_order():
    design = np.array([[1.0, 0], [1, 1]])
    fit = sl.fit("poisson", [2, 6], mu=design, offset=np.zeros(2))
    np.testing.assert_allclose(fit.predict(mu=design, offset=np.log([2, 3])), [4, 18])


def test_identical_rows_are_profiled_once(passes):
    rng = np.random.default_rng(3)
    fit = sl.fit("poisson", "y ~ g", {"y": rng.poisson(3, 5000), "g": rng.choice(list("abc"), 5000)})
    passes.clear()
    assert len(fit.predict_interval().drop_duplicates()) == 3
    assert len(passes) < 16


@pytest.mark.parametrize(("family", "what"), [("poisson", "mean"), ("weibull", 0.1), ("normal", "observation")])
def test_many_rows_take_an_expansion_that_agrees_with_the_profile(family, what, passes):
    rng = np.random.default_rng(4)
    data = pd.DataFrame({"x": rng.normal(size=6000), "z": rng.exponential(size=6000)})
    mean = np.exp(0.5 + 0.3 * data.x)
    data["y"] = rng.poisson(mean) if family == "poisson" else mean * rng.weibull(3, 6000)
    model = {"mu": sl.Curve("a*exp(b*x)", a=1, b=0.1)} if family == "normal" else {}
    fit = sl.fit(family, "y" if model else "y ~ x + z", data, **model)
    passes.clear()
    table = fit.predict_interval(what=what)
    assert passes.count(6000) < 1500
    exact = fit.predict_interval(data[::100], what)
    assert (abs(table[::100] - exact).div(exact.upper - exact.lower, axis=0) < 3e-4).all(axis=None)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(("mean",), "what='mean'"), ((None, "meen"), "Did you mean 'mean'"), ((None, 95), "between 0 and 1")],
)
def test_bad_requests_are_refused(arguments, message):
    fit = sl.fit("poisson", [2, 4, 6])
    for call in (fit.predict, fit.predict_interval):
        with pytest.raises(sl.DataError, match=message):
            call(*arguments)


def test_an_interval_lets_an_estimate_leave_its_boundary():
    """The estimate is the exponential limit, but the high quantile's upper end belongs to a heavy tail."""
    y = stats.expon.ppf(np.linspace(0.02, 0.97, 40))
    fit = sl.fit("lomax", y)
    upper = fit.predict_interval(what=0.995, small_sample=False).upper[0]

    def nll(xi):
        return -stats.genpareto.logpdf(y, xi, scale=upper / stats.genpareto.ppf(0.995, xi)).sum()

    best = optimize.minimize_scalar(nll, bounds=(1e-9, 1))
    assert fit.boundary and best.x > 0.1
    assert 2 * (fit.loglik + best.fun) == pytest.approx(CHI, abs=1e-3)


def test_a_prediction_does_without_the_inputs_that_it_does_not_depend_on():
    data = pd.DataFrame({"x": [0.0, 1, 2, 3], "y": [1.0, 2, 4, 4], "error": [0.1, 0.2, 0.1, 0.3], "n": [5, 6, 7, 8]})
    for family, what, options in [
        ("normal", "mean", {"sigma": sl.Fixed("error")}),
        ("normal", "mean", {"sigma": sl.Fixed(data.error.to_numpy())}),
        ("gamma", "mean", {"offset": {"shape": "log(n)"}}),
        ("binomial", "p", {"n": "n"}),
    ]:
        fit = sl.fit(family, "y ~ x", data, **options)
        np.testing.assert_allclose(fit.predict_interval(data[["x"]], what), fit.predict_interval(what=what))
        with pytest.raises(sl.DataError, match=r"'error'|'n'|sigma"):
            fit.predict(data[["x"]], "variance")
    with pytest.raises(sl.DataError, match="'n'"):
        fit.predict(data[["x"]])


@pytest.mark.parametrize(("what", "remedy"), [("median", "what=0.5"), ([0.1, 0.9], "distribution")])
def test_a_prediction_that_is_asked_for_wrongly_has_a_remedy(what, remedy):
    with pytest.raises(sl.DataError, match=remedy):
        sl.fit("poisson", [2, 4]).predict(what=what)


@pytest.mark.parametrize("shape", [1.3, 2.5, 2.7, 3])
def test_a_mean_has_no_upper_end_just_where_the_data_allow_an_infinite_one(shape):
    y = stats.lomax.ppf(np.linspace(0.02, 0.98, 30), shape)
    fit = sl.fit("lomax", y)
    upper = fit.predict_interval().upper[0]
    assert (upper == np.inf) == (fit.confint("shape").lower["shape"] < 1)
    if upper < np.inf:
        best = optimize.minimize_scalar(lambda t: -stats.lomax.logpdf(y, 1 + np.exp(t), 0, upper * np.exp(t)).sum())
        assert 2 * (fit.loglik + best.fun) == pytest.approx(30 * np.log1p(stats.t.isf(0.025, 29) ** 2 / 29), abs=2e-3)
