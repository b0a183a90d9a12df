"""What the tests of pairs share."""

from functools import partial

import numpy as np

from gpuperm.arrangements.flips import Flips
from gpuperm.backends.arrays import Array
from gpuperm.pipeline.options import Options
from gpuperm.pipeline.prepared import PreparedTest
from gpuperm.statistics import user


def for_function(
    options: Options, scheme: Flips, function: user.Function, samples: list[Array], looped: int = 0
) -> PreparedTest:
    if len(samples) == 1 and samples[0].dtype.kind in "biu":  # so that every value has a negative
        samples = [samples[0].astype(np.int64)]
    return PreparedTest.users(options.settings, scheme, function, samples, partial(user.swapped, samples), looped)
