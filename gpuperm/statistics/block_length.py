"""The length of a circular bootstrap's blocks, from the autocorrelation (Politis and White 2004)."""

import math

import numpy as np
import scipy

from gpuperm.layouts.partition import Partition


def block_length(values: np.ndarray, series: Partition) -> int:
    """The longest that any column of (rows, columns) values needs for the variance of its mean."""
    longest = int(series.sizes.max())
    size = len(values)
    run = max(5, int(math.log10(size)))
    most_lags = min(math.ceil(math.sqrt(longest)) + run, longest - 1)

    # Zeros between the series keep one's end from meeting the next one's start.
    spaced = np.zeros((size + len(series) * (most_lags + run), values.shape[1]))
    centred = series.centre(values)
    spaced[series.places + series.codes * (most_lags + run)] = centred / abs(centred).max(axis=0).clip(min=1e-300)
    power = abs(scipy.fft.rfft(spaced, axis=0)) ** 2
    covariances = scipy.fft.irfft(power, len(spaced), axis=0)[: most_lags + run + 1].T
    lengths = [_for_one(own / own[0], size, run, most_lags) for own in covariances if own[0] > 0]
    return max(min(math.ceil(max(lengths, default=1)), math.ceil(3 * math.sqrt(longest)), longest // 3), 1)


def _for_one(correlations: np.ndarray, size: int, run: int, most_lags: int) -> float:
    """Lags count up to twice that at which a run of correlations first looks like noise, the later half tapering."""
    is_small = abs(correlations[1:]) < 2 * math.sqrt(math.log10(size) / size)
    quiet = np.flatnonzero(np.convolve(is_small, np.ones(run), "valid") == run)
    n_lags = min(2 * (int(quiet[0]) + 1), most_lags) if len(quiet) else most_lags
    lags = np.arange(1, n_lags + 1)
    weighted = np.minimum(2 * (1 - lags / n_lags), 1) * correlations[lags]
    spectrum = max(abs(1 + 2 * weighted.sum()), 1e-9)
    return float((1.5 * size * (2 * lags @ weighted / spectrum) ** 2) ** (1 / 3))
