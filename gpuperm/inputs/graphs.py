"""Graphs, as sparse matrices of their links, with a column that stands for their nodes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy

from gpuperm.inputs import frames
from gpuperm.inputs.columns import Column
from gpuperm.inputs.matrices import as_square
from gpuperm.inputs.numbers import read_numbers


def from_matrix(graph: Any, name: str = "graph") -> tuple[Any, Column]:
    index = ids = None
    if not scipy.sparse.issparse(graph):
        dense = read_numbers(graph, name, max_ndim=2).on_host()
        dense = as_square(dense) if dense.values.ndim == 2 else dense
        graph = dense.matrix
        index = dense.index
        ids = dense.ids
        graph = graph.astype(np.result_type(graph, np.float32), copy=False) if graph.dtype.kind == "f" else graph
    adjacency = scipy.sparse.csr_array(graph, dtype=float, copy=True)
    if adjacency.shape[0] != adjacency.shape[-1] or adjacency.ndim != 2:
        raise ValueError(f"{name} must be a square adjacency matrix, but has shape {adjacency.shape}")
    if not (np.isfinite(adjacency.data) & (adjacency.data >= 0)).all():
        raise ValueError(f"{name} has negative, infinite or missing (NaN) entries")
    return (adjacency > 0).astype(float), Column(name, np.arange(adjacency.shape[0]), index=index, ids=ids)


def from_networkx(graph: Any, attribute: Any, labelled: bool) -> tuple[Any, Column, Any]:
    """Also the attribute, by node. `labelled`: whether some other argument has an index to match."""
    import networkx

    nodes = list(graph)
    index = None
    if isinstance(attribute, str):
        name = attribute
        attribute = dict(graph.nodes(data=attribute))
        if all(value is None for value in attribute.values()):
            raise ValueError(f"attribute {name!r} is set on no node of the graph")
    if isinstance(attribute, Mapping):
        attribute = [attribute.get(node) for node in nodes]
    if frames.row_labels(attribute) is not None or labelled:
        import pandas as pd

        index = pd.Index(nodes, tupleize_cols=False)
    if not nodes:
        raise ValueError("graph has no nodes")
    adjacency = networkx.to_scipy_sparse_array(graph, nodes, dtype=float, weight=None)
    return adjacency, Column("graph", np.arange(len(nodes)), index=index), attribute
