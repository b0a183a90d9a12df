"""Work done ahead, on threads or elsewhere, and handed back in order."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from typing import Any, Self, TypeVar

from gpuperm.backends import Backend
from gpuperm.settings import Settings

T = TypeVar("T")

WORTH_A_THREAD = 1.5e6
"""Nanoseconds of work below which a thread costs more than it saves."""


class Threads:
    """As many as `nanoseconds` of work can use. None outlives the `with` block, so a fork finds none."""

    def __init__(self, settings: Settings, backend: Backend, nanoseconds: float) -> None:
        most = settings.threads if backend.name == "numpy" else 1
        self.count = max(min(most, int(nanoseconds / WORTH_A_THREAD)), 1)
        self.memory = (settings.max_memory or backend.default_memory()) / self.count
        """Each one's share, in bytes."""
        self.cancelled = Event()
        self._pool = ThreadPoolExecutor(self.count, "gpuperm") if self.count > 1 else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.cancelled.set()
        if self._pool:
            self._pool.shutdown(cancel_futures=True)

    def map(self, work: Callable[[range], Any], steps: Iterable[range], ahead: int = 4) -> Iterator[tuple[range, Any]]:
        """Each step with its result. Each thread runs at most `ahead` steps ahead."""
        if self._pool is None:
            return ((step, work(step)) for step in steps)
        return in_order(self._pool.submit, work, steps, ahead * self.count)

    def each(self, work: Callable[[Any], T], items: Iterable[Any]) -> Iterator[T]:
        """Like the built-in `map`, for results that are too large to wait in numbers."""
        return (result for _, result in self.map(work, items, ahead=1))


def in_order(
    submit: Callable[..., Any], work: Callable[..., Any], steps: Iterable[range], window: int
) -> Generator[tuple[range, Any], None, None]:
    """Each step with its result, with at most `window` later ones in flight."""
    pending: deque[tuple[range, Any]] = deque()

    def oldest() -> tuple[range, Any]:
        result = pending[0][1].result()  # still listed, so that an interrupt here cancels it
        return pending.popleft()[0], result

    try:
        for step in steps:
            pending.append((step, submit(work, step)))
            if len(pending) > window:
                yield oldest()
        while pending:
            yield oldest()
    finally:
        for _, future in pending:
            future.cancel()
