"""Families of positive values: sizes, amounts and waiting times."""

from sympy import Abs, Expr, Piecewise, exp, log, pi, sqrt
from sympy import gamma as Gamma

from symlik.declare.domains import NonNegative, Positive, Real
from symlik.derive.reading import read


@read
def exponential(y: NonNegative, rate: Positive) -> Expr:
    """Exponential, with mean 1 / rate."""
    return rate * exp(-rate * y)


@read
def gamma(y: Positive, mu: Positive, shape: Positive) -> Expr:
    """Gamma, with mean mu and variance mu**2 / shape."""
    return (shape / mu) ** shape * y ** (shape - 1) * exp(-shape * y / mu) / Gamma(shape)


@read
def lognormal(y: Positive, mu: Real, sigma: Positive) -> Expr:
    """Lognormal: log(y) has mean mu and standard deviation sigma."""
    z = (log(y) - mu) / sigma
    return exp(-(z**2) / 2) / (y * sigma * sqrt(2 * pi))


@read
def inverse_gaussian(y: Positive, mu: Positive, lam: Positive) -> Expr:
    """Inverse Gaussian, with mean mu and variance mu**3 / lam."""
    return sqrt(lam / (2 * pi * y**3)) * exp(-lam * (y - mu) ** 2 / (2 * mu**2 * y))


@read
def inverse_gamma(y: Positive, scale: Positive, shape: Positive) -> Expr:
    """Inverse gamma: scale / y is a standard gamma variable."""
    return scale**shape * y ** (-shape - 1) * exp(-scale / y) / Gamma(shape)


@read
def weibull(y: Positive, scale: Positive, shape: Positive) -> Expr:
    """Weibull: the hazard rises with age if shape is above 1, and falls if below."""
    z = y / scale
    return shape / scale * z ** (shape - 1) * exp(-(z**shape))


@read
def loglogistic(y: Positive, scale: Positive, shape: Positive) -> Expr:
    """Log-logistic, with median scale."""
    z = y / scale
    return shape / scale * z ** (shape - 1) / (1 + z**shape) ** 2


@read
def frechet(y: Positive, scale: Positive, shape: Positive) -> Expr:
    """Frechet, for heavy-tailed maxima: 1 / y is Weibull."""
    z = y / scale
    return shape / scale * z ** (-shape - 1) * exp(-(z**-shape))


@read
def rayleigh(y: Positive, sigma: Positive) -> Expr:
    """Rayleigh, with mode sigma."""
    return y / sigma**2 * exp(-(y**2) / (2 * sigma**2))


@read
def half_normal(y: NonNegative, sigma: Positive) -> Expr:
    """The size of a normal variable with mean 0 and standard deviation sigma."""
    return sqrt(2 / pi) / sigma * exp(-(y**2) / (2 * sigma**2))


@read
def nakagami(y: Positive, omega: Positive, m: Positive) -> Expr:
    """Nakagami: y**2 is gamma, with mean omega and shape m."""
    return 2 * (m / omega) ** m * y ** (2 * m - 1) * exp(-m * y**2 / omega) / Gamma(m)


@read
def lomax(y: NonNegative, scale: Positive, shape: Positive) -> Expr:
    """Lomax, or Pareto of the second kind, with tail index shape."""
    return shape / scale * (1 + y / scale) ** (-shape - 1)


@read
def burr(y: Positive, scale: Positive, c: Positive, k: Positive) -> Expr:
    """Burr XII: log-logistic at k = 1, Lomax at c = 1."""
    z = y / scale
    return c * k / scale * z ** (c - 1) * (1 + z**c) ** (-k - 1)


@read
def generalized_gamma(y: Positive, mu: Real, sigma: Positive, q: Real) -> Expr:
    """Prentice's generalised gamma: lognormal at q = 0, Weibull at q = 1, gamma at q = sigma."""
    w, k = q * (log(y) - mu) / sigma, 1 / q**2
    return Abs(q) * k**k / (Gamma(k) * sigma * y) * exp(k * (w - exp(w)))


@read
def gompertz(y: NonNegative, rate: Positive, shape: Positive) -> Expr:
    """Gompertz, with hazard rate * exp(shape * y)."""
    return rate * exp(shape * y - rate / shape * (exp(shape * y) - 1))


@read
def birnbaum_saunders(y: Positive, scale: Positive, shape: Positive) -> Expr:
    """Birnbaum-Saunders fatigue life, with median scale."""
    z = y / scale
    return (sqrt(z) + sqrt(1 / z)) / (2 * shape * y * sqrt(2 * pi)) * exp(-(z + 1 / z - 2) / (2 * shape**2))


@read
def generalized_pareto(y: NonNegative, sigma: Positive, xi: Real) -> Expr:
    """Generalised Pareto, for excesses over a threshold: exponential at xi = 0."""
    t = 1 + xi * y / sigma
    return Piecewise((t ** (-1 / xi - 1) / sigma, t > 0), (0, True))
