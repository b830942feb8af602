"""A fit's summary, as text and as HTML: the verdict first, then estimates rounded to their uncertainty."""

import math
from html import escape

import numpy as np

from symlik.errors import listed
from symlik.infer.fitted import Fitted
from symlik.infer.intervals import wald_intervals
from symlik.model.incomplete import kinds_of
from symlik.model.sweep import Sweep

_KINDS = {
    "exact": "exact", "right": "right-censored", "left": "left-censored", "interval": "interval-censored",
    "entry": "with late entry",
}  # fmt: skip
_SHOWN = 60  # coefficients


def rounded(value: float, se: float) -> str:
    """A value to the second digit of its standard error."""
    if not (math.isfinite(value) and 0 < se < math.inf):
        return f"{value:.6g}".replace("nan", "")
    last = math.floor(math.log10(float(f"{se:.1e}"))) - 1
    lead = math.floor(math.log10(max(abs(value), se)))
    if -6 <= lead < 9:
        return f"{round(value, -last) + 0.0:.{max(0, -last)}f}"
    return f"{value / 10.0**lead:.{min(lead - last, 16)}f}e{lead:+03d}"


def boundary_notes(fitted: Fitted) -> list[str]:
    """A sentence on the estimates that are limits, and one on those held by a parameter's domain."""
    names, order = np.array(fitted.model.names, dtype=object), fitted.model.order
    limits, pinned = fitted.estimate.limits[order] != 0, fitted.estimate.pinned[order]
    notes, pinned = [], pinned & ~limits
    if limits.any():
        ends = listed(f"{name} = {value:g}" for name, value in zip(names[limits], fitted.values[limits], strict=True))
        notes.append(f"The likelihood is greatest on the boundary, in the limit {ends}.")
    if pinned.any():
        notes.append(f"The maximum is on the boundary: {listed(names[pinned])} put some rows at the end of a domain.")
    return notes


def _counts(part: Sweep) -> np.ndarray:
    weights = np.broadcast_to(part.rows.get("weight", 1.0), part.n)
    return np.array([weights[np.broadcast_to(rows, part.n)].sum() for rows in kinds_of(part.rows).values()])


def _number(count: float) -> str:
    return f"{count:,.0f}" if count == round(count) else f"{count:,.2f}"


