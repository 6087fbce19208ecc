"""Any two folders, file by file."""

import json
import os
import shutil
from pathlib import Path

import pytest

import eqreg
from eqreg._cli.main import main

FILES = {
    "config.json": '{"eps": 1e-06, "time": 1}',
    "notes.txt": "one\ntwo\nthree\n",
    "blob": "\0\1\2",
    "args.pkl": "a pickle",
    "meta.json": '{"seed": 0}',
    "logs/run/events.jsonl": '{"loss": 1.0}\n',
}


@pytest.fixture(autouse=True)
def twins(cli):
    for side in "ab":
        for name, text in FILES.items():
            Path(side, name).parent.mkdir(parents=True, exist_ok=True)
            Path(side, name).write_text(text)


def findings(**options):
    return [(str(each.path), each.kind) for each in eqreg.diff_files("a", "b", **options)]


def test_identical_files_are_settled_without_reading_them(cli):
    assert cli("diff", "a", "b") == (0, "no differences\n")
    assert cli("diff", "a", "b", "--ignore", "**.time", "--atol", "1")[0] == 0


@pytest.mark.parametrize(
    ("name", "text", "path", "words"),
    [
        ("config.json", '{"eps": 0.01, "time": 1}', "['config.json'].eps", "1e-06 != 0.01"),
        ("meta.json", '{"seed": 1}', "['meta.json'].seed", "0 != 1"),
        ("logs/run/events.jsonl", '{"loss": 2.0}', "['logs/run/events.jsonl'][0].loss", "gap 1"),
        ("notes.txt", "one\ntoo\nthree\n", "['notes.txt']", r"line 2: 'two\n' != 'too\n'"),
        ("notes.txt", "one\r\ntwo\r\n", "['notes.txt']", r"line 1: 'one\n' != 'one\r\n'"),
        ("notes.txt", "one\ntwo\n", "['notes.txt']", r"line 3: 'three\n' != the end of the file"),
        ("blob", "\0\1\3\4", "blob", "from offset 2; size 3 != 4"),
        ("blob", "version https://git-lfs.github.com/spec/v1", "blob", "right is a Git LFS"),
        (".hidden", "", "['.hidden']", "only on the right"),
    ],
)
def test_every_file_counts(name, text, path, words):
    Path("b", name).write_bytes(text.encode())
    [found] = eqreg.diff_files("a", "b")
    assert (str(found.path), words in found.message) == (path, True)
    assert not eqreg.diff_files("a", "b", ignore=path)


def test_a_known_format_goes_by_its_values():
    Path("b/config.json").write_text('{\n  "time": 1,\n  "eps": 0.000001\n}')
    assert findings() == []


def test_an_empty_name_is_not_the_working_folder(cli):
    assert (cli("diff", "", "")[0], cli("diff", ".", ".")[0]) == (2, 0)


def test_two_files_of_no_known_format(cli):
    assert cli("diff", "a/notes.txt", "b/notes.txt")[0] == 0
    assert cli("diff", "a/notes.txt", "b/blob")[0] == 1


@pytest.mark.parametrize("options", [{"equal_nan": False}, {"at": {"*.x": {"equal_nan": False}}}])
def test_identical_bytes_settle_nothing_where_nan_differs_from_itself(options):
    for side in "ab":
        Path(side, "config.json").write_text('{"x": NaN}')
    assert ("['config.json'].x", "value") in findings(**options)


def test_an_unreadable_file_is_trouble_and_hides_nothing(capsys):
    Path("b/args.pkl").write_text("another")
    Path("b/config.json").write_text("{")
    Path("b/notes.txt").unlink()
    assert findings() == [
        ("['args.pkl']", "unreadable"),
        ("['config.json']", "unreadable"),
        ("['notes.txt']", "extra"),
    ]
    assert main(["diff", "a", "b"]) == 2
    out, err = capsys.readouterr()
    assert ("notes.txt" in out, "--allow-pickle" in err, "b/config.json" in err) == (True,) * 3


@pytest.mark.parametrize(
    "make", [os.mkfifo, lambda path: path.symlink_to("lost"), lambda path: path.symlink_to(".")]
)
def test_what_is_no_file_is_named(make):
    for side in "ab":
        make(Path(side, "odd"))
    assert findings() == [("odd", "unreadable")]


def test_links_are_followed_and_go_by_their_own_names():
    Path("b/config.json").rename("0123abcd")
    Path("0123abcd").write_text('{"time": 1, "eps": 1e-6}')
    Path("b/config.json").symlink_to("../0123abcd")
    shutil.rmtree("b/logs")
    Path("b/logs").symlink_to("../a/logs")
    assert findings() == []


