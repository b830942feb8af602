"""Starting points: the user's, a curve's, and automatic ones for the rest."""

import math
from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from symlik.contract import Code, FamilyCode
from symlik.errors import DataError, unknown
from symlik.model import passes
from symlik.model.likelihood import Likelihood, Tally
from symlik.model.structure import as_slice
from symlik.model.sweep import Sweep
from symlik.numerics.kernel import ROW
from symlik.numerics.memory import Packer, address_of
from symlik.solve import candidates
from symlik.solve.candidates import HINT, STARTER

_STARTER = Packer(STARTER)
_NO_CANDIDATES = -1


@lru_cache(maxsize=256)
def _hints(code: FamilyCode) -> np.ndarray:
    parameters = code.parameters
    equivariant = any(parameter.power or parameter.log_power for parameter in parameters)
    hints = np.zeros(len(parameters), HINT)
    for a, parameter in enumerate(parameters):
        kinds = {
            candidates.GIVEN_START: parameter.start is not None,
            candidates.PERIODIC: parameter.period,
            candidates.EDGE if code.support else candidates.LOCATION: parameter.location,
            candidates.SCALE: parameter.power,
            candidates.LOG_SCALE: parameter.log_power,
            candidates.SHAPE if equivariant else candidates.OTHER: True,
        }
        kind = next(kind for kind, applies in kinds.items() if applies)
        power, domain = parameter.period or parameter.power or parameter.log_power, parameter.domain
        hints[a] = (kind, 0, domain.low, domain.high, power, parameter.start or 0, *parameter.part, 0)
    return hints


class Starter:
    """Room for `candidates.choose`, set up for one model."""

    def __init__(self, likelihood: Likelihood, base: np.ndarray, given: Mapping[int, float | None]) -> None:
        """`base` holds the coefficients' own starts. `given` has a predictor's natural start, or None for no more."""
        model, sweep = likelihood.model, likelihood.local
        code, k, p = model.code, len(model.predictors), model.p
        self._hints = _hints(code).copy()
        sizes = {
            "starts": candidates.MOST * p, "directions": k * p, "base": p, "block": 2 * k * ROW,
            "sample": candidates.SAMPLE, "values": candidates.TRIALS, "picks": candidates.TRIALS * k, "typical": 5,
        }  # fmt: skip
        self._room = np.zeros(len(STARTER) + sum(sizes.values()))
        self.address = at = address_of(self._room)
        at += STARTER.itemsize
        fields = {}
        for name, size in sizes.items():
            fields[name], at = at, at + 8 * size
        points = self._room[len(STARTER) : len(STARTER) + (candidates.MOST + k + 1) * p].reshape(
            candidates.MOST + k + 1, p
        )
        self._starts, points[-1] = points[: candidates.MOST], base
        for a, predictor in enumerate(model.predictors):
            if not predictor.names or predictor.curve or given.get(a, 0) is None:
                self._hints["kind"][a] = _NO_CANDIDATES
                continue
            if a in given:
                self._hints["kind"][a], self._hints["start"][a] = candidates.GIVEN_START, given[a]
            _fill_direction(likelihood, a, points[candidates.MOST + a])
        typical = sweep.rows["typical" if "typical" in sweep.rows else "y"]
        self._room[-5:-2].view(np.int64)[:] = address_of(typical), *(0, *typical.strides)[:-3:-1]
        fields |= {
            "hints": address_of(self._hints),
            "located": any(parameter.location for parameter in code.parameters),
            "skewed": k > 2,
            "fenced": code.support is not None,
            "link": code.link.routine((True,) * k).address,
            "sweep": passes.sweep.address,
        }
        _STARTER.write(self._room, 0, fields)

    def choose(self, sample: Sweep, tally: Tally) -> np.ndarray:
        """The starts, as rows, that do best on a sample."""
        sample.plan.with_kernel()
        summary, space = np.array([0.0] * 5 + list(tally[:5])), sample.borrow()
        candidates.choose.call(
            self.address, space.aim(0, sample.n, sample.piece, sample.gap), address_of(summary), True
        )
        sample.release(space)
        return self._starts[: self._room.view(np.int64)[len(STARTER) - 1]].copy()


def _fill_direction(likelihood: Likelihood, a: int, direction: np.ndarray) -> None:
    """Write the coefficients that raise predictor a by 1 in every row, or as nearly as its design can."""
    model, basis = likelihood.model, likelihood.basis
    if model.predictors[a].constant:
        direction[model.dense_ranges[a].start] = 1
    elif a in basis.anchors:
        anchor, value = basis.anchors[a]
        direction[as_slice(anchor)] = 1 / value
    else:
        from scipy.sparse.linalg import lsqr

        sweep = likelihood.local
        rows = np.unique(np.linspace(0, sweep.n - 1, max(2000, 20 * model.p)).astype(np.intp))
        design = sweep.subset(rows).jacobian(np.zeros(model.p), a)
        norms = np.sqrt(np.asarray(design.multiply(design).sum(axis=0)).ravel())
        scales = np.divide(1, norms, out=np.zeros(model.p), where=(norms > 0) & ~basis.aliased)
        direction[:] = scales * lsqr(design.multiply(scales).tocsr(), np.ones(len(rows)))[0]


def linked(code: Code, index: int, value: float) -> float:
    """A parameter's natural value on its link's scale."""
    parameter = code.parameters[index]
    eta = float(code.link(*[value] * len(code.parameters))[index])
    if not (parameter.domain.low < value < parameter.domain.high and math.isfinite(eta)):
        raise DataError(f"The start of {parameter.name} must lie inside {parameter.domain}, but it is {value!r}.")
    return eta


def read_start(likelihood: Likelihood, start: Mapping[str, float]) -> tuple[np.ndarray, dict[int, float | None]]:
    """Sort starts, named by coefficient or by parameter, into the two arguments of `Starter`."""
    model, base = likelihood.model, np.zeros(likelihood.p)
    given: dict[int, float | None] = {}
    if not start:
        return base, given
    code, left = model.code, dict(start)
    for a, (predictor, parameter) in enumerate(zip(model.predictors, code.parameters, strict=True)):
        stored = dict(zip(predictor.names, model.indices[a], strict=True))
        if predictor.curve:
            named = {index: name for name, index in stored.items()}
            for j, span in enumerate(model.curve_ranges(a)):
                common = left.pop(predictor.curve.parameters[j].name)
                base[as_slice(span)] = linked(predictor.curve, j, common)
                for index in span:
                    if named[index] in left:
                        base[index] = linked(predictor.curve, j, left.pop(named[index]))
            continue
        if parameter.name in left and predictor.names:
            linked(code, a, left[parameter.name])
            given[a] = left.pop(parameter.name)
        for name in stored.keys() & left.keys():
            base[stored[name]] = left.pop(name)
            if a in likelihood.basis.anchors and stored[name] in likelihood.basis.anchors[a][0]:
                given[a] = None
        if predictor.linear and stored.keys() <= start.keys():
            given[a] = None
    for name in left:
        raise unknown("name in start", name, model.names)
    base[likelihood.basis.aliased] = 0
    return likelihood.basis.from_user(model, base), given
