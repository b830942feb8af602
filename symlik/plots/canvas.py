"""What the pictures share: axes, colours, labels, and points in any number."""

from typing import TYPE_CHECKING, Any

import numpy as np

from symlik.errors import DataError
from symlik.infer.fitted import Fitted

if TYPE_CHECKING:
    from symlik.result import Fit

# Okabe and Ito's colours, which stay distinct for colour-blind readers.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
MODEL, DATA, FAINT = COLOURS[0], "#444444", "#C8C8C8"
MOST_POINTS = 4000


def pyplot() -> Any:
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError(
            'Pictures need matplotlib. Install it, or run pip install ".[plot]" in the source folder of symlik.'
        ) from error
    return pyplot


def fitted_of(fit: "Fit") -> Fitted:
    if not isinstance(getattr(fit, "_fitted", None), Fitted):
        raise DataError(f"A picture is of a result of sl.fit, but got a {type(fit).__name__}.")
    return fit._fitted


def axes(ax: Any) -> Any:
    return pyplot().subplots(figsize=(6, 4.2), layout="constrained")[1] if ax is None else ax


def finish(ax: Any, title: str, x: str, y: str, legend_title: str | None = None) -> Any:
    """Label the axes. Users' names may hold dollar signs, so nothing is read as mathtext."""
    ax.set_title(title, loc="left", fontsize="medium", parse_math=False)
    ax.set_xlabel(x, parse_math=False)
    ax.set_ylabel(y, parse_math=False)
    ax.spines[["top", "right"]].set_visible(False)
    if ax.get_legend_handles_labels()[0]:
        legend = ax.legend(
            title=legend_title, edgecolor="none", framealpha=0.75, fontsize="small", title_fontsize="small"
        )
        for text in (*legend.get_texts(), legend.get_title()):
            text.set_parse_math(False)
    return ax


def level_label(level: Any) -> str:
    """A legend's entry for a level. Matplotlib would hide one that starts with an underscore."""
    text = f"{level:g}" if isinstance(level, float) else str(level)
    return f" {text}" if text.startswith("_") or not text else text


def some(n: int, most: int = MOST_POINTS) -> np.ndarray:
    """The indices of all n rows, or of a fixed random sample of them."""
    return np.arange(n) if n <= most else np.sort(np.random.default_rng(0).choice(n, most, replace=False))


def of_rows(n: int) -> str:
    """What a title adds when not every row is drawn."""
    return f" ({MOST_POINTS:,} of {n:,} rows)" if n > MOST_POINTS else ""


def dots(ax: Any, x: Any, y: Any, crowd: int, weights: Any = 1.0, colour: str = DATA, marker: str = "o") -> None:
    """Points that get smaller and fainter in a crowd. Their areas follow `weights`, whose mean is about 1."""
    size, alpha = (20, 0.8) if crowd <= 100 else (10, 0.55) if crowd <= 1000 else (5, 0.3)
    paint = {"color": colour, "linewidths": 0} if marker == "o" else {"facecolors": "none", "edgecolors": colour}
    area = size * np.clip(weights, 0.3, 8) * (1 if marker == "o" else 1.3)
    ax.scatter(x, y, s=area, alpha=alpha, marker=marker, rasterized=crowd > 1000, zorder=1.5, **paint)
