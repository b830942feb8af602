"""The kernels that every family has."""

import math

import sympy
from sympy import oo

from symlik.declare.domains import Interval
from symlik.derive.numbers import exact
from symlik.derive.stable import stable_log
from symlik.derive.stable_functions import Nonzero
from symlik.derive.support import breaks, support
from symlik.derive.terms import terms
from symlik.emit.frame import Frame, link_kernels
from symlik.emit.printer import KernelSpec

_VALUE = sympy.Symbol("nll[unbarred]")


def family_kernels(frame: Frame) -> list[KernelSpec]:
    """The links, the likelihood and the support."""
    return [*link_kernels(frame.links), *_likelihood(frame), *_support(frame)]


def _likelihood(frame: Frame) -> list[KernelSpec]:
    declaration, etas = frame.declaration, list(frame.etas)
    log = stable_log(declaration.density, frame.substitutions, frame.domains)
    constant, rest = _split(log, etas)
    value, *derivatives = terms(_negated(_off_centre(rest)), etas)
    inputs, outside = frame.data | frame.etas, _outside(declaration.y, declaration.response)
    linked = _within_links(frame)
    return [
        KernelSpec("nll", "Minus the log density", inputs, {"nll": _barred(linked, outside)}, {_VALUE: _negated(log)}),
        KernelSpec(
            "density",
            "The nll less its constant, and its derivatives in the predictors",
            inputs,
            frame.labelled("nll less constant", [linked, *derivatives]),
            {_VALUE: value},
        ),
        KernelSpec(
            "constant",
            "The part of the nll that has no parameter",
            frame.data,
            {"constant": _barred(_VALUE, outside)},
            {_VALUE: _negated(constant)},
        ),
    ]


def _support(frame: Frame) -> list[KernelSpec]:
    inputs, kernels = frame.known | frame.etas, []
    if ends := support(frame.declaration):
        outputs = dict(zip(("lower end", "upper end"), ends, strict=True))
        kernels.append(KernelSpec("support", "The ends of the support", inputs, outputs, frame.parameters))
    if points := breaks(frame.declaration):
        outputs = {f"break {number}": point for number, point in enumerate(points, 1)}
        kernels.append(KernelSpec("breaks", "Where the density changes its formula", inputs, outputs, frame.parameters))
    return kernels


def _split(log: sympy.Expr, etas: list[sympy.Symbol]) -> tuple[sympy.Expr, sympy.Expr]:
    """A log density as a part that is free of the predictors, plus the rest. Both are -oo for impossible data."""
    if not log.has(*etas):
        return log, log if log == -oo else sympy.S.Zero
    if log.is_Add:
        constants, rests = zip(*(_split(addend, etas) for addend in log.args), strict=True)
        return sympy.Add(*constants), sympy.Add(*rests)
    if isinstance(log, sympy.Piecewise):
        branches = [(*_split(value, etas), condition) for value, condition in log.args]
        if not any(condition.has(*etas) for _, _, condition in branches):
            constant, rest = (sympy.Piecewise(*((each[part], each[2]) for each in branches)) for part in (0, 1))
            return constant, rest
    return sympy.S.Zero, log


def _off_centre(log: sympy.Expr) -> sympy.Expr:
    """Move x off 0 in each power |x|**b, whose derivatives would be 0 * log(0) there though they have limits."""

    def moved(power: sympy.Expr) -> sympy.Expr:
        return power.xreplace(
            {size: sympy.Abs(Nonzero(size.args[0]), evaluate=False) for size in power.atoms(sympy.Abs)}
        )

    powers = (part for part in log.atoms(sympy.exp, sympy.Pow) if not part.exp.is_Integer and part.has(sympy.Abs))
    return log.xreplace({power: moved(power) for power in powers})


def _negated(expr: sympy.Expr) -> sympy.Expr:
    if isinstance(expr, sympy.Piecewise):
        return sympy.Piecewise(*((_negated(value), condition) for value, condition in expr.args), evaluate=False)
    return -expr


def _barred(value: sympy.Expr, conditions: list[sympy.Basic]) -> sympy.Expr:
    return sympy.Piecewise(*((oo, each) for each in conditions), (value, True), evaluate=False) if conditions else value


def _outside(symbol: sympy.Symbol, domain: Interval) -> list[sympy.Basic]:
    """The ways for a value to miss its domain. NaN meets none of them."""
    value = sympy.Symbol(symbol.name)  # without assumptions, which would settle the comparisons beforehand
    low, high = exact(domain.low), exact(domain.high)
    conditions = [
        value < low if domain.closed and math.isfinite(domain.low) else value <= low,
        value > high if domain.closed and math.isfinite(domain.high) else value >= high,
    ]
    return [*conditions, sympy.Lt(sympy.floor(value), value, evaluate=False)] if domain.discrete else conditions


def _within_links(frame: Frame) -> sympy.Expr:
    """_VALUE, barred where a predictor maps outside its domain. At the very end, the value counts if there is one."""
    conditions = []
    for link in frame.links:
        eta, ends = sympy.Symbol(link.eta.name), link.predictors
        conditions += [eta < exact(ends.low)] if math.isfinite(ends.low) else []
        conditions += [eta > exact(ends.high)] if math.isfinite(ends.high) else []
    return _barred(sympy.Piecewise((_VALUE, sympy.Lt(_VALUE, oo)), (oo, True)), conditions) if conditions else _VALUE
