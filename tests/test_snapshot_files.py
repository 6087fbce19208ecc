"""The ``.eqreg`` file: its bytes, its writing, and what happens to a damaged one."""

import collections
import errno
import json
import pickle
import sys
import zipfile

import numpy as np
import pytest

import eqreg
from tests.release import specimens
from tests.support import MIB, ROOT, findings, peak_bytes, python, verdict

PINNED = ROOT / "tests/data/version-1.eqreg"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "value.eqreg"


def pinned_value():
    """What the pinned file holds. Every kind of entry is among it."""
    import torch

    standard = specimens.standard()
    del standard["random"]
    tensors = [
        torch.ones(2).bfloat16(),
        torch.eye(2).to_sparse(),
        torch.nested.nested_tensor([torch.ones(1), torch.ones(2)], layout=torch.jagged),
    ]
    numpy = [np.arange(3, dtype="<i2"), np.float32(1), np.ma.array([1.0, 2.0], mask=[0, 1])]
    return {"standard": standard, "numpy": numpy, "torch": tensors, "gap": [len, 1]}


def test_the_pinned_file_stays_readable():
    back = eqreg.load(PINNED)
    assert eqreg.fingerprint(back, ignore="gap[0]") == "v1:c2a4fdccc66d08e84660444cfe98bd22"
    assert back["standard"]["dicts"][1] == collections.OrderedDict(a=1)
    pytest.importorskip("torch")
    assert verdict(back, pinned_value(), ignore="gap[0]")


def test_it_can_be_read_without_eqreg(path):
    eqreg.save({"w": np.arange(6).reshape(2, 3).T, "lr": 0.5}, path)
    with zipfile.ZipFile(path) as archive:
        document = json.loads(archive.read("snapshot.json"), parse_constant=pytest.fail)
    top = document["tables"][document["root"][0]]
    assert (document["version"], top["keys"], top["plain"]) == (2, ["w", "lr"], [0.5])
    w = document["tables"][top["sources"][0]]
    found = np.ndarray(w["shape"], w["dtype"], np.load(path)[w["pool"]], w["start"])
    assert found.tolist() == [[0, 3], [1, 4], [2, 5]]


def test_the_bytes_depend_on_the_value_alone(tmp_path):
    code = """
import os, time, numpy as np, eqreg
seed = int(os.environ["PYTHONHASHSEED"])
time.time = lambda: seed * 1e9
grid = np.arange(6.0).reshape(2, 3).copy(order="CF"[seed - 1])
long = np.frombuffer(bytearray([seed]) * 32, np.longdouble)
np.multiply(long, 0, out=long)
names = {*"abcdefgh", frozenset("ijkl"), ("m", 1)}
eqreg.save([names, grid, long], f"{seed}.eqreg")
"""
    for seed in (1, 2):
        python(code, cwd=tmp_path, PYTHONHASHSEED=seed)
    assert (tmp_path / "1.eqreg").read_bytes() == (tmp_path / "2.eqreg").read_bytes()


def test_arrays_are_written_in_blocks_and_once_and_are_mapped(path):
    big = np.ones((2048, 2048)).T
    eqreg.load(PINNED)
    assert (
        peak_bytes(lambda: eqreg.save({"tied": [big, big], "odd": np.ones(1, "u1")}, path))
        < 4 * MIB
    )
    assert path.stat().st_size < big.nbytes + 4096
    assert peak_bytes(lambda: eqreg.load(path, mmap=True)) < 4 * MIB
    back = eqreg.load(path, mmap=True)["tied"][0]
    assert (back.flags.writeable, back.ctypes.data % 64) == (False, 0)
    assert verdict(back, big)


@pytest.mark.parametrize("content", [b"notes", b"x" * 999, "npz"])
def test_a_file_of_another_kind_is_not_replaced(path, content):
    with path.open("wb") as file:
        np.savez(file, w=np.ones(2)) if content == "npz" else file.write(content)
    before = path.read_bytes()
    with pytest.raises(FileExistsError, match=r"not a snapshot.*value\.eqreg"):
        eqreg.save(1, path)
    assert path.read_bytes() == before


