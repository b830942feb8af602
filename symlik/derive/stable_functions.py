"""Functions that keep their digits in float64, each with a derivative rule that does too.

A rule is given `d`, which differentiates any expression in the variable at hand.
"""

from collections.abc import Callable
from math import inf
from typing import ClassVar

import sympy as sp
from sympy import Add, Expr, Mul, S, exp, log, pi

Differential = Callable[[Expr], Expr]


class Primitive(sp.Function):
    """A real function with a `definition` in SymPy's own terms, and a `slope` or a whole `derivative` rule."""

    is_extended_real = True
    compiled: ClassVar[str] = ""  # its name in symlik.numerics; without one, `lower` rewrites it
    bounds: ClassVar[tuple[float, float]] = (-inf, inf)
    definition: ClassVar[Callable[..., Expr]]
    slope: ClassVar[Callable[..., Expr]]

    def derivative(self, d: Differential) -> Expr:
        return type(self).slope(*self.args) * d(self.args[0])

    def beyond_leading(self) -> tuple[int, Expr] | None:
        """For f(u) that starts like u^n: n, and u f'(u) - n f(u) without its cancellation."""
        return None

    def antilog(self) -> Expr:
        """exp of the function."""
        return exp(self)

    def _eval_derivative(self, symbol: sp.Symbol) -> Expr:
        return self.derivative(lambda expr: expr.diff(symbol))

    def _eval_evalf(self, precision: int) -> Expr | None:
        if all(argument.is_number for argument in self.args):
            digits = precision // 3 + 1
            exact = (sp.Float(argument.evalf(digits), 4 * digits) for argument in self.args)
            return type(self).definition(*exact).evalf(digits)
        return None


def plain(expr: Expr) -> Expr:
    """The same expression in SymPy's own functions.

    >>> plain(Log1p(sp.Symbol("x")))
    log(x + 1)
    """
    return expr.replace(lambda part: isinstance(part, Primitive), lambda part: plain(part.func.definition(*part.args)))


def exponent_of(expr: Expr) -> Expr | None:
    """x, where the expression is exp(x) or a product of such and positive numbers."""
    factors = Mul.make_args(expr)
    if expr.is_number or not all(isinstance(f, exp) or (f.is_number and f.is_positive) for f in factors):
        return None
    return Add(*(f.args[0] if isinstance(f, exp) else log(f) for f in factors))


def relative(d: Differential, expr: Expr) -> Expr:
    """The derivative of log|expr|, taken factor by factor so that no factor's size matters."""
    change = d(expr)
    if change == 0:
        return S.Zero
    if isinstance(expr, exp):
        return d(expr.args[0])
    if expr.is_Pow and expr.exp.is_number:
        return expr.exp * relative(d, expr.base)
    if expr.is_Mul and not any(isinstance(factor, (Log1p, Expm1)) for factor in expr.args):
        return Add(*(relative(d, factor) for factor in expr.args))
    if isinstance(expr, sp.Abs):
        return relative(d, expr.args[0])
    return change / expr if change.is_number or isinstance(expr, (Share, Rest)) else Ratio(change, expr)


def antilog(logarithm: Expr) -> Expr:
    """exp of a logarithm that `stable_log` took."""
    sign, function = logarithm.as_coeff_Mul()
    if isinstance(function, Log1p) and abs(sign) == 1:
        return 1 + function.args[0] if sign == 1 else Rest(*function.args)
    return logarithm.antilog() if isinstance(logarithm, Primitive) else exp(logarithm)


class Times(Primitive):
    """A product that is 0 where its first factor is, even if the second is infinite."""

    compiled = "remainders.times"
    definition = staticmethod(lambda weight, x: sp.Piecewise((0, sp.Eq(weight, 0)), (weight * x, True)))

    @classmethod
    def eval(cls, weight: Expr, x: Expr) -> Expr | None:
        finite = all(f.is_Number or isinstance(f, Share) for f in Mul.make_args(x))
        if weight == 0 or x == 0:
            return S.Zero
        if finite or weight.is_number or all(f.is_number or is_simple_exp(f) for f in Mul.make_args(weight)):
            return weight * x
        (first, weight), (second, x) = weight.as_coeff_Mul(), x.as_coeff_Mul()
        return None if first == second == 1 else first * second * cls(weight, x)

    def derivative(self, d: Differential) -> Expr:
        weight, x = self.args
        return Times(d(weight), x) + Times(weight, d(x))


