"""Runs of neighbouring positions that are sorted, or drawn from, separately."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True, eq=False)
class Segments:
    """Consecutive runs of positions, of these sizes."""

    sizes: np.ndarray

    @classmethod
    def of(cls, *sizes: int) -> "Segments":
        return cls(np.array(sizes))

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def bounds(self) -> np.ndarray:
        return np.concatenate([[0], self.sizes.cumsum()]).astype(np.int32)

    @cached_property
    def total(self) -> int:
        return int(self.bounds[-1])

    @cached_property
    def largest(self) -> int:
        return int(self.sizes.max())

    @cached_property
    def index_at(self) -> np.ndarray:
        """Each position's segment."""
        return np.arange(len(self)).repeat(self.sizes)

    @cached_property
    def start_at(self) -> np.ndarray:
        return self.bounds[:-1].repeat(self.sizes)

    @property
    def place_at(self) -> np.ndarray:
        """Each position, counted from the start of its segment."""
        return np.arange(self.total) - self.start_at

    @cached_property
    def size_at(self) -> np.ndarray:
        return self.sizes.astype(np.uint32).repeat(self.sizes)

    @cached_property
    def words(self) -> np.ndarray:
        """How many 64-position words each segment touches."""
        return (self.bounds[1:] - 1) // 64 - self.bounds[:-1] // 64 + 1
