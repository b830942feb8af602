"""Python expressions over a table's columns, as formulas and offsets hold them. All arithmetic is in float64."""

import builtins
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic import ModelSpec
from formulaic.materializers.types import FactorValues
from formulaic.transforms import TRANSFORMS
from formulaic.utils.cast import as_columns
from formulaic.utils.stateful_transforms import stateful_eval

from symlik.errors import DataError, unknown
from symlik.model.formula import names_in
from symlik.model.table import Field, Table, field_of

_FUNCTIONS = {name: TRANSFORMS[name] for name in TRANSFORMS.keys() - {"hashed", "lag"}} | {
    "exp10": lambda x: 10.0**x,  # formulaic's is x**10
    **{name: getattr(np, name) for name in ("sqrt", "sin", "cos", "tan", "log1p", "expm1", "pi")},
}
_SPEC = ModelSpec(formula=[], output="numpy")
_REPEATED_ROWS = 2_000_000


class Factor(NamedTuple):
    """What C(...) stands for."""

    field: Field
    contrasts: Any = None
    levels: list[Any] | None = None
    spans_intercept: bool = True


class Basis(NamedTuple):
    """One numeric column (whose key is None), or several such as a spline's."""

    columns: dict[Any, np.ndarray]
    dropped: Any = None  # if the columns add up to 1, the one that gives way to an intercept
    spans_intercept: bool = False


class Expression:
    """An expression, with what its transforms (knots, centres) learned from the first table that it met."""

    def __init__(self, text: str) -> None:
        self.text, self._state, self._learned = text, {}, False  # type: ignore[var-annotated]
        self._columns: list[str] | None = None
        self.by_row = True  # false if a row's value depends on other rows in a way that cannot be repeated

    def columns(self, table: Table) -> list[str]:
        if self._columns is None:
            names = names_in(self.text)
            for name, called in names:
                if not (name in _FUNCTIONS or hasattr(builtins, name) or (name in table.names and not called)):
                    raise unknown("function", name, _FUNCTIONS) if called else unknown("column", name, table.names)
            self._columns = [name for name, called in dict.fromkeys(names) if name in table.names and not called]
        return self._columns

    @property
    def stateful(self) -> bool:
        """Whether it holds a transform that learns from the data."""
        used = (_FUNCTIONS.get(name) for name, called in names_in(self.text) if called and name != "Q")
        return any(getattr(function, "__is_stateful_transform__", False) for function in used)

    def evaluate(self, table: Table, n: int, weights: np.ndarray | None = None) -> Factor | Basis:
        if not self.by_row:
            raise DataError(
                f"{self.text} depends on other rows than its own, so it cannot be repeated on other data. Use "
                "center(), scale() or a spline, which remember what they learn, or make it a column first."
            )
        first, self._learned = not self._learned, True
        if first and weights is not None and self.stateful:
            self._evaluate(table.take(_as_repeated(weights)), 0)
        found = self._evaluate(table, n)
        if first and n > 2 and not (isinstance(found, Factor) and self._is_column(found, table)):
            self.by_row = self._same_on_fewer_rows(found, table, n)
        for values in found.columns.values() if isinstance(found, Basis) else ():
            if not np.isfinite(values).all():
                row = int(np.isfinite(values).argmin())
                given = ", ".join(f"{name} = {_shown(table.field(name), row)}" for name in self.columns(table))
                raise DataError(f"{self.text} is {values[row]} in row {table.position(row)}, where {given}.")
        return found

    def _is_column(self, found: Factor, table: Table) -> bool:
        return any(found.field is table.field(name) for name in self.columns(table))

    def _same_on_fewer_rows(self, found: Factor | Basis, table: Table, n: int) -> bool:
        rows = np.arange(n - 1, 0, -max(2, n // 8))
        try:
            again = self._evaluate(table.take(rows), len(rows))
        except DataError:
            return False
        if isinstance(found, Factor) and isinstance(again, Factor):
            return [_shown(found.field, row) for row in rows] == [_shown(again.field, row) for row in range(len(rows))]
        assert isinstance(found, Basis) and isinstance(again, Basis)
        pairs = zip(found.columns.values(), again.columns.values(), strict=False)
        return all(np.allclose(one[rows], two, 1e-9, 1e-12 * abs(two).max(), equal_nan=True) for one, two in pairs)

    def _evaluate(self, table: Table, n: int) -> Factor | Basis:
        columns = {name: _for_arithmetic(table.field(name)) for name in self.columns(table)}
        fields = {id(values): table.field(name) for name, values in columns.items()}

        def factor(data: Any, contrasts: Any = None, *, levels: Any = None, spans_intercept: bool = True) -> Factor:
            field = fields.get(id(data)) or field_of(pd.Series(data))
            return Factor(field, contrasts, None if levels is None else list(levels), spans_intercept)

        scope = _FUNCTIONS | {"C": factor, "Q": columns.__getitem__}
        called = {name for name, is_called in names_in(self.text) if is_called}
        for name in called & columns.keys():
            raise DataError(f"In {self.text}, {name} is both a function and a column. Rename the column.")
        try:
            with np.errstate(all="ignore"):
                value = stateful_eval(self.text, scope | columns, None, self._state, _SPEC)
                return value if isinstance(value, Factor) else _classified(value, n)
        except DataError:
            raise
        except Exception as error:
            raise DataError(f"Cannot work out {self.text}: {error}") from error


def _shown(field: Field, row: int) -> Any:
    return field.values[row].item() if field.levels is None else field.levels[field.values[row]]


def _for_arithmetic(field: Field) -> Any:
    if field.levels is not None:
        return pd.Series(pd.Index(field.levels).take(field.values))
    return pd.Series(
        field.values if field.values.dtype == bool else field.values.astype(np.float64, copy=False), copy=False
    )


def _classified(value: Any, n: int) -> Factor | Basis:
    columns = as_columns(value)
    metadata = getattr(value, "__formulaic_metadata__", None)
    columns = columns.__wrapped__ if isinstance(columns, FactorValues) else columns
    if isinstance(columns, dict):
        named = {
            key: np.asarray(column, dtype=np.float64)
            for key, column in columns.items()
            if not str(key).startswith("__")
        }
        return Basis(named, metadata.drop_field, metadata.spans_intercept) if metadata else Basis(named)
    field = field_of(np.full(n, columns) if np.ndim(columns) == 0 else columns)
    if n and len(field.values) != n:
        raise ValueError(f"it gives {len(field.values)} values for {n} rows")
    return Basis({None: field.numbers("")}) if field.levels is None else Factor(field)


def _as_repeated(weights: np.ndarray) -> np.ndarray:
    """Row indices, repeated as frequency weights say: exactly if they are whole and not too many, else in proportion."""
    total = weights.sum()
    whole = total <= _REPEATED_ROWS and (weights % 1 == 0).all()
    counts = weights if whole else np.ceil(weights * _REPEATED_ROWS / total)
    return np.repeat(np.arange(len(weights)), counts.astype(np.intp))
