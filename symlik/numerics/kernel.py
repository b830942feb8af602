"""Block kernels: how generated code is compiled and called.

A block is a run of rows of ROW doubles, of which the first `size` <= BLOCK are in use. A kernel reads its inputs
from the leading rows, leaves them as they are, and writes its outputs to the rows that follow, where it may spoil the
places beyond `size`. It is compiled for each pattern of inputs that vary along the row. The others are read from
their row's first place alone, so whatever depends only on them moves out of the loop.
"""

from collections.abc import Callable
from types import FunctionType

import numpy as np
from numpy.typing import ArrayLike

from symlik.numerics.jit import Routine, fingerprint
from symlik.numerics.lanes import copy
from symlik.numerics.memory import address_of, aligned, call, doubles, int64s
from symlik.numerics.threads import run_tasks
from symlik.numerics.tracing import traced
from symlik.numerics.widening import widened

BLOCK = 256  # a block's rows stay in the first-level cache
ROW = BLOCK + 8  # padded, or the rows would compete for the same cache sets
_TASK = 256 * BLOCK


class Kernel:
    """A generated `function(address, size)` that reads the global VARIES: a flag for each input."""

    def __init__(self, function: Callable[[int, int], None], inputs: int, outputs: int) -> None:
        self.function, self.inputs, self.outputs = function, inputs, outputs
        self._routines: dict[tuple[bool, ...], Routine] = {}

    def routine(self, varies: tuple[bool, ...]) -> Routine:
        """The kernel compiled for one pattern of varying inputs."""
        if varies not in self._routines:
            source = self.function
            variant = widened(FunctionType(source.__code__, source.__globals__ | {"VARIES": varies}))
            # The name becomes the machine code's symbol, which must be unique in the process.
            pattern = "".join("v" if flag else "c" for flag in varies)
            variant.__qualname__ = f"{source.__name__}_{pattern}_{fingerprint(source.__module__)}"
            variant.__qualname__ += fingerprint(widened.__module__) + fingerprint(traced.__module__)
            self._routines.setdefault(varies, Routine(variant))
        return self._routines[varies]

    def __call__(self, *inputs: ArrayLike) -> np.ndarray:
        """Evaluate at inputs that broadcast together. The result's first axis runs over the outputs."""
        spread, general = np.broadcast(*inputs), (True,) * self.inputs
        shape, size = spread.shape, spread.size
        if size <= BLOCK:
            block = np.zeros((self.inputs + self.outputs, ROW))
            used = block[:, :size].reshape(len(block), *shape)
            for j, values in enumerate(inputs):
                used[j] = values
            self.routine(general).call(address_of(block), size)
            return used[self.inputs :].copy()
        arrays, out = [np.asarray(values, dtype=np.float64) for values in inputs], np.empty((self.outputs, *shape))
        # Few inputs all count as varying: another variant would take longer to compile than it could save.
        varies = general if size <= 16 * BLOCK else tuple(array.size > 1 for array in arrays)
        columns = [(a if a.size in (1, size) else np.broadcast_to(a, shape)).ravel() for a in arrays]
        sources = np.array([(address_of(column), column.size > 1) for column in columns], dtype=np.int64)
        request = (self.routine(varies).address, address_of(sources), self.inputs, address_of(out), self.outputs, size)

        def task(index: int) -> None:
            room, block = aligned((self.inputs + self.outputs) * ROW)
            _apply.call(*request, block, index * _TASK, min(size, (index + 1) * _TASK))
            del room

        run_tasks(task, -(-size // _TASK))
        return out


def kernel(inputs: int, outputs: int) -> Callable[[Callable[[int, int], None]], Kernel]:
    """Mark a generated function as a block kernel."""
    return lambda function: Kernel(function, inputs, outputs)


@Routine
def _apply(
    kernel: int, sources: int, inputs: int, out: int, outputs: int, width: int, block: int, first: int, last: int
) -> None:
    for start in range(first, last, BLOCK):
        size = min(BLOCK, last - start)
        for j in range(inputs):
            column, row = int64s(sources)[2 * j], block + 8 * j * ROW
            if int64s(sources)[2 * j + 1]:
                copy(column + 8 * start, row, size)
            elif start == first:
                for i in range(size):
                    doubles(row)[i] = doubles(column)[0]
        call(kernel, (block, size))
        for j in range(outputs):
            copy(block + 8 * (inputs + j) * ROW, out + 8 * (j * width + start), size)
