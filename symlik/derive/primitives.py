"""The functions that a kernel may hold, and the last rewriting that brings an expression down to them."""

from collections.abc import Callable

import sympy as sp
from sympy import Expr, S, exp, log

from symlik.derive import gamma_functions as gammas
from symlik.derive import special_functions as specials
from symlik.derive import stable_functions as stables
from symlik.derive.stable_functions import Log1p, Primitive, Share, Times, antilog, exponent_of
from symlik.derive.vocabulary import RECIPROCALS


class Exp(Primitive):
    """exp(x), of which SymPy leaves powers as they are, so that one call serves them all."""

    compiled = "elementary.exp"
    definition = slope = staticmethod(exp)


class Negated(Primitive):
    """-x, kept apart from x so that f(x) and f(-x) share their work."""

    compiled = "elementary.negated"
    definition = staticmethod(lambda x: -x)


class Power(Primitive):
    compiled = "elementary.power"
    definition = staticmethod(lambda base, exponent: base**exponent)


class Larger(Primitive):
    compiled = "elementary.maximum"
    definition = staticmethod(sp.Max)


class Smaller(Primitive):
    compiled = "elementary.minimum"
    definition = staticmethod(sp.Min)


class Softplus(Primitive):
    compiled = "remainders.softplus"
    definition = staticmethod(lambda x: log(1 + exp(x)))


class Expit(Primitive):
    compiled = "remainders.expit"
    definition = staticmethod(lambda x: 1 / (1 + exp(-x)))


class LogGap(Primitive):
    compiled = "remainders.log_gap"
    definition = staticmethod(lambda x, logarithm: x - logarithm)


class LogGap3(Primitive):
    compiled = "remainders.log_gap3"
    definition = staticmethod(lambda x, logarithm: logarithm - x + x**2 / 2)


class LogNearOne(Primitive):
    compiled = "elementary.log_near_one"
    definition = staticmethod(lambda x, excess: log(x))


class LogFittedOrTiny(Primitive):
    compiled = "remainders.log_fitted"
    definition = staticmethod(lambda count, total, part, log_part, gap: log(total * part / count))


class SignedDigamma(Primitive):
    compiled = "special.digamma"
    definition = staticmethod(gammas.Digamma.definition)


class SignedTrigamma(Primitive):
    compiled = "special.trigamma"
    definition = staticmethod(gammas.Trigamma.definition)


def _compiled_kinds(kind: type[Primitive]) -> dict[type[sp.Function], str]:
    found = {kind: kind.compiled} if kind.compiled else {}
    return found | {k: name for child in kind.__subclasses__() for k, name in _compiled_kinds(child).items()}


_ELEMENTARY = "exp log sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh sign floor ceiling"
_SPECIAL = "gamma loggamma erf erfc erfinv erfcinv"

# Each function class that `lower` may leave, and its "module.function" in symlik.numerics.
COMPILED: dict[type[sp.Function], str] = {
    sp.Abs: "elementary.absolute",
    **{getattr(sp, name): f"elementary.{name}" for name in _ELEMENTARY.split()},
    **{getattr(sp, name): f"special.{name}" for name in _SPECIAL.split()},
    **_compiled_kinds(Primitive),
}

# SymPy's functions that are compiled as an expression in others.
SYNONYMS: dict[type, Callable[..., Expr]] = {
    **RECIPROCALS,
    sp.Heaviside: lambda x, middle: sp.Piecewise((0, x < 0), (1, x > 0), (middle, True)),
}


def lower(expr: Expr) -> Expr:
    """Rewrite in arithmetic, whole and half powers, Piecewise and the functions of COMPILED.

    A function that cannot be compiled is left as it is.

    >>> lower(Log1p(exp(sp.Symbol("x"))))
    Softplus(x)
    """
    done: dict[sp.Basic, sp.Basic] = {}

    def visit(part: sp.Basic) -> sp.Basic:
        if part.is_Atom:
            return part
        if part not in done:
            expanded = _expanded(part)
            done[part] = visit(expanded) if expanded is not None else _finished(part, [*map(visit, part.args)])
        return done[part]

    return visit(sp.sympify(expr))


