"""Curves, censoring and weights, against likelihoods written out with SciPy."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import symlik as sl
from symlik.fitting import read_request
from symlik.model.plan import EXACT
from symlik.model.structure import Basis
from symlik.model.sweep import Sweep


def assert_maximum(fit, loglik):
    """The fit has the value, the vanishing gradient and the curvature of loglik(params), by finite differences."""
    estimate, steps = fit.params, np.diag(fit.se * 1e-2)

    def at(shift):
        return loglik(estimate + shift)

    assert_allclose(fit.loglik, at(0), rtol=1e-9)
    assert_allclose([(8 * (at(h) - at(-h)) - at(2 * h) + at(-2 * h)) / 0.12 for h in steps], 0, atol=1e-5)
    bends = np.array([[at(h + k) - at(h - k) - at(k - h) + at(-h - k) for h in steps] for k in steps]) / 4
    wanted = steps @ np.linalg.inv(fit.cov()) @ steps
    assert_allclose(-bends, wanted, atol=1e-3 * abs(wanted).max())


@pytest.fixture(scope="module")
def doses():
    rng, n = np.random.default_rng(5), 400
    data = pd.DataFrame({"x": rng.uniform(0, 4, n), "drug": rng.choice(["aspirin", "codeine", "placebo"], n)})
    data["site"], data["w"] = rng.integers(1, 3, n), rng.integers(0, 4, n)
    f = (2 + 0.3 * data["site"]) * np.exp(-data["drug"].map({"aspirin": 1, "codeine": 0.5, "placebo": 0.2}) * data["x"])
    return data.assign(
        normal=f + rng.normal(0, 0.3, n),
        poisson=rng.poisson(np.exp(f)),
        bernoulli=rng.random(n) < special.expit(f),
        gamma=rng.gamma(6, f / 6),
        spread=rng.normal(1, f),
    )


DECAY = sl.Curve("a*exp(-k*x)", a=2, k=1)


@pytest.mark.parametrize("family", ["normal", "bernoulli", "poisson"])
def test_a_curves_gradient_and_hessian_are_those_of_the_textbook(doses, family):
    name, link = {"normal": ("mu", "identity"), "bernoulli": ("p", "logit"), "poisson": ("mu", "log")}[family]
    options = {name: DECAY, "links": {name: link}} | ({"sigma": 0.5} if family == "normal" else {})
    request = read_request(family, family, doses, options)
    reading, (a, k) = request.recipe.read(request.table, request.arrays), (1.7, 0.9)
    sweep = Sweep(reading.model, Basis.plain(2), reading.rows, reading.n)
    sums, x, y = sweep.sums(np.array([a, k]), EXACT), doses["x"].to_numpy(), doses[family].to_numpy(float)
    e = np.exp(-k * x)
    f, first, second = a * e, np.array([e, -a * x * e]), np.array([[0 * e, -x * e], [-x * e, a * x * x * e]])
    mu = {"normal": f, "bernoulli": special.expit(f), "poisson": np.exp(f)}[family]
    weight, scale = {"normal": (1, 0.25), "bernoulli": (mu * (1 - mu), 1), "poisson": (mu, 1)}[family]
    assert_allclose(sums[1:3], first @ (mu - y) / scale, rtol=1e-12)
    assert_allclose(sweep.curvature(sums), ((first * weight) @ first.T + second @ (mu - y)) / scale, rtol=1e-12)


def decay(p, data):
    a, k = (
        p[name] if name in p else p[[f"{name}[{level}]" for level in data[by]]].to_numpy()
        for name, by in [("a", "drug" if "a[codeine]" in p else "site"), ("k", "drug")]
    )
    return a * np.exp(-k * data["x"].to_numpy())


BY_DRUG = sl.Coef(1, by="drug", domain=sl.Positive)
CURVES = {
    "common": DECAY,
    "one by group": sl.Curve("a*exp(-k*x)", a=2, k=BY_DRUG),
    "both by one group": sl.Curve("a*exp(-k*x)", a=sl.Coef(2, by="drug"), k=BY_DRUG),
    "by two groups": sl.Curve("a*exp(-k*x)", a=sl.Coef(2, by="site"), k=BY_DRUG),
}
CURVED = {
    "normal": ("normal", "mu", "identity", lambda y, f, p: stats.norm.logpdf(y, f, p["sigma"])),
    "poisson": ("poisson", "mu", "log", lambda y, f, p: stats.poisson.logpmf(y, np.exp(f))),
    "gamma": ("gamma", "mu", "identity", lambda y, f, p: stats.gamma.logpdf(y, p["shape"], scale=f / p["shape"])),
    "spread": ("normal", "sigma", "log", lambda y, f, p: stats.norm.logpdf(y, p["mu"], np.exp(f))),
}


@pytest.mark.parametrize("curve", CURVES)
@pytest.mark.parametrize("response", CURVED)
def test_a_curve_for_any_parameter_with_coefficients_by_group(doses, response, curve):
    family, parameter, link, logpdf = CURVED[response]
    data = doses.assign(spread=1 + (doses["normal"] - decay({"a": 2, "k": 0.5}, doses)) * np.exp(doses["gamma"]))
    fit = sl.fit(family, response, data, links={parameter: link}, **{parameter: CURVES[curve]})
    assert_maximum(fit, lambda p: logpdf(data[response], decay(p, data), p).sum())
    new, inverse = data.iloc[[9, 2, 2]], np.exp if link == "log" else np.asarray
    assert_allclose(fit.predict(new, parameter), inverse(decay(fit.params, new)))


def test_curves_formulas_offsets_and_censoring_combine(doses):
    data = doses.assign(y=np.minimum(doses["normal"], 2), over=doses["normal"] > 2, level=doses.index % 6)
    fit = sl.fit("normal", "y", data, mu=CURVES["by two groups"], sigma="C(level)", offset="x / 50", censored="over")

    def loglik(p):
        effects = np.append(0, p.filter(like="level"))[data["level"]]
        law = stats.norm(decay(p, data) + data["x"] / 50, np.exp(p["sigma[Intercept]"] + effects))
        return np.where(data["over"], law.logsf(data["y"]), law.logpdf(data["y"])).sum()

    assert_maximum(fit, loglik)


def test_two_parameters_each_have_a_curve(doses):
    sigma = sl.Curve("s + t*x", s=-1, t=sl.Coef(0, by="site"))
    fit = sl.fit("normal", "normal", doses, mu=CURVES["one by group"], sigma=sigma, links={"sigma": "log"})

    def loglik(p):
        slopes = p[[f"t[{site}]" for site in doses["site"]]].to_numpy()
        return stats.norm.logpdf(doses["normal"], decay(p, doses), np.exp(p["s"] + slopes * doses["x"])).sum()

    assert_maximum(fit, loglik)


def test_a_coefficient_stays_inside_its_domain(doses):
    rising = doses.assign(y=np.where(doses["drug"] == "placebo", 1 + doses["x"] / 4, doses["normal"]))
    with pytest.warns(sl.BoundaryWarning, match="placebo"):
        fit = sl.fit("normal", "y", rising, mu=CURVES["both by one group"])
    assert fit.boundary == ("k[placebo]",)
    assert fit.params["k[placebo]"] == 0
    assert_allclose(fit.params["a[placebo]"], rising["y"][doses["drug"] == "placebo"].mean())


def test_a_hill_curve_at_dose_zero(rng):
    x = np.repeat([0, 0.3, 1, 3, 10], 6)
    y = 5 * x**2 / (1.5**2 + x**2) + rng.normal(0, 0.1, 30)
    fit = sl.fit("normal", y, {"x": x}, mu=sl.Curve("E * x**h / (S**h + x**h)", E=4, S=1, h=1))
    assert_maximum(fit, lambda p: stats.norm.logpdf(y, p.E * x**p.h / (p.S**p.h + x**p.h), p.sigma).sum())


@pytest.mark.parametrize(
    ("family", "options", "message"),
    [
        ("poisson", {"mu": DECAY}, "Say which scale"),
        ("normal", {"mu": sl.Curve("a*exp(-k*X)", a=2, k=1)}, "Did you mean 'x'"),
        ("normal", {"mu": sl.Curve("a*exp(-k*x)", a=2)}, "'k'.*start"),
        ("normal", {"mu": sl.Curve("a*exp(-k*drug)", a=2, k=1)}, "column 'drug'"),
        ("normal", {"mu": sl.Curve("a*exp(-k*x)", a=2, k=np.nan)}, "start of k"),
        ("normal", {"mu": sl.Curve("a*exp(-k*x)", a=2, k=sl.Coef(-1, domain=sl.Positive))}, "start of k"),
        ("normal", {"mu": sl.Curve("a*exp(-k*x)", a=2, k=sl.Coef(1, by="drugs"))}, "Did you mean 'drug'"),
        ("normal", {"mu": sl.Curve("a*exp(-k*x)", a=2, k=sl.Coef(1, by=["drug", "site"]))}, "one column"),
        ("normal", {"mu": sl.Curve("sigma*x", sigma=2)}, "Rename"),
        ("normal", {"mu": sl.Curve("a*exp(-k*far)", a=2, k=1)}, "'far', but row 3 has inf"),
    ],
)
def test_a_bad_curve_is_refused(doses, family, options, message):
    with pytest.raises(sl.DataError, match=message):
        sl.fit(family, "poisson", doses.assign(far=doses["x"].mask(doses.index == 3, np.inf)), **options)


def test_a_curve_refuses_an_unseen_group(doses):
    with pytest.raises(sl.DataError, match="'tea' in row 0"):
        sl.fit("normal", "normal", doses, mu=CURVES["one by group"]).predict({"x": [1], "drug": ["tea"]})


# Each family's law from its first predictor and its other parameters, and a value of those.
LAWS = {
    "weibull": (lambda eta, shape: stats.weibull_min(shape, scale=np.exp(eta)), [1.5]),
    "lognormal": (lambda eta, sigma: stats.lognorm(sigma, scale=np.exp(eta)), [0.7]),
    "gamma": (lambda eta, shape: stats.gamma(shape, scale=np.exp(eta) / shape), [2.5]),
    "student_t": (lambda eta, sigma, nu: stats.t(nu, eta, sigma), [1.5, 3]),
    "poisson": (lambda eta: stats.poisson(np.exp(eta)), []),
    "negative_binomial": (lambda eta, alpha: stats.nbinom(1 / alpha, 1 / (1 + alpha * np.exp(eta))), [0.4]),
}


def incomplete(family, n=500):
    """Exact, right-, left- and interval-censored rows, a third of them with late entry."""
    rng, (law, others) = np.random.default_rng(11), LAWS[family]
    x = rng.normal(size=n)
    value, kind = law(1.5 + 0.4 * x, *others).rvs(random_state=rng).astype(float), rng.integers(0, 4, n)
    whole = np.ceil(value)
    y = np.choose(kind, [value, np.where(value > 4, 4, value), np.where(value <= 3, -np.inf, value), whole - 1])
    upper = np.choose(kind, [value, np.where(value > 4, np.inf, value), np.where(value <= 3, 3, value), whole + 1])
    entry = np.where(rng.random(n) < 1 / 3, 1.0, -np.inf)
    data = pd.DataFrame({"x": x, "y": y, "upper": upper, "entry": entry, "w": rng.integers(0, 3, n)})
    return data[value > entry]


@pytest.mark.parametrize("family", LAWS)
def test_every_kind_of_incomplete_row_in_one_fit(family):
    data = incomplete(family)
    fit = sl.fit(family, "y ~ x", data, upper="upper", entry="entry")
    x, y, upper, entry = (data[name].to_numpy() for name in ("x", "y", "upper", "entry"))

    def loglik(p):
        law = LAWS[family][0](p.iloc[0] + p.iloc[1] * x, *p.iloc[2:])
        density = (law.pmf if hasattr(law.dist, "pmf") else law.pdf)(np.where(y == upper, y, 1))
        return np.log(np.where(y == upper, density, law.sf(np.maximum(y, entry)) - law.sf(upper)) / law.sf(entry)).sum()

    assert_maximum(fit, loglik)
    assert f"{(y == upper).sum()} exact, {(upper == np.inf).sum()} right-censored" in str(fit)
    untruncated = LAWS[family][0](fit.params.iloc[0], *fit.params.iloc[2:])
    assert_allclose(fit.predict({"x": [0]}), untruncated.mean(), rtol=1e-8)


def test_the_ways_to_say_that_a_row_is_censored_agree():
    data = incomplete("weibull").query("y > 0 and (upper == y or upper > 1e9)")
    data = data.assign(running=data["upper"] > 1e9, status=np.where(data["upper"] > 1e9, "running", "failed"))
    expected = sl.fit("weibull", "y ~ x", data, upper="upper").params
    for options in (
        {"censored": "running"},
        {"censored": data["running"].astype(int).tolist()},
        {"event": "~running"},
        {"event": "status == 'failed'"},
        {"censored": "running", "entry": 0},
    ):
        assert_allclose(sl.fit("weibull", "y ~ x", data, **options).params, expected, rtol=1e-12)


def test_the_supports_end_is_an_open_end():
    data = incomplete("weibull")
    fits = [sl.fit("weibull", "y ~ x", each, upper="upper", entry="entry") for each in (data, data.replace(-np.inf, 0))]
    assert_allclose(fits[0].params, fits[1].params, rtol=1e-12)


def test_a_row_that_says_nothing_changes_nothing():
    fit = sl.fit("exponential", [1.0, 2.0, 5.0, 0.0], censored=[0, 0, 1, 1])
    assert_allclose(fit.params["rate"], 2 / 8)


def test_late_entry_at_zero_truncates_a_count():
    y = [1, 1, 2, 4, 1, 3]
    assert_allclose(sl.fit("poisson", y, entry=0).loglik, sl.fit("zero_truncated_poisson", y).loglik)


@pytest.mark.parametrize(
    ("family", "options", "message"),
    [
        ("weibull", {"censored": [0, 2, 1]}, "row 1 has 2"),
        ("weibull", {"censored": ["no", "no", "yes"]}, "censored"),
        ("weibull", {"censored": [0, 0, 1], "event": [1, 1, 0]}, "either"),
        ("weibull", {"upper": [1, 1.5, 3]}, "upper, but row 1 has 1.5"),
        ("weibull", {"upper": [1, np.nan, 3]}, "infinity"),
        ("weibull", {"entry": [0, 0, 4]}, "entry, but row 2 has 4"),
        ("poisson", {"entry": 1}, "entry, but row 0"),
        ("poisson", {"upper": [1, 2.5, 3]}, "whole number"),
        ("binomial", {"n": 3, "censored": [0, 0, 1]}, "row 2 has 3"),
    ],
)
def test_impossible_bounds_are_refused(family, options, message):
    with pytest.raises(sl.DataError, match=message):
        sl.fit(family, [1, 2, 3], **options)


@pytest.mark.parametrize("model", ["censored", "curve", "factor", "sample"])
def test_frequency_weights_are_repeated_rows(doses, model):
    data, family, response, options = {
        "censored": (incomplete("weibull"), "weibull", "y ~ x", {"upper": "upper", "entry": "entry"}),
        "curve": (doses, "normal", "normal", {"mu": CURVES["one by group"]}),
        "factor": (doses, "negative_binomial", "poisson ~ drug + C(site)", {"offset": "-x / 9"}),
        "sample": (doses, "gamma", "gamma", {}),
    }[model]
    data = data.assign(cluster=np.arange(len(data)) % 17)
    fit = sl.fit(family, response, data, freq_weights="w", **options)
    repeated = sl.fit(family, response, data.loc[data.index.repeat(data["w"])], **options)
    for name in ("params", "se", "loglik", "aic", "bic", "nobs"):
        assert_allclose(getattr(fit, name), getattr(repeated, name), rtol=1e-8)
    for arguments in [("expected",), ("robust",), ("robust", "cluster")]:
        assert_allclose(fit.cov(*arguments), repeated.cov(*arguments), rtol=1e-7, atol=1e-14)
    assert_allclose(fit.confint(), repeated.confint(), rtol=1e-6)


def test_weights_need_not_be_whole(doses):
    whole, tenths = (sl.fit("normal", "normal ~ x", doses, freq_weights=w) for w in ("w", "w / 10"))
    assert_allclose(tenths.params, whole.params, rtol=1e-9)
    assert_allclose(tenths.se, whole.se * np.sqrt(10), rtol=1e-9)
