"""pandas objects, built cheaply: for a small fit, making an index costs as much as the fitting."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd


@lru_cache(maxsize=32)
def _index(names: tuple[str, ...]) -> pd.Index:
    return pd.Index(names)


def series(values: np.ndarray, names: Sequence[str]) -> pd.Series:
    return pd.Series(values.copy(), _index(tuple(names)).view(), copy=False)


def frame(values: np.ndarray, index: Any, columns: Sequence[str]) -> pd.DataFrame:
    """A table that takes `values` over. `index` is a list of names, a pandas index or None."""
    index = _index(tuple(index)).view() if isinstance(index, list) else index
    return pd.DataFrame(values, index, _index(tuple(columns)).view(), copy=False)


class Comparison(pd.DataFrame):
    """A ranking of families, best first. `fits` maps the name of each that did not fail to its fit."""

    _metadata = ["fits"]  # noqa: RUF012
    fits: dict[str, Any]

    def __repr__(self) -> str:
        if "status" not in self or "delta_aic" not in self:
            return super().__repr__()
        figures = self.drop(columns=["status", "delta_bic"], errors="ignore")
        text = figures.to_string(float_format="{:.2f}".format, na_rep="", index_names=False).replace("<NA>", "    ")
        notes = [f"{name}, {status}" for name, status in self["status"].items() if status != "converged"]
        return "\n".join([*(line.rstrip() for line in text.splitlines()), *[""] * bool(notes), *notes])
