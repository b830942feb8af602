"""The formulas that `derive()` shows."""

import pytest
import sympy
from sympy import Rational, exp

import symlik as sl
from symlik.catalogue import declarations
from symlik.declare.domains import Positive
from symlik.derive.derivation import derivation
from symlik.derive.display import Mean
from symlik.derive.reading import read

CATALOGUE = declarations()


def derived(name):
    return derivation(CATALOGUE[name])


def estimate(expr, y, sample):
    """An estimate's value for a sample."""
    return expr.replace(Mean, lambda x: sum(x.subs(y, value) for value in sample) / len(sample))


def test_two_heads_have_likelihood_a_quarter_for_a_fair_coin():
    coin = derived("bernoulli")
    y, p = coin.symbols
    assert exp(-2 * coin.nll.subs({y: 1, p: Rational(1, 2)})) == Rational(1, 4)


def test_heads_heads_tails_peaks_at_two_thirds():
    coin = derived("bernoulli")
    y, p = coin.symbols
    assert sympy.solve(sum(coin.score[0].subs(y, toss) for toss in (1, 1, 0)), p) == [Rational(2, 3)]
    assert estimate(coin.mle["p"], y, (1, 1, 0)) == Rational(2, 3)


def test_bernoulli_information():
    coin = derived("bernoulli")
    p = coin.symbols["p"]
    assert coin.fisher[0] == 1 / (p * (1 - p))
    assert coin.fisher[0].subs(p, Rational(1, 2)) == 4


def test_exponential_and_normal_estimates():
    waits, normal = derived("exponential"), derived("normal")
    assert waits.mle == {"rate": 1 / Mean(waits.symbols["y"])}
    y = normal.symbols["y"]
    assert normal.mle == {"mu": Mean(y), "sigma": sympy.sqrt(Mean((y - Mean(y)) ** 2))}
    assert estimate(normal.mle["sigma"], y, (1, 2, 6)) == sympy.sqrt(Rational(14, 3))


@pytest.mark.parametrize(
    ("name", "inverse_link", "weights"),
    [
        ("normal", lambda f: f, lambda mu, sigma: (1 / sigma**2, 1 / sigma**2)),
        ("bernoulli", lambda f: 1 / (1 + exp(-f)), lambda mu: (1, mu * (1 - mu))),
        ("poisson", exp, lambda mu: (1, mu)),
    ],
)
def test_gradient_and_hessian_of_a_curve(name, inverse_link, weights):
    found, (a, b) = derived(name), sympy.symbols("a b", real=True)
    y, first, *others = found.symbols
    f = sympy.Function("f", real=True)(a, b)
    mu = inverse_link(f)
    nll, (on_residual, on_slopes) = found.nll.subs(first, mu), weights(mu, *others)
    residual = on_residual * (mu - y)
    assert sympy.cancel(nll.diff(a) - residual * f.diff(a)) == 0
    assert sympy.cancel(nll.diff(a, b) - on_slopes * f.diff(a) * f.diff(b) - residual * f.diff(a, b)) == 0


def test_poisson_constant_is_the_log_factorial():
    found = derived("poisson")
    y, mu = found.symbols
    assert found.nll == mu - y * sympy.log(mu) + sympy.loggamma(y + 1)


@pytest.mark.parametrize("name", ["student_t", "weibull", "generalized_pareto", "beta", "binomial", "hurdle_poisson"])
def test_tidied_derivatives_are_those_of_the_density(name):
    declaration, found = CATALOGUE[name], derived(name)
    point = {symbol: Rational(3 + index, 11) for index, symbol in enumerate(declaration.parameters)}
    point |= dict.fromkeys(declaration.known, 7) | {declaration.y: 2 if declaration.response.discrete else 0.4}
    log = sympy.Matrix(
        [sympy.log(declaration.density.subs({key: point[key] for key in list(point)[len(found.score) :]}))]
    )
    score = log.jacobian(list(declaration.parameters)).T
    for got, wanted in (
        (found.nll, -log),
        (found.score, score),
        (found.hessian, -score.jacobian(list(declaration.parameters))),
    ):
        assert (sympy.Matrix([got]) - wanted).subs(point).evalf().norm() < 1e-9


def test_an_open_entry_stays_a_sum_or_an_integral():
    counts, ages = derived("negative_binomial"), derived("gompertz")
    y, mu, alpha = counts.symbols
    assert counts.fisher[0, 0] == 1 / (mu * (alpha * mu + 1))
    assert isinstance(counts.fisher[1, 1], sympy.Sum)
    assert counts.fisher[1, 1].limits == ((y, 0, sympy.oo),)
    y, rate, shape = ages.symbols
    entry, point = ages.fisher[1, 1], {rate: 1, shape: 2}
    assert isinstance(entry, sympy.Integral)
    by_score, by_hessian = (
        sympy.Integral(each.subs(point), (y, 0, 4)).evalf(8)
        for each in (entry.function, ages.hessian[1, 1] * ages.density)
    )
    assert float(by_score) == pytest.approx(float(by_hessian))


def test_conditions_are_the_real_ones():
    pareto = derived("generalized_pareto")
    assert pareto.conditions == (2 * pareto.symbols["xi"] + 1 > 0,)
    assert derived("kumaraswamy").conditions == ()


def test_symbols_unpack_and_are_found_by_name():
    symbols = derived("binomial").symbols
    assert list(dict(symbols)) == ["y", "p", "n"]
    assert tuple(dict(symbols).values()) == symbols
    assert "p" in symbols


def test_derivatives_too_long_to_read_are_not_printed():
    shown = repr(sl.mixture("normal", components=3).derive())
    assert "see .hessian" in shown
    assert len(shown) < 2000


def test_printing():
    @read
    def my_waits(y: Positive, rate: Positive):
        return rate * exp(-rate * y)

    found = derivation(my_waits)
    assert repr(found).splitlines() == [
        "my_waits: y in (0, inf); rate in (0, inf)",
        "  density = rate*exp(-rate*y)",
        "  nll     = rate*y - log(rate)",
        "",
        "Score (gradient of the log density)",
        "  U[rate] = 1/rate - y",
        "",
        "Hessian of the nll",
        "  H[rate, rate] = 1/rate**2",
        "",
        "Expected information",
        "  I[rate, rate] = 1/rate**2",
        "",
        "Maximum-likelihood estimates",
        "  rate = 1/mean(y)",
    ]
    assert r"\text{my}\_\text{waits" in found.latex()
    assert r"\widehat{\mathrm{rate}} &= \frac{1}{\overline{y}}" in found.latex()
    assert found.latex() in found._repr_latex_()
