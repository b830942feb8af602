"""Profile likelihoods: by tangent.py where all goes smoothly, and otherwise by the one safeguarded Newton method.

Minimising nll + (psi - centre)^2 / (2 tau^2) lands exactly on the profile of psi, a little short of `centre`, and
tells the profile's slope there. So no coefficient has to be eliminated, any smooth psi will do, and each search sets
out from a point that is known to be possible.
"""

import math
import warnings
from collections.abc import Sequence

import numpy as np

from symlik import limits
from symlik.errors import BoundaryWarning, DataError, FitError
from symlik.infer.fitted import VANISHED, Fitted
from symlik.infer.quantities import Quantity
from symlik.infer.tangent import Point, Tangent
from symlik.model.likelihood import Objective
from symlik.model.plan import EXACT
from symlik.numerics import arrow
from symlik.solve import diagnose
from symlik.solve.newton import CONVERGED, FLAT
from symlik.solve.search import Search, descend, descend_to_edge

_BETTER = 1e-3  # a rise in log-likelihood that is no rounding error
_SOFTNESS = 0.05  # tau, as a share of the distance to go


class Widened(Objective):
    """An objective with fewer leading diagonal entries, or with one more coefficient that is a standard normal score."""

    def __init__(self, inner: Objective, d: int, extra: int) -> None:
        self.inner, self.p, self.d, self.count = inner, inner.p + extra, d, inner.count

    def sums(self, theta: np.ndarray, mode: int) -> np.ndarray:
        p, d = self.inner.p, self.d
        inner, score = self.inner.sums(theta[:p], mode), theta[p:]
        rest = np.eye(self.p - d, self.p, d)
        rest[: p - d, :p] = inner[1 + p + d :].reshape(-1, p) if d == self.inner.d else self.inner.curvature(inner)
        return np.concatenate(
            [[inner[0] + score @ score / 2], inner[1 : 1 + p], score, inner[1 + p :][:d], rest.ravel()]
        )

    def stiffened(self, stiffness: float) -> Objective:
        return Widened(self.inner.stiffened(stiffness), self.d, self.p - self.inner.p)


