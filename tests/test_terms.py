"""Models with terms, against statsmodels, brute force and simulation."""

import pickle
from functools import partial
from itertools import permutations, product

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx
from scipy import optimize, stats
from scipy.spatial.distance import pdist, squareform
from statsmodels.stats.anova import AnovaRM, anova_lm
from statsmodels.stats.multitest import multipletests

import gpuperm as gp
from gpuperm.statistics.studentized import rows as sandwiches

RNG = np.random.default_rng(0)
N = 36
DATA = pd.DataFrame(
    {
        "a": RNG.choice(list("pqr"), N),
        "b": RNG.choice(["u", "v"], N),
        "x": RNG.normal(50, 3, N),
        "y": RNG.normal(size=N),
        "z": RNG.exponential(size=N),
    }
)
COUNTS = RNG.poisson(2, (N, 7))
QUICK = {"n_resamples": 29, "rng": 1}


def hat(*columns):
    model = np.column_stack([np.ones(len(columns[0])), *columns])
    return model @ np.linalg.pinv(model)


def gower(distances):
    centring = np.eye(len(distances)) - 1 / len(distances)
    return -0.5 * centring @ distances**2 @ centring


@pytest.mark.parametrize(("by", "kind"), [("margin", 3), ("terms", 1)])
@pytest.mark.parametrize("formula", ["a * b + x", "a + b + x + a:b + a:x + b:x", "a + a:b", "a + np.log(z) + b:a + b"])
def test_unbalanced_designs_as_in_statsmodels(formula, by, kind):
    table = gp.anova(f"y ~ {formula}", DATA, by=by, statistic="classical", **QUICK).to_frame()
    written = " + ".join(table.index).replace("a", "C(a, Sum)").replace("b", "C(b, Sum)")
    data = DATA.assign(x=DATA.x - DATA.x.mean())
    full = smf.ols(f"y ~ {written}", data).fit()
    if by == "margin":
        expected = anova_lm(full, typ=kind).loc[written.split(" + "), ["df", "F"]]
    else:  # statsmodels would put the factors first
        steps = ["1", *written.split(" + ")]
        nested = anova_lm(*(smf.ols(f"y ~ {' + '.join(steps[: i + 1])}", data).fit() for i in range(len(steps))))[1:]
        expected = np.c_[nested.df_diff, nested.ss_diff / nested.df_diff / full.mse_resid]
    assert_allclose(table[["df", "statistic"]], expected)
    assert (table.df_residual == full.df_resid).all()


@pytest.mark.parametrize("statistic", ["classical", "studentized"])
def test_each_term_permutes_its_own_residuals(backend, statistic):
    dummies = pd.get_dummies(DATA.a).to_numpy(float)
    full, reduced = hat(dummies, DATA.x), hat(DATA.x)
    result = gp.anova("y ~ x + a", DATA, statistic=statistic, **QUICK)["a"]
    moved = (DATA.y - reduced @ DATA.y).to_numpy()[gp.permutations(N, 29, rng=1, backend="numpy")]
    explained, left = (moved @ (full - reduced) * moved).sum(1), (moved - moved @ full) ** 2
    weights = (full - reduced).diagonal() / (1 - full.diagonal()) if statistic == "studentized" else np.full(N, 2 / 32)
    assert_allclose(result.null_distribution, explained / (left @ weights))


@pytest.mark.parametrize("statistic", ["classical", "studentized"])
def test_permanova_by_its_definition(backend, statistic):
    products = gower(squareform(pdist(COUNTS, "braycurtis")))
    full, reduced = hat(pd.get_dummies(DATA.a).to_numpy(float), DATA.x), hat(DATA.x)
    left = np.eye(N) - full
    moving = products if statistic == "classical" else (np.eye(N) - reduced) @ products @ (np.eye(N) - reduced)
    weights = (full - reduced).diagonal() / left.diagonal() if statistic == "studentized" else np.full(N, 2 / 32)

    def f(matrix):
        return np.sum((full - reduced) * matrix) / ((left @ matrix @ left).diagonal() @ weights)

    result = gp.permanova(COUNTS, DATA, formula="a + x", metric="braycurtis", statistic=statistic, **QUICK)["a"]
    assert result.statistic == approx(f(products))
    assert result.r_squared == approx(np.sum((full - reduced) * products) / products.trace())
    rows = gp.permutations(N, 29, rng=1, backend="numpy")
    assert_allclose(result.null_distribution, [f(moving[own][:, own]) for own in rows])


