"""The formats of the core."""

import gzip
import itertools
import json
import os
import pickle
import sys
from datetime import time
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest

import eqreg
from tests.support import MIB, peak_bytes, python, run

CONFIG = {"lr": 0.0001, "name": "é", "layers": [1, 2]}
TEXTS = {
    "json": '{"lr": 1e-4,\n"name": "é",\n"layers": [1, 2]}\n',
    "yaml": "lr: 1e-4\nname: é  # a comment\nlayers:\n  - 1\n  - 2\n",
    "toml": 'lr = 1e-4\nname = "é"\nlayers = [1, 2]\n',
}
LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"


@pytest.mark.parametrize("suffix", TEXTS)
@pytest.mark.parametrize(("encoding", "ending"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_configs_as_people_save_them(tmp_path, suffix, encoding, ending):
    file = tmp_path / f"A.{suffix.upper()}"
    file.write_text(f"\n{TEXTS[suffix]}\n", encoding=encoding, newline=ending)
    eqreg.assert_equal(eqreg.load(file), CONFIG)


@pytest.mark.parametrize(("name", "value"), [("a.json.gz", CONFIG), ("a.jsonl.gz", [CONFIG])])
def test_gzipped_files(tmp_path, name, value):
    packed = gzip.compress(json.dumps(CONFIG).encode())
    (tmp_path / name).write_bytes(packed)
    eqreg.assert_equal(eqreg.load(tmp_path / name), value)
    (tmp_path / name).write_bytes(packed[:-5])
    with pytest.raises(ValueError, match="cut short"):
        eqreg.load(tmp_path / name)


@pytest.mark.parametrize(
    ("suffix", "form"), [("json", '{{"x": {}}}'), ("yaml", "x: {}"), ("toml", "x = {}")]
)
@pytest.mark.parametrize(("number", "other"), [("1e400", "2e999"), ("1e-400", "0.0")])
def test_numbers_beyond_a_float_keep_their_value(cli, suffix, form, number, other):
    Path(f"a.{suffix}").write_text(form.format(number))
    Path(f"b.{suffix}").write_text(form.format(other))
    assert eqreg.load(f"a.{suffix}") == {"x": Decimal(number)}
    assert cli("diff", f"a.{suffix}", f"b.{suffix}")[0] == 1


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("a: &a {x: 1, y: 1}\nb: {<<: *a, y: 2}", {"a": {"x": 1, "y": 1}, "b": {"x": 1, "y": 2}}),
        ("{y: no, n: 010, t: 1:30}", {"y": False, "n": 8, "t": 90}),
        ("%YAML 1.2\n---\n[no, 010, 1:30, 0o17, -.5, ~]", ["no", 10, "1:30", 15, -0.5, None]),
        ("%YAML 1.2\n---\n{<<: {on: True}, 010: 1_0}", {"on": True, 10: "1_0"}),
        ("{op: =, shift: <<, =: 1}", {"op": "=", "shift": "<<", "=": 1}),
        ("size: !!python/tuple [1, [2]]", {"size": (1, [2])}),
        ("a: &a [0, [1]]\n? *a\n: edge", {"a": [0, [1]], (0, (1,)): "edge"}),
        ("[.inf, '1e3', 1e3]", [float("inf"), "1e3", 1000.0]),
    ],
)
def test_yaml(tmp_path, text, value):
    (tmp_path / "a.yml").write_text(text)
    eqreg.assert_equal(eqreg.load(tmp_path / "a.yml"), value)


def test_each_yaml_document_has_its_own_version(tmp_path):
    (tmp_path / "a.yaml").write_text("010\n...\n%YAML 1.2\n---\n010\n...\n---\n010\n")
    assert eqreg.load(tmp_path / "a.yaml") == [8, 10, 8]


@pytest.mark.parametrize(
    "texts",
    [
        ["!ref a", "!ref b", "!env a", "a", "{'!ref': a}", "!ref [a]", "!ref {a: 1}", "!ref a: 1"],
        ["- a: 1\n- b: 2", "a: 1\n---\nb: 2"],
    ],
)
def test_yaml_that_differs_in_tags_or_documents(cli, texts):
    for number, text in enumerate(texts):
        Path(f"{number}.yaml").write_text(text)
    numbers = range(len(texts))
    assert len({cli("fingerprint", f"{number}.yaml") for number in numbers}) == len(texts)
    for a, b in itertools.product(numbers, numbers):
        assert cli("diff", f"{a}.yaml", f"{b}.yaml")[0] == (a != b)


