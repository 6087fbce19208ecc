import io
import sys

import numpy as np
import pytest

import eqreg
from eqreg.testing import check_laws
from tests.support import MIB, findings, peak_bytes, run, verdict

h5py = pytest.importorskip("h5py")

RECORD = np.dtype([("step", "i4"), ("pose", "f4", 2), ("note", h5py.string_dtype())])


def file(attrs=(), **members):
    made = h5py.File(io.BytesIO(), "w")
    made.update(members)
    made.attrs.update(attrs)
    return made


def copied(original):
    """Copy into another file, where everything has another address."""
    made = file(original.attrs, padding=np.zeros(100))
    for name in original:
        original.copy(name, made)
    del made["padding"]
    return made


def test_members_dtypes_and_attributes_are_data():
    noted = file(x=[1.0, np.nan])
    noted["x"].attrs["unit"] = "m"
    check_laws(
        [
            file(),
            noted,
            file(x=[1.0, np.nan]),
            file(y=[1.0, np.nan]),
            file(x=[1.0, 2.0]),
            file(x=np.float32([1, 2])),
            file(x=1.0),
            file(x=np.zeros((0, 2))),
            file(x="a"),
            file(x="b"),
            file(x=["a", "b"]),
            file(x=[["a", "b"]]),
            file(x=np.array([b"a", b"b"])),
            file(x=np.array([(1, (2, 3), "a")], RECORD)),
            file(x=np.array([(1, (2, 4), "a")], RECORD)),
            file(x=np.array([(1, (2, 3), "b")], RECORD)),
            file(x=np.array([0], h5py.enum_dtype({"left": 0, "right": 1}))),
            file(x=np.array([0], h5py.enum_dtype({"left": 1, "right": 0}))),
            file(x=h5py.Empty("f4")),
            file(x=h5py.Empty("f8")),
            file(x=RECORD),
            file(x=np.dtype("f4")),
            file(**{"attrs/seed": 1}),
            file({"seed": 1}, **{"attrs/seed": 1}),
            file({"seed": 1}),
            file({"seed": 2}),
            file({"seed": ["a", "b"]}),
            file({"seed": np.bytes_("a")}),
            file({"seed": h5py.Empty("f4")}),
        ],
        plugin="science",
        copy=copied,
    )


def test_paths_name_members_fields_and_attributes():
    def log(seed, y):
        made = file(**{"run/steps": np.array([(1, (2, y), "a")], RECORD)})
        made["run"].attrs["seed"] = seed
        return made

    assert findings(log(1, 3), log(2, 4)) == [
        ("run.steps.pose", "value"),
        ("run.attrs.seed", "value"),
    ]
    assert verdict(log(1, 3), log(2, 4), ignore="**.attrs", atol=1)
    assert verdict(file(x=[1, 2]), {"x": np.array([1, 2])}, check_types=False)


@pytest.mark.parametrize("shape", [(200_000,), (3, 70_000), (300, 30, 30), (1, 2, 70_000)])
@pytest.mark.parametrize("storage", [{}, {"chunks": True}, {"compression": "lzf", "dtype": ">i4"}])
def test_chunks_and_compression_are_storage(shape, storage):
    values = np.arange(np.prod(shape), dtype="i4").reshape(shape)
    stored = file().create_dataset("x", data=values, **storage)
    assert verdict(stored, values, check_types=False)
    assert eqreg.fingerprint(stored) == eqreg.fingerprint(file(x=values)["x"])
    values.flat[-2] = 0
    (difference,) = eqreg.diff(stored, file(x=values)["x"])
    assert difference.details["first"]["index"] == [*(n - 1 for n in shape[:-1]), shape[-1] - 2]


def test_links_are_followed_and_cycles_end():
    def looped(value):
        made = file(**{"group/x": value})
        made["group/parent"] = made
        made["alias"] = h5py.SoftLink("/group/x")
        return made

    assert verdict(looped(1), looped(1))
    assert not verdict(looped(1), looped(2))
    assert verdict(file(x=1, y=h5py.SoftLink("/x")), file(x=1, y=1))
    broken = [file(x=h5py.SoftLink("/nowhere"), y=1) for _ in range(2)]
    with pytest.raises(eqreg.ComparisonError, match=r"at x: .*nowhere"):
        eqreg.equal(*broken)
    assert verdict(*broken, ignore="x")


