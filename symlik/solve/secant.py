"""Close in on the optimum of many wide rows with gradients alone, since their Hessian costs several times as much.

The curvature is borrowed from a sample, and corrected by each step (Broyden, Fletcher, Goldfarb and Shanno). The search
on all the rows then usually needs one Hessian, which gives the last step and the standard errors.
"""

import numpy as np

from symlik.model.likelihood import Likelihood, Objective
from symlik.model.plan import SLOPE
from symlik.model.sweep import Sweep
from symlik.numerics import arrow
from symlik.solve.newton import CONVERGED, FREE, HELD
from symlik.solve.search import Search, Settings, descend

_WIDE = 16  # coefficients
_ALIKE = 0.08  # several times what chance gives for ordinary columns


def pays(likelihood: Likelihood, sample: Search, settings: Settings) -> bool:
    """Whether passes are dear, and dear because of the Hessian, and the sample has shown every coefficient's."""
    dense = not any(predictor.slots or predictor.sparse or predictor.curve for predictor in likelihood.model.predictors)
    heavy = settings.closeness > 0 and isinstance(likelihood, Sweep) and likelihood.p >= _WIDE
    return heavy and dense and sample.status == CONVERGED and not (sample.resting > likelihood.basis.aliased).any()


def approach(likelihood: Likelihood, sample: Search, settings: Settings, weight: float) -> np.ndarray:
    """A point nearer to the optimum than the sample's."""
    share = sample.state["rows"] / weight
    shrinkage = (likelihood.p / (share * likelihood.count)) ** 0.5  # about the share of its error that a step leaves
    held = np.where(settings.held == HELD, HELD, FREE)
    rough = Settings(settings.units, held, closeness=settings.closeness / shrinkage, patience=6)
    return descend(_Borrowed(likelihood, likelihood.curvature(sample.sums) / share), sample.theta, rough, weight).theta


def is_typical(sample: Search, whole: Search) -> bool:
    """Whether the sample foretold each curvature. If not, a few rows bear it, and a tiny step may still change it."""
    foretold, found = (
        arrow.diagonal(each.sums[1 + each.p :], each.p, 0) / each.state["rows"] for each in (sample, whole)
    )
    return bool(np.all((abs(foretold - found) <= _ALIKE * found) | whole.resting))


class _Borrowed(Objective):
    def __init__(self, likelihood: Likelihood, curvature: np.ndarray) -> None:
        self.p, self.d, self.count = likelihood.p, 0, likelihood.count
        self._likelihood, self._curvature = likelihood, curvature
        self._last: tuple[np.ndarray, np.ndarray] | None = None

    def sums(self, theta: np.ndarray, mode: int) -> np.ndarray:
        sums = self._likelihood.sums(theta, SLOPE)
        gradient = sums[1 : 1 + self.p]
        if np.isfinite(sums[: 1 + self.p]).all():
            if self._last is not None:
                step, change = theta - self._last[0], gradient - self._last[1]
                foreseen = np.einsum("ij,j", self._curvature, step)
                if (step * change).sum() > 0:
                    self._curvature += np.outer(change, change / (step * change).sum())
                    self._curvature -= np.outer(foreseen, foreseen / (step * foreseen).sum())
            self._last = theta.copy(), gradient.copy()
        sums[1 + self.p :] = self._curvature.ravel()
        return sums

    def stiffened(self, stiffness: float) -> Objective:
        return self
