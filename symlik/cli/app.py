"""The commands' arguments and help. The work is in `commands`, which is imported once it is needed."""

from pathlib import Path
from typing import Annotated, Any

import typer

import symlik
from symlik.cli.messages import reported
from symlik.cli.wanted import Layout, tidied
from symlik.errors import DataError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Exit codes: 0 for a result, 1 if no maximum was found, 2 for a mistake in the command or the data.",
)


def _option(panel: str, metavar: str | None, text: str, *names: str, **others: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel=panel, show_default=False, **others)


_MODEL, _CURVE, _ROWS, _FILE, _OUT = "Model", "Curves", "Weights and censoring", "How the file is written", "Output"
Many = list[str] | None
Text = str | None

Family = Annotated[str, typer.Argument(metavar="FAMILY", help="A name from `symlik families`, or `file.py:name`.")]
File = Annotated[str, typer.Argument(metavar="FILE", help="CSV, TSV, Parquet or Excel; - is standard input.")]
Json = Annotated[bool, _option(_OUT, None, "Print strict JSON, with every digit.", "--json")]

Param = Annotated[Many, _option(_MODEL, "NAME=FORMULA", "A parameter's formula (`sigma=age`), a number that fixes "
    "it (`nu=4`), or a known value's column (`n=trials`). May be repeated.", "--param", "-p")]  # fmt: skip
Fixed = Annotated[Many, _option(_MODEL, "NAME=COLUMN", "A parameter that is known for each row: `sigma=error`.")]
FreqWeights = Annotated[Text, _option(_ROWS, "COLUMN", "How many observations each row stands for.")]
Weights = Annotated[Text, typer.Option(hidden=True)]  # the library explains why there is no such thing
Censored = Annotated[Text, _option(_ROWS, "COLUMN", "True or 1 where the value is only known to exceed the response. "
    "A condition also does: `status == 'running'`.")]  # fmt: skip
Event = Annotated[Text, _option(_ROWS, "COLUMN", "The opposite coding: true or 1 where the response is exact.")]
Upper = Annotated[Text, _option(_ROWS, "COLUMN", "The value lies above the response and up to this, which may be inf.")]
Entry = Annotated[Text, _option(_ROWS, "COLUMN", "The row is seen only because it exceeds this column or number.")]

Sep = Annotated[Text, _option(_FILE, "MARK", "What separates cells, if not a comma, semicolon, tab or bar.")]
Decimal = Annotated[Text, _option(_FILE, "MARK", "The decimal mark: a point or a comma.")]
Thousands = Annotated[Text, _option(_FILE, "MARK", "What separates thousands: a comma, point, space or apostrophe.")]
Encoding = Annotated[str, _option(_FILE, "NAME", "If not UTF-8: cp1252, utf-16, shift-jis and so on.")]
Na = Annotated[Many, _option(_FILE, "TEXT", "A further mark of a missing value, such as -999. May be repeated.")]
Sheet = Annotated[Text, _option(_FILE, "NAME", "The workbook's sheet, if several have the model's columns.")]
Skip = Annotated[int, _option(_FILE, "N", "Pass over the first N lines.", min=0)]
SkipFooter = Annotated[int | None, _option(_FILE, "N", "Leave out the last N rows, such as totals.", min=0)]
Pad = Annotated[bool, _option(_FILE, None, "Take a row with too few cells to end in empty ones.", "--pad")]


def _layout(sep: Text, decimal: Text, thousands: Text, encoding: str, na: Many, *rest: Any) -> Layout:
    decimal = decimal or ("," if thousands == "." else None)
    if decimal not in (None, ".", ","):
        raise DataError(f"--decimal takes '.' or ',', but got {decimal!r}.")
    if thousands not in (None, ",", ".", " ", "'") or (thousands and thousands == decimal):
        raise DataError(
            f"--thousands takes a comma, point, space or apostrophe, and not the decimal mark: {thousands!r}."
        )
    sep = "\t" if sep in ("\\t", "tab") else sep
    if sep is not None and len(sep) != 1:
        raise DataError(f"--sep takes one character, or the word tab, but got {sep!r}.")
    return Layout(sep, decimal, thousands, encoding, tuple(each.strip() for each in na or ()), *rest)


def _version(asked: bool) -> None:
    if asked:
        typer.echo(f"symlik {symlik.__version__}")
        raise typer.Exit