def test_a_reference_is_the_name_of_its_target():
    def scaled(name, stop=1):
        made = file(x=[1, 2], seconds=[0, 1], steps=[0, 1])
        made[name].make_scale()
        made["x"].dims[0].attach_scale(made[name])
        made["refs"] = np.array([made[name].ref, h5py.Reference()], h5py.ref_dtype)
        made.attrs["region"] = made["x"].regionref[:stop]
        return made

    assert verdict(scaled("steps"), scaled("steps"))
    assert not verdict(scaled("steps")["refs"], scaled("seconds")["refs"])
    assert not verdict(scaled("steps"), scaled("steps", 2))


def test_a_closed_file_is_refused():
    a, b = file(x=1), file(x=2)
    a.close()
    b.close()
    with pytest.raises(eqreg.ComparisonError, match="closed"):
        eqreg.equal(a, b)


@pytest.mark.parametrize("chunks", [None, (64, 1024)])
def test_a_dataset_is_read_in_blocks(chunks, tmp_path):
    for name in "ab":
        with h5py.File(tmp_path / f"{name}.h5", "w") as made:
            made.create_dataset("x", (8192, 1024), "f8", chunks=chunks)[-1, -1] = name == "a"
    a, b = (eqreg.load(tmp_path / f"{name}.h5") for name in "ab")
    assert findings(a, b) == [("x", "value")]
    assert peak_bytes(lambda: eqreg.diff(a, b)) < 8 * MIB


def test_a_damaged_file_is_refused(tmp_path):
    path = tmp_path / "cut.HDF5"
    with h5py.File(path, "w") as made:
        made["x"] = np.zeros(1000)
    for content in (path.read_bytes()[:-100], b"", b"not HDF5"):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"cut\.HDF5"):
            eqreg.load(path)


def test_a_dataset_that_minari_wrote(tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    gymnasium = pytest.importorskip("gymnasium")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))

    def collect(name, last_seed):
        env = minari.DataCollector(gymnasium.make("CartPole-v1"), data_format="hdf5")
        for seed in (0, last_seed):
            env.reset(seed=seed)
            for action in (0, 1, 1):
                env.step(action)
        env.create_dataset(name)
        env.close()
        return tmp_path / name / "data/main_data.hdf5"

    first, again, other = collect("a-v0", 1), collect("b-v0", 1), collect("c-v0", 2)
    command = (sys.executable, "-m", "eqreg", "diff", first)
    run(*command, again)
    assert "main_data.hdf5'].episode_1.observations" in str(
        eqreg.diff_files(first.parent, other.parent)
    )
    assert findings(eqreg.load(first), eqreg.load(other)) == [
        ("episode_1.observations", "value"),
        ("episode_1.attrs.seed", "value"),
    ]


def test_the_enum_of_an_attribute_is_data():
    def flagged(name, value=1):
        made = file()
        made.attrs.create("state", value, dtype=h5py.enum_dtype({name: 1, "off": 0}, "i1"))
        return made

    assert verdict(flagged("on"), flagged("on"))
    assert not verdict(flagged("on"), flagged("broken"))
    assert not verdict(flagged("on"), flagged("on", 0))


def test_what_an_array_of_objects_holds_is_its_dtype():
    dtypes = [h5py.vlen_dtype("i4"), h5py.vlen_dtype("f4"), h5py.string_dtype(), h5py.ref_dtype]
    files = [file(x=np.empty(0, dtype)) for dtype in dtypes]
    check_laws(files, copy=copied)
    assert verdict(*files[:2], check_dtype=False)


