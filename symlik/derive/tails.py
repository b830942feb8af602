"""The cdf, the survival function and the quantile in closed form.

The density's own factors suggest a few standard tail probabilities. Quadrature then says which, if any, is right.
"""

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import sympy
from sympy import Piecewise, S, atan, erf, erfc, erfcinv, exp, log, pi, sqrt, tan

from symlik.derive.atoms import Branches, NotClosed, addends, branches, expanded, runs_out, size, split
from symlik.derive.declaration import Declaration
from symlik.derive.evaluation import evaluate
from symlik.derive.peeling import peel, power
from symlik.derive.probes import TOLERANCE, Probe, probes
from symlik.derive.stable import stable
from symlik.derive.substitution import signed_root
from symlik.derive.tidy import oriented, tidy

Q = sympy.Symbol("[probability]", positive=True)
_MOST_FORMS = 24
_LARGEST_DENSITY = 400
_FAR_TAIL = 1e-16
_NEAR_END = sympy.Rational(1, 10_000)


@dataclass(frozen=True)
class Tails:
    """P(Y <= y) and P(Y > y) inside the support, and the quantile at Q.

    Each tail is written to be accurate where it is small, unless one of them is a difference that `cancels`.
    """

    cdf: sympy.Expr
    sf: sympy.Expr
    quantile: sympy.Expr | None = None
    cancels: bool = False


@dataclass(frozen=True)
class _Form:
    """A tail of a standard `variable`, and the other tail; then the variable where each of them equals Q."""

    tail: sympy.Expr
    other: sympy.Expr
    variable: sympy.Expr
    at_tail: sympy.Expr
    at_other: sympy.Expr

    def flipped(self) -> "_Form":
        return _Form(self.other, self.tail, self.variable, self.at_other, self.at_tail)


def tails(declaration: Declaration) -> Tails:
    """The tails that follow from the density. Raises NotClosed if no guess is right.

    >>> from symlik.catalogue import declarations
    >>> tails(declarations()["exponential"]).sf
    exp(-rate*y)
    """
    found = probes(declaration)
    for guess in _guesses(declaration, found) if found else ():
        if _confirmed(guess, declaration, found):
            return guess if guess.quantile is None or _inverts(guess, found) else replace(guess, quantile=None)
    raise NotClosed


def declared_tails(declaration: Declaration) -> Tails | None:
    """The tails from a declared cdf, which need not have been written with either of them in mind."""
    return None if declaration.cdf is None else Tails(declaration.cdf, 1 - declaration.cdf, cancels=True)


def wears(tail: sympy.Expr, declaration: Declaration, upper: bool) -> bool:
    """Whether even its stable form loses digits in float64, far out in one probe's tail."""
    found, order = probes(declaration), -1 if upper else 1
    if not found:
        return False
    y = found[0].nodes[::order][np.searchsorted(np.cumsum(found[0].masses[::order]), _FAR_TAIL)]
    point = {**found[0].point, declaration.y: y}
    value = tail.xreplace({symbol: sympy.Float(number, 50) for symbol, number in point.items()}).evalf(50)
    rounded = evaluate(stable(tail, {}, declaration.domains), point)
    return bool(value.is_Float and abs(rounded - float(value)) > 1e-10 * float(value))


def _confirmed(guess: Tails, declaration: Declaration, found: tuple[Probe, ...]) -> bool:
    for probe in found:
        if not np.allclose([probe.at(guess.cdf), 1 - probe.at(guess.sf)], probe.cdf, 0, TOLERANCE):
            return False
    return declaration.response.discrete or found[0].proportional(guess.sf.diff(declaration.y), declaration.density)


def _inverts(guess: Tails, found: tuple[Probe, ...]) -> bool:
    returned = [evaluate(guess.quantile, {**probe.point, Q: probe.at(guess.cdf)}) for probe in found]
    return all(np.allclose(each, probe.typical, TOLERANCE) for each, probe in zip(returned, found, strict=True))


def _guesses(declaration: Declaration, found: tuple[Probe, ...]) -> Iterator[Tails]:
    y, parts = declaration.y, branches(declaration)
    low, high = parts.ends
    if size(parts.general) > _LARGEST_DENSITY:
        return
    if declaration.response.discrete:
        yield from _geometric(parts, y, low) if high.is_infinite else ()
        return
    constant, rest = parts.general.as_independent(y, as_Add=False)
    if rest.is_Add or parts.special:
        yield from _mixture([constant * term for term in sympy.Add.make_args(rest)], parts, y, found)
    if not parts.special:
        for form in _forms(parts.general, y):
            for each in (form, form.flipped()):
                with contextlib.suppress(NotClosed):
                    yield _rescaled(each, y, (low, high), found)
        yield from _two_sided(parts.general, y, found) if low.is_infinite and high.is_infinite else ()
        yield from _polynomial_times_exponential(parts.general, y) if high.is_infinite else ()


