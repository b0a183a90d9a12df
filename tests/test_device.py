"""The edges of the CUDA back end: finding a GPU, running short on it, sharing it, and what runs where."""

import multiprocessing
import pickle
import sys
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from math import inf

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import pdist, squareform

import gpuperm as gp
from gpuperm import __main__ as demo
from gpuperm import settings
from gpuperm.backends import launch, metrics, open_backend
from gpuperm.backends.arrays import to_host
from gpuperm.backends.cuda import Cuda
from gpuperm.backends.segments import Segments
from gpuperm.backends.stream import Stream
from gpuperm.engine import placement, residents, shards
from gpuperm.engine.job import Job
from gpuperm.pipeline import counting
from tests.conftest import HAS_GPU, emulated_cupy, take_any_gpu
from tests.emulation import strict_cupy

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(2, 60))
WIDE = RNG.normal(size=(60, 40)).round(1)
RUN = {"n_resamples": 49, "rng": 1}


def on_a_gpu(test):
    """For what only real CuPy can show."""
    return pytest.mark.gpu(pytest.mark.skipif(not HAS_GPU, reason="needs a GPU")(test))


@pytest.fixture
def stand_in(emulate):
    return emulate(emulated_cupy(None))


class CudaError(RuntimeError):
    def __init__(self, status):
        self.status = status


def raising(error):
    def fail(*arguments, **options):
        raise error

    return fail


def difference(x, y, axis):
    return x.mean(axis) - y.mean(axis)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"__version__": "14.0.1"}, "older than 14.1"),
        ({"arange": raising(MemoryError())}, "memory is full"),
        ({"arange": raising(CudaError(2))}, "memory is full"),
        ({"arange": raising(CudaError(3))}, "fork"),
        ({"arange": raising(CudaError(35))}, "driver"),
        ({"arange": raising(CudaError(100))}, "no GPU is visible"),
        ({"arange": raising(OSError("libnvrtc.so"))}, "libnvrtc.so"),
    ],
)
def test_the_reason_that_there_is_no_gpu(emulate, changes, cause, capsys, monkeypatch):
    vars(emulate(strict_cupy.module())).update(changes)
    with pytest.raises(RuntimeError, match=cause) as caught:
        gp.paired_test(X, backend="cuda")
    assert ("pip install" in str(caught.value)) == ("__version__" in changes)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    monkeypatch.setenv("GPUPERM_BACKEND", "auto")
    monkeypatch.setattr(gp, "correlation_test", lambda *data, **options: "")
    demo.main()
    assert cause in capsys.readouterr().out


@pytest.mark.parametrize(
    "call",
    [
        partial(gp.paired_test, WIDE),
        partial(gp.mantel_test, pdist(WIDE), pdist(WIDE**2)),
        partial(gp.bootstrap, (WIDE,), np.mean),
    ],
)
@pytest.mark.parametrize("lack", ["memory", "cuBLAS"])
@pytest.mark.parametrize("elsewhere", [False, True])
@pytest.mark.filterwarnings("ignore:gpuperm goes on with NumPy")
def test_auto_finishes_on_numpy(stand_in, call, lack, elsewhere, monkeypatch):
    expected = call(backend="numpy", **RUN)
    call(backend="cuda", **RUN)  # the first-use checks
    take_any_gpu(monkeypatch)
    monkeypatch.setattr(placement, "LARGE", 0)
    if lack == "memory":
        monkeypatch.setattr(strict_cupy.ndarray, "largest", 8000)
    else:
        for product in ("dot", "__matmul__"):
            monkeypatch.setattr(strict_cupy.ndarray, product, raising(ImportError("libcublas")), raising=False)
        monkeypatch.setattr(Cuda, "pair_sums", raising(ImportError("libcublas")))
    with ThreadPoolExecutor(1) as pool, gp.config(executor=pool if elsewhere else None):
        result = call(backend="auto", **RUN)
        with pytest.raises((MemoryError, ImportError)):
            call(backend="cuda", **RUN)
    assert result.backend == "numpy"
    for field in ("pvalue", "confidence_interval"):
        assert_array_equal(getattr(result, field, None), getattr(expected, field, None))


