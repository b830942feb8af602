"""Published densities from outside the catalogue, written as their papers have them and with no aids."""

from typing import Annotated

from sympy import (
    Abs,
    Eq,
    Piecewise,
    Sum,
    Symbol,
    atan,
    besseli,
    beta,
    binomial,
    cos,
    cosh,
    erf,
    erfc,
    exp,
    factorial,
    gamma,
    log,
    pi,
    sin,
    sqrt,
)

from symlik import Angle, Count, Interval, Known, NonNegative, Positive, Real, Unit

Signed = Annotated[float, Interval(-1, 1)]
Whole = Annotated[int, Interval(discrete=True)]
FromOne = Annotated[int, Interval(1, closed=True, discrete=True)]

# By name: the density, and ordinary values of its parameters and known values.
PUBLISHED = {}


def at(**values):
    return lambda density: PUBLISHED.setdefault(density.__name__, (density, values))[0]


def phi(z):
    return exp(-(z**2) / 2) / sqrt(2 * pi)


def Phi(z):
    return (1 + erf(z / sqrt(2))) / 2


# Lifetimes and sizes


@at(theta=0.6)
def lindley(y: NonNegative, theta: Positive):
    return theta**2 / (1 + theta) * (1 + y) * exp(-theta * y)


@at(alpha=1.7, b=0.5)
def power_lindley(y: Positive, alpha: Positive, b: Positive):
    return alpha * b**2 / (b + 1) * (1 + y**alpha) * y ** (alpha - 1) * exp(-b * y**alpha)


@at(theta=0.8, c=2.2)
def weighted_lindley(y: Positive, theta: Positive, c: Positive):
    return theta ** (c + 1) / ((theta + c) * gamma(c)) * y ** (c - 1) * (1 + y) * exp(-theta * y)


@at(a=2.3)
def maxwell(y: Positive, a: Positive):
    return sqrt(2 / pi) * y**2 * exp(-(y**2) / (2 * a**2)) / a**3


@at(b=30.0, a=4.5, p=0.7)
def dagum(y: Positive, b: Positive, a: Positive, p: Positive):
    return a * p / y * (y / b) ** (a * p) / ((y / b) ** a + 1) ** (p + 1)


@at(b=5.0, a=2.5, p=1.3, q=1.9)
def generalized_beta_2(y: Positive, b: Positive, a: Positive, p: Positive, q: Positive):
    return a * y ** (a * p - 1) / (b ** (a * p) * beta(p, q) * (1 + (y / b) ** a) ** (p + q))


@at(a=2.0, d=3.0, p=1.6)
def stacy(y: Positive, a: Positive, d: Positive, p: Positive):
    return p / a**d * y ** (d - 1) * exp(-((y / a) ** p)) / gamma(d / p)


@at(c=1.4)
def levy(y: Positive, c: Positive):
    return sqrt(c / (2 * pi)) * exp(-c / (2 * y)) / y ** (3 / 2)


@at(rate=0.4, alpha=2.6)
def exponentiated_exponential(y: Positive, rate: Positive, alpha: Positive):
    return alpha * rate * (1 - exp(-rate * y)) ** (alpha - 1) * exp(-rate * y)


@at(s=3.0, k=1.4, alpha=2.1)
def exponentiated_weibull(y: Positive, s: Positive, k: Positive, alpha: Positive):
    return alpha * k / s * (y / s) ** (k - 1) * (1 - exp(-((y / s) ** k))) ** (alpha - 1) * exp(-((y / s) ** k))


@at(a=0.002, b=0.11, c=0.01)
def gompertz_makeham(y: NonNegative, a: Positive, b: Positive, c: Positive):
    return (c + a * exp(b * y)) * exp(-c * y - a / b * (exp(b * y) - 1))


@at(lam=0.3, b=0.6)
def chen(y: Positive, lam: Positive, b: Positive):
    return lam * b * y ** (b - 1) * exp(y**b + lam * (1 - exp(y**b)))


@at(lam=0.7, alpha=3.0)
def marshall_olkin_exponential(y: NonNegative, lam: Positive, alpha: Positive):
    return alpha * lam * exp(-lam * y) / (1 - (1 - alpha) * exp(-lam * y)) ** 2


@at(loc=10.0, scale=4.0, shape=3.1)
def weibull_3(y: Real, loc: Real, scale: Positive, shape: Positive):
    z = (y - loc) / scale
    return Piecewise((shape / scale * z ** (shape - 1) * exp(-(z**shape)), y > loc), (0, True))


