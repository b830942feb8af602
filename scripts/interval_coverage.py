"""Measure how often the 95% intervals cover the truth, in small simulated samples.

python scripts/interval_coverage.py [--replicates 4000] [CASE ...]
"""

import argparse
import math
import warnings
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

import symlik as sl
from symlik.progress import tracked

Interval = Callable[..., Any]  # from the method's options to the two ends
Trial = dict[str, tuple[float, Interval]]  # each quantity's true value and its interval
METHODS: dict[str, dict[str, Any]] = {"default": {}, "chi-square": {"small_sample": False}, "Wald": {"method": "wald"}}


def coefficient(fit: Any, name: str) -> Interval:
    return lambda **options: fit.confint(name, **options).to_numpy()[0]


def prediction(fit: Any, data: Any, what: Any) -> Interval:
    return lambda **options: fit.predict_interval(data, what, **options).to_numpy()[0, 1:]


def curve(rng: np.random.Generator) -> Trial:
    """Michaelis-Menten, 12 points"""
    conc = np.repeat([0.02, 0.06, 0.11, 0.22, 0.56, 1.1], 2)
    data = {"conc": conc, "rate": rng.normal(210 * conc / (0.065 + conc), 11)}
    fit = sl.fit("normal", "rate", data, mu=sl.Curve("Vm*conc/(K+conc)", Vm=200, K=0.1))
    found = {
        name: (truth, coefficient(fit, name)) for name, truth in {"Vm": 210, "K": 0.065, "Vm/K": 210 / 0.065}.items()
    }
    new = rng.normal(210 * 0.3 / 0.365, 11)
    return found | {
        "sigma": (11, coefficient(fit, "sigma")),
        "new observation": (new, prediction(fit, {"conc": [0.3]}, "observation")),
    }


def gamma(rng: np.random.Generator) -> Trial:
    """gamma regression, 15 rows"""
    x = np.linspace(-1, 1, 15)
    fit = sl.fit("gamma", "y ~ x", {"x": x, "y": rng.gamma(3, np.exp(1 + 0.5 * x) / 3)})
    truths = {"mu[Intercept]": 1, "mu[x]": 0.5, "shape": 3}
    return {name: (truth, coefficient(fit, name)) for name, truth in truths.items()}


def gev(rng: np.random.Generator) -> Trial:
    """GEV, 40 maxima, xi = 0.1"""

    def level(q: Any) -> Any:
        return 10 + 2 * ((-np.log(q)) ** -0.1 - 1) / 0.1

    return {"100-year level": (level(0.99), prediction(sl.fit("gev", level(rng.random(40))), None, 0.99))}


def weibull(rng: np.random.Generator) -> Trial:
    """Weibull, 30 units, half censored"""
    life, stop = 1000 * rng.weibull(2, 30), 1000 * math.log(2) ** 0.5
    fit = sl.fit("weibull", np.minimum(life, stop), censored=life > stop)
    lives = {"B10 life": 0.1, "median life": 0.5}
    return {name: (1000 * (-math.log1p(-q)) ** 0.5, prediction(fit, None, q)) for name, q in lives.items()}


CASES = {case.__name__: case for case in (curve, gamma, gev, weibull)}


def measure(case: Callable[[np.random.Generator], Trial], replicates: int) -> list[str]:
    """Rows of a Markdown table. A fit or an interval that fails counts as a miss."""
    counts: Counter[tuple[str, ...]] = Counter()
    names: dict[str, None] = {}
    for seed in tracked(range(replicates), case.__name__, replicates):
        try:
            trial = case(np.random.default_rng([2024, seed]))
        except sl.FitError:
            counts["failed",] += 1
            continue
        names |= dict.fromkeys(trial)
        for name, (truth, interval) in trial.items():
            for method, options in METHODS.items():
                try:
                    lower, upper = interval(**options)
                except sl.FitError:
                    lower = upper = math.nan
                outcome = (
                    "covered"
                    if lower <= truth <= upper
                    else "below"
                    if truth < lower
                    else "above"
                    if truth > upper
                    else "failed"
                )
                counts[name, method, outcome] += 1
    rows = []
    for name in names:
        shares = [counts[name, method, "covered"] for method in METHODS]
        shares += [counts[name, "default", side] for side in ("below", "above")]
        failed = counts["failed",] + counts[name, "default", "failed"]
        cells = [str(case.__doc__), name, *(f"{100 * count / replicates:.1f}" for count in shares), str(failed)]
        rows.append(f"| {' | '.join(cells)} |")
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}; by default all")
    parser.add_argument("--replicates", type=int, default=4000)
    arguments = parser.parse_args()
    if arguments.replicates < 1 or set(arguments.cases) - CASES.keys():
        parser.error(f"give at least one replicate, and cases among {', '.join(CASES)}")
    warnings.simplefilter("ignore", sl.BoundaryWarning)
    header = ["Model", "Quantity", *METHODS, "truth below", "truth above", "failed"]
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for name in arguments.cases or CASES:
        print("\n".join(measure(CASES[name], arguments.replicates)), flush=True)
    print(f"\nEach coverage has a standard error of {100 * math.sqrt(0.95 * 0.05 / arguments.replicates):.2f} points.")


if __name__ == "__main__":
    main()
