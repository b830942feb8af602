"""How a family's parameters follow a change in the origin or the unit of its response."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import sympy

from symlik.derive.atoms import support_ends
from symlik.derive.declaration import Declaration
from symlik.derive.evaluation import Point, evaluate
from symlik.derive.probes import Probe, probes

_STEP = 1e-5
_TRIAL = 1.37  # the shift and the factor at which a guess is confirmed


@dataclass(frozen=True)
class Units:
    """Under y -> a + b*y the parameter becomes b**power * theta + log_power * log(b) + location * a."""

    location: bool = False
    power: float = 0
    log_power: float = 0
    period: float = 0


def units(declaration: Declaration) -> dict[sympy.Symbol, Units]:
    """Each parameter's units. All are zero where the family is not closed under the change.

    >>> from symlik.catalogue import declarations
    >>> list(units(declarations()["exponential"]).values())
    [Units(location=False, power=-1.0, log_power=0.0, period=0.0)]
    """
    response, k = declaration.response, len(declaration.parameters)
    found = probes(declaration)
    location, power, log_power = np.zeros((3, k))
    if len(found) > 1 and not response.discrete and math.isinf(response.high - response.low):
        location = _location(declaration, found)
        power, log_power = _scale(declaration, found)
    return {
        symbol: Units(bool(location[j]), float(power[j]), float(log_power[j]), _period(declaration, found, symbol))
        for j, symbol in enumerate(declaration.parameters)
    }


def _location(declaration: Declaration, found: tuple[Probe, ...]) -> np.ndarray:
    """Which parameters move with the origin: the scores that add up to minus the slope in y."""
    slopes = np.vstack([_slopes(declaration, probe)[1] for probe in found])
    moves = _simple_solution(slopes[:, 1:], -slopes[:, 0])
    kept = all(_keeps(declaration, probe, _theta(declaration, probe) + moves * _TRIAL, _TRIAL, 1) for probe in found)
    return moves if kept and set(moves) <= {0, 1} else np.zeros_like(moves)


def _scale(declaration: Declaration, found: tuple[Probe, ...]) -> np.ndarray:
    """The powers and log powers, from b*f(b*y; theta(b)) = f(y; theta) differentiated at b = 1."""
    design, target = [], []
    for probe in found:
        y, slopes = _slopes(declaration, probe)
        design.append(np.hstack([slopes[:, 1:] * _theta(declaration, probe), slopes[:, 1:]]))
        target.append(-1 - y * slopes[:, 0])
    powers = _simple_solution(np.vstack(design), np.concatenate(target)).reshape(2, -1)
    moved = [_TRIAL ** powers[0] * _theta(declaration, probe) + powers[1] * math.log(_TRIAL) for probe in found]
    kept = all(_keeps(declaration, probe, theta, 0, _TRIAL) for probe, theta in zip(found, moved, strict=True))
    return powers if kept else np.zeros_like(powers)


def _period(declaration: Declaration, found: tuple[Probe, ...], symbol: sympy.Symbol) -> float:
    """The shortest turn of a circular function's argument that leaves the density as it is."""
    calls = declaration.density.atoms(sympy.sin, sympy.cos, sympy.tan)
    rates = [call.args[0].diff(symbol) for call in calls if call.has(symbol)]
    turns = {float(half * sympy.pi / abs(rate)) for rate in rates if rate.is_number for half in (1, 2)}
    for turn in sorted(turns) if found else ():
        step = turn * np.array([other == symbol for other in declaration.parameters])
        if all(_keeps(declaration, probe, _theta(declaration, probe) + step, 0, 1) for probe in found):
            return turn
    return 0.0


def _theta(declaration: Declaration, probe: Probe) -> np.ndarray:
    return np.array([probe.point[symbol] for symbol in declaration.parameters])


def _responses(probe: Probe) -> np.ndarray:
    return np.linspace(probe.typical[0], probe.typical[-1], 23)


def _slopes(declaration: Declaration, probe: Probe) -> tuple[np.ndarray, np.ndarray]:
    """Some responses, and at each the log density's slopes in y and in the parameters."""
    y = _responses(probe)
    point: Point = {**probe.point, declaration.y: y}
    columns = []
    for symbol in (declaration.y, *declaration.parameters):
        step = _STEP * (np.abs(point[symbol]) + _STEP)
        sides = point[symbol] + np.array([[1], [-1]]) * step
        above, below = np.broadcast_to(evaluate(declaration.density, {**point, symbol: sides}), (2, len(y)))
        with np.errstate(all="ignore"):
            columns.append(np.log(above / below) / (2 * step))
    slopes = np.column_stack(columns)
    finite = np.isfinite(slopes).all(axis=1)
    return y[finite], slopes[finite]


def _simple_solution(design: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The least-squares solution, rounded to simple fractions."""
    solution = np.linalg.lstsq(design, target, rcond=None)[0]
    return np.array([float(Fraction(value).limit_denominator(12)) for value in solution])


def _keeps(declaration: Declaration, probe: Probe, theta: np.ndarray, shift: float, factor: float) -> bool:
    """Whether shift + factor*y follows the family at `theta` when y follows it at the probe's point."""
    y = _responses(probe) if not declaration.response.discrete else probe.typical
    moved = {**probe.point, **dict(zip(declaration.parameters, theta, strict=True)), declaration.y: shift + factor * y}
    # An end that stays behind may be too far out for the density to show it.
    for end in support_ends(declaration):
        if not np.isclose(evaluate(end, moved), shift + factor * evaluate(end, probe.point), 1e-9, 1e-12):
            return False
    return bool(np.allclose(factor * evaluate(declaration.density, moved), probe.at(declaration.density, y), 1e-9, 0))
