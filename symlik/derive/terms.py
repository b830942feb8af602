"""Derivatives of stable expressions that stay stable."""

from collections.abc import Sequence
from itertools import product

import sympy as sp
from sympy import Add, Expr, Mul, S

from symlik.derive.stable_functions import Expm1, ExpTail2, Primitive, Times, relative


def terms(value: Expr, etas: Sequence[sp.Symbol]) -> list[Expr]:
    """The value, its first derivatives, and the triangle (0,0), (1,0), (1,1) ... of its second derivatives.

    >>> eta = sp.Symbol("eta", real=True)
    >>> terms(sp.exp(eta) - 3 * eta, [eta])
    [-3*eta + exp(eta), exp(eta) - 3, exp(eta)]
    """
    value = sp.sympify(value)
    by = [Derivative(eta) for eta in etas]
    first = [d(value) for d in by]
    return [value, *first, *(by[a](first[b]) for a in range(len(by)) for b in range(a + 1))]


class Derivative:
    """Differentiation in one real variable. Kinks and jumps are ignored."""

    def __init__(self, variable: sp.Symbol) -> None:
        self._variable = variable
        self._found: dict[Expr, Expr] = {variable: S.One}
        self._varying: dict[sp.Basic, bool] = {variable: True}

    def __call__(self, expr: Expr) -> Expr:
        if expr not in self._found:
            self._found[expr] = self._derivative(expr) if self._varies(expr) else S.Zero
        return self._found[expr]

    def _varies(self, expr: sp.Basic) -> bool:
        if expr not in self._varying:
            self._varying[expr] = any(map(self._varies, expr.args))
        return self._varying[expr]

    def _derivative(self, expr: Expr) -> Expr:
        if expr.is_Add:
            return Add(*map(self, expr.args))
        if expr.is_Mul:
            return self._product(expr.args)
        if expr.is_Pow:
            return self._power(expr)
        if isinstance(expr, Primitive):
            return expr.derivative(self)
        if isinstance(expr, sp.Piecewise):
            return sp.Piecewise(*((self(value), condition) for value, condition in expr.args))
        if isinstance(expr, sp.log):
            return relative(self, expr.args[0])
        if isinstance(expr, sp.Abs):
            return sp.sign(expr.args[0]) * self(expr.args[0])
        if isinstance(expr, (sp.sign, sp.floor, sp.ceiling, sp.Heaviside)):
            return S.Zero
        if isinstance(expr, sp.tanh):
            return self(expr.args[0]) / sp.cosh(expr.args[0]) ** 2
        return Add(*(expr.fdiff(i) * self(x) for i, x in enumerate(expr.args, 1) if self(x) != 0))

    def _power(self, expr: Expr) -> Expr:
        base, exponent = expr.args
        if exponent.is_number:
            return exponent * base ** (exponent - 1) * self(base)
        # Where the base is 0, so is the power, and with it these derivatives.
        if base.is_Mul:
            return Times(expr, exponent * relative(self, base) + self(exponent) * sp.log(base))
        return exponent * base ** (exponent - 1) * self(base) + Times(expr, self(exponent) * sp.log(base))

    def _product(self, factors: tuple[Expr, ...]) -> Expr:
        others = [Mul(*factors[:i], *factors[i + 1 :]) for i in range(len(factors))]
        for factor, other in zip(factors, others, strict=True):
            if isinstance(factor, Primitive) and self(factor) != 0 and self(other) != 0:
                cancelled = self._without_leading(factor, other)
                if cancelled is not None:
                    return cancelled
        return Add(*(self(factor) * other for factor, other in zip(factors, others, strict=True)))

    def _without_leading(self, function: Primitive, weight: Expr) -> Expr | None:
        """The derivative of weight * f(u), where the product rule's two terms would cancel.

        If f starts like u^n and weight * u^n is constant, as in log(1 + xi z)/xi, only the later terms of f count.
        """
        u = function.args[0]
        if isinstance(function, (Expm1, ExpTail2)) and relative(self, weight) + self(u) == 0:
            return -(u ** (function.order - 1)) * self(weight)  # here it is weight * exp(u) that is constant
        expansion = function.beyond_leading()
        if expansion is None:
            return None
        (order, beyond), rate = expansion, relative(self, u)

        def is_tied(factor: Expr) -> bool:
            """Whether it changes like a power of u."""
            return self(factor) != 0 and (relative(self, factor) / rate).is_number

        sums = (f.args if f.is_Add and any(map(is_tied, f.args)) else (f,) for f in Mul.make_args(weight))
        found, plain = [], []
        for part in (Mul(*factors) for factors in product(*sums)):
            tied = Mul(*filter(is_tied, Mul.make_args(part)))
            core = next((core for core in (part, tied) if relative(self, core) + order * rate == 0), None)
            if core is None:
                plain.append(part)
            else:
                found += [part * rate * term for term in Add.make_args(beyond)]
                found.append(core * function * self(part / core))
        return Add(*found, self(Add(*plain) * function)) if found else None
