"""Checks of the values in the rows, with messages that give the input, the first bad row and its value."""

from typing import TYPE_CHECKING, Any

import numpy as np

from symlik.declare.domains import Interval
from symlik.errors import DataError, listed
from symlik.model.designs import is_sparse
from symlik.model.structure import Rows

if TYPE_CHECKING:
    from symlik.model.recipe import Recipe

_OPTIONS = {"y": "the response", "weight": "freq_weights"}


def option_of(key: str) -> str:
    """What the caller knows an array of the rows as."""
    kind, _, name = key.partition(":")
    if kind == "values":
        return f"column {name.partition(':')[2]!r}"
    return f"the {kind} of {name}" if kind in ("offset", "design") else name or _OPTIONS.get(key, key)


def require(good: Any, label: str, demand: str, values: Any, kept: np.ndarray | None) -> None:
    """Raise unless every row is good."""
    if good.all():
        return
    if not np.ndim(good):
        raise DataError(f"Expected {demand} for {label}, but got {float(values):.15g}.")
    place = np.unravel_index(np.argmin(good), good.shape)
    row = place[0] if kept is None else kept[place[0]]
    where, count = f"row {row}" + "".join(f", column {j}," for j in place[1:]), good.size - np.count_nonzero(good)
    value = np.broadcast_to(values, good.shape)[place]
    bad = np.flatnonzero(~good.reshape(len(good), -1).all(axis=1))
    raise DataError(
        f"Expected {demand} for {label}, but {where} has {value:.15g}"
        + (f" ({count:,} values are wrong)." if count > 1 else "."),
        rows=bad if kept is None else kept[bad],
    )


def inside(domain: Interval, values: np.ndarray, closed: bool = False) -> np.ndarray:
    if domain.closed or closed:
        good = (values >= domain.low) & (values <= domain.high) & np.isfinite(values)
        return good & (values == np.floor(values)) if domain.discrete else good
    return (values > domain.low) & (values < domain.high)


def described(domain: Interval) -> str:
    return (
        str(domain).removeprefix("the ")
        if domain.discrete
        else "finite numbers"
        if domain == Interval()
        else f"numbers in {domain}"
    )


def check_inputs(recipe: "Recipe", rows: Rows, kept: np.ndarray | None) -> None:
    """Check all but the response and the designs, which the first passes over them check for nothing."""
    parameters = {parameter.name: parameter for parameter in recipe.code.parameters}
    for key, values in rows.items():
        kind, _, name = key.partition(":")
        if kind == "known":
            good, demand = inside(recipe.code.known[name], values), described(recipe.code.known[name])
        elif kind == "fixed":
            # A shape may be fixed at its limit, as alpha = 0 is the Poisson; a scale of 0 leaves no density.
            domain = parameters[name].domain
            good, demand = inside(domain, values, closed=not parameters[name].power), described(domain)
        elif kind == "weight":
            good, demand = (values >= 0) & (values < np.inf), "finite numbers that are not negative"
        elif kind in ("censored", "event"):
            good, demand = (values == 0) | (values == 1), "true or false (1 or 0)"
        elif kind in ("upper", "entry"):
            good, demand = ~np.isnan(values), "numbers (an infinity for an open end)"
        elif kind == "offset":
            good, demand = np.isfinite(values), "finite numbers"
        elif kind == "design" and is_sparse(values) and not np.isfinite(values.data).all():
            values = values @ np.ones(values.shape[1])  # such a value spoils its row's sum
            good, demand = np.isfinite(values), "finite numbers"
        else:
            continue
        require(good, recipe.label(key), demand, values, kept)


def check_two_outcomes(label: str, levels: list[Any]) -> None:
    if len(levels) != 2:
        raise DataError(
            f"Expected two levels for {label}, which is text, but it has {len(levels)}: {listed(map(repr, levels))}."
        )


def check_response(recipe: "Recipe", rows: Rows, kept: np.ndarray | None) -> None:
    """Find the first exact response that the family cannot have."""
    code, y = recipe.code, rows["y"]
    incomplete = rows["upper"] != y if "upper" in rows else np.False_
    demand = f"{described(code.response)} (the {code.name} family's support)"
    require(inside(code.response, y) | incomplete, recipe.label("y"), demand, y, kept)
    known = {name: rows[f"known:{name}"] for name in code.known}
    possible = np.isfinite(code.constant(y, *known.values())[0]) | incomplete
    context = "".join(
        f" with {name} = {np.broadcast_to(values, y.shape)[possible.argmin()]:g}" for name, values in known.items()
    )
    require(possible, recipe.label("y"), f"values that the {code.name} family can take{context}", y, kept)


def check_bounds(recipe: "Recipe", rows: Rows, kept: np.ndarray | None) -> None:
    """Find the first count that is said to exceed the most that its known values allow."""
    code, y = recipe.code, rows["y"]
    if "upper" in rows and code.response.discrete and code.known:
        least = np.maximum(y + 1, code.response.low)
        possible = np.isfinite(code.constant(least, *(rows[f"known:{name}"] for name in code.known))[0])
        demand = f"lower bounds that a {code.name} count can exceed"
        require(possible | (rows["upper"] == y), recipe.label("y"), demand, y, kept)


def check_designs(rows: Rows, kept: np.ndarray | None) -> None:
    """Find the first NaN or infinity in a design."""
    for key, values in rows.items():
        if key.startswith(("values:", "design:")) and not is_sparse(values):
            require(np.isfinite(values), option_of(key), "finite numbers", values, kept)
