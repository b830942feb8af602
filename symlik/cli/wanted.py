"""What a command asks of its data file: how it is written, and which columns the model names."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field

_NAME = r"`(?P<ticked>[^`]+)`|Q\(\s*['\"](?P<quoted>.+?)['\"]\s*\)|(?<![\w.])(?P<plain>[^\W\d][\w.]*+)(?!\s*\()"
_NAMES = re.compile(rf"{_NAME}|'[^']*'|\"[^\"]*\"")
_FACTORS = re.compile(rf"(?<![\w.])C\(\s*(?:{_NAME})\s*[,)]")
_CALLS = re.compile(r"(`[^`]+`)|[\w.]++\s*\([^()`]*(?:`[^`]*`[^()`]*)*\)|\{[^{}]*\}")
_DOT = re.compile(r"(?<![\w.`])\.(?![\w.])")


@dataclass(frozen=True)
class Layout:
    """The options that say how a file is written. None leaves a matter to the reader, or to be asked about."""

    sep: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    encoding: str = "utf-8"
    na: tuple[str, ...] = ()
    sheet: str | None = None
    skip: int = 0
    skip_footer: int | None = None
    pad: bool = False


def tidied(text: str) -> str:
    """Without the differences that cannot be seen: of spacing, and of how an accent is stored."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def names_in(text: str, pattern: re.Pattern[str] = _NAMES) -> list[str]:
    """The names in a formula, an expression or a curve that may be columns."""
    return [tidied(found[found.lastgroup]) for found in pattern.finditer(text) if found.lastgroup]


@dataclass
class Wanted:
    """The names that may be columns. Only those columns are read, and the header is known by them."""

    response: str
    names: set[str] = field(default_factory=set)
    labels: set[str] = field(default_factory=set)  # factors and groups, whose cells are no quantities
    terms: set[str] = field(default_factory=set)  # bare in a formula, so numbers or a factor as the cells suggest
    everything: bool = False  # a formula has a dot

    def __post_init__(self) -> None:
        self.add_values([self.response])

    def add_values(self, texts: Iterable[str]) -> None:
        """Columns, or expressions in them."""
        for text in texts:
            self.names |= {tidied(text), *names_in(text)}

    def add_labels(self, names: Iterable[str]) -> None:
        self.labels |= set(map(tidied, names))
        self.names |= self.labels

    def add_formula(self, text: str) -> None:
        """The right side of a formula."""
        self.names |= set(names_in(text))
        self.add_labels(names_in(text, _FACTORS))
        while (outside := _CALLS.sub(lambda found: found[1] or "", text)) != text:
            text = outside
        self.terms |= set(names_in(text))
        self.everything |= bool(_DOT.search(text))

    def is_term(self, name: str) -> bool:
        return name in self.terms or (self.everything and name not in self.names)

    def matches(self, cells: Iterable[str]) -> int:
        """How many of the names are among these cells, in any case."""
        return len({tidied(cell).casefold() for cell in cells} & {name.casefold() for name in self.names})
