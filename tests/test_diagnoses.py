"""Each way in which a likelihood can lack an ordinary maximum gets its outcome, and sound fits get none of them."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import symlik as sl

INF = np.inf


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def frame(rng):
    x, n = rng.normal(size=240), 240
    return pd.DataFrame({
        "x": x, "g": np.tile(list("abcd"), 60), "year": rng.integers(2015, 2021, n) * 1.0,
        "won": (rng.random(n) < special.expit(x)) * 1, "count": rng.poisson(np.exp(0.5 + 0.3 * x)),
        "hours": rng.weibull(1.5, n) * np.exp(0.3 * x), "running": rng.random(n) < 0.3, "z": rng.normal(x),
    })  # fmt: skip


def at_limit(limits, *arguments, **options):
    """A fit that names just these limits, in one warning, and has no standard errors for them."""
    with pytest.warns(sl.BoundaryWarning) as caught:
        fit = sl.fit(*arguments, **options)
    assert len(caught) == 1
    assert fit.params[list(fit.boundary)].to_dict() == pytest.approx(limits)
    assert fit.se[list(fit.boundary)].isna().all()
    return fit


def sound(*arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        fit = sl.fit(*arguments, **options)
    assert fit.boundary == fit.aliased == ()
    return fit


def assert_agrees(fit, simpler):
    names = simpler.params.index
    assert fit.loglik == pytest.approx(simpler.loglik, abs=1e-6)
    np.testing.assert_allclose(fit.params[names], simpler.params, rtol=1e-5, atol=1e-7)
    np.testing.assert_allclose(fit.se[names], simpler.se, rtol=1e-4)


@pytest.mark.parametrize(
    ("family", "y", "links", "limits"),
    [
        ("bernoulli", [1, 1], {}, {"p": 1}),
        ("bernoulli", [1, 1], {"p": "log"}, {"p": 1}),
        ("bernoulli", [1, 1], {"p": "identity"}, {"p": 1}),
        ("poisson", [0] * 3000, {}, {"mu": 0}),
        ("poisson", [0, 0], {"mu": "sqrt"}, {"mu": 0}),
        ("zero_truncated_poisson", [1, 1, 1], {}, {"mu": 0}),
    ],
)
def test_a_sample_at_the_end_of_its_domain(family, y, links, limits):
    assert at_limit(limits, family, y, links=links).loglik == pytest.approx(0, abs=1e-7)


@pytest.mark.parametrize("model", ["y ~ 1", "y ~ x + g", "y ~ x + many"])
@pytest.mark.parametrize(
    ("family", "limits", "simpler"),
    [
        ("negative_binomial", {"alpha": 0}, "poisson"),
        ("zero_inflated_poisson", {"pi": 0}, "poisson"),
        ("zero_inflated_negative_binomial", {"alpha": 0, "pi": 0}, "poisson"),
        ("student_t", {"nu": INF}, "normal"),
    ],
)
def test_a_limit_has_the_estimates_of_the_simpler_family(frame, rng, model, family, limits, simpler):
    data = frame.assign(y=rng.binomial(3, 0.6, 240) if simpler == "poisson" else rng.random(240))
    data["many"] = pd.Categorical(np.arange(240) // 12)
    assert_agrees(at_limit(limits, family, model, data), sl.fit(simpler, model, data))


def test_two_parameters_that_run_off_together(frame, rng):
    data = frame.assign(y=rng.gamma(2, np.exp(0.3 * frame.x)))
    fit = at_limit({"scale[Intercept]": INF, "shape": INF}, "lomax", "y ~ x", data)
    simpler = sl.fit("exponential", "y ~ x", data)
    assert fit.loglik == pytest.approx(simpler.loglik, abs=1e-6)
    assert fit.params["scale[x]"] == pytest.approx(-simpler.params["rate[x]"], rel=1e-5)
    assert fit.se["scale[x]"] == pytest.approx(simpler.se["rate[x]"], rel=1e-4)


def test_a_curved_ridge_is_followed_to_its_limit(rng):
    y = -rng.lognormal(0, 0.6, 200)  # more skewed than any Weibull, so the best is their limit, a reflected Gumbel
    fit = at_limit({"scale": INF, "shape": INF, "loc": -INF}, sl.shifted("weibull"), y)
    assert fit.loglik == pytest.approx(sl.fit("gumbel", -y).loglik, abs=2e-3)


def test_every_partner_in_a_limit_is_named(rng):
    """Johnson's SU becomes a shifted lognormal as sigma and skew run off together, and skew has no unit to go by."""
    named = 0
    for _ in range(8):
        y = rng.lognormal(0, 0.5, 80)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", sl.BoundaryWarning)
            fit = sl.fit("johnson_su", y)
        assert fit.boundary in ((), ("sigma", "skew"))
        assert (fit.se.dropna() < 1e3).all()
        named += bool(fit.boundary)
    assert named >= 3


