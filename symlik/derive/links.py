"""Parameters as functions of their predictors."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

import sympy
from sympy import erfc, erfcinv, exp, log, sqrt

from symlik.declare.domains import Interval
from symlik.declare.links import default_link, link_name
from symlik.derive.declaration import ETA, THETA, Declaration, LinkFormula, symbol
from symlik.derive.numbers import exact
from symlik.errors import DeclarationError

_LINE, _POSITIVE, _UNIT = Interval(), Interval(0), Interval(0, 1)
# The link, its inverse, and the parameter values that it is defined on.
_BUILT_IN = {
    "identity": (THETA, ETA, _LINE),
    "log": (log(THETA), exp(ETA), _POSITIVE),
    "logit": (log(THETA) - log(1 - THETA), 1 / (1 + exp(-ETA)), _UNIT),
    "probit": (-sqrt(2) * erfcinv(2 * THETA), erfc(-ETA / sqrt(2)) / 2, _UNIT),
    "cloglog": (log(-log(1 - THETA)), 1 - exp(-exp(ETA)), _UNIT),
    "inverse": (1 / THETA, 1 / ETA, _LINE),
    "sqrt": (sqrt(THETA), ETA**2, _POSITIVE),
}


@dataclass(frozen=True)
class Linked:
    """A parameter `theta` in `domain`, and its predictor `eta`, which maps into that domain from `predictors`."""

    theta: sympy.Symbol
    domain: Interval
    eta: sympy.Symbol
    predictors: Interval
    name: str
    link: sympy.Expr  # in theta
    inverse: sympy.Expr  # in eta


def linked(theta: sympy.Symbol, domain: Interval, link: str | LinkFormula | None = None) -> Linked:
    """A parameter under a link, or under its domain's default."""
    if isinstance(link, LinkFormula):
        formula, predictors = link, _own_predictors(link, theta, _reach(link, domain))
    else:
        formula, reach = _built_in(link or default_link(domain), domain)
        low, high = max(domain.low, reach.low), min(domain.high, reach.high)
        if low >= high:
            raise DeclarationError(f"The {formula.name} link is for values in {reach}, but {theta} is in {domain}.")
        onto = formula.name != "sqrt" and (low, high) == (reach.low, reach.high)
        whole = onto or (formula.name == "inverse" and low < 0 < high)
        predictors = _LINE if whole else _image(formula.link, low, high)
    # The brackets keep the name apart from any that a declaration can hold.
    eta = symbol(f"eta[{theta.name}]", predictors)
    forward, inverse = formula.link.xreplace({THETA: theta}), formula.inverse.xreplace({ETA: eta})
    return Linked(theta, domain, eta, predictors, formula.name, forward, inverse)


def links_of(declaration: Declaration) -> list[Linked]:
    """Each of a family's parameters under its link."""
    chosen: Mapping[str, str | LinkFormula] = declaration.links
    return [linked(theta, domain, chosen.get(theta.name)) for theta, domain in declaration.parameters.items()]


def _built_in(name: str, domain: Interval) -> tuple[LinkFormula, Interval]:
    kind, _, plain = name.rpartition(" ")
    if kind != "scaled":
        name = link_name(name, domain)
        kind, _, plain = name.rpartition(" ")
    link, inverse, reach = _BUILT_IN[plain]
    if not kind:
        return LinkFormula(name, link, inverse), reach
    low, high = exact(domain.low), exact(domain.high)
    origin, width = (high, -1) if kind == "reflected" else (low, 1 if kind == "shifted" else high - low)
    return LinkFormula(name, link.xreplace({THETA: (THETA - origin) / width}), origin + width * inverse), domain


def _inside(low: float, high: float, t: sympy.Expr) -> sympy.Expr:
    """A point between two ends, which it nears as t goes to minus or plus infinity."""
    if math.isinf(low) and math.isinf(high):
        return sympy.sinh(t)
    if math.isinf(low) or math.isinf(high):
        return exact(low) + exp(t) if math.isinf(high) else exact(high) - exp(-t)
    return exact(low) + (exact(high) - exact(low)) / (1 + exp(-t))


def _value(expr: sympy.Expr, argument: sympy.Symbol, at: sympy.Expr) -> sympy.Expr:
    digits = 120  # enough to tell 1 - exp(-200) from 1
    expr = expr.replace(erfcinv, lambda x: sympy.erfinv(1 - x))  # SymPy evaluates only the second
    return expr.xreplace({argument: sympy.N(at, digits)}).evalf(digits)


def _image(link: sympy.Expr, low: float, high: float) -> Interval:
    """What a monotone link maps an interval to. An end is infinite if the link is still moving as it nears it."""
    ends = []
    for side in (-1, 1):
        near, nearer, nearest = (_value(link, THETA, _inside(low, high, sympy.S(side * t))) for t in (50, 100, 200))
        step, next_step = nearer - near, nearest - nearer
        if abs(next_step) > abs(step) / 2:
            ends.append(math.copysign(math.inf, 1 if next_step > 0 else -1))
        else:
            ends.append(0.0 if abs(nearest) <= abs(next_step) else float(nearest))
    return Interval(min(ends), max(ends))


def _reach(formula: LinkFormula, domain: Interval) -> Interval:
    """The domain, or the part of it that the whole line maps onto if the link has no value near one of its ends."""
    ends = (_value(formula.link, THETA, _inside(domain.low, domain.high, exact(t))) for t in (-50, 50))
    if all(end.is_real for end in ends):
        return domain
    low, high = sorted(_limit(formula.inverse, side) for side in (-1, 1))
    return Interval(low, high) if domain.low <= low < high <= domain.high else domain


def _limit(inverse: sympy.Expr, side: int) -> float:
    """Where an inverse link is heading as the predictor goes to infinity on one side."""
    far, farther = (_value(inverse, ETA, side * sympy.Integer(10) ** power) for power in (2, 4))
    if not (far.is_real and farther.is_real):
        return math.nan
    return math.copysign(math.inf, farther) if abs(farther) > 2 * (abs(far) + 1) else round(float(farther), 15)


def _own_predictors(formula: LinkFormula, theta: sympy.Symbol, domain: Interval) -> Interval:
    """Check a user's link on points across the domain, and give its image."""
    etas = []
    for t in (-50, -3, -1, -0.3, 0.2, 1, 3):
        point = sympy.N(_inside(domain.low, domain.high, exact(t)), 120)
        eta = _value(formula.link, THETA, point)
        if not (eta.is_real and eta.is_finite):
            raise DeclarationError(f"The link {formula.name!r} is not a real number at {theta} = {float(point):.4g}.")
        back = _value(formula.inverse, ETA, eta)
        if not (back.is_real and abs(back - point) <= 1e-9 * (1 + abs(point))):
            raise DeclarationError(
                f"The inverse of the link {formula.name!r} does not undo it: "
                f"{theta} = {float(point):.4g} comes back as {back.evalf(4)}."
            )
        etas.append(eta)
    if len({bool(before < after) for before, after in pairwise(etas)}) > 1:
        raise DeclarationError(f"The link {formula.name!r} is not monotone over {domain}, the domain of {theta}.")
    return _image(formula.link, domain.low, domain.high)
