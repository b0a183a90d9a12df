"""`scipy.stats.bootstrap`, on the engine."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import scipy

from gpuperm import settings
from gpuperm.arrangements.redraws import DRAW
from gpuperm.backends.arrays import Array, on_device, to_host
from gpuperm.designs import Design
from gpuperm.docstrings import documented
from gpuperm.engine.placement import backend_for
from gpuperm.engine.runner import Runner, with_runner
from gpuperm.inputs import frames
from gpuperm.pipeline.options import Options
from gpuperm.pipeline.rows import Rows
from gpuperm.procedures.scipy import arguments, bootstrap_intervals
from gpuperm.procedures.scipy.bootstrap_units import headline_of, units_of
from gpuperm.procedures.scipy.resampler import Resampler, tuned_name
from gpuperm.results.fields import ConfidenceInterval
from gpuperm.results.resamples import BootstrapResult
from gpuperm.statistics import summaries, user
from gpuperm.statistics.summaries import Chosen, Summary
from gpuperm.statistics.ties import PILOT


@documented
def bootstrap(
    data: Sequence[Any],
    statistic: Chosen,
    *,
    n_resamples: int = 9999,
    batch: int | None = None,
    vectorized: bool | None = None,
    paired: bool = False,
    axis: int = 0,
    confidence_level: float = 0.95,
    alternative: str = "two-sided",
    method: str = "BCa",
    bootstrap_result: Any = None,
    rng: Any = None,
    random_state: Any = None,
    design: Design | None = None,
    backend: str | None = None,
) -> BootstrapResult:
    """A bootstrap confidence interval, with the arguments and conventions of `scipy.stats.bootstrap`.

    Parameters
    ----------
    data : sequence of array-like
        The samples.
    statistic : callable, "mean", "median", quantile(q) or of_means(f)
        The names (for two samples: first less second), `np.mean`, `np.median`, `np.var` and
        `np.std` take the tuned path, as the last two do. For `of_means`, a sample is (rows, columns),
        or else the samples are paired and are the columns.
    paired : bool
        Whether the samples' observations are drawn together.
    confidence_level : float, default 0.95
    alternative : {"two-sided", "less", "greater"}
        A one-sided interval has an infinite end.
    method : {"BCa", "percentile", "basic"}
    bootstrap_result : BootstrapResult, optional
        An earlier result, whose resamples are kept and added to.
    design : Design, optional
        Strata are resampled separately, and clusters whole, with an unbiased variance.
        A `series` is drawn in circular blocks. For unpaired samples, it is a design of them laid end to end.
    backend : {"auto", "cuda", "numpy"}, optional
        With "cuda", or CuPy data, `statistic` gets CuPy arrays.
    %(n_random, scipy, rng, random_state)s

    Returns
    -------
    BootstrapResult
        It has SciPy's `confidence_interval`, `bootstrap_distribution` and `standard_error`, and `plot()`.

    References
    ----------
    %(Efron 1993)s

    Examples
    --------
    >>> result = gp.bootstrap(([3, 8, 1, 9, 4, 7, 12, 5],), np.mean, rng=1)
    >>> bool(result.confidence_interval.low < 6.125 < result.confidence_interval.high)
    True
    """
    arguments.check_vectorized(vectorized)
    axis = arguments.whole_axis(axis)
    if not hasattr(data, "__len__"):
        raise ValueError("`data` must be a sequence of samples.")
    if frames.is_frame_or_dict(data):
        raise ValueError("`data` must be a sequence of samples. Pass a frame as (frame,), or its columns in a tuple.")
    if not len(data):
        raise ValueError("`data` must contain at least one sample.")
    data = arguments.narrowed(data, statistic, axis)
    samples = arguments.samples(data, axis)
    sizes = [sample.shape[-1] for sample in samples]
    if design is not None:
        design = Rows.of(Options(design=design), arguments.observations(data, axis, sizes, paired)).design
    units = units_of(samples, paired, design)
    headline = headline_of(design, units)
    if isinstance(statistic, Summary):
        samples = arguments.for_summary(statistic, data, samples, axis, may_be_columns=paired)
    level = float(confidence_level)
    count = arguments.resamples(n_resamples, 0)
    batch = arguments.batch_size(batch)
    if not 0 <= level <= 1:
        raise ValueError(f"`confidence_level` must lie between 0 and 1, not {level}.")
    alternative = arguments.one_of(alternative, "alternative", ("two-sided", "less", "greater"), "one of")
    method = arguments.one_of(method, "method", ("percentile", "basic", "bca"))
    earlier = _earlier(bootstrap_result, count)
    seed = arguments.seed(rng, random_state)
    if isinstance(bootstrap_result, BootstrapResult) and not isinstance(rng, Integral):
        seed = bootstrap_result.seed

    current = settings.current(backend)
    if isinstance(statistic, Summary):
        function = summaries.as_function(statistic, len(samples))
    else:
        function = user.named_or_given(statistic, vectorized, len(samples), (1, 2))
    tuned = tuned_name(statistic, samples)
    done = 0 if earlier is None else earlier.shape[-1]

    def run_with(runner: Runner) -> BootstrapResult:
        run = Resampler(runner, samples, units, function, tuned, batch)
        observed = run.seen.observed
        distribution, ran_on = run.resample(seed, range(done, done + count))
        if earlier is not None:
            if earlier.shape[:-1] != observed.shape:
                raise ValueError("`bootstrap_result` is of a statistic with another shape.")
            distribution = np.hstack([earlier.reshape(observed.size, done), distribution])

        tail = (1 - level) / (2 if alternative == "two-sided" else 1)
        placed = runner.preparer(distribution.size).adopt(distribution)
        low, high = _interval(run, method, tail, placed)
        low[:] = -np.inf if alternative == "less" else low
        high[:] = np.inf if alternative == "greater" else high
        with np.errstate(invalid="ignore"):
            errors = to_host((placed - placed[:, :1]).std(axis=1, ddof=1)) if done + count > 1 else low * np.nan

        def shaped(values: np.ndarray) -> Any:
            return values.reshape(observed.shape + values.shape[1:]).astype(run.dtype, copy=False)[()]

        return BootstrapResult(
            confidence_interval=ConfidenceInterval(shaped(low), shaped(high)),
            bootstrap_distribution=shaped(distribution),
            standard_error=shaped(errors),
            statistic=shaped(observed.ravel()),
            confidence_level=level,
            method=method,
            seed=seed,
            backend=ran_on,
            statistic_name=run.seen.function.name,
            design=headline,
            n_rows=sum(len(own.clusters.codes) for own in units),
        )

    values = sum(sample.size for sample in samples)
    work = count * (DRAW.nanoseconds * sum(sizes) + values / 4)
    name = backend_for(current, work, any(map(on_device, samples)), calls_user=not tuned, values=values)
    return with_runner(current, name, run_with)


def _interval(run: Resampler, method: str, tail: float, distribution: Array) -> np.ndarray:
    observed = run.seen.observed.ravel().astype(float)
    levels = np.tile([[tail], [1 - tail]], len(observed))
    if method == "bca":
        # A tie counts half here, so the wide allowance of a p-value would only blunt the correction.
        rounding = replace(run.seen.rounding, epsilon=run.seen.rounding.epsilon / 25)
        tolerance = rounding.tolerance(observed, to_host(distribution[:, :PILOT]).T)
        levels = bootstrap_intervals.bca_levels(tail, distribution, observed, tolerance, run.jackknives())
    ends = bootstrap_intervals.quantiles(distribution, levels)
    if undefined := int(np.isnan(ends).any(axis=0).sum()):
        kind = "BCa" if method == "bca" else method
        message = (
            f"The {kind} confidence interval cannot be calculated for {undefined} of {len(observed)} outcomes: "
            "the statistic is NaN, or does not vary (constant data, or a tied median)."
        )
        warnings.warn(scipy.stats.DegenerateDataWarning(message), stacklevel=7)
    return 2 * observed - ends[::-1] if method == "basic" else ends


def _earlier(result: Any, count: int) -> np.ndarray | None:
    if result is not None and not hasattr(result, "bootstrap_distribution"):
        raise ValueError("`bootstrap_result` must have attribute `bootstrap_distribution'")
    if result is not None and result.bootstrap_distribution.size:
        return to_host(result.bootstrap_distribution)
    if not count:
        raise ValueError("Either `bootstrap_result.bootstrap_distribution.size` or `n_resamples` must be positive.")
    return None