def test_a_reference_to_a_nameless_dataset_is_its_content():
    nameless = [file().create_dataset(None, data=value) for value in (1, 1, 2)]
    for dataset in nameless:
        dataset.file.attrs["target"] = dataset.ref
    a, b, c = (dataset.file for dataset in nameless)
    assert verdict(a, b)
    assert not verdict(a, c)


def test_a_virtual_dataset_without_its_source_is_refused(tmp_path):
    with h5py.File(tmp_path / "part.h5", "w") as part:
        part["x"] = [1, 2]
    layout = h5py.VirtualLayout((2,), "i8")
    layout[:] = h5py.VirtualSource("part.h5", "x", (2,))
    with h5py.File(tmp_path / "whole.h5", "w") as whole:
        whole.create_virtual_dataset("x", layout)

    assert verdict(eqreg.load(tmp_path / "whole.h5"), file(x=[1, 2]))
    (tmp_path / "part.h5").unlink()
    with pytest.raises(eqreg.ComparisonError, match=r"part\.h5, which is missing"):
        eqreg.equal(eqreg.load(tmp_path / "whole.h5"), file(x=[0, 0]))


def test_a_dataset_of_zeros_and_ones_is_a_mask():
    a, b, c = (file(mask=[1, 0], x=x) for x in ([1.0, 2.0], [1.0, 3.0], [0.0, 2.0]))
    for where in ("mask", a["mask"]):
        assert verdict(a, b, at={"x": {"where": where}})
        assert not verdict(a, c, at={"x": {"where": where}})


def raw_storage(folder, values):
    (folder / "part").write_bytes(b"head" + values.tobytes())
    with h5py.File(folder / "main.h5", "w") as made:
        segments = [("part", 4, 8), ("part", 12, h5py.h5f.UNLIMITED)]
        made.create_dataset("x", values.shape, values.dtype, external=segments)


def external_link(folder, values):
    with h5py.File(folder / "part", "w") as part:
        part["group/x"] = values
    with h5py.File(folder / "main.h5", "w") as made:
        made["x"] = h5py.ExternalLink("part", "/group/x")


def soft_link_through_external_links(folder, values):
    external_link(folder, values)
    (folder / "main.h5").rename(folder / "middle.h5")
    with h5py.File(folder / "main.h5", "w") as made:
        made["x"] = h5py.SoftLink("./y/x")
        made["y"] = h5py.ExternalLink("middle.h5", "/")


def virtual(path, source, name="x"):
    layout = h5py.VirtualLayout((3,), "f8")
    layout[:] = h5py.VirtualSource(source, name, (3,))
    with h5py.File(path, "w") as made:
        made.create_virtual_dataset("x", layout)


def virtual_source(folder, values):
    with h5py.File(folder / "part", "w") as part:
        part["x"] = values
    virtual(folder / "main.h5", "part")


def virtual_source_of_a_virtual_source(folder, values):
    virtual_source(folder, values)
    (folder / "main.h5").rename(folder / "middle.h5")
    virtual(folder / "main.h5", "middle.h5")


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize(
    "write",
    [
        raw_storage,
        external_link,
        soft_link_through_external_links,
        virtual_source,
        virtual_source_of_a_virtual_source,
    ],
)
def test_other_files_are_found_beside_their_own_and_nowhere_else(
    write, mmap, tmp_path, monkeypatch
):
    values = np.arange(1.0, 4)
    for name, scale in (("a", 1), ("b", 2)):
        (tmp_path / name).mkdir()
        write(tmp_path / name, values * scale)
    monkeypatch.chdir(tmp_path / "a")
    before = (tmp_path / "b/part").read_bytes()

    def is_doubled():
        return eqreg.equal(eqreg.load("../b/main.h5", mmap=mmap), file(x=values * 2), only="x")

    assert is_doubled()
    assert eqreg.diff_files("main.h5", "../b/main.h5")
    assert (tmp_path / "b/part").read_bytes() == before
    (tmp_path / "b/part").unlink()
    with pytest.raises(eqreg.ComparisonError, match=r"at x: .*main\.h5.*part, which is missing"):
        is_doubled()


