"""Declarations made from declarations."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import count

import sympy
from sympy import Eq, Piecewise

from symlik import limits
from symlik.declare.domains import Interval
from symlik.derive.atoms import NotClosed
from symlik.derive.closed import closed_forms
from symlik.derive.declaration import Declaration, symbol
from symlik.derive.numbers import exact
from symlik.derive.support import support
from symlik.errors import DeclarationError

_UNIT = Interval(0, 1)
_LEADING_MASSES = 8
_ROUNDING = sympy.Rational(1, 10**14)


def zero_inflated(base: Declaration) -> Declaration:
    """An extra zero with probability pi, and otherwise a draw from `base`."""
    wide, pi, at_zero = _with_zero(base)
    description = f"An extra zero with probability {pi}; otherwise {base.name}."
    return _at_zero(wide, f"zero_inflated_{base.name}", description, pi + (1 - pi) * at_zero, (1 - pi) * wide.density)


def hurdle(base: Declaration) -> Declaration:
    """Zero with probability pi, and otherwise a draw from `base` that is not zero."""
    wide, pi, at_zero = _with_zero(base)
    description = f"Zero with probability {pi}; otherwise {base.name}, given that it is not zero."
    return _at_zero(wide, f"hurdle_{base.name}", description, pi, (1 - pi) * wide.density / (1 - at_zero))


def truncated(base: Declaration, low: float = -math.inf, high: float = math.inf) -> Declaration:
    """`base`, given that it lies from `low` to `high`, both included."""
    whole = base.window or base.response
    if whole.discrete:
        low, high = -_floor(-low), _floor(high)
    low, high = max(low, whole.low), min(high, whole.high)
    if not low < high:
        raise DeclarationError(f"Those bounds leave at most one value of {base.name}, whose response is in {whole}.")
    if (low, high) == (whole.low, whole.high):
        raise DeclarationError(f"Those bounds cut nothing off {base.name}, whose response is in {whole}.")
    response = Interval(low, high, closed=True, discrete=whole.discrete)
    prefix = "zero_" if whole.discrete and (whole.low, low, high) == (0, 1, whole.high) else ""
    named = replace(
        base,
        name=f"{prefix}truncated_{base.name}",
        description=f"A {base.name} value that is seen only if it is {'among' if whole.discrete else 'in'} {response}.",
    )
    try:
        probability = _probability(base, response)
    except NotClosed:
        return replace(named, window=response)
    y = symbol(base.y.name, response)
    open_ends = replace(
        whole, low=low if low == whole.low else -math.inf, high=high if high == whole.high else math.inf
    )
    density = _confined(base.density.xreplace({base.y: y}) / probability, y, open_ends, response)
    masses = tuple(value for value in base.masses if low <= value <= high)
    return replace(named, y=y, response=response, density=density, cdf=None, masses=masses)


def shifted(base: Declaration, by: float | None = None) -> Declaration:
    """`base` plus a number, or plus a new parameter `loc` if none is given."""
    _require_formula(base)
    old, parameters = base.response, base.parameters
    if by is not None:
        if old.discrete and by != round(by):
            raise DeclarationError(f"{base.name} is discrete, so it can be shifted only by a whole number, not {by}.")
        shift, response = exact(by), replace(old, low=old.low + by, high=old.high + by)
    elif old.discrete or base.masses:
        raise DeclarationError(f"{base.name} has point masses, whose place cannot be estimated. Fix it, as in by=1.")
    else:
        shift, response = symbol(_unused("loc", base), Interval()), Interval()
        parameters = parameters | {shift: Interval()}
    y = symbol(base.y.name, response)
    density = base.density.xreplace({base.y: y - shift})
    return replace(
        base,
        name=f"shifted_{base.name}",
        description=f"A {base.name} value plus {shift}.",
        y=y,
        response=response,
        parameters=parameters,
        density=density if by is not None else _confined(density, y, old, response, shift),
        cdf=None if base.cdf is None else base.cdf.xreplace({base.y: y - shift}),
        masses=tuple(value + (by or 0) for value in base.masses),
    )


def mixture(components: Sequence[Declaration]) -> Declaration:
    """A draw from the first component with probability w1, else from the second with probability w2, and so on."""
    if len(components) < 2:
        raise DeclarationError("A mixture needs two components or more.")
    if len({(each.response.discrete, each.masses) for each in components}) > 1:
        raise DeclarationError("A mixture's components must be all discrete or all continuous, with the same masses.")
    for each in components:
        _require_formula(each)
    response = _hull(each.response for each in components)
    known = {name: domain for each in components for name, domain in each.known.items()}
    mixed = replace(
        components[0],
        name="_".join(["mixture", *(each.name for each in components)]),
        description=f"A mixture of {', '.join(each.name for each in components)}.",
        y=symbol(components[0].y.name, response),
        response=response,
        parameters={},
        known=known,
        cdf=None,
        links={},
        starts={},
        parts={},
    )
    densities = []
    for index, component in enumerate(components):
        renamed = {component.y: mixed.y}
        for old, domain in component.parameters.items():
            new = renamed[old] = symbol(_unused(f"{old}{'_' * old.name[-1].isdigit()}{index + 1}", mixed), domain)
            mixed.parameters[new] = domain
            first, last = component.parts.get(old.name, (0, 1))
            mixed.parts[new.name] = ((index + first) / len(components), (index + last) / len(components))
            if old.name in component.links:
                mixed.links[new.name] = component.links[old.name]
            # The same start in two components would keep them the same for ever.
            if old.name in component.starts and sum(each.name == component.name for each in components) == 1:
                mixed.starts[new.name] = component.starts[old.name]
        densities.append(_confined(component.density.xreplace(renamed), mixed.y, component.response, response))
    addends, left = [], sympy.S.One
    for index, density in enumerate(densities[:-1]):
        weight = symbol(_unused(f"w{index + 1}", mixed), _UNIT)
        mixed.parameters[weight], mixed.starts[weight.name] = _UNIT, 1 / (len(components) - index)
        addends.append(left * weight * density)
        left *= 1 - weight
    return replace(mixed, density=sympy.Add(*addends, left * densities[-1]))


def _require_formula(base: Declaration) -> None:
    if base.window:
        raise DeclarationError(
            f"{base.name} has no formula to build on: the probability of what it keeps is computed numerically. "
            "Truncate last, or declare the whole family with cdf=."
        )


def _unused(name: str, declaration: Declaration) -> str:
    taken = {each.name for each in declaration.domains}
    return next(each for each in (f"{name}_{n}" if n > 1 else name for n in count(1)) if each not in taken)


def _floor(value: float) -> float:
    return math.floor(value) if math.isfinite(value) else value


def _hull(domains: Iterable[Interval]) -> Interval:
    """The least interval that holds them all."""
    parts = list(domains)
    low, high = min(part.low for part in parts), max(part.high for part in parts)
    closed = any(part.closed and {part.low, part.high} & ({low, high} - {-math.inf, math.inf}) for part in parts)
    return Interval(low, high, closed, parts[0].discrete)


def _confined(density: sympy.Expr, y: sympy.Symbol, own: Interval, wide: Interval, shift: sympy.Expr = 0) -> sympy.Expr:
    """A density that holds for y - shift in `own`, made zero on the rest of `wide`."""
    below, above = (sympy.Le, sympy.Ge) if own.closed else (sympy.Lt, sympy.Gt)
    bounds = [
        within(y, shift + exact(end))
        for within, end, wide_end in ((above, own.low, wide.low), (below, own.high, wide.high))
        if math.isfinite(end) and (end != wide_end or own.closed != wide.closed)
    ]
    return Piecewise((density, sympy.And(*bounds)), (0, True))


def _with_zero(base: Declaration) -> tuple[Declaration, sympy.Symbol, sympy.Expr]:
    """The family on a response that includes 0 and with a parameter pi; that parameter; and its own mass at 0."""
    _require_formula(base)
    old = base.response
    response = replace(old, low=min(old.low, 0), high=max(old.high, 0))
    if 0 in (response.low, response.high):
        response = replace(response, closed=True)
    y, pi = symbol(base.y.name, response), symbol(_unused("pi", base), _UNIT)
    density = base.density.xreplace({base.y: y})
    # Zero gets a branch of its own, so only a gap beside it, or another end that is now closed, needs a condition.
    if old.discrete and (old.low > 1 or old.high < -1):
        density = _confined(density, y, old, response)
    elif not old.discrete:
        own = replace(old, low=old.low or -math.inf, high=old.high or math.inf)
        density = _confined(density, y, own, response)
    has_mass = 0 in base.masses or (old.discrete and old.low <= 0 <= old.high)
    masses = base.masses if old.discrete else tuple(sorted({*base.masses, 0.0}))
    wide = replace(base, y=y, response=response, density=density, parameters=base.parameters | {pi: _UNIT})
    return replace(wide, masses=masses), pi, base.density.subs(base.y, 0) if has_mass else sympy.S.Zero


def _at_zero(wide: Declaration, name: str, description: str, zero: sympy.Expr, rest: sympy.Expr) -> Declaration:
    density = Piecewise((zero, Eq(wide.y, 0)), (rest, True))
    return replace(wide, name=name, description=description, density=density, cdf=None)


def _mass(base: Declaration, count: int) -> sympy.Expr:
    """One count's probability, with gamma(a + 2) as a(a + 1)gamma(a), so that the gamma functions cancel."""

    def stepped_down(argument: sympy.Expr) -> sympy.Expr:
        steps, start = argument.as_coeff_Add()
        if steps.is_Integer and 0 < steps <= _LEADING_MASSES * 2 and start.is_positive:
            return sympy.gamma(start) * sympy.Mul(*(start + step for step in range(steps)))
        return sympy.gamma(argument)

    return base.density.subs(base.y, count).replace(sympy.gamma, stepped_down)


