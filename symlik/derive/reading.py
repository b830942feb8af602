"""From an annotated Python function to a declaration."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import sympy

from symlik import limits
from symlik.declare.domains import Interval, interval_of, is_known
from symlik.declare.links import Link
from symlik.derive.declaration import ETA, THETA, Declaration, LinkFormula, symbol
from symlik.derive.numbers import exact, without_floats
from symlik.derive.support import is_whole
from symlik.derive.vocabulary import in_vocabulary
from symlik.errors import DeclarationError, listed

Scope = Mapping[str, Any]


def read(
    function: Callable[..., Any], cdf: Callable[..., Any] | None = None, scope: Scope | None = None
) -> Declaration:
    """The declaration that `function` states. `scope` holds local names that postponed annotations may use."""
    if not inspect.isfunction(function):
        raise DeclarationError(f"A family is declared from a function that returns its density, not from {function!r}.")
    name = function.__name__
    annotations = {argument.name: _annotation(function, argument, scope) for argument in _arguments(function)}
    if not annotations:
        raise DeclarationError(f"{name} has no arguments. It needs the response, then its parameters.")
    domains = {argument: interval_of(annotation) for argument, annotation in annotations.items()}
    symbols = {argument: symbol(argument, domain) for argument, domain in domains.items()}
    y, *rest = symbols
    if is_known(annotations[y]):
        raise DeclarationError(f"The first argument of {name}, {y}, is the response, so it cannot be Known.")

    def those(known: bool) -> dict[sympy.Symbol, Interval]:
        return {symbols[argument]: domains[argument] for argument in rest if is_known(annotations[argument]) == known}

    ordered = list(symbols.values())
    declaration = Declaration(
        name=name,
        description=inspect.cleandoc(function.__doc__ or ""),
        y=symbols[y],
        response=domains[y],
        parameters=those(known=False),
        known=those(known=True),
        density=formula(function, ordered, f"The density of {name}"),
        cdf=None if cdf is None else formula(cdf, ordered, f"The cdf of {name}"),
    )
    return _with_implied_bounds(declaration)


def link_formula(link: Link) -> LinkFormula:
    """A user's link as formulas."""
    forward = formula(lambda value: link.link(value), [THETA], f"The link {link.name!r}")
    inverse = formula(lambda value: link.inverse(value), [ETA], f"The inverse of the link {link.name!r}")
    return LinkFormula(link.name, forward, inverse)


def formula(function: Callable[..., Any], symbols: Sequence[sympy.Symbol], what: str) -> sympy.Expr:
    """What `function` returns for `symbols`: an exact expression of bounded size. `what` opens any refusal."""
    try:
        value = _called(function, symbols)
    except RecursionError:
        raise DeclarationError(f"{what} is nested more than {limits.DEPTH} deep, which is the limit.") from None
    except Exception as error:
        raise DeclarationError(f"{what} cannot be evaluated on symbols. {_cause(error)}") from error
    if isinstance(value, int | float) and not isinstance(value, bool):
        value = sympy.sympify(value)
    if not isinstance(value, sympy.Expr) or value.is_Matrix:
        hint = " Is `return` missing?" if value is None else ""
        raise DeclarationError(f"{what} must be a SymPy expression, not {type(value).__name__}.{hint}")
    require_bounded(value, what)
    if strangers := value.free_symbols - set(symbols):
        raise DeclarationError(f"{what} holds {listed(sorted(map(str, strangers)))}, which is not among its arguments.")
    return in_vocabulary(without_floats(value), what)


