"""Formulas: formulaic parses them and decides their contrasts. Here they are kept from meaning something unexpected."""

import ast
import math
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple
from unicodedata import normalize

import pandas as pd
from formulaic import Formula, model_matrix
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.types import ASTNode, Factor, Term
from formulaic.utils.code import sanitize_variable_names

from symlik import limits
from symlik.errors import DataError

_PARSER = DefaultFormulaParser()
_QUOTED_OR_NAME = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'|(?<![\w.])[^\W\d][\w.]*""")


class Parsed(NamedTuple):
    """The right side of a formula."""

    terms: tuple[tuple[str, ...], ...]  # each a product of factors; () is the intercept
    factors: dict[str, bool]  # whether each is a bare column, as opposed to a Python expression
    nested: tuple[tuple[str, str], ...]  # each a/b of two single factors


def split(text: str) -> tuple[str, str | None]:
    """A formula's two sides; the right is None if it is only a response."""
    quote, depth = "", 0
    for at, mark in enumerate(text):
        if quote or mark in "`'\"":
            quote = "" if mark == quote else quote or mark
        elif mark == "~" and depth == 0:
            return text[:at].strip(), text[at + 1 :].strip()
        else:
            depth += (mark in "([{") - (mark in ")]}")
    return text.strip(), None


@lru_cache(maxsize=256)
def parse(text: str, others: tuple[str, ...] = ()) -> Parsed:
    """Read a right side. `others` are the columns that a dot stands for."""
    context = {"__formulaic_variables_available__": others}
    try:
        nested: list[tuple[str, str]] = []
        tree = _PARSER.get_ast(text, context=context)
        if _most_terms(tree, len(others)) > limits.DENSE_COEFFICIENTS:
            raise DataError(
                f"The formula {text!r:.200} has too many terms; the limit is {limits.DENSE_COEFFICIENTS:,}."
            )
        _refuse_arithmetic(tree, nested)
        formula = Formula.from_spec(text, context=context)
    except (FormulaicError, SyntaxError) as error:
        reason = str(error).partition("\n")[0]
        advice = "Put a name with spaces in `backticks`, and write one that Python reserves as Q('class')."
        raise DataError(f"Cannot read the formula {text!r}: {reason.rstrip('.')}. {advice}") from None
    if not all(isinstance(term, Term) for term in formula) or hasattr(formula, "lhs"):
        raise DataError(f"The formula {text!r} has several parts. Give each parameter its own, by keyword.")
    used = [[factor for factor in term.factors if factor.eval_method != Factor.EvalMethod.LITERAL] for term in formula]
    factors = {factor.expr: factor.eval_method == Factor.EvalMethod.LOOKUP for term in used for factor in term}
    return Parsed(tuple(tuple(factor.expr for factor in term) for term in used), factors, tuple(nested))


def _most_terms(node: Any, dot: int) -> float:
    """A bound on how many terms a part of a formula expands to, found without expanding it."""
    added = 0.0
    while isinstance(node, ASTNode) and node.operator.symbol in "+-" and len(node.args) > 1:  # long sums lean left
        added, node = added + _most_terms(node.args[1], dot), node.args[0]
    if not isinstance(node, ASTNode):
        return added + 1
    counts, symbol = [_most_terms(part, dot) for part in node.args], node.operator.symbol
    if symbol in ("**", "^"):
        power, base = min(int(str(node.args[1])) if str(node.args[1]).isdigit() else 1, 30), int(min(counts[0], 1e6))
        distinct = sum(math.comb(base, order) for order in range(1, power + 1))
        return added + max(distinct, float(base) ** power / 100)  # formulaic goes through every ordering
    if symbol in ("*", ":"):
        return added + math.prod(counts) + (sum(counts) if symbol == "*" else 0)
    return added + (sum(counts) or dot)


def _leaves(node: Any) -> Iterator[str]:
    waiting = [node]
    while waiting:
        node = waiting.pop()
        if isinstance(node, ASTNode) and node.args:
            waiting += node.args
        else:
            yield "." if isinstance(node, ASTNode) else str(node)


def _is_literal(node: Any) -> bool:
    return not isinstance(node, ASTNode) and node.kind.value == "value"


