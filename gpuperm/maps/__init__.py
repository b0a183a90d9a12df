"""Inference on maps: outcomes that lend strength to their neighbours."""

from gpuperm.maps.enhancements import Enhancement, cluster_extent, cluster_mass, tfce

__all__ = ["Enhancement", "cluster_extent", "cluster_mass", "tfce"]