def test_a_skew_normal_whose_maximum_is_at_infinity(rng):
    y = rng.exponential(size=25)
    fit = at_limit({"alpha": INF}, "skew_normal", y)
    sigma = np.sqrt(np.mean((y - y.min()) ** 2))
    np.testing.assert_allclose(fit.params[["mu", "sigma"]], [y.min(), sigma], rtol=1e-5)
    assert fit.loglik == pytest.approx(stats.halfnorm.logpdf(y, y.min(), sigma).sum(), abs=1e-5)
    assert np.isnan(fit.se["mu"])  # it is now the end of the support, where curvature says nothing
    assert fit.se["sigma"] == pytest.approx(sigma / np.sqrt(2 * len(y)), rel=1e-3)


@pytest.mark.parametrize(
    ("family", "response", "first", "side", "options"),
    [
        ("bernoulli", "won", "p", INF, {}),
        ("bernoulli", "won", "p", INF, {"links": {"p": "probit"}}),
        ("poisson", "count", "mu", -INF, {}),
        ("weibull", "hours", "scale", INF, {"censored": "running"}),
        ("lognormal", "hours", "mu", INF, {"censored": "running"}),
    ],
)
def test_a_level_without_variety_is_a_limit_and_the_rest_ignore_it(frame, family, response, first, side, options):
    frame.loc[frame.g == "c", ["won", "count", "running"]] = 1, 0, True
    fit = at_limit({f"{first}[g[T.c]]": side}, family, f"{response} ~ x + g", frame, **options)
    assert_agrees(fit, sl.fit(family, f"{response} ~ x + g", frame[frame.g != "c"], **options))


def test_a_reference_level_without_events_takes_the_contrasts_with_it(frame):
    frame.loc[frame.g == "a", "count"] = 0
    limits = {"mu[Intercept]": -INF} | {f"mu[g[T.{level}]]": INF for level in "bcd"}
    fit, rest = (
        at_limit(limits, "poisson", "count ~ x + g", frame),
        sl.fit("poisson", "count ~ x + g", frame[frame.g != "a"]),
    )
    assert (fit.params["mu[x]"], fit.se["mu[x]"]) == pytest.approx((rest.params["mu[x]"], rest.se["mu[x]"]), rel=1e-5)


def test_large_sorted_data_with_rare_levels(rng):
    """The first, thinned samples lack most levels, and have no events in many that do have some."""
    level = np.sort(np.minimum(rng.zipf(1.6, 60_000), 150))
    data = pd.DataFrame({"g": pd.Categorical(level), "x": rng.normal(size=len(level))})
    data["y"] = rng.poisson(np.exp(0.3 * data.x - 2.5))
    empty = data.groupby("g", observed=True).y.transform("sum") == 0
    assert empty.any()
    fit = at_limit({f"mu[g[T.{name}]]": -INF for name in data.g[empty].unique()}, "poisson", "y ~ x + g", data)
    assert_agrees(fit, sound("poisson", "y ~ x + g", data[~empty]))


