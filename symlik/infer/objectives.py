"""The objectives that a profile minimises."""

from collections.abc import Sequence

import numpy as np

from symlik.infer.quantities import Quantity
from symlik.model.likelihood import Objective
from symlik.numerics import arrow


class Widened(Objective):
    """An objective with fewer leading diagonal entries, or one more coefficient: a standard normal score."""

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


class Penalised(Objective):
    """An objective plus ((psi - centre)/tau)^2 / 2 for each quantity. `known` holds the latest inner sums."""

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
        return Penalised(self.inner.stiffened(stiffness), self.quantities, self.centres, self.tau)
