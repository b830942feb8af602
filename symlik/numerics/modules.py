"""Generated modules that exist only as source, and how any generated module travels to another process."""

import linecache
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from symlik.numerics import cache

CATALOGUE = "symlik.generated"


def from_source(source: str) -> ModuleType:
    """The module that `source` defines; the same one for the same source."""
    name = f"_symlik_{cache.digest(source)}"
    if name not in sys.modules:
        module, filename = ModuleType(name), f"<{name}>"
        vars(module)["__source__"] = source
        linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
        exec(compile(source, filename, "exec"), vars(module))
        # Published only when whole. Of two threads that race, both go on with the winner's.
        sys.modules.setdefault(name, module)
    return sys.modules[name]


def reduced(module_name: str) -> tuple[Any, ...]:
    """The pickled form of a generated module's `code`: its name in the catalogue, or else its source."""
    if module_name.startswith(f"{CATALOGUE}."):
        return _named_code, (module_name,)
    module = sys.modules[module_name]
    return _source_code, (vars(module).get("__source__") or Path(str(module.__file__)).read_text("utf-8"),)


def _named_code(module_name: str) -> Any:
    return import_module(module_name).code


def _source_code(source: str) -> Any:
    return from_source(source).code
