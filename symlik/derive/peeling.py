"""Inverses, found by peeling off one operation at a time."""

import sympy
from sympy import S

from symlik.derive.atoms import NotClosed, split

_PAIRS = [(sympy.exp, sympy.log), (sympy.sinh, sympy.asinh), (sympy.tanh, sympy.atanh), (sympy.tan, sympy.atan)]
_INVERSES = dict(_PAIRS) | {inverse: function for function, inverse in _PAIRS}


def peel(expr: sympy.Expr, target: sympy.Expr, y: sympy.Symbol) -> list[sympy.Expr]:
    """The candidates for y where expr = target: an even power or an absolute value gives two.

    >>> y, t = sympy.symbols("y t", positive=True)
    >>> peel(sympy.log(y / (1 - y)), t, y)
    [exp(t)/(exp(t) + 1)]
    """
    if expr == y:
        return [target]
    if expr.is_Add or expr.is_Mul:
        constant, rest = expr.as_independent(y)
        if rest != expr:
            return peel(rest, target - constant if expr.is_Add else target / constant, y)
        return _peel_ratio(expr, target, y)
    if type(expr) in _INVERSES:
        return peel(expr.args[0], _INVERSES[type(expr)](target), y)
    if isinstance(expr, sympy.Abs):
        return peel(expr.args[0], target, y) + peel(expr.args[0], -target, y)
    if expr.is_Pow and not expr.base.has(y):
        return peel(expr.exp, sympy.log(target) / sympy.log(expr.base), y)
    if expr.is_Pow and not expr.exp.has(y):
        root = power(target, 1 / expr.exp)
        roots = [root, -root] if expr.exp.is_even and not expr.base.is_nonnegative else [root]
        return [found for each in roots for found in peel(expr.base, each, y)]
    raise NotClosed


def power(base: sympy.Expr, exponent: sympy.Expr) -> sympy.Expr:
    """A power of a positive base, in which a power of a power is merged."""
    inner, inner_exponent = base.as_base_exp()
    return base**exponent if inner_exponent.is_even and not inner.is_positive else inner ** (inner_exponent * exponent)


def _peel_ratio(expr: sympy.Expr, target: sympy.Expr, y: sympy.Symbol) -> list[sympy.Expr]:
    """Where y occurs more than once: in a ratio that is linear in one atom, or in logs of such a ratio's two sides."""
    parts = split(expr, [y])
    if len(parts) == 2 and all(isinstance(atom, sympy.log) for atom in parts):
        (first, c), (second, d) = parts.items()
        if c + d == 0:
            return peel(first.args[0] / second.args[0], sympy.exp(target / c), y)
    above, below = (split(side, [y]) for side in expr.as_numer_denom())
    atoms = (set(above) | set(below)) - {S.One}
    if len(atoms) != 1 or expr in atoms:
        raise NotClosed
    (atom,) = atoms
    a, b, c, d = (side.get(each, S.Zero) for side in (above, below) for each in (atom, S.One))
    return peel(atom, (target * d - b) / (a - target * c), y)
