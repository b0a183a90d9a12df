"""The key stream and the primitives, on NumPy and on CUDA."""

from importlib import import_module

from gpuperm.backends.arrays import ArrayModule
from gpuperm.backends.cpu import Cpu
from gpuperm.backends.cuda import Cuda
from gpuperm.backends.plain import Backend

__all__ = ["NAMES", "Backend", "open_backend"]

NAMES = ("auto", "cuda", "numpy")


def open_backend(name: str) -> Backend:
    """A back end for one run. "auto" takes a GPU if there is a usable one."""
    cupy = None if name == "numpy" else _usable_cupy()
    if cupy:
        return Cuda(cupy)
    if name == "cuda":
        raise RuntimeError(
            "backend='cuda' needs an NVIDIA GPU, its driver and CuPy 14 or later. Install the "
            "'cuda12' or 'cuda13' extra to match the driver: pip install '.[cuda13]' in gpuperm's folder."
        )
    return Cpu()


def _usable_cupy() -> ArrayModule | None:
    try:
        cupy = import_module("cupy")
        cupy.arange(1)  # needs a driver, a device and a compiler, and a context that survived any fork
    except Exception:  # each of those fails in its own way
        return None
    # Earlier versions could sort wrongly, without a word, when short of memory.
    return cupy if int(cupy.__version__.split(".")[0]) >= 14 else None
