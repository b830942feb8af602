"""A model apart from its rows. Rows are a dict of arrays, which the records here name by key.

So one model serves the fitted rows, new rows to predict, and each partition of a larger table.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from symlik import limits
from symlik.contract import CurveCode, FamilyCode, Parameter
from symlik.errors import DataError

# Float64 arrays, int32 codes or a CSR matrix; a 0-d array stands for every row. The fixed keys are "y", "weight",
# "upper", "entry", "typical" (a stand-in for a censored response) and "known:NAME".
Rows = dict[str, Any]


def take(rows: Rows, which: np.ndarray | slice) -> Rows:
    """Some of the rows."""
    return {key: values[which] if values.ndim else values for key, values in rows.items()}


def size_of(rows: Rows) -> int:
    """About how many bytes the rows take."""
    return sum(values.nbytes if type(values) is np.ndarray else 2 * values.data.nbytes for values in rows.values())


class Column(NamedTuple):
    """A column of a design: values (or 1) times, for a small factor, its level's entry in a table."""

    values: str | None = None
    codes: str | None = None
    table: np.ndarray | None = None


class Slot(NamedTuple):
    """`size` columns of a design, of which each row has one at most: that which the table gives for its level."""

    values: str | None
    codes: str
    table: np.ndarray | None
    size: int


class Predictor(NamedTuple):
    """How one parameter depends on the coefficients, on its link's scale."""

    names: Sequence[str] = ()
    constant: bool = False  # one coefficient, reported on the natural scale
    offset: str | None = None
    dense: int = 0  # how many columns are not in slots; they come from `matrix`, `columns` or `curve`
    matrix: str | None = None
    columns: tuple[Column, ...] = ()
    slots: tuple[Slot, ...] = ()
    sparse: str | None = None
    places: Any = None  # each dense column's place in `names`, then each slot's; None if in order
    spanning: int | None = None  # a slot whose columns add up to 1
    curve: CurveCode | None = None
    groups: tuple[int | None, ...] = ()  # for each of the curve's coefficients, its slot

    @property
    def linear(self) -> bool:
        return bool(self.names) and not self.constant and self.curve is None


def unit_free(parameter: Parameter) -> bool:
    """Whether the predictor is on a scale such as log or logit, where a step of 1 means the same for any data."""
    bounded = math.isfinite(parameter.domain.low) or math.isfinite(parameter.domain.high)
    whole_line = parameter.predictors.low == -math.inf and parameter.predictors.high == math.inf
    return parameter.link == "log" or (bounded and whole_line and parameter.link not in ("identity", "inverse", "sqrt"))


class Model:
    """A family with a predictor for each parameter, and the order in which the coefficients are stored."""

    def __init__(self, code: FamilyCode, predictors: Sequence[Predictor], kinds: frozenset[str] = frozenset()) -> None:
        self.code, self.predictors = code, tuple(predictors)
        self.kinds = kinds  # of incomplete rows: "right", "left", "interval", "entry"
        self.names = [name for predictor in predictors for name in predictor.names]
        self.p = len(self.names)
        # The largest factor leads, since its block of the information is diagonal.
        sizes = {(a, s): slot.size for a, each in enumerate(predictors) for s, slot in enumerate(each.slots)}
        self.d = max(sizes.values(), default=0)
        sparse = {(a, 0): len(each.names) - each.dense for a, each in enumerate(predictors) if each.sparse}
        self.slot_ranges: dict[tuple[int, int], range] = {}
        at = 0
        for key, size in [*sorted(sizes.items(), key=lambda item: -item[1]), *sparse.items()]:
            self.slot_ranges[key] = range(at, at + size)
            at += size
        self.dense_ranges = []
        for predictor in predictors:
            self.dense_ranges.append(range(at, at + predictor.dense))
            at += predictor.dense
        self.indices = [self._indices(a) for a in range(len(predictors))]  # where each predictor's names are stored
        self.order = np.array([index for indices in self.indices for index in indices], dtype=np.intp)
        check_size(self.p, self.d)

    def _indices(self, a: int) -> Sequence[int]:
        predictor = self.predictors[a]
        if not (predictor.slots or predictor.sparse):
            return self.dense_ranges[a]
        slots = (self.slot_ranges[a, s] for s in range(len(predictor.slots) or 1))
        stored = np.concatenate([np.arange(span.start, span.stop) for span in (self.dense_ranges[a], *slots)])
        return (stored if predictor.places is None else stored[np.argsort(predictor.places)]).tolist()

    def bend(self, a: int) -> int:
        """Which of a row's terms is its second derivative in predictor a alone."""
        return 1 + len(self.predictors) + a * (a + 3) // 2

    def curve_ranges(self, a: int) -> list[range]:
        """Where each coefficient of predictor a's curve is stored."""
        dense = (range(index, index + 1) for index in self.dense_ranges[a])
        return [next(dense) if slot is None else self.slot_ranges[a, slot] for slot in self.predictors[a].groups]

    def names_at(self, stored: np.ndarray) -> list[str]:
        """The names, in the user's order, of the coefficients where `stored` is not zero."""
        return [self.names[place] for place in np.flatnonzero(stored[self.order])]


