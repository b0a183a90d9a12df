"""Imports run one way."""

import ast
from pathlib import Path

import pytest

import gpuperm

LAYERS = ["limits", "backends", "settings", "inputs", "designs", "arrangements", "statistics", "engine", "results"]
LAYERS += ["procedures", "proportions"]
ROOT = Path(gpuperm.__file__).parent


def imported_layers(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("gpuperm"):
            yield from (f"{node.module}.{alias.name}".split(".")[1] for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_those_below_it(layer):
    paths = [*ROOT.glob(f"{layer}.py"), *ROOT.glob(f"{layer}/*.py")]
    assert paths
    assert {name for path in paths for name in imported_layers(path)} <= set(LAYERS[: LAYERS.index(layer) + 1])