def test_a_column_that_the_thinned_samples_never_see(rng):
    data = pd.DataFrame({"y": rng.normal(size=50_000), "rare": (np.arange(50_000) % 20_000 == 777) * 1.0})
    means = data.groupby("rare").y.mean()
    np.testing.assert_allclose(sound("normal", "y ~ rare", data).params[:2], [means[0], means[1] - means[0]], rtol=1e-7)


@pytest.mark.parametrize(
    ("model", "names"), [("y ~ x", r"p\[x\]"), ("y ~ x + year", r"p\[x\], p\[year\]"), ("ones ~ x", r"p\[x\]")]
)
def test_complete_separation(frame, model, names):
    with pytest.raises(sl.FitError, match=f"Complete separation.*{names}"):
        sl.fit("bernoulli", model, frame.assign(y=(frame.x > 0.2) * 1, ones=1))


def test_separation_that_leaves_a_sign_open(frame):
    frame.loc[frame.g == "c", "count"] = 0
    with pytest.raises(sl.FitError, match=r"Separation.*mu\[x:g\[T.c\]\]"):
        sl.fit("poisson", "count ~ x * g", frame)


def test_no_events_at_all(frame):
    with pytest.raises(sl.FitError, match=r"censored.*scale, shape"):
        sl.fit("weibull", "hours", frame.assign(running=True), censored="running")


def test_a_parameter_without_effect_at_the_limit():
    with pytest.raises(sl.FitError, match="cannot identify alpha"):
        sl.fit("negative_binomial", [0] * 9)


def test_a_tiny_interior_estimate_beside_a_limit_is_no_false_alarm(rng):
    y = rng.poisson(3, (300, 400))[280]  # a hair more zeros than the Poisson expects
    fit = at_limit({"alpha": 0}, "zero_inflated_negative_binomial", y)
    assert fit.params["pi"] == pytest.approx(sl.fit("zero_inflated_poisson", y).params["pi"], rel=1e-3)


