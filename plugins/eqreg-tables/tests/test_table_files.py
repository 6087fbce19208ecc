import itertools
import sys

import numpy as np
import pytest

import eqreg
from tests.support import MIB, findings, peak_bytes, python, run, verdict

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")


def table(last=2.0):
    return pa.table(
        {
            "uid": pa.array(["p", "q", "r"]).dictionary_encode(),
            "reward": [float("nan"), None, last],
            "chat": [[{"role": "user", "log_probs": [-0.5, last]}], [], None],
        }
    )


def ipc(new, compression=None):
    def write(value, path):
        options = pa.ipc.IpcWriteOptions(compression=compression)
        with new(path, value.schema, options=options) as writer:
            writer.write_table(value, max_chunksize=max(2, len(value) // 64))

    return write


WRITERS = {
    "whole.parquet": pq.write_table,
    "GROUPS.PARQUET": lambda value, path: pq.write_table(value, path, row_group_size=1),
    "file.arrow": ipc(pa.ipc.new_file),
    "stream.arrow": ipc(pa.ipc.new_stream),
    "packed.feather": ipc(pa.ipc.new_file, "zstd"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_is_the_table_that_was_written(name, tmp_path):
    for rows in (3, 0):
        path = tmp_path / f"{rows}-{name}"
        WRITERS[name](table()[:rows], path)
        assert verdict(eqreg.load(path), table()[:rows])
        assert eqreg.fingerprint(eqreg.load(path)) == eqreg.fingerprint(table()[:rows])


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_that_is_cut_short_is_refused(name, tmp_path):
    path = tmp_path / name
    WRITERS[name](table(), path)
    for content in (path.read_bytes()[:-30], b"", b"not a table"):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=name):
            eqreg.load(path)


def test_a_second_table_in_a_stream_is_not_passed_over(tmp_path):
    path = tmp_path / "two.arrows"
    WRITERS["stream.arrow"](table(), path)
    path.write_bytes(path.read_bytes() * 2)
    with pytest.raises(ValueError, match="follow its first table"):
        eqreg.load(path)


def test_the_command_line_compares_two_formats(tmp_path):
    pq.write_table(table(), tmp_path / "a.parquet")
    WRITERS["packed.feather"](table(2.5), tmp_path / "b.feather")
    command = (sys.executable, "-m", "eqreg", "diff", "a.parquet", "b.feather")
    done = run(*command, cwd=tmp_path, check=False)
    assert done.returncode == 1
    assert "chat[0][0].log_probs" in done.stdout
    run(*command, "--atol", "0.5", cwd=tmp_path)


def test_labels_that_pandas_keeps_in_the_metadata_are_data(tmp_path):
    pd = pytest.importorskip("pandas")

    def stored(index, name):
        pd.DataFrame({"x": [5, 6]}, index).to_parquet(tmp_path / name)
        return eqreg.load(tmp_path / name)

    assert verdict(stored(pd.RangeIndex(2), "a.parquet"), pa.table({"x": [5, 6]}))
    shifted = stored(pd.RangeIndex(1, 3), "b.parquet")
    assert verdict(shifted, stored(pd.Index([1, 2]), "c.parquet"))
    assert not verdict(shifted, stored(pd.RangeIndex(2, 4), "d.parquet"), align_by="x")


@pytest.mark.parametrize("name", ["whole.parquet", "file.arrow", "packed.feather"])
def test_memory_does_not_grow_with_the_file(name, tmp_path):
    values = np.random.default_rng(0).random(64 * MIB // 8)
    lists = pa.ListArray.from_arrays(np.arange(0, len(values) + 1, 8), values)
    WRITERS[name](pa.table({"lists": lists, "flat": values[::8]}), tmp_path / name)
    assert peak_of_comparing(tmp_path / name) < 32 * MIB


@pytest.mark.parametrize("store_schema", [False, True])
def test_nor_with_a_prompt_that_repeats(store_schema, tmp_path):
    prompts = pa.DictionaryArray.from_arrays(np.zeros(10_000, "i1"), ["x" * 10_000])
    pq.write_table(pa.table({"prompt": prompts}), tmp_path / "a.parquet", store_schema=store_schema)
    assert peak_of_comparing(tmp_path / "a.parquet") < 32 * MIB


def peak_of_comparing(path):
    """Measure in a new process, since the peak of Arrow's allocator cannot be reset."""
    code = f"""
import tracemalloc, eqreg, pyarrow.parquet
assert eqreg.equal(pyarrow.array([[1.0]]), pyarrow.array([[1.0]]))
tracemalloc.start()
a, b = (eqreg.load({str(path)!r}, mmap=True) for _ in "ab")
assert eqreg.equal(a, b, atol=1e-3)
print(pyarrow.default_memory_pool().max_memory() + tracemalloc.get_traced_memory()[1])
"""
    return int(python(code))


def test_numpy_data_import_none_of_the_libraries():
    code = """
import sys, eqreg, numpy
assert eqreg.diff({"x": numpy.zeros(2)}, {"x": numpy.ones(2)})
print(*sys.modules)
"""
    libraries = {
        "pandas",
        "pyarrow",
        "polars",
        "datasets",
        "jax",
        "flax",
        "scipy",
        "xarray",
        "h5py",
    }
    assert not libraries & set(python(code).split())


@pytest.mark.parametrize("options", [{}, {"atol": 1}, {"max_mismatch": 0.5}])
def test_a_snapshot_compares_as_the_table_would(options, tmp_path):
    def scored(last):
        return table().append_column("scores", pa.array([[1.0, 2.0], [], [last]]))

    eqreg.save(scored(1.0), tmp_path / "table.eqreg")
    saved = eqreg.load(tmp_path / "table.eqreg")
    assert eqreg.fingerprint(saved) == eqreg.fingerprint(scored(1.0))
    assert findings(saved, scored(1.5), **options) == findings(scored(1.0), scored(1.5), **options)


def test_the_fingerprint_of_a_table_stays():
    assert eqreg.fingerprint(table()) == "v1:caf24dd1f03ee4dd82e0639922d6ce7b"


def test_what_pandas_records_of_a_frame_is_data():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"x": [5, 6], "uid": ["p", "q"]})
    frames = [frame, frame.set_index("uid"), frame.rename_axis(columns="metric"), frame.copy()]
    frames[-1].attrs["split"] = "test"
    for a in frames:
        for b in frames:
            assert verdict(pa.table(a), pa.table(b)) == (a is b)


def test_an_extension_type_that_the_reader_lacks_is_data(tmp_path):
    pd = pytest.importorskip("pandas")
    for unit in "MD":
        periods = pd.PeriodIndex.from_ordinals([600], freq=unit)
        pd.DataFrame({"when": periods}).to_feather(tmp_path / f"{unit}.arrow")
    script = "import eqreg; assert eqreg.diff_files('M.arrow', 'D.arrow')"
    run(sys.executable, "-c", script, cwd=tmp_path)


def test_attrs_are_the_same_in_either_format(tmp_path):
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"x": [5, 6]})
    frame.attrs["split"] = "test"
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_feather(tmp_path / "b.feather")
    assert not eqreg.diff_files(tmp_path / "a.parquet", tmp_path / "b.feather")


