"""Users' columns, from any kind of frame or array, as plain numbers or coded levels."""

import mmap
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from symlik.errors import DataError, unknown
from symlik.numerics.threads import run_tasks

_MAPPED_FROM = 2**20  # values
_FIRST_ROWS = 2**15
_SHARED_FROM = 200_000  # rows, from which threads share the reading of a frame's columns


class Field(NamedTuple):
    """A column: numbers in their own dtype, or codes into `levels`."""

    values: np.ndarray
    missing: np.ndarray | None = None  # None if nothing is
    levels: list[Any] | None = None
    declared: bool = False  # it came as a categorical, so its levels are meant as they are

    def take(self, rows: np.ndarray) -> "Field":
        if not self.values.ndim:
            return self
        return self._replace(values=self.values[rows], missing=None if self.missing is None else self.missing[rows])

    def numbers(self, label: str, positions: np.ndarray | None = None) -> np.ndarray:
        """As float64, with NaN for what is missing. `positions` are the rows' places in the caller's data."""
        if self.levels is not None:
            present = np.flatnonzero(self.values >= 0)
            stray = ~np.array([_is_number(level) for level in self.levels], dtype=bool)[self.values[present]]
            if not len(present):
                return np.full(len(self.values), np.nan)
            row = present[stray.argmax()]
            place, value = row if positions is None else positions[row], self.levels[self.values[row]]
            raise DataError(f"Expected numbers for {label}, but row {place} has {value!r}.")
        values = self.values if self.values.dtype == np.float64 else as_float64(self.values)
        return values if self.missing is None else np.where(self.missing, np.nan, values)

    def coded(self) -> tuple[np.ndarray, list[Any]]:
        """Codes into the levels that occur: sorted, unless the column has its own order."""
        values, levels = self.values, self.levels
        if levels is None:
            low, high = (values.min(), values.max()) if values.dtype.kind in "iu" and len(values) else (0, 1)
            if int(high) - int(low) >= len(values) or values.dtype.kind not in "iu":
                return _factorised(values).coded()
            values = np.subtract(values, low, dtype=np.int32, casting="unsafe")  # any wrapping round cancels
            levels = list(range(int(low), int(high) + 1))
        seen = np.zeros(len(levels), dtype=bool)
        for part in (values[:_FIRST_ROWS], values[_FIRST_ROWS:]):  # the first rows often show every level
            seen[part] = True
            if seen.all():
                return np.ascontiguousarray(values, dtype=np.int32), levels
        renumbered = np.cumsum(seen, dtype=np.int32) - np.int32(1)
        return renumbered[values], [level for level, occurs in zip(levels, seen, strict=True) if occurs]


def as_float64(values: np.ndarray) -> np.ndarray:
    """A float64 copy. That of a memory-mapped array, which may not fit in memory, is mapped from a temporary file."""
    owner: Any = values
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if not isinstance(owner, mmap.mmap) or values.size < _MAPPED_FROM:
        return values.astype(np.float64)
    from tempfile import TemporaryFile

    with TemporaryFile() as file:
        converted = np.asarray(np.memmap(file, np.float64, "w+", shape=values.shape))
    converted[...] = values
    return converted


def _is_number(level: Any) -> bool:
    try:
        return bool(np.isfinite(float(level)))
    except (TypeError, ValueError):
        return False


def is_pandas(value: Any, kind: str) -> bool:
    """isinstance, without importing pandas for a caller who has not."""
    return "pandas" in sys.modules and isinstance(value, getattr(sys.modules["pandas"], kind))


def _or_none(missing: np.ndarray) -> np.ndarray | None:
    return missing if missing.any() else None


def _numeric(values: np.ndarray, missing: np.ndarray | None = None) -> Field:
    if values.dtype.kind == "f" and np.isnan(values.min(initial=0)):
        missing = np.isnan(values) if missing is None else missing | np.isnan(values)
    return Field(values, None if missing is None else _or_none(missing))


def _factorised(values: Any) -> Field:
    import pandas as pd

    codes, found = pd.factorize(values)
    ranks, levels = pd.factorize(found, sort=True)
    codes = np.append(ranks, -1).astype(np.int32).take(codes)
    return Field(codes, codes < 0 if codes.min(initial=0) < 0 else None, levels.tolist())


