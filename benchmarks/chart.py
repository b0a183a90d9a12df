"""`python -m benchmarks.chart`: draws the README's chart from the table in docs/performance.md."""

import re
from pathlib import Path

from matplotlib import pyplot

DOCS = Path(__file__).parent.parent / "docs"


def closest_peers():
    """Each workload's speed-up over its fastest peer."""
    table = (DOCS / "performance.md").read_text()
    for workload, peer, speedup in re.findall(
        r"^\| ([^|]+) \|.*\| ([^|]+), [\d,.]+ m?s \| ([\d.]+)\u00d7 \|$", table, re.M
    ):
        yield float(speedup), workload, peer


if __name__ == "__main__":
    speedups, workloads, peers = zip(*sorted(closest_peers()), strict=True)
    _, ax = pyplot.subplots(figsize=(9, 10), layout="constrained")
    colours = ["#7fa8c9" if speedup >= 1 else "#c0392b" for speedup in speedups]
    ax.barh(workloads, [speedup - 1 for speedup in speedups], left=1, color=colours)
    for place, (speedup, peer) in enumerate(zip(speedups, peers, strict=True)):
        ax.text(max(speedup, 1) * 1.08, place, f"{speedup:g}x {peer}", va="center", fontsize=9)
    ax.axvline(1, color="0.3", linewidth=0.8)
    ax.set(
        xscale="log",
        xlim=(0.02, 3000),
        ylim=(-1, len(workloads)),
        xlabel="speed-up over the fastest peer, on two CPU cores",
    )
    ax.set_xticks([0.1, 1, 10, 100], ["0.1x", "1x", "10x", "100x"])
    ax.spines[["top", "right"]].set_visible(False)
    pyplot.savefig(DOCS / "speedups.png", dpi=100)
