import ast
import importlib

import pytest

import eqreg
from tests.support import ROOT

LAYERS = [
    "_model",
    "_arrays",
    "_comparators",
    "_registry",
    "_engine",
    "_report",
    "_files",
    "_api",
    "testing",
    "_cli",
]
CORE = sorted(
    path
    for path in (ROOT / "eqreg").rglob("*.py")
    if path.parent.name != "eqreg" or path.stem in LAYERS
)
PLUGINS = sorted(path for path in ROOT.glob("plugins/*/eqreg_*/*.py"))


def names_used(path):
    """Give the dotted names that a file imports, or reads as attributes of a package."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            yield f"{node.value.id}.{node.attr}"


def test_each_layer_imports_only_from_those_above_it():
    assert len(CORE) > len(LAYERS)
    for path in CORE:
        own = LAYERS.index(path.relative_to(ROOT / "eqreg").parts[0].removesuffix(".py"))
        used = {name.split(".")[1] for name in names_used(path) if name.startswith("eqreg.")}
        assert used <= set(LAYERS[: own + 1]), path


def test_one_file_knows_pluggy():
    assert [
        path.name for path in CORE if any(name.startswith("pluggy") for name in names_used(path))
    ] == ["plugins.py"]


@pytest.mark.parametrize("path", PLUGINS, ids=lambda path: f"{path.parent.name}.{path.stem}")
def test_plugins_use_public_names_only(path):
    for name in names_used(path):
        package, _, attribute = name.partition(".")
        if package.startswith("eqreg") and package != path.parent.name and attribute:
            assert attribute in pytest.importorskip(package).__all__, name
        assert not name.startswith(("options._", "registry._")), name


def test_the_public_names_are_the_documented_ones():
    reference = (ROOT / "docs/api.md").read_text()
    for name in eqreg.__all__ + importlib.import_module("eqreg.testing").__all__:
        assert f"`{name}" in reference
    assert {name for name in vars(eqreg) if not name.startswith("_")} - {"testing"} == set(
        eqreg.__all__
    )
