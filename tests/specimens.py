"""Each catalogue family at ordinary parameters, and any family without its closed forms."""

import dataclasses
from functools import cache

from symlik.families import Family
from symlik.loader import resolve

AT = {
    "normal": {"mu": -2.0, "sigma": 1.3},
    "student_t": {"mu": 0.7, "sigma": 1.8, "nu": 6.5},
    "cauchy": {"mu": 0.4, "sigma": 2.0},
    "logistic": {"mu": 1.1, "sigma": 0.6},
    "gumbel": {"mu": -1.0, "sigma": 2.2},
    "skew_normal": {"mu": 0.3, "sigma": 1.4, "alpha": -2.0},
    "sinh_arcsinh": {"mu": 0.2, "sigma": 1.1, "skew": 0.4, "tail": 0.8},
    "johnson_su": {"mu": 2.0, "sigma": 0.9, "skew": 0.6, "tail": 1.7},
    "exgaussian": {"mu": 3.0, "sigma": 0.7, "tau": 1.9},
    "gev": {"mu": 5.0, "sigma": 1.6, "xi": 0.12},
    "exponential": {"rate": 0.7},
    "gamma": {"mu": 4.0, "shape": 1.8},
    "lognormal": {"mu": 0.9, "sigma": 0.55},
    "inverse_gaussian": {"mu": 1.4, "lam": 3.2},
    "inverse_gamma": {"scale": 3.0, "shape": 5.5},
    "weibull": {"scale": 2.4, "shape": 1.35},
    "loglogistic": {"scale": 1.7, "shape": 4.6},
    "frechet": {"scale": 0.8, "shape": 5.2},
    "rayleigh": {"sigma": 2.1},
    "half_normal": {"sigma": 0.8},
    "nakagami": {"omega": 3.1, "m": 2.3},
    "lomax": {"scale": 2.6, "shape": 4.8},
    "burr": {"scale": 1.2, "c": 2.4, "k": 2.7},
    "generalized_gamma": {"mu": 0.4, "sigma": 0.5, "q": 0.6},
    "gompertz": {"rate": 0.05, "shape": 0.3},
    "birnbaum_saunders": {"scale": 1.9, "shape": 0.45},
    "generalized_pareto": {"sigma": 1.5, "xi": -0.15},
    "beta": {"mu": 0.4, "phi": 6.5},
    "kumaraswamy": {"a": 2.2, "b": 3.1},
    "von_mises": {"mu": 2.5, "kappa": 1.6},
    "bernoulli": {"p": 0.35},
    "binomial": {"p": 0.6, "n": 17},
    "beta_binomial": {"p": 0.45, "phi": 3.5, "n": 70},
    "poisson": {"mu": 6.2},
    "geometric": {"mu": 3.4},
    "negative_binomial": {"mu": 7.0, "alpha": 0.4},
    "generalized_poisson": {"mu": 4.5, "alpha": 0.08},
    "zero_truncated_poisson": {"mu": 2.2},
    "zero_inflated_poisson": {"mu": 3.8, "pi": 0.2},
    "zero_inflated_negative_binomial": {"mu": 5.0, "alpha": 0.5, "pi": 0.15},
    "hurdle_poisson": {"mu": 1.9, "pi": 0.4},
    "hurdle_negative_binomial": {"mu": 6.0, "alpha": 0.7, "pi": 0.25},
}
_CLOSED_FORMS = ("information", "lower_tail", "upper_tail", "probabilities", "quantile", "moments")


@cache
def by_quadrature(family):
    return Family(dataclasses.replace(resolve(family).code, **dict.fromkeys(_CLOSED_FORMS)))
