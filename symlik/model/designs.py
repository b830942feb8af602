"""The designs besides formulas: a matrix as it is, and a curve."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Protocol

import numpy as np

from symlik.contract import CurveCode
from symlik.declare.predictors import Curve
from symlik.errors import DataError, unknown
from symlik.model.levels import Levels
from symlik.model.structure import Column, Predictor, Rows, Slot, check_size
from symlik.model.table import Field, Table, as_array, as_float64, is_frame


class Design(Protocol):
    """Turns a table into one parameter's arrays in the rows. It learns what it must the first time."""

    expressions: dict[str, Any]

    def columns(self, table: Table) -> list[str]:
        """The table's columns that it uses."""

    def forget(self) -> None:
        """Unlearn its levels and columns."""

    def factors(self, table: Table, n: int) -> list[Field]:
        """The values that it learns levels from."""

    def build(self, table: Table, n: int, rows: Rows) -> Predictor: ...


class CurveDesign:
    def __init__(self, parameter: str, curve: Curve, code: CurveCode) -> None:
        self.parameter, self.curve, self.code = parameter, curve, code
        for name, coef in curve.coefficients.items():
            if not isinstance(coef.by, str | None):
                raise DataError(f"For {name}, by must name one column, but it is {coef.by!r:.60}. Combine them first.")
        self.expressions: dict[str, Any] = {}
        self.forget()

    def forget(self) -> None:
        groups = [coef.by for coef in self.curve.coefficients.values() if coef.by is not None]
        self.levels = {name: Levels(name, coefficients=True) for name in groups}

    def factors(self, table: Table, n: int) -> list[Field]:
        return [table.field(name) for name in self.levels]

    def columns(self, table: Table) -> list[str]:
        for name in self.code.columns:
            if name not in table.names:
                advice = f"If it is a coefficient of the curve, give it a start, as in {name}=1."
                raise DataError(f"{unknown('column', name, table.names)} {advice}")
        return [*self.code.columns, *self.levels]

    def build(self, table: Table, n: int, rows: Rows) -> Predictor:
        columns = tuple(Column(f"values:{self.parameter}:{name}") for name in self.code.columns)
        for column, name in zip(columns, self.code.columns, strict=True):
            rows[str(column.values)] = table.numbers(name)
        for name, levels in self.levels.items():
            rows[f"codes:{self.parameter}:{name}"] = levels.code(table.field(name), table)
        names: list[str] = []
        dense, grouped, slots, groups = [], [], [], []  # type: ignore[var-annotated]
        for name, coef in self.curve.coefficients.items():
            own = [name] if coef.by is None else [f"{name}[{level}]" for level in self.levels[coef.by].levels or ()]
            (dense if coef.by is None else grouped).extend(range(len(names), len(names) + len(own)))
            groups.append(None if coef.by is None else len(slots))
            if coef.by is not None:
                slots.append(Slot(None, f"codes:{self.parameter}:{coef.by}", None, len(own)))
            names += own
        return Predictor(
            names, dense=len(dense), columns=columns, slots=tuple(slots), places=dense + grouped,
            curve=self.code, groups=tuple(groups),
        )  # fmt: skip


def is_sparse(matrix: Any) -> bool:
    return hasattr(matrix, "tocsr")


def matrix_of(parameter: str, given: Any) -> Any:
    """A design as a float64 array or CSR matrix, uncopied where it is one already; a frame becomes a Table."""
    if is_frame(given):
        return Table(given)
    if is_sparse(given):
        from scipy import sparse

        if given.dtype.kind == "c":
            raise DataError(f"The design of {parameter} must be real, not complex.")
        matrix = sparse.csr_array(given, dtype=np.float64)
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
    else:
        matrix = as_array(given.filled(np.nan) if np.ma.isMaskedArray(given) and given.dtype.kind == "f" else given)
    if matrix.ndim != 2:
        raise DataError(
            f"{parameter} got an array of shape {matrix.shape}, but a design has two dimensions. For one column, "
            f"pass x[:, None]; for known values of {parameter}, pass sl.Fixed(values)."
        )
    check_size(matrix.shape[1], 0)
    if matrix.dtype == np.float64:
        return matrix
    if matrix.dtype.kind in "biuf":
        return as_float64(matrix)
    # Objects or text: NaN in an array is an error, not a missing value, and a stray cell is named.
    columns = Table(dict(enumerate(matrix.T)))
    return np.column_stack(
        [columns.field(j).numbers(f"column {j} of the design of {parameter}") for j in columns.names]
    )


