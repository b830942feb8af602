"""Formulas give formulaic's own names and columns, without its traps."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from formulaic import model_matrix
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

import symlik as sl
from symlik.model import transforms


@pytest.fixture(scope="module")
def frame():
    rng, n = np.random.default_rng(3), 600
    data = pd.DataFrame({"x": rng.normal(size=n), "z": rng.uniform(1, 5, n), "k": rng.integers(1, 13, n)})
    data["a"], data["b"] = (
        rng.choice(["lo", "mid", "hi"], n).astype(object),
        rng.choice(list("pqrstuv"), n).astype(object),
    )
    data["c"], data["flag"] = pd.Categorical(rng.choice(["u", "d"], n), ["u", "d"]), rng.random(n) < 0.4
    data["odd name"], data["w"] = rng.normal(size=n), rng.integers(0, 4, n)
    data["y"] = 1 + data["x"] + (data["b"] == "q") + rng.normal(size=n)
    data["count"] = rng.poisson(np.exp(1 + 0.3 * data["x"]))
    return data


def assert_same(fit, expected, names=True):
    assert not names or list(fit.params.index) == list(expected.params.index)
    assert_allclose(fit.params, expected.params, rtol=1e-8, atol=1e-10)
    assert_allclose(fit.se, expected.se, rtol=1e-7)
    assert_allclose(fit.loglik, expected.loglik, rtol=1e-11)


FORMULAS = [
    "1",
    "x + z",
    "0 + x",
    "x - 1 + a",
    "a + b + c + flag",
    "0 + b + a",
    "a*b",
    "a:b",
    "0 + a:b",
    "b*x",
    "b:x",
    "a:b:x + c",
    "b/x",
    "a/c",
    "(a + c + x)**2",
    "a*b*c - a:b:c",
    "C(k) + x",
    "C(k // 3)",
    "C(k > 6) + I(x > 0)",
    "C(flag)",
    "C(b, Treatment('s'))",
    "C(b, contr.treatment(base='t')):x",
    "C(b, contr.SAS)",
    "C(b, Sum) * c",
    "C(a, contr.helmert) + C(b, contr.diff)",
    "C(k, contr.poly)",
    "C(a, levels=['mid', 'lo', 'hi'])",
    "C(a, [[1, 0], [1, 1], [-2, 3]])",
    "log(z) + I(x**2) + {1/z} + np.sin(x) + exp(x)",
    "`odd name` + I(`odd name`**2) + Q('odd name'):x",
    "center(x) + scale(z) + standardize(k)",
    "scale(log(z)):a + center(x):center(z)",
    "poly(x, 3) + poly(z, 2, raw=True)",
    "bs(x, df=5) + a",
    "0 + bs(z, df=5, include_intercept=True)",
    "bs(z, df=5, include_intercept=True)",
    "bs(z, knots=[2, 3], degree=1):c",
    "bs(x, df=4):bs(z, df=3)",
    "0 + cr(z, df=4)",
    "cr(z, df=4, constraints='center') + cc(x, df=3, constraints='center')",
    "b:poly(x, 2)",
    "np.where(x > 0, z, 0) + np.maximum(z - 3, 0)",
    "I(a == 'lo'):x + I(flag & (x > 0))",
]


@pytest.mark.parametrize("text", FORMULAS)
def test_names_columns_and_predictions_are_formulaics(frame, text):
    design = model_matrix(text, frame)
    fit, matrix = sl.fit("normal", f"y ~ {text}", frame), np.asarray(design, dtype=float)
    assert list(fit.params.index) == [*(f"mu[{name}]" for name in design.columns), "sigma"]
    coefficients, squares = np.linalg.lstsq(matrix, frame["y"])[:2]
    assert_allclose(fit.params.iloc[:-1], coefficients, rtol=1e-7, atol=1e-9)
    variances = np.diag(np.linalg.inv(matrix.T @ matrix)) * squares / len(frame)
    assert_allclose(fit.se.iloc[:-1], np.sqrt(variances), rtol=1e-6)
    for rows in ([17], [400, 3, 3, 250]):
        assert_allclose(fit.predict(frame.iloc[rows].drop(columns="y")), matrix[rows] @ coefficients, atol=1e-8)


def test_a_dot_stands_for_the_columns_with_no_other_part(frame):
    data = frame[["count", "x", "a", "z", "w", "odd name"]]
    fit = sl.fit("poisson", "count ~ .", data, offset="log(z)", freq_weights="w")
    assert_same(fit, sl.fit("poisson", "count ~ x + a + `odd name`", data, offset="log(z)", freq_weights="w"))


def test_names_as_files_have_them(frame):
    names = {"y": "Sepal.Length", "z": "Petal.Width", "x": "dose_\N{MICRO SIGN}g", "a": "class"}
    text = "log(Sepal.Length + 9) ~ log(Petal.Width) + I(dose_\N{MICRO SIGN}g**2) + class:I(Q('class') != 'lo.')"
    fit = sl.fit("normal", text, frame.rename(columns=names))
    assert_same(fit, sl.fit("normal", "log(y + 9) ~ log(z) + I(x**2) + a:I(a != 'lo.')", frame), names=False)
    assert sl.fit("normal", "log(Sepal.Length + 9) ~ .", frame[["y", "z"]].rename(columns=names)).params.size == 3


def test_a_model_matrix_keeps_its_names(frame):
    assert_same(sl.fit("normal", frame["y"], mu=model_matrix("x + a", frame)), sl.fit("normal", "y ~ x + a", frame))


def test_a_long_formula(rng):
    data = {f"x{j}": rng.normal(size=1300) for j in range(600)}
    fit = sl.fit("normal", f"y ~ {' + '.join(data)}", data | {"y": rng.normal(size=1300)})
    assert len(fit.params) == 602


def test_every_parameter_takes_a_formula(frame):
    fit = sl.fit("normal", "y ~ b*x", frame, sigma="C(k) + z")
    mu, sigma = (np.asarray(model_matrix(text, frame), float) for text in ("b*x", "C(k) + z"))
    assert_same(fit, sl.fit("normal", frame["y"], mu=mu, sigma=sigma), names=False)
    assert_same(fit, sl.fit("normal", frame["y"], mu=sparse.csr_array(mu), sigma=sparse.coo_matrix(sigma)), names=False)
    assert_allclose(fit.predict(frame, "sigma"), np.exp(sigma @ fit.params.filter(like="sigma")))
    assert "sigma[odd name]" in sl.fit("normal", "y", frame, sigma="odd name").params


@pytest.mark.parametrize("text", ["0 + b + C(k)", "b + C(k) + x", "C(k):x + b:z + a", "b:C(k > 6) + x"])
def test_codes_and_sparse_designs_equal_the_dense_fit(frame, text):
    matrix, options = np.asarray(model_matrix(text, frame), float), {"freq_weights": frame["w"] + 0.5}
    dense = sl.fit("negative_binomial", frame["count"] * frame["k"], mu=matrix, **options)
    coded = sl.fit("negative_binomial", f"I(count * k) ~ {text}", frame, **options)
    packed = sl.fit("negative_binomial", frame["count"] * frame["k"], mu=sparse.csc_array(matrix), **options)
    for fit in (coded, packed):
        assert_same(fit, dense, names=False)
        for kind, cluster in [("observed", None), ("expected", None), ("robust", None), ("robust", frame["k"])]:
            assert_allclose(fit.cov(kind, cluster), dense.cov(kind, cluster), rtol=1e-6, atol=1e-10)
    for new in (matrix[:5], sparse.csr_matrix(matrix[:5])):
        assert_allclose(packed.predict(new), dense.predict(new), rtol=1e-8)


def test_an_empty_cell_and_a_nested_factor_are_aliased(frame):
    data = frame[(frame["a"] != "lo") | (frame["b"] != "s")].assign(half=lambda data: data["b"] > "r")
    assert sl.fit("normal", "y ~ a*b", data).aliased == ("mu[a[T.lo]:b[T.s]]",)
    assert sl.fit("normal", "y ~ b + half", data).aliased == ("mu[half]",)
    assert sl.fit("normal", "y ~ half + b", data).aliased == ("mu[b[T.v]]",)


def test_a_million_rows_with_a_thousand_levels_never_become_dense(rng):
    n, effects = 1_000_000, rng.normal(0, 0.3, 1000)
    codes = rng.integers(0, 1000, n)
    data = pd.DataFrame({"g": pd.Categorical(codes), "y": rng.poisson(np.exp(effects[codes]))})
    sl.fit("poisson", "y ~ 0 + g", data.head(30_000))
    tracemalloc.start()
    fit = sl.fit("poisson", "y ~ 0 + g", data)
    means = fit.predict(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 80 * n
    assert_allclose(means, data.groupby("g", observed=True)["y"].transform("mean"), rtol=1e-9)


@pytest.mark.parametrize("convert", [pl.from_pandas, lambda data: pl.from_pandas(data).lazy(), pa.table, dict])
def test_frames_of_every_kind_give_the_same_fit(frame, convert):
    data = frame.assign(c=frame["c"].cat.as_ordered(), k=frame["k"].astype("Int16"), b=frame["b"].astype("category"))
    data["flag"] = data["flag"].astype("boolean")
    for row, name in enumerate(["x", "a", "b", "c", "k", "flag", "count"]):
        data.loc[row, name] = None
    text = "count ~ center(x) + a + b + C(k) + flag + bs(z, df=4)"
    fit, expected = sl.fit("poisson", text, convert(data)), sl.fit("poisson", text, data)
    assert_same(fit, expected)
    assert fit.dropped == 6
    assert_allclose(fit.predict(convert(data)), expected.predict(data), rtol=1e-9)
    assert_allclose(expected.predict(convert(data)), fit.predict(data), rtol=1e-9)


def test_an_order_of_levels_is_kept(frame):
    order = ["lo", "mid", "hi"]
    ordered = frame.assign(a=pd.Categorical(frame["a"], order, ordered=True))
    for data in (ordered, pa.table(ordered), pl.from_pandas(frame).cast({"a": pl.Enum(order)})):
        assert list(sl.fit("normal", "y ~ a", data).params.index[1:3]) == ["mu[a[T.mid]]", "mu[a[T.hi]]"]


class TestFormulaicsTraps:
    def test_an_unseen_level_is_not_the_baseline(self, frame):
        with pytest.raises(sl.DataError, match="'top' in row 1"):
            sl.fit("normal", "y ~ a", frame).predict({"a": ["lo", "top"]})

    @pytest.mark.parametrize("dtype", [np.int32, np.float32, np.uint32])
    def test_narrow_columns_do_not_overflow(self, frame, dtype):
        data = frame.assign(k=frame["k"] * 30_011)
        text = "y ~ I(k**2) + I(-k) + k:I(k*k)"
        assert_same(
            sl.fit("normal", text, data.astype({"k": dtype})), sl.fit("normal", text, data.astype({"k": float}))
        )

    def test_booleans_add_as_numbers(self, frame):
        data = frame.assign(both=frame["flag"] * 1.0 + (frame["x"] > 0), e=np.exp(frame["flag"] * 1.0))
        fit = sl.fit("normal", "y ~ I(flag + (x > 0)) + exp(flag)", data)
        assert_same(fit, sl.fit("normal", "y ~ both + e", data), names=False)

    def test_one_missing_value_under_a_transform_drops_one_row(self, frame):
        data = frame.assign(x=frame["x"].mask(frame.index == 4))
        fit = sl.fit("normal", "y ~ center(x)", data)
        assert fit.dropped == 1
        assert_same(fit, sl.fit("normal", "y ~ center(x)", frame.drop(4)))

    def test_a_polars_nan_is_missing(self):
        data = pl.DataFrame({"y": [1.0, 2.0, 4.0, 3.0, 9.0], "x": [1.0, float("nan"), 2.0, None, 5.0]})
        assert sl.fit("poisson", "y ~ x", data).dropped == 2

    def test_unused_levels_are_left_out(self, frame):
        data = frame.assign(
            a=pd.Categorical(frame["a"], ["none", "hi", "lo", "mid"]), x=frame["x"].mask(frame["a"] == "hi")
        )
        assert list(sl.fit("normal", "y ~ a + x", data).params.index) == [
            "mu[Intercept]",
            "mu[a[T.mid]]",
            "mu[x]",
            "sigma",
        ]

    def test_the_order_of_levels_does_not_depend_on_the_dtype(self, frame):
        expected, table = sl.fit("normal", "y ~ b + C(k)", frame), pa.table(frame)
        encoded = {name: table[name].dictionary_encode() for name in ("b", "k")}
        for data in (
            frame.astype({"b": "string", "k": "UInt8"}),
            frame.astype({"b": "category", "k": "category"}),
            frame.convert_dtypes(dtype_backend="pyarrow"),
            pl.from_pandas(frame).cast({"b": pl.Categorical}),
            pa.table({"y": table["y"], **encoded}),
        ):
            assert_same(sl.fit("normal", "y ~ b + C(k)", data), expected)

    def test_a_column_inside_a_spline_counts_as_used(self, frame):
        fit = sl.fit("normal", "y ~ bs(x, df=4)", frame.assign(x=frame["x"].mask(frame.index < 3)))
        assert fit.dropped == 3
        assert np.isnan(fit.predict({"x": [0.0, np.nan]})).tolist() == [False, True]

    def test_a_column_may_share_a_functions_name(self, frame):
        data = frame.rename(columns={"z": "scale", "x": "log", "a": "C"})
        fit = sl.fit("normal", "y ~ scale(scale) + log + log(scale) + C(C)", data)
        assert_same(fit, sl.fit("normal", "y ~ scale(z) + x + log(z) + a", frame), names=False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y ~ 1/z", r"I\(1/z\)"),
        ("y ~ x + z**2", r"I\(z\*\*2\)"),
        ("y ~ z^2", r"I\(z\*\*2\)"),
        ("y ~ log(z)**2", r"I\(log\(z\)\*\*2\)"),
        ("y ~ x/z", r"I\(x/z\)"),
        ("y ~ z*z", r"I\(z\*z\)"),
        ("y ~ 2*z", r"I\(2\*z\)"),
        ("y ~ x - z", r"I\(x - z\)"),
        ("y ~ -z", "not arithmetic"),
        ("y ~ z - 3", "not arithmetic"),
        ("y ~ z + 3", "formula"),
        ("y ~ z**0.5", r"I\(z\*\*0.5\)"),
        ("y ~ I(z^2)", r"z \*\* 2"),
        ("y ~ log(x)", r"log\(x\) is nan in row 1, where x = -2.55"),
        ("y ~ center(log(x))", "in row 1, where x = -2.55"),
        ("y ~ bs(log(x), df=4)", "in row 1, where x = -2.55"),
        ("y ~ lgo(z)", "Did you mean 'log'"),
        ("y ~ log(zz)", "Did you mean 'z'"),
        ("y ~ log(max)", "Unknown column 'max'"),
        ("y ~ x + offset(log(z))", "offset="),
        ("y ~ x + odd name", "backticks"),
        ("y ~ x | a", "several parts"),
        ("y ~ (1 | a)", "formula"),
        ("y ~ x +", "Cannot read"),
        ("y ~ 0", "no columns"),
        ("~ x", "needs a response"),
        ("y ~ C(a, Treatment('top'))", "top"),
        ("y ~ C(a, levels=['lo', 'hi'])", "'mid'"),
        ("poly(y, 2) ~ x", "one column"),
        ("y ~ poly(x, 10**7)", "limit"),
        ("y ~ " + "*".join(f"I(x + {j})" for j in range(25)), "too many terms"),
    ],
)
def test_a_formula_that_would_mislead_is_refused(frame, text, message):
    with pytest.raises(sl.DataError, match=message):
        sl.fit("normal", text, frame)


@pytest.mark.parametrize("term", ["I(z - z.mean())", "I(z / z.max())", "I(z / max(z))", "C(z > np.median(z))"])
def test_a_term_that_looks_at_other_rows_is_not_repeated(frame, term):
    fit = sl.fit("normal", f"y ~ {term}", frame.sort_values("z"))
    with pytest.raises(sl.DataError, match="depends on other rows"):
        fit.predict(frame.head(3))


def test_a_spline_refuses_to_extrapolate_unless_told(frame):
    with pytest.raises(sl.DataError, match="extrapolation"):
        sl.fit("normal", "y ~ bs(z, df=4)", frame).predict({"z": [9.0]})
    fit = sl.fit("normal", "y ~ bs(z, df=4, extrapolation='clip')", frame)
    assert_allclose(*fit.predict({"z": [9.0, frame["z"].max()]}))


@pytest.mark.parametrize("text", [text for text in FORMULAS if any(f"{name}(" in text for name in transforms.STATEFUL)])
def test_transforms_learn_from_weights_as_from_repeated_rows(frame, text):
    repeated = frame.loc[frame.index.repeat(frame["w"])]
    assert_same(sl.fit("normal", f"y ~ {text}", frame, freq_weights="w"), sl.fit("normal", f"y ~ {text}", repeated))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.floats(-1e300, 1e300), st.integers(1, 5)), min_size=1, max_size=30), st.integers(0, 30))
def test_quantiles_of_weighted_parts_are_exact(pairs, split):
    x, w = np.array(pairs).T
    shares = np.array([0, 0.2, 1 / 3, 0.5, 0.9, 1])
    found = transforms.quantiles(lambda f: [f(x[:split], w[:split]), f(x[split:], w[split:])], shares)
    assert_allclose(found, np.quantile(np.repeat(x, w.astype(int)), shares), rtol=1e-12, atol=1e-14 * abs(x).max())
