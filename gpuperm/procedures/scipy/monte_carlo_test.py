"""`scipy.stats.monte_carlo_test`, on the engine."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from gpuperm.arrangements.simulations import Replay, UserSimulations
from gpuperm.backends.arrays import Array, on_device
from gpuperm.docstrings import documented
from gpuperm.engine.job import Job
from gpuperm.engine.runner import collect
from gpuperm.pipeline.options import Options
from gpuperm.pipeline.prepared import PreparedTest, try_out
from gpuperm.pipeline.running import run_test
from gpuperm.procedures.scipy import arguments
from gpuperm.procedures.scipy.dtypes import in_scipy_types
from gpuperm.results.fields import Description
from gpuperm.results.result import Result
from gpuperm.statistics import user


@documented
def monte_carlo_test(
    data: Any = None,
    rvs: Any = None,
    statistic: Callable[..., Any] | None = None,
    *,
    vectorized: bool | None = None,
    n_resamples: int = 9999,
    batch: int | None = None,
    alternative: str = "two-sided",
    axis: int = 0,
    sample: Any = None,
    backend: str | None = None,
) -> Result:
    """A test against simulated samples, with the arguments of `scipy.stats.monte_carlo_test`.

    `rvs` holds its own random state, so it is called in order, in the calling thread, and never
    on an executor.

    Parameters
    ----------
    data, sample : array-like, or sequence of them
        The observed sample or samples. SciPy has both names.
    rvs : callable, or sequence of them
        ``rvs(size=shape)`` simulates a sample under the null hypothesis.
    statistic : callable
    %(n_random, scipy, scipy_alternative, backend)s

    Returns
    -------
    %(result)s

    References
    ----------
    %(Hope 1968, Phipson 2010)s

    Examples
    --------
    >>> rvs = np.random.default_rng(0).standard_normal
    >>> float(gp.monte_carlo_test([4.1, 3.8, 4.4], rvs, np.mean, alternative="greater").pvalue)
    0.0001
    """
    axis = arguments.whole_axis(axis)
    data = sample if data is None else data
    arguments.check_vectorized(vectorized)
    if data is None:
        raise TypeError("monte_carlo_test() needs `data`")
    simulators, data = (rvs, data) if isinstance(rvs, Sequence) else ([rvs], [data])
    if not all(map(callable, simulators)):
        raise TypeError("`rvs` must be callable or sequence of callables.")
    if not hasattr(data, "__len__") or len(data) != len(simulators):
        raise ValueError("If `rvs` is a sequence, `len(rvs)` must equal `len(data)`.")
    function = user.Function.of(statistic, vectorized)
    samples = arguments.samples(data, axis, least=1)
    total = arguments.resamples(n_resamples)
    batch = arguments.batch_size(batch)
    alternative = arguments.one_of(alternative, "alternative", ("two-sided", "greater", "less"))
    options = Options(total, alternative, "doubled", rng=0, keep_null=False, backend=backend, local=True)

    seen = try_out(options.settings, function, samples, samples[0].ndim - 1)
    built = seen.statistic(list)
    scheme = UserSimulations(simulators, [sample.shape[-1] for sample in samples], total)
    job = Job.single(scheme, replace(built, score=partial(_scores, function), cost=scheme.cost), 1, 0, batch)
    null, ran_on = collect(options.settings, job, range(total), any(map(on_device, samples)))

    # Every outcome is judged against the same null.
    replay = PreparedTest.single(
        Replay(null[:, 0], seen.observed.size), replace(built, score=_same, gather=None), host_only=True
    )
    description = Description(
        "Monte Carlo test", "the data come from the simulated distribution", "simulation", sum(scheme.sizes)
    )
    result = run_test(options, replace(replay, shape=seen.observed.shape), description, adjust=False)
    result = replace(result, null_distribution=null.reshape(-1, *[1] * seen.observed.ndim), seed=None, backend=ran_on)
    return in_scipy_types(result, seen.observed.dtype, samples)


def _scores(function: user.Function, samples: list[Array]) -> Array:
    values = function(samples, 1)
    if values.size != len(samples[0]):
        raise ValueError(f"`statistic` must return one value for each simulated sample, but gave shape {values.shape}.")
    return values.reshape(-1, 1).astype(float)


def _same(scores: Array) -> Array:
    return scores
