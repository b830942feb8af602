"""The ranking of families and the likelihood-ratio test."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import symlik as sl
from symlik import comparing

pytestmark = pytest.mark.filterwarnings("ignore:The likelihood is greatest:symlik.BoundaryWarning")


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(1), 200
    table = pd.DataFrame({"x": rng.normal(size=n), "z": rng.normal(size=n), "g": rng.choice(["u", "v"], n)})
    mean = np.exp(1 + 0.3 * table.x)
    return table.assign(
        y=rng.negative_binomial(8, 8 / (8 + mean)), flat=rng.binomial(5, 0.5, n), t=rng.gamma(1.2, mean)
    )


def test_the_ranking_has_each_fit_s_figures(data):
    table = sl.compare("t ~ x", ["normal", "gamma", "weibull"], data=data)
    assert isinstance(table, pd.DataFrame) and table.aic.is_monotonic_increasing and table.index[-1] == "normal"
    for name, row in table.iterrows():
        fit = sl.fit(name, "t ~ x", data)
        assert (row.loglik, row.aic, row.bic) == (fit.loglik, fit.aic, fit.bic)
        assert pickle.loads(pickle.dumps(table)).fits[name].params.equals(fit.params)
    np.testing.assert_allclose(table.weight, np.exp(-table.delta_aic / 2) / np.exp(-table.delta_aic / 2).sum())


def test_failures_and_boundaries_are_shown_with_their_reason(data):
    table = sl.compare(data.x, ["gamma", "normal"])
    assert list(table.index) == ["normal", "gamma"] and list(table.fits) == ["normal"]
    assert "gamma, failed: Expected numbers in (0, inf)" in repr(table)
    table = sl.compare(data.flat, ["poisson", "negative_binomial", "binomial"], n=5)
    assert table.status.to_dict()["negative_binomial"] == "boundary: alpha = 0" and table.index[0] == "binomial"


@pytest.mark.parametrize(
    ("y", "options", "present", "absent"),
    [
        (
            [0, 2, 5, 1],
            {},
            {"poisson", "hurdle_poisson"},
            {"normal", "binomial", "bernoulli", "zero_truncated_poisson"},
        ),
        ([98.0, 105.0, 91.0], {}, {"poisson", "zero_truncated_poisson"}, {"gamma"}),
        ([0, 2, 5, 1], {"n": 6}, {"binomial", "beta_binomial"}, {"poisson"}),
        (["no", "yes", "no"], {}, {"bernoulli"}, {"normal"}),
        ([135, 260, 3710, 800], {}, {"lognormal"}, {"poisson"}),
        ([5, 300, 41, 90], {"censored": [0, 1, 0, 0]}, {"weibull"}, {"poisson"}),
        ([0.2, 0.5, 0.9], {}, {"beta", "gamma", "normal"}, {"von_mises", "poisson"}),
        ([0.0, 0.5, 2.9], {}, {"exponential", "normal"}, {"gamma", "beta", "von_mises"}),
        ([-3.0, 0.5, 2.9], {}, {"von_mises", "normal"}, {"gamma"}),
        ([-4.0, 0.5, 2.9], {}, {"normal"}, {"von_mises"}),
        ([1.5, 2.5, 4.0], {"shape": 2}, {"gamma", "weibull"}, {"normal"}),
    ],
)
def test_the_families_that_suit_the_data(y, options, present, absent):
    chosen = comparing._suitable(y, None, options, None).keys()
    assert present <= chosen and not absent & chosen


def test_whole_numbers_may_be_called_continuous():
    assert "gamma" in comparing._suitable([1, 2, 5], None, {}, "continuous")
    assert set(sl.compare([1, 2, 5, 0], n=6).index) == {"binomial", "beta_binomial"}


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (([1, 2], ["poisson", "normal"]), {}, "do not compare"),
        (([1.0, np.nan],), {}, "row 1"),
        (([],), {}, "no rows"),
        (([1, 2], ["poison"]), {}, "Did you mean 'poisson'"),
        (([1, 2],), {"censord": [0, 1]}, "Did you mean 'censored'"),
        (("y", pd.DataFrame({"y": [1]})), {}, "data="),
        (([1.5, 2], "discrete"), {}, "No discrete family"),
    ],
)
def test_bad_comparisons_are_refused(arguments, options, message):
    with pytest.raises(sl.DataError, match=message):
        sl.compare(*arguments, **options)


@pytest.mark.parametrize(
    ("smaller", "larger", "weights"),
    [
        (("poisson", "y ~ x"), ("poisson", "y ~ x + z + g"), {2: 1}),
        (("exponential", "t"), ("weibull", "t"), {1: 1}),
        (("poisson", "y"), ("negative_binomial", "y"), {1: 0.5}),
        (("poisson", "y ~ x"), ("negative_binomial", "y ~ x + z"), {1: 0.5, 2: 0.5}),
        (("negative_binomial", "flat ~ x"), ("negative_binomial", "flat ~ x + z"), {1: 1}),
        (("exponential", "t"), ("lomax", "t"), {1: 0.5}),
    ],
)
def test_the_reference_distribution(smaller, larger, weights, data):
    smaller, larger = sl.fit(*smaller, data), sl.fit(*larger, data)
    test, statistic = sl.lr_test(smaller, larger), max(2 * (larger.loglik - smaller.loglik), 0)
    assert test.statistic == pytest.approx(statistic, abs=1e-7) and test.df == max(weights)
    want = sum(weight * stats.chi2.sf(statistic, df) for df, weight in weights.items())
    assert test.pvalue == (pytest.approx(want) if statistic > 1e-7 else 1)


def test_a_fixed_parameter_is_on_the_boundary_only_at_its_domain_s_end(data):
    larger = sl.fit("negative_binomial", data.y)
    references = [sl.lr_test(sl.fit("negative_binomial", data.y, alpha=at), larger).reference for at in (0, 0.02)]
    assert references == ["0.5 chi-square(0) + 0.5 chi-square(1)", "chi-square(1)"]


def test_two_boundaries_have_the_mixture_that_simulation_finds():
    rng = np.random.default_rng(0)
    samples = rng.poisson(3, (300, 400))
    tests = [sl.lr_test(sl.fit("poisson", y), sl.fit("zero_inflated_negative_binomial", y)) for y in samples]
    at_zero = float(tests[0].reference.split()[0])
    assert np.mean([test.statistic < 1e-6 for test in tests]) == pytest.approx(at_zero, abs=0.08)
    assert 0.02 < np.mean([test.pvalue < 0.05 for test in tests]) < 0.08


def test_grouped_curves_are_nested(data):
    fits = [sl.fit("normal", "t", data, mu=sl.Curve("a*exp(b*x)", a=a, b=0.1)) for a in (3, sl.Coef(3, by="g"))]
    assert sl.lr_test(*fits).reference == "chi-square(1)"


def test_fits_that_do_not_compare_are_refused(data):
    small, large = sl.fit("poisson", "y ~ x", data), sl.fit("poisson", "y ~ x + z", data)
    cases = {
        "smaller model first": (large, small),
        "compare their AIC": (small, sl.fit("poisson", "y ~ z", data)),
        "not nested": (small, sl.fit("poisson", "y ~ z + g", data)),
        "different rows: 200": (small, sl.fit("poisson", "y ~ x + z", data[1:])),
        "responses, weights or censoring": (small, sl.fit("poisson", "flat ~ x + z", data)),
        "do not compare": (small, sl.fit("normal", "y ~ x + z", data)),
        "two results": (small, 3.0),
    }
    for message, pair in cases.items():
        with pytest.raises(sl.DataError, match=message):
            sl.lr_test(*pair)