def test_auto_counts_the_start_of_cuda(monkeypatch):
    monkeypatch.setattr(placement, "_start_up", placement._StartUp())
    one_thread = settings.Settings("auto", workers=1)
    choices = [placement.backend_for(one_thread, seconds * 1e9, False) for seconds in (0.1, 1, 0.1, 1, 0.3, 0.1)]
    assert choices == ["numpy", "numpy", "numpy", "auto", "auto", "numpy"]


def test_permutations_are_numpy_unless_cuda_is_asked_for(cupy, monkeypatch):
    take_any_gpu(monkeypatch)
    found = {name: gp.permutations(9, 4, rng=1, backend=name) for name in ("auto", "cuda", "numpy")}
    assert [type(rows) for rows in found.values()] == [np.ndarray, cupy.ndarray, np.ndarray]
    assert_array_equal(found["auto"], found["numpy"])


class Pickling(ThreadPoolExecutor):
    """Each task gets a copy of its arguments, as in a process pool."""

    def submit(self, work, *arguments):
        self.last = arguments
        return super().submit(work, *pickle.loads(pickle.dumps(arguments)))


def test_a_worker_uploads_once_and_does_not_count_that_as_work(stand_in, monkeypatch):
    adopt, uploads, rates = Cuda.adopt, [], []

    def slow_upload(self, array):
        if array.shape == (60, 2):
            uploads.append(time.sleep(0.3))
        return adopt(self, array)

    monkeypatch.setattr(Cuda, "adopt", slow_upload)
    monkeypatch.setattr(shards.Dispatcher, "record", lambda self, tally, rate: rates.append(rate))
    monkeypatch.setattr(shards, "SHARD_SECONDS", 1e-5)
    with Pickling(1) as pool, gp.config(executor=pool):
        gp.paired_test(X, n_resamples=3000, backend="cuda")
    assert len(uploads) == 1 < len(rates)
    assert [rate is None for rate in rates] == [True] + [False] * (len(rates) - 1)
    assert not residents._residents


def test_an_idle_worker_lets_go(monkeypatch):
    monkeypatch.setattr(residents, "IDLE_SECONDS", 0.01)
    with residents.visit(residents.Order(None, None, "numpy", None)) as resident:
        time.sleep(0.05)
        assert resident in residents._residents.values()
    for _ in range(500):
        time.sleep(0.01 * bool(residents._residents))
    assert not residents._residents


@pytest.mark.parametrize(("name", "tiles"), [("auto", 1), ("numpy", 3)])
def test_tiles_suit_the_workers_back_end(stand_in, name, tiles, monkeypatch):
    take_any_gpu(monkeypatch)
    with Pickling(1) as pool, gp.config(executor=pool):
        gp.paired_test(RNG.normal(size=(20, 1500)), n_resamples=3, backend=name)
    assert len(pool.last[0].job.tiles) == tiles


def test_workers_get_no_device_arrays(stand_in, monkeypatch):
    monkeypatch.setattr(strict_cupy.ndarray, "__reduce__", raising(CudaError(3)), raising=False)
    x, y = stand_in.asarray(X), stand_in.asarray(Y)
    calls = [partial(test, statistic=difference) for test in (gp.two_sample_test, gp.paired_test, gp.correlation_test)]
    calls.append(lambda x, y, **options: gp.bootstrap((x, y), difference, **options))
    for call in calls:
        expected = call(X, Y, backend="numpy", **RUN)
        with Pickling(1) as pool, gp.config(executor=pool):
            result = call(x, y, backend="auto", **RUN)
        assert str(result).replace("cuda", "numpy") == str(expected)


