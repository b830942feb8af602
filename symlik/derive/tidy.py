"""Closed forms as a textbook would write them, in time that is bounded by their size."""

import sympy
from sympy import S

from symlik.derive.atoms import NotClosed, expandable, size, split
from symlik.derive.evaluation import Point, evaluate, vanishes

_LARGEST = 1500  # nodes that are tidied at all
_LONGEST_SHIFT = 6
_MOST_GENERATORS = 8  # factoring slows steeply with more


def tidy(expr: sympy.Expr) -> sympy.Expr:
    """The same value, with gamma functions related by their recurrence and common factors taken out.

    >>> a = sympy.Symbol("a", positive=True)
    >>> tidy(sympy.gamma(a + 2) / sympy.gamma(a) - a**2)
    a
    """
    if expr.is_Atom or size(expr, _LARGEST) >= _LARGEST:
        return expr
    hidden: dict[sympy.Expr, sympy.Symbol] = {}
    rational = _hide(_recurred(expr), hidden)
    shown = {symbol: value for value, symbol in hidden.items()}
    try:
        parts = split(rational, list(shown)) if shown else {S.One: rational}
    except NotClosed:
        return expr
    parts = {atom: _factored(coefficient) for atom, coefficient in parts.items()}
    forms = [sympy.Add(*(coefficient * atom for atom, coefficient in parts.items()))]
    if forms[0].is_Add:
        forms += [sympy.factor_terms(forms[0]), _factored(forms[0])]
    return min((form.xreplace(shown) for form in forms), key=size)


def factored(expr: sympy.Expr) -> sympy.Expr:
    """The expression over one denominator, in factors."""
    hidden: dict[sympy.Expr, sympy.Symbol] = {}
    rational = _hide(expr, hidden)
    return _factored(rational).xreplace({symbol: value for value, symbol in hidden.items()})


def oriented(expr: sympy.Expr, point: Point) -> sympy.Expr:
    """Each factor turned so that it is positive at a typical point, as in 1 - p; and exponentials joined."""
    if not expr.args or not isinstance(expr, sympy.Expr):
        return expr
    expr = expr.func(*(oriented(arg, point) for arg in expr.args))
    if not (expr.is_Mul or expr.is_Pow):
        return expr
    factors, exponents = [], []
    for factor in sympy.Mul.make_args(expr):
        base, exponent = factor.as_base_exp()
        if base is S.Exp1:
            exponents.append(exponent)
        elif base.is_Add and exponent.is_Integer and evaluate(base, point) < 0:
            factors += [S.NegativeOne**exponent, (-base) ** exponent]
        else:
            factors.append(factor)
    return sympy.Mul(*factors, sympy.exp(sympy.Add(*exponents)))


def _recurred(expr: sympy.Expr) -> sympy.Expr:
    """Gamma functions whose arguments differ by a whole number, all written with the plainest of those arguments."""
    gammas = expr.atoms(sympy.gamma, sympy.polygamma)
    calls = {call: call.args[-1].expand().as_coeff_Add() for call in gammas if expandable(call.args[-1])}
    replacements = {}
    for call, (shift, rest) in calls.items():
        shifts = [other for other, same in calls.values() if same == rest and (shift - other).is_Integer]
        plainest = min((other for other in shifts if abs(shift - other) <= _LONGEST_SHIFT), key=lambda x: (abs(x), x))
        start, count = min(_factored(rest), rest, key=size) + plainest, shift - plainest
        steps, direction = [start + i for i in range(min(count, 0), max(count, 0))], sympy.sign(count)
        if isinstance(call, sympy.gamma):
            replacements[call] = sympy.gamma(start) * sympy.Mul(*steps) ** direction
        else:
            n = call.args[0]
            jumps = sympy.Add(*(step ** (-n - 1) for step in steps))
            replacements[call] = sympy.polygamma(n, start) + direction * (-1) ** n * sympy.factorial(n) * jumps
    for call in expr.atoms(sympy.besseli):
        if call.order == 2:
            x = call.argument
            replacements[call] = sympy.besseli(0, x) - 2 * sympy.besseli(1, x) / x
    return expr.xreplace(replacements)


def _hide(expr: sympy.Expr, hidden: dict[sympy.Expr, sympy.Symbol]) -> sympy.Expr:
    """A rational function, with a symbol in place of everything else."""

    def named(value: sympy.Expr) -> sympy.Expr:
        return hidden.setdefault(value, sympy.Symbol(f"[{len(hidden):03}]"))

    if expr.is_Symbol or expr.is_Rational:
        return expr
    if expr.is_Add or expr.is_Mul:
        return expr.func(*(_hide(arg, hidden) for arg in expr.args))
    base, exponent = expr.as_base_exp()
    if exponent == 1:
        return named(expr)
    # Powers of one base stay related: exp(2*a + b) is exp(a)**2 * exp(b).
    factors = []
    for term in sympy.Add.make_args(exponent):
        number, rest = term.as_coeff_Mul()
        if rest == 1 and number.is_Integer:
            factors.append(_hide(base, hidden) ** number)
        else:
            factors.append(named(base ** (rest * sympy.sign(number) / number.q)) ** abs(number.p))
    return sympy.Mul(*factors)


def _factored(expr: sympy.Expr) -> sympy.Expr:
    """A rational function in lowest terms."""
    if not expr.has(sympy.Add):
        return expr
    if vanishes(expr):
        return S.Zero
    quick = len(expr.free_symbols) <= _MOST_GENERATORS and all(map(expandable, sympy.fraction(sympy.together(expr))))
    return sympy.factor(expr) if quick else expr
