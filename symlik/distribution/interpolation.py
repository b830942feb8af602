"""Many rows that differ in one predictor, as in a regression: integrate at a few of its values, and interpolate.

That is quicker than a table for each row, most of all for quantiles.
It gives NaN for the rows where it is not accurate.
"""

import math
from collections.abc import Callable, Iterable

import numpy as np

from symlik.contract import FamilyCode
from symlik.declare.domains import Interval

Arrays = list[np.ndarray]

_FEWEST = 1000  # rows
_WIDEST = 1.0  # the range of the predictor that one polynomial is tried on
_TOLERANCE = 1e-10  # for its last two coefficients; on the scale of a logarithm, that is a relative error
_ANGLES = np.pi * (np.arange(13) + 0.5) / 13  # of Chebyshev's nodes


def suits(code: FamilyCode, inputs: Arrays) -> bool:
    """Whether these known values and predictors, and last an argument, are such rows of a smooth density."""
    varying = [j for j, values in enumerate(inputs[:-1]) if values.size > 1]
    smooth = not (code.response.discrete or code.support or code.breaks)
    return smooth and len(varying) == 1 and varying[0] >= len(code.known) and np.broadcast(*inputs).size >= _FEWEST


def interpolate(exact: Callable[[Arrays], np.ndarray], inputs: Arrays, domain: Interval) -> np.ndarray:
    """What `exact(inputs)` gives, with its leading axis of length 1. Its values lie in `domain`."""
    shape, j = np.broadcast(*inputs).shape, next(j for j, values in enumerate(inputs) if values.size > 1)
    eta, argument = (np.broadcast_to(values, shape).ravel() for values in (inputs[j], inputs[-1]))
    fixed, out = [values.reshape(-1)[0, ...] for values in inputs[:-1]], np.full(eta.size, np.nan)
    waiting = [(np.flatnonzero(np.isfinite(eta)), 2)]
    while waiting:
        rows, tries = waiting.pop()
        if len(rows) < _FEWEST:
            continue
        here, given = eta[rows], argument[rows]
        middle, half = (here.max() + here.min()) / 2, (here.max() - here.min()) / 2
        if not half > 1e-9 * abs(middle):  # so nearly equal that they will mostly share their tables anyway
            continue
        left = np.ones(len(rows), dtype=bool)
        if 2 * half <= _WIDEST:
            nodes = (np.asarray(middle + half * math.cos(angle)) for angle in _ANGLES)
            found = (exact([*fixed[:j], node, *fixed[j + 1 :], given])[0] for node in nodes)
            with np.errstate(all="ignore"):
                out[rows] = values = _through(found, (here - middle) / half, domain)
            left, tries = np.isnan(values), tries - 1
        waiting += [(rows[left & side], tries) for side in (here <= middle, here > middle) if tries]
    return out.reshape(1, *shape)


def _through(found: Iterable[np.ndarray], x: np.ndarray, domain: Interval) -> np.ndarray:
    """Each row's polynomial through its values at the nodes, by the barycentric formula, on an unbounded scale."""
    low, high = domain.low, domain.high
    above, below, last, before, largest = np.zeros((5, len(x)))
    for angle, values in zip(_ANGLES, found, strict=True):
        if low > -math.inf:
            values = np.log(values - low if high == math.inf else (values - low) / (high - values))
        else:
            np.maximum(largest, abs(values), out=largest)
        weight = math.cos((len(_ANGLES) - 1) * angle)
        share = weight / (x - math.cos(angle))
        above += share * values
        below += share
        last += weight * values
        before += math.cos((len(_ANGLES) - 2) * angle) * values
    error = (abs(last) + abs(before)) * 2 / len(_ANGLES)
    values = np.where(error <= _TOLERANCE * (largest if low == -math.inf else 1), above / below, np.nan)
    if low == -math.inf:
        return values
    return low + (np.exp(values) if high == math.inf else (high - low) / (1 + np.exp(-values)))
