"""Run settings: where and how a run happens. None of them changes an answer."""

import os
import threading
import weakref
from contextlib import suppress
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, TypedDict, Unpack

from gpuperm import backends


@dataclass(frozen=True)
class Settings:
    backend: str | None = None
    workers: int | None = None
    max_memory: float | None = None
    progress: bool | None = None
    executor: Any = None

    def __post_init__(self) -> None:
        if self.backend not in (None, *backends.NAMES):
            raise ValueError(f"backend must be one of {backends.NAMES}, not {self.backend!r}")
        for name, kind in (("workers", Integral), ("max_memory", Real)):
            value = getattr(self, name)
            if value is not None and (isinstance(value, bool) or not isinstance(value, kind)):
                raise TypeError(f"{name} must be a whole number, not {value!r}")
            if value is not None and not 1 <= float(value) < float("inf"):
                raise ValueError(f"{name} must be finite and at least 1, not {value}")
        if self.progress not in (None, True, False):
            raise ValueError(f"progress must be True, False or None, not {self.progress!r}")
        if self.executor is not None and not hasattr(self.executor, "submit"):
            raise TypeError("executor must be a dask.distributed.Client or a concurrent.futures.Executor")

    @property
    def threads(self) -> int:
        usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return self.workers or usable or 1


class Changes(TypedDict, total=False):
    backend: str | None
    workers: int | None
    max_memory: float | None
    progress: bool | None
    executor: Any


class config:  # noqa: N801 - used like a function
    """Set defaults: for the process when called, or for one thread's block as a context manager.

    Parameters
    ----------
    backend : {"auto", "cuda", "numpy"}
        "auto" takes a usable GPU, unless the job is too small to gain from it.
    workers : int
        CPU threads. By default, all that the process may use.
    max_memory : int
        Bytes of working memory for resamples.
    progress : bool
        By default a bar appears after two seconds, in terminals and notebooks.
    executor : dask.distributed.Client or concurrent.futures.Executor
        Runs ranges of resamples elsewhere.

    None restores a default. No setting changes the resamples or the counts.

    Examples
    --------
    >>> with gp.config(workers=1):
    ...     gp.paired_test([3, 5, -1, 4, 6, 2, -2]).pvalue
    0.109375
    """

    def __init__(self, **changes: Unpack[Changes]) -> None:
        if unknown := changes.keys() - Changes.__annotations__.keys():
            raise TypeError(f"config has no setting {min(unknown)!r}")
        Settings(**changes)
        self._entered = False
        self._layer = _Layer(changes, threading.get_ident(), weakref.ref(self))
        for layer in tuple(_layers):
            if layer.shared and layer.superseded():
                layer.remove()
        _layers.append(self._layer)

    def __enter__(self) -> None:
        self._layer.remove()
        self._layer.thread, self._layer.shown = threading.get_ident(), False
        _layers.append(self._layer)
        self._entered = True

    def __exit__(self, *exception: object) -> None:
        self._layer.remove()

    def __repr__(self) -> str:
        self._layer.shown = not self._entered
        return f"config({', '.join(f'{name}={value!r}' for name, value in self._layer.changes.items())})"


@dataclass(eq=False)
class _Layer:
    """One call of `config`. Other threads see it once no `with` can follow.

    That is when its result is dropped, or is shown at a prompt, which then keeps it.
    """

    changes: Changes
    thread: int
    call: "weakref.ref[config]"
    shown: bool = False

    @property
    def shared(self) -> bool:
        return (self.shown or self.call() is None) and self in _layers  # in this order: a block leaves, then is dropped

    def superseded(self) -> bool:
        last = {name: layer for layer in tuple(_layers) if layer.shared for name in layer.changes}
        return self not in last.values()

    def remove(self) -> None:
        with suppress(ValueError):
            _layers.remove(self)


_layers: list[_Layer] = []


def current(backend: str | None = None) -> Settings:
    """The settings in force in this thread, with a call's own `backend` on top."""
    changes: Changes = {}
    for layer in tuple(_layers):
        if layer.thread == threading.get_ident() or layer.shared:
            changes.update(layer.changes)
    if backend is None:
        backend = changes.get("backend") or os.environ.get("GPUPERM_BACKEND") or "auto"
        if backend not in backends.NAMES:
            raise ValueError(f"GPUPERM_BACKEND must be one of {backends.NAMES}, not {backend!r}")
    changes["backend"] = backend
    return Settings(**changes)
