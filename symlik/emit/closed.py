"""The kernels that a family has only where the derivation found closed forms.

Each gives NaN where its formula does not hold or has lost too many digits, and quadrature then takes over.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace

import sympy
from sympy import Piecewise, S

from symlik.declare.domains import Interval
from symlik.derive.atoms import distinct_parts
from symlik.derive.closed import ClosedForms, closed_forms
from symlik.derive.links import Linked
from symlik.derive.primitives import COMPILED, lower
from symlik.derive.probes import signs_seen
from symlik.derive.rounding import MOST_CANCELLATION, absolute, cancels, loss, magnitude
from symlik.derive.stable import stable, stable_log
from symlik.derive.substitution import Expectation, surely_positive
from symlik.derive.tails import Q, wears
from symlik.derive.terms import terms
from symlik.derive.tidy import factored
from symlik.emit.frame import Frame, natural
from symlik.emit.printer import DATA, KernelSpec


def closed_kernels(frame: Frame) -> list[KernelSpec]:
    """The information, the tails, the moments and the sufficient statistics, as far as they are closed."""
    closed = closed_forms(frame.declaration)
    confirmed = [kernel for make in (_information, _tails, _moments) for kernel in make(frame, closed)]
    return [*(_on_signs_seen(frame, kernel) for kernel in confirmed), *_statistics(frame, closed)]


def _on_signs_seen(frame: Frame, kernel: KernelSpec) -> KernelSpec:
    if not (signs := signs_seen(frame.declaration)):
        return kernel
    outputs = {label: _only_if(value, signs) for label, value in kernel.outputs.items()}
    return replace(kernel, outputs=outputs, definitions={**frame.parameters, **kernel.definitions})


def _information(frame: Frame, closed: ClosedForms) -> list[KernelSpec]:
    slopes = {link.theta: _slope(link) for link in frame.links}
    definitions = dict(frame.parameters)
    checked: dict[tuple[sympy.Symbol, sympy.Symbol], sympy.Expr] = {}
    for (a, b), entry in sorted(closed.information.items(), key=lambda item: item[0][0] != item[0][1]):
        # An entry off the diagonal may be near zero, and need only be accurate beside those on it.
        scale = sympy.sqrt(checked[a, a] * checked[b, b]) if a != b else S.NaN
        value = entry and _where_valid(frame, entry, slopes[a] * slopes[b], scale)
        checked[a, b] = S.NaN if value is None else sympy.Symbol(f"information[{a}, {b}]")
        definitions |= {} if value is None else {checked[a, b]: value}
    if all(value is S.NaN for value in checked.values()):
        return []
    outputs = {f"{a}, {b}": checked[a, b] for a, b in closed.information}
    summary = "The expected information in the predictors"
    return [KernelSpec("information", summary, frame.known | frame.etas, outputs, definitions)]


def _slope(link: Linked) -> sympy.Expr:
    """The parameter's derivative in its predictor: in terms of the parameter, if that can cancel against it."""
    slope = factored(1 / link.link.diff(link.theta))
    return natural(link).diff(link.eta) if slope.atoms(sympy.Function) else slope


def _moments(frame: Frame, closed: ClosedForms) -> list[KernelSpec]:
    outputs, (mean, variance) = {}, closed.moments
    for name, moment in (("mean", mean), ("variance", variance)):
        value = moment and _where_valid(frame, moment, otherwise=moment.otherwise)
        outputs[name] = S.NaN if value is None else value
    if all(value is S.NaN for value in outputs.values()):
        return []
    return [KernelSpec("moments", "The mean and the variance", frame.known | frame.etas, outputs, frame.parameters)]


def _where_valid(
    frame: Frame,
    found: Expectation,
    factor: sympy.Expr = S.One,
    scale: sympy.Expr = S.NaN,
    otherwise: sympy.Expr = S.NaN,
) -> sympy.Expr | None:
    """An expectation times a factor, in the predictors; None if it cannot be compiled."""
    if found.value is S.NaN:
        return otherwise
    value = stable(_by_log_gamma(found.value * factor), frame.substitutions, frame.domains)
    if not _compiles([value]):
        return None
    arguments = sorted({call.args[-1] for call in found.value.atoms(sympy.gamma, sympy.polygamma)}, key=str)
    defined = [
        argument > 0 for argument in arguments if argument not in found.conditions and not surely_positive(argument)
    ]
    value = _only_if(value, [*defined, *_accurate(value, scale)])
    return _only_if(value, [condition > 0 for condition in found.conditions], otherwise)


