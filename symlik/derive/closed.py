"""All that the derivation finds in closed form for one family, on the natural scale."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import sympy
from sympy.polys.polyerrors import BasePolynomialError

from symlik.derive.atoms import NotClosed
from symlik.derive.declaration import Declaration
from symlik.derive.estimates import Statistics, statistics
from symlik.derive.expectations import Expectations, Moment
from symlik.derive.substitution import Expectation
from symlik.derive.tails import Tails, declared_tails, tails

_Found = TypeVar("_Found")


class ClosedForms:
    """A family's closed forms. Each is derived when first asked for, and is None where none is found."""

    def __init__(self, declaration: Declaration) -> None:
        self.declaration = declaration

    @functools.cached_property
    def information(self) -> dict[tuple[sympy.Symbol, sympy.Symbol], Expectation | None]:
        """The lower triangle of one observation's expected information, row by row."""
        parameters, found = list(self.declaration.parameters), self._expectations
        pairs = [(a, b) for row, a in enumerate(parameters) for b in parameters[: row + 1]]
        return {(a, b): _attempt(found.information, a, b) if found else None for a, b in pairs}

    @functools.cached_property
    def moments(self) -> tuple[Moment | None, Moment | None]:
        """The mean and the variance."""
        return (self._expectations and _attempt(self._expectations.moments)) or (None, None)

    @functools.cached_property
    def tails(self) -> Tails | None:
        """The cdf, the survival function and the quantile."""
        return _attempt(tails, self.declaration) or declared_tails(self.declaration)

    @functools.cached_property
    def statistics(self) -> Statistics | None:
        """The statistics of a sample, and the estimates in terms of them."""
        return _attempt(statistics, self.declaration)

    @functools.cached_property
    def _expectations(self) -> Expectations | None:
        return _attempt(Expectations, self.declaration)


def _attempt(step: Callable[..., _Found], *args: Any) -> _Found | None:
    """The step's result, if it has one. SymPy refuses some wrong guesses, such as a root that is not real."""
    try:
        return step(*args)
    except (NotClosed, TypeError, ValueError, ArithmeticError, BasePolynomialError):
        return None


@functools.lru_cache(maxsize=64)
def closed_forms(declaration: Declaration) -> ClosedForms:
    """The closed forms of a declaration.

    >>> from symlik.catalogue import declarations
    >>> [moment.value for moment in closed_forms(declarations()["gamma"]).moments]
    [mu, mu**2/shape]
    """
    return ClosedForms(declaration)
