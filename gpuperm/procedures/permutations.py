"""The permutations themselves."""

from functools import partial

import numpy as np

from gpuperm import settings
from gpuperm.arrangements.shuffles import Shuffles
from gpuperm.backends import Backend, on_backend, open_backend
from gpuperm.backends.arrays import Array, beside
from gpuperm.backends.stream import Stream, key_of
from gpuperm.designs import Design
from gpuperm.docstrings import documented
from gpuperm.engine.job import split
from gpuperm.engine.placement import backend_for
from gpuperm.engine.threads import Threads
from gpuperm.inputs import checks
from gpuperm.inputs.checks import Rng
from gpuperm.limits import MAX_ROWS, require_memory


@documented
def permutations(n_or_design: int | Design, n_resamples: int, *, rng: Rng = None, backend: str | None = None) -> Array:
    """The (n_resamples, n) matrix of row indices, as a NumPy array, or a CuPy one if the back end is "cuda".

    Row b depends only on the seed, the design and b, and is the permutation that tests with
    that seed use for their resample b.

    Parameters
    ----------
    n_or_design : int or Design
        The number of rows to permute freely, or their design.
    n_resamples : int
        The number of permutations.
    %(rng, backend)s

    Returns
    -------
    ndarray of int64, (n_resamples, n)

    References
    ----------
    %(Winkler 2015)s

    Examples
    --------
    >>> gp.permutations(5, 2, rng=1, backend="numpy").shape
    (2, 5)
    """
    count = checks.whole(n_resamples, "n_resamples")
    current = settings.current(backend)
    size = len(n_or_design) if isinstance(n_or_design, Design) else checks.whole(n_or_design, "n_or_design", MAX_ROWS)
    require_memory(8 * count * size, "the matrix of permutations")
    scheme = n_or_design.scheme() if isinstance(n_or_design, Design) else Shuffles.free(size)
    key = key_of(checks.seed_of(rng))
    work = count * scheme.cost.nanoseconds
    name = backend_for(current, work, on_device=False)
    # Made outside the run, so that it comes from the user's own pool.
    result = open_backend("cuda" if name == "cuda" else "numpy").xp.empty((count, size), dtype=np.int64)

    def fill(chosen: Backend, rows: range) -> None:
        batch = scheme.batch(chosen, Stream(key, rows.start, len(rows)))
        result[rows.start : rows.stop] = beside(result, scheme.layout.in_rows(chosen, batch.permutations()))

    def fill_all(chosen: Backend) -> None:
        chosen.expect(work)
        with Threads(current, chosen, work) as threads:
            batch_size = max(int(min(chosen.batch_bytes, threads.memory) / scheme.cost.bytes), 1)
            for _ in threads.map(partial(fill, chosen), split(range(count), batch_size)):
                pass

    on_backend(name, fill_all)
    return result
