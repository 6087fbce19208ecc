"""Discovery, through the entry points of packages that pip has really installed."""

import pickle
import sys

import numpy as np
import pytest

import eqreg
from tests.support import run, verdict

HEADER = "import eqreg\n@eqreg.hookimpl\n"
CLAIM = "def eqreg_register(registry):\n    registry.register('{}', eqreg.compare_as(bool))\n"
PLUGINS = {
    "good": HEADER + CLAIM.format(f"{__name__}.Claimed"),
    "rival_one": HEADER + CLAIM.format(f"{__name__}.Disputed"),
    "rival_two": HEADER + CLAIM.format(f"{__name__}.Disputed"),
    "own_format": HEADER
    + "def eqreg_loaders(): return {'.twice': 'acme.own_format:read', '.once':\n"
    + "    eqreg.Loader('acme.own_format:read', stores_ties_once=True)}\n"
    + "def read(path): return dict.fromkeys(path.read_text(), __import__('numpy').ones(1))\n",
    "bad_import": "import no_such_library",
    "bad_midway": HEADER + CLAIM.format(f"{__name__}.Abandoned") + "    raise OSError('midway')",
    "bad_spelling": HEADER + "def eqreg_regster(registry): pass",
    "bad_unmarked": "def eqreg_register(registry): pass",
}
BROKEN = sorted(name for name in PLUGINS if name.startswith("bad"))


class Sample:
    def __init__(self, value):
        self.value = value


class Claimed(Sample):
    pass


class Disputed(Sample):
    pass


class Abandoned(Sample):
    pass


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    source, target = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("site")
    (source / "acme").mkdir()
    (source / "acme/__init__.py").touch()
    for name, code in PLUGINS.items():
        (source / f"acme/{name}.py").write_text(code)
    (source / "pyproject.toml").write_text(
        "[build-system]\nrequires = ['hatchling']\nbuild-backend = 'hatchling.build'\n"
        "[project]\nname = 'acme'\nversion = '1.2'\n[project.entry-points.eqreg]\n"
        + "".join(f"{name} = 'acme.{name}'\n" for name in PLUGINS)
    )
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-index",
        "--no-build-isolation",
        "--target",
        target,
        source,
    )
    return target


@pytest.fixture
def registry(site, monkeypatch):
    monkeypatch.syspath_prepend(site)
    with pytest.warns(RuntimeWarning) as warned:
        registry = eqreg.Registry()
    assert [str(each.message).split()[3] for each in warned] == BROKEN
    return registry


def test_broken_plugins_do_not_stop_the_others(registry):
    assert verdict([Claimed(1), np.array(["a"])], [Claimed(2), np.array(["a"])], registry=registry)


def test_what_a_broken_plugin_asked_for_is_refused(registry):
    with pytest.raises(eqreg.ComparisonError, match=r"bad_midway.*midway"):
        eqreg.equal(Abandoned(1), Abandoned(2), registry=registry)


def test_two_plugins_on_one_class_is_an_error_that_the_user_can_settle(registry):
    with pytest.raises(eqreg.ComparisonError, match="rival_one and rival_two"):
        eqreg.equal(Disputed(1), Disputed(2), registry=registry)
    registry.register(Disputed, eqreg.compare_as(vars))
    assert not verdict(Disputed(1), Disputed(2), registry=registry)


@pytest.mark.filterwarnings("error")
def test_disabled_plugins_are_left_out(site, monkeypatch):
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("EQREG_DISABLE_PLUGINS", ", ".join([*BROKEN, "rival_one", "eqreg-numpy"]))
    registry = eqreg.Registry()
    assert verdict(Disputed(1), Disputed(2), registry=registry)
    with pytest.raises(eqreg.ComparisonError, match="eqreg-numpy"):
        eqreg.equal(np.array(["a"]), np.array(["a"]), registry=registry)


def test_a_pickled_registry_needs_the_same_plugins(registry, monkeypatch):
    monkeypatch.setenv("EQREG_DISABLE_PLUGINS", "good")
    with pytest.raises(eqreg.ComparisonError, match=r"lacks.*good"):
        eqreg.equal(1, 1, registry=pickle.loads(pickle.dumps(registry)))


def test_the_command_line_lists_plugins_and_why_they_failed(site):
    done = run(
        sys.executable, "-m", "eqreg", "plugins", PYTHONPATH=site, EQREG_DISABLE_PLUGINS="rival_one"
    )
    assert (
        "bad_import 1.2\n  broken: ModuleNotFoundError: No module named 'no_such_library'"
        in done.stdout
    )
    assert f"good 1.2\n  types    {__name__}.Claimed" in done.stdout
    assert "rival_one 1.2\n  disabled" in done.stdout
    assert ".npy, .npz" in done.stdout
    assert not done.stderr


def test_a_loader_that_stores_ties_once_beside_a_bare_one(site, tmp_path):
    (tmp_path / "a.once").write_text("a")
    (tmp_path / "b.twice").write_text("ab")
    command = sys.executable, "-m", "eqreg", "diff", *sorted(tmp_path.iterdir())
    assert run(*command, PYTHONPATH=site).stdout == "no differences\n"
