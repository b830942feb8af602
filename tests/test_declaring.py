"""What a declaration may say, and what is refused."""

from __future__ import annotations

import code
import math
from typing import Annotated

import numpy as np
import pytest
import sympy
from scipy import stats
from sympy import Abs, Piecewise, exp, pi, sqrt

import symlik as sl
from symlik import limits
from symlik.catalogue import declarations
from symlik.derive.checks import check_form, check_numbers
from symlik.derive.reading import read
from symlik.derive.text import from_text, to_text


def function(signature, density):
    scope = {name: getattr(sl, name) for name in ("Count", "Known", "NonNegative", "Positive", "Real", "Unit")}
    exec(f"import math, numpy as np\nfrom sympy import *\nk = Symbol('k')\ndef f({signature}): return {density}", scope)
    return scope["f"]


def check(signature, density):
    declaration = read(function(signature, density))
    check_form(declaration)
    check_numbers(declaration)
    return declaration


@pytest.mark.parametrize("name", declarations())
def test_the_catalogue_passes_the_checks_and_survives_its_text(name):
    declaration = declarations()[name]
    check_form(declaration)
    check_numbers(declaration)
    assert vars(from_text(to_text(declaration))) == vars(declaration)


@pytest.mark.parametrize(
    ("signature", "density", "cause"),
    [
        ("y: Positive, a: Positive", "2*a*exp(-a*y)", "its mass is 2 at a ="),
        ("y: Positive, a: Positive", "y**(a - 1)*exp(-y)", "does not integrate to 1"),
        ("y: Positive, a: Positive", "a/(1 + y)", "does not integrate to 1"),
        ("y: Real, a: Positive", "a*exp(-a*y)", "does not integrate to 1"),
        ("y: Positive, a: Positive", "-a*exp(-a*y)", "negative"),
        ("y: Count, p: Unit", "p*(1 - p)**(y + 1)", "does not sum to 1"),
        ("y: Positive, a: Positive, b: Positive", "a*b*exp(-a*b*y)", "a, b cannot be identified"),
        ("y: Positive, a: Positive, b: Positive", "a*exp(-a*y)", "b cannot be identified"),
        ("y: Positive, s: Positive", "Piecewise((1/s, y < s), (0, True))", "upper end .* depends on s"),
        ("y: Positive, s: Positive, a: Positive", "Heaviside(y - s)*a*s**a/y**(a + 1)", "lower end .* depends on s"),
        ("y: Real, m: Real, s: Positive", "exp(-Abs(y - m)/s)/(2*s)", "kink at y = m"),
        ("y: Real, m: Real", "Piecewise((exp(y - m)/4, y < m), (3*exp(m - y)/4, True))", "jump at y = m"),
        ("y: Count, n: Count", "Piecewise((1/(n + 1), y <= n), (0, True))", "Known"),
        ("y: Count, s: Positive", "(y + 1)**(-s - 1)/zeta(s + 1)", "zeta, which cannot be compiled"),
        ("y: Count, a: Positive", "a**y/factorial(y)/Sum(a**k/factorial(k), (k, 0, oo))", "Sum from 0 to oo"),
        ("y: Count, a: Positive", "a**y/Sum(a**k, (k, 0, 10**9))", "up to 100 terms"),
        ("y: NonNegative, a: Positive", "Piecewise((1/2, Eq(y, 0)), (a*exp(-a*y)/3, True))", "does not integrate"),
        ("y: Positive, a: Positive", "besseli(2, a*y)", "order 2"),
        ("y: Positive, a: Positive", "exp(-y**a)/Integral(exp(-y**a), (y, 0, oo))", "Integral"),
        ("y: Positive, a: Positive", "a*exp(-a*y*Symbol('b'))", "b, which is not among its arguments"),
        ("y: Positive, a: Positive", "a*math.exp(-a*y)", "from sympy"),
        ("y: Positive, a: Positive", "a*np.exp(-a*y)", "from sympy"),
        ("y: Real, a: Positive", "a*exp(-a*y) if y > 0 else 0", "Piecewise"),
        ("y: Positive, gamma: Positive", "y**(gamma - 1)*exp(-y)/gamma(gamma)", "hides a function"),
        ("y: Positive, a: Positive", "10**10000*a*exp(-a*y)", "bits, which is the limit"),
        ("y: Positive, a: Positive", "None", "return"),
        ("y: Positive, offset: Positive", "offset*exp(-offset*y)", "'offset' is reserved"),
        ("y: Positive, a", "a*exp(-a*y)", "a has no domain"),
        ("y: Positive, a: float", "a*exp(-a*y)", "not a domain"),
        ("y: Positive, a: Positive = 1", "a*exp(-a*y)", "default"),
        ("y: Positive, *a: Positive", "exp(-y)", "own name"),
        ("y: Positive", "exp(-y)", "no parameter"),
        ("y: Real, a: Positive", "Piecewise((a, sin(y) + y > a), (0, True))", "cannot be solved for y"),
        (
            "y: Positive, a: Positive",
            f"Add(*(y**j for j in range({limits.DENSITY_SIZE})))",
            "terms, which is the limit",
        ),
        ("y: Positive, a: Positive", "sin(" * 70 + "y" + ", evaluate=False)" * 70, "deep, which is the limit"),
    ],
)
def test_a_refusal_gives_its_cause(signature, density, cause):
    with pytest.raises(sl.DeclarationError, match=cause):
        sl.family(function(signature, density))


