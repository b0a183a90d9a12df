"""The key stream, and each back end's primitives against their definitions."""

import math
from unittest import mock

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import gpuperm as gp
from gpuperm.backends import Backend, bits, cuda, launch, open_backend
from gpuperm.backends.arrays import to_host
from gpuperm.backends.launchers import limbs, selection, sorting
from gpuperm.backends.loops import networks
from gpuperm.backends.loops import sorting as sorting_loops
from gpuperm.backends.maps import Graph
from gpuperm.backends.segments import Segments
from gpuperm.backends.stream import Stream, key_of
from gpuperm.backends.unfinished import Comparison, Unfinished
from gpuperm.statistics.distances import double_centred
from gpuperm.statistics.multivariate import upper_panels
from tests import definition
from tests.conftest import GPUS, emulated_cupy

STREAM = Stream(key=2**63 + 12345, first=2**32 - 2, count=4)
SANITIZERS = {"sanitized memory": "address,undefined", "sanitized threads": "thread"}
WIDTHS = [1, 2, 31, 32, 33, 63, 65, *(64 * words + extra for words in selection.HELD_WORDS for extra in (-1, 0, 1))]
SHAPES = [[size] for size in sorted({*WIDTHS, *(sorting.SHORT_ROW + extra for extra in (-1, 0, 1))})]
SHAPES += [[1] * 70, [2] * 40, [40] * 9, [3, 70, 1, 200, 64, 1, 45], [5, 1200, 2, 3000], [70, 8200, *[3] * 40, 2100]]


@pytest.fixture(params=["numpy", "plain", *GPUS, *(f"plain {gpu}" for gpu in GPUS), *SANITIZERS])
def primitives(request, emulate):
    """Every implementation: tuned and plain, on NumPy and CuPy, and the kernels under sanitizers."""
    kind = request.param
    if kind in SANITIZERS or "emulated" in kind:
        emulate(emulated_cupy(SANITIZERS.get(kind)))
    tuned = open_backend("numpy" if kind in ("numpy", "plain") else "cuda")
    return Backend(tuned.xp) if "plain" in kind else tuned


def test_splitmix_known_answers():
    published = [6457827717110365317, 3203168211198807973, 9817491932198370423, 4593380528125082431]
    assert [definition.splitmix(1234567, i) for i in range(4)] == published
    assert Stream(1234567, 0, 4).seeds(np).tolist() == published


def test_a_seed_keeps_its_resamples(backend):
    """Changing these changes every user's results."""
    assert key_of(1) == 7434755675892716031
    assert to_host(gp.permutations(8, 2, rng=1)).tolist() == [[1, 3, 2, 5, 0, 4, 6, 7], [1, 6, 4, 3, 0, 5, 2, 7]]