@pytest.mark.parametrize("statistic", ["classical", "studentized"])
@pytest.mark.parametrize("kind", ["free", "strata", "clusters"])
def test_one_term_is_the_one_way_permanova(kind, statistic):
    cluster = np.repeat(np.arange(7), [1, 2, 1, 1, 2, 1, 1] if kind == "clusters" else 1)
    groups = np.array(list("aabbbcc"))[cluster]
    design = {"free": None, "strata": gp.strata(cluster % 2), "clusters": gp.clusters(cluster)}[kind]
    run = partial(gp.permanova, COUNTS[: len(cluster)], metric="cityblock", statistic=statistic, design=design)
    term, one_way = run({"g": groups}, formula="g")["g"], run(groups)
    assert term.exact
    assert (term.statistic, term.pvalue) == approx((one_way.statistic, one_way.pvalue))


def repeated(seed=0, subjects=8, repeats=1):
    rng = np.random.default_rng(seed)
    who, a, b, _ = np.indices((subjects, 2, 3, repeats)).reshape(4, -1)
    y = rng.normal(size=len(a)) + rng.normal(size=subjects)[who]
    frame = {"id": who, "a": a, "b": np.array(list("kmn"))[b], "g": np.where(who < 3, "t", "c"), "y": y}
    return pd.DataFrame(frame).sample(frac=1, random_state=seed)


def test_within_subject_terms_as_in_statsmodels(backend):
    data = repeated(repeats=2).iloc[3:]
    run = partial(gp.anova, "y ~ a * b", subject="id")
    table = run(data)
    expected = AnovaRM(data, "y", "id", ["a", "b"], aggregate_func="mean").fit().anova_table
    assert_allclose(table.to_frame()[["statistic", "df", "df_residual"]], expected.iloc[:, :3])
    means = data.pivot_table("y", "id", ["a", "b"]).to_numpy().reshape(8, 2, 3)
    assert table["a"].pvalue == gp.paired_test(means[:, 0].mean(1), means[:, 1].mean(1), statistic="t").pvalue
    assert_allclose(run(data.assign(y=data.y + 1e7)).to_frame(), table.to_frame(), rtol=1e-6)


def test_between_subject_terms_permute_subjects(backend):
    data = repeated(subjects=6)
    table = gp.anova("y ~ g * b", data, subject="id", statistic="classical")
    means = data.pivot_table("y", "id", "b").to_numpy()
    group = np.arange(6) < 3
    assert table["g"].statistic == approx(stats.ttest_ind(means[group].mean(1), means[~group].mean(1)).statistic ** 2)
    profiles = means - means.mean(1, keepdims=True)
    expected = gp.permanova(profiles, group, metric="euclidean", statistic="classical")
    assert (table["b:g"].statistic, table["g:b"].pvalue) == approx((expected.statistic, expected.pvalue))


@pytest.mark.parametrize("subject", [None, "id"])
@pytest.mark.parametrize("statistic", ["classical", "studentized"])
def test_many_outcomes_are_each_their_own_test(backend, subject, statistic):
    data = repeated(repeats=2).reset_index(drop=True)
    y = RNG.normal(size=(len(data), 4, 5)) * 10.0 ** RNG.integers(-9, 9, (4, 5))
    y[:, 0, 1] = 3
    y[5, 2, 2] = np.nan
    run = partial(gp.anova, "g * b", data, subject=subject, statistic=statistic, nan_policy="omit", **QUICK)
    table, alone = run(outcomes=y, adjust=gp.tfce()), run(outcomes=y[:, 3, 4])
    for term, result in table.items():
        assert_allclose(result.null_distribution[:, 3, 4], alone[term].null_distribution)
        assert (result.pvalue[0, 1], result.n_rows[2, 2], result.enhanced.shape) == (1, len(data) - 1, (4, 5))
        assert result.statistic[2, 2] == approx(run(outcomes=y[:, 2, 2])[term].statistic)
    assert table.to_frame().loc[("b", 3, 4), "pvalue"] == alone["b"].pvalue