def _from_pandas(series: Any) -> Field:
    import pandas as pd

    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        codes = series.array.codes
        return Field(codes, codes < 0 if codes.min(initial=0) < 0 else None, dtype.categories.tolist(), declared=True)
    if dtype == np.dtype(object) and not (len(series) and isinstance(series.iloc[0], str)):
        plain = {"integer": "Int64", "boolean": "boolean"} | dict.fromkeys(
            ("floating", "mixed-integer-float", "decimal"), "Float64"
        )
        kind = pd.api.types.infer_dtype(series)
        return _from_pandas(series.astype(plain[kind])) if kind in plain else _factorised(series)
    if isinstance(dtype, pd.ArrowDtype) and str(dtype).startswith("dictionary"):
        return _from_arrow(series.array.__arrow_array__())
    if dtype.kind == "c":
        raise DataError(f"{series.name or 'The data'} must be real, not complex.")
    if dtype.kind not in "biuf":
        return _from_pandas(series.astype("Float64")) if "decimal" in str(dtype) else _factorised(series)
    if isinstance(dtype, np.dtype):
        return _numeric(series.to_numpy())
    plain_dtype = getattr(dtype, "numpy_dtype", np.dtype(np.float64))
    return _numeric(series.to_numpy(plain_dtype, na_value=plain_dtype.type(0)), series.isna().to_numpy())


def _from_polars(series: Any) -> Field:
    pl, dtype = sys.modules["polars"], series.dtype
    missing = series.is_null().to_numpy() if series.null_count() else None
    if dtype.is_numeric() or dtype == pl.Boolean:
        series = series.cast(pl.Float64) if dtype.is_decimal() else series
        return _numeric((series if missing is None else series.fill_null(strategy="zero")).to_numpy(), missing)
    if dtype not in (pl.String, pl.Categorical, pl.Enum):
        return field_of(series.to_numpy())
    found = dtype.categories if dtype == pl.Enum else series.unique().drop_nulls()
    order = np.arange(len(found)) if dtype == pl.Enum else found.cast(pl.String).arg_sort().to_numpy()
    levels = found.cast(pl.String).gather(order)
    if dtype != pl.Categorical:
        codes = series.cast(pl.Enum(levels)).to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
        return Field(codes, missing, levels.to_list(), declared=dtype == pl.Enum)
    own = found.to_physical().to_numpy()[order]  # the codes that Polars gave the levels
    ranks = np.full(int(own.max(initial=0)) + 2, -1, dtype=np.int32)
    ranks[own] = np.arange(len(own))
    return Field(ranks.take(series.to_physical().fill_null(len(ranks) - 1).to_numpy()), missing, levels.to_list(), True)


def _from_arrow(column: Any) -> Field:
    import pandas as pd

    types = sys.modules["pyarrow"].types
    if types.is_dictionary(column.type):
        series = column.to_pandas()
        return _from_pandas(
            series if series.cat.ordered else series.cat.reorder_categories(sorted(series.cat.categories))
        )
    if (types.is_integer(column.type) or types.is_floating(column.type)) and not column.null_count:
        return _numeric(np.asarray(column))
    column = column.cast("large_string") if str(column.type) == "string_view" else column
    return _from_pandas(pd.Series(pd.arrays.ArrowExtensionArray(column)))


def field_of(column: Any) -> Field:
    """Read one column, in whatever container it comes."""
    if is_pandas(column, "Series"):
        return _from_pandas(column)
    if is_frame(column):
        table = Table(column)
        if len(table.names) != 1:
            raise DataError(f"Expected one value for each row, but got {len(table.names)} columns.")
        return table.field(table.names[0])
    library = type(column).__module__.partition(".")[0]
    if library == "narwhals":
        return field_of(column.to_native())
    if library in ("polars", "pyarrow"):
        return _from_polars(column) if library == "polars" else _from_arrow(column)
    if not is_pandas(column, "Categorical"):
        values = as_array(column)
        values = values[:, 0] if values.ndim == 2 and values.shape[1] == 1 else values
        if values.ndim != 1:
            raise DataError(f"Expected one value for each row, but got an array of shape {values.shape}.")
        if values.dtype.kind in "biuf":
            return _numeric(values, np.ma.getmaskarray(column).ravel() if np.ma.isMaskedArray(column) else None)
        if np.ma.isMaskedArray(column):
            values = np.where(np.ma.getmaskarray(column).ravel(), None, values)  # type: ignore[call-overload]
        column = column if isinstance(column, list) and np.ndim(column[:1]) == 1 else values
    import pandas as pd

    return _from_pandas(pd.Series(column))


