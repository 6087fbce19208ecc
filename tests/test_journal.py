import base64
import collections
import dataclasses
import datetime as dt
import hashlib
import json
import subprocess
import sys
import threading

import numpy as np
import pytest

import eqreg
from eqreg import ComparisonError, Journal, first_divergence


@pytest.fixture
def part(tmp_path_factory):
    """Log one value in each of two journals, and compare those."""

    def run(a, b, **options):
        folders = [tmp_path_factory.mktemp("journal") for _ in "ab"]
        for folder, value in zip(folders, (a, b), strict=True):
            with Journal(folder) as journal:
                journal.log(0, x=value)
        return first_divergence(*folders, **options)

    return run


def write(folder, losses, start=0, rank=None):
    with Journal(folder, rank=rank) as journal:
        for step, loss in enumerate(losses, start):
            journal.log(step, loss=loss)
    return folder


def noise(*shape, dtype="f4"):
    return np.random.default_rng(0).standard_normal(shape).astype(dtype)


@dataclasses.dataclass
class Config:
    lr: float
    password: str = dataclasses.field(default="", repr=False)


UNLIKE = [
    (1.5, 2.5),
    (1, 1.0),
    (2**70, 2**70 + 1),
    (float("nan"), float("inf")),
    ("a\n", "a"),
    (b"a", b"b"),
    ([1], (1,)),
    ({1: 0}, {"1": 0}),
    ({"shape": 1}, {"shape": 2}),
    ({(0, "a"): 1}, {(0, "a"): 2}),
    ({(np.int64(0), 1): 1}, {(np.int64(0), 1): 2}),
    (collections.Counter(a=1), {"a": 1}),
    ({1, 2}, {1, 3}),
    (dt.date(2020, 1, 1), dt.date(2020, 1, 2)),
    (Config(0.1), Config(0.2)),
    (Config(0.1), {"lr": 0.1, "password": ""}),
    (np.float32(1), np.float32(2)),
    (np.zeros(3, "f2"), np.zeros(3, "f4")),
    (np.zeros((0, 2)), np.zeros((0, 3))),
    (np.array(["a"]), np.array(["b"])),
    (np.ma.array([1, 2], mask=[0, 1]), np.ma.array([1, 2], mask=[1, 0])),
    (np.zeros(1000), np.zeros((1000, 1))),
    (np.zeros(1000, "i4"), np.zeros(1000, "i8")),
    (np.arange(1000), np.arange(1000)[::-1]),
    (noise(1000) * 1j, noise(1000) * -1j),
]


@pytest.mark.parametrize(("a", "b"), UNLIKE)
def test_a_journal_tells_apart_what_diff_does(part, a, b):
    assert part(a, a) is part(b, b) is None
    assert part(a, b).diff[0].path[0] == "x"


def test_small_values_take_any_option(part):
    a, b = ({"w": np.float32([1, 2 + gap]), "t": gap} for gap in (0.0, 0.25))
    assert "float32[1000] of norm" in str(part({"w": noise(1000)}, {}))
    assert "<set v1:" in str(part({1}, {2}))
    assert "gap 0.25" in str(part(a, b))
    assert part(a, b, atol=0.3) is part(a, b, ignore="x.w", at={"x.t": {"rtol": 1}}) is None


def test_secrets_are_compared_but_not_kept(tmp_path):
    for name in "ab":
        with Journal(tmp_path / name) as journal:
            journal.log(0, config=Config(1, f"hunter-{name}"), hf_token=f"hf_0123456789abcd{name}")
    found = first_divergence(tmp_path / "a", tmp_path / "b")
    assert [str(each.path) for each in found.diff] == ["config.password", "hf_token"]
    kept = (tmp_path / "a/rank-0.journal").read_text() + found.to_html()
    assert "hunter" not in kept
    assert "0123456789" not in kept


GAPS = {
    "constant": np.s_[:],
    "value": np.s_[3, 5],
    "row": np.s_[7],
    "column": np.s_[:, 9],
    "every other row": np.s_[::2],
}


