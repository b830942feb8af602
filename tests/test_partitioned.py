"""Fits to Dask frames and arrays equal those in memory."""

import os
import pickle
from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from sympy import exp

import symlik as sl
from symlik.partitioned import likelihood, survey


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    """So that the gathered sample is a small part of the rows, as it is at scale."""
    monkeypatch.setattr(survey, "SAMPLE", 300)


@pytest.fixture(scope="module")
def frame():
    rng, n = np.random.default_rng(7), 3000
    x, z, g = rng.normal(size=n), rng.uniform(1, 5, n), rng.choice(list("bcdefgh"), n)
    g[2001:2012] = "a"  # the reference level, in one partition only
    mu = np.exp(0.5 + 0.3 * x + 0.2 * (g == "c"))
    life = mu * rng.weibull(1.5, n)
    data = pd.DataFrame({"x": x, "z": z, "g": g, "count": rng.poisson(mu * z), "life": life})
    data["w"], data["site"] = rng.integers(0, 4, n), rng.integers(0, 40, n)
    data["y"] = 3 * np.exp(-0.5 * z) + rng.normal(0, 0.2, n)
    data["running"] = (life > 2) & (np.arange(n) > 2500)  # no censored row in most partitions
    data["seen"] = np.where(np.arange(n) < 400, life / 3, 0)
    data["answer"] = np.where((rng.random(n) < mu / (1 + mu)) & (np.arange(n) > 800), "yes", "no")
    data.loc[[5, 1500], "x"] = np.nan
    return data


def cut(data, edges=(0, 700, 700, 1900, 2500, 3000)):
    """Unequal partitions, one of them empty."""
    parts = [data.iloc[a:b] for a, b in pairwise(edges)]
    return dd.from_delayed([dask.delayed(part) for part in parts], meta=data.iloc[:0])


def assert_same(fit, expected):
    assert list(fit.params.index) == list(expected.params.index)
    assert_allclose(fit.params, expected.params, rtol=1e-9, atol=1e-11)
    assert_allclose(fit.se, expected.se, rtol=1e-9)
    assert_allclose(fit.loglik, expected.loglik, rtol=1e-12)
    for name in ("nobs", "dropped", "boundary", "aliased"):
        assert getattr(fit, name) == getattr(expected, name)


def lindley(**aids):
    @sl.family(**aids)
    def lindley(y: sl.NonNegative, theta: sl.Positive):
        return theta**2 / (1 + theta) * (1 + y) * exp(-theta * y)

    return lindley


