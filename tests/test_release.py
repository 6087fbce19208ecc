"""What users stored with an earlier release still opens, and compares as it did."""

import functools
import json
import pickle
import zipfile

import pytest

import eqreg
from tests.release import series, specimens, unrecorded
from tests.support import ROOT, verdict

STORED = ROOT / "tests/release"
FINGERPRINTS = json.loads((STORED / "fingerprints.json").read_text())
DIGESTS = json.loads((STORED / "digests.json").read_text())

READ_IN_PART = {"dataclass", "own mapping"}
"""Their private state or settings were not read, so their digests have changed."""


@functools.cache
def values_of(library, n):
    pytest.importorskip(library, exc_type=ImportError)
    return series.BY_LIBRARY[library](n)


@pytest.mark.parametrize("specimen", DIGESTS)
def test_a_snapshot_and_its_digests(specimen, tmp_path):
    library, name = specimen.split("/")
    live, near_miss = (values_of(library, n)[name] for n in (1, 2))
    ignore = series.IGNORED.get(name, ())
    private = name.startswith(series.PRIVATE)
    with zipfile.ZipFile(STORED / "snapshots.zip") as archive:
        stored = eqreg.load(archive.extract(f"{specimen}.eqreg", tmp_path))

    if specimen == "torch/meta":  # Alone, a tensor without values would be an empty pass.
        assert verdict((stored, 0), (live, 0))
    else:
        assert verdict(stored, live, ignore=ignore)
    assert verdict(stored, near_miss, ignore=ignore) == private
    if private:
        assert verdict(stored, live, check_private=True)
        assert not verdict(stored, near_miss, check_private=True)
    for value in () if specimen == "builtins/own mapping" else (live, stored):
        assert eqreg.fingerprint(value, ignore=ignore) == DIGESTS[specimen]["fingerprint"]
        assert eqreg.checksums(value, ignore=ignore) == DIGESTS[specimen]["checksums"]


@pytest.mark.parametrize("make", unrecorded.LIBRARIES)
def test_what_version_1_did_not_record_is_named_as_skipped(make, tmp_path):
    pytest.importorskip(unrecorded.LIBRARIES[make])
    (live, path), (near_miss, _) = make(1), make(2)
    with zipfile.ZipFile(STORED / "unrecorded.zip") as archive:
        stored = eqreg.load(archive.extract(f"{make.__name__}.eqreg", tmp_path))

    assert verdict(stored, live)
    assert verdict(stored, live, check_private=True)
    assert not verdict(stored, near_miss)
    assert eqreg.diff(stored, live).skipped == eqreg.diff(live, stored).skipped == (path,)
    assert eqreg.diff(stored, live, ignore=path).skipped == ()
    assert eqreg.fingerprint(stored) == eqreg.fingerprint(live, ignore=path)


@pytest.mark.parametrize("cls", unrecorded.CACHING)
def test_a_cached_property_that_version_1_stored_is_no_difference(cls, tmp_path):
    with zipfile.ZipFile(STORED / "cached.zip") as archive:
        stored = eqreg.load(archive.extract(f"{cls.__name__}.eqreg", tmp_path))
    used = cls(3)

    assert stored.area == used.area
    assert verdict(stored, used)
    assert verdict(stored, cls(3))
    assert not verdict(stored, cls(4))


@pytest.mark.parametrize("library", specimens.BY_LIBRARY)
def test_fingerprints(library):
    pytest.importorskip(library, exc_type=ImportError)
    values = specimens.BY_LIBRARY[library]()
    now = {name: eqreg.fingerprint(each) for name, each in values.items()}
    changed = {name for name, released in FINGERPRINTS[library].items() if now[name] != released}
    assert changed == READ_IN_PART & now.keys()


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
    now = json.loads(specimens.a_diff().to_json())
    for report in (now, released):  # Two functions now differ by their names.
        report["differences"] = [x for x in report["differences"] if x["path"] != "identity"]
    assert_holds(now, released)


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
