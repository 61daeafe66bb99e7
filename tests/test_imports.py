"""Imports point one way, and the core is independent of the application."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import aspect_jax

PACKAGE = Path(aspect_jax.__file__).parent
CORE = ["trees", "engine", "models", "optim"]
APPLICATION = [
    "io",
    "data",
    "contextual",
    "config",
    "inference",
    "training",
    "labeling",
    "report",
    "studies",
    "estimator",
    "cli",
]
LAYERS = ["errors", "limits", *CORE, *APPLICATION]
ALLOWED_IMPORTS = {layer: set(LAYERS[: index + 1]) for index, layer in enumerate(LAYERS)} | {
    "engine": {"trees", "engine"},
    "models": {"engine", "models"},
    "optim": {"engine", "optim"},
    "data": {"errors", "limits", "trees", "io", "data"},
    "cli": {*LAYERS, "__version__"},
}


def find_imported_layers(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{path} has a relative import"
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = [(prefix + alias.name).split(".") for alias in node.names]
            yield from (name[1] for name in names if name[0] == "aspect_jax")


def test_every_module_belongs_to_a_layer():
    layers = {path.relative_to(PACKAGE).parts[0].removesuffix(".py") for path in PACKAGE.rglob("*.py")}
    assert layers == {*LAYERS, "__init__", "__main__"}


@pytest.mark.parametrize("layer", LAYERS)
def test_layer_imports_only_lower_layers(layer):
    paths = [*PACKAGE.glob(f"{layer}/**/*.py"), *PACKAGE.glob(f"{layer}.py")]
    violations = {
        (path.name, name)
        for path in paths
        for name in find_imported_layers(path)
        if name not in ALLOWED_IMPORTS[layer]
    }
    assert not violations


def test_core_loads_no_application_module_and_tree_scan_loads_no_flax():
    program = """
import sys
from aspect_jax import batch_trees, parse_tree, tree_scan
print(*sys.modules)
from aspect_jax import TreeEncoder
import aspect_jax.optim.optimizers, aspect_jax.optim.step
print(*sys.modules)
"""
    output = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    functional_modules, core_modules = (set(line.split()) for line in output.splitlines())
    assert "aspect_jax.engine.scan" in functional_modules
    assert "flax" not in functional_modules
    assert not core_modules & {"sklearn", "ml_collections", *(f"aspect_jax.{layer}" for layer in APPLICATION)}
