"""Exact tests of a sum, for two groups or pairs, when the arrangements are too many to be worth listing."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property, partial

import numpy as np

from gpuperm.arrangements.flips import Flips
from gpuperm.arrangements.scheme import Cost, Scheme
from gpuperm.arrangements.selections import Selections
from gpuperm.backends import Backend, on_backend
from gpuperm.backends.blas import serial_blas
from gpuperm.backends.unfinished import as_summed
from gpuperm.engine.calibration import Calibration, calibrate, common_scale
from gpuperm.engine.job import Job
from gpuperm.engine.runner import Runner
from gpuperm.engine.significance import Significance
from gpuperm.engine.sums import halves, shifts
from gpuperm.engine.sums.subsets import Stratum, on_grid
from gpuperm.engine.tails import Tails
from gpuperm.layouts.layout import describe_count
from gpuperm.limits import MAX_EXACT, MAX_EXACT_SECONDS, memory_limit
from gpuperm.pipeline import tiling
from gpuperm.pipeline.counted import Counted, Family
from gpuperm.pipeline.counting import KEPT_BY_DEFAULT
from gpuperm.pipeline.options import Options
from gpuperm.pipeline.prepared import PreparedTest
from gpuperm.statistics.form import FirstGroupSums, Form, SignedSums
from gpuperm.statistics.statistic import Statistic

DRAWN = 2000
"""Random resamples for the plot."""


@dataclass(frozen=True)
class _Method:
    """A way to one outcome's two tail probabilities."""

    cost: Cost
    tails: Callable[[], tuple[float, float]]
    has_grid: bool


@dataclass
class _Grid:
    """Whole numbers, and the distribution of their sum, which is worked out once for all outcomes that share it."""

    strata: list[Stratum]

    @cached_property
    def chances(self) -> np.ndarray:
        return shifts.distribution(self.strata)


def without_enumeration(options: Options, test: PreparedTest, is_family: bool) -> Counted | None:
    """None if the test is not of this kind, or is better enumerated."""
    scheme = test.scheme
    is_wanted = options.n_resamples == math.inf and not options.keep_null and options.confidence_level is None
    has_sums = isinstance(scheme, Flips) or (isinstance(scheme, Selections) and len(scheme.groups) == 2)
    if not (is_wanted and has_sums and test.rows) or (is_family and options.adjust != "fdr-bh"):
        return None
    if scheme.log_count() <= math.log(KEPT_BY_DEFAULT):  # the null distribution is then kept
        return None
    settings = replace(options.settings, executor=None)
    return on_backend("numpy", lambda host: _count(options, test, is_family, Runner(settings, host, "numpy")))


@serial_blas()
def _count(options: Options, test: PreparedTest, is_family: bool, runner: Runner) -> Counted | None:
    host: Backend = runner.backend
    if _summed(test.prepare(slice(0, 1), host)) is None:
        return None
    job = tiling.on_host(Job(test.scheme, [], test.width, None), test, host)
    tails = Tails.of(job.tiles[0].statistic.null, options.alternative, options.two_sided)
    calibration = calibrate(runner, job, tails, 0, host, keeps_all=False)
    methods = _methods(job, calibration)
    if methods is None:
        return None

    methods.reverse()
    lower, upper = np.transpose([methods.pop().tails() for _ in range(job.width)])  # each is let go of once used
    shares = np.clip(tails.count(lower, upper, 1), np.finfo(float).tiny, 1)
    total = test.scheme.count()
    n_extreme = np.array([round(Fraction(share) * total) for share in shares], dtype=object)
    spread = job.per_outcome(lambda tile: tile.statistic.spread)
    zscore = np.divide(calibration.observed, spread, out=np.full(job.width, np.nan), where=spread > 0)
    found = Significance(
        n_extreme, np.minimum(tails.multiplier * shares, 1), np.zeros(job.width), zscore, tails.sides(lower, upper)
    )

    family = Family.by_fdr(common_scale(runner, job, calibration, True), found.pvalue) if is_family else None
    drawn = np.empty((0, job.width)) if family else runner.collect(replace(job, key=0), range(DRAWN))[0]
    return Counted(job, replace(calibration, total=total), found, drawn, False, family, host.name)


