"""What formulaic's transforms (centres, knots) would learn from rows that are weighted, or held in several parts.

Each learner works out the few sums or order statistics that its transform needs, and fills the transform's state just
as the transform itself would on all the rows, repeated by their weights.
"""

from collections.abc import Callable
from functools import partial
from inspect import signature
from typing import Any

import numpy as np
from formulaic.transforms import TRANSFORMS

from symlik.errors import DataError

# Applies function(x, weights) to each part.
Over = Callable[[Callable[[np.ndarray, np.ndarray], Any]], list[Any]]

_MOST_DISTINCT = 1_000_000  # values that are brought together from several parts
_SIGN = np.int64(0x7FFFFFFFFFFFFFFF)


def arguments(name: str, *args: Any, **keywords: Any) -> tuple[Any, dict[str, Any]]:
    """A call's data, and its other arguments by name."""
    bound = signature(TRANSFORMS[name]).bind(*args, **keywords)
    bound.apply_defaults()
    (_, data), *others = bound.arguments.items()
    return data, {key: value for key, value in others if key != "_state"}


def learned(name: str, options: dict[str, Any], over: Over) -> dict[str, Any]:
    """The state of the transform `name`."""
    state: dict[str, Any] = {}
    _LEARNERS[name](partial(TRANSFORMS[name], _state=state), state, options, over)
    return state


def _summed(over: Over, function: Callable[[np.ndarray, np.ndarray], Any]) -> np.ndarray:
    return np.sum(over(function), axis=0)


def _scale(transform: Any, state: dict[str, Any], options: dict[str, Any], over: Over) -> None:
    centre, spread = options.get("center", True), options.get("scale", options.get("rescale", False))
    ddof = options.get("ddof", 1)
    rows, weight, total = _summed(over, lambda x, w: [len(x), w.sum(), (w * x).sum()])
    centre = total / weight if centre is True else None if centre is False else centre
    if spread is True:
        squares = _summed(over, lambda x, w: (w * (x - (centre or 0)) ** 2).sum())
        spread = np.sqrt(squares / weight / (1 - ddof / max(weight, rows)))
    state.update(ddof=ddof, center=centre, scale=None if spread is False else spread)


def _poly(transform: Any, state: dict[str, Any], options: dict[str, Any], over: Over) -> None:
    alpha: dict[int, float] = {}
    norms: dict[int, float] = {}

    def next_sums(x: np.ndarray, w: np.ndarray) -> list[float]:
        before, latest = np.zeros_like(x), np.ones_like(x)
        for k in alpha:
            before, latest = latest, (x - alpha[k]) * latest - (norms[k] / norms[k - 1] if k else 0) * before
        return [(w * latest**2).sum(), (w * x * latest**2).sum()]

    for k in range(0 if options["raw"] else options["degree"] + 1):
        norms[k], moment = _summed(over, next_sums)
        alpha[k] = moment / norms[k]
    state.update(alpha=alpha, norms2=norms)


def _with_bounds(options: dict[str, Any], over: Over) -> dict[str, Any]:
    ends = np.array(over(lambda x, w: [x.min(), x.max()]))
    found = {"lower_bound": float(ends.min()), "upper_bound": float(ends.max())}
    return options | {key: end for key, end in found.items() if options[key] is None}


def _within(options: dict[str, Any], over: Over) -> Over:
    """The values that a spline places its knots among."""
    low, high = options["lower_bound"], options["upper_bound"]
    return lambda function: over(lambda x, w: function(x[(keep := (x >= low) & (x <= high))], w[keep]))


def _b_spline(transform: Any, state: dict[str, Any], options: dict[str, Any], over: Over) -> None:
    options = _with_bounds(options, over)
    inner = (options["df"] or 0) - options["degree"] - bool(options["include_intercept"])
    if inner > 0 and options["knots"] is None:
        among = over if options["extrapolation"] == "extend" else _within(options, over)
        options |= {"df": None, "knots": quantiles(among, np.linspace(0, 1, inner + 2)[1:-1]).tolist()}
    transform(np.array([options["lower_bound"]]), **options)


def _cubic_spline(transform: Any, state: dict[str, Any], options: dict[str, Any], over: Over) -> None:
    options = _with_bounds(options, over)
    values = np.array([options["lower_bound"]])
    if options["knots"] is None:
        within = _within(options, over)
        counts = within(lambda x, w: len(np.unique(x)))
        if len(counts) > 1 and sum(counts) > _MOST_DISTINCT:
            raise DataError(
                f"A cubic spline puts its knots among the distinct values, and the partitions hold more than "
                f"{_MOST_DISTINCT:,} of them. Give knots=[...], or use bs()."
            )
        values = np.unique(np.concatenate(within(lambda x, w: np.unique(x))))
    transform(values, **options)
    if isinstance(options["constraints"], str):  # "center": the columns' means over all the rows
        free = partial(transform.func, extrapolation=options["extrapolation"], _state=state | {"constraints": None})
        sums = _summed(over, lambda x, w: [w.sum(), *((w * column).sum() for column in free(x).values())])
        state["constraints"] = sums[None, 1:] / sums[0]


def _ordered(bits: np.ndarray) -> np.ndarray:
    """Map the bits of doubles to integers in the doubles' order; it is its own inverse."""
    return bits ^ ((bits >> 63) & _SIGN)


def quantiles(over: Over, shares: np.ndarray) -> np.ndarray:
    """NumPy's quantiles of the repeated values, exactly: each pass finds 16 more bits of the order statistics."""
    rows, weight = _summed(over, lambda x, w: [len(x), w.sum()])
    unit = min(1.0, weight / rows)  # weights that average less than 1 count as shares
    places = (weight / unit - 1) * shares
    ranks = np.concatenate([np.floor(places), np.floor(places) + 1]) * unit
    prefixes = np.zeros(len(ranks), dtype=np.int64)
    for shift in (48, 32, 16, 0):
        keys, weights = np.concatenate(over(partial(_histogram, prefixes=prefixes, shift=shift)), axis=1)
        order = np.argsort(keys, kind="stable")
        keys, weights, found = keys[order], weights[order].view(np.float64), prefixes.copy()
        for j, prefix in enumerate(prefixes):
            own = slice(None) if shift == 48 else keys >> 16 == prefix
            distinct, first = np.unique(keys[own], return_index=True)
            below = np.cumsum(np.append(0.0, weights[own]))[first]
            place = np.searchsorted(below, ranks[j], side="right") - 1
            found[j], ranks[j] = distinct[place], ranks[j] - below[place]
        prefixes = found
    low, high = _ordered(prefixes).view(np.float64).reshape(2, -1)
    return low + (high - low) * (places % 1)


def _histogram(x: np.ndarray, w: np.ndarray, prefixes: np.ndarray, shift: int) -> np.ndarray:
    """The leading bits that occur after any of the prefixes, above the bits of their total weights."""
    keys = _ordered(np.ascontiguousarray(x).view(np.int64)) >> shift
    wanted = slice(None) if shift == 48 else np.isin(keys >> 16, prefixes)
    distinct, places = np.unique(keys[wanted], return_inverse=True)
    return np.array([distinct, np.bincount(places, w[wanted]).astype(np.float64).view(np.int64)])


_LEARNERS = {
    **dict.fromkeys(("center", "scale", "standardize"), _scale),
    **dict.fromkeys(("cr", "cs", "cc"), _cubic_spline),
    "poly": _poly,
    "bs": _b_spline,
}
STATEFUL = frozenset(_LEARNERS)