def test_yaml_documents_are_not_a_list_in_another_format(cli):
    Path("a.yaml").write_text("1\n---\n2")
    Path("b.json").write_text("[1, 2]")
    assert cli("diff", "a.yaml", "b.json")[0] == 1


@pytest.mark.parametrize("form", ["[*a{0}, *a{0}]", "{{x: *a{0}, y: *a{0}}}", "!t [*a{0}, *a{0}]"])
def test_nested_aliases_have_a_limit(cli, form):
    lines = ["a0: &a0 1", *(f"a{n + 1}: &a{n + 1} {form.format(n)}" for n in range(40))]
    Path("few.yaml").write_text("\n".join(lines[:6]))
    Path("many.yaml").write_text("\n".join(lines))
    assert cli("checksums", "few.yaml")[0] == 0
    assert "many.yaml: its aliases repeat over 100,000" in cli("checksums", "many.yaml")[1]


@pytest.mark.parametrize("name", ["a.json.gz", "a.jsonl.gz"])
def test_unpacking_has_a_limit(cli, name):
    Path(name).write_bytes(gzip.compress(b"\n" * MIB) * 2048)
    printed = []
    assert peak_bytes(lambda: printed.extend(cli("fingerprint", name))) < 16 * MIB
    assert f"{name}: it unpacks to over 256 MiB" in printed[1]


def test_toml_1_1(tmp_path):
    (tmp_path / "a.toml").write_text('opt = {\n  at = 09:30,\n  reset = "\\e\\x41",\n}')
    assert eqreg.load(tmp_path / "a.toml") == {"opt": {"at": time(9, 30), "reset": "\x1bA"}}


def test_a_pickle_of_python_2(tmp_path):
    (tmp_path / "a.pkl").write_bytes(b"\x80\x02U\x02\xc8\x10.")
    assert eqreg.load(tmp_path / "a.pkl", allow_pickle=True) == "\xc8\x10"


def test_a_pickle_whose_class_is_gone_is_not_damaged(cli):
    Path("a.pkl").write_bytes(b"cjson\nGone\n.")
    message = cli("fingerprint", "a.pkl", "--allow-pickle")[1]
    assert ("Gone" in message, "damaged" in message) == (True, False)


@pytest.mark.skipif(sys.platform != "linux", reason="it sets the limits of a process")
@pytest.mark.parametrize(
    ("limit", "statement", "words"),
    [
        ("NOFILE, (64, 64)", "[load('a.eqreg', mmap=True) for _ in range(99)]", "too many files"),
        ("FSIZE, (9, 9)", "load('/dev/zero', format='json')", "TMPDIR"),
        ("AS, (1 << 32, 1 << 32)", "load('huge.json')", "not enough memory"),
    ],
)
def test_a_shortage_is_named_and_is_not_damage(cli, limit, statement, words):
    eqreg.save(np.ones(2), "a.eqreg")
    with Path("huge.json").open("wb") as file:
        file.truncate(1 << 33)
    message = python(f"""
import resource
from eqreg import load
load("a.eqreg")
resource.setrlimit(resource.RLIMIT_{limit})
try:
    {statement}
except OSError as error:
    print(error)
""")
    assert (message.startswith(statement.split("'")[1]), words in message) == (True, True)


def test_merges_of_merges_do_not_multiply(tmp_path):
    lines = [f"k{n + 1}: &k{n + 1} {{<<: [*k{n}, *k{n}]}}" for n in range(60)]
    (tmp_path / "a.yaml").write_text("\n".join(["k0: &k0 {x: 1}", *lines]))
    assert eqreg.load(tmp_path / "a.yaml")["k60"] == {"x": 1}


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.yaml", "a: 1\na: 2", "line 2: the key 'a' appears twice"),
        ("a.yaml", "a: [1", "line 1"),
        ("a.yaml", "&a {x: {<<: *a}}", "merges a mapping into its own part"),
        ("a.yaml", "[1]: a\n[1]: b", "line 2: the key (1,) appears twice"),
        ("a.yaml", "a: {{ template }}", "line 1: a key is neither"),
        ("a.yaml", "!!python/object/apply:os.mkdir [ran]", "python/object/apply"),
        ("a.json", "1 2\n", "a second value follows"),
        ("a.toml", "a = 1\na = 2\n", "line 2"),
        *((name, LFS_POINTER, "Git LFS") for name in ("a.json", "a.yaml", "a.pkl")),
    ],
)
def test_refusals(cli, name, text, words):
    Path(name).write_text(text)
    status, message = cli("fingerprint", name)
    assert (status, words in message, "allow-pickle" in message) == (2, True, False)
    assert not Path("ran").exists()


