"""Fits of many rows take short cuts: samples first, gradients alone, an early stop. None may show in the answer."""

import numpy as np
import pytest
from scipy import special

import symlik as sl

ROWS = 300_000
FIRST = {"bernoulli": "p", "poisson": "mu"}


def moments(family, eta):
    mean = special.expit(eta) if family == "bernoulli" else np.exp(eta)
    return mean, mean * (1 - mean) if family == "bernoulli" else mean


def simulated(family, kind, columns=24):
    rng, options = np.random.default_rng(0), {}
    design, slopes = rng.normal(size=(ROWS, columns)), 0.15 * rng.normal(size=columns)
    design[:, 0] = 1
    if kind == "rare dummies":
        design[:, 1:3] = rng.random((ROWS, 2)) < [1e-4, 2e-3]
    elif kind == "heavy tails":
        design[:, 1], design[:, 2], slopes[1:3] = rng.standard_cauchy(ROWS), np.exp(3 * design[:, 2]), 0
    elif kind == "weights":
        options["freq_weights"] = rng.pareto(0.8, ROWS) + 0.01
    elif kind == "offset":
        options["offset"] = 3 * rng.normal(size=ROWS) - 4
    mean, _ = moments(family, design @ slopes + options.get("offset", 0))
    y = 1.0 * (rng.random(ROWS) < mean if family == "bernoulli" else rng.poisson(mean))
    if kind == "sorted":
        order = y.argsort()
        y, design = y[order], design[order]
    elif kind == "wild value":
        design[200_001, 3] = -99_999_999 * np.sign(slopes[3]) * (1 if y[200_001] else -1)
    return y, design, options


def assert_exact(family, params, se, y, design, freq_weights=1, offset=0):
    """Hold estimates against the end of plain Newton steps from them."""
    exact = params.to_numpy()
    for _ in range(3):
        mean, variance = moments(family, design @ exact + offset)
        information = design.T @ (design * (freq_weights * variance)[:, None])
        exact = exact + np.linalg.solve(information, design.T @ (freq_weights * (y - mean)))
    errors = np.sqrt(np.diag(np.linalg.inv(information)))
    assert (abs(params - exact) < 1e-4 * errors).all()
    np.testing.assert_allclose(se, errors, rtol=5e-5)


@pytest.mark.parametrize("kind", ["plain", "sorted", "rare dummies", "heavy tails", "wild value", "weights", "offset"])
@pytest.mark.parametrize("columns", [12, 24])
@pytest.mark.parametrize("family", FIRST)
def test_estimates_and_errors_are_those_of_an_exact_fit(family, columns, kind):
    y, design, options = simulated(family, kind, columns)
    fit = sl.fit(family, y, **{FIRST[family]: design}, **options)
    assert_exact(family, fit.params, fit.se, y, design, **options)


@pytest.mark.parametrize("family", FIRST)
def test_a_rare_level_without_events_is_a_limit(family):
    y, design, _ = simulated(family, "rare dummies")
    rest = design[:, 1] == 0
    with pytest.warns(sl.BoundaryWarning):
        fit = sl.fit(family, y * rest, **{FIRST[family]: design})
    (name,) = fit.boundary
    assert fit.params.iloc[1] == -np.inf
    assert_exact(family, fit.params.drop(name), fit.se.drop(name), y[rest], np.delete(design[rest], 1, axis=1))


def test_complete_separation_is_found():
    _, design, _ = simulated("bernoulli", "plain")
    with pytest.raises(sl.FitError, match="Complete separation"):
        sl.fit("bernoulli", design.sum(axis=1) > 0, p=design)


def test_a_nan_that_no_sample_holds_is_named():
    y, design, _ = simulated("poisson", "plain")
    design[200_001, 7] = np.nan
    with pytest.raises(sl.DataError, match="row 200001, column 7"):
        sl.fit("poisson", y, mu=design)