def test_steep_and_saturated_fits_are_no_false_alarm(frame):
    x = np.r_[np.linspace(-5, 5, 50), 0.1, 0.1001]  # one pair of rows overlaps, and barely
    assert 1e3 < sound("bernoulli", "y ~ x", {"x": x, "y": np.r_[x[:50] > 0, 1, 0] * 1}).params["p[x]"] < 1e4
    table = {"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "y": [1, 10**6, 3, 1]}
    np.testing.assert_allclose(sound("poisson", "y ~ a * b", table).predict(), table["y"], rtol=1e-8)
    wild = frame.index == frame["count"].idxmin()
    fit = sound("poisson", "count ~ x", frame.assign(x=np.where(wild, -1e9, frame.x)))
    assert_agrees(fit, sl.fit("poisson", "count ~ x", frame[~wild]))


def test_slight_overdispersion_is_no_false_alarm(rng):
    fit = sound("negative_binomial", rng.poisson(1e7 * rng.gamma(1e6, 1e-6, 500)))
    assert fit.params["alpha"] == pytest.approx(1e-6, rel=0.25)


@pytest.mark.parametrize(
    ("extra", "aliased"), [("I(2 * x + 1)", "mu[I(2 * x + 1)]"), ("three", "mu[three]"), ("late", "mu[late]")]
)
def test_a_column_that_earlier_ones_determine(frame, extra, aliased):
    fit = sl.fit("poisson", f"count ~ x + g + {extra}", frame.assign(three=3.0, late=(frame.g > "b") * 1.0))
    assert fit.aliased == (aliased,)
    assert np.isnan(fit.params[aliased])
    assert_agrees(fit, sl.fit("poisson", "count ~ x + g", frame))


def test_uncentred_and_nearly_collinear_columns_keep_their_accuracy(frame, rng):
    raw = sound("poisson", "count ~ year + I(year**2) + I(year**3)", frame)
    centred = sound("poisson", "count ~ year + I(year**2) + I(year**3)", frame.assign(year=frame.year - 2017))
    assert (raw.loglik, raw.params.iloc[3], raw.se.iloc[3]) == pytest.approx(
        (centred.loglik, centred.params.iloc[3], centred.se.iloc[3]), rel=1e-6
    )
    frame["twin"] = frame.x + 1e-8 * rng.normal(size=240)
    close, apart = sound("normal", "z ~ x + twin", frame), sound("normal", "z ~ x + I(twin - x)", frame)
    assert (close.params.iloc[2], close.se.iloc[2]) == pytest.approx((apart.params.iloc[2], apart.se.iloc[2]), rel=1e-6)


@pytest.mark.parametrize("family", ["normal", "gamma", "weibull", "student_t", "gev", "beta", "gompertz"])
@pytest.mark.parametrize(("rows", "cause"), [(1, "only one row"), (7, "constant, at 0.3")])
def test_constant_data_and_a_single_row(family, rows, cause):
    with pytest.raises(sl.FitError, match=f"unbounded.*{cause}"):
        sl.fit(family, [0.3] * rows)


def test_a_single_row_is_enough_for_one_parameter():
    assert sound("poisson", [3]).params["mu"] == pytest.approx(3)


def test_a_model_without_coefficients_has_its_likelihood():
    fit = sound("normal", [1.0, 2, 3], mu=0, sigma=2)
    assert fit.params.empty
    assert fit.loglik == pytest.approx(stats.norm.logpdf([1, 2, 3], 0, 2).sum())


def test_more_coefficients_than_rows(rng):
    design, y = rng.normal(size=(4, 6)), [1, 2, 3, 4]
    with pytest.raises(sl.FitError, match=r"7 coefficients for only 4 rows.*sigma"):
        sl.fit("normal", y, mu=design)
    saturated = sl.fit("poisson", y, mu=design)
    assert saturated.aliased == ("mu[4]", "mu[5]")
    assert saturated.loglik == pytest.approx(stats.poisson.logpmf(y, y).sum())


def test_an_unbounded_likelihood_names_what_runs_off(frame):
    with pytest.raises(sl.FitError, match=r"unbounded.*in sigma\."):
        sl.fit("normal", "y ~ x", frame.assign(y=1 + 0.3 * frame.x))
    with pytest.raises(sl.FitError, match=r"unbounded.*in sigma\[g\[T.c\]\]\."):
        sl.fit("normal", "y ~ g", frame.assign(y=np.where(frame.g == "c", 2, frame.z)), sigma="g")
    with pytest.raises(sl.FitError, match=r"unbounded.*sigma"):
        sl.fit("student_t", [1.0] * 8 + [2, 3])
    sound("normal", "y ~ x", frame.assign(y=1 + 0.3 * frame.x + 1e-10 * frame.z**2))


def test_a_support_that_closes_on_a_response(rng):
    with pytest.raises(sl.FitError, match=r"no interior maximum.*set by loc"):
        sl.fit(sl.shifted("weibull"), 10 + rng.weibull(0.6, 100))
    assert sound(sl.shifted("weibull"), 10 + rng.weibull(2.5, 1000)).params["loc"] == pytest.approx(10, abs=0.1)


@pytest.mark.parametrize("n", [200, 20_000])
def test_a_log_binomial_maximum_with_certain_rows(rng, n):
    x = rng.random(n)
    y = rng.random(n) < np.exp(1.9 * x - 1.5)

    def nll(slope):  # with p = 1 in the row of greatest x
        return -stats.bernoulli.logpmf(y, np.exp(slope * (x - x.max()))).sum()

    best = optimize.minimize_scalar(nll, bounds=(0.1, 5), options={"xatol": 1e-10})
    limits = {"p[Intercept]": -best.x * x.max(), "p[x]": best.x}
    fit = at_limit(limits, "bernoulli", "y ~ x", {"x": x, "y": y * 1}, links={"p": "log"})
    assert fit.loglik == pytest.approx(-best.fun, abs=1e-7)


def test_the_levels_beside_a_pinned_one_keep_their_standard_errors(frame):
    frame.loc[frame.g == "a", "count"] = 0
    with pytest.warns(sl.BoundaryWarning, match="Intercept"):
        fit = sl.fit("poisson", "count ~ g", frame, links={"mu": "identity"})
    means = frame.groupby("g")["count"].mean()
    np.testing.assert_allclose(fit.params, means, atol=1e-7)
    np.testing.assert_allclose(fit.se[1:], np.sqrt(means[1:] / 60), rtol=1e-5)


@pytest.mark.filterwarnings("ignore::symlik.errors.BoundaryWarning")
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("family", "second"), [("negative_binomial", "alpha"), ("zero_inflated_poisson", "pi")])
def test_a_level_runs_off_to_the_right_side_though_some_of_its_rows_pull_back(family, second, seed):
    rng = np.random.default_rng(seed)
    y = np.r_[rng.negative_binomial(1, 0.25, 200), rng.binomial(3, 0.45, 200)]
    fit = sl.fit(family, "y ~ g", {"y": y, "g": np.repeat(["wide", "x"], 200)}, **{second: "g"})
    assert fit.boundary == (f"{second}[g[T.x]]",) and fit.params.iloc[-1] == -INF
    assert fit.loglik == pytest.approx(sl.fit(family, y[:200]).loglik + sl.fit("poisson", y[200:]).loglik)


