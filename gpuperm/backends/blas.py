"""One BLAS thread while gpuperm works.

Batches already use every core, and an idle BLAS thread spins on one of them for a while.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


class _SerialBlas:
    """The limit is process-wide, so only the last of several overlapping runs may lift it."""

    def __init__(self) -> None:
        self._before: list[tuple[Any, int]] = []
        self.reset()

    def reset(self) -> None:
        self._lock, self._runs = threading.Lock(), 0

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            if not self._runs:
                self._before = [(library, library.get_num_threads()) for library in _blas_libraries()]
                for library, _ in self._before:
                    library.set_num_threads(1)
            self._runs += 1
        try:
            yield
        finally:
            with self._lock:
                self._runs -= 1
                for library, threads in () if self._runs else self._before:
                    library.set_num_threads(threads)


@cache
def _blas_libraries() -> list[Any]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


_limit = _SerialBlas()
serial_blas = _limit.held
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_limit.reset)
