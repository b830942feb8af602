"""The terms of censored and late rows, from closed tails and from quadrature."""

import ctypes

import mpmath
import numpy as np
import pytest
import sympy
from numpy.testing import assert_allclose
from specimens import AT, by_quadrature

import symlik as sl
from symlik.distribution import functions
from symlik.distribution.censoring import KINDS, CensoredRows
from symlik.loader import resolve
from symlik.numerics.kernel import ROW
from symlik.numerics.memory import address_of

INF = np.inf
both_forms = pytest.mark.parametrize("form", [resolve, by_quadrature])


def bound(code, at):
    return [at[name] for name in code.known], code.link(*(at[parameter.name] for parameter in code.parameters))


def terms(code, known, eta, lower, upper, entry=-INF, kinds=KINDS):
    """Fill a block as the sweep does, and call the routine on it."""
    varies = (True,) * (1 + len(known)) + tuple(np.ndim(row) > 0 for row in eta)
    rows, size = CensoredRows(code, varies, kinds), len(lower)
    block, bounds = np.full((code.density.inputs + code.density.outputs, ROW), np.nan), np.empty((2, ROW))
    for row, values, flag in zip(block, (lower, *known, *eta), varies, strict=False):
        row[: size if flag else 1] = values
    bounds[0, :size], bounds[1, :size], scratch = upper, entry, np.full(rows.scratch, np.nan)
    routine = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 5)(rows.address)
    routine(address_of(block), size, address_of(bounds), rows.context, address_of(scratch))
    return block[code.density.inputs :, :size]


def assert_terms_of(value, found, eta, tolerance):
    """Compare with a function's value and its differences in each predictor."""
    k, steps = len(eta), 1e-4 * np.eye(len(eta))
    expected = [value(eta), *((value(eta + h / 10) - value(eta - h / 10)) / 2e-5 for h in steps)]
    for a, b in zip(*np.tril_indices(k), strict=True):
        plus, minus = steps[a] + steps[b], steps[a] - steps[b]
        expected.append((value(eta + plus) + value(eta - plus) - value(eta + minus) - value(eta - minus)) / 4e-8)
    assert_allclose(found[0], expected[0], rtol=1e-10, atol=1e-12)
    assert_allclose(found[1 : 1 + k], expected[1 : 1 + k], rtol=tolerance, atol=tolerance)
    assert_allclose(found[1 + k :], expected[1 + k :], rtol=300 * tolerance, atol=300 * tolerance)


def check_every_kind_of_row(family, at):
    code = family.code
    known, eta = bound(code, at)
    a, b, c, d = family.quantile([0.05, 0.3, 0.6, 0.9], **at) - code.response.discrete
    d += 2 * code.response.discrete
    lower, upper = np.array([b, -INF, a, c, b, -INF, -INF, c]), np.array([INF, d, d, INF, d, INF, d, INF])
    entry = np.array([-INF] * 3 + [a, a] + [-INF] * 3)

    def value(eta):
        above = [functions.sf(code, end, known, eta) for end in (lower, upper, entry)]
        return np.log(above[2] / (above[0] - above[1]))

    assert_terms_of(value, terms(code, known, eta, lower, upper, entry), eta, 1e-6)


@pytest.mark.parametrize("name", AT)
def test_quadrature_differentiates_the_tails(name):
    check_every_kind_of_row(by_quadrature(name), AT[name])


@both_forms
@pytest.mark.parametrize("name", ["weibull", "lognormal", "gev", "generalized_pareto", "geometric"])
def test_rows_with_their_own_predictors_equal_rows_that_share_them(form, name):
    code, family = form(name).code, resolve(name)
    known, eta = bound(code, AT[name])
    a, b, c = family.quantile([0.1, 0.5, 0.95], **AT[name])
    ends = [b, b, -INF, a, c, b], [b, INF, b, c, INF, b], [-INF] * 4 + [a, a]
    shifts = np.linspace(0, 0.05, 6)
    together = terms(code, known, eta[:, None] + shifts, *ends)
    for row, shift in enumerate(shifts):
        alone = terms(by_quadrature(name).code, known, eta + shift, *ends)
        assert_allclose(together[:, row], alone[:, row], rtol=2e-5 if code.support else 1e-9, atol=1e-9)
    assert_allclose(together[:, 0], code.density(b, *known, *eta), rtol=1e-13)