def _factors(density: sympy.Expr, y: sympy.Symbol) -> tuple[sympy.Expr, dict[sympy.Expr, sympy.Expr]]:
    """The part in y of a product, as exp(exponent) times powers of bases."""
    exponent, powers = S.Zero, dict[sympy.Expr, sympy.Expr]()
    for factor in sympy.Mul.make_args(density.as_independent(y, as_Add=False)[1]):
        base, own = factor.as_base_exp()
        if own.has(y):
            exponent += own * log(base)
        else:
            powers[base] = powers.get(base, S.Zero) + own
    return exponent, powers


def _forms(density: sympy.Expr, y: sympy.Symbol) -> Iterator[_Form]:
    def forms() -> Iterator[_Form]:
        exponent, powers = _factors(density, y)
        terms = addends(exponent, y)
        for part in dict.fromkeys([exponent, *terms, *(exponent - term for term in terms)]):
            if part.has(y):
                yield _Form(exp(part), 1 - exp(part), -part, -log(Q), -log(1 - Q))
        for base, own in powers.items():
            c, g = base.as_independent(y, as_Add=True)
            raised = expanded(own + 1)
            if raised == 0 and c != 0:
                yield _arctangent(signed_root(g / c, y))
            elif raised == -1 and c != 0:
                yield _Form(1 / (1 + g / c), 1 / (1 + c / g), g / c, (1 - Q) / Q, Q / (1 - Q))
            elif raised != 0:
                for each in [base] if c == 0 else [1 + g / c, 1 + c / g]:
                    yield _Form(each**raised, 1 - each**raised, each, power(Q, 1 / raised), (1 - Q) ** (1 / raised))
        for part in dict.fromkeys([exponent, *terms] if terms else []):
            z, deviate = signed_root(-2 * part, y), sqrt(2) * erfcinv(2 * Q)
            yield _Form(erfc(z / sqrt(2)) / 2, erfc(-z / sqrt(2)) / 2, z, deviate, -deviate)

    return itertools.islice(forms(), _MOST_FORMS)


def _arctangent(z: sympy.Expr) -> _Form:
    deviate = Piecewise((1 / tan(pi * Q, evaluate=False), 2 * Q < 1), (-1 / tan(pi * (1 - Q), evaluate=False), True))
    return _Form(S.Half - atan(z) / pi, S.Half + atan(z) / pi, z, deviate, -deviate)


def _rescaled(form: _Form, y: sympy.Symbol, ends: tuple[sympy.Expr, sympy.Expr], found: tuple[Probe, ...]) -> Tails:
    """The tails, if the cdf is linear in the form's tail. A truncated family covers only part of that tail's range."""
    limits = np.array([_limits(probe.at(form.tail), probe.cdf) for probe in found])

    def reached(column: np.ndarray, end: sympy.Expr) -> sympy.Expr | None:
        whole = [S(n) for n in (0, 1) if np.allclose(column, n, 0, TOLERANCE / 10)]
        if whole and runs_out(form.variable, y, end):
            return whole[0]
        if end.has(Piecewise, sympy.Max, sympy.Min):
            raise NotClosed
        return None

    first, last = map(reached, limits.T, ends)
    if (first, last) == (0, 1):
        return Tails(form.tail, form.other, _quantile(form.variable, form.at_tail, y, found))
    if 1 in (first, last):  # the flipped form has a zero there, and keeps its digits
        raise NotClosed
    start, stop = (
        form.tail.xreplace({y: end}) if at is None else at for at, end in zip((first, last), ends, strict=True)
    )
    if any(each.base == 0 or each.base.is_infinite for each in (start + stop).atoms(sympy.Pow)):
        raise NotClosed  # the limit depends on the sign of the exponent
    if 0 not in (start, stop):
        return Tails((form.tail - start) / (stop - start), (stop - form.tail) / (stop - start), cancels=True)
    share = form.tail / (start + stop)
    rest = erf(share.args[0]) if isinstance(share, erfc) else 1 - share
    quantile = _quantile(form.variable, form.at_tail.xreplace({Q: start * (1 - Q) + stop * Q}), y, found)
    if quantile is not None:
        quantile = Piecewise((quantile, Q > _NEAR_END if stop == 0 else Q < 1 - _NEAR_END), (S.NaN, True))
    cdf, sf = (rest, share) if stop == 0 else (share, rest)
    return Tails(cdf, sf, quantile, cancels=rest.is_Add)


