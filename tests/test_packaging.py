"""Installs the distributions as users do, into a new environment outside the checkout."""

import shutil
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from tests.support import ROOT, python, run

pytestmark = pytest.mark.packaging

PLUGINS = ["gymnasium", "jax", "llm", "numpy", "ray", "science", "tables", "tensordict", "torch"]
FOLDERS = [".", *(f"plugins/eqreg-{name}" for name in PLUGINS)]
CAN_COMPILE = bool(shutil.which("cc")) and Path(sysconfig.get_path("include"), "Python.h").exists()


def wheels(scratch):
    folders = (ROOT / folder for folder in FOLDERS)
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", scratch, *folders)
    built = {path.name.split("-")[0]: path for path in scratch.glob("*.whl")}
    for package, path in built.items():
        with zipfile.ZipFile(path) as wheel:
            assert [
                name
                for name in wheel.namelist()
                if ".dist-info" not in name and not name.startswith(f"{package}/")
            ] == []
            assert f"{package}/py.typed" in wheel.namelist()
    return [built["eqreg"], *(built[f"eqreg_{name}"] for name in PLUGINS)]


def git_urls(scratch):
    shutil.copytree(ROOT, scratch, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    identity = ["-c", "user.name=eqreg", "-c", "user.email=eqreg@example.invalid"]
    for command in (
        ["init"],
        ["add", "."],
        [*identity, "commit", "--no-gpg-sign", "-m", "Snapshot"],
    ):
        run("git", *command, cwd=scratch)
    url = f"git+{scratch.as_uri()}"
    return [url, *(f"{url}#subdirectory={folder}" for folder in FOLDERS[1:])]


@pytest.mark.parametrize("sources", [wheels, git_urls])
def test_installs_and_works_outside_the_checkout(sources, tmp_path):
    core, gymnasium, jax, llm, numpy, *others = sources(tmp_path / "source")
    run(sys.executable, "-m", "venv", tmp_path / "env")
    scripts = tmp_path / "env/bin"
    run(scripts / "pip", "install", core, numpy, gymnasium, llm)
    run(scripts / "pip", "install", "--no-deps", jax, *others)

    listed = run(scripts / "eqreg", "plugins", cwd=tmp_path).stdout
    assert [line.split()[0] for line in listed.splitlines() if not line.startswith(" ")] == [
        "core",
        *PLUGINS,
    ]
    assert "broken" not in listed
    assert ("native" in listed) is CAN_COMPILE
    example = shutil.copy(ROOT / "docs/examples/nondeterministic_env.py", tmp_path)
    assert "diverge at step 24" in run(scripts / "python", example, cwd=tmp_path).stdout


def test_installs_and_works_without_a_compiler(tmp_path):
    install = [sys.executable, "-m", "pip", "install", "--no-deps", "--target", tmp_path, ROOT]
    run(*install, CC=tmp_path / "no-compiler")
    assert "pure Python" in run(sys.executable, "-m", "eqreg", "plugins", cwd=tmp_path).stdout
    assert python("import eqreg; print(eqreg.equal([[0.5]], [[0.5]]))", cwd=tmp_path) == "True"
