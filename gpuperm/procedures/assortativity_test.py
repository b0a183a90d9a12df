"""The test of a network's assortativity."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuperm.arrangements.cluster_labels import ClusterLabels
from gpuperm.arrangements.selections import relabellings
from gpuperm.designs import Design
from gpuperm.docstrings import documented
from gpuperm.engine.tails import Alternative, TwoSided
from gpuperm.inputs import checks, graphs
from gpuperm.inputs.checks import Rng
from gpuperm.inputs.columns import Column
from gpuperm.inputs.labels import read_labels, read_numbers_or_labels
from gpuperm.inputs.numbers import read_numbers
from gpuperm.layouts.layout import Layout
from gpuperm.pipeline.options import NanPolicy, Options
from gpuperm.pipeline.prepared import PreparedTest
from gpuperm.pipeline.rows import Rows
from gpuperm.pipeline.running import run_test
from gpuperm.results.result import Result
from gpuperm.statistics import network
from gpuperm.statistics.sample import Sample


@documented
def assortativity_test(
    graph: Any,
    attribute: Any,
    *,
    statistic: str = "auto",
    n_resamples: float = 9999,
    stop_after: int | None = None,
    alternative: Alternative = "two-sided",
    two_sided: TwoSided | None = None,
    design: Design | None = None,
    rng: Rng = None,
    nan_policy: NanPolicy = "raise",
    keep_null: bool | None = None,
    backend: str | None = None,
) -> Result:
    """Test whether linked nodes are alike, by permuting an attribute among the nodes.

    Parameters
    ----------
    graph : sparse or dense adjacency matrix, or NetworkX graph
        Directed if asymmetric. As in NetworkX, weights play no part.
    attribute : array-like, mapping or str
        A value for each node. For a NetworkX graph, also a mapping from nodes or an attribute's name.
    statistic : {"auto", "numeric", "categorical"}
        Newman's coefficient. "auto" is "numeric" for numbers and "categorical" for labels.
    %(n_resamples, stop_after, alternative, design, rng, nan_policy, keep_null, backend)s

    Returns
    -------
    %(result)s

    References
    ----------
    %(Newman 2003)s

    Examples
    --------
    >>> two_couples = [[0, 1, 0, 0], [1, 0, 0, 0], [0, 0, 0, 1], [0, 0, 1, 0]]
    >>> gp.assortativity_test(two_couples, ["a", "a", "b", "b"]).statistic
    1.0
    """
    options = Options.of(locals())
    checks.choice(statistic, "statistic", ("auto", "numeric", "categorical"))
    if hasattr(graph, "adj") and hasattr(graph, "is_directed"):
        adjacency, nodes, attribute = graphs.from_networkx(
            graph, attribute, design is not None and design.index is not None
        )
    else:
        adjacency, nodes = graphs.from_matrix(graph)
    readers: dict[str, Callable[[Any, str], Column]] = {
        "auto": read_numbers_or_labels,
        "numeric": read_numbers,
        "categorical": read_labels,
    }
    rows = Rows.of(options, nodes, readers[statistic](attribute, "attribute").on_host())
    nodes, values = rows.columns
    scheme = rows.cluster_labels("attribute", values.values) or rows.permutations(attribute=values.values)
    layout = Layout(np.arange(len(rows))) if isinstance(scheme, ClusterLabels) else scheme.layout
    kept = nodes.values[layout.order]
    adjacency = adjacency[kept][:, kept]
    if not adjacency.nnz:
        raise ValueError("graph has no edges")

    edges = network.Edges.of(adjacency)
    values = values.take(layout.order)
    if values.levels is None:
        test = PreparedTest.single(scheme, network.numeric(edges, Sample.pooled([values.matrix])))
    elif len(values.levels) > 1:
        by_label = scheme if isinstance(scheme, ClusterLabels) else relabellings(scheme, values.values)
        test = PreparedTest.single(by_label, network.categorical(edges))
    else:
        raise ValueError(f"attribute must hold at least two labels, but holds only {values.levels[0]!r}")
    hypothesis = "the attribute does not depend on a node's place in the graph"
    kind = "numeric" if values.levels is None else "categorical"
    description = rows.described(
        "Permutation test of assortativity",
        hypothesis,
        f"{kind}, unweighted",
        shows_null_mean=not layout.is_free,
    )
    return run_test(options, test, description)
