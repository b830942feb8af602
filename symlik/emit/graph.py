"""Expressions as a graph of two-operand steps, in which equal steps are shared.

Each input has a level: the more often it varies from row to row, the higher. Sums and products gather their operands
level by level, so the compiler can lift out of the loop all that depends only on inputs that do not vary.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import groupby
from typing import Any

import sympy
from sympy.logic.boolalg import BooleanAtom

from symlik.derive.choices import IfGreater, Magnitude
from symlik.derive.primitives import COMPILED, lower
from symlik.errors import DeclarationError

SELECT, SQRT, POWER = (f"elementary.{name}" for name in ("select", "sqrt", "power"))
_FOLDED = {sympy.And: "&", sympy.Or: "|", sympy.Xor: "^"}
_LONGEST_CHAIN = 64  # a higher whole power is cheaper by exp and log


@dataclass(frozen=True, eq=False)
class Step:
    """An input, a number, an operator, or a call of "module.function" in symlik.numerics."""

    operation: str
    operands: tuple["Step", ...]
    level: int
    index: int  # operands come before their users
    text: str = ""  # of an input or a number


# A step, and whether it is negated. Signs are kept outside, so that x*y and -x*y share their product.
Signed = tuple[Step, bool]


class Graph:
    """The steps of one kernel. Symbols are matched by name, whatever SymPy assumes of them."""

    def __init__(self, levels: Mapping[str, int], definitions: Mapping[sympy.Symbol, sympy.Expr]) -> None:
        self._steps: dict[tuple[Any, ...], Step] = {}
        self._known: dict[sympy.Basic, Signed] = {}
        self._counts: Counter[sympy.Basic] = Counter()
        self._definitions = {symbol.name: lower(expr) for symbol, expr in definitions.items()}
        self.inputs = {name: self._leaf("input", name, level) for name, level in levels.items()}

    def results(self, exprs: Iterable[sympy.Expr]) -> list[Step]:
        """The step that gives each expression."""
        lowered = lower(sympy.Tuple(*exprs)).args
        pending = [*lowered, *self._definitions.values()]
        while pending:
            expr = pending.pop()
            self._counts[expr] += 1
            if self._counts[expr] == 1:
                pending.extend(expr.args)
        return [self._value(expr) for expr in lowered]

    def _leaf(self, operation: str, text: str, level: int = 0) -> Step:
        return self._steps.setdefault((operation, text), Step(operation, (), level, len(self._steps), text))

    def _number(self, value: float) -> Step:
        return self._leaf("number", repr(value))

    def _step(self, operation: str, *operands: Step) -> Step:
        key = (operation, *(sorted(operands, key=lambda step: step.index) if operation in "+*" else operands))
        level = max(step.level for step in operands)
        return self._steps.setdefault(key, Step(operation, operands, level, len(self._steps)))

    def _value(self, expr: sympy.Basic) -> Step:
        step, negated = self._signed(expr)
        if negated and step.operation == "number":
            return self._number(-float(step.text))
        if negated and step.operation == "-":
            return self._step("-", *reversed(step.operands))
        return self._step("negative", step) if negated else step

    def _signed(self, expr: Any) -> Signed:
        if expr not in self._known:
            if isinstance(expr, sympy.Expr) and expr.is_number:
                value = _float(expr)
                self._known[expr] = self._number(abs(value)), value < 0
            elif expr.is_Symbol and expr.name not in self.inputs:
                self._known[expr] = self._signed(self._definitions[expr.name])
            elif expr.is_Add:
                self._known[expr] = self._sum(expr)
            elif expr.is_Mul:
                self._known[expr] = self._product(expr)
            elif expr.is_Pow:
                self._known[expr] = self._power(*expr.args)
            else:
                self._known[expr] = self._other(expr), False
        return self._known[expr]

    def _by_level(self, expr: sympy.Expr) -> list[list[Signed]]:
        """The operands by level, numbers merged. The most used come first, so that partial results are shared."""
        numbers = expr.func(*(arg for arg in expr.args if arg.is_number))
        rest = sorted((arg for arg in expr.args if not arg.is_number), key=lambda arg: -self._counts[arg])
        operands = [self._signed(arg) for arg in (rest if numbers == expr.identity else [numbers, *rest])]
        operands.sort(key=lambda operand: operand[0].level)
        return [list(group) for _, group in groupby(operands, key=lambda operand: operand[0].level)]

    def _sum(self, expr: sympy.Expr) -> Signed:
        def add(left: Signed, right: Signed) -> Signed:
            if left[1] == right[1]:
                return self._step("+", left[0], right[0]), left[1]
            plus, minus = (right[0], left[0]) if left[1] else (left[0], right[0])
            if ("-", minus, plus) in self._steps:
                return self._step("-", minus, plus), True
            return self._step("-", plus, minus), False

        return reduce(add, (reduce(add, group) for group in self._by_level(expr)))

    def _product(self, expr: sympy.Expr) -> Signed:
        def multiply(left: Signed, right: Signed) -> Signed:
            step = right[0] if left[0] is self._number(1.0) else self._step("*", left[0], right[0])
            return step, left[1] != right[1]

        return reduce(multiply, (reduce(multiply, group) for group in self._by_level(expr)))

    def _power(self, base: sympy.Expr, exponent: sympy.Expr) -> Signed:
        if not (exponent.is_Rational and exponent.q <= 2 and abs(exponent.p) <= _LONGEST_CHAIN):
            return self._step(POWER, self._value(base), self._value(exponent)), False
        step, negated = self._signed(base) if exponent.q == 1 else (self._step(SQRT, self._value(base)), False)
        if exponent.p < 0:
            step = self._step("reciprocal", step)

        def repeated(count: int) -> Step:
            if count == 1:
                return step
            return (
                self._step("*", repeated(count - 1), step)
                if count % 2
                else self._step("*", *[repeated(count // 2)] * 2)
            )

        return repeated(abs(exponent.p)), negated and exponent.p % 2 == 1

    def _other(self, expr: Any) -> Step:
        if expr.is_Symbol:
            return self.inputs[expr.name]
        if isinstance(expr, BooleanAtom):
            return self._leaf("number", str(bool(expr)))
        if isinstance(expr, sympy.Piecewise):
            step = self._number(float("nan"))
            for value, condition in reversed(expr.args):
                chosen = self._value(value)
                if condition is sympy.true or chosen is step:
                    step = chosen
                else:
                    step = self._step(SELECT, self._value(condition), chosen, step)
            return step
        if type(expr) in COMPILED:
            return self._step(COMPILED[type(expr)], *map(self._value, expr.args))
        operands = [self._value(arg) for arg in expr.args]
        if isinstance(expr, IfGreater):
            return self._step(SELECT, self._step(">", *operands[:2]), *operands[2:])
        if isinstance(expr, Magnitude):
            return self._step(COMPILED[sympy.Abs], *operands)
        if expr.is_Relational:
            return self._step(expr.rel_op, *operands)
        if isinstance(expr, sympy.Not):
            return self._step("^", operands[0], self._value(sympy.true))
        if isinstance(expr, sympy.ITE):
            test, _, otherwise = expr.args
            return self._step("|", self._step("&", *operands[:2]), self._value(sympy.And(~test, otherwise)))
        if type(expr) in _FOLDED:
            return reduce(lambda left, right: self._step(_FOLDED[type(expr)], left, right), operands)
        raise DeclarationError(f"{type(expr).__name__} cannot be compiled.")


def _float(number: sympy.Expr) -> float:
    value = number.evalf(20)
    return float(value) if value.is_extended_real else float("nan")
