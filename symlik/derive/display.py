"""Formulas laid out for a terminal and for LaTeX."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import sympy
from sympy.printing.latex import LatexPrinter, translate
from sympy.printing.precedence import PRECEDENCE
from sympy.printing.printer import Printer
from sympy.printing.str import StrPrinter

_ESCAPES = {"\\": r"\backslash{}", "^": r"\wedge{}", "~": r"\sim{}"}


class Mean(sympy.Function):
    """The average of an expression over a sample."""

    is_real = True

    def _sympystr(self, printer: Any) -> str:
        return f"mean({printer._print(self.args[0])})"

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        return rf"\overline{{{printer._print(self.args[0])}}}" + (f"^{{{exp}}}" if exp else "")


class _PlusFirst(Printer):
    """Writes y - mu, where SymPy would write -mu + y."""

    def _as_ordered_terms(self, expr: sympy.Expr, order: str | None = None) -> list[sympy.Expr]:
        return sorted(super()._as_ordered_terms(expr, order), key=lambda term: term.could_extract_minus_sign())


class _Text(_PlusFirst, StrPrinter):
    def _print_Pow(self, expr: sympy.Pow, rational: bool = False) -> str:
        if expr.exp.could_extract_minus_sign() and not expr.exp.is_Add:
            return f"1/{self.parenthesize(expr.base**-expr.exp, PRECEDENCE['Mul'])}"
        return str(super()._print_Pow(expr, rational))


class _Latex(_PlusFirst, LatexPrinter):
    def _print_polygamma(self, expr: sympy.polygamma, exp: str | None = None) -> str:
        return self._called(rf"\psi_{{{expr.args[0]}}}" if expr.args[0] else r"\psi", expr.args[1], exp)

    def _print_loggamma(self, expr: sympy.loggamma, exp: str | None = None) -> str:
        return self._called(r"\log\Gamma", expr.args[0], exp)

    def _called(self, name: str, argument: sympy.Expr, exp: str | None) -> str:
        return rf"{name}\left({self._print(argument)}\right)" + (f"^{{{exp}}}" if exp else "")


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
    blocks, printer = [], _Text()
    for title, lines in sections:
        width = max(len(_label(line)) for line in lines)
        rows = [
            f"  {_label(line):{width}} {':' if isinstance(line.value, str) else '='} {printer.doprint(line.value)}"
            for line in lines
        ]
        blocks.append("\n".join([title, *rows]))
    return "\n\n".join(blocks)


def _label(line: Line) -> str:
    indices = ", ".join(map(str, line.indices))
    return f"{line.name}[{indices}]" if line.name and indices else line.name or indices


def as_latex(sections: Sequence[Section], symbols: Iterable[sympy.Symbol]) -> str:
    """An `aligned` environment. Symbols that are words are set upright, or they would read as products."""
    words = [symbol for symbol in symbols if symbol.name.isalpha() and symbol.name == translate(symbol.name)]
    names = {symbol: rf"\mathrm{{{symbol.name}}}" for symbol in words if len(symbol.name) > 1}
    typeset = _Latex({"symbol_names": names, "mul_symbol": r"\,"}).doprint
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
