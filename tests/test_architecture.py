import ast
import graphlib
import importlib

import pytest

import eqreg
from tests.support import ROOT

LAYERS = [
    ["_model", "_native"],
    ["_report"],
    ["_arrays"],
    ["_comparators"],
    ["_registry"],
    ["_views"],
    ["_scopes"],
    ["_recipes"],
    ["_folds"],
    ["_walk"],
    ["_pairing"],
    ["_call"],
    ["_snapshots"],
    ["_files"],
    ["_api", "_noise"],
    ["_match", "_runs"],
    ["testing", "_cli", "_pytest"],
    ["_public"],
    ["__init__", "__main__"],
]
RANK = {name: rank for rank, names in enumerate(LAYERS) for name in names}
CORE = sorted((ROOT / "eqreg").rglob("*.py"))
PLUGINS = sorted(ROOT.glob("plugins/*/eqreg_*/**/*.py"))
TESTS = sorted([*ROOT.glob("tests/**/*.py"), *ROOT.glob("plugins/*/tests/*.py")])


def module_name(path):
    parts = path.relative_to(ROOT).with_suffix("").parts
    return ".".join(parts[2:] if parts[0] == "plugins" else parts)


def imports(path):
    """Give the dotted names that a file imports, inside functions and for typing too."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def attributes(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            yield f"{node.value.id}.{node.attr}"


def test_each_layer_imports_only_from_those_above_it():
    for path in CORE:
        own = RANK[module_name(path).split(".")[1]]
        used = [name.split(".")[1] for name in imports(path) if name.startswith("eqreg.")]
        assert [name for name in used if RANK[name] > own] == [], path


def test_no_files_import_each_other_in_a_circle():
    files = {module_name(path): path for path in CORE + PLUGINS}
    graph = {
        name: {each for used in imports(path) for each in (used, used.rpartition(".")[0])}
        & {*files}
        for name, path in files.items()
    }
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(files)


def test_the_tools_for_runs_use_public_names_only():
    for path in ROOT.glob("eqreg/_runs/*.py"):
        used = [x for x in imports(path) if x.startswith("eqreg.") and "._runs." not in x]
        assert {name.rpartition(".")[2] for name in used} <= {*eqreg.__all__}, path


def test_one_file_knows_pluggy():
    knowing = [path.name for path in CORE if any(x.startswith("pluggy") for x in imports(path))]
    assert knowing == ["plugins.py"]


def test_no_test_module_imports_another():
    for path in TESTS:
        assert [x for x in imports(path) if x.startswith(("tests.test_", "plugins."))] == [], path


@pytest.mark.parametrize("path", PLUGINS, ids=module_name)
def test_plugins_use_public_names_only(path):
    own = module_name(path).partition(".")[0]
    for name in [*imports(path), *attributes(path)]:
        package, _, attribute = name.partition(".")
        if package.startswith("eqreg") and package != own and attribute:
            assert attribute in pytest.importorskip(package).__all__, name
        assert not name.startswith(("options._", "registry._")), name


@pytest.mark.parametrize("package", sorted({path.name for path in ROOT.glob("plugins/*/eqreg_*")}))
def test_dir_lists_a_plugins_functions(package):
    module = pytest.importorskip(package)
    assert set(module.__all__) <= set(dir(module))


def test_the_public_names_are_the_documented_ones():
    reference = (ROOT / "docs/reference.md").read_text()
    for name in eqreg.__all__ + importlib.import_module("eqreg.testing").__all__:
        assert f"`{name}" in reference
    public = {name for name in vars(eqreg) if not name.startswith("_")}
    assert public - {"testing"} == set(eqreg.__all__)
