"""Arrays and frames as they come, bad input, and the caller's data."""

import datetime
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import symlik as sl

Y = np.array([2, 0, 3, 1, 7, 4, 5, 9])
X = np.column_stack([np.ones(8), np.arange(8)])
DATA = pd.DataFrame({"y": Y, "x": X[:, 1], "g": list("abababab"), "t": np.arange(1.0, 9)})


def changed(values, place, value):
    values = np.array(values, dtype=object if isinstance(value, str) or value is None else float)
    values[place] = value
    return values


def read_only(values):
    values = values.astype(float)
    values.flags.writeable = False
    return values


def unaligned(values):
    return np.frombuffer(b"\0" + values.astype(float).tobytes(), offset=1).reshape(values.shape)


EITHER = {
    "list": np.ndarray.tolist,
    "tuple": lambda v: tuple(v.tolist()),
    "int8": lambda v: v.astype(np.int8),
    "uint64": lambda v: v.astype(np.uint64),
    "float16": lambda v: v.astype(np.float16),
    "float32": lambda v: v.astype(np.float32),
    "longdouble": lambda v: v.astype(np.longdouble),
    "big-endian": lambda v: v.astype(">f8"),
    "object": lambda v: v.astype(object),
    "strided": lambda v: np.repeat(v.astype(float), 3, axis=0)[::3],
    "reversed": lambda v: v[::-1].astype(float)[::-1],
    "fortran": lambda v: np.asfortranarray(v, float),
    "read-only": read_only,
    "unaligned": unaligned,
    "masked": np.ma.array,
}
COLUMNS = {
    "series": pd.Series,
    "index": pd.Index,
    "nullable": lambda v: pd.Series(v, dtype="Int64"),
    "nullable array": lambda v: pd.array(v, dtype="Float32"),
    "arrow-backed": lambda v: pd.Series(v, dtype="int32[pyarrow]"),
    "sparse": lambda v: pd.Series(v, dtype="Sparse[float]"),
    "decimal": lambda v: [Decimal(int(each)) for each in v],
    "arrow decimal": lambda v: pd.Series([Decimal(int(each)) for each in v], dtype=pd.ArrowDtype(pa.decimal128(5))),
    "polars": pl.Series,
    "arrow": pa.array,
    "chunked": lambda v: pa.chunked_array([v[:3], v[3:]]),
    "one column": lambda v: v[:, None],
    "one-column frame": lambda v: pd.DataFrame({"y": v}),
}
DESIGNS = {
    "frame": pd.DataFrame,
    "nullable frame": lambda v: pd.DataFrame(v).convert_dtypes(),
    "polars": pl.DataFrame,
    "arrow": lambda v: pa.table({"one": v[:, 0], "x": v[:, 1]}),
    "csr": sparse.csr_matrix,
    "coo of integers": lambda v: sparse.coo_array(v.astype(int)),
    "columns reversed": lambda v: v[:, ::-1].copy()[:, ::-1],
}


@pytest.fixture(scope="module")
def expected():
    return sl.fit("poisson", Y.astype(float), mu=X, freq_weights=Y + 1.0, offset=X[:, 1])


@pytest.mark.parametrize("kind", EITHER | COLUMNS)
def test_columns_as_they_come(expected, kind):
    convert = (EITHER | COLUMNS)[kind]
    y, w, x = convert(Y), convert(Y + 1), convert(np.arange(8))
    assert_allclose(sl.fit("poisson", y, mu=X, freq_weights=w, offset=x).params, expected.params, rtol=1e-12)
    fit = sl.fit("poisson", "y ~ x", {"y": y, "x": x, "w": w}, freq_weights="w", offset="x")
    assert_allclose(fit.params, expected.params, rtol=1e-12)


@pytest.mark.parametrize("kind", EITHER | DESIGNS)
def test_designs_as_they_come(expected, kind):
    design = (EITHER | DESIGNS)[kind](X)
    fit = sl.fit("poisson", Y, mu=design, freq_weights=Y + 1, offset=X[:, 1])
    assert_allclose(fit.params, expected.params, rtol=1e-10)
    assert_allclose(fit.predict(design, offset=X[:, 1]), expected.predict(), rtol=1e-10)


