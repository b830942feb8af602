"""A kernel's record as lines of Python."""

import keyword
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import sympy

from symlik.derive.primitives import COMPILED
from symlik.emit.graph import POWER, SELECT, SQRT, Graph, Step

# The levels of inputs: the higher, the more often it varies from row to row.
LATER, FIRST, DATA = 1, 2, 3

_WIDTH = 48  # a longer operand gets a line of its own
_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_PRECEDENCE = dict.fromkeys(_COMPARISONS, 0) | {"|": 1, "^": 2, "&": 3, "+": 4, "-": 4, "*": 5, "/": 5, "negative": 6}
_ATOM = 7
_FUNCTIONS = {name.partition(".")[2] for name in (*COMPILED.values(), SELECT, SQRT, POWER)}
_TAKEN = {
    "address",
    "size",
    "block",
    "doubles",
    "range",
    "i",
    "inf",
    "nan",
    "ROW",
    "VARIES",
    "l",
    "I",
    "O",
    *_FUNCTIONS,
}


@dataclass(frozen=True)
class KernelSpec:
    """What a kernel computes. `name` is its field in the contract, and `outputs` are by label."""

    name: str
    summary: str
    inputs: Mapping[sympy.Symbol, int]  # each with its level
    outputs: Mapping[str, sympy.Expr]
    # Other symbols that the outputs may hold, each worked out from the inputs or from other definitions.
    definitions: Mapping[sympy.Symbol, sympy.Expr] = field(default_factory=dict)


@dataclass(frozen=True)
class Printed:
    """A kernel, ready for its template."""

    name: str
    summary: str
    inputs: list[tuple[int, str]]  # row and variable, for the inputs that are used
    input_count: int
    shared: list[tuple[str, str]]  # variable and value
    outputs: list[tuple[str, str]]  # label and value
    operations: int
    calls: Counter[str]  # by "module.function"
    constants: set[str]  # inf and nan, if used

    @property
    def cost(self) -> str:
        """The count of operations, and of the calls among them that are more than a choice."""
        calls = [f"{count} {name.partition('.')[2]}" for name, count in sorted(self.calls.items()) if name != SELECT]
        return f"Operations: {self.operations}" + (f", with {', '.join(calls)}" if calls else "")


def printed(spec: KernelSpec) -> Printed:
    """Share the outputs' common steps, and write them out from the lowest level up."""
    graph = Graph({symbol.name: level for symbol, level in spec.inputs.items()}, spec.definitions)
    results = graph.results(spec.outputs.values())
    uses = _uses(results)
    names = dict(zip(graph.inputs.values(), variables(list(graph.inputs)), strict=True))
    texts: dict[Step, tuple[str, int]] = {}
    shared: list[tuple[str, str]] = []
    divisors = {operand for step in uses if (operand := _divisor(step, uses))}
    for step in sorted(uses, key=lambda step: (step.level, step.index)):
        if not step.operands:
            texts[step] = names.get(step, step.text), _PRECEDENCE["negative"] if step.text[0] == "-" else _ATOM
        elif step not in divisors:
            text, precedence = _text(step, texts, _divisor(step, uses))
            if uses[step] > 1 or (len(text) > _WIDTH and step not in results):
                shared.append((f"t{len(shared)}", text))
                text, precedence = shared[-1][0], _ATOM
            texts[step] = text, precedence
    return Printed(
        name=spec.name,
        summary=spec.summary,
        inputs=[(row, name) for row, (step, name) in enumerate(names.items()) if step in uses],
        input_count=len(names),
        shared=shared,
        outputs=[(label, texts[step][0]) for label, step in zip(spec.outputs, results, strict=True)],
        operations=sum(1 for step in uses if step.operands and step not in divisors),
        calls=Counter(step.operation for step in uses if "." in step.operation),
        constants={step.text.lstrip("-") for step in uses if step.operation == "number"} & {"inf", "nan"},
    )


def variables(names: Sequence[str]) -> list[str]:
    """Distinct variables that resemble `names` and mean nothing else in a kernel."""
    chosen: list[str] = []
    for name in names:
        variable = "_".join(re.findall("[A-Za-z0-9]+", name))[:30]
        if not variable[:1].isalpha():
            variable = f"x{variable}"
        while (
            variable in _TAKEN or variable in chosen or keyword.iskeyword(variable) or re.fullmatch(r"t\d+", variable)
        ):
            variable += "_"
        chosen.append(variable)
    return chosen


def _uses(results: Sequence[Step]) -> Counter[Step]:
    uses: Counter[Step] = Counter()
    pending = list(results)
    while pending:
        step = pending.pop()
        uses[step] += 1
        if uses[step] == 1:
            pending.extend(step.operands)
    return uses


def _divisor(step: Step, uses: Counter[Step]) -> Step | None:
    """The reciprocal in a product, if nothing else needs it and it cannot be lifted out: a division is then better."""
    operands = reversed(step.operands) if step.operation == "*" else ()
    return next((x for x in operands if x.operation == "reciprocal" and uses[x] == 1 and x.level == step.level), None)


def _text(step: Step, texts: Mapping[Step, tuple[str, int]], divisor: Step | None) -> tuple[str, int]:
    def bound(operand: Step, least: int) -> str:
        text, precedence = texts[operand]
        return text if precedence >= least else f"({text})"

    operation, operands = step.operation, step.operands
    if divisor:
        operation, operands = "/", (operands[0] if operands[1] is divisor else operands[1], divisor.operands[0])
    if "." in operation:
        return f"{operation.partition('.')[2]}({', '.join(texts[operand][0] for operand in operands)})", _ATOM
    if operation == "reciprocal":
        return f"1.0 / {bound(operands[0], _ATOM)}", _PRECEDENCE["/"]
    precedence = _PRECEDENCE[operation]
    if operation == "negative":
        return f"-{bound(operands[0], _ATOM)}", precedence
    # Brackets keep the graph's order, which decides both the rounding and what can leave the loop.
    left = bound(operands[0], precedence + (operation in _COMPARISONS))
    return f"{left} {operation} {bound(operands[1], precedence + 1)}", precedence
