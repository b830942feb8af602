"""The joint confidence region of two quantities, traced by slices across the first."""

import math

import numpy as np

from symlik.errors import DataError
from symlik.infer.intervals import extent
from symlik.infer.profile import Profiler
from symlik.infer.quantities import Quantity
from symlik.infer.tangent import Point
from symlik.progress import tracked

_SLICES = 40


def outline(profiler: Profiler, first: Quantity, second: Quantity, cutoff: float) -> np.ndarray:
    """Points around the region where twice the drop in log-likelihood is below the cutoff, as two rows.

    A region that is open is cut short, as a profile's table is.
    """
    if set(first.uses) == set(second.uses) and len(first.uses) == 1:
        raise DataError(f"{first.name} and {second.name} determine each other, so they have no joint region.")
    (low, high), (bottom, top) = extent(profiler, first, cutoff), extent(profiler, second, cutoff)
    slices = (low + high) / 2 - (high - low) / 2 * np.cos(np.linspace(0, math.pi, _SLICES))  # closer at the tips
    edges, width, ridge = np.empty((2, _SLICES)), (top - bottom) / 8, None
    for j, psi in enumerate(tracked(slices, "Tracing the region", _SLICES)):
        ridge = profiler.at([first], np.array([psi]), ridge if ridge and ridge.drop < math.inf else None)
        centre = min(max(second.derivatives(ridge.theta)[0], bottom), top)
        start = ridge._replace(psi=np.array([psi, second.derivatives(ridge.theta)[0]]), slope=np.append(ridge.slope, 0))
        edges[:, j] = centre
        if (room := cutoff - 2 * ridge.drop) > 1e-5:
            for row, limit in enumerate((bottom, top)):
                edges[row, j] = _edge(profiler, [first, second], start, centre, limit, width, room)
            width = (edges[1, j] - edges[0, j]) / 2 or width
    around = np.concatenate([slices, slices[::-1]]), np.concatenate([edges[0], edges[1, ::-1]])
    return np.array([[each.report(psi) for psi in side] for each, side in zip((first, second), around, strict=True)])


def _edge(
    profiler: Profiler, pair: list[Quantity], ridge: Point, centre: float, limit: float, width: float, room: float
) -> float:
    """From the ridge towards `limit`, to where twice the further drop is `room`: Newton's method within a bracket."""
    side, inside, outside, last = math.copysign(1, limit - centre), 0.0, abs(limit - centre), ridge
    distance, goal = min(width, outside), math.sqrt(room)
    for _ in range(30):
        point = profiler.at(pair, np.array([ridge.psi[0], centre + side * distance]), last)
        root, slope = math.sqrt(max(2 * (point.drop - ridge.drop), 0)), side * point.slope[1]
        inside, outside = (distance, outside) if root < goal else (inside, distance)
        step = (goal - root) * root / slope if slope > 0 and root < math.inf else math.inf
        if abs(step) < 1e-2 * distance and root > goal / 2:
            return centre + side * (distance + step)
        if outside - inside <= 1e-3 * outside:
            break
        last = point if root < 3 * goal else ridge
        distance = distance + step if inside < distance + step < outside else (inside + outside) / 2
    return centre + side * inside