def test_a_design_frame_is_matched_by_name():
    fit = sl.fit("poisson", Y, mu=DATA[["x", "t"]])
    assert list(fit.params.index) == ["mu[x]", "mu[t]"]
    assert_allclose(fit.predict(DATA[["t", "g", "x"]]), fit.predict())


def test_a_structured_array_is_a_frame():
    records = DATA[["y", "x"]].to_records(index=False)
    assert_allclose(sl.fit("poisson", "y ~ x", records).params, sl.fit("poisson", Y, mu=X).params)


def test_a_single_value_stands_for_every_row():
    fit = sl.fit("poisson", "y ~ x + g", DATA, offset="log(t)")
    expected = fit.predict({"x": [0, 1], "g": ["b", "b"], "t": [2, 2]})
    assert_array_equal(fit.predict({"x": [0, 1], "g": "b", "t": 2}), expected)
    assert_array_equal(fit.predict({"x": 1, "g": "b", "t": 2}), expected[1:])
    assert_allclose(sl.fit("normal", Y, sigma=np.array(2.0), censored=np.False_).se, 2 / np.sqrt(8))


def test_masked_values_are_missing():
    y, design = np.ma.array(Y, mask=Y == 7), np.ma.array(X.astype(int), mask=X == 2)
    fit, kept = sl.fit("poisson", y, mu=design), [0, 1, 3, 5, 6, 7]
    assert fit.dropped == 2
    assert_allclose(fit.params, sl.fit("poisson", Y[kept], mu=X[kept]).params)


def test_missing_values_in_used_columns_are_dropped_and_counted():
    data = DATA.assign(x=changed(DATA["x"], 1, np.nan), g=changed(DATA["g"], 2, None), unused=np.nan)
    data["t"] = pd.array(changed(DATA["t"], 5, np.nan), "Float64")
    fit = sl.fit("poisson", "y ~ x + g", data, offset="log(t)")
    assert (fit.nobs, fit.dropped) == (5, 3)
    assert "3 rows dropped" in str(fit)
    assert_allclose(fit.params, sl.fit("poisson", "y ~ x + g", DATA.drop([1, 2, 5]), offset="log(t)").params)
    for values in (fit.predict(), fit.predict(data)):
        assert np.flatnonzero(np.isnan(values)).tolist() == [1, 2, 5]
    assert np.isnan(fit.predict({"x": [None], "g": [None], "t": [1]})).all()
    assert fit.predict(data.iloc[:0]).shape == (0,)


@pytest.mark.parametrize(
    ("outcomes", "one"),
    [
        (["no", "yes", "yes"], "yes"),
        (pd.Categorical(["well", "ill", "ill"], ["well", "ill"]), "ill"),
        (pd.Categorical([0, 1, 1], [1, 0]), 1),
        (pl.Series(["dead", "live", "live"]), "live"),
    ],
)
def test_a_text_response_for_a_binary_family(outcomes, one):
    fit = sl.fit("bernoulli", outcomes)
    assert_allclose(fit.params["p"], 2 / 3)
    assert f"is 1 for {one!r}" in str(fit)


def test_a_boolean_response():
    assert_allclose(sl.fit("bernoulli", "y > 2", DATA).params, sl.fit("bernoulli", Y > 2).params)
    assert_allclose(sl.fit("bernoulli", pd.Series(Y > 2, dtype="boolean")).params["p"], 5 / 8)


def poisson(response="y ~ x", data=DATA, **options):
    return lambda: sl.fit("poisson", response, data, **options)


def call(family, response, data=None, **options):
    return lambda: sl.fit(family, response, data, **options)


