"""Expressions as sums of coefficient(theta) * atom(y, theta), and densities as a general branch and special points."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace

import sympy
from sympy import S

from symlik.derive.declaration import Declaration
from symlik.derive.evaluation import vanishes
from symlik.derive.logarithm import log_density
from symlik.derive.numbers import exact
from symlik.derive.support import breaks, support

Split = dict[sympy.Expr, sympy.Expr]  # each atom's coefficient; the atom 1 holds the rest

MOST_TERMS = 120
_HIGHEST_POWER = 6
_MOST_MONOMIALS = 400
_HIGHEST_DEGREE = 40


class NotClosed(Exception):
    """A step does not apply to this expression, or would outgrow its bound."""


def size(expr: sympy.Basic, most: int = 10_000) -> int:
    """The number of nodes in the expression's tree, counted no further than `most`."""
    pending, count = [expr], 0
    while pending and count < most:
        pending.extend(pending.pop().args)
        count += 1
    return count


def distinct_parts(expr: sympy.Basic) -> set[sympy.Basic]:
    """Its distinct subexpressions. SymPy's own walks visit a shared one again each time, which can take for ever."""
    pending, found = [expr], set()
    while pending:
        if (part := pending.pop()) not in found:
            found.add(part)
            pending.extend(part.args)
    return found


def expandable(expr: sympy.Expr) -> bool:
    """Whether multiplying the expression out, or factoring it, is sure to be quick."""

    def bounds(node: sympy.Basic) -> tuple[int, int]:
        """On the number of monomials and on their degree; past the limits they stop counting."""
        counts, degrees = zip(*map(bounds, node.args), strict=True) if node.args else ((1,), (int(node.is_Symbol),))
        if node.is_Pow or isinstance(node, sympy.exp):
            multiples = [term.as_coeff_Mul()[0] for term in sympy.Add.make_args(node.exp)]
            power = min(max(abs(int(each.p)) if each.is_Rational else 1 for each in multiples), _HIGHEST_DEGREE + 1)
            count, degree = max(math.comb(counts[0] + power - 1, power), *counts), max(degrees) * power
        elif node.is_Mul:
            count, degree = math.prod(counts), sum(degrees)
        else:
            count, degree = sum(counts) if node.is_Add else max(counts), max(degrees)
        return min(count, _MOST_MONOMIALS + 1), degree

    count, degree = bounds(expr)
    return count <= _MOST_MONOMIALS and degree <= _HIGHEST_DEGREE


def expanded(expr: sympy.Expr) -> sympy.Expr:
    """The expression multiplied out, so that equal exponents look the same."""
    if not expandable(expr):
        raise NotClosed
    return expr.expand()


def split(expr: sympy.Expr, data: Collection[sympy.Symbol]) -> Split:
    """Distribute over the factors that hold `data`; coefficients are never expanded.

    >>> y, a = sympy.symbols("y a", positive=True)
    >>> split((a - 1) * sympy.log(y / a), [y])[sympy.log(y)]
    a - 1
    """
    if not expr.has(*data):
        return {S.One: expr}
    if expr.is_Add:
        return combined(*((S.One, split(addend, data)) for addend in expr.args))
    if expr.is_Mul or (expr.is_Pow and expr.base.is_Add and expr.exp.is_Integer and 1 < expr.exp <= _HIGHEST_POWER):
        product = {S.One: S.One}
        for factor in expr.args if expr.is_Mul else [expr.base] * int(expr.exp):
            parts = split(factor, data).items()
            product = combined(*((c, {atom * other: d for other, d in parts}) for atom, c in product.items()))
        return product
    if isinstance(expr, sympy.log) and expr.args[0].is_Mul:
        constant, rest = expr.args[0].as_independent(*data)
        if constant != 1 and constant.is_positive:
            return combined((S.One, {S.One: sympy.log(constant)}), (S.One, split(sympy.log(rest), data)))
    if expr.is_Pow and expr.base.is_Mul and not expr.exp.has(*data):
        constant, rest = expr.base.as_independent(*data)
        if constant.is_positive:
            return {rest**expr.exp: constant**expr.exp}
    return {expr: S.One}


def combined(*weighted: tuple[sympy.Expr, dict]) -> dict:
    """The sum of splits, each times its weight."""
    gathered: dict = {}
    for weight, parts in weighted:
        for atom, coefficient in parts.items():
            gathered.setdefault(atom, []).append(weight * coefficient)
    if len(gathered) > MOST_TERMS:
        raise NotClosed
    totals = {atom: sympy.Add(*addends) for atom, addends in gathered.items()}
    return {atom: total for atom, total in totals.items() if total != 0}