def _signed(x: Expr) -> Expr:
    return Negated(-x) if x.could_extract_minus_sign() else x


def _expanded(part: sp.Basic) -> Expr | None:
    """The part in terms of functions that are nearer to the compiled ones."""
    kind, args = part.func, part.args
    if kind in SYNONYMS:
        return SYNONYMS[kind](*args)
    if kind in (Log1p, Share) and (x := exponent_of(args[0])) is not None:
        return (Softplus if kind is Log1p else Expit)(_signed(x))
    if kind in (stables.LogTail2, stables.LogTail3):
        gap = (Negated(Share(*args)), Negated(Log1p(*args)))
        return LogGap(*gap) if kind is stables.LogTail2 else -LogGap3(*gap)
    if kind is stables.Weight:
        return Expit(_signed(args[0] - args[1]))
    if kind is stables.Arccot:
        return sp.atan2(1, *args, evaluate=False)
    if kind is specials.LogI0:
        return specials.LogScaledI0(*args) + abs(args[0])
    if kind is sp.besseli and args[0] in (0, 1):
        return exp(specials.LogI0(args[1])) * specials.BesselRatio(args[1]) ** args[0]
    if kind is sp.polygamma and args[0] in (0, 1):
        return (SignedDigamma, SignedTrigamma)[args[0]](args[1])
    if kind in (sp.factorial, sp.binomial, sp.beta):
        return part.rewrite(sp.gamma)
    if kind in (sp.Max, sp.Min):
        return (Larger if kind is sp.Max else Smaller)(args[0], kind(*args[1:]))
    return _expanded_deviance(kind, args)


def _expanded_deviance(kind: type, args: tuple[Expr, ...]) -> Expr | None:
    if kind is gammas.CountDeviance:
        n, mean, log_mean = args
        gap = Negated(n - mean)  # kept whole, or the sum around it would take its terms one by one
        return gap - Times(n, _log_fitted(n, S.One, mean, log_mean, gap))
    if kind is gammas.SplitDeviance:
        return gammas.SplitDeviance.definition(*args)
    if kind in (gammas.LogFitted, gammas.FittedGap):
        a, b, log_p, log_q = args
        # Both sides must see the very same gap, for its rounding error to cancel between them.
        gap = _signed(b * antilog(log_p) - a * antilog(log_q))
        fitted = _log_fitted(a, a + b, antilog(log_p), log_p, gap)
        return fitted if kind is gammas.LogFitted else LogGap(gap / a, fitted)
    return None


def _log_fitted(count: Expr, total: Expr, part: Expr, log_part: Expr, gap: Expr) -> Expr:
    if isinstance(log_part, (log, Log1p)):
        return LogNearOne(total * part / count, stables.Ratio(gap, count))
    if isinstance(part, Share) and (x := exponent_of(part.args[0])) is not None:
        log_part = _signed(x)  # all that is left of it where the part is tiny
    return LogFittedOrTiny(count, total, part, log_part, gap)


def _finished(part: sp.Basic, args: list[sp.Basic]) -> sp.Basic:
    """The part's own function, applied to arguments that are lowered."""
    kind = part.func
    if kind is exp:
        multiple, x = args[0].as_content_primitive(radical=False) if args[0].is_Add else args[0].as_coeff_Mul()
        if x.is_Symbol and (2 * multiple).is_Integer and abs(multiple) <= 4:
            return Exp(x) ** multiple
        return Exp(sp.sign(multiple) * x) ** abs(multiple) if multiple in (-2, 2) else Exp(*args)
    if kind is sp.Pow and not (2 * args[1]).is_Integer:
        return Power(*args)
    if kind is stables.Log1mexp and (x := exponent_of(part.args[0])) is not None:
        return sp.Piecewise((lower(x), lower(x) < -50), (kind(*args), True))  # the hazard may underflow
    if kind in (specials.Phi, specials.LogPhi, specials.Mills, specials.MillsExcess, specials.NormalDensity):
        return kind(_signed(args[0]))
    if kind in (sp.erfc, sp.atan2, sp.loggamma):
        return kind(*args, evaluate=False)
    return kind(*args)