def require_bounded(expr: sympy.Expr, what: str) -> None:
    """Refuse an expression past the limits, without walking further than they allow."""
    pending, size = [(expr, 1)], 0
    while pending:
        node, depth = pending.pop()
        size += 1
        if depth > limits.DEPTH:
            raise DeclarationError(f"{what} is nested more than {limits.DEPTH} deep, which is the limit.")
        if size > limits.DENSITY_SIZE:
            raise DeclarationError(f"{what} has more than {limits.DENSITY_SIZE} terms, which is the limit.")
        if node.is_Rational and max(abs(node.p), node.q).bit_length() > limits.NUMBER_BITS:
            raise DeclarationError(f"{what} holds a number of over {limits.NUMBER_BITS} bits, which is the limit.")
        pending.extend((argument, depth + 1) for argument in node.args)


def _with_implied_bounds(declaration: Declaration) -> Declaration:
    """State that binomial(n, y) and 1/factorial(n - y) are zero for y > n, where the author relied on it."""
    counts = []
    for factor in sympy.Mul.make_args(declaration.density):
        base, power = factor.as_base_exp()
        if isinstance(base, sympy.binomial) and power.is_positive and is_whole(base.args[0], declaration):
            counts += [base.args[0] - base.args[1], base.args[1]]
        elif isinstance(base, sympy.factorial | sympy.gamma) and power.is_negative:
            counts.append(base.args[0] - int(isinstance(base, sympy.gamma)))
    y, first = declaration.y, exact(declaration.response.low)
    bounds = [
        count >= 0
        for count in counts
        if count.has(y)
        and is_whole(count, declaration)
        and not (count.diff(y).is_positive and count.subs(y, first).is_nonnegative)
    ]
    return replace(declaration, density=sympy.Piecewise((declaration.density, sympy.And(*bounds)), (0, True)))


def _arguments(function: Callable[..., Any]) -> list[inspect.Parameter]:
    arguments = list(inspect.signature(function).parameters.values())
    for argument in arguments:
        if argument.kind in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD):
            raise DeclarationError(f"{function.__name__} takes {argument}, but each parameter needs its own name.")
        if argument.default is not argument.empty:
            raise DeclarationError(
                f"{argument.name} has a default value, which would mean nothing. "
                "Give a start with @sl.family(start={...}), or fix a value when fitting."
            )
    return arguments


def _annotation(function: Callable[..., Any], argument: inspect.Parameter, scope: Scope | None) -> object:
    annotation = argument.annotation
    if annotation is argument.empty:
        raise DeclarationError(f"{argument.name} has no domain. Annotate it, as in `{argument.name}: sl.Positive`.")
    try:
        # The author's own annotation, postponed by `from __future__ import annotations`, and perhaps quoted too.
        for _ in range(2):
            if isinstance(annotation, str):
                annotation = eval(annotation, function.__globals__, scope)
    except (NameError, AttributeError, SyntaxError, TypeError) as error:
        raise DeclarationError(f"The domain of {argument.name}, {annotation}, cannot be read: {error}.") from error
    return annotation


def _called(function: Callable[..., Any], symbols: Sequence[sympy.Symbol]) -> Any:
    """Call by name where the arguments have the symbols' names, in any order, and by position otherwise."""
    by_name = {each.name: each for each in symbols}
    arguments = inspect.signature(function).parameters if inspect.isfunction(function) else {}
    if not arguments or not set(arguments) <= set(by_name):
        return function(*symbols)
    keywords = {name: by_name[name] for name, each in arguments.items() if each.kind is each.KEYWORD_ONLY}
    return function(*(by_name[name] for name in arguments if name not in keywords), **keywords)


def _cause(error: Exception) -> str:
    text = str(error).strip()
    if "truth value" in text:
        return "Python's `if`, `and`, `min` and `max` cannot act on a symbol: use sympy.Piecewise, with & and |."
    if "to float" in text or "to int" in text or "ufunc" in text or "as an integer" in text:
        return "A function from math, NumPy or SciPy needs numbers: import exp, log, gamma and the rest from sympy."
    if "for ^" in text:
        return "In Python a power is written **, not ^."
    if "not callable" in text:
        return f"A parameter hides a function of the same name: write it as sympy.gamma(...), say ({text})."
    return f"{type(error).__name__}: {text}"
