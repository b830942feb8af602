"""Closed forms against SciPy's quadrature of the density, at points that the derivation did not look at."""

import math
import os
import subprocess
import sys
import zlib
from itertools import pairwise

import numpy as np
import pytest
import sympy
from published import PUBLISHED, phi
from scipy import integrate

from symlik.catalogue import declarations
from symlik.declare.domains import Positive, Real, Unit
from symlik.derive import combinators
from symlik.derive.closed import closed_forms
from symlik.derive.logarithm import log_density
from symlik.derive.numbers import exact
from symlik.derive.reading import read
from symlik.derive.support import breaks, support
from symlik.derive.tails import Q
from symlik.derive.units import Units, units

CATALOGUE = declarations()
COMBINED = [
    combinators.zero_inflated(CATALOGUE["weibull"]),
    combinators.shifted(CATALOGUE["gamma"]),
    combinators.shifted(CATALOGUE["lognormal"]),
    combinators.truncated(CATALOGUE["normal"], -1, 2),
    combinators.truncated(CATALOGUE["weibull"], 1),
    combinators.mixture([CATALOGUE["exponential"], CATALOGUE["weibull"]]),
]
OUTSIDE = """lindley maxwell dagum generalized_beta_2 generalized_normal hyperbolic_secant levy
exponentiated_exponential logit_normal log_series gompertz_makeham weibull_3 positive_normal"""


def laplace(y: Real, mu: Real, b: Positive):
    return sympy.exp(-abs(y - mu) / b) / (2 * b)


def two_normals(y: Real, a: Real, s: Positive, b: Real, t: Positive, w: Unit):
    return w * phi((y - a) / s) / s + (1 - w) * phi((y - b) / t) / t


DECLARED = [*(PUBLISHED[name][0] for name in OUTSIDE.split()), laplace, two_normals]
FAMILIES = CATALOGUE | {each.__name__: read(each) for each in DECLARED} | {each.name: each for each in COMBINED}

# What must be found. Information is listed by the number of entries that may stay open.
OPEN_ENTRIES = {
    "skew_normal": 6,
    "sinh_arcsinh": 10,
    "johnson_su": 7,
    "exgaussian": 6,
    "gompertz": 2,
    "birnbaum_saunders": 2,
    "beta_binomial": 3,
    "negative_binomial": 1,
    "generalized_poisson": 1,
    "zero_inflated_negative_binomial": 1,
    "hurdle_negative_binomial": 1,
    "gompertz_makeham": 6,
    "two_normals": 15,
    "truncated_weibull": 3,
    "mixture_exponential_weibull": 10,
}
WITH_QUANTILE = """normal cauchy logistic gumbel sinh_arcsinh johnson_su gev exponential lognormal weibull loglogistic
frechet rayleigh half_normal lomax burr gompertz generalized_pareto kumaraswamy dagum levy exponentiated_exponential
logit_normal weibull_3 positive_normal shifted_lognormal truncated_weibull"""
WITH_TAILS = f"""{WITH_QUANTILE} birnbaum_saunders geometric lindley gompertz_makeham laplace two_normals
zero_inflated_weibull truncated_normal mixture_exponential_weibull"""
WITHOUT_MOMENTS = """skew_normal sinh_arcsinh gompertz birnbaum_saunders von_mises beta_binomial logit_normal
gompertz_makeham two_normals truncated_weibull mixture_exponential_weibull"""
SUFFICIENT = """normal exponential gamma lognormal inverse_gaussian inverse_gamma rayleigh half_normal nakagami beta
von_mises bernoulli binomial poisson geometric zero_truncated_poisson zero_inflated_poisson hurdle_poisson lindley
maxwell levy logit_normal log_series positive_normal truncated_normal"""

every_family = pytest.mark.parametrize("name", FAMILIES)


