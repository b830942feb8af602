"""A likelihood whose rows lie in partitions: each pass sweeps them where they are, and only the sums come back."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import dask
import numpy as np
from dask.delayed import Delayed

from symlik.errors import DataError
from symlik.model.likelihood import Likelihood, T
from symlik.model.recipe import Reading, Recipe
from symlik.model.structure import Basis, size_of
from symlik.model.sweep import Sweep
from symlik.partitioned.blocks import Block, Source
from symlik.partitioned.survey import Survey
from symlik.partitioned.tasks import gathered, mapped, reduced, spare_memory

CHANGED = "The data have changed since they were first read. If they are random or still being written, persist them."


def read(recipe: Recipe, block: Block, count: int) -> Reading:
    """A partition's rows, of which there were `count` when it was surveyed."""
    reading = recipe.read(block.table(), block.arrays)
    if reading.n != count:
        raise DataError(CHANGED)
    return reading


def _swept(function: Callable[[Sweep], T], basis: Basis, stiffness: float, reading: Reading) -> T:
    return function(Sweep(reading.model, basis, reading.rows, reading.n, stiffness))


def _total(sums: list[np.ndarray]) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.sum(sums, axis=0)


class Partitions:
    """The tasks that read the rows of each partition that has any."""

    def __init__(self, recipe: Recipe, source: Source, blocks: dict[int, Delayed], survey: Survey) -> None:
        self.recipe, self.source, self.blocks = recipe, source, blocks
        self.totals, self.counts = survey.totals, survey.counts
        self._bytes = size_of(survey.reading.rows) / survey.reading.n * sum(self.counts.values())
        self._held: dict[int, Delayed] | None = None
        self._holding = False

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_held": None, "_holding": False}

    def readings(self) -> dict[int, Delayed]:
        readings = self._held
        if readings is None:
            readings = mapped(partial(read, self.recipe), {at: self.blocks[at] for at in self.counts}, self.counts)
            if self._holding:
                self._held = readings = dict(zip(readings, dask.persist(*readings.values()), strict=True))
        return readings

    @contextmanager
    def held(self) -> Iterator[None]:
        """During work that makes several passes, keep the rows where they were first read, if there is ample room."""
        self._holding = self._bytes <= spare_memory()
        try:
            yield
        finally:
            self._holding, self._held = False, None


class Partitioned(Likelihood):
    """Its `local` rows are an even sample. The search first converges on those, with some rows of every level."""

    def __init__(self, partitions: Partitions, survey: Survey) -> None:
        self.partitions, self.model, self.stiffness = partitions, survey.reading.model, 0.0
        self.p, self.d, self.count = self.model.p, self.model.d, sum(survey.counts.values())
        self.basis = Basis.plain(self.p)
        self._enriched = Sweep(self.model, self.basis, survey.reading.rows, survey.reading.n)
        self._local = self._enriched if len(survey.even) == survey.reading.n else self._enriched.subset(survey.even)

    @property
    def local(self) -> Sweep:
        return self._local

    def stages(self) -> list[Likelihood]:
        return [*self._enriched.stages(), self]

    def rebase(self, basis: Basis) -> None:
        self.basis = basis
        self._enriched.rebase(basis)
        self._local.rebase(basis)

    def stiffened(self, stiffness: float) -> "Partitioned":
        barred = copy.copy(self)
        barred.stiffness = stiffness
        barred._enriched, barred._local = self._enriched.stiffened(stiffness), self._local.stiffened(stiffness)
        return barred

    def _tasks(self, function: Callable[[Sweep], Any]) -> dict[int, Delayed]:
        return mapped(partial(_swept, function, self.basis, self.stiffness), self.partitions.readings())

    def each(self, function: Callable[[Sweep], T]) -> list[T]:
        return gathered(self._tasks(function))

    def sums(self, theta: np.ndarray, mode: int) -> np.ndarray:
        tasks = self._tasks(partial(Sweep.sums, theta=theta.copy(), mode=mode))
        return np.array(reduced(_total, list(tasks.values())).compute())