class _Penalised(Objective):
    def __init__(self, inner: Objective, quantities: Sequence[Quantity], centres: np.ndarray, tau: np.ndarray):
        self.inner, self.p, self.d, self.count = inner, inner.p, inner.d, inner.count
        self.quantities, self.centres, self.tau = quantities, centres, tau
        self.known: tuple[np.ndarray, np.ndarray] = (np.zeros(0), np.zeros(0))
        self._places = [1 + self.p + arrow.places(each.support, self.p, self.d) for each in quantities]

    def sums(self, theta: np.ndarray, mode: int) -> np.ndarray:
        if theta.tobytes() != self.known[0].tobytes():
            self.known = theta.copy(), self.inner.sums(theta, mode)
        sums = self.known[1].copy()
        with np.errstate(all="ignore"):
            for quantity, places, centre, tau in zip(
                self.quantities, self._places, self.centres, self.tau, strict=True
            ):
                psi, gradient, hessian = quantity.derivatives(theta)
                miss, gradient = (psi - centre) / tau, gradient / tau
                sums[0] += miss * miss / 2
                sums[1 + quantity.support] += miss * gradient
                # An entry above the diagonal shares its mirror's place, and is counted once.
                sums[places] += gradient * gradient[:, None] + (0 if hessian is None else miss / tau * hessian)
        return sums

    def stiffened(self, stiffness: float) -> Objective:
        return _Penalised(self.inner.stiffened(stiffness), self.quantities, self.centres, self.tau)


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
        self._restricted = diagnose.has_restricted_link(fitted.model)
        self._tangent = None
        if not estimate.pinned.any():
            drift = np.concatenate([estimate.drift, extra])
            bends = arrow.diagonal(self._anchor[1][1 + len(drift) :], self.objective.p, self.objective.d)
            spent = (drift != 0) & (units > 0) & (abs(bends) * units**2 < VANISHED)
            self._tangent = Tangent(self.objective, self.theta, self._least, units, spent | (held != 0), drift)

    def _with_room(self, quantities: Sequence[Quantity]) -> "Profiler":
        """A profiler whose matrices have places for these quantities."""
        if all(each.fits_arrow(self.objective.d) for each in quantities):
            return self
        self._dense = self._dense or Profiler(self.fitted, self.noise, dense=True)
        return self._dense

    def _quick(self, quantities: Sequence[Quantity]) -> Tangent | None:
        tangent = self._tangent
        return None if not tangent or any(each.limit for each in quantities) else tangent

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
        return self.normal(quantity)[1]

    def _solve(
        self, quantities: Sequence[Quantity], centres: np.ndarray, tau: np.ndarray, start: Point
    ) -> Point | None:
        penalised = _Penalised(self.objective, quantities, centres, tau)
        penalised.known = start.anchor
        search = descend(penalised, start.anchor[0], self._settings, self.fitted.nobs)
        anchor = penalised.known
        if not _settled(search) and self._restricted:
            search = descend_to_edge(penalised, start.anchor[0], self._settings)[0]
            anchor = search.theta, self.objective.sums(search.theta, EXACT)
        if not _settled(search):
            return None
        if not np.isfinite(anchor[1]).all():
            anchor = search.theta, self.objective.sums(search.theta, EXACT)
        psi = np.array([quantity.derivatives(search.theta)[0] for quantity in quantities])
        miss = (centres - psi) / tau
        return Point(psi, search.value - miss @ miss / 2 - self._least, miss / tau, search.theta, anchor)

    def _refuse_if_better(self, point: Point) -> None:
        """A higher likelihood is either a better optimum, which voids the fit, or the foot of a spike."""
        fitted = self.fitted
        search = descend(self.objective, point.theta, self._settings, fitted.nobs)
        theta = search.theta[: fitted.model.p]
        if search.status == CONVERGED or (
            search.succeeded and not diagnose.touching(fitted.estimate.likelihood, theta)
        ):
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
        share, pull = 1.0, point.slope
        for _ in range(60):
            aim = point.psi + share * (targets - point.psi)
            found = self._solve(quantities, aim + tau**2 * pull, tau, point)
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

    def ends(self, quantity: Quantity, cutoff: float) -> list[float]:
        """The same as values of psi, which are infinite where a side is open."""
        origin, spread, covariances = self.normal(quantity)
        if not len(quantity.support) or not math.isfinite(origin):
            return [origin, origin]
        tangent, quick = (self if quantity.linear else self._with_room([quantity]))._quick([quantity]), [None, None]
        if tangent and 0 < spread < math.inf:
            quick = tangent.ends(quantity, origin, covariances / spread, spread, math.sqrt(cutoff))  # type: ignore[assignment]
        return [
            self._with_room([quantity])._searched_end(quantity, side, cutoff) if end is None else end
            for side, end in zip((-1, 1), quick, strict=True)
        ]

    def _searched_end(self, quantity: Quantity, side: int, cutoff: float) -> float:
        """The root of twice the drop is nearly linear in psi, so Newton's method works on that, within a bracket."""
        if quantity.limit == side:
            return side * math.inf
        top = self.top([quantity])
        goal, origin = math.sqrt(cutoff), float(top.psi[0])
        first = min(goal * self.spread(quantity) or math.inf, 4 * quantity.unit or math.inf)
        first = first if first < math.inf else abs(origin) / 2 or 1.0
        inside, outside, latest, distance, scale = top, math.inf, top, first, first
        for _ in range(120):
            reach = side * (inside.psi[0] - origin)
            if outside - reach <= 1e-9 * max(reach, first) or not distance > 0:
                break
            tau = _SOFTNESS * min(scale, max(distance - reach, outside - reach if outside < math.inf else 0) * 20)
            pull = side * cutoff / first if latest is top else latest.slope[0]
            point = self._solve(
                [quantity], np.array([origin + side * distance + tau**2 * pull]), np.array([tau]), latest
            )
            if point is not None and point.drop < -_BETTER:
                self._refuse_if_better(point)
                break
            if point is None:
                outside, latest, distance = distance, inside, (reach + distance) / 2
                continue
            root, slope, went = math.sqrt(max(2 * point.drop, 0)), side * point.slope[0], side * (point.psi[0] - origin)
            step = (goal - root) * root / slope if slope > 0 else math.inf
            if abs(goal - root) < 2e-4 * goal and abs(step) < 1e-2 * went:
                return float(point.psi[0] + side * step)
            if root > goal:
                outside = went
            elif (
                outside == math.inf and point.drop - inside.drop < 1e-8 and _far(quantity, went, distance, first, point)
            ):
                return float(point.psi[0]) if went < (reach + distance) / 2 else side * math.inf
            else:
                inside, reach = point, went
            latest = point if root < 3 * goal else inside
            scale = min(went, root * root / slope) if slope > 0 and root > 0.1 * goal else max(went, first)
            distance = min(
                went + step, reach + max(2 * reach, first) if not quantity.limit else reach + first + reach / 2
            )
            if not reach < distance < outside:
                distance = (reach + outside) / 2 if outside < math.inf else 3 * max(reach, first)
        else:
            return side * math.inf if outside == math.inf else float(origin + side * outside)
        if point is not None and point.drop >= -_BETTER:
            return float(inside.psi[0])  # the likelihood falls off a cliff here
        warnings.warn(
            f"The profile of {quantity.name} cannot be followed beyond {quantity.report(inside.psi[0]):.6g}, where the "
            "likelihood has no interior maximum any more. That side is left open.",
            BoundaryWarning,
            stacklevel=5,
        )
        return side * math.inf


def _settled(search: Search) -> bool:
    return search.succeeded or search.status == FLAT


def _far(quantity: Quantity, went: float, distance: float, first: float, point: Point) -> bool:
    """Whether a profile that has gone flat will stay so, as opposed to lying on the plateau by a boundary estimate."""
    return (
        not quantity.limit
        and distance > 8 * first
        and (point.drop > 1e-6 or distance > 20 * first or went < distance / 2)
    )