def _methods(job: Job, calibration: Calibration) -> list[_Method] | None:
    """The quickest for each outcome, or None if listing is quicker. If neither will do, it is refused."""
    methods = []
    grids: dict[bytes, _Grid] = {}
    seconds = 0.0
    can_be_listed = job.scheme.log_count() <= math.log(MAX_EXACT)
    most_seconds = max(job.scheme.count() * job.nanoseconds / 1e9, 1) if can_be_listed else MAX_EXACT_SECONDS
    for tile in job.tiles:
        values = _summed(tile.statistic)
        assert values is not None
        errors = tile.statistic.rounding.relative * np.sqrt((values * values).mean(axis=0))
        for column, outcome in enumerate(np.arange(job.width)[tile.columns].tolist()):
            strata = _strata(job.scheme, values[:, column])
            method = _quickest(strata, errors[column], calibration, outcome, grids)
            methods.append(method)
            seconds += method.cost.nanoseconds / 1e9
            if seconds > most_seconds or method.cost.bytes > memory_limit() / 2:
                if can_be_listed:
                    return None
                raise _too_costly(method, seconds * job.width / len(methods), job.scheme)
    return methods


def _quickest(
    strata: list[Stratum], error: float, calibration: Calibration, outcome: int, grids: dict[bytes, _Grid]
) -> _Method:
    """Scores are sums less their mean. `grids` holds those of earlier outcomes, which untied ranks all share."""
    observed = calibration.observed[outcome]
    mean = sum(stratum.mean for stratum in strata)
    lower, upper = calibration.tails.limits(observed, calibration.tolerance[outcome])
    found = on_grid(strata, error)
    by_halves = _Method(halves.cost(strata), partial(_by_halves, strata, mean + lower, mean + upper), bool(found))
    if found is None:
        return by_halves
    whole, step = found
    key = b"".join(np.r_[len(own.values), own.chosen or 0, np.sort(own.values)].tobytes() for own in whole)
    cost = Cost(0, 0) if key in grids else shifts.cost(whole)
    if cost.nanoseconds > by_halves.cost.nanoseconds:
        return by_halves
    grid = grids.setdefault(key, _Grid(whole))
    return _Method(cost, partial(_by_shifts, grid, observed / step, calibration.tails), True)


def _by_halves(strata: list[Stratum], lower: float, upper: float) -> tuple[float, float]:
    total = math.prod(stratum.count() for stratum in strata)
    below, above = halves.tails(strata, lower, upper)
    return below / total, above / total


def _by_shifts(grid: _Grid, observed: float, tails: Tails) -> tuple[float, float]:
    chances = grid.chances
    mean = math.fsum(stratum.mean for stratum in grid.strata)
    scores = np.arange(len(chances)) - mean
    lower, upper = tails.limits(np.rint(observed + mean) - mean, np.array(1e-13 * len(chances)))
    return chances[scores <= lower].sum(), chances[scores >= upper].sum()


def _summed(statistic: Statistic) -> np.ndarray | None:
    """(positions, outcomes): the values whose first group's sum, or signed sum, is the score, if it is such a sum."""
    form = statistic.score
    if isinstance(form, Form) and form.formula is as_summed and isinstance(form.sums, FirstGroupSums | SignedSums):
        return np.asarray(form.sums.values)
    return None


def _strata(scheme: Scheme, values: np.ndarray) -> list[Stratum]:
    """A signed sum is, but for its mean, twice the sum of a random subset."""
    if not isinstance(scheme, Selections):
        return [Stratum(2 * values, None)]
    edges = scheme.segments.bounds[1:-1]
    parts = zip(np.split(values, edges), np.split(scheme.labels == 0, edges), strict=True)
    return [Stratum(own, int(is_first.sum())) for own, is_first in parts if 0 < is_first.sum() < len(own)]


def _too_costly(method: _Method, seconds: float, scheme: Scheme) -> ValueError:
    arrangements = f"an exact test of {describe_count(scheme.log_count())} arrangements"
    if not method.has_grid:
        return ValueError(
            f"n_resamples=inf asks for {arrangements}, past the limit of {MAX_EXACT:,} that can be listed, "
            "and the values lie on no grid that would spare that. Round them, use statistic='rank', "
            "or give a number of random resamples."
        )
    return ValueError(
        f"n_resamples=inf asks for {arrangements}, which would take about {seconds:,.0f} s and "
        f"{method.cost.bytes / 2**30:,.1f} GiB. The limit is {MAX_EXACT_SECONDS} s and half of the memory. "
        "Fewer distinct values would be quicker. Otherwise give a number of random resamples."
    )
