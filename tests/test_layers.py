"""Imports run one way."""

import ast
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BASE = ["errors", "limits", "progress", "declare", "numerics", "contract"]
DERIVING = ["derive", "emit", "catalogue"]
FITTING = ["distribution", "model", "solve", "infer", "report"]
TOP = ["families", "loader", "declaring", "result", "plots", "fitting", "batching", "partitioned", "comparing"]
TOP += ["sklearn", "cli", "__main__"]
# A family and a result offer the calls of the layers above as methods, and Dask input is handed on.
ON_CALL = {
    "families": {"loader", "fitting", "batching"},
    "result": {"batching", "plots", "partitioned"},
    "fitting": {"partitioned"},
    "batching": {"partitioned"},
}
SOURCES = sorted(path for path in (ROOT / "symlik").rglob("*.py") if path != ROOT / "symlik" / "__init__.py")


def imported(node, inside=False):
    """Each module that is imported, and whether only inside a function or for annotations."""
    if isinstance(node, ast.Import):
        yield from ((alias.name, inside) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield from ((f"{node.module}.{alias.name}", inside) for alias in node.names)
    for child in ast.iter_child_nodes(node):
        yield from imported(child, inside or isinstance(node, ast.FunctionDef | ast.If))


@pytest.mark.parametrize("path", SOURCES, ids=lambda path: str(path.relative_to(ROOT)))
def test_a_module_imports_only_from_below(path):
    layer = path.relative_to(ROOT / "symlik").parts[0].removesuffix(".py")
    order = BASE + (DERIVING if layer in DERIVING else FITTING if layer in FITTING else DERIVING + FITTING) + TOP
    below = {*order[: order.index(layer) + 1], "__version__"}
    for name, on_call in imported(ast.parse(path.read_text("utf-8"))):
        package, _, rest = name.partition(".")
        if package == "symlik" and rest:
            assert rest.partition(".")[0] in below | (ON_CALL.get(layer, set()) if on_call else set()), name
        assert package not in ("sympy", "jinja2") or layer not in BASE + FITTING, name


def test_a_generated_fitter_needs_neither_sympy_nor_jinja():
    code = (
        "import sys; from symlik.generated import gamma; str(gamma.fit([1.0, 2.0, 4.0]));"
        "print([name for name in ('sympy', 'jinja2') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_every_package_goes_into_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]["packages"]
    found = {".".join(path.parent.relative_to(ROOT).parts) for path in SOURCES}
    assert found | {"symlik.generated", "symlik.templates"} == set(listed)
