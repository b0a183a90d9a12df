"""How often the plain and the default statistics reject at 5%, on simulated data. Nothing here is timed."""

from functools import partial

import numpy as np
from scipy.signal import lfilter
from scipy.special import ndtri

import gpuperm as gp

SETS = 4000
RUN = {"n_resamples": 399}
PLAIN = {gp.correlation_test: "pearson", gp.regression_test: "classical", gp.permanova: "classical"}


def by_column(test, make, **options):
    """`make(normal)` gives the arguments, with a data set in each column of the outcome."""

    def pvalues(statistic):
        found = []
        for seed in range(8):  # columns share their resamples and their x, so several runs are pooled
            rng = np.random.default_rng(seed)
            data = make(lambda *rows, rng=rng: rng.normal(size=(*rows, SETS // 8)))
            found.append(test(*data, statistic=statistic or PLAIN.get(test, "mean"), rng=seed, **RUN, **options).pvalue)
        return np.concatenate(found)

    return pvalues


def one_by_one(test, make, **options):
    """The least adjusted p-value of each data set, or its only one."""

    def pvalue(statistic, seed):
        rng = np.random.default_rng(seed)
        data = make(lambda *shape: rng.normal(size=shape))
        result = test(*data, statistic=statistic or PLAIN.get(test, "mean"), rng=seed, **RUN, **options)
        return result.pvalue if result.pvalue_adjusted is None else result.pvalue_adjusted.min()

    return lambda statistic: np.array([pvalue(statistic, seed) for seed in range(SETS // 4)])


def two(n1, n2, spread=1, shift=0):
    return by_column(gp.two_sample_test, lambda normal: (spread * normal(n1) + shift, normal(n2)))


def groups(sizes, spreads=1, means=0):
    labels = np.arange(len(sizes)).repeat(sizes)
    spread, mean = (np.broadcast_to(values, len(sizes))[labels, None] for values in (spreads, means))
    return by_column(gp.group_test, lambda normal: (normal(len(labels)) * spread + mean, labels))


def strata(effects):
    site = np.arange(400) // 200
    treated = np.arange(400) % np.where(site, 2, 10) == 0
    shifts = (treated * np.take(effects, site))[:, None]
    return by_column(gp.group_test, lambda normal: (normal(400) + shifts, treated), design=gp.strata(site))


def clusters(counts, spreads=1, means=0):
    labels = np.arange(len(counts)).repeat(counts)
    cluster = np.arange(len(labels)).repeat(np.resize([2, 5, 11, 3, 20], len(labels)))
    spread, mean = (np.broadcast_to(values, len(counts))[labels, None] for values in (spreads, means))

    def make(normal):
        return (normal(len(labels)) * spread / 2 + mean)[cluster] + normal(len(cluster)), labels[cluster]

    return by_column(gp.group_test, make, design=gp.clusters(cluster))


def ragged_within(count, effect=0):
    """Each cluster has a slope of its own."""
    cluster = np.arange(count).repeat(np.resize([4, 10, 22, 6, 40], count))

    def make(normal):
        x = normal(len(cluster))[:, :1] + normal(count)[cluster, :1] / 2
        return normal(count)[cluster] * (1 + x) / 2 + normal(len(cluster)) + effect * x, x

    return by_column(gp.regression_test, make, design=gp.clusters(cluster))


def drifting(against):
    def make(normal):
        series = lfilter([1], [1, -0.9], normal(300), axis=0)[100:]
        other = lfilter([1], [1, -0.9], normal(300)[:, 0])[100:]
        return np.arange(200) if against == "time" else other, series

    return by_column(gp.correlation_test, make, design=gp.series(200))


def within_clusters(count):
    cluster, treated = np.divmod(np.arange(20 * count), 20)
    treated %= 2

    def make(normal):
        return normal(count)[cluster] * treated[:, None] + normal(len(cluster)) / 2, treated

    return by_column(gp.group_test, make, design=gp.clusters(cluster, within=True))


def slope(test, effect=0, growing=True):
    def make(normal):
        x = normal(100)[:, :1]
        y = normal(100) * (np.abs(x) if growing else 1) + effect * x
        return (x, y) if test is gp.correlation_test else (y, x, normal(100)[:, 0])

    return by_column(test, make)


def permanova(dispersion, shift=0):
    first = np.arange(50) < 10
    scale, offset = np.where(first, dispersion, 1)[:, None], shift * first[:, None]
    return one_by_one(gp.permanova, lambda normal: (normal(50, 20) * scale + offset, first), metric="euclidean")


def term(name, formula, frame, make, **options):
    def anova(y, **run):
        return gp.anova(formula, frame, outcomes=y, **run)[name]

    PLAIN[anova] = "classical"
    return by_column(anova, lambda normal: (make(normal),), **options)


def factorial(name):
    """Cells of 8 to 30 rows, in which the small ones are the more spread out. The other terms have large effects."""
    a, b = np.divmod(np.arange(6).repeat([8, 12, 30, 10, 20, 30]), 3)
    x = np.random.default_rng(0).normal(size=len(a))
    effects = {"a": a - 0.5, "b": b - 1, "a:b": (a - 0.5) * (b - 1), "x": x}
    mean = 3 * sum(effect for other, effect in effects.items() if other != name)
    spread = (3 - b) * (abs(x) if name == "x" else 1)
    frame = {"a": a, "b": b, "x": x}
    written = name.replace("b", "C(b)")
    return term(written, "a * C(b) + x", frame, lambda normal: normal(len(a)) * spread[:, None] + mean[:, None])


def repeated(name):
    """10 and 20 subjects, of whom the few vary twice as much. Each has effects of their own, which average 0."""
    who, a, b = np.indices((30, 2, 3)).reshape(3, -1)
    spread = np.where(who < 10, 2, 1)[:, None]
    frame = {"id": who, "a": a, "b": np.take(list("uvw"), b), "g": who < 10}

    def make(normal):
        own = normal(30)[who] + normal(30)[who] * a[:, None] + 2 * normal(30)[who] * (b == 0)[:, None]
        return (own + normal(len(who))) * spread

    return term(name, "g * a * b", frame, make, subject="id")


def permanova_term(dispersion):
    """Beside a gradient that is far stronger than the noise."""
    frame = {"g": np.arange(50) < 10, "x": np.random.default_rng(0).normal(size=50)}
    scale = np.where(frame["g"], dispersion, 1)[:, None]

    def permanova(data, **run):
        return gp.permanova(data, frame, formula="g + x", metric="euclidean", **run)["g"]

    PLAIN[permanova] = "classical"
    return one_by_one(permanova, lambda normal: (normal(50, 20) * scale + 2 * frame["x"][:, None],))


def clustered_regression(permute):
    cluster = np.arange(20).repeat(np.resize([2, 5, 11, 3, 20], 20))
    weights = np.random.default_rng(0).uniform(0.5, 2, len(cluster))

    def make(normal):
        x = normal(20)[cluster, :1]
        return normal(20)[cluster] * abs(x) + normal(len(cluster)), x, normal(len(cluster))[:, 0]

    return by_column(gp.regression_test, make, design=gp.clusters(cluster), permute=permute, weights=weights)


def skewed(size):
    return by_column(gp.paired_test, lambda normal: (np.exp(normal(size)) - np.exp(0.5),))


def rare(n1, n2, rates):
    return by_column(
        gp.two_sample_test, lambda normal: [normal(n) < ndtri(p) for n, p in zip((n1, n2), rates, strict=True)]
    )


TRUE_NULLS = {
    "20 against 60, spreads 2:1": partial(two, 20, 60, 2),
    "Strata with 10% and 50% treated, and opposite effects": partial(strata, [-0.8, 0.8]),
    "Groups of 10, 20 and 40, spreads 3:2:1": partial(groups, [10, 20, 40], [3, 2, 1]),
    "Lognormal differences, n = 100": partial(skewed, 100),
    "Correlation, spread growing with x": partial(slope, gp.correlation_test),
    "Regression, spread growing with x": partial(slope, gp.regression_test),
    "30 against 90 ragged clusters, spreads 3:1": partial(clusters, [30, 90], [3, 1]),
    "10, 15 and 30 ragged clusters, spreads 3:2:1": partial(clusters, [10, 15, 30], [3, 2, 1]),
    "Treated within 8 clusters, whose effects differ": partial(within_clusters, 8),
    "An x that varies within 20 ragged clusters, whose slopes differ": partial(ragged_within, 20),
    "Two series of 200, each with a lag-one correlation of 0.9": partial(drifting, "another"),
    "Max-T over 50 outcomes, 15 against 45, spreads 2:1": lambda: one_by_one(
        gp.two_sample_test, lambda normal: (2 * normal(15, 50), normal(45, 50))
    ),
    "PERMANOVA, 10 against 40, dispersions 2:1": partial(permanova, 2),
    "ANOVA, unequal cells and spreads: a factor of two levels": partial(factorial, "a"),
    "The same: a factor of three levels": partial(factorial, "b"),
    "The same: their interaction": partial(factorial, "a:b"),
    "The same: a covariate": partial(factorial, "x"),
    "Repeated measures, 10 against 20 subjects, spreads 2:1: between": partial(repeated, "g"),
    "The same: within": partial(repeated, "b"),
    "The same: two factors within": partial(repeated, "a:b"),
    "The same: between by within": partial(repeated, "g:b"),
    "PERMANOVA's term beside a gradient, dispersions 2:1": partial(permanova_term, 2),
    "The same, with equal dispersions": partial(permanova_term, 1),
    "Wild bootstrap, 20 ragged and weighted clusters, spread growing with x": partial(clustered_regression, "signs"),
    "**Still wrong:** the same, with the clusters trading x": partial(clustered_regression, "x"),
    "**Still wrong:** 4 against 12, spreads 3:1": partial(two, 4, 12, 3),
    "**Still wrong:** 10 against 30 ragged clusters, spreads 3:1": partial(clusters, [10, 30], [3, 1]),
    "**Still wrong:** a trend in 200 rows with a lag-one correlation of 0.9": partial(drifting, "time"),
    "**Still wrong:** lognormal differences, n = 15": partial(skewed, 15),
}
REAL_EFFECTS = {
    "20 against 20": partial(two, 20, 20, 1, 0.9),
    "10 against 40": partial(two, 10, 40, 1, 1),
    "Rare events, 40 against 400": partial(rare, 40, 400, (0.15, 0.03)),
    "Strata with 10% and 50% treated": partial(strata, [0.33, 0.33]),
    "Groups of 10, 20 and 40": partial(groups, [10, 20, 40], 1, [0.9, 0.3, 0]),
    "Regression": partial(slope, gp.regression_test, 0.28, growing=False),
    "10 against 30 ragged clusters": partial(clusters, [10, 30], 1, [0.7, 0]),
    "An x that varies within 20 ragged clusters": partial(ragged_within, 20, 0.45),
    "PERMANOVA, 10 against 40": partial(permanova, 1, 0.33),
}


def report(only=""):
    print("\n| Data | Truth | Plain | Default |\n|---|---|--:|--:|")
    for truth, cases in (("no effect", TRUE_NULLS), ("an effect", REAL_EFFECTS)):
        for name, case in cases.items():
            if only.lower() not in name.lower():
                continue
            plain, default = (100 * np.mean(case()(statistic) <= 0.05) for statistic in (None, "studentized"))
            print(f"| {name} | {truth} | {plain:.1f} | {default:.1f} |", flush=True)
