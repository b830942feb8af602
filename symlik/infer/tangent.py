"""The quick way along a profile: Newton's method on the equations that its point must satisfy.

Each pass over the rows gives a quadratic model, and with it the profile's value, slope and curvature nearby. Solving
that for the end of an interval is the update of Venzon and Moolgavkar (1988), and takes one to three passes. Nothing
here is safeguarded: at the first sign of trouble the answer is None, and the search in profile.py takes over.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from symlik.infer.quantities import Quantity
from symlik.model.likelihood import Objective
from symlik.model.plan import EXACT
from symlik.numerics import arrow
from symlik.numerics.arrow import backward, cholesky, forward
from symlik.numerics.jit import Routine
from symlik.numerics.memory import address_of, doubles

_PASSES = 14
_ERROR = 1e-7  # in standard errors, of a result
_LEAST_CUBIC = 0.02  # the third derivative, in standard errors, that is allowed for even if none has shown
_HOPELESS = 1e6
_LONGEST = 3.0  # step, in standard errors or in units of a link scale


class Point(NamedTuple):
    """A point on a profile."""

    psi: np.ndarray
    drop: float  # in log-likelihood
    slope: np.ndarray  # of the drop
    theta: np.ndarray
    anchor: tuple[np.ndarray, np.ndarray]  # the last point whose sums were made, and those sums


class _Model(NamedTuple):
    """With K the curvature and rows of B the nll's gradient and then each psi's: inverse(K) B', and B times that."""

    psi: list[float]
    solved: np.ndarray
    products: np.ndarray
    ridge: list[float]  # multiples of each psi's squared gradient that K has besides, to make it definite


@Routine
def _solve(matrix: int, p: int, d: int, lapack: int, vectors: int, count: int, spare: int) -> None:
    doubles(spare)[0] = pivot = cholesky(matrix, p, d, lapack, spare)
    for j in range(count if pivot > 0 else 0):
        forward(matrix, p, d, vectors + 8 * p * j)
        backward(matrix, p, d, vectors + 8 * p * j)


