"""Data files. DuckDB reads delimited text and Parquet, and calamine reads workbooks.

Text and sheets arrive as a grid of cells, with no header or types, so that what follows is the same for both.
"""

import csv
import glob
import io
import itertools
import mmap
import os
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd

from symlik.cli import columns
from symlik.cli.wanted import Layout, Wanted
from symlik.errors import DataError, listed, unknown

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_PARQUET = (".parquet", ".pq")
_CHUNK = 2**20  # characters
_SPACES_ONLY = re.compile(r"\n +(?=\n)")


def read(file: str, layout: Layout, wanted: Wanted) -> dict[str, Any]:
    """The file's columns by name; "-" is standard input. Columns that the model does not name are left empty."""
    suffix = Path(file).suffix.lower()
    if file != "-" and not Path(file).exists():
        raise DataError(f"There is no file {file}.")
    settings: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config=settings | {"temp_directory": folder}) as db:
        db.execute("set enable_progress_bar = false")
        try:
            if suffix in _PARQUET:
                return columns.typed(db.read_parquet(_literal(Path(file)), hive_partitioning=False), layout, wanted)
            if suffix in _WORKBOOKS:
                return columns.from_cells(db, db.from_df(_sheet(file, layout, wanted)), layout, wanted)
            return _delimited(db, _plain_copy(file, Path(folder) / "data.txt", layout), layout, wanted)
        except duckdb.Error as error:
            raise DataError(f"Cannot read {file}: {str(error).splitlines()[0]}") from None


def _literal(path: Path) -> str:
    """DuckDB takes a name for a pattern, and would read other files than the one named."""
    return glob.escape(str(path.absolute()))


def _plain_copy(file: str, copy: Path, layout: Layout) -> Path:
    """The text in UTF-8 with one kind of line end. DuckDB reads its input twice, so a pipe needs this anyway."""
    try:
        with (
            io.TextIOWrapper(sys.stdin.buffer if file == "-" else open(file, "rb"), layout.encoding) as source,
            copy.open("w", encoding="utf-8", newline="") as target,
        ):
            for _ in itertools.islice(source, layout.skip):
                target.write("\n")  # so that messages count lines as the file does
            while chunk := source.read(_CHUNK):
                target.write(_SPACES_ONLY.sub("\n", chunk.removeprefix("\ufeff") + source.readline()))
    except LookupError:
        raise DataError(f"Unknown encoding {layout.encoding!r}. Try cp1252, utf-16 or latin-1.") from None
    except UnicodeError:
        raise DataError(
            f"{'Standard input' if file == '-' else file} is not text in the {layout.encoding} encoding. Name the "
            "right one: --encoding cp1252 for a CSV from Windows in the West, or --encoding utf-16 for Excel's Unicode "
            "text. A workbook or a Parquet file is known by its suffix, and a compressed file must be unpacked."
        ) from None
    if layout.skip_footer and copy.stat().st_size:
        with copy.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as text:
            end, left = len(text), layout.skip_footer
            while end and left:
                start = text.rfind(b"\n", 0, end - 1) + 1
                end, left = start, left - bool(text[start:end].strip(b' \n\t,;|"'))
        os.truncate(copy, end)
    return copy


def _delimited(db: Any, path: Path, layout: Layout, wanted: Wanted) -> dict[str, Any]:
    # Left to itself, the sniffer drops a row that opens with #N/A as a comment, and joins rows between apostrophes.
    options: dict[str, Any] = {"header": False, "all_varchar": True, "comment": "", "quotechar": '"'}
    if layout.sep:
        options["sep"] = layout.sep
    elif layout.decimal == ",":  # the sniffer would take decimal commas for separators, and the header for a title
        options["sep"] = _header_of(path, layout, wanted, ";\t|,")[1] or ";"
    # While an empty cell counts as null, a row that ends in one may have a cell too many.
    options |= {"null_padding": True, "parallel": False} if layout.pad else {"na_values": ["\x01"]}
    try:
        grid = db.read_csv(_literal(path), hive_partitioning=False, **options)
        return columns.from_cells(db, grid, layout, wanted, lambda: _header_of(path, layout, wanted)[1])
    except columns.NoHeader:
        _explain(path, layout, wanted)
        raise
    except duckdb.InvalidInputException as error:
        _explain(path, layout, wanted)
        cause = str(error).splitlines()[0].replace(f' "{path}"', "").removeprefix("Invalid Input Error: ").rstrip(".")
        raise DataError(f"The file does not read as one table ({cause}). --sep, --skip or --pad may help.") from None


