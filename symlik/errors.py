"""What symlik raises and warns, and the wording that its messages share."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any


class DataError(ValueError):
    """The data or the options of a call cannot be used."""

    def __init__(self, *args: object, rows: Any = None) -> None:
        super().__init__(*args)
        self.rows = rows  # the positions of all the rows at fault, where the fault is in single rows


class DeclarationError(ValueError):
    """A declared family or link cannot be used."""


class FitError(RuntimeError):
    """The likelihood has no maximum to report, or the search did not find one."""


class BoundaryWarning(UserWarning):
    """An estimate lies at the end of its domain."""


def listed(names: Iterable[object], most: int = 8) -> str:
    """Join names for a message, cutting a long list short."""
    words = [word if len(word) <= 200 else f"{word[:200]}..." for word in map(str, names)]
    rest = f" and {len(words) - most} more" if len(words) > most else ""
    return ", ".join(words[:most]) + rest


def unknown(kind: str, name: object, choices: Iterable[object]) -> DataError:
    """The error for a name that is not among `choices`, with the nearest one that is."""
    by_folded = {str(choice).casefold(): choice for choice in choices}
    nearest = get_close_matches(str(name).casefold(), by_folded, n=1)
    hint = f"Did you mean {by_folded[nearest[0]]!r}?" if nearest else f"Choose from: {listed(by_folded.values(), 20)}."
    return DataError(f"Unknown {kind} {name!r}. {hint}" if by_folded else f"Unknown {kind} {name!r}.")
