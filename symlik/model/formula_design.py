"""The design that a formula gives. Its columns are described, never built: a factor stays as codes."""

import math
from collections import Counter
from functools import reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from formulaic.transforms.contrasts import Contrasts, CustomContrasts, TreatmentContrasts
from scipy import sparse

from symlik import limits
from symlik.errors import DataError
from symlik.model import formula
from symlik.model.expressions import Basis, Expression, Factor
from symlik.model.levels import Levels, refuse_disguised_numbers
from symlik.model.structure import Column, Predictor, Rows, Slot, check_size
from symlik.model.table import Field, Table

_SLOT_FROM = 5  # columns; fewer are quicker as dense ones


class _Part(NamedTuple):
    """One factor's share in a block of columns."""

    factor: str
    names: list[str]
    keys: list[Any]  # of a numeric factor's columns
    coding: Any = None  # a categorical one's sparse matrix, levels by columns


class FormulaDesign:
    """Learns levels and transforms from the first table that it builds on, and repeats them on others."""

    def __init__(self, parameter: str, text: str, others: tuple[str, ...]) -> None:
        self.parameter, self.text = parameter, text
        self._parsed = formula.parse(text, others if "." in text else ())
        self.expressions = {factor: Expression(factor) for factor, bare in self._parsed.factors.items() if not bare}
        self.forget()

    def forget(self) -> None:
        self.levels: dict[str, Levels] = {}
        self._products: dict[str, list[tuple[str, Any]]] = {}  # a key in the rows, and the columns that it multiplies
        self._crossings: dict[str, list[str]] = {}  # likewise, and the factors whose codes it combines
        self._predictor: Predictor | None = None

    def columns(self, table: Table) -> list[str]:
        found = (self.expressions[f].columns(table) if f in self.expressions else [f] for f in self._parsed.factors)
        return [name for names in found for name in names]

    def factors(self, table: Table, n: int) -> list[Field]:
        found = [self.expressions[f].evaluate(table, n) for f in self.expressions]
        bare = [table.field(f) for f in self._parsed.factors if f not in self.expressions]
        return [each.field for each in found if isinstance(each, Factor)] + [f for f in bare if f.levels is not None]

    def build(self, table: Table, n: int, rows: Rows) -> Predictor:
        values = {factor: self._evaluate(factor, table, n, rows.get("weight")) for factor in self._parsed.factors}
        codes = {}
        for factor, value in values.items():
            if isinstance(value, Factor):
                if factor not in self.levels:
                    self.levels[factor] = Levels(factor, value.levels, coefficients=True)
                codes[factor] = self.levels[factor].code(value.field, table)
        if self._predictor is None:
            self._predictor = self._describe(values)
        for key, factors in self._products.items():
            rows[key] = reduce(np.multiply, (values[factor].columns[column] for factor, column in factors))  # type: ignore[union-attr]
        for key, crossed in self._crossings.items():
            rows[key] = codes[crossed[-1]]
            for factor in crossed[-2::-1]:
                rows[key] = rows[key] * np.int32(len(self.levels[factor].levels or ())) + codes[factor]
        return self._predictor

    def _evaluate(self, factor: str, table: Table, n: int, weights: np.ndarray | None) -> Factor | Basis:
        if factor in self.expressions:
            found = self.expressions[factor].evaluate(table, n, weights)
            if self._predictor is not None and isinstance(found, Factor) != (factor in self.levels):
                raise DataError(
                    f"{factor} gave {'levels' if factor in self.levels else 'numbers'} in the fit, but not here."
                )
            return found
        field = table.field(factor)
        if self._predictor is None and field.levels is not None:
            refuse_disguised_numbers(factor, field, table)
            return Factor(field)
        return Factor(field) if factor in self.levels else Basis({None: table.numbers(factor)})

    def _describe(self, values: dict[str, Factor | Basis]) -> Predictor:
        for outer, inner in self._parsed.nested:
            if isinstance(values.get(outer), Basis) and isinstance(values.get(inner), Basis):
                raise DataError(f"In a formula, {outer}/{inner} is not a ratio. Write I({outer}/{inner}).")
        names: list[str] = []
        dense: list[tuple[int, Column]] = []
        slots: list[tuple[np.ndarray, Slot]] = []
        spanning = None
        for block in formula.coding(self._parsed.terms, frozenset(f for f in values if values[f].spans_intercept)):
            parts = [self._part(factor, values[factor], reduced) for factor, reduced in block]
            numeric, crossed = (
                [part for part in parts if part.coding is None],
                [part for part in parts if part.coding is not None],
            )
            count = math.prod(len(part.names) for part in parts)
            cells = math.prod(part.coding.shape[0] for part in crossed)
            if max(cells, len(names) + count) > limits.COEFFICIENTS:
                culprit = f"{':'.join(part.factor for part in parts)} alone has {max(cells, count):,}. "
                check_size(max(cells, len(names) + count), cells, culprit)
            # The first factor's columns run fastest, as in formulaic.
            places = len(names) + np.arange(count).reshape([len(part.names) for part in parts], order="F")
            names += [
                ":".join(pieces[::-1]) or "Intercept" for pieces in product(*(part.names for part in parts[::-1]))
            ]
            coding = (
                reduce(lambda fast, slow: sparse.kron(slow, fast, "csr"), (part.coding for part in crossed))
                if crossed
                else None
            )
            codes = self._key(self._crossings, [part.factor for part in crossed], "codes")
            for chosen in product(*(range(len(part.keys)) for part in numeric)) if count else ():
                key = self._key(
                    self._products,
                    [(part.factor, part.keys[j]) for part, j in zip(numeric, chosen, strict=True)],
                    "values",
                )
                picks = iter(chosen)
                here = np.ravel(
                    places[tuple(next(picks) if part.coding is None else slice(None) for part in parts)], "F"
                )
                if coding is None or codes is None:
                    dense.append((here[0], Column(key)))
                elif len(here) >= _SLOT_FROM and np.diff(coding.indptr).max() == 1 and (coding.data == 1).all():
                    table = np.full(cells, -1, dtype=np.int32)
                    table[np.diff(coding.indptr) > 0] = coding.indices
                    spanning = len(slots) if key is None and table.min() >= 0 and spanning is None else spanning
                    slots.append((here, Slot(key, codes, table, len(here))))
                else:
                    check_size(len(dense) + len(here), 0)
                    dense += zip(here, (Column(key, codes, table) for table in coding.T.toarray("C")), strict=True)
        if len(set(names)) < len(names):
            twice = Counter(names).most_common(1)[0][0]
            raise DataError(f"Two columns of the design of {self.parameter} would be named {twice}. Rename one.")
        dense.sort(key=lambda placed: placed[0])
        return Predictor(
            [f"{self.parameter}[{name}]" for name in names],
            dense=len(dense),
            columns=tuple(column for _, column in dense),
            slots=tuple(slot for _, slot in slots),
            places=np.concatenate([[place for place, _ in dense], *(here for here, _ in slots)]).astype(np.intp),
            spanning=spanning,
        )

    def _key(self, recipes: dict[str, Any], recipe: list[Any], kind: str) -> str | None:
        if not recipe:
            return None
        label = ":".join(
            each if isinstance(each, str) else each[0] + ("" if each[1] is None else f"[{each[1]}]") for each in recipe
        )
        key = f"{kind}:{self.parameter}:{label}"
        recipes[key] = recipe
        return key

    def _part(self, factor: str, value: Factor | Basis, reduced: bool) -> _Part:
        if isinstance(value, Basis):
            keys = [key for key in value.columns if not (reduced and key == value.dropped)]
            return _Part(factor, [factor if key is None else f"{factor}[{key}]" for key in keys], keys)
        levels = self.levels[factor].levels or []
        check_size(len(levels), len(levels), f"{factor} has {len(levels):,} levels. ")
        if reduced and len(levels) == 1:
            return _Part(factor, [], [], sparse.csr_array((1, 0)))
        contrasts = value.contrasts() if isinstance(value.contrasts, type) else value.contrasts
        if not isinstance(contrasts, Contrasts):
            contrasts = TreatmentContrasts() if contrasts is None else CustomContrasts(contrasts)
        if not isinstance(contrasts, TreatmentContrasts):
            check_size(
                len(levels), 0, f"{factor} has {len(levels):,} levels, and only treatment contrasts stay as codes. "
            )
        try:
            coding = sparse.csr_array(
                contrasts.get_coding_matrix(levels, reduced_rank=reduced, sparse=True), dtype=float
            )
        except ValueError as error:
            raise DataError(f"Cannot code {factor}: {error}") from None
        pattern = contrasts.get_factor_format(levels, reduced_rank=reduced)
        fields = contrasts.get_coding_column_names(levels, reduced_rank=reduced)
        return _Part(factor, [pattern.format(name=factor, field=field) for field in fields], [], coding)
