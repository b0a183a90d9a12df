"""Independent samples: one random row from each stratum."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gpuperm import settings
from gpuperm.arrangements.redraws import Picks
from gpuperm.arrangements.scheme import Cost, Scheme
from gpuperm.arrangements.shuffles import Shuffles
from gpuperm.arrangements.together import Together
from gpuperm.backends.arrays import Array, module_of, on_device
from gpuperm.backends.stream import key_of
from gpuperm.docstrings import documented
from gpuperm.engine.job import Job
from gpuperm.engine.runner import collect
from gpuperm.inputs import checks, containers, grouping, outcomes
from gpuperm.inputs.checks import Rng
from gpuperm.inputs.labels import read_labels
from gpuperm.inputs.numbers import read_numbers
from gpuperm.layouts.partition import Partition
from gpuperm.pipeline.options import Options
from gpuperm.pipeline.prepared import try_out
from gpuperm.pipeline.rows import Rows
from gpuperm.results.resamples import DrawsResult
from gpuperm.statistics import user
from gpuperm.statistics.sample import Sample
from gpuperm.statistics.statistic import Statistic
from gpuperm.statistics.ties import Rounding


@documented
def one_per_stratum(
    values: Any,
    groups: Any,
    strata: Any,
    *,
    statistic: outcomes.StatisticName = "mean",
    order: Any = None,
    equal_size: bool = False,
    shared_only: bool = True,
    n_resamples: int = 9999,
    rng: Rng = None,
    nan_policy: str = "raise",
    backend: str | None = None,
) -> DrawsResult:
    """Compare two groups many times over, each time on one random row of each from every stratum.

    The result's `share_nonnegative` describes those draws. It is not a p-value.

    Parameters
    ----------
    values, groups, strata : array-like, (rows,)
    statistic : {"mean", "median"} or callable
        First group less second, or ``f(x, y, axis)``.
    order : sequence, optional
        The two groups in order.
    equal_size : bool
        Cut the larger sample at random to the smaller's size, and give that difference less the
        difference after one random relabelling of the two samples.
    shared_only : bool
        Use only strata that hold both groups. False lets differences between strata back in.
    %(n_random, rng, nan_policy, backend)s

    Returns
    -------
    DrawsResult
        It has `distribution`, `share_nonnegative` and `plot()`.

    References
    ----------
    %(Dryer 1989)s

    Examples
    --------
    >>> gp.one_per_stratum([5, 6, 1, 9, 7], list("aabab"), [1, 1, 1, 2, 2], rng=1).share_nonnegative
    1.0
    """
    outcomes.check_statistic(statistic, user.NAMED)
    count = checks.whole(n_resamples, "n_resamples")
    options = Options(count, rng=rng, nan_policy=nan_policy, backend=backend)
    seed = options.seed
    current = options.settings
    areas = [read_labels(*column) for column in containers.split(strata, "strata")]
    given = read_numbers(values, "values"), grouping.read(groups, order)
    data, labels, *areas = Rows.of(options, *given, *areas).columns
    labels = grouping.ordered(labels, order)
    stratum = Partition.by(*(area.values for area in areas)).codes
    if labels.values.max() > 1:
        raise ValueError(f"groups must hold exactly two groups, but holds {labels.values.max() + 1}")

    shared = np.logical_and(*(np.isin(stratum, stratum[labels.values == group]) for group in (0, 1)))
    used = shared | (not checks.flag(shared_only, "shared_only"))
    if not used.any():
        raise ValueError("none of the strata holds both groups; shared_only=False compares across strata")
    # Both groups list the strata in one order, with the shared ones first.
    rows = np.flatnonzero(used)[np.lexsort((stratum[used], ~shared[used], labels.values[used]))]
    cut = [int((labels.values[rows] == 0).sum())]
    cells = [Partition.by(own) for own in np.split(stratum[rows], cut)]
    sizes = [len(own) for own in cells]
    schemes: list[Scheme] = [Picks(own.segments) for own in cells]
    if checks.flag(equal_size, "equal_size"):
        schemes += [Shuffles.free(max(sizes)), Shuffles.free(2 * min(sizes))]

    built = _statistic(current, statistic, data.take(rows).values, cut, cells)
    job = Job.single(Together(*schemes), built, 1, key_of(seed))
    draws, ran_on = collect(current, job, range(count), on_device(data.values))
    draws[np.abs(draws) <= built.rounding.tolerance(np.zeros(1), draws)] = 0
    draws *= built.scale
    return DrawsResult(
        distribution=draws[:, 0],
        share_nonnegative=np.nan if np.isnan(draws).any() else float((draws >= 0).mean()),
        n_resamples=count,
        n_rows=len(rows),
        n_dropped=len(given[0]) - len(data),
        seed=seed,
        backend=ran_on,
        statistic_name=f"{built.name} ({grouping.contrast(labels)})" + (", less the same when relabelled" * equal_size),
        design=f"one row from each of {sizes[0]} and {sizes[1]} strata" + f", cut to {min(sizes)}" * equal_size,
    )


def _statistic(
    current: settings.Settings, statistic: outcomes.StatisticName, values: Array, cut: list[int], cells: list[Partition]
) -> Statistic:
    """`values` hold the first group's rows up to `cut`, then the second's, each stratum by stratum."""
    data = None if callable(statistic) else Sample.pooled([values[:, None]]).centred
    samples = module_of(values).split(data.values[:, 0] if data else values, cut)
    function = user.named_or_given(statistic, None, 2, (2,))
    seen = try_out(current, function, [sample[own.first] for sample, own in zip(samples, cells, strict=True)])
    if seen.observed.ndim:
        raise ValueError(f"statistic must return a single number, but gave shape {seen.observed.shape}")
    gather = partial(_picked, samples)
    score = partial(_score, seen)
    cost = Cost(10, 48) * sum(map(len, cells))
    if data is None:
        return replace(seen.statistic(gather), score=score, cost=cost)
    rounding = Rounding(data.noise, unit=np.sqrt(data.squares / len(values)))
    return Statistic(function.name, partial(_both_steps, gather, score), "anywhere", rounding, cost, scale=data.scale)


def _picked(samples: list[Array], batches: list[Any]) -> list[Array]:
    """The two samples, followed for equal sizes by the two relabelled."""
    picked = [
        batch.backend.constant(sample).take(batch.positions) for sample, batch in zip(samples, batches, strict=False)
    ]
    if len(batches) == 2:
        return picked
    xp = module_of(picked[0])
    size = min(sample.shape[1] for sample in picked)
    cut, relabelled = (batch.permutations() for batch in batches[2:])
    picked = [xp.take_along_axis(s, cut[:, :size], axis=1) if s.shape[1] > size else s for s in picked]
    return [*picked, *xp.split(xp.take_along_axis(xp.concatenate(picked, axis=1), relabelled, axis=1), 2, axis=1)]


def _score(seen: user.Prepared, samples: list[Array]) -> Array:
    scores = seen.scores(slice(None), samples[:2])
    return scores - seen.scores(slice(None), samples[2:]) if samples[2:] else scores


def _both_steps(gather: user.Gather, score: Callable[[Any], Array], batch: Any) -> Array:
    return score(gather(batch))
