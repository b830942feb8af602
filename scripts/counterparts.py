"""Time every family and every public call at three sizes, beside its SciPy, statsmodels or scikit-learn counterpart.

Each cell is symlik's time in ms and, where there is a counterpart, how many times faster that is.
"""

import argparse
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

import symlik as sl
from symlik.loader import resolve

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))
from specimens import AT

Call = Callable[[], Any]
Pair = tuple[str, Call, Call | None]
SIZES = (100, 10_000, 1_000_000)
_SLOW = 3.0  # seconds; a call that would take longer is timed on fewer rows, and scaled up

# SciPy's distribution, shapes, location and scale. Where the location is None, it is held at 0.
SCIPY: dict[str, Callable[..., tuple[Any, tuple[float, ...], float | None, float | None]]] = {
    "normal": lambda mu, sigma: (stats.norm, (), mu, sigma),
    "student_t": lambda mu, sigma, nu: (stats.t, (nu,), mu, sigma),
    "cauchy": lambda mu, sigma: (stats.cauchy, (), mu, sigma),
    "logistic": lambda mu, sigma: (stats.logistic, (), mu, sigma),
    "gumbel": lambda mu, sigma: (stats.gumbel_r, (), mu, sigma),
    "skew_normal": lambda mu, sigma, alpha: (stats.skewnorm, (alpha,), mu, sigma),
    "johnson_su": lambda mu, sigma, skew, tail: (stats.johnsonsu, (skew, tail), mu, sigma),
    "exgaussian": lambda mu, sigma, tau: (stats.exponnorm, (tau / sigma,), mu, sigma),
    "gev": lambda mu, sigma, xi: (stats.genextreme, (-xi,), mu, sigma),
    "exponential": lambda rate: (stats.expon, (), None, 1 / rate),
    "gamma": lambda mu, shape: (stats.gamma, (shape,), None, mu / shape),
    "lognormal": lambda mu, sigma: (stats.lognorm, (sigma,), None, np.exp(mu)),
    "inverse_gaussian": lambda mu, lam: (stats.invgauss, (mu / lam,), None, lam),
    "inverse_gamma": lambda scale, shape: (stats.invgamma, (shape,), None, scale),
    "weibull": lambda scale, shape: (stats.weibull_min, (shape,), None, scale),
    "loglogistic": lambda scale, shape: (stats.fisk, (shape,), None, scale),
    "frechet": lambda scale, shape: (stats.invweibull, (shape,), None, scale),
    "rayleigh": lambda sigma: (stats.rayleigh, (), None, sigma),
    "half_normal": lambda sigma: (stats.halfnorm, (), None, sigma),
    "nakagami": lambda omega, m: (stats.nakagami, (m,), None, omega**0.5),
    "lomax": lambda scale, shape: (stats.lomax, (shape,), None, scale),
    "burr": lambda scale, c, k: (stats.burr12, (c, k), None, scale),
    "gompertz": lambda rate, shape: (stats.gompertz, (rate / shape,), None, 1 / shape),
    "birnbaum_saunders": lambda scale, shape: (stats.fatiguelife, (shape,), None, scale),
    "generalized_pareto": lambda sigma, xi: (stats.genpareto, (xi,), None, sigma),
    "beta": lambda mu, phi: (stats.beta, (mu * phi, (1 - mu) * phi), None, None),
    "von_mises": lambda mu, kappa: (stats.vonmises, (kappa,), mu, None),
    "bernoulli": lambda p: (stats.bernoulli, (p,), None, None),
    "binomial": lambda p, n: (stats.binom, (n, p), None, None),
    "beta_binomial": lambda p, phi, n: (stats.betabinom, (n, p * phi, (1 - p) * phi), None, None),
    "poisson": lambda mu: (stats.poisson, (mu,), None, None),
    "geometric": lambda mu: (stats.nbinom, (1, 1 / (1 + mu)), None, None),
    "negative_binomial": lambda mu, alpha: (stats.nbinom, (1 / alpha, 1 / (1 + alpha * mu)), None, None),
}


def family_calls(name: str, by_row: bool, n: int) -> Iterator[Pair]:
    """With `by_row`, the first parameter differs from row to row, as in a regression."""
    family, rng = resolve(name), np.random.default_rng(1)
    at: dict[str, Any] = dict(AT[name])
    known = {key: at[key] for key in family.code.known}
    if by_row:
        at[family.parameters[0]] *= rng.uniform(0.7, 1.3, n)
    y, q, theirs = family.sample(n, rng, **at), rng.uniform(size=n), {}
    if name in SCIPY:
        law, shapes, loc, scale = SCIPY[name](**at)
        where = {key: value for key, value in (("loc", loc), ("scale", scale)) if value is not None}
        held = {key: fixed for key, fixed, value in (("floc", 0, loc), ("fscale", 1, scale)) if value is None}
        theirs = {
            "cdf": partial(law.cdf, y, *shapes, **where),
            "quantile": partial(law.ppf, q, *shapes, **where),
            "sample": partial(law.rvs, *shapes, size=n, random_state=rng, **where),
        } | ({"fit": partial(law.fit, y, **held)} if hasattr(law, "fit") else {})
    if not by_row:
        yield "fit", lambda: family.fit(y, **known).params, theirs.get("fit")
    yield "cdf", partial(family.cdf, y, **at), theirs.get("cdf")
    yield "quantile", partial(family.quantile, q, **at), theirs.get("quantile")
    yield "sample", partial(family.sample, n, rng, **at), theirs.get("sample")


