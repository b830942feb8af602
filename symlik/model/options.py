"""Sort the arguments of a fit into per-row inputs and a design for each parameter."""

from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from symlik.contract import CurveCode, FamilyCode
from symlik.declare.predictors import Coef, Curve, Fixed
from symlik.errors import DataError, listed, unknown
from symlik.model.designs import CurveDesign, Design, MatrixDesign
from symlik.model.recipe import Recipe
from symlik.model.table import Table

_PER_ROW = {"freq_weights": "weight", "censored": "censored", "event": "event", "upper": "upper", "entry": "entry"}
_OPTIONS = (*_PER_ROW, "offset", "links", "start")
_WEIGHTS = (
    "There is no `weights`, since it has several meanings. For rows that stand for several observations, use "
    "freq_weights. For a known error of each row, use sigma=sl.Fixed(...). For an exposure, or for an average of so "
    "many observations, use offset."
)


def read_options(
    code: FamilyCode,
    response: Any,
    table: Table | None,
    options: Mapping[str, Any],
    compiled: Callable[[Curve], CurveCode],
) -> tuple[Recipe, dict[str, Any]]:
    """The recipe, and the arrays that came with the call, not in the table. `links` and `start` are not for here."""
    parameters = [parameter.name for parameter in code.parameters]
    given = {name: _plain(value) for name, value in options.items() if value is not None}
    if isinstance(response, str) and "~" in response and (table is None or response not in table.names):
        from symlik.model.formula import split

        response, right = split(response)
        if not response:
            raise DataError("The formula needs a response to the left of ~.")
        if right is not None and parameters[0] in given:
            raise DataError(f"{parameters[0]} has two predictors: the formula's right side, and its keyword.")
        given = given if right is None else given | {parameters[0]: right}
    inputs = {"y": response}
    for name, value in given.items():
        if name in _PER_ROW:
            inputs[_PER_ROW[name]] = value
        elif name in code.known:
            inputs[f"known:{name}"] = value.values if isinstance(value, Fixed) else value
        elif name == "offset":
            for parameter, offset in value.items() if isinstance(value, Mapping) else [(parameters[0], value)]:
                if parameter not in parameters:
                    raise unknown("parameter in offset", parameter, parameters)
                inputs[f"offset:{parameter}"] = offset.values if isinstance(offset, Fixed) else offset
        elif name in ("weights", "weight", "sample_weight") and name not in parameters:
            raise DataError(_WEIGHTS)
        elif name not in parameters:
            raise unknown("option", name, [*parameters, *code.known, *_OPTIONS])
    if absent := [name for name in code.known if name not in given]:
        raise DataError(f"The {code.name} family needs {listed(absent)}: give a number, an array or a column's name.")
    if "censored" in inputs and "event" in inputs:
        raise DataError("Give either censored or event: each is the other's opposite.")
    designs: dict[str, Design] = {}
    for name in parameters:
        predictor = given.get(name)
        if isinstance(predictor, Fixed | Real):
            inputs[f"fixed:{name}"] = predictor.values if isinstance(predictor, Fixed) else predictor
        elif isinstance(predictor, str):
            designs[name] = _formula_design(name, predictor, table, inputs)
        elif isinstance(predictor, Curve):
            designs[name] = CurveDesign(name, predictor, compiled(predictor))
        elif isinstance(predictor, Coef):
            raise DataError(f"sl.Coef goes inside a curve. For a value of {name} in each group, use {name}='0 + C(g)'.")
        elif isinstance(predictor, list) and predictor and isinstance(predictor[0], str):
            raise DataError(f"Give the columns for {name} as a formula: {' + '.join(map(str, predictor[:9]))!r}.")
        elif predictor is not None:
            designs[name], inputs[f"design:{name}"] = MatrixDesign(name), predictor
    recipe = Recipe(code, inputs, designs, table)
    return recipe, {key: inputs[key] for key in recipe.arrays}


def _plain(value: Any) -> Any:
    """NumPy's single values that do not count as numbers, as Python's."""
    return value.item() if type(value) in (np.ndarray, np.bool_) and not value.ndim else value


def _formula_design(parameter: str, text: str, table: Table | None, inputs: dict[str, Any]) -> Design:
    from symlik.model.formula import split
    from symlik.model.formula_design import FormulaDesign

    if table is None and text.strip(" ~") != "1":
        raise DataError(f"{parameter} is {text!r}, which is a formula, but there is no data.")
    if table is not None and text in table.names and not text.isidentifier() and "`" not in text and text not in "01":
        text = f"`{text}`"
    left, right = split(text)
    if right is not None and left:
        raise DataError(f"The formula for {parameter} must have no left side, but it is {text!r}.")
    others: tuple[str, ...] = ()
    if table is not None and "." in text:  # a dot stands for the columns that have no other part
        texts = [value for value in inputs.values() if isinstance(value, str)]
        taken = {*texts, *(name for each in texts if each not in table.names for name in _used(each, table))}
        others = tuple(str(name) for name in table.names if name not in taken)
    return FormulaDesign(parameter, left if right is None else right, others)


def _used(expression: str, table: Table) -> list[str]:
    from symlik.model.formula import names_in, with_names_quoted

    return [name for name, called in names_in(with_names_quoted(expression, table.names)) if not called]
