"""Sets of positions as bit masks: ``masks[i // 64, resample]`` holds position i in bit i % 64."""

import numpy as np

from gpuperm.backends.arrays import Array, ceil_div, module_of


def pack(members: Array) -> Array:
    """Masks from a (resamples, positions) boolean matrix."""
    xp = module_of(members)
    count, size = members.shape
    padded = xp.zeros((count, 64 * ceil_div(size, 64)), dtype=bool)
    padded[:, :size] = members
    words = xp.packbits(padded.ravel(), bitorder="little").view(np.uint64)
    return xp.ascontiguousarray(words.reshape(count, -1).T)


def unpack(masks: Array, size: int) -> Array:
    """The (resamples, positions) matrix of zeros and ones, as bytes."""
    xp = module_of(masks)
    packed = xp.ascontiguousarray(masks.T).ravel().view(np.uint8)
    return xp.unpackbits(packed, bitorder="little").reshape(masks.shape[1], -1)[:, :size]


def subset_sums(values: Array, width: int) -> Array:
    """For each run of `width` rows, the sum of every subset: (runs, 2**width, columns)."""
    xp = module_of(values)
    size, columns = values.shape
    padded = xp.zeros((64 * ceil_div(size, 64), columns))
    padded[:size] = values
    runs = padded.reshape(-1, width, columns)
    sums = xp.zeros((len(runs), 2**width, columns))
    for bit in range(width):
        sums[:, 2**bit : 2 ** (bit + 1)] = sums[:, : 2**bit] + runs[:, bit, None]
    return sums