@on_a_gpu
@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.filterwarnings("ignore:.*fork")
def test_device_input_with_a_callable_on_a_process_pool(method):
    x, y = map(sys.modules["cupy"].asarray, (X, Y))
    expected = gp.two_sample_test(X, Y, statistic=difference, backend="numpy", **RUN)
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool, gp.config(executor=pool):
        assert gp.two_sample_test(x, y, statistic=difference, backend="auto", **RUN).pvalue == expected.pvalue
        if method == "fork":
            with pytest.raises(RuntimeError, match="fork"):
                gp.two_sample_test(X, Y, backend="cuda")


def test_the_users_pool_is_counted_but_left_alone(emulate):
    cupy = emulate(strict_cupy.module())
    users = cupy.get_default_memory_pool()
    users.free_bytes = lambda: 2**29
    assert open_backend("cuda").default_memory() == (2**30 + 2**29) // 2
    before = len(strict_cupy.transfers)
    gp.paired_test(WIDE, backend="cuda", **RUN)
    assert (users.releases, cupy.pools[-1].releases) == (0, 1)
    assert "put through a pinned buffer" not in strict_cupy.transfers[before:]


@on_a_gpu
def test_real_pools_are_as_they_were():
    cupy = sys.modules["cupy"]
    pool, pinned = cupy.get_default_memory_pool(), cupy.get_default_pinned_memory_pool()
    gp.paired_test(WIDE, backend="cuda", **RUN)
    cupy.empty(2**20)
    pinned.free_all_blocks()
    before = pool.total_bytes(), pool.free_bytes(), pinned.n_free_blocks()
    gp.paired_test(RNG.normal(size=(60, 3000)), backend="cuda", **RUN)
    assert (pool.total_bytes(), pool.free_bytes(), pinned.n_free_blocks()) == before


@pytest.mark.parametrize(
    "call",
    [
        partial(gp.two_sample_test, X[:9], Y[:9]),
        partial(gp.group_test, X[:12], np.arange(12) % 3),
        partial(gp.correlation_test, X[:8], Y[:8]),
    ],
)
def test_an_exact_test_keeps_to_its_budget(stand_in, call, monkeypatch):
    call(n_resamples=99, backend="cuda")
    monkeypatch.setattr(counting, "PLOTTED", 1)
    with gp.config(max_memory=2**20):
        tracemalloc.start()
        call(n_resamples=inf, keep_null=False, backend="cuda")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 1.3 * 2**20


@pytest.mark.parametrize("statistic", ["mean", "rank", "median"])
def test_float32_subnormals(cupy, statistic, monkeypatch):
    monkeypatch.setattr(placement, "LARGE", 0)
    x, y = np.array([[900, 700, 800, 600], [100, -200, 300, 400]])
    tiny = [cupy.asarray(np.float32(values * 1e-42)) for values in (x, y)]
    assert gp.two_sample_test(*tiny, statistic=statistic).pvalue == gp.two_sample_test(x, y, statistic=statistic).pvalue
    assert gp.bootstrap(tiny[:1], np.mean, **RUN).statistic == pytest.approx(750e-42, rel=1e-3, abs=0)


def test_other_libraries_device_arrays(cupy):
    array = cupy.asarray(X)

    class Interface:
        __cuda_array_interface__ = getattr(array, "__cuda_array_interface__", None)

    Interface.array = array

    class Managed:
        def __dlpack_device__(self):
            return 13, 0

        def __dlpack__(self, **options):
            return array.__dlpack__(**options)

    Managed.array = array
    for foreign in (Interface(), Managed()):
        result = gp.paired_test(foreign, backend="auto", **RUN)
        assert (result.backend, result.pvalue) == ("cuda", gp.paired_test(X, backend="numpy", **RUN).pvalue)


@on_a_gpu
def test_input_on_a_device_that_is_not_current():
    cupy = sys.modules["cupy"]
    if cupy.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("needs two GPUs")
    with cupy.cuda.Device(1):
        elsewhere = cupy.asarray(X)
    assert gp.paired_test(elsewhere, **RUN).pvalue == gp.paired_test(X, **RUN).pvalue


