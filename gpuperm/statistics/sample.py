"""Data as float64, with a bound on what rounding has already done to each value."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpuperm.backends.arrays import (
    Array,
    anywhere,
    beside,
    column_maxima,
    column_sums,
    module_of,
    moved_to,
    to_host,
    widened,
)
from gpuperm.layouts.partition import Partition
from gpuperm.statistics.intercepts import Intercepts
from gpuperm.statistics.ties import EPSILON, relative_noise

LARGEST_RESIDUE = 2.0**-30
RESIDUE_SHARE = 2.0**-36
RESIDUE_BITS = 10
"""What cancellation leaves of a zero is at most so large, so large beside a typical value, and so many bits long."""
COARSE = 1e-13
"""Input errors above this share of the largest value are larger than those of the arithmetic."""
FAR = 2**10
"""An outlier is at least this many times as far out as the other values."""
_EXPONENT = np.int64(0x7FF << 52)


@dataclass(frozen=True)
class Sample:
    """The values of some outcomes, by position."""

    values: Array
    """(rows, columns)."""
    error: Array
    """How far each value may lie from the number that was typed: 0 for whole numbers."""

    @classmethod
    def of(cls, raw: Array) -> "Sample":
        xp = module_of(raw)
        values = widened(raw)
        resolution = np.finfo(raw.dtype if raw.dtype.kind == "f" and raw.itemsize < 8 else float)
        precision = float(resolution.eps)
        binade = (values.view(np.int64) & _EXPONENT).view(float)
        xp.maximum(binade, float(resolution.smallest_normal), out=binade)  # subnormal numbers are evenly spaced
        inexact = (values != xp.rint(values)) | ((binade >= 2 / precision) & (binade < np.inf))
        return cls(values, xp.where(inexact, binade, 0) * (precision / 2))

    @classmethod
    def pooled(cls, parts: Sequence[Array]) -> "Sample":
        """The rows of all parts, for statistics that a common shift does not change."""
        samples = [cls.of(part) for part in _shifted_into_range(parts)]
        if len(samples) == 1:
            return samples[0]
        xp = module_of(parts[0])
        return cls(xp.concatenate([s.values for s in samples]), xp.concatenate([s.error for s in samples]))

    @classmethod
    def differences(cls, parts: Sequence[Array], shift: float) -> "Sample":
        """x - y - shift, or x - shift. What is zero but for rounding becomes zero."""
        xp = module_of(parts[0])
        difference, *others = map(cls.of, _shifted_into_range(parts) if len(parts) > 1 else parts)
        if shift:
            others.append(cls.of(xp.full((1, 1), shift)))
        for other in others:
            with np.errstate(invalid="ignore"):
                values = difference.values - other.values
            if anywhere(xp.isnan(values)):
                raise ValueError("x and y hold the same infinity in one row, so their difference is undefined")
            error = difference.error + other.error + cls.of(values).error
            difference = cls(xp.where(xp.abs(values) <= error, 0, values), error)
        return difference.without_residue()

    def without_residue(self) -> "Sample":
        """With zero for what the user's own arithmetic left of it, such as 0.1 + 0.2 - 0.3.

        That is tiny beside the other values and, unlike a tiny measurement, has only a few bits.
        """
        xp = module_of(self.values)
        sizes = abs(self.values)
        suspect = (sizes < LARGEST_RESIDUE) & (sizes > 0)
        if not anywhere(suspect):
            return self
        suspect &= xp.frexp(sizes)[0] * 2**RESIDUE_BITS % 1 == 0
        ordinary = xp.where(suspect | (sizes == 0), np.inf, sizes)
        suspect &= sizes < RESIDUE_SHARE * xp.where(ordinary.min(axis=0) < np.inf, middle_finite(ordinary), 0)
        return Sample(xp.where(suspect, 0, self.values), self.error)

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: np.ndarray) -> "Sample":
        rows = beside(self.values, rows)
        return Sample(self.values[rows], self.error[rows])

    def means(self, sets: Partition) -> "Sample":
        """Each set's mean, with the error that it inherits and the rounding of its sum."""
        xp = module_of(self.values)
        # About a member, so that equal values have exactly that mean.
        origin = self.values[moved_to(xp, sets.first)]
        origin = xp.where(xp.isfinite(origin), origin, 0)
        with np.errstate(invalid="ignore"):
            means = origin + sets.means(self.values - origin[moved_to(xp, sets.codes)])
        if anywhere(xp.isnan(means)):
            raise ValueError("values has both inf and -inf in one cluster, so its mean is undefined")
        magnitude = sets.means(xp.where(xp.isfinite(self.values), xp.abs(self.values), 0))
        return Sample(
            means, sets.means(self.error) + magnitude * moved_to(xp, EPSILON * (1 + sets.sizes**0.5))[:, None]
        )

    def on_host(self) -> "Sample":
        return Sample(to_host(self.values), to_host(self.error))

    @cached_property
    def centred(self) -> "Scaled":
        """Less the mean of all rows."""
        return self.scaled(Partition.whole(len(self)))

    def largest_error(self, scale: np.ndarray | float) -> np.ndarray:
        """Of each column, whose values reach about `scale`.

        A value that dwarfs all others is left out: it adds the same error to any two arrangements that could tie.
        """
        error = column_maxima(self.error)
        if not (error > COARSE * scale).any():
            return error
        xp = module_of(self.values)
        sizes = abs(self.values)
        largest = beside(sizes, column_maxima(sizes))
        is_largest = sizes == largest
        runner_up = column_maxima(xp.where(is_largest, 0, sizes))
        dwarfs = (runner_up > 0) & (runner_up * FAR * len(self) < to_host(largest))
        return np.where(dwarfs, column_maxima(xp.where(is_largest, 0, self.error)), error)

    def scaled(self, within: Partition | Intercepts | None = None) -> "Scaled":
        """Values of about unit size, centred `within` these sets if given."""
        xp = module_of(self.values)
        scale = power_of_two(column_maxima(xp.abs(self.values)))
        values = self.values / moved_to(xp, scale)
        error = self.largest_error(scale) / scale
        if within is not None:
            values = within.centre(values)
            flat = column_maxima(xp.abs(values)) < error
            if flat.any():
                values *= moved_to(xp, ~flat)
        squares = to_host(column_sums(values * values))
        deviation = np.sqrt(np.where(squares > 0, squares, 1) / len(self))
        return Scaled(values, scale, squares, relative_noise(error / deviation, 4 * EPSILON, len(self)))


