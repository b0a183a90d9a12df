"""Who may trade places with whom."""

from gpuperm.designs.design import Design
from gpuperm.designs.given import given
from gpuperm.designs.reading import blocks, clusters, strata
from gpuperm.designs.series import series

__all__ = ["Design", "blocks", "clusters", "given", "series", "strata"]
