"""Fixtures for every test folder. pytest loads this before any test can import Ray."""

import os

import pytest

from docs.examples.local_ray import local_ray
from eqreg import _native
from eqreg._cli.main import main

# Ray lowers its workers' priority, so they would starve while other tests keep the cores busy.
os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112


@pytest.fixture(scope="module")
def ray():
    with local_ray() as running:
        yield running


@pytest.fixture(params=["native", "plain"] if _native.extension else ["plain"])
def either_path(request, monkeypatch):
    """Run a test with the C extension, if it is built, and without it."""
    if request.param == "plain":
        monkeypatch.setattr(_native, "extension", None)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run the command line in a scratch folder. Trouble must be one line, and nothing else."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        status = main([str(each) for each in arguments])
        out, err = capsys.readouterr()
        if status == 2:
            assert (out, err.count("\n")) == ("", 1), err
        return status, out + err

    return run
