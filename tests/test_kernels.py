"""The kernels compile for real GPUs, and the checks on them can fail."""

import re
from functools import partial
from importlib.resources import files

import numpy as np
import pytest

import gpuperm as gp
from gpuperm.backends import cuda, launch, open_backend
from gpuperm.backends.launchers import selection, sorting
from gpuperm.backends.segments import Segments
from gpuperm.backends.stream import Stream
from gpuperm.backends.unfinished import as_summed
from gpuperm.pipeline import counting
from gpuperm.statistics import correlation, many_groups, paired, two_groups
from tests.conftest import emulated_cupy, require
from tests.emulation import compiler, strict_cupy

FILES = sorted(file.name for file in (files("gpuperm.backends") / "kernels").iterdir() if file.name.endswith(".cu"))
VARIANTS = [*((words, 1) for words in selection.HELD_WORDS), (6, 4), (8, 32), (8, 256)]
BUILDS = [(file, ()) for file in FILES]
BUILDS += [("select.cu", (f"-DWORDS={words}", f"-DTEAM={team}")) for words, team in VARIANTS]
BUILDS += [("tally.cu", (f"-DNIBBLES={nibbles}", f"-DFLIPS={flips}")) for nibbles, flips in ((49, 0), (256, 0), (8, 1))]
X, Y = np.random.default_rng(0).normal(size=(2, 300))


@pytest.mark.parametrize("architecture", [75, 86, 90, 120])
@pytest.mark.parametrize(("file", "defines"), BUILDS, ids=str)
def test_nvrtc_compiles_without_spills(file, defines, architecture):
    require(strict_cupy.real, "compiling the kernels needs CuPy and NVRTC: install the 'kernels' extra")
    nvrtc = strict_cupy.real.cuda.nvrtc
    program = nvrtc.createProgram(launch.source(file, (as_summed, 1, 0)), file, [], [])
    try:
        nvrtc.compileProgram(program, [*launch.OPTIONS, *defines, f"-arch=sm_{architecture}", "--ptxas-options=-v"])
    finally:
        log = nvrtc.getProgramLog(program)
        print(log)
    assert nvrtc.getCUBIN(program)
    assert "warning" not in log
    assert not any(map(int, re.findall(r"(\d+) bytes (?:spill|stack frame)", log)))


@pytest.mark.parametrize(
    ("sanitizer", "right", "wrong", "report"),
    [
        ("address,undefined", "if (position < row.size) {", "if (position <= row.size + 1) {", "AddressSanitizer"),
        ("address,undefined", "__shared__ int of_warp[32];", "__shared__ int of_warp[1];", "out of bounds|overflow"),
        ("thread", "= total;\n    __syncthreads();", "= total;", "data race"),
        (None, "    __syncthreads();\n    scan(", "    if (threadIdx.x) __syncthreads();\n    scan(", "deadlock"),
    ],
    ids=["overrun", "shared overrun", "missing barrier", "divergent barrier"],
)
def test_the_emulator_catches_planted_faults(emulate, sanitizer, right, wrong, report):
    assert right in launch.source("sort.cu")
    emulate(strict_cupy.module(sanitizer, lambda source: source.replace(right, wrong)))
    with pytest.raises(compiler.KernelFault, match=report):
        sorting.argsort(open_backend("cuda"), Stream(1, 0, 2), Segments.of(300), wide=False)


@pytest.mark.parametrize(
    ("wrong", "message"), [("own[t] -= weights", "wrong answer"), ("own[t] += nonsense", "does not run")]
)
def test_a_bad_kernel_never_becomes_a_pvalue(emulate, wrong, message):
    emulate(strict_cupy.module(edit=lambda source: source.replace("own[t] += weights", wrong)))
    with pytest.warns(RuntimeWarning, match=message):
        result = gp.correlation_test(X, Y, n_resamples=30, rng=1, backend="cuda")
    expected = gp.correlation_test(X, Y, n_resamples=30, rng=1, backend="numpy")
    np.testing.assert_allclose(result.null_distribution, expected.null_distribution, atol=1e-12)


