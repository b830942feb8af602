"""Covariances, tests, residuals, summaries, and the result as an object."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import symlik as sl
from symlik import progress
from symlik.report.summary import rounded

pytestmark = pytest.mark.filterwarnings("ignore:The likelihood is greatest:symlik.BoundaryWarning")


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(0), 300
    table = pd.DataFrame({"x": rng.normal(20, 1, n), "g": rng.choice(list("abcdefg"), n), "w": rng.integers(0, 4, n)})
    mean = np.exp(1 + 0.3 * (table.x - 20))
    return table.assign(y=rng.negative_binomial(3, 3 / (3 + mean)), t=mean * rng.weibull(2, n), site=np.arange(n) // 10)


def design_of(data):
    return np.column_stack([np.ones(len(data)), data.x, pd.get_dummies(data.g, drop_first=True, dtype=float)])


def test_the_covariances_of_a_poisson_regression(data):
    fit, design = sl.fit("poisson", "y ~ x + g", data), design_of(data)
    mean = np.exp(design @ fit.params.to_numpy())
    bread, scores = np.linalg.inv(design.T * mean @ design), design * (data.y.to_numpy() - mean)[:, None]
    summed = pd.DataFrame(scores).groupby(data.site).sum().to_numpy()
    wanted = [
        (fit.cov(), bread),
        (fit.cov("expected"), bread),
        (fit.cov("robust"), bread @ scores.T @ scores @ bread),
        (fit.cov("robust", "site"), bread @ summed.T @ summed @ bread),
        (fit.cov(cluster=data.site.to_numpy()), bread @ summed.T @ summed @ bread),
        (fit.laplace().cov, bread),
    ]
    for got, want in wanted:
        np.testing.assert_allclose(got, want, rtol=1e-6, atol=1e-10)


def test_the_expected_information_is_the_family_s(data):
    fit = sl.fit("weibull", data.t)
    fisher = sl.Family(fit._fitted.model.code).fisher(**fit.params)
    np.testing.assert_allclose(fit.cov("expected"), np.linalg.inv(300 * fisher), rtol=1e-8)
    np.testing.assert_allclose(fit.laplace("link").mean, np.log(fit.params))
    np.testing.assert_allclose(np.diag(fit.laplace("link").cov) ** 0.5, fit.se / fit.params)


def test_frequency_weights_are_repeated_rows_in_every_result(data):
    data = data.assign(running=data.t > 4)
    repeated = data.loc[data.index.repeat(data.w)]
    one = sl.fit("weibull", "t ~ x", data, censored="running", freq_weights="w")
    other = sl.fit("weibull", "t ~ x", repeated, censored="running")
    for result in (
        lambda fit: [fit.aic, fit.bic, fit.wald_test("scale[x]").statistic, fit.score_test({"shape": 2}).statistic],
        lambda fit: [fit.cov(kind) for kind in ("observed", "expected", "robust")],
        lambda fit: fit.cov(cluster="site"),
        lambda fit: fit.confint(),
        lambda fit: fit.predict_interval({"x": [21]}, "observation"),
        lambda fit: fit.summary().table,
    ):
        np.testing.assert_allclose(result(one), result(other), rtol=1e-6)


def test_wald_s_test_is_the_f_test_for_the_normal(data):
    fit = sl.fit("normal", "t ~ g", data)
    test, want = fit.wald_test(fit.params.index[1:-1]), stats.f_oneway(*(rows.t for _, rows in data.groupby("g")))
    assert (test.statistic / test.df, test.pvalue) == pytest.approx(tuple(want))
    contrast = "mu[g[T.b]] - mu[g[T.c]]"
    assert fit.wald_test({contrast: fit.confint(contrast).upper[contrast]}).pvalue == pytest.approx(0.05, rel=1e-5)
    with pytest.raises(sl.DataError, match="follow from the others"):
        fit.wald_test(["mu[g[T.b]]", "mu[g[T.c]]", contrast])
    with pytest.raises(sl.DataError, match="lr_test"):
        fit.wald_test("sigma")


def test_the_score_test_is_pearson_s_for_counts(data):
    fit, groups = sl.fit("poisson", "y ~ g", data), data.groupby("g").y
    want = stats.chisquare(groups.sum(), groups.size() * data.y.mean())
    test = fit.score_test(fit.params.index[1:])
    assert (test.statistic, test.pvalue) == pytest.approx(tuple(want))


def test_an_aliased_column_changes_nothing_else(data):
    plain, fit = sl.fit("poisson", "y ~ x", data), sl.fit("poisson", "y ~ x + twice", data.assign(twice=2 * data.x))
    for result in (sl.Fit.confint, lambda fit: fit.cov("robust").iloc[:, :2]):
        np.testing.assert_allclose(result(fit)[:2], result(plain), rtol=1e-7)
        assert result(fit)[2:].isna().all(axis=None)
    for call in (fit.profile, fit.wald_test, lambda name: fit.score_test(f"2*{name}")):
        with pytest.raises(sl.DataError, match="aliased"):
            call("mu[twice]")


@pytest.mark.parametrize("kind", ["counts", "right", "interval", "entry"])
def test_residuals_are_standard_normal_under_the_model(kind):
    rng = np.random.default_rng(1)
    life, other = rng.weibull(2, (2, 4000))
    fit = {
        "counts": lambda: sl.fit("poisson", rng.poisson(0.7, 4000)),
        "right": lambda: sl.fit("weibull", np.minimum(life, other), censored=life > other),
        "interval": lambda: sl.fit("weibull", np.floor(2 * life) / 2, upper=np.floor(2 * life + 1) / 2),
        "entry": lambda: sl.fit("weibull", life[life > other], entry=other[life > other]),
    }[kind]()
    assert stats.kstest(fit.residuals(rng=2), "norm").pvalue > 0.01
    assert (fit.residuals(rng=2) == fit.residuals(rng=2)).all()
    if kind == "entry":
        assert stats.ks_2samp(fit.simulate(rng=3), life[life > other]).pvalue > 0.01


def test_residuals_keep_their_digits_far_into_each_tail():
    y = np.array([-30, -1, 0.5, 30.5])
    np.testing.assert_allclose(sl.fit("normal", y, sigma=1).residuals(), y, rtol=1e-9)


def test_a_result_is_immutable_and_pickles_without_the_unused_columns(data):
    mine = data.assign(secret="not for the pickle")
    fit = sl.fit("poisson", "y ~ x + g", mine)
    before = str(fit), fit.predict_interval(method="wald")
    mine["x"] = 0.0
    params, se, predicted, table = fit.params, fit.se, fit.predict(), fit.summary().table
    params.iloc[0] = se.iloc[0] = predicted[0] = table.iloc[0, 0] = 99
    with pytest.raises(AttributeError):
        fit.loglik = 0
    stored = pickle.dumps(fit)
    assert b"not for the pickle" not in stored
    for each in (fit, pickle.loads(stored)):
        assert str(each) == before[0]
        pd.testing.assert_frame_equal(each.predict_interval(method="wald"), before[1])
    pd.testing.assert_frame_equal(pickle.loads(stored).confint(), fit.confint())


def test_large_data_that_change_after_the_fit_are_noticed():
    y = np.random.default_rng(0).weibull(2, 300_000)
    fit = sl.fit("weibull", y)
    y[7] *= 2
    with pytest.raises(sl.DataError, match="have changed"):
        fit.confint()


@pytest.mark.parametrize(
    ("value", "se", "text"),
    [(1.23456, 0.0123, "1.235"), (98765.4, 432.1, "98770"), (-0.001, 0.996, "0.0"), (1.2345e-9, 2e-11, "1.234e-09")],
)
def test_rounding_follows_the_uncertainty(value, se, text):
    assert rounded(value, se) == text


def test_the_summary_of_an_ordinary_fit():
    rows = {"hours": [5, 9, 12, 20, 20, 14, 3], "load": [4, 3, 2, 1, 0, None, 3], "running": [0, 0, 0, 1, 1, 0, 0]}
    assert _text(sl.fit("weibull", "hours ~ load", rows, censored="running")) == ORDINARY


def test_the_summary_of_an_ugly_fit():
    rows = {"y": [2, 3, 2, 3, 0, 0], "g": ["<a>"] * 4 + ["<b>&"] * 2, "one": [1.0] * 6}
    fit = sl.fit("negative_binomial", "y ~ g + one", rows)
    assert _text(fit) == UGLY
    html = fit._repr_html_()
    assert "&lt;b&gt;&amp;" in html and "<b>" not in html
    assert html.index("AT A BOUNDARY") < html.index("<table")


def _text(fit):
    return str(fit).replace(f"{fit.iterations} iterations", "N iterations")


def test_a_long_summary_is_cut_short():
    fit = sl.fit("poisson", "y ~ C(g)", {"y": np.arange(1000) % 7 + 1, "g": np.arange(1000) // 2})
    assert len(str(fit).splitlines()) < 75 and "441 more in .table" in fit.summary()
    assert len(fit.summary().table) == 500


@pytest.mark.parametrize("watched", [False, True])
def test_progress_shows_to_a_person_and_not_to_a_pipe(watched, data, monkeypatch, capsys):
    monkeypatch.setattr(progress, "_PATIENCE", 0)
    if watched:
        monkeypatch.setattr(progress, "watched", lambda: True)
        monkeypatch.setenv("TTY_COMPATIBLE", "1")
        monkeypatch.setenv("TERM", "xterm")
    sl.fit("poisson", "y ~ x + g", data).confint()
    shown = capsys.readouterr()
    assert shown.out == "" and ("Profiling" in shown.err if watched else shown.err == "")


ORDINARY = """\
weibull fit of hours: converged in N iterations
6 observations: 4 exact, 2 right-censored; 1 row dropped for missing values
log-likelihood -9.63, AIC 25.27, BIC 24.64

                  estimate    se  lower  upper      t       p
scale[Intercept]      3.80  0.54   2.30   5.29   7.05  0.0021
scale[load]          -0.57  0.17  -1.05  -0.09  -3.29    0.03
shape                  3.9   2.2    0.8   18.6

The coefficients of scale are on the scale of log(scale).
95% Wald intervals, from t on 4 degrees of freedom, with se scaled by sqrt(n/(n - p)).
confint() gives profile intervals."""

UGLY = """\
negative_binomial fit of y: AT A BOUNDARY
The likelihood is greatest on the boundary, in the limit mu[g[T.<b>&]] = -inf, alpha = 0.
ALIASED, since earlier columns determine them: mu[one].
6 observations
log-likelihood -5.81, AIC 17.61, BIC 16.99

               estimate        se  lower  upper     z       p
mu[Intercept]      0.92      0.32   0.30   1.54  2.90  0.0038
mu[g[T.<b>&]]      -inf  boundary
mu[one]                   aliased
alpha                 0  boundary

The coefficients of mu are on the scale of log(mu).
95% Wald intervals, from z.
confint() gives profile intervals."""
