"""What `family.derive()` returns: the likelihood's formulas, in the declaration's own symbols."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import sympy
from sympy import ImmutableMatrix, Piecewise, S

from symlik.derive.atoms import NotClosed, branches, size, smooth_log, support_ends
from symlik.derive.closed import closed_forms
from symlik.derive.declaration import Declaration
from symlik.derive.display import Line, Mean, Section, as_latex, as_text
from symlik.derive.logarithm import log_density
from symlik.derive.numbers import exact
from symlik.derive.probes import probes
from symlik.derive.tidy import oriented, tidy

_LARGEST_TIDIED = 250  # nodes; a larger derivative takes long to factor, and reads no better
_LARGEST_SHOWN = 900  # nodes of the log density, times the Hessian's entries
_NUMERICAL = "no closed form: computed numerically"


class Symbols(tuple[sympy.Symbol, ...]):
    """The response, the parameters and the known values. They unpack in that order, and are found by name."""

    def __getitem__(self, key: Any) -> Any:
        return self._by_name[key] if isinstance(key, str) else super().__getitem__(key)

    def __contains__(self, key: object) -> bool:
        return key in self._by_name if isinstance(key, str) else super().__contains__(key)

    def keys(self) -> list[str]:
        """The names, so that `dict(symbols)` maps each to its symbol."""
        return list(self._by_name)

    @property
    def _by_name(self) -> dict[str, sympy.Symbol]:
        return {symbol.name: symbol for symbol in self}


class Derivation:
    """The formulas for one observation, on the parameters' natural scale. Each is derived when first asked for.

    >>> from symlik.catalogue import declarations
    >>> found = derivation(declarations()["bernoulli"])
    >>> found.fisher
    Matrix([[1/(p*(1 - p))]])
    >>> found.fisher.subs(found.symbols["p"], sympy.S.Half)
    Matrix([[4]])
    >>> found.mle
    {'p': mean(y)}
    """

    def __init__(self, declaration: Declaration) -> None:
        self._declaration, self._parameters = declaration, list(declaration.parameters)
        self.name, self.density = declaration.name, declaration.density
        self.symbols = Symbols((declaration.y, *declaration.parameters, *declaration.known))

    @cached_property
    def nll(self) -> sympy.Expr:
        """Minus the log density."""
        return _by_branch(lambda log: self._oriented(-log), log_density(self.density, self._declaration.domains))

    @cached_property
    def score(self) -> ImmutableMatrix:
        """The gradient of the log density, inside the support."""
        return ImmutableMatrix([self._derivative(self._log, a) for a in self._parameters])

    @cached_property
    def hessian(self) -> ImmutableMatrix:
        """The Hessian of the nll, inside the support: the observed information."""
        slopes = {a: _by_branch(lambda log, a=a: -log.diff(a), self._log) for a in self._parameters}
        return self._symmetric(lambda a, b: self._derivative(slopes[a], b))

    @cached_property
    def fisher(self) -> ImmutableMatrix:
        """The expected information, where `conditions` hold. An entry with no closed form is an Integral or a Sum."""
        closed = closed_forms(self._declaration).information
        return self._symmetric(lambda a, b: entry.value if (entry := closed[a, b]) else self._open(a, b))

    @cached_property
    def conditions(self) -> tuple[sympy.Basic, ...]:
        """What the closed entries of `fisher` need of the parameters, besides their domains."""
        entries = closed_forms(self._declaration).information.values()
        needed = dict.fromkeys(condition for entry in entries if entry for condition in entry.conditions)
        return tuple(condition > 0 for condition in needed)

    @cached_property
    def mle(self) -> dict[str, sympy.Expr]:
        """The estimates that have a closed form, by name. `mean(...)` is an average over the sample."""
        found = closed_forms(self._declaration).statistics
        if found is None:
            return {}
        means = {symbol: Mean(atom) for symbol, atom in found.means.items()}
        return {each.name: _centred(value.xreplace(means)) for each, value in found.estimates.items()}

    def latex(self) -> str:
        """The formulas as a LaTeX `aligned` environment."""
        return as_latex(self._sections(), self.symbols)

    def __repr__(self) -> str:
        return as_text(self._sections())

    def _repr_latex_(self) -> str:
        return f"$$\\displaystyle {self.latex()}$$"

    @cached_property
    def _log(self) -> sympy.Expr:
        log = smooth_log(self.density, self._declaration)
        if not isinstance(log, Piecewise):
            return log
        *others, (last, _) = [branch for branch in log.args if branch.expr is not S.NegativeInfinity]
        return Piecewise(*others, (last, True))

    @cached_property
    def _typical(self) -> dict[sympy.Symbol, float]:
        found = probes(self._declaration)
        return {**found[-1].point, self._declaration.y: found[-1].typical[-1]} if found else {}

    def _derivative(self, expr: sympy.Expr, symbol: sympy.Symbol) -> sympy.Expr:
        return _by_branch(lambda branch: self._shortest(branch.diff(symbol)), expr)

    def _shortest(self, expr: sympy.Expr) -> sympy.Expr:
        y, residual = self._declaration.y, sympy.Symbol("[residual]", real=True)
        if size(expr) > _LARGEST_TIDIED or expr.has(sympy.Integral, sympy.Sum):
            return expr
        forms = [tidy(expr), sympy.Add(*map(sympy.factor_terms, sympy.Add.make_args(expr)))]
        # A residual such as y - mu reads best whole.
        for centre in [each for each in self._parameters if self.density.has(y - each)][:1]:
            forms.insert(0, tidy(expr.xreplace({y: residual + centre})).xreplace({residual: y - centre}))
        return self._oriented(min(forms, key=size))

    def _oriented(self, expr: sympy.Expr) -> sympy.Expr:
        return oriented(expr, self._typical) if self._typical else expr

    def _symmetric(self, entry: Callable[[sympy.Symbol, sympy.Symbol], sympy.Expr]) -> ImmutableMatrix:
        lower = {
            (i, j): entry(a, b) for i, a in enumerate(self._parameters) for j, b in enumerate(self._parameters[: i + 1])
        }
        k = len(self._parameters)
        return ImmutableMatrix(k, k, lambda i, j: lower[max(i, j), min(i, j)])

    def _open(self, a: sympy.Symbol, b: sympy.Symbol) -> sympy.Expr:
        """E[score_a * score_b], unevaluated."""
        declaration, y, response = self._declaration, self._declaration.y, self._declaration.response
        low, high = support_ends(declaration)
        term = self.score[self._parameters.index(a)] * self.score[self._parameters.index(b)] * self.density
        try:
            parts = branches(declaration)
        except NotClosed:
            parts = None
        special = {exact(point): term.subs(y, exact(point)) for point in declaration.masses}
        if parts and (not response.discrete or set(parts.special) <= {low}):
            log = smooth_log(parts.general, declaration)
            term = self._derivative(log, a) * self._derivative(log, b) * parts.general
            special = {point: mass.diff(a) * mass.diff(b) / mass for point, mass in parts.special.items()}
            low += len(special) * response.discrete
        return sympy.Add(*special.values()) + (sympy.Sum if response.discrete else sympy.Integral)(term, (y, low, high))

    def _sections(self) -> list[Section]:
        declaration, parameters = self._declaration, self._parameters
        pairs = [(i, j) for i in range(len(parameters)) for j in range(i, len(parameters))]
        closed = closed_forms(declaration).information

        def information(i: int, j: int) -> sympy.Expr | str:
            entry = closed[parameters[j], parameters[i]]
            return entry.value if entry else _NUMERICAL

        # Past that size nobody reads them, and SymPy takes minutes to find and print them.
        shown = size(self._log) * len(pairs) <= _LARGEST_SHOWN
        scores = [Line("U", (a,), self.score[i]) for i, a in enumerate(parameters)] if shown else []
        bends = [Line("H", (parameters[i], parameters[j]), self.hessian[i, j]) for i, j in pairs] if shown else []
        entries = [Line("I", (parameters[i], parameters[j]), information(i, j)) for i, j in pairs]
        if not any(closed.values()):
            entries = [Line("I", (), _NUMERICAL)]
        domains = "; ".join(f"{symbol} in {declaration.domains[symbol]}" for symbol in self.symbols)
        needs = ", ".join(map(str, self.conditions))
        sections = [
            Section(f"{self.name}: {domains}", [Line("density", (), self.density), Line("nll", (), self.nll)]),
            Section("Score (gradient of the log density)", scores or [Line("U", (), "too long to show: see .score")]),
            Section("Hessian of the nll", bends or [Line("H", (), "too long to show: see .hessian")]),
            Section("Expected information" + (f", where {needs}" if needs else ""), entries),
            Section(
                "Maximum-likelihood estimates",
                [Line("", (self.symbols[name],), value) for name, value in self.mle.items()],
            ),
        ]
        return [section for section in sections if section.lines]


def derivation(declaration: Declaration) -> Derivation:
    """The formulas of a declared family."""
    if not (window := declaration.window):
        return Derivation(declaration)
    t, total = sympy.Dummy("t", real=True), sympy.Sum if window.discrete else sympy.Integral
    probability = total(declaration.density.xreplace({declaration.y: t}), (t, exact(window.low), exact(window.high)))
    masses = tuple(value for value in declaration.masses if window.low <= value <= window.high)
    probability += sympy.Add(*(declaration.density.subs(declaration.y, exact(value)) for value in masses))
    return Derivation(replace(declaration, density=declaration.density / probability, response=window, masses=masses))


def _by_branch(function: Callable[..., sympy.Expr], expr: sympy.Expr) -> sympy.Expr:
    if isinstance(expr, Piecewise):
        return Piecewise(*((_by_branch(function, value), condition) for value, condition in expr.args))
    return function(expr)


def _centred(estimate: sympy.Expr) -> sympy.Expr:
    """With mean(x**2) - mean(x)**2 written as a mean square about the mean."""
    for mean in sorted(estimate.atoms(Mean), key=sympy.default_sort_key):
        (x,) = mean.args
        estimate = estimate.xreplace({Mean(x**2) - mean**2: Mean((x - mean) ** 2)})
    return estimate
