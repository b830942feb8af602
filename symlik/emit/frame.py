"""What a family's kernels have in common: their inputs, and the links that lead from them to the parameters."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import sympy

from symlik.derive.declaration import Declaration
from symlik.derive.links import Linked, links_of
from symlik.derive.stable import stable
from symlik.emit.printer import DATA, FIRST, LATER, KernelSpec


class Frame:
    """A declaration under its links. Inputs are dicts from symbol to level, which join with `|`."""

    def __init__(self, declaration: Declaration) -> None:
        self.declaration = declaration
        self.links = links_of(declaration)
        self.substitutions = {link.theta: link.inverse for link in self.links}
        self.domains = declaration.domains | {link.eta: link.predictors for link in self.links}
        self.known = dict.fromkeys(declaration.known, DATA)
        self.data = {declaration.y: DATA} | self.known
        self.etas = {link.eta: LATER if index else FIRST for index, link in enumerate(self.links)}

    @cached_property
    def parameters(self) -> dict[sympy.Symbol, sympy.Expr]:
        """Each parameter's stable value in its predictor, for a kernel's `definitions`."""
        return {link.theta: natural(link) for link in self.links}

    def labelled(self, name: str, terms: Sequence[sympy.Expr]) -> dict[str, sympy.Expr]:
        """A value with its first and second derivatives, as a kernel's outputs."""
        names = [link.theta.name for link in self.links]
        labels = [name, *(f"d/d{each}" for each in names), *(f"d2/d{a} d{b}" for a, b in triangle(names))]
        return dict(zip(labels, terms, strict=True))


def triangle(items: Iterable[object]) -> list[tuple]:
    """The pairs (0, 0), (1, 0), (1, 1), (2, 0) ... of a symmetric matrix."""
    ordered = list(items)
    return [(row, column) for index, row in enumerate(ordered) for column in ordered[: index + 1]]


def natural(link: Linked) -> sympy.Expr:
    """A parameter's stable value in its predictor."""
    return stable(link.theta, {link.theta: link.inverse}, {link.theta: link.domain, link.eta: link.predictors})


def link_kernels(links: Sequence[Linked]) -> list[KernelSpec]:
    """The kernels from parameters to predictors and back."""
    forward = {f"eta of {link.theta}": stable(link.link, {}, {link.theta: link.domain}) for link in links}
    values = [natural(link) for link in links]
    back: dict[str, sympy.Expr] = {}
    for prefix in ("", "slope of ", "curvature of "):
        back |= {f"{prefix}{link.theta}": value for link, value in zip(links, values, strict=True)}
        values = [value.diff(link.eta) for link, value in zip(links, values, strict=True)]

    def inputs(symbols: Iterable[sympy.Symbol]) -> Mapping[sympy.Symbol, int]:
        return dict.fromkeys(symbols, DATA)

    return [
        KernelSpec("link", "The predictors of given parameters", inputs(link.theta for link in links), forward),
        KernelSpec("inverse_link", "The parameters of given predictors", inputs(link.eta for link in links), back),
    ]
