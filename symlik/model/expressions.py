"""Python expressions over a table's columns, as formulas and offsets hold them. All arithmetic is in float64."""

from collections.abc import Callable
from functools import partial
from types import CodeType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic.materializers.types import FactorValues
from formulaic.utils.cast import as_columns

from symlik.errors import DataError, unknown
from symlik.model import transforms
from symlik.model.formula import names_in, with_names_quoted
from symlik.model.levels import looks_numeric, refuse_disguised_numbers
from symlik.model.programs import FUNCTIONS, SCOPE, VALUES, Program, program
from symlik.model.table import Field, Table, field_of

# Applies function(table, weights or None) to each part of the rows.
Parts = Callable[[Callable[[Table, Any], Any]], list[Any]]

_ELSEWHERE = {
    "offset": "An offset is an option, as in offset='log(years)'.",
    "factor": "Write C(...) for a factor.",
    "ns": "Write cr(...) for a natural cubic spline.",
    "Surv": "Name the time alone as the response, and add event='status'.",
    "cbind": "Name the successes alone as the response, and add n='trials'.",
}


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
        self.text = self._source = text
        self._columns: tuple[str, ...] | None = None
        self.forget()

    def forget(self) -> None:
        self._met = False
        self._states: dict[int, dict[str, Any]] = {}
        self.by_row = True  # false if a row's value depends on other rows in a way that cannot be repeated

    def columns(self, table: Table) -> tuple[str, ...]:
        if self._columns is None:
            self._source = with_names_quoted(self.text, table.names)
            names = dict.fromkeys(names_in(self._source))
            for name, called in names:
                if called and name in _ELSEWHERE:
                    raise DataError(f"A formula has no function {name}(). {_ELSEWHERE[name]}")
                if called and name not in FUNCTIONS:
                    raise unknown("function", name, FUNCTIONS)
                if not (called or name in table.names or name in VALUES):
                    raise unknown("column", name, table.names)
            self._columns = tuple(name for name, called in names if name in table.names and not called)
        return self._columns

    @property
    def _program(self) -> Program:
        return program(self._source, self._columns or ())

    @property
    def stateful(self) -> bool:
        """Whether it holds a transform that learns from the data."""
        return bool(self._program.transforms)

    def learn(self, parts: Parts) -> None:
        """Let the transforms learn from rows that are weighted, or held in several parts."""
        for number, (name, _) in enumerate(self._program.transforms):
            if number in self._states:
                continue
            options, *others = parts(partial(self._on_argument, number, None))
            if not all(np.array_equal(value, other[key]) for other in others for key, value in options.items()):
                raise DataError(f"In {self.text}, the arguments of {name}() differ between partitions. Give numbers.")

            def over(function: Any, number: int = number) -> list[Any]:
                return parts(partial(self._on_argument, number, function))

            self._states[number] = self._guarded(partial(transforms.learned, name, options, over))

    def _on_argument(self, number: int, function: Any, table: Table, weights: np.ndarray | None) -> Any:
        """function(x, weights) for a transform's data x; or, with no function, the transform's other arguments."""
        data, options = self._guarded(partial(self._run, self._program.transforms[number][1], table), table)
        x = self._guarded(partial(np.asarray, data, np.float64), table)
        if x.ndim != 1:
            raise DataError(f"With weights or partitions, a transform in {self.text} takes one column at a time.")
        self._require_finite(x, table)
        return options if function is None else function(x, np.ones(len(x)) if weights is None else weights)

    def require_by_row(self) -> None:
        if not self.by_row:
            raise DataError(
                f"{self.text} depends on other rows than its own, so it cannot be repeated on new, weighted or "
                "partitioned rows. Use "
                "center(), scale() or a spline, which remember what they learn, or make it a column first."
            )

    def evaluate(self, table: Table, n: int, weights: np.ndarray | None = None) -> Factor | Basis:
        self.require_by_row()
        first, self._met = not self._met, True
        if first and weights is not None and n:
            self.learn(lambda function: [function(table, weights)])
        found = self._evaluate(table, n)
        unasked = first and isinstance(found, Factor) and not self.text.startswith("C(")
        if unasked and any(map(looks_numeric, found.field.levels or ())):  # type: ignore[union-attr]
            self._refuse_disguised_numbers(table)  # 2 * "1.5" is text too
        for values in found.columns.values() if isinstance(found, Basis) else ():
            self._require_finite(values, table)
        if first and n > 1 and not self._program.by_row:
            self.by_row = self._same_on_fewer_rows(found, table, n)
            if weights is not None:  # it would count each row once
                self.require_by_row()
        return found

    def _require_finite(self, values: np.ndarray, table: Table) -> None:
        if np.isfinite(values).all():
            return
        # One NaN under center() spoils every row, so look for the row at fault in the transforms' data first.
        for _, code in self._program.transforms:
            with np.errstate(all="ignore"):
                inner = np.asarray(self._run(code, table)[0], dtype=np.float64)
            if inner.ndim == 1 and not np.isfinite(inner).all():
                values = inner
                break
        row = int(np.isfinite(values).argmin())
        given = ", ".join(f"{name} = {_shown(table.field(name), row)}" for name in self.columns(table))
        bad = table.positions(np.flatnonzero(~np.isfinite(values)))
        raise DataError(f"{self.text} is {values[row]} in row {bad[0]}, where {given}.", rows=bad)

    def _same_on_fewer_rows(self, found: Factor | Basis, table: Table, n: int) -> bool:
        """Whether some rows, and the two most extreme ones alone, get the values that they had among all."""
        first = found.field.values if isinstance(found, Factor) else next(iter(found.columns.values()))
        for rows in map(np.array, (range(n - 1, -1, -max(1, n // 8)), [first.argmin()], [first.argmax()])):
            try:
                again = self._evaluate(table.take(rows), len(rows))
            except DataError:
                return False
            if isinstance(found, Factor) and isinstance(again, Factor):
                same = all(_shown(found.field, row) == _shown(again.field, place) for place, row in enumerate(rows))
            else:
                pairs = zip(
                    getattr(found, "columns", {}).values(), getattr(again, "columns", {}).values(), strict=False
                )
                same = all(np.allclose(one[rows], two, 1e-9, 1e-12 * abs(one).max()) for one, two in pairs)
            if not same:
                return False
        return True

    def _evaluate(self, table: Table, n: int) -> Factor | Basis:
        return self._guarded(lambda: _classified(self._run(self._program.code, table), n), table)

    def _run(self, code: CodeType, table: Table) -> Any:
        def factor(data: Any, contrasts: Any = None, *, levels: Any = None, spans_intercept: bool = True) -> Factor:
            field = data if isinstance(data, Field) else self._as_whole(field_of(pd.Series(data)), table)
            return Factor(field, contrasts, None if levels is None else list(levels), spans_intercept)

        own = {
            "C": factor,
            "_field": table.field,
            "_column": lambda name: _for_arithmetic(table.field(name)),
            "_state": lambda number: self._states.setdefault(number, {}),
        }
        return eval(code, SCOPE | own)

    def _as_whole(self, field: Field, table: Table) -> Field:
        """C(year // 10) has the levels 201 and 202, though they were worked out in float64."""
        used = [table.field(name) for name in self.columns(table)]
        whole = all(each.values.dtype.kind in "biu" and each.levels is None for each in used)
        if (
            not whole
            or field.values.dtype.kind != "f"
            or "/" in self.text.replace("//", "")
            or (field.values % 1).any()
        ):
            return field
        return field._replace(values=field.values.astype(np.int64))

    def _guarded(self, work: Callable[[], Any], table: Table | None = None) -> Any:
        try:
            with np.errstate(all="ignore"):
                return work()
        except DataError:
            raise
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            if table is not None:
                self._refuse_disguised_numbers(table)
            raise DataError(f"Cannot work out {self.text}: {error}") from error

    def _refuse_disguised_numbers(self, table: Table) -> None:
        for name in self.columns(table):
            refuse_disguised_numbers(name, table.field(name), table, dates=False)


def _shown(field: Field, row: int) -> Any:
    return field.values[row].item() if field.levels is None else field.levels[field.values[row]]


def _for_arithmetic(field: Field) -> Any:
    if field.levels is not None:
        return pd.Series(pd.Index(field.levels).take(field.values))
    return pd.Series(field.values if field.values.dtype == bool else field.numbers(""), copy=False)


def _classified(value: Any, n: int) -> Factor | Basis:
    if isinstance(value, Factor):
        return value
    columns = as_columns(value)
    metadata = getattr(value, "__formulaic_metadata__", None)
    columns = columns.__wrapped__ if isinstance(columns, FactorValues) else columns
    if isinstance(columns, dict):
        named = {key: np.asarray(each, np.float64) for key, each in columns.items() if not str(key).startswith("__")}
        if any(each.shape != (n,) for each in named.values()):
            raise ValueError(f"it does not give one value for each of the {n} rows")
        return Basis(named, metadata.drop_field, metadata.spans_intercept) if metadata else Basis(named)
    field = field_of(np.full(n, columns) if np.ndim(columns) == 0 else columns)
    if len(field.values) != n:
        raise ValueError(f"it gives {len(field.values)} values for {n} rows")
    return Basis({None: field.numbers("")}) if field.levels is None else Factor(field)
