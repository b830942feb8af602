"""The benchmark's rows: simulated data, symlik's public call, and each peer's. Every call gives the same estimates."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import symlik as sl

Call = Callable[[], Any]


class Workload(NamedTuple):
    ours: Call  # gives a fit
    peers: dict[str, Call]  # each gives the estimates, in the order and on the scale of `params`
    data: list[np.ndarray]  # one read of these is the floor
    answer: Callable[[Any], Any] = lambda fit: fit.params


class Draw:
    """Simulated covariates, whose size, correlation, order and layout vary from run to run if asked."""

    def __init__(self, seed: int, scale: float, awkward: bool) -> None:
        self.rng, self.scale, self.awkward = np.random.default_rng(seed), scale, awkward

    def rows(self, about: int) -> int:
        return int(about * self.scale * self.rng.uniform(0.95, 1.05))

    def design(self, rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
        """A design with an intercept, and a linear predictor. An awkward one is correlated, sorted and column-major."""
        x = self.rng.normal(size=(self.rows(rows), columns))
        if self.awkward:
            x = 0.6 * x + 0.8 * x[:, :1] + self.rng.uniform(-2, 2, columns)
        eta = x[:, 1:] @ self.rng.normal(size=columns - 1)
        eta = 0.3 + 0.7 * (eta - eta.mean()) / eta.std()
        x[:, 0] = 1
        order = np.argsort(eta)
        return (np.asfortranarray(x[order]), eta[order]) if self.awkward else (x, eta)

    def sample(self, values: np.ndarray) -> np.ndarray:
        return np.sort(values) if self.awkward else values


def _tolerances(name: str, call: Callable[[float], Any]) -> dict[str, Call]:
    """The peer at several tolerances: the loosest that reaches the optimum is the one that counts."""
    return {f"{name}, tol {tol:g}": partial(call, tol) for tol in (1e-4, 1e-6, 1e-8)}


def glm(family: str, rows: int, columns: int, draw: Draw) -> Workload:
    import statsmodels.api as sm
    from glum import GeneralizedLinearRegressor
    from sklearn.linear_model import LogisticRegression, PoissonRegressor

    x, eta = draw.design(rows, columns)
    logistic = family == "bernoulli"
    y = (draw.rng.binomial(1, 1 / (1 + np.exp(-eta))) if logistic else draw.rng.poisson(np.exp(eta))).astype(float)
    scikit = partial(LogisticRegression, C=np.inf) if logistic else partial(PoissonRegressor, alpha=0)
    glum = partial(GeneralizedLinearRegressor, family="binomial" if logistic else "poisson", alpha=0, solver="irls-ls")
    peers = {"statsmodels": lambda: (sm.Logit if logistic else sm.Poisson)(y, x).fit(disp=0).params}
    for solver in ("newton-cholesky", "lbfgs"):
        made = partial(scikit, solver=solver, fit_intercept=False, max_iter=200)
        peers |= _tolerances(f"scikit-learn {solver}", lambda tol, made=made: made(tol=tol).fit(x, y).coef_.ravel())  # type: ignore[misc]
    peers |= _tolerances("glum", lambda tol: glum(fit_intercept=False, gradient_tol=tol).fit(x, y).coef_)
    return Workload(lambda: sl.fit(family, y, **{"p" if logistic else "mu": x}), peers, [x, y])


def factors(draw: Draw) -> Workload:
    from glum import GeneralizedLinearRegressor

    x, eta = draw.design(1_000_000, 4)
    frame = pd.DataFrame(x[:, 1:], columns=["a", "b", "c"])
    for name, size in (("town", 1000), ("make", 30)):
        codes = draw.rng.choice(size, len(x), p=draw.rng.dirichlet(np.full(size, 8.0)))
        frame[name] = pd.Categorical.from_codes(
            draw.sample(codes) if size == 1000 else codes, [f"{name}{level:04}" for level in range(size)]
        )
        eta += draw.rng.normal(0, 0.25, size)[frame[name].cat.codes]
    frame["claims"] = draw.rng.poisson(np.exp(eta - 1))

    def glum(tol: float) -> np.ndarray:
        model = GeneralizedLinearRegressor(family="poisson", alpha=0, drop_first=True, gradient_tol=tol)
        model.fit(frame.iloc[:, :5], frame["claims"])
        return np.r_[model.intercept_, model.coef_]

    data = [frame[name].to_numpy() for name in ("a", "b", "c", "claims")]
    data += [frame[name].cat.codes.to_numpy() for name in ("town", "make")]
    return Workload(
        lambda: sl.fit("poisson", "claims ~ a + b + c + town + make", frame), _tolerances("glum", glum), data
    )


def _overdispersed(rows: int, columns: int, draw: Draw) -> tuple[np.ndarray, np.ndarray]:
    x, eta = draw.design(rows, columns)
    return x, draw.rng.poisson(draw.rng.gamma(2, np.exp(eta + 0.5) / 2)).astype(float)


def negative_binomial(draw: Draw) -> Workload:
    import statsmodels.api as sm

    x, y = _overdispersed(200_000, 10, draw)

    def peer(model: Any, method: str) -> np.ndarray:
        return model(y, x).fit(disp=0, method=method, maxiter=200).params

    peers: dict[str, Call] = {
        f"statsmodels {model.__name__} {method}": partial(peer, model, method)
        for model in (sm.NegativeBinomial, sm.NegativeBinomialP)
        for method in ("bfgs", "newton")
    }
    return Workload(lambda: sl.fit("negative_binomial", y, mu=x), peers, [x, y])


def _jax_weibull() -> Callable[[Any], Any]:
    """Newton's method on the log parameters, by automatic differentiation, from the moments of log y."""
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)

    def nll(theta: Any, logs: Any) -> Any:
        z = jnp.exp(theta[1]) * (logs - theta[0])
        return jnp.mean(jnp.exp(z) - z) - theta[1]

    def fit(y: Any) -> Any:
        logs = jnp.log(y)
        shape = 1.2825 / logs.std()

        def step(state: Any) -> Any:
            change = jnp.linalg.solve(jax.hessian(nll)(state[0], logs), jax.grad(nll)(state[0], logs))
            return state[0] - change, abs(change).max()

        start = jnp.array([logs.mean() + 0.5772 / shape, jnp.log(shape)])
        return jnp.exp(jax.lax.while_loop(lambda state: state[1] > 1e-7, step, (start, jnp.array(1.0)))[0])

    return fit


