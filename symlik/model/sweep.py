"""A likelihood over rows in memory: its compiled passes, cut into chunks and shared among threads."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from symlik.model import passes
from symlik.model.likelihood import Likelihood, T, Tally
from symlik.model.plan import CHAINED, GIVEN, GRAM, JOB, SPAN, VALUE
from symlik.model.planning import Plan
from symlik.model.structure import Basis, Model, Rows, take
from symlik.numerics.kernel import BLOCK, Kernel
from symlik.numerics.memory import Packer, address_of, aligned
from symlik.numerics.threads import run_tasks

# Work is reckoned in rough nanoseconds. Chunks depend on it alone, never on the number of threads, and are added in
# order: so results are the same to the bit however many threads there are.
_CHUNK = 300_000  # enough to outweigh handing it to a thread
_SLICE = 50_000_000  # little enough that Ctrl-C lands soon
_MOST_CHUNKS = 64
_PARTIAL_SUMS = 4_000_000  # doubles that all chunks' sums may take
_FIRST_SAMPLE = 2048
_TALLY = Packer(passes.TALLY)


class Workspace:
    """One thread's JOB record and block rows."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self.size = plan, plan.size
        self._room, self.job = aligned((64 + plan.size) // 8)
        self._fields = self._room[: len(JOB)].view(np.int64)

    def aim(self, first: int, last: int, piece: int = BLOCK, gap: int = BLOCK) -> int:
        """Set the rows to work on; give the job's address."""
        self._fields[:] = (self._plan.address, self.job + 64, 0, first, last, piece, gap)
        return self.job


class Sweep(Likelihood):
    """A model on `n` rows. A thinned copy visits evenly spread pieces of them."""

    def __init__(self, model: Model, basis: Basis, rows: Rows, n: int, stiffness: float = 0, given: Any = ()) -> None:
        self.model, self.basis, self.rows, self.n, self.stiffness = model, basis, rows, n, stiffness
        self.p, self.d, self.count = model.p, model.d, n
        self.piece = self.gap = BLOCK
        self.plan = Plan(model, basis, rows, stiffness, given)
        self._idle: list[Workspace] = []
        dense = sum(predictor.dense for predictor in model.predictors)
        slots = sum(len(each.slots) or 4 * bool(each.sparse) for each in model.predictors)
        by_quadrature = model.kinds and model.code.upper_tail is None
        self.row_cost = 4 + dense * (1 + dense / 40) + slots * (dense + slots) + (1000 if by_quadrature else 0)

    def __reduce__(self) -> tuple[Any, ...]:
        return Sweep, (self.model, self.basis, self.rows, self.n, self.stiffness)

    @property
    def local(self) -> "Sweep":
        return self

    def each(self, function: Callable[["Sweep"], T]) -> list[T]:
        return [function(self)]

    def rebase(self, basis: Basis) -> None:
        self.basis = basis
        self.plan.rebase(basis)

    def stiffened(self, stiffness: float) -> "Sweep":
        return Sweep(self.model, self.basis, self.rows, self.n, stiffness)

    def subset(self, which: np.ndarray) -> "Sweep":
        """The same on a copy of the rows at some indices."""
        return Sweep(self.model, self.basis, take(self.rows, which), len(which))

    def thinned(self, count: int) -> "Sweep":
        """About `count` of the rows, from all over, since users' rows are often sorted."""
        if 2 * count > self.n:
            return self
        thin = object.__new__(Sweep)  # it shares the plan, which copying would make again
        vars(thin).update(vars(self))
        # Rows may be sorted by a factor, so there are several pieces for each of its levels.
        thin.piece = min(BLOCK, 16 * max(1, count // max(1024, 64 * self.d)))
        # An odd gap is less likely to keep step with a pattern in the rows.
        thin.gap = (self.n // math.ceil(count / thin.piece)) | 1
        whole, rest = divmod(self.n, thin.gap)
        thin.count = whole * thin.piece + min(rest, thin.piece)
        return thin

    def stages(self) -> list[Likelihood]:
        sizes = [max(_FIRST_SAMPLE, 60 * self.p)]
        share = self.n // (7 if self.p >= 16 else 16)  # with more coefficients, a sample leaves more to be done
        if share > 6 * sizes[0]:
            sizes.append(share)
        elif share > sizes[0]:
            sizes = [share]
        return [*(self.thinned(size) for size in sizes if 4 * size <= self.n), self]

    def borrow(self) -> Workspace:
        """A workspace for this thread alone, to be given back with `release`."""
        try:
            space = self._idle.pop()
        except IndexError:
            return Workspace(self.plan)
        return space if space.size == self.plan.size else Workspace(self.plan)

    def release(self, space: Workspace) -> None:
        self._idle.append(space)

    def _cut(self, row_cost: float, most: int = _MOST_CHUNKS) -> tuple[int, int]:
        """How many chunks to work on at once, and how many rows each takes at a time."""
        work = self.count * row_cost
        if work < 2 * _CHUNK:
            return 1, max(self.n, 1)
        chunks = min(most, 2 ** int(math.log2(work / _CHUNK)))
        slices = chunks * math.ceil(work / chunks / _SLICE + 1e-9)
        return chunks, self.gap * max(1, math.ceil(self.n / self.gap / slices))

    @property
    def passes_at_once(self) -> int:
        """How many passes may run in one compiled call; 0 if a pass is worth sharing among threads."""
        work = self.count * self.row_cost + self.p * (self.p - self.d) ** 2 / 20
        return 0 if self.count * self.row_cost >= 2 * _CHUNK else int(_SLICE / (work + 1000)) + 1

    def _visit(self, task: Callable[[int, int, int], None], chunks: int, length: int) -> None:
        """Call task(job, chunk, first row) over all the rows."""
        if length >= self.n:
            space = self.borrow()
            task(space.aim(0, self.n, self.piece, self.gap), 0, 0)
            return self.release(space)
        for base in range(0, self.n, chunks * length):

            def run(chunk: int, base: int = base) -> None:
                first, space = base + chunk * length, self.borrow()
                task(space.aim(first, min(self.n, first + length), self.piece, self.gap), chunk, first)
                self.release(space)

            run_tasks(run, min(chunks, math.ceil((self.n - base) / length)))

    def sums(self, theta: np.ndarray, mode: int) -> np.ndarray:
        if mode not in (GRAM, GIVEN, CHAINED):
            self.plan.with_kernel()
        width = 1 if mode == VALUE else self.width
        chunks, length = self._cut(self.row_cost, min(_MOST_CHUNKS, max(2, _PARTIAL_SUMS // width // 2 * 2)))
        stride = width + 8  # chunks do not share cache lines
        partial, point = np.zeros((chunks, stride)), np.ascontiguousarray(theta)
        sweep, at, out = passes.sweep.call, address_of(point), address_of(partial)
        self._visit(lambda job, chunk, _: sweep(job, at, mode, out + 8 * stride * chunk), chunks, length)
        if chunks == 1:
            return partial[0, :width]
        with np.errstate(all="ignore"):
            return partial.sum(axis=0)[:width]

    def weighted(self, theta: np.ndarray, terms: Sequence[np.ndarray]) -> np.ndarray:
        """The sums that these terms of each row would give, without a curve's second derivatives."""
        given = [np.broadcast_to(np.asarray(row, dtype=np.float64), self.n) for row in terms]
        return Sweep(self.model, self.basis, self.rows, self.n, given=given).sums(theta, GIVEN)

    def tally(self, kernel: Callable[[Model], Kernel]) -> Tally:
        chosen, found = kernel(self.model), {}
        request = tally_request(self.model, chosen)

        def task(job: int, chunk: int, first: int) -> None:
            room = np.empty(len(passes.TALLY) + chosen.outputs)
            _TALLY.write(room, 0, request)
            passes.tally.call(job, address_of(room))
            outside, *summary = room[5:10].tolist()
            found[first] = Tally(int(outside), *summary, room[10:])  # type: ignore[call-arg]

        self._visit(task, *self._cut(2))
        tally = Tally.merged([found[first] for first in sorted(found)])
        if "typical" in self.rows:
            typical = self.rows["typical"]
            tally = tally._replace(total=typical.mean() * tally.weight, smallest=typical.min(), largest=typical.max())
        return tally._replace(outside=0) if self.model.kinds else tally  # bounds were checked as they were read

    def _export(self, theta: np.ndarray, offsets: Sequence[int], with_terms: bool = False) -> np.ndarray:
        if with_terms:
            self.plan.with_kernel()
        out, rows = np.empty((len(offsets), self.count)), np.array(offsets, dtype=np.int64)
        point = np.ascontiguousarray(theta)
        export, at, wanted, base = passes.export.call, address_of(point), address_of(rows), address_of(out)

        def task(job: int, chunk: int, first: int) -> None:
            export(job, at, with_terms, wanted, len(rows), base + 8 * (first // self.gap * self.piece), self.count)

        self._visit(task, *self._cut(self.row_cost if with_terms else 2 + self.p - self.d))
        return out

    def predictors(self, theta: np.ndarray) -> list[np.ndarray]:
        """Each parameter's predictor: a value for each row, or one (0-d) for all."""
        varies, eta = self.plan.varies, self.plan.eta
        varying = iter(
            self._export(theta, [eta + a * SPAN for a, flag in enumerate(varies) if flag]) if any(varies) else ()
        )
        return [next(varying) if flag else self._constant(a, theta) for a, flag in enumerate(varies)]

    def _constant(self, a: int, theta: np.ndarray) -> np.ndarray:
        predictor = self.model.predictors[a]
        offset = self.rows[predictor.offset] if predictor.offset else 0.0
        return np.asarray(offset + (theta[self.model.dense_ranges[a].start] if predictor.constant else 0.0))

    def terms(self, theta: np.ndarray) -> np.ndarray:
        """Each row's nll (less its constant) and derivatives in the predictors, unweighted: a row for each term."""
        return self._export(theta, [self.plan.terms + j * SPAN for j in range(self.model.code.density.outputs)], True)

    def dense_jacobian(self, theta: np.ndarray, a: int) -> np.ndarray:
        """The derivatives of predictor a in its dense coefficients: a row for each coefficient."""
        part = self.plan.parts[a]
        if part["constant"]:
            return np.ones((1, self.count))
        return self._export(theta, [part["rows"] + j * SPAN for j in range(part["dense"])])

    def slot_jacobian(self, theta: np.ndarray, a: int) -> tuple[np.ndarray, np.ndarray]:
        """For each of predictor a's slots, each row's coefficient and the derivative in it."""
        offsets = [self.plan.parts[a]["slot_rows"] + j * SPAN for j in range(2 * len(self.model.predictors[a].slots))]
        slots = self._export(theta, offsets) if offsets else np.empty((0, self.count))
        return slots[::2].view(np.int64), slots[1::2]

    def jacobian(self, theta: np.ndarray, a: int) -> Any:
        """The derivatives of predictor a in all the coefficients, as a sparse n by p matrix."""
        from scipy import sparse

        predictor, span = self.model.predictors[a], self.model.dense_ranges[a]
        slot_indices, slot_values = self.slot_jacobian(theta, a)
        values = np.concatenate([self.dense_jacobian(theta, a), slot_values])
        indices = np.concatenate([np.tile(np.array(span, dtype=np.int64)[:, None], self.n), slot_indices])
        starts = np.arange(self.n + 1) * len(values)
        matrix = sparse.csr_array((values.T.ravel(), indices.T.ravel(), starts), shape=(self.n, self.p))
        if predictor.sparse:
            given, first = self.rows[predictor.sparse], self.model.slot_ranges[a, 0].start
            matrix = matrix + sparse.csr_array((given.data, given.indices + first, given.indptr), shape=matrix.shape)
        return matrix

    def pieces(self) -> Iterator[tuple[slice, "Sweep"]]:
        """The rows in runs short enough that their Jacobian is small."""
        length = max(BLOCK, 2_000_000 // (1 + sum(each.dense + len(each.slots) for each in self.model.predictors)))
        if self.n <= length:
            yield slice(None), self
            return
        for first in range(0, self.n, length):
            run = slice(first, min(self.n, first + length))
            yield run, Sweep(self.model, self.basis, take(self.rows, run), run.stop - first)

    @cached_property
    def known(self) -> list[np.ndarray]:
        return [self.rows[f"known:{name}"] for name in self.model.code.known]


def tally_request(model: Model, kernel: Kernel) -> dict[str, Any]:
    """The fields that tell `passes.tally` what to check and to sum."""
    domain = model.code.response
    ends = [(domain.low, math.inf), (domain.high, -math.inf)]
    low, high = (end if domain.closed and math.isfinite(end) else math.nextafter(end, inward) for end, inward in ends)
    address = kernel.routine((True,) * kernel.inputs).address
    return {"kernel": address, "outputs": kernel.outputs, "discrete": domain.discrete, "low": low, "high": high}
