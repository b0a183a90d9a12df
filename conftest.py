"""What the examples in docstrings and docs take for granted."""

import matplotlib
import numpy as np
import pytest

import gpuperm as gp

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def _example_names(doctest_namespace):
    doctest_namespace.update(gp=gp, np=np)
