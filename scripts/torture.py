"""Fit simulated data from automatic starts, and count the fits that do worse than one started at the truth.

    python scripts/torture.py 21600 --first 400000   the run whose figures are in docs/diagnoses.md
    python scripts/torture.py 500 --family gev       some families only
    python scripts/torture.py 1 --first 1234         one case again

A case depends on its number and its family alone.
"""

import argparse
import math
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

import symlik as sl
from symlik import loader
from symlik.contract import Parameter

BEHIND = 1e-4  # a shortfall in log-likelihood that counts as a failure
SOUND = ("interior", "boundary", "no maximum")
FAILED = ("wrongly refused", "search failed", "silent")

# Where a shape is drawn from, evenly in its logarithm if it is positive. Others lie between 0.4 and 8.
SHAPES = {
    "student_t.nu": (0.7, 40), "skew_normal.alpha": (-6, 6), "sinh_arcsinh.skew": (-1.5, 1.5),
    "sinh_arcsinh.tail": (0.4, 2.5), "johnson_su.skew": (-2, 2), "johnson_su.tail": (0.5, 3), "gev.xi": (-0.45, 1),
    "generalized_pareto.xi": (-0.45, 1.5), "generalized_gamma.q": (-1.5, 2.5), "generalized_gamma.sigma": (0.1, 2),
    "lognormal.sigma": (0.05, 3), "gamma.shape": (0.15, 100), "weibull.shape": (0.3, 30), "beta.phi": (2, 200),
    "beta_binomial.phi": (0.5, 100), "von_mises.kappa": (0.2, 200), "birnbaum_saunders.shape": (0.05, 3),
    "kumaraswamy.b": (0.7, 8), "generalized_poisson.alpha": (0.005, 0.5), "weibull3.k": (1.5, 6),
    "shifted_gamma.shape": (2, 12), "shifted_lognormal.sigma": (0.2, 1.2),
    "alpha": (0.02, 4), "mu": (0.3, 50), "mu1": (0.5, 4), "mu2": (8, 40),
}  # fmt: skip


def _declared() -> dict[str, Callable[[], Any]]:
    from sympy import Piecewise, besseli, exp, gamma

    def lindley(y: sl.NonNegative, theta: sl.Positive) -> Any:
        return theta**2 / (1 + theta) * (1 + y) * exp(-theta * y)

    def weibull3(y: sl.Real, loc: sl.Real, lam: sl.Positive, k: sl.Positive) -> Any:
        z = (y - loc) / lam
        return Piecewise((k / lam * z ** (k - 1) * exp(-(z**k)), y > loc), (0, True))

    def dagum(y: sl.Positive, b: sl.Positive, a: sl.Positive, p: sl.Positive) -> Any:
        return a * p / y * (y / b) ** (a * p) / ((y / b) ** a + 1) ** (p + 1)

    def rice(y: sl.Positive, nu: sl.Positive, sigma: sl.Positive) -> Any:
        return y / sigma**2 * exp(-(y**2 + nu**2) / (2 * sigma**2)) * besseli(0, y * nu / sigma**2)

    def log_gamma(y: sl.Real, mu: sl.Real, sigma: sl.Positive, k: sl.Positive) -> Any:
        z = (y - mu) / sigma
        return exp(k * z - exp(z)) / (sigma * gamma(k))

    return {each.__name__: partial(sl.family, each) for each in (lindley, weibull3, dagum, rice, log_gamma)} | {
        "shifted_gamma": lambda: sl.shifted("gamma"),
        "shifted_lognormal": lambda: sl.shifted("lognormal"),
        "truncated_normal": lambda: sl.truncated("normal", -2, 4),
        "truncated_weibull": lambda: sl.truncated("weibull", 0.2, 6),
        "zero_inflated_gamma": lambda: sl.zero_inflated("gamma"),
        "normal_mixture": lambda: sl.mixture("normal", components=2),
        "poisson_mixture": lambda: sl.mixture("poisson", components=2),
    }


CATALOGUE = tuple(import_module("symlik.generated").__all__)
NAMES = (*CATALOGUE, *_declared())


@cache
def family_called(name: str) -> Any:
    return loader.resolve(name if name in CATALOGUE else _declared()[name]())


class Case(NamedTuple):
    number: int
    name: str
    y: np.ndarray
    options: dict[str, Any]
    truth: dict[str, float]  # as starts
    loglik: float  # at the truth