SHUFFLED = DATA.iloc[::-1]
TEXT = DATA.assign(x=changed(np.arange(8) + 0.5, 6, "n/a"))
BAD = {
    "negative count": (poisson(data=DATA.assign(y=changed(Y, 3, -1))), r"\('y'\), but row 3 has -1"),
    "fractional count": (call("poisson", changed(Y, 2, 0.5)), "row 2 has 0.5"),
    "zero for a positive family": (call("gamma", Y), "row 1 has 0"),
    "row after dropped ones": (
        poisson(data=DATA.assign(x=changed(Y, 0, np.nan), y=changed(Y, 5, -2))),
        "row 5 has -2",
    ),
    "more successes than trials": (call("binomial", Y, n=8), "n = 8.*row 7 has 9"),
    "fractional trials": (call("binomial", Y, n=changed(Y + 1, 4, 9.5)), "for n, but row 4 has 9.5"),
    "no trials": (call("binomial", Y), "needs n"),
    "NaN response": (call("normal", changed(Y, 4, np.nan)), "row 4 has nan"),
    "NaN in a series": (call("normal", pd.Series(changed(Y, 4, np.nan), dtype="Float64")), "row 4 has nan"),
    "None in a list": (call("normal", [1.0, None, 2.0]), "row 1 has nan"),
    "infinite response": (call("normal", changed(Y, 4, np.inf)), "row 4 has inf"),
    "text response": (call("normal", changed(Y, 2, "three")), "row 2 has 'three'"),
    "complex response": (call("normal", Y + 1j), "complex"),
    "matrix response": (call("normal", X), r"shape \(8, 2\)"),
    "frame response": (call("normal", DATA), "4 columns"),
    "scalar response": (call("normal", 3.0), "one value for each row"),
    "three outcomes": (call("bernoulli", list("abca")), "two levels"),
    "NaN in a design": (call("poisson", Y, mu=changed(X, (5, 1), np.nan)), "row 5, column 1, has nan"),
    "None in a design": (call("poisson", Y, mu=changed(X, (5, 1), None)), "row 5, column 1, has nan"),
    "text in a design": (call("poisson", Y, mu=changed(X, (5, 1), "?")), "column 1.*row 5 has '\\?'"),
    "inf in a sparse design": (
        call("poisson", Y, mu=sparse.csr_array(changed(np.eye(8)[:, :3], (5, 1), np.inf))),
        "row 5",
    ),
    "factor in a design": (call("poisson", Y, mu=DATA[["x", "g"]]), "column 'g'"),
    "inf in a column": (poisson(data=DATA.assign(x=changed(Y, 6, np.inf))), "'x', but row 6 has inf"),
    "flat design": (call("poisson", Y, mu=X[:, 1]), r"x\[:, None\]"),
    "list of columns": (poisson("y", mu=["x", "t"]), r"formula: 'x \+ t'"),
    "coefficient without a curve": (poisson("y", mu=sl.Coef(1, by="g")), "inside a curve"),
    "ragged design": (call("poisson", [1, 2], mu=[[1, 2], [1]]), "same length"),
    "short design": (call("poisson", Y, mu=X[1:]), "Lengths differ.*8 rows.*7 rows"),
    "short weights": (poisson(freq_weights=[1, 2]), "Lengths differ"),
    "ragged dict": (poisson(data={"y": Y, "x": Y[1:]}), "Lengths differ"),
    "negative weight": (poisson(freq_weights=changed(Y, 6, -1)), "freq_weights, but row 6 has -1"),
    "NaN weight": (poisson(freq_weights=changed(Y, 6, np.nan)), "freq_weights, but row 6 has nan"),
    "weights": (poisson(weights=Y), "freq_weights.*sl.Fixed.*offset"),
    "no exposure": (poisson(offset="log(x)"), "-inf in row 0, where x = 0"),
    "no rows": (call("poisson", []), "no rows"),
    "empty frame": (poisson("y ~ bs(x, df=4) + g", DATA.iloc[:0]), "no rows"),
    "all missing": (poisson("y ~ center(x)", DATA.assign(x=np.nan)), "all 8 have a missing value"),
    "no weight": (poisson(freq_weights=np.zeros(8)), "no rows"),
    "unknown column": (poisson("y ~ X"), "Unknown column 'X'. Did you mean 'x'"),
    "unknown response": (poisson("Y"), "Did you mean 'y'"),
    "unknown family": (call("poison", Y), "Did you mean 'poisson'"),
    "unknown option": (poisson(ofset="t"), "Did you mean 'offset'"),
    "unknown link": (poisson(links={"mu": "sqr"}), "sqrt"),
    "unknown start": (poisson(start={"mu[X]": 1}), r"Did you mean 'mu\[x\]'"),
    "unknown offset": (poisson(offset={"mean": "t"}), "mean"),
    "no data": (call("poisson", "y ~ x"), "no data"),
    "formula without data": (call("poisson", Y, mu="x"), "no data"),
    "data of the wrong kind": (call("poisson", Y, X), "must be a frame"),
    "two predictors": (poisson(mu="t"), "two predictors"),
    "duplicate column": (poisson(data=pd.concat([DATA, DATA[["x"]]], axis=1)), "more than one column named 'x'"),
    "negative fixed value": (call("normal", Y, sigma=-1), "sigma"),
    "error of zero": (call("normal", Y, sigma=sl.Fixed(Y)), "sigma, but row 1 has 0"),
    "series against series": (call("poisson", DATA["y"], offset=SHUFFLED["t"]), "indexes"),
    "series against data": (poisson(freq_weights=SHUFFLED["t"]), "indexes"),
    "series against design": (call("poisson", DATA["y"], mu=SHUFFLED[["x"]]), "indexes"),
    "frame against design": (call("poisson", DATA[["y"]], mu=SHUFFLED[["x"]]), "indexes"),
    "fixed series": (call("normal", DATA["y"], sigma=sl.Fixed(SHUFFLED["t"])), "indexes"),
    "series in a dict": (poisson(data={"y": DATA["y"], "x": SHUFFLED["x"]}), "indexes"),
    "stray cell": (poisson(data=TEXT), "'x' looks numeric, but 'n/a' in row 6"),
    "stray cell in text": (poisson(data=pl.from_pandas(TEXT.astype({"x": str}))), "'n/a' in row 6"),
    "stray cell in a transform": (poisson("y ~ log(x)", TEXT), "'n/a' in row 6"),
    "stray cell in a spline": (poisson("y ~ bs(x, df=4)", TEXT), "'n/a' in row 6"),
    "stray cell in a product": (poisson("y ~ I(2 * x)", TEXT.astype({"x": str})), "'n/a' in row 6"),
    "stray cell in an offset": (poisson("y", TEXT, offset="x"), "row 6 has 'n/a'"),
    "stray cell after dropped rows": (poisson(data=TEXT.assign(y=changed(Y, 0, np.nan))), "'n/a' in row 6"),
    "stray cell among zeros": (poisson(data=DATA.assign(x=changed(["0"] * 4 + ["1"] * 4, 2, "?"))), "'\\?' in row 2"),
    "mostly below a limit": (
        poisson(data={"y": np.arange(60), "x": ["<LOD"] * 40 + [f"1.{j}" for j in range(20)]}),
        "'<LOD' in row 0",
    ),
    "decimal commas": (poisson(data=DATA.assign(x=[f"{j},5" for j in range(8)])), "looks numeric"),
    "dates": (poisson(data=DATA.assign(x=pd.date_range("2020", periods=8))), "dates"),
    "polars dates": (poisson(data=pl.DataFrame({"y": Y, "x": [datetime.date(2020, 1, j + 1) for j in Y]})), "dates"),
    "levels differ in case": (poisson("y ~ g", DATA.assign(g=changed(DATA["g"], 2, "A"))), "'A' and 'a'"),
    "levels differ in spaces": (poisson("y ~ C(g)", DATA.assign(g=changed(DATA["g"], 2, "a "))), "'a' and 'a '"),
    "a number and its text": (poisson("y ~ C(g)", DATA.assign(g=[1, "1", 2, 2, 1, 1, 2, 2])), "1 and '1'"),
    "outcomes differ in case": (call("bernoulli", ["yes", "Yes", "yes"]), "'Yes' and 'yes'"),
}