def test_frames_as_users_hold_them():
    expected = gp.anova("y ~ a * b + x", DATA, **QUICK).to_frame().to_numpy()
    renamed = DATA.rename(columns={"a": "soil type", "x": "age.years"}).assign(b=1 + (DATA.b == "v"), unused=None)
    formula = "y ~ `soil type` * C(b) + scale(`age.years`)"
    for frame in (renamed, pl.from_pandas(renamed), renamed.to_dict("list")):
        table = pickle.loads(pickle.dumps(gp.anova(formula, frame, **QUICK)))
        assert_allclose(table.to_frame(), expected)
        assert table["`soil type`"] is table["soil type"]
    assert list(gp.anova("y ~ .", DATA, **QUICK)) == ["a", "b", "x", "z"]
    assert gp.anova("y + z ~ a", DATA, **QUICK)["a"].to_frame().index.tolist() == ["y", "z"]
    assert_allclose(gp.anova("a * b + x", DATA, outcomes=DATA.y[::-1], **QUICK).to_frame().statistic, expected[:, 2])


@pytest.mark.parametrize("formula", ["y ~ a + x", "y ~ C(a) + I(x > 50)", "y ~ b:a + poly(x, 2)", "y ~ a + center(x)"])
def test_missing_values_follow_the_policy(formula):
    patchy = DATA.assign(x=DATA.x.mask(DATA.index == 3), a=DATA.a.mask(DATA.index == 9), z=np.nan)
    with pytest.raises(ValueError, match="missing values"):
        gp.anova(formula, patchy)
    table = gp.anova(formula, patchy, nan_policy="omit", **QUICK)
    assert_allclose(table.to_frame(), gp.anova(formula, DATA.drop([3, 9]), **QUICK).to_frame())
    assert "after dropping 2" in repr(table)


HOLED = DATA[(DATA.a != "p") | (DATA.b != "u")]


def test_an_empty_cell_costs_a_degree_of_freedom():
    assert gp.anova("y ~ a * b", HOLED, by="terms", **QUICK).to_frame().df.tolist() == [2, 1, 1]


@pytest.mark.parametrize(
    ("formula", "data", "options", "message"),
    [
        ("y ~ a * b", HOLED, {}, "b is explained by the other terms.*No row has a = 'p' and b = 'u'"),
        ("y ~ x + I(2 * x)", DATA, {"by": "terms"}, r"I\(2 \* x\) is explained"),
        ("y ~ a + c", DATA, {}, "no column 'c'"),
        ("y ~ log(c)", DATA, {}, "'c' is not defined"),
        ("y ~ a + b", DATA.assign(b="u"), {}, "b is constant"),
        ("y ~ a + b", DATA, {"design": gp.strata(DATA.b)}, "b is constant among the rows"),
        ("y ~ a - 1", DATA, {}, "intercept"),
        ("y ~ a +", DATA, {}, "cannot be read"),
        ("y ~ a | b", DATA, {}, "subject="),
        ("y ~ 1", DATA, {}, "no term"),
        ("a * b", DATA, {}, "outcomes="),
        ("y ~ a * b", repeated().query("id != 4 or b != 'm' or a"), {"subject": "id"}, "id = 4 and a = 0 and b = 'm'"),
        ("y ~ z", repeated().assign(z=range(48)), {"subject": "id"}, r"C\(z\)"),
        ("y ~ g + g:b", repeated(), {"subject": "id"}, "needs b"),
        ("y ~ b", repeated(), {"subject": "id", "design": gp.strata(repeated().a)}, "whole subjects"),
        ("y ~ b", repeated(), {"subject": "who"}, "no column 'who'"),
    ],
)
def test_refusals_name_the_cause(formula, data, options, message):
    with pytest.raises(ValueError, match=message):
        gp.anova(formula, data, **options)


