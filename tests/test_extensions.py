"""A new scheme and a new accumulator, each with no change to the package. And what `help` shows."""

import inspect
import re
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.spatial.distance import pdist, squareform

import gpuperm as gp
from gpuperm import settings
from gpuperm.arrangements.flips import Flips
from gpuperm.arrangements.permutations import Permutations
from gpuperm.arrangements.shuffles import Shuffles
from gpuperm.backends import open_backend
from gpuperm.backends.stream import Stream, key_of
from gpuperm.engine.accumulators.accumulator import Accumulator
from gpuperm.engine.job import Job, Tile
from gpuperm.engine.runner import with_runner
from gpuperm.layouts.layout import Layout
from gpuperm.layouts.partition import Partition
from gpuperm.statistics import paired
from gpuperm.statistics.sample import Sample

X, *COLUMNS = np.random.default_rng(0).normal(size=(8, 40)).cumsum(axis=1)
Y = np.transpose(COLUMNS)


class CyclicShifts(Permutations):
    def count(self):
        return self.layout.size

    def permutations(self, backend, source):
        size = self.layout.size
        if isinstance(source, Stream):
            shifts = backend.draws(source, np.array([size], dtype=np.uint32))
        else:
            shifts = source.ranks(backend.xp)[:, None]
        return (backend.xp.arange(size) + shifts) % size


@dataclass
class Cycle(gp.Design):
    size: int

    def __len__(self):
        return self.size

    def scheme(self):
        return CyclicShifts(Layout(np.arange(self.size)))


@pytest.mark.parametrize("n_resamples", [25, 40], ids=["random", "exact"])
@pytest.mark.parametrize("y", [Y[:, 0], Y], ids=["one", "many"])
def test_a_scheme_needs_only_its_permutations(backend, y, n_resamples):
    rows = gp.permutations(Cycle(40), n_resamples, rng=1, backend="numpy")
    assert (np.diff(rows) % 40 == 1).all()
    if n_resamples == 40:
        rows = (np.arange(40) + np.arange(40)[:, None]) % 40
    first, matrix = np.median(X) < X, squareform(pdist(y.reshape(40, -1)))
    for test, data, statistic, define in [
        (gp.correlation_test, (X, y), "pearson", lambda p: stats.zscore(X) @ stats.zscore(y[p]) / 40),
        (gp.group_test, (y, ~first), "mean", lambda p: y[p][first].mean(0) - y[p][~first].mean(0)),
        (gp.group_test, (y, ~first), "welch", lambda p: stats.ttest_ind(y[p][first], y[p][~first], equal_var=False)[0]),
        (gp.mantel_test, (pdist(X[:, None]), matrix), "pearson", lambda p: mantel(matrix[p][:, p])),
    ]:
        result = test(*data, statistic=statistic, design=Cycle(40), n_resamples=n_resamples, rng=1)
        assert result.exact == (n_resamples == 40)
        expected = np.array([define(p) for p in rows])
        assert_allclose(np.sort(result.null_distribution, axis=0), np.sort(expected, axis=0), atol=1e-10)


def mantel(matrix):
    return np.corrcoef(pdist(X[:, None]), squareform(matrix))[0, 1]


def test_what_a_bare_design_cannot_do_is_named():
    with pytest.raises(ValueError, match="no units to flip"):
        gp.paired_test(X, design=Cycle(40))
    with pytest.raises(ValueError, match="cannot drop"):
        gp.correlation_test(X, np.r_[np.nan, X[1:]], design=Cycle(40), nan_policy="omit")


@pytest.mark.parametrize("columns", [1, 7])
def test_one_batch_takes_any_weights(columns):
    batch = Shuffles.free(40).batch(open_backend("numpy"), Stream(1, 0, 5))
    for weights in (X[None], X[None] ** 2, np.array([X, -X])):
        expected = np.einsum("kj,bjm->kbm", weights, Y[batch.permutations(), :columns])
        assert_allclose(batch.weighted_sums([(weights, Y[:, :columns])]), expected)


@dataclass
class Largest(Accumulator):
    """The k largest of each resample's total over the outcomes."""

    k: int
    needs_all_outcomes = True

    def add(self, so_far, scores):
        xp, totals = scores.backend.xp, scores.values.sum(axis=1)
        return xp.sort(totals if so_far is None else xp.concatenate([so_far, totals]))[-self.k :]

    def merge(self, earlier, later):
        return np.sort(np.r_[earlier, later])[-self.k :]


def test_an_accumulator_needs_only_add_and_merge(backend):
    scheme = Flips(Partition(np.arange(40)))
    tiles = [Tile(own, paired.mean(Sample.of(Y[:, own]), scheme)) for own in (slice(0, 2), slice(2, 7))]
    job, accumulators = Job(scheme, tiles, 7, key_of(1)), [Largest(3)]
    with gp.config(max_memory=2**14):
        tally = with_runner(settings.current(), backend, lambda runner: runner.run(job, accumulators, range(500)))
    scales = job.per_outcome(lambda tile: tile.statistic.scale)
    null = gp.paired_test(Y, statistic="mean", n_resamples=500, rng=1).null_distribution / scales
    assert_allclose(tally.finish(accumulators)[0], np.sort(null.sum(axis=1))[-3:])


@pytest.mark.parametrize(
    "name", [name for name in gp.__all__ if "procedures" in getattr(getattr(gp, name), "__module__", "")]
)
def test_help_shows_every_option(name):
    function = getattr(gp, name)
    text = inspect.getdoc(function)
    described = {word for line in re.findall(r"^\**([\w, ]+) : ", text, re.MULTILINE) for word in line.split(", ")}
    assert described == set(inspect.signature(function).parameters)
    assert all(f"\n{heading}\n---" in text for heading in ("Returns", "References", "Examples"))
    assert "%(" not in text
