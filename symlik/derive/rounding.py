"""A running bound on rounding error, so that a kernel can tell when a closed form has cancelled."""

import sympy
from sympy import S

# Losing more than six digits leaves too little room under the 1e-8 that quadrature gives.
MOST_CANCELLATION = 10**6


def magnitude(expr: sympy.Expr) -> sympy.Expr:
    """The size of what is added up to reach a value. Its rounding error is a few times 1e-16 times this.

    >>> a, b = sympy.symbols("a b", positive=True)
    >>> magnitude(b * (a - 1))
    b*(a + 1)
    """
    return _magnitude(expr) or absolute(expr)


def loss(expr: sympy.Expr) -> sympy.Expr:
    """The magnitude over the absolute value, found factor by factor so that it is right where they overflow."""
    if not cancels(expr):
        return S.Zero
    if expr.is_Mul:
        return sympy.Add(*map(loss, expr.args))
    return magnitude(expr.args[0]) if isinstance(expr, sympy.exp) else magnitude(expr) / absolute(expr)


def cancels(expr: sympy.Expr) -> bool:
    """Whether the value can be much smaller than its magnitude."""
    return _magnitude(expr) is not None


def absolute(expr: sympy.Expr) -> sympy.Expr:
    """The absolute value, without SymPy's costly attempts to simplify it."""
    if expr.is_number:
        return abs(expr)
    if expr.is_Mul:
        signed = [factor for factor in expr.args if not _nonnegative(factor) and not factor.is_number]
        rest = [absolute(factor) for factor in expr.args if factor not in signed]
        return sympy.Mul(*rest, sympy.Abs(sympy.Mul(*signed), evaluate=False) if signed else S.One)
    return expr if _nonnegative(expr) else sympy.Abs(expr, evaluate=False)


def _nonnegative(expr: sympy.Expr) -> bool:
    if expr.is_Add or expr.is_Mul:
        return all(map(_nonnegative, expr.args))
    if expr.is_Pow:
        return not expr.exp.is_integer or bool(expr.exp.is_even) or _nonnegative(expr.base)
    return isinstance(expr, sympy.exp | sympy.Abs) or bool(expr.is_nonnegative)


def _magnitude(expr: sympy.Expr) -> sympy.Expr | None:
    """None where it is just the absolute value."""
    if expr.is_number or expr.is_Atom:
        return None
    if isinstance(expr, sympy.Piecewise):
        if not any(cancels(value) for value, _ in expr.args):
            return None
        return sympy.Piecewise(*((magnitude(value), condition) for value, condition in expr.args), evaluate=False)
    inner = {arg: found for arg in expr.args if (found := _magnitude(arg)) is not None}
    if expr.is_Add:
        if not inner and any(all(_nonnegative(sign * addend) for addend in expr.args) for sign in (1, -1)):
            return None
        return sympy.Add(*(inner.get(addend) or absolute(addend) for addend in expr.args))
    if not inner:
        return None
    if expr.is_Mul:
        return sympy.Add(*(found * absolute(expr.func(*_without(expr.args, arg))) for arg, found in inner.items()))
    if isinstance(expr, sympy.log):
        return absolute(expr) + inner[expr.args[0]] / absolute(expr.args[0])
    if isinstance(expr, sympy.exp):
        return expr * (1 + inner[expr.args[0]])
    if expr.is_Pow and expr.base in inner and expr.exp.is_Number:
        return abs(expr.exp) * inner[expr.base] * absolute(expr.base ** (expr.exp - 1))
    # Any other function is taken to pass on its arguments' relative error.
    return absolute(expr) * sympy.Add(*(found / absolute(arg) for arg, found in inner.items()))


def _without(args: tuple[sympy.Expr, ...], one: sympy.Expr) -> list[sympy.Expr]:
    return [arg for arg in args if arg is not one]
