"""Where a density is not zero, and where it jumps or has a kink, read off its conditions."""

from dataclasses import dataclass

import sympy
from sympy import oo
from sympy.core.relational import Relational
from sympy.logic.boolalg import Boolean, to_nnf

from symlik.derive.declaration import Declaration
from symlik.derive.numbers import exact
from symlik.errors import DeclarationError

Ends = tuple[sympy.Expr, sympy.Expr]

_INCREASING = {
    sympy.log: sympy.exp,
    sympy.exp: sympy.log,
    sympy.sinh: sympy.asinh,
    sympy.asinh: sympy.sinh,
    sympy.tanh: sympy.atanh,
    sympy.atanh: sympy.tanh,
}


@dataclass(frozen=True)
class Crossing:
    """A y at which an expression passes a level, upwards if `slope` is positive. It is not real if there is none."""

    at: sympy.Expr
    slope: sympy.Expr


def alive(density: sympy.Expr) -> Boolean:
    """The condition under which the density's own Piecewise branches do not make it zero."""
    if isinstance(density, sympy.Piecewise):
        branches = [alive(value) for value, _ in density.args]
        if all(branch is sympy.true for branch in branches) and density.args[-1].cond is sympy.true:
            return sympy.true
        condition = sympy.false
        for branch, (_, holds) in reversed(list(zip(branches, density.args, strict=True))):
            condition = holds | condition if branch is sympy.true else (holds & branch) | (~holds & condition)
        return condition
    if density.is_Mul or density.is_Add:
        return (sympy.And if density.is_Mul else sympy.Or)(*map(alive, density.args))
    if density.is_Pow and not density.exp.is_negative:
        return alive(density.base)
    return sympy.false if density == 0 else sympy.true


def support(declaration: Declaration) -> Ends | None:
    """The least and the greatest possible response, or None if they are the ends of its domain."""
    domain = exact(declaration.response.low), exact(declaration.response.high)
    low, high = _hull(to_nnf(alive(declaration.density), simplify=False), declaration)
    ends = _extreme(sympy.Max, low, domain[0]), _extreme(sympy.Min, high, domain[1])
    return None if ends == domain else ends


def breaks(declaration: Declaration) -> list[sympy.Expr]:
    """The responses, besides the support's ends, at which the density changes its formula."""
    y, density = declaration.y, declaration.density
    levels = [each.lhs - each.rhs for each in density.atoms(Relational)]
    levels += [each.args[0] for each in density.atoms(sympy.Abs)]
    found = {crossing.at for level in levels if level.has(y) for crossing in crossings(level, sympy.S.Zero, y)}
    ends = {branch for end in support(declaration) or () for branch in _branches(end)}
    # A one-sided bound is an end whichever way it faces; within a union it may also be the edge of a gap.
    if alive(density).has(sympy.Or):
        ends = set(support(declaration) or ())
    for point in density.atoms(sympy.Eq, sympy.Ne):  # a special mass counts even at an end
        if point.has(y):
            ends -= {crossing.at for crossing in crossings(point.lhs - point.rhs, sympy.S.Zero, y)}
    return sorted((at for at in found - ends if at.is_extended_real is not False), key=sympy.default_sort_key)


def crossings(expr: sympy.Expr, level: sympy.Expr, y: sympy.Symbol) -> list[Crossing]:
    """Solve expr = level by peeling off one operation at a time."""

    def through(inner: sympy.Expr, inner_level: sympy.Expr, slope: sympy.Expr = sympy.S.One) -> list[Crossing]:
        if inner_level.is_extended_real is False or inner_level.has(sympy.zoo, sympy.nan):
            return []
        return [Crossing(each.at, each.slope * slope) for each in crossings(inner, inner_level, y)]

    if expr == y:
        return [Crossing(level, sympy.S.One)]
    if expr.is_Add or expr.is_Mul:
        rest, part = expr.as_independent(y)
        if part != expr:
            return through(part, level - rest) if expr.is_Add else through(part, level / rest, rest)
        if not (slope := expr.diff(y)).has(y) and not expr.has(sympy.Piecewise):
            return [Crossing((level - expr.xreplace({y: 0})) / slope, slope)]
    elif type(expr) in _INCREASING:
        return through(expr.args[0], _INCREASING[type(expr)](level))
    elif isinstance(expr, sympy.Abs):
        return through(expr.args[0], -level, sympy.S.NegativeOne) + through(expr.args[0], level)
    elif expr.is_Pow and not expr.exp.has(y):
        base, power = expr.args
        if power.is_even and power.is_positive:
            return through(sympy.Abs(base, evaluate=False), level ** (1 / power))
        if base.is_nonnegative or not power.is_integer:
            return through(base, level ** (1 / power), power)
    raise DeclarationError(
        f"The density changes its formula where {expr} = {level}, which cannot be solved for {y}. "
        f"State each condition as a bound on the response, such as {y} > a or Abs({y} - a) < b."
    )


