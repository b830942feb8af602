"""Links: the built-in ones by name, and a user's own."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from symlik.declare.domains import Interval
from symlik.errors import DeclarationError, unknown

BUILT_IN = ("identity", "log", "logit", "probit", "cloglog", "inverse", "sqrt")
_OF_PROBABILITIES = ("logit", "probit", "cloglog")


@dataclass(frozen=True)
class Link:
    """A link of one's own: a monotone function of the parameter and its inverse, both on SymPy expressions.

    >>> from sympy import atan, pi, tan
    >>> cauchit = Link("cauchit", link=lambda p: tan(pi * (p - 0.5)), inverse=lambda eta: 0.5 + atan(eta) / pi)
    """

    name: str
    link: Callable[[Any], Any]
    inverse: Callable[[Any], Any]

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and callable(self.link) and callable(self.inverse)):
            raise DeclarationError("A Link takes a name and two functions: Link(name, link=..., inverse=...).")
        if self.name.split(" ")[-1] in BUILT_IN:
            raise DeclarationError(f"{self.name!r} is the name of a built-in link. Give yours another.")


def default_link(domain: Interval) -> str:
    """The link that maps `domain` onto the whole line."""
    if domain.high < math.inf:
        return link_name("logit", domain) if domain.low > -math.inf else "reflected log"
    if domain.low == -math.inf:
        return "identity"
    return "log" if domain.low == 0 else "shifted log"


def link_name(name: object, domain: Interval) -> str:
    """What a built-in link is called on `domain`: those of probabilities stretch to fit any bounded interval."""
    stretched = math.isfinite(domain.high - domain.low) and (domain.low, domain.high) != (0, 1)
    if name in _OF_PROBABILITIES and stretched:
        return f"scaled {name}"
    if name in BUILT_IN or name == default_link(domain):
        return str(name)
    raise unknown("link", name, BUILT_IN)
