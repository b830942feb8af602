"""A result's row-by-row calls as Dask collections: each partition is handed to the in-memory call."""

import copy
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.delayed import Delayed

from symlik.declare.predictors import Fixed
from symlik.infer.fitted import Fitted
from symlik.infer.prediction import stand_ins
from symlik.model.recipe import Reading
from symlik.model.sweep import Sweep
from symlik.model.table import is_frame
from symlik.partitioned.blocks import Block, Source
from symlik.partitioned.likelihood import Partitioned, read
from symlik.partitioned.tasks import mapped
from symlik.result import Fit

Call = Callable[..., Any]  # of an in-memory fit, the data, and further inputs by keyword


def _on(fitted: Fitted, reading: Reading) -> Fit:
    """The same estimates, with these rows as the fitted ones."""
    twin = object.__new__(Fitted)
    vars(twin).update(vars(fitted), reading=reading, table=None, borrowed=False, estimate=copy.copy(fitted.estimate))
    twin.estimate.likelihood = Sweep(reading.model, fitted.basis, reading.rows, reading.n)
    return Fit(twin)


def portable(fitted: Fitted) -> Fit:
    """The estimates with a single row, which is small enough to send to every worker."""
    row = fitted.estimate.likelihood.local.subset(np.zeros(1, dtype=np.intp))
    return _on(fitted, Reading(fitted.model, row.rows, 1, 1, None, 0))


def _fitted_rows(fit: Fit, call: Call, blank: Any, block: Block, sizes: tuple[int, int], place: int) -> Any:
    total, count = sizes
    if count:
        found = call(_on(fit._fitted, read(fit._fitted.recipe, block, count)), place)
    elif isinstance(blank, pd.DataFrame):
        found = blank.iloc[:0].reindex(range(total))
    else:
        found = np.full((*blank.shape[:-1], total), np.nan)
    if isinstance(found, pd.DataFrame) and isinstance(block.data, pd.DataFrame):
        found.index = block.data.index
    return found


def for_fitted_rows(fitted: Fitted, call: Call) -> Any:
    """call(fit, the partition's number) for each partition that was fitted."""
    likelihood, fit = fitted.estimate.likelihood, portable(fitted)
    assert isinstance(likelihood, Partitioned)
    partitions, blank = likelihood.partitions, call(fit, 0)  # a wrong argument is refused now
    sizes = {place: (total, partitions.counts.get(place, 0)) for place, total in enumerate(partitions.totals)}
    tasks = mapped(partial(_fitted_rows, fit, call, blank), partitions.blocks, sizes, {place: place for place in sizes})
    return _collection(tasks, blank, partitions.totals)


def _new_rows(fit: Fit, call: Call, inputs: dict[str, Any], block: Block) -> Any:
    arrays = block.arrays
    data, inputs = arrays.pop("data", block.data), dict(inputs)
    for key, values in arrays.items():
        name, _, parameter = key.partition(":")
        inputs[name] = {**inputs.get(name, {}), parameter: values} if parameter else values
    return call(fit, data, **inputs)


def for_new_rows(fitted: Fitted, call: Call, what: Any, data: Any, inputs: Mapping[str, Any]) -> Any:
    """call(fit, data, **inputs), which predicts `what`, for each partition of new data."""
    fit, recipe = portable(fitted), fitted.recipe
    arrays, shared = {} if data is None or is_frame(data) else {"data": data}, {}  # type: ignore[var-annotated]
    for name, value in inputs.items():
        for parameter, each in value.items() if name == "offset" and isinstance(value, Mapping) else [("", value)]:
            each = each.values if isinstance(each, Fixed) else each
            if isinstance(each, list) or getattr(each, "ndim", 0) > 0:
                arrays[f"{name}:{parameter}" if parameter else name] = each
            else:
                shared[name] = {**shared.get(name, {}), parameter: each} if parameter else each
    source = Source(None if "data" in arrays else data, arrays)
    columns: list[Any] = []
    if source.names is not None:
        plain = not (inputs or recipe.code.known or any(key.startswith("design:") for key in recipe.arrays))
        spared = stand_ins(recipe, recipe.texts, source.names, what)
        columns = recipe.columns(source.names, observed=False, replaced=spared) if plain else source.names.names
    tasks = mapped(partial(_new_rows, fit, call, shared), source.blocks(columns))
    return _collection(tasks, call(fit, None), source.lengths or [np.nan] * len(tasks))


def _collection(tasks: dict[int, Delayed], blank: Any, lengths: Any) -> Any:
    if isinstance(blank, pd.DataFrame):
        return dd.from_delayed(list(tasks.values()), meta=blank.iloc[:0], verify_meta=False)
    chunks = [da.from_delayed(task, (*blank.shape[:-1], lengths[place]), float) for place, task in tasks.items()]
    return da.concatenate(chunks, axis=-1, allow_unknown_chunksizes=True)