@pytest.fixture
def stored(tmp_path):
    def through_parquet(frame, **how):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.parquet"
        frame.to_parquet(path, **how)
        return eqreg.load(path)

    return through_parquet


@pytest.mark.parametrize("pairing", [{"align_by": "uid"}, {"unordered": True}])
def test_shuffled_frames_match_in_files_as_in_memory(stored, pairing):
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"uid": list("pqr"), "x": [1, 2, 3]})
    shuffled = frame.iloc[[2, 0, 1]]
    relabelled = shuffled.set_axis([0, 2, 1])
    for other, expected in [
        (shuffled, True),
        (shuffled.reset_index(drop=True), True),
        (frame[::-1], True),
        (relabelled, False),
    ]:
        assert verdict(frame, other, **pairing) is expected
        assert verdict(stored(frame), stored(other), **pairing) is expected
    assert verdict(stored(frame), stored(relabelled), ignore="__index_level_0__", **pairing)


def test_every_level_of_an_index_is_data_and_exact(stored):
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"episode": [4, 5, 6], "x": [1.0, 2, 3]})
    frames = [
        frame,
        frame.set_axis([0, 1, 3]),
        frame.set_axis([1, 2, 3]),
        frame.set_index("episode"),
        frame.set_index("episode", append=True),
        *(frame.set_axis(pd.MultiIndex.from_arrays([range(3), range(n, n + 3)])) for n in (0, 1)),
    ]
    for a, b in itertools.combinations(map(stored, frames), 2):
        assert not verdict(a, b, atol=5, max_mismatch=0.9)
    for each in frames:
        assert verdict(stored(each), stored(each, index=True))
        assert eqreg.fingerprint(stored(each)) == eqreg.fingerprint(stored(each, index=True))


def test_a_default_index_takes_no_memory(stored):
    pd = pytest.importorskip("pandas")
    a, b = (stored(pd.DataFrame({"x": np.zeros(2_000_000, "i1")})) for _ in range(2))
    assert eqreg.equal(a, b)
    assert peak_bytes(lambda: eqreg.equal(a, b)) < 8 * MIB
