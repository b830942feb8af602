"""Finds the kernels for a family or a curve: in the catalogue, in the cache, or by deriving them."""

import json
import threading
from collections.abc import Callable, Mapping
from functools import cache as memoised
from functools import lru_cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import symlik
from symlik.contract import CurveCode, FamilyCode
from symlik.declare.domains import Interval
from symlik.declare.links import Link, default_link, link_name
from symlik.errors import DataError, unknown
from symlik.families import Family
from symlik.numerics import cache
from symlik.numerics.modules import CATALOGUE, from_source

# SymPy's caches and mpmath's precision are shared by all threads.
DERIVING = threading.RLock()


def catalogue_names() -> list[str]:
    """The names of the built-in families."""
    return list(import_module(CATALOGUE).__all__)


def resolve(family: object) -> Family:
    """The family that a catalogue name, a generated module or a `Family` stands for.

    >>> resolve("gamma").parameters
    ('mu', 'shape')
    """
    if isinstance(family, str):
        return _from_catalogue(family)
    found = vars(family).get("family") if isinstance(family, ModuleType) else family
    if not isinstance(found, Family):
        raise DataError(f"A family is a catalogue name such as 'gamma', or is made with @sl.family; got {family!r}.")
    return found


def relinked(code: FamilyCode, links: Mapping[str, str | Link]) -> FamilyCode:
    """The same family with other links for the named parameters."""
    if not isinstance(links, Mapping):
        raise DataError(f"links maps a parameter to its link, as in links={{'p': 'probit'}}; got {links!r}.")
    for name, link in links.items():
        if not isinstance(link, str | Link):
            raise DataError(f"The link of {name} must be a name such as 'log', or an sl.Link; got {link!r}.")
    return _relinked(code, tuple(links.items())) if links else code


def curve_code(text: str, domains: Mapping[str, Interval]) -> CurveCode:
    """The kernels of a curve whose coefficients, in this order, lie in `domains`."""
    if not isinstance(text, str):
        raise DataError(f"A curve is given as text, such as 'a*exp(-k*x)', not as {type(text).__name__}.")
    return _curve_code(text, tuple(domains.items()))


def declared_code(text: str, check: Callable[[], None] | None = None) -> FamilyCode:
    """The kernels for a declaration's text. `check` runs first, unless they are cached because it passed before."""

    def derive() -> str:
        from symlik.emit.sources import family_source

        if check:
            check()
        return family_source(text)

    return _cached(text, derive)


@lru_cache(maxsize=64)
def derivation(code: FamilyCode) -> Any:
    """The family's formulas, as `Family.derive` gives them."""
    from symlik.derive.derivation import derivation as derived
    from symlik.derive.text import from_text

    with DERIVING:
        return derived(from_text(code.declaration))


def variant_name(family: str, link: str) -> str:
    """The module in which a one-parameter family of the catalogue may be generated ahead of time for another link."""
    return f"_{family}_{link}"


@memoised
def _from_catalogue(name: str) -> Family:
    if name not in catalogue_names():
        raise unknown("family", name, catalogue_names())
    return import_module(f"{CATALOGUE}.{name}").family


@lru_cache(maxsize=256)
def _relinked(code: FamilyCode, links: tuple[tuple[str, str | Link], ...]) -> FamilyCode:
    domains = {parameter.name: parameter.domain for parameter in code.parameters}
    fields = json.loads(code.declaration)
    before = fields.get("links", {})
    chosen = dict(before)
    for name, link in links:
        if name not in domains:
            raise unknown("parameter", name, domains)
        chosen[name] = link_name(link, domains[name]) if isinstance(link, str) else _own_link(link)
    chosen = {
        name: chosen[name] for name, domain in domains.items() if chosen.get(name) not in (None, default_link(domain))
    }
    if chosen == before:
        return code
    fields["links"] = chosen
    if code.link.function.__module__ == f"{CATALOGUE}.{code.name}" and len(domains) == 1:
        (link,) = chosen.values()
        if isinstance(link, str) and find_spec(module := f"{CATALOGUE}.{variant_name(code.name, link)}"):
            return import_module(module).code
    return declared_code(json.dumps(fields))


def _own_link(link: Link) -> str | list[str]:
    from symlik.derive.reading import link_formula
    from symlik.derive.text import link_entry

    with DERIVING:
        return link_entry(link_formula(link))


@lru_cache(maxsize=256)
def _curve_code(text: str, domains: tuple[tuple[str, Interval], ...]) -> CurveCode:
    def derive() -> str:
        from symlik.emit.sources import curve_source

        return curve_source(text, dict(domains))

    return _cached((text, domains), derive)


def _cached(key: object, derive: Callable[[], str]) -> Any:
    name = f"module-{cache.digest(key, _toolchain())}.src"
    stored = cache.read(name)
    if stored is None:
        with DERIVING:
            stored = cache.read(name)  # another thread may have derived it meanwhile
            if stored is None:
                stored = derive().encode()
                cache.write(name, stored)
    return from_source(stored.decode()).code


@memoised
def _toolchain() -> str:
    """A hash of all that shapes generated source, so that no upgrade or edit meets a stale module."""
    package, templates = Path(symlik.__file__).parent, Path(str(import_module("symlik.templates").__file__)).parent
    files = [package / "contract.py", package / "limits.py", *sorted(templates.glob("*.jinja"))]
    files += [file for folder in ("declare", "derive", "emit") for file in sorted((package / folder).glob("*.py"))]
    return cache.digest(symlik.__version__, [file.read_bytes() for file in files])
