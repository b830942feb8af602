"""A batch gives what single fits give."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from specimens import AT

import symlik as sl
from symlik.loader import resolve

pytestmark = pytest.mark.usefixtures("quiet")


def assert_same(fits, key, make):
    """The batch's row for `key` is what `make()` returns or raises."""
    try:
        fit = make()
    except (sl.DataError, sl.FitError) as error:
        assert fits.status[key] == ("invalid" if isinstance(error, sl.DataError) else "failed")
        assert fits.params.loc[key].isna().all()
        with pytest.raises(type(error)):
            fits[key]
        return
    assert fits.status[key] == ("boundary" if fit.boundary else "aliased" if fit.aliased else "converged")
    assert fits.loglik[key] == pytest.approx(fit.loglik, abs=1e-7)
    assert fits.nobs[key] == pytest.approx(fit.nobs)
    assert list(fits.params.columns) == list(fit.params.index)
    scale = np.nan_to_num(fit.se.to_numpy(), nan=1.0)
    np.testing.assert_allclose(fits.params.loc[key] / scale, fit.params / scale, atol=1e-5, rtol=1e-9)
    np.testing.assert_allclose(fits.se.loc[key], fit.se, rtol=1e-4)
    assert fits[key].loglik == pytest.approx(fit.loglik, abs=1e-7)


@pytest.fixture
def compiled_only(monkeypatch):
    """Fails the test if a fit leaves the compiled loop before the batch is complete."""
    from symlik.batching.fits import Results

    def finish(results, single):
        assert (results.status >= 0).all()
        return results

    monkeypatch.setattr(Results, "finish", finish)


@pytest.mark.parametrize("name", AT)
def test_rows_equal_single_fits(name, rng):
    family = resolve(name)
    known = {key: AT[name][key] for key in family.code.known}
    y = family.sample((6, 120), rng, **AT[name])
    fits = family.fit_many(y, **known)
    for row in range(len(y)):
        assert_same(fits, row, lambda row=row: family.fit(y[row], **known))


def test_shared_design_with_matrix_options(rng, compiled_only):
    x = np.column_stack([np.ones(60), 2000 + rng.normal(size=60)])
    depth, weights = rng.normal(size=(30, 60)) / 3, rng.integers(0, 4, (30, 60))
    y = rng.poisson(np.exp(1 + 0.3 * (x[:, 1] - 2000) + depth))
    fits = sl.fit_many("negative_binomial", y, mu=x, offset=depth, freq_weights=weights)
    assert set(fits.status) == {"converged", "boundary"}
    for row in range(10):
        options = {"mu": x, "offset": depth[row], "freq_weights": weights[row]}
        assert_same(fits, row, lambda row=row, options=options: sl.fit("negative_binomial", y[row], **options))


def test_known_values_by_fit(rng, compiled_only):
    trials, errors = rng.integers(5, 30, (4, 25)), rng.uniform(0.5, 2, (4, 25))
    hits, y = rng.binomial(trials, 0.4), rng.normal(3, errors)
    np.testing.assert_allclose(sl.fit_many("binomial", hits, n=trials).params["p"], hits.sum(1) / trials.sum(1))
    fits = sl.fit_many("normal", y, sigma=sl.Fixed(errors))
    np.testing.assert_allclose(fits.params["mu"], np.average(y, 1, errors**-2))
    np.testing.assert_allclose(fits.se["mu"], (errors**-2).sum(1) ** -0.5)


def test_curves_on_a_shared_frame(rng, compiled_only):
    frame = {"conc": np.geomspace(0.02, 2, 14)}
    y = rng.uniform(100, 300, (8, 1)) * frame["conc"] / (0.1 + frame["conc"]) + rng.normal(0, 5, (8, 14))
    curve = sl.Curve("Vm*conc/(K+conc)", Vm=200, K=0.2)
    fits = sl.fit_many("normal", y, frame, mu=curve)
    for row in range(8):
        assert_same(fits, row, lambda row=row: sl.fit("normal", y[row], frame, mu=curve))


def test_censored_rows_and_a_bad_one(rng):
    life = 10 * rng.weibull(2, (6, 50))
    y, running = np.minimum(life, 11), life > 11
    y[0, 3], running[4] = -1, True
    fits = sl.fit_many("weibull", y, censored=running)
    assert fits.status[0] == "invalid"
    assert "row 3 has -1" in fits.errors[0]
    for row in range(6):
        assert_same(fits, row, lambda row=row: sl.fit("weibull", y[row], censored=running[row]))


