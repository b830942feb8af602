"""Families of counts."""

from sympy import Expr, Piecewise, beta, exp, factorial, gamma
from sympy import binomial as choose

from symlik.declare.domains import Binary, Count, Known, Positive, Unit
from symlik.derive.combinators import hurdle, truncated, zero_inflated
from symlik.derive.reading import read


@read
def bernoulli(y: Binary, p: Unit) -> Expr:
    """One trial, which succeeds with probability p."""
    return p**y * (1 - p) ** (1 - y)


@read
def binomial(y: Count, p: Unit, n: Known[Count]) -> Expr:
    """The successes in n trials, each with probability p."""
    return Piecewise((choose(n, y) * p**y * (1 - p) ** (n - y), y <= n), (0, True))


@read
def beta_binomial(y: Count, p: Unit, phi: Positive, n: Known[Count]) -> Expr:
    """The successes in n trials whose probability is beta, with mean p and precision phi."""
    a, b = p * phi, (1 - p) * phi
    return Piecewise((choose(n, y) * beta(y + a, n - y + b) / beta(a, b), y <= n), (0, True))


@read
def poisson(y: Count, mu: Positive) -> Expr:
    """Poisson, with mean mu."""
    return mu**y * exp(-mu) / factorial(y)


@read
def geometric(y: Count, mu: Positive) -> Expr:
    """The failures before the first success, with mean mu."""
    return mu**y / (1 + mu) ** (y + 1)


@read
def negative_binomial(y: Count, mu: Positive, alpha: Positive) -> Expr:
    """Negative binomial, with mean mu and variance mu + alpha * mu**2."""
    r = 1 / alpha
    return gamma(y + r) / (gamma(r) * factorial(y)) * (alpha * mu) ** y / (1 + alpha * mu) ** (y + r)


@read
def generalized_poisson(y: Count, mu: Positive, alpha: Positive) -> Expr:
    """Generalised Poisson, with mean mu and variance mu * (1 + alpha * mu)**2."""
    rate = mu / (1 + alpha * mu)
    return rate**y * (1 + alpha * y) ** (y - 1) * exp(-rate * (1 + alpha * y)) / factorial(y)


zero_truncated_poisson = truncated(poisson, low=1)
zero_inflated_poisson = zero_inflated(poisson)
zero_inflated_negative_binomial = zero_inflated(negative_binomial)
hurdle_poisson = hurdle(poisson)
hurdle_negative_binomial = hurdle(negative_binomial)