@both_forms
@pytest.mark.parametrize(
    ("lower", "upper"), [(200, INF), (200, 201), (0, 1e-200), (1e-90, 3e-90), (1.5, 1.5 + 1e-11), (1e-3, INF)]
)
def test_far_tails_and_narrow_intervals(form, lower, upper):
    def value(log_scale, log_shape):
        hazards = [(mpmath.mpf(end) / mpmath.exp(log_scale)) ** mpmath.exp(log_shape) for end in (lower, upper)]
        return hazards[0] - (mpmath.log(-mpmath.expm1(hazards[0] - hazards[1])) if upper < INF else 0)

    eta = np.log([2, 1.5])
    with mpmath.workdps(60):
        exact = [float(mpmath.diff(value, list(eta), n)) for n in ((0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (0, 2))]
    assert_allclose(terms(form("weibull").code, [], eta, [lower], [upper])[:, 0], exact, rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize("name", ["gamma", "student_t", "lognormal"])
def test_rows_that_differ_only_in_location_or_scale_share_their_integrals(name):
    family, rng = by_quadrature(name), np.random.default_rng(0)
    known, eta = bound(family.code, AT[name])
    y, left, first = family.sample(40, rng=rng, **AT[name]), rng.random(40) < 0.3, eta[0] + rng.normal(size=40)
    ends = np.where(left, -INF, y), np.where(left, y, INF)
    shared = terms(family.code, known, [first, *eta[1:]], *ends, kinds={"left", "right"})
    apart = terms(family.code, known, np.broadcast_arrays(first, *eta[1:]), *ends)
    assert_allclose(shared, apart, rtol=1e-9, atol=1e-11)


@both_forms
def test_impossible_and_certain_rows(form):
    code = form("gev").code
    known, eta = bound(code, {"mu": 0, "sigma": 1, "xi": -0.5})  # it ends at 2
    found = terms(code, known, eta, [3, 2.5, -INF, 1, 1, 3], [INF, 4, 3, 5, INF, 3], [-INF] * 5 + [2.5])
    assert list(found[0, [0, 1, 5]]) == [INF] * 3
    assert not found[:, 2].any()
    assert_allclose(found[:, 3], found[:, 4], rtol=1e-12)
    code = form("binomial").code
    assert list(terms(code, [4], [0.0], [4, 1.2, -1], [INF, 1.7, 4])[0]) == [INF, INF, 0]


def test_a_break_that_moves():
    @sl.family
    def split_normal(y: sl.Real, mu: sl.Real, left: sl.Positive, right: sl.Positive):
        halves = [sympy.exp(-(((y - mu) / sigma) ** 2) / 2) for sigma in (left, right)]
        return sympy.sqrt(2 / sympy.pi) / (left + right) * sympy.Piecewise((halves[0], y < mu), (halves[1], True))

    check_every_kind_of_row(by_quadrature(split_normal), {"mu": 5, "left": 1, "right": 2})


def test_an_end_that_moves_where_the_density_is_not_zero():
    check_every_kind_of_row(by_quadrature("generalized_pareto"), {"sigma": 2, "xi": -1})


def test_a_point_mass_counts_at_the_upper_end_only():
    code = sl.zero_inflated("gamma").code
    known, eta = bound(code, {"mu": 3, "shape": 2, "pi": 0.25})
    assert_allclose(np.exp(-terms(code, known, eta, [0, -INF, -1], [INF, 0, INF])[0]), [0.75, 0.25, 1], rtol=1e-12)
