"""`fit`: from the arguments of a call to its result."""

import math
import sys
import warnings
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from symlik import loader
from symlik.contract import CurveCode, FamilyCode
from symlik.declare.domains import interval_of
from symlik.declare.predictors import Curve, Fixed
from symlik.errors import BoundaryWarning, DataError
from symlik.families import Family
from symlik.infer.fitted import Fitted
from symlik.model import checks
from symlik.model.conditioning import NotFinite
from symlik.model.options import read_options
from symlik.model.recipe import Reading, Recipe, no_rows
from symlik.model.structure import Basis, size_of
from symlik.model.sweep import Sweep
from symlik.model.table import Table, is_dask
from symlik.result import Fit
from symlik.solve.maximise import maximise

_COPIED_UP_TO = 2**21  # bytes; larger data stay the caller's, and are checked for changes when next used


class Request(NamedTuple):
    """A call's arguments, sorted."""

    family: Family
    recipe: Recipe
    table: Table | None
    arrays: dict[str, Any]
    start: dict[str, float]


def fit(family: Any, response: Any, data: Any = None, **options: Any) -> Fit:
    """Fit a family by maximum likelihood.

    `family` is a catalogue name or a family. `response` is an array, a column's name, or a formula whose right side
    goes to the first parameter. A keyword named after a parameter gives its predictor: a formula, a design, a `Curve`,
    a number or `Fixed`. The other options are known values by name, `links`, `start`, `freq_weights`, `offset`,
    `censored` or `event`, `upper` and `entry`. `data` is a pandas, Polars, Arrow or Dask frame, or a dict of arrays.

    >>> claims = {"count": [2, 3, 12, 9], "region": ["a", "a", "b", "b"], "years": [1, 1, 2, 1]}
    >>> fit("poisson", "count ~ region", claims, offset="log(years)").params.round(3).to_dict()
    {'mu[Intercept]': 0.916, 'mu[region[T.b]]': 1.03}
    """
    if "dask" in sys.modules and holds_dask(response, data, *options.values()):
        from symlik import partitioned

        result: Fit = partitioned.fit(family, response, data, options)
    else:
        request = read_request(family, response, data, options)
        result = fit_reading(request, request.recipe.read(request.table, request.arrays))
    warn_of_boundary(result)
    return result


def holds_dask(*arguments: Any) -> bool:
    """Whether any of a call's arguments lies in partitions."""
    return any(is_dask(each.values if isinstance(each, Fixed) else each) for each in arguments)


def read_request(family: Any, response: Any, data: Any, options: Mapping[str, Any]) -> Request:
    options = dict(options)
    resolved, links, start = loader.resolve(family), options.pop("links", None), options.pop("start", None)
    code = resolved.code if links is None else loader.relinked(resolved.code, links)
    table = None if data is None else Table(data)
    start = _checked_start(start) if start is not None else {}
    curves = {name: value for name, value in options.items() if isinstance(value, Curve)}
    if curves:
        start = _curve_starts(code, curves, links or {}) | start
    recipe, arrays = read_options(code, response, table, options, _curve_code)
    return Request(resolved, recipe, table, arrays, start)


def fit_reading(request: Request, reading: Reading) -> Fit:
    """Fit rows that have been read."""
    recipe, model, rows = request.recipe, reading.model, reading.rows
    if reading.n == 0:
        raise no_rows(reading.total)
    borrowed = size_of(rows) > _COPIED_UP_TO
    if not borrowed:
        rows = {key: values.copy() for key, values in rows.items()}
        reading = reading._replace(rows=rows)
    try:
        estimate = maximise(Sweep(model, Basis.plain(model.p), rows, reading.n), starts_for(request, reading))
    except NotFinite as fault:
        check_rows(recipe, reading)
        raise fault.args[0] from None
    return Fit(Fitted(recipe, reading, estimate, request.table, borrowed))


def check_rows(recipe: Recipe, reading: Reading) -> None:
    """Name the value that a pass has found to be bad."""
    checks.check_response(recipe, reading.rows, reading.kept)
    checks.check_designs(reading.rows, reading.kept)


def warn_of_boundary(result: Fit) -> None:
    if result._fitted.boundary.any():
        from symlik.report.summary import boundary_notes

        advice = "Standard errors do not apply there; confint() still does."
        warnings.warn(" ".join([*boundary_notes(result._fitted), advice]), BoundaryWarning, stacklevel=3)


def _checked_start(start: Any) -> dict[str, float]:
    if not hasattr(start, "items"):
        raise DataError(f"start maps names to numbers, as in start={{'sigma': 2}}, but it is {start!r:.60}.")
    for name, value in start.items():
        if not (isinstance(value, Real) and math.isfinite(value)):
            raise DataError(f"The start of {name} must be a finite number, but it is {value!r}.")
    return {name: float(value) for name, value in start.items()}


def starts_for(request: Request, reading: Reading) -> dict[str, float]:
    """The call's starts, on top of those from the family's own start function."""
    if request.family.guess is None:
        return request.start
    checks.check_response(request.recipe, reading.rows, reading.kept)
    guess = _checked_start(request.family.guess(np.array(reading.rows.get("typical", reading.rows["y"]))))
    pairs = zip(request.family.parameters, reading.model.predictors, strict=True)
    settled = {name for name, predictor in pairs if predictor.curve or not predictor.names}
    return {name: value for name, value in guess.items() if name not in settled} | request.start


def _curve_code(curve: Curve) -> CurveCode:
    return loader.curve_code(curve.text, {name: interval_of(coef.domain) for name, coef in curve.coefficients.items()})


def _curve_starts(code: FamilyCode, curves: Mapping[str, Curve], links: Mapping[str, Any]) -> dict[str, float]:
    starts: dict[str, float] = {}
    parameters = {parameter.name: parameter for parameter in code.parameters}
    for name, curve in curves.items():
        if name in parameters and (link := parameters[name].link) != "identity" and name not in links:
            raise DataError(
                f"Say which scale the curve for {name} is on: links={{{name!r}: 'identity'}} if it gives {name} "
                f"itself, or links={{{name!r}: {link!r}}} if it gives {link}({name})."
            )
        for coefficient in curve.coefficients.keys() & (starts.keys() | parameters.keys() - curves.keys()):
            raise DataError(
                f"{coefficient} names a coefficient of the curve for {name}, and something else too. Rename it."
            )
        starts |= _checked_start({coefficient: coef.start for coefficient, coef in curve.coefficients.items()})
    return starts
