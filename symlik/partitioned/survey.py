"""The first pass over the partitions: how many rows each has, an even sample, and a few rows of every level.

The recipe then learns its levels from those rows, by the code that it uses in memory. Centres and knots come from
sums over all the rows.
"""

import copy
import math
from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import dask
import numpy as np
from dask.delayed import Delayed

from symlik import limits
from symlik.errors import DataError
from symlik.model.incomplete import BOUNDS, bound_rows
from symlik.model.recipe import Reading, Recipe, Usable, no_rows
from symlik.model.table import Table
from symlik.partitioned.blocks import Block
from symlik.partitioned.tasks import gathered, mapped, reduced

SAMPLE = 2**16  # rows
_SAMPLE_VALUES = 2**23  # a wide design's sample has fewer rows
_WITNESSES = 16  # rows of each level: enough that the sample seldom separates it
_PLACE = 40  # a row's id is its partition's number, shifted by this, plus its position there


class Picked(NamedTuple):
    block: Block
    ids: np.ndarray

    def take(self, rows: np.ndarray) -> "Picked":
        return Picked(self.block.take(rows), self.ids[rows])

    @classmethod
    def joined(cls, parts: list["Picked"]) -> "Picked":
        return cls(Block.joined([part.block for part in parts]), np.concatenate([part.ids for part in parts]))


class _Part(NamedTuple):
    total: int
    n: int
    dropped: int
    kinds: frozenset[str] = frozenset()
    sample: Picked | None = None


class Survey(NamedTuple):
    totals: list[int]  # each partition's rows
    counts: dict[int, int]  # the usable ones, where there are any
    dropped: int
    reading: Reading  # of the even sample and the witnesses of the levels
    even: np.ndarray  # which of its rows are the even sample
    table: Table | None  # of the even sample, for plots


def _usable(recipe: Recipe, block: Block) -> Usable:
    return recipe.usable(block.table(), block.arrays)


def _on_usable(recipe: Recipe, function: Callable[..., Any], block: Block) -> list[Any]:
    usable = _usable(copy.deepcopy(recipe), block)
    return [function(usable.table, usable.weights)] if usable.n else []


def _learn_transforms(recipe: Recipe, blocks: dict[int, Delayed]) -> None:
    if "weight" in recipe.expressions and recipe.expressions["weight"].stateful:
        raise DataError(f"{recipe.label('weight')} cannot be learned across partitions. Make it a column first.")

    def parts(function: Callable[..., Any]) -> list[Any]:
        found = [each for part in gathered(mapped(partial(_on_usable, recipe, function), blocks)) for each in part]
        if not found:
            raise no_rows(0)
        return found

    for expression in recipe.all_expressions:
        expression.learn(parts)


def _evenly(n: int, count: int) -> np.ndarray:
    """One of each of `count` equal runs; at random, since a fixed step could keep time with a pattern in the rows."""
    if count >= n:
        return np.arange(n)
    return np.unique(((np.arange(count) + np.random.default_rng(0).random(count)) * (n / count)).astype(np.intp))


def _sample_size(block: Block) -> int:
    width = sum(math.prod(piece.shape[1:]) for piece in block.pieces.values())
    return min(SAMPLE, max(_SAMPLE_VALUES // width, 4 * width))


def _witnesses(recipe: Recipe, block: Block, usable: Usable) -> np.ndarray:
    """The usable rows that are among the first few of some level."""
    fields = [field for design in recipe.designs.values() for field in design.factors(usable.table, usable.n)]
    response = recipe.field("y", usable)
    chosen = np.zeros(usable.n, dtype=bool)
    for field in [*fields, response] if recipe.names_outcomes(response) else fields:
        codes, levels = field.coded() if field.missing is None or not field.missing.any() else (field.values, None)
        if levels is None or len(levels) > limits.COEFFICIENTS:
            recipe.read(block.table(), block.arrays)  # raises, with the factor's name
        order = np.argsort(codes.astype(np.uint16), kind="stable")
        ranked = codes[order]
        chosen[order[:_WITNESSES]] = True
        chosen[order[_WITNESSES:][ranked[_WITNESSES:] != ranked[:-_WITNESSES]]] = True
    return np.flatnonzero(chosen)


def _survey_part(recipe: Recipe, partitions: int, block: Block, place: int) -> tuple[_Part, Picked | None]:
    recipe = copy.deepcopy(recipe)  # threads share it, and it must learn nothing from one partition
    usable = _usable(recipe, block)
    if not usable.n:
        return _Part(usable.total, 0, usable.dropped), None
    kinds: frozenset[str] = frozenset()
    if not recipe.names_outcomes(recipe.field("y", usable)):
        rows = recipe.inputs(usable)
        kinds = kinds if BOUNDS.isdisjoint(rows) else bound_rows(recipe, rows, usable.n, usable.kept)
    witnesses = _witnesses(recipe, block, usable)
    for expression in recipe.all_expressions:
        expression.require_by_row()

    def picked(rows: np.ndarray) -> Picked:
        rows = rows if usable.kept is None else usable.kept[rows]
        return Picked(block.take(rows), rows + (place << _PLACE))

    sample = picked(_evenly(usable.n, math.ceil(2 * _sample_size(block) / partitions)))
    return _Part(usable.total, usable.n, usable.dropped, kinds, sample), picked(witnesses) if len(witnesses) else None


def _merged(recipe: Recipe, parts: list[Picked | None]) -> Picked | None:
    if not (found := [part for part in parts if part is not None]):
        return None
    recipe, both = copy.deepcopy(recipe), Picked.joined(found)
    return both.take(_witnesses(recipe, both.block, _usable(recipe, both.block)))


def survey(recipe: Recipe, blocks: dict[int, Delayed]) -> Survey:
    """Teach the recipe all that it would learn from the whole table."""
    _learn_transforms(recipe, blocks)
    pairs = mapped(partial(_survey_part, recipe, len(blocks)), blocks, {place: place for place in blocks})
    witnesses = reduced(partial(_merged, recipe), list(mapped(itemgetter(1), pairs).values()))
    parts, witnesses = dask.delayed(tuple)([list(mapped(itemgetter(0), pairs).values()), witnesses]).compute()
    totals, n = [part.total for part in parts], sum(part.n for part in parts)
    if not n:
        raise no_rows(sum(totals))
    samples = [
        part.sample.take(_evenly(len(part.sample.ids), math.ceil(_sample_size(part.sample.block) * part.n / n)))
        for part in parts
        if part.n
    ]
    picked = Picked.joined(samples if witnesses is None else [*samples, witnesses])
    ids, first = np.unique(picked.ids, return_index=True)
    block, positions = picked.block.take(first), np.cumsum([0, *totals])[ids >> _PLACE] + ids % (1 << _PLACE)
    recipe.kinds = frozenset().union(*(part.kinds for part in parts))
    reading = recipe.read(block.table(positions), block.arrays)
    for expression in recipe.all_expressions:
        expression.require_by_row()
    counts = {place: part.n for place, part in enumerate(parts) if part.n}
    even = np.flatnonzero(first < sum(len(sample.ids) for sample in samples))
    return Survey(totals, counts, sum(part.dropped for part in parts), reading, even, block.take(even).table())
