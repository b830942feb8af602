"""Published densities from outside the catalogue, declared with no aids."""

from sympy import Abs, Piecewise, beta, cosh, erfc, exp, gamma, log, pi, sqrt

from symlik.declare.domains import Count, NonNegative, Positive, Real, Unit
from symlik.derive.reading import read


def lindley(y: NonNegative, theta: Positive):
    return theta**2 / (1 + theta) * (1 + y) * exp(-theta * y)


def maxwell(y: Positive, a: Positive):
    return sqrt(2 / pi) * y**2 * exp(-(y**2) / (2 * a**2)) / a**3


def dagum(y: Positive, b: Positive, a: Positive, p: Positive):
    return a * p / y * (y / b) ** (a * p) / ((y / b) ** a + 1) ** (p + 1)


def generalized_beta_2(y: Positive, b: Positive, a: Positive, p: Positive, q: Positive):
    return a * y ** (a * p - 1) / (b ** (a * p) * beta(p, q) * (1 + (y / b) ** a) ** (p + q))


def generalized_normal(y: Real, mu: Real, alpha: Positive, power: Positive):
    return power / (2 * alpha * gamma(1 / power)) * exp(-((Abs(y - mu) / alpha) ** power))


def hyperbolic_secant(y: Real, mu: Real, sigma: Positive):
    return 1 / (2 * sigma * cosh(pi * (y - mu) / (2 * sigma)))


def levy(y: Positive, c: Positive):
    return sqrt(c / (2 * pi)) * exp(-c / (2 * y)) / y ** (3 / 2)


def exponentiated_exponential(y: Positive, rate: Positive, alpha: Positive):
    return alpha * rate * (1 - exp(-rate * y)) ** (alpha - 1) * exp(-rate * y)


def logit_normal(y: Unit, mu: Real, sigma: Positive):
    return exp(-((log(y / (1 - y)) - mu) ** 2) / (2 * sigma**2)) / (sigma * sqrt(2 * pi) * y * (1 - y))


def log_series(y: Count, p: Unit):
    return Piecewise((-(p**y) / (y * log(1 - p)), y > 0), (0, True))


def gompertz_makeham(y: NonNegative, a: Positive, b: Positive, c: Positive):
    return (c + a * exp(b * y)) * exp(-c * y - a / b * (exp(b * y) - 1))


def weibull_3(y: Real, loc: Real, scale: Positive, shape: Positive):
    z = (y - loc) / scale
    return Piecewise((shape / scale * z ** (shape - 1) * exp(-(z**shape)), y > loc), (0, True))


def laplace(y: Real, mu: Real, b: Positive):
    return exp(-Abs(y - mu) / b) / (2 * b)


def positive_normal(y: Positive, mu: Real, sigma: Positive):
    return sqrt(2 / pi) * exp(-((y - mu) ** 2) / (2 * sigma**2)) / (sigma * erfc(-mu / (sigma * sqrt(2))))


def two_normals(y: Real, a: Real, s: Positive, b: Real, t: Positive, w: Unit):
    return (w * exp(-((y - a) ** 2) / (2 * s**2)) / s + (1 - w) * exp(-((y - b) ** 2) / (2 * t**2)) / t) / sqrt(2 * pi)


PUBLISHED = {
    function.__name__: read(function)
    for function in (
        lindley,
        maxwell,
        dagum,
        generalized_beta_2,
        generalized_normal,
        hyperbolic_secant,
        levy,
        exponentiated_exponential,
        logit_normal,
        log_series,
        gompertz_makeham,
        weibull_3,
        laplace,
        positive_normal,
        two_normals,
    )
}
