"""Families on the whole real line."""

from sympy import Expr, Piecewise, asinh, cosh, erfc, exp, gamma, pi, sinh, sqrt

from symlik.declare.domains import Positive, Real
from symlik.derive.reading import read


@read
def normal(y: Real, mu: Real, sigma: Positive) -> Expr:
    """Normal, with mean mu and standard deviation sigma."""
    z = (y - mu) / sigma
    return exp(-(z**2) / 2) / (sigma * sqrt(2 * pi))


@read
def student_t(y: Real, mu: Real, sigma: Positive, nu: Positive) -> Expr:
    """Student's t, with location mu, scale sigma and nu degrees of freedom."""
    z = (y - mu) / sigma
    return gamma((nu + 1) / 2) / (gamma(nu / 2) * sqrt(nu * pi) * sigma) * (1 + z**2 / nu) ** (-(nu + 1) / 2)


@read
def cauchy(y: Real, mu: Real, sigma: Positive) -> Expr:
    """Cauchy, with median mu and quartiles at sigma to either side."""
    z = (y - mu) / sigma
    return 1 / (pi * sigma * (1 + z**2))


@read
def logistic(y: Real, mu: Real, sigma: Positive) -> Expr:
    """Logistic, with mean mu and scale sigma."""
    z = (y - mu) / sigma
    return exp(-z) / (sigma * (1 + exp(-z)) ** 2)


@read
def gumbel(y: Real, mu: Real, sigma: Positive) -> Expr:
    """Gumbel, for maxima, with mode mu and scale sigma."""
    z = (y - mu) / sigma
    return exp(-z - exp(-z)) / sigma


@read
def skew_normal(y: Real, mu: Real, sigma: Positive, alpha: Real) -> Expr:
    """Azzalini's skew normal, with location mu, scale sigma and slant alpha."""
    z = (y - mu) / sigma
    return exp(-(z**2) / 2) / (sigma * sqrt(2 * pi)) * erfc(-alpha * z / sqrt(2))


@read
def sinh_arcsinh(y: Real, mu: Real, sigma: Positive, skew: Real, tail: Positive) -> Expr:
    """Jones and Pewsey's sinh-arcsinh: normal at skew 0 and tail 1, with heavier tails below 1."""
    z = (y - mu) / sigma
    w = tail * asinh(z) - skew
    return tail * cosh(w) * exp(-(sinh(w) ** 2) / 2) / (sigma * sqrt(2 * pi * (1 + z**2)))


@read
def johnson_su(y: Real, mu: Real, sigma: Positive, skew: Real, tail: Positive) -> Expr:
    """Johnson's SU: skew + tail * asinh((y - mu) / sigma) is standard normal."""
    z = (y - mu) / sigma
    w = skew + tail * asinh(z)
    return tail * exp(-(w**2) / 2) / (sigma * sqrt(2 * pi * (1 + z**2)))


@read
def exgaussian(y: Real, mu: Real, sigma: Positive, tau: Positive) -> Expr:
    """A normal with mean mu and deviation sigma, plus an exponential with mean tau."""
    w = (mu - y) / sigma + sigma / tau
    return exp((mu - y) / tau + sigma**2 / (2 * tau**2)) * erfc(w / sqrt(2)) / (2 * tau)


@read
def gev(y: Real, mu: Real, sigma: Positive, xi: Real) -> Expr:
    """Generalised extreme value: Gumbel at xi = 0, heavy-tailed above it, bounded below it."""
    t = 1 + xi * (y - mu) / sigma
    return Piecewise((t ** (-1 / xi - 1) * exp(-(t ** (-1 / xi))) / sigma, t > 0), (0, True))