def _masses(base: Declaration, first: float, last: float) -> sympy.Expr:
    counts = range(int(first), int(last) + 1) if first <= last and math.isfinite(last - first) else ()
    return sympy.Add(*(_mass(base, each) for each in counts))


def _probability(base: Declaration, kept: Interval) -> sympy.Expr:
    """The probability of an interval, as a sum of masses or from the cdf."""
    if base.window:
        raise NotClosed
    whole = base.response
    if whole.discrete:
        outside = sum(abs(a - b) for a, b in ((kept.low, whole.low), (kept.high, whole.high)) if a != b)
        # A sum of the kept masses cannot cancel, as 1 less the others can.
        if kept.high - kept.low < limits.TRUNCATED_TERMS:
            return _masses(base, kept.low, kept.high)
        if outside <= limits.TRUNCATED_TERMS:
            rest = 1 - _masses(base, whole.low, kept.low - 1) - _masses(base, kept.high + 1, whole.high)
            return rest if outside == 1 or kept.low == whole.low else _without_cancellation(base, kept.low, rest)
    below_low, above_low = _tails(base, kept.low - whole.discrete)
    below_high, above_high = _tails(base, kept.high)
    if kept.low == whole.low or kept.high == whole.high:
        # Where a moving support leaves the bounds, the density is 0 whatever it is divided by.
        tail = below_high if kept.low == whole.low else above_low
        if tail.is_Piecewise:
            return Piecewise(*((1 if value == 0 else value, where) for value, where in tail.args))
        return tail
    return Piecewise((above_low - above_high, below_low > sympy.S.Half), (below_high - below_low, True))