@pytest.mark.parametrize(
    ("file", "right", "wrong"),
    [
        ("select.cu", "block_sum(n_low)", "block_sum(threadIdx.x < 32 ? n_low : 0)"),
        ("sort.cu", "if (pass == 2)", "if (pass == 2 && !blockIdx.x)"),
    ],
    ids=["beyond the first warp", "beyond the first block"],
)
def test_first_use_checks_find_faults_in_long_rows(emulate, file, right, wrong):
    assert right in launch.source(file)
    emulate(strict_cupy.module(edit=lambda source: source.replace(right, wrong)))
    gpu, arguments = open_backend("cuda"), (Stream(1, 0, 2), Segments.of(20_000))
    with pytest.warns(RuntimeWarning, match="wrong answer"):
        gpu.select(*arguments, np.array([900])) if file == "select.cu" else gpu.argsort(*arguments)


@pytest.mark.parametrize("metric", [*metrics.SUMMED, "cosine"])
def test_distances_on_the_device(cupy, metric):
    gpu, points = open_backend("cuda"), np.r_[RNG.poisson(1, (9, 6)) * 1.0, np.ones((1, 6))]
    assert_allclose(
        to_host(gpu.distances(gpu.adopt(points), metric)),
        squareform(pdist(points > 0 if metric == "jaccard" else points, metric)),
    )


@pytest.mark.parametrize(
    ("call", "prepared_by"),
    [
        (partial(gp.paired_test, WIDE, statistic="rank"), "argsort"),
        (partial(gp.group_test, WIDE, X > 0, statistic="median"), "argsort"),
        (partial(gp.correlation_test, X, WIDE, statistic="kendall"), "argsort"),
        (partial(gp.permanova, WIDE, X > 0, metric="euclidean"), "sqrt"),
        (partial(gp.independence_test, WIDE, X.round(), statistic="hsic"), "expm1"),
        (partial(gp.mantel_test, pdist(WIDE), pdist(WIDE**2), statistic="spearman"), "argsort"),
        (partial(gp.bootstrap, (WIDE + X[:, None],), np.median), "argsort"),
        (partial(gp.bootstrap, (WIDE,), np.std), "vstack"),
    ],
)
def test_large_input_is_prepared_on_the_device_and_small_input_is_not(stand_in, call, prepared_by, monkeypatch):
    expected = str(call(backend="numpy", **RUN))
    for large, on_device in ((10**6, False), (1000, True)):
        monkeypatch.setattr(placement, "LARGE", large)
        strict_cupy.calls.clear()
        assert str(call(backend="cuda", **RUN)).replace("cuda", "numpy") == expected
        assert (prepared_by in strict_cupy.calls) == on_device
        assert not {"any", "all", "argmax", "einsum", "median"} & set(strict_cupy.calls)  # slow to compile, or to run


@pytest.mark.parametrize("test", [gp.two_sample_test, gp.paired_test, gp.correlation_test])
def test_the_simplest_tests_need_no_cublas(stand_in, test, monkeypatch):
    for product in ("dot", "__matmul__"):
        monkeypatch.setattr(strict_cupy.ndarray, product, raising(ImportError("libcublas")), raising=False)
    assert test(stand_in.asarray(X), Y, backend="cuda", **RUN).pvalue == test(X, Y, backend="numpy", **RUN).pvalue


def test_batches_fill_a_gpu(stand_in, monkeypatch):
    sizes, batch_size = [], Job.batch_size
    monkeypatch.setattr(Job, "batch_size", lambda *arguments: sizes.append(batch_size(*arguments)) or sizes[-1])
    gp.bootstrap((RNG.normal(size=10**6),), np.mean, n_resamples=1, method="basic", backend="cuda")
    assert sizes[0] > 1000

    graph = sparse.random(300, 300, 0.3, random_state=0)
    strict_cupy.calls.clear()
    gp.assortativity_test(graph, RNG.normal(size=300), n_resamples=200, backend="cuda")
    assert strict_cupy.calls.count("multiply") == 1
