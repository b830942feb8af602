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

from symlik.numerics.jit import Routine, compiled, fingerprint
from symlik.numerics.memory import address_of, call, doubles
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
        arrays = [np.asarray(values, dtype=np.float64) for values in inputs]
        shape = np.broadcast_shapes(*(array.shape for array in arrays))
        out = np.empty((self.outputs, *shape))
        size = out[0].size
        # Small inputs all count as varying: another variant would take longer to compile than it could save.
        varies = tuple(array.size > 1 or size <= 16 * BLOCK for array in arrays)
        columns = [a.reshape(1) if a.size == 1 else np.broadcast_to(a, shape).ravel() for a in arrays]
        sources = np.array([(address_of(column), column.size > 1) for column in columns], dtype=np.int64)
        kernel, target = self.routine(varies).address, out.reshape(self.outputs, size)

        def task(index: int) -> None:
            block = np.empty((self.inputs + self.outputs) * ROW)
            _apply(kernel, sources, target, address_of(block), index * _TASK, min(size, (index + 1) * _TASK))

        run_tasks(task, -(-size // _TASK))
        return out


def kernel(inputs: int, outputs: int) -> Callable[[Callable[[int, int], None]], Kernel]:
    """Mark a generated function as a block kernel."""
    return lambda function: Kernel(function, inputs, outputs)


@compiled
def _apply(kernel: int, sources: np.ndarray, out: np.ndarray, address: int, first: int, last: int) -> None:
    block, inputs = doubles(address), len(sources)
    for start in range(first, last, BLOCK):
        size = min(BLOCK, last - start)
        for j in range(inputs):
            column = doubles(sources[j, 0])
            if sources[j, 1]:
                for i in range(size):
                    block[j * ROW + i] = column[start + i]
            elif start == first:
                for i in range(size):
                    block[j * ROW + i] = column[0]
        call(kernel, (address, size))
        for j in range(len(out)):
            target = doubles(out.ctypes.data + 8 * (j * out.shape[1] + start))
            for i in range(size):
                target[i] = block[(inputs + j) * ROW + i]
