"""Choosing among models: a ranking of families, and the likelihood-ratio test."""

import math
import warnings
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from symlik import loader
from symlik.contract import FamilyCode
from symlik.errors import BoundaryWarning, DataError, FitError, listed, unknown
from symlik.families import Family
from symlik.fitting import fit, holds_dask, read_request
from symlik.infer.hypotheses import Test
from symlik.infer.nesting import likelihood_ratio
from symlik.model import checks
from symlik.model.structure import Rows
from symlik.model.table import is_frame
from symlik.progress import tracked
from symlik.result import Fit

if TYPE_CHECKING:
    from symlik.report.tables import Comparison

_KINDS = ("continuous", "discrete")
_OF_THE_ROWS = ("freq_weights", "censored", "event", "upper", "entry")


def lr_test(smaller: Fit, larger: Fit) -> Test:
    """The likelihood-ratio test of a model within a larger one that was fitted to the same rows.

    Where the smaller lies on the larger's boundary, the p-value is from a mixture of chi-squares.

    >>> import symlik as sl
    >>> y = [0, 1, 0, 7, 2, 0, 9, 1]
    >>> test = sl.lr_test(sl.fit("poisson", y), sl.fit("negative_binomial", y))
    >>> test.df, round(test.pvalue, 4), test.reference
    (1, 0.0001, '0.5 chi-square(0) + 0.5 chi-square(1)')
    """
    for given in (smaller, larger):
        if not isinstance(given, Fit):
            raise DataError(f"lr_test compares two results of sl.fit, not {type(given).__name__}.")
    return likelihood_ratio(smaller._fitted, larger._fitted)


def compare(y: Any, families: Any = None, *, data: Any = None, **options: Any) -> "Comparison":
    """Fit the families that suit a response, and rank them by AIC. `.fits` maps each row's name to its fit.

    `y`, `data` and the options are those of `fit`. `families` is a list of names and families, or "continuous" or
    "discrete" for the catalogue's families of that kind. A family that fails comes last, with its reason in `status`.

    >>> table = compare([0, 1, 0, 7, 2, 0, 9, 1], ["poisson", "negative_binomial"])
    >>> table["delta_aic"].round(1).to_dict()
    {'negative_binomial': 0.0, 'poisson': 12.6}
    >>> table.fits["poisson"].params.round(3).to_dict()
    {'mu': 2.5}
    """
    options = {name: value for name, value in options.items() if value is not None}
    if is_frame(families):
        raise DataError("The second argument of compare lists families. Pass the frame as data=.")
    if families is None or (isinstance(families, str) and families in _KINDS):
        chosen = _suitable(y, data, options, families)
    else:
        chosen = _named(families)
    known = {name for family in chosen.values() for name in family.code.known}
    outcomes: dict[str, Fit | Exception] = {}
    for name, family in tracked(chosen.items(), "Fitting families", len(chosen)):
        own = {key: value for key, value in options.items() if key not in known or key in family.code.known}
        try:
            with warnings.catch_warnings(action="ignore", category=BoundaryWarning):  # the table says it
                outcomes[name] = fit(family, y, data, **own)
        except (DataError, FitError) as error:
            outcomes[name] = error
    if all(isinstance(outcome, DataError) for outcome in outcomes.values()):
        raise next(iter(outcomes.values()))  # type: ignore[misc]
    if len({each.nobs for each in outcomes.values() if isinstance(each, Fit)}) > 1:
        raise DataError(
            f"Missing values in {listed(sorted(known))} leave the families different rows. Drop those rows."
        )
    return _ranking(outcomes)


def _named(families: Any) -> dict[str, Family]:
    several = isinstance(families, Iterable) and not isinstance(families, str)
    chosen: dict[str, Family] = {}
    for family in map(loader.resolve, families if several else [families]):
        if chosen.setdefault(family.name, family).code is not family.code:
            raise DataError(f"Two different families are both named {family.name}. Rename one.")
    if not chosen:
        raise DataError("Name at least one family, or leave families out.")
    measures = {_measure(family.code): name for name, family in chosen.items()}
    if len(measures) > 1:
        (one, first), (other, second), *_ = measures.items()
        raise DataError(f"{first} gives {one} and {second} gives {other}, so their likelihoods do not compare.")
    return chosen


def _measure(code: FamilyCode) -> str:
    if code.response.discrete:
        return "probability masses"
    return "densities" + (f" with a mass at {listed(f'{at:g}' for at in code.masses)}" if code.masses else "")