def test_error_rates_of_repeated_measures_with_effects_that_vary():
    def pvalues(seed):
        data = repeated(seed, subjects=12)
        slopes = np.random.default_rng([seed, 1]).normal(size=(2, 12))[:, data.id]
        data["y"] += 2 * slopes[0] * data.a + 2 * slopes[1] * (data.b == "k")
        data["g"] = data.id < 6
        return gp.anova("y ~ g * a * b", data, subject="id", n_resamples=39, rng=seed).to_frame().pvalue

    rates = (np.array([pvalues(seed) for seed in range(250)]) <= 0.1).mean(axis=0)
    assert ((rates > 0.04) & (rates < 0.16)).all()


CLUSTER = np.repeat(np.arange(6), [2, 3, 4, 2, 5, 3])
Y, X, Z = RNG.normal(size=(3, len(CLUSTER)))
WEIGHTS = RNG.uniform(0.2, 5, len(CLUSTER))


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["unweighted", "weighted"])
@pytest.mark.parametrize("statistic", ["classical", "studentized"])
@pytest.mark.parametrize("permute", ["signs", "x"])
def test_wild_bootstrap_and_randomisation_inference(backend, permute, statistic, weights):
    x = X if permute == "signs" else np.array([0, 1, 1, 0, 0, 1.0])[CLUSTER]
    roots = np.sqrt(np.ones(len(Y)) if weights is None else weights)

    def t(y, x):
        model = np.c_[x, np.ones(len(y)), Z] * roots[:, None]
        influence = np.linalg.pinv(model)
        left = y * roots - model @ influence @ (y * roots)
        robust = (np.bincount(CLUSTER, influence[0] * left) ** 2).sum()
        variance = robust if statistic == "studentized" else left @ left / (len(y) - 3) * influence[0] @ influence[0]
        return influence[0] @ (y * roots) / np.sqrt(variance)

    if permute == "signs":
        residuals = Y - np.polyval(np.polyfit(Z, Y, 1, w=roots), Z)
        null = [t(residuals * np.take(signs, CLUSTER), x) for signs in product([1, -1], repeat=6)]
    else:
        null = [t(Y, np.take(own, CLUSTER)) for own in set(permutations([0, 0, 0, 1, 1, 1]))]
    options = {"statistic": statistic, "weights": weights, "permute": permute, "design": gp.clusters(CLUSTER)}
    result = gp.regression_test(Y, x, Z, **options)
    assert result.estimate == approx(
        smf.wls("Y ~ x + Z", pd.DataFrame({"Y": Y, "x": x, "Z": Z}), weights=roots**2).fit().params["x"]
    )
    found, expected = np.sort(result.null_distribution), np.sort(null)
    # Where clusters trade x, the default's floor under the variance holds some values back.
    assert (abs(found) <= abs(expected) + 1e-9).all()
    assert np.isclose(found[:, None], expected).any(axis=1).mean() >= (
        0.4 if (statistic, permute) == ("studentized", "x") else 1
    )


@pytest.mark.parametrize("n_levels", [3, 20])
@pytest.mark.parametrize("statistic", ["classical", "studentized"])
@pytest.mark.parametrize("permute", ["residuals", "signs"])
def test_weights_beside_a_factor(backend, permute, statistic, n_levels):
    y, x = RNG.normal(size=(2, 80))
    weights, factor = RNG.uniform(0.5, 2, 80), np.arange(80) % n_levels
    run = partial(gp.regression_test, y, x, statistic=statistic, permute=permute, **QUICK)
    result = run(pd.Categorical(factor), weights=weights)
    fit = smf.wls("y ~ x + C(f)", pd.DataFrame({"y": y, "x": x, "f": factor}), weights=weights).fit(
        cov_type="HC3" if statistic == "studentized" else "nonrobust"
    )
    assert (result.estimate, result.statistic) == approx((fit.params["x"], fit.tvalues["x"]))
    as_columns = run(np.eye(n_levels)[factor], weights=weights * 1e6)
    assert_allclose(result.null_distribution, as_columns.null_distribution)


