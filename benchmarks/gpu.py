"""The GPU workloads. `python -m benchmarks.gpu` runs the tests that use the GPU first."""

import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import partial
from importlib import import_module
from math import inf

import numpy as np
from scipy.spatial.distance import pdist

import gpuperm as gp
from benchmarks import maps, peers, timing
from benchmarks.timing import Answer, Case, MissingPeerError, Peer

RNG = np.random.default_rng(3)
BATCH_KEYS = 2**26
"""What the baselines do at once, and in all."""

TEST_SECONDS = 170
BENCHMARK_SECONDS = 270
"""No row is begun after this. With the tests' limit, and time for a last row, the whole takes under eight minutes."""


def plain(library, values, weights, strata, count):
    """Random keys, argsort, gather and reduce, as a user would write them."""
    xp = import_module(library)
    options = {"device": "cuda"} if library == "torch" else {}
    if library == "torch" and not xp.cuda.is_available():
        raise MissingPeerError
    values, weights = (xp.asarray(array - array.mean(), **options) for array in (values, weights))
    shape = (count, len(values))
    keys = xp.rand(shape, **options) if library == "torch" else xp.random.random(shape, dtype="float32")
    if strata is not None:
        keys += xp.asarray(strata.astype("float32"), **options)
    extreme = int((abs(values[keys.argsort(1)] @ weights) >= abs(values @ weights)).sum())
    return Answer(pvalue=(extreme + 1) / (count + 1))


def scipy_on_cupy(values, weights, count):
    cupy = import_module("cupy")
    values, weights = (cupy.asarray(array - array.mean()) for array in (values, weights))
    test = partial(import_module("scipy.stats").permutation_test, permutation_type="pairings", n_resamples=count)
    try:
        return Answer(pvalue=float(test((values,), lambda moved, axis: moved @ weights).pvalue))
    except TypeError:  # a SciPy that takes no CuPy arrays, or one imported without SCIPY_ARRAY_API
        raise MissingPeerError from None


def linear(name, size, resamples, goal, strata=None):
    values, split = RNG.normal(size=size), np.arange(size) % 2
    weights = RNG.normal(size=size) if name == "Pearson" else split * 1.0
    test = partial(gp.group_test, values, split, statistic="mean")
    if name == "Pearson":
        test = partial(gp.correlation_test, weights, values, statistic="pearson")
    share = BATCH_KEYS / size / resamples
    rivals = [
        Peer(f"plain {library}", [partial(plain, library, values, weights, strata)], share, 5)
        for library in ("torch", "cupy")
    ]
    rivals += [Peer("SciPy on CuPy", [partial(scipy_on_cupy, values, weights)], share / 16, 100)] * (strata is None)

    def rate(seconds):
        return f"{size * resamples / seconds / 1e9:,.1f} G keys/s, target {goal}"

    design = None if strata is None else gp.strata(strata)
    return Case(f"{name}, n = {size:,}", resamples, lambda b: test(n_resamples=b, design=design), rivals, rate)


def max_t(statistic, adjust="max"):
    cupy = import_module("cupy")
    y, signs = cupy.asarray(RNG.normal(size=(1000, 10**5))), cupy.asarray(RNG.normal(size=(10**4, 1000)))

    def share_of_gemm(seconds):
        product = timing.best(lambda _: float((signs @ y[:, :20_000].copy())[0, 0]), 1)[0] * 5
        return f"{product / seconds:.0%} of the float64 GEMM rate, target 80%"

    test = partial(gp.paired_test, y, statistic=statistic, adjust=adjust)
    return Case(
        f"Max-T of {statistic}, adjust={adjust}, 1,000 x 100,000, on the device",
        10**4,
        lambda b: test(n_resamples=b),
        remark=share_of_gemm,
    )


def distances():
    (dx, dy), groups = map(pdist, RNG.normal(size=(2, 5000, 3))), np.arange(5000) % 2
    on_gpu = {"engines": ("numba",), "place": import_module("cupy").asarray}
    yield Case(
        "PERMANOVA, n = 5,000",
        9999,
        lambda b: gp.permanova(dx, groups, metric="precomputed", statistic="classical", n_resamples=b),
        [peers.skbio_permanova(dx, groups, **on_gpu)],
    )
    yield Case(
        "Mantel, n = 5,000",
        9999,
        lambda b: gp.mantel_test(dx, dy, n_resamples=b),
        [peers.skbio_mantel(dx, dy, **on_gpu)],
    )


def bootstrap(size):
    values, resamples = RNG.normal(size=size), 10**10 // size

    def torch_means(count):
        torch = import_module("torch")
        data = torch.asarray(values, device="cuda")
        return data[torch.randint(size, (count, size), device="cuda")].mean(1).cpu().numpy()

    rivals = [Peer("plain torch", [torch_means], BATCH_KEYS / size / resamples, 3 if size < 10**6 else 2)]
    return Case(
        f"Bootstrap mean, n = {size:,}", resamples, lambda b: gp.bootstrap((values,), np.mean, n_resamples=b), rivals
    )


