"""Messy labels, row orders and containers give the clean data's answer, or an error that names the cause."""

from datetime import date, timedelta
from itertools import combinations, product
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.spatial.distance import pdist, squareform

import gpuperm as gp
from tests.test_inputs import GROUPS, SITES, VALUES, answer

RUN = {"n_resamples": 99, "rng": 1}
PADDING = st.lists(st.sampled_from(["{}", "{} ", " {}", "{}\t", "\xa0{} "]), min_size=18, max_size=18)
HOLDERS = st.sampled_from([list, np.array, pd.Series, pd.Categorical, pl.Series, pa.array])
COUNTS = np.random.default_rng(0).poisson(2, (7, 9))
NAMES = list("pqrstuv")


@given(PADDING, HOLDERS)
def test_spaces_around_labels(padding, holder):
    def padded(labels):
        return holder([form.format(label) for form, label in zip(padding, labels, strict=True)])

    sites = np.char.add("site", SITES.astype(str))
    assert answer(groups=padded(GROUPS), sites=padded(sites), order=["a ", "b"]).expected == answer()
    assert gp.clusters(padded(sites)).count() == 6
    assert gp.regression_test(VALUES, padded(GROUPS), padded(sites), **RUN).pvalue == (
        gp.regression_test(VALUES, GROUPS, sites, **RUN).pvalue
    )


@pytest.mark.parametrize(
    "call",
    [
        lambda labels: gp.group_test(VALUES, labels, **RUN),
        lambda labels: gp.strata(labels),
        lambda labels: gp.clusters(np.arange(18), strata=labels),
        lambda labels: gp.regression_test(VALUES, SITES, labels, **RUN),
        lambda labels: gp.independence_test(VALUES, labels, **RUN),
        lambda labels: gp.energy_test(VALUES, labels, **RUN),
    ],
)
def test_letter_case_is_ambiguous_unless_declared(call):
    labels = [*GROUPS[:-2], "B", "B"]
    with pytest.raises(ValueError, match="'B' and 'b', which differ only by letter case"):
        call(labels)
    assert str(call(pd.Categorical(labels))) == str(call([label.replace("B", "A0") for label in labels]))


def test_labels_that_only_look_alike():
    assert gp.group_test(VALUES, np.where(GROUPS == "a", "AA", "aa"), order=["AA", "aa"], **RUN).statistic == (
        gp.group_test(VALUES, GROUPS, **RUN).statistic
    )
    assert gp.strata(["caf\u00e9", "cafe\u0301"]).count() == 2
    with pytest.raises(ValueError, match="differ only by type"):
        gp.strata([1, "1", 2, 2])


def test_column_names():
    x = pd.DataFrame({"AA": VALUES, "aa ": VALUES**2})
    result = gp.paired_test(x, pd.DataFrame({" aa": VALUES**2 - 1, "AA": VALUES - 2}), **RUN)
    assert result.to_frame().estimate.to_dict() == approx({"AA": 2, "aa": 1})
    with pytest.raises(ValueError, match="differ only by case"):
        gp.paired_test(x.set_axis(["u", "v"], axis=1), x.set_axis(["V", "U"], axis=1))
    counts, shares = pd.Series({"AA": 10, "Aa ": 20, "aa": 30}), pd.Series({"aa": 3, "Aa": 2, "AA": 1})
    assert gp.goodness_of_fit_test(counts, shares, **RUN).statistic == approx(0)


@pytest.mark.parametrize(
    "form",
    [
        *(text.format for text in ("{}%", "${}", "-€{}.50", "{} kg", "{}kg", "{}g", "{},000 m2", "<{} mg/dL", "{}°C")),
        *(text.format for text in ("2020-01-{:02}", "{}/1/2020", "{} Jan 2020", "March {}, 2020", "9:{:02}", "19{}Q1")),
        lambda k: date(2020, 1, 1) + timedelta(k),
    ],
)
def test_quantities_and_dates_are_labels_only_if_few(form):
    y, many = np.arange(60.0) % 7, [form(10 + k % 15) for k in range(60)]
    for call in (gp.regression_test, gp.independence_test, lambda y, z: gp.regression_test(y, y**2, z)):
        with pytest.raises(ValueError, match=r"15 quantities or dates.*Convert it to numbers"):
            call(y, many)
    for labels, levels in (([form(10 + k % 10) for k in range(60)], 10), (pd.Categorical(many), 15)):
        expected = gp.regression_test(y, pd.Categorical(np.arange(60) % levels), **RUN)
        assert gp.regression_test(y, labels, **RUN).statistic == approx(expected.statistic)