def weibull_sample(draw: Draw) -> Workload:
    import jax
    from scipy import stats

    y, newton = draw.sample(7 * draw.rng.weibull(1.7, draw.rows(1_000_000))), jax.jit(_jax_weibull())
    peers: dict[str, Call] = {
        "Newton under jax.jit": lambda: np.asarray(newton(y)),
        "SciPy": lambda: stats.weibull_min.fit(y, floc=0)[::-2],
    }
    return Workload(lambda: sl.fit("weibull", y), peers, [y])


def gamma_sample(draw: Draw) -> Workload:
    from scipy import stats

    y = draw.sample(draw.rng.gamma(2.6, 40, draw.rows(1_000_000)))

    def scipy() -> list[float]:
        shape, _, scale = stats.gamma.fit(y, floc=0)
        return [shape * scale, shape]

    return Workload(lambda: sl.fit("gamma", y), {"SciPy": scipy}, [y])


def student_sample(draw: Draw) -> Workload:
    from scipy import stats

    y = draw.sample(3 + 2 * draw.rng.standard_t(4.5, draw.rows(100_000)))
    return Workload(lambda: sl.fit("student_t", y), {"SciPy": lambda: np.roll(stats.t.fit(y), -1)}, [y])


def curve(draw: Draw) -> Workload:
    import lmfit
    from scipy.optimize import curve_fit

    x = draw.sample(draw.rng.uniform(0, 8, draw.rows(1_000_000)))
    y = 5 * np.exp(-0.7 * x) + 1.5 + draw.rng.normal(0, 0.3, len(x))

    def decay(x: np.ndarray, a: float, k: float, c: float) -> np.ndarray:
        return a * np.exp(-k * x) + c

    peers: dict[str, Call] = {
        "curve_fit": lambda: curve_fit(decay, x, y, [4, 1, 1])[0],
        "lmfit": lambda: list(lmfit.Model(decay).fit(y, x=x, a=4, k=1, c=1).best_values.values()),
    }
    return Workload(lambda: sl.fit("normal", y, {"x": x}, mu=sl.Curve("a*exp(-k*x) + c", a=4, k=1, c=1)), peers, [x, y])