class Member:
    """A family at one point, with expectations by QUADPACK or by summing."""

    def __init__(self, declaration, sign):
        self.declaration = declaration
        rng = np.random.default_rng(zlib.crc32(declaration.name.encode()))
        self.point = dict.fromkeys(declaration.known, 9.0)
        for symbol, domain in declaration.parameters.items():
            low, high = (0.3, 0.7) if domain.high == 1 else (2.5, 3.1) if domain.low == 0 else (0.25, 0.3)
            # QUADPACK and a short sum cannot follow a tail that spreads over many decades.
            widens = symbol.name == ("alpha" if declaration.response.discrete else "sigma")
            size = rng.uniform(low, high) / (6 if widens else 1)
            self.point[symbol] = size * (sign if domain.low < 0 else 1)
        self.log = log_density(declaration.density, declaration.domains)
        ends = support(declaration) or (exact(declaration.response.low), exact(declaration.response.high))
        self.low, self.high = map(self.number, ends)
        self.cuts = [*map(self.number, breaks(declaration)), -1, 0, 0.5, 1, 3, 10]
        self._log = self.function(self.log)

    def number(self, expr):
        return float(sympy.S(expr).xreplace({symbol: sympy.Float(x) for symbol, x in self.point.items()}))

    def function(self, expr, argument=None):
        compiled = sympy.lambdify([argument or self.declaration.y, *self.point], expr, "scipy", dummify=True)
        return lambda y: compiled(np.float64(y), *self.point.values())

    def expect(self, expr, up_to=math.inf):
        function, high = self.function(expr), min(self.high, up_to)

        def integrand(y):
            with np.errstate(all="ignore"):
                density = np.exp(self._log(y))
                return np.nan_to_num(np.where(density > 1e-200, density * function(y), 0))

        if self.declaration.response.discrete:
            return integrand(np.arange(self.low, min(high, 2000) + 1)).sum()
        cuts = sorted({self.low, high, *(cut for cut in self.cuts if self.low < cut < high)})
        pieces = [integrate.quad(integrand, a, b, epsabs=1e-9, full_output=True)[0] for a, b in pairwise(cuts)]
        return sum(pieces) + sum(integrand(y) for y in self.declaration.masses if y <= high)

    def meets(self, found):
        return found is not None and all(self.number(condition) > 0.1 for condition in found.conditions)


def members(name):
    signed = any(domain.low < 0 for domain in FAMILIES[name].parameters.values())
    return [Member(FAMILIES[name], sign) for sign in ((1, -1) if signed else (1,))]


@every_family
def test_information_is_the_variance_of_the_score(name):
    information = closed_forms(FAMILIES[name]).information
    assert sum(entry is None for entry in information.values()) <= OPEN_ENTRIES.get(name, 0)
    for member in members(name):
        for (a, b), entry in information.items():
            if member.meets(entry):
                wanted = member.expect(member.log.diff(a) * member.log.diff(b))
                assert member.number(entry.value) == pytest.approx(wanted, rel=1e-6, abs=1e-7), (a, b)


@every_family
def test_moments_are_those_of_the_density(name):
    y, (mean, variance) = FAMILIES[name].y, closed_forms(FAMILIES[name]).moments
    assert (mean and variance) or name in WITHOUT_MOMENTS.split()
    for member in members(name):
        if member.meets(mean):
            centre = member.number(mean.value)
            assert centre == pytest.approx(member.expect(y), rel=1e-6, abs=1e-7)
            if member.meets(variance):
                assert member.number(variance.value) == pytest.approx(member.expect((y - centre) ** 2), rel=1e-5)


@pytest.mark.parametrize("name", WITH_TAILS.split())
def test_tails_are_integrals_of_the_density(name):
    tails = closed_forms(FAMILIES[name]).tails
    assert tails.quantile is not None or name not in WITH_QUANTILE.split()
    for member in members(name):
        for y in [2.0] if member.declaration.response.discrete else [0.4, 0.9, 1.7]:
            if member.low < y < member.high:
                wanted = member.expect(1, up_to=y)
                assert member.function(tails.cdf)(y) == pytest.approx(wanted, abs=1e-7)
                assert member.function(tails.sf)(y) == pytest.approx(1 - wanted, abs=1e-7)
        for q in (0.1, 0.8) if tails.quantile is not None else ():
            assert member.function(tails.cdf)(member.function(tails.quantile, Q)(q)) == pytest.approx(q)


@every_family
def test_statistics_give_the_nll_and_the_estimates(name):
    found = closed_forms(FAMILIES[name]).statistics
    assert bool(found and found.sufficient) == (name in SUFFICIENT.split())
    for member in members(name) if found and (found.sufficient or found.estimates) else ():
        means = {mean: member.expect(atom) for mean, atom in found.means.items()}
        for parameter, estimate in found.estimates.items():
            assert member.number(estimate.xreplace(means)) == pytest.approx(member.point[parameter], rel=1e-5)
        if found.sufficient:
            entropy = member.number(found.nll.xreplace(means)) + member.expect(found.constant)
            assert entropy == pytest.approx(member.expect(-member.log), rel=1e-6, abs=1e-6)


