"""Call a kernel on arrays, with little overhead where they are short."""

import numpy as np
from numpy.typing import ArrayLike

from symlik.numerics.kernel import BLOCK, ROW, Kernel
from symlik.numerics.memory import address_of


def evaluate(kernel: Kernel, *inputs: ArrayLike) -> np.ndarray:
    """The same as `kernel(*inputs)`. Numbers and vectors that fit one block are written straight into it."""
    spread = np.broadcast(*inputs)
    if spread.ndim > 1 or spread.size > BLOCK:
        return kernel(*inputs)
    block = np.empty((kernel.inputs + kernel.outputs, ROW))
    used = block[:, : spread.size] if spread.ndim else block[:, 0]
    for j, values in enumerate(inputs):
        used[j] = values
    kernel.routine((True,) * kernel.inputs).call(address_of(block), spread.size)
    return used[kernel.inputs :].copy()
