"""Times a public call beside its peers, checks that they agree, and formats the row."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

SECONDS = 1.0
"""Each call is repeated for about this long, and its best time counts."""


class MissingPeerError(Exception):
    pass


@dataclass
class Answer:
    statistic: object = None
    pvalue: object = None
    seconds: float | None = None
    """For a peer in another process, which times itself."""

    @classmethod
    def of(cls, result):
        return (
            result
            if isinstance(result, cls)
            else cls(getattr(result, "statistic", None), getattr(result, "pvalue", None))
        )


@dataclass
class Peer:
    name: str
    settings: list[Callable[[int], object]]
    """Ways to call it, given the number of resamples. The fastest counts."""
    share: float = 1
    """A slow peer runs this share of the resamples, and its time is scaled up."""
    target: float | None = 2


@dataclass
class Case:
    name: str
    resamples: int
    ours: Callable[[int], object]
    peers: list[Peer] = field(default_factory=list)
    remark: Callable[[float], str] | None = None


def best(call, resamples, seconds=SECONDS):
    """The least seconds that the call takes once warm, and its answer."""
    answer = Answer.of(call(resamples))
    if answer.seconds is not None:
        return answer.seconds, answer
    time.sleep(seconds / 10)  # other libraries' idle threads spin for a while
    times, deadline = [], time.perf_counter() + seconds
    while len(times) < 1 + (sum(times) < 3 * seconds) or time.perf_counter() < deadline:
        start = time.perf_counter()
        call(resamples)
        times.append(time.perf_counter() - start)
    return min(times), answer


def check(name, ours, theirs, fewest):
    """Statistics agree to rounding, and p-values within their Monte Carlo error. An exact test has one resample."""
    if theirs.statistic is not None:
        np.testing.assert_allclose(ours.statistic, theirs.statistic, rtol=1e-4, atol=1e-6, err_msg=name)
    if theirs.pvalue is not None and not np.isnan(theirs.pvalue).all():
        np.testing.assert_allclose(
            ours.pvalue, theirs.pvalue, atol=5 / math.sqrt(fewest) if fewest > 1 else 1e-6, err_msg=name
        )


def duration(seconds):
    return f"{seconds:,.1f} s" if seconds >= 9.995 else f"{1e3 * seconds:,.{0 if seconds >= 0.01 else 2}f} ms"


def goal(is_met, target):
    return f", target {target}" + " **missed**" * (not is_met)


def beside_default(call, resamples, times=2):
    """A remark on how much longer `call` takes when it is given no statistic."""

    def remark(seconds):
        taken = best(call, resamples)[0]
        return (
            f"the default takes {duration(taken)} ({taken / seconds:.1f} times{goal(taken / seconds <= times, times)})"
        )

    return remark


def row(case):
    seconds, ours = best(case.ours, case.resamples)
    cells = [case.remark(seconds)] if case.remark else []
    for peer in case.peers:
        count = max(round(case.resamples * peer.share), 1)
        try:
            taken, theirs = min((best(call, count) for call in peer.settings), key=lambda found: found[0])
        except (ImportError, MissingPeerError):
            cells.append(f"{peer.name} is missing")
            continue
        check(f"{case.name}, against {peer.name}", ours, theirs, count)
        ratio = taken * case.resamples / count / seconds
        aim = "" if peer.target is None else goal(ratio >= peer.target, f"{peer.target:g}x")
        cells.append(f"{peer.name} {duration(ratio * seconds)} ({ratio:,.{0 if ratio > 20 else 1}f}x{aim})")
    return f"| {case.name} | {case.resamples:,} | {duration(seconds)} | {'; '.join(cells)} |"


def table(title, cases, only="", seconds=math.inf):
    deadline = time.perf_counter() + seconds
    print(f"\n## {title}\n\n| Workload | Resamples | gpuperm | Peers (gpuperm's speed-up) |\n|---|--:|--:|---|")
    for case in cases:
        if only.lower() not in case.name.lower():
            continue
        try:
            is_late = time.perf_counter() > deadline
            print(f"| {case.name} | | | out of time; run it with -k |" if is_late else row(case), flush=True)
        except ImportError as error:
            print(f"| {case.name} | | | {error} |")
