"""A factor's levels: learned once, checked for the marks of a mistyped file, and matched in new data."""

import re
from typing import Any
from unicodedata import normalize

import numpy as np

from symlik.errors import DataError, listed
from symlik.model.structure import check_size
from symlik.model.table import Field, Table

_NUMBER = re.compile(r"\s*[-+]?[$€£]?\s*(\d[\d ,.']*|[.,]\d+)([eE][-+]?\d+)?\s*%?\s*")
_WHOLE = re.compile(r"\d+\+?")
_FEW = 12  # so few levels such as "1", "2", "3+" are meant as a factor
_MOSTLY = 0.6  # the share of rows, or of many levels, that look like numbers in a column meant as numeric


class Levels:
    """The levels of one factor. Until `code` has first been called, they may be unknown."""

    def __init__(self, label: str, levels: list[Any] | None = None, coefficients: bool = False) -> None:
        """With `coefficients`, each level gets one, so their number is limited."""
        self.label, self.levels, self._coefficients = label, levels, coefficients
        if levels is not None and len(set(levels)) < len(levels):
            raise DataError(f"{label} lists a level twice.")

    def code(self, field: Field, table: Table) -> np.ndarray:
        """Each row's level, as an int32 index."""
        if field.missing is not None and field.missing.any():
            raise DataError(f"{self.label} has no value in row {table.position(field.missing.argmax())}.")
        codes, found = field.coded()
        if self.levels is None:
            if self._coefficients:
                check_size(len(found), len(found), f"{self.label} has {len(found):,} levels. ")
            if not field.declared:
                _refuse_near_twins(self.label, found)
            self.levels = found
        if found == self.levels:
            return codes
        places = {level: place for place, level in enumerate(self.levels)}
        codes_here = np.array([places.get(level, -1) for level in found], dtype=np.int32)[codes]
        if codes_here.min(initial=0) < 0:
            row = int(codes_here.argmin())
            raise DataError(
                f"{self.label} has the level {found[codes[row]]!r} in row {table.position(row)}, which the model "
                f"has not seen. Its levels are {listed(map(repr, self.levels))}."
            )
        return codes_here


def _refuse_near_twins(label: str, levels: list[Any]) -> None:
    seen: dict[str, str] = {}
    for level in levels if levels and isinstance(levels[-1], str) else ():
        twin = seen.setdefault(" ".join(normalize("NFKC", str(level)).split()).casefold().rstrip(".,;"), level)
        if twin != level:
            raise DataError(
                f"{label} has levels that differ only in case, spaces or a final stop: {twin!r} and {level!r}. Make "
                "them the same; or, if they do differ, give the column a categorical dtype or list them in "
                "C(..., levels=[...])."
            )


def looks_numeric(level: Any) -> bool:
    return bool(_NUMBER.fullmatch(str(level)))


def refuse_disguised_numbers(name: str, field: Field, table: Table, dates: bool = True) -> None:
    """A text column that is used bare must not be a numeric one with a stray cell; nor, with `dates`, a date."""
    if field.declared or not field.levels:
        return
    remedy = f"If it is meant as a factor, write C({name})."
    if hasattr(field.levels[0], "total_seconds") or hasattr(field.levels[0], "isoformat"):
        if not dates:
            return
        raise DataError(f"Column {name!r} holds dates or times. Turn them into numbers, such as days. {remedy}")
    texts = [str(level) for level in field.levels]
    numeric = np.array([looks_numeric(text) for text in texts])
    if numeric.sum() < 2 or (len(texts) <= _FEW and all(_WHOLE.fullmatch(text) for text in texts)):
        return
    rows = numeric[field.values]
    if rows.mean() >= _MOSTLY or (numeric.sum() > _FEW and numeric.mean() >= _MOSTLY):
        row = int(rows.argmin())
        fault = "is text" if rows[row] else "is not a number"
        raise DataError(
            f"Column {name!r} looks numeric, but {field.levels[field.values[row]]!r} in row {table.position(row)} "
            f"{fault}, so it would become a factor with {len(texts):,} levels. Mend the column. {remedy}"
        )