def addends(expr: sympy.Expr, y: sympy.Symbol) -> list[sympy.Expr]:
    """The terms that hold y. One with a single such term inside, as in (y - mu)/sigma, stays whole."""
    found = []
    for term in sympy.Add.make_args(expr):
        constant, rest = term.as_independent(y, as_Add=False)
        if rest.is_Add and sum(part.has(y) for part in rest.args) > 1:
            found += [constant * part for part in addends(rest, y)]
        elif term.has(y):
            found.append(term)
    return found


def smooth_log(density: sympy.Expr, declaration: Declaration) -> sympy.Expr:
    """The log density with log|x| as log(x**2)/2, whose derivatives hold no sign or delta function."""
    log = log_density(density, declaration.domains)
    calls = [call for call in log.atoms(sympy.log) if isinstance(call.args[0], sympy.Abs)]
    return log.xreplace({call: sympy.log(call.args[0].args[0] ** 2) / 2 for call in calls})


@dataclass(frozen=True)
class Branches:
    """A density that is `general` wherever it is not zero, but for the probabilities of some `special` responses."""

    general: sympy.Expr
    special: dict[sympy.Expr, sympy.Expr]
    ends: tuple[sympy.Expr, sympy.Expr]

    @property
    def weight(self) -> sympy.Expr:
        """The probability of the general branch."""
        return 1 - sympy.Add(*self.special.values())


def branches(declaration: Declaration) -> Branches:
    """The density's branches. It is not closed if it has several general ones."""
    y, density = declaration.y, declaration.density
    if not declaration.response.discrete and math.isfinite(declaration.response.low):
        # A condition that fails only at the domain's end has no probability.
        above = {y: exact(declaration.response.low) + sympy.Dummy(positive=True)}
        density = density.xreplace(
            {each: S.true for each in density.atoms(sympy.Rel) if each.xreplace(above) is S.true}
        )
    # A choice that is free of y, as in a normalising constant, makes no branch.
    constants = {each: sympy.Dummy(positive=True) for each in density.atoms(sympy.Piecewise) if not each.has(y)}
    density, restored = density.xreplace(constants), {dummy: each for each, dummy in constants.items()}
    if len(density.atoms(sympy.Piecewise)) > 3:
        raise NotClosed
    density = sympy.piecewise_fold(density) if density.has(sympy.Piecewise) else density
    general, special = [], {}
    for value, condition in density.args if isinstance(density, sympy.Piecewise) else [(density, S.true)]:
        if isinstance(condition, sympy.Eq) and condition.lhs == y and condition.rhs.is_number:
            if value != 0:
                special[condition.rhs] = value.xreplace({y: condition.rhs}).xreplace(restored)
        elif value != 0:
            general.append(value)
    if len(general) != 1 or general[0].has(sympy.Piecewise):
        raise NotClosed
    ends = support_ends(declaration)
    cuts = set(breaks(replace(declaration, density=density.xreplace(dict.fromkeys(general, S.Half)))))
    beside = (ends[0] - 1, ends[1] + 1) if declaration.response.discrete else ()
    if cuts - {*special, *ends, *beside}:  # a gap in the support
        raise NotClosed
    return Branches(general[0].xreplace(restored), special, ends)


def support_ends(declaration: Declaration) -> tuple[sympy.Expr, sympy.Expr]:
    """The least and the greatest possible response."""
    return support(declaration) or (exact(declaration.response.low), exact(declaration.response.high))


def runs_out(variable: sympy.Expr, y: sympy.Symbol, end: sympy.Expr) -> bool:
    """Whether a standard variable's own formula ends where the support does, rather than being cut short there.

    Quadrature cannot tell: a cut may be too far out to show at generic parameters, and yet matter at others.
    """
    if isinstance(end, sympy.Piecewise):
        return all(runs_out(variable, y, value) for value, _ in end.args)
    if isinstance(end, sympy.Max | sympy.Min):
        return all(runs_out(variable, y, value) for value in end.args)
    singular = [part.args[0] for part in variable.atoms(sympy.Pow, sympy.log) if part.args[0].has(y)]
    return bool(end.is_infinite) or any(
        vanishes(each.xreplace({y: end})) for each in (variable, variable - 1, *singular)
    )
