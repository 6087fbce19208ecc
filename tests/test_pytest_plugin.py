"""Real pytest runs, in which the plugin is found by its entry point."""

import re
import shutil
import sys
import zipfile

import pytest

import eqreg
from tests.support import ROOT, run

SUITE = """
import os
import numpy as np
import pytest

DRIFT = float(os.environ.get("DRIFT", 0))

def test_model(eqreg_golden):
    eqreg_golden.check({"loss": np.ones(2) + DRIFT, "hook": len}, atol=0.1, ignore="hook")

def test_several(eqreg_golden):
    eqreg_golden.check(1)
    eqreg_golden.check(2)
    if not os.environ.get("FEWER"):
        eqreg_golden.check(3, name="2")

class TestNames:
    @pytest.mark.parametrize("text", ["a", "A", "a/b", "a?b", "../..", "é", "x" * 300, "x" * 301])
    def test_it(self, eqreg_golden, text):
        eqreg_golden.check(text, name=text)
"""


@pytest.fixture
def project(tmp_path):
    (tmp_path / "pytest.ini").write_text("[pytest]\n")
    (tmp_path / "test_suite.py").write_text(SUITE, encoding="utf-8")
    return tmp_path


def run_pytest(project, *arguments, **environment):
    # Other plugins would only add to the time that each run takes.
    plugins = ["-p", "eqreg", *(["-p", "xdist"] if "-n" in arguments else [])]
    environment |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1, "CI": "", "BUILD_NUMBER": ""}
    # Cached bytecode would hide an edit of the same length within one second.
    shutil.rmtree(project / "__pycache__", ignore_errors=True)
    command = sys.executable, "-m", "pytest", *plugins, *arguments
    return run(*command, cwd=project, check=False, **environment).stdout


def snapshots(project):
    return {path: path.read_bytes() for path in project.glob("__golden__/*/*")}


def listed(output, title):
    section = re.search(rf"snapshots {title}: \d+ =*\n((?:(?:__golden__|    ).*\n)*)", output)
    return re.findall(r"^__golden__/.*/(.*)", section[1], re.MULTILINE) if section else []


def test_the_life_of_a_snapshot(project):
    output = run_pytest(project)
    assert "10 failed" in output
    assert "--eqreg-update" in output
    assert not list(project.rglob("*.eqreg"))

    assert len(listed(run_pytest(project, "--eqreg-update"), "written")) == 12
    first = snapshots(project)
    names = [path.name for path in first]
    assert all(re.fullmatch(r"[a-z0-9_][a-z0-9_.-]{1,160}", name) for name in names)
    assert {"test_model.eqreg", "test_several.eqreg", "test_several.2.eqreg"} < {*names}

    output = run_pytest(project, "--eqreg-update", DRIFT=0.05)
    assert ("10 passed" in output, "snapshots" in output) == (True, False)

    output = run_pytest(project, DRIFT=0.5)
    assert "1 failed, 9 passed" in output
    assert re.search(r"loss +2 of 2 values differ", output)
    assert snapshots(project) == first
    kept = project / "eqreg-failures/test_suite"
    assert eqreg.load(kept / "test_model.eqreg")["loss"].tolist() == [1.5, 1.5]
    assert "loss" in (kept / "test_model.html").read_text(encoding="utf-8")

    output = run_pytest(project, "--eqreg-update", DRIFT=0.5)
    assert listed(output, "written") == ["test_model.eqreg"]
    assert re.search(r"(?s)test_model.eqreg\n    old != new.*    loss +2 of 2 values", output)
    assert not list(kept.iterdir())


def test_only_what_is_surely_unused_is_listed(project):
    run_pytest(project, "--eqreg-update")
    for orphan in ("test_suite/test_gone.eqreg", "test_deleted/test_model.eqreg"):
        (project / "__golden__" / orphan).parent.mkdir(exist_ok=True)
        eqreg.save(0, project / "__golden__" / orphan)
    before = snapshots(project)
    orphans = ["test_model.eqreg", "test_gone.eqreg"]
    assert listed(run_pytest(project, "-k", "model", DRIFT=1), "unused") == orphans
    assert listed(run_pytest(project, "test_suite.py::test_model"), "unused") == orphans[:1]
    *found, dropped = listed(run_pytest(project, "--eqreg-update", FEWER=1), "unused")
    assert (found, dropped.startswith("test_several.2-")) == (orphans, True)
    assert snapshots(project) == before


def write_test(project, *lines):
    body = "".join(f"    {line}\n" for line in lines)
    (project / "test_suite.py").write_text(f"def test_it(eqreg_golden):\n{body}")