def model_calls(n: int) -> Iterator[Pair]:
    """A Poisson regression on five covariates and a factor of six levels."""
    import statsmodels.api as sm
    import statsmodels.formula.api as smf
    from sklearn.linear_model import PoissonRegressor

    from symlik.sklearn import Regressor

    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(n, 5)), columns=list("abcde")).assign(g=rng.choice(list("uvwxyz"), n))
    y = frame["y"] = rng.poisson(np.exp(1 + frame["a"] / 3)).astype(float)
    x, formula = np.column_stack([np.ones(n), frame[list("abcde")]]), "y ~ a + b + c + d + e + g"
    ours, theirs = sl.fit("poisson", formula, frame), smf.poisson(formula, frame).fit(disp=0)
    arrays, their_arrays = sl.fit("poisson", y, mu=x), sm.Poisson(y, x).fit(disp=0)
    few, cluster, bare = frame[:100], rng.integers(0, 30, n), np.ascontiguousarray(x[:, 1:])

    def robust(kind: str, **options: Any) -> Any:
        return theirs._results._get_robustcov_results(kind, use_self=True, **options)

    yield "fit, arrays", lambda: sl.fit("poisson", y, mu=x).params, lambda: sm.Poisson(y, x).fit(disp=0).params
    yield (
        "fit, formula",
        lambda: sl.fit("poisson", formula, frame).params,
        lambda: smf.poisson(formula, frame).fit(disp=0),
    )
    yield "cov", ours.cov, theirs.cov_params
    yield "cov, expected", partial(ours.cov, "expected"), None
    yield "cov, robust", partial(ours.cov, "robust"), partial(robust, "HC0")
    yield "cov, clustered", partial(ours.cov, "robust", cluster), partial(robust, "cluster", groups=cluster)
    yield "confint, Wald", partial(ours.confint, method="wald"), theirs.conf_int
    yield "confint, profile", ours.confint, None
    yield "summary", lambda: str(ours.summary()), lambda: str(theirs.summary())
    yield "predict, arrays", partial(arrays.predict, x), partial(their_arrays.predict, x)
    yield "predict, frame", partial(ours.predict, frame), partial(theirs.predict, frame)
    yield (
        "predict_interval, Wald",
        partial(ours.predict_interval, frame, method="wald"),
        lambda: theirs.get_prediction(frame).conf_int(),
    )
    yield "predict_interval, profile, 100 new rows", partial(ours.predict_interval, few), None
    yield "residuals", ours.residuals, None
    yield "simulate", ours.simulate, lambda: theirs.get_distribution().rvs()
    yield "fit_many, rows of 50", partial(sl.fit_many, "poisson", y.reshape(-1, 50)), None
    yield "fit_many, by", partial(sl.fit_many, "poisson", "y ~ a", frame, by=rng.integers(0, n // 50, n)), None
    yield "compare, counts", partial(sl.compare, y), None
    yield "compare, positive", partial(sl.compare, rng.gamma(3, size=n)), None
    scikit = PoissonRegressor(alpha=0, solver="newton-cholesky").fit(bare, y)
    regressor = Regressor("poisson").fit(bare, y)
    yield "Regressor.fit", partial(regressor.fit, bare, y), partial(scikit.fit, bare, y)
    yield "Regressor.predict", partial(regressor.predict, bare), partial(scikit.predict, bare)


def least_time(call: Call) -> float:
    """The least of a few calls, after one that may compile."""
    times: list[float] = []
    while len(times) < 2 or sum(times[1:]) < 0.03:
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return min(times)


def table(title: str, calls: Callable[[int], Iterator[Pair]], only: list[str]) -> None:
    cells: dict[str, list[str]] = {}
    latest: dict[tuple[str, int], float] = {}
    for smaller, n in zip((1, *SIZES), SIZES, strict=False):
        for name, *pair in calls(n):
            if only and name.partition(",")[0] not in only:
                continue
            for side, call in enumerate(pair):
                scaled = latest.get((name, side), 0) * n / smaller
                if call is not None:
                    latest[name, side] = scaled if scaled > _SLOW and n == SIZES[-1] and side else least_time(call)
            ratio = f" ({latest[name, 1] / latest[name, 0]:.2g}x)" if pair[1] else ""
            cells.setdefault(name, []).append(f"{1e3 * latest[name, 0]:.3g}{ratio}")
    for name, row in cells.items():
        print(f"| {title}{name} | {' | '.join(row)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help='families, or "model" for the calls of a regression')
    parser.add_argument("--by-row", action="store_true", help="parameters that differ from row to row")
    parser.add_argument("--only", nargs="+", default=[], metavar="CALL")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print(f"| Call | {' | '.join(f'{n:,} rows' for n in SIZES)} |\n|---|{'--:|' * len(SIZES)}")
    for name in options.names or ["model", *AT]:
        calls = model_calls if name == "model" else partial(family_calls, name, options.by_row)
        table("" if name == "model" else f"{name}: ", calls, options.only)


if __name__ == "__main__":
    main()