@pytest.mark.parametrize("sizes", SHAPES, ids=lambda sizes: f"{len(sizes)}x{max(sizes)}")
def test_sorts_and_selections(primitives, sizes):
    segments, order = Segments.of(*sizes), definition.argsort(STREAM, sizes)
    assert_array_equal(to_host(primitives.argsort(STREAM, segments)), order)

    rng = np.random.default_rng(len(sizes))
    weights, values = rng.normal(size=(2, 1 + segments.total % 4, segments.total))
    sums = primitives.sorted_sums(STREAM, segments, primitives.adopt(weights), primitives.adopt(values))
    assert_allclose(to_host(sums), np.einsum("tbj,tj->tb", values[:, order], weights), atol=1e-10)

    for wanted in (segments.sizes // 2, rng.integers(segments.sizes + 1), segments.sizes, segments.sizes * 0):
        expected = order.argsort(axis=1) - segments.start_at < wanted[segments.index_at]
        assert_array_equal(to_host(primitives.select(STREAM, segments, wanted)), bits.pack(expected))


@pytest.mark.parametrize("sizes", [[33], [7, 150, 1, 20], [sorting.SHORT_ROW + 1]], ids=str)
def test_forced_key_ties_are_settled_from_later_bits(primitives, sizes, monkeypatch):
    monkeypatch.setattr(sorting_loops, "MOST_KEY_BITS", 3 if sum(sizes) < 1000 else 9)
    monkeypatch.setattr(launch, "OPTIONS", (*launch.OPTIONS, f"-DKEY_BITS={3 if sum(sizes) < 1000 else 9}"))
    assert_array_equal(to_host(primitives.argsort(STREAM, Segments.of(*sizes))), definition.argsort(STREAM, sizes))


@hypothesis.given(
    sizes=st.lists(st.integers(1, 20) | st.integers(1, 700), min_size=1, max_size=12),
    count=st.integers(1, 19),
    key_bits=st.sampled_from([5, 32]),
    in_buckets=st.booleans(),
)
def test_both_of_the_cpus_sorts_serve_any_segments(sizes, count, key_bits, in_buckets):
    stream, segments = Stream(sum(sizes), 3, count), Segments.of(*sizes)
    with mock.patch.object(sorting_loops, "MOST_KEY_BITS", key_bits):
        found = sorting_loops.argsort(Backend(), stream, segments, in_buckets=in_buckets)
    assert_array_equal(found, Backend().argsort(stream, segments))


def test_the_network_sorts_its_rows_and_touches_no_others():
    rng = np.random.default_rng(0)
    for size in [*range(140), 511, 513, 1030]:
        words = rng.choice([0, 2**31, 2**32 - 1, *rng.integers(2**32, size=size)], (size + 5, 8)).astype(np.uint32)
        expected = words.copy()
        expected[3:-2].sort(axis=0)
        networks.sort_columns(words.ravel(), 3, 3 + size)
        assert_array_equal(words, expected)


def test_more_resamples_than_the_grid_has_threads(primitives, monkeypatch):
    monkeypatch.setattr(launch, "RESIDENT_THREADS", 256)
    stream, segments, wanted = Stream(7, 0, 600), Segments.of(5, 66, 9), np.array([2, 30, 8])
    expected = Backend().select(stream, segments, wanted)
    assert_array_equal(to_host(primitives.select(stream, segments, wanted)), expected)
    values = np.random.default_rng(0).normal(size=(80, 2))
    sums = primitives.masked_sums(primitives.adopt(expected), primitives.adopt(values))
    assert_allclose(to_host(sums), bits.unpack(expected, 80) @ values, atol=1e-12)


def test_long_rows_in_several_rounds(primitives, monkeypatch):
    monkeypatch.setattr(sorting, "SHORT_ROW", 50)
    monkeypatch.setattr(sorting, "CACHED_KEYS", 250)
    assert_array_equal(to_host(primitives.argsort(STREAM, Segments.of(60, 40))), definition.argsort(STREAM, [60, 40]))


@pytest.mark.parametrize("size", [1, 31, 33, 64, 65, 600])
def test_reductions(primitives, size):
    rng, put = np.random.default_rng(size), primitives.adopt
    values, signs = rng.normal(size=(size, 4)), definition.keys(STREAM, size) >> np.uint64(63)
    masks = primitives.leading_bits(STREAM, size)
    assert_array_equal(bits.unpack(to_host(masks), size), signs)
    assert_allclose(to_host(primitives.masked_sums(masks, put(values))), signs @ values, atol=1e-12)

    fixed, moving, rows = rng.normal(size=(size, size)), rng.normal(size=(9, 9)), rng.integers(9, size=(3, size))
    expected = [np.triu(fixed * moving[row][:, row], 1).sum() for row in rows]
    assert_allclose(to_host(primitives.pair_sums(put(rows), put(fixed), put(moving))), expected, atol=1e-10)

    segments = Segments.of(size, 3)
    bounds = segments.size_at.tolist()
    drawn = segments.start_at + [[definition.draw(STREAM, row, *at) for at in enumerate(bounds)] for row in range(4)]
    columns = rng.normal(size=(4, size + 3))
    assert_array_equal(to_host(primitives.redraw(STREAM, segments)), drawn)
    assert_allclose(
        to_host(primitives.drawn_sums(STREAM, segments, put(columns))), columns[:, drawn].sum(2), atol=1e-12
    )


def test_draws_reject_what_would_bias_them(primitives):
    bounds = np.full(41, 2**31 + 11, dtype=np.uint32)  # nearly half of all first tries
    expected = [[definition.draw(STREAM, row, *at) for at in enumerate(bounds.tolist())] for row in range(4)]
    assert_array_equal(to_host(primitives.draws(STREAM, bounds)), expected)


@pytest.mark.parametrize("sizes", [[1025], [2, 2100, 70], [40, 16_500], [131_073, 9]], ids=str)
def test_selections_from_long_segments(primitives, sizes):
    segments, stream = Segments.of(*sizes), Stream(5, 2**32 - 1, 2)
    wanted = segments.sizes // 3
    assert_array_equal(to_host(primitives.select(stream, segments, wanted)), Backend().select(stream, segments, wanted))


def ratio(top, bottom, offset, floor):
    return (top - offset) / np.sqrt(np.maximum(bottom, floor))


@pytest.mark.parametrize("shape", [(1, 1), (700, 1), (33, 31), (70, 300)])
def test_tallies(primitives, shape):
    """Whole numbers, so that many scores tie with their limits. Some are NaN."""
    rng, put = np.random.default_rng(0), primitives.adopt
    count, width = shape
    limits = rng.integers(-1, 2, (3, width)).astype(float)
    offset = rng.integers(3, size=(1, width)).astype(float)
    expected = rng.integers(-3, 4, shape) * (1.0 + np.arange(width) // 9)
    expected[count // 2, 5::17] = np.nan
    sums = np.array([np.nan_to_num(2 * expected) + offset, 4.0 * ~np.isnan(expected)])
    centred = expected - limits[2]
    totals = np.sum([~(expected > limits[0]), ~(expected < limits[1]), centred, centred**2], axis=1)

    scaling = rng.integers(3, size=(2, width)).astype(float)
    scaled = (expected - scaling[0]) * scaling[1]
    sides = np.where(scaling[1] == 0, -np.inf, np.nan_to_num([scaled, -scaled], nan=np.inf))
    earlier = rng.integers(3, size=(2, count)).astype(float)
    running = np.maximum(np.maximum.accumulate(sides, axis=2), earlier[:, :, None])
    thresholds = np.quantile(running, 0.7, axis=1, method="lower")
    for laid_out in (put(sums), put(sums.swapaxes(0, 1).copy()).swapaxes(0, 1)):
        scores = Unfinished.of_sums(laid_out, ratio, put(np.r_[offset, 0 * offset]))
        with np.errstate(invalid="ignore"):
            alone = primitives.tally(scores, put(limits))
            single = primitives.tally(scores, put(limits), Comparison(put(scaling), None))
            stepwise = primitives.tally(scores, put(limits), Comparison(*map(put, (scaling, earlier, thresholds))))
        for tallied in (alone, single, stepwise):
            assert_array_equal(to_host(tallied.totals), totals)
        assert_array_equal(to_host(single.extremes), sides.max(axis=2))
        assert_array_equal(to_host(stepwise.extremes), running[:, :, -1])
        assert_array_equal(to_host(stepwise.reached), (running >= thresholds[:, None]).any(axis=0).sum(axis=0))


@pytest.mark.parametrize("size", [2, 37, 600, 7000])
def test_statistics_of_order(primitives, size):
    rng, put = np.random.default_rng(size), primitives.adopt
    sequences = rng.integers(size, size=(2, size), dtype=np.int32)
    expected = [sum((row[:i] > row[i]).sum() for i in range(size)) for row in sequences]
    assert_array_equal(to_host(primitives.inversions(put(sequences))), expected)

    members, order = rng.random((5, size)).argsort() < size // 2, rng.random((3, size)).argsort().astype(np.int32)
    masks, ranks = put(bits.pack(members)), (size // 8, size // 5)
    expected = [[[np.flatnonzero(~row[column])[rank] for column in order] for row in members] for rank in ranks]
    inverted = put(np.ones(order.shape, np.uint8))
    assert_array_equal(to_host(primitives.nth_members(masks, put(order), inverted, ranks)), expected)

    counted = (rng.random(order.shape) < 0.5).astype(np.uint8)
    gaps = np.where(members, size - size // 2, -(size // 2))[:, order].cumsum(axis=2) * counted
    found = primitives.running_gaps(masks, put(order), put(counted), size // 2)
    assert_array_equal(to_host(found), [gaps.max(axis=2), -gaps.min(axis=2)])


def test_pair_sums_of_large_matrices(primitives, monkeypatch):
    monkeypatch.setattr(cuda, "CACHED_MATRIX", 10)
    rng = np.random.default_rng(0)
    (fixed, moving), rows = rng.normal(size=(2, 45, 45)), rng.random((20, 45)).argsort()
    expected = [np.triu(fixed * moving[row][:, row], 1).sum() for row in rows]
    found = primitives.permuted_pair_sums(*map(primitives.adopt, (rows, fixed, moving)))
    assert_allclose(to_host(found), expected, atol=1e-11)


@pytest.mark.parametrize("shape", [(3, 1), (40, 300), (limbs.EXACT_ROWS + 9, 2)])
def test_float32_limbs_are_as_exact_as_float64(cupy, shape):
    rng, gpu = np.random.default_rng(0), open_backend("cuda")
    values = (1 - rng.random(shape) ** 9) * 2.0 ** rng.integers(-600, 600, shape[1]) * rng.choice([-1, 1], shape[1])
    matrix = np.r_[np.ones((1, len(values))), rng.integers(-1, 2, (2, len(values)))]
    expected = [[math.fsum(row * column) for column in values.T] for row in matrix]
    found = to_host(limbs.whole_product(gpu, gpu.adopt(matrix), gpu.adopt(values)))
    assert (abs(found - expected) <= 2**-52 * abs(values).sum(axis=0)).all()


@pytest.mark.parametrize("shape", [(1, 1), (17, 16), (64, 33), (131, 20)])
@pytest.mark.parametrize("entries", [(0, 1), (-1, 1), (0,), (1,)])
def test_products_with_indicators_and_signs(primitives, shape, entries):
    rng = np.random.default_rng(0)
    matrix, values = rng.choice(entries, (40, shape[0])), rng.normal(size=shape)
    found = primitives.whole_product(*map(primitives.adopt, (matrix.astype(primitives.whole_dtype), values)))
    assert_allclose(to_host(found), matrix @ values, atol=1e-12)


@pytest.mark.parametrize(("size", "n_groups"), [(9, 2), (64, 5), (300, 7)])
def test_sums_within_groups(primitives, size, n_groups):
    rng = np.random.default_rng(0)
    matrix = double_centred(np.cov(rng.normal(size=(size, 9))))
    labels = rng.integers(n_groups, size=(40, size), dtype=np.uint8)
    expected = [[matrix[row == group][:, row == group].sum() for row in labels] for group in range(n_groups)]
    panels = [primitives.adopt(panel.T.copy()) for panel in upper_panels(matrix)]
    assert_allclose(to_host(primitives.group_forms(primitives.adopt(labels), n_groups, panels)), expected, atol=1e-10)


def test_whole_permutations_are_uniform():
    _, times = np.unique(gp.permutations(5, 240_000, rng=0, backend="numpy") @ 5 ** np.arange(5), return_counts=True)
    assert len(times) == 120
    assert stats.chisquare(times).pvalue > 1e-3


def test_positions_and_neighbouring_resamples_are_independent():
    rows = gp.permutations(130, 100_000, rng=0, backend="numpy")
    places = np.array([np.bincount(column, minlength=130) for column in rows.T])
    assert stats.chi2_contingency(places).pvalue > 1e-3
    successive = np.histogram2d(rows[1:, 0], rows[:-1, 0], bins=13, range=[[0, 130]] * 2)[0]
    assert stats.chi2_contingency(successive).pvalue > 1e-3


@pytest.mark.parametrize(("size", "density"), [(1, 0), (9, 0), (30, 0.04), (40, 0.3)])
def test_largest_clusters_and_tfce(primitives, size, density):
    rng, put = np.random.default_rng(size), primitives.adopt
    links = rng.random((size, size)) < density
    scores = np.r_[rng.normal(size=(2, size)), rng.integers(-3, 4, (2, size)), np.ones((1, size)), np.zeros((1, size))]
    scores[0, rng.random(size) < 0.1] = np.nan
    scaling = np.array([np.zeros(size), 2.0 * (rng.random(size) < 0.9)])
    arguments = (put(scores), put(scaling), Graph.of(links))

    def check(found, *kind, **options):
        maps = np.array([definition.enhanced(row * scaling[1], links, *kind, **options) for row in scores])
        assert_allclose(to_host(found), [maps.max(axis=1).clip(0), (-maps).max(axis=1).clip(0)], rtol=1e-11)

    check(primitives.largest_clusters(*arguments, 2.0, True), "mass", 2)
    check(primitives.largest_clusters(*arguments, 0.0, False), "extent", 0)
    check(primitives.largest_tfce(*arguments, (0.5, 2.0)), "tfce")
    check(primitives.largest_tfce(*arguments, (1.0, 0.5)), "tfce", e=1, h=0.5)


def test_a_long_ramp_is_one_basin(primitives):
    size = 1300
    path = Graph.of(np.eye(size, k=1))
    arguments = (primitives.adopt(np.ones((1, size))), primitives.adopt(np.array([[0.0], [1.0]]).repeat(size, 1)), path)
    assert to_host(primitives.largest_clusters(*arguments, 0.5, True)).tolist() == [[size], [0]]
    assert_allclose(to_host(primitives.largest_tfce(*arguments, (1.0, 0.0))), [[size], [0]])
