"""Pictures of the likelihood itself."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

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
