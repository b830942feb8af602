"""One run of Newton's method from Python: its state in memory, and the loop that feeds it sums."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from symlik.model import passes
from symlik.model.likelihood import Objective
from symlik.model.plan import EXACT, SCORING
from symlik.model.structure import Model, as_slice
from symlik.model.sweep import Sweep
from symlik.numerics import arrow
from symlik.numerics.memory import Packer, address_of
from symlik.solve import newton
from symlik.solve.newton import CONVERGED, LIMIT, RUNNING
from symlik.solve.step import SEARCH, propose

_SEARCH = Packer(SEARCH)
# The record's arrays, in the order of their memory. `marks` takes three vectors, and `spare` two numbers more than one.
_VECTORS = ["trial", "theta", "unit", "held", "drift", "linear", "stride", "step", "scale", "damping", "resting"]
_ARRAYS = [*_VECTORS, "marks", "spare", "factor", "fresh", "sums"]
_HEADER = len(SEARCH)


class Settings(NamedTuple):
    """How to search."""

    units: np.ndarray
    held: np.ndarray  # FREE, HELD or LATER for each coefficient
    scoring: bool = False  # may use the scoring curvature where the Hessian is indefinite
    curved: bool = False  # a predictor is nonlinear
    first_radius: float = 0  # as a share of the start's scaled length; 0 for no bound
    tolerance: float = 1e-10  # relative error allowed in the final Hessian; the estimates' is about its square
    closeness: float = 0  # a step this small a share of each coefficient's unit also ends the search
    patience: int = 400  # iterations
    near: bool = False  # the start is close to the optimum
    linear: np.ndarray | None = None  # 1 for a curve's coefficients that are solved for again after each step

    @classmethod
    def of(cls, model: Model, units: np.ndarray, held: np.ndarray) -> "Settings":
        curved = any(predictor.curve for predictor in model.predictors)
        free = [predictor for predictor in model.predictors if predictor.names]
        scoring = curved or (len(free) > 1 and not all(predictor.constant for predictor in free))
        if not curved:
            return cls(units, held, scoring, patience=200)
        linear = np.zeros(model.p, dtype=np.int64)
        for a, predictor in enumerate(model.predictors):
            for j in predictor.curve.linear if predictor.curve else ():
                linear[as_slice(model.curve_ranges(a)[j])] = 1
        return cls(units, held, scoring, curved, patience=500, linear=linear if linear.any() else None)


@lru_cache(maxsize=64)
def _layout(p: int, d: int) -> tuple[np.ndarray, int, int]:
    """The byte offset of each of a search's arrays, how many doubles they all take, and how many the sums do."""
    width = 1 + p + arrow.entries(p, d)
    ends = np.cumsum([_HEADER, *[p] * len(_VECTORS), 3 * p, p + 2, width, width, width])
    return 8 * ends[:-1], int(ends[-1]), width


