"""Files as people save them give the clean file's result, or a message with the option that then gives it."""

import json
import shlex
import unicodedata

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import symlik as sl
from symlik.cli.app import app

MODEL = "cost ~ age + region"
RNG = np.random.default_rng(1)
FRAME = pd.DataFrame(
    {
        "cost": RNG.gamma(3, 500, 40).round(2),
        "age": RNG.integers(18, 80, 40),
        "region": ["north", "south", "São Paulo", "north"] * 10,
        "note": "seen",
    }
)
CLEAN = FRAME.to_csv(index=False, lineterminator="\n")
HEADER, *LINES = CLEAN.splitlines()


def text(frame=FRAME, **options):
    return frame.to_csv(index=False, lineterminator="\n", **options)


def lines(*parts):
    return "\n".join(parts) + "\n"


def changed(column, row, value):
    frame = FRAME.astype(object)
    frame.loc[row, column] = value
    return frame


def grouped(marks, **options):
    return text(FRAME.assign(cost=[f"{x:,.2f}".translate(str.maketrans(",.", marks)) for x in FRAME.cost]), **options)


@pytest.fixture
def run(tmp_path):
    def invoke(content, options="", model=MODEL, name="data.csv"):
        path = tmp_path / name
        if content is not None:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        arguments = ["fit", "gamma", model, str(path), "--json", *shlex.split(options)]
        return CliRunner().invoke(app, arguments, catch_exceptions=False)

    return invoke


def assert_gives(result, frame=FRAME, model=MODEL):
    assert result.exit_code == 0, result.stderr
    found, expected = json.loads(result.stdout), sl.fit("gamma", model, frame)
    assert found["params"] == pytest.approx(expected.params.to_dict(), rel=1e-9)
    assert (found["nobs"], found["dropped"]) == (expected.nobs, expected.dropped)


def assert_refuses(result, *words):
    assert (result.exit_code, result.stdout) == (2, "")
    for word in words:
        assert word in result.stderr


SAME = {
    "clean": CLEAN,
    "semicolons": text(sep=";"),
    "tabs": text(sep="\t"),
    "bars": text(sep="|"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 7),
    "no last line end": CLEAN.strip(),
    "blank rows": lines("", HEADER, "", *LINES[:5], "", "   ", ",,,", *LINES[5:], ",,,", ""),
    "title": lines("Claims, by region", "", HEADER, *LINES),
    "title saved by a spreadsheet": lines("Claims,,,", ",,,", HEADER, *LINES),
    "title above semicolons": "Claims\n\n" + text(sep=";"),
    "comments above": lines("# exported today", "# by hand", HEADER, *LINES),
    "separator line": "sep=;\n" + text(sep=";"),
    "group names above": lines("Money,People,,", HEADER, *LINES),
    "all quoted": text(quoting=1),
    "spaces after commas": CLEAN.replace(",", ", "),
    "spaces around a level": text(changed("region", 0, " north ")),
    "no-break space": text(changed("region", 2, "São\xa0Paulo")),
    "separate accents": text(changed("region", 2, unicodedata.normalize("NFD", "São Paulo"))),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "exponents": text(float_format="%.8e"),
    "line break in a note": text(changed("note", 3, 'one,\n"two"')),
    "apostrophes in notes": text(FRAME.assign(note=["'tis", "so", "boys'", "x"] * 10)),
    "unused duplicate": text(pd.concat([FRAME, FRAME.note], axis=1)),
    "unnamed index": FRAME.to_csv(),
}


@pytest.mark.parametrize("form", SAME)
def test_forms_that_give_the_clean_result(run, form):
    assert_gives(run(SAME[form]))


