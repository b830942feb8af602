"""The likelihood as the solver and inference see it: sums over rows, wherever those rows are."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from symlik.model.structure import Basis, Model
from symlik.numerics import arrow
from symlik.numerics.kernel import Kernel

if TYPE_CHECKING:
    from symlik.model.sweep import Sweep

T = TypeVar("T")


class Tally(NamedTuple):
    """What one pass over the responses finds."""

    outside: int  # not 0 if any lies outside the family's domain
    weight: float
    total: float
    smallest: float
    largest: float
    sums: np.ndarray  # of a kernel's outputs

    @classmethod
    def merged(cls, parts: list["Tally"]) -> "Tally":
        if len(parts) == 1:
            return parts[0]
        outside, weight, total, smallest, largest, sums = zip(*parts, strict=True)
        return cls(sum(outside), sum(weight), sum(total), min(smallest), max(largest), np.sum(sums, axis=0))


class Objective(ABC):
    """What Newton's method minimises: a value, its gradient, and its curvature as an arrow matrix."""

    p: int
    d: int
    count: int  # rows

    @abstractmethod
    def sums(self, theta: np.ndarray, mode: int) -> np.ndarray:
        """The three, end to end in one array; `mode` is one of those in plan.py."""

    @abstractmethod
    def stiffened(self, stiffness: float) -> "Objective":
        """The same with a barrier that keeps each parameter inside its domain, where its link does not."""

    @property
    def width(self) -> int:
        return 1 + self.p + arrow.entries(self.p, self.d)

    def curvature(self, sums: np.ndarray) -> np.ndarray:
        """The curvature in `sums`, as a full matrix."""
        return arrow.unpacked(sums[1 + self.p :], self.p, self.d)


class Likelihood(Objective):
    """A model's nll, less its constant, over rows that are held in one or more parts."""

    model: Model
    basis: Basis

    @property
    @abstractmethod
    def local(self) -> "Sweep":
        """The rows in this process's memory: all of them, or an even sample."""

    @abstractmethod
    def each(self, function: Callable[["Sweep"], T]) -> list[T]:
        """Apply a function to every part that has rows, where it lies."""

    @abstractmethod
    def rebase(self, basis: Basis) -> None:
        """Work in another basis from now on."""

    @abstractmethod
    def stiffened(self, stiffness: float) -> "Likelihood": ...

    def sums(self, theta: np.ndarray, mode: int) -> np.ndarray:
        return np.sum(self.each(lambda part: part.sums(theta, mode)), axis=0)

    def tally(self, kernel: Callable[[Model], Kernel]) -> Tally:
        """Check and summarise the responses, and sum one of the family's kernels of the data alone."""
        return Tally.merged(self.each(lambda part: part.tally(kernel)))

    def stages(self) -> list["Likelihood"]:
        """Ever larger even samples of the rows, to converge on in turn; the last is the whole."""
        return [*self.local.stages(), self]
