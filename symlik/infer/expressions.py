"""Profile intervals for expressions, with the help of their form.

A search cannot follow an expression through a pole, or to a bound such as exp's 0. So a function of one quantity takes
the image of that quantity's interval, and a ratio whose denominator may be 0 is unbounded, as Fieller's interval is.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from symlik.declare.arithmetic import Arithmetic, Tree
from symlik.infer.profile import Profiler
from symlik.infer.quantities import Quantity, degree, named, of_arithmetic

_ZOOMS = 7


def interval(profiler: Profiler, arithmetic: Arithmetic, cutoff: float) -> tuple[float, float]:
    inner, outer = _split(arithmetic.tree)
    if inner is not arithmetic.tree:
        quantity = _quantity(profiler, arithmetic.text, inner)
        ends = interval(profiler, _part(arithmetic.text, inner), cutoff)
        estimate = quantity.report(quantity.derivatives(profiler.theta)[0])
        return _image(lambda u: Arithmetic("", ("",), outer).evaluate({"": u}), *ends, estimate)
    quantity = _quantity(profiler, arithmetic.text, inner)
    if any(_is_pole(profiler, quantity, below, cutoff) for below in dict.fromkeys(_denominators(inner))):
        return -math.inf, math.inf
    return profiler.interval(quantity, cutoff)


def _names(tree: Tree) -> list[str]:
    if isinstance(tree, tuple):
        return [name for operand in tree[1:] for name in _names(operand)]
    return [tree] if isinstance(tree, str) else []


def _part(text: str, tree: Tree) -> Arithmetic:
    return Arithmetic(text, tuple(dict.fromkeys(_names(tree))), tree)


def _quantity(profiler: Profiler, text: str, tree: Tree) -> Quantity:
    return named(profiler.fitted, tree) if isinstance(tree, str) else of_arithmetic(profiler.fitted, _part(text, tree))


def _replaced(tree: Tree, part: Tree) -> Tree:
    if tree == part:
        return ""
    return (tree[0], *(_replaced(operand, part) for operand in tree[1:])) if isinstance(tree, tuple) else tree


def _split(tree: Tree) -> tuple[Tree, Tree]:
    """The smallest part through which alone the names enter, and the rest, with the empty name in its place."""
    part, found = tree, (tree, "")
    while isinstance(part, tuple):
        part = next(operand for operand in part[1:] if degree(operand))
        if set(_names(outer := _replaced(tree, part))) == {""}:
            found = part, outer  # type: ignore[assignment]
    return found


def _denominators(tree: Tree) -> Iterator[Tree]:
    if isinstance(tree, tuple):
        if tree[0] == "/" and degree(tree[2]):
            yield tree[2]
        for operand in tree[1:]:
            yield from _denominators(operand)


def _is_pole(profiler: Profiler, whole: Quantity, below: Tree, cutoff: float) -> bool:
    """Whether the denominator can change sign, and the expression grows without end as it does."""
    low, high = interval(profiler, _part(whole.name, below), cutoff)
    if not low < 0 < high:
        return False
    denominator = _quantity(profiler, whole.name, below)
    gap = min(-low, high, abs(denominator.report(denominator.derivatives(profiler.theta)[0]))) or min(-low, high)
    points = (
        profiler.at([denominator], np.array([denominator.to_psi(share * gap)]), exactly=True)
        for share in (1e-1, 1e-3, -1e-3)
    )
    far, near, across = (whole.report(whole.derivatives(point.theta)[0]) for point in points)
    return abs(near - across) > 10 * abs(far - (near + across) / 2) and abs(near) > 3 * abs(far)


def _image(
    function: Callable[[np.ndarray], np.ndarray], low: float, high: float, estimate: float
) -> tuple[float, float]:
    """The least and the greatest value of a function on an interval, whose ends may be infinite."""
    if math.isnan(low) or math.isnan(high):
        return math.nan, math.nan
    size = min(abs(value) for value in (low, high, estimate, 1e300) if value) if low or high else 1.0
    ends = np.arcsinh(np.clip([low, high], -1e150 * min(size, 1e150), 1e150 * min(size, 1e150)) / size)
    grid = np.union1d(
        size * np.sinh(np.linspace(ends[0], ends[1], 2001))[1:-1], np.clip([low, high, estimate, 0], low, high)
    )
    return -_greatest(lambda u: -function(u), grid), _greatest(function, grid)


def _greatest(function: Callable[[np.ndarray], np.ndarray], grid: np.ndarray) -> float:
    best = []
    for _ in range(_ZOOMS):
        values = function(grid)
        place = int(np.argmax(np.nan_to_num(values, nan=-np.inf, posinf=np.inf)))
        best.append(float(values[place]))
        around = grid[max(place - 1, 0) : place + 2]
        if not np.isfinite(around).all():
            return best[-1]
        grid = np.union1d(np.linspace(around[0], around[-1], 64), grid[place])
    # Under ever closer looks, a peak settles and a pole keeps growing.
    return (
        math.inf
        if best[-1] - best[3] > 0.1 * (best[3] - best[0]) > 0 and best[-1] - best[3] > 1e-6 * abs(best[-1])
        else best[-1]
    )
