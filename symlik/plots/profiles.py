"""Pictures of the likelihood itself."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from symlik.errors import DataError
from symlik.infer import intervals, regions
from symlik.infer.profile import Profiler
from symlik.plots import canvas
from symlik.plots.canvas import COLOURS, DATA, FAINT, MODEL

if TYPE_CHECKING:
    from symlik.result import Fit


def likelihood(fit: "Fit", name: str | None = None, level: float = 0.95, ax: Any = None) -> Any:
    """The relative profile likelihood of a coefficient or an expression, beside its normal approximation.

    >>> import symlik as sl
    >>> ax = likelihood(sl.fit("poisson", [2, 4, 6, 4]), "mu")
    """
    fitted = canvas.fitted_of(fit)
    name = name or fitted.model.names[0]
    cutoff, table = math.exp(-fitted.critical(level, True)[1] / 2), fit.profile(name, points=101)
    ax, values = canvas.axes(ax), table["value"].to_numpy()
    ax.plot(values, table["relative_likelihood"], color=MODEL, linewidth=1.8, label="profile")
    if table["normal_approximation"].notna().any():
        ax.plot(values, table["normal_approximation"], "--", color=COLOURS[1], label="normal approximation")
    ax.axhline(cutoff, color=FAINT, linewidth=1, zorder=0)
    ends = fit.confint(name, level).to_numpy()[0]
    label = f"{100 * level:g}% interval, {ends[0]:.4g} to {ends[1]:.4g}"
    ax.plot(np.clip(ends, values[0], values[-1]), [cutoff] * 2, color=DATA, linewidth=2.5, label=label)
    if values[0] > 0 and values[-1] > 20 * np.median(values):
        ax.set_xscale("log")
    ax.set_ylim(0, 1.3)
    ax.set_yticks(np.linspace(0, 1, 6))
    return canvas.finish(ax, "Relative likelihood", name, "L / L(max)")


def region(
    fit: "Fit", names: Sequence[str] | None = None, levels: Sequence[float] = (0.5, 0.95), ax: Any = None
) -> Any:
    """Joint confidence regions for two coefficients or expressions, with the others profiled out.

    The dashed ellipse is the normal approximation to the largest.

    >>> import symlik as sl
    >>> ax = region(sl.fit("normal", [4.1, 5.2, 6.3, 4.4, 5.0]), ["mu", "sigma"])
    """
    fitted = canvas.fitted_of(fit)
    names = intervals.chosen(fitted, fitted.model.names[:2] if names is None else names)
    if len(names) != 2:
        raise DataError(f"A joint region is for two coefficients or expressions, but got {len(names)}.")
    (first, second), profiler = intervals.estimable(fitted, names), Profiler(fitted)
    levels = sorted(np.atleast_1d(levels).tolist(), reverse=True)
    outlines = [regions.outline(profiler, first, second, fitted.critical(level, True, 2)[1]) for level in levels]
    ax = canvas.axes(ax)
    for j, (level, outline) in enumerate(zip(levels, outlines, strict=True)):
        ax.fill(*outline, color=MODEL, alpha=0.2 + 0.15 * min(j, 4), linewidth=0, label=f"{100 * level:g}% region")
    centre, covariance = intervals.normal_approximation(fitted, [first, second])
    if np.isfinite(covariance).all():
        turn, (x, y) = np.linspace(0, 2 * math.pi, 200), np.sqrt(np.diag(covariance))
        lag, multiple = math.acos(np.clip(covariance[0, 1] / x / y, -1, 1)), fitted.critical(levels[0], True, 2)[0]
        ellipse = centre[:, None] + multiple * np.array([x * np.cos(turn), y * np.cos(turn - lag)])
        ax.plot(*ellipse, "--", color=COLOURS[1], label="normal approximation")
    ax.plot(*centre, "+", color="black", markersize=9)
    return canvas.finish(ax, "Joint confidence region", *names)
