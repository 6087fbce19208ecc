import datetime
import itertools
import struct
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


@pytest.mark.filterwarnings("ignore:The DataFrame has non-str index name")
@pytest.mark.parametrize("kind", ["parquet", "feather"])
def test_an_index_named_by_a_number_is_not_one_named_by_its_text(kind, tmp_path):
    pd = pytest.importorskip("pandas")
    a, b, c = (tmp_path / f"{stem}.{kind}" for stem in "abc")
    for path, name in ((a, 0), (b, 0), (c, "0")):
        getattr(pd.DataFrame({"x": [1, 2]}).rename_axis(name), f"to_{kind}")(path)
    assert not eqreg.diff_files(a, b)
    assert eqreg.diff_files(a, c)


def test_a_default_index_takes_no_memory(stored):
    pd = pytest.importorskip("pandas")
    a, b = (stored(pd.DataFrame({"x": np.zeros(2_000_000, "i1")})) for _ in range(2))
    assert eqreg.equal(a, b)
    assert peak_bytes(lambda: eqreg.equal(a, b)) < 8 * MIB


def same_files(a, b, **options):
    """Give the verdict on two files, which must be that on their loaded tables too."""
    same = not eqreg.diff_files(a, b, **options)
    assert verdict(eqreg.load(a), eqreg.load(b), **options) == same
    return same


@pytest.mark.parametrize("rows", [3, 0])
def test_one_table_from_pyarrow_and_from_polars(rows, tmp_path):
    pl = pytest.importorskip("polars")
    narrow = table().append_column("raw", [[b"a" * 20, None, b""]])
    narrow = narrow.append_column("pair", pa.array([["a", "b"]] * 3, pa.list_(pa.string(), 2)))
    narrow = narrow[:rows]
    pq.write_table(narrow, tmp_path / "plain.parquet")
    frame = pl.from_arrow(narrow)
    frame.write_parquet(tmp_path / "polars.parquet")
    frame.write_ipc(tmp_path / "polars.arrow")
    frame.write_ipc_stream(tmp_path / "polars.arrows", compression="zstd")
    pq.write_table(frame.to_arrow(), tmp_path / "wide.parquet")
    for path in tmp_path.iterdir():
        assert same_files(tmp_path / "plain.parquet", path)
        assert eqreg.fingerprint(eqreg.load(path)) == eqreg.fingerprint(narrow)


@pytest.mark.parametrize("name", ["whole.parquet", "file.arrow"])
def test_wide_offsets_are_narrowed_in_many_parts(name, tmp_path):
    cells = [[(str(n) * 20_000, [n])] if n % 7 else None for n in range(300)]
    wide = pa.map_(pa.large_string(), pa.large_list(pa.int64()))
    batch = pa.table({"x": pa.array(cells, wide)})
    with pa.ipc.new_file(tmp_path / "file.arrow", batch.schema) as writer:
        writer.write_table(batch)
    pq.write_table(batch, tmp_path / "whole.parquet")
    loaded = eqreg.load(tmp_path / name, mmap=True)["x"]
    assert loaded.type == pa.map_(pa.string(), pa.list_(pa.int64()))
    assert loaded.num_chunks > 1
    assert loaded.to_pylist() == cells


def test_rows_are_gathered_past_the_reach_of_narrow_offsets():
    from eqreg_tables._arrow import gather

    def lists(*offsets):  # Nulls take no memory.
        return pa.ListArray.from_arrays(
            offsets, pa.NullArray.from_buffers(pa.null(), 2**30, [None])
        )

    column = pa.chunked_array([lists(0, n, n + 1, 2**30) for n in (2, 3, 4)])
    gathered = gather(column, np.array([6, 0, 4, 3, 6]))
    assert [len(cell) for cell in gathered] == [4, 2, 1, 3, 4]


