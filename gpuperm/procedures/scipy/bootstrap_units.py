"""What a bootstrap draws under each design: rows, clusters or blocks."""

import numpy as np

from gpuperm.backends.arrays import Array, to_host, widened
from gpuperm.designs import Design
from gpuperm.designs.series import SeriesDesign
from gpuperm.layouts.partition import Partition
from gpuperm.procedures.scipy import arguments
from gpuperm.statistics.block_length import block_length
from gpuperm.statistics.bootstrap import Units

MOST_FIXED = 0.1
"""The largest share of the rows that may be in every resample."""


def units_of(samples: list[Array], paired: object, design: Design | None) -> list[Units]:
    """For each sample, or for all at once if they are paired."""
    sizes = [sample.shape[-1] for sample in samples]
    if paired not in {True, False}:
        raise ValueError("`paired` must be `True` or `False`.")
    if paired and len(set(sizes)) > 1:
        raise ValueError("When `paired is True`, all samples must have the same length along `axis`")
    sizes = sizes[:1] if paired else sizes
    if design is None:
        return [Units.rows(size) for size in sizes]
    sample_of = np.arange(len(sizes)).repeat(sizes)
    if isinstance(design, SeriesDesign):
        members = [samples] if paired else [[sample] for sample in samples]
        return [
            _in_blocks(Partition.by(design.sets.codes[sample_of == i]), design.block, own)
            for i, own in enumerate(members)
        ]
    clusters, strata = design.units
    if not clusters.is_constant(sample_of):
        raise ValueError("design has a cluster with rows in more than one sample; pass those with paired=True")
    own = [Partition.by(clusters.codes[sample_of == i]) for i in range(len(sizes))]
    stratum_of = strata.codes[clusters.codes]
    return [Units(part, Partition.by(stratum_of[sample_of == i][part.first])) for i, part in enumerate(own)]


def headline_of(design: Design | None, units: list[Units]) -> str:
    return "independent rows" if design is None else design.headline + _blocks(units) + _held_fixed(units)


def _in_blocks(series: Partition, block: int | None, samples: list[Array]) -> Units:
    if block is None and not arguments.all_finite(samples):
        raise ValueError("`data` must be finite numbers for the blocks' length to be estimated; give series() a block.")
    if block is None:
        columns = [to_host(widened(sample)).reshape(-1, sample.shape[-1]) for sample in samples]
        block = block_length(np.vstack(columns).T, series)
    return Units(Partition(np.arange(len(series.codes))), series, block=block)


def _blocks(units: list[Units]) -> str:
    lengths = dict.fromkeys(f"{own.block:,}" for own in units if own.block)
    return f", in circular blocks of {' and '.join(lengths)}" if lengths else ""


def _held_fixed(units: list[Units]) -> str:
    """Strata of one unit show no variance. A few are held fixed, and many are refused."""
    fixed = np.concatenate([own.fixed for own in units])
    kind = "row" if all(own.are_rows for own in units) else "cluster"
    if fixed.sum() > MOST_FIXED * sum(len(own.clusters.codes) for own in units):
        raise ValueError(
            f"{len(fixed):,} of the design's strata have a single {kind}, and so no variance to resample. "
            "They hold over a tenth of the rows: merge them with similar strata."
        )
    return f"; {len(fixed):,} with one {kind} held fixed" if len(fixed) else ""
