"""How a call's data become rows: once for the fit, and again in the same way for each prediction."""

from collections.abc import Container, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from symlik.contract import FamilyCode
from symlik.errors import DataError, unknown
from symlik.model import checks
from symlik.model.designs import Design, MatrixDesign, matrix_of
from symlik.model.incomplete import bound_rows
from symlik.model.levels import Levels
from symlik.model.structure import Model, Predictor, Rows
from symlik.model.table import Field, Table, field_of, is_pandas

OBSERVED = ("y", "weight", "censored", "event", "upper", "entry")  # inputs that a prediction does without
_END_OF_LINK = 100.0  # stands for an infinite predictor: a parameter fixed at the end of its domain
_NO_TABLE = Table({})
_PLAIN = (np.ndarray, np.memmap)


class Reading(NamedTuple):
    """A table's usable rows."""

    model: Model
    rows: Rows
    n: int
    total: int  # rows given
    kept: np.ndarray | None  # the usable ones' positions, unless they all are
    dropped: int  # for missing values

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Values for the usable rows, along the last axis, in the places of all; NaN for the others."""
        values = np.broadcast_to(values, (*np.shape(values)[:-1], self.n))
        if self.kept is None:
            return values.copy()
        everywhere = np.full((*values.shape[:-1], self.total), np.nan)
        everywhere[..., self.kept] = values
        return everywhere


class Usable(NamedTuple):
    """The rows that have no missing value and some weight, before anything is made of them."""

    table: Table
    given: dict[str, Any]  # what came as arrays
    weights: np.ndarray | None
    n: int
    total: int
    kept: np.ndarray | None
    dropped: int

    def take(self, rows: np.ndarray) -> "Usable":
        given = {
            key: each.take(rows) if isinstance(each, Field | Table) else each[rows] for key, each in self.given.items()
        }
        weights, kept = (
            None if self.weights is None else self.weights[rows],
            rows if self.kept is None else self.kept[rows],
        )
        return self._replace(table=self.table.take(rows), given=given, weights=weights, n=len(rows), kept=kept)


class Recipe:
    """The inputs of a model, by key, and its designs. It holds no rows."""

    def __init__(self, code: FamilyCode, inputs: Mapping[str, Any], designs: dict[str, Design], table: Table | None):
        self.code, self.designs = code, designs
        self.scalars = {key: float(value) for key, value in inputs.items() if isinstance(value, Real) and key != "y"}
        self.texts = {key: value for key, value in inputs.items() if isinstance(value, str)}
        self.arrays = [key for key in inputs if key not in self.scalars and key not in self.texts]
        name = self.texts.get("y") or getattr(inputs["y"], "name", None)
        self.response = name if isinstance(name, str) and name else "y"
        self.outcomes: Levels | None = None  # of a binary response that came as text
        self.kinds: frozenset[str] = frozenset()  # of incomplete rows, to allow for though a table may have none
        self._taught = False
        self.expressions: dict[str, Any] = {}
        for key, text in self.texts.items():
            if table is None:
                raise DataError(f"{checks.option_of(key)} is {text!r}, which names a column, but there is no data.")
            if text not in table.names:
                if not set(text) & set("()`*/+-<>=~&|^"):
                    raise unknown("column", text, table.names)
                from symlik.model.expressions import Expression

                self.expressions[key] = Expression(text)

    def label(self, key: str) -> str:
        """What a message calls an input."""
        return f"{checks.option_of(key)} ({self.texts[key]!r})" if key in self.texts else checks.option_of(key)

    def columns(self, table: Table | None, observed: bool = True, replaced: Container[str] = ()) -> list[str]:
        """The table's columns that the model uses; with `observed`, those of the response too."""
        table = table or _NO_TABLE
        keys = [key for key in self.texts if (observed or key not in OBSERVED) and key not in replaced]
        used = [self.expressions[key].columns(table) if key in self.expressions else [self.texts[key]] for key in keys]
        used += [design.columns(table) for design in self.designs.values()]
        return list(dict.fromkeys(name for names in used for name in names))

    def read(self, table: Table | None, arrays: Mapping[str, Any], observed: bool = True) -> Reading:
        """Check and convert the data. The first call also learns the levels and transforms."""
        try:
            reading = self._read(self.usable(table, arrays, observed), observed)
        except DataError:
            if not self._taught:  # a batch tries again without the rows at fault, which must leave no trace
                self.outcomes = None
                for learner in (*self.designs.values(), *self.all_expressions):
                    learner.forget()
            raise
        self._taught = True
        return reading

    @property
    def all_expressions(self) -> list[Any]:
        owned = [self.expressions, *(design.expressions for design in self.designs.values())]
        return [each for expressions in owned for each in expressions.values()]

    def _read(self, usable: Usable, observed: bool) -> Reading:
        table, _, _, n, total, kept, dropped = usable
        if observed and not n:
            raise no_rows(total)
        rows = self.inputs(usable, observed)
        predictors = [self._predictor(a, table, n, rows) for a in range(len(self.code.parameters))]
        kinds = bound_rows(self, rows, n, kept) if observed else frozenset()
        return Reading(Model(self.code, predictors, kinds), rows, n, total, kept, dropped)

    def usable(self, table: Table | None, arrays: Mapping[str, Any], observed: bool = True) -> Usable:
        """Line the inputs up, and leave out the rows that have a missing value or no weight."""
        table = table or _NO_TABLE
        names = self.columns(table, observed, arrays)
        table.read_ahead(names)
        used = [(table, name) for name in names]
        given: dict[str, Any] = {}
        for key, value in arrays.items():
            if key != "y" and isinstance(value, Real | str):  # a prediction's own number or column
                given[key] = table.field(value) if isinstance(value, str) else Field(np.array(value))
            elif key.startswith("design:"):
                design = self.designs[key.partition(":")[2]]
                assert isinstance(design, MatrixDesign)
                given[key] = matrix = matrix_of(design.parameter, value)
                labels = design.labels(matrix)
                used += [(matrix, label) for label in labels] if isinstance(matrix, Table) else []
            else:
                given[key] = self._array(key, value)
        total = _common_length(self, used, given, table)
        usable = Usable(table, given, None, total, total, None, 0)
        wrapped = {key: value for key, value in arrays.items() if type(value) is not np.ndarray}
        if used or wrapped:  # plain arrays have neither indexes nor missing values
            _check_indexes([(repr(name), source.index(name)) for source, name in used], wrapped)
            missing = [source.field(name).missing for source, name in used]
            missing += [each.mask.reshape(total, -1).any(axis=1) for each in wrapped.values() if _is_masked(each)]
            if gaps := [mask for mask in missing if mask is not None]:
                kept = np.flatnonzero(~np.logical_or.reduce(gaps))
                usable = usable.take(kept)._replace(dropped=total - len(kept))
        if observed and ("weight" in given or "weight" in self.texts or "weight" in self.scalars):
            weights = self._input("weight", usable)
            checks.check_inputs(self, {"weight": weights}, usable.kept)
            usable = usable._replace(weights=np.broadcast_to(weights, usable.n))
            if not weights.all():  # a row that counts no times is not there at all
                usable = usable.take(np.flatnonzero(np.broadcast_to(weights, usable.n)))
        return usable

    def _array(self, key: str, value: Any) -> Field:
        if type(value) in _PLAIN and value.ndim == 1 and value.dtype == np.float64 and value.flags.aligned:
            return Field(np.asarray(value))  # NaN is found later, in a pass that is made anyway
        try:
            return field_of(value)
        except DataError as error:
            raise DataError(f"Cannot use {self.label(key)}. {error}") from None

    def inputs(self, usable: Usable, observed: bool = True) -> Rows:
        """The response, the options and the matrices, checked."""
        unused = ("weight",) if observed else OBSERVED
        keys = (*self.scalars, *self.texts, *usable.given)
        rows = {key: self._input(key, usable) for key in keys if key not in unused}
        checks.check_inputs(self, rows, usable.kept)
        if usable.weights is not None:
            rows["weight"] = usable.weights
        return rows

    def field(self, key: str, usable: Usable) -> Any:
        """An input as a Field, or as a matrix or Table if it is a design."""
        if key in usable.given:
            return usable.given[key]
        if key in self.scalars:
            return Field(np.array(self.scalars[key]))
        if key not in self.expressions:
            return usable.table.field(self.texts[key])
        found = self.expressions[key].evaluate(usable.table, usable.n, usable.weights)
        if hasattr(found, "field"):
            return found.field
        if len(found.columns) != 1:
            raise DataError(f"Expected one column for {self.label(key)}, but it gives {len(found.columns)}.")
        return Field(*found.columns.values())

    def names_outcomes(self, response: Field) -> bool:
        """Whether the response is text that stands for 0 and 1."""
        domain = self.code.response
        return response.levels is not None and domain.discrete and (domain.low, domain.high) == (0, 1)

    def _input(self, key: str, usable: Usable) -> Any:
        field = self.field(key, usable)
        if not isinstance(field, Field):
            return field
        if key == "y" and self.names_outcomes(field):
            if self.outcomes is None:
                stated = field.levels if field.declared and len(field.levels or ()) == 2 else None
                self.outcomes = Levels(
                    self.label(key), stated and (sorted(stated) if set(stated) == {0, 1} else stated)
                )
            codes = self.outcomes.code(field, usable.table)
            checks.check_two_outcomes(self.label(key), self.outcomes.levels or [])
            return codes.astype(np.float64)
        return field.numbers(self.label(key), usable.kept)

    def _predictor(self, a: int, table: Table, n: int, rows: Rows) -> Predictor:
        name = self.code.parameters[a].name
        offset, fixed = f"offset:{name}", rows.pop(f"fixed:{name}", None)
        if fixed is not None:
            eta = self.code.link(*[fixed] * len(self.code.parameters))[a]
            eta = np.where(np.isinf(eta), np.copysign(_END_OF_LINK, eta), eta)
            rows[offset] = np.asarray(eta + rows.get(offset, 0.0))
            predictor = Predictor()
        elif name in self.designs:
            predictor = self.designs[name].build(table, n, rows)
        else:
            predictor = Predictor((name,), constant=True, dense=1)
        if name in self.designs and not predictor.names and offset not in rows:
            raise DataError(f"The predictor of {name} has no columns. To fix {name}, give it a number.")
        return predictor._replace(offset=offset) if offset in rows else predictor