TOTAL = f"{FRAME.cost.sum():.2f}"
SETTLED = {
    "decimal commas": (text(sep=";", decimal=","), "decimal commas", "--decimal ','"),
    "quoted decimal commas": (text(decimal=","), "decimal commas", "--decimal ','"),
    "thousands commas": (grouped(",."), "'1,635.87'", "--thousands ','"),
    "thousands points": (grouped(".,", sep=";"), "'1.635,87'", "--thousands '.' --decimal ','"),
    "thousands spaces": (grouped("\u202f,", sep=";"), "spaces", "--thousands ' ' --decimal ','"),
    "thousands apostrophes": (grouped("'."), "apostrophes", '--thousands "\'"'),
    "Windows encoding": (CLEAN.encode("cp1252"), "not text in the utf-8", "--encoding cp1252"),
    "UTF-16": (text(sep="\t").encode("utf-16"), "not text in the utf-8", "--encoding utf-16"),
    "trailing separators below the header": (lines(HEADER, *(line + "," for line in LINES)), "Line 2", "--pad"),
    "short rows": (CLEAN.replace(",seen", "", 3), "Line 2", "--pad"),
}


@pytest.mark.parametrize("form", SETTLED)
def test_forms_that_an_option_settles(run, form):
    content, cause, option = SETTLED[form]
    assert_refuses(run(content), cause, option)
    assert_gives(run(content, option))


@pytest.mark.parametrize(
    ("footer", "cause"),
    [
        (f"{TOTAL},45,Total,", "'Total' in data row 41"),
        (f"{TOTAL},45,north,alles", "is the total of those above"),
        ("1500,45,Mean,\n,,,\n", "'Mean'"),
        ("Source: our books", "Line 42"),
    ],
)
def test_rows_below_the_table(run, footer, cause):
    assert_refuses(run(CLEAN + footer), cause, "--skip-footer N")
    assert_gives(run(CLEAN + footer, "--skip-footer 1"))


def test_a_last_row_can_be_declared_data(run):
    frame = changed("cost", 39, round(FRAME.cost[:39].sum(), 2)).infer_objects()
    assert_refuses(run(text(frame)), "--skip-footer 0")
    assert_gives(run(text(frame), "--skip-footer 0"), frame)


@pytest.mark.parametrize("mark", ["", " ", "NA", "n/a", "N/A", "#N/A", "NaN", "null", "None"])
def test_missing_numbers_are_counted(run, mark):
    assert_gives(run(text(changed("cost", 4, mark))), changed("cost", 4, np.nan))


@pytest.mark.parametrize(("cell", "mark"), [("?", "?"), ("-999.0", "-999"), ("#DIV/0!", "#DIV/0!")])
def test_other_marks_of_a_missing_number(run, cell, mark):
    assert_refuses(run(text(changed("cost", 4, cell))), "data row 5")
    assert_gives(run(text(changed("cost", 4, cell)), f"--na={mark}"), changed("cost", 4, np.nan))


def test_a_level_called_na_is_asked_about(run):
    content = text(FRAME.replace("south", "NA"))
    assert_refuses(run(content), "--na NA", "--na ''")
    assert_gives(run(content, "--na ''"), FRAME.replace("south", "NA"))
    assert_gives(run(content, "--na NA"), FRAME.replace("south", None))
    assert_gives(run(text(FRAME.replace("south", "None"))), FRAME.replace("south", "None"))


