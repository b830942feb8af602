"""Pictures of the response alone, against the fitted distribution averaged over the rows."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from symlik.distribution.bound import Distribution
from symlik.infer import checking
from symlik.infer.fitted import Fitted
from symlik.model.structure import take
from symlik.plots import canvas
from symlik.plots.canvas import COLOURS, DATA, FAINT, MODEL
from symlik.plots.covariates import Covariates
from symlik.plots.empirical import Empirical, empirical

if TYPE_CHECKING:
    from symlik.result import Fit

_AVERAGED = 500  # rows
_MOST_BARS = 60


def density(fit: "Fit", ax: Any = None) -> Any:
    """A histogram under the fitted density, or the shares of counts under their fitted probabilities.

    >>> import symlik as sl
    >>> ax = density(sl.fit("poisson", [2, 4, 6, 4]))
    """
    fitted = canvas.fitted_of(fit)
    ax, code, local = canvas.axes(ax), fitted.model.code, fitted.likelihood.local
    seen, everyone = _observed(fitted, np.arange(local.n)), np.arange(local.n)
    atoms = np.isin(seen.points, code.masses)
    low, high, width = _span(Empirical(seen.name, seen.points[~atoms], seen.masses[~atoms]), fitted.nobs)
    bars = int(np.clip(math.ceil((high - low) / width), 5, _MOST_BARS))
    if seen.starts is not None:
        starts = np.maximum(seen.starts[~atoms], code.response.low - code.response.discrete)
        starts = np.where(np.isfinite(starts), starts, seen.points[~atoms] - width)
        low = min(low, starts[seen.points[~atoms] >= low].min(initial=low) + code.response.discrete)
    if code.response.discrete:
        step = math.ceil((high - low + 1) / (_MOST_BARS if high - low < _MOST_BARS else bars))
        edges = np.arange(low, high + step + 1, step) - 0.5
        grid = (edges[1:] + edges[:-1]) / 2
        model = -np.diff(_averaged(fitted, everyone, edges, Distribution.sf)) / step
    else:
        edges, grid = np.linspace(low, high, bars + 1), np.linspace(low, high, 301)
        model = np.where(np.isin(grid, code.masses), np.nan, _averaged(fitted, everyone, grid, _density))
    if seen.starts is None:
        shares = np.histogram(seen.points[~atoms], edges, weights=seen.masses[~atoms])[0]
    else:
        shift = 0.5 * code.response.discrete
        edges = edges if shift else _snapped(edges, np.union1d(starts, seen.points[~atoms]))
        shares = _shared_out(
            np.minimum(starts, seen.points[~atoms] - 2 * shift) + shift,
            seen.points[~atoms] + shift,
            seen.masses[~atoms],
            edges,
        )
    heights = shares / np.diff(edges)
    ax.bar(edges[:-1], heights, np.diff(edges), align="edge", color=FAINT, edgecolor="white", label=seen.name)
    style = {"marker": "o", "markersize": 4, "linewidth": 0.8} if code.response.discrete else {"linewidth": 1.8}
    ax.plot(grid, model, color=MODEL, label=canvas.level_label(code.name), **style)
    if np.nanmax(model) > 2 * heights.max() > 0:  # a density may be infinite at the end of its support
        ax.set_ylim(0, 2 * heights.max())
    if code.response.discrete:
        ax.xaxis.get_major_locator().set_params(integer=True)
    beyond = seen.masses[~atoms & ((seen.points < edges[0]) | (seen.points > edges[-1]))].sum()
    notes = [f"{100 * mass:.2g}% at {at:g}" for at, mass in zip(seen.points[atoms], seen.masses[atoms], strict=True)]
    notes += [f"{100 * beyond:.2g}% out of view"] * bool(beyond)
    title = "Data and fitted distribution" + f" ({', '.join(notes)})" * bool(notes)
    return canvas.finish(ax, title, fitted.recipe.response, "probability" if code.response.discrete else "density")


def survival(fit: "Fit", by: str | None = None, ax: Any = None) -> Any:
    """The fitted survival curve over Kaplan and Meier's, for each level of `by`; Turnbull's, for rows in intervals.

    With late entry, both are for those who survive to the earliest entry.

    >>> import symlik as sl
    >>> ax = survival(sl.fit("exponential", [1.0, 2.0, 3.0, 4.0], censored=[0, 1, 0, 1]))
    """
    fitted = canvas.fitted_of(fit)
    columns, local, code = Covariates(fitted), fitted.likelihood.local, fitted.model.code
    ax, by = canvas.axes(ax), by or columns.only_factor()
    y: Any = local.rows.get("typical", local.rows["y"])
    start = 0.0 if code.response.low == 0 and y.min() < 0.3 * y.max() else y.min() - 0.05 * np.ptp(y)
    entry = float(np.min(local.rows.get("entry", -np.inf)))
    start, end = entry if entry > -np.inf else start, y.max()
    name = "data"
    for (level, rows), colour in zip(columns.groups(by), COLOURS, strict=False):
        seen = _observed(fitted, rows)
        name, end = seen.name, max(end, seen.points.max(initial=end))
        left = np.maximum(1 - np.cumsum(seen.masses), 0)
        shown = np.unique(np.linspace(0, len(left) - 1, min(len(left), 2000)).astype(np.intp))
        times = np.concatenate([[start], seen.points[shown], [seen.points.max(initial=y[rows].max())]])
        steps = np.concatenate([[1], left[shown], left[-1:] if len(left) else [1]])
        ax.step(times, steps, where="post", color=colour if by else DATA, linewidth=1, label=None if by else name)
        if "upper" in local.rows and len(rows) <= 500:
            lost = local.rows["y"][rows][local.rows["upper"][rows] == np.inf]
            at = steps[np.searchsorted(times[:-1], lost, side="right") - 1]
            ax.plot(lost, at, "|", color=colour if by else DATA, markersize=6)
        grid = np.union1d(np.linspace(start, end, 200), np.quantile(y[rows], np.linspace(0, 1, 100)))
        label = canvas.level_label(level if by else code.name)
        ax.plot(grid, _averaged(fitted, rows, grid, Distribution.sf), color=colour, linewidth=1.8, label=label)
    ax.set_ylim(-0.02, 1.02)
    title = f"Fitted survival over {'the data' if name == 'data' else name}"
    return canvas.finish(ax, title, fitted.recipe.response, "probability of exceeding", by)


def _snapped(edges: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Each inner edge moved to the nearest of the observed intervals' ends: the data tell nothing finer."""
    inner = ends[np.searchsorted((ends[1:] + ends[:-1]) / 2, edges[1:-1])] if len(ends) else ends
    return np.union1d(edges[[0, -1]], inner.clip(edges[0], edges[-1]))