def no_rows(total: int) -> DataError:
    cause = f": all {total:,} have a missing value or no weight" if total else ""
    return DataError(f"There are no rows to fit{cause}.")


def _common_length(recipe: Recipe, used: list[tuple[Table, Any]], given: dict[str, Any], table: Table) -> int:
    lengths = {len(source.field(name).values): f"column {name!r}" for source, name in used}
    for key, value in given.items():
        if not isinstance(value, Table) and (not isinstance(value, Field) or value.values.ndim):
            lengths[len(value.values) if isinstance(value, Field) else value.shape[0]] = recipe.label(key)
    if len(lengths) > 1:
        raise DataError(
            f"Lengths differ: {', '.join(f'{label} has {length} rows' for length, label in lengths.items())}."
        )
    if lengths:
        return next(iter(lengths))
    return len(table.field(table.names[0]).values) if table.names else len(table.data) or 1


def _is_masked(value: Any) -> bool:
    return isinstance(value, np.ndarray) and np.ma.is_masked(value)


def _is_indexed(value: Any) -> bool:
    return is_pandas(value, "Series") or is_pandas(value, "DataFrame")


def _check_indexes(indexes: list[tuple[str, Any]], arrays: Mapping[str, Any]) -> None:
    """Rows are paired by position, which is only right if every pandas index is the same."""
    indexes += [(checks.option_of(key), value.index) for key, value in arrays.items() if _is_indexed(value)]
    found = [(label, index) for label, index in indexes if index is not None]
    for label, index in found[1:]:
        if not index.equals(found[0][1]):
            raise DataError(
                f"The indexes of {found[0][0]} and {label} disagree, so their rows may not belong together. Align them "
                "with .reindex(), or pass .to_numpy() to pair them by position."
            )