REFUSED = {
    "a word among numbers": (text(changed("age", 7, "forty")), "'forty' in data row 8"),
    "a letter for a digit": (text(changed("age", 7, "4O")), "'4O' in data row 8"),
    "a bound for a number": (text(changed("cost", 7, "<50")), "'<50' in data row 8"),
    "units": (text(FRAME.assign(age=FRAME.age.astype(str) + " yr")), "C(age)"),
    "dates": (text(FRAME.assign(age=pd.date_range("2020-01-01", periods=40))), "C(age)"),
    "a row of units": (lines(HEADER, "EUR,years,,", *LINES), "'EUR' in data row 1"),
    "a repeated header": (CLEAN + CLEAN, "'cost' in data row 41"),
    "levels in two cases": (text(changed("region", 0, "North")), "differ only in case"),
    "a long row": (lines(HEADER, *LINES[:9], "1,234.5,40,north,seen", *LINES[9:]), "Line 11"),
    "a long row that ends in an empty cell": (lines(HEADER, *LINES[:9], "1,234,40,north,", *LINES[9:]), "Line 11"),
    "a long last row": (lines(HEADER, *LINES, "1,234.5,40,north,seen"), "Line 42"),
    "row names without a header": (lines(HEADER, *(f"{i},{line}" for i, line in enumerate(LINES))), "Line 2"),
    "an open quote": (lines(HEADER, *LINES[:9], '1,2,"north,seen', *LINES[9:]), "Line 11"),
    "duplicate names": (CLEAN.replace("note", "age"), "Columns 2 and 4 are both named 'age'"),
    "names in another case": (lines(HEADER.upper(), *LINES), "Did you mean 'COST'?"),
    "no header": (lines(*LINES), "Unknown column 'cost'"),
    "an empty column": (text(FRAME.assign(age="")), "'age' has no values"),
    "an empty file": ("", "empty"),
    "only blank lines": ("\n\n", "empty"),
    "only a header": (lines(HEADER), "no rows"),
    "not text": (bytes(range(256)), "not text"),
}


@pytest.mark.parametrize("form", REFUSED)
def test_forms_that_are_refused_with_their_cause(run, form):
    assert_refuses(run(REFUSED[form][0]), REFUSED[form][1])


def test_padding_does_not_hide_a_long_row(run):
    assert_refuses(run(REFUSED["a long row"][0], "--pad"))


@pytest.mark.parametrize(
    ("last", "cause"), [("5,4O,north,seen", "'4O' in data row 40,001"), ("5,40,north", "Line 40,002")]
)
def test_a_fault_beyond_the_sniffed_sample(run, last, cause):
    assert_refuses(run(lines(HEADER, *LINES * 1000, last)), cause)


def test_rows_keep_their_order_in_a_long_file(run):
    frame = pd.concat([FRAME] * 4000, ignore_index=True)
    frame["cost"] = RNG.gamma(3, 500, len(frame)).round(2)
    assert_gives(run("Claims,,,\n" + text(frame)), frame)


@pytest.mark.parametrize("counts", [[1234, 2345, 5120, 1007], [1234, 987, 5120, 640]])
def test_points_that_may_separate_thousands(run, counts):
    content = lines("cost;note", *(f"{count:,};a".replace(",", ".") for count in counts))
    assert_refuses(run(content, model="cost"), "may separate thousands")
    assert_gives(run(content, "--thousands .", "cost"), {"cost": counts}, "cost")
    small = [count / 1000 if count > 999 else count for count in counts]
    assert_gives(run(content, "--decimal .", "cost"), {"cost": small}, "cost")


def test_a_declared_convention_is_kept_to(run):
    assert_refuses(run(lines("cost;note", "1,5;a", "2.5;a", "3;a"), "--decimal ,", "cost"), "'2.5'")
    assert_refuses(run(lines("cost;note", "1,500;a", "2,5;a", "3;a"), "--thousands ,", "cost"), "'2,5'")


def test_one_column_with_decimal_commas(run):
    content = text(FRAME[["cost"]], sep=";", decimal=",")
    assert_refuses(run(content, model="cost"), "--decimal ','")
    assert_gives(run(content, "--decimal ,", "cost"), model="cost")


@pytest.mark.parametrize("sep", [";", "\t"])
def test_as_many_decimal_commas_as_separators(run, sep):
    frame = FRAME[["cost"]].assign(age=FRAME.age + 0.5)
    content = "Claims\n" + text(frame, sep=sep, decimal=",")
    assert_refuses(run(content, model="cost ~ age"), "--decimal ','")
    assert_gives(run(content, "--decimal ,", "cost ~ age"), frame, "cost ~ age")