def test_a_test_that_checks_less_fails_until_an_update_removes_the_rest(project):
    write_test(project, "for step in range(3): eqreg_golden.check(step)")
    run_pytest(project, "--eqreg-update")
    write_test(project, "eqreg_golden.check(0)")
    assert re.search(r"(?s)without checking.*it\.2\.eqreg.*it\.3.*1 error", run_pytest(project))
    assert len(listed(run_pytest(project, "--eqreg-update"), "removed")) == 2
    assert [path.name for path in snapshots(project)] == ["test_it.eqreg"]


def test_an_update_writes_the_value_as_it_was_checked_and_only_if_the_test_passes(project):
    write_test(project, "x = [1]", "eqreg_golden.check(x)", "x.clear()", "eqreg_golden.check(2)")
    run_pytest(project, "--eqreg-update")
    before = snapshots(project)
    assert eqreg.load(project / "__golden__/test_suite/test_it.eqreg") == [1]
    write_test(project, "eqreg_golden.check([3])", "assert False")
    assert "1 failed" in run_pytest(project, "--eqreg-update")
    assert snapshots(project) == before


def test_an_update_clears_up_after_one_that_was_killed(project):
    write_test(project, "eqreg_golden.check(1)", "import os; os.fsync = lambda _: os._exit(9)")
    (project / "tmp").mkdir()
    run_pytest(project, "--eqreg-update", TMPDIR=project / "tmp")
    assert [path.suffix for path in snapshots(project)] == [".tmp"]
    assert not list((project / "tmp").iterdir())
    write_test(project, "eqreg_golden.check(1)")
    run_pytest(project, "--eqreg-update")
    assert [path.name for path in snapshots(project)] == ["test_it.eqreg"]


def test_a_passing_file_is_rewritten_only_if_it_holds_more_than_is_compared(project):
    narrower = ["ignore='note'", "only='loss'", "at={'note': {'convert': len}}"]
    check = "eqreg_golden.check({{'loss': 1.0, 'note': 'private'}}, {})".format
    write_test(project, *[check("")] * 4)
    run_pytest(project, "--eqreg-update")
    write_test(project, *map(check, ["atol=1", *narrower]))
    assert len(listed(run_pytest(project, "--eqreg-update"), "written")) == 3
    holding = [path for path in snapshots(project) if "private" in repr(eqreg.load(path))]
    assert [path.name for path in holding] == ["test_it.eqreg"]
    assert listed(run_pytest(project, "--eqreg-update"), "written") == []


def test_an_update_replaces_text_that_has_become_secret(project):
    source = (
        "import dataclasses as d",
        "Client = d.make_dataclass('Client', [('login', str, d.field(repr={}))])",
        "eqreg_golden.check(Client('open ' + 'sesame'))",
    )
    for is_shown in (True, False):
        write_test(project, *(line.format(is_shown) for line in source))
        output = run_pytest(project, "--eqreg-update")
    [path] = snapshots(project)
    assert (repr(eqreg.load(path).login), "sesame" in output) == ("<secret>", False)


@pytest.mark.parametrize(("library", "name"), [("builtins", "json"), ("pyarrow", "nulls")])
def test_a_passing_file_of_version_1_stays(project, library, name):
    pytest.importorskip(library)
    folder = project / "__golden__/test_suite"
    folder.mkdir(parents=True)
    with zipfile.ZipFile(ROOT / "tests/release/snapshots.zip") as archive:
        (folder / "test_it.eqreg").write_bytes(archive.read(f"{library}/{name}.eqreg"))
    before = snapshots(project)
    write_test(
        project,
        f"import sys; sys.path.append({str(ROOT)!r}); from tests.release import series",
        f"eqreg_golden.check(series.BY_LIBRARY[{library!r}](1)[{name!r}])",
    )
    assert "1 passed" in run_pytest(project, "--eqreg-update")
    assert snapshots(project) == before


def test_a_failure_leaves_only_what_was_compared(project):
    check = "eqreg_golden.check({{'loss': {}, 'note': 'not ' + 'for CI'}}, only='loss')".format
    write_test(project, check(1.0))
    run_pytest(project, "--eqreg-update")
    write_test(project, check(2.0))
    run_pytest(project)
    assert eqreg.load(project / "eqreg-failures/test_suite/test_it.eqreg") == {"loss": 2.0}
    assert b"not for CI" not in (project / "eqreg-failures/test_suite/test_it.html").read_bytes()


