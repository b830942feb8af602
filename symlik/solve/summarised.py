"""A sample's likelihood through its sufficient statistics, so that one pass over the rows is enough."""

import numpy as np

from symlik.model.likelihood import Likelihood, Objective, Tally
from symlik.model.plan import EXACT
from symlik.model.structure import Model
from symlik.numerics.kernel import ROW
from symlik.numerics.memory import address_of

_FROM_ROWS = 2000  # fewer are fitted as quickly by the kernel that inference will need anyway
_CANCELLATION = 1000  # the nll's addends may be this large before they cost digits that a user could see


def applies(likelihood: Likelihood) -> bool:
    """Whether the rows are one sample from a family that has sufficient statistics."""
    model = likelihood.model
    alike = not any(likelihood.local.plan.varies) and not model.kinds
    return alike and model.code.statistics is not None and likelihood.count >= _FROM_ROWS


class Summarised(Objective):
    def __init__(self, likelihood: Likelihood, tally: Tally) -> None:
        self.model: Model = likelihood.model
        kernel, k = self.model.code.summarised, len(self.model.predictors)
        assert kernel is not None
        self.p, self.d, self.count, self._weight = likelihood.p, 0, likelihood.count, tally.weight
        self._means, self._offsets = (
            tally.sums[:-1] / tally.weight,
            np.array(likelihood.local.predictors(np.zeros(self.p))),
        )
        self._free = np.array(
            [a for a, predictor in enumerate(self.model.predictors) if predictor.constant], dtype=np.intp
        )
        self._block = np.zeros((kernel.inputs + kernel.outputs, ROW))
        self._block[: len(self._means), 0] = self._means
        self._eta, self._terms = self._block[len(self._means) : kernel.inputs, 0], self._block[kernel.inputs :, 0]
        self._call = kernel.routine((True,) * kernel.inputs).call
        pairs = [1 + k + max(a, b) * (max(a, b) + 1) // 2 + min(a, b) for a in self._free for b in self._free]
        self._wanted = np.array([0, *(1 + self._free), *pairs])

    def sums(self, theta: np.ndarray, mode: int) -> np.ndarray:
        self._eta[:] = self._offsets
        self._eta[self._free] += theta
        self._call(address_of(self._block), 1)
        with np.errstate(all="ignore"):
            return self._terms[self._wanted] * self._weight

    def stiffened(self, stiffness: float) -> Objective:
        return self

    def start(self) -> np.ndarray:
        """The closed-form estimates, where the derivation found them."""
        code = self.model.code
        if code.estimates is None:
            return np.zeros(self.p)
        return np.nan_to_num((code.link(*code.estimates(*self._means)) - self._offsets)[self._free], posinf=0, neginf=0)

    def is_accurate(self, theta: np.ndarray) -> bool:
        self.sums(theta, EXACT)
        return bool(self._terms[-1] < _CANCELLATION)
