"""`eqreg show`, and `eqreg git-setup` with real git."""

import os
import pathlib
import pickle
import shutil

import numpy as np
import pytest

import eqreg
from tests.release import specimens
from tests.support import run

TOKEN = "made-up-token-0123456789"
NAMES = ["plain.eqreg", "a b 'c' \"d\" $HOME.eqreg", "-h.eqreg"]


def words(output):
    return [" ".join(line.split()) for line in output.splitlines()]


def test_show_gives_small_values_and_the_ranges_of_large_ones(cli):
    value = {
        "w": np.array([*range(9), np.nan], "f4"),
        "b": np.array([1, 2], "i1"),
        "gaps": np.ma.array([5, 9], mask=[0, 1]),
        "job": specimens.Point("a\x1b[0m", []),
        "rows": [0, 1.5],
        "long": np.ones(9, np.longdouble),
        "days": np.arange(2).astype("M8[D]"),
        "words": np.array([*"abcdefghi"]),
        "tags": {*"jihgfedcba"},
    }
    eqreg.save(value, "a.eqreg", ignore="rows[0]")
    status, output = cli("show", "a.eqreg")
    assert status == 0
    assert words(output) == [
        "w float32 (10,) 0 to 8, 1 NaN",
        "b int8 (2,) [1, 2]",
        "gaps int64 (2,) 5 to 5, 1 missing",
        "job tests.release.specimens.Point",
        r"job.x str 'a\x1b[0m'",
        "job.y list empty",
        "rows[0] <ignored when saving>",
        "rows[1] float 1.5",
        f"long {np.dtype(np.longdouble)} (9,) 1 to 1",
        "days datetime64[D] (2,) ['1970-01-01', '1970-01-02']",
        "words str (9,) ['a', 'b', 'c', 'd', 'e', 'f', 'g', 'h', ...]",
        "tags set {'a', 'b', 'c', 'd', 'e', 'f', 'g', 'h' and 2 more}",
    ]


def test_show_fits_a_screen_unless_all_is_asked_for(cli):
    steps = [{"obs": np.full(3, n), "done": n == 499} for n in range(500)]
    eqreg.save({"steps": steps} | {f"k{n}x": n for n in range(100)}, "a.eqreg")
    lines = words(cli("show", "a.eqreg")[1])
    assert lines[:2] == [
        "steps[*].obs (500) int64 (3,) 0 to 499",
        "steps[*].done (500) bool False to True",
    ]
    assert (len(lines), lines[-1]) == (41, "and 62 more places; see --select and --all")
    assert len(words(cli("show", "a.eqreg", "--all")[1])) == 1100


def test_a_checksum_shows_a_change_that_the_range_does_not(cli):
    for name, step in (("a.npy", 1), ("b.npy", -1)):
        np.save(name, np.arange(20)[::step])
    assert cli("show", "a.npy") == cli("show", "b.npy")
    assert cli("show", "a.npy", "--all") != cli("show", "b.npy", "--all")


@pytest.mark.parametrize("flags", [[], ["--all"]])
def test_show_prints_no_credential(cli, flags):
    pathlib.Path("a.json").write_text(f'{{"hub_token": "{TOKEN}", "api_key": ["{TOKEN}"]}}')
    output = cli("show", "a.json", *flags)[1]
    assert (output.count("<secret>"), TOKEN in output) == (2, False)
    np.savez("a.npz", api_key=np.array([TOKEN]))
    assert "[<secret>]" in cli("show", "a.npz", *flags)[1]


@pytest.fixture
def git(cli, tmp_path, monkeypatch):
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))

    def call(*arguments):
        identity = "-c", "user.name=test", "-c", "user.email=test@example.invalid"
        return run("git", *identity, *arguments, cwd=tmp_path).stdout

    return call


def commit(git, weights):
    for name in NAMES:
        eqreg.save({"w": weights, "same": 1}, name)
    git("add", "--all")
    git("commit", "--message", "Save")


def test_git_shows_the_leaves_that_changed(cli, git):
    git("init")
    assert cli("git-setup")[0] == 0
    pathlib.Path("notes.txt").write_text("old\n")
    commit(git, np.zeros(20))
    pathlib.Path("notes.txt").write_text("new\n")
    commit(git, np.ones(20))
    changed = [line.partition(" #")[0] for line in words(git("show")) if line.startswith("+")]
    assert changed.count("+w float64 (20,) 1 to 1") == len(NAMES)
    assert not any("same" in line for line in changed)

    report = git("difftool", "--no-prompt", "HEAD~")
    assert (report.count("20 of 20 values differ"), "+new" in report) == (len(NAMES), True)

    pathlib.Path("back.patch").write_text(git("diff", "--binary", "--no-textconv", "HEAD", "HEAD~"))
    git("apply", "back.patch")
    assert not eqreg.load(NAMES[1])["w"].any()


class Touches:
    def __reduce__(self):
        return pathlib.Path.touch, (pathlib.Path("ran").absolute(),)


def test_a_file_that_cannot_be_shown_neither_runs_nor_ends_the_log(cli, git):
    git("init")
    cli("git-setup")
    pathlib.Path("model.pt").write_bytes(pickle.dumps(Touches()))
    pathlib.Path("cut.eqreg").write_bytes(b"PK")
    git("add", "--all")
    git("commit", "--message", "Save")
    log = git("log", "--patch")
    assert (log.count("+not shown"), log.count("+<the whole file>")) == (2, 2)
    assert not pathlib.Path("ran").exists()


def test_the_tool_lists_the_leaves_of_files_that_it_cannot_compare(cli, git):
    git("init")
    cli("git-setup")
    eqreg.save([0, 1], "a.eqreg", ignore="[0]")
    git("add", "--all")
    eqreg.save([0, 2], "a.eqreg", ignore="[0]")
    assert "+[1] int 2" in " ".join(words(git("difftool", "--no-prompt")))


def test_setup_names_the_files_that_another_line_keeps_from_it(cli, git):
    git("init")
    pathlib.Path("data").mkdir()
    pathlib.Path("data/.gitattributes").write_text("*.npy diff=lfs\n")
    for name in ("a.npy", "data/b.npy"):
        np.save(name, 1)
    git("add", "--all")
    assert words(cli("git-setup")[1])[-1].endswith("overrules diff=eqreg for data/b.npy")


@pytest.mark.parametrize("tool", ["diff.tool", "merge.tool"])
def test_setup_keeps_what_is_there_and_can_run_twice(cli, git, tool):
    assert cli("git-setup")[0] == 2
    git("init")
    git("config", tool, "vimdiff")
    attributes, lfs = pathlib.Path(".gitattributes"), b"*.pt filter=lfs diff=lfs merge=lfs -text"
    attributes.write_bytes(lfs)
    assert "*.pt diff=eqreg" in cli("git-setup")[1]
    once = attributes.read_bytes()
    assert ("nothing was written" in cli("git-setup")[1], attributes.read_bytes()) == (True, once)
    assert git("check-attr", "filter", "diff", "--", "a.pt").split()[2::3] == ["lfs", "eqreg"]
    assert git("config", "--get-regexp", r"\.tool$") == f"{tool} vimdiff\n"