def _hull(condition: Boolean, declaration: Declaration) -> Ends:
    """The ends of the responses that meet a condition. Where it cannot tell, they are too wide."""
    y, response = declaration.y, declaration.response
    if not condition.has(y):
        return sympy.Piecewise((-oo, condition), (oo, True)), sympy.Piecewise((oo, condition), (-oo, True))
    if isinstance(condition, sympy.And | sympy.Or):
        lows, highs = zip(*(_hull(part, declaration) for part in condition.args), strict=True)
        inner, outer = (sympy.Max, sympy.Min) if isinstance(condition, sympy.And) else (sympy.Min, sympy.Max)
        return _extreme(inner, *lows), _extreme(outer, *highs)
    if isinstance(condition, sympy.Eq | sympy.Ne):
        points = [each.at for each in crossings(condition.lhs - condition.rhs, sympy.S.Zero, y)]
        if isinstance(condition, sympy.Eq):
            return _extreme(sympy.Min, *points), _extreme(sympy.Max, *points)
        first = exact(response.low)
        return (first + 1 if response.discrete and first in points else -oo), oo
    found = crossings(condition.gts - condition.lts, sympy.S.Zero, y)
    strict = isinstance(condition, sympy.Gt | sympy.Lt)

    def end(side: int) -> sympy.Expr:
        branches = []
        for crossing in found:
            outermost = [side * (crossing.at - other.at) >= 0 for other in found if other is not crossing]
            at = _whole(crossing.at, side, strict, declaration) if response.discrete else crossing.at
            branches.append((at, sympy.And(side * crossing.slope < 0, *outermost)))
        return sympy.Piecewise(*branches, (side * oo, True))

    return end(-1), end(1)


def _whole(bound: sympy.Expr, side: int, strict: bool, declaration: Declaration) -> sympy.Expr:
    """The last whole number within a bound on the given side."""
    if is_whole(bound, declaration):
        return bound - side * int(strict)
    inward, outward = (sympy.floor, sympy.ceiling) if side > 0 else (sympy.ceiling, sympy.floor)
    return outward(bound) - side if strict else inward(bound)


def is_whole(expr: sympy.Expr, declaration: Declaration) -> bool:
    """Whether the expression is a whole number for all data."""
    counts = {each: sympy.Dummy(integer=True) for each, domain in declaration.domains.items() if domain.discrete}
    return bool(expr.xreplace(counts).is_integer)


def _extreme(kind: type, *values: sympy.Expr) -> sympy.Expr:
    """Max or Min, with the values dropped that a sign shows to be beaten."""
    sign = 1 if kind is sympy.Max else -1
    if sign * oo in values:
        return sign * oo
    kept: list[sympy.Expr] = []
    for value in values:
        if value != -sign * oo and not any((sign * (other - value)).is_nonnegative for other in kept):
            kept = [*(other for other in kept if not (sign * (value - other)).is_nonnegative), value]
    return kind(*kept, evaluate=False) if len(kept) > 1 else (kept[0] if kept else -sign * oo)


def _branches(end: sympy.Expr) -> list[sympy.Expr]:
    if isinstance(end, sympy.Piecewise):
        return [leaf for value, _ in end.args for leaf in _branches(value)]
    if isinstance(end, sympy.Max | sympy.Min):
        return [leaf for value in end.args for leaf in _branches(value)]
    return [end]