def _by_log_gamma(expr: sympy.Expr) -> sympy.Expr:
    """Each product of gamma functions as one exponential, since the factors may overflow where it does not."""
    if not expr.has(sympy.gamma):
        return expr
    if expr.is_Add:
        return sympy.Add(*map(_by_log_gamma, expr.args))
    logs, rest = [], []
    for factor in sympy.Mul.make_args(expr):
        base, exponent = factor.as_base_exp()
        if isinstance(base, sympy.gamma):
            logs.append(exponent * sympy.loggamma(base.args[0]))
        else:
            rest.append(_by_log_gamma(base) ** exponent if base.is_Add else factor)
    return sympy.Mul(*rest, sympy.exp(sympy.Add(*logs)))


def _tails(frame: Frame, closed: ClosedForms) -> list[KernelSpec]:
    found, inputs = closed.tails, frame.data | frame.etas
    if found is None:
        return []
    kernels, probabilities = [], {}
    for name, label, tail in (("lower_tail", "P(Y <= y)", found.cdf), ("upper_tail", "P(Y > y)", found.sf)):
        value = stable(tail, frame.substitutions, frame.domains)
        accurate = _accurate(value) if found.cancels or wears(tail, frame.declaration, tail is found.sf) else []
        probabilities[label] = _only_if(value, accurate)
        minus_log = -stable_log(tail, frame.substitutions, frame.domains)
        outputs = [_only_if(term, accurate) for term in terms(minus_log, list(frame.etas))]
        summary = f"Minus the log of {label}, and its derivatives in the predictors"
        kernels.append(KernelSpec(name, summary, inputs, frame.labelled(f"-log {label}", outputs)))
    kernels.append(KernelSpec("probabilities", "The cdf and the survival function", inputs, probabilities))
    if found.quantile is not None:
        value = stable(found.quantile, frame.substitutions, frame.domains | {Q: Interval(0, 1)})
        kernels.append(
            KernelSpec("quantile", "The quantile", {Q: DATA} | frame.known | frame.etas, {"quantile": value})
        )
    return [kernel for kernel in kernels if _compiles(kernel.outputs.values())]


def _statistics(frame: Frame, closed: ClosedForms) -> list[KernelSpec]:
    found = closed.statistics
    if found is None or not found.sufficient:
        return []
    domains: Mapping[sympy.Symbol, Interval] = frame.domains | dict.fromkeys(found.means, Interval())
    rows = {str(atom): atom for atom in found.means.values()} | {"constant": found.constant}
    rows = {label: stable(value, {}, domains) for label, value in rows.items()}
    means = dict.fromkeys(found.means, DATA)
    nll = stable(found.nll, frame.substitutions, domains)
    value, *derivatives = terms(nll, list(frame.etas))
    summarised = frame.labelled("mean nll less constant", [_within_links(frame, value), *derivatives])
    estimates = {theta.name: found.estimates.get(theta, S.NaN) for theta in frame.declaration.parameters}
    estimates = {name: value if _compiles([value]) else S.NaN for name, value in estimates.items()}
    kernels = [
        KernelSpec("statistics", "The sufficient statistics, and the rest of the nll", frame.data, rows),
        KernelSpec(
            "summarised",
            "A sample's mean nll from the means of its statistics, and its derivatives in the predictors",
            means | frame.etas,
            summarised | {"magnitude of its addends": magnitude(nll)},
        ),
    ]
    if not all(_compiles(kernel.outputs.values()) for kernel in kernels):
        return []
    if any(value is not S.NaN for value in estimates.values()):
        kernels.append(KernelSpec("estimates", "The estimates that have a closed form", means, estimates))
    return kernels


def _within_links(frame: Frame, value: sympy.Expr) -> sympy.Expr:
    ends = [(sympy.Symbol(link.eta.name), link.predictors) for link in frame.links]
    inside = [eta >= each.low for eta, each in ends if math.isfinite(each.low)]
    inside += [eta <= each.high for eta, each in ends if math.isfinite(each.high)]
    return _only_if(value, inside, S.Infinity)


def _accurate(value: sympy.Expr, scale: sympy.Expr = S.NaN) -> list[sympy.Basic]:
    """The condition that a value has kept its digits, on its own or beside `scale`; none if it always does."""
    if not cancels(value):
        return []
    if scale is S.NaN:
        return [sympy.Lt(loss(value), MOST_CANCELLATION, evaluate=False)]
    bound = magnitude(value) / MOST_CANCELLATION
    return [sympy.Or(*(sympy.Lt(bound, each, evaluate=False) for each in (absolute(value), scale)), evaluate=False)]


def _only_if(value: sympy.Expr, conditions: list[sympy.Basic], otherwise: sympy.Expr = S.NaN) -> sympy.Expr:
    for condition in conditions:
        value = Piecewise((value, condition), (otherwise, True), evaluate=False)
    return value


def _compiles(exprs: Iterable[sympy.Expr]) -> bool:
    calls = (part for part in distinct_parts(lower(sympy.Tuple(*exprs))) if part.is_Function)
    return all(type(call) in COMPILED or isinstance(call, Piecewise) or call.is_number for call in calls)
