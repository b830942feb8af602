"""Sufficient statistics, and the estimates that the score equations give in closed form."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import sympy
from sympy import Piecewise, S

from symlik.derive.atoms import NotClosed, Split, branches, combined, expanded, size, split
from symlik.derive.declaration import Declaration
from symlik.derive.evaluation import evaluate
from symlik.derive.logarithm import log_density
from symlik.derive.probes import TOLERANCE, Probe, probes
from symlik.derive.support import alive
from symlik.derive.tidy import factored, oriented, tidy

_MOST_STATISTICS = 16
_LARGEST_EQUATION = 200


@dataclass(frozen=True)
class Statistics:
    """The part of the nll that is linear in functions of the data, and the estimates that follow from it.

    `means` has a symbol for the sample mean of each function; `nll` and `estimates` are written in those. If the
    statistics are `sufficient`, a sample's mean nll is `nll` plus the mean of `constant`.
    """

    means: dict[sympy.Symbol, sympy.Expr]
    nll: sympy.Expr
    constant: sympy.Expr
    sufficient: bool
    estimates: dict[sympy.Symbol, sympy.Expr]


def statistics(declaration: Declaration) -> Statistics:
    """Split the nll by what depends on the data. Raises NotClosed if the support depends on a parameter.

    >>> from symlik.catalogue import declarations
    >>> list(statistics(declarations()["gamma"]).means.values())
    [y, log(y)]
    """
    parameters, possible = list(declaration.parameters), alive(declaration.density)
    if possible.has(*parameters):
        raise NotClosed
    parts = _split_nll(declaration)
    mixed = [atom * c for atom, c in parts.items() if atom.has(*parameters)]
    plain = {atom: c for atom, c in parts.items() if not atom.has(*parameters)}
    atoms = [atom for atom, c in plain.items() if atom != 1 and c.has(*parameters)]
    if len(atoms) > _MOST_STATISTICS:
        raise NotClosed
    atoms.sort(key=lambda atom: (size(atom), sympy.default_sort_key(atom)))
    means = {sympy.Symbol(f"mean[{j}]", real=True): atom for j, atom in enumerate(atoms)}
    nll = plain.get(S.One, S.Zero) + sympy.Add(*(mean * plain[atom] for mean, atom in means.items()))
    constant = sympy.Add(*(atom * c for atom, c in plain.items() if atom != 1 and atom not in atoms))
    scores = [nll.diff(parameter) for parameter in parameters if not sympy.Add(*mixed).has(parameter)]
    estimates = _solve(scores, parameters, means, probes(declaration))
    return Statistics(means, nll, Piecewise((constant, possible), (S.Infinity, True)), not mixed, estimates)


def _split_nll(declaration: Declaration) -> Split:
    y, data, parts = declaration.y, [declaration.y, *declaration.known], branches(declaration)
    nll = -log_density(parts.general, declaration.domains)
    waves = [call for call in nll.atoms(sympy.sin, sympy.cos) if call.has(*data) and call.has(*declaration.parameters)]
    for call in waves:
        phase, angle = expanded(call.args[0]).as_independent(*data, as_Add=True)
        a, b = sympy.Dummy(), sympy.Dummy()
        nll = nll.xreplace({call: sympy.expand_trig(call.func(a + b)).xreplace({a: phase, b: angle})})
    general = split(nll, data)
    flags = {point: Piecewise((1, sympy.Eq(y, point)), (0, True)) for point in parts.special}

    def elsewhere(atom: sympy.Expr) -> Split:
        """The atom, set to zero at the special responses."""
        values = {point: atom.xreplace({y: point}) for point in flags}
        if atom == 1 or all(value == 0 for value in values.values()):
            return combined((S.One, {atom: S.One}), *((-values[point], {flags[point]: S.One}) for point in flags))
        return {Piecewise(*((0, sympy.Eq(y, point)) for point in flags), (atom, True)): S.One}

    special = [(point, split(-log_density(mass, declaration.domains), data)) for point, mass in parts.special.items()]
    return combined(
        *((c, elsewhere(atom)) for atom, c in general.items()),
        *((S.One, {atom * flags[point]: c for atom, c in terms.items()}) for point, terms in special),
    )


def _solve(
    scores: list[sympy.Expr],
    parameters: list[sympy.Symbol],
    means: dict[sympy.Symbol, sympy.Expr],
    found: tuple[Probe, ...],
) -> dict[sympy.Symbol, sympy.Expr]:
    """Eliminate one parameter at a time. An estimate is right if it gives the parameter back from exact means."""
    points = [
        {**probe.point, **{mean: probe.expect(probe.at(atom, probe.nodes)) for mean, atom in means.items()}}
        for probe in (found if scores else ())
    ]
    points = [point for point in points if np.isfinite(list(point.values())).all()]
    solved: dict[sympy.Symbol, sympy.Expr] = {}

    def steps() -> Iterator[tuple[sympy.Expr, sympy.Symbol, sympy.Expr]]:
        equations = [(score, _equation(score.xreplace(solved), parameters, means)) for score in scores]
        for score, equation in sorted(equations, key=lambda pair: len(pair[1].free_symbols - set(means))):
            for parameter in filter(equation.has, parameters):
                for root in _roots(equation, parameter):
                    if all(np.isclose(evaluate(root, point), point[parameter], 100 * TOLERANCE) for point in points):
                        yield score, parameter, root

    while points and (step := next(steps(), None)):
        score, parameter, root = step
        scores = [other for other in scores if other is not score]
        solved = {other: value.xreplace({parameter: root}) for other, value in solved.items()} | {parameter: root}
    closed = [each for each in parameters if each in solved and not solved[each].has(*parameters)]
    return {each: oriented(tidy(solved[each]), points[-1]) for each in closed}


def _equation(score: sympy.Expr, parameters: list[sympy.Symbol], means: dict[sympy.Symbol, sympy.Expr]) -> sympy.Expr:
    """The one factor of a score's numerator that ties parameters to the data, or 1."""
    if size(score) > _LARGEST_EQUATION:
        return S.One
    factors = sympy.Mul.make_args(factored(score))
    ties = [factor for factor in factors if factor.is_Add and factor.has(*parameters) and factor.has(*means)]
    return ties[0] if len(ties) == 1 else S.One


def _roots(equation: sympy.Expr, x: sympy.Symbol) -> list[sympy.Expr]:
    """The candidates for x in a*x**k + b, in a quadratic, and in a*sin(x) + b*cos(x)."""
    parts = split(equation, [x])
    if set(parts) == {sympy.sin(x), sympy.cos(x)}:
        return [sympy.atan2(-sign * parts[sympy.cos(x)], sign * parts[sympy.sin(x)]) for sign in (1, -1)]
    if set(parts) == {S.One, x, x**2}:
        a, b, c = parts[x**2], parts[x], parts[S.One]
        return [(sign * sympy.sqrt(expanded(b**2 - 4 * a * c)) - b) / (2 * a) for sign in (1, -1)]
    constant = parts.pop(S.One, None)
    if constant is None or len(parts) != 1:
        return []
    ((atom, c),) = parts.items()
    base, exponent = atom.as_base_exp()
    return [tidy(-constant / c) ** (1 / exponent)] if base == x and not exponent.has(x) else []
