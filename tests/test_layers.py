"""Imports run one way, and `procedures` holds only what users call."""

import ast
from pathlib import Path

import pytest

import gpuperm

LAYERS = ["limits", "docstrings", "backends", "settings", "inputs", "layouts", "arrangements", "designs", "maps"]
LAYERS += ["statistics", "engine", "results", "pipeline", "procedures", "proportions", "datasets"]
ROOT = Path(gpuperm.__file__).parent


def imported_layers(source):
    """Importing the package itself counts as the layer "", which is above all."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), "imports are absolute"
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            paths = [f"{prefix}{alias.name}.".split(".") for alias in node.names]
            yield from (path[1] for path in paths if path[0] == "gpuperm")


def test_every_form_of_import_is_seen():
    source = "import gpuperm.a.b, os\nfrom gpuperm import c\ndef f():\n from gpuperm.d import e\n import gpuperm"
    assert list(imported_layers(source)) == ["a", "c", "d", ""]


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_those_below_it(layer):
    paths = [*ROOT.glob(f"{layer}.py"), *ROOT.glob(f"{layer}/**/*.py")]
    assert paths
    imported = {name for path in paths for name in imported_layers(path.read_text())}
    assert imported <= set(LAYERS[: LAYERS.index(layer) + 1])


def test_every_part_is_in_a_layer():
    assert {path.relative_to(ROOT).parts[0].removesuffix(".py") for path in ROOT.rglob("*.py")} == {
        *LAYERS,
        "__init__",
        "__main__",
    }


def test_each_procedure_is_named_for_its_call():
    assert {path.stem for path in ROOT.glob("procedures/[!_]*.py")} <= set(gpuperm.__all__)
