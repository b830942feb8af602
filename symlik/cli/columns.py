"""From a file's cells to the model's columns: the header, the rows that hold data, and no row of totals."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from symlik.cli.cells import Cells
from symlik.cli.wanted import Layout, Wanted, tidied
from symlik.errors import DataError, unknown

TOP = 200  # rows, among which the header must be
_BOTTOM = 4  # rows, among which totals are looked for
_TOTALS = r"(?i)\W*(grand |sub-?)?(totals?|totale|totaal|sum|summe|gesamt|mean|average)\W*"
_FOOTER = "To leave out the last N rows, add --skip-footer N; if they are data, add --skip-footer 0."


class NoHeader(DataError):
    """No row near the top names any of the model's columns."""


def from_cells(
    db: Any, grid: Any, layout: Layout, wanted: Wanted, separator: Callable[[], str] | None = None
) -> dict[str, Any]:
    """The columns of a grid of text. `separator` tells what separated the cells, if they came from a text file."""
    anything = " or ".join(f"{column} not similar to '\\s*'" for column in grid.columns)
    filled = grid.filter(f"case when {grid.columns[0]} >= '!' then true else {anything} end")  # quick for most rows
    top = [[tidied(cell or "") for cell in row] for row in filled.limit(TOP).fetchall()]
    if not top:
        raise DataError("The file is empty.")
    above = max(range(len(top)), key=lambda row: wanted.matches(top[row]))
    header = top[above]
    if not wanted.matches(header):
        hint = " If these are several names, give --sep." if len(top[0]) == 1 else ""
        fullest = max(top, key=lambda row: sum(map(bool, row)))
        raise NoHeader(f"{unknown('column', wanted.response, filter(None, fullest))}{hint}")
    used = {name: grid.columns[place] for name, place in _places(header, wanted).items()}
    # Padding would hide a row that is too long, and the first column is where a row of totals has its label.
    beyond = grid.columns[max(place for place, name in enumerate(header) if name) + 1 :] if layout.pad else []
    kept = dict.fromkeys([grid.columns[0], *used.values(), *beyond])
    filled.select(", ".join(kept)).to_table("whole")
    db.execute(f"create view cells as select rowid - {above + 1} as place, * from whole where rowid > {above}")
    [(n,)] = db.sql("select count(*) from cells").fetchall()
    if not n:
        raise DataError("The file has a header, but no rows of data.")
    for column in beyond:
        for place, cell in db.sql(f"select place, {column} from cells where trim({column}) != '' limit 1").fetchall():
            raise DataError(f"In row {place}, {cell!r} stands beyond the header's last column.")
    if layout.skip_footer is None:
        _refuse_labelled_totals(db, list(kept), n)
    found = {name: Cells(db, column, name, layout, separator).read(wanted) for name, column in used.items()}
    if layout.skip_footer is None:
        _refuse_sums(found, wanted)
    return _with_the_rest(found, header, n)


def typed(relation: Any, layout: Layout, wanted: Wanted) -> dict[str, Any]:
    """The columns of a file that records its own names and types."""
    header = [tidied(name) for name in relation.columns]
    places = _places(header, wanted)
    if not places:
        raise unknown("column", wanted.response, header)
    frame = relation.select(", ".join(f"#{place + 1}" for place in places.values())).df()
    frame = frame.iloc[layout.skip : max(0, len(frame) - (layout.skip_footer or 0))].reset_index(drop=True)
    frame = frame.mask(frame.isin([*layout.na, *pd.to_numeric(layout.na, errors="coerce")])) if layout.na else frame
    return _with_the_rest({name: frame.iloc[:, place] for place, name in enumerate(places)}, header, len(frame))


def _places(header: list[str], wanted: Wanted) -> dict[str, int]:
    places: dict[str, int] = {}
    for place, name in enumerate(header):
        if name and (wanted.everything or name in wanted.names) and places.setdefault(name, place) != place:
            raise DataError(f"Columns {places[name] + 1} and {place + 1} are both named {name!r}. Rename one.")
    return places


def _with_the_rest(found: dict[str, Any], header: list[str], n: int) -> dict[str, Any]:
    """Unread columns keep their names, for a message to offer the nearest."""
    return {name: found.get(name, np.broadcast_to(np.nan, n)) for name in header if name}


def _refuse_labelled_totals(db: Any, columns: list[str], n: int) -> None:
    for place, *cells in db.sql(
        f"select place, {', '.join(columns)} from cells where place >= {n - _BOTTOM}"
    ).fetchall():
        for column, label in zip(columns, cells, strict=True):
            if not re.fullmatch(_TOTALS, label or ""):
                continue
            if db.execute(f"select count(*) from cells where {column} = ?", [label]).fetchall() == [(1,)]:
                raise DataError(f"The label {label!r} in row {place} of {n:,} looks like that of a summary. {_FOOTER}")


def _refuse_sums(found: dict[str, Any], wanted: Wanted) -> None:
    for name, values in found.items():
        if name in wanted.labels or values.dtype != np.float64 or not np.isfinite(values[-1]):
            continue
        others = values[:-1][np.isfinite(values[:-1])]
        # The sum of a few small counts, or of values of either sign, may match by chance.
        telling = np.count_nonzero(others) >= 4 and abs(values[-1]) > abs(others).max()
        if telling and (others.min() >= 0 or others.max() <= 0) and np.isclose(values[-1], others.sum(), 1e-4, 0):
            raise DataError(f"The last value of {name!r}, {values[-1]:.15g}, is the total of those above. {_FOOTER}")