def save_behind(way, folder, value):
    """Save main.h5, whose values lie in another file."""
    if way == "storage":
        raw_storage(folder, np.full(3, value))
        return
    with h5py.File(folder / "part", "w") as part:
        part["x"] = np.full(3, value)
    if way == "virtual":
        virtual(folder / "main.h5", "part", "x")
        return
    if way == "chain" and not (folder / "middle.h5").exists():
        with h5py.File(folder / "middle.h5", "w") as middle:
            middle["x"] = h5py.ExternalLink("part", "x")
    with h5py.File(folder / "main.h5", "w") as main:
        main["x"] = h5py.ExternalLink("middle.h5" if way == "chain" else "part", "x")


@pytest.mark.parametrize("way", ["storage", "virtual", "link", "chain"])
def test_a_loaded_file_is_refused_once_one_that_it_names_has_changed(way, tmp_path):
    save_behind(way, tmp_path, 1.0)
    old = eqreg.load(tmp_path / "main.h5")
    assert eqreg.equal(old, file(x=np.ones(3)))
    save_behind(way, tmp_path, 2.0)
    new = eqreg.load(tmp_path / "main.h5")
    assert eqreg.equal(new, file(x=np.full(3, 2.0)))
    with pytest.raises(eqreg.ComparisonError, match="part, which has changed"):
        eqreg.equal(old, new)


def test_external_storage_that_is_too_short_is_refused(tmp_path):
    raw_storage(tmp_path, np.zeros(3))
    (tmp_path / "part").write_bytes(bytes(20))
    with pytest.raises(eqreg.ComparisonError, match="part, which is too short"):
        eqreg.equal(eqreg.load(tmp_path / "main.h5"), file(x=np.zeros(3)))


@pytest.mark.parametrize(
    ("source", "name", "cause"),
    [("main.h5", "y", "has no member y"), (".", "x", "own sources"), ("main.h5", "x", "working")],
)
def test_a_virtual_dataset_that_would_be_misread_is_refused(source, name, cause, tmp_path):
    raw_storage(tmp_path, np.zeros(3))
    virtual(tmp_path / "whole.h5", source, name)
    with pytest.raises(eqreg.ComparisonError, match=cause):
        eqreg.equal(eqreg.load(tmp_path / "whole.h5"), file(x=np.zeros(3)))


def test_a_numbered_series_of_virtual_sources(tmp_path):
    for number in range(2):
        with h5py.File(tmp_path / f"part{number}.h5", "w") as part:
            part["x"] = [number + 1.0]
    unlimited = (h5py.h5s.UNLIMITED,)
    space = h5py.h5s.create_simple((0,), unlimited)
    space.select_hyperslab((0,), unlimited, (1,), (1,))
    creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    creation.set_virtual(space, b"part%b.h5", b"x", h5py.h5s.create_simple((1,)))
    with h5py.File(tmp_path / "whole.h5", "w") as made:
        h5py.h5d.create(made.id, b"x", h5py.h5t.IEEE_F64LE, space, creation).close()
    assert verdict(eqreg.load(tmp_path / "whole.h5"), file(x=[1.0, 2.0]))
    (tmp_path / "part0.h5").unlink()
    with pytest.raises(eqreg.ComparisonError, match=r"part0\.h5, which is missing"):
        eqreg.equal(eqreg.load(tmp_path / "whole.h5"), file(x=[]))


