"""`fit_many(by=)` on a Dask frame: each group's rows are brought to one worker, which fits its groups as a batch."""

import copy
from collections.abc import Mapping
from functools import partial, reduce
from operator import and_
from typing import Any

import numpy as np
import pandas as pd

from symlik.batching.fits import Fits, Results
from symlik.batching.groups import Groups
from symlik.batching.many import _fitted
from symlik.errors import DataError, listed
from symlik.fitting import fit_reading, read_request
from symlik.model.checks import option_of
from symlik.model.recipe import Recipe
from symlik.model.table import Table, is_frame
from symlik.partitioned.blocks import Source, names_of
from symlik.partitioned.survey import survey
from symlik.partitioned.tasks import gathered, mapped
from symlik.result import Fit


class _Call:
    """The call, with the recipe that has learned from all the groups."""

    def __init__(self, family: Any, response: Any, data: Any, by: list[str], options: Mapping[str, Any]) -> None:
        self.request = read_request(family, response, names_of(data), options)
        self._response, self._by, self._options = response, by, options
        self.names: list[str] = []  # of the coefficients
        self._guess = self.request.family.guess  # a pickled family leaves its start function behind

    def groups(self, frame: pd.DataFrame) -> Groups:
        family = copy.copy(self.request.family)
        family.guess = self._guess
        groups = Groups(family, self._response, frame, self._by, self._options)
        groups.request = groups.request._replace(recipe=self.request.recipe)
        return groups

    def fit(self, frame: pd.DataFrame) -> tuple[pd.Index, Results] | None:
        if not len(frame):
            return None
        groups = self.groups(frame)
        try:
            fits = _fitted(groups)
        except DataError:  # no group here is sound, so each reports its own fault
            return groups.keys, Results(len(groups.keys), self.names).finish(groups.single)
        return fits.keys(), fits._results


class _Single:
    """One group's fit in full, from its rows alone."""

    def __init__(self, call: _Call, frame: Any, keys: pd.Index) -> None:
        self._request, self._frame, self._keys = call.request, frame, keys

    def __call__(self, place: int, start: Mapping[str, float]) -> Fit:
        request, key = self._request, self._keys[place : place + 1].to_frame(index=False)
        rows = self._frame[reduce(and_, (self._frame[name] == key[name].iloc[0] for name in key))].compute()
        request = request._replace(table=Table(rows), start={**request.start, **start})
        return fit_reading(request, request.recipe.read(request.table, {}))


def _faulty(recipe: Recipe, by: list[str], frame: pd.DataFrame) -> pd.DataFrame:
    """The keys of the rows that cannot be read."""
    sound = np.arange(len(frame))
    while len(sound):
        try:
            copy.deepcopy(recipe).read(Table(frame.iloc[sound]), {})
            break
        except DataError as error:
            if error.rows is None:
                break
            sound = np.delete(sound, error.rows)
    return frame[by].iloc[np.setdiff1d(np.arange(len(frame)), sound)].drop_duplicates()


def _without(frame: pd.DataFrame, keys: pd.MultiIndex) -> pd.DataFrame:
    return frame[~pd.MultiIndex.from_frame(frame[keys.names]).isin(keys)]


def _learned(recipe: Recipe, frame: Any, by: list[str]) -> tuple[Recipe, list[str]]:
    """The recipe after it has learned from the groups that have no bad value, and the coefficients' names."""
    try:
        taught = copy.deepcopy(recipe)
        return taught, survey(taught, Source(frame, {}).blocks(list(frame.columns))).reading.model.names
    except DataError as error:
        if error.rows is None:
            raise
        bad = pd.concat(gathered(mapped(partial(_faulty, recipe, by), dict(enumerate(frame.to_delayed())))))
        sound = frame.map_partitions(partial(_without, keys=pd.MultiIndex.from_frame(bad)), meta=frame)
        if not len(sound):
            raise
    return recipe, survey(recipe, Source(sound, {}).blocks(list(frame.columns))).reading.model.names


def _order(keys: pd.Index, frame: Any) -> np.ndarray:
    """Sorted, unless a column has its own order."""
    table = keys.to_frame(index=False)
    for name in table:
        if isinstance(frame[name].dtype, pd.CategoricalDtype):
            column = frame[name] if frame[name].cat.known else frame[name].cat.as_known()
            table[name] = table[name].astype(column.dtype)
    return table.sort_values(list(table)).index.to_numpy()


def fit_many(family: Any, response: Any, data: Any, by: Any, options: Mapping[str, Any]) -> Fits:
    """What `symlik.fit_many` does with a Dask frame."""
    names = [by] if isinstance(by, str) else by
    if not (is_frame(data) and isinstance(names, list | tuple) and names):
        raise DataError("With Dask, fit_many takes a frame, and `by` names one or more of its columns.")
    call = _Call(family, response, data, by := list(names), options)
    recipe, table = call.request.recipe, Table(names_of(data))
    if recipe.arrays:
        raise DataError(f"With Dask, fit_many needs a column's name for {listed(map(option_of, recipe.arrays))}.")
    used = list(dict.fromkeys([*by, *recipe.columns(table)]))
    for name in set(used) - set(table.names):
        table.field(name)  # raises, with the nearest name
    frame = data[used].dropna(subset=by)
    recipe, call.names = _learned(recipe, frame, by)
    recipe.kinds = frozenset()  # each batch needs only the kinds of row that it holds
    call.request = call.request._replace(recipe=recipe)
    shuffled = dict(enumerate(frame.shuffle(on=by, ignore_index=True).to_delayed()))
    parts = [part for part in gathered(mapped(call.fit, shuffled)) if part is not None]
    keys, results = parts[0][0].append([part[0] for part in parts[1:]]), Results.joined([part[1] for part in parts])
    order = _order(keys, frame)
    for name in ("values", "se", "loglik", "nobs", "status"):
        setattr(results, name, getattr(results, name)[order])
    places = np.argsort(order)
    results.messages = {int(places[place]): message for place, message in results.messages.items()}
    return Fits(keys[order], results, _Single(call, frame, keys[order]))
