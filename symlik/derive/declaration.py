"""The record that every derivation starts from."""

from dataclasses import dataclass, field

import sympy

from symlik.declare.domains import Interval

# The arguments of a link and of its inverse.
THETA, ETA = sympy.symbols("theta eta", real=True)


@dataclass(frozen=True)
class LinkFormula:
    """A link as `link`, an expression in THETA, and `inverse`, an expression in ETA."""

    name: str
    link: sympy.Expr
    inverse: sympy.Expr


@dataclass(frozen=True, eq=False)
class Declaration:
    """A family as its author stated it. The density and the cdf hold for y inside `response`."""

    name: str
    description: str
    y: sympy.Symbol
    response: Interval
    parameters: dict[sympy.Symbol, Interval]
    known: dict[sympy.Symbol, Interval]
    density: sympy.Expr
    cdf: sympy.Expr | None = None
    # By parameter name. A link is a built-in's name or a formula; a parameter that is absent has its default.
    links: dict[str, str | LinkFormula] = field(default_factory=dict)
    starts: dict[str, float] = field(default_factory=dict)
    parts: dict[str, tuple[float, float]] = field(default_factory=dict)
    # Values of a continuous response at which `density` is a probability, as zero is under zero inflation.
    masses: tuple[float, ...] = ()
    # If the family is seen only in this interval, whose probability has no closed form and is not yet in `density`.
    window: Interval | None = None

    @property
    def domains(self) -> dict[sympy.Symbol, Interval]:
        """The range of every symbol: the response, the known values, then the parameters."""
        return {self.y: self.response, **self.known, **self.parameters}


def symbol(name: str, domain: Interval) -> sympy.Symbol:
    """A real symbol that knows its sign. Never an integer, or SymPy would turn loggamma(y + 1) into log(y!)."""
    if domain.low > 0 or (domain.low == 0 and not domain.closed):
        return sympy.Symbol(name, positive=True)
    return sympy.Symbol(name, nonnegative=True) if domain.low == 0 else sympy.Symbol(name, real=True)
