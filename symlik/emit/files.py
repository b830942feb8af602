"""Generated files on disk: which are stale, and writing them without harm to any other."""

import difflib
import keyword
from collections.abc import Iterable, Mapping
from pathlib import Path

from symlik.contract import FamilyCode
from symlik.emit.render import MARK
from symlik.emit.sources import family_source
from symlik.errors import DataError, listed

# How the line that marks a generated module, or a generated page, begins.
_MARKS = (f"{MARK} from ", f"<!-- {MARK} from ")


def family_files(codes: Iterable[FamilyCode], folder: Path, origin: str, command: str) -> dict[Path, str]:
    """An importable module in `folder` for each family. Each says that `command` wrote it from `origin`."""
    files: dict[Path, str] = {}
    for code in codes:
        if not code.name.isidentifier() or keyword.iskeyword(code.name) or code.name.startswith("__"):
            raise DataError(f"The family {code.name!r} needs a name that a module can have.")
        path = folder / f"{code.name}.py"
        if path.name.casefold() in {other.name.casefold() for other in files}:
            raise DataError(f"Two families would both be written to {path}.")
        files[path] = family_source(code.declaration, origin, command)
    return files


def is_generated(path: Path) -> bool:
    """Whether symlik wrote this file."""
    if path.is_symlink() or not path.is_file():
        return False
    return any(line.startswith(_MARKS) for line in _text(path).splitlines())


def write(files: Mapping[Path, str]) -> list[Path]:
    """Write the files that are stale, and list them. If one is in the way that symlik did not write, write none."""
    if foreign := [path for path in files if (path.exists() or path.is_symlink()) and not is_generated(path)]:
        raise DataError(
            f"symlik did not write {listed(foreign)}, and will not overwrite it. Move it, or use another folder."
        )
    stale = [path for path, source in files.items() if _text(path) != source]
    for path in stale:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{path.name}.draft")
        draft.write_bytes(files[path].encode())
        draft.replace(path)
    return stale


def difference(files: Mapping[Path, str]) -> str:
    """A unified diff from what is on disk to what should be; empty if nothing is stale."""
    return "".join(
        line
        for path, source in files.items()
        for line in difflib.unified_diff(
            _text(path).splitlines(keepends=True), source.splitlines(keepends=True), str(path), f"{path} (regenerated)"
        )
    )


def _text(path: Path) -> str:
    return path.read_text("utf-8", errors="replace") if path.is_file() else ""
