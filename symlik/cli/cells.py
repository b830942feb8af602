"""One column's cells, as numbers, truth values or levels. Where they could be read in two ways, the user is asked."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from symlik.cli.wanted import Layout, Wanted, tidied
from symlik.errors import DataError

_MISSING = ("", "n/a", "#n/a", "nan", "null", "<na>")
_MISSING_NUMBER = (*_MISSING, "na", "none")  # among words, these two may be levels
_NUMERAL = r"\s*[-+−(<>]?[$€£¥]?\s*[.,]?\d"  # noqa: RUF001
_FIGURE = rf"{_NUMERAL}[\d.,'’\s\p{{Zs}}]*([eE][-+]?\d+)?[%$€£)]?\s*"  # noqa: RUF001
_FEW_LEVELS = 12  # up to so many, labels such as 18-25 or 10 mg are taken for levels without asking
_EXACT = 2**53  # past this, whole numbers that differ are one float


class Cells:
    """A column of the view `cells`. Messages count rows from 0, as the library's do."""

    def __init__(self, db: Any, column: str, name: str, layout: Layout, separator: Callable[[], str] | None) -> None:
        self.db, self.column, self.name, self.layout, self.separator = db, column, name, layout, separator
        given = ", ".join(map(_quoted, layout.na))
        self.cell = f"(case when trim({column}) not in ({given}) then {column} end)" if layout.na else column
        self.number = f"try_cast({self._plain()} as double)"
        self.stray = f"{self.number} is null and lower(trim({self.cell})) not in {_MISSING_NUMBER}"

    def read(self, wanted: Wanted) -> Any:
        """An array for the library: float64 with NaN for what is missing, boolean, or of text."""
        values = np.ma.filled(self.db.sql(f"select {self.number} as x from cells").fetchnumpy()["x"], np.nan)
        if np.isnan(values).any() and self._first(self.stray):
            if self.name not in wanted.labels:
                self._refuse_spoilt_numbers(wanted.is_term(self.name))
            return self._text()
        for marker in pd.to_numeric(self.layout.na, errors="coerce"):
            values = np.where(values == marker, np.nan, values)
        known = values[np.isfinite(values)]
        if not len(known) and np.isnan(values).all():
            raise DataError(f"Column {self.name!r} has no values.")
        whole = bool((known == np.floor(known)).all())
        padded = f"case when {self.cell} < '1' then {self.cell} similar to '\\s*0\\d+\\s*' end"
        if self.name in wanted.labels:
            counts = self.db.sql(f"select count(distinct trim({self.cell})) from cells where isfinite({self.number})")
            if counts.fetchall()[0][0] > len(pd.unique(known)) or abs(known).max(initial=0) >= _EXACT:
                return self._text(_MISSING_NUMBER)
            if self._first(padded):
                return self._text(_MISSING_NUMBER)
            return pd.array(values, dtype="Int64") if whole and not np.isinf(values).any() else values
        if whole and wanted.is_term(self.name) and (found := self._first(padded)):
            raise DataError(
                f"Column {self.name!r} has {found[1]!r} in row {found[0]}, and a leading zero suggests a code. "
                f"Write C({self._in_formula}) for a factor, or I({self._in_formula}) for a number."
            )
        if not whole and self.separator and not (self.layout.decimal or self.layout.thousands):
            self._refuse_thousands_points(known, self.separator)
        return values

    @property
    def _in_formula(self) -> str:
        return self.name if self.name.isidentifier() else f"`{self.name}`"

    def _plain(self) -> str:
        """SQL for the cell with a decimal point and no grouping; NULL if it breaks the layout's convention."""
        text, decimal, thousands = self.cell, self.layout.decimal or ".", self.layout.thousands
        if thousands:
            mark = r"[\s\p{Zs}]" if thousands.isspace() else re.escape(thousands)
            grouped = _quoted(rf"\s*[-+]?\d{{1,3}}({mark}\d{{2,3}})*{mark}\d{{3}}({re.escape(decimal)}\d*)?\s*")
            text = f"if({text} similar to {grouped}, regexp_replace({text}, {_quoted(mark)}, '', 'g'), {text})"
        return text if decimal == "." else f"if({text} like '%.%', null, replace({text}, ',', '.'))"

    def _first(self, condition: str) -> tuple[int, str] | None:
        found = self.db.sql(f"select place, {self.column} from cells where {condition} limit 1").fetchall()
        return found[0] if found else None

    def _text(self, missing: tuple[str, ...] = _MISSING) -> Any:
        # Each distinct cell is looked at once, and the rows hold codes.
        self.db.execute(
            f"create type {self.column}_levels as enum (select distinct coalesce({self.cell}, '') from cells)"
        )
        coded = self.db.sql(f"select coalesce({self.cell}, '')::{self.column}_levels as x from cells").df()["x"].array
        levels = [tidied(level) for level in coded.categories]
        present = {level.casefold() for level in levels} - set(missing)
        if present - {"na"} <= {"true", "false"}:
            truths = [{"true": True, "false": False}.get(level.casefold()) for level in levels]
            return pd.Series(pd.array(truths, dtype="boolean").take(coded.codes))
        if "NA" in levels and "na" not in missing and not self.layout.na:
            row = np.isin(coded.codes, np.flatnonzero(np.array(levels) == "NA")).argmax()
            raise DataError(
                f"Column {self.name!r} has 'NA' in row {row}, among other words. "
                "If it marks a missing value, add --na NA; if it is a level, add --na ''."
            )
        return np.array([None if level.casefold() in missing else level for level in levels], object)[coded.codes]

    def _refuse_spoilt_numbers(self, term: bool) -> None:
        """Text that was meant as numbers must not become a factor."""
        rows, figures, numerals, levels = self.db.execute(
            "select sum(n), sum(if(cell similar to $1, n, 0)), sum(if(cell similar to $2, n, 0)), count(*) from "
            f"(select {self.cell} as cell, count(*) as n from cells group by 1) "
            f"where lower(trim(cell)) not in {_MISSING_NUMBER}",
            [_FIGURE, f"{_NUMERAL}.*"],
        ).fetchall()[0]
        many = term and levels > _FEW_LEVELS
        if 2 * figures < rows and not (many and 2 * numerals >= rows):
            return
        place, cell = self._first(self.stray) or (0, "")
        factor = f" For a factor with {levels:,} levels, write C({self._in_formula})." if term else ""
        raise DataError(
            f"Column {self.name!r} has {cell!r} in row {place}, which is not a plain number. "
            f"{self._remedy(tidied(cell), 2 * figures >= rows)}{factor}"
        )

    def _remedy(self, cell: str, among_numbers: bool) -> str:
        decimal, thousands = self.layout.decimal, self.layout.thousands
        if re.fullmatch(r"[-+]?[\d.,' ]*\d", cell) and (decimal == "," or thousands):
            return (
                "It does not agree with --decimal and --thousands; for 1.234,5 give --decimal ',' --thousands '.'."
                + (" For 1 234,5 give --thousands ' '." if " " in cell else "")
            )
        for pattern, remedy in (
            (r"[1-9]\d{0,2},\d{3}", "If its comma is a decimal one, add --decimal ','; if not, --thousands ','."),
            (r"\d*,\d+([eE][-+]?\d+)?", "For decimal commas, add --decimal ','."),
            (r"\d+(,\d+)+(\.\d*)?", "For commas between thousands, add --thousands ','."),
            (r"\d+(\.\d{3})+(,\d*)?", "For points between thousands, add --thousands '.' --decimal ','."),
            (r"\d+( \d{3})+,\d*", "For spaces between thousands, add --thousands ' ' --decimal ','."),
            (r"\d+( \d{3})+(\.\d*)?", "For spaces between thousands, add --thousands ' '."),
            (r"\d+('\d{3})+(\.\d*)?", 'For apostrophes between thousands, add --thousands "\'".'),
        ):
            if re.fullmatch(rf"[-+]?{pattern}", cell):
                return remedy
        if among_numbers and (cell.startswith("#") or not re.search(r"\d", cell)):
            return f"Mend it; or if it marks a missing value or a row to leave out, add --na {cell!r}."
        return "Numbers are written without units or other signs, and dates as a count of days or years."

    def _refuse_thousands_points(self, known: np.ndarray, separator: Callable[[], str]) -> None:
        """1.234 is a thousand and more in much of Europe, where files have semicolons, and 987 may stand beside it."""
        whole, sizes = known == np.floor(known), abs(known)
        if (~whole & ((sizes < 1) | (sizes > 1000))).any():
            return
        if self._first(
            f"{self.cell} like '%.%' and {self.cell} not similar to '\\s*[-+]?[1-9]\\d{{0,2}}\\.\\d{{3}}\\s*'"
        ):
            return
        found = self._first(f"{self.cell} like '%.%'")
        if found and (separator() == ";" or sizes[whole].max(initial=0) > 2 * sizes[~whole].max()):
            raise DataError(
                f"Column {self.name!r} has {found[1]!r} in row {found[0]}, whose point may separate thousands. "
                "If it does, add --thousands '.' --decimal ','; if not, add --decimal '.'."
            )


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