def test_gaps_in_a_frame_of_responses_are_left_out(rng, compiled_only):
    y = pd.DataFrame(rng.gamma(3, size=(5, 30)), index=list("abcde")).mask(rng.uniform(size=(5, 30)) < 0.3)
    fits = sl.fit_many("gamma", y)
    for key in "abcde":
        assert_same(fits, key, lambda key=key: sl.fit("gamma", y.loc[key].dropna()))
    assert fits["c"].dropped == y.loc["c"].isna().sum()


@pytest.fixture
def stations(rng):
    sizes = {"Avon": 40, "Exe": 700, "Tay": 25, "Wye": 90}
    frame = pd.DataFrame({"station": np.repeat(list(sizes), list(sizes.values()))})
    frame["year"], frame["years"] = rng.integers(1950, 2020, len(frame)), rng.uniform(1, 3, len(frame))
    frame["site"] = rng.choice(list("pqrstuv"), len(frame))
    frame["floods"] = rng.poisson(frame.years * np.exp(1.5 + (frame.year - 1980) / 100))
    return frame.sample(frac=1, random_state=1)


@pytest.mark.parametrize("convert", [lambda frame: frame, pl.from_pandas, lambda frame: frame.to_dict("list")])
def test_groups_equal_single_fits(stations, convert):
    model = {"response": "floods ~ year + C(site, levels=list('pqrstuv'))", "offset": "log(years)"}
    stations.loc[stations.index[:5], "years"] = np.nan
    stations.loc[stations.index[5:8], "station"] = None
    fits = sl.fit_many("poisson", data=convert(stations), by="station", **model)
    assert list(fits) == ["Avon", "Exe", "Tay", "Wye"]
    for key, part in stations.groupby("station"):
        assert_same(fits, key, lambda part=part: sl.fit("poisson", data=part, **model))


def test_one_bad_group_spoils_no_other(stations):
    good = sl.fit_many("poisson", "floods ~ year", stations, by="station", offset="log(years)")
    stations.loc[stations.station == "Avon", "years"] *= -1
    stations.loc[stations.station == "Tay", "floods"] -= 100
    fits = sl.fit_many("poisson", "floods ~ year", stations, by="station", offset="log(years)")
    assert fits.status.to_dict() == {"Avon": "invalid", "Exe": "converged", "Tay": "invalid", "Wye": "converged"}
    assert list(fits.errors.index) == ["Avon", "Tay"]
    pd.testing.assert_frame_equal(fits.params.loc[["Exe", "Wye"]], good.params.loc[["Exe", "Wye"]])


def test_each_group_gets_its_own_diagnosis():
    x = [1, 2, 3, 4, 5, 6]
    groups = {"fine": (x, [0, 1, 0, 0, 1, 1]), "split": (x, [0, 0, 0, 1, 1, 1]), "level": ([2] * 6, [0, 1, 0, 0, 1, 1])}
    frame = pd.concat(pd.DataFrame({"g": key, "x": x, "y": y}) for key, (x, y) in groups.items())
    fits = sl.fit_many("bernoulli", "y ~ x", frame, by="g")
    assert fits.status.to_dict() == {"fine": "converged", "level": "aliased", "split": "failed"}
    assert "separation" in fits.errors["split"]
    assert fits["level"].aliased == ("p[x]",)
    assert "1 failed" in repr(fits)


def test_groups_by_several_columns_or_an_array(stations):
    fits = sl.fit_many("poisson", "floods", stations, by=["station", "site"])
    means = stations.groupby(["station", "site"]).floods.mean()
    pd.testing.assert_series_equal(fits.params["mu"], means, check_names=False)
    assert fits["Exe", "q"].params["mu"] == pytest.approx(means["Exe", "q"])
    fits = sl.fit_many("poisson", stations.floods.to_numpy(), by=stations.year.to_numpy())
    np.testing.assert_allclose(fits.params["mu"], stations.groupby("year").floods.mean())


def test_more_groups_than_sixteen_bits_hold(rng, compiled_only):
    group = rng.permutation(np.repeat(np.arange(70_000), 2))
    y = rng.exponential(size=len(group))
    np.testing.assert_allclose(sl.fit_many("exponential", y, by=group).params["rate"], 2 / np.bincount(group, y))


def test_a_group_is_a_full_result(stations):
    fits = pickle.loads(pickle.dumps(sl.fit_many("poisson", "floods ~ year", stations, by="station")))
    alone = sl.fit("poisson", "floods ~ year", stations[stations.station == "Tay"])
    pd.testing.assert_frame_equal(fits["Tay"].confint(), alone.confint())
    pd.testing.assert_frame_equal(fits["Tay"].predict_interval(method="wald"), alone.predict_interval(method="wald"))


def test_changed_data_are_noticed(rng):
    y = rng.exponential(size=(3, 20))
    fits = sl.fit_many("exponential", y)
    y[1] *= 2
    with pytest.raises(sl.DataError, match="changed"):
        fits[1]


