"""Programs and stored values of earlier releases keep working."""

import json
import pickle

import pytest

import eqreg
from tests.release import specimens, surface
from tests.support import ROOT

STORED = ROOT / "tests/release"
SURFACE = json.loads((STORED / "surface.json").read_text())
FINGERPRINTS = json.loads((STORED / "fingerprints.json").read_text())
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


def takes_every_released_call(now, released):
    current = {name: (kind, default) for name, kind, default in now}
    for name, kind, default in released:
        assert name in current
        assert default is None or current[name][1] == default
        assert current[name][0] in (kind, "POSITIONAL_OR_KEYWORD")
    order = [name for name, kind, _ in released if kind in POSITIONAL]
    assert list(current)[: len(order)] == order
    for name in current.keys() - {name for name, _, _ in released}:
        kind, default = current[name]
        assert default is not None or kind.startswith("VAR_"), f"{name} is new and required"


@pytest.mark.parametrize("package", surface.PACKAGES)
def test_public_names_keep_their_parameters(package):
    pytest.importorskip(package)
    now, released = surface.names(package), SURFACE["names"][package]
    assert released.keys() <= now.keys()
    for name in released.keys() - {"Options"}:  # Only the engine could make one.
        takes_every_released_call(now[name], released[name])


@pytest.mark.parametrize("command", surface.COMMANDS)
def test_flags(command):
    assert set(SURFACE["flags"][command]) <= set(surface.flags(command))


@pytest.mark.parametrize("library", specimens.BY_LIBRARY)
def test_fingerprints(library):
    pytest.importorskip(library, exc_type=ImportError)
    values = specimens.BY_LIBRARY[library]()
    assert {name: eqreg.fingerprint(each) for name, each in values.items()} == FINGERPRINTS[library]


def assert_holds(now, released):
    """Keys may be added, and wording may change."""
    if isinstance(released, dict):
        for key in released.keys() - {"message"}:
            assert_holds(now[key], released[key])
    elif isinstance(released, list):
        for pair in zip(now, released, strict=True):
            assert_holds(*pair)
    else:
        assert now == released


def test_the_json_report():
    released = json.loads((STORED / "report.json").read_text())
    assert_holds(json.loads(specimens.a_diff().to_json()), released)


def test_a_pickled_diff():
    error = pickle.loads((STORED / "mismatch.pickle").read_bytes())
    found = error.diff
    assert_holds(json.loads(found.to_json()), json.loads((STORED / "report.json").read_text()))
    assert found == eqreg.Diff(found, unmatched=["typo"])
    assert str(error) == f"context: {found}"


def test_a_pickled_rollout():
    pytest.importorskip("gymnasium")
    rollout = pickle.loads((STORED / "rollout.pickle").read_bytes())
    eqreg.assert_equal(rollout, specimens.gymnasium()["rollout"])
    eqreg.assert_equal(rollout[:], rollout)
    assert eqreg.fingerprint(rollout) == FINGERPRINTS["gymnasium"]["rollout"]
