"""Profile likelihoods: by tangent.py where all goes smoothly, and otherwise by the one safeguarded Newton method.

Minimising nll + (psi - centre)^2 / (2 tau^2) lands exactly on the profile of psi, a little short of `centre`, and
tells the profile's slope there. So no coefficient has to be eliminated, any smooth psi will do, and each search sets
out from a point that is known to be possible.
"""

import math
import warnings
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from symlik import limits
from symlik.declare.domains import Interval
from symlik.errors import BoundaryWarning, DataError, FitError
from symlik.infer.fitted import VANISHED, Fitted
from symlik.infer.objectives import Penalised, Widened
from symlik.infer.quantities import Quantity
from symlik.infer.tangent import Point, Tangent
from symlik.model.plan import EXACT, VALUE
from symlik.numerics import arrow
from symlik.solve import diagnose
from symlik.solve.newton import CONVERGED, FLAT
from symlik.solve.search import Search, descend, descend_to_edge
from symlik.solve.starts import Starter

_BETTER = 1e-3  # a rise in log-likelihood that is no rounding error
_SOFTNESS = 0.05  # tau, as a share of the distance to go
_ENDLESS = 80.0  # units of a link scale, beyond which a side counts as open
_RIVALS = 4


class Profiler:
    """Profiles of one fit. With `noise`, the coefficients end with a new observation's normal score."""

    def __init__(self, fitted: Fitted, noise: bool = False, dense: bool = False) -> None:
        self.fitted, estimate, likelihood = fitted, fitted.estimate, fitted.likelihood
        if dense and likelihood.p > limits.DENSE_COEFFICIENTS:
            raise DataError(
                f"This profile joins several levels of a factor, which takes a full matrix of {likelihood.p:,} "
                f"coefficients; the limit is {limits.DENSE_COEFFICIENTS:,}. Use method='wald'."
            )
        self.noise, self._dense = noise, self if dense else None
        self.objective = Widened(likelihood, 0 if dense else likelihood.d, noise) if noise or dense else likelihood
        extra = np.zeros(int(noise))
        self.theta = np.concatenate([estimate.theta, extra])
        units, held = np.concatenate([fitted.basis.units, extra]), np.concatenate([fitted.basis.aliased, extra])
        self._settings = estimate.settings._replace(
            units=units,
            held=held.astype(np.int64),
            scoring=False,
            first_radius=0,
            tolerance=1e-3,
            patience=300,
            near=True,
            linear=None,
        )
        self._anchor = self.theta, self.objective.sums(self.theta, EXACT)
        self._least = float(self._anchor[1][0])
        pairs = zip(fitted.model.code.parameters, fitted.model.predictors, strict=True)
        self._restricted = any(predictor.names and each.predictors != Interval() for each, predictor in pairs)
        # With three parameters or a curve, what is profiled out may have several optima, above all near a limit.
        free = [predictor for predictor in fitted.model.predictors if predictor.names]
        self._rough = len(free) > 2 or any(predictor.curve for predictor in free)
        shaped = [name for predictor in free if not predictor.linear for name in predictor.names]
        self._bends = arrow.diagonal(self._anchor[1][1 + len(self.theta) :], self.objective.p, self.objective.d)
        self._pinned = bool(estimate.pinned.any())
        self._doubtful = self._rough or (fitted.boundary.any() and not self._pinned)
        self._tangent, self._scant = None, len(free) > 2 and fitted.nobs < 8 * len(free)
        at_limit = fitted.boundary.any() and fitted.boundary[[fitted.places[name] for name in shaped]].any()
        if not self._pinned and not (self._rough and at_limit):
            drift = np.concatenate([estimate.drift, extra])
            spent = (drift != 0) & (units > 0) & (abs(self._bends) * units**2 < VANISHED)
            self._tangent = Tangent(self.objective, self.theta, self._least, units, spent | (held != 0), drift)

    def _with_room(self, quantities: Sequence[Quantity]) -> "Profiler":
        """A profiler whose matrices have places for these quantities."""
        if all(each.fits_arrow(self.objective.d) for each in quantities):
            return self
        self._dense = self._dense or Profiler(self.fitted, self.noise, dense=True)
        return self._dense

    def _quick(self, quantities: Sequence[Quantity]) -> Tangent | None:
        doubtful = any(each.limit or (self._scant and each.uses) or self._may_lift(each) for each in quantities)
        return None if doubtful else self._tangent

    def _may_lift(self, quantity: Quantity) -> bool:
        """Whether psi may draw a coefficient back from its limit, as a large variance draws alpha from 0.

        Its slope in that coefficient has vanished on the plateau, so only a search from elsewhere can tell.
        """
        drift = self.fitted.estimate.drift
        involved = quantity.support[quantity.support < len(drift)]
        return not quantity.linear and bool(self.fitted.boundary.any() and drift[involved].any())

    def _is_sharp(self, quantity: Quantity) -> bool:
        """Whether a limit has made psi an end of the support, which only another branch can take past a row."""
        return quantity.linear and bool(self.fitted.estimate.sharp[quantity.support].any())

    def top(self, quantities: Sequence[Quantity]) -> Point:
        psi = np.array([quantity.derivatives(self.theta)[0] for quantity in quantities])
        return Point(psi, 0.0, np.zeros(len(psi)), self.theta, self._anchor)

    def normal(self, quantity: Quantity) -> tuple[float, float, np.ndarray]:
        """Psi's estimate and standard error, and the covariances of the coefficients with it."""
        psi, slopes, _ = quantity.derivatives(self.theta)
        gradient, p = np.zeros(len(self.theta)), self.fitted.model.p
        gradient[quantity.support] = slopes
        (root, leading), covariances = self.fitted.estimate.root, gradient.copy()
        covariances[:p] = root @ gradient[:p] @ root
        covariances[: len(leading)] += leading * gradient[: len(leading)]
        return psi, math.sqrt(abs(covariances @ gradient)), covariances

    def spread(self, quantity: Quantity) -> float:
        """The standard error of psi."""
        spread = self.normal(quantity)[1]
        if self._pinned:  # the barrier leaves a pinned direction next to none, so use that with the others held
            bends = self._bends[quantity.support]
            slopes = quantity.derivatives(self.theta)[1]
            spread = max(spread, math.sqrt(np.sum(slopes[bends > 0] ** 2 / bends[bends > 0])))
        if self._is_sharp(quantity) and self._fresh:
            # The curvature is that of the outermost row alone, so take the scale from the way to an ordinary point.
            way = quantity.derivatives(self._fresh[0])[0] - quantity.derivatives(self.theta)[0]
            spread = max(spread, abs(way) / self.fitted.nobs)
        return spread

    @cached_property
    def _fresh(self) -> list[np.ndarray]:
        """Ordinary points, such as a fit starts from. A search from a limit's plateau tends to stay there."""
        estimate, model = self.fitted.estimate, self.fitted.model
        base, likelihood = np.zeros(model.p), estimate.likelihood
        for indices, predictor in zip(model.indices, model.predictors, strict=True):
            if predictor.curve:
                ordinary = np.where(self.fitted.basis.units[indices] > 0, 0, estimate.limits[indices])
                base[indices] = np.where(estimate.limits[indices] == 0, estimate.theta[indices], ordinary)
        starts = Starter(likelihood, base, {}).choose(likelihood.local.thinned(20_000), estimate.tally)
        return [np.append(start, self.theta[model.p :]) for start in starts[:_RIVALS]]

    def _solve(
        self, quantities: Sequence[Quantity], centres: np.ndarray, tau: np.ndarray, start: Point | np.ndarray
    ) -> Point | None:
        penalised = Penalised(self.objective, quantities, centres, tau)
        if isinstance(start, Point):
            penalised.known, theta = start.anchor, start.anchor[0]
        else:
            theta = start
        search = None if self._pinned else descend(penalised, theta, self._settings, self.fitted.nobs)
        if search is None or (self._restricted and not _settled(search)):
            # Right at the edge, the barrier's curvature drowns all else: step back towards an ordinary point.
            theta = theta + 0.05 * (self._fresh[0] - theta) if self._fresh else theta
            search = descend_to_edge(penalised, theta, self._settings._replace(tolerance=1e-8))[0]
        if not math.isfinite(search.value):
            return None
        psi = np.array([quantity.derivatives(search.theta)[0] for quantity in quantities])
        miss, anchor = (centres - psi) / tau, penalised.known
        # A search that gives up on a long ridge has still come close to its top, provided that it has got there.
        if not _settled(search) and not miss @ miss < 1:
            return None
        if not np.array_equal(anchor[0], search.theta):
            anchor = search.theta.copy(), self.objective.sums(search.theta, EXACT)
        drop = float(anchor[1][0]) - self._least
        return Point(psi, drop, miss / tau, anchor[0], anchor) if math.isfinite(drop) else None

    def _rivalled(
        self, quantities: Sequence[Quantity], centres: np.ndarray, tau: np.ndarray, point: Point | None
    ) -> Point | None:
        """The best of `point` and of the solutions from fresh starts."""

        def value(found: Point | None) -> float:
            return math.inf if found is None else found.drop + float(np.square(found.slope * tau).sum()) / 2

        for start in self._fresh:
            rival = self._solve(quantities, centres, tau, start)
            if rival is not None and rival.drop < -_BETTER:
                self._refuse_if_better(rival)
            elif value(rival) < value(point) - 1e-5:
                point = rival
        return point

    def _refuse_if_better(self, point: Point) -> None:
        """A higher likelihood is either a better optimum, which voids the fit, or the foot of a spike."""
        fitted = self.fitted
        likelihood, settings = fitted.estimate.likelihood, fitted.estimate.settings._replace(first_radius=0, near=True)
        held = fitted.basis.aliased.astype(np.int64)
        search = descend(likelihood, point.theta[: likelihood.p], settings._replace(held=held), fitted.nobs)
        theta = search.theta
        if search.status == CONVERGED or (search.succeeded and not diagnose.is_spike(likelihood, search)):
            values = fitted.natural(fitted.basis.to_user(fitted.model, theta)[fitted.model.order])
            start = {name: float(f"{value:.8g}") for name, value in zip(fitted.model.names, values, strict=True)}
            raise FitError(
                f"The profile found a better optimum: its log-likelihood is higher by {self._least - search.value:.4g}."
                f" Fit again with start={start}."
            )

    def at(
        self, quantities: Sequence[Quantity], targets: np.ndarray, start: Point | None = None, exactly: bool = False
    ) -> Point:
        """The profile where the quantities have these values; its drop is inf if the data rule them out.

        Unless `exactly`, the search stops as soon as the drop is known, or is so large that its exponential is 0.
        """
        if (roomy := self._with_room(quantities)) is not self:
            return roomy.at(quantities, targets, start, exactly)
        point, spreads = start or self.top(quantities), [self.spread(quantity) for quantity in quantities]
        tangent = self._quick(quantities) if all(0 < spread < math.inf for spread in spreads) else None
        if found := tangent and tangent.at(quantities, spreads, targets, point, exactly):
            return found
        sizes = [min(se or math.inf, each.unit or math.inf) for se, each in zip(spreads, quantities, strict=True)]
        tau = _SOFTNESS * np.maximum(abs(targets - point.psi), np.where(np.isfinite(sizes), sizes, 1.0))
        share, pull, doubtful = 1.0, point.slope, self._doubtful
        if point.drop == 0 and any(each.limit for each in quantities):  # its distance from a plateau says nothing
            tau = _SOFTNESS * np.array(
                [each.unit or abs(at) or 1.0 for each, at in zip(quantities, targets, strict=True)]
            )
        for _ in range(60):
            aim = point.psi + share * (targets - point.psi)
            found = self._solve(quantities, aim + tau**2 * pull, tau, point)
            if doubtful and share == 1:
                found, doubtful = self._rivalled(quantities, aim + tau**2 * pull, tau, found), False
            if found is None:
                share, pull = share / 3, 0 * pull
                if share < 1e-3:
                    break
                continue
            miss, point, pull = targets - found.psi, found, found.slope
            if point.drop < -_BETTER:
                self._refuse_if_better(point)
            if (point.drop > 800 and not exactly) or (share == 1 and np.square(miss / tau).sum() < 1e-9):
                return point._replace(psi=targets, drop=max(point.drop + float(pull @ miss), min(point.drop, 0)))
            tau, share = tau / 3 if share == 1 else tau, min(1.0, 2 * share)
        if point.drop > 40 or self._restricted or self.fitted.model.code.support:
            return point._replace(drop=math.inf)
        raise FitError(f"The profile of {', '.join(each.name for each in quantities)} could not be followed that far.")

    def interval(self, quantity: Quantity, cutoff: float) -> tuple[float, float]:
        """Where twice the drop in log-likelihood reaches the cutoff, on the user's scale."""
        low, high = (quantity.report(end) for end in self.ends(quantity, cutoff))
        return (high, low) if high < low else (low, high)

    def ends(self, quantity: Quantity, cutoff: float, sides: Sequence[int] = (-1, 1)) -> list[float]:
        """The same as values of psi, which are infinite where a side is open."""
        origin, spread, covariances = self.normal(quantity)
        if not len(quantity.support) or not math.isfinite(origin):
            return [origin] * len(sides)
        if not (spread or self.fitted.boundary.any() or np.any(quantity.derivatives(self.theta)[2])):
            return [origin] * len(sides)  # as a curve is at a point that it passes through whatever its coefficients
        tangent = (self if quantity.linear else self._with_room([quantity]))._quick([quantity])
        quick: list[float | None] = [None] * len(sides)
        if tangent and 0 < spread < math.inf:
            quick = tangent.ends(quantity, origin, covariances / spread, spread, math.sqrt(cutoff), sides)
        return [
            self._with_room([quantity])._searched_end(quantity, side, cutoff) if end is None else end
            for side, end in zip(sides, quick, strict=True)
        ]

    def _foothold(self, quantity: Quantity, side: int, cutoff: float) -> Point | None:
        """For an estimate at a limit, a point inside the interval, as little far out on the plateau as may be."""
        if not self._fresh:
            return None
        psi, point = quantity.derivatives(self._fresh[0])[0], None
        stride = quantity.unit or abs(psi) or 1.0
        while side * (psi - quantity.derivatives(self.theta)[0]) > 0:
            centre, tau = np.array([psi]), np.array([_SOFTNESS * stride])
            point = self._rivalled([quantity], centre, tau, point and self._solve([quantity], centre, tau, point))
            if point is not None and 2 * point.drop < cutoff:
                return point
            psi, stride = psi - side * stride, 2 * stride
        return None

    def _searched_end(self, quantity: Quantity, side: int, cutoff: float) -> float:
        """The root of twice the drop is nearly linear in psi, so Newton's method works on that, within a bracket."""
        if quantity.limit == side:
            return side * math.inf
        foothold = self._foothold(quantity, side, cutoff) if quantity.limit else None
        top, goal = foothold or self.top([quantity]), math.sqrt(cutoff)
        origin, spread = float(top.psi[0]), 0 if foothold else self.spread(quantity)
        first = min(goal * spread or math.inf, (1 if foothold else 4) * quantity.unit or math.inf)
        first = first if first < math.inf else abs(origin) / 2 or 1.0
        inside, outside, latest, distance, scale, failed = top, math.inf, top, first, first, False
        rise = 0.0
        for _ in range(150):
            reach = side * (inside.psi[0] - origin)
            if outside - reach <= 1e-7 * max(reach, first) or not distance > 0:
                break
            tau = _SOFTNESS * min(scale, max(distance - reach, outside - reach if outside < math.inf else 0) * 20)
            pull = side * cutoff / first if latest.slope[0] == 0 and latest is top else latest.slope[0]
            aim = [quantity], np.array([origin + side * distance + tau**2 * pull]), np.array([tau])
            point = self._solve(*aim, latest)
            if self._doubtful and (point is None or 2 * point.drop > 0.999 * cutoff or self._is_sharp(quantity)):
                point, beaten = self._rivalled(*aim, point), point
                outside = outside if point is beaten else math.inf  # what was outside may not be, on this branch
            if point is None:
                outside, latest, distance, failed = distance, inside, (reach + distance) / 2, True
                continue
            if point.drop < -_BETTER:
                self._refuse_if_better(point)
                return self._left_open(quantity, side, inside, "the likelihood grows without bound")
            root, slope, went = math.sqrt(max(2 * point.drop, 0)), side * point.slope[0], side * (point.psi[0] - origin)
            step = (goal - root) * root / slope if slope > 0 else math.inf
            if abs(goal - root) < 2e-4 * goal and abs(step) < 1e-3 * max(went, first):
                return float(point.psi[0] + side * step)
            if root < goal and self._passes_pole(quantity, side, cutoff, inside, point):
                return side * math.inf
            if root > goal:
                outside, failed = went, False
            elif quantity.unit and outside == math.inf and went > _ENDLESS * quantity.unit:
                return side * math.inf
            elif outside == math.inf and abs(point.drop - inside.drop) < 1e-8 and _far(went, distance, first, point):
                return float(point.psi[0]) if went < (reach + distance) / 2 else side * math.inf
            else:
                # A profile that is levelling off far out, well short of the cutoff, will not reach it.
                rise, before = point.drop - inside.drop, rise
                far = went > 8 * quantity.unit if quantity.unit else went > 100 * first
                if (
                    far
                    and outside == math.inf
                    and went > 1.05 * reach
                    and 0 < rise < min(before / 2, 1e-4 * (cutoff / 2 - point.drop))
                ):
                    return side * math.inf
                inside, reach = point, went
            latest = point if root < 3 * goal else inside
            scale = min(went, root * root / slope) if slope > 0 and root > 0.1 * goal and went > 0 else max(went, first)
            distance = min(went + step, reach + min(max(2 * reach, first), 4 * quantity.unit or math.inf))
            if not reach < distance < outside:
                distance = (reach + outside) / 2 if outside < math.inf else reach + first
        model = self.fitted.model
        fenced = self._restricted or model.code.support or any(each.curve for each in model.predictors)
        if outside == math.inf or (failed and not fenced and not _peaks(quantity, inside, first)):
            return self._left_open(quantity, side, inside, "no maximum can be found")
        return float(inside.psi[0])  # the likelihood falls off a cliff here

    def _passes_pole(self, quantity: Quantity, side: int, cutoff: float, before: Point, point: Point) -> bool:
        """Whether psi is infinite a little further on and still inside the region, as a heavy tail's mean may be."""
        if quantity.linear or quantity.uses or self.noise:
            return False
        for share in (0.25, 1):
            theta = point.theta + share * (point.theta - before.theta)
            if quantity.derivatives(theta)[0] == side * math.inf:
                return 2 * (self.fitted.estimate.likelihood.sums(theta, VALUE)[0] - self._least) < cutoff
        return False

    def _left_open(self, quantity: Quantity, side: int, inside: Point, cause: str) -> float:
        warnings.warn(
            f"The profile of {quantity.name} cannot be followed beyond {quantity.report(inside.psi[0]):.6g}, where "
            f"{cause}. That side is left open.",
            BoundaryWarning,
            stacklevel=8,
        )
        return side * math.inf


def _settled(search: Search) -> bool:
    return search.succeeded or search.status == FLAT


def _peaks(quantity: Quantity, point: Point, scale: float) -> bool:
    """Whether psi can go no further whatever the coefficients, as p(1 - p) cannot pass 1/4."""
    _, slopes, bends = quantity.derivatives(point.theta)
    return bends is not None and float(slopes @ slopes) ** 2 <= 1e-5 * scale * abs(slopes @ bends @ slopes)


def _far(went: float, distance: float, first: float, point: Point) -> bool:
    """Whether a profile that has gone flat will stay so, as opposed to lying on the plateau by a boundary estimate."""
    return distance > 8 * first and (point.drop > 1e-6 or distance > 20 * first or went < distance / 2)
