"""Simulated data are fitted back from automatic starts, in any units, and where the likelihood is awkward."""

import importlib.util
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from sympy import Piecewise, exp, log, pi, sqrt

import symlik as sl

_spec = importlib.util.spec_from_file_location("torture", Path(__file__).parents[1] / "scripts" / "torture.py")
torture = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(torture)

pytestmark = pytest.mark.filterwarnings("ignore::symlik.errors.BoundaryWarning")


@pytest.mark.parametrize("name", torture.CATALOGUE)
def test_simulated_data_are_fitted_back(name):
    """Twice the gain over the truth is about chi-square, so neither a missed peak nor a false one passes."""
    for case in (torture.simulate(number, name, 1500) for number in range(4)):
        gain = 2 * (torture.attempt(case).loglik - case.loglik)
        assert 0 < gain < stats.chi2.isf(1e-5, len(case.truth)), case.number


@pytest.mark.parametrize("name", [*torture.CATALOGUE, "weibull3", "poisson_mixture", "normal_mixture"])
def test_a_slice_of_the_torture_run(name):
    outcomes = {case.number: torture.judge(case) for case in torture.cases(range(100, 112), [name])}
    assert len(outcomes) >= 10
    assert not {number: outcome for number, outcome in outcomes.items() if outcome[0] in torture.FAILED}


@pytest.mark.parametrize("unit", [1e-12, 1e12])
@pytest.mark.parametrize(("name", "shape"), [("student_t", {"nu": 0.8}), ("gev", {"xi": -0.4}), ("gev", {"xi": 1.5})])
def test_other_units_give_the_same_fit(name, shape, unit):
    y = torture.family_called(name).sample(300, rng=1, mu=50, sigma=2, **shape)
    plain, scaled = sl.fit(name, y), sl.fit(name, y * unit)
    np.testing.assert_allclose(scaled.params / [unit, unit, 1], plain.params, rtol=1e-7)
    np.testing.assert_allclose(scaled.se / [unit, unit, 1], plain.se, rtol=1e-5)


@pytest.mark.parametrize("weight", [1e-14, 1e12])
def test_the_size_of_the_weights_does_not_move_the_estimates(weight):
    rng = np.random.default_rng(2)
    data = {"x": (x := rng.normal(size=200)), "y": rng.poisson(np.exp(x) * rng.gamma(2, 0.5, 200))}
    weighted = sl.fit("negative_binomial", "y ~ x", data, freq_weights=np.full(200, weight))
    np.testing.assert_allclose(weighted.params, sl.fit("negative_binomial", "y ~ x", data).params, rtol=1e-7)


@pytest.mark.parametrize("alpha", [1e-30, 1e8])
def test_a_start_on_a_plateau_is_not_mistaken_for_a_limit(alpha):
    y = np.random.default_rng(3).negative_binomial(2, 0.3, 200)
    fit = sl.fit("negative_binomial", y, start={"mu": 1, "alpha": alpha})
    np.testing.assert_allclose(fit.params, sl.fit("negative_binomial", y).params, rtol=1e-7)


def test_a_support_with_two_moving_ends():
    @sl.family
    def johnson_sb(y: sl.Real, low: sl.Real, width: sl.Positive, skew: sl.Real, tail: sl.Positive):
        left, right = y - low, low + width - y
        w = skew + tail * log(left / right)
        density = tail * width / (sqrt(2 * pi) * left * right) * exp(-(w**2) / 2)
        return Piecewise((density, (y > low) & (y < low + width)), (0, True))

    y = stats.johnsonsb.rvs(0.5, 1.1, 1, 2, size=800, random_state=5)
    fit = johnson_sb.fit(y)
    assert (abs(fit.params - [1, 2, 0.5, 1.1]) < 4 * fit.se).all()


def test_the_skew_normal_does_not_stop_at_its_inflection():
    """With any skewness at all, the stationary point at alpha = 0 is not the maximum."""
    rng = np.random.default_rng(4)
    for n in [200] * 25 + [10_000] * 5:
        y = rng.normal(size=n)
        fit = sl.fit("skew_normal", y)
        assert fit.loglik > stats.norm.logpdf(y, y.mean(), y.std()).sum() + 1e-8
        assert fit.params["alpha"] * stats.skew(y) > 0


@pytest.mark.parametrize("seed", range(5))
def test_a_skew_is_found_on_its_own_side_when_the_spread_is_fixed(seed):
    y = stats.skewnorm(3).rvs(100, random_state=seed)
    assert sl.fit("skew_normal", y, sigma=1).loglik > stats.skewnorm(3).logpdf(y).sum()
