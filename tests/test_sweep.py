"""The compiled passes, against the same sums in NumPy."""

import re

import numpy as np
import pytest
from scipy import stats

import symlik as sl
from symlik.loader import resolve
from symlik.numerics import cache
from symlik.numerics.kernel import Kernel


@pytest.mark.parametrize("name", ["bernoulli", "weibull", "negative_binomial"])
def test_a_kernel_is_vector_code_that_calls_nothing(name, monkeypatch):
    monkeypatch.setattr(cache, "read", lambda name: None)  # loaded code has no assembly to show
    density = resolve(name).code.density
    routine = Kernel(density.function, density.inputs, density.outputs).routine((True,) * density.inputs)
    assert routine.address
    assembly = routine._native._library.get_asm_str()
    assert len(re.findall(r"(mul|fmadd\d+)pd|(fmul|fmla)\S*\s+[vz]\d", assembly)) > 20
    assert not re.search(r"\b_?(exp|log|lgamma)\b", assembly)


@pytest.mark.parametrize("n", [1, 3, 255, 257, 513, 5001])
@pytest.mark.parametrize("mean", [0.1, 6, 230, 1e5])
def test_the_likelihood_of_counts_small_and_large(n, mean, rng):
    y, x = rng.poisson(mean, n) + 1.0 * (np.arange(n) == 0), np.ones((n, 1))
    assert sl.fit("poisson", y, mu=x).loglik == pytest.approx(stats.poisson.logpmf(y, y.mean()).sum(), rel=1e-9)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -1, 2.5])
@pytest.mark.parametrize("row", [0, 1, 255, 256, 1037, 1038])
def test_a_bad_count_is_found_wherever_it_is(bad, row, rng):
    y = rng.poisson(3, 1039).astype(float)
    y[row] = bad
    with pytest.raises(sl.DataError, match=f"row {row} "):
        sl.fit("poisson", y)


@pytest.mark.parametrize("order", ["sorted", "shuffled"])
def test_a_factor_sums_alike_in_any_order(order, rng):
    level = np.repeat(np.arange(8), 700)
    y, rows = rng.poisson(1 + level), np.arange(5600) if order == "sorted" else rng.permutation(5600)
    fit = sl.fit("poisson", "y ~ 0 + C(level)", {"y": y[rows], "level": level[rows]})
    np.testing.assert_allclose(fit.params, np.log(np.bincount(level, y) / 700), atol=1e-12)
    np.testing.assert_allclose(fit.se, np.bincount(level, y) ** -0.5, rtol=1e-9)