class MatrixDesign:
    """Its matrix comes with each call, as rows[key]."""

    def __init__(self, parameter: str) -> None:
        self.parameter, self.key = parameter, f"design:{parameter}"
        self.expressions: dict[str, Any] = {}
        self.forget()

    def forget(self) -> None:
        self._labels: list[Any] | None = None
        self._predictor: Predictor | None = None

    def factors(self, table: Table, n: int) -> list[Field]:
        return []

    def columns(self, table: Table) -> list[str]:
        return []

    def labels(self, given: Any) -> list[Any]:
        """The columns of a matrix or Table that make the design."""
        own = given.names if isinstance(given, Table) else list(range(given.shape[1]))
        if self._labels is None:
            self._labels = own
        if isinstance(given, Table) and self._labels != list(range(len(self._labels))):
            return self._labels
        if len(own) != len(self._labels):
            raise DataError(f"The design of {self.parameter} needs {len(self._labels)} columns, but has {len(own)}.")
        return own

    def build(self, table: Table, n: int, rows: Rows) -> Predictor:
        given = rows.pop(self.key)
        labels = self.labels(given)
        if self._predictor is not None:
            names = self._predictor.names
        elif isinstance(given, Table):
            names = [f"{self.parameter}[{label}]" for label in labels]
        else:
            names = _numbered(self.parameter, len(labels))
        if self._predictor is None and isinstance(given, Table):
            columns = tuple(Column(f"values:{self.parameter}:{label}") for label in labels)
            self._predictor = Predictor(names, dense=len(names), columns=columns)
        elif self._predictor is None:
            self._predictor = (
                _sparse_predictor(self.key, names, given)
                if is_sparse(given)
                else Predictor(names, dense=len(names), matrix=self.key)
            )
        predictor = self._predictor
        if isinstance(given, Table):
            arrays = [given.numbers(label) for label in labels]
            if not predictor.matrix and not predictor.sparse:
                rows.update(zip((str(column.values) for column in predictor.columns), arrays, strict=True))
                return predictor
            given = np.column_stack(arrays)
        if predictor.matrix:
            rows[self.key] = given.toarray() if is_sparse(given) else given
            return predictor
        from scipy import sparse

        given, places = sparse.csc_array(given), range(len(names)) if predictor.places is None else predictor.places
        for column, place in zip(predictor.columns, places, strict=False):
            rows[str(column.values)] = given[:, [place]].toarray().ravel()
        if predictor.sparse:
            rows[self.key] = given[:, places[predictor.dense :]].tocsr()
        return predictor


@lru_cache(maxsize=64)
def _numbered(parameter: str, count: int) -> tuple[str, ...]:
    return tuple(f"{parameter}[{place}]" for place in range(count))


def _sparse_predictor(key: str, names: Sequence[str], matrix: Any) -> Predictor:
    """Columns that are a fifth filled or more are taken out as dense ones, which are quicker and can be centred."""
    filled = np.bincount(matrix.indices, minlength=len(names)) > matrix.shape[0] / 5
    columns = tuple(Column(f"values:{key.partition(':')[2]}:{place}") for place in np.flatnonzero(filled))
    places = np.argsort(~filled, kind="stable").tolist()
    return Predictor(names, dense=len(columns), columns=columns, sparse=None if filled.all() else key, places=places)