def test_threads_do_not_change_a_bit(rng, monkeypatch):
    y, found = rng.weibull(2, (5000, 40)), []
    for threads in ("1", "3"):
        monkeypatch.setenv("SYMLIK_THREADS", threads)
        found.append(sl.fit_many("weibull", y).params)
    assert found[0].equals(found[1])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"response": [1.0, 2.0]}, "matrix with a row for each fit"),
        ({"response": [[1.0, 2.0], [1.0]]}, "all of one length"),
        ({"response": "y", "data": {"y": [1.0]}}, "by="),
        ({"response": "y", "data": {"y": [1.0], "group": [1]}, "by": "grup"}, "Did you mean 'group'"),
        ({"response": [1.0, 2.0], "by": [1, 1, 2]}, "Lengths differ"),
        ({"response": [[1.0, 2.0]], "offset": np.zeros((3, 3))}, "shape"),
        ({"response": np.zeros((0, 3))}, "no rows"),
    ],
)
def test_bad_calls(arguments, message):
    with pytest.raises(sl.DataError, match=message):
        sl.fit_many("exponential", **arguments)


def test_bootstrap_spread_matches_the_standard_errors(rng):
    x = rng.normal(size=300)
    fit = sl.fit("gamma", "y ~ x", {"x": x, "y": rng.gamma(4, np.exp(x / 2) / 4)})
    fits = fit.bootstrap(600, rng=1)
    np.testing.assert_allclose(fits.params.std(), fit.se, rtol=0.12)
    assert fits.params.equals(fit.bootstrap(600, rng=1).params)
    np.testing.assert_allclose(fits[599].params, fits.params.loc[599], rtol=1e-7)


def observations(kind, life, rng):
    stop = rng.uniform(2, 20, len(life))
    return {
        "right": lambda: {"response": np.minimum(life, stop), "censored": life > stop},
        "left": lambda: {"response": np.where(life < 7, 0, life), "upper": np.maximum(life, 7)},
        "grouped": lambda: {"response": life // 4 * 4, "upper": life // 4 * 4 + 4},
        "inspected": lambda: {"response": (life > stop) * stop, "upper": np.where(life > stop, np.inf, stop)},
        "entry": lambda: {"response": life[life > stop / 2], "entry": stop[life > stop / 2] / 2},
        "weights": lambda: {"response": life, "freq_weights": rng.integers(1, 6, len(life))},
    }[kind]()


@pytest.mark.parametrize("kind", ["right", "left", "grouped", "inspected", "entry", "weights"])
def test_bootstrap_observes_as_the_data_did(kind, rng):
    fit = sl.fit("weibull", **observations(kind, 10 * rng.weibull(2, 500), rng))
    params = fit.bootstrap(500, rng=2).params
    np.testing.assert_allclose(params.std(), fit.se, rtol=0.15)
    assert (abs(params.mean() - fit.params) < 0.3 * fit.se).all()


def test_bootstrap_refuses_an_unknown_scheme(rng):
    start = rng.uniform(1, 5, 50)
    with pytest.raises(sl.DataError, match="overlap"):
        sl.fit("weibull", start, upper=start + 1).bootstrap(10)


def test_neighbours_do_not_lead_a_fit_to_a_lesser_maximum(rng):
    y = rng.standard_cauchy((200, 21))
    y[100:, 3:] += 50  # most of each later row lies far off, and a few values stay where the earlier rows were
    fits = sl.fit_many("cauchy", y, sigma=1)
    assert (abs(fits.params["mu"][100:] - 50) < 2).all()


def test_peaks_far_from_the_start_are_found(rng):
    x, places = np.linspace(0, 10, 60), np.linspace(1.5, 8.5, 8)
    y = 5 * np.exp(-((x - places[:, None]) ** 2) / 0.5) + rng.normal(0, 0.2, (8, 60))
    fits = sl.fit_many("normal", y, {"x": x}, mu=sl.Curve("a*exp(-(x - m)**2/w)", a=4, m=5, w=0.5))
    np.testing.assert_allclose(fits.params["m"], places, atol=0.1)


def test_a_limit_that_leaves_a_parameter_undetermined_fails(rng):
    y = np.vstack([rng.negative_binomial(2, 0.3, 40), np.zeros(40)])
    assert sl.fit_many("negative_binomial", y).status.tolist() == ["converged", "failed"]


def test_bootstrap_keeps_labels_and_turns(rng):
    mixture = sl.mixture("normal", "normal").fit(np.r_[rng.normal(0, 1, 200), rng.normal(5, 1, 100)])
    for fit in (mixture, sl.fit("von_mises", rng.vonmises(np.pi, 3, 200))):
        np.testing.assert_allclose(fit.bootstrap(300, rng=1).params.std(), fit.se, rtol=0.2)
