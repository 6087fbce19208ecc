import dataclasses
import json
import os
import pickle
import pty
import subprocess
import sys
from pathlib import Path

import pytest

import eqreg
from tests.support import run

ROWS = [{"id": 1, "turn": 0}, {"id": 1, "turn": 1}, {"id": 2, "turn": 0}]


def write(**files):
    for name, content in files.items():
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        Path(name.replace("_", ".")).write_bytes(data)


def test_exit_statuses_and_reports(cli):
    write(a_json={"x": [1.0]}, same_json={"x": [1.0]}, b_json={"x": [1.5]})
    assert cli("diff", "a.json", "same.json") == (0, "no differences\n")
    assert cli("diff", "a.json", "b.json") == (1, f"{eqreg.diff({'x': [1.0]}, {'x': [1.5]})}\n")
    status, text = cli("diff", "a.json", "b.json", "--json")
    assert (status, json.loads(text)["differences"][0]["keys"]) == (1, ["x", 0])
    assert cli("fingerprint", "a.json") == (0, eqreg.fingerprint({"x": [1.0]}) + "\n")


@pytest.mark.parametrize(
    ("a", "b", "flags", "statuses"),
    [
        (1.0, 1.5, "--atol 0.5", (1, 0)),
        (1.0, 1.00000001, "--rtol auto", (1, 0)),
        (1, 1.0, "--no-check-types", (1, 0)),
        (float("nan"), float("nan"), "--no-equal-nan", (0, 1)),
        ({"a": 1, "b": 1}, {"b": 1, "a": 1}, "--check-key-order", (0, 1)),
        ({"a": 1, "b": 1, "c": 0}, {"a": 2, "c": 0}, "--ignore a --ignore b", (1, 0)),
        ({"a": 1}, {"a": 2.0}, "--at a atol=1 --at a check_types=False", (1, 0)),
        ({"m": [1], "t": 1}, {"m": [1], "t": 2}, "--select m", (1, 0)),
        ({"m": [0, {"w": 1}]}, {"w": 1}, "--select-a m[1]", (1, 0)),
        ({"w": 1}, [0, {"w": 1}], "--select-b 1", (1, 0)),
        ([{"x.w": 1}], [{"w": 1}], "--strip-prefix x.", (1, 0)),
        ({"m": {"x.y.w": 1}}, {"m": {"y.x.w": 1}}, "--strip-prefix x. --strip-prefix y.", (1, 0)),
        ({"x.a1": 1}, {"c1": 1}, "--strip-prefix x. --rename ^a b --rename ^b c", (1, 0)),
        ({"a": 1, "b": 1, "c": 1}, {"a": 1, "b": 1}, "--only a --only b", (1, 0)),
        (ROWS, ROWS[::-1], "--align-by id --align-by turn", (1, 0)),
        (ROWS, ROWS[::-1], "--unordered", (1, 0)),
        ({"r": ROWS}, {"r": ROWS[::-1]}, "--at r align_by=id --at r align-by=turn", (1, 0)),
        ({"r": ROWS}, {"r": ROWS[::-1]}, "--at r unordered=true", (1, 0)),
        ({"r": {"a": 1}}, {"r": {"b": 1}}, "--at r rename=(?=a).=b", (1, 0)),
        (1.0, 1.0 + 2**-51, "--ulps 2", (1, 0)),
        ([1.0], [1.0 + 2**-51], "--at [0] ulps=1 --check-private", (1, 1)),
    ],
)
def test_flags(cli, a, b, flags, statuses):
    write(a_json=a, b_json=b)
    assert (
        tuple(cli("diff", "a.json", "b.json", *given)[0] for given in ([], flags.split()))
        == statuses
    )


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--atol -1", "not negative"),
        ("--limit 0", "at least 1"),
        ("--ignore a[", "cannot read"),
        ("--at a atol", "OPTION=VALUE"),
        ("--at a convert=sorted", "OPTION=VALUE"),
        ("--rename ( x", "cannot rename"),
        ("--only typo", "reaches nothing"),
        ("--rel-l2 1", "below 1"),
        ("--at a speed=1", "unknown option"),
        (
            "--select model",
            "a.json: model does not name one subtree; the keys where it fails are 'w', 'x.w'",
        ),
        ("--strip-prefix x.", "both become 'w'"),
    ],
)
def test_senseless_flags_are_trouble(cli, flags, words):
    write(a_json={"w": 1, "x.w": 2})
    status, text = cli("diff", "a.json", "a.json", *flags.split())
    assert status == 2
    assert words in text


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("B.JSON", b'[{"k": "\xc3\xa9"}, 2]'),
        ("b.json", '[{"k": "é"},\r\n2]\r\n'.encode("utf-8-sig")),
        ("b.json", '[{"k": "é"}, 2]'.encode("utf-16")),
        ("b.JsonL", '\r\n{"k": "é"}\r\n \r\n2\r\n\r\n'.encode("utf-8-sig")),
        ("b.ndjson", '{"k": "é"}\r2'.encode()),
    ],
)
def test_files_as_people_save_them(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert eqreg.load(tmp_path / name) == [{"k": "é"}, 2]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("b.json", None, "No such file"),
        ("b.json", b"", "it is empty"),
        ("b.json", b'{"a": [1', "cut short"),
        ("b.json", b"[" * 200_000, "too deeply"),
        ("b.json", b'{"a": 1, "a": 2}', "'a' appears twice"),
        ("b.jsonl", b"1\n\n{\n2\n", "line 3"),
        ("b.jsonl", "1".encode("utf-16"), "UTF-8"),
        ("b.txt", b"1", "unknown format"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_files_get_one_line(cli, name, content, words):
    write(a_json=1, **({} if content is None else {name: content}))
    status, text = cli("diff", "a.json", name)
    assert (status, text.startswith(f"eqreg: {name}: ")) == (2, True)
    assert words in text


def test_a_format_whose_plugin_is_off_names_it(tmp_path):
    (tmp_path / "a.npy").touch()
    done = run(
        sys.executable,
        "-m",
        "eqreg",
        "fingerprint",
        tmp_path / "a.npy",
        check=False,
        EQREG_DISABLE_PLUGINS="numpy",
    )
    assert (done.returncode, "eqreg-numpy" in done.stderr) == (2, True)


def test_statistics_and_their_page(cli):
    a, b = {"x": 1.0, "y": [2.0]}, {"x": 1.5, "y": [8.0]}
    write(a_json=a, b_json=b)
    stats = eqreg.stats(a, b)
    assert cli("diff", "a.json", "b.json", "--stats") == (1, f"{stats}\n")
    assert cli("diff", "a.json", "b.json", "--stats", "--json") == (1, f"{stats.to_json()}\n")
    assert cli("diff", "a.json", "b.json", "--stats", "--atol", "9")[0] == 0
    assert cli("diff", "a.json", "b.json", "--html", "page.html") == (1, f"{stats.diff}\n")
    assert Path("page.html").read_text(encoding="utf-8") == stats.to_html()
    assert "would overwrite" in cli("diff", "a.json", "b.json", "--html", "./b.json")[1]


def test_a_page_replaces_only_a_page_and_only_after_success(cli):
    write(a_json=1.0, b_json=2.0, c_json=3.0, own_html=b"<!DOCTYPE html><p>Mine", bad_json=b"{")
    for name in ("a.json", "own.html"):
        before = Path(name).read_bytes()
        status, text = cli("diff", "--html", name, "b.json", "c.json")
        assert (status, name in text, Path(name).read_bytes()) == (2, True, before)
    pages = []
    for other in ("b.json", "c.json", "bad.json"):
        cli("diff", "a.json", other, "--html", "page.html")
        pages.append(Path("page.html").read_bytes())
    assert pages[0] != pages[1] == pages[2]
    assert "being compared" in cli("diff", ".", ".", "--html", "page.html")[1]
    assert cli("diff", "a.json", "b.json", "--html", os.devnull)[0] == 1


def test_checksums_and_fingerprints_see_the_reshaped_value(cli):
    write(a_json={"m": {"x.w": [1.0], "x.t": 5}})
    flags = ["--select", "m", "--strip-prefix", "x.", "--ignore", "t"]
    assert json.loads(cli("checksums", "a.json", *flags)[1]) == eqreg.checksums({"w": [1.0]})
    assert cli("fingerprint", "a.json", *flags)[1].strip() == eqreg.fingerprint({"w": [1.0]})


@dataclasses.dataclass
class State:
    step: int


def test_reshaping_reaches_tuples_and_extra_attributes(cli):
    for name, key in (("a.pkl", "x.w"), ("b.pkl", "w")):
        state = State(len(key))
        state.extra = ({key: 1},)
        Path(name).write_bytes(pickle.dumps(state))
    command = ["diff", "a.pkl", "b.pkl", "--allow-pickle", "--select", "extra"]
    assert (cli(*command)[0], cli(*command, "--strip-prefix", "x.")[0]) == (1, 0)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux")
@pytest.mark.parametrize(
    "rest",
    [
        "lost.json 2>/dev/full",
        "lost.json 2>&-",
        "--no-such-flag 2>/dev/full",
        "a.json >/dev/full 2>/dev/full",
    ],
)
def test_trouble_exits_with_2_when_nothing_can_be_written(cli, rest):
    write(a_json=1)
    done = run("bash", "-c", f"{sys.executable} -m eqreg diff a.json {rest}", check=False)
    assert (done.returncode, done.stdout) == (2, "")


def on_a_terminal(folder, **environment):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "eqreg", "diff", "a.json", "b.json"]
    env = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **environment}
    with subprocess.Popen(command, cwd=folder, stdout=theirs, stderr=theirs, env=env):
        os.close(theirs)
        output = b""
        try:
            while data := os.read(ours, 4096):
                output += data
        except OSError:  # Linux signals the end of a terminal's output this way.
            pass
    os.close(ours)
    return output.decode()


def test_colour_and_progress_only_on_a_terminal_and_text_stays_text(cli, tmp_path):
    write(a_json={"[red]k\x1b[5m": "[bold]:smile:\x1b]0;x\x07"}, b_json={})
    coloured, plain = on_a_terminal(tmp_path), on_a_terminal(tmp_path, NO_COLOR="1")
    piped = cli("diff", "a.json", "b.json")[1]
    assert ("\x1b[1;36m" in coloured, "comparing" in coloured) == (True, True)
    assert "36m" not in plain
    assert "\x1b" not in piped
    for text in (coloured, plain, piped):
        assert r"['[red]k\x1b[5m']" in text
        assert r"'[bold]:smile:\x1b]0;x\x07'" in text
