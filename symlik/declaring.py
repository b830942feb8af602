"""Declaring a family: from its density, or from other families."""

import math
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, overload

from symlik import limits
from symlik.declare.links import Link, default_link, link_name
from symlik.derive import combinators
from symlik.derive.checks import check_form, check_numbers, with_point_masses
from symlik.derive.declaration import Declaration, LinkFormula
from symlik.derive.reading import link_formula, read
from symlik.derive.text import from_text, to_text
from symlik.errors import DataError, DeclarationError, unknown
from symlik.families import Family
from symlik.loader import DERIVING, declared_code, resolve

Function = Callable[..., Any]
Start = Mapping[str, float] | Callable[[Any], Mapping[str, float]]
Links = Mapping[str, str | Link]


@overload
def family(
    density: Function, /, *, cdf: Function | None = ..., start: Start | None = ..., links: Links | None = ...
) -> Family: ...
@overload
def family(
    *, cdf: Function | None = ..., start: Start | None = ..., links: Links | None = ...
) -> Callable[[Function], Family]: ...
def family(
    density: Function | None = None,
    /,
    *,
    cdf: Function | None = None,
    start: Start | None = None,
    links: Links | None = None,
) -> Any:
    """Make a family of a density. Its first argument is the response, the rest are parameters, each with a domain.

    `cdf` takes the same arguments. `start` gives values by parameter, or is a function of the sample that returns
    them. `links` replaces the default link of some parameters. None of the three is needed.

    >>> import symlik as sl
    >>> from sympy import exp
    >>> @sl.family
    ... def lindley(y: sl.NonNegative, theta: sl.Positive):
    ...     return theta**2 / (1 + theta) * (1 + y) * exp(-theta * y)
    >>> lindley.parameters
    ('theta',)
    """
    scope = dict(sys._getframe(1).f_locals)  # a postponed annotation may name a local domain

    def declare(function: Function) -> Family:
        with DERIVING:
            declaration = with_point_masses(read(function, cdf, scope))
            starts = {} if start is None or callable(start) else _starts(declaration, start)
            declared = _family(replace(declaration, links=_links(declaration, links or {}), starts=starts))
        declared.guess = start if callable(start) else None
        return declared

    return declare if density is None else declare(density)


def zero_inflated(base: Any, /) -> Family:
    """A family that gives an extra zero with probability `pi`, and otherwise a draw from `base`.

    >>> zero_inflated("geometric").parameters
    ('mu', 'pi')
    """
    return _combined(combinators.zero_inflated, base)


def hurdle(base: Any, /) -> Family:
    """A family that gives zero with probability `pi`, and otherwise a draw from `base` that is not zero.

    >>> hurdle("geometric").name
    'hurdle_geometric'
    """
    return _combined(combinators.hurdle, base)


def truncated(base: Any, /, low: float | None = None, high: float | None = None) -> Family:
    """`base`, seen only from `low` to `high`, both included. With neither, a count that is never zero.

    >>> print(truncated("geometric", low=2).code.response)
    the whole numbers from 2
    """
    if low is None and high is None:
        if not resolve(base).code.response.discrete:
            raise DeclarationError("Say where to truncate, as in truncated(family, low=0).")
        low = 1
    ends = -math.inf if low is None else _number(low, "low"), math.inf if high is None else _number(high, "high")
    return _combined(lambda declaration: combinators.truncated(declaration, *ends), base)


def shifted(base: Any, /, by: float | None = None) -> Family:
    """`base` plus a new parameter `loc`, or plus the fixed number `by`.

    >>> shifted("lognormal").parameters
    ('mu', 'sigma', 'loc')
    """
    if by is not None and math.isinf(by := _number(by, "by")):
        raise DeclarationError(f"by must be finite, not {by}.")
    return _combined(lambda declaration: combinators.shifted(declaration, by), base)


def mixture(*families: Any, components: int | None = None) -> Family:
    """A mixture of these families, or of so many `components` of one. Parameters get their component's number.

    `w1` is the probability of the first component, `w2` that of the second given that it is not the first, and so on.

    >>> mixture("poisson", components=2).parameters
    ('mu1', 'mu2', 'w1')
    """
    if components is not None:
        if len(families) != 1 or not isinstance(components, int) or not 2 <= components <= limits.PARAMETERS:
            raise DeclarationError(f"components is a count from 2 to {limits.PARAMETERS}, and goes with one family.")
        families *= components
    return _combined(lambda *declarations: combinators.mixture(declarations), *families)


def _combined(combine: Callable[..., Declaration], *families: Any) -> Family:
    texts = [resolve(each).code.declaration for each in families]
    with DERIVING:
        return _family(combine(*map(from_text, texts)))


def _family(declaration: Declaration) -> Family:
    check_form(declaration)
    return Family(declared_code(to_text(declaration), lambda: check_numbers(declaration)))


def _number(value: object, what: str) -> float:
    if not isinstance(value, Real) or math.isnan(value):
        raise DeclarationError(f"{what} must be a number, not {value!r}.")
    return float(value)


def _by_parameter(declaration: Declaration, option: str, values: Any) -> list[tuple[str, Any, Any]]:
    """An option's entries in the parameters' order, each as name, domain and value."""
    domains = {theta.name: domain for theta, domain in declaration.parameters.items()}
    if not isinstance(values, Mapping):
        raise DeclarationError(f"{option} must be a dict by parameter name, not {values!r}.")
    for name in values:
        if name not in domains:
            raise DeclarationError(f"In {option}: {unknown('parameter', name, domains)}")
    return [(name, domain, values[name]) for name, domain in domains.items() if name in values]


def _starts(declaration: Declaration, start: Any) -> dict[str, float]:
    starts = {}
    for name, domain, value in _by_parameter(declaration, "start", start):
        starts[name] = _number(value, f"The start of {name}")
        if not domain.low < starts[name] < domain.high:
            raise DeclarationError(f"The start of {name} must lie inside {domain}, but is {value}.")
    return starts


def _links(declaration: Declaration, links: Any) -> dict[str, str | LinkFormula]:
    chosen: dict[str, str | LinkFormula] = {}
    for name, domain, link in _by_parameter(declaration, "links", links):
        try:
            chosen[name] = link_formula(link) if isinstance(link, Link) else link_name(link, domain)
        except DataError as error:
            raise DeclarationError(f"In links: {error}") from None
        if chosen[name] == default_link(domain):
            del chosen[name]
    return chosen