@pytest.mark.parametrize(
    ("signature", "density"),
    [
        ("y: Real, s: Positive", "exp(-Abs(y)/s)/(2*s)"),
        (
            "y: Real, m: Real, s: Positive, t: Positive",
            "sqrt(2/pi)/(s + t)*exp(-(y - m)**2/2/Piecewise((s, y < m), (t, True))**2)",
        ),
        ("y: Real, m: Real, r: Positive", "Max(0, 3/(4*r)*(1 - ((y - m)/r)**2))"),
        ("y: Real, k: Positive, loc: Real", "Piecewise((k*(y - loc)**(k - 1)*exp(-(y - loc)**k), y > loc))"),
        ("y: Real, m: Real", "exp(-(y - m - 1000)**2/2)/sqrt(2*pi)"),
        ("y: Real, m: Real, s: Positive", "sech(pi*(y - m)/(2*s))/(2*s)"),
        ("y: Positive, c: Positive", "sqrt(c/(2*math.pi))*exp(-c/(2*y))/y**1.5"),
        ("y: Positive, m: Real, s: Positive", "s/(pi*y*((log(y) - m)**2 + s**2))"),
        ("y: Positive, c: Positive, t: Real", "c*exp(-c*y)*(1 - t + 2*t*exp(-c*y))"),
        (
            "y: Positive, b: Positive, a: Positive, low: Known[Positive]",
            "Piecewise((a/b*(1 + (y - low)/b)**(-a - 1), y > low))",
        ),
        ("y: Positive, a: Positive", "a**200*y**199*exp(-a*y)/factorial(199)"),
        ("y: Positive, a: Positive", "10**6*a*(1 + a*y)**(-10**6 - 1)"),
        ("y: Positive, a: Positive", "Piecewise((exp(-y/a**20)/a**20/(1 - exp(-1/a**20)), y < 1))"),
        ("y: Count, r: Positive", "r*beta(y + 1, r + 1)"),
    ],
)
def test_awkward_but_sound_densities_are_accepted(signature, density):
    declaration = check(signature, density)
    assert from_text(to_text(declaration)).parameters == declaration.parameters


def test_a_binomial_coefficient_implies_its_bound():
    trials = sl.family(function("y: Count, p: Unit, n: Known[Count]", "binomial(n, y)*p**y*(1 - p)**(n - y)"))
    assert trials.code.constant([3, 4], 3)[0].tolist() == [pytest.approx(0, abs=1e-14), math.inf]
    assert trials.code.support(3, 0.0).tolist() == [0, 3]


def test_names_mean_only_what_the_author_meant():
    @sl.family
    def gamma(block: sl.Real, pi: sl.Real, E: sl.Positive):
        return exp(-(((block - pi) / E) ** 2) / 2) / (E * sqrt(2 * sympy.pi))

    assert gamma.parameters == ("pi", "E")
    assert gamma.nll([0.5], pi=2, E=3) == pytest.approx(-stats.norm.logpdf(0.5, 2, 3))


