"""The definitions that every fast path must match, written to be obviously right."""

from fractions import Fraction

import numpy as np


def splitmix(seed, index):
    z = (seed + (index + 1) * 0x9E3779B97F4A7C15) % 2**64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return z ^ z >> 31


def keys(stream, size):
    """Bit `plane` of a key is one bit of that plane's word."""
    result = np.zeros((stream.count, size), dtype=np.uint64)
    for row in range(stream.count):
        seed = splitmix(stream.key, stream.first + row)
        for plane in range(64):
            words = np.array([splitmix(seed, (plane << 32) + word) for word in range(-(-size // 64))], dtype=np.uint64)
            result[row] = result[row] << np.uint64(1) | np.unpackbits(words.view(np.uint8), bitorder="little")[:size]
    return result


def argsort(stream, sizes):
    segment = np.arange(len(sizes)).repeat(sizes)
    return np.array([np.lexsort((row, segment)) for row in keys(stream, len(segment))])


def draw(stream, row, position, bound):
    seed = splitmix(stream.key, stream.first + row)
    for attempt in range(1000):
        half = splitmix(seed, (attempt << 32) + position // 2) >> 32 * (position % 2) & 0xFFFFFFFF
        if half * bound % 2**32 >= 2**32 % bound:
            return half * bound >> 32
    raise AssertionError


def typed(values):
    """The decimals that these numbers print as, exactly."""
    return [Fraction(str(value)) for value in values]


def exact_pvalues(null, observed, centre=0):
    """(less, greater, absolute), with no tolerance: for exact fractions."""
    tests = (lambda t: t <= observed, lambda t: t >= observed, lambda t: abs(t - centre) >= abs(observed - centre))
    return [sum(map(test, null)) / len(null) for test in tests]


def found_pvalues(test, *data, **options):
    tails = ({"alternative": "less"}, {"alternative": "greater"}, {"two_sided": "absolute"})
    return [test(*data, n_resamples=float("inf"), **tail, **options).pvalue for tail in tails]


def cluster_at(heights, links, node, level):
    """The nodes that can be reached from this one without going below the level, on its side."""
    inside = np.sign(heights[node]) * heights >= level
    found = np.arange(len(heights)) == node
    while ((grown := found | (links[found].any(axis=0) & inside)) != found).any():
        found = grown
    return found


def enhanced(heights, links, kind, threshold=0, e=0.5, h=2):
    """Cluster mass, cluster extent or TFCE, by finding the connected set at every height. NaN is no part of any."""
    heights, links = np.where(np.isnan(heights), 0, heights), links | links.T
    values = np.zeros(len(heights))
    for node in np.flatnonzero(abs(heights) > threshold):
        if kind == "tfce":
            levels = np.unique(np.r_[0, abs(heights)[abs(heights) <= abs(heights[node])]])
            sizes = np.array([cluster_at(heights, links, node, level).sum() for level in levels[1:]])
            values[node] = sizes**e @ np.diff(levels ** (h + 1)) / (h + 1)
        else:
            members = cluster_at(heights, links, node, np.nextafter(threshold, np.inf))
            values[node] = abs(heights[members]).sum() if kind == "mass" else members.sum()
    return values * np.sign(heights)