@pytest.mark.parametrize("value", [1, np.ones(2)])
@pytest.mark.parametrize("kept", [slice(0), slice(9), slice(35), slice(-40), slice(50, None)])
def test_a_damaged_snapshot_is_replaced(path, value, kept):
    eqreg.save(value, path)
    path.write_bytes(path.read_bytes()[kept])
    eqreg.save("new", path)
    assert eqreg.load(path) == "new"


def test_a_compressed_array_is_compared_in_bounded_memory(path):
    frames = np.arange(32 * MIB, dtype="u1")
    eqreg.save(frames, path)
    assert path.stat().st_size < MIB
    assert peak_bytes(lambda: eqreg.load(path, mmap=True)) < 8 * MIB
    assert verdict(eqreg.load(path, mmap=True), frames)


def test_many_small_arrays_are_written_in_bounded_memory(path):
    rows = list(np.random.default_rng(0).random((1024, 16384), "f4"))
    assert peak_bytes(lambda: eqreg.save(rows, path)) < 48 * MIB
    for mmap in (False, True):
        back = eqreg.load(path, mmap=mmap)
        assert (eqreg.equal(back, rows), back[-1].flags.owndata) == (True, not mmap)


def test_nothing_is_written_or_read_past_the_limit_of_decompression(path, monkeypatch):
    zeros = np.zeros(2 * MIB, "u1")
    eqreg.save(zeros, path)
    monkeypatch.setattr("eqreg._snapshots.archive.MAX_INFLATED", MIB)
    with pytest.raises(ValueError, match="the limit is 1,048,576") as caught:
        eqreg.load(path)
    assert "damaged" not in str(caught.value)
    eqreg.save(zeros, path)
    assert verdict(eqreg.load(path), zeros)


def test_a_rollout_takes_under_half_of_its_pickle(path):
    gym, plugin = pytest.importorskip("gymnasium"), pytest.importorskip("eqreg_gymnasium")
    run = plugin.record(gym.make("CartPole-v1"), seed=0, steps=2000)
    run.save(path)
    assert path.stat().st_size < len(pickle.dumps(run)) / 2


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("join", [list, np.stack])
def test_frames_cost_what_changes_between_them(path, join, mmap):
    frames = np.tile(np.random.default_rng(0).integers(0, 255, (160, 160, 3), "u1"), (40, 1, 1, 1))
    frames[range(40), range(40)] = 255
    eqreg.save(join(frames), path)
    assert path.stat().st_size < 2 * frames[0].nbytes
    assert verdict(eqreg.load(path, mmap=mmap), join(frames))


def test_a_table_takes_no_more_than_in_arrow(path):
    pa, _ = pytest.importorskip("pyarrow"), pytest.importorskip("eqreg_tables")
    rng = np.random.default_rng(0)
    lengths = rng.integers(1, 100, 2000)
    columns = {
        "log_probs": [rng.random(n, "f4") for n in lengths],
        "uid": [rng.bytes(8).hex() if n > 9 else None for n in lengths],
        "score": [rng.random() if n % 2 else None for n in lengths],
    }
    eqreg.save(table := pa.table(columns), path)
    assert path.stat().st_size <= table.nbytes


def cyclic():
    loop = {"self": []}
    loop["self"].append(loop)
    return loop


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ({"ok": np.ones(9), "hooks": [object()]}, r"at hooks\[0\]: .* is opaque"),
        ({"tags": {object()}}, r"at tags.* cannot be saved"),
        (cyclic(), r"at self\[0\]: a value that contains itself"),
    ],
)
def test_a_value_that_cannot_be_saved_leaves_the_old_file(path, value, words):
    eqreg.save("old", path)
    with pytest.raises(eqreg.ComparisonError, match=words):
        eqreg.save(value, path)
    assert (eqreg.load(path), list(path.parent.iterdir())) == ("old", [path])