def test_a_name_or_docstring_stays_text():
    def density(y: sl.NonNegative, θ: sl.Positive):
        return θ * exp(-θ * y)

    density.__name__ = 'x""" + str(1/0) + """\n1/0'
    density.__doc__ = '"""\r1/0 # coding: utf-7 \\N{x} \0 {{ 1/0 }} \u2028 \\'
    declared = sl.family(density, links={"θ": sl.Link(density.__doc__, lambda x: 2 * x, lambda eta: eta / 2)})
    assert (declared.name, declared.code.description) == (density.__name__, density.__doc__)
    assert declared.nll([1.0], θ=2) == pytest.approx(2 - math.log(2))


def test_a_postponed_annotation_may_name_a_local_domain():
    Correlation = Annotated[float, sl.Interval(-1, 1)]

    @sl.family
    def tilted(y: Correlation, slope: Correlation):
        return (1 + slope * y) / 2

    assert tilted.code.parameters[0].link == "scaled logit"
    assert tilted.nll([0.5, 2], slope=-0.4) == pytest.approx([-math.log(0.4), math.inf])


def test_a_declaration_needs_no_source_file():
    console = code.InteractiveConsole()
    lines = ["import symlik as sl, sympy", "@sl.family", "def typed(y: sl.Positive, a: sl.Positive):"]
    for line in [*lines, "    return a * sympy.exp(-a * y)", ""]:
        console.push(line)
    assert console.locals["typed"].fit([1.0, 3.0]).params["a"] == pytest.approx(0.5)


def test_a_power_of_the_distance_has_derivatives_at_the_centre():
    @sl.family
    def exponential_power(y: sl.Real, m: sl.Real, b: sl.Positive):
        return b * exp(-(Abs(y - m) ** b)) / (2 * sympy.gamma(1 / b))

    at_centre, beside = exponential_power.hessian([1, 1 + 1e-12], m=1, b=3)
    assert at_centre == pytest.approx(beside, abs=1e-9)


def rayleigh(y: sl.Positive, s: sl.Positive):
    return y / s**2 * exp(-(y**2) / (2 * s**2))


def test_the_optional_aids_reach_the_family():
    aided = sl.family(cdf=lambda s, y: 1 - exp(-(y**2) / (2 * s**2)), start={"s": 2}, links={"s": "inverse"})(rayleigh)
    (parameter,) = aided.code.parameters
    assert (parameter.start, parameter.link, parameter.predictors) == (2, "inverse", sl.Interval(0))
    assert aided.cdf([1.0], s=2) == pytest.approx(stats.rayleigh.cdf(1, scale=2))
    guessed = sl.family(rayleigh, start=lambda y: {"s": np.mean(y)})
    assert guessed.guess([1, 3]) == {"s": 2}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"cdf": lambda y, s: 1 - exp(-y / s)}, "does not match its density"),
        ({"start": {"sigma": 1}}, "Unknown parameter 'sigma'"),
        ({"start": {"s": -1}}, "inside"),
        ({"start": {"s": "1"}}, "number"),
        ({"links": {"s": "lgo"}}, "Did you mean 'log'"),
        ({"links": {"s": sl.Link("cube", lambda s: s**3, sqrt)}}, "does not undo"),
        ({"links": {"s": sl.Link("odd", lambda s: sympy.log(1 - s), lambda eta: 1 - exp(eta))}}, "not a real number"),
    ],
)
def test_a_wrong_aid_is_refused(options, cause):
    with pytest.raises(sl.DeclarationError, match=cause):
        sl.family(**options)(rayleigh)


def test_a_moving_support_gives_its_ends_and_breaks():
    @sl.family
    def two_piece(y: sl.Real, m: sl.Real, s: sl.Positive):
        z = Piecewise((y - m, y < m), ((y - m) / s, True))
        return Piecewise((pi / (2 * (1 + s)) * sympy.cos(pi * z / 2), (y > m - 1) & (y < m + s)), (0, True))

    assert two_piece.code.support(5.0, math.log(2)) == pytest.approx([4, 7])
    assert two_piece.code.breaks(5.0, math.log(2)).tolist() == [5]