def test_links_to_one_group_and_back_up_are_within_the_limit(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as made:
        made["config/seed"] = 1
        for episode in range(1100):
            made[f"{episode}/config"], made[f"{episode}/root"] = made["config"], made
    assert len(eqreg.load(tmp_path / "a.h5")) == 1101


def test_nested_links_get_an_answer_or_a_refusal(tmp_path):
    for name in "ab":
        with h5py.File(tmp_path / f"{name}.h5", "w") as made:
            made["0/x"] = 1
            for depth in range(1, 60):
                made[f"{depth}/left"] = made[f"{depth}/right"] = made[str(depth - 1)]
    with h5py.File(tmp_path / "a.h5") as a, h5py.File(tmp_path / "b.h5") as b:
        assert eqreg.equal(a, b)
    with pytest.raises(ValueError, match=r"a\.h5: its links repeat over 1,000,000 members"):
        eqreg.load(tmp_path / "a.h5")
    loops = [file(x=h5py.SoftLink("/y"), y=h5py.SoftLink("/x")) for _ in range(2)]
    with pytest.raises(eqreg.ComparisonError, match="a loop"):
        eqreg.equal(*loops)


@pytest.mark.parametrize("dtype", ["i4", [("x", "i4"), ("y", "i2", 2)]])
@pytest.mark.parametrize(
    ("shape", "chunks"),
    [
        ((1, 300_000), (1, 300_000)),
        ((300_000,), (100_001,)),
        ((2, 3, 100_000), (1, 2, 30_000)),
        ((900, 500), (400, 10)),
    ],
)
def test_a_chunk_is_unpacked_once_for_each_field(shape, chunks, dtype):
    class Counting(io.BytesIO):
        total = 0

        def readinto(self, buffer):
            self.total += len(buffer)
            return super().readinto(buffer)

    dtype = np.dtype(dtype)
    noise = np.random.default_rng(0).bytes(np.prod(shape) * dtype.itemsize)
    values, stream = np.frombuffer(noise, dtype).reshape(shape), Counting()
    made = h5py.File(stream, "w", rdcc_nbytes=0)
    made.create_dataset("x", data=values, chunks=chunks, compression="lzf")
    assert eqreg.equal(made, file(x=values))
    assert 0.9 < stream.total / len(stream.getvalue()) < 1.1 * max(1, len(dtype))


def test_a_filter_of_hdf5plugin_is_loaded_or_named(tmp_path):
    hdf5plugin = pytest.importorskip("hdf5plugin")
    for name, packing in (("a", hdf5plugin.Blosc()), ("b", hdf5plugin.Zstd())):
        with h5py.File(tmp_path / f"{name}.h5", "w") as made:
            made.create_dataset("x", data=np.zeros(4096), **packing)
    code = "import eqreg; found = eqreg.diff_files('a.h5', 'b.h5'); assert not found, found[0]"
    run(sys.executable, "-c", code, cwd=tmp_path)
    without = f"import sys; sys.modules['hdf5plugin'] = None; {code}"
    done = run(sys.executable, "-c", without, cwd=tmp_path, check=False)
    assert "a.h5: it needs the HDF5 filter 32001 blosc" in done.stderr.splitlines()[-1]


def wide_integer(make):
    def spoil(path):
        wide = h5py.h5t.STD_U64LE.copy()
        wide.set_size(16)
        with h5py.File(path, "a") as made:
            make(made.id, b"clock", wide, h5py.h5s.create(h5py.h5s.SCALAR)).close()

    return spoil


def damaged_chunk(path):
    with h5py.File(path, "a") as made:
        dataset = made.create_dataset("clock", (100,), "f8", compression="gzip")
        dataset.id.write_direct_chunk((0,), b"not gzip")


@pytest.mark.parametrize(
    ("spoil", "place", "cause"),
    [
        (wide_integer(h5py.h5a.create), "attrs.clock", "h5py cannot represent it"),
        (wide_integer(h5py.h5d.create), "clock", "h5py cannot represent it"),
        (damaged_chunk, "clock", "HDF5 cannot read it"),
    ],
)
def test_an_unreadable_part_is_named_and_can_be_ignored(spoil, place, cause, tmp_path):
    for seed, name in enumerate("ab"):
        with h5py.File(tmp_path / f"{name}.h5", "w") as made:
            made.attrs["seed"] = seed
        spoil(tmp_path / f"{name}.h5")
    a, b = (eqreg.load(tmp_path / f"{name}.h5") for name in "ab")
    with pytest.raises(eqreg.ComparisonError, match=rf"at {place}: .*a\.h5.*: {cause}") as caught:
        eqreg.diff(a, b)
    assert "comparator" not in str(caught.value)
    assert findings(a, b, ignore=place) == [("attrs.seed", "value")]
