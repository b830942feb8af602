"""Pictures of the quantile residuals, which are standard normal if the model is right."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.special import betaincinv, ndtri

from symlik.infer import checking
from symlik.infer.fitted import Fitted
from symlik.model.sweep import Sweep
from symlik.plots import canvas
from symlik.plots.canvas import FAINT, MODEL
from symlik.plots.covariates import Covariates

if TYPE_CHECKING:
    from symlik.result import Fit

_MOST_REPEATS = 200_000
_TAIL = 150  # residuals at each end that are always drawn


class Scores(NamedTuple):
    """A residual for each observation, and the row that it belongs to."""

    values: np.ndarray
    rows: np.ndarray


def scores_of(fitted: Fitted, rng: Any) -> Scores:
    """A weighted row is repeated, and each repeat is randomised afresh."""
    local = fitted.likelihood.local
    if "weight" not in local.rows:
        return Scores(checking.residuals(fitted, local, rng), np.arange(local.n))
    reached = np.cumsum(local.rows["weight"])
    count = int(np.clip(round(reached[-1]), 2, _MOST_REPEATS))
    rows = np.searchsorted(reached, (np.arange(count) + 0.5) * reached[-1] / count)
    return Scores(checking.residuals(fitted, local.subset(rows), rng), rows)


def qq(fit: "Fit", ax: Any = None, rng: Any = 0) -> Any:
    """The ordered residuals against normal quantiles, in a pointwise 95% band.

    >>> import symlik as sl
    >>> ax = qq(sl.fit("poisson", [2, 4, 6, 4]))
    """
    return draw_ordered(scores_of(canvas.fitted_of(fit), rng), ax, detrended=False)


def worm(fit: "Fit", ax: Any = None, rng: Any = 0) -> Any:
    """The QQ plot less its diagonal. A slope means a wrong spread, a U wrong skewness, and an S wrong tails.

    >>> import symlik as sl
    >>> ax = worm(sl.fit("poisson", [2, 4, 6, 4]))
    """
    return draw_ordered(scores_of(canvas.fitted_of(fit), rng), ax, detrended=True)


def residuals(fit: "Fit", x: str | None = None, ax: Any = None, rng: Any = 0) -> Any:
    """The residuals against a numeric column, by default against the first parameter that varies, with local means.

    >>> import symlik as sl
    >>> ax = residuals(sl.fit("poisson", "y ~ x", {"y": [1, 2, 4], "x": [0, 1, 2]}), "x")
    """
    fitted = canvas.fitted_of(fit)
    return draw_residuals(fitted, scores_of(fitted, rng), x, ax)


def draw_ordered(scores: Scores, ax: Any, detrended: bool) -> Any:
    ax, ordered, n = canvas.axes(ax), np.sort(scores.values), len(scores.values)
    ranks = np.arange(n)
    if n > 1000:
        ranks = np.unique(np.concatenate([ranks[:_TAIL], ranks[-_TAIL:], _even_in_z(n)]))
    low, expected, high = (ndtri(betaincinv(ranks + 1, n - ranks, q)) for q in (0.025, 0.5, 0.975))
    trend = expected * detrended
    ax.fill_between(expected, low - trend, high - trend, color=MODEL, alpha=0.15, linewidth=0)
    ax.plot(expected, expected - trend, color=MODEL, linewidth=1.2)
    canvas.dots(ax, expected, ordered[ranks] - trend, min(n, 1000))
    if detrended:
        return canvas.finish(ax, "Worm plot", "normal quantile", "residual less normal quantile")
    return canvas.finish(ax, "Normal QQ plot", "normal quantile", "quantile residual")


def _even_in_z(n: int) -> np.ndarray:
    from scipy.special import ndtr

    return (ndtr(np.linspace(-1, 1, 400) * ndtri(1 / n)) * (n - 1)).astype(np.intp)


def leading_parameter(fitted: Fitted, local: Sweep) -> tuple[str, np.ndarray]:
    """The first parameter that differs among the rows, as a label and its values; failing that, the row's number."""
    law = checking.bound(fitted, local)
    varying = (name for name, eta in zip(law.params, law.eta, strict=True) if eta.ndim and eta.min() < eta.max())
    name = next(varying, None)
    return ("row", np.arange(local.n)) if name is None else (f"fitted {name}", law.params[name])


def draw_residuals(fitted: Fitted, scores: Scores, x: str | None, ax: Any) -> Any:
    label, along = (x, Covariates(fitted).numbers(x)) if x else leading_parameter(fitted, fitted.likelihood.local)
    ax, along, n = canvas.axes(ax), along[scores.rows], len(scores.rows)
    shown = canvas.some(n)
    for level in (-1.96, 0, 1.96):
        ax.axhline(level, color=FAINT, linewidth=1, linestyle="--" if level else "-", zorder=0)
    canvas.dots(ax, along[shown], scores.values[shown], n)
    if n >= 60:  # from all the rows, in groups of equal size that never split a tie
        edges = np.unique(np.quantile(along, np.linspace(0, 1, min(n // 25, 20) + 1)[:-1], method="lower"))
        group = np.searchsorted(edges, along, side="right") - 1
        means = [np.bincount(group, values) / np.bincount(group) for values in (along, scores.values)]
        ax.plot(*means, color=MODEL, linewidth=1.8)
    if along.min() > 0 and along.max() > 30 * np.median(along):
        ax.set_xscale("log")
    return canvas.finish(ax, "Residuals" + canvas.of_rows(n), label, "quantile residual")
