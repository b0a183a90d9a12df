"""Every public call with each statistic, design and kind of input, without peers: a scan for what is out of line."""

from functools import partial

import numpy as np
from scipy.spatial.distance import pdist

import gpuperm as gp
from benchmarks import peers, timing
from gpuperm.statistics import correlation, many_groups, paired, two_groups

SIZES = {24: 999, 700: 9999, 30_000: 999}
RATE = gp.of_means(np.divide)


def designs(size):
    rng = np.random.default_rng(size)
    ragged = np.sort(rng.integers(max(size // 12, 6), size=size))
    return {
        "free": (None, rng.permutation(size)),
        "ragged strata": (gp.strata(ragged), rng.permutation(size)),
        "ragged clusters": (gp.clusters(ragged), ragged),
        "tree": (gp.blocks(np.arange(size)[:, None] // [4, 2]), rng.permutation(size)),
        "series": (gp.series(np.arange(size) % 3, block=3), rng.permutation(size)),
    }


def by_design(y, x, z, unit):
    """`unit` is what the groups were given to."""
    two, five, dose = unit % 2, unit % 5, np.sin(unit)
    yield from (
        (f"two groups, {name}", partial(gp.group_test, y, two, statistic=name))
        for name in ("studentized", *two_groups.STATISTICS)
    )
    yield "two groups, quantile", partial(gp.group_test, y, two, statistic=gp.quantile(0.8))
    yield "two groups, of_means", partial(gp.group_test, np.c_[y, z + 9], two, statistic=RATE)
    for name in ("studentized", *many_groups.STATISTICS):
        yield f"five groups, {name}", partial(gp.group_test, y, five, statistic=name)
    yield from ((f"paired, {name}", partial(gp.paired_test, y, statistic=name)) for name in paired.STATISTICS)
    yield "paired, covariates", partial(gp.paired_test, y, covariates=z)
    for name in ("studentized", *correlation.STATISTICS):
        yield f"correlation, {name}", partial(gp.correlation_test, dose, y, statistic=name)
    for name in ("studentized", "classical"):
        for permute in (None, "x", "signs"):
            yield (
                f"regression, {name}, permute={permute}",
                partial(gp.regression_test, y, dose, z, statistic=name, permute=permute),
            )
        yield (
            f"anova, {name}",
            partial(gp.anova, "y ~ a * x", {"y": y, "a": peers.named(five), "x": dose}, statistic=name),
        )
    yield "pairwise", partial(gp.pairwise, gp.group_test, y, five)
    for name, statistic in {"mean": np.mean, "median": np.median, "quantile": gp.quantile(0.8)}.items():
        yield f"bootstrap, {name}", partial(gp.bootstrap, (y,), statistic, method="percentile")
    if len(y) > 1000:
        return
    points = np.c_[y, x, z]
    for name in ("studentized", "classical"):
        permanova = partial(gp.permanova, points, metric="cityblock", statistic=name)
        yield f"permanova, {name}", partial(permanova, five)
        yield f"permanova with terms, {name}", partial(permanova, {"a": two, "x": dose}, formula="a + x")
    yield "dispersion", partial(gp.dispersion_test, points, two, metric="cityblock")
    yield "energy", partial(gp.energy_test, points, five)
    yield "dcorr", partial(gp.independence_test, points, dose)
    yield "mantel", partial(gp.mantel_test, pdist(points), pdist(dose[:, None]))


def by_input(y):
    import pandas as pd

    names = np.take(["control", "treated"], np.arange(len(y)) % 2)
    many = np.random.default_rng(0).normal(size=(len(y), 20))
    for kind, convert in {
        "NumPy": np.asarray,
        "lists": np.ndarray.tolist,
        "pandas": lambda a: pd.DataFrame(a).squeeze(),
    }.items():
        yield f"two groups, {kind}", partial(gp.group_test, convert(y), convert(names))
        yield f"20 outcomes, {kind}", partial(gp.group_test, convert(many), convert(names))


def timed(call, resamples):
    try:
        return timing.duration(timing.best(lambda count: call(n_resamples=count), resamples, seconds=0.1)[0])
    except ValueError:  # such as Friedman's test without strata
        return "refused"


def report(only=""):
    for size, resamples in SIZES.items():
        y, x, z = np.random.default_rng(0).normal(size=(3, size)).round(3)
        kinds = designs(size)
        print(
            f"\n## n = {size:,}, {resamples:,} resamples\n\n| Call | {' | '.join(kinds)} |\n|---|{'--:|' * len(kinds)}"
        )
        columns = [dict(by_design(y, x, z, unit)) for _, unit in kinds.values()]
        for name in filter(lambda name: only in name, columns[0]):
            calls = (
                partial(column[name], design=design)
                for column, (design, _) in zip(columns, kinds.values(), strict=True)
            )
            print(f"| {name} | {' | '.join(timed(call, resamples) for call in calls)} |", flush=True)
        for name, call in by_input(y):
            if only in name:
                print(f"| {name} | {timed(call, resamples)} |{' |' * (len(kinds) - 1)}", flush=True)
