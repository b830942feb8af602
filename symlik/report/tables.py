"""pandas objects, built cheaply: for a small fit, making an index costs as much as the fitting."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pandas as pd


@lru_cache(maxsize=32)
def _index(names: tuple[str, ...]) -> pd.Index:
    return pd.Index(names)


def series(values: np.ndarray, names: Sequence[str]) -> pd.Series:
    return pd.Series(values.copy(), _index(tuple(names)).view(), copy=False)
