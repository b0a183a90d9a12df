"""Statistics of differences whose signs flip."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gpuperm.arrangements.flips import Flips
from gpuperm.arrangements.scheme import product_cost
from gpuperm.backends.arrays import module_of, to_host
from gpuperm.layouts.partition import Partition
from gpuperm.statistics import linear, order
from gpuperm.statistics.form import Form, SignedSums
from gpuperm.statistics.ranks import mid_ranks
from gpuperm.statistics.sample import Sample
from gpuperm.statistics.statistic import Statistic
from gpuperm.statistics.studentized import pairs as studentized
from gpuperm.statistics.ties import Rounding


def signed_sum(name: str, sample: Sample, scheme: Flips, factor: float) -> Statistic:
    """`factor` times the sum of the values: any linear statistic."""
    data = sample.scaled()
    values = scheme.by_unit(data.values)
    spread = np.sqrt(data.squares if scheme.by_row else to_host((values * values).sum(axis=0)))
    rounding = Rounding(data.noise, unit=np.sqrt(data.squares))
    cost = product_cost(*values.shape)
    spread = spread * (spread > data.noise * np.sqrt(data.squares))  # every cluster sums to zero
    score = Form.of(SignedSums(values), degrees=(1,), unit=data.scale)
    return Statistic(name, score, "centred", rounding, cost, scale=data.scale * factor, spread=spread)


def mean(differences: Sample, scheme: Flips) -> Statistic:
    statistic = signed_sum("mean difference", differences, scheme, 1 / len(differences))
    return replace(statistic, estimate=to_host((differences.values / len(differences)).sum(axis=0)))


def signed_rank(differences: Sample, scheme: Flips) -> Statistic:
    xp = module_of(differences.values)
    signs = xp.sign(differences.values)
    ranks = mid_ranks(Sample(xp.abs(differences.values), differences.error))
    signed = signs * (ranks.values - (1 - xp.abs(signs)).sum(axis=0))
    statistic = signed_sum("signed-rank W+", Sample(signed, ranks.error), scheme, 0.5)
    return replace(statistic, offset=to_host(xp.abs(signed).sum(axis=0)) / 2, halves=True)


def t(differences: Sample, scheme: Flips) -> Statistic:
    data = differences.scaled()
    size = len(differences)
    if size < 2:
        raise ValueError("statistic='t' needs at least two rows in x")
    average = to_host(data.values.mean(axis=0))
    residual = to_host((Partition.whole(size).centre(data.values) ** 2).sum(axis=0))
    values = scheme.by_unit(data.values) / np.sqrt(size)
    return Statistic(
        "t",
        Form.of(
            SignedSums(values),
            linear.student_t,
            data.divisor,
            linear.residual_floor(data),
            (size - 1) ** 0.5,
            degrees=(1, 2, 2, 0),
            unit=data.scale,
        ),
        "centred",
        Rounding(data.noise, growth=(1 / (size - 1), 2)),
        product_cost(*values.shape) * 1.5,
        spread=data.varies,
        unbounded=True,
        value=linear.ratio(average, np.sqrt(residual / (size * (size - 1)))),
        estimate=average * data.scale,
    )


STATISTICS: dict[str, Callable[..., Statistic]] = {
    "studentized": studentized.mean,
    "mean": mean,
    "median": order.signed_quantile,
    "t": t,
    "rank": signed_rank,
}
