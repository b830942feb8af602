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


class Comparison(pd.DataFrame):
    """A ranking of families, best first. `fits` maps the name of each that did not fail to its fit."""

    _metadata = ["fits"]  # noqa: RUF012
    fits: dict[str, Any]
