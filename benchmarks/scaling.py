"""Two Dask workers against one, and time and memory at ten times the benchmark's sizes."""

import subprocess
import sys
import time
import tracemalloc

import numpy as np
from scipy import sparse
from scipy.spatial.distance import pdist

import gpuperm as gp
from benchmarks.timing import duration, goal

RNG = np.random.default_rng(2)


def normal(*shape):
    return RNG.normal(size=shape)


def network(edges):
    return sparse.coo_array((np.ones(edges), RNG.integers(edges // 5, size=(2, edges))), shape=(edges // 5,) * 2)


JOBS = {
    "Two-sample mean, n": (10**5, 1000, gp.two_sample_test, lambda n: (normal(n // 2), normal(n // 2)), {}),
    "Two-sample median, n": (
        10**5,
        199,
        gp.two_sample_test,
        lambda n: (normal(n // 2), normal(n // 2)),
        {"statistic": "median"},
    ),
    "Kendall, n": (10**5, 19, gp.correlation_test, lambda n: (normal(n), normal(n)), {"statistic": "kendall"}),
    "Pearson, n": (10**5, 199, gp.correlation_test, lambda n: (normal(n), normal(n)), {}),
    "Strata of 40, n": (
        10**5,
        199,
        lambda y, g, s, **o: gp.group_test(y, g, design=gp.strata(s), **o),
        lambda n: (normal(n), np.arange(n) % 2, np.arange(n) // 40),
        {},
    ),
    "Tree of 3 levels, n": (
        10**5,
        199,
        lambda x, y, t, **o: gp.correlation_test(x, y, design=gp.blocks(t), **o),
        lambda n: (normal(n), normal(n), np.arange(n)[:, None] // [100, 10, 2]),
        {},
    ),
    "Max-T, 200 rows, outcomes": (10**5, 999, gp.paired_test, lambda m: (normal(200, m),), {"statistic": "t"}),
    "Bootstrap mean, BCa, n": (2 * 10**5, 199, gp.bootstrap, lambda n: ((normal(n),), np.mean), {}),
    "Assortativity, edges": (10**5, 199, gp.assortativity_test, lambda e: (network(e), normal(e // 5)), {}),
    "Mixed model, groups of 20, n": (
        440,
        1000,
        gp.mixed_model_test,
        lambda n: (normal(n), normal(n), np.arange(n) // 20),
        {"random_slope": True},
    ),
    "Mantel (n x n), n": (500, 99, gp.mantel_test, lambda n: (pdist(normal(n, 3)), pdist(normal(n, 3))), {}),
    "PERMANOVA (n x n), n": (
        1000,
        999,
        gp.permanova,
        lambda n: (normal(n, 3), np.arange(n) % 2),
        {"metric": "euclidean"},
    ),
}


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def measure(function, data, **options):
    taken = min(seconds(lambda: function(*data, **options)) for _ in range(2))
    tracemalloc.start()
    function(*data, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{duration(taken)}, {peak / 1e6:,.0f} MB"


def growth():
    print("\n## Growth\n\n| Workload | Resamples | Time, peak memory | At ten times the size |\n|---|--:|--:|--:|")
    for name, (size, resamples, function, make, options) in JOBS.items():
        cells = [measure(function, make(size * times), n_resamples=resamples, **options) for times in (1, 10)]
        print(f"| {name} = {size:,} | {resamples:,} | {' | '.join(cells)} |", flush=True)


def dask():
    from distributed import Client

    (x, y), times = normal(2, 200), []
    for workers in (1, 2):
        with (
            Client(n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client,
            gp.config(executor=client),
        ):
            gp.correlation_test(x, y, n_resamples=10**5)
            times.append(seconds(lambda: gp.correlation_test(x, y, n_resamples=12 * 10**6)))
    print(f"\nPearson, n = 200, 12,000,000 resamples: {times[0]:.1f} s on one single-threaded Dask worker and")
    print(f"{times[1]:.1f} s on two ({times[0] / times[1]:.2f}x, target 1.7x).")


def brain():
    """In a process of its own, so that the peak is that of the whole process: Python, Numba and all."""
    code = """if True:
        import resource, time, gpuperm as gp
        from benchmarks import maps
        mask = maps.ellipsoid(72, 86, 71)
        y = maps.brains(100, mask)
        start = time.perf_counter()
        gp.two_sample_test(y[:50], y[50:], adjust=gp.tfce(mask=mask), n_resamples=10**4, backend="numpy")
        print(y.shape[1], time.perf_counter() - start, resource.getrusage(0).ru_maxrss * 1024 - y.nbytes)"""
    voxels, taken, peak = map(float, subprocess.check_output([sys.executable, "-c", code]).split())
    print(f"\nTFCE, 50 against 50 brains of {voxels:,.0f} voxels, 10,000 resamples: {duration(taken)},")
    print(f"and {peak / 1e6:,.0f} MB beyond the input{goal(peak < 1e9, '1 GB')}.")
