"""Rules that hold for the whole package."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

import mmsiou

PACKAGE_DIRECTORY = Path(mmsiou.__file__).parent
# A layer may import only those before it. `__init__` exports names from `utils`.
LAYERS = [
    "errors", "utils", "__init__", "registry", "ops", "structures", "io", "tiling", "datasets",
    "evaluation", "models", "engine", "visualization", "inference", "analysis", "apis", "cli",
]  # fmt: skip


def list_source_files(layer):
    directory = PACKAGE_DIRECTORY / layer
    return list(directory.rglob("*.py")) if directory.is_dir() else [directory.with_suffix(".py")]


def find_imported_modules(source, package):
    """Return the absolute names of what `source`, a module in `package`, imports from mmsiou."""
    names = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names.update(f"{module}.{alias.name}" for alias in node.names)
    return {name for name in names if name.startswith("mmsiou.")}


def find_layer_imports(layer):
    paths = list_source_files(layer)
    assert paths
    return {
        name
        for path in paths
        for name in find_imported_modules(
            path.read_text(encoding="utf-8"),
            ".".join(path.relative_to(PACKAGE_DIRECTORY.parent).parent.parts),
        )
    }


def test_absolute_relative_and_nested_imports_are_all_found():
    source = "import os, mmsiou.cli\nfrom mmsiou import apis\ndef f():\n    from ..models import a"
    expected = {"mmsiou.cli", "mmsiou.apis", "mmsiou.models.a"}
    assert find_imported_modules(source, "mmsiou.ops") == expected


def test_every_package_and_top_level_module_is_a_layer():
    paths = PACKAGE_DIRECTORY.rglob("*.py")
    top_level = {Path(path.relative_to(PACKAGE_DIRECTORY).parts[0]).stem for path in paths}
    assert top_level == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_only_down(layer):
    top_level_names = {name.split(".")[1] for name in find_layer_imports(layer)}
    imported_layers = {name if name in LAYERS else "__init__" for name in top_level_names}
    assert imported_layers <= set(LAYERS[: LAYERS.index(layer) + 1])


def test_models_import_no_back_end():
    internals = "mmsiou.ops.backends", "mmsiou.ops.formulas"
    assert [name for name in find_layer_imports("models") if name.startswith(internals)] == []


@pytest.mark.parametrize("layer", LAYERS)
def test_public_functions_and_classes_have_docstrings(layer):
    undocumented = [
        f"{path.name}: {node.name}"
        for path in list_source_files(layer)
        for node in ast.parse(path.read_text(encoding="utf-8")).body
        if isinstance(node, ast.FunctionDef | ast.ClassDef)
        and not (node.name.startswith("_") or ast.get_docstring(node))
    ]
    assert undocumented == []


def test_importing_every_module_changes_no_global_setting():
    code = """
import logging, pkgutil, warnings
from importlib import import_module
from PIL import Image
import mmsiou, pyogrio, rasterio, matplotlib.figure, numba, triton, huggingface_hub
from mmsiou.utils.stack import import_stack

def get_settings():
    return Image.MAX_IMAGE_PIXELS, logging.raiseExceptions, logging.root.level, warnings.filters[:]

import_stack()
before = get_settings()
for module in pkgutil.walk_packages(mmsiou.__path__, "mmsiou."):
    import_module(module.name)
assert get_settings() == before, (before, get_settings())
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