def test_weighted_residuals_are_what_moves():
    roots = np.sqrt(WEIGHTS)
    model = np.c_[X, np.ones(len(X)), Z] * roots[:, None]
    residuals = (Y - np.polyval(np.polyfit(Z, Y, 1, w=roots), Z)) * roots
    moved = residuals[gp.permutations(len(Y), 29, rng=1, backend="numpy")]
    coefficients, squares, *_ = np.linalg.lstsq(model, moved.T)
    expected = coefficients[0] / np.sqrt(squares / (len(Y) - 3) * np.linalg.inv(model.T @ model)[0, 0])
    result = gp.regression_test(Y, X, Z, weights=WEIGHTS, statistic="classical", **QUICK)
    assert_allclose(result.null_distribution, expected)


def test_weights_of_zero_drop_rows_and_negative_ones_are_refused():
    run = partial(gp.regression_test, **QUICK)
    assert run(Y, X, weights=np.r_[0, np.ones(18)]).null_distribution == approx(run(Y[1:], X[1:]).null_distribution)
    with pytest.raises(ValueError, match="negative"):
        run(Y, X, weights=X)


@pytest.mark.parametrize("design", [None, gp.strata([0, 1, 0, 1, 0, 1]), gp.blocks([0, 0, 1, 1, 2, 2])])
def test_single_rows_trade_x(backend, design):
    y, x, z = Y[:6], X[:6], Z[:6]
    result = gp.regression_test(y, x, z, permute="x", statistic="classical", design=design)
    rows = np.unique(gp.permutations(design or 6, 20_000, rng=1, backend="numpy"), axis=0)
    others = np.c_[np.ones(6), z, np.arange(6) % 2 * (design is not None and design.kind == "strata")]
    left = np.eye(6) - others @ np.linalg.pinv(others)
    moved = x[rows] @ left
    r = moved @ left @ y / np.linalg.norm(moved, axis=1) / np.linalg.norm(left @ y)
    assert_allclose(np.sort(result.null_distribution), np.sort(r * np.sqrt((left.trace() - 1) / (1 - r * r))))


@pytest.mark.parametrize("permute", ["residuals", "x", "signs"])
def test_intervals_invert_each_kind_of_test(permute):
    run = partial(gp.regression_test, x=X, covariates=Z, weights=WEIGHTS, permute=permute, n_resamples=999, rng=1)
    high = run(Y, confidence_level=0.9).confidence_interval.high
    assert run(Y - (high + 1e-4) * X).pvalue <= 0.1 < run(Y - (high - 1e-4) * X).pvalue


def test_friedman_as_in_scipy(backend):
    y = RNG.integers(4, size=(4, 3)) * 0.1 + 10 * np.arange(4)[:, None]
    subject, treatment = np.indices(y.shape).reshape(2, -1)
    run = partial(gp.group_test, y.ravel(), treatment, statistic="friedman")
    result = run(design=gp.strata(subject))
    null = [stats.friedmanchisquare(*np.transpose(rows)).statistic for rows in product(*map(permutations, y.tolist()))]
    assert (result.statistic, result.pvalue) == approx((null[0], np.mean(np.array(null) >= null[0] - 1e-9)))
    with pytest.raises(ValueError, match="strata"):
        run()