@at(mu=1.2, sigma=1.5)
def positive_normal(y: Positive, mu: Real, sigma: Positive):
    return sqrt(2 / pi) * exp(-((y - mu) ** 2) / (2 * sigma**2)) / (sigma * erfc(-mu / (sigma * sqrt(2))))


@at(mu=2.0, sigma=1.1)
def folded_normal(y: NonNegative, mu: Positive, sigma: Positive):
    return (phi((y - mu) / sigma) + phi((y + mu) / sigma)) / sigma


@at(nu=3.0, sigma=1.2)
def rice(y: Positive, nu: Positive, sigma: Positive):
    return y / sigma**2 * exp(-(y**2 + nu**2) / (2 * sigma**2)) * besseli(0, y * nu / sigma**2)


@at(a=1.8, v=1.1)
def first_passage(y: Positive, a: Positive, v: Positive):
    return a / sqrt(2 * pi * y**3) * exp(-((a - v * y) ** 2) / (2 * y))


@at(mu=20.0, sigma=0.2, nu=-0.7)
def box_cox_normal(y: Positive, mu: Positive, sigma: Positive, nu: Real):
    z = ((y / mu) ** nu - 1) / (nu * sigma)
    return y ** (nu - 1) * phi(z) / (mu**nu * sigma * Phi(1 / (sigma * Abs(nu))))


@at(a=2.5, b=1.5, nu=1.0, tau=0.4)
def double_pareto_lognormal(y: Positive, a: Positive, b: Positive, nu: Real, tau: Positive):
    upper = y ** (-a - 1) * exp(a * nu + a**2 * tau**2 / 2) * Phi((log(y) - nu - a * tau**2) / tau)
    lower = y ** (b - 1) * exp(-b * nu + b**2 * tau**2 / 2) * (1 - Phi((log(y) - nu + b * tau**2) / tau))
    return a * b / (a + b) * (upper + lower)


@at(lam=2.0, s=1.5)
def poisson_exponential(y: NonNegative, lam: Positive, s: Positive):
    """Tweedie's family at the power 3/2, where its series is a Bessel function."""
    positive = exp(-lam - y / s) * sqrt(lam / (s * y)) * besseli(1, 2 * sqrt(lam * y / s))
    return Piecewise((exp(-lam), Eq(y, 0)), (positive, True))


# The whole line


@at(mu=400.0, sigma=40.0, lam=0.01)
def modified_gaussian(y: Real, mu: Real, sigma: Positive, lam: Positive):
    tail = 1 - erf((mu + lam * sigma**2 - y) / (sqrt(2) * sigma))
    return lam / 2 * exp(lam / 2 * (2 * mu + lam * sigma**2 - 2 * y)) * tail


@at(xi=1.0, lam=2.0, g=1.0, d=0.7)
def johnson_unbounded(y: Real, xi: Real, lam: Positive, g: Real, d: Positive):
    z = (y - xi) / lam
    return d / (lam * sqrt(z**2 + 1)) * phi(g + d * log(z + sqrt(z**2 + 1)))


@at(mu=1.0, sigma=2.0)
def slash(y: Real, mu: Real, sigma: Positive):
    z = (y - mu) / sigma
    return (1 - exp(-(z**2) / 2)) / (sqrt(2 * pi) * sigma * z**2)


@at(mu=1.0, sigma=2.0)
def huber(y: Real, mu: Real, sigma: Positive):
    z = Abs(y - mu) / sigma
    loss = Piecewise((z**2 / 2, z < 1), (z - 1 / 2, True))
    return exp(-loss) / (sigma * (sqrt(2 * pi) * erf(1 / sqrt(2)) + 2 / sqrt(exp(1))))


@at(mu=1.0, alpha=2.0, power=2.8)
def generalized_normal(y: Real, mu: Real, alpha: Positive, power: Positive):
    return power / (2 * alpha * gamma(1 / power)) * exp(-((Abs(y - mu) / alpha) ** power))


@at(mu=-3.0, sigma=0.7)
def hyperbolic_secant(y: Real, mu: Real, sigma: Positive):
    return 1 / (2 * sigma * cosh(pi * (y - mu) / (2 * sigma)))


@at(mu=4.0, sigma=1.5)
def moyal(y: Real, mu: Real, sigma: Positive):
    z = (y - mu) / sigma
    return exp(-(z + exp(-z)) / 2) / (sigma * sqrt(2 * pi))


@at(mu=0.5, s=1.2, a=0.9, b=2.0)
def generalized_logistic(y: Real, mu: Real, s: Positive, a: Positive, b: Positive):
    z = (y - mu) / s
    return exp(-b * z) / (s * beta(a, b) * (1 + exp(-z)) ** (a + b))