def _header_of(path: Path, layout: Layout, wanted: Wanted, marks: str = ",;\t|") -> tuple[int, str]:
    """How many lines stand above the one that names the most columns, and what separates its names."""
    with path.open(encoding="utf-8") as stream:
        lines = list(itertools.islice(stream, layout.skip + columns.TOP))
    found = [
        (wanted.matches(line.replace('"', "").split(sep)), -above, line.count(sep), sep)
        for above, line in enumerate(lines)
        for sep in ([layout.sep] if layout.sep else marks)
    ]
    matches, above, _, sep = max(found, key=lambda each: each[:3], default=(0, 0, 0, ""))
    return -above, sep if matches else ""


def _explain(path: Path, layout: Layout, wanted: Wanted) -> None:
    """Name the line at fault. Of rows that differ in length, DuckDB says only that it found no dialect."""
    above, sep = _header_of(path, layout, wanted)
    if len(sep) != 1:
        return
    with path.open(encoding="utf-8", newline="") as stream:
        rows = csv.reader(itertools.islice(stream, above, None), delimiter=sep, strict=True, skipinitialspace=True)
        line = above + 1
        try:
            width = len(next(rows))
            line = above + rows.line_num + 1
            for row in rows:
                shown = f"Line {line:,} ({sep.join(row)[:60]!r}) has {len(row)} cell{'s' * (len(row) != 1)}"
                if any(row[width:]):
                    raise DataError(
                        f"{shown}, but the header has {width}. Put a cell that holds {sep!r} in double quotes; or if "
                        "the commas are decimal ones, add --decimal ','."
                    )
                if row and len(row) != width and not layout.pad:
                    raise DataError(
                        f"{shown}, but the header has {width}. If rows leave out or add empty cells at their end, add "
                        "--pad. To leave out N lines below the table, add --skip-footer N."
                    )
                line = above + rows.line_num + 1
        except csv.Error:
            raise DataError(f'Line {line:,} has a stray quote. Inside a quoted cell, a quote is written "".') from None
    if sep != "," and not layout.sep and layout.decimal != ",":
        raise DataError(
            f"The header's names are separated by {sep!r}, but the rows also hold commas. If those are decimal commas, "
            f"add --decimal ','; if not, add --sep {sep!r}."
        )
    if above > layout.skip:
        raise DataError(f"The header seems to be on line {above + 1}. Add --skip {above} to pass over the rest.")


def _sheet(file: str, layout: Layout, wanted: Wanted) -> pd.DataFrame:
    """The cells of the sheet that has the model's columns, as text."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with open(file, "rb") as stream:
            book = CalamineWorkbook.from_filelike(stream)
        if layout.sheet is not None and layout.sheet not in book.sheet_names:
            raise unknown("sheet", layout.sheet, book.sheet_names)
        names = book.sheet_names if layout.sheet is None else [layout.sheet]
        sheets = {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False)[layout.skip :] for name in names}
    except CalamineError as error:
        raise DataError(f"Cannot read {file} as a workbook: {error}.") from None
    matches = {
        name: max((wanted.matches(map(str, row)) for row in rows[: columns.TOP]), default=0)
        for name, rows in sheets.items()
    }
    best = [name for name in sheets if matches[name] == max(matches.values())]
    if len(best) > 1 and matches[best[0]]:
        raise DataError(f"The sheets {listed(map(repr, best))} all have the model's columns. Choose with --sheet NAME.")
    rows = [row for row in sheets[best[0]] if any(cell != "" for cell in row)]
    rows = rows[: max(0, len(rows) - (layout.skip_footer or 0))] or [[""]]
    cells = [[_written(cell, layout.decimal or ".") for cell in row] for row in rows]
    return pd.DataFrame(cells, dtype=object).add_prefix("column")


def _written(cell: Any, decimal: str) -> str:
    """A number keeps every digit, and takes the decimal mark of the cells that were typed as text."""
    return repr(cell).removesuffix(".0").replace(".", decimal) if isinstance(cell, float) else str(cell)