@pytest.mark.parametrize("form", ["S{:02}", "site {}", "{}b", "{0}-{0}9", "mark {}", "{}_left"])
def test_names_with_digits_are_labels(form):
    result = gp.regression_test(np.arange(60.0) % 7, [form.format(10 + k % 15) for k in range(60)], **RUN)
    assert result.estimate is None


@pytest.mark.parametrize("groups", [VALUES // 2, VALUES / 7, [f"{value} kg" for value in VALUES // 2]])
def test_a_measurement_is_not_a_set_of_groups(groups):
    for test in (gp.group_test, gp.energy_test, lambda *data: gp.permanova(*data, metric="euclidean")):
        with pytest.raises(ValueError, match=r"groups looks like a measurement.*regression_test"):
            test(VALUES, groups)
    assert gp.energy_test(VALUES, pd.Categorical(groups), **RUN).n_resamples == 99


def test_numbered_families_may_be_mostly_single():
    families = np.r_[np.arange(13), np.arange(5)]
    assert len(gp.mixed_model_test(VALUES, GROUPS, families, n_resamples=9).random_effects) == 13


@pytest.mark.parametrize(
    "ordinal",
    [
        lambda items, scale: pd.Series(items, dtype=pd.CategoricalDtype(scale, ordered=True)),
        lambda items, scale: pd.Categorical(items, scale, ordered=True),
        lambda items, scale: pl.Series(list(map(str, items)), dtype=pl.Enum(list(map(str, scale)))),
        lambda items, scale: pa.array(pd.Categorical(items, scale, ordered=True)),
    ],
)
@pytest.mark.parametrize("scale", [["low", "mid", "high"], [3, 1, 2]])
def test_ordered_categories_rank_in_their_own_order(ordinal, scale):
    def read(test, statistic, *data):
        result = test(*data, statistic=statistic, **RUN)
        return result.statistic, result.pvalue

    codes = VALUES % 3
    x, y = (ordinal([scale[code] for code in own], scale) for own in (codes, codes[::-1] // 2))
    assert read(gp.correlation_test, "kendall", x, VALUES) == read(gp.correlation_test, "kendall", codes, VALUES)
    assert read(gp.group_test, "rank", {"x": x}, GROUPS) == read(gp.group_test, "rank", codes, GROUPS)
    for test in (gp.two_sample_test, gp.paired_test):
        assert read(test, "rank", x, y) == read(test, "rank", codes, codes[::-1] // 2)
    with pytest.raises(ValueError, match="same ordered categories"):
        gp.two_sample_test(x, ordinal(scale, scale[::-1]), statistic="rank")
    if "low" in scale:
        with pytest.raises(TypeError, match="only statistics of ranks"):
            gp.two_sample_test(x, y)


@pytest.mark.parametrize("name", ["Grand Total", "sum", "ALL", "row_totals", "RowSums", "Margin", "Subtotal"])
@pytest.mark.parametrize("place", [0, 2])
def test_totals_are_not_data(name, place):
    table = pd.DataFrame({"p": [6, 1, 4], "q": [1, 6, 4]})
    table.insert(place, name, table.sum(axis=1))
    for given_table in (table, table.T, pl.DataFrame(table.to_dict("list"))):
        with pytest.raises(ValueError, match=f"its own totals .*{name}"):
            gp.table_test(given_table)
    with pytest.raises(ValueError, match="its own totals"):
        gp.goodness_of_fit_test(table.iloc[0])


def test_what_only_looks_like_a_total():
    assert gp.goodness_of_fit_test(pd.Series({"small": 10, "tall": 20, "summer": 30}), **RUN).statistic == approx(10)
    assert gp.table_test(pd.DataFrame([[5, 5], [5, 5]])).pvalue == 1
    with pytest.raises(ValueError, match="its own totals"):
        gp.table_test(pd.DataFrame([[6, 1, 7], [1, 6, 7], [7, 7, 14]], list("uvw"), list("pqr")))


@pytest.mark.parametrize("metric", ["dice", "jaccard", "Yule", "sokalsneath", "rogerstanimoto"])
def test_presence_metrics_see_only_presence(backend, metric):
    labels = list("aaabbbb")
    expected = gp.permanova(pdist(COUNTS > 0, metric), labels, metric="precomputed")
    assert gp.permanova(COUNTS, labels, metric=metric).statistic == approx(expected.statistic)


@pytest.mark.parametrize("metric", ["braycurtis", "jensenshannon", "dice"])
def test_abundances_cannot_be_negative(metric):
    with pytest.raises(ValueError, match="data has negative values"):
        gp.energy_test(COUNTS - 1, list("aaabbbb"), metric=metric)


@pytest.mark.parametrize("diagonal", [0, 1, np.nan, np.inf])
def test_mantel_needs_only_symmetry(backend, diagonal):
    dx, similarity = pdist(COUNTS), squareform(3 - 1000 * pdist(COUNTS[:, :4]))
    np.fill_diagonal(similarity, diagonal)
    result, expected = gp.mantel_test(dx, similarity), gp.mantel_test(dx, pdist(COUNTS[:, :4]))
    assert (result.statistic, result.pvalue) == approx((-expected.statistic, expected.pvalue))


def by_pair(matrix, names):
    return pd.Series({(names[i], names[j]): matrix[i, j] for i, j in combinations(range(len(names)), 2)})


def like_scikit_bio(matrix, names):
    return SimpleNamespace(ids=tuple(names), redundant_form=lambda: matrix)


LABELLED = st.sampled_from(
    [
        by_pair,
        like_scikit_bio,
        lambda matrix, names: by_pair(matrix, names).sample(frac=1, random_state=0),
        lambda matrix, names: pd.DataFrame(matrix, names, names).stack(),
        lambda matrix, names: pd.DataFrame(matrix, names, names).iloc[:, ::-1],
        lambda matrix, names: pd.DataFrame(matrix, columns=names),
        lambda matrix, names: pl.DataFrame(matrix, names),
        lambda matrix, names: xr.DataArray(matrix, {"from": names, "to": names}),
    ]
)


@given(LABELLED, LABELLED, st.permutations(range(7)))
def test_labelled_matrices_in_any_order(first, second, rows):
    dx, dy, labels = squareform(pdist(COUNTS)), squareform(pdist(COUNTS[:, :4])), list("aabbbab")
    moved = second(dy[rows][:, rows], [NAMES[row] for row in rows])
    assert gp.mantel_test(first(dx, NAMES), moved, **RUN).statistic == approx(gp.mantel_test(dx, dy, **RUN).statistic)
    found = gp.permanova(moved, pd.Series(labels, NAMES), metric="precomputed")
    assert found.pvalue == gp.permanova(dy, labels, metric="precomputed").pvalue


def test_matrices_that_cannot_be_matched():
    pairs = by_pair(squareform(pdist(COUNTS)), NAMES)
    named = pairs.set_axis([f"{a}-{b}" for a, b in pairs.index])
    for dx, dy, cause in [
        (pairs, pairs[1:], r"no entry for \('p', 'q'\)|no entry for \('q', 'p'\)"),
        (pairs.to_numpy(), pairs.sort_values(), "no standard order"),
        (named, named.sort_values(), "another order"),
        (pl.DataFrame(squareform(pairs), NAMES), pl.DataFrame(squareform(pairs), list("qprstuz")), "other places"),
    ]:
        with pytest.raises(ValueError, match=cause):
            gp.mantel_test(dx, dy)


@given(st.permutations(range(18)))
def test_xarray_rows_match_by_coordinate(rows):
    values, groups, sites = (xr.DataArray(data, {"row": np.arange(18)}) for data in (VALUES, GROUPS, SITES))
    assert answer(values, groups[rows], sites[rows[::-1]]).expected == answer()
    outcomes = {"u": values, "v": pd.Series(VALUES).iloc[rows]}
    assert gp.group_test(outcomes, groups[rows], **RUN).pvalue == approx(gp.group_test(VALUES, GROUPS, **RUN).pvalue)


def test_xarray_outcomes():
    y = xr.DataArray(np.c_[VALUES, VALUES**2], {"channel": ["u", "v"]}, ("row", "channel"), name="volts")
    result = gp.paired_test(y, y[:, ::-1] - xr.DataArray([1, 2], {"channel": ["v", "u"]}), **RUN)
    assert result.to_frame().estimate.to_dict() == approx({"u": 2, "v": 1})
    assert "column 1" in str(gp.paired_test(y.drop_vars("channel"), **RUN))
    square = xr.DataArray(COUNTS[:, :7], dims=("row", "channel"))
    with pytest.raises(ValueError, match="Transpose"):
        gp.paired_test(square, square.T)


@pytest.mark.parametrize("frame", [dict, pa.table, pa.record_batch, pl.DataFrame, pd.DataFrame])
def test_frames_of_every_library(frame):
    result = gp.group_test(
        frame({"u": VALUES, "v": VALUES / 3}), frame({"g": GROUPS}) if frame is not dict else GROUPS, **RUN
    )
    assert result.to_frame().pvalue.to_dict() == dict.fromkeys("uv", gp.group_test(VALUES, GROUPS, **RUN).pvalue)
    assert gp.strata(frame({"g": GROUPS, "s": SITES})).count() == gp.strata([GROUPS, SITES]).count()
    one = frame({"u": VALUES})
    assert gp.correlation_test(one, VALUES, **RUN).statistic == approx(1)
    assert gp.paired_test(one, VALUES - 1, **RUN).statistic == approx(1)


@pytest.mark.parametrize("array", [pa.array, lambda items: pa.chunked_array([items[:5], items[5:]])])
def test_arrow_arrays(array):
    values, groups = array([None, *VALUES.tolist()]), array(["a", *GROUPS.tolist()])
    for labels in (groups, groups.dictionary_encode()):
        assert answer(values, labels, array([0, *SITES.tolist()]), nan_policy="omit").expected == answer()


def test_a_named_series_with_a_statistic_of_several_values():
    result = gp.paired_test(pd.Series(VALUES, name="y"), statistic=lambda d: np.quantile(d, [0.25, 0.75]), **RUN)
    assert "column 1" in str(result)
    assert result.to_frame().statistic.tolist() == np.quantile(VALUES, [0.25, 0.75]).tolist()


def test_palm_trees():
    def group(tree, convention):
        return set(map(tuple, gp.permutations(gp.blocks(tree, convention), 2000, rng=0).tolist()))

    subject, visit = np.divmod(np.arange(6), 2) + np.ones((2, 1), dtype=int)
    for (root, child), same in zip(
        product((1, -1), repeat=2),
        (subject, np.c_[subject, -visit], -subject, np.c_[-subject, -visit]),
        strict=True,
    ):
        tree = np.c_[[root] * 6, child * subject, visit]
        assert group(tree, "palm") == group(tree[:, :2], "palm") == group(same, None)
        with pytest.raises(ValueError, match="convention"):
            gp.blocks(tree)
    assert group(subject, "palm") == group(-subject, None)
    assert gp.paired_test(VALUES[:6], design=gp.blocks(np.c_[[1] * 6, -subject, visit], "palm")).n_resamples == 8


@pytest.mark.parametrize(("test", "statistic"), [(gp.group_test, "mean"), (gp.regression_test, "classical")])
def test_a_call_that_uses_clusters_is_not_told_to(test, statistic):
    subject, visit = np.divmod(np.arange(18), 2)
    with pytest.raises(ValueError, match="varies within clusters, use strata") as caught:
        test(VALUES, visit, design=gp.clusters(subject), statistic=statistic)
    assert "clusters()" not in str(caught.value)


def test_xarray_rows_that_are_named_by_a_plain_coordinate():
    import xarray as xr

    rng, names, groups = np.random.default_rng(0), np.array(list("abcdefghijkl")), np.arange(12) % 2
    y, order = rng.normal(size=12), rng.permutation(12)
    named = [
        xr.DataArray(v[o], dims="n", coords={"id": ("n", names[o])}) for v, o in ((y, slice(None)), (groups, order))
    ]
    assert gp.group_test(*named).pvalue == gp.group_test(y, groups).pvalue


def test_blank_labels_are_a_level_only_if_declared():
    y, groups = np.arange(8.0), ["a", " "] * 4
    with pytest.raises(ValueError, match="groups has blank labels"):
        gp.group_test(y, groups)
    assert gp.group_test(y, groups, order=["a", ""]).statistic == pytest.approx(-1)


@pytest.mark.parametrize("arguments", [({"a": 1, "b": 2},), ([1, 2], {"a": 1, "b": 2})])
def test_a_dict_of_counts_is_refused_with_advice(arguments):
    with pytest.raises(TypeError, match=r"not a dict\. pandas\.Series"):
        gp.goodness_of_fit_test(*arguments)