@at(mu=0.0, sigma=1.3, a=5.0, b=3.0)
def jones_faddy(y: Real, mu: Real, sigma: Positive, a: Positive, b: Positive):
    t = (y - mu) / sigma
    r = t / sqrt(a + b + t**2)
    return (1 + r) ** (a + 1 / 2) * (1 - r) ** (b + 1 / 2) / (sigma * 2 ** (a + b - 1) * beta(a, b) * sqrt(a + b))


@at(mu=2.0, s=0.8, t=1.9)
def split_normal(y: Real, mu: Real, s: Positive, t: Positive):
    return 2 / (s + t) * Piecewise((phi((y - mu) / s), y < mu), (phi((y - mu) / t), True))


@at(mu=1.0, sigma=2.0, alpha=3.0)
def power_normal(y: Real, mu: Real, sigma: Positive, alpha: Positive):
    z = (y - mu) / sigma
    return alpha / sigma * Phi(z) ** (alpha - 1) * phi(z)


@at(mu=0.3, sigma=1.5, alpha=1.2)
def skew_cauchy(y: Real, mu: Real, sigma: Positive, alpha: Real):
    z = (y - mu) / sigma
    return (1 + 2 / pi * atan(alpha * z)) / (pi * sigma * (1 + z**2))


# Proportions and angles


@at(mu=-0.6, sigma=0.9)
def logit_normal(y: Unit, mu: Real, sigma: Positive):
    return exp(-((log(y / (1 - y)) - mu) ** 2) / (2 * sigma**2)) / (sigma * sqrt(2 * pi) * y * (1 - y))


@at(mu=0.3, sigma=1.4)
def simplex(y: Unit, mu: Unit, sigma: Positive):
    deviance = (y - mu) ** 2 / (y * (1 - y) * mu**2 * (1 - mu) ** 2)
    return exp(-deviance / (2 * sigma**2)) / sqrt(2 * pi * sigma**2 * (y * (1 - y)) ** 3)


@at(nu=1.8)
def topp_leone(y: Unit, nu: Positive):
    return 2 * nu * (1 - y) * (y * (2 - y)) ** (nu - 1)


@at(lam=0.8)
def continuous_bernoulli(y: Unit, lam: Unit):
    return log((1 - lam) / lam) / (1 - 2 * lam) * lam**y * (1 - lam) ** (1 - y)


@at(mu=2.4, rho=0.6)
def wrapped_cauchy(y: Angle, mu: Real, rho: Unit):
    return (1 - rho**2) / (2 * pi * (1 + rho**2 - 2 * rho * cos(y - mu)))


@at(mu=-1.0, kappa=1.5, lam=0.5)
def sine_skewed_von_mises(y: Angle, mu: Real, kappa: Positive, lam: Signed):
    return exp(kappa * cos(y - mu)) * (1 + lam * sin(y - mu)) / (2 * pi * besseli(0, kappa))


# Counts


@at(p=0.7)
def log_series(y: Count, p: Unit):
    return Piecewise((-(p**y) / (y * log(1 - p)), y > 0), (0, True))


@at(mu=0.6)
def borel(y: FromOne, mu: Unit):
    return exp(-mu * y) * (mu * y) ** (y - 1) / factorial(y)


@at(rho=3.5)
def yule_simon(y: FromOne, rho: Positive):
    return rho * beta(y, rho + 1)


@at(theta=2.5, lam=0.3)
def consul_jain(y: Count, theta: Positive, lam: Unit):
    return theta * (theta + lam * y) ** (y - 1) * exp(-theta - lam * y) / factorial(y)


@at(theta=0.5)
def poisson_lindley(y: Count, theta: Positive):
    return theta**2 * (y + theta + 2) / (theta + 1) ** (y + 3)


@at(q=0.9, b=1.4)
def discrete_weibull(y: Count, q: Unit, b: Positive):
    return q ** (y**b) - q ** ((y + 1) ** b)


@at(a=5.0, b=9.0, r=4)
def beta_negative_binomial(y: Count, a: Positive, b: Positive, r: Known[FromOne]):
    return binomial(y + r - 1, y) * beta(a + r, b + y) / beta(a, b)


@at(mu=2.0, sigma=3.0)
def rounded_normal(y: Whole, mu: Real, sigma: Positive):
    return Phi((y + 1 / 2 - mu) / sigma) - Phi((y - 1 / 2 - mu) / sigma)


@at(lam=3.0, nu=1.3)
def conway_maxwell(y: Annotated[int, Interval(0, 24, closed=True, discrete=True)], lam: Positive, nu: Positive):
    j = Symbol("j")
    return lam**y / factorial(y) ** nu / Sum(lam**j / factorial(j) ** nu, (j, 0, 24))
