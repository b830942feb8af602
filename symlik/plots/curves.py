"""Pictures of the response against a covariate: a curve in its band, and centile curves."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from symlik.distribution import functions
from symlik.infer import checking
from symlik.infer.fitted import Fitted
from symlik.model.incomplete import kinds_of
from symlik.plots import canvas
from symlik.plots.canvas import COLOURS, DATA, MODEL
from symlik.plots.checks import leading_parameter
from symlik.plots.covariates import Covariates

if TYPE_CHECKING:
    from symlik.result import Fit

_MARKERS = {"exact": "o", "right": "^", "left": "v", "interval": "s"}


def curve(
    fit: "Fit",
    x: str | None = None,
    by: str | None = None,
    what: str | float = "mean",
    level: float = 0.95,
    method: str = "profile",
    ax: Any = None,
) -> Any:
    """The data against `x`, with the prediction of `what` in its pointwise band: one curve for each level of `by`.

    Other columns are held at their median or commonest level. Hollow triangles point to where a censored value lies.

    >>> import symlik as sl
    >>> ax = curve(sl.fit("poisson", "y ~ x", {"y": [1, 2, 4], "x": [0, 1, 2]}))
    """
    fitted = canvas.fitted_of(fit)
    columns = Covariates(fitted)
    x, by = columns.axis(x), by or columns.only_factor()
    ax, along = canvas.axes(ax), columns.numbers(x)
    of_response = what not in ("variance", *(each.name for each in fitted.model.code.parameters[1:]))
    of_response &= what != fitted.model.code.parameters[0].name or _is_mean(fit, what)
    totals = _totals(fitted) if of_response else None
    for (name, rows), colour in zip(columns.groups(by), COLOURS, strict=False):
        grid = _grid(ax, along[rows], along, 60)
        data, inputs = columns.along(x, grid, {by: name} if by else {})
        band = fit.predict_interval(data, what, level, method, **inputs).to_numpy().T
        if totals is not None:
            law = fit.distribution(data, **inputs)
            band = band / functions.support(law.code, law.known, law.eta)[1]
        ax.plot(grid, band[0], color=colour, linewidth=1.8, label=canvas.level_label(name) if by else None)
        if of_response:
            _draw_rows(ax, fitted, along, rows, colour if by else DATA, totals)
        _draw_band(ax, grid, band, colour)
    kind = "prediction" if what == "observation" else "confidence"
    noun = "Mean" if what == "observation" else what.capitalize() if what in ("mean", "variance") else what
    title = f"{noun if isinstance(noun, str) else f'{100 * noun:g}% quantile'} with {100 * level:g}% {kind} band"
    y = _response(fitted, totals) if of_response else str(what)
    return canvas.finish(ax, title + _held(columns, x, by, len(along)), x, y, by)


def centiles(
    fit: "Fit", x: str | None = None, levels: Sequence[float] = (0.03, 0.1, 0.5, 0.9, 0.97), ax: Any = None
) -> Any:
    """The data against `x`, with the fitted quantiles at the probabilities `levels`, as on a growth chart.

    >>> import symlik as sl
    >>> ax = centiles(sl.fit("normal", "y ~ x", {"y": [1, 2, 4, 4], "x": [0, 1, 2, 3]}))
    """
    fitted = canvas.fitted_of(fit)
    columns = Covariates(fitted)
    x = columns.axis(x)
    ax, along = canvas.axes(ax), columns.numbers(x)
    grid = _grid(ax, along, along, 200)
    data, inputs = columns.along(x, grid, {})
    _draw_rows(ax, fitted, along, np.arange(len(along)), DATA, None)
    ends = []
    for level in sorted(levels):
        values = fit.predict(data, level, **inputs)
        ax.plot(grid, values, color=MODEL, linewidth=2 if level == 0.5 else 1)
        ends.append((values[-1], f"{100 * level:g}%"))
    gap, last = 0.04 * np.ptp(ax.get_ylim()), -np.inf
    for end, text in ends:  # each label goes at its curve's end, or just above the one before
        last = max(end, last + gap)
        place = {"xytext": (4, 0), "textcoords": "offset points", "annotation_clip": False, "va": "center"}
        ax.annotate(text, (grid[-1], last), color=MODEL, fontsize="small", **place)
    return canvas.finish(ax, "Centiles" + _held(columns, x, None, len(along)), x, fitted.recipe.response)


def draw_against_fitted(fitted: Fitted, ax: Any) -> Any:
    """For a model of several covariates: each response against its fitted mean, or its leading parameter."""
    local, totals = fitted.likelihood.local, _totals(fitted)
    mean = np.broadcast_to(checking.bound(fitted, local).mean(), local.n) / (1 if totals is None else totals)
    usable = np.isfinite(mean).all() and mean.min() < mean.max()
    label, along = ("fitted mean", mean) if usable else leading_parameter(fitted, local)
    _draw_rows(ax, fitted, along, np.arange(local.n), DATA, totals)
    if usable:
        ax.plot(*[[mean.min(), mean.max()]] * 2, color=MODEL, linewidth=1.8)
    if usable and not fitted.model.kinds and fitted.model.code.response.discrete and local.n >= 100:
        group = np.searchsorted(np.quantile(mean, np.arange(1, 10) / 10), mean)
        weights = np.broadcast_to(local.rows.get("weight", 1.0), local.n)
        total = np.bincount(group, weights)
        observed = local.rows["y"] / (1 if totals is None else totals)
        means = [np.bincount(group, weights * values)[total > 0] / total[total > 0] for values in (mean, observed)]
        ax.plot(*means, "D", color=COLOURS[1], markersize=5, label="means of tenths")
    return canvas.finish(ax, "Observed against fitted" + canvas.of_rows(local.n), label, _response(fitted, totals))


def _is_mean(fit: "Fit", parameter: Any) -> bool:
    return bool(np.allclose(fit.predict(what=parameter), fit.predict(), equal_nan=True))


def _totals(fitted: Fitted) -> np.ndarray | None:
    """Each row's greatest possible count, where that is known and differs among rows: shares then compare better."""
    local, code = fitted.likelihood.local, fitted.model.code
    if not (code.response.discrete and code.known):
        return None
    high = np.asarray(functions.support(code, local.known, local.predictors(fitted.estimate.theta))[1])
    return np.maximum(high, 1) if np.isfinite(high).all() and high.min() < high.max() else None


