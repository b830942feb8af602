"""The pictures draw what the fit and the data say."""

import io
import pickle
import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy import stats

import symlik as sl
from symlik import plots
from symlik.plots.empirical import empirical

matplotlib.use("agg")
pytestmark = pytest.mark.filterwarnings("ignore:The likelihood is greatest:symlik.BoundaryWarning")


@pytest.fixture(autouse=True)
def _closed():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(0), 120
    table = pd.DataFrame({"x": rng.uniform(0, 2, n), "g": rng.choice(["u", "v"], n), "w": rng.integers(0, 4, n)})
    life = np.exp(0.5 * table.x) * rng.weibull(2, n)
    return table.assign(y=rng.poisson(np.exp(table.x)), t=life.clip(upper=2.5), running=life > 2.5, n=table.w + 20)


MODELS = {
    "sample": lambda data: sl.fit("gamma", data.t),
    "weighted counts": lambda data: sl.fit("poisson", "y", data, freq_weights="w"),
    "two heads": lambda data: sl.fit("bernoulli", [1, 1]),
    "groups": lambda data: sl.fit("poisson", "y ~ x + g", data.assign(x=data.x.where(data.w > 0))),
    "exposure": lambda data: sl.fit("poisson", "y ~ x", data, offset="log(n)"),
    "shares": lambda data: sl.fit("binomial", "y ~ x", data, n=data.n.to_numpy()),
    "matrix": lambda data: sl.fit("normal", data.t, mu=data[["x", "n"]].to_numpy()),
    "curve": lambda data: sl.fit("normal", "t", data, mu=sl.Curve("a*exp(b*x)", a=sl.Coef(1, by="g"), b=0.1)),
    "censored": lambda data: sl.fit("weibull", "t ~ x + g", data, censored="running", entry=data.t / 9),
    "intervals": lambda data: sl.fit("weibull", np.floor(data.t), upper=np.floor(data.t) + 1),
}


@pytest.mark.parametrize("model", MODELS)
def test_every_kind_of_fit_has_its_figure(model, data):
    figure = pickle.loads(pickle.dumps(MODELS[model](data))).plot()
    assert len(figure.axes) == 4 and all(ax.has_data() and np.isfinite(ax.get_ylim()).all() for ax in figure.axes)


def test_a_curve_and_its_centiles_are_the_predictions(data):
    fit, ax = sl.fit("normal", "t ~ x + g", data), pyplot.subplots()[1]
    assert plots.curve(fit, ax=ax) is ax
    x, y = ax.lines[1].get_data()
    want = fit.predict_interval({"x": x, "g": ["v"] * len(x)})
    np.testing.assert_allclose(y, want.estimate)
    assert ax.collections[-1].get_paths()[0].vertices[:, 1].max() == pytest.approx(want.upper.max())
    fit = sl.fit("normal", "t ~ x", data)
    x, y = plots.centiles(fit, levels=[0.9]).lines[0].get_data()
    np.testing.assert_allclose(y, fit.predict({"x": x}, 0.9))


def test_the_density_and_the_qq_plot_are_the_fit_s(data):
    fit = sl.fit("normal", data.t)
    ax = plots.density(fit)
    x, y = ax.lines[0].get_data()
    np.testing.assert_allclose(y, stats.norm.pdf(x, *fit.params))
    assert sum(bar.get_width() * bar.get_height() for bar in ax.patches) == pytest.approx(1)
    np.testing.assert_allclose(plots.qq(fit).collections[-1].get_offsets()[:, 1], np.sort(stats.zscore(data.t)))


def test_a_weighted_row_is_drawn_as_its_repeats():
    fit = sl.fit("poisson", np.arange(8), freq_weights=np.round(900 * stats.poisson.pmf(np.arange(8), 2)))
    assert abs(plots.worm(fit).collections[-1].get_offsets()[100:-100, 1]).max() < 0.15


