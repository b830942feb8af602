"""A fit for each group of a table's rows. Levels and transforms are learned once, and so mean the same in all."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from symlik.batching.stack import Stack
from symlik.errors import DataError
from symlik.fitting import Request, fit_reading, read_request
from symlik.model.levels import Levels
from symlik.model.recipe import Reading
from symlik.model.structure import take
from symlik.model.table import Table, field_of
from symlik.result import Fit


class Groups:
    def __init__(self, family: Any, response: Any, data: Any, by: Any, options: Mapping[str, Any]) -> None:
        self.request = request = read_request(family, response, data, options)
        self._codes, self.keys = _grouping(by, request.table)
        self._order = _sorting(self._codes)
        # Rows that belong to no group have the code -1, and come first.
        self._edges = np.cumsum(np.bincount(self._codes + 1, minlength=len(self.keys) + 1))

    def _read(self, rows: np.ndarray | None) -> tuple[Request, Reading]:
        request = self.request
        if rows is not None:
            table = request.table and Table(_rows_of(request.table.data, rows))
            request = request._replace(table=table, arrays=_rows_of(request.arrays, rows))
        return request, request.recipe.read(request.table, request.arrays)

    def _rows(self, members: np.ndarray) -> np.ndarray | None:
        whole = len(members) == len(self.keys) and self._edges[0] == 0
        return None if whole else np.flatnonzero(np.isin(self._codes, members))

    def stack(self, members: np.ndarray) -> Stack:
        rows = self._rows(members)
        reading, codes = self._read(rows)[1], self._codes if rows is None else self._codes[rows]
        if reading.total != len(codes):
            raise DataError(f"Lengths differ: by has {len(codes)} rows, the response has {reading.total} rows.")
        order, counts = self._order, np.diff(self._edges)
        if rows is not None or reading.kept is not None:
            codes = codes if reading.kept is None else codes[reading.kept]
            order, counts = _sorting(codes), np.bincount(codes, minlength=len(self.keys))
        edges = np.concatenate([[0], np.cumsum(counts[members])])
        return Stack(
            reading.model, reading.rows if order is None else take(reading.rows, order), reading.n, members, edges
        )

    def owners(self, members: np.ndarray, bad: np.ndarray) -> np.ndarray:
        """The groups of some rows of these members' stack."""
        rows = self._rows(members)
        return self._codes[bad if rows is None else rows[bad]]

    def single(self, place: int, start: Mapping[str, float]) -> Fit:
        rows = np.arange(*self._edges[place : place + 2])
        request, reading = self._read(rows if self._order is None else self._order[rows])
        return fit_reading(request._replace(start={**request.start, **start}), reading)


def _sorting(codes: np.ndarray) -> np.ndarray | None:
    """The stable order of the rows by group; None if they are in it."""
    if (codes[1:] >= codes[:-1]).all():
        return None
    # NumPy sorts 16 bits in linear time, so two rounds beat one comparison sort.
    shifted = codes + np.int32(1)
    order = np.argsort(shifted.astype(np.uint16), kind="stable")
    if shifted.max() >> 16:
        order = order[np.argsort((shifted >> 16).astype(np.uint16)[order], kind="stable")]
    return order


def _grouping(by: Any, table: Table | None) -> tuple[np.ndarray, pd.Index]:
    """Each row's group, or -1 where it is missing, and the groups' keys."""
    names = [by] if isinstance(by, str) else by
    if isinstance(by, str) and table is None:
        raise DataError(f"by is {by!r}, which names a column, but there is no data.")
    if table is not None and isinstance(names, list | tuple) and 0 < len(names) <= len(table.names):
        fields = [table.field(name) for name in names]
    else:
        names, fields = [getattr(by, "name", None)], [field_of(by)]
        index = table.index(table.names[0]) if table is not None and isinstance(by, pd.Series) else None
        if index is not None and not index.equals(by.index):
            raise DataError("The indexes of by and the data disagree. Align them, or pass by.to_numpy().")
    gaps = [field.missing for field in fields if field.missing is not None]
    present = np.flatnonzero(~np.logical_or.reduce(gaps)) if gaps else None
    levels = [Levels(str(name or "by")) for name in names]
    parts = [
        each.code(field if present is None else field.take(present), Table({}))
        for each, field in zip(levels, fields, strict=True)
    ]
    if len(parts) == 1:
        codes, keys = parts[0], pd.Index(levels[0].levels, name=names[0], tupleize_cols=False)
    else:
        shape = [len(each.levels or ()) for each in levels]
        codes, cells = pd.factorize(np.ravel_multi_index(parts, shape), sort=True)
        keys = pd.MultiIndex([each.levels for each in levels], np.unravel_index(cells, shape), names=names)
    everywhere = np.full(len(fields[0].values), -1, dtype=np.int32)
    everywhere[slice(None) if present is None else present] = codes
    return everywhere, keys


def _rows_of(values: Any, rows: np.ndarray) -> Any:
    """Some rows of a frame, a column, a design, or a dict of these."""
    if isinstance(values, Mapping):
        return {key: _rows_of(each, rows) for key, each in values.items()}
    if isinstance(values, pd.DataFrame | pd.Series):
        return values.take(rows)
    if isinstance(values, list | tuple | range):
        return [values[row] for row in rows]
    if hasattr(values, "tocsr"):
        return values.tocsr()[rows]
    return values.take(rows) if type(values).__module__.startswith("pyarrow") else values[rows]