def _refuse_arithmetic(node: Any, nested: list[tuple[str, str]]) -> None:
    """Operators that a formula reads otherwise than arithmetic does, where the result would be silently another."""
    while isinstance(node, ASTNode) and node.args:
        symbol, left, right = node.operator.symbol, node.args[0], node.args[-1]
        single = not isinstance(left, ASTNode) and not isinstance(right, ASTNode)
        if symbol in ("**", "^"):
            arithmetic = len(set(_leaves(left)) - {"."}) == 1
        elif symbol in ("*", ":", "/"):
            arithmetic = _is_literal(left) or _is_literal(right) or (single and str(left) == str(right))
        else:
            removed = set(_leaves(right)) - {"0", "1"} if symbol == "-" else set()
            kept = set(_leaves(left)) if removed and len(node.args) > 1 else set()
            arithmetic = "." not in kept and not removed <= kept
        if arithmetic:
            written = _written(node)
            raise DataError(f"In a formula, {written} is not arithmetic. Write I({written.replace('^', '**')}).")
        if symbol == "/" and single:
            nested.append((str(left), str(right)))
        if len(node.args) > 1:
            _refuse_arithmetic(right, nested)
        node = left  # long sums lean left


def _written(node: Any) -> str:
    if not isinstance(node, ASTNode):
        return str(node)
    symbol, parts = node.operator.symbol, list(node.args)
    if symbol == "-":  # of a sum, only the last term belongs to the subtraction
        while isinstance(parts[0], ASTNode) and parts[0].operator.symbol == "+" and len(parts) > 1:
            parts[0] = parts[0].args[-1]
        return " - ".join(map(_written, parts)).removeprefix("1 ")
    return symbol.join(f"({_written(part)})" if isinstance(part, ASTNode) else str(part) for part in parts)


def with_names_quoted(expression: str, columns: list[Any]) -> str:
    """Quote the columns that Python would misread: Sepal.Length as an attribute, or the micro sign as a Greek mu."""
    if "." not in expression and expression.isascii():
        return expression
    texts = (name for name in columns if isinstance(name, str))
    odd = {plain: name for name in texts if (plain := normalize("NFKC", name)) != name or "." in name}

    def quoted(match: re.Match[str]) -> str:
        name = odd.get(normalize("NFKC", match[0]))
        return match[0] if name is None else f"Q({name!r})"

    return _QUOTED_OR_NAME.sub(quoted, expression)


def python_tree(expression: str) -> tuple[ast.Expression, dict[str, str]]:
    """A Python expression's syntax tree, and the names in backticks that its stand-in names are for."""
    aliases: dict[str, str] = {}
    try:
        return ast.parse(sanitize_variable_names(expression, {}, aliases).strip(), mode="eval"), aliases
    except SyntaxError:
        raise DataError(f"Cannot read {expression!r}: it is neither a column nor an expression.") from None


@lru_cache(maxsize=1024)
def names_in(expression: str) -> tuple[tuple[str, bool], ...]:
    """The names in a Python expression, each with whether it is called."""
    tree, aliases = python_tree(expression)
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    called = {id(call.func) for call in calls}
    names = [
        (aliases.get(node.id, node.id), id(node) in called) for node in ast.walk(tree) if isinstance(node, ast.Name)
    ]
    quoted = [call.args[0] for call in calls if getattr(call.func, "id", "") == "Q" and call.args]
    return (*names, *((str(node.value), False) for node in quoted if isinstance(node, ast.Constant)))


@lru_cache(maxsize=256)
def coding(terms: tuple[tuple[str, ...], ...], spanning: frozenset[str]) -> list[list[tuple[str, bool]]]:
    """The blocks of columns that give the design full rank: each a product of factors, with or without a first level.

    `spanning` are the factors whose columns add up to 1. formulaic decides, on a stand-in frame of two rows.
    """
    if not spanning:
        return [[(factor, False) for factor in term] for term in terms]
    stand_in = {factor: f"v{place}" for place, factor in enumerate(dict.fromkeys(f for term in terms for f in term))}
    frame = pd.DataFrame(
        {name: pd.Categorical([0, 1]) if f in spanning else [0.0, 1.0] for f, name in stand_in.items()}
    )
    written = [":".join(stand_in[factor] for factor in term) or "1" for term in terms]
    structure = model_matrix(Formula(written, _ordering="none"), frame, output="numpy").model_spec.structure
    original = {name: factor for factor, name in stand_in.items()}
    blocks = (scoped for term in structure for scoped in term.scoped_terms)
    return [[(original[part.factor.expr], part.reduced) for part in block.factors] for block in blocks]
