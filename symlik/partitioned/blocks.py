"""A call's data and arrays, cut at the same rows into blocks that an in-memory recipe can read."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import dask
import dask.array as da
import narwhals as nw
import numpy as np
import pandas as pd
from dask.dataframe.dispatch import concat
from dask.delayed import Delayed
from scipy import sparse

from symlik.errors import DataError
from symlik.model.checks import option_of
from symlik.model.designs import is_sparse
from symlik.model.table import Table, is_dask, is_frame
from symlik.partitioned.tasks import gathered, mapped, shipped

_FRAME, _COLUMN, _ARRAY = "frame", "column", "array"


class Block(NamedTuple):
    """Some rows of everything that a call was given, in memory."""

    pieces: dict[tuple[str, Any], Any]

    def _of(self, kind: str) -> dict[Any, Any]:
        return {name: piece for (own, name), piece in self.pieces.items() if own == kind}

    @property
    def data(self) -> Any:
        return self.pieces.get((_FRAME, None), self._of(_COLUMN) or None)

    @property
    def arrays(self) -> dict[str, Any]:
        return self._of(_ARRAY)

    def table(self, positions: np.ndarray | None = None) -> Table | None:
        return None if self.data is None else Table(self.data, positions)

    def without(self, array: str) -> "Block":
        return Block({key: piece for key, piece in self.pieces.items() if key != (_ARRAY, array)})

    def take(self, rows: np.ndarray | slice) -> "Block":
        return Block({key: _rows_of(piece, rows) for key, piece in self.pieces.items()})

    @classmethod
    def joined(cls, blocks: Sequence["Block"]) -> "Block":
        return cls({key: _stacked([block.pieces[key] for block in blocks]) for key in blocks[0].pieces})


def _rows_of(piece: Any, rows: np.ndarray | slice) -> Any:
    if isinstance(piece, pd.DataFrame | pd.Series):
        return piece.iloc[rows]
    return sparse.csr_array(piece)[rows] if is_sparse(piece) else piece[rows]


def _stacked(pieces: list[Any]) -> Any:
    if isinstance(pieces[0], pd.DataFrame | pd.Series):
        # Dask's own concat, so that categories come in the order that compute() would give.
        return concat([piece.reset_index(drop=True) for piece in pieces], ignore_index=True)
    if is_sparse(pieces[0]):
        return sparse.vstack(pieces, "csr")
    return np.ma.concatenate(pieces) if any(map(np.ma.isMaskedArray, pieces)) else np.concatenate(pieces)


def _block(keys: list[tuple[str, Any]], *pieces: Any) -> Block:
    return Block(dict(zip(keys, pieces, strict=True)))


def names_of(data: Any) -> Any:
    """Stands for the data where only its columns' names are needed."""
    return dict.fromkeys(data.columns) if is_dask(data) and is_frame(data) and not isinstance(data, Mapping) else data


class Source:
    """The data and arrays of a call, of which at least one is a Dask collection."""

    def __init__(self, data: Any, arrays: Mapping[str, Any], lengths: Sequence[int] = ()) -> None:
        self.data, self.arrays = data, dict(arrays)
        self.lengths = tuple(lengths)  # of the partitions, once they are known
        self.names = None if data is None else Table(names_of(data))

    def blocks(self, columns: list[Any]) -> dict[int, Delayed]:
        """A task for each partition, which reads these columns alone."""
        pieces: dict[tuple[str, Any], Any] = {(_ARRAY, key): value for key, value in self.arrays.items()}
        if self.names is not None:
            for name in set(columns) - set(self.names.names):
                self.names.field(name)  # raises, with the nearest name
            columns = columns or self.names.names[:1] * (not pieces)  # something must tell how many rows there are
            if isinstance(self.data, Mapping):
                pieces |= {(_COLUMN, name): self.data[name] for name in columns}
            elif columns:
                frame = self.data
                if not (is_dask(frame) or isinstance(frame, pd.DataFrame)):
                    frame = nw.from_native(frame).select(columns).to_pandas()
                pieces[_FRAME, None] = frame[columns]
        cut, self.lengths = _cut({key: _sliceable(piece) for key, piece in pieces.items()}, self.lengths)
        keys, task = shipped(list(cut)), dask.delayed(_block, name="symlik-block")
        return {place: task(keys, *parts) for place, parts in enumerate(zip(*cut.values(), strict=True))}


def _sliceable(piece: Any) -> Any:
    if is_dask(piece) or is_sparse(piece) or isinstance(piece, pd.DataFrame | pd.Series):
        return piece
    return pd.Series(piece) if isinstance(piece, pd.Categorical) else np.asanyarray(piece)


def _label(key: tuple[str, Any]) -> str:
    return "the data" if key[0] == _FRAME else f"column {key[1]!r}" if key[0] == _COLUMN else option_of(key[1])


def _require_one(counts: dict[int, tuple[str, Any]], what: str, unit: str, advice: str = "") -> None:
    if len(counts) > 1:
        found = ", ".join(f"{_label(key)} has {count} {unit}" for count, key in counts.items())
        raise DataError(f"{what} differ: {found}.{advice}")


def _partitions(collection: Any) -> list[Delayed]:
    if isinstance(collection, da.Array):
        whole_rows = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
        return whole_rows.to_delayed().ravel().tolist()
    # Simplifying reads only the columns used; optimising further would merge partitions, differently for each piece.
    return collection.simplify().to_delayed(optimize_graph=False)


def _cut(pieces: dict[Any, Any], lengths: tuple[int, ...]) -> tuple[dict[Any, list[Delayed]], tuple[int, ...]]:
    """Each piece's partitions, and their lengths if known.

    Frames, and arrays of unknown length, keep their partitions; the rest are cut to match.
    """
    for key, piece in pieces.items():
        if not piece.ndim:
            raise DataError(f"Expected one value for each row for {_label(key)}, but got a single one.")
    sized = {
        key: piece
        for key, piece in pieces.items()
        if not is_dask(piece) or (isinstance(piece, da.Array) and not np.isnan(piece.shape[0]))
    }
    cut = {key: _partitions(piece) for key, piece in pieces.items() if key not in sized}
    advice = " Make them columns of one frame."
    _require_one({len(parts): key for key, parts in cut.items()}, "The partitions", "of them", advice)
    if not sized:
        return cut, lengths
    totals = {piece.shape[0]: key for key, piece in sized.items()}
    if cut:
        key, parts = next(iter(cut.items()))
        lengths = lengths or tuple(gathered(mapped(len, dict(enumerate(parts)))))
        totals[sum(lengths)] = key
    elif not lengths:
        arrays = [piece for piece in sized.values() if is_dask(piece)]
        lengths = max(arrays, key=lambda array: array.nbytes).chunks[0] if arrays else (next(iter(totals)),)
    _require_one(totals, "Lengths", "rows")
    edges = np.cumsum([0, *lengths]).tolist()
    runs = list(map(slice, edges, edges[1:]))
    for key, piece in sized.items():
        if is_dask(piece):
            cut[key] = _partitions(piece.rechunk({0: lengths}))
        else:
            cut[key] = [shipped(_rows_of(piece, run)) for run in runs]
    return cut, lengths