def _response(fitted: Fitted, totals: np.ndarray | None) -> str:
    return fitted.recipe.response + " as a share" * (totals is not None)


def _held(columns: Covariates, x: str, by: str | None, n: int) -> str:
    others = [name for name in columns.explanatory if name not in (x, by)]
    values = [f"{name} = {canvas.level_label(columns.typical(name))}" for name in others[:3]]
    held = f"\nat {', '.join(values)}" + " and other typical values" * (len(others) > 3)
    return canvas.of_rows(n) + held * bool(others)


def _grid(ax: Any, own: np.ndarray, everyone: np.ndarray, points: int) -> np.ndarray:
    """Points across a group's values, on a logarithmic axis if the values crowd at the low end of a wide range."""
    low, high = (own.min(), own.max()) if own.min() < own.max() else (everyone.min(), everyone.max())
    if everyone.min() > 0 and everyone.max() > 100 * everyone.min() and np.median(everyone) < everyone.max() / 10:
        ax.set_xscale("log")
        return np.geomspace(low, high, points)
    return np.linspace(low, high, points)


def _draw_band(ax: Any, grid: np.ndarray, band: np.ndarray, colour: str) -> None:
    """A side that is open, or very far, runs off the picture instead of squeezing it."""
    bottom, top = ax.dataLim.intervaly
    reach = (top - bottom) or abs(top) or 1.0
    lower, upper = np.clip(band[1:], bottom - reach, top + reach)
    ax.fill_between(grid, lower, upper, color=colour, alpha=0.18, linewidth=0)
    if (band[2] > upper).any() or (band[1] < lower).any():
        ax.margins(y=0)


def _draw_rows(ax: Any, fitted: Fitted, x: np.ndarray, which: np.ndarray, colour: str, totals: Any) -> None:
    local = fitted.likelihood.local
    rows, which = local.rows, np.intersect1d(which, canvas.some(local.n), assume_unique=True)
    y = rows["typical" if "typical" in rows else "y"][which] / (1 if totals is None else totals[which])
    weights = rows["weight"][which] / rows["weight"].mean() if "weight" in rows else np.ones(len(which))
    kinds = kinds_of(rows) if fitted.model.kinds else {"exact": np.ones(local.n, dtype=bool)}
    for kind, marker in _MARKERS.items():
        if kind in kinds and (own := kinds[kind][which]).any():
            canvas.dots(ax, x[which[own]], y[own], local.n, weights[own], colour, marker)
