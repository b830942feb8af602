"""A small pool for compiled work that has released the GIL."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache


def thread_count() -> int:
    """$SYMLIK_THREADS, or else the cores that this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, int(os.environ.get("SYMLIK_THREADS") or cores or 1))


@cache
def _pool(helpers: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(helpers, thread_name_prefix="symlik")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a forked child has none of the threads


def run_tasks(task: Callable[[int], object], count: int) -> None:
    """Run task(0) ... task(count - 1). The calling thread takes its share, so Ctrl-C lands between tasks."""
    threads = thread_count() if count > 1 else 1
    waiting = iter(range(count))

    def work() -> None:
        for index in waiting:
            task(index)

    helpers = [_pool(threads - 1).submit(work) for _ in range(min(threads, count) - 1)]
    try:
        work()
    finally:
        for _ in waiting:  # after an interrupt, leave the helpers nothing more
            pass
        for helper in helpers:
            if not helper.cancel():
                helper.result()
