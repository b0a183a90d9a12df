"""`scipy.stats.permutation_test`, on the engine."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from gpuperm.arrangements.cluster_labels import ClusterLabels
from gpuperm.arrangements.permutations import Permuted
from gpuperm.arrangements.selections import relabellings
from gpuperm.arrangements.shuffles import Shuffles
from gpuperm.arrangements.together import Together
from gpuperm.backends.arrays import Array, module_of, moved_to
from gpuperm.designs import Design
from gpuperm.docstrings import documented
from gpuperm.inputs.columns import Column
from gpuperm.layouts.layout import SortLayout
from gpuperm.layouts.partition import Partition
from gpuperm.pipeline import groups, pairs
from gpuperm.pipeline.options import Options
from gpuperm.pipeline.prepared import PreparedTest
from gpuperm.pipeline.rows import Rows
from gpuperm.pipeline.running import run_test
from gpuperm.procedures.scipy import arguments
from gpuperm.procedures.scipy.dtypes import in_scipy_types
from gpuperm.results.result import Result
from gpuperm.statistics import paired, two_groups, user
from gpuperm.statistics.sample import Sample
from gpuperm.statistics.summaries import Chosen, Summary

MOVING = "the sample that an observation is in"

HYPOTHESES = {
    "independent": "the samples come from one distribution",
    "samples": "paired observations could as well have fallen in each other's samples",
    "pairings": "the samples are independent of each other",
}


@documented
def permutation_test(
    data: Sequence[Any],
    statistic: Chosen,
    *,
    permutation_type: str = "independent",
    vectorized: bool | None = None,
    n_resamples: float = 9999,
    batch: int | None = None,
    alternative: str = "two-sided",
    axis: int = 0,
    rng: Any = None,
    random_state: Any = None,
    design: Design | None = None,
    backend: str | None = None,
) -> Result:
    """A permutation test with the arguments and conventions of `scipy.stats.permutation_test`.

    Parameters
    ----------
    data : sequence of array-like
        The samples.
    statistic : callable, "mean" or "median"
        The names stand for the difference between two samples, on the tuned path.
    permutation_type : {"independent", "samples", "pairings"}
        Whether observations move between the samples, swap within pairs, or are paired anew.
    design : Design, optional
        Of the samples laid end to end for "independent", and otherwise of the paired observations.
    backend : {"auto", "cuda", "numpy"}, optional
        With "cuda", or CuPy data, `statistic` gets CuPy arrays.
    %(n_resamples, scipy, scipy_alternative, rng, random_state)s

    Returns
    -------
    %(result)s

    References
    ----------
    %(Fisher 1935, Phipson 2010)s

    Examples
    --------
    >>> gp.permutation_test(([12, 15, 11, 16], [8, 10, 9, 7]), "mean", alternative="greater").n_resamples
    70
    """
    axis = arguments.whole_axis(axis)
    kind = arguments.one_of(permutation_type, "permutation_type", (*HYPOTHESES,))
    arguments.check_vectorized(vectorized)
    if not hasattr(data, "__len__") or len(data) < (2 if kind == "independent" else 1):
        error = ValueError if hasattr(data, "__len__") else TypeError
        raise error("`data` must be a tuple containing at least two samples")
    data = arguments.narrowed(data, statistic, axis)
    samples = arguments.samples(data, axis)
    options = Options(
        n_resamples=n_resamples if n_resamples == math.inf else arguments.resamples(n_resamples),
        alternative=arguments.one_of(alternative, "alternative", ("two-sided", "greater", "less")),
        two_sided="doubled",
        design=design,
        rng=arguments.seed(rng, random_state),
        keep_null=True,
        backend=backend,
    )
    batch = arguments.batch_size(batch)
    sizes = [sample.shape[-1] for sample in samples]
    if kind != "independent" and len(set(sizes)) > 1:
        raise ValueError(
            f"with permutation_type={kind!r}, all samples in `data` must have the same length along `axis`"
        )
    rows = Rows.of(options, arguments.observations(data, axis, sizes, paired=kind != "independent"))

    if isinstance(statistic, Summary):
        test = _of_summary(options, rows, statistic, kind, arguments.for_summary(statistic, data, samples, axis))
    else:
        function = user.named_or_given(statistic, vectorized, len(samples), (2,))
        name = statistic if isinstance(statistic, str) and arguments.all_finite(samples) else None
        prepare = {"independent": _independent, "samples": _samples, "pairings": _pairings}[kind]
        test = prepare(options, rows, function, name, samples)
    description = rows.described("Permutation test", HYPOTHESES[kind])
    tuned = test.rows is not None or isinstance(statistic, Summary)
    if isinstance(test.scheme, ClusterLabels):  # the samples' lengths vary
        batch = 1
    result = run_test(options, test, description, adjust=False, batch=None if tuned else batch)
    return in_scipy_types(result, arguments.floating(samples) if tuned else test.dtype, samples)


def _of_summary(options: Options, rows: Rows, summary: Summary, kind: str, samples: list[Array]) -> PreparedTest:
    if kind == "pairings" or len(samples) > 2:
        raise ValueError(f"the {summary.name} compares two samples, independent or paired, or tests one's signs")
    if kind == "samples":
        return pairs.for_summary(summary, rows.flips(), _columns(samples))
    labels = np.arange(2).repeat([sample.shape[-1] for sample in samples])
    if trading := rows.cluster_labels(MOVING, labels):
        return groups.prepare(options, summary, trading, _columns(samples), Sample.pooled)
    moves = rows.permutations(**{MOVING: labels})
    order = moves.layout.order
    scheme = relabellings(moves, labels[order])
    return groups.prepare(options, summary, scheme, _columns(samples), lambda parts: Sample.pooled(parts).take(order))


def _independent(
    options: Options, rows: Rows, function: user.Function, name: str | None, samples: list[Array]
) -> PreparedTest:
    labels = np.arange(len(samples)).repeat([sample.shape[-1] for sample in samples])
    xp = module_of(samples[0])
    if trading := rows.cluster_labels(MOVING, labels):
        gather = partial(user.regrouped_clusters, xp.concatenate(samples, axis=-1))
        return PreparedTest.users(options.settings, trading, function, samples, gather, samples[0].ndim - 1)
    moves = rows.permutations(**{MOVING: labels})
    layout = moves.layout
    scheme = relabellings(moves, labels[layout.order])
    if name:
        build = partial(two_groups.STATISTICS[name], scheme=scheme)
        return PreparedTest.built_in(
            scheme, build, _columns(samples), lambda parts: Sample.pooled(parts).take(layout.order)
        )
    pooled = xp.concatenate(samples, axis=-1).take(moved_to(xp, layout.order), axis=-1)
    return groups.for_function(options, scheme, function, pooled, pooled.ndim - 1)


def _samples(
    options: Options, rows: Rows, function: user.Function, name: str | None, samples: list[Array]
) -> PreparedTest:
    flips = rows.flips()
    looped = samples[0].ndim - 1
    if name == "mean":
        build = partial(paired.mean, scheme=flips)
        return PreparedTest.built_in(flips, build, _columns(samples), partial(Sample.differences, shift=0))
    if len(samples) < 3:
        return pairs.for_function(options, flips, function, samples, looped)
    scheme = Shuffles(SortLayout.stratified(Partition(np.arange(len(flips.units)).repeat(len(samples)))))
    gather = partial(_dealt, module_of(samples[0]).concatenate(samples, axis=-1), flips.units.codes)
    return PreparedTest.users(options.settings, scheme, function, samples, gather, looped)


def _pairings(
    options: Options, rows: Rows, function: user.Function, name: str | None, samples: list[Array]
) -> PreparedTest:
    if rows.design is not None and rows.design.n_listed and len(samples) > 1:  # or all would move alike
        if len(samples) > 2:
            raise ValueError("a given design has one permutation for each resample, so it can pair only two samples")
        gather = partial(user.with_y_permuted, *samples)
        return PreparedTest.users(options.settings, rows.permutations(), function, samples, gather, samples[0].ndim - 1)
    scheme = Together(*[rows.permutations()] * len(samples))
    return PreparedTest.users(
        options.settings, scheme, function, samples, partial(_shuffled, samples), samples[0].ndim - 1
    )


def _columns(samples: list[Array]) -> list[Column]:
    return [Column("data", module_of(sample).moveaxis(sample, -1, 0)) for sample in samples]


def _dealt(pooled: Array, units: np.ndarray, batch: Permuted) -> list[Array]:
    """Each unit's observations are dealt to the samples in a new order."""
    backend = batch.backend
    size = len(units)
    count = pooled.shape[-1] // size
    origins = (batch.permutations() % count).astype(np.int64) * size
    return [
        user.taken(
            backend.constant(pooled),
            origins[:, i::count].take(backend.constant(units), axis=1) + backend.xp.arange(size),
        )
        for i in range(count)
    ]


def _shuffled(samples: list[Array], batches: list[Permuted]) -> list[Array]:
    return [user.permuted(sample, batch) for sample, batch in zip(samples, batches, strict=True)]
