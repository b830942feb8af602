"""The tables of docs/coming-from.md say what is so: their cells are run."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import symlik as sl
from symlik.loader import resolve

PAGE = (Path(__file__).resolve().parent.parent / "docs" / "coming-from.md").read_text("utf-8")
DISTRIBUTIONS = re.findall(r"^\| `(\w+)` \| `(\w+\(.*?\))` \| (?:-|`.*`) \|$", PAGE, re.MULTILINE)
MODELS = re.findall(r"^\| `(smf?\..*?)` \| `(sl\.fit.*?)` \|$", PAGE, re.MULTILINE)


@pytest.fixture(scope="module")
def df():
    rng = np.random.default_rng(1)
    x = rng.uniform(0, 1, 300)
    hits = rng.binomial(10, 0.3 + 0.3 * x)
    columns = {"y": rng.gamma(4, np.exp(x)), "won": rng.binomial(1, 0.3 + 0.4 * x), "hits": hits, "misses": 10 - hits}
    columns |= {"count": rng.poisson(rng.gamma(2, np.exp(x))), "years": rng.uniform(1, 2, 300)}
    return pd.DataFrame(columns | {"x": x, "w": rng.integers(1, 4, 300)})


def test_the_tables_are_found():
    assert (len(DISTRIBUTIONS), len(MODELS)) == (34, 13)


@pytest.mark.parametrize(("name", "call"), DISTRIBUTIONS, ids=[name for name, _ in DISTRIBUTIONS])
def test_scipys_parametrisation(name, call):
    family = resolve(name)
    values = dict(zip(family.parameters, [0.37, 1.6, 0.7, 2.3], strict=False)) | dict.fromkeys(family.code.known, 9)
    theirs = eval(call, {**vars(stats), "exp": np.exp, "sqrt": np.sqrt}, values)
    y = theirs.ppf([0.1, 0.4, 0.7, 0.95])
    expected = theirs.logpmf(y) if family.code.response.discrete else theirs.logpdf(y)
    assert -family.nll(y, **values) == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize(("theirs", "ours"), MODELS, ids=range(len(MODELS)))
def test_statsmodels_calls(theirs, ours, df):
    sm = pytest.importorskip("statsmodels.api")
    model = eval(theirs, {"sm": sm, "smf": sm.formula, "df": df})
    result = model.fit() if isinstance(model, sm.WLS | sm.GLM) else model.fit(disp=False, maxiter=200)
    found = eval(ours, {"sl": sl, "df": df})
    assert found.params.iloc[:2].tolist() == pytest.approx(result.params[["Intercept", "x"]].tolist(), abs=2e-4)
    if "Gamma" not in theirs:  # where statsmodels takes the dispersion from Pearson residuals
        assert found.loglik == pytest.approx(result.llf, abs=1e-4)
    if isinstance(model, sm.WLS):
        assert found.confint().to_numpy()[:2] == pytest.approx(result.conf_int().to_numpy(), rel=1e-6)


def test_scipys_calls(df):
    censored = df.won == 1
    shape, _, scale = stats.weibull_min.fit(stats.CensoredData.right_censored(df.y, censored), floc=0)
    assert sl.fit("weibull", df.y, censored=censored).params.tolist() == pytest.approx([scale, shape], rel=1e-3)
    assert sl.fit("student_t", df.y, nu=4).params.tolist() == pytest.approx(stats.t.fit(df.y, fdf=4)[1:], rel=1e-3)


@pytest.mark.parametrize("absolute", [True, False])
def test_curve_fits_errors(df, absolute):
    estimates, cov = optimize.curve_fit(
        lambda x, a, k: a * np.exp(-k * x), df.x, df.y, [2, 1], sigma=df.years, absolute_sigma=absolute
    )
    spread = {"sigma": sl.Fixed("years")} if absolute else {"offset": {"sigma": "log(years)"}}
    fit = sl.fit("normal", "y", df, mu=sl.Curve("a*exp(-k*x)", a=2, k=1), **spread)
    assert fit.params[["a", "k"]].tolist() == pytest.approx(estimates, rel=1e-4)
    assert fit.cov("expected").to_numpy()[:2, :2] * (1 if absolute else 300 / 298) == pytest.approx(cov, rel=1e-3)
