"""Predictions for fitted or new rows, and their intervals."""

import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from symlik.declare.predictors import Fixed
from symlik.distribution import functions
from symlik.distribution.bound import Distribution
from symlik.errors import DataError, listed, unknown
from symlik.infer.fitted import Fitted
from symlik.model import checks
from symlik.model.recipe import OBSERVED, Reading
from symlik.model.structure import Model
from symlik.model.sweep import Sweep
from symlik.model.table import Table, is_frame

Function = Callable[[list[Any], Any], np.ndarray]  # of the known values and the predictors


def rows_for(fitted: Fitted, data: Any, given: Mapping[str, Any]) -> tuple[Reading, Sweep]:
    """The rows to predict: the fitted ones, or new data read by the same recipe."""
    recipe = fitted.recipe
    if data is None and not given:
        return fitted.reading, fitted.likelihood.local
    wanted = {_keyword(key): key for key in (*recipe.arrays, *recipe.scalars, *recipe.texts) if key not in OBSERVED}
    designs = [name for name, key in wanted.items() if key.startswith("design:")]
    named = (
        {f"offset {name}": value for name, value in given["offset"].items()}
        if isinstance(given.get("offset"), Mapping)
        else {}
    )
    for name, value in given.items():
        if name != "offset" or not named:
            named[f"offset {recipe.code.parameters[0].name}" if name == "offset" else name] = (
                value.values if isinstance(value, Fixed) else value
            )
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
    if absent := [name for name, key in wanted.items() if key in recipe.arrays and name not in named]:
        raise DataError(
            f"This model was given {listed(absent)} as an array, so new rows need their own: pass it by keyword, as in "
            f"predict(data, {absent[0].partition(' ')[0]}=...)."
        )
    reading = recipe.read(table, {wanted[name]: value for name, value in named.items()}, observed=False)
    checks.check_designs(reading.rows, reading.kept)
    rows = reading.rows | {"y": np.array(0.0)}
    return reading, Sweep(reading.model, fitted.basis, rows, reading.n)


def _keyword(key: str) -> str:
    kind, _, name = key.partition(":")
    return f"offset {name}" if kind == "offset" else name


def predictors_of(fitted: Fitted, sweep: Sweep, kept: np.ndarray | None = None) -> list[np.ndarray]:
    """The predictors at the estimate, which must all stand for possible parameters."""
    eta = sweep.predictors(fitted.estimate.theta)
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


def function_for(model: Model, what: Any) -> Function:
    code, names = model.code, [parameter.name for parameter in model.code.parameters]
    if isinstance(what, Real) and not isinstance(what, bool):
        if not 0 <= float(what) <= 1:
            raise DataError(f"A quantile's probability must lie between 0 and 1, but it is {what!r}.")
        return lambda known, eta: functions.quantile(code, np.array(float(what)), known, eta)
    if what in names:
        return lambda known, eta: code.inverse_link(*[eta[names.index(what)]] * len(names))[names.index(what)]
    if what in ("mean", "variance"):
        return lambda known, eta: getattr(functions, what)(code, known, eta)
    raise unknown("prediction", what, ["mean", "variance", *names])


def predict(fitted: Fitted, reading: Reading, sweep: Sweep, what: Any) -> np.ndarray:
    names = [parameter.name for parameter in fitted.model.code.parameters]
    values = function_for(fitted.model, what)(sweep.known, predictors_of(fitted, sweep, reading.kept))
    if what in names and (predictor := fitted.model.predictors[names.index(what)]).constant and not predictor.offset:
        values = fitted.values[fitted.model.names.index(what)]  # exactly the limit, if it is at one
    return reading.spread(values)