@pytest.mark.parametrize("statistic", ["pearson", "spearman"])
def test_partial_mantel(backend, statistic):
    dx, dy, dz = map(pdist, RNG.normal(size=(3, 5, 2)))
    prepare = stats.rankdata if statistic == "spearman" else np.asarray

    def partial_r(rows):
        moved = squareform(squareform(dx)[np.ix_(rows, rows)])
        precision = np.linalg.inv(np.corrcoef([prepare(d) for d in (moved, dy, dz)]))
        return -precision[0, 1] / np.sqrt(precision[0, 0] * precision[1, 1])

    null = [partial_r(rows) for rows in permutations(range(5))]
    result = gp.mantel_test(dx, dy, given=dz, statistic=statistic)
    assert result.statistic == approx(null[0])
    assert_allclose(np.sort(result.null_distribution), np.sort(null), atol=1e-12)
    assert gp.mantel_test(dx, dy, given=3 * dy).pvalue == 1


def test_dispersions_in_one_dimension_are_levenes_test(backend):
    run = partial(gp.dispersion_test, DATA.z[:35], np.arange(35) % 5, metric="euclidean", **QUICK)
    samples = DATA.z[:35].to_numpy().reshape(7, 5).T
    assert run().statistic == approx(stats.levene(*samples).statistic)
    result = run(centre="centroid")
    assert result.statistic == approx(stats.levene(*samples, center="mean").statistic)
    residuals = result.distances - np.take(list(result.dispersions.values()), np.arange(35) % 5)
    moved = residuals[gp.permutations(35, 29, rng=1, backend="numpy")].reshape(29, 5, 7)
    assert_allclose(result.null_distribution, stats.f_oneway(*moved.swapaxes(0, 1), axis=1).statistic)


def test_distances_to_centres():
    found = gp.dispersion_test(COUNTS, DATA.a, metric="euclidean", **QUICK)
    own = COUNTS[DATA.a == "q"]
    least = optimize.minimize(lambda centre: np.linalg.norm(own - centre, axis=1).mean(), own.mean(0), tol=1e-12).fun
    assert found.dispersions["q"] == approx(least)

    products = gower(squareform(pdist(own, "braycurtis")))
    run = partial(gp.dispersion_test, COUNTS, DATA.a, metric="braycurtis", centre="centroid", **QUICK)
    assert_allclose(run().distances[DATA.a == "q"] ** 2, products.diagonal())
    assert_allclose(run(bias_adjust=True).distances[DATA.a == "q"] ** 2, products.diagonal() / (1 - 1 / len(own)))
    with pytest.raises(ValueError, match="one row of 'c'"):
        gp.dispersion_test(COUNTS[:7], list("aaabbbc"), metric="euclidean")


@pytest.mark.parametrize(("adjust", "theirs"), [("holm", "holm"), ("bonferroni", "bonferroni"), ("fdr-bh", "fdr_bh")])
@pytest.mark.parametrize("test", [gp.group_test, gp.permanova, gp.energy_test])
def test_pairwise_is_the_test_on_each_pair(test, adjust, theirs):
    options = {"n_resamples": 199, "rng": 1} | ({} if test is gp.group_test else {"metric": "precomputed"})
    y = DATA.y + (DATA.a == "p")

    def held(values):
        return values if test is gp.group_test else pdist(values.to_frame())

    table = gp.pairwise(test, held(y), DATA.a, adjust=adjust, design=gp.strata(DATA.b), **options)
    assert list(table) == [("p", "q"), ("p", "r"), ("q", "r")]
    for pair, result in table.items():
        own = DATA.a.isin(pair)
        alone = test(held(y[own]), DATA.a[own], design=gp.strata(DATA.b[own]), **options)
        assert (result.statistic, result.pvalue) == approx((alone.statistic, alone.pvalue))
    frame = table.to_frame()
    assert_allclose(frame.pvalue_adjusted, multipletests(frame.pvalue, method=theirs)[1])
    assert (("q", "p") in table) == (test is not gp.group_test)


