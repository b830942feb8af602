"""Progress for long work: shown in a terminal or a notebook once the work has taken a while, and never in a pipe."""

import sys
import time
from collections.abc import Iterable, Iterator
from functools import cache
from typing import TypeVar

T = TypeVar("T")
_PATIENCE = 1.5  # seconds


def watched() -> bool:
    """Whether a person is looking at standard error."""
    return "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())


@cache
def announce(wait: str) -> None:
    """Say, once in a process, what a pause is for."""
    if watched():
        print(f"symlik: {wait}", file=sys.stderr, flush=True)


def tracked(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Yield the items. `total` is their number, if it is known."""
    began, remaining = time.monotonic(), iter(items)
    for done, item in enumerate(remaining, 1):
        yield item
        if time.monotonic() - began > _PATIENCE and done != total and watched():
            from rich.console import Console
            from rich.progress import Progress

            with Progress(console=Console(stderr=True), transient=True) as bar:
                task = bar.add_task(description, total=total, completed=done)
                for item in remaining:
                    yield item
                    bar.advance(task)
