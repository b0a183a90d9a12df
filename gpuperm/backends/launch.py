"""Compiles the kernels and launches them."""

from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from gpuperm.backends import formulas
from gpuperm.backends.arrays import Array, ArrayModule, ceil_div
from gpuperm.backends.plain import Backend
from gpuperm.backends.stream import Stream
from gpuperm.backends.unfinished import Signature

OPTIONS = ("--std=c++17",)
THREADS = 256
GRID_Y = 65535
RESIDENT_THREADS = 2048
"""The most that a multiprocessor holds at once."""
SHARED_BYTES = 48 * 1024 - 512
"""The dynamic shared memory that every GPU gives a block, beside the kernels' static arrays."""


def source(file: str, signature: Signature | None = None) -> str:
    # Joined, not included: CuPy's disk cache would not notice a change to an included header.
    folder = files("gpuperm.backends") / "kernels"
    formula = formulas.in_c(*signature) if signature else ""
    return (folder / "common.cuh").read_text() + formula + (folder / file).read_text()


@cache
def _kernel(xp: ArrayModule, file: str, name: str, options: tuple[str, ...], signature: Signature | None) -> Any:
    return xp.RawKernel(source(file, signature), name, options=options)


def launch(
    gpu: Backend,
    kernel: str,
    grid: tuple[int, ...],
    *arguments: object,
    threads: int = THREADS,
    shared: int = 0,
    signature: Signature | None = None,
    **defines: Any,
) -> None:
    """CuPy checks no argument, so types are settled here: a Python int becomes a C int, and a float a double."""
    typed: list[object] = []
    for argument in arguments:
        if isinstance(argument, Stream):
            typed += [np.uint64(argument.key), np.int64(argument.first)]
        elif isinstance(argument, int):
            typed.append(np.int32(argument))
        elif isinstance(argument, float):
            typed.append(np.float64(argument))
        elif isinstance(argument, np.int64):
            typed.append(argument)
        else:
            typed.append(gpu.xp.ascontiguousarray(argument))
    file, name = kernel.split(":")
    options = (*OPTIONS, *(f"-D{macro}={value:d}" for macro, value in defines.items()))
    _kernel(gpu.xp, file, name, options, signature)(grid, (threads,), tuple(typed), shared_mem=shared)


def full_grid(gpu: Backend, threads: int = THREADS) -> int:
    """Enough blocks to fill the device twice over."""
    return int(gpu.once(_multiprocessors, gpu.xp)) * 2 * RESIDENT_THREADS // threads


def _multiprocessors(xp: ArrayModule) -> int:
    return int(xp.cuda.Device().attributes["MultiProcessorCount"])


def grid_for(gpu: Backend, blocks: int, shares: int, threads: int = THREADS) -> tuple[int, int]:
    """Blocks along x for the resamples. Where those are too few, each row is shared out along y."""
    full = full_grid(gpu, threads)
    return min(blocks, full), min(shares, ceil_div(full, blocks), GRID_Y)


def threads_for(items: int) -> int:
    return min(32 * ceil_div(items, 32), THREADS)


def added_up(partial: Array) -> Array:
    return partial[0] if len(partial) == 1 else partial.sum(axis=0)