@pytest.mark.parametrize("name", BAD)
def test_bad_input_is_named(name):
    fit, message = BAD[name]
    with pytest.raises(sl.DataError, match=message):
        fit()


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_one_bad_value_among_many_rows_is_found(rng, value):
    y, design = rng.poisson(2, 50_000).astype(float), np.column_stack([np.ones(50_000), rng.normal(size=50_000)])
    with pytest.raises(sl.DataError, match="row 31337, column 1"):
        sl.fit("poisson", y, mu=changed(design, (31337, 1), value))
    with pytest.raises(sl.DataError, match="row 31337"):
        sl.fit("poisson", changed(y, 31337, value))


def test_text_that_is_meant_as_a_factor_is_accepted(quiet):
    for column, term in [
        (["1", "2", "3+", "1"] * 2, "g"),
        (["10001", "10002", "n/a", "10001"] * 2, "C(g)"),
        (pd.Categorical(["a", "A", "b", "a"] * 2), "g"),
        (["1.5", "2.5", "?", "1.5"] * 2, "np.where(g == '?', 'unknown', np.where(g == '1.5', 'low', 'high'))"),
        (["a", "A", "b", "a"] * 2, "C(g, levels=['a', 'A', 'b'])"),
    ]:
        assert len(sl.fit("poisson", f"y ~ {term}", DATA.assign(g=column)).params) == 3