def test_kaplan_meier_and_turnbull():
    rng = np.random.default_rng(1)
    y, lost, weights = np.ceil(10 * rng.weibull(2, 60)), rng.random(60) < 0.3, rng.integers(1, 4, 60)
    rows = {"y": y, "upper": np.where(lost, np.inf, y), "entry": np.array(-np.inf), "weight": weights}
    want = stats.ecdf(stats.CensoredData.right_censored(y.repeat(weights), lost.repeat(weights))).cdf
    seen = empirical(rows)
    np.testing.assert_allclose(np.cumsum(seen.masses), want.evaluate(seen.points))
    # Intervals that each hold one whole number say as much as the numbers, with late entry too.
    rows["entry"] = np.where(y > 6, 3.0, -np.inf)
    exact, binned = empirical(rows), empirical(rows | {"y": np.where(lost, y, y - 0.5)})
    assert (exact.name, binned.name) == ("Kaplan-Meier", "Turnbull")
    np.testing.assert_allclose(binned.masses, exact.masses, atol=1e-4)


def test_the_likelihood_and_the_joint_region(data):
    fit = sl.fit("normal", "t ~ x", data[:12])
    x, y = plots.likelihood(fit, "sigma").lines[0].get_data()
    np.testing.assert_allclose(y, fit.relative_likelihood({"sigma": x}), atol=1e-7)
    # For a normal model's coefficients, the region is the exact F ellipse.
    misses = plots.region(fit, levels=[0.95]).patches[0].get_xy() - fit.params.to_numpy()[:2]
    squares = np.einsum("ni,ij,nj->n", misses, np.linalg.inv(fit.cov().iloc[:2, :2] * 12 / 10), misses)
    np.testing.assert_allclose(squares / 2, stats.f.isf(0.05, 2, 10), rtol=1e-3)


def test_many_rows_make_few_marks():
    rng = np.random.default_rng(2)
    x = rng.normal(size=200_000)
    figure = sl.fit("normal", "y ~ x", {"x": x, "y": rng.normal(x)}).plot()
    assert max(len(marks.get_offsets()) for ax in figure.axes for marks in ax.collections) <= 4000
    assert "4,000 of 200,000 rows" in figure.axes[0].get_title("left")


def test_users_text_is_not_mathtext(data):
    bad = r"$\frac{$"
    rows = {bad: data.t, "$^$": data.x, "g": data.g.map({"u": bad, "v": "_v"})}
    fit = sl.fit("normal", bad, rows, mu="`$^$` + g")
    figure = fit.plot()
    assert [text.get_text().strip() for text in figure.axes[0].get_legend().get_texts()] == [bad, "_v"]
    for each in (figure, plots.likelihood(fit, "mu[$^$]").figure):
        each.savefig(io.BytesIO(), format="png", dpi=30)


def test_what_cannot_be_drawn_is_explained(data, monkeypatch):
    fit = sl.fit("normal", data.t)
    with pytest.raises(sl.DataError, match="numeric column"):
        plots.curve(fit)
    with pytest.raises(sl.DataError, match="two coefficients"):
        plots.region(fit, ["mu"])
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r"need matplotlib.*\[plot\]"):
        fit.plot()


@pytest.mark.parametrize("family", ["weibull", "normal"])
def test_rows_in_intervals_have_a_bar_for_each_interval(family):
    counts = np.array([10, 30, 25, 15])
    lower = np.repeat([0.0, 1, 2, 3], counts)
    bars = plots.density(sl.fit(family, lower, upper=lower + 1)).patches
    drawn = [(bar.get_x(), bar.get_width(), bar.get_height()) for bar in bars]
    np.testing.assert_allclose(drawn, np.column_stack([range(4), np.ones(4), counts / 80]), atol=1e-6)


def test_counts_in_intervals_share_their_interval():
    bars = plots.density(sl.fit("poisson", [1, 1, 1, 3], upper=[3, 3, 3, 5])).patches
    heights = {round(bar.get_center()[0]): bar.get_height() for bar in bars if bar.get_height()}
    assert heights == pytest.approx({2: 3 / 8, 3: 3 / 8, 4: 1 / 8, 5: 1 / 8})