@dataclass(frozen=True)
class Scaled:
    """A sample brought to unit size, with each column's sum of squares and relative noise."""

    values: Array
    scale: np.ndarray
    """A power of two per column, so that scaling rounds nothing and squares cannot overflow."""
    squares: np.ndarray
    noise: np.ndarray

    @property
    def varies(self) -> np.ndarray:
        return self.squares > 0

    @property
    def divisor(self) -> np.ndarray:
        """The sum of squares, made safe to divide by: a column of zeros then scores zero."""
        return np.where(self.varies, self.squares, 1)


def power_of_two(magnitude: np.ndarray) -> np.ndarray:
    return np.ldexp(0.5, np.frexp(magnitude)[1])


def middle_finite(values: Array) -> Array:
    """Each column's middle value, of those below infinity."""
    xp = module_of(values)
    places = xp.minimum((values < np.inf).sum(axis=0) // 2, len(values) - 1)
    return xp.sort(values, axis=0)[places, xp.arange(values.shape[1])]


def _shifted_into_range(parts: Sequence[Array]) -> Sequence[Array]:
    """Integers too large for float64, such as nanosecond times, less a central one of them."""
    wide = [part for part in parts if part.dtype in (np.int64, np.uint64)]
    if all(int(part.min()) > -(2**53) and int(part.max()) < 2**53 for part in wide):
        return parts
    if any(part.dtype.kind == "f" for part in parts):
        raise ValueError(
            "one sample has integers too large for float64, and the other has floats. "
            "Subtract one offset from both, or make both integers."
        )
    xp = module_of(parts[0])
    centre = xp.sort(wide[0], axis=0)[len(wide[0]) // 2]
    # A difference can wrap around in 64 bits, but only one so large that floats lose nothing that matters.
    rough = [part.astype(float) - centre.astype(float) for part in parts]
    exact = [part.astype(np.int64) - centre.astype(np.int64) for part in parts]
    return [xp.where(abs(far) < 2**62, near.astype(float), far) for near, far in zip(exact, rough, strict=True)]