def _limits(tail: np.ndarray, cdf: np.ndarray) -> np.ndarray:
    """What the tail would be where the cdf is 0 and 1."""
    if len(cdf) < 4 or not np.isfinite(tail).all():
        raise NotClosed
    slope = (tail[-1] - tail[0]) / (cdf[-1] - cdf[0])
    if not np.abs(tail - tail[0] - slope * (cdf - cdf[0])).max() < TOLERANCE * abs(slope):
        raise NotClosed
    return tail[0] + slope * (np.array([0, 1]) - cdf[0])


def _quantile(variable: sympy.Expr, value: sympy.Expr, y: sympy.Symbol, found: tuple[Probe, ...]) -> sympy.Expr | None:
    standard = sympy.Symbol("[standard]", real=True)
    with contextlib.suppress(NotClosed):
        for inverse in peel(variable, standard, y):
            probe = found[0]
            if np.allclose(evaluate(inverse, {**probe.point, standard: probe.at(variable)}), probe.typical):
                return inverse.xreplace({standard: value})
    return None


def _weighted(term: sympy.Expr, y: sympy.Symbol, found: tuple[Probe, ...]) -> tuple[sympy.Expr, _Form]:
    """A term of the density as a weight times the slope of a rising tail."""
    for form in _forms(term, y):
        slope = form.tail.diff(y)
        ratios = [probe.at(term / slope) for probe in found]
        if all(np.allclose(ratio, ratio[0], TOLERANCE, 0) for ratio in ratios):
            weight = sympy.powsimp(sympy.expand_power_base(term / slope)).as_independent(y, as_Add=False)[0]
            rising = ratios[0][0] > 0
            return oriented(tidy(weight if rising else -weight), found[-1].point), form if rising else form.flipped()
    raise NotClosed


def _mixture(terms: list[sympy.Expr], parts: Branches, y: sympy.Symbol, found: tuple[Probe, ...]) -> Iterator[Tails]:
    with contextlib.suppress(NotClosed):
        components = [_weighted(term, y, found) for term in terms[:6]]
        if not all(runs_out(form.variable, y, end) for _, form in components for end in parts.ends):
            return
        cdf, sf = (sympy.Add(*(w * getattr(form, side) for w, form in components)) for side in ("tail", "other"))
        for point, mass in parts.special.items():
            cdf += Piecewise((mass, y >= point), (0, True))
            sf += Piecewise((0, y >= point), (mass, True))
        yield Tails(cdf, sf, cancels=any(probe.at(w)[0] < 0 for w, _ in components for probe in found))


def _two_sided(density: sympy.Expr, y: sympy.Symbol, found: tuple[Probe, ...]) -> Iterator[Tails]:
    """A density with one kink, which has a tail of its own on each side."""
    kinks = [call for call in density.atoms(sympy.Abs) if call.has(y)]
    if len(kinks) != 1:
        return
    inner = kinks[0].args[0]
    inner = inner if found[0].at(inner.diff(y))[0] > 0 else -inner
    with contextlib.suppress(NotClosed):
        (v, left), (w, right) = (_weighted(density.xreplace({kinks[0]: side * inner}), y, found) for side in (-1, 1))
        # Each side's formula is the one that vanishes at its own end.
        below, above = v * (left.other if left.tail.is_Add else left.tail), w * right.other
        yield Tails(Piecewise((below, inner < 0), (1 - above, True)), Piecewise((1 - below, inner < 0), (above, True)))


def _polynomial_times_exponential(density: sympy.Expr, y: sympy.Symbol) -> Iterator[Tails]:
    """Integration by parts ends, and leaves a survival function."""
    exponent, _ = _factors(density, y)
    rate = -exponent.diff(y)
    if rate == 0 or rate.has(y):
        return
    sf = S.Zero
    for atom, c in split(sympy.powsimp(density * exp(-exponent)), [y]).items():
        degree = atom.as_base_exp()[1] if atom != 1 else S.Zero
        if not (degree.is_Integer and 0 <= degree <= 8 and atom == y**degree):
            return
        sf += sum(c * sympy.ff(degree, j) * y ** (degree - j) / rate ** (j + 1) for j in range(degree + 1))
    sf = sympy.Add(*(tidy(c) * atom for atom, c in split(sf, [y]).items())) * exp(exponent)
    yield Tails(1 - sf, sf, cancels=True)


def _geometric(parts: Branches, y: sympy.Symbol, low: sympy.Expr) -> Iterator[Tails]:
    """Counts whose probabilities fall by a constant ratio."""
    exponent, powers = _factors(parts.general, y)
    logs = split(exponent.diff(y), [y])
    if not powers.keys() - {S.One} and set(logs) == {S.One} and not parts.special:
        sf = tidy(exp(logs[S.One])) ** (y + 1 - low)
        yield Tails(1 - sf, sf)
