"""Expectations from E[1] = 1 and E[score] = 0, solved as linear equations in the unknown E[atom]."""

import sympy
from sympy import S

from symlik.derive.atoms import Branches, NotClosed, Split, combined, size, split
from symlik.derive.evaluation import vanishes
from symlik.derive.tidy import tidy

_LARGEST_COEFFICIENT = 600


class Identities:
    """Sums, or integrals, of a density's general branch against expressions in y."""

    def __init__(self, y: sympy.Symbol, branches: Branches, scores: dict[sympy.Symbol, sympy.Expr]) -> None:
        self._y, self._weight, self._scores = y, branches.weight, scores
        # Atoms in terms of the unsolved ones; here the atom 1 stands for the number, not for its sum.
        self._solved: dict[sympy.Expr, Split] = {}
        for parameter, score in scores.items():
            self._learn(score, self._weight.diff(parameter))

    def total(self, expr: sympy.Expr) -> sympy.Expr:
        """The sum of density * expr over the general branch."""
        rest = self._reduced(expr)
        if set(rest) - {S.One}:
            raise NotClosed
        return rest.get(S.One, S.Zero)

    def differentiate(self, expr: sympy.Expr) -> None:
        """Add what follows from a known total of an expression that is free of parameters: its derivatives."""
        total = self.total(expr)
        for parameter, score in self._scores.items():
            self._learn(expr * score, total.diff(parameter))

    def _reduced(self, expr: sympy.Expr) -> Split:
        known = self._solved | {S.One: {S.One: self._weight}}
        parts = combined(*((c, known.get(atom, {atom: S.One})) for atom, c in split(expr, [self._y]).items()))
        return {atom: c for atom, c in parts.items() if not vanishes(c)}

    def _learn(self, expr: sympy.Expr, total: sympy.Expr) -> None:
        try:
            row = combined((S.One, self._reduced(expr)), (-total, {S.One: S.One}))
        except NotClosed:
            return
        unknown = [atom for atom in row if atom != 1]
        if not unknown or max(map(size, row.values())) > _LARGEST_COEFFICIENT:
            return
        atom = max(unknown, key=lambda each: (size(each), sympy.default_sort_key(each)))
        value = combined((-1 / row.pop(atom), row))
        self._solved[atom] = {atom: S.One}
        for other, parts in self._solved.items():
            if atom in parts:
                parts = combined((parts.pop(atom), value), (S.One, parts))
                parts = {each: c for each, c in parts.items() if not vanishes(c)}
                self._solved[other] = {S.One: tidy(parts[S.One])} if set(parts) == {S.One} else parts
