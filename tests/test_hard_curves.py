"""Curves on simulated data, from starts that are rough, far off or impossible."""

import numpy as np
import pytest

import symlik as sl
from symlik.solve.search import Search

pytestmark = pytest.mark.filterwarnings("ignore::symlik.errors.BoundaryWarning")

# The text, the column, the truth, and the coefficients that carry the response's units. Each curve stays below 1.
CURVES = {
    "hill": (
        "b + (t - b)*x**h/(e**h + x**h)",
        np.r_[0, np.logspace(-9, -4, 39)],
        {"b": 0.1, "t": 0.9, "h": 1.6, "e": 2e-7},
        "bt",
    ),
    "saturation": ("V*x/(K + x)", np.linspace(100, 6000, 25), {"V": 0.8, "K": 900}, "V"),
    "growth": ("K/(1 + exp(-r*(x - m)))", np.arange(1900.0, 2000, 2), {"K": 0.9, "r": 0.08, "m": 1945}, "K"),
    "two decays": (
        "a*exp(-k*x) + b*exp(-l*x)",
        300 * np.linspace(0, 1, 60) ** 2,
        {"a": 0.5, "k": 0.1, "b": 0.4, "l": 0.006},
        "ab",
    ),
    "peak": (
        "c + a*exp(-(x - m)**2/(2*s**2))",
        np.linspace(400, 700, 80),
        {"c": 0.1, "a": 0.6, "m": 610, "s": 14},
        "ac",
    ),
}
NOISES = {
    "normal": (1e5, lambda rng, mean: rng.normal(mean, 2e3)),
    "poisson": (500, lambda rng, mean: rng.poisson(mean)),
    "binomial": (1, lambda rng, mean: rng.binomial(200, mean)),
    "gamma": (1e-3, lambda rng, mean: rng.gamma(100, mean / 100)),
}


def value(text, x, coefficients):
    return eval(text, {"exp": np.exp, "x": x} | coefficients)


def fit_curve(family, text, x, y, start):
    first, known = ("p", {"n": 200}) if family == "binomial" else ("mu", {})
    curve = {first: sl.Curve(text, **start)}
    return sl.fit(family, "y", {"x": x, "y": y}, links={first: "identity"}, **curve, **known)


@pytest.fixture
def passes(monkeypatch):
    """The passes that each search has taken."""
    counts, run = [], Search.run
    monkeypatch.setattr(Search, "run", lambda *args: (counts.append(run(*args).state["passes"]), args[0])[1])
    return counts


@pytest.mark.parametrize("family", NOISES)
@pytest.mark.parametrize("name", CURVES)
def test_rough_starts_reach_the_fit_from_the_truth(name, family):
    (text, x, truth, sized), (size, noise), rng = CURVES[name], NOISES[family], np.random.default_rng(1)
    truth = {key: each * (size if key in sized else 1) for key, each in truth.items()}
    y = noise(rng, value(text, x, truth))
    best = fit_curve(family, text, x, y, truth)
    assert (abs(best.params[list(truth)] - list(truth.values())) < 5 * best.se[list(truth)]).all()
    rough = [{key: each * 10 ** rng.normal(0, 0.5) for key, each in truth.items()} for _ in range(3)]
    for start in [dict.fromkeys(truth, 1.0), *rough]:
        assert fit_curve(family, text, x, y, start).loglik == pytest.approx(best.loglik, abs=1e-6), start


def test_a_narrow_curved_valley_is_followed_to_eight_digits(passes):
    """The amplitude has to pass through dozens of powers of ten on the way."""
    text, x, truth = "a*exp(b/(x + c))", np.arange(50.0, 130, 5), {"a": 0.004, "b": 6500, "c": 350}
    y = np.random.default_rng(2).normal(value(text, x, truth), 3)
    far = fit_curve("normal", text, x, y, {"a": 3, "b": 300_000, "c": 20_000})
    assert passes[0] < 300
    np.testing.assert_allclose(far.params, fit_curve("normal", text, x, y, truth).params, rtol=1e-8)


@pytest.mark.parametrize("ripple", [0, 0.01])
def test_an_easy_curve_takes_one_short_search(passes, ripple):
    text, x, truth, _ = CURVES["saturation"]
    y = np.random.default_rng(3).normal(value(text, x, truth) + ripple * np.sin(x / 500), 0.003)
    fit_curve("normal", text, x, y, {"V": 1, "K": 500})
    assert len(passes) == 1
    assert passes[0] <= 10


def test_terms_keep_the_places_that_their_starts_give_them():
    text, x, truth, _ = CURVES["two decays"]
    y = np.random.default_rng(4).normal(value(text, x, truth), 0.01)
    for fast, slow in ("kl", "lk"):
        fit = fit_curve("normal", text, x, y, {"a": 1, "b": 1, fast: 0.3, slow: 0.001})
        assert fit.params[fast] > 5 * fit.params[slow]


def test_a_group_is_not_left_behind():
    text, x, truth, _ = CURVES["peak"]
    centres, rng = {"a": 500, "b": 520, "c": 640}, np.random.default_rng(5)
    y = np.concatenate([rng.normal(value(text, x, truth | {"m": m}), 0.02) for m in centres.values()])
    data = {"x": np.tile(x, 3), "y": y, "g": np.repeat(list(centres), len(x))}
    fit = sl.fit("normal", "y", data, mu=sl.Curve(text, c=0, a=1, m=sl.Coef(510, by="g"), s=10))
    np.testing.assert_allclose(fit.params[["m[a]", "m[b]", "m[c]"]], list(centres.values()), atol=2)


def test_saturation_that_the_data_do_not_show_is_a_limit():
    x = np.linspace(1, 10, 20)
    y = np.random.default_rng(6).normal(2 * x + 0.03 * x**2, 0.2)
    fit = fit_curve("normal", "V*x/(K + x)", x, y, {"V": 10, "K": sl.Coef(1, domain=sl.Positive)})
    assert fit.params[list(fit.boundary)].to_dict() == {"V": np.inf, "K": np.inf}
    assert fit.loglik == pytest.approx(sl.fit("normal", y, mu=x[:, None]).loglik, abs=1e-6)


def test_a_redundant_coefficient_is_named():
    x = np.linspace(1, 10, 20)
    y = np.random.default_rng(7).normal(np.exp(0.2 * x), 0.1)
    with pytest.raises(sl.FitError, match="cannot identify a, b:"):
        fit_curve("normal", "a*exp(b + c*x)", x, y, {"a": 1, "b": 1, "c": 0.1})


def test_data_without_noise_do_not_fall_back_on_a_misfit():
    text, x, truth, _ = CURVES["peak"]
    with pytest.raises(sl.FitError, match=r"unbounded.*pass exactly.*sigma"):
        fit_curve("normal", text, x, value(text, x, truth), {"c": 0, "a": 1, "m": 450, "s": 10})
