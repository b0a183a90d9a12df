"""Arrays that may live on the host (NumPy) or on a GPU (CuPy)."""

import sys
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any
"""A NumPy or CuPy array. The two share no base class."""

ArrayModule: TypeAlias = Any
"""`numpy` or `cupy`."""


def on_device(array: object) -> bool:
    # A CuPy array cannot exist before CuPy is imported, so this never has to import it.
    return isinstance(array, getattr(sys.modules.get("cupy"), "ndarray", ()))


def module_of(*arrays: object) -> ArrayModule:
    """CuPy if any of them is on the GPU."""
    return sys.modules["cupy"] if any(map(on_device, arrays)) else np


def to_host(array: Array) -> np.ndarray:
    return np.asarray(array.get() if on_device(array) else array)


def ceil_div(total: int, part: int) -> int:
    return -(-total // part)