@pytest.mark.parametrize(
    ("new", "message"),
    [
        ({"x": [1.0], "t": [1]}, "Unknown column 'g'"),
        ({"x": [1.0], "g": ["a"]}, "Unknown column 't'"),
        ({"x": [1.0, 2.0], "g": ["a", "c"], "t": [1, 1]}, "'c' in row 1"),
        ({"x": ["high"], "g": ["a"], "t": [1]}, "row 0 has 'high'"),
        ({"x": [np.inf], "g": ["a"], "t": [1]}, "row 0 has inf"),
        ({"x": [1.0], "g": ["a"], "t": [-1]}, "where t = -1"),
    ],
)
def test_bad_new_data_are_named(new, message):
    fit = sl.fit("poisson", "y ~ x + g", DATA, offset="log(t)")
    with pytest.raises(sl.DataError, match=message):
        fit.predict(new)
    assert_allclose(fit.predict(DATA), fit.predict())


@pytest.mark.parametrize(
    "options",
    [
        {"mu": "C(id)"},
        {"mu": "name"},
        {"mu": "C(id // 300):C(id % 300)"},
        {"mu": "C(id % 6000) + C(id % 6001)"},
        {"mu": "C(id % 20000, contr.helmert)"},
        {"mu": "C(id % 6000)", "sigma": "C(id % 6001)"},
        {"mu": np.zeros((1, 10**6))},
        {"mu": sparse.eye_array(90_000)},
    ],
)
def test_too_many_coefficients_are_refused_in_little_memory(options):
    data = {"y": np.arange(90_000.0), "id": np.arange(90_000)}
    data["name"] = np.char.add("id", data["id"].astype(str))
    with pytest.raises(sl.DataError, match="limits are"):
        sl.fit("normal", "y", data, **options)


def test_known_values_and_offsets():
    errors = DATA["t"].to_numpy()
    fit = sl.fit("normal", "y", DATA, sigma=sl.Fixed("t"))
    assert_allclose(fit.params["mu"], np.average(Y, weights=errors**-2))
    assert_allclose(fit.se["mu"], (errors**-2).sum() ** -0.5)
    assert_allclose(fit.predict({"t": [3.0]}, "variance"), 9)
    assert_allclose(sl.fit("normal", Y, mu=4).params["sigma"], np.sqrt(np.mean((Y - 4) ** 2)))
    assert_allclose(sl.fit("negative_binomial", Y, alpha=0).loglik, sl.fit("poisson", Y).loglik)
    assert_allclose(sl.fit("binomial", "y", DATA, n="t + 4").params["p"], Y.sum() / (errors + 4).sum())
    exposed = sl.fit("poisson", "y", DATA, offset="log(t)")
    assert_allclose(exposed.predict({"t": [1, 10]}), Y.sum() / errors.sum() * np.array([1, 10]))
    averages = sl.fit("normal", "y", DATA, offset={"sigma": "-log(t) / 2"})
    assert_allclose(averages.params["mu"], np.average(Y, weights=errors))