def test_one_file_cannot_use_up_the_limit():
    for number, side in enumerate("ab"):
        Path(side, "config.json").write_text(json.dumps([number] * 50))
    Path("b/notes.txt").write_text("other")
    found = eqreg.diff_files("a", "b", limit=3)
    assert found.truncated
    assert [each.path for each in found] == [("config.json", 0), ("config.json", 1), ("notes.txt",)]


def test_patterns_span_the_folder():
    Path("b/config.json").write_text('{"eps": 1e-06, "time": 2}')
    Path("b/notes.txt").unlink()
    assert eqreg.diff_files("a", "b", ignore=["**.time", "typo"]).unmatched == ("typo",)
    assert findings(only="['config.json'].eps") == findings(only="blob") == []
    assert findings(only="['logs/*'][*].loss") == []
    with pytest.raises(eqreg.ComparisonError, match="typo"):
        findings(only="['meta.json'].typo")


def test_a_prefix_is_not_stripped_from_the_names_of_files():
    Path("b/config.json").write_text('{"config.eps": 1e-06, "time": 2}')
    assert findings(strip_prefix="config.") == [("['config.json'].time", "value")]


def test_selecting_a_file_names_the_others(cli):
    Path("b/notes.txt").unlink()
    found = eqreg.diff_files("a", "b/config.json", select_a="['config.json']")
    assert (len(found), len(found.skipped)) == (0, len(FILES) - 1)
    assert "notes.txt" in found.skipped


@pytest.mark.parametrize("command", ["diff a b/config.json", "diff a b --skip-other-files"])
def test_a_folder_without_weights_stands_for_nothing(cli, command):
    pytest.importorskip("eqreg_tensordict")  # Without it, meta.json might mark a TensorDict.
    status, text = cli(*command.split())
    assert (status, "the folder holds none of" in text) == (2, True)


def test_a_file_that_only_cannot_look_into_is_named_if_it_differs():
    Path("a/blob").write_text("eps,1")
    Path("b/extra.dat").write_text("eps,2")
    found = eqreg.diff_files("a", "b", only="**.eps", ignore="['args.pkl']")
    assert (list(found), list(found.skipped)) == ([], ["blob", "extra.dat"])
    assert not eqreg.diff_files("a", "b", only="['config.json'].eps").skipped


def test_the_limit_hides_no_unreadable_file(cli):
    Path("a/config.json").write_text("{}")
    Path("a/meta.json").write_text("{")
    status, output = cli("diff", "a", "b", "--limit", "1")
    assert status == 2
    assert "meta.json" in output


def test_folders_without_files_are_not_equal(cli):
    Path("x/logs").mkdir(parents=True)
    Path("y").mkdir()
    assert cli("diff", "x", "y") == (2, "eqreg: neither x nor y holds a file to compare\n")
    assert (cli("diff", "x", "a")[0], cli("fingerprint", "x")[0]) == (1, 2)


def test_nested_links_have_a_limit(cli):
    for number in range(25):
        Path(f"a/{number}").mkdir()
        for link in "xy" if number else "":
            Path(f"a/{number}/{link}").symlink_to(f"../{number - 1}")
    assert "a: its nested links repeat over" in cli("diff", "a", "b")[1]


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("command", ["fingerprint", "checksums"])
def test_a_hash_covers_every_file(cli, command, name):
    assert cli(command, "a") == cli(command, "b")
    Path("b", name).write_text("2")
    (_, ours), (status, theirs) = cli(command, "a"), cli(command, "b")
    assert (status, ours != theirs) == (0, True)
    ignoring = ["--ignore", f"[{name!r}]"]
    assert cli(command, "a", *ignoring) == cli(command, "b", *ignoring)


def test_weights_are_hashed_at_the_root_and_alone_are_the_whole(cli):
    weights = {"w": pytest.importorskip("torch").ones(2)}
    Path("model").mkdir()
    pytest.importorskip("safetensors.torch").save_file(weights, "model/model.safetensors")
    assert cli("fingerprint", "model")[1].strip() == eqreg.fingerprint(weights)
    assert json.loads(cli("checksums", "model")[1]) == eqreg.checksums(weights)
    Path("model/config.json").write_text('{"eps": 1}')
    whole = weights | {"config.json": {"eps": 1}}
    assert json.loads(cli("checksums", "model")[1]) == eqreg.checksums(whole)
    assert eqreg.fingerprint(weights) in cli("fingerprint", "model", "--skip-other-files")[1]