DECAY = sl.Curve("a*exp(-k*z)", a=sl.Coef(2, by="g"), k=sl.Coef(1, domain=sl.Positive))
MODELS = {
    "sample": ("normal", "y", {}),
    "factor": ("poisson", "count ~ x + g", {"offset": "log(z)"}),
    "crossed": ("poisson", "count ~ x*g + C(site)", {"freq_weights": "w"}),
    "spread": ("normal", "y ~ z", {"sigma": "g"}),
    "aliased": ("poisson", "count ~ x + I(2*x) + z", {}),
    "centred": ("poisson", "count ~ center(x) + scale(log(z)) + poly(y, 3)", {}),
    "splines": ("poisson", "count ~ bs(x, df=6) + cr(z, df=3, constraints='center')", {"freq_weights": "w"}),
    "censored": ("weibull", "life ~ x", {"censored": "running", "entry": "seen"}),
    "curve": ("normal", "y", {"mu": DECAY}),
    "moving support": ("gev", "y ~ z", {}),
    "text response": ("bernoulli", "answer ~ x", {}),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_frame_gives_the_in_memory_fit(frame, name):
    family, response, options = MODELS[name]
    fit, expected = (sl.fit(family, response, data, **options) for data in (cut(frame), frame))
    assert_same(fit, expected)
    assert_allclose(fit.predict().compute(), expected.predict(), rtol=1e-8)
    assert str(fit).splitlines()[1:] == str(expected).splitlines()[1:]


def test_rows_that_do_not_fit_in_memory_are_read_again_in_few_passes(frame, monkeypatch):
    reads = []

    def partition(start):
        reads.append(start)
        return frame.iloc[start : start + 1000]

    monkeypatch.setattr(likelihood, "spare_memory", lambda: 0)
    data = dd.from_delayed([dask.delayed(partition)(start) for start in (0, 1000, 2000)], meta=frame.iloc[:0])
    assert_same(sl.fit("poisson", "count ~ x + z", data), sl.fit("poisson", "count ~ x + z", frame))
    assert 4 <= reads.count(0) <= 8
    monkeypatch.undo()
    reads.clear()
    sl.fit("poisson", "count ~ x + z", data)
    assert reads.count(0) == 2


def test_arrays_are_cut_at_the_same_rows(frame):
    design, y, offset = frame[["z", "y"]].assign(one=1.0).to_numpy(), frame["count"].to_numpy(), frame["life"] / 9
    expected = sl.fit("poisson", y, mu=design, offset=offset.to_numpy())
    lazy = da.from_array(design, chunks=(800, 2))
    fit = sl.fit("poisson", da.from_array(y, chunks=1100), mu=lazy, offset=offset.to_numpy())
    assert_same(fit, expected)
    assert_allclose(fit.predict(lazy, offset=0.5).compute(), expected.predict(design, offset=0.5), rtol=1e-9)
    sites = frame["site"].to_numpy()
    assert_allclose(fit.cov("robust", sites), expected.cov("robust", sites), rtol=1e-8)
    assert "fit of y" in str(fit)
    with pytest.raises(sl.DataError, match="Lengths differ"):
        sl.fit("poisson", y[1:], mu=lazy)


def test_frames_series_and_arrays_mix(frame):
    data, expected = cut(frame), sl.fit("poisson", "count ~ z", frame, freq_weights="w")
    assert_same(sl.fit("poisson", data["count"], data, mu="z", freq_weights=data["w"].values), expected)
    assert_same(sl.fit("poisson", "count ~ z", data, freq_weights=frame["w"].to_numpy()), expected)
    columns = {name: da.from_array(frame[name].to_numpy(), chunks=900) for name in ("count", "z", "w")}
    assert_same(sl.fit("poisson", "count ~ z", columns, freq_weights="w"), expected)
    assert_same(sl.fit("poisson", data["count"], mu=data[["z"]]), sl.fit("poisson", frame["count"], mu=frame[["z"]]))


def test_a_folder_that_is_partitioned_by_a_factor(frame, tmp_path):
    data = frame.assign(
        site=frame["site"].astype("Int64").mask(frame.index == 9), answer=pd.Categorical(frame["answer"])
    )
    data.to_parquet(tmp_path, partition_cols=["g"])
    lazy = dd.read_parquet(tmp_path)
    assert_same(*(sl.fit("bernoulli", "answer ~ g + C(site)", each) for each in (lazy, lazy.compute())))
    assert_same_fits(*(sl.fit_many("poisson", "count ~ x", each, by="g") for each in (lazy, lazy.compute())))


def test_any_scheduler_gives_the_same_bits(frame):
    fits = []
    for scheduler in ("synchronous", "threads"):
        with dask.config.set(scheduler=scheduler):
            fits.append(sl.fit("poisson", "count ~ x + g", dd.from_pandas(frame, 20)))
    assert fits[0].params.equals(fits[1].params)


def test_a_start_function_and_a_restricted_link(frame):
    family = lindley(start=lambda y: {"theta": 1 / y.mean()})
    assert_same(*(family.fit("life ~ x", each) for each in (cut(frame), frame)))
    assert_same_fits(*(family.fit_many("life", each, by="g") for each in (cut(frame), frame)))
    edge = pd.DataFrame({"x": np.tile(np.arange(6.0), 500), "y": np.tile([0, 0, 1, 0, 1, 1], 500)})
    with pytest.warns(sl.BoundaryWarning):
        fit, expected = (sl.fit("bernoulli", "y ~ x", each, links={"p": "log"}) for each in (cut(edge), edge))
    assert fit.boundary == expected.boundary
    assert_allclose(fit.params, expected.params, rtol=1e-6)


def test_categories_keep_their_order(frame):
    data = frame.assign(g=pd.Categorical(frame["g"], list("zhgfedcba")))
    assert_same(sl.fit("poisson", "count ~ g", cut(data)), sl.fit("poisson", "count ~ g", data))
    unknown = cut(frame).astype({"g": "category"})
    assert_same(sl.fit("poisson", "count ~ g", unknown), sl.fit("poisson", "count ~ g", unknown.compute()))


@pytest.mark.filterwarnings("ignore::symlik.BoundaryWarning")
def test_a_limit_is_diagnosed(frame):
    data = frame.assign(count=np.where(frame["g"] == "h", 0, frame["count"]))
    fit, expected = (sl.fit("poisson", "count ~ g", each) for each in (cut(data), data))
    assert fit.boundary == expected.boundary == ("mu[g[T.h]]",)
    assert_allclose(fit.params, expected.params, rtol=1e-7)


def test_inference_needs_no_collected_rows(frame):
    fit, expected = (sl.fit("poisson", "count ~ x + g", data, offset="log(z)") for data in (cut(frame), frame))
    for kind, cluster in [("expected", None), ("robust", None), ("robust", "site"), ("robust", "g")]:
        assert_allclose(fit.cov(kind, cluster), expected.cov(kind, cluster), rtol=1e-7, atol=1e-13)
    assert_allclose(fit.cov("robust", cut(frame)["site"]), expected.cov("robust", "site"), rtol=1e-7, atol=1e-13)
    assert_allclose(fit.confint("mu[x]"), expected.confint("mu[x]"), rtol=1e-7)
    assert_allclose(fit.predict_interval(frame.head(1)), expected.predict_interval(frame.head(1)), rtol=1e-7)
    smaller = [sl.fit("poisson", "count ~ x", data, offset="log(z)") for data in (cut(frame), frame)]
    assert_allclose(sl.lr_test(smaller[0], fit).pvalue, sl.lr_test(smaller[1], expected).pvalue, rtol=1e-6)
    assert_same(pickle.loads(pickle.dumps(fit)), expected)


def test_calls_for_each_row_are_lazy(frame):
    fit, expected = (sl.fit("normal", "y ~ x + g", data) for data in (cut(frame), frame))
    new = cut(frame.drop(columns="y").iloc[::-1])
    for result in (fit, expected):
        lazy = result.predict(new, 0.9)
        assert isinstance(lazy, da.Array)
        assert_allclose(lazy.compute(), expected.predict(new.compute(), 0.9), rtol=1e-8)
    assert_allclose(fit.residuals().compute(), expected.residuals(), atol=1e-8)
    for data in (None, new):
        wanted = expected.predict_interval(None if data is None else data.compute(), method="wald")
        pd.testing.assert_frame_equal(fit.predict_interval(data, method="wald").compute(), wanted, rtol=1e-8)
    draws = fit.simulate(2, rng=1).compute()
    assert draws.shape == (2, 3000)
    assert abs(np.nanstd(draws - expected.predict()) / fit.params["sigma"] - 1) < 0.05
    assert_allclose(fit.simulate(2, rng=1).compute(), draws)
    with pytest.raises(sl.DataError, match="method='wald'"):
        fit.predict_interval()
    with pytest.raises(sl.DataError, match="Unknown column 'x'"):
        fit.predict(new[["g"]])


@pytest.mark.parametrize(
    ("formula", "change", "message"),
    [
        ("count ~ I(z - z.mean())", {}, "depends on other rows"),
        ("count ~ bs(z, df=4, upper_bound=z.max())", {}, "differ between partitions"),
        ("count ~ zz", {}, "Did you mean 'z'"),
        ("count ~ z", {"count": -1}, "partition 3.*row 100 has -1"),
        ("count ~ z", {"z": np.inf}, "partition 3.*'z'.*row 100 has inf"),
        ("count ~ log(z)", {"z": -3.0}, "partition 3.*row 100, where z = -3"),
        ("count ~ g", {"g": "B"}, "'B' and 'b'"),
    ],
)
def test_bad_input_is_named(frame, formula, change, message):
    data = frame.copy()
    for name, value in change.items():
        data.loc[2000, name] = value
    with pytest.raises(sl.DataError, match=message):
        sl.fit("poisson", formula, cut(data))


def test_no_rows(frame):
    with pytest.raises(sl.DataError, match="all 3,000 have a missing value"):
        sl.fit("poisson", "count ~ x", cut(frame.assign(x=np.nan)))


def test_changed_data_are_noticed(frame):
    source = {"frame": frame}
    data = dd.from_delayed([dask.delayed(lambda: source["frame"])()], meta=frame.iloc[:0])
    fit = sl.fit("poisson", "count ~ z", data)
    source["frame"] = frame.assign(z=frame["z"] * 2)
    with pytest.raises(sl.DataError, match="changed"):
        fit.confint()


def assert_same_fits(fits, expected):
    assert fits.status.to_dict() == expected.status.to_dict()
    pd.testing.assert_frame_equal(fits.params, expected.params, rtol=1e-8)
    pd.testing.assert_frame_equal(fits.se, expected.se, rtol=1e-7)
    assert list(fits.errors.index) == list(expected.errors.index)


@pytest.mark.filterwarnings("ignore::symlik.BoundaryWarning")
def test_groups_are_fitted_where_they_are_sent(frame):
    data = frame.assign(half=frame["site"] % 2)
    data.loc[7, "z"] = -1.0  # spoils one group
    for by, formula in [("site", "count ~ center(log(z)) + answer"), (["g", "half"], "count ~ x")]:
        fits, expected = (sl.fit_many("poisson", formula, each, by=by) for each in (cut(data), data))
        assert_same_fits(fits, expected)
        key = fits.status.index[fits.status == "converged"][3]
        assert_same(fits[key], expected[key])


def test_a_memory_map_is_fitted_in_place(tmp_path, rng):
    import tracemalloc

    design = np.column_stack([np.ones(300_000), rng.normal(size=(300_000, 7))]).astype(np.float32).astype(float)
    y = rng.poisson(np.exp(design[:, 1] / 3)).astype(float)
    expected = sl.fit("poisson", y, mu=design)
    np.save(tmp_path / "y.npy", y)
    for dtype in (np.float64, np.float32):
        np.save(path := tmp_path / f"{dtype.__name__}.npy", design.astype(dtype))
        mapped = np.load(tmp_path / "y.npy", mmap_mode="r"), np.load(path, mmap_mode="r")
        tracemalloc.start()
        fit = sl.fit("poisson", mapped[0], mu=mapped[1])
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < y.nbytes / 2
        assert_same(fit, expected)


class TestOnACluster:
    @pytest.fixture(scope="class")
    @classmethod
    def client(cls):
        settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
        with LocalCluster(processes=True, **settings) as cluster, Client(cluster) as client:
            yield client

    def test_parquet_with_a_rare_level_and_an_empty_partition(self, client, frame, tmp_path):
        cut(frame).to_parquet(tmp_path)
        data = dd.read_parquet(tmp_path)
        assert 0 in data.map_partitions(len).compute().tolist()
        fit, expected = (sl.fit("poisson", "count ~ bs(x, df=4) + g", each) for each in (data, frame))
        assert_same(fit, expected)
        assert_allclose(fit.cov("robust", "site"), expected.cov("robust", "site"), rtol=1e-7, atol=1e-13)
        assert_allclose(fit.predict(data).compute(), expected.predict(), rtol=1e-8)

    def test_a_declared_family_and_a_curve_reach_the_workers(self, client, frame):
        family = lindley()
        fit, expected = (family.fit("life ~ x + g", each) for each in (cut(frame), frame))
        assert_same(fit, expected)
        assert_allclose(fit.confint("theta[x]"), expected.confint("theta[x]"), rtol=1e-7)
        assert_same(sl.fit("normal", "y", cut(frame), mu=DECAY), sl.fit("normal", "y", frame, mu=DECAY))

    def test_groups(self, client, frame):
        assert_same_fits(*(sl.fit_many("poisson", "count ~ x", each, by="site") for each in (cut(frame), frame)))

    def test_a_worker_is_killed_during_the_fit(self, client, frame, monkeypatch):
        sums, passes = likelihood.Partitioned.sums, []

        def sums_after_a_death(self, theta, mode):
            passes.append(mode)
            if len(passes) == 2:
                holder = next(worker for worker, keys in client.has_what().items() if keys)
                os.kill(client.run(os.getpid)[holder], 9)
            return sums(self, theta, mode)

        before = set(client.run(os.getpid).values())
        monkeypatch.setattr(likelihood.Partitioned, "sums", sums_after_a_death)
        assert_same(sl.fit("poisson", "count ~ x + g", cut(frame)), sl.fit("poisson", "count ~ x + g", frame))
        assert len(passes) > 2
        assert before - set(client.run(os.getpid).values())


def test_a_lazy_mean_needs_no_column_of_known_errors():
    frame = pd.DataFrame({"x": [0.0, 1, 2, 3], "y": [1.0, 2, 4, 4], "error": [0.1, 0.2, 0.1, 0.3]})
    fit = sl.fit("normal", "y ~ x", frame, sigma=sl.Fixed("error"))
    np.testing.assert_allclose(fit.predict(dd.from_pandas(frame[["x"]], 2)).compute(), fit.predict())