@pytest.mark.parametrize("shape", [(20, 20), (1024, 256), (10, 4093), (12, 4093), (10, 65488)])
@pytest.mark.parametrize("gap", GAPS)
def test_the_estimate_is_within_a_factor_of_two(part, shape, gap):
    a = noise(*shape)
    b = a.copy()
    b[GAPS[gap]] += 0.1
    truth = eqreg.stats(a, b)[0].rel_l2
    assert 0.5 < part(a, b).diff[0].details["estimate"] / truth < 2
    assert part(a, b, rel_l2=2 * truth) is None
    assert part(a, b, rel_l2=truth / 2)


@pytest.mark.parametrize("scale", [1e-30, 1e25])
def test_squares_beyond_float32(part, scale):
    a = noise(5000) * np.float32(scale)
    assert 0.005 < part(a, a * np.float32(1.01)).diff[0].details["estimate"] < 0.02


def test_what_a_sketch_cannot_tell(part):
    a = noise(1000)
    for option in ({"atol": 1}, {"rtol": 1}, {"ulps": 1}, {"where": a > 0}, {"max_mismatch": 0.1}):
        with pytest.raises(ComparisonError, match="only a sketch"):
            part(a, a, **option)
    with pytest.raises(ComparisonError, match="at least 1e-06"):
        part(a, a, rel_l2=1e-9)
    with pytest.raises(ComparisonError, match="one dtype"):
        part(a, a.astype("f8"), check_dtype=False)
    assert part(a, a.astype("f8"), check_dtype=False, rel_l2=1e-5) is None
    broken = np.where(a > 2, np.nan, a)
    assert part(broken, broken, rel_l2=0.5) is None
    assert "NaN" in str(part(a, broken, rel_l2=0.5))
    assert part(broken, broken, equal_nan=False)
    assert part(np.arange(1000), np.arange(1000) + 1, rel_l2=0.5)


@pytest.mark.parametrize("fill", [-1e4, -1e9, np.finfo("f4").min])
def test_a_shared_fill_hides_nothing(part, fill):
    a, b = (np.where(np.arange(1000) % 2, sign * noise(1000), fill) for sign in (1, -1))
    assert part(a, a, rel_l2=0.01) is None
    assert "fill" in str(part(a, b, rel_l2=0.01))


def test_the_format_stays(tmp_path):
    with Journal(tmp_path) as journal:
        journal.log(3, w=np.arange(200_000.0) % 7, n=[1])
    _, header, record = (tmp_path / "rank-0.journal").read_text().splitlines()
    assert header == '{"eqreg_journal":1,"rank":null,"ranks":1}'
    assert len(record) < 1000
    assert eqreg.fingerprint(json.loads(record)) == "v1:7bb27b38ed5ccd649dbfa02b7134cd82"


def test_a_sketch_is_what_the_docs_specify(tmp_path):
    def signs(name):
        stream = hashlib.shake_128(f"eqreg sketch 1 {name}".encode()).digest(1 << 15)
        return 1 - 2.0 * np.unpackbits(np.frombuffer(stream, "u1"))

    values, width = noise(300, 500, dtype="f8"), 4093
    block, within = np.divmod(np.arange(values.size, dtype="u8"), 16 * width)
    offsets = ((block + 1) * 0x9E3779B97F4A7C15 >> 32) % (16 * width)
    signed = values.reshape(-1) * signs("values")[offsets + within]
    expected = [signed @ signs("buckets")[64 * (within % width) + k] for k in range(64)]
    with Journal(tmp_path) as journal:
        journal.log(0, x=values)
    record = json.loads((tmp_path / "rank-0.journal").read_text().splitlines()[-1])["values"]["x"]
    assert np.frombuffer(base64.b64decode(record["sketch"]), "<f8") == pytest.approx(expected)
    assert record["norm"] == pytest.approx(np.linalg.norm(values))
    assert [record["checksum"]] == [*eqreg.checksums(values).values()]


def test_all_that_is_logged_at_a_step_is_kept_in_order(tmp_path):
    for name, wrong in (("a", 0), ("b", 1)):
        with Journal(tmp_path / name) as journal:
            journal.log(0, z=0, loss=0)
            journal.log(0, z=wrong, loss=wrong)
            journal.log(0, after=wrong)
            journal.log(0, loss=0)
    found = first_divergence(tmp_path / "a", tmp_path / "b")
    assert [str(each.path) for each in found.diff] == ["z", "loss", "after"]
    assert "record 2" in found.diff[0].message
    assert len(first_divergence(tmp_path / "a", tmp_path / "b", only="loss").diff) == 1