def test_pairwise_with_many_outcomes_and_an_order():
    table = gp.pairwise(gp.group_test, DATA[["y", "z"]], DATA.a, order=list("rqp"), **QUICK)
    own = DATA[DATA.a != "p"]
    alone = gp.group_test(own[["y", "z"]], own.a, order=["r", "q"], **QUICK)
    assert_array_equal(table["r", "q"].pvalue_adjusted, np.minimum(3 * alone.pvalue_adjusted, 1))
    assert table.to_frame().loc[("r", "q", "z"), "statistic"] == approx(alone.statistic[1])


@pytest.mark.parametrize(
    ("formula", "data", "clean"),
    [
        ("y ~ I(n**2) + log(n)", {"n": np.arange(20, 56, dtype=np.int8)}, {"n": np.arange(20.0, 56)}),
        ("y ~ I(x * z)", {"x": DATA.x.sort_values()}, {}),
        ("y + z ~ a", {"z": DATA.z.sort_values()}, {}),
        (
            "y ~ I(o >= 'q')",
            {"o": pd.Categorical(DATA.a, list("rqp"), True)},
            {"o": DATA.a.map({"p": "r", "r": "p"}).fillna("q")},
        ),
        ("y ~ a * flag", {"flag": DATA.z > 0.4}, {"flag": np.where(DATA.z > 0.4, "yes", "no")}),
        ("y ~ a * I(z > 0.4) + C(b)", {"C": DATA.x, "I": DATA.x}, {}),
        ("y ~ bs(x, df=4)", {"d": np.full(N, np.nan), "df": np.full(N, np.nan)}, {}),
    ],
)
def test_expressions_see_the_data_as_they_are_meant(formula, data, clean):
    found, expected = (gp.anova(formula, dict(DATA) | own, **QUICK).to_frame() for own in (data, clean))
    assert_allclose(found, expected)


@pytest.mark.parametrize(("expression", "method"), [("I(x.shift(1))", "shift"), ("I(x.fillna(1))", "fillna")])
def test_expressions_see_the_rows_that_are_missing(expression, method):
    data = DATA.assign(x=DATA.x.mask(DATA.index % 4 == 2))
    run = partial(gp.anova, nan_policy="omit", **QUICK)
    assert_allclose(
        run(f"y ~ {expression}", data).to_frame(), run("y ~ x", data.assign(x=getattr(data.x, method)(1))).to_frame()
    )


@pytest.mark.parametrize(
    "expression",
    [
        "I(x > np.median(x))",
        "np.clip(x, *np.percentile(x, [20, 80]))",
        "I(x.gt(x.mean()))",
        "np.greater(x, x.median())",
    ],
)
def test_other_expressions_give_what_the_complete_rows_give(expression):
    data = DATA.assign(x=DATA.x.mask(DATA.index % 4 == 2))
    run = partial(gp.anova, f"y ~ {expression}", **QUICK)
    assert_allclose(run(data, nan_policy="omit").to_frame(), run(data.dropna()).to_frame())
    with pytest.raises(ValueError, match="missing"):
        run(data)


@pytest.mark.parametrize(
    "expression", ["I(x.shift(1) > 0)", "I(z.fillna(0) > x)", "I(x.ffill() > 0)", "np.sign(x.diff().gt(0) * 1)"]
)
def test_an_expression_that_could_hide_a_gap_is_refused(expression):
    with pytest.raises(ValueError, match="where x is missing"):
        gp.anova(f"y ~ {expression}", DATA.assign(x=DATA.x.mask(DATA.index == 2)), nan_policy="omit")


def test_labels_may_be_made_by_any_expression():
    k = pd.Series(np.arange(N) % 3 + 1)
    expected = gp.anova("y ~ C(k)", DATA.assign(k=k), **QUICK).to_frame()
    for expression, column in {"k ** -1": k, "k ** 2": k * 2**32, "k.fillna(1)": k.mask(k == 1)}.items():
        assert_allclose(gp.anova(f"y ~ C({expression})", DATA.assign(k=column), **QUICK).to_frame(), expected)


