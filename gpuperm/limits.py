"""The largest jobs that gpuperm takes. Anything larger is refused before work starts."""

import os

MAX_ROWS = 10**9
MAX_OUTCOMES = 10**8
MAX_RESAMPLES = 10**15
MAX_EXACT = 10**11
MAX_DEPTH = 100
MAX_COUNT = 10**12

# Windows has no sysconf, but nor does it grant memory that it lacks.
_MEMORY = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else float("inf")


def require_at_most(found: int, limit: int, what: str) -> None:
    if found > limit:
        raise ValueError(f"{what} is {found:,}, past the limit of {limit:,}")


def require_memory(size: float, what: str) -> None:
    """Refuses up front what the system would grant, and then kill the process for using."""
    if size > _MEMORY:
        raise MemoryError(f"{what} would take {size / 2**30:,.1f} GiB of memory, of {_MEMORY / 2**30:,.1f} GiB")
