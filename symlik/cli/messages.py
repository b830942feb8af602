"""How a command ends, and the library's messages in the command line's words."""

import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import typer

from symlik.errors import BoundaryWarning, DataError, DeclarationError, FitError

NO_FIT, MISTAKE = 1, 2  # exit codes

_WORDING: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (r"links=\{'(\w+)': '(\w+)'\}", r"--link \1=\2"),
    (r"start=\{\.\.\.\}", "--start NAME=VALUE"),
    (r"start=\{(.*?)\}", lambda found: re.sub(r"'(.+?)': ([^,]+),?", r"--start '\1=\2'", found[1])),
    (r"(\w+)=sl\.Fixed\(.*?\)", r"--fixed \1=COLUMN"),
    (r"sl\.Fixed(\(.*?\))?", "--fixed"),
    (r"(?<!['\w])freq_weights\b", "--freq-weights"),
    (r"\b(for|either|or|use|and|with) (censored|event|upper|entry|offset)(?=[ ]\(| or |[.,:])", r"\1 --\2"),
    (r"needs ([\w, ]+): give a number, an array or a column's name",
     lambda found: "needs " + " ".join(f"--param {name}=COLUMN" for name in found[1].split(", ")) + ", or a number"),
    (r"\b(offset|event|censored)=('[^']*')", r"--\1 \2"),
    (r"\badd (\w+)='(\w+)'", r"add --param \1=\2"),
    (r"for (--censored|--event) \('(\w+)'\), but row \d+ has '[\w ]*'\.",
     r"""\g<0> For words, give a condition, such as \1 "\2 == 'WORD'"."""),
    (r"Use method='wald'", "The summary has Wald intervals"),
    (r"and its keyword", "and --param, --fixed or --curve"),
    (r"give the column a categorical dtype or ", ""),
    (r"\bconfint\(\)", "--profile"),
    (r" more in \.table", " more with --json"),
]  # fmt: skip


def reworded(message: str, rows: str | None = "data") -> str:
    """With options in place of Python's keywords, and rows counted from 1 among the `rows`.

    >>> reworded("Expected numbers for freq_weights ('w'), but row 0 has 'a'.")
    "Expected numbers for --freq-weights ('w'), but data row 1 has 'a'."
    """
    for pattern, replacement in _WORDING:
        message = re.sub(pattern, replacement, message)
    # Quoted text is the user's own, and may well say "row 3".
    counted = r"(?<!\w)('[^']*')(?!\w)|\brow (\d+)\b"
    return re.sub(counted, lambda m: m[1] or f"{rows} row {int(m[2]) + 1:,}", message) if rows else message


def complain(kind: str, message: object, rows: str = "data") -> None:
    typer.echo(f"{kind}: {reworded(str(message), rows)}", err=True)


@contextmanager
def reported() -> Iterator[None]:
    """Turn what a user can mend into a line on standard error and an exit code. A fault of ours keeps its traceback."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")  # a level's name may not be in the terminal's alphabet
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", BoundaryWarning)  # the summary and the JSON both say it
            warnings.showwarning = lambda message, *_, **__: complain("Warning", message)
            yield
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the last flush would complain
    except (DataError, DeclarationError, FitError) as error:
        complain("Error", error)
        raise typer.Exit(NO_FIT if isinstance(error, FitError) else MISTAKE) from None
    except OSError as error:
        complain("Error", f"{error.filename}: {error.strerror}." if error.filename else error)
        raise typer.Exit(MISTAKE) from None
