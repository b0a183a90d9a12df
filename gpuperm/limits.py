"""The largest jobs that gpuperm takes. Anything larger is refused before work starts."""

import math
import os
import sys
from functools import cache
from pathlib import Path

MAX_ROWS = 10**9
MAX_OUTCOMES = 10**8
MAX_LINKS = 10**9
MAX_RESAMPLES = 10**15
MAX_EXACT = 10**11
MAX_EXACT_SECONDS = 60
MAX_DEPTH = 100
MAX_COUNT = 10**12
KEPT_SCORE = 24
"""Bytes for each score that is kept, of which three copies exist at the peak."""

CGROUPS = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")


def require_at_most(found: int, limit: int, what: str) -> None:
    if found > limit:
        raise ValueError(f"{what} is {found:,}, past the limit of {limit:,}")


def require_memory(size: float, what: str) -> None:
    """Refuses up front what the system would grant, and then kill the process for using."""
    if size > (limit := memory_limit()):
        raise MemoryError(
            f"{what} would take {size / 2**30:,.1f} GiB of memory, and this process may use {limit / 2**30:,.1f} GiB"
        )


def memory_limit() -> float:
    """Bytes: the least of the machine's memory, its cgroups' limits and the process's own."""
    if sys.platform == "win32":  # which does not grant memory that it lacks
        return math.inf
    import resource

    own = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    return min(_machine_limit(), *(math.inf if limit == resource.RLIM_INFINITY else limit for limit in own))


@cache
def _machine_limit() -> int:
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        # Version 1 names its controllers. A limit on any group above this one counts too.
        root, file = (CGROUPS / "memory", "memory.limit_in_bytes") if controllers else (CGROUPS, "memory.max")
        own = Path(group.lstrip("/"))
        for path in (root / folder / file for folder in (own, *own.parents)):
            if os.access(path, os.R_OK) and (text := path.read_text().strip()).isdigit():
                limits.append(int(text))
    return min(limits)