def test_rename_reaches_the_names_of_files():
    Path("b/meta.json").rename("b/info.json")
    assert findings(rename={"^meta": "info"}) == []
    assert findings(rename={"^meta": "info"}, strip_prefix="info.") == []


@pytest.mark.parametrize(
    ("name", "text"), [("c.json", '{"eps": %s}'), ("c.yml", "eps: %s"), ("c.toml", "eps = %s")]
)
def test_settings_are_exact_unless_at_names_them(name, text):
    Path("a", name).write_text(text % "1e-6")
    Path("b", name).write_text(text % "1e-5")
    Path("b/logs/run/events.jsonl").write_text('{"loss": 1.00001}')
    assert findings(atol=1e-4) == [(f"[{name!r}].eps", "value")]
    assert findings(atol=1e-4, at={f"[{name!r}]": {"atol": 1e-4}}) == []
    assert findings(atol=1e-4, at={"**.eps": {"atol": 1e-4}}) == []
    assert not eqreg.diff_files(f"a/{name}", f"b/{name}", atol=1e-4)


@pytest.mark.parametrize("mask", ["['r.npz'].mask", "mask", "['mask.npy']"])
def test_a_mask_goes_by_its_reported_path_or_by_that_in_its_file(mask):
    np = pytest.importorskip("numpy")
    for side, last in (("a", 2.0), ("b", 9.0)):
        np.savez(f"{side}/r.npz", x=[1.0, last], y=[last] * 3, mask=[True, False])
        np.save(f"{side}/mask.npy", [True, False])
    assert findings(at={"['r.npz'].x": {"where": mask}}) == [("['r.npz'].y", "value")]
    with pytest.raises(eqreg.ComparisonError, match="mask"):
        findings(at={"['r.npz'].y": {"where": mask}})


def test_an_unreadable_dataset_hides_nothing():
    h5py = pytest.importorskip("h5py")
    pytest.importorskip("eqreg_science")
    for number, side in enumerate("ab"):
        with h5py.File(f"{side}/run.h5", "w") as file:
            file["a"] = h5py.ExternalLink("lost.h5", "/")
            torn = file.create_dataset("b", (4,), "f4", chunks=(4,), compression="gzip")
            torn.id.write_direct_chunk((0,), b"no gzip")
            file["c"] = [number]
    found = eqreg.diff_files("a/run.h5", "b/run.h5", ignore="a")
    assert [(*each.path, each.kind) for each in found] == [("b", "unreadable"), ("c", "value")]
    assert findings() == [
        ("['run.h5'].a", "unreadable"),
        ("['run.h5'].b", "unreadable"),
        ("['run.h5'].c", "value"),
    ]
    assert main(["diff", "a/run.h5", "b/run.h5"]) == 2


def test_statistics_of_files(cli):
    Path("b/logs/run/events.jsonl").write_text('{"loss": 1.5}')
    stats = eqreg.stats_files("a", "b", atol=1)
    assert [(row.path[-1], row.max_abs) for row in stats] == [("loss", 0.5)]
    assert not stats.diff
    assert cli("diff", "a", "b", "--atol", "1", "--stats", "--json")[1].strip() == stats.to_json()


def test_a_function_reads_a_format_for_one_registry():
    registry = eqreg.Registry()
    registry.register_format(".TXT", lambda path: path.read_text().split())
    Path("b/notes.txt").write_text("one too three")
    assert eqreg.load("b/notes.txt", registry=registry.copy()) == ["one", "too", "three"]
    assert findings(registry=registry) == [("['notes.txt'][1]", "value")]
    assert findings() == [("['notes.txt']", "bytes")]
    for suffix, loader in (("txt", print), (".txt", None), (".txt", "read")):
        with pytest.raises(ValueError, match=r"neither|module:name"):
            registry.register_format(suffix, loader)


def test_a_boolean_meets_no_number_of_another_format():
    Path("a.json").write_text('{"layers": 1, "lr": 1, "on": [0]}')
    Path("b.yaml").write_text("{layers: true, lr: 1.0, 'on': [false]}")
    assert [each.path for each in eqreg.diff_files("a.json", "b.yaml")] == [("layers",), ("on", 0)]


def test_names_that_rename_would_join_are_an_error():
    with pytest.raises(eqreg.ComparisonError, match="would both become"):
        findings(rename={"^meta": "config"})
