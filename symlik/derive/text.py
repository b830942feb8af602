"""Declarations as JSON text: what a generated module keeps, and what the cache is keyed on.

Formulas are written as SymPy prints them, and read back from their syntax tree without being evaluated.
"""

import ast
import json
from collections.abc import Iterator, Mapping
from dataclasses import astuple
from typing import Any

import sympy
from sympy.printing.str import StrPrinter

from symlik.declare.domains import Interval
from symlik.derive.declaration import ETA, THETA, Declaration, LinkFormula, symbol
from symlik.errors import DeclarationError

_CONSTANTS = ("pi", "E", "oo", "EulerGamma", "Catalan", "GoldenRatio")
_BUILDERS = ("sqrt", "Eq", "Ne", "And", "Or", "Not", "Xor", "ITE")
_COMPARISONS = {ast.Lt: sympy.Lt, ast.LtE: sympy.Le, ast.Gt: sympy.Gt, ast.GtE: sympy.Ge}
_CONNECTIVES = {ast.BitAnd: sympy.And, ast.BitOr: sympy.Or, ast.BitXor: sympy.Xor}


class _Printer(StrPrinter):
    """Prints the constant as `pi()` in a formula where a parameter is called pi, and so for the other constants."""

    def __init__(self, taken: set[str]) -> None:
        super().__init__()
        self._taken = taken

    def _print(self, expr: Any, **options: Any) -> str:
        text = super()._print(expr, **options)
        return f"{text}()" if text in self._taken and not isinstance(expr, sympy.Symbol) else text


def formula_text(expr: sympy.Basic, symbols: Mapping[sympy.Symbol, Any] | None = None) -> str:
    """A formula as text, unambiguous among `symbols`."""
    return str(_Printer({each.name for each in symbols or ()} & set(_CONSTANTS)).doprint(expr))


def link_entry(link: str | LinkFormula) -> str | list[str]:
    """A link as it stands in a declaration's text."""
    return link if isinstance(link, str) else [link.name, formula_text(link.link), formula_text(link.inverse)]


def to_text(declaration: Declaration) -> str:
    """The text of a declaration."""
    domains = declaration.domains

    def named(intervals: Mapping[sympy.Symbol, Interval]) -> dict[str, Any]:
        return {each.name: astuple(interval) for each, interval in intervals.items()}

    fields = {
        "name": declaration.name,
        "description": declaration.description,
        "response": named({declaration.y: declaration.response}),
        "parameters": named(declaration.parameters),
        "known": named(declaration.known),
        "density": formula_text(declaration.density, domains),
        "cdf": None if declaration.cdf is None else formula_text(declaration.cdf, domains),
        "links": {name: link_entry(link) for name, link in declaration.links.items()},
        "starts": declaration.starts,
        "parts": declaration.parts,
        "masses": declaration.masses,
        "window": declaration.window and astuple(declaration.window),
    }
    return json.dumps({key: value for key, value in fields.items() if value})


def from_text(text: str) -> Declaration:
    """The declaration that `to_text` wrote."""
    fields = json.loads(text)

    def intervals(key: str) -> dict[sympy.Symbol, Interval]:
        return {symbol(name, Interval(*ends)): Interval(*ends) for name, ends in fields.get(key, {}).items()}

    def link(entry: str | list[str]) -> str | LinkFormula:
        if isinstance(entry, str):
            return entry
        return LinkFormula(entry[0], _read(entry[1], {"theta": THETA}), _read(entry[2], {"eta": ETA}))

    ((y, response),) = intervals("response").items()
    parameters, known = intervals("parameters"), intervals("known")
    symbols = {each.name: each for each in (y, *parameters, *known)}
    return Declaration(
        name=fields["name"],
        description=fields.get("description", ""),
        y=y,
        response=response,
        parameters=parameters,
        known=known,
        density=_read(fields["density"], symbols),
        cdf=_read(fields["cdf"], symbols) if "cdf" in fields else None,
        links={name: link(entry) for name, entry in fields.get("links", {}).items()},
        starts=fields.get("starts", {}),
        parts={name: tuple(part) for name, part in fields.get("parts", {}).items()},
        masses=tuple(fields.get("masses", ())),
        window=Interval(*fields["window"]) if "window" in fields else None,
    )


def _read(text: str, symbols: Mapping[str, sympy.Symbol]) -> Any:
    def build(node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=int() as value):
                return sympy.sympify(value)
            case ast.Name(id=name) if name in symbols:
                return symbols[name]
            case ast.Name(id=name) | ast.Call(func=ast.Name(id=name), args=[]) if name in _CONSTANTS:
                return getattr(sympy, name)
            case ast.Call(func=ast.Name(id=name), args=arguments) if _is_function(name):
                return getattr(sympy, name)(*map(build, arguments))
            case ast.Tuple(elts=elements):
                return tuple(map(build, elements))
            case ast.BinOp(op=ast.Add() | ast.Sub()):
                return sympy.Add(*reversed(list(addends(node))))
            case ast.BinOp(op=ast.Mult() | ast.Div()) | ast.UnaryOp(op=ast.USub()):
                return sympy.Mul(*factors(node))
            case ast.BinOp(op=ast.Pow()):
                return build(node.left) ** build(node.right)
            case ast.BinOp(op=operator) if type(operator) in _CONNECTIVES:
                return _CONNECTIVES[type(operator)](build(node.left), build(node.right))
            case ast.UnaryOp(op=ast.Invert()):
                return sympy.Not(build(node.operand))
            case ast.Compare(ops=[comparison], comparators=[right]) if type(comparison) in _COMPARISONS:
                return _COMPARISONS[type(comparison)](build(node.left), build(right))
        raise DeclarationError(f"{ast.unparse(node)} cannot be part of a declaration.")

    def addends(node: ast.expr) -> Iterator[sympy.Expr]:
        while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
            yield build(node.right) if isinstance(node.op, ast.Add) else sympy.Mul(-1, *factors(node.right))
            node = node.left
        yield build(node)

    # A product is built at once: factor by factor, SymPy would multiply its number into the first sum.
    def factors(node: ast.expr) -> list[sympy.Expr]:
        match node:
            case ast.BinOp(op=ast.Mult()):
                return factors(node.left) + factors(node.right)
            case ast.BinOp(op=ast.Div()):
                return factors(node.left) + [1 / factor for factor in factors(node.right)]
            case ast.UnaryOp(op=ast.USub()):
                return [sympy.S.NegativeOne, *factors(node.operand)]
        return [build(node)]

    return build(ast.parse(text, mode="eval").body)


def _is_function(name: str) -> bool:
    return name in _BUILDERS or isinstance(getattr(sympy, name, None), sympy.FunctionClass)