def test_a_limit_is_where_the_link_stops():
    with pytest.warns(sl.BoundaryWarning):
        assert sl.fit("normal", [-1.0, -3, 0.5], links={"mu": "log"}).params["mu"] == 0


@pytest.mark.parametrize(
    ("family", "y", "options", "name"),
    [("beta_binomial", [0, 1, 1, 0, 1], {"n": 1}, "phi"), ("von_mises", [0, np.pi / 2, np.pi, -np.pi / 2], {}, "mu")],
)
def test_a_parameter_without_effect_gets_no_estimate(family, y, options, name):
    with pytest.raises(sl.FitError, match=f"cannot identify {name}:"):
        sl.fit(family, y, **options)


@pytest.mark.parametrize(("unit", "word"), [(1e-200, "small"), (1e-160, "small"), (1e200, "large")])
def test_a_column_whose_squares_leave_float64_is_named(frame, unit, word):
    with pytest.raises(sl.DataError, match=rf"mu\[x\] is too {word}"):
        sl.fit("poisson", "count ~ year + x", frame.assign(x=frame["x"] * unit))


def test_an_exposure_without_its_logarithm_gets_a_hint(frame):
    with pytest.raises(sl.FitError, match="give its logarithm"):
        sl.fit("poisson", "count ~ x", frame, offset=np.linspace(1, 9000, 240))


def test_a_level_ridge_is_not_taken_for_a_limit():
    with pytest.raises(sl.FitError):  # every point of a half circle over two Cauchy values is a maximum
        sl.fit("cauchy", [0.0, 1.0])


def _hardly_overdispersed(seed):
    rng = np.random.default_rng(seed)
    return {"x": rng.normal(size=70), "z": rng.normal(size=70), "y": rng.negative_binomial(8, 8 / 9, 70)}


def test_a_step_that_picks_out_a_few_rows_gives_way_to_an_interior_maximum():
    data = _hardly_overdispersed(26)
    fit = sl.fit("negative_binomial", "y", data, alpha="x + z")
    assert np.isfinite(fit.se).all() and fit.loglik > stats.poisson.logpmf(data["y"], data["y"].mean()).sum()


def test_a_step_with_no_interior_maximum_beside_it_is_called_separation():
    with pytest.raises(sl.FitError, match="alpha becomes a step"):
        sl.fit("negative_binomial", "y", _hardly_overdispersed(13), alpha="x + z")
