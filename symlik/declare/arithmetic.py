"""Arithmetic on named values, such as a curve or an offset. The text is parsed, and never run as Python."""

import math
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from typing import Any

import numpy as np

from symlik import limits
from symlik.errors import DataError, unknown

Functions = Mapping[str, Callable[..., Any]]
# A number, a name, or an operator or function followed by its operands.
Tree = float | str | tuple[Any, ...]


def _special(name: str) -> Callable[[Any], Any]:
    return lambda x: getattr(import_module("scipy.special"), name)(x)


_CIRCULAR = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
_ELEMENTARY = ("exp", "expm1", "log", "log1p", "log2", "log10", "sqrt", "abs", *_CIRCULAR)
NUMPY: Functions = {
    **{name: getattr(np, name) for name in (*_ELEMENTARY, *(f"a{name}" for name in _CIRCULAR))},
    **{name: _special(name) for name in ("erf", "erfc", "expit", "logit")},
    "min": np.minimum,
    "max": np.maximum,
}
_ALIASES = {"ln": "log", "Abs": "abs", "minimum": "min", "maximum": "max"} | {f"arc{n}": f"a{n}" for n in _CIRCULAR}
_OPERATORS: Functions = {
    "number": np.float64,
    "negative": operator.neg,
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": operator.pow,
}
_TOKEN = re.compile(
    r"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)
      | (?P<name>[^\W\d][\w.]*(?:\[(?:[^\[\]]|\[[^\[\]]*\])*\])?)
      | `(?P<quoted>[^`]+)`
      | (?P<mark>\*\*|[-+*/^(),])
      | (?P<other>\S)""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class Arithmetic:
    """Parsed arithmetic. `names` are its variables, in order of appearance."""

    text: str
    names: tuple[str, ...]
    tree: Tree

    def evaluate(self, values: Mapping[str, Any], functions: Functions = NUMPY) -> Any:
        """The result for these values. `functions` may also replace an operator, or `number`, which makes constants."""
        table = {**_OPERATORS, **functions}

        def walk(tree: Tree) -> Any:
            if isinstance(tree, tuple):
                return table[tree[0]](*map(walk, tree[1:]))
            if isinstance(tree, float):
                return table["number"](tree)
            if tree not in values:
                raise unknown("name", tree, values)
            return values[tree]

        with np.errstate(all="ignore"):
            return walk(self.tree)


def parse(text: str) -> Arithmetic:
    """Read arithmetic. `^` is a power, `pi` the constant, and `backticks` quote any other name.

    >>> parse("Vm*conc/(K + conc)").evaluate({"Vm": 6, "conc": 1, "K": 2})
    2.0
    """
    if not isinstance(text, str):
        raise DataError(f"Arithmetic is given as text, such as 'a*exp(-k*x)', not as {type(text).__name__}.")
    if len(text) > limits.CURVE_LENGTH:
        raise DataError(f"The expression has {len(text)} characters; the limit is {limits.CURVE_LENGTH}.")
    return _parsed(text)


@lru_cache(maxsize=256)
def _parsed(text: str) -> Arithmetic:
    parser = _Parser(text)
    tree = parser.whole()
    return Arithmetic(text, tuple(dict.fromkeys(_names(tree))), tree)


def _names(tree: Tree) -> Iterator[str]:
    if isinstance(tree, str):
        yield tree
    elif isinstance(tree, tuple):
        for operand in tree[1:]:
            yield from _names(operand)


class _Parser:
    """Recursive descent, with Python's precedence."""

    def __init__(self, text: str) -> None:
        self._text, self._tokens = text, list(_TOKEN.finditer(text))
        self._next = self._depth = 0
        if len(self._tokens) > limits.CURVE_SIZE:
            raise DataError(f"The expression has {len(self._tokens)} terms; the limit is {limits.CURVE_SIZE}.")

    def whole(self) -> Tree:
        tree = self._sum()
        if self._next < len(self._tokens):
            raise self._expected("an operator (+, -, *, / or **)")
        return tree

    def _sum(self) -> Tree:
        tree = self._product()
        while mark := self._take("+", "-"):
            tree = (mark, tree, self._product())
        return tree

    def _product(self) -> Tree:
        tree = self._signed()
        while mark := self._take("*", "/"):
            tree = (mark, tree, self._signed())
        return tree

    def _signed(self) -> Tree:
        self._depth += 1
        if self._depth > limits.DEPTH:
            raise DataError(f"The expression is nested more than {limits.DEPTH} deep, which is the limit.")
        if sign := self._take("+", "-"):
            tree = ("negative", self._signed()) if sign == "-" else self._signed()
        else:
            tree = self._operand()
            if self._take("**", "^"):
                tree = ("**", tree, self._signed())
        self._depth -= 1
        return tree

    def _operand(self) -> Tree:
        if self._take("("):
            return self._closed(self._sum())
        token = self._peek()
        if token is None or token.lastgroup in ("mark", "other"):
            raise self._expected("a number, a name or (")
        self._next += 1
        if token["number"]:
            if math.isinf(float(token["number"])):
                raise DataError(f"The number {token['number']} in {self._text!r} is too large.")
            return float(token["number"])
        if token["name"] and self._take("("):
            return self._call(token["name"])
        return math.pi if token["name"] == "pi" else token["name"] or token["quoted"]

    def _call(self, written: str) -> Tree:
        name = written.removeprefix("np.")
        name = _ALIASES.get(name, name)
        if name not in NUMPY:
            raise unknown("function", written, NUMPY)
        operands = [self._sum()]
        while self._take(","):
            operands.append(self._sum())
        count = 2 if name in ("min", "max") else 1
        if len(operands) != count:
            raise DataError(f"{written} takes {count} argument{'s' * (count > 1)}, but has {len(operands)}.")
        return self._closed((name, *operands))

    def _closed(self, tree: Tree) -> Tree:
        if not self._take(")"):
            raise self._expected("an operator or )")
        return tree

    def _peek(self) -> re.Match[str] | None:
        return self._tokens[self._next] if self._next < len(self._tokens) else None

    def _take(self, *marks: str) -> str | None:
        token = self._peek()
        if token is None or token["mark"] not in marks:
            return None
        self._next += 1
        return token["mark"]

    def _expected(self, what: str) -> DataError:
        token = self._peek()
        found = "it ends" if token is None else f"found {token[0]!r} at character {token.start() + 1}"
        odd = token is not None and token.lastgroup != "mark"
        hint = " A name with spaces or other marks goes in `backticks`." if odd else ""
        return DataError(f"Cannot read {self._text!r} as arithmetic: expected {what}, but {found}.{hint}")
