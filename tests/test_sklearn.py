"""The scikit-learn regressor keeps scikit-learn's conventions, and gives the library's numbers."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.linear_model import LinearRegression, PoissonRegressor
from sklearn.model_selection import GridSearchCV, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import symlik as sl
from symlik.sklearn import Regressor, log_likelihood


@pytest.fixture
def data(rng):
    X = rng.normal(size=(400, 3))
    shape = np.exp(2 + X[:, 2])
    return X, rng.gamma(shape, np.exp(1 + X @ [0.3, -0.2, 0]) / shape)


@pytest.mark.usefixtures("quiet")
@parametrize_with_checks([Regressor(family) for family in ("normal", "gamma", "lognormal", "weibull", "student_t")])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    "container", [np.asarray, np.asfortranarray, pd.DataFrame, sparse.csr_array, sparse.coo_matrix]
)
def test_agrees_with_scikit_learn(data, rng, container, intercept):
    X, counts, weights = data[0] * (rng.random((400, 3)) < [1, 0.3, 0.3]), rng.poisson(data[1]), rng.integers(0, 4, 400)
    ours = Regressor("poisson", fit_intercept=intercept).fit(container(X), counts, sample_weight=weights)
    theirs = PoissonRegressor(alpha=0, fit_intercept=intercept, solver="newton-cholesky", tol=1e-10)
    theirs.fit(X, counts, sample_weight=weights)
    assert [ours.intercept_, *ours.coef_] == pytest.approx([theirs.intercept_, *theirs.coef_], abs=1e-7)
    assert ours.predict(container(X)) == pytest.approx(theirs.predict(X))
    assert ours.fit_.nobs == weights.sum()


def test_other_parameters_and_their_distributions(data):
    frame, y = pd.DataFrame(data[0], columns=list("abc")), data[1]
    model = Regressor("gamma", features={"shape": ["c"], "mu": [1, "a"]}).fit(frame, y)
    expected = sl.fit("gamma", "y ~ a + b", frame.assign(y=y), shape="c").params
    assert model.fit_.params.to_dict() == pytest.approx(expected.to_dict())
    assert model.coef_ == pytest.approx([expected["mu[a]"], expected["mu[b]"], 0])
    assert model.coefs_["shape"] == pytest.approx([0, 0, expected["shape[c]"]])

    mu, shape = (np.exp(model.intercepts_[name] + data[0] @ model.coefs_[name]) for name in ("mu", "shape"))
    law, model = stats.gamma(shape, scale=mu / shape), pickle.loads(pickle.dumps(model))
    assert model.predict(frame, what="variance") == pytest.approx(law.var())
    assert model.predict_quantiles(frame, [0.1, 0.9]) == pytest.approx(law.ppf([[0.1], [0.9]]).T)
    assert model.predict_quantiles(frame, 0.5) == pytest.approx(law.median())
    assert model.predict_distribution(frame).sf(y) == pytest.approx(law.sf(y))
    assert log_likelihood(model, frame, y) == pytest.approx(law.logpdf(y).mean())


def test_a_search_finds_the_model_of_the_spread(data):
    grid = {"regressor__family": ["gamma"], "regressor__features": [None, {"shape": [2]}]}
    search = GridSearchCV(make_pipeline(StandardScaler(), Regressor()), grid, scoring=log_likelihood, cv=3).fit(*data)
    assert search.best_params_["regressor__features"] == {"shape": [2]}


def test_one_hot_columns_beside_an_intercept(data, rng):
    groups = rng.integers(0, 8, (400, 2))
    ours, theirs = (make_pipeline(OneHotEncoder(), last) for last in (Regressor(), LinearRegression(tol=1e-12)))
    assert cross_val_score(ours, groups, data[1]) == pytest.approx(cross_val_score(theirs, groups, data[1]), abs=1e-6)
    model = ours.fit(groups, data[1])[-1]
    assert ours[0].transform(groups) @ model.coef_ + model.intercept_ == pytest.approx(ours.predict(groups))


def test_inputs_by_row(data, rng):
    X, y = data
    years = pd.Series(rng.uniform(1, 3, 400), index=rng.permutation(400))
    counts = rng.poisson(y * years)
    model = Regressor("poisson").fit(X, pd.Series(counts), offset=np.log(years))
    assert model.predict(X, offset=np.log(years)) == pytest.approx(model.predict(X, offset=0) * years.to_numpy())
    assert model.predict(X, offset=np.log(years)).sum() == pytest.approx(counts.sum())
    with pytest.raises(sl.DataError, match="offset"):
        model.predict(X)

    folds = cross_validate(Regressor("weibull"), X, y.clip(max=4), params={"censored": y > 4}, return_estimator=True)
    expected = sl.fit("weibull", y.clip(max=4)[80:], scale=np.c_[np.ones(320), X[80:]], censored=y[80:] > 4)
    assert folds["estimator"][0].fit_.loglik == pytest.approx(expected.loglik)

    hits = rng.binomial(9, 0.4, 400)
    by_row, fixed = Regressor("binomial").fit(X, hits, n=np.full(400, 9)), Regressor("binomial", fixed={"n": 9})
    assert by_row.predict(X, n=9) == pytest.approx(fixed.fit(X, hits).predict(X))


def test_a_large_matrix_is_not_copied(rng):
    X, y = rng.normal(size=(50_000, 40)), rng.poisson(2, 50_000).astype(float)
    Regressor("poisson").fit(X, y).predict(X)
    tracemalloc.start()
    try:
        Regressor("poisson").fit(X, y).predict(X)
        assert tracemalloc.get_traced_memory()[1] < X.nbytes / 2
    finally:
        tracemalloc.stop()


def test_parameters_without_features(data):
    constant = Regressor("gamma", features={"mu": []}).fit(*data)
    assert constant.predict(data[0][:2]) == pytest.approx([data[1].mean()] * 2)
    assert np.exp(constant.intercept_) == pytest.approx(data[1].mean())
    model = Regressor(fixed={"mu": 0}).fit(*data)
    assert model.predict(data[0][:5], what="sigma") == pytest.approx([np.sqrt(np.mean(data[1] ** 2))] * 5)


@pytest.mark.parametrize("family", ["gamma", "lognormal", "weibull"])
def test_an_exact_fit_predicts_but_has_no_spread(family):
    with pytest.warns(sl.BoundaryWarning, match="passes through every response"):
        model = Regressor(family).fit([[0], [1], [2]], [1, 2, 4])
    assert (model.predict([[3]]), model.predict([[3]], what=0.9), model.fit_) == (pytest.approx(8),) * 2 + (None,)
    with pytest.raises(sl.FitError, match="no distribution"):
        model.predict_distribution([[3]])


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"family": "gama"}, "Did you mean 'gamma'"),
        ({"features": {"sigm": "all"}}, "Did you mean 'sigma'"),
        ({"features": {"sigma": "a"}}, "'all' or a list"),
        ({"features": {"sigma": ["a"]}}, "no column names"),
        ({"features": {"sigma": [3]}}, "columns 0 to 2"),
        ({"features": {"sigma": [0]}, "fixed": {"sigma": 1}}, "both"),
    ],
)
def test_bad_settings(data, settings, cause):
    with pytest.raises(sl.DataError, match=cause):
        Regressor(**settings).fit(*data)


def test_a_generated_module_serves_as_the_family():
    import pickle

    from sklearn.base import clone

    from symlik.generated import poisson

    model = pickle.loads(pickle.dumps(Regressor(poisson)))
    for each in (model, clone(Regressor(poisson))):
        assert each.fit([[0], [1], [2]], [1, 2, 4]).predict([[3]]) == pytest.approx(8)
