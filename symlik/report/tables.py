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