@app.callback()
def _main(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Fit a distribution, a regression or a curve to a data file by maximum likelihood."""


@app.command(no_args_is_help=True)
def fit(
    family: Family,
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A column, or a formula for the first parameter.")],
    file: File,
    param: Param = None,
    fixed: Fixed = None,
    link: Annotated[Many, _option(_MODEL, "[NAME=]LINK", "identity, log, logit, probit, cloglog, inverse or sqrt; for "
        "the first parameter, unless another is named.")] = None,
    offset: Annotated[Many, _option(_MODEL, "[NAME=]TERM", "Added to a parameter's predictor: `log(years)`.")] = None,
    by: Annotated[Many, _option(_MODEL, "COLUMN", "Fit each group apart. May be repeated.")] = None,
    start: Annotated[Many, _option(_MODEL, "NAME=NUMBER", "Where the search starts. May be repeated.")] = None,
    curve: Annotated[Many, _option(_CURVE, "[NAME=]TEXT", "A nonlinear predictor. Its names are coefficients if they "
        "have a `--start`, and otherwise columns.")] = None,
    vary: Annotated[Many, _option(_CURVE, "NAME=COLUMN", "Give a coefficient one value for each group.")] = None,
    positive: Annotated[Many, _option(_CURVE, "NAME", "Keep a coefficient above zero.")] = None,
    freq_weights: FreqWeights = None, weights: Weights = None,
    censored: Censored = None, event: Event = None, upper: Upper = None, entry: Entry = None,
    json: Json = False,
    profile: Annotated[bool, _option(_OUT, None, "Add a profile interval for each estimate.", "--profile")] = False,
    interval: Annotated[Many, _option(_OUT, "TEXT", "Add that of one estimate, or of an expression: `Vm/K`.")] = None,
    level: Annotated[float | None, _option(_OUT, "P", "The level of those intervals, if not 0.95.")] = None,
    plot: Annotated[Path | None, _option(_OUT, "FILE", "Save the diagnostic figure, as .png, .pdf or .svg.")] = None,
    sep: Sep = None, decimal: Decimal = None, thousands: Thousands = None, encoding: Encoding = "utf-8", na: Na = None,
    sheet: Sheet = None, skip: Skip = 0, skip_footer: SkipFooter = None, pad: Pad = False,
) -> None:  # fmt: skip
    """Fit a family to a column, or to a formula in the columns.

    ```
    symlik fit gamma cost claims.csv
    symlik fit poisson "claims ~ age + region" cars.xlsx --offset "log(years)"
    symlik fit weibull "hours ~ load" fans.csv --censored running --json
    symlik fit normal rate enzyme.csv --curve "Vm*conc/(K+conc)" \\
        --start Vm=200 --start K=0.1
    ```
    """
    with reported():
        layout = _layout(sep, decimal, thousands, encoding, na, sheet, skip, skip_footer, pad)
        if level is not None and not 0 < level < 1:
            raise DataError(f"--level must lie between 0 and 1, such as 0.9, but it is {level:g}.")
        if plot and by:
            raise DataError("--plot draws one fit, so it does not go with --by.")
        from symlik.cli import arguments, commands, files, output

        if plot:
            output.check_figure(plot)
        call, groups = arguments.Call(model, [arguments.family_of(family)]), [tidied(name) for name in by or ()]
        call.add_parameters(param, fixed)
        call.add_links(link)
        call.add_offsets(offset)
        call.add_curves(curve, start, vary, positive)
        call.add_rows(
            freq_weights=freq_weights, weights=weights, censored=censored, event=event, upper=upper, entry=entry
        )
        call.wanted.add_labels(groups)
        data = files.read(file, layout, call.wanted)
        call.check_curves(data)
        intervals = commands.Intervals(profile or (level is not None and not interval), interval or (), level or 0.95)
        if groups:
            commands.fit_groups(call, data, groups, intervals, json)
        else:
            commands.fit(call, data, intervals, plot, json)


@app.command(no_args_is_help=True)
def compare(
    column: Annotated[str, typer.Argument(metavar="COLUMN", help="The response, or a formula.")],
    file: File,
    family: Annotated[Many, _option(_MODEL, "FAMILY", "Compare only these, each a name or `file.py:name`; or all that "
        "are `continuous`, or `discrete`. May be repeated.", "--family", "-f")] = None,
    param: Param = None,
    offset: Annotated[Text, _option(_MODEL, "TERM", "Added to the first parameter's predictor: `log(years)`.")] = None,
    freq_weights: FreqWeights = None, weights: Weights = None,
    censored: Censored = None, event: Event = None, upper: Upper = None, entry: Entry = None,
    json: Json = False,
    sep: Sep = None, decimal: Decimal = None, thousands: Thousands = None, encoding: Encoding = "utf-8", na: Na = None,
    sheet: Sheet = None, skip: Skip = 0, skip_footer: SkipFooter = None, pad: Pad = False,
) -> None:  # fmt: skip
    """Fit the families that suit a column, and rank them by AIC.

    ```
    symlik compare cost claims.csv
    symlik compare hours fans.csv --censored running -f weibull -f lognormal
    ```
    """
    with reported():
        layout = _layout(sep, decimal, thousands, encoding, na, sheet, skip, skip_footer, pad)
        from symlik import loader
        from symlik.cli import arguments, commands, files

        kind = family[0] if family in (["continuous"], ["discrete"]) else None
        chosen = [arguments.family_of(name) for name in family] if family and not kind else None
        call = arguments.Call(column, chosen or [loader.resolve(name) for name in loader.catalogue_names()])
        call.add_parameters(param, None)
        call.add_rows(offset=offset, freq_weights=freq_weights, weights=weights)
        call.add_rows(censored=censored, event=event, upper=upper, entry=entry)
        commands.compare(call, files.read(file, layout, call.wanted), chosen or kind, json)


@app.command()
def families(json: Json = False) -> None:
    """List the built-in families, with their parameters."""
    with reported():
        from symlik.cli import commands

        commands.families(json)


@app.command(no_args_is_help=True)
def derive(family: Family, latex: Annotated[bool, typer.Option("--latex", help="Print LaTeX.")] = False) -> None:
    """Print a family's score, Hessian, information and closed-form estimates."""
    with reported():
        from symlik.cli.arguments import family_of

        derivation = family_of(family).derive()
        typer.echo(derivation.latex() if latex else repr(derivation))


@app.command(no_args_is_help=True)
def generate(
    declarations: Annotated[Path, typer.Argument(metavar="FILE", help="A Python file that declares families.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the modules, one for each family.")],
    check: Annotated[bool, typer.Option("--check", help="Write nothing; exit with 1 if a module is stale.")] = False,
) -> None:
    """Write your families as modules that fit without SymPy.

    A file that symlik did not write is never overwritten.

    ```
    symlik generate declarations.py --out mypackage/fitters
    ```
    """
    with reported():
        from symlik.cli import commands

        commands.generate(declarations, out, check)