def is_simple_exp(expr: Expr) -> bool:
    """Whether this is exp of a linear function of symbols, as a log link makes: it stays in range."""
    if not isinstance(expr, exp):
        return False
    return all(term.is_number or term.as_coeff_Mul()[1].is_Symbol for term in Add.make_args(expr.args[0]))


class Ratio(Primitive):
    """A quotient whose derivative never squares the denominator."""

    compiled = "remainders.ratio"
    definition = staticmethod(lambda top, bottom: top / bottom)

    @classmethod
    def eval(cls, top: Expr, bottom: Expr) -> Expr | None:
        number, rest = top.as_coeff_Mul()
        if top == 0 or (top / bottom).is_number:
            return top / bottom
        return None if number == 1 else number * cls(rest, bottom)

    def derivative(self, d: Differential) -> Expr:
        top, bottom = self.args
        return Ratio(d(top), bottom) - self * Ratio(d(bottom), bottom)


class Nonzero(Primitive):
    """A variable, moved off the removable singularity that an expression has where it is 0."""

    compiled = "remainders.nonzero"
    definition = staticmethod(lambda x: sp.Piecewise((sp.Float("1e-40"), sp.Eq(x, 0)), (x, True)))
    slope = staticmethod(lambda x: S.One)


class _OfOdds(Primitive):
    """A function of odds u > -1. Where u is exp(x), it is computed from x, and never overflows."""

    @classmethod
    def eval(cls, odds: Expr) -> Expr | None:
        if odds.is_number:
            return cls.definition(odds)
        number, rest = odds.as_independent(*odds.free_symbols, as_Add=False)
        if rest.is_Mul and exponent_of(rest) is not None:
            return cls(number * exp(exponent_of(rest)))
        return None

    def growth(self, d: Differential) -> Expr:
        """The derivative of log(1 + u)."""
        (odds,) = self.args
        rate = relative(d, odds)
        if exponent_of(odds) is None and (rate.has(Ratio) or any(p.exp.is_negative for p in rate.atoms(sp.Pow))):
            return Rest(odds) * d(odds)
        return Share(odds) * rate


class Log1p(_OfOdds):
    """log(1 + u)."""

    compiled = "elementary.log1p"
    definition = staticmethod(lambda u: log(1 + u))

    def derivative(self, d: Differential) -> Expr:
        return self.growth(d)

    def beyond_leading(self) -> tuple[int, Expr]:
        return 1, -LogTail2(*self.args)


class LogTail2(_OfOdds):
    """log(1 + u) = p + p^2/2 + p^3/3 + ..., with p = u/(1 + u), from the second term on."""

    definition = staticmethod(lambda u: log(1 + u) - u / (1 + u))

    def derivative(self, d: Differential) -> Expr:
        return Share(*self.args) * self.growth(d)

    def beyond_leading(self) -> tuple[int, Expr]:
        return 2, -2 * LogTail3(*self.args)


class LogTail3(_OfOdds):
    """The same series from the third term on."""

    definition = staticmethod(lambda u: log(1 + u) - u / (1 + u) - (u / (1 + u)) ** 2 / 2)

    def derivative(self, d: Differential) -> Expr:
        return Share(*self.args) ** 2 * self.growth(d)


class Share(_OfOdds):
    """u/(1 + u)."""

    compiled, bounds = "remainders.share", (0, 1)
    definition = staticmethod(lambda u: u / (1 + u))

    def derivative(self, d: Differential) -> Expr:
        return Rest(*self.args) * self.growth(d)

    def beyond_leading(self) -> tuple[int, Expr]:
        return 1, -(self**2)


class Rest(_OfOdds):
    """1/(1 + u)."""

    compiled, bounds = "remainders.rest", (0, 1)
    definition = staticmethod(lambda u: 1 / (1 + u))

    @classmethod
    def eval(cls, odds: Expr) -> Expr | None:
        return super().eval(odds) if exponent_of(odds) is None else Share(1 / odds)

    def derivative(self, d: Differential) -> Expr:
        return -self * self.growth(d)

    def beyond_leading(self) -> tuple[int, Expr]:
        return -1, self**2