class Summary:
    """Prints as text, and shows as a table in a notebook. `table` holds the unrounded figures."""

    def __init__(self, fitted: Fitted, aic: float, bic: float) -> None:
        import pandas as pd
        from scipy.special import ndtr, stdtr

        model, df, iterations = fitted.model, fitted.residual_df, fitted.estimate.iterations
        inflation = math.sqrt(fitted.nobs / df) if df < math.inf else 1.0
        se, ends = fitted.se * inflation, wald_intervals(fitted, None, fitted.critical(0.95, True)[0])
        # Zero is a hypothesis worth testing for a coefficient, but not for a constant such as sigma.
        tested = np.array(
            [not predictor.constant for predictor in model.predictors for _ in predictor.names], dtype=bool
        )
        statistic = np.where(tested & (fitted.values == fitted.linked), fitted.values / se, np.nan)
        self._letter = "t" if df < math.inf else "z"
        pvalue = 2 * (stdtr(df, -abs(statistic)) if df < math.inf else ndtr(-abs(statistic)))
        columns = {
            "estimate": fitted.values,
            "se": se,
            "lower": ends[:, 0],
            "upper": ends[:, 1],
            self._letter: statistic,
            "p": pvalue,
        }
        self.table = pd.DataFrame(columns, model.names)

        verdict = (
            "AT A BOUNDARY"
            if fitted.boundary.any()
            else f"converged in {iterations} iteration{'s' * (iterations != 1)}"
        )
        self._title = f"{model.code.name} fit of {fitted.recipe.response}: {verdict}"
        self._warnings = boundary_notes(fitted)
        if fitted.aliased.any():
            self._warnings.append(
                f"ALIASED, since earlier columns determine them: {listed(self.table.index[fitted.aliased])}."
            )
        self._facts = [
            _observations(fitted),
            f"log-likelihood {fitted.estimate.loglik:z.2f}, AIC {aic:.2f}, BIC {bic:.2f}",
        ]
        self._notes = _readings(fitted)
        calibrated = f"t on {df:,.10g} degrees of freedom, with se scaled by sqrt(n/(n - p))"
        self._notes.append(f"95% Wald intervals, from {calibrated if df < math.inf else 'z'}.")
        self._notes.append("confint() gives profile intervals.")
        self._flags = np.where(fitted.aliased, "aliased", np.where(fitted.boundary, "boundary", ""))

    def _cells(self) -> list[list[str]]:
        tested = self.table["p"].notna().any()
        cells = [["", "estimate", "se", "lower", "upper", *([self._letter, "p"] if tested else [])]]
        shown = range(len(self.table))
        for row in shown if len(shown) <= _SHOWN else [*shown[: _SHOWN - 10], -1, *shown[-9:]]:
            if row < 0:
                cells.append([f"... {len(shown) - _SHOWN + 1:,} more in .table", *[""] * (len(cells[0]) - 1)])
                continue
            estimate, se, lower, upper, statistic, pvalue = self.table.iloc[row]
            figures = [
                rounded(estimate, se),
                self._flags[row] or rounded(se, se),
                rounded(lower, se),
                rounded(upper, se),
            ]
            test = (
                ["", ""]
                if math.isnan(pvalue)
                else [f"{statistic:.2f}", "<0.0001" if pvalue < 1e-4 else f"{pvalue:.2g}"]
            )
            cells.append([self.table.index[row], *figures, *test[: 2 * tested]])
        return cells

    def __str__(self) -> str:
        cells = self._cells()
        first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
        lines = ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]).rstrip() for row in cells]
        return "\n".join([self._title, *self._warnings, *self._facts, "", *lines, "", *self._notes])

    __repr__ = __str__

    def __contains__(self, text: str) -> bool:
        return text in str(self)

    def _repr_html_(self) -> str:
        header, *rows = ([escape(cell) for cell in row] for row in self._cells())
        body = "".join(
            f'<tr><th style="text-align:left">{name}</th><td>{"</td><td>".join(rest)}</td></tr>' for name, *rest in rows
        )
        alerts = "".join(f'<br><strong style="color:#c0392b">{escape(line)}</strong>' for line in self._warnings)
        return (
            f"<div><p><strong>{escape(self._title)}</strong>{alerts}<br>{'<br>'.join(map(escape, self._facts))}</p>"
            f'<table style="text-align:right"><thead><tr><th>{"</th><th>".join(header)}</th></tr></thead>'
            f"<tbody>{body}</tbody></table><p><small>{'<br>'.join(map(escape, self._notes))}</small></p></div>"
        )


def _observations(fitted: Fitted) -> str:
    text = f"{_number(fitted.nobs)} observation{'s' * (fitted.nobs != 1)}"
    if fitted.nobs != fitted.estimate.likelihood.count:
        text += f" in {fitted.estimate.likelihood.count:,} rows"
    if fitted.model.kinds:
        counts = np.sum(fitted.estimate.likelihood.each(_counts), axis=0)
        text += ": " + ", ".join(f"{_number(n)} {kind}" for n, kind in zip(counts, _KINDS.values(), strict=True) if n)
    dropped = fitted.reading.dropped
    return text + (f"; {dropped:,} row{'s' * (dropped != 1)} dropped for missing values" if dropped else "")


def _readings(fitted: Fitted) -> list[str]:
    """What a reader must know to interpret the coefficients."""
    recipe, notes = fitted.recipe, []
    if recipe.outcomes and recipe.outcomes.levels:
        notes.append(
            f"{recipe.response} is 1 for {recipe.outcomes.levels[1]!r} and 0 for {recipe.outcomes.levels[0]!r}."
        )
    for parameter, predictor in zip(fitted.model.code.parameters, fitted.model.predictors, strict=True):
        name, linked = (
            parameter.name,
            parameter.name if parameter.link == "identity" else f"{parameter.link}({parameter.name})",
        )
        if predictor.curve:
            notes.append(f"{linked} = {predictor.curve.text}")
        elif predictor.linear and parameter.link != "identity":
            notes.append(f"The coefficients of {name} are on the scale of {linked}.")
        for kind, verb in (("fixed", "is fixed at"), ("offset", "has the offset")):
            key = f"{kind}:{name}"
            if key in (*recipe.scalars, *recipe.texts, *recipe.arrays):
                shown = (
                    f"{recipe.scalars[key]:g}" if key in recipe.scalars else recipe.texts.get(key, "given as an array")
                )
                notes.append(f"{name if kind == 'fixed' else linked} {verb} {shown}.")
    return notes
