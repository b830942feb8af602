"""Censored and truncated rows, brought to one form: a value in (y, upper] that is seen only above `entry`."""

from typing import TYPE_CHECKING

import numpy as np

from symlik.model.checks import check_bounds, check_response, described, require
from symlik.model.structure import Rows

if TYPE_CHECKING:
    from symlik.model.recipe import Recipe

BOUNDS = frozenset({"censored", "event", "upper", "entry"})


def bound_rows(recipe: "Recipe", rows: Rows, n: int, kept: np.ndarray | None) -> frozenset[str]:
    """Set "y", "upper" and "entry", with infinities for open ends. Gives the kinds of incomplete row that occur."""
    if BOUNDS.isdisjoint(rows):
        return frozenset()
    domain, y = recipe.code.response, rows["y"]
    upper, entry = rows.pop("upper", y), rows.pop("entry", np.array(-np.inf))
    if "censored" in rows or "event" in rows:
        upper = np.where(rows.pop("censored") == 1 if "censored" in rows else rows.pop("event") == 0, np.inf, upper)
    require(~np.isnan(y), recipe.label("y"), "numbers", y, kept)
    require(upper >= y, recipe.label("upper"), "values no less than the response", upper, kept)
    exact = upper == y
    # A count above -1 is any count, whereas one above 0 is not.
    bottom = domain.low - domain.discrete
    possible = ((y >= bottom) | (y == -np.inf)) & (y < domain.high) & (upper > bottom)
    require(possible | exact, recipe.label("y"), f"bounds that leave room among the {described(domain)}", y, kept)
    if domain.discrete:
        require((y == np.floor(y)) | exact, recipe.label("y"), "whole numbers", y, kept)
        upper, entry = np.where(exact, upper, np.floor(upper)), np.floor(entry)
        require((upper > y) | exact, recipe.label("upper"), "bounds that hold a whole number", upper, kept)
    if y.min(initial=np.inf) <= bottom:
        y = np.where((y <= bottom) & ~exact, -np.inf, y)
    if domain.high < np.inf:
        upper = np.where((upper >= domain.high) & ~exact, np.inf, upper)
    entry = np.where(entry <= bottom, -np.inf, entry)
    late = entry > -np.inf
    if late.any():
        y = np.where((y == -np.inf) & (entry < upper), entry, y)
        in_time = (entry < y) | ((entry == y) & ~(exact & domain.discrete))
        require(in_time, recipe.label("entry"), "values below the response", entry, kept)
    rows["y"], rows["upper"], rows["entry"] = y, np.broadcast_to(upper, n), entry
    kinds = recipe.kinds | {kind for kind, which in kinds_of(rows).items() if kind != "exact" and which.any()}
    if not kinds:
        del rows["upper"], rows["entry"]
        return kinds
    check_response(recipe, rows, kept)
    check_bounds(recipe, rows, kept)
    if kinds & {"left", "interval"} or y.min() == -np.inf:
        with np.errstate(invalid="ignore"):
            typical = np.where(upper == np.inf, y, np.where(y == -np.inf, upper, (y + upper) / 2))
        finite = np.isfinite(typical)
        rows["typical"] = np.where(finite, typical, np.median(typical[finite]) if finite.any() else 1.0)
    return kinds


def kinds_of(rows: Rows) -> dict[str, np.ndarray]:
    """Which rows are of each kind."""
    y, upper = rows["y"], rows["upper"]
    exact, right = y == upper, upper == np.inf
    left = (y == -np.inf) & ~right
    return {
        "exact": exact,
        "right": right,
        "left": left,
        "interval": ~(exact | right | left),
        "entry": rows["entry"] > -np.inf,
    }