def _shared_out(starts: np.ndarray, ends: np.ndarray, masses: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The mass in each bar, where each is spread evenly from its start to its end."""
    with np.errstate(divide="ignore", invalid="ignore"):
        below = np.where(ends <= edges[:, None], 1, np.clip((edges[:, None] - starts) / (ends - starts), 0, 1))
    return np.diff(below[1:] @ masses, prepend=masses[ends < edges[0]].sum())


def _density(law: Distribution, y: np.ndarray) -> np.ndarray:
    return np.exp(-law.nll(y))


def _observed(fitted: Fitted, which: np.ndarray) -> Empirical:
    rows = fitted.likelihood.local.rows
    return empirical(take({key: rows[key] for key in ("y", "upper", "entry", "weight") if key in rows}, which))


def _averaged(fitted: Fitted, which: np.ndarray, grid: np.ndarray, function: Callable[..., Any]) -> np.ndarray:
    """A function of the rows' distributions on a grid, averaged over them, given survival to the earliest entry."""
    local = fitted.likelihood.local
    entry = np.broadcast_to(local.rows.get("entry", -np.inf), local.n)[which].min()
    part = local.subset(which[canvas.some(len(which), _AVERAGED)])
    law = checking.bound(fitted, part)
    values = function(law, np.maximum(grid, entry)[:, None]) / law.sf(entry)
    return np.average(np.broadcast_to(values, (len(grid), part.n)), axis=1, weights=part.rows.get("weight"))


def _span(seen: Empirical, n: float) -> tuple[float, float, float]:
    """The range to show, which leaves out far outliers, and Freedman and Diaconis's width for a bar."""
    if len(seen.points) < 2:
        centre = seen.points[0] if len(seen.points) else 0.0
        return centre - 1, centre + 1, 1.0
    reached = np.cumsum(seen.masses) / seen.masses.sum()
    least, first, third, most = seen.points[np.searchsorted(reached[:-1], [0.05, 0.25, 0.75, 0.95])]
    spread = (third - first) or np.ptp(seen.points)
    inside = seen.points[(seen.points >= least - 5 * spread) & (seen.points <= most + 5 * spread)]
    return inside[0], inside[-1], 2 * spread / n ** (1 / 3)