def test_the_footer_of_a_parquet_file_is_data(tmp_path):
    def written(name, schema_notes, footer_notes):
        noted = table().replace_schema_metadata(schema_notes)
        with pq.ParquetWriter(tmp_path / f"{name}.parquet", noted.schema) as writer:
            writer.write_table(noted)
            writer.add_key_value_metadata(footer_notes)
        return tmp_path / f"{name}.parquet"

    bpe, unigram = {"tokenizer": "bpe"}, {"tokenizer": "unigram"}
    notes = [({}, {}), ({}, bpe), ({}, unigram), (bpe, unigram), (unigram, bpe)]
    files = [written(number, *each) for number, each in enumerate(notes)]
    assert not any(itertools.starmap(same_files, itertools.combinations(files, 2)))
    assert same_files(files[1], written("schema", bpe, {}))


@pytest.mark.parametrize("new", [pa.ipc.new_file, pa.ipc.new_stream])
def test_the_metadata_of_a_batch_are_data(new, tmp_path):
    for name, step in zip("abc", "112", strict=True):
        with new(tmp_path / f"{name}.arrow", table().schema) as writer:
            writer.write_batch(table().to_batches()[0], custom_metadata={"step": step})
    assert same_files(tmp_path / "a.arrow", tmp_path / "b.arrow")
    assert not same_files(tmp_path / "a.arrow", tmp_path / "c.arrow")


@pytest.mark.skipif(
    not hasattr(pa.ipc.RecordBatchFileReader, "metadata"), reason="pyarrow shows no footer"
)
def test_the_footer_of_an_arrow_file_is_data(tmp_path):
    for name in "ab":
        pa.ipc.new_file(tmp_path / f"{name}.arrow", table().schema, metadata={"run": name}).close()
    assert not same_files(tmp_path / "a.arrow", tmp_path / "b.arrow")


def test_the_dtypes_that_pandas_restores_are_data(stored):
    pd = pytest.importorskip("pandas")
    for cells, dtypes in [
        ([1, 2], ["int64", "Int64", "int64[pyarrow]", "category"]),
        ([0.5, 2], ["float32", "Float32"]),
        ([True, False], ["bool", "boolean"]),
        (["a", "b"], [None, "string", "category", pd.CategoricalDtype(["a", "b", "c"])]),
    ]:
        tables = [stored(pd.DataFrame({"x": pd.Series(cells, dtype=each)})) for each in dtypes]
        assert verdict(
            tables[0], pa.table({"x": pa.array(tables[0]["x"].to_pylist(), tables[0]["x"].type)})
        )
        for a, b in itertools.combinations(tables, 2):
            assert findings(a, b) == [("x", "dtype")]
            assert verdict(a, b, check_dtype=False)


def test_the_labels_that_pandas_restores_are_data(stored):
    pd = pytest.importorskip("pandas")

    def labelled(columns, index=None):
        return stored(pd.DataFrame([[5]], index, columns))

    assert not verdict(labelled([1]), labelled(["1"]))
    assert verdict(labelled([0]), labelled(pd.RangeIndex(1)))
    assert not verdict(labelled(pd.MultiIndex.from_tuples([("a", "b")])), labelled(["('a', 'b')"]))
    assert not verdict(labelled(["x"], pd.Index([7], name="x")), labelled(["x"], [7]))


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: [{"at": x}]])
@pytest.mark.parametrize(("year", "unit"), [(1, "us"), (2020, "ns"), (2300, "us"), (9999, "us")])
def test_int96_times_do_not_wrap(year, unit, wrap, tmp_path):
    cells = [wrap(datetime.datetime(year, 12, 31, microsecond=7 * (year > 1970))), None]
    pq.write_table(pa.table({"x": cells}), tmp_path / "a.parquet", flavor="spark")
    loaded = eqreg.load(tmp_path / "a.parquet")["x"]
    assert loaded.to_pylist() == cells
    assert f"timestamp[{unit}]" in str(loaded.type)


