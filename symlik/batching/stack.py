"""Run the compiled loop over a stack of data sets, and keep the fits that need no diagnosis."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from symlik.batching import loop
from symlik.batching.doubts import Doubts
from symlik.batching.fits import ALIASED, BOUNDARY, Results
from symlik.batching.loop import ATTEMPT, LOOP, OUTCOME
from symlik.model import passes
from symlik.model.conditioning import NotFinite, condition
from symlik.model.structure import Basis, Model, Rows
from symlik.model.sweep import Sweep, Workspace, tally_request
from symlik.numerics import arrow
from symlik.numerics.memory import Packer, address_of
from symlik.numerics.threads import run_tasks, thread_count
from symlik.progress import tracked
from symlik.solve import candidates, newton, scatter
from symlik.solve.estimate import natural, wrap_angles
from symlik.solve.maximise import attempts_from, start_sample, successes_wanted
from symlik.solve.search import Search, Settings
from symlik.solve.starts import Starter, read_start
from symlik.solve.step import SEARCH

# In the rough nanoseconds of a pass that `Sweep.row_cost` counts.
_ALONE = 1_000_000  # a fit this large does better by itself, with thinned samples and all the threads
_TASK = 1_000_000  # little enough that Ctrl-C lands soon
_CLOSENESS = 1e-7  # about the relative error of a standard error; an estimate's is its square
_LOOP, _TALLY = Packer(LOOP), Packer(passes.TALLY)


class Stack(NamedTuple):
    """The rows of many fits: either one run of them after another, or arrays with a row of values for each fit."""

    model: Model
    rows: Rows
    n: int
    members: np.ndarray  # which of all the fits these are
    edges: np.ndarray | None = None  # each run's first row, and then n


def fit_stack(stack: Stack, start: Mapping[str, float], results: Results, local: bool = False) -> None:
    """Fill in the results of the fits that plainly succeed. If `local`, the maximum nearest to the start will do."""
    if stack.model.p == 0 or (scatter.always_has_rivals(stack.model) and not local):
        return
    try:
        shared = _Shared(stack, start)
    except NotFinite:
        return
    idle: list[_Worker] = []
    cuts, wave = shared.cuts(), 8 * thread_count()
    for base in tracked(range(0, len(cuts) - 1, wave), "Fitting", math.ceil((len(cuts) - 1) / wave)):

        def task(index: int, base: int = base) -> None:
            try:
                worker = idle.pop()
            except IndexError:
                worker = _Worker(shared)
            first, last = cuts[base + index : base + index + 2]
            shared.keep(worker.run(first, last), stack.members[first:last], results)
            idle.append(worker)

        run_tasks(task, min(wave, len(cuts) - 1 - base))


class _Shared:
    """What all the fits have in common: one basis, one plan, and the ways to search."""

    def __init__(self, stack: Stack, start: Mapping[str, float]) -> None:
        self.stack, model = stack, stack.model
        # Weights that differ from fit to fit have no say in which columns are aliased.
        rows = {key: values for key, values in stack.rows.items() if key != "weight" or values.ndim < 2}
        self.basis = Basis.plain(model.p)
        condition(Sweep(model, self.basis, rows, stack.n))
        self.sweep = Sweep(model, self.basis, stack.rows, stack.n)
        self.sweep.plan.with_kernel()
        self.start = read_start(self.sweep, start)
        settings = Settings.of(model, self.basis.units, self.basis.aliased.astype(np.int64))
        settings = settings._replace(closeness=_CLOSENESS)
        self.attempts = list(attempts_from(model, np.arange(candidates.MOST), settings))
        self.doubts = Doubts(self.sweep)
        self.edges = np.arange(len(stack.members) + 1) * stack.n if stack.edges is None else stack.edges

    def cuts(self) -> list[int]:
        """Where to cut the fits into tasks."""
        model, count = self.stack.model, len(self.stack.members)
        work = self.edges * self.sweep.row_cost + np.arange(count + 1) * (100 + model.p * (model.p - model.d) ** 2)
        work *= successes_wanted(model) / 2
        tasks = max(math.ceil(work[-1] / _TASK), min(8, math.ceil(work[-1] / 100_000)), 1)
        return np.unique([*np.searchsorted(work, np.arange(tasks) * work[-1] / tasks), count]).tolist()

    def keep(self, found: dict[str, np.ndarray], members: np.ndarray, results: Results) -> None:
        model, basis = self.stack.model, self.basis
        outcomes, theta, limits = found["outcomes"], found["theta"], np.sign(found["drift"])
        wrap_angles(model, theta)
        values, slopes = natural(model, basis.to_user(model, theta), limits)
        roots = basis.to_user(model, found["roots"])
        variances = np.einsum("fij,fij->fj", roots, roots)
        variances[:, : model.d] += found["leading"]
        sound = self.doubts.cleared(found, variances)
        se = np.sqrt(variances) * abs(slopes)
        se[limits != 0] = se[:, basis.aliased] = values[:, basis.aliased] = np.nan
        status = np.where(outcomes["status"] == newton.LIMIT, BOUNDARY, ALIASED * basis.aliased.any())
        columns = (values[:, model.order], se[:, model.order], outcomes["loglik"], outcomes["nobs"], status)
        results.enter(members, sound, *columns)


class _Worker:
    """One thread's memory for the loop."""

    def __init__(self, shared: _Shared) -> None:
        stack, sweep = shared.stack, shared.sweep
        self._shared, model, doubts = shared, stack.model, shared.doubts
        self._space, self._starter = Workspace(sweep.plan), Starter(sweep, *shared.start)
        self._found = np.zeros(len(passes.TALLY) + 1)
        _TALLY.write(self._found, 0, tally_request(model, model.code.constant))
        searches = [Search(model.p, model.d, 1, attempt.settings) for attempt in shared.attempts]
        blanks = [(search._room[: len(SEARCH)].copy(), search.held.copy()) for search in searches]
        attempts = np.array(
            [
                (search.address, *map(address_of, blank), attempt.start)
                for search, blank, attempt in zip(searches, blanks, shared.attempts, strict=True)
            ],
            dtype=ATTEMPT,
        )
        typical = sweep.plan.column("typical") if "typical" in stack.rows else 0
        room, wanted = np.zeros((2, model.p)), successes_wanted(model)
        self._alive, self._record = (searches, blanks, attempts, room), np.empty(len(LOOP))
        self._fields: dict[str, Any] = {
            "job": self._space.aim(0, stack.n), "edges": 0 if stack.edges is None else address_of(stack.edges),
            "most_rows": int(_ALONE / sweep.row_cost), "sample_rows": start_sample(model),
            "incomplete": bool(model.kinds), "typical": typical, "found": address_of(self._found),
            "starter": self._starter.address, "attempts": address_of(attempts), "attempt_count": len(attempts),
            "wanted": wanted, "sparse_rows": doubts.sparse_rows,
            "learning": wanted <= 2 and not any(shared.start[0]) and not shared.start[1],
            "guess": address_of(room[0]), "offsets": address_of(room[1]), "export": passes.export.address,
            "exported": address_of(doubts.wanted), "export_count": len(doubts.wanted), "curved": doubts.curved,
            "tally": passes.tally.address, "choose": candidates.choose.address, "minimise": newton.minimise.address,
            "advance": newton.advance.address, "sweep": passes.sweep.address,
            "inverse_root": arrow.inverse_root.address,
        }  # fmt: skip

    def run(self, first: int, last: int) -> dict[str, np.ndarray]:
        shared, edges = self._shared, self._shared.edges[first : last + 1]
        count, p, d, width = last - first, shared.sweep.p, shared.sweep.d, int(edges[-1] - edges[0])
        shapes = {"theta": (p,), "drift": (p,), "roots": (p - d, p), "leading": (d,)}
        found = {name: np.zeros((count, *shape)) for name, shape in shapes.items()}
        found["outcomes"] = np.zeros(count, OUTCOME)
        found["terms"] = np.zeros((len(shared.doubts.wanted), width))
        addresses = {name: address_of(array) for name, array in found.items()}
        _LOOP.write(self._record, 0, self._fields | addresses | {"width": width})
        loop.run.call(address_of(self._record), first, last)
        return found | {"edges": edges}