def test_a_check_that_cannot_compare_prints_no_value(project):
    check = "eqreg_golden.check({{'loss': 1.0, 'note': 'not ' + 'for CI'}}, only={!r})".format
    write_test(project, check("loss"))
    run_pytest(project, "--eqreg-update")
    write_test(project, check("los"))
    output = run_pytest(project, "--tb=long")
    assert ("reaches nothing" in output, "not for CI" in output) == (True, False)


def test_under_xdist(project):
    pytest.importorskip("xdist")
    assert len(listed(run_pytest(project, "-n", "2", "--eqreg-update"), "written")) == 12
    output = run_pytest(project, "-n", "2", "--eqreg-failures=ci", FEWER=1, DRIFT=1)
    assert "1 failed, 9 passed" in output
    assert len(listed(output, "unused")) == 1
    assert (project / "ci/test_suite/test_model.html").exists()


def test_a_check_that_passes_deletes_no_file_of_another_kind(project):
    run_pytest(project, "--eqreg-update", "-k", "model")
    folder = project / "eqreg-failures/test_suite"
    folder.mkdir(parents=True)
    files = [folder / "test_model.html", folder / "test_model.eqreg"]
    for file in files:
        file.write_text("mine")
    assert "1 passed" in run_pytest(project, "-k", "model")
    assert [file.read_text() for file in files] == ["mine", "mine"]


def test_a_damaged_snapshot_fails_and_is_replaced_by_an_update(project):
    run_pytest(project, "--eqreg-update", "-k", "model")
    [path] = snapshots(project)
    path.write_bytes(path.read_bytes()[:-30])
    assert re.search("(?s)damaged.*--eqreg-update.*1 failed", run_pytest(project, "-k", "model"))
    assert "1 passed" in run_pytest(project, "--eqreg-update", "-k", "model")


def test_an_update_that_cannot_pass_keeps_the_old_snapshot(project):
    run_pytest(project, "--eqreg-update", "-k", "model")
    before = snapshots(project)
    for options in ('only="los"', "equal_nan=False"):
        check = f'eqreg_golden.check({{"loss": float("nan")}}, {options})'
        (project / "test_suite.py").write_text(f"def test_model(eqreg_golden): {check}")
        output = run_pytest(project, "--eqreg-update")
        assert re.search("(?s)was not written.*1 failed", output)
        assert (snapshots(project), listed(output, "written")) == (before, [])


def test_failures_are_not_kept_in_the_place_of_the_snapshots(project):
    run_pytest(project, "--eqreg-update", "-k", "model")
    before = snapshots(project)
    for drift in (0, 1):
        output = run_pytest(project, "-k", "model", "--eqreg-failures=__golden__", DRIFT=drift)
        assert "must lie outside __golden__" in output
        assert snapshots(project) == before


def test_like_shows_the_whole_report_and_an_unused_plugin_imports_nothing(project):
    (project / "test_suite.py").write_text("""
import sys

def test_unused():
    assert not {"numpy", "rich", "eqreg._call", "eqreg._pytest.golden"} & {*sys.modules}

def test_like():
    import numpy as np
    from eqreg import like

    names = ["one", "two", "three", "four", "last"]
    assert dict.fromkeys(names, np.arange(3)) == like(dict.fromkeys(names, np.ones(3, int)))

def test_one_name_twice(eqreg_golden):
    eqreg_golden.check(1, name="x")
    eqreg_golden.check(2, name="x")
""")
    output = run_pytest(project, "--eqreg-update", "--tb=short", "-rN")
    assert "2 failed, 1 passed" in output
    assert len(re.findall(r"^E +\w+ +2 of 3 values differ", output, re.MULTILINE)) == 5
    assert "truncated" not in output
    assert "already checked a value named 'x'" in output


@pytest.mark.skipif(pytest.version_tuple < (9,), reason="subtests came with pytest 9")
@pytest.mark.parametrize("end", ["skip", "fail"])
def test_a_subtest_that_ends_early_keeps_its_snapshot(project, end):
    (project / "test_suite.py").write_text("""
import os
import pytest

def test_it(subtests, eqreg_golden):
    with subtests.test():
        if end := os.environ.get("END"):
            getattr(pytest, end)("early")
        eqreg_golden.check(1, name="one")
    eqreg_golden.check(os.environ.get("END"), name="two")
""")
    assert len(listed(run_pytest(project, "--eqreg-update"), "written")) == 2
    output = run_pytest(project, "--eqreg-update", END=end)
    assert listed(output, "unused") == []
    assert listed(output, "written") == ["test_it.two.eqreg"] * (end == "skip")