@pytest.mark.parametrize(
    ("run", "kernels"),
    [
        (lambda **o: gp.two_sample_test(X, Y, **o), {"select_held", "masked_sums", "tail_sums"}),
        (lambda **o: gp.two_sample_test(np.tile(X, 440), Y, **o), {"select_long", "masked_sums"}),
        (lambda **o: gp.two_sample_test(X, Y, statistic="median", **o), {"nth_members"}),
        (lambda **o: gp.two_sample_test(X, Y, statistic="ks", **o), {"running_gaps"}),
        (lambda **o: gp.correlation_test(X, Y, statistic="kendall", **o), {"inversions"}),
        (
            lambda **o: gp.correlation_test(X, Y, statistic="pearson", design=gp.blocks(np.arange(300) // 3), **o),
            {"arranged", "moved_sums"},
        ),
        (lambda **o: gp.independence_test(np.tile(X, 2), np.tile(Y, 2), **o), {"permuted_pair_sums"}),
        (lambda **o: gp.paired_test(X, Y, **o), {"leading_bits", "masked_sums"}),
        (lambda **o: gp.correlation_test(X, Y, design=gp.strata(X > 0), **o), {"sorted_sums"}),
        (lambda **o: gp.correlation_test(np.tile(X, 14), np.tile(Y, 14), **o), {"sort_long"}),
        (lambda **o: gp.independence_test(X[:40], Y[:40], **o), {"sort_short", "pair_sums"}),
        (lambda **o: gp.paired_test(np.c_[X, Y], **o), {"compare_tiles"}),
        (lambda **o: gp.bootstrap((X,), np.std, method="basic", **o), {"drawn_sums"}),
        (lambda **o: gp.bootstrap((X,), np.median, method="basic", **o), {"draws"}),
    ],
)
def test_public_calls_reach_the_kernels(emulate, run, kernels):
    cupy = emulate(strict_cupy.module())
    assert run(n_resamples=5, backend="cuda").backend == "cuda"
    assert kernels <= set(cupy.launches)


@pytest.mark.parametrize(
    "run",
    [
        *(partial(gp.two_sample_test, X, Y, statistic=name) for name in two_groups.STATISTICS),
        *(
            partial(
                gp.group_test,
                X,
                np.arange(300) % 9,
                statistic=name,
                design=gp.strata(Y > 0) if name == "friedman" else None,
            )
            for name in many_groups.STATISTICS
        ),
        *(partial(gp.paired_test, np.outer(X, Y[:5]), statistic=name) for name in paired.STATISTICS),
        *(partial(gp.correlation_test, X, Y, statistic=name) for name in correlation.STATISTICS),
        partial(gp.regression_test, X, Y, Y**2, design=gp.clusters(np.arange(300) // 3)),
        partial(gp.regression_test, X, Y, Y**2, design=gp.clusters(np.arange(300) // 3), permute="signs", weights=Y**2),
        partial(gp.regression_test, X, Y, Y**2, permute="x", statistic="classical"),
        lambda **o: gp.permanova(np.c_[X, Y], {"a": X > 1, "b": Y**2}, formula="a + b", metric="euclidean", **o),
        partial(gp.independence_test, X[:40], Y[:40]),
        partial(gp.permanova, X, Y > 0, metric="euclidean"),
        partial(gp.assortativity_test, np.outer(X, Y) > 2, Y),
        partial(gp.one_per_stratum, X, Y > 0, np.arange(300) % 9),
        *(partial(gp.bootstrap, (np.outer(X, Y[:5]),), f, method="basic") for f in (np.var, np.median)),
    ],
)
def test_no_batch_waits_for_the_host(emulate, run):
    def transfers(batches):
        before = len(strict_cupy.transfers)
        with gp.config(max_memory=1):
            run(n_resamples=batches, backend="cuda")
        return len(strict_cupy.transfers) - before

    emulate(emulated_cupy(None))
    transfers(1)  # the known-answer checks
    assert transfers(6) == transfers(2)


@pytest.mark.parametrize("statistic", ["mean", "studentized"])
@pytest.mark.parametrize("size", [13, 64, 97])
@pytest.mark.parametrize("test", [gp.two_sample_test, gp.paired_test])
def test_one_kernel_selects_sums_and_counts(cupy, monkeypatch, test, size, statistic):
    monkeypatch.setattr(cuda, "WORTH_FUSING", 2)
    monkeypatch.setattr(counting, "PLOTTED", 0)
    monkeypatch.setattr(cuda.Cuda, "masked_sums", only_for_the_observed(cuda.Cuda.masked_sums))
    tied = X[:size].round(1), Y[:size].round(1)
    run = partial(test, *tied, statistic=statistic, n_resamples=700, rng=1, keep_null=False)
    found, expected = run(backend="cuda"), run(backend="numpy")
    assert found.pvalue == expected.pvalue
    assert found.zscore == pytest.approx(expected.zscore, rel=1e-9)


def only_for_the_observed(masked_sums):
    def checked(gpu, masks, values):
        assert masks.shape[1] < 700
        return masked_sums(gpu, masks, values)

    return checked


@pytest.mark.parametrize("test", [gp.two_sample_test, gp.paired_test])
def test_slow_float64_is_kept_out_of_matrix_products(emulate, test):
    cupy = emulate(strict_cupy.module(float32_ratio=64))
    run = partial(test, *np.random.default_rng(0).poisson(3, (2, 20, 40)), n_resamples=99, rng=1)
    found, expected = run(backend="cuda"), run(backend="numpy")
    assert "join_limbs" in cupy.launches
    np.testing.assert_array_equal(found.pvalue, expected.pvalue)
    np.testing.assert_array_equal(found.pvalue_adjusted, expected.pvalue_adjusted)


def test_the_stand_in_is_strict():
    cupy = strict_cupy.module()
    for mixing in (lambda a: a + X, lambda a: X * a, np.asarray, lambda a: cupy.concatenate([a, X])):
        with pytest.raises(TypeError):
            mixing(cupy.asarray(X))
