"""Numba loops, each for one primitive of `Backend`. They release the GIL, and are cached on disk.

Importing this package imports Numba.
"""

from gpuperm.backends.loops.draws import drawn_sums, draws
from gpuperm.backends.loops.maps import largest_clusters, largest_tfce
from gpuperm.backends.loops.order import inversions, nth_members, running_gaps
from gpuperm.backends.loops.selection import select
from gpuperm.backends.loops.sorting import argsort, arranged
from gpuperm.backends.loops.sums import group_forms, masked_sums, moved_sums, pair_sums, whole_product
from gpuperm.backends.loops.tallies import compare, finish, tail_sums

__all__ = [
    "argsort",
    "arranged",
    "compare",
    "drawn_sums",
    "draws",
    "finish",
    "group_forms",
    "inversions",
    "largest_clusters",
    "largest_tfce",
    "masked_sums",
    "moved_sums",
    "nth_members",
    "pair_sums",
    "running_gaps",
    "select",
    "tail_sums",
    "whole_product",
]
