"""The source of a family's module, and of a curve's."""

import re
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from symlik.contract import Parameter
from symlik.declare.domains import Interval
from symlik.derive.curves import derived_curve
from symlik.derive.links import Linked
from symlik.derive.logarithm import log_density
from symlik.derive.text import formula_text, from_text
from symlik.derive.units import units
from symlik.emit.closed import closed_kernels
from symlik.emit.family import family_kernels
from symlik.emit.frame import Frame, link_kernels
from symlik.emit.printer import DATA, LATER, KernelSpec
from symlik.emit.render import Heading, module

_AGAIN = "declare or fit it once more with this version of symlik"


def family_source(text: str, origin: str = "the declaration at its end", command: str = _AGAIN) -> str:
    """The module for a declaration's text."""
    declaration = from_text(text)
    frame, domains = Frame(declaration), declaration.domains
    formulas = [
        f"density = {formula_text(declaration.density, domains)}",
        f"nll = {formula_text(-log_density(declaration.density, domains), domains)}",
        "",
        f"{declaration.y} in {declaration.response}",
        *([f"Seen only in {declaration.window}, by whose probability it is divided"] if declaration.window else []),
        *(f"{symbol} in {domain}, known" for symbol, domain in declaration.known.items()),
        *map(_link_line, frame.links),
    ]
    found = units(declaration)
    parameters = [
        _parameter(
            link,
            link.theta.name,
            **asdict(found[link.theta]),
            part=declaration.parts.get(link.theta.name, (0, 1)),
            start=declaration.starts.get(link.theta.name),
        )
        for link in frame.links
    ]
    fields = {
        "name": declaration.name,
        "description": declaration.description,
        "response": declaration.response,
        "known": {symbol.name: domain for symbol, domain in declaration.known.items()},
    } | ({"masses": declaration.masses} if declaration.masses else {})
    title = f"The {declaration.name} family. " + declaration.description.partition("\n")[0]
    pieces = re.findall(r".{1,100}(?:$|, )|.{1,100}", text)
    kernels = [*family_kernels(frame), *closed_kernels(frame)]
    heading = Heading(title.strip(), formulas, origin, command)
    return module("family", heading, parameters, fields, kernels, declaration=pieces, window=declaration.window)


def curve_source(text: str, domains: Mapping[str, Interval]) -> str:
    """The module for a curve whose coefficients lie in `domains`."""
    curve, names = derived_curve(text, domains), list(domains)
    labels = [
        "value",
        *(f"d/d{name!r}" for name in names),
        *(f"d2/d{names[j]!r} d{names[m]!r}" for j, m in curve.pairs),
    ]
    inputs = dict.fromkeys(curve.columns.values(), DATA) | {link.eta: LATER for link in curve.links}
    outputs = dict(zip(labels, curve.terms, strict=True))
    kernel = KernelSpec("curve", "The curve, and its derivatives in the coefficients' predictors", inputs, outputs)
    heading = Heading("A curve.", [text, "", *map(_link_line, curve.links)], "the text above", _AGAIN)
    parameters = [_parameter(link, name) for link, name in zip(curve.links, names, strict=True)]
    fields = {"text": text, "columns": tuple(curve.columns), "linear": curve.linear, "pairs": curve.pairs}
    return module("curve", heading, parameters, fields, [*link_kernels(curve.links), kernel])


def _link_line(link: Linked) -> str:
    return f"{link.theta} in {link.domain}, by the {link.name} link: {link.theta} = {formula_text(link.inverse)}"


def _parameter(link: Linked, name: str, **others: Any) -> Parameter:
    return Parameter(name, link.domain, link.name, link.predictors, **others)