def test_int96_times_before_1970_as_older_pyarrow_writes_them(tmp_path):
    path, epoch, hour = tmp_path / "a.parquet", 2440588, 3600 * 10**9
    times = pa.table({"x": pa.array([hour], pa.timestamp("ns"))})
    pq.write_table(times, path, flavor="spark", compression="none")
    late, early = (struct.pack("<qi", each, epoch) for each in (hour, -hour))
    path.write_bytes(path.read_bytes().replace(late, early))
    assert eqreg.load(path)["x"].to_pylist() == [datetime.datetime(1969, 12, 31, 23)]


def test_int96_times_that_no_unit_holds_are_refused(tmp_path):
    times = {"far": [datetime.datetime(9999, 1, 1)], "fine": pa.array([1], pa.timestamp("ns"))}
    pq.write_table(pa.table(times), tmp_path / "a.parquet", flavor="spark")
    with pytest.raises(ValueError, match=r"a\.parquet: its INT96 times"):
        eqreg.load(tmp_path / "a.parquet")


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize(
    "kind", [pa.date64(), pa.time32("s"), pa.time64("ns"), pa.decimal128(3, 2)], ids=str
)
def test_values_beyond_the_range_of_their_type_are_compared(kind, nested, tmp_path):
    for name, last in zip("abc", (1, 1, 2), strict=True):
        number = 10**15 if kind.byte_width > 4 else 10**9
        raw = (number + last).to_bytes(kind.byte_width, "little")
        cells = pa.array([None, raw], pa.binary(kind.byte_width)).view(kind)
        cells = pa.ListArray.from_arrays([0, 2], cells) if nested else cells
        WRITERS["file.arrow"](pa.table({"x": cells}), tmp_path / f"{name}.arrow")
    assert same_files(tmp_path / "a.arrow", tmp_path / "b.arrow")
    assert not same_files(tmp_path / "a.arrow", tmp_path / "c.arrow")


def test_a_damaged_offset_is_refused_beside_such_values(tmp_path):
    days = pa.array([1] * 0x123).view(pa.date64())
    path = tmp_path / "a.arrow"
    lists = pa.ListArray.from_arrays([0, 0x111, 0x123], days)
    WRITERS["file.arrow"](pa.table({"x": lists}), path)
    path.write_bytes(path.read_bytes().replace(b"\x11\x01\0\0\x23", b"\x11\x01\x01\0\x23"))
    with pytest.raises(ValueError, match=r"a\.arrow: it is damaged"):
        eqreg.load(path)


@pytest.mark.parametrize("unit", [0, 1])
def test_intervals_that_pyarrow_cannot_write_are_compared(unit, tmp_path):
    for name, months in zip("abc", (1, 1, 2), strict=True):
        batch = pa.record_batch({"x": pa.array([(months, 0, 0)], pa.month_day_nano_interval())})
        head, _, tail = batch.schema.serialize().to_pybytes().rpartition(b"\x02")  # Its unit.
        (tmp_path / f"{name}.arrows").write_bytes(head + bytes([unit]) + tail + batch.serialize())
    try:
        schema = eqreg.load(tmp_path / "a.arrows").schema
    except ValueError as error:
        if "lacks the type" in str(error):
            pytest.skip(str(error))
        raise
    assert schema != batch.schema
    assert same_files(tmp_path / "a.arrows", tmp_path / "b.arrows")
    assert not same_files(tmp_path / "a.arrows", tmp_path / "c.arrows")


def test_feather_of_version_1(tmp_path):
    feather = pytest.importorskip("pyarrow.feather")
    for version in (1, 2):
        flat = pa.table({"x": [1.0, None], "uid": ["p", "q"]})
        feather.write_feather(flat, tmp_path / f"{version}.feather", version=version)
    assert same_files(tmp_path / "1.feather", tmp_path / "2.feather")


@pytest.mark.parametrize("name", WRITERS)
def test_a_loaded_table_outlives_its_file(name, tmp_path):
    WRITERS[name](table(), tmp_path / name)
    loaded = eqreg.load(tmp_path / name)
    WRITERS[name](table(3.0), tmp_path / name)
    assert verdict(loaded, table())