class Payload:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_a_pickle_needs_the_flag(cli):
    Path("a.pkl").write_bytes(pickle.dumps(Payload()))
    assert "--allow-pickle" in cli("fingerprint", "a.pkl")[1]
    assert not Path("ran").exists()
    assert cli("fingerprint", "a.pkl", "--allow-pickle")[0] == 0
    assert Path("ran").exists()


def test_a_second_pickle_in_one_file_is_not_passed_over(cli):
    Path("a.pkl").write_bytes(pickle.dumps(1) + pickle.dumps(2))
    assert "follow its first pickle" in cli("fingerprint", "a.pkl", "--allow-pickle")[1]


def test_a_path_that_python_3_13_pickled(tmp_path):
    (tmp_path / "a.pkl").write_bytes(b"cpathlib._local\nPosixPath\n(Vruns\ntR.")
    assert eqreg.load(tmp_path / "a.pkl", allow_pickle=True) == Path("runs")


def test_a_format_is_for_the_names_that_tell_nothing_or_else_for_all(cli):
    Path("a.json").write_text(TEXTS["json"])
    Path("settings").write_text(TEXTS["toml"])
    Path("rows.json").write_text("1\n2\n")
    assert "--format" in cli("diff", "a.json", "settings")[1]
    assert cli("diff", "a.json", "settings", "--format", "toml")[0] == 0
    assert cli("diff", "rows.json", "rows.json", "--format", ".JSONL")[0] == 0
    assert "is none of .json" in cli("fingerprint", "settings", "--format", "ini")[1]
    assert eqreg.load("settings", format="toml") == CONFIG


@pytest.mark.parametrize(
    "command",
    ["eqreg diff a.jsonl <(echo 2) --format jsonl", "echo 2 | eqreg diff a.jsonl - --format jsonl"],
)
def test_pipes(tmp_path, command):
    (tmp_path / "a.jsonl").write_text("1\n")
    command = command.replace("eqreg", f"{sys.executable} -m eqreg")
    done = run("bash", "-c", command, cwd=tmp_path, check=False)
    assert (done.returncode, "[0]    1 != 2" in done.stdout) == (1, True)


def write_rows(name, last, count=3_000):
    rows = [{"id": index, "chat": [{"text": "word " * 400}]} for index in range(count)]
    Path(name).write_text("\n".join([*map(json.dumps, rows), last]))


@pytest.mark.parametrize("options", [{}, {"ignore": "**.time"}, {"strip_prefix": "x."}])
def test_large_json_lines_stream(cli, options):
    write_rows("a.jsonl", "1")
    write_rows("b.jsonl", "2")
    found = []
    peak = peak_bytes(lambda: found.extend(eqreg.diff_files("a.jsonl", "b.jsonl", **options)))
    assert [each.path for each in found] == [(3_000,)]
    assert peak < 2 * MIB


def test_a_streamed_file_is_still_a_list(cli):
    write_rows("a.jsonl", "1")
    rows = eqreg.load("a.jsonl")
    assert (type(rows), len(rows)) == (list, 3_001)
    printed = []
    assert peak_bytes(lambda: printed.extend(cli("fingerprint", "a.jsonl"))) < 2 * MIB
    assert printed == [0, eqreg.fingerprint(rows) + "\n"]
    Path("b.json").write_text(json.dumps(rows))
    assert cli("diff", "a.jsonl", "b.json", "--check-types")[0] == 0
    assert cli("diff", "a.jsonl", "b.json", "--select", "[7].chat")[0] == 0


def test_a_row_that_both_streams_share_still_obeys_the_options(cli):
    write_rows("a.jsonl", "[NaN]\n[NaN]")
    assert len(eqreg.diff_files("a.jsonl", "a.jsonl", equal_nan=False)) == 2
    assert not eqreg.diff_files("a.jsonl", "a.jsonl", unordered=True)
    *_, one, other = eqreg.load("a.jsonl")
    assert one is not other


def test_damage_late_in_a_streamed_file_is_trouble(cli):
    write_rows("a.jsonl", "{\n")
    status, text = cli("diff", "a.jsonl", "a.jsonl")
    assert (status, "a.jsonl: line 3001" in text) == (2, True)


def test_a_yaml_number_with_underscores_keeps_its_value(cli):
    Path("a.yaml").write_text("1_0.0e+400")
    assert eqreg.load("a.yaml") == Decimal("1e401")