def test_a_declared_cdf_serves_where_none_is_derived():
    def density(y: Real, s: Positive):
        return 1 / (sympy.pi * s * sympy.cosh(y / s))

    declaration = read(density, cdf=lambda y, s: 2 * sympy.atan(sympy.exp(y / s)) / sympy.pi)
    tails = closed_forms(declaration).tails
    assert (tails.cdf, tails.sf, tails.cancels) == (declaration.cdf, 1 - declaration.cdf, True)


def test_a_shifted_exponential_gets_no_information_from_its_hessian():
    declaration = combinators.shifted(CATALOGUE["exponential"])
    _, loc = declaration.parameters
    assert closed_forms(declaration).information[loc, loc] is None


@pytest.mark.parametrize(
    ("name", "low", "high"), [("normal", -60, math.inf), ("exponential", 0, 900), ("gumbel", -math.inf, 90)]
)
def test_a_truncation_that_is_far_out_at_generic_parameters_still_counts(name, low, high):
    declaration = combinators.truncated(CATALOGUE[name], low, high)
    closed, (*_, scale) = closed_forms(declaration), declaration.parameters
    assert set(units(declaration).values()) == {Units()}
    member = Member(declaration, 1)
    member.point[scale] = 0.002 if name == "exponential" else 70
    assert member.function(closed.tails.cdf)(5) == pytest.approx(member.expect(1, up_to=5))
    wanted = [declaration.y, *(member.log.diff(a) * member.log.diff(b) for a, b in closed.information)]
    for found, expr in zip([closed.moments[0], *closed.information.values()], wanted, strict=True):
        assert found is None or member.number(found.value) == pytest.approx(member.expect(expr))


def test_a_taper_that_shows_only_in_the_far_tail_still_counts():
    def density(y: Positive, a: Positive):
        return (a / (1 + y) + sympy.Rational(1, 10**12)) * (1 + y) ** -a * sympy.exp(-y / 10**12)

    declaration = read(density)
    y, (a,) = declaration.y, declaration.parameters
    assert closed_forms(declaration).tails is None or closed_forms(declaration).tails.sf.has(sympy.exp(-y / 10**12))
    assert closed_forms(declaration).information[a, a] is None


def test_high_powers_are_not_multiplied_out():
    def density(y: Positive, a: Positive, b: Positive, c: Positive):
        rate = (a / (a + b + c + 1)) ** 60 + (b / (1 + b)) ** 500 + c
        return rate * sympy.exp(-rate * y)

    closed = closed_forms(read(density))
    assert closed.tails.quantile is not None
    assert all(entry is None or sympy.count_ops(entry.value) < 1000 for entry in closed.information.values())


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("normal", [Units(location=True, power=1), Units(power=1)]),
        ("exponential", [Units(power=-1)]),
        ("nakagami", [Units(power=2), Units()]),
        ("lognormal", [Units(log_power=1), Units()]),
        ("gompertz", [Units(power=-1), Units(power=-1)]),
        ("inverse_gaussian", [Units(power=1), Units(power=1)]),
        ("weibull_3", [Units(location=True, power=1), Units(power=1), Units()]),
        ("zero_inflated_weibull", [Units(power=1), Units(), Units()]),
        ("two_normals", [Units(location=True, power=1), Units(power=1)] * 2 + [Units()]),
        ("positive_normal", [Units(power=1), Units(power=1)]),
        ("von_mises", [Units(period=2 * math.pi), Units()]),
        ("truncated_weibull", [Units(), Units()]),
        ("lindley", [Units()]),
        ("beta", [Units(), Units()]),
        ("poisson", [Units()]),
    ],
)
def test_units(name, wanted):
    assert list(units(FAMILIES[name]).values()) == wanted


def test_closed_forms_do_not_depend_on_the_hash_seed():
    script = (
        "from symlik.catalogue import declarations; from symlik.derive.closed import closed_forms\n"
        "for name in ('burr', 'von_mises', 'hurdle_poisson'):\n"
        "    c = closed_forms(declarations()[name]); print(c.information, c.moments, c.tails, c.statistics)"
    )
    outputs = {
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in ("1", "2")
    }
    assert len(outputs) == 1
