"""Results as text and as strict JSON."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from symlik.cli.messages import reworded
from symlik.errors import DataError, listed


def as_json(value: Any) -> str:
    """JSON has no NaN or infinity: the first becomes null, and the second the string "inf" or "-inf".

    >>> print(as_json([1.5, math.nan, -math.inf]).replace(chr(10), ""))
    [  1.5,  null,  "-inf"]
    """
    return json.dumps(_plain(value), indent=2, allow_nan=False)


def _plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value if value is None or isinstance(value, str | int | float) else str(value)


def record(fit: Any) -> dict[str, Any]:
    """What --json says of a fit."""
    figures = ("family", "loglik", "aic", "bic", "nobs", "dropped", "iterations", "boundary", "aliased")
    return {name: getattr(fit, name) for name in figures} | {"params": fit.params.to_dict(), "se": fit.se.to_dict()}


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Aligned columns: words to the left, and numbers, to six digits, to the right."""
    rows = list(rows)
    words = [all(isinstance(row[place], str) for row in rows) for place in range(len(header))]
    cells = [header, *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    line = "  ".join(f"{{:{'<' if word else '>'}{width}}}" for word, width in zip(words, widths, strict=True))
    return "\n".join(line.format(*row).rstrip() for row in cells)


class Rounded(float):
    """A log-likelihood or the like, whose differences matter: it shows with two decimals at any size."""


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return "" if math.isnan(value) else format(value, ".2f" if isinstance(value, Rounded) else ".6g")
    return "" if value is None else str(value)


def groups_table(by: Sequence[str], groups: Sequence[Mapping[str, Any]], heading: str) -> str:
    """A line for each group; and under `heading`, one for each of their intervals."""
    names, lines, ends = list(groups[0]["params"]), [], []
    for each in groups:
        labels = list(map(str, each["group"].values()))
        figures = [each[part][name] for name in names for part in ("params", "se")]
        lines.append([*labels, each["nobs"], *figures, Rounded(each["loglik"]), each["status"]])
        ends += [[*labels, name, *pair.values()] for name, pair in each.get("intervals", {}).items()]
    text = table([*by, "nobs", *(word for name in names for word in (name, "se")), "loglik", "status"], lines)
    return f"{text}\n\n{table([*by, heading, 'lower', 'upper'], ends)}" if ends else text


def summary(fit: Any) -> str:
    return reworded(str(fit.summary()), rows=None)


def check_figure(path: Path) -> None:
    """Refuse before the fit what would fail after it."""
    if find_spec("matplotlib") is None:
        raise DataError("--plot needs matplotlib. Install it, or symlik with its plot extra.")
    from matplotlib.backend_bases import FigureCanvasBase

    suffixes = [f".{suffix}" for suffix in FigureCanvasBase.get_supported_filetypes()]
    if path.suffix.lower() not in suffixes:
        raise DataError(f"--plot needs a file name that ends in one of {listed(suffixes, 20)}, but got {path}.")
    if not path.parent.is_dir():
        raise DataError(f"There is no folder {path.parent} for --plot.")


def save_figure(fit: Any, path: Path) -> None:
    import matplotlib

    matplotlib.use("agg")  # no window, even where there is a display
    fit.plot().savefig(path, dpi=150)
