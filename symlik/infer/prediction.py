"""Predictions for fitted or new rows, and their intervals."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from symlik.declare.predictors import Fixed
from symlik.distribution.bound import Distribution
from symlik.errors import DataError, listed, unknown
from symlik.infer.fitted import Fitted
from symlik.infer.quantities import middle
from symlik.infer.targets import Target, function_for, ordinary_known
from symlik.model import checks
from symlik.model.recipe import OBSERVED, Reading, Recipe
from symlik.model.sweep import Sweep
from symlik.model.table import Table, is_frame


def rows_for(fitted: Fitted, data: Any, given: Mapping[str, Any], what: Any = "observation") -> tuple[Reading, Sweep]:
    """The rows to predict: the fitted ones, or new data read by the same recipe, with the inputs that `what` needs."""
    recipe = fitted.recipe
    if isinstance(data, str | float):
        raise DataError(f"The first argument is the new data, but it is {data!r}. Did you mean what={data!r}?")
    if data is None and not given:
        return fitted.reading, fitted.likelihood.local
    wanted = {_keyword(key): key for key in (*recipe.arrays, *recipe.scalars, *recipe.texts) if key not in OBSERVED}
    designs = [name for name, key in wanted.items() if key.startswith("design:")]
    named = {name: value.values if isinstance(value, Fixed) else value for name, value in given.items()}
    if (offsets := named.pop("offset", None)) is not None:
        offsets = offsets if isinstance(offsets, Mapping) else {recipe.code.parameters[0].name: offsets}
        named |= {f"offset {name}": value for name, value in offsets.items()}
    if isinstance(data, Mapping) and designs and set(designs) <= data.keys():
        named = {name: data[name] for name in designs} | named
    elif data is not None and len(designs) == 1 and designs[0] not in named:
        named[designs[0]], data = data, data if is_frame(data) else None
    table = None if data is None else Table(data)
    for name in named.keys() - wanted.keys():
        raise unknown("input", name, wanted)
    for name, key in wanted.items():  # a known value that was fitted as an array or a number may now be a column
        if name not in named and key not in recipe.texts and table and name in table.names and key.startswith("known:"):
            named[name] = table.numbers(name)
    unnamed = [key for name, key in wanted.items() if name not in named]
    named |= {_keyword(key): value for key, value in stand_ins(recipe, unnamed, table, what).items()}
    if absent := [name for name, key in wanted.items() if key in recipe.arrays and name not in named]:
        raise DataError(
            f"This model was given {listed(absent)} as an array, so new rows need their own: pass it by keyword, as in "
            f"predict(data, {absent[0].partition(' ')[0]}=...)."
        )
    reading = recipe.read(table, {wanted[name]: value for name, value in named.items()}, observed=False)
    rows = reading.rows | {"y": np.array(0.0)}
    return reading, Sweep(reading.model, fitted.basis, rows, reading.n)


def _at_hand(recipe: Recipe, key: str, table: Table | None) -> bool:
    """Whether an input that was not passed again is a number, or can be read from the new data."""
    if key not in recipe.texts:
        return key in recipe.scalars
    used = recipe.expressions[key].columns(table or Table({})) if key in recipe.expressions else [recipe.texts[key]]
    return table is not None and all(name in table.names for name in used)


def stand_ins(recipe: Recipe, keys: Iterable[str], table: Table | None, what: Any) -> dict[str, float]:
    """Ordinary values for the inputs that new rows lack and a prediction does not depend on, such as a row's error."""
    code, lacking = recipe.code, [key for key in keys if key not in OBSERVED and not _at_hand(recipe, key, table)]
    if not lacking or (needed := Target(code, what).parameter) is None:
        return {}
    values = {}
    if what == code.parameters[needed].name:
        values = {f"known:{name}": value for name, value in zip(code.known, ordinary_known(code), strict=True)}
    for parameter in (*code.parameters[:needed], *code.parameters[needed + 1 :]):
        values |= {f"fixed:{parameter.name}": middle(parameter.domain), f"offset:{parameter.name}": 0.0}
    return {key: values[key] for key in lacking if key in values}


def _keyword(key: str) -> str:
    kind, _, name = key.partition(":")
    return f"offset {name}" if kind == "offset" else name


def predictors_of(fitted: Fitted, sweep: Sweep, kept: np.ndarray | None = None) -> list[np.ndarray]:
    """The predictors at the estimate, which must all stand for possible parameters."""
    eta = sweep.predictors(fitted.estimate.theta)
    if not all(math.isfinite(values.sum()) for values in eta):  # far cheaper than looking through the designs
        checks.check_designs(sweep.rows, kept)
    for values, parameter, predictor in zip(eta, fitted.model.code.parameters, fitted.model.predictors, strict=True):
        reach = parameter.predictors
        if values.ndim and (predictor.curve or reach.low > -math.inf or reach.high < math.inf):
            demand = f"values that its {parameter.link} link maps into {parameter.domain}"
            checks.require(
                (values >= reach.low) & (values <= reach.high),
                f"the predictor of {parameter.name}",
                demand,
                values,
                kept,
            )
    return eta


def distribution(fitted: Fitted, reading: Reading, sweep: Sweep) -> Distribution:
    """With a row for each row given, missing ones too."""
    eta = predictors_of(fitted, sweep, reading.kept)
    if reading.kept is not None:
        return Distribution(
            fitted.model.code, [reading.spread(v) for v in sweep.known], [reading.spread(v) for v in eta]
        )
    first = np.broadcast_to(eta[0], reading.n) if not any(each.ndim for each in (*eta, *sweep.known)) else eta[0]
    return Distribution(fitted.model.code, [values.copy() for values in sweep.known], [first, *eta[1:]])


def predict(fitted: Fitted, reading: Reading, sweep: Sweep, what: Any) -> np.ndarray:
    code, function = fitted.model.code, function_for(fitted.model.code, what)
    if isinstance(what, str) and any(parameter.name == what for parameter in code.parameters):
        predictor = fitted.model.predictors[[parameter.name for parameter in code.parameters].index(what)]
        if predictor.constant and not predictor.offset:
            return reading.spread(fitted.values[fitted.places[what]])  # exactly the limit, if it is at one
    values = function(sweep.known, predictors_of(fitted, sweep, reading.kept))
    return values if reading.kept is None and values.shape == (reading.n,) else reading.spread(values)


def interval(
    fitted: Fitted, reading: Reading, sweep: Sweep, what: Any, method: str, critical: tuple[float, float]
) -> np.ndarray:
    """The prediction and its interval's ends, as three rows."""
    from symlik.infer import bands, expansion

    target, table = Target(fitted.model.code, what), np.empty((3, reading.total))
    table[0] = predict(fitted, reading, sweep, "mean" if target.noise else what)
    alike = sweep.n > 1 and not any(sweep.plan.varies) and not any(values.ndim for values in sweep.known)
    rows = sweep.subset(np.zeros(1, dtype=np.intp)) if alike else sweep
    if not rows.n:
        ends = np.empty((2, 0))
    elif method == "wald":
        ends = bands.wald(fitted, rows, target, critical[0])
    else:
        first, kind = bands.distinct_rows(fitted, rows, target)
        distinct = rows if len(first) == rows.n else rows.subset(first)
        psi = expansion.profile_ends(fitted, distinct, target, critical[1])[:, kind]
        ends = target.report(rows.known, psi)
        ends = np.where(ends[1] < ends[0], ends[::-1], ends)
    table[1:] = ends if reading.kept is None else reading.spread(ends)
    if target.parameter is not None:  # the mean is a parameter only where there is one
        table[1:, np.isnan(table[0])] = np.nan
    return table
