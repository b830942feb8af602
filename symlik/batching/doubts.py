"""Which fits of a batch are plainly right. The others are made again singly, with the wider search and the diagnoses.

Each test here is a cheap and wider form of one in `solve`, made for many fits at once.
"""

import numpy as np

from symlik.model.plan import SPAN
from symlik.model.sweep import Sweep
from symlik.solve import newton
from symlik.solve.maximise import is_fenced
from symlik.solve.scatter import SPARSE, columns_of

_WEAK = 1e-7  # a pivot below which the shared basis has cost too many digits, or the point is an inflection
_LONG = 50  # iterations
_IDLE = 50.0  # units of standard error, from which a parameter may have no say at all
_SHARP = 100.0  # curvature for each squared slope, from which a parameter may have become an end of the support


class Doubts:
    def __init__(self, sweep: Sweep) -> None:
        model = sweep.model
        self._sweep, self._k = sweep, len(model.predictors)
        self.curved = any(predictor.curve for predictor in model.predictors)
        self._constant = np.zeros(model.p, dtype=bool)
        for span, predictor in zip(model.dense_ranges, model.predictors, strict=True):
            self._constant[span.start : span.stop] = predictor.constant
        free = sum(bool(predictor.names) for predictor in model.predictors)
        self._bent = [a for a, predictor in enumerate(model.predictors) if predictor.linear and free == 2]
        self._may_be_sharp = self._k > 2 and not model.code.response.discrete
        # With fewer rows, chance makes extra maxima: every start is tried.
        self.sparse_rows = 0 if free < 3 or self.curved else SPARSE * model.p if model.p > 3 else 21
        # The rows of the workspace that the tests read: each predictor's slope, its curvature, and itself.
        plan, k = sweep.plan, self._k
        rows = [(plan.terms + (1 + a) * SPAN, plan.terms + model.bend(a) * SPAN, plan.eta + a * SPAN) for a in range(k)]
        needed = self.curved or self._bent or self._may_be_sharp
        self.wanted = np.array(rows if needed else [], dtype=np.int64).T.ravel()

    def cleared(self, found: dict[str, np.ndarray], variances: np.ndarray) -> np.ndarray:
        model, units = self._sweep.model, self._sweep.basis.units
        outcomes, drifting = found["outcomes"], found["drift"] != 0
        sound = (outcomes["status"] == newton.CONVERGED) & (outcomes["iterations"] <= _LONG)
        limit = outcomes["status"] == newton.LIMIT
        if limit.any() and not is_fenced(model):  # one constant by itself, which leaves the others determined
            idle = (variances > (_IDLE * units) ** 2) & (units > 0) & self._constant & ~drifting
            alone = (drifting.sum(axis=1) == 1) & drifting[:, self._constant].any(axis=1)
            sound |= limit & alone & ~idle.any(axis=1) & ((abs(outcomes["loglik"]) > 1e-6) | (model.p == 1))
        sound &= (outcomes["pivot"] > _WEAK) & ((outcomes["discord"] < 1e-2) | (model.p <= 2 and not self.curved))
        if any(parameter.link == "sqrt" for parameter in model.code.parameters):
            sound[:] = False  # Newton's method can converge on the edge of the domain
        chosen = np.flatnonzero(sound & (outcomes["exported"] != 0))
        if len(chosen):
            sound[chosen] = ~self._by_rows(found, chosen, limit[chosen])
        return sound

    def _by_rows(self, found: dict[str, np.ndarray], chosen: np.ndarray, limit: np.ndarray) -> np.ndarray:
        edges = found["edges"]
        sizes = np.diff(edges)[chosen]
        firsts, owners = np.cumsum(sizes) - sizes, np.repeat(np.arange(len(chosen)), sizes)
        rows = np.arange(len(owners)) + (edges[chosen] - firsts)[owners]
        slopes, bends, eta = found["terms"][:, rows - edges[0]].reshape(3, self._k, -1)
        doubted = np.zeros(len(chosen), dtype=bool)
        for a in self._bent:  # a likelihood that is not concave may have other maxima
            doubted |= np.minimum.reduceat(bends[a], firsts) < 0
        if self._may_be_sharp and limit.any():
            steep = np.add.reduceat(bends - _SHARP * slopes**2, firsts, axis=1) > 1e-3
            doubted |= limit & steep.any(axis=0)
        for a, predictor in enumerate(self._sweep.model.predictors):
            for column in columns_of(self._sweep, a) if predictor.curve else ():
                pull = slopes[a][np.lexsort((column[rows % len(column)], owners))]
                neighbours = pull * np.append(pull[1:], 0) * (np.append(owners[1:], -1) == owners)
                pattern, squares, bend, mean, power = (
                    np.add.reduceat(values, firsts) / sizes
                    for values in (neighbours, pull**2, abs(bends[a]), eta[a], eta[a] ** 2)
                )
                nonlinear = len(predictor.curve.parameters) - len(predictor.curve.linear)  # type: ignore[union-attr]
                matters = pattern >= bend**2 * (power - mean**2) * 0.1 ** (1 + nonlinear)
                doubted |= matters & (pattern > squares * np.clip(2.5 / sizes**0.5, 0.15, 0.4))
        return doubted