def as_array(values: Any) -> np.ndarray:
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise DataError(f"The rows of an array must all have the same length. {error}") from None
    return array if array.flags.aligned and array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def is_frame(value: Any) -> bool:
    if type(value) is np.ndarray:
        return False
    return hasattr(type(value), "columns") or isinstance(value, Mapping) or is_pandas(value, "DataFrame")


def is_dask(value: Any) -> bool:
    """Whether it is a Dask collection, or a dict that holds one."""
    if type(value) is dict:
        return any(map(is_dask, value.values()))
    return type(value).__module__.startswith("dask.")


def _broadcast(columns: Mapping[Any, Any]) -> dict[Any, Any]:
    """A dict of columns in which a single value stands for every row."""
    single = {name for name, values in columns.items() if np.isscalar(values)}
    if not single:
        return dict(columns)
    sized = (len(values) for name, values in columns.items() if name not in single and hasattr(values, "__len__"))
    n = next(sized, 1)
    return {name: np.broadcast_to(values, n) if name in single else values for name, values in columns.items()}


class Table:
    """A pandas, Polars or Arrow frame, or a dict of arrays. Columns are read when first asked for."""

    def __init__(self, data: Any, positions: np.ndarray | None = None) -> None:
        """`positions` are the rows' places in the caller's data, if these are only some of them."""
        self._fields: dict[Any, Field] = {}
        self._rows = positions
        self._taken: tuple[Table, np.ndarray] | None = None
        if isinstance(data, np.ndarray) and data.dtype.names:
            data = {name: data[name] for name in data.dtype.names}
        if isinstance(data, Mapping):
            data = _broadcast(data)
            self.names = list(data)
        elif is_pandas(data, "DataFrame"):
            data = data.copy(deep=False)  # so that pandas copies before the caller's next write
            self.names = data.columns.tolist()
        else:
            import narwhals as nw

            frame = nw.from_native(data, pass_through=True)
            if not isinstance(frame, nw.DataFrame | nw.LazyFrame):
                raise DataError(f"data must be a frame or a dict of arrays, not {type(data).__name__}.")
            data = frame.collect() if isinstance(frame, nw.LazyFrame) else frame
            self.names = data.columns
        self.data = data

    def field(self, name: Any) -> Field:
        if name not in self._fields:
            if name not in self.names:
                raise unknown("column", name, self.names)
            if self.names.count(name) > 1:
                raise DataError(f"The data have more than one column named {name!r}.")
            if self._taken:
                self._fields[name] = self._taken[0].field(name).take(self._taken[1])
            else:
                try:
                    self._fields[name] = field_of(self.data[name])
                except (DataError, TypeError) as error:
                    raise DataError(f"Cannot use column {name!r}. {error}") from None
        return self._fields[name]

    def read_ahead(self, names: list[Any]) -> None:
        """Read the columns of a long frame side by side, since coding text takes longer than a fit's pass."""
        if len(names) > 1 and not self._taken and getattr(self.data, "shape", (0,))[0] >= _SHARED_FROM:
            run_tasks(lambda place: self.field(names[-1 - place]), len(names))

    def numbers(self, name: Any) -> np.ndarray:
        return self.field(name).numbers(f"column {name!r}", self._rows)

    def index(self, name: Any) -> Any:
        """The column's pandas index, if it has one."""
        source = self.data[name] if isinstance(self.data, Mapping) else self.data
        return source.index if is_pandas(source, "Series") or is_pandas(source, "DataFrame") else None

    def take(self, rows: np.ndarray) -> "Table":
        """The rows at some positions."""
        part = object.__new__(Table)
        part.names, part.data, part._fields, part._taken = self.names, self.data, {}, (self, rows)
        part._rows = rows if self._rows is None else self._rows[rows]
        return part

    def positions(self, rows: Any) -> Any:
        """Where rows of this table stand in the caller's."""
        return rows if self._rows is None else self._rows[rows]

    def position(self, row: Any) -> int:
        return int(self.positions(row))