def test_long_whole_numbers_stay_distinct_labels():
    assert gp.anova("y ~ C(n)", DATA.assign(n=2**60 + np.arange(N) % 4), **QUICK).to_frame().df.item() == 3


def test_a_comparison_is_a_factor_and_a_boolean_outcome_is_numbers():
    data = DATA.assign(flag=np.where(DATA.z > 0.4, "yes", "no"), hit=DATA.y > 0)
    table = gp.anova("hit ~ a * I(z>0.4)", data, **QUICK)
    assert_allclose(table.to_frame(), gp.anova("I(1 * (y > 0)) ~ a * flag", data, **QUICK).to_frame())
    assert table["I(z>0.4):a"] is table["a:I(z > 0.4)"]
    assert list(gp.anova("y ~ .", repeated()[["id", "b", "y"]], subject="id")) == ["b"]


@pytest.mark.parametrize("w", [3 * DATA.x + 1e6, (3 * DATA.x).astype(np.float32)], ids=["offset", "float32"])
def test_rounding_is_no_effect_in_an_interaction(w):
    with pytest.raises(ValueError, match="a:w is explained"):
        gp.anova("y ~ a * x + a:w", DATA.assign(w=w), by="terms")


@pytest.mark.parametrize("left", ["y - z", "y / z", "y * z", "-y"])
def test_arithmetic_on_the_left_is_not_taken_for_terms(left):
    with pytest.raises(ValueError, match=r"I\(post - pre\)"):
        gp.anova(f"{left} ~ a", DATA)


def test_blocks_in_a_classical_permanova_are_fitted_but_not_tested():
    run = partial(gp.permanova, COUNTS, DATA, formula="b + a", metric="euclidean", statistic="classical", **QUICK)
    table = run(design=gp.strata(DATA.b))
    assert table["a"].statistic == approx(run()["a"].statistic)
    assert np.isnan(table["b"].pvalue)
    assert "never changes b" in repr(table)


def test_permanova_within_clusters_is_the_sum_over_its_coordinates(backend, monkeypatch):
    design = gp.clusters(np.arange(N) // 4, within=True)
    run = partial(gp.permanova, COUNTS, DATA, formula="a + x", metric="braycurtis", design=design, **QUICK)
    by_pairs = run()["a"].null_distribution
    monkeypatch.setattr(sandwiches._ByPairs, "of", lambda *arguments: None)
    assert_allclose(by_pairs, run()["a"].null_distribution)


@pytest.mark.parametrize("formula", ["y ~ a + Error(b / a)", "y ~ a + (1 | b)"])
def test_random_effects_are_sent_to_subject(formula):
    with pytest.raises(ValueError, match="subject="):
        gp.anova(formula, DATA)


def test_a_note_names_its_term():
    cluster = np.arange(N) % 6
    table = gp.anova("y ~ t + x", DATA.assign(t=cluster < 3), design=gp.clusters(cluster))
    assert "note: t: " in repr(table)


@pytest.mark.parametrize(
    "expression",
    ["x.groupby(a).shift(1)", "x.rolling(2).mean()", "np.where(np.isnan(x), z, x)", "x.combine_first(z)", "x.ffill()"],
)
def test_lags_and_fills_give_what_pandas_gives(expression):
    data = DATA.assign(x=DATA.x.mask(DATA.index % 5 == 0))
    run = partial(gp.anova, nan_policy="omit", **QUICK)
    expected = run("y ~ x", data.assign(x=eval(expression, {"np": np, **data})))
    assert_allclose(run(f"y ~ I({expression})", data).to_frame(), expected.to_frame())


def test_a_bar_inside_an_expression_is_pythons():
    data = DATA.assign(u=DATA.x > DATA.x.median(), v=DATA.z > DATA.z.median())
    expected = gp.anova("y ~ w", data.assign(w=data.u | data.v), **QUICK)
    assert_allclose(gp.anova("y ~ I(~(u | v))", data, **QUICK).to_frame(), expected.to_frame())
