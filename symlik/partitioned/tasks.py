"""The few shapes of Dask graph that a fit needs. They run on whichever scheduler is current."""

from collections.abc import Callable, Sequence
from typing import Any
from uuid import uuid4

import dask
import psutil
from dask.delayed import Delayed
from distributed import Client
from distributed.system import MEMORY_LIMIT

from symlik.errors import DataError

_FAN_IN = 8


def shipped(value: Any) -> Delayed:
    """A value that a graph holds once, however many tasks use it."""
    return dask.delayed(value, name=f"symlik-{uuid4().hex}", traverse=False)


def _apply(function: Callable[..., Any], place: int, *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except DataError as error:
        if " row " not in str(error):
            raise
        raise DataError(f"In partition {place}, counting its rows from 0: {error}", rows=error.rows) from None


def mapped(function: Callable[..., Any], parts: dict[int, Any], *others: dict[int, Any]) -> dict[int, Delayed]:
    """A task for each partition, by its number. `others` hold further arguments."""
    shared, task = shipped(function), dask.delayed(_apply, name="symlik")
    return {place: task(shared, place, part, *(each[place] for each in others)) for place, part in parts.items()}


def gathered(tasks: dict[int, Delayed]) -> list[Any]:
    """The tasks' results, in order."""
    return dask.delayed(list)(list(tasks.values())).compute()


def reduced(combine: Callable[[list[Any]], Any], tasks: Sequence[Any]) -> Delayed:
    """Combine results in a tree. Its shape is fixed, so sums are the same to the bit on any scheduler."""
    shared, task = shipped(combine), dask.delayed(_apply, name="symlik-combine")
    while len(tasks) > 1:
        tasks = [task(shared, 0, list(tasks[at : at + _FAN_IN])) for at in range(0, len(tasks), _FAN_IN)]
    return tasks[0]


def spare_memory() -> float:
    """How many bytes of rows may be kept between passes: an eighth of the workers' memory, or of this machine's."""
    client = getattr(dask.base.get_scheduler(), "__self__", None)
    if not isinstance(client, Client):
        return min(MEMORY_LIMIT, psutil.virtual_memory().available) / 8
    limits = [worker["memory_limit"] or 0 for worker in client.scheduler_info()["workers"].values()]
    return min(limits, default=0) * len(client.nthreads()) / 8
