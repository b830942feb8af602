"""What each command does once its arguments are read."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import replace
from json import dumps, loads
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import typer

import symlik as sl
from symlik import loader
from symlik.cli import output
from symlik.cli.arguments import Call, declared_in
from symlik.cli.messages import NO_FIT, complain, reworded
from symlik.cli.output import Rounded
from symlik.errors import DataError
from symlik.families import Family

_CAUSES_SHOWN = 5


class Intervals(NamedTuple):
    """The profile intervals that were asked for."""

    estimates: bool
    expressions: Sequence[str]
    level: float

    @property
    def heading(self) -> str:
        return f"{100 * self.level:g}% profile interval"

    def of(self, fit: Any) -> dict[str, dict[str, float]]:
        names = [*(fit.params.index if self.estimates else ()), *self.expressions]
        return fit.confint(list(dict.fromkeys(names)), self.level).to_dict("index") if names else {}


def fit(call: Call, data: Any, intervals: Intervals, plot: Path | None, json: bool) -> None:
    result = sl.fit(call.families[0], call.model, data, **call.options)
    ends = intervals.of(result)
    if plot:
        output.save_figure(result, plot)
    if json:
        typer.echo(output.as_json(output.record(result) | ({"intervals": ends} if ends else {})))
        return
    typer.echo(output.summary(result))
    if ends:
        rows = [(name, each["lower"], each["upper"]) for name, each in ends.items()]
        typer.echo("\n" + output.table([intervals.heading, "lower", "upper"], rows))


def fit_groups(call: Call, data: Any, by: list[str], intervals: Intervals, json: bool) -> None:
    import pandas as pd

    fits = sl.fit_many(call.families[0], call.model, data, by=by if len(by) > 1 else by[0], **call.options)
    errors = fits.errors.to_dict()
    groups: list[dict[str, Any]] = []
    figures = fits.status, fits.nobs, fits.loglik, fits.params.to_dict("records"), fits.se.to_dict("records")
    for key, *values in zip(fits, *figures, strict=True):
        groups.append({"group": dict(zip(by, key if len(by) > 1 else [key], strict=True))})
        groups[-1] |= dict(zip(("status", "nobs", "loglik", "params", "se"), values, strict=True))
        if key in errors:
            groups[-1] |= {"error": reworded(errors[key], rows="the group's")}
        elif intervals.estimates or intervals.expressions:
            groups[-1]["intervals"] = intervals.of(fits[key])
    ungrouped = int(np.logical_or.reduce([np.asarray(pd.isna(data[name])) for name in by]).sum())
    if json:
        typer.echo(output.as_json({"family": call.families[0].name, "ungrouped": ungrouped, "groups": groups}))
    else:
        typer.echo(output.groups_table(by, groups, intervals.heading))
    if ungrouped:
        complain("Warning", f"{ungrouped:,} row{'s' * (ungrouped != 1)} had no {' or no '.join(by)}, so no group.")
    for key, error in list(errors.items())[:_CAUSES_SHOWN]:
        complain("Error", f"In {key!r}: {error}", rows="the group's")
    if errors:
        complain("Error", f"{len(errors):,} of {len(groups):,} groups could not be fitted.")
        raise typer.Exit(NO_FIT)


def compare(call: Call, data: Any, families: list[Family] | str | None, json: bool) -> None:
    ranking = sl.compare(call.model, families, data=data, **call.options)
    rows: list[dict[str, Any]] = [
        {"family": name, **row, "status": reworded(row["status"])}
        | {
            part: getattr(ranking.fits[name], part).to_dict() if name in ranking.fits else {}
            for part in ("params", "se")
        }
        for name, row in ranking.to_dict("index").items()
    ]
    if json:
        typer.echo(output.as_json(rows))
    else:
        figures = ["loglik", "aic", "delta_aic", "bic", "weight"]
        lines = [
            [row["family"], row["parameters"], *(Rounded(row[name]) for name in figures), row["status"]] for row in rows
        ]
        typer.echo(output.table(["family", "parameters", *figures, "status"], lines))
    if not ranking.fits:
        complain("Error", "No family could be fitted.")
        raise typer.Exit(NO_FIT)
    best = next(iter(ranking.fits.values()))
    if best.dropped and not json:
        typer.echo(f"\n{best.dropped:,} row{'s' * (best.dropped != 1)} dropped for missing values")


def families(json: bool) -> None:
    codes = [loader.resolve(name).code for name in loader.catalogue_names()]
    rows = [
        {
            "family": code.name,
            "support": str(code.response),
            "parameters": {each.name: {"domain": str(each.domain), "link": each.link} for each in code.parameters},
            "known": list(code.known),
            "description": code.description,
        }
        for code in codes
    ]
    lines = [
        [code.name, ", ".join([*(each.name for each in code.parameters), *(f"{name} (known)" for name in code.known)]),
         str(code.response).removeprefix("the "), code.description.partition("\n")[0]]
        for code in codes
    ]  # fmt: skip
    typer.echo(output.as_json(rows) if json else output.table(["family", "parameters", "support", "meaning"], lines))


def generate(declarations: Path, folder: Path, check: bool) -> None:
    from symlik.emit import files

    if folder.exists() and not folder.is_dir():
        raise DataError(f"--out needs a folder, but {folder} is a file.")
    public = {name: family for name, family in declared_in(declarations).items() if not name.startswith("_")}
    if not public:
        raise DataError(f"The families in {declarations} all have names that start with _, which keeps them private.")
    # A module takes its variable's name: two truncations of one family would otherwise be one file.
    codes = [
        replace(family.code, name=name, declaration=dumps(loads(family.code.declaration) | {"name": name}))
        for name, family in public.items()
    ]
    # Relative paths keep the modules the same on every machine.
    source, target = (Path(os.path.relpath(path)).as_posix() for path in (declarations, folder))
    command = shlex.join(["symlik", "generate", source, "--out", target])
    wanted = files.family_files(codes, folder, source, command)
    if check:
        difference = files.difference(wanted)
        typer.echo(f"{difference}\nStale. To mend it: {command}" if difference else "Up to date.")
        raise typer.Exit(bool(difference))
    written = files.write(wanted)
    for path in wanted:
        typer.echo(f"Wrote {path}" if path in written else f"{path} is up to date")
    for name, family in public.items():
        if family.guess is not None:
            complain(
                "Warning", f"The module of {name} leaves out its start function. Starts given as numbers are kept."
            )
