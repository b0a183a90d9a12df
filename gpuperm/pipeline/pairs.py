"""What the tests of pairs share."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from gpuperm.arrangements.flips import Flips
from gpuperm.backends.arrays import Array, beside
from gpuperm.inputs.columns import Column
from gpuperm.pipeline.options import Options
from gpuperm.pipeline.prepared import PreparedTest
from gpuperm.statistics import order, user
from gpuperm.statistics.of_means import OfMeans
from gpuperm.statistics.sample import Sample
from gpuperm.statistics.summaries import Summary
from gpuperm.statistics.ties import EPSILON


def for_function(
    options: Options, scheme: Flips, function: user.Function, samples: list[Array], looped: int = 0
) -> PreparedTest:
    if len(samples) == 1 and samples[0].dtype.kind in "biu":  # so that every value has a negative
        samples = [samples[0].astype(np.int64)]
    return PreparedTest.users(options.settings, scheme, function, samples, partial(user.swapped, samples), looped)


def for_summary(summary: Summary, scheme: Flips, parts: Sequence[Column], shift: float = 0) -> PreparedTest:
    """As for a function, x - shift and y swap within pairs, and x - shift alone changes its signs."""
    if isinstance(summary, OfMeans):
        if shift:
            raise ValueError(
                "mu cannot go with of_means, since it would shift every column. Subtract it from the data."
            )
        return PreparedTest.of_all_columns(scheme, partial(summary.for_pairs, scheme=scheme), parts)

    def pooled(samples: Sequence[Array]) -> Sample:
        both = Sample.pooled(samples)
        if not shift:
            return both
        values = both.values - beside(both.values, np.repeat([[shift], [0]], len(both) // 2, axis=0))
        return Sample(values, both.error + Sample.of(values).error + abs(shift) * EPSILON)

    build = partial(
        order.paired_quantiles if len(parts) > 1 else order.signed_quantile, scheme=scheme, quantile=summary
    )
    return PreparedTest.built_in(
        scheme, build, parts, pooled if len(parts) > 1 else partial(Sample.differences, shift=shift)
    )