def _draw(rng: np.random.Generator, name: str, parameter: Parameter, unit: float, origin: float) -> float:
    """A true value, in the response's units."""
    domain = parameter.domain
    if parameter.location:
        # A mixture's components lie apart, as they do where a mixture is worth fitting.
        return unit * (origin + rng.normal() + 8 * parameter.part[0])
    if parameter.power:
        return math.exp(rng.uniform(-1, 1)) * unit**parameter.power
    if parameter.log_power:
        return rng.normal() + parameter.log_power * math.log(unit)
    if math.isfinite(domain.low) and math.isfinite(domain.high):
        return domain.low + (domain.high - domain.low) * rng.uniform(0.1, 0.9)
    usual = SHAPES.get(parameter.name, (0.4, 8)) if domain.low == 0 else (-1.5, 1.5)
    low, high = SHAPES.get(f"{name}.{parameter.name}", usual)
    return math.exp(rng.uniform(math.log(low), math.log(high))) if low > 0 else rng.uniform(low, high)


def simulate(number: int, name: str, size: int | None = None) -> Case:
    """Random parameters, units and size; in half of the cases the first parameter depends on two covariates."""
    rng, family = np.random.default_rng([number, *name.encode()]), family_called(name)
    code, n = family.code, size or round(10 ** rng.uniform(1, 4))
    unit, origin = 10 ** rng.uniform(-12, 12), rng.choice([0, 3, -100, 1e4])
    truth = {parameter.name: _draw(rng, name, parameter, unit, origin) for parameter in code.parameters}
    options: dict[str, Any] = {known: rng.integers(2, 40, n) for known in code.known}
    at: dict[str, Any] = truth | options
    if rng.random() < 0.5:
        first, z, group = code.parameters[0], rng.normal(size=n), np.arange(n) % 3 == 0
        centre, spread = rng.choice([0, 5, 2000]), 10 ** rng.uniform(-3, 3)
        slope, contrast = rng.normal(size=2) * (2 * unit if first.location else 0.4)
        level = float(code.link(*truth.values())[0])
        eta = level + slope * z + contrast * group
        at[first.name] = code.inverse_link(eta, *[0.0] * (len(truth) - 1))[0]
        options[first.name] = np.column_stack([np.ones(n), (z + centre) * spread, group])
        del truth[first.name]
        truth |= {f"{first.name}[{j}]": b for j, b in enumerate([level - slope * centre, slope / spread, contrast])}
    y = family.sample(n, rng=rng, **at)
    return Case(number, name, y, options, truth, -float(family.nll(y, **at).sum()))


def attempt(case: Case, **options: Any) -> Any:
    """The fit, or the FitError."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", sl.BoundaryWarning)
        try:
            return sl.fit(family_called(case.name), case.y, **case.options, **options)
        except sl.FitError as error:
            return error


def judge(case: Case) -> tuple[str, str]:
    """One of SOUND or FAILED, and for a failure what happened.

    A refusal has good cause if it names a reason why there is no maximum, and the fit from the truth finds none either.
    """
    found, rival = attempt(case), attempt(case, start=case.truth)
    has_rival = not isinstance(rival, Exception)
    if isinstance(found, Exception):
        if str(found).startswith(("The search", "The likelihood is zero")):
            return "search failed", str(found)
        return ("wrongly refused", str(found)) if has_rival else ("no maximum", str(found))
    best = max(case.loglik, rival.loglik if has_rival else -math.inf)
    if not found.loglik > best - BEHIND:
        return "silent", f"{best - found.loglik:.3g} behind, with boundary {found.boundary}"
    return "boundary" if found.boundary else "interior", ""


def cases(numbers: range, names: Sequence[str] = NAMES) -> Iterator[Case]:
    """A case is passed over if rounding has put a draw on the end of the support, as a beta variable at 1."""
    drawn = (simulate(number, names[number % len(names)]) for number in numbers)
    return (case for case in drawn if math.isfinite(case.loglik))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("count", type=int)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--family", nargs="+", default=NAMES, choices=NAMES, metavar="NAME")
    args = parser.parse_args()
    counts: Counter[str] = Counter()
    for case in cases(range(args.first, args.first + args.count), args.family):
        outcome, detail = judge(case)
        counts[outcome] += 1
        if outcome in FAILED:
            print(f"{case.number} {case.name} n={len(case.y)} p={len(case.truth)}: {outcome}: {detail}", flush=True)
    print(f"{counts.total()} fits:", ", ".join(f"{counts[outcome]} {outcome}" for outcome in SOUND + FAILED))


if __name__ == "__main__":
    main()