@pytest.mark.parametrize("codes", [["007", "07", "7", "10"], ["1.1", "1.10"], [str(2**60), str(2**60 + 1)]])
def test_codes_stay_apart_as_levels(run, codes):
    frame = FRAME.assign(plant=codes * (40 // len(codes)))
    assert_gives(run(text(frame), model="cost ~ C(plant)"), frame, "cost ~ C(plant)")


def test_leading_zeros_are_not_taken_for_numbers_unasked(run):
    frame = FRAME.assign(plant=["01", "02", "10", "02"] * 10)
    assert_refuses(run(text(frame), model="cost ~ plant"), "C(plant)", "I(plant)")
    assert_gives(run(text(frame), model="cost ~ I(plant)"), frame.astype({"plant": int}), "cost ~ I(plant)")


def test_whole_numbers_as_levels_are_in_numeric_order(run):
    frame = FRAME.assign(dose=[5, 10, 100, 5] * 10)
    assert_gives(run(text(frame), model="cost ~ C(dose)"), frame, "cost ~ C(dose)")


@pytest.mark.parametrize("model", ["coût total ~ `âge (ans)` + région", "coût total ~ .", "coût total"])
def test_names_with_spaces_and_accents(run, model):
    frame = FRAME.iloc[:, :3].set_axis(["coût total", "âge (ans)", "région"], axis=1)
    assert_gives(run(unicodedata.normalize("NFD", text(frame)), model=model), frame, model)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_a_name_is_not_a_pattern(run, tmp_path, suffix):
    folder = tmp_path / "age=3"
    folder.mkdir()
    for name, frame in (("d[1]*.", FRAME), ("d1x.", FRAME[:9])):
        save = {"csv": frame.to_csv, "parquet": frame.to_parquet, "xlsx": frame.to_excel}[suffix]
        save(folder / f"plain.{suffix}")
        (folder / f"plain.{suffix}").rename(folder / f"{name}{suffix}")
    assert_gives(run(None, name=f"age=3/d[1]*.{suffix}"))


def test_standard_input():
    arguments = ["fit", "gamma", MODEL, "-", "--json", "--encoding", "cp1252"]
    assert_gives(CliRunner().invoke(app, arguments, input=text(sep=";").encode("cp1252")))


def test_parquet_keeps_its_types_and_gaps(run, tmp_path):
    frame = FRAME.replace("south", "NA").astype({"age": "Int32"})
    frame.loc[3, "age"] = None
    frame.to_parquet(tmp_path / "d.parquet")
    assert_gives(run(None, name="d.parquet"), frame)


def test_workbooks(run, tmp_path):
    with pd.ExcelWriter(tmp_path / "book.XLSX", engine="openpyxl") as book:
        pd.DataFrame({"notes": ["see the next sheet"]}).to_excel(book, sheet_name="notes")
        changed("cost", 0, str(FRAME.cost[0])).to_excel(book, sheet_name="2020", startrow=3, startcol=2, index=False)
        book.sheets["2020"]["A1"] = "Claims"
    assert_gives(run(None, name="book.XLSX"))
    assert_gives(run(None, "--decimal ,", "age", "book.XLSX"), model="age")
    with pd.ExcelWriter(tmp_path / "two.xlsx") as book:
        FRAME[:9].to_excel(book, sheet_name="2020")
        pd.concat([FRAME, pd.DataFrame({"cost": [FRAME.cost.sum()]})]).to_excel(book, sheet_name="2021", index=False)
    assert_refuses(run(None, name="two.xlsx"), "--sheet")
    assert_refuses(run(None, "--sheet 2012", name="two.xlsx"), "Unknown sheet")
    assert_refuses(run(None, "--sheet 2021", name="two.xlsx"), "--skip-footer")
    assert_gives(run(None, "--sheet 2021 --skip-footer 1", name="two.xlsx"))


@pytest.mark.parametrize("name", ["bad.xlsx", "bad.parquet"])
@pytest.mark.parametrize("content", ["", CLEAN], ids=["empty", "text"])
def test_a_file_that_is_not_what_its_suffix_says(run, name, content):
    assert_refuses(run(content, name=name), "Cannot read", name)