def test_a_killed_run_reads_up_to_its_last_whole_record_and_resumes(tmp_path):
    a, b = (write(tmp_path / name, [0, 1, 2, 3]) for name in "ab")
    file = b / "rank-0.journal"
    whole = file.read_bytes()
    for lost in (1, 5, 25):
        file.write_bytes(whole[:-lost])
        assert (found := first_divergence(a, b)).step == 3
        assert "the right run has ended" in str(found)
        assert "which is cut off" in found.diff.skipped[0]
    write(b, [])
    write(b, [9, 9, 9], start=2)
    assert first_divergence(a, b).step == 2
    write(b, [1, 2, 3], start=1)
    assert first_divergence(a, b) is None
    assert file.read_bytes().startswith(whole[:-25])


def test_ranks(tmp_path):
    for name, last in (("a", 2), ("b", 5), ("short", None)):
        write(tmp_path / name, [0, 1, 2], rank=0)
        write(tmp_path / name, [0, 1, last][: 2 + bool(last)], rank=1)
    for name in ("b", "short"):
        found = first_divergence(tmp_path / "a", tmp_path / name)
        assert (found.step, found.rank) == (2, 1)
        assert "on rank 1" in str(found)


def test_a_job_that_resumes_with_fewer_ranks(tmp_path, monkeypatch):
    a = write(tmp_path / "a", [0, 1, 2, 3])
    with monkeypatch.context() as patch:
        patch.setenv("WORLD_SIZE", "2")
        for rank in "01":
            patch.setenv("RANK", rank)
            write(tmp_path / "b", [0, 1, 9])
    assert first_divergence(a, write(tmp_path / "b", [2, 3], start=2)) is None


def test_a_rank_without_a_file_is_named(tmp_path, monkeypatch, cli):
    monkeypatch.setenv("WORLD_SIZE", "4")
    monkeypatch.setenv("RANK", "0")
    a = str(write(tmp_path / "a", [0]))
    assert "3 of the left run's 4 ranks" in cli("diverge", a, a)[1]


def test_journals_that_cannot_be_compared(tmp_path):
    a = write(tmp_path / "a", [0, 1])
    for other in (write(tmp_path / "later", [0], start=5), write(tmp_path / "empty", [])):
        for runs in ((a, other), (other, a)):
            with pytest.raises(ComparisonError, match="no step in common"):
                first_divergence(*runs)
    with pytest.raises(ValueError, match="the left run is a journal"):
        first_divergence(a, [0, 1])
    file = write(tmp_path / "b", [0, 1]) / "rank-0.journal"
    file.write_text(file.read_text().replace('"loss":0', '"loss"0'))
    with pytest.raises(ValueError, match=r"rank-0\.journal: a record is damaged"):
        first_divergence(a, file)


def test_a_journal_that_cannot_be_written(tmp_path):
    (tmp_path / "rank-0.journal").write_text("mine")
    with pytest.raises(FileExistsError, match="not a journal"):
        Journal(tmp_path)
    assert (tmp_path / "rank-0.journal").read_text() == "mine"
    cycle = []
    cycle.append(cycle)
    with Journal(tmp_path / "a") as journal:
        for value in (threading.Lock(), cycle):
            with pytest.raises(ComparisonError, match="at bad"):
                journal.log(0, good=1, bad=value)
        journal.log(0, loss=0)
    assert first_divergence(tmp_path / "a", write(tmp_path / "b", [0])) is None


@pytest.mark.skipif(sys.platform == "win32", reason="it has no fcntl")
def test_two_processes_cannot_share_a_file(tmp_path):
    with Journal(tmp_path):
        code = f"import eqreg; eqreg.Journal({str(tmp_path)!r})"
        other = subprocess.run([sys.executable, "-c", code], capture_output=True, check=False)
    assert b"another process is writing" in other.stderr
