"""Cluster mass and TFCE, on smooth noise in the shapes of EEG and of a brain."""

from functools import partial
from importlib import import_module

import numpy as np
from scipy import ndimage, sparse, stats

import gpuperm as gp
from benchmarks.peers import CORES
from benchmarks.timing import Answer, Case, Peer

RNG = np.random.default_rng(5)


def ellipsoid(*shape):
    return (np.square(np.indices(shape).T / np.divide(shape, 2) - 1).sum(-1) < 1).T


def brains(people, mask):
    """(people, voxels), as float32."""
    data = np.empty((people, mask.sum()), np.float32)
    for row in data:
        row[:] = ndimage.gaussian_filter(RNG.standard_normal(mask.shape, np.float32), 1)[mask]
    return data


def tfce(resamples, **case):
    mask = ellipsoid(50, 61, 50)
    y = brains(30, mask)
    volumes = np.zeros((*mask.shape, 16), np.float32, order="F")
    volumes[mask] = stats.ttest_1samp(RNG.choice([-1, 1], (16, len(y), 1)) * y, 0, axis=1).statistic.T

    def transform_alone(jobs, count):
        for _ in range(count // volumes.shape[-1]):
            import_module("tfce").tfce(volumes, connectivity=6, n_jobs=jobs)

    rivals = [
        Peer("tfce, its transform alone", [partial(transform_alone, jobs) for jobs in (1, CORES)], 64 / resamples, 3)
    ]
    test = partial(gp.paired_test, y, statistic="t", adjust=gp.tfce(mask=mask))
    return Case(f"TFCE, 30 x {mask.sum():,} voxels", resamples, lambda b: test(n_resamples=b), rivals, **case)


def cluster_mass(resamples):
    y = ndimage.gaussian_filter(RNG.normal(size=(24, 200, 8, 8)), (0, 3, 1, 1)).reshape(24, 200, 64)
    channels = sparse.kronsum(*[sparse.eye(8, k=1) + sparse.eye(8, k=-1)] * 2)

    def mne(jobs, count):
        test = import_module("mne.stats").spatio_temporal_cluster_1samp_test
        _, _, pvalues, _ = test(y, 2.07, count, adjacency=channels, n_jobs=jobs, verbose=False)
        return Answer(pvalue=np.sort(pvalues))

    def ours(count):
        result = gp.paired_test(y, statistic="t", adjust=gp.cluster_mass(channels, threshold=2.07), n_resamples=count)
        return Answer(pvalue=np.sort(result.cluster_table().pvalue))

    rivals = [Peer("MNE", [partial(mne, 1), partial(mne, CORES)], 2000 / resamples, 5)]
    return Case("Cluster mass, 24 x 200 times x 64 channels", resamples, ours, rivals)