def beside_the_cpu():
    """Calls that have no peer on a GPU, with the default statistic where there is one."""
    y, x, z = RNG.normal(size=(3, 2000))
    frame = {"y": y, "x": x, "a": peers.named(np.arange(2000) % 4)}
    few = {name: column[:500] for name, column in frame.items()}
    counts, many = RNG.poisson([2, 20], (2, 5000, 2)), RNG.normal(size=(2, 50, 20_000))
    many[0, :, :200] += 1
    clusters = gp.clusters(np.arange(2000) // 20)
    calls = {
        "Correlation, n = 2,000": (10**6, partial(gp.correlation_test, x, y)),
        "Regression, n = 2,000": (10**6, partial(gp.regression_test, y, x, z)),
        "Wild bootstrap, 100 clusters": (10**8, partial(gp.regression_test, y, x, z, permute="signs", design=clusters)),
        "ANOVA of three terms, n = 2,000": (2 * 10**5, partial(gp.anova, "y ~ a * x", frame)),
        "PERMANOVA of two terms, n = 500": (
            10**5,
            partial(gp.permanova, many[1].T[:500], few, formula="a + x", metric="cityblock"),
        ),
        "Ratio of means, n = 10,000": (10**7, partial(gp.two_sample_test, *counts, statistic=gp.of_means(np.divide))),
        "0.9 quantile, n = 4,000": (10**6, partial(gp.two_sample_test, x, y, statistic=gp.quantile(0.9))),
        "Block bootstrap, n = 2,000": (10**6, partial(gp.bootstrap, (y,), np.mean, design=gp.series(2000, block=20))),
        "FDR with stop_after=20, 100 x 20,000": (
            10**5,
            partial(gp.two_sample_test, *many, adjust="fdr-bh", stop_after=20),
        ),
    }
    for name, (resamples, call) in calls.items():

        def run(backend, count, call=call):
            call(n_resamples=count, backend=backend, rng=1)

        share = 1 if "stop_after" in name else 0.02
        yield Case(name, resamples, partial(run, None), [Peer("NumPy back end", [partial(run, "numpy")], share, None)])


def first_call(_):
    call = "gp.two_sample_test(*gp.datasets.rats(), backend='cuda')"
    code = f"import time, gpuperm as gp; start = time.time(); {call}; print(time.time() - start)"
    with tempfile.TemporaryDirectory() as cache:
        return Answer(
            seconds=float(
                subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"CUPY_CACHE_DIR": cache})
            )
        )


def cases():
    rats, flips = gp.datasets.rats(), RNG.normal(size=30)
    yield Case(
        "Rat lifespans, n = 195, mean",
        10**10,
        lambda b: gp.two_sample_test(*rats, statistic="mean", n_resamples=b),
        remark=lambda s: "target 1 s",
    )
    yield Case(
        "Rat lifespans, n = 195, default",
        10**9,
        lambda b: gp.two_sample_test(*rats, n_resamples=b),
        remark=lambda s: "target 0.3 s",
    )
    yield from (linear("Two-sample mean", 196, 10**9, 2000), linear("Two-sample mean", 1026, 10**8, 800))
    yield from (linear("Pearson", 200, 10**8, 60), linear("Pearson", 1000, 10**7, 60))
    yield linear("Two groups in 50 strata", 2000, 10**8, 500, np.arange(2000) // 40)
    for size in (10**5, 10**6):
        yield from (
            linear("Two-sample mean", size, 2 * 10**10 // size, 800 if size == 10**5 else 30),
            linear("Pearson", size, 2 * 10**9 // size, 5),
        )
    yield Case(
        "Exact sign flips of t, n = 30",
        2**30,
        lambda b: gp.paired_test(flips, statistic="t", n_resamples=inf),
        remark=lambda s: "target 50 ms",
    )
    yield from map(max_t, ("mean", "t", "studentized", "rank"))
    yield max_t("t", "step-down")
    yield replace(maps.tfce(10**4), peers=[], remark=lambda s: "target 3 s")
    yield replace(maps.cluster_mass(10**5), peers=[])
    yield from beside_the_cpu()
    yield from distances()
    yield from map(bootstrap, (1000, 10**6))
    yield Case("First call, cold kernel cache", 9999, first_call, remark=lambda s: "target 2 s")
    for count in (10**3, 10**4, 10**5, 10**6):
        on_cpu = Peer(
            "NumPy back end", [lambda b: gp.two_sample_test(*rats, n_resamples=b, backend="numpy")], target=None
        )
        yield Case(
            "Where the GPU starts to pay: rat lifespans",
            count,
            lambda b: gp.two_sample_test(*rats, n_resamples=b),
            [on_cpu],
        )


def report(only=""):
    with gp.config(backend="cuda"):
        name = import_module("cupy").cuda.runtime.getDeviceProperties(0)["name"].decode()
        timing.table(f"GPU: {name}", cases(), only, seconds=BENCHMARK_SECONDS)


if __name__ == "__main__":
    gp.permutations(2, 1, backend="cuda")  # says what to install if there is no GPU
    pytest = ["-m", "pytest", "-q", "-n", "8", "-m", "gpu", "--continue-on-collection-errors", "tests"]
    tests = subprocess.run(["timeout", "-s", "INT", str(TEST_SECONDS), sys.executable, *pytest])
    os.environ["SCIPY_ARRAY_API"] = "1"
    benchmarks = subprocess.run([sys.executable, "-m", "benchmarks", "gpu"])
    sys.exit(tests.returncode or benchmarks.returncode)
