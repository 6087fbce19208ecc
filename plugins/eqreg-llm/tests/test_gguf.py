import struct

import numpy as np
import pytest

import eqreg

gguf = pytest.importorskip("gguf")
ml_dtypes = pytest.importorskip("ml_dtypes")

WEIGHT = np.random.default_rng(0).normal(size=(3, 64)).astype(np.float32)
MERGES = [f"a{number} b" for number in range(2000)]
NO_METADATA = {"ignore": "__metadata__"}


@pytest.fixture
def write(tmp_path):
    def write(name, weight=WEIGHT, kind="F32", edit=lambda writer: None, merges=MERGES, **options):
        writer = gguf.GGUFWriter(tmp_path / f"{name}.gguf", "llama", **options)
        writer.add_token_merges(merges)
        edit(writer)
        if kind == "F32":
            writer.add_tensor("w", weight.copy())
        else:
            kind = gguf.GGMLQuantizationType[kind]
            writer.add_tensor("w", gguf.quantize(weight, kind), raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return tmp_path / f"{name}.gguf"

    return write


@pytest.mark.parametrize(
    ("kind", "dtype"), [("F32", np.float32), ("F16", np.float16), ("BF16", ml_dtypes.bfloat16)]
)
def test_floats_load_as_arrays_that_own_their_memory(write, kind, dtype):
    file = write("a", kind=kind, edit=lambda writer: writer.add_token_scores([0.5, 1.0]))
    loaded = eqreg.load(file)
    file.write_bytes(bytes(file.stat().st_size))
    eqreg.assert_equal(loaded["w"], WEIGHT.astype(dtype))
    assert loaded["__metadata__"]["tokenizer.ggml.merges"] == MERGES
    assert loaded["__metadata__"]["tokenizer.ggml.scores"].tolist() == [0.5, 1.0]


def test_byte_order_is_storage(write):
    def edit(writer):
        writer.add_block_count(3)
        writer.add_token_scores([0.5, 1.0])

    big = write("big", edit=edit, endianess=gguf.GGUFEndian.BIG)
    assert not eqreg.diff_files(write("little", edit=edit), big)


def test_quantized_tensors_go_by_their_codes_with_their_like(write):
    a, b = write("a", kind="Q8_0"), write("b", WEIGHT + 0.01, "Q8_0")
    assert not eqreg.diff_files(a, write("copy", kind="Q8_0"))
    for options in ({}, {"atol": 300}, {"atol": 300, "check_dtype": False}):
        [found] = eqreg.diff_files(a, b, **options)
        assert str(found).startswith("w: codes")


@pytest.mark.parametrize("other", ["F32", "F16", "Q5_0"])
def test_quantized_tensors_go_by_their_values_with_other_dtypes(write, other):
    a, b = write("a", kind="Q8_0"), write("b", kind=other)
    for pair in ((a, b), (b, a)):
        assert [found.kind for found in eqreg.diff_files(*pair, atol=0.2)] == ["dtype"]
        assert not eqreg.diff_files(*pair, atol=0.2, check_dtype=False)
        assert eqreg.diff_files(*pair, atol=0.001, check_dtype=False)


def test_a_quantized_file_against_its_safetensors(write, tmp_path):
    pytest.importorskip("eqreg_torch")
    save_file = pytest.importorskip("safetensors.numpy").save_file
    save_file({"w": WEIGHT}, source := tmp_path / "model.safetensors")
    options = {"check_dtype": False, "rel_l2": 0.01, **NO_METADATA}
    assert not eqreg.diff_files(source, write("right", kind="Q8_0"), **options)
    assert eqreg.diff_files(source, write("wrong", WEIGHT[::-1], "Q8_0"), **options)


def test_match_finds_experts_that_are_stacked_and_then_quantized(write):
    experts = np.random.default_rng(0).normal(size=(4, 128, 64)).astype(np.float32)
    source = {f"experts.{n}": each for n, each in enumerate(experts)}
    found = eqreg.match(source, write("right", experts, "Q4_0"), rel_l2=0.12)
    assert (found.ok, str(found.recipes["w"])) == (True, "stack(experts.{e} for e in range(4))")
    assert eqreg.match(source, write("wrong", experts[[0, 2, 1, 3]], "Q4_0"), rel_l2=0.12).odd


def test_snapshots_and_fingerprints_cover_codes_and_metadata(write, tmp_path):
    files = [
        write("a", kind="Q4_0"),
        write("b", -WEIGHT, "Q4_0"),
        write("c", kind="Q4_0", merges=MERGES[::-1]),
    ]
    values = [eqreg.load(file) for file in files]
    assert len({eqreg.fingerprint(value) for value in values}) == 3
    eqreg.save(values[0], tmp_path / "a.eqreg")
    stored = eqreg.load(tmp_path / "a.eqreg")
    for options in ({}, {"check_dtype": False}):
        assert [eqreg.equal(stored, value, **options) for value in values] == [True, False, False]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (("add_float32", 1e-5), ("add_float32", 1e-6)),
        (("add_uint32", 1), ("add_int32", 1)),
        (("add_array", [1, 2]), ("add_array", [1, 2, 3])),
        (("add_array", [b"\xe2\x82"]), ("add_array", [b"\xe2\x83"])),
    ],
)
def test_metadata_are_exact_and_typed(write, ours, theirs):
    a = write("a", edit=lambda writer: getattr(writer, ours[0])("key", ours[1]))
    b = write("b", edit=lambda writer: getattr(writer, theirs[0])("key", theirs[1]))
    [found] = eqreg.diff_files(a, b, atol=0.1)
    assert found.path[:2] == ("__metadata__", "key")


def test_one_deleted_merge_is_one_difference(write):
    [found] = eqreg.diff_files(write("a"), write("b", merges=MERGES[:7] + MERGES[8:]))
    assert str(found) == "__metadata__['tokenizer.ggml.merges'][7]: only on the left: 'a7 b'"


def test_a_damaged_file_is_refused_at_once(write):
    file = write("a", edit=lambda writer: writer.add_token_scores([0.5] * 777))
    whole = file.read_bytes()
    endless = whole.replace(struct.pack("<Q", 777), struct.pack("<Q", 1 << 60))
    for content in (whole[:-40], whole[:300], endless, b"", b"GGML" + whole[4:]):
        file.write_bytes(content)
        with pytest.raises(ValueError, match=r"a\.gguf"):
            eqreg.load(file)


def test_nested_arrays_are_not_flattened(write):
    with pytest.raises(ValueError, match="arrays within arrays"):
        eqreg.load(write("a", edit=lambda writer: writer.add_array("key", [[1, 2], [3]])))