def check_size(p: int, largest_factor: int, culprit: str = "") -> None:
    """Refuse a model that would exhaust the memory."""
    rest = p - largest_factor
    if p > limits.COEFFICIENTS or rest > limits.DENSE_COEFFICIENTS or p * rest > limits.INFORMATION_ENTRIES:
        raise DataError(
            f"The model has {p:,} coefficients or more, {rest:,} of them outside its largest factor. The limits are "
            f"{limits.COEFFICIENTS:,}, {limits.DENSE_COEFFICIENTS:,}, and {limits.INFORMATION_ENTRIES:,} for their "
            f"product. {culprit}Is an ID column being used as a factor?"
        )


@dataclass
class Basis:
    """The well-conditioned columns that the fit works in, in place of the user's: centred, and if need be decorrelated.

    Arrays run over the stored coefficients. An aliased coefficient is held at 0.
    """

    centres: np.ndarray  # multiples of the anchor that are taken from the columns
    units: np.ndarray  # a step that moves a unit-free predictor by about 1; 0 where there is no such thing
    aliased: np.ndarray
    anchors: dict[int, tuple[range, float]] = field(
        default_factory=dict
    )  # columns that add up to a constant; its value
    transforms: dict[int, np.ndarray] = field(default_factory=dict)

    @classmethod
    def plain(cls, p: int) -> "Basis":
        return cls(np.zeros(p), np.zeros(p), np.zeros(p, dtype=bool))

    def to_user(self, model: Model, stored: np.ndarray) -> np.ndarray:
        """Map coefficients, along the last axis, to those of the user's columns, still in stored order."""
        mapped = stored.copy()
        for a, transform in self.transforms.items():
            dense = as_slice(model.dense_ranges[a])
            mapped[..., dense] = mapped[..., dense] @ transform.T
        for a, (anchor, _) in self.anchors.items():
            dense = as_slice(model.dense_ranges[a])
            mapped[..., as_slice(anchor)] -= (mapped[..., dense] @ self.centres[dense])[..., None]
        return mapped

    def from_user(self, model: Model, given: np.ndarray) -> np.ndarray:
        """The inverse of `to_user`."""
        mapped = given.copy()
        for a, (anchor, _) in self.anchors.items():
            dense = as_slice(model.dense_ranges[a])
            mapped[..., as_slice(anchor)] += (mapped[..., dense] @ self.centres[dense])[..., None]
        for a, transform in self.transforms.items():
            dense = as_slice(model.dense_ranges[a])
            mapped[..., dense] = np.linalg.solve(transform, mapped[..., dense].T).T
        return mapped


def as_slice(span: range) -> slice:
    return slice(span.start, span.stop)