def test_every_parameter_may_be_fixed():
    fit = sl.fit("normal", Y, mu=3, sigma=2)
    assert len(fit.params) == 0
    assert_allclose(fit.loglik, -np.sum((Y - 3) ** 2 / 8 + np.log(2 * np.sqrt(2 * np.pi))))


def test_a_row_of_no_weight_is_not_there():
    data = DATA.assign(w=[0, 1, 1, 1, 1, 1, 1, 2], g=changed(DATA["g"], 0, "rare"), y=changed(Y, 0, -1))
    fit = sl.fit("poisson", "y ~ g", data, offset="log(x)", freq_weights="w")
    assert_allclose(fit.params, sl.fit("poisson", "y ~ g", data.iloc[[1, 2, 3, 4, 5, 6, 7, 7]], offset="log(x)").params)
    assert (fit.nobs, fit.dropped) == (8, 0)


def test_the_callers_data_are_never_changed():
    data = DATA.assign(y=Y + 1.0, x=changed(DATA["x"], 1, np.nan), c=Y > 4, g=pd.Categorical(DATA["g"], list("bza")))
    before, options = data.copy(), {"offset": {"scale": "log(t)"}, "start": {"shape": 2}}
    sl.fit("weibull", "y ~ center(x) + g", data, censored="c", freq_weights="t", **options).confint("shape")
    pd.testing.assert_frame_equal(data, before)
    assert options == {"offset": {"scale": "log(t)"}, "start": {"shape": 2}}
    unsorted = sparse.csr_array((np.ones(24), np.tile([1, 0, 1], 8), np.arange(0, 25, 3)))
    sl.fit("poisson", Y, mu=unsorted)
    assert_array_equal(unsorted.indices, np.tile([1, 0, 1], 8))


def test_later_changes_to_small_data_change_no_result():
    y, design, data = Y.astype(float), X.copy(), {"y": Y.astype(float), "x": X[:, 1].copy(), "g": Y % 3}
    fits = [sl.fit("poisson", y, mu=design), sl.fit("poisson", "y ~ x", data)]
    before = [(fit.confint(), fit.predict(), fit.cov("robust")) for fit in fits]
    clustered = fits[1].cov("robust", "g")
    y[:], design[:], data["x"][:], data["y"][:], data["g"] = 1, 2, 3, 4, Y % 2
    for fit, results in zip(fits, before, strict=True):
        for now, then in zip((fit.confint(), fit.predict(), fit.cov("robust")), results, strict=True):
            assert_array_equal(now, then)
    assert_array_equal(fits[1].cov("robust", "g"), clustered)


def test_later_changes_to_large_data_are_refused(rng):
    n = 150_000
    y, design = rng.poisson(2, n).astype(float), np.column_stack([np.ones(n), rng.normal(size=n)])
    frame = pd.DataFrame({"y": y, "x": design[:, 1]})
    fit, from_frame = sl.fit("poisson", y, mu=design), sl.fit("poisson", "y ~ x", frame)
    params, kept = fit.params, pickle.loads(pickle.dumps(fit))
    assert np.shares_memory(fit._fitted.reading.rows["design:mu"], design)
    design[77, 1] += 50
    for use in (fit.confint, fit.predict, lambda: fit.cov("robust")):
        with pytest.raises(sl.DataError, match="changed"):
            use()
    assert_array_equal(fit.params, params)
    frame.loc[77, "x"] += 50
    if int(pd.__version__.split(".")[0]) >= 3:  # which copies a column before writing to it
        assert_allclose(from_frame.confint(), kept.confint(), rtol=1e-7)
