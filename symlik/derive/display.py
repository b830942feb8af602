"""Formulas laid out for a terminal and for LaTeX."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import sympy
from sympy.printing.latex import translate

_ESCAPES = {"\\": r"\backslash{}", "^": r"\wedge{}", "~": r"\sim{}"}


class Mean(sympy.Function):
    """The average of an expression over a sample."""

    is_real = True

    def _sympystr(self, printer: Any) -> str:
        return f"mean({printer._print(self.args[0])})"

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        return rf"\overline{{{printer._print(self.args[0])}}}" + (f"^{{{exp}}}" if exp else "")


class Line(NamedTuple):
    """A quantity and its formula, or a remark. One without a name is the estimate of its one index."""

    name: str
    indices: tuple[sympy.Symbol, ...]
    value: sympy.Expr | str


class Section(NamedTuple):
    """Lines under a title."""

    title: str
    lines: list[Line]


def as_text(sections: Sequence[Section]) -> str:
    """One formula a line, in a form that can be pasted into SymPy."""
    blocks = []
    for title, lines in sections:
        indices = [", ".join(map(str, line.indices)) for line in lines]
        labels = [
            f"{line.name}[{each}]" if line.name and each else line.name or each
            for line, each in zip(lines, indices, strict=True)
        ]
        width = max(map(len, labels))
        rows = [
            f"  {label:{width}} {':' if isinstance(line.value, str) else '='} {line.value}"
            for label, line in zip(labels, lines, strict=True)
        ]
        blocks.append("\n".join([title, *rows]))
    return "\n\n".join(blocks)


def as_latex(sections: Sequence[Section], symbols: Iterable[sympy.Symbol]) -> str:
    """An `aligned` environment. Symbols that are words are set upright, or they would read as products."""
    words = [symbol for symbol in symbols if symbol.name.isalpha() and symbol.name == translate(symbol.name)]
    names = {symbol: rf"\mathrm{{{symbol.name}}}" for symbol in words if len(symbol.name) > 1}

    def typeset(expr: sympy.Basic) -> str:
        return str(sympy.latex(expr, symbol_names=names))

    rows = []
    for title, lines in sections:
        rows.append(f"& {_text(title)}")
        for name, indices, value in lines:
            index = ",".join(map(typeset, indices))
            label = (f"{name}_{{{index}}}" if name else rf"\widehat{{{index}}}") if indices else _text(name)
            rows.append(f"{label} &" + (f": {_text(value)}" if isinstance(value, str) else f"= {typeset(value)}"))
    return "\\begin{aligned}\n" + " \\\\\n".join(rows) + "\n\\end{aligned}"


def _text(text: str) -> str:
    """Words as they are. Special characters stand outside \\text, where LaTeX and MathJax escape them alike."""
    pieces = re.split(r"([\\^~{}$&#%_<>])", " ".join(text.split()))
    plain = {"<": "{<}", ">": "{>}"} | _ESCAPES
    return "".join(
        plain.get(piece, f"\\{piece}") if odd % 2 else rf"\text{{{piece}}}" for odd, piece in enumerate(pieces) if piece
    )