def _without_cancellation(base: Declaration, low: float, rest: sympy.Expr) -> sympy.Expr:
    """`rest`, or the first few masses from `low` where they are all that rounding lets `rest` see of itself."""
    first = _masses(base, low, low + _LEADING_MASSES - 1)
    shortfall = rest - first
    # SymPy takes exponential time over a condition with many branches, so bounds such as y <= n are left out of it.
    # That can overstate `first` only if the support ends among its masses, and then it is the exact sum.
    ends = support(base)
    if ends and ends[0].is_number:
        bounded = (each for each in shortfall.atoms(Piecewise) if each.args[1:] == ((0, True),))
        shortfall = shortfall.xreplace({each: each.args[0].expr for each in bounded})
    return rest if shortfall.has(Piecewise) else Piecewise((first, shortfall < _ROUNDING), (rest, True))


def _tails(base: Declaration, at: float) -> tuple[sympy.Expr, sympy.Expr]:
    """P(Y <= at) and P(Y > at)."""
    forms = closed_forms(base).tails
    if forms is None or base.masses:
        raise NotClosed
    if not base.response.low - base.response.discrete < at < base.response.high:
        return (sympy.S.One, sympy.S.Zero) if at >= base.response.high else (sympy.S.Zero, sympy.S.One)
    bound = exact(at)
    low, high = support(base) or (-sympy.oo, sympy.oo)
    before = bound < low if base.response.discrete else bound <= low
    cdf, sf = (form.subs(base.y, bound) for form in (forms.cdf, forms.sf))
    return Piecewise((0, before), (1, bound >= high), (cdf, True)), Piecewise(
        (1, before), (0, bound >= high), (sf, True)
    )