class Tangent:
    """Follows profiles from the maximum `theta`. `held` coefficients stay put while they press on their limit."""

    def __init__(
        self,
        objective: Objective,
        theta: np.ndarray,
        least: float,
        units: np.ndarray,
        held: np.ndarray,
        drift: np.ndarray,
    ) -> None:
        self.objective, self.theta, self.least, self.held = objective, theta, least, held
        p, d, self._resting = objective.p, objective.d, np.flatnonzero(held)
        self._drift, self._per_unit = drift[self._resting], np.divide(1, units, out=np.zeros(p), where=units > 0)
        self._diagonal = np.where(self._resting < d, self._resting, d + (self._resting - d) * p + self._resting)
        self._matrix, self._spare = np.empty(arrow.entries(p, d)), np.empty(p + 3)
        self._call = (address_of(self._matrix), p, d, arrow.lapack_for(p, d))
        self._spare_address = address_of(self._spare)

    def _model(
        self,
        theta: np.ndarray,
        sums: np.ndarray,
        quantities: Sequence[Quantity],
        pulls: Sequence[float],
        spreads: Sequence[float],
    ) -> _Model | None:
        """The Lagrangian's quadratic model; `pulls` are its multipliers, which are the profile's slopes."""
        p, d, matrix = self.objective.p, self.objective.d, self._matrix
        gradients, found = np.zeros((1 + len(quantities), p)), [each.derivatives(theta) for each in quantities]
        gradients[0] = sums[1 : 1 + p]
        for j, quantity in enumerate(quantities):
            gradients[1 + j, quantity.support] = found[j][1]
        for stiff in (0, 10):
            matrix[:] = sums[1 + p :]
            ridge = [stiff / spread**2 for spread in spreads]
            for quantity, (_, slope, bend), pull, size in zip(quantities, found, pulls, ridge, strict=True):
                if bend is not None or stiff:
                    if not quantity.fits_arrow(d):
                        return None
                    extra = size * slope * slope[:, None] - (0 if bend is None else pull * bend)
                    matrix[arrow.places(quantity.support, p, d)] += extra
            matrix[self._diagonal] = 1e200
            solved = gradients.copy()
            _solve.call(*self._call, address_of(solved), len(solved), self._spare_address)
            if self._spare[0] > 1e-12:
                products = solved @ gradients.T
                return _Model([each[0] for each in found], solved, products, ridge) if products[1, 1] > 0 else None
        return None

    def _is_sound(self, sums: np.ndarray) -> bool:
        """Whether the coefficients at a limit would all stay there."""
        return not (len(self._resting) and (sums[1 + self._resting] * self._drift > 0).any())

    def _shortened(self, step: np.ndarray, length: float) -> tuple[np.ndarray, float]:
        excess = max(length, float((abs(step) * self._per_unit).max())) / _LONGEST
        return (step / excess, length / excess) if excess > 1 else (step, length)

    def ends(
        self, quantity: Quantity, origin: float, direction: np.ndarray, spread: float, goal: float, sides: Sequence[int]
    ) -> list[float | None]:
        """Where the root of twice the drop is `goal`. `direction` moves the coefficients as psi rises by `spread`."""
        leap, miss, ends = self._shortened(goal * direction, 0)[0], np.zeros(len(direction)), []
        with np.errstate(all="ignore"):
            for side in sides:
                end, reached = self._end(quantity, origin, side, spread, goal, side * leap + miss)
                ends.append(end)
                # What the normal approximation missed on one side is mostly even, so it is missed on the other too.
                if end is not None and abs(end - origin - side * goal * spread) < 0.3 * goal * spread:
                    miss = reached - side * leap
        return ends

    def _end(
        self, quantity: Quantity, origin: float, side: int, spread: float, goal: float, step: np.ndarray
    ) -> tuple[float | None, np.ndarray]:
        """An end, and the move from the maximum to there."""
        last, pull, before = self.theta, side * goal / spread, goal
        for _ in range(_PASSES):
            theta = last + step
            sums = self.objective.sums(theta, EXACT)
            excess = float(sums[0]) - self.least
            if excess < 0:
                break
            model = self._model(theta, sums, [quantity], [pull], [spread]) if excess < 3 * goal**2 + 5 else None
            (gain, shift), (_, variance) = model.products.tolist() if model else ((0, 0), (0, 1))
            slope, off = shift / variance, max(gain - shift * shift / variance, 0)
            drop = excess - off / 2
            if model is None or not (
                drop > 1e-9 and 1e-9 < side * slope * spread < _HOPELESS and side * (model.psi[0] - origin) > 0
            ):
                step, before = step / 2, before / 2
                continue
            # The root of twice the drop is nearly straight; solve its parabola, unless that turns away too soon.
            root, bend = math.sqrt(2 * drop), 1 / variance - model.ridge[0]
            rise, gap = abs(slope) / root, goal - root
            discriminant = max(rise**2 + 2 * gap * (bend - rise**2) / root, rise**2 / 4)
            move = side * 2 * gap / (rise + math.sqrt(discriminant))
            if not abs(move) * max(rise, 1 / spread) + off < _HOPELESS:
                break
            usual = goal / abs(model.psi[0] - origin)  # the rise of a straight line to here
            length = math.sqrt(off + (move * max(rise, usual)) ** 2)
            step, pull = (slope + move / variance) * model.solved[1] - model.solved[0], slope + bend * move
            if length**3 * max(length / before**2, _LEAST_CUBIC) * max(1, usual / rise) < _ERROR:
                return model.psi[0] + move if self._is_sound(sums) else None, theta + step - self.theta
            last, (step, before) = theta, self._shortened(step, length)
        return None, step

    def at(
        self, quantities: Sequence[Quantity], spreads: list[float], targets: np.ndarray, start: Point, exactly: bool
    ) -> Point | None:
        """The profile where the quantities have these values. With `exactly`, `theta` is as accurate as the drop."""
        (theta, sums), pulls, before = start.anchor, start.slope, 1.0
        last, step = theta, np.zeros(len(theta))
        with np.errstate(all="ignore"):
            for _ in range(_PASSES):
                excess = float(sums[0]) - self.least
                model = self._model(theta, sums, quantities, pulls.tolist(), spreads) if excess < math.inf else None
                if model is None:
                    if not step.any():
                        break
                    step, before = step / 2, before / 2
                else:
                    moves, shifts, variances = targets - model.psi, model.products[0, 1:], model.products[1:, 1:]
                    if not np.linalg.det(variances / np.outer(spreads, spreads)) > 1e-12:
                        break
                    level, weights = np.linalg.solve(variances, np.array([shifts, shifts + moves]).T).T
                    gain = float(model.products[0, 0] - weights @ (shifts + moves) + model.ridge @ moves**2) / 2
                    length = math.sqrt(
                        abs(model.products[0, 0] - level @ shifts) + float(np.square(moves / spreads).sum())
                    )
                    if not length < _HOPELESS:
                        break
                    step, pulls = weights @ model.solved[1:] - model.solved[0], weights - model.ridge * moves
                    if length < 1e-5 or (not exactly and length**3 * max(length / before**2, 1) < _ERROR / 10):
                        sound = excess - gain > -1e-6 and self._is_sound(sums)
                        return (
                            Point(targets, max(excess - gain, 0), pulls, theta + step, (theta, sums)) if sound else None
                        )
                    last, (step, before) = theta, self._shortened(step, length)
                theta = last + step
                sums = self.objective.sums(theta, EXACT)
        return None