@pytest.mark.skipif(sys.platform != "linux", reason="it limits the size of files")
def test_a_failed_write_is_an_os_error_and_leaves_the_old_file(path):
    eqreg.save("old", path)
    code = """
import dataclasses, resource, numpy as np, eqreg
record = dataclasses.make_dataclass("Record", [])()
record._private = np.ones(200_000)
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
try:
    eqreg.save(record, "value.eqreg", check_private=True)
except OSError as error:
    print(error.errno, error.filename)
"""
    assert python(code, cwd=path.parent) == f"{errno.EFBIG} value.eqreg"
    assert (eqreg.load(path), list(path.parent.iterdir())) == ("old", [path])


def test_paths_that_will_not_do(tmp_path):
    with pytest.raises(ValueError, match=r"must end with \.eqreg"):
        eqreg.save(1, tmp_path / "value.npz")
    with pytest.raises(FileNotFoundError, match="gone'"):
        eqreg.save(1, tmp_path / "gone/value.eqreg")
    with pytest.raises(TypeError, match="the value and then the path"):
        eqreg.save(tmp_path / "value.eqreg", {"lr": 0.5})


def test_no_damage_goes_unnoticed(path):
    value = {"w": np.arange(4), "name": "a"}
    eqreg.save(value, path)
    whole = path.read_bytes()
    flipped = (whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(len(whole)))
    refused = 0
    for number, damaged in enumerate([*flipped, *(whole[:at] for at in range(0, len(whole), 50))]):
        copy = path.with_name(f"{number}.eqreg")
        copy.write_bytes(damaged)
        try:
            assert eqreg.equal(eqreg.load(copy), value)  # Some bytes, such as a date, mean nothing.
        except ValueError:
            refused += 1
    assert refused > len(whole) / 2


def rewritten(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content.replace(*change))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ((b'"version": 2', b'"version": 3'), "version 3.*Upgrade"),
        ((b"'|u1'", b"'|O' "), "damaged"),
        ((b'"<i8"', b'"|O"'), "damaged"),
        ((b"(16,)", b"(99,)"), "damaged"),
        ((b'"shape":[2]', b'"shape":[3]'), "damaged"),
        ((b"[0,0]", b"[-1,0]"), "damaged"),
        ((b'"sizes":[1]', b'"sizes":[2]'), "damaged"),
        ((b"arrays/0", b"arrays/9"), "damaged"),
    ],
)
def test_a_sound_zip_with_unsound_content(path, change, words):
    eqreg.save(np.ones(2, "<i8"), path)
    rewritten(path, change)
    with pytest.raises(ValueError, match=words):
        eqreg.load(path)


def test_a_label_is_never_imported(path):
    eqreg.save(specimens.Plain(1), path)
    rewritten(path, (b"tests.release.specimens", b"this"))
    assert findings(eqreg.load(path), specimens.Plain(1)) == [("<root>", "type")]
    assert "this" not in sys.modules


def test_the_command_line_takes_snapshots(cli):
    for name, size in (("a.eqreg", 1.0), ("B.EQREG", 1.25)):
        eqreg.save({"job": specimens.Plain(np.full(2, size))}, name)
    status, output = cli("diff", "a.eqreg", "B.EQREG")
    assert (status, "job.size" in output) == (1, True)
    assert cli("diff", "a.eqreg", "B.EQREG", "--atol", "0.5")[0] == 0
    assert (
        eqreg.fingerprint({"job": specimens.Plain(np.ones(2))}) in cli("fingerprint", "a.eqreg")[1]
    )


def test_a_file_that_holds_two_saves_is_refused(tmp_path):
    first, second, joined = (tmp_path / f"{name}.eqreg" for name in ("first", "second", "joined"))
    eqreg.save(1, first)
    eqreg.save(2, second)
    joined.write_bytes(first.read_bytes() + second.read_bytes())
    with zipfile.ZipFile(first, "a") as archive, zipfile.ZipFile(second) as other:
        archive.writestr("snapshot.json", other.read("snapshot.json"))
    for path in (joined, first):
        with pytest.raises(ValueError, match="more than one snapshot"):
            eqreg.load(path)
