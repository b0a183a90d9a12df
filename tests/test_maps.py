"""Cluster mass, cluster extent and TFCE, against their definitions."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product

import networkx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, sparse, stats

import gpuperm as gp
from gpuperm.backends import maps
from gpuperm.engine import threads
from tests import definition
from tests.emulation import strict_cupy

RNG = np.random.default_rng(0)
SMOOTH = ndimage.gaussian_filter(RNG.normal(size=(16, 7, 9)), (0, 1, 1))
SMOOTH[:8, 1:4, 2:6] += 0.5
KINDS = {
    "mass": partial(gp.cluster_mass, threshold=1.3),
    "extent": partial(gp.cluster_extent, threshold=1.3),
    "tfce": gp.tfce,
}


def by_definition(null, observed, links, kind, rule):
    """The enhanced values, and their exact p-values."""
    enhance = partial(definition.enhanced, links=links, kind=kind, threshold=0 if kind == "tfce" else 1.3)
    side = {"greater": 1, "less": -1}.get(rule, 0)
    enhanced = enhance(observed)
    enhanced[np.sign(enhanced) * side < 0] = 0
    null = np.array([enhance(row) for row in null])
    up, down = null.max(axis=1, keepdims=True), -null.min(axis=1, keepdims=True)
    maxima = np.maximum(up, down) if rule == "absolute" else np.where(enhanced > 0, up, down)
    shares = (maxima >= abs(enhanced) * (1 - 1e-9)).mean(axis=0) * (2 if rule == "doubled" else 1)
    return enhanced, np.where(np.isnan(observed), np.nan, np.where(enhanced == 0, 1, shares.clip(max=1)))


@pytest.mark.parametrize("rule", ["absolute", "doubled", "greater", "less"])
@pytest.mark.parametrize("kind", KINDS)
def test_pvalues_with_ties_constants_and_infinite_t(backend, kind, rule):
    rng = np.random.default_rng(3)
    y = rng.integers(-2, 4, (5, 12)) * np.repeat([1.0, -1.0], 6)
    y[:, 0], y[:, 1], y[:, 2], y[:, 7] = 0, 0.3, y[:, 3], -2
    links = rng.random((12, 12)) < 0.12
    links[5] = links[:, 5] = False
    flipped = np.array(list(product([1, -1], repeat=5)))[:, :, None] * y
    with np.errstate(all="ignore"):
        null = np.nan_to_num(flipped.mean(1) / stats.sem(flipped, axis=1).round(14), posinf=np.inf, neginf=-np.inf)
    tail = {"two_sided": rule} if rule in ("absolute", "doubled") else {"alternative": rule}
    result = gp.paired_test(y, statistic="t", adjust=KINDS[kind](sparse.coo_array(links)), **tail)
    enhanced, pvalues = by_definition(null, null[0], links, kind, rule)
    assert_allclose(result.enhanced, enhanced, rtol=1e-9)
    assert_allclose(result.pvalue_adjusted, pvalues)


@given(st.integers(0, 10**6), st.integers(1, 14), st.floats(0, 0.5))
def test_observed_maps_follow_the_definition(seed, size, density):
    rng = np.random.default_rng(seed)
    links = rng.random((size, size)) < density
    heights = rng.choice([-np.inf, -2, -1, -0.5, 0, 0.5, 1, 1, 2, 3.5, np.inf], size)
    graph = maps.Graph.of(links)
    assert_allclose(maps.tfce(heights, graph, 0.5, 2), definition.enhanced(heights, links, "tfce"))
    assert_allclose(maps.cluster_values(heights, graph, 0.5, True), definition.enhanced(heights, links, "mass", 0.5))


@pytest.mark.parametrize("connectivity", [1, 2, 3])
def test_lattices_and_masks_cluster_as_in_ndimage(connectivity):
    y = RNG.normal(size=(8, 5, 6, 4))
    mask = RNG.random(y.shape[1:]) < 0.7
    run = partial(gp.paired_test, statistic="t", alternative="greater", n_resamples=9)
    options = {"threshold": 0.6, "connectivity": connectivity}
    whole = run(y, adjust=gp.cluster_extent(**options))
    masked = run(y[:, mask], adjust=gp.cluster_extent(mask=mask, **options))
    for result, inside in ((whole, mask | True), (masked, mask)):
        beyond = (whole.statistic > 0.6) & inside
        labels = ndimage.label(beyond, ndimage.generate_binary_structure(3, connectivity))[0]
        assert_array_equal(result.enhanced.ravel(), (np.bincount(labels.ravel())[labels] * beyond)[inside])


def test_a_graph_of_the_last_axis_is_repeated_along_the_others():
    channels = sparse.csr_array(RNG.random((9, 9)) < 0.2)
    whole = sparse.kron(sparse.eye(7), channels) + sparse.kron(sparse.eye(7, k=1), sparse.eye(9))
    first, second = (gp.paired_test(SMOOTH, adjust=gp.tfce(graph), rng=1) for graph in (channels, whole))
    assert_array_equal(first.enhanced, second.enhanced)

    mask = RNG.random((7, 9)) < 0.8
    inside = sparse.csr_array(whole)[mask.ravel()][:, mask.ravel()]
    graphs = (gp.tfce(inside), gp.tfce(channels, mask=mask), gp.tfce(whole, mask=mask))
    first, *others = (gp.paired_test(SMOOTH[:, mask], adjust=graph, n_resamples=9).enhanced for graph in graphs)
    assert_array_equal(others, [first, first])


GROUP, PAIR, X = np.arange(16) // 8, np.arange(16) // 2, RNG.normal(size=16)
PATCHY = np.where(RNG.random(SMOOTH.shape) < 0.01, np.nan, SMOOTH)
PATCHY[:, 3, 3] = np.nan
CALLS = {
    "two samples": partial(gp.two_sample_test, SMOOTH[:8], SMOOTH[8:]),
    "ranks in strata": partial(gp.group_test, SMOOTH, GROUP, statistic="rank", design=gp.strata(PAIR % 2)),
    "three groups": partial(gp.group_test, SMOOTH, np.arange(16) // 6),
    "clusters": partial(gp.group_test, SMOOTH, GROUP, design=gp.clusters(PAIR)),
    "correlation": partial(gp.correlation_test, X, SMOOTH, statistic="spearman"),
    "regression": partial(gp.regression_test, SMOOTH, GROUP, X),
    "covariates": partial(gp.paired_test, SMOOTH, covariates=X),
    "one-sided KS": partial(gp.group_test, SMOOTH, GROUP, statistic="ks", alternative="less"),
    "missing": partial(gp.group_test, PATCHY, GROUP, nan_policy="omit"),
    "callable": partial(gp.paired_test, SMOOTH, statistic=lambda x, axis: 9 * x.mean(axis)),
}


@pytest.mark.parametrize("name", CALLS)
def test_every_test_enhances_its_standardized_values(backend, name):
    links = np.kron(np.eye(7), np.eye(9, k=1)) + np.kron(np.eye(7, k=1), np.eye(9)) > 0
    run = partial(CALLS[name], adjust=gp.cluster_mass(threshold=1.3), n_resamples=39, rng=1)
    result = run()
    expected = definition.enhanced(result.standardized.ravel(), links, "mass", 1.3).reshape(7, 9)
    assert_allclose(result.enhanced, expected if result.alternative == "two-sided" else expected.clip(0))
    assert_array_equal(result.pvalue_adjusted, run(backend="numpy").pvalue_adjusted)
    assert_array_equal(np.isnan(result.pvalue_adjusted), np.isnan(result.pvalue))
    assert result.cluster_labels.any()


def test_a_callable_is_used_as_it_is_and_nan_is_extreme():
    def mean_unless_the_first_flips(x, axis):
        return np.where(x[..., 0] == SMOOTH[0], x.mean(axis), np.nan)

    result = gp.paired_test(SMOOTH[:6], statistic=mean_unless_the_first_flips, adjust=gp.tfce(), alternative="greater")
    assert_allclose(result.standardized, SMOOTH[:6].mean(0))
    assert result.pvalue_adjusted.min() == 33 / 64


@pytest.mark.parametrize("kind", KINDS)
def test_no_setting_changes_the_answer(kind, monkeypatch):
    monkeypatch.setattr(threads, "WORTH_A_THREAD", 1)
    y = np.tile(SMOOTH, (1, 12, 12))
    run = partial(gp.paired_test, y + RNG.normal(size=y.shape) / 9, adjust=KINDS[kind](), n_resamples=50, rng=1)
    expected = run()
    with ThreadPoolExecutor(2) as pool:
        for settings in ({"workers": 1}, {"workers": 3, "max_memory": 2**20}, {"executor": pool}):
            with gp.config(**settings):
                result = run()
            assert_array_equal(result.pvalue_adjusted, expected.pvalue_adjusted)
            assert_allclose(result.null_maximum, expected.null_maximum)


@pytest.mark.parametrize("kind", KINDS)
def test_maps_stay_on_the_device(emulate, kind):
    cupy = emulate(strict_cupy.module())

    def transfers(count):
        before = len(strict_cupy.transfers)
        with gp.config(max_memory=8 * 63):
            gp.paired_test(SMOOTH, adjust=KINDS[kind](), n_resamples=count, keep_null=False, backend="cuda")
        return len(strict_cupy.transfers) - before

    transfers(1)  # the known-answer checks
    assert transfers(6) == transfers(2)
    assert ("merge" if kind == "tfce" else "join_neighbours") in cupy.launches


@pytest.mark.parametrize("kind", KINDS)
def test_the_chance_of_any_false_discovery(kind):
    def least(seed):
        y = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(14, 8, 8)), (0, 1, 1))
        return gp.group_test(y, np.arange(14) < 6, adjust=KINDS[kind](), n_resamples=39, rng=seed).pvalue_adjusted.min()

    assert 0.06 < np.mean([least(seed) <= 0.1 for seed in range(400)]) < 0.14


def test_the_table_the_summary_and_the_plots():
    result = gp.paired_test(SMOOTH[:8], statistic="t", adjust=gp.cluster_mass(threshold=2.5))
    result = pickle.loads(pickle.dumps(result))
    table = result.cluster_table()
    assert table.mass.abs().is_monotonic_decreasing
    for label, row in table.iterrows():
        inside = result.cluster_labels == label
        assert (row["size"], row.mass) == pytest.approx((inside.sum(), result.statistic[inside].sum()))
        assert abs(row.peak) == abs(result.statistic[inside]).max() == abs(result.statistic[row.peak_at])
        assert (result.pvalue_adjusted[inside] == row.pvalue).all()
    assert f"cluster 1: p = {table.pvalue[1]:.3g}, size {table['size'][1]}" in repr(result)
    assert result.to_frame().loc[(2, 3), "enhanced"] == result.enhanced[2, 3]

    significant = np.pad(result.pvalue_adjusted <= 0.05, 1)
    perimeter = np.diff(significant, axis=0).sum() + np.diff(significant, axis=1).sum()
    assert len(result.plot_map().collections[0].get_segments()) == perimeter > 0
    line = gp.paired_test(SMOOTH[:8, 2], adjust=gp.tfce())
    assert len(line.plot_map().patches) == ndimage.label(line.pvalue_adjusted <= 0.05)[1] > 0


def test_a_map_without_clusters():
    result = gp.paired_test(SMOOTH[:8], adjust=gp.cluster_mass(threshold=1e3))
    assert (result.pvalue_adjusted == 1).all()
    assert result.cluster_table().empty
    assert "no outcome is beyond the threshold" in repr(result)
    assert not result.plot_map().collections[0].get_segments()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gp.paired_test(SMOOTH, adjust=gp.tfce(sparse.eye(7))), r"7 nodes, but the outcomes have shape \(7, 9"),
        (lambda: gp.paired_test(SMOOTH, adjust=gp.tfce(mask=np.eye(7, 9))), r"values\[:, mask\]"),
        (lambda: gp.paired_test(SMOOTH[:, 0], adjust=gp.tfce(mask=np.eye(4))), "4 true cells"),
        (lambda: gp.paired_test(X, adjust=gp.tfce()), "many outcomes"),
        (lambda: gp.paired_test(SMOOTH, adjust="tfce"), r"tfce\(\)"),
        (lambda: gp.paired_test(SMOOTH).cluster_table(), "no clusters"),
        (lambda: gp.paired_test(np.ones((3, 2, 2, 2))).plot_map(), "one or two axes"),
        (lambda: gp.tfce(sparse.eye(3, 4)), "neighbours must be a square"),
        (lambda: gp.tfce(mask=[0.5, 1]), "True and False"),
        (lambda: gp.tfce(H=-1), "between 0 and"),
        (lambda: gp.tfce(connectivity=0), "connectivity"),
        (lambda: gp.paired_test(SMOOTH, adjust=gp.tfce(connectivity=8)), "not the number of neighbours"),
        (lambda: gp.cluster_mass(threshold=-2), "alternative"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_map_too_large_for_one_resample():
    with gp.config(max_memory=100), pytest.raises(MemoryError, match="map of 63 outcomes"):
        gp.paired_test(SMOOTH, adjust=gp.tfce())


@pytest.mark.parametrize("clusters", [None, np.arange(8) // 2])
@pytest.mark.parametrize("statistic", ["t", "mean", "studentized"])
def test_the_mean_given_covariates(backend, statistic, clusters):
    y, covariates = SMOOTH[:8, :3].reshape(8, -1), np.c_[X[:8] + 50, np.arange(8) % 3 == 0]
    units = np.arange(8) if clusters is None else clusters
    model = np.c_[np.ones(8), covariates - covariates.mean(0)]
    hat = model @ np.linalg.pinv(model)

    def score(y):
        left = y - hat @ y
        if statistic == "studentized" and clusters is not None:
            return y.mean(0) * 8 / np.sqrt((np.add.reduceat(left, [0, 2, 4, 6]) ** 2).sum(0))
        if statistic == "studentized":
            return y.mean(0) * 8 / np.sqrt(((left / (1 - hat.diagonal()[:, None])) ** 2).sum(0).clip(floor))
        return y.mean(0) / (1 if statistic == "mean" else np.sqrt((left**2).sum(0) / 5 / 8))

    residuals = y - hat @ y + y.mean(0)
    floor = ((residuals**4).sum(0) / (residuals**2).sum(0) ** 2).clip(max=0.5) * (residuals**2).sum(0) * 8 / 6
    signs = np.array(list(product([1, -1], repeat=units.max() + 1)))[:, units]
    null = np.array([score(residuals * own[:, None]) for own in signs])
    design = None if clusters is None else gp.clusters(clusters)
    result = gp.paired_test(y, covariates=covariates, statistic=statistic, design=design, alternative="greater")
    assert_allclose(result.estimate, y.mean(0))
    assert_allclose(result.standardized if statistic == "studentized" else result.statistic, null[0])
    assert_allclose(result.pvalue, (null >= null[0] - 1e-9).mean(0))


def test_covariates_give_an_interval_and_need_a_linear_statistic():
    y = 3 * X + RNG.normal(1, 0.3, 16)
    run = partial(gp.paired_test, y, covariates=X, rng=1)
    low, high = run(confidence_level=0.9).confidence_interval
    assert high - low < 0.5
    assert run(mu=low - 1e-4).pvalue <= 0.1 < run(mu=low + 1e-4).pvalue
    with pytest.raises(ValueError, match="with covariates"):
        run(statistic="rank")


def test_named_nodes_are_matched_to_the_columns():
    frame = pd.DataFrame(SMOOTH[:8, 2], columns=list("abcdefghi"))
    path = pd.DataFrame(np.eye(9, k=1), frame.columns, frame.columns)
    order = list("afcbedihg")
    links = [(8, 7), (3, 4), (0, 1), (5, 6), (1, 2), (2, 3), (4, 5), (6, 7)]
    expected = gp.paired_test(frame, adjust=gp.tfce()).enhanced
    for data, graph in ((frame, path.loc[order, order]), (frame.to_numpy(), networkx.Graph(links))):
        assert_array_equal(gp.paired_test(data, adjust=gp.tfce(graph)).enhanced, expected)


def test_a_threshold_of_zero_does_not_depend_on_units():
    run = partial(gp.paired_test, statistic=lambda x, axis: x.mean(axis), adjust=gp.cluster_mass(threshold=0))
    assert_array_equal(run(SMOOTH[:8] * 1e-14).pvalue_adjusted, run(SMOOTH[:8]).pvalue_adjusted)