class Search:
    """The state of a search. After `run`, `theta` is its best point and the other attributes describe the ending."""

    status: int
    value: float  # the objective at `theta`; the last step is so small that it is taken on trust

    def __init__(self, p: int, d: int, rows: float, settings: Settings) -> None:
        offsets, size, self._width = _layout(p, d)
        self.p, self.d, self._room = p, d, np.zeros(size)
        self.address = address_of(self._room)
        self.state: dict[str, Any] = dict(
            zip(_ARRAYS, (offsets + self.address).tolist(), strict=True),
            p=p, d=d, lapack=arrow.lapack_for(p, d), propose=propose.address, rows=rows,
            scoring=settings.scoring, curved=settings.curved, projecting=settings.linear is not None,
            wanted=SCORING if settings.curved and not settings.near else EXACT,
            patience=settings.patience, tolerance=settings.tolerance, first_radius=settings.first_radius,
            closeness=settings.closeness,
        )  # fmt: skip
        _SEARCH.write(self._room, 0, self.state)
        self.theta, _, units, held, self.drift = self._room[_HEADER : _HEADER + 5 * p].reshape(5, p)
        self.held = held.view(np.int64)
        units[:], self.held[:] = settings.units, settings.held
        if settings.linear is not None:
            self._at("linear", p).view(np.int64)[:] = settings.linear

    def _at(self, name: str, count: int) -> np.ndarray:
        first = (self.state[name] - self.address) // 8
        return self._room[first : first + count]

    def run(self, objective: Objective, start: np.ndarray) -> "Search":
        """Iterate to a verdict."""
        self.theta[:] = self.start = start
        at_once = objective.passes_at_once if isinstance(objective, Sweep) else 0
        while True:
            if at_once:
                assert isinstance(objective, Sweep)
                objective.plan.with_kernel()
                space = objective.borrow()
                job = space.aim(0, objective.n, objective.piece, objective.gap)
                newton.minimise.call(self.address, newton.advance.address, passes.sweep.address, job, at_once)
                objective.release(space)
            else:
                self._at("fresh", self._width)[:] = objective.sums(self.theta, self.state["wanted"])
                newton.advance.call(self.address)
            self.state = state = _SEARCH.read(self._room)
            self.status = state["status"]
            if self.status != RUNNING:
                least = self._room.item((state["sums"] - self.address) // 8) - state["predicted"]
                self.value = math.inf if self.status == newton.INFEASIBLE else least
                return self

    @property
    def succeeded(self) -> bool:
        return self.status in (CONVERGED, LIMIT)

    @property
    def sums(self) -> np.ndarray:
        return self._at("sums", self._width)

    @property
    def factor(self) -> np.ndarray:
        """The Cholesky factor of the curvature, with the identity in place of the resting coefficients."""
        return self._at("factor", arrow.entries(self.p, self.d))

    @property
    def scale(self) -> np.ndarray:
        """About the square root of each coefficient's own curvature."""
        return self._at("scale", self.p)

    @property
    def resting(self) -> np.ndarray:
        return self._at("resting", self.p).view(np.int64) != 0


def descend(objective: Objective, start: np.ndarray, settings: Settings, rows: float | None = None) -> Search:
    """Minimise from one start. `rows` is their total weight, if that is not their number."""
    return Search(objective.p, objective.d, rows or objective.count, settings).run(objective, start)


def descend_to_edge(objective: Objective, start: np.ndarray, settings: Settings) -> tuple[Search, Objective]:
    """Minimise where the optimum may put some rows' parameters at the end of their domain, by a fading barrier.

    The optimum moves in proportion to the barrier's stiffness, so each foretells the next. Once those rows' curvature
    has drowned the others', the rest of the way is foretold too, and the factor is the last that kept its digits.
    The search's `start` is then an optimum under a barrier at least a hundred times stiffer.
    """
    path: list[Search] = []
    for stiffness in 10.0 ** np.arange(-2, -11, -1):
        barred = objective.stiffened(stiffness)
        search = descend(barred, _foretold(path, 0.1) if len(path) > 1 else start, settings)
        if search.status == newton.INFEASIBLE and path:
            search = descend(barred, start, settings)
        if not search.succeeded:
            break
        path.append(search)
        start, settings = search.theta, settings._replace(near=True, first_radius=0)
    if len(path) < 3:
        return search, barred
    search, theta = path[-1], _foretold(path, 1e-4)
    if math.isfinite(value := objective.sums(theta, EXACT)[0]):
        search.theta[:], search.value = theta, float(value)
    accurate = (each for each in path[::-1] if each.state["pivot"] > 1e-9 and (each.resting == search.resting).all())
    search.start, search.factor[:] = path[-3].theta, next(accurate, search).factor
    return search, objective.stiffened(10.0 ** -(len(path) + 5))


def _foretold(path: list[Search], share: float) -> np.ndarray:
    """The optimum under this share of the last stiffness, which was a tenth of the one before."""
    return path[-1].theta + (path[-1].theta - path[-2].theta) * (1 - share) / 9