class _ExpTail(Primitive):
    """The series of exp(x) from the power `order` on."""

    order: ClassVar[int]

    @classmethod
    def definition(cls, x: Expr) -> Expr:
        return exp(x) - Add(*(x**n / sp.factorial(n) for n in range(cls.order)))

    def derivative(self, d: Differential) -> Expr:
        return _EXP_TAILS[self.order - 1](*self.args) * d(self.args[0])

    def beyond_leading(self) -> tuple[int, Expr] | None:
        (x,), n = self.args, self.order
        return (n, x * self - n * _EXP_TAILS[n + 1](x)) if n + 1 < len(_EXP_TAILS) else None


class Expm1(_ExpTail):
    compiled, order = "elementary.expm1", 1


class ExpTail2(_ExpTail):
    compiled, order, bounds = "remainders.exp_tail2", 2, (0, inf)


class ExpTail3(_ExpTail):
    compiled, order = "remainders.exp_tail3", 3


class ExpTail4(_ExpTail):
    compiled, order = "remainders.exp_tail4", 4


_EXP_TAILS = (exp, Expm1, ExpTail2, ExpTail3, ExpTail4)


class LogExprel(Primitive):
    """log((exp(x) - 1)/x), which is smooth through 0."""

    compiled = "remainders.log_exprel"
    definition = staticmethod(lambda x: log((exp(x) - 1) / x))
    slope = staticmethod(lambda x: LogExprelSlope(x))


class LogExprelSlope(Primitive):
    compiled, bounds = "remainders.log_exprel_slope", (0, 1)
    definition = staticmethod(lambda x: 1 / (1 - exp(-x)) - 1 / x)
    slope = staticmethod(lambda x: LogExprelCurve(x))


class LogExprelCurve(Primitive):
    compiled = "remainders.log_exprel_curve"
    definition = staticmethod(lambda x: 1 / x**2 - 1 / (2 * sp.sinh(x / 2)) ** 2)


class OnLogScale(Primitive):
    """A function of x > 0 whose `slope` is in log(x), so that it stays in range wherever x does."""

    def derivative(self, d: Differential) -> Expr:
        return type(self).slope(*self.args) * relative(d, self.args[0])


class Log1mexp(OnLogScale):
    """log(1 - exp(-h))."""

    compiled, bounds = "remainders.log1mexp", (-inf, 0)
    definition = staticmethod(lambda h: log(1 - exp(-h)))
    slope = staticmethod(lambda h: Log1mexpSlope(h))

    def antilog(self) -> Expr:
        return -Expm1(-self.args[0])


class Log1mexpSlope(OnLogScale):
    compiled = "remainders.log1mexp_slope"
    definition = staticmethod(lambda h: h / (exp(h) - 1))
    slope = staticmethod(lambda h: Log1mexpCurve(h))


class Log1mexpCurve(Primitive):
    compiled = "remainders.log1mexp_curve"
    definition = staticmethod(lambda h: h / (exp(h) - 1) * (1 - h - h / (exp(h) - 1)))


class LogAddExp(Primitive):
    """log(exp(a) + exp(b))."""

    compiled = "remainders.log_add_exp"
    definition = staticmethod(lambda a, b: log(exp(a) + exp(b)))

    def derivative(self, d: Differential) -> Expr:
        a, b = self.args
        return Times(Weight(a, b), d(a)) + Times(Weight(b, a), d(b))


class Weight(Primitive):
    """exp(a)/(exp(a) + exp(b))."""

    definition = staticmethod(lambda a, b: exp(a) / (exp(a) + exp(b)))

    def derivative(self, d: Differential) -> Expr:
        a, b = self.args
        return Times(self * Weight(b, a), d(a) - d(b))


class Versine(Primitive):
    compiled, bounds = "elementary.versine", (0, 2)
    definition = staticmethod(lambda x: 1 - sp.cos(x))
    slope = staticmethod(sp.sin)


class Arccot(Primitive):
    """pi/2 - atan(x), between 0 and pi."""

    bounds = (0, float(pi))
    definition = staticmethod(lambda x: pi / 2 - sp.atan(x))
    slope = staticmethod(lambda x: -Rest(x**2))
