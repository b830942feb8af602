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
        self.expressions = {}
        for key, text in self.texts.items():
            if table is None:
                raise DataError(f"{checks.option_of(key)} is {text!r}, which names a column, but there is no data.")
            if text not in table.names:
                if not set(text) & set("()`*/+-<>=~&|"):
                    raise unknown("column", text, table.names)
                from symlik.model.expressions import Expression

                self.expressions[key] = Expression(text)

    def label(self, key: str) -> str:
        """What a message calls an input."""
        return f"{checks.option_of(key)} ({self.texts[key]!r})" if key in self.texts else checks.option_of(key)

    def columns(self, table: Table, observed: bool = True, replaced: Container[str] = ()) -> list[str]:
        """The table's columns that the model uses; with `observed`, those of the response too."""
        keys = [key for key in self.texts if (observed or key not in OBSERVED) and key not in replaced]
        used = [self.expressions[key].columns(table) if key in self.expressions else [self.texts[key]] for key in keys]
        used += [design.columns(table) for design in self.designs.values()]
        return list(dict.fromkeys(name for names in used for name in names))

    def read(self, table: Table | None, arrays: Mapping[str, Any], observed: bool = True) -> Reading:
        """Check and convert the data. The first call also learns the levels and transforms."""
        table = table or _NO_TABLE
        used = [(table, name) for name in self.columns(table, observed, arrays)]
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
        _check_indexes([(repr(name), source.index(name)) for source, name in used], arrays)
        missing = [source.field(name).missing for source, name in used]
        missing += [
            np.ma.getmaskarray(value).reshape(total, -1).any(axis=1)
            for value in arrays.values()
            if np.ma.is_masked(value)
        ]
        gaps = [mask for mask in missing if mask is not None]
        kept = np.flatnonzero(~np.logical_or.reduce(gaps)) if gaps else None
        dropped = 0 if kept is None else total - len(kept)
        rows = self._inputs(table, given, kept, total, observed)
        if "weight" in rows and not rows["weight"].all():  # a row that counts no times is not there at all
            counted = np.flatnonzero(np.broadcast_to(rows["weight"], total - dropped))
            kept = counted if kept is None else kept[counted]
            rows = self._inputs(table, given, kept, total, observed)
        n = total if kept is None else len(kept)
        if "weight" in rows:
            rows["weight"] = np.broadcast_to(rows["weight"], n)
        table = table if kept is None else table.take(kept)
        predictors = [self._predictor(a, table, n, rows) for a in range(len(self.code.parameters))]
        kinds = bound_rows(self, rows, n, kept) if observed else frozenset()
        return Reading(Model(self.code, predictors, kinds), rows, n, total, kept, dropped)

    def _array(self, key: str, value: Any) -> Field:
        if type(value) is np.ndarray and value.ndim == 1 and value.dtype == np.float64 and value.flags.aligned:
            return Field(value)  # NaN is found later, in a pass that is made anyway
        try:
            return field_of(value)
        except DataError as error:
            raise DataError(f"Cannot use {self.label(key)}. {error}") from None

    def _inputs(self, table: Table, given: dict[str, Any], kept: np.ndarray | None, total: int, observed: bool) -> Rows:
        rows: Rows = {key: np.array(value) for key, value in self.scalars.items() if observed or key not in OBSERVED}
        part = table if kept is None else table.take(kept)
        for key in (*self.texts, *given):
            if key in OBSERVED and not observed:
                continue
            if key in given:
                value = (
                    given[key]
                    if kept is None
                    else given[key].take(kept)
                    if isinstance(given[key], Field | Table)
                    else given[key][kept]
                )
            elif key in self.expressions:
                found = self.expressions[key].evaluate(part, total if kept is None else len(kept))
                value = found.field if hasattr(found, "field") else Field(found.columns.get(None, np.empty(0)))
            else:
                value = part.field(self.texts[key])
            rows[key] = self._numbers(key, value, part, kept) if isinstance(value, Field) else value
        checks.check_inputs(self, rows, kept)
        return rows

    def _numbers(self, key: str, field: Field, table: Table, kept: np.ndarray | None) -> np.ndarray:
        domain = self.code.response
        if key == "y" and field.levels is not None and domain.discrete and (domain.low, domain.high) == (0, 1):
            self.outcomes = self.outcomes or Levels(self.label(key))
            codes = self.outcomes.code(field, table)
            checks.check_two_outcomes(self.label(key), self.outcomes.levels or [])
            return codes.astype(np.float64)
        return field.numbers(self.label(key), kept)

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


def _check_indexes(indexes: list[tuple[str, Any]], arrays: Mapping[str, Any]) -> None:
    """Rows are paired by position, which is only right if every pandas index is the same."""
    indexes += [(checks.option_of(key), value.index) for key, value in arrays.items() if is_pandas(value, "Series")]
    found = [(label, index) for label, index in indexes if index is not None]
    for label, index in found[1:]:
        if not index.equals(found[0][1]):
            raise DataError(
                f"The indexes of {found[0][0]} and {label} disagree, so their rows may not belong together. Align them "
                "with .reindex(), or pass .to_numpy() to pair them by position."
            )
