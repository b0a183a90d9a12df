"""The permutations themselves."""

import numpy as np

from gpuperm import settings
from gpuperm.arrangements.shuffles import Shuffles
from gpuperm.backends import open_backend
from gpuperm.backends.arrays import Array
from gpuperm.backends.stream import Stream, key_of
from gpuperm.designs import Design
from gpuperm.designs.layout import Layout
from gpuperm.engine.job import split
from gpuperm.engine.runner import backend_for
from gpuperm.engine.threads import Threads
from gpuperm.inputs import options
from gpuperm.limits import MAX_ROWS, require_memory


def permutations(
    n_or_design: int | Design, n_resamples: int, *, rng: options.Rng = None, backend: str | None = None
) -> Array:
    """The (n_resamples, n) matrix of row indices, as an array of the back end that ran.

    Row b depends only on the seed, the design and b, and is the permutation that tests with
    that seed use for their resample b.

    Examples
    --------
    >>> gp.permutations(5, 2, rng=1, backend="numpy").shape
    (2, 5)
    """
    count, current = options.whole(n_resamples, "n_resamples"), settings.current(backend)
    size = len(n_or_design) if isinstance(n_or_design, Design) else options.whole(n_or_design, "n_or_design", MAX_ROWS)
    require_memory(8 * count * size, "the matrix of permutations")
    layout = n_or_design.layout if isinstance(n_or_design, Design) else Layout.free(size)
    scheme, key = Shuffles(layout), key_of(options.seed_of(rng))
    chosen = open_backend(backend_for(current, count * scheme.cost.nanoseconds, on_device=False))
    result = chosen.xp.empty((count, size), dtype=np.int64)

    def fill(rows: range) -> None:
        batch = scheme.batch(chosen, Stream(key, rows.start, len(rows)))
        result[rows.start : rows.stop] = layout.in_rows(chosen, batch.permutations())

    with chosen.running(), Threads(current, chosen, count * scheme.cost.nanoseconds) as threads:
        memory = min(chosen.batch_bytes, threads.memory)
        for _ in threads.map(fill, split(range(count), max(int(memory / scheme.cost.bytes), 1))):
            pass
    return result
