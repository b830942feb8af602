"""A fit for each row of a matrix. Designs are shared, and so are the per-row options that are not matrices too."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from symlik import loader
from symlik.batching.stack import Stack
from symlik.declare.predictors import Fixed
from symlik.errors import DataError
from symlik.fitting import fit_reading, read_request
from symlik.model import checks
from symlik.model.incomplete import bound_rows
from symlik.model.structure import Model, Rows
from symlik.model.table import Table
from symlik.result import Fit

_INCOMPLETE = ("censored", "event", "upper", "entry")


class Matrix:
    def __init__(self, family: Any, response: Any, data: Any, options: Mapping[str, Any]) -> None:
        self._family, self._data, self._options = loader.resolve(family), data, options
        self._y, self._missing = _responses(response)
        self.keys = response.index if isinstance(response, pd.DataFrame) else pd.RangeIndex(len(self._y))
        self._labelled = response if isinstance(response, pd.DataFrame) else None
        self._varying: dict[str, np.ndarray] = {}
        self._options = self._mapped(self._note)
        # Censoring is brought in afterwards, for all the fits at once; till then, the first fit stands for them all.
        self._bounds = {key: self._options[key] for key in _INCOMPLETE if self._options.get(key) is not None}
        self.request = read_request(self._family, np.zeros(self._y.shape[1]), data, self._row(0))

    def _mapped(self, change: Callable[[str, Any], Any]) -> dict[str, Any]:
        """The options, with each per-row value changed. `change` also gets the value's key in the rows."""
        family, changed = self._family, dict(self._options)
        for name, value in changed.items():
            if name == "offset" and value is not None:
                offsets = value if isinstance(value, Mapping) else {family.parameters[0]: value}
                changed[name] = {parameter: change(f"offset:{parameter}", each) for parameter, each in offsets.items()}
            elif name in family.code.known:
                changed[name] = change(f"known:{name}", value.values if isinstance(value, Fixed) else value)
            elif isinstance(value, Fixed):
                changed[name] = Fixed(change(f"fixed:{name}", value.values))
            elif name in (*_INCOMPLETE, "freq_weights"):
                changed[name] = change("weight" if name == "freq_weights" else name, value)
        return changed

    def _note(self, key: str, value: Any) -> Any:
        """Set aside a value that differs from fit to fit."""
        if np.ndim(value) != 2:
            return value
        if isinstance(value, pd.DataFrame) and self._labelled is not None and not _aligned(value, self._labelled):
            raise DataError(f"The labels of {checks.option_of(key)} and the response disagree. Align them.")
        try:
            self._varying[key] = np.broadcast_to(np.asarray(value, dtype=np.float64), self._y.shape)
        except (TypeError, ValueError):
            raise DataError(
                f"Expected numbers of shape {self._y.shape} for {checks.option_of(key)}, like the response, or one "
                f"row of them for all the fits; got shape {np.shape(value)}."
            ) from None
        return None

    def _row(self, place: int) -> dict[str, Any]:
        return self._mapped(lambda key, value: self._varying[key][place] if key in self._varying else value)

    def single(self, place: int, start: Mapping[str, float]) -> Fit:
        y = self._y[place] if self._missing is None else np.ma.array(self._y[place], mask=self._missing[place])
        request = read_request(self._family, y, self._data, self._row(place))
        reading = request.recipe.read(request.table, request.arrays)
        return fit_reading(request._replace(start={**request.start, **start}), reading)

    def owners(self, members: np.ndarray, bad: np.ndarray) -> np.ndarray:
        """The fits of some places in these members' flattened matrix."""
        return members[bad // self._width]

    def stack(self, members: np.ndarray) -> Stack:
        chosen = slice(None) if len(members) == len(self._y) else members
        own = {key: values[chosen] for key, values in ({"y": self._y} | self._varying).items()}
        for key, value in self._bounds.items():
            own[key] = self._shared(key, value, own["y"].shape)
        if self._missing is not None:
            own = _filled(own, self._missing[chosen])
        self._width = self._y.shape[1]
        checks.check_inputs(self.request.recipe, {key: own[key].ravel() for key in own.keys() - {"y"}}, None)

        options = self._mapped(lambda key, value: _stand_in(key, own) if key in own else value)
        request = read_request(self._family, np.zeros(self._width), self._data, options)
        try:
            reading = request.recipe.read(request.table, request.arrays)
        except DataError as error:
            error.rows = None  # a fault in what is shared belongs to no one fit
            raise
        own = own if reading.kept is None else {key: values[:, reading.kept] for key, values in own.items()}
        rows, self._width, code = dict(reading.rows), reading.n, reading.model.code
        if self._missing is not None:
            own["weight"] = own["weight"] * rows.get("weight", 1.0)
        for a, parameter in enumerate(code.parameters):
            offset, fixed = f"offset:{parameter.name}", own.pop(f"fixed:{parameter.name}", None)
            if offset in own:
                rows[offset] = own.pop(offset) + rows[offset]
            if fixed is not None:
                eta = code.link(*[fixed] * len(code.parameters))[a]
                rows[offset] = rows[offset] + (eta - code.link(*[fixed[0, 0]] * len(code.parameters))[a])
        rows |= own
        kinds = bound_matrices(request.recipe, rows, own["y"].shape)
        return Stack(Model(code, reading.model.predictors, kinds), rows, reading.n, members)

    def _shared(self, key: str, value: Any, shape: tuple[int, ...]) -> np.ndarray:
        values = Table(self._data).numbers(value) if isinstance(value, str) else np.asarray(value, dtype=np.float64)
        if values.ndim and values.shape != shape[1:]:
            raise DataError(f"Lengths differ: {key} has {len(values)} rows, each response has {shape[1]}.")
        return np.broadcast_to(values, shape)


def bound_matrices(recipe: Any, rows: Rows, shape: tuple[int, ...]) -> frozenset[str]:
    """`bound_rows`, for responses and bounds that have a row for each fit."""
    if not rows.keys() & set(_INCOMPLETE):
        return frozenset()
    keys = [key for key in rows if key in ("y", *_INCOMPLETE) or key.startswith("known:")]
    flat = {key: np.broadcast_to(rows[key], shape).ravel() for key in keys}
    kinds = bound_rows(recipe, flat, shape[0] * shape[1], None)
    for key in _INCOMPLETE:
        rows.pop(key, None)
    rows |= {key: each.reshape(shape) if each.ndim else each for key, each in flat.items() if ":" not in key}
    return kinds


def _stand_in(key: str, own: Rows) -> Any:
    """What the shared reading takes in place of a matrix."""
    kind = key.partition(":")[0]
    return 0.0 if kind == "offset" else float(own[key][0, 0]) if kind in ("known", "fixed") else None


def _aligned(first: pd.DataFrame, second: pd.DataFrame) -> bool:
    return first.index.equals(second.index) and first.columns.equals(second.columns)


def _responses(response: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """The matrix, and where its values are missing: masked, or NaN in a frame."""
    advice = "Give a matrix with a row for each fit, or name the groups with by=."
    if isinstance(response, str):
        raise DataError(f"The response is {response!r}, but there are no groups. {advice}")
    framed = hasattr(response, "columns")
    try:
        plain = response.to_numpy(np.float64, na_value=np.nan) if isinstance(response, pd.DataFrame) else response
        y = np.require(plain, np.float64, ["ALIGNED", "ENSUREARRAY"])
    except (TypeError, ValueError) as error:
        raise DataError(f"Expected rows of numbers, all of one length ({error}). {advice}") from None
    if y.ndim != 2:
        raise DataError(f"The response has shape {y.shape}. {advice}")
    if not y.size:
        raise DataError("There are no rows to fit.")
    missing = np.isnan(y) if framed else np.ma.getmask(response)
    return y, missing if missing.any() else None


def _filled(own: Rows, missing: np.ndarray) -> Rows:
    """Each missing value as a copy of its fit's first present one, with no weight."""
    first = missing.argmin(axis=1)[:, None]
    filled = {key: np.where(missing, np.take_along_axis(values, first, 1), values) for key, values in own.items()}
    return filled | {"weight": np.where(missing, 0.0, own.get("weight", 1.0))}