def survival(draw: Draw) -> Workload:
    from lifelines import WeibullAFTFitter

    x, eta = draw.design(100_000, 10)
    names = [f"x{j}" for j in range(1, 10)]
    life, stop = np.exp(eta) * draw.rng.weibull(1.5, len(x)), draw.rng.uniform(0, 4, len(x))
    frame = pd.DataFrame(x[:, 1:], columns=names).assign(hours=np.minimum(life, stop), failed=life <= stop)

    def lifelines() -> np.ndarray:
        params = WeibullAFTFitter().fit(frame, "hours", "failed").params_
        return np.r_[params["lambda_"][["Intercept", *names]], np.exp(params["rho_"])]

    formula = "hours ~ " + " + ".join(names)
    return Workload(lambda: sl.fit("weibull", formula, frame, event="failed"), {"lifelines": lifelines}, [x, life])


def batch(draw: Draw) -> Workload:
    import jax

    count = draw.rows(20_000)
    scales = np.exp(draw.rng.normal(1, 3 if draw.awkward else 0.3, (count, 1)))
    y = scales * draw.rng.weibull(draw.rng.uniform(1, 3, (count, 1)), (count, 100))
    newton = jax.jit(jax.vmap(_jax_weibull()))
    return Workload(lambda: sl.fit_many("weibull", y), {"Newton under jax.vmap": lambda: np.asarray(newton(y))}, [y])


def profiles(draw: Draw) -> Workload:
    import math

    import numba
    from iminuit import Minuit

    x, y = _overdispersed(5000, 6, draw)
    x = np.ascontiguousarray(x)

    @numba.njit
    def cost(theta: np.ndarray, x: np.ndarray, y: np.ndarray) -> float:
        size, eta, total = 1 / theta[-1], x @ theta[:-1], 0.0
        for i in range(len(y)):
            total += (y[i] + size) * math.log(size + math.exp(eta[i])) - y[i] * eta[i] - math.lgamma(y[i] + size)
        return total + len(y) * (math.lgamma(size) - size * math.log(size))

    def minos() -> list[list[float]]:
        minuit = Minuit(lambda theta: cost(theta, x, y), np.r_[np.zeros(6), 1.0])
        minuit.errordef, minuit.limits[-1] = Minuit.LIKELIHOOD, (1e-6, None)
        minuit.migrad().minos(cl=0.95)
        return [[end.min + end.lower, end.min + end.upper] for end in minuit.merrors.values()]

    return Workload(lambda: sl.fit("negative_binomial", y, mu=x), {"Minos": minos}, [x, y], lambda fit: fit.confint())


def declared(draw: Draw) -> Workload:
    from sympy import Expr, exp

    @sl.family
    def lifetime(y: sl.Positive, life: sl.Positive, slope: sl.Positive) -> Expr:
        return slope / life * (y / life) ** (slope - 1) * exp(-((y / life) ** slope))

    y = draw.sample(7 * draw.rng.weibull(1.7, draw.rows(1_000_000)))
    return Workload(lambda: lifetime.fit(y), {"the catalogue's": lambda: sl.fit("weibull", y).params}, [y])


# Each row's key, its title, the ratio that it aims for, and its maker.
ROWS: dict[str, tuple[str, float, Callable[[Draw], Workload]]] = {
    "logistic": ("Logistic, 1M by 20", 8, partial(glm, "bernoulli", 1_000_000, 20)),
    "poisson": ("Poisson, 1M by 20", 8, partial(glm, "poisson", 1_000_000, 20)),
    "wide": ("Logistic, 200k by 100", 4, partial(glm, "bernoulli", 200_000, 100)),
    "small": ("Poisson, 1,000 by 10", 3, partial(glm, "poisson", 1000, 10)),
    "factors": ("Poisson from a frame, 1M rows, 1,000 and 30 levels", 4, factors),
    "counts": ("Negative binomial, 200k by 10", 20, negative_binomial),
    "weibull": ("Weibull sample, 1M", 5, weibull_sample),
    "gamma": ("Gamma sample, 1M", 2, gamma_sample),
    "student": ("Student t sample, 100k", 100, student_sample),
    "curve": ("Three-coefficient curve, 1M", 10, curve),
    "survival": ("Censored Weibull from a frame, 100k by 10", 25, survival),
    "batch": ("20,000 Weibull fits of 100", 8, batch),
    "profiles": ("Profile intervals, negative binomial, 5,000 by 6", 10, profiles),
    "declared": ("A declared Weibull, 1M", 1, declared),
}