def _suitable(y: Any, data: Any, options: Mapping[str, Any], kind: str | None) -> dict[str, Family]:
    """The catalogue's families that take these options and whose support holds the responses."""
    catalogue = [loader.resolve(name) for name in loader.catalogue_names()]
    keywords = {name for family in catalogue for name in (*family.parameters, *family.code.known)}
    for name in options.keys() - keywords - {*_OF_THE_ROWS, "offset", "links", "start", "weights"}:
        raise unknown("option", name, [*_OF_THE_ROWS, "offset", "links", "start", *sorted(keywords)])
    needed = options.keys() & keywords
    able = [f for f in catalogue if set(f.code.known) <= needed <= {*f.parameters, *f.code.known}]
    rows = _responses(catalogue, y, data, options)
    able = [family for family in able if _holds(family.code, rows)]
    kinds = {_KINDS[family.code.response.discrete] for family in able}
    kind = kind or (kinds.pop() if len(kinds) == 1 else _KINDS[_are_counts(rows, options)])
    chosen = {family.name: family for family in able if _KINDS[family.code.response.discrete] == kind}
    if not chosen:
        taking = f" and takes {listed(sorted(needed))}" if needed else ""
        raise DataError(f"No {kind} family of the catalogue suits these responses{taking}.")
    return chosen


def _responses(catalogue: list[Family], y: Any, data: Any, options: Mapping[str, Any]) -> Rows:
    """The rows as a family on the whole line reads them, or failing that one of two outcomes, which reads text."""
    by_support = {(f.code.response.low, f.code.response.high, f.code.response.discrete): f for f in catalogue}
    shared, errors = {name: options[name] for name in _OF_THE_ROWS if name in options}, []
    for support in ((-math.inf, math.inf, False), (0, 1, True)):
        try:
            if holds_dask(y, data, *shared.values()):  # the sample that a fit keeps will do
                return fit(by_support[support], y, data, **shared)._fitted.likelihood.local.rows
            request = read_request(by_support[support], y, data, shared)
            reading = request.recipe.read(request.table, request.arrays)
        except DataError as error:
            errors.append(error)
            continue
        if not reading.n:
            raise DataError("There are no rows to fit.")
        values = reading.rows["y"]
        good = np.isfinite(values) | (reading.rows.get("upper", values) > values)
        checks.require(good, request.recipe.label("y"), "finite numbers", values, reading.kept)
        return reading.rows
    raise errors[0]


def _holds(code: FamilyCode, rows: Rows) -> bool:
    domain, y = code.response, rows["y"]
    upper: Any = rows.get("upper", y)
    exact = upper == y
    bounds = np.concatenate([y[~exact], upper[~exact]])
    if any(parameter.period for parameter in code.parameters) and y.min() >= 0:
        return False  # small positive numbers lie between -pi and pi without being angles
    room = (y[~exact] < domain.high).all() and (upper[~exact] > domain.low - domain.discrete).all()
    whole = not domain.discrete or (bounds == np.floor(bounds)).all()
    return bool(room and whole and checks.inside(domain, y[exact]).all())


def _are_counts(rows: Rows, options: Mapping[str, Any]) -> bool:
    """Whole numbers are counts, unless they look like rounded measurements: lifetimes in days, lengths in miles."""
    y: Any = rows.get("typical", rows["y"])
    mean = np.average(y, weights=rows.get("weight"))
    wide = np.average((y - mean) ** 2, weights=rows.get("weight")) > 10 * mean
    return "offset" in options or not (wide and (y.min() >= 10 or "upper" in rows))


def _ranking(outcomes: Mapping[str, Fit | Exception]) -> "Comparison":
    from symlik.report.tables import Comparison

    fits = {name: each for name, each in outcomes.items() if isinstance(each, Fit)}
    rows = {
        name: (each._fitted.count, each.loglik, each.aic, each.bic) if isinstance(each, Fit) else (math.nan,) * 4
        for name, each in outcomes.items()
    }
    names = sorted(rows, key=lambda name: rows[name][2] if name in fits else math.inf)
    count, loglik, aic, bic = np.array([rows[name] for name in names], dtype=float).T
    delta_aic, delta_bic = aic - np.fmin.reduce(aic), bic - np.fmin.reduce(bic)
    support = np.exp(-delta_aic / 2)
    columns = {
        "parameters": count, "loglik": loglik, "aic": aic, "bic": bic, "delta_aic": delta_aic, "delta_bic": delta_bic,
        "weight": support / (np.nansum(support) or 1), "status": [_status(outcomes[name]) for name in names],
    }  # fmt: skip
    table = Comparison(columns, names)
    table["parameters"], table.index.name = table["parameters"].astype("Int64"), "family"
    table.fits = {name: fits[name] for name in names if name in fits}
    return table


def _status(outcome: Fit | Exception) -> str:
    if isinstance(outcome, Exception):
        return f"failed: {outcome}"
    limits = listed(f"{name} = {outcome.params[name]:g}" for name in outcome.boundary)
    return f"boundary: {limits}" if limits else "converged"
