"""From the command line's words to the library's arguments."""

import sys
import traceback
import unicodedata
from collections.abc import Collection, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any

import symlik as sl
from symlik.cli.wanted import Wanted, names_in, tidied
from symlik.errors import DataError, DeclarationError, listed, unknown
from symlik.families import Family
from symlik.loader import resolve
from symlik.numerics.cache import digest

Words = Sequence[str] | None


def declared_in(path: Path) -> dict[str, Family]:
    """Run a Python file, and collect the families that it binds to names."""
    if not path.is_file():
        raise DataError(f"There is no file {path}.")
    folder = str(path.resolve().parent)
    sys.path.insert(0, folder)  # as for a script, so that it can import its neighbours
    # The file may be a generated module, whose kernels look for it by name when they are compiled.
    module = ModuleType(f"_symlik_file_{digest(path.read_bytes())}")
    module.__file__, sys.modules[module.__name__] = str(path.resolve()), module
    try:
        with redirect_stdout(sys.stderr):  # what it prints is no part of the result
            exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        cause = str(error) if isinstance(error, DeclarationError) else f"{type(error).__name__}: {error}"
        raise DeclarationError(f"{path}{f', line {lines[-1]}' if lines else ''}: {cause}") from None
    finally:
        sys.path.remove(folder)
    families = {name: value for name, value in vars(module).items() if isinstance(value, Family)}
    if not families:
        raise DeclarationError(f"{path} declares no family. Put @sl.family above a density.")
    return families


def family_of(text: str) -> Family:
    """A catalogue name, or file.py:name. The name may be left out if the file has one family."""
    file, _, name = (text, "", "") if text.endswith(".py") else text.rpartition(":")
    if not file:
        return resolve(text)
    families = declared_in(Path(file))
    if not name and len(families) > 1:
        raise DataError(f"{file} declares {listed(families)}. Name one, as in {file}:{next(iter(families))}.")
    if name and name not in families:
        raise unknown("family", name, families)
    return families[name or next(iter(families))]


def pairs(option: str, words: Words, default: str | None = None) -> dict[str, str]:
    """Each NAME=VALUE of a repeated option. A value alone goes to `default`, if there is one."""
    found: dict[str, str] = {}
    for word in words or ():
        # A coefficient's name may hold an equals sign, as bs(x, df=4) does, and a start cannot.
        name, _, value = map(str.strip, word.rpartition("=") if option == "--start" else word.partition("="))
        if default is not None and not (name.isidentifier() and value and not value.startswith("=")):
            name, value = default, word.strip()
        if not name or not value:
            raise DataError(f"{option} takes NAME=VALUE, but got {word!r}.")
        if name in found:
            raise DataError(f"{option} is given twice for {name}.")
        found[name] = _composed(value)
    return found


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _number_or_text(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


class Call:
    """The response and options of a call to the library, and the columns that they name."""

    def __init__(self, model: str, families: Sequence[Family]) -> None:
        self.model, self.families = _composed(model).strip(), families
        response, _, right = self.model.partition("~")
        self.wanted = Wanted(response.strip())
        self.wanted.add_values([self.model] if right else [])
        self.wanted.add_formula(right)
        self.options: dict[str, Any] = {}
        self._in_curves: list[str] = []

    def check_curves(self, columns: Collection[str]) -> None:
        for name in self._in_curves:
            if name not in columns:
                raise DataError(
                    f"{unknown('column', name, columns)} If it is a coefficient, add --start {name}=NUMBER."
                )

    @property
    def _first(self) -> str:
        return self.families[0].parameters[0]

    def _set(self, option: str, name: str, value: Any, known_too: bool = True) -> None:
        names = [each for f in self.families for each in (*f.parameters, *(f.code.known if known_too else ()))]
        if name not in names:
            raise DataError(f"In {option}: {unknown('parameter', name, dict.fromkeys(names))}")
        if name in self.options:
            raise DataError(f"{name} is given twice. Choose one of --param, --fixed and --curve for it.")
        self.options[name] = value

    def add_rows(self, **texts: str | None) -> None:
        """The options that take a value for each row."""
        given = {name: _number_or_text(tidied(text)) for name, text in texts.items() if text is not None}
        self.wanted.add_values(text for text in given.values() if isinstance(text, str))
        self.options |= given

    def add_parameters(self, params: Words, fixed: Words) -> None:
        known = {name for family in self.families for name in family.code.known}
        for name, text in pairs("--param", params).items():
            value = _number_or_text(text)
            self._set("--param", name, value)
            if isinstance(value, str) and name in known:
                self.wanted.add_values([value])
            elif isinstance(value, str):
                self.wanted.add_formula(value)
        for name, text in pairs("--fixed", fixed).items():
            value = _number_or_text(text)
            self._set("--fixed", name, sl.Fixed(value) if isinstance(value, str) else value)
            self.wanted.add_values([text] if isinstance(value, str) else [])

    def add_offsets(self, words: Words) -> None:
        offsets = {name: _number_or_text(text) for name, text in pairs("--offset", words, self._first).items()}
        self.wanted.add_values(text for text in offsets.values() if isinstance(text, str))
        self.options |= {"offset": offsets} if offsets else {}

    def add_links(self, words: Words) -> None:
        self.options |= {"links": pairs("--link", words, self._first)} if words else {}

    def add_curves(self, curves: Words, starts: Words, varying: Words, positive: Words) -> None:
        """A name in a curve is a coefficient if it has a start, and otherwise a column."""
        values = {name: _number_or_text(text) for name, text in pairs("--start", starts).items()}
        for name, value in values.items():
            if isinstance(value, str):
                raise DataError(f"The start of {name} must be a number, but it is {value!r}.")
        groups = pairs("--vary", varying)
        coefficients: set[str] = set()
        for parameter, text in pairs("--curve", curves, self._first).items():
            own = {
                name: sl.Coef(float(value), groups.get(name), sl.Positive if name in (positive or ()) else sl.Real)
                for name, value in values.items()
                if name in names_in(text)
            }
            if not own:
                raise DataError(f"Give each coefficient of {text} a starting value, as in --start a=1 --start b=0.5.")
            self._set("--curve", parameter, sl.Curve(text, **own), known_too=False)
            self._in_curves += [name for name in names_in(text) if name not in {*own, "pi"}]
            coefficients |= own.keys()
        for name in sorted({*groups, *(positive or ())} - coefficients):
            raise DataError(f"--vary and --positive are for the coefficients of a --curve, and {name} is not one.")
        self.wanted.add_values(self._in_curves)
        self.wanted.add_labels(groups.values())
        rest = {name: value for name, value in values.items() if name not in coefficients}
        self.options |= {"start": rest} if rest else {}
