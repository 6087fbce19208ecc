"""Folders of weights, and conversions from one naming to another."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

import eqreg

WEIGHTS = {"a": torch.arange(6.0).reshape(2, 3), "b": torch.ones(2)}


def write(folder, weights=WEIGHTS, name="model.safetensors"):
    Path(folder).mkdir(parents=True, exist_ok=True)
    (torch.save if name.endswith(".bin") else save_file)(weights, f"{folder}/{name}")


def write_shards(folder, weights=WEIGHTS, index="model.safetensors.index.json"):
    homes = {key: f"part-{key}.safetensors" for key in weights}
    for key, name in homes.items():
        write(folder, {key: weights[key]}, name)
    Path(folder, index).write_text(json.dumps({"weight_map": homes}))


def paths(a="a", b="b", **options):
    return [str(each.path) for each in eqreg.diff_files(a, b, **options)]


def test_weights_are_at_the_root_and_other_files_under_their_names(cli):
    write("a")
    write("b", WEIGHTS | {"b": torch.zeros(2)}, "pytorch_model.bin")
    torch.save({"lr": 0.1}, "a/optimizer.pt")
    for side in "ab":
        write(side, {"lora": torch.tensor(ord(side))}, "adapter_model.safetensors")
    shutil.copy("a/model.safetensors", "b")
    assert paths() == [
        "['adapter_model.safetensors'].lora",
        "['optimizer.pt']",
        "['pytorch_model.bin']",
    ]
    Path("b/model.safetensors").unlink()
    assert paths()[-1] == "b"


def test_what_is_left_out_is_named(cli):
    write("a")
    write_shards("b")
    Path("a/config.json").write_text("{}")
    assert paths() == ["['config.json']"]
    for found in (
        eqreg.diff_files("a", "b", skip_other_files=True),
        eqreg.diff_files("b/model.safetensors.index.json", "a"),
    ):
        assert (len(found), found.skipped) == (0, ("config.json",))
        assert "config.json" in str(found)
    assert json.loads(cli("diff", "a", "b", "--skip-other-files", "--json")[1])["skipped"]
    assert cli("fingerprint", "a", "--skip-other-files") == (
        0,
        f"{eqreg.fingerprint(WEIGHTS)}\neqreg: left out: config.json\n",
    )
    eqreg.assert_equal(eqreg.load("a"), WEIGHTS)


@pytest.mark.parametrize(
    ("whole", "index"),
    [
        ("model.safetensors", "model.safetensors.index.json"),
        ("model.fp16.safetensors", "model.safetensors.index.fp16.json"),
        ("unet.fp16.safetensors", "unet.safetensors.fp16.index.json"),
    ],
)
def test_shards_and_their_index_are_storage(cli, whole, index):
    write("a/part", name=whole)
    write_shards("b/part", index=index)
    write_shards("c/part", WEIGHTS | {"b": torch.zeros(2)}, index)
    assert paths() == []
    assert paths("b", "c") == [f"['part/{whole}'].b"]
    assert paths(f"b/part/{index}", f"c/part/{index}") == ["b"]


def test_a_shard_that_the_index_does_not_name_is_a_file_like_any_other(cli):
    for side in "ab":
        write_shards(side)
    write("b", name="part-stale.safetensors")
    assert paths() == ["['part-stale.safetensors']"]


def test_an_index_of_one_shard_with_the_usual_name(cli):
    for side in "ab":
        write(side, name="m.safetensors")
    homes = dict.fromkeys(WEIGHTS, "m.safetensors")
    Path("b/m.safetensors.index.json").write_text(json.dumps({"weight_map": homes}))
    assert paths() == []


def test_statistics_cover_identical_files_that_can_be_read(cli):
    for side in "ab":
        write(side)
        write(side, {"m": torch.tensor([1.0, ord(side)])}, "moments.safetensors")
        Path(side, "args.pkl").write_text("a pickle")
    status, text = cli("diff", "a", "b", "--stats", "--json")
    rows = {row["path"]: row["max_abs"] for row in json.loads(text)["rows"]}
    assert (status, rows) == (1, {"a": 0, "b": 0, "['moments.safetensors'].m": 1})


def test_each_file_has_its_own_mask(cli):
    for side, last in (("a", 1.0), ("b", 2.0)):
        for name, mask in (("1.safetensors", [True, False]), ("2.safetensors", [False, True])):
            write(side, {"x": torch.tensor([0, last]), "mask": torch.tensor(mask)}, name)
    assert paths(at={"*.x": {"where": "mask"}}) == ["['2.safetensors'].x"]


def test_a_shard_that_was_never_fetched_is_named(cli):
    for side in "ab":
        write_shards(side)
    Path("b/part-b.safetensors").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "b/part-b.safetensors: it is a Git LFS pointer" in cli("diff", "a", "b")[1]


def test_notes_are_compared_with_those_of_another_safetensors_file(cli):
    save_file(WEIGHTS, "a.safetensors", {"format": "pt", "alpha": "16"})
    save_file(WEIGHTS, "same.safetensors", {"format": "np", "alpha": "16"})
    save_file(WEIGHTS, "other.safetensors", {"alpha": "1"})
    save_file(WEIGHTS, "none.safetensors")
    found = eqreg.diff_files("a.safetensors", "same.safetensors")
    assert (len(found), found.skipped) == (0, ())
    for name in ("other.safetensors", "none.safetensors"):
        assert paths("a.safetensors", name) == ["__metadata__.alpha"]
        assert paths("a.safetensors", name, ignore="__metadata__") == []


def test_notes_that_nothing_can_be_compared_with_are_named_as_left_out(cli):
    save_file(WEIGHTS, "a.safetensors", {"format": "pt", "alpha": "16"})
    torch.save(WEIGHTS, "b.pt")
    for found in (
        eqreg.diff_files("a.safetensors", "b.pt"),
        eqreg.diff_files("a.safetensors", "a.safetensors", select_a="b", select_b="b"),
    ):
        assert (len(found), found.skipped) == (0, ("a.safetensors: the note 'alpha'",))
    assert cli("fingerprint", "a.safetensors")[1].split()[0] == eqreg.fingerprint(WEIGHTS)


def add_to_index(folder, **fields):
    index = Path(folder, "model.safetensors.index.json")
    index.write_text(json.dumps(json.loads(index.read_text()) | fields))


def test_the_notes_of_shards_and_of_their_index(cli):
    Path("a").mkdir()
    save_file(WEIGHTS, "a/model.safetensors", {"alpha": "16"})
    write_shards("b")
    assert paths() == ["__metadata__.alpha"]
    add_to_index("b", metadata={"total_size": 32, "total_parameters": 8, "alpha": "16"})
    assert paths() == []
    for alpha, found in (("1", ["__metadata__.alpha"]), ("16", [])):
        save_file({"b": WEIGHTS["b"]}, "b/part-b.safetensors", {"alpha": alpha})
        assert paths() == found
    add_to_index("b", rank=8)
    assert paths() == ["__metadata__.rank"]


def test_a_tie_that_an_index_records(cli):
    write_shards("a", {"embed.weight": WEIGHTS["a"], "norm.weight": WEIGHTS["b"]})
    add_to_index("a", metadata={"head.weight": "embed.weight"})
    loaded = eqreg.load("a")
    assert loaded["head.weight"] is loaded["embed.weight"]
    write("b", {name: tensor.clone() for name, tensor in loaded.items()})
    assert paths() == []


@pytest.mark.parametrize("kept", ["embed", "embed.weight"])
@pytest.mark.parametrize("note", ["init_from", "lora.source", "embed.init_from"])
def test_a_note_that_names_a_tensor_is_no_tie(cli, note, kept):
    save_file({kept: WEIGHTS["a"]}, "a.safetensors", {note: kept})
    save_file({kept: WEIGHTS["a"]}, "b.safetensors")
    assert eqreg.load("a.safetensors").keys() == {kept}
    assert eqreg.diff_files("a.safetensors", "b.safetensors")


@pytest.mark.parametrize("other", [{"l.init_from": "l.weight"}, {"l.init_from": "j.weight"}, None])
def test_notes_that_name_equal_tensors_differ(cli, other):
    tensors = {f"{module}.weight": WEIGHTS["a"].clone() for module in "jkl"}
    save_file(tensors, "a.safetensors", {"l.init_from": "k.weight"})
    save_file(tensors, "b.safetensors", other)
    assert paths("a.safetensors", "b.safetensors") == ["__metadata__['l.init_from']"]


def test_equal_values_are_no_tie_and_earn_a_hint(cli):
    torch.save({"embed": WEIGHTS["a"], "head": WEIGHTS["a"].clone()}, "a.pt")
    save_file({"embed": WEIGHTS["a"]}, "b.safetensors")
    [found] = eqreg.diff_files("a.pt", "b.safetensors")
    assert "same values as embed on the right" in found.message


@pytest.mark.parametrize("options", [{"strip_prefix": "module."}, {"rename": {r"^module\.": ""}}])
def test_ties_are_restored_under_other_names(cli, options):
    torch.save({"module.embed": WEIGHTS["a"], "module.head": WEIGHTS["a"]}, "a.pt")
    save_file({"embed": WEIGHTS["a"]}, "b.safetensors")
    assert paths("a.pt", "b.safetensors", **options) == []


def test_the_report_says_where_values_went(cli):
    torch.manual_seed(0)
    a = {"old": torch.rand(3), "conv": torch.rand(2, 3), "square": torch.rand(4, 4)}
    a |= {"moved": torch.rand(5, 2), "lost": torch.rand(3)}
    b = {"new": a["old"], "conv": a["conv"].T, "square": a["square"].T, "there": a["moved"].T}
    torch.save(a, "a.pt")
    torch.save(b, "b.pt")
    found = {each.path[0]: each.message for each in eqreg.diff_files("a.pt", "b.pt")}
    assert "same values as new on the right" in found["old"]
    assert "same values as old on the left" in found["new"]
    assert "same values as there on the right, transposed" in found["moved"]
    assert ("transposed" in found["conv"], "transposed" in found["square"]) == (True, True)
    assert "same values" not in found["lost"]
    assert cli("diff", "a.pt", "b.pt", "--rename", "^old$", "new", "--only", "new")[0] == 0


def test_a_hint_is_proved_and_not_guessed(cli):
    a = torch.arange(20.0).reshape(4, 5)
    b = a.clone()
    b[1, 3] = -1
    torch.save({"x": a, "w": a + 1}, "a.pt")
    torch.save({"y": b, "w": b.T + 1}, "b.pt")
    found = eqreg.diff_files("a.pt", "b.pt")
    assert ["same values" in each.message for each in found] == [False] * 3


def test_an_index_that_lists_the_plain_name_stands_for_the_folder(cli):
    homes = {"a": "model.safetensors", "b": "head.safetensors"}
    for side in "ab":
        write(side, {"a": WEIGHTS["a"]})
        write(side, {"b": torch.tensor(ord(side))}, homes["b"])
        Path(side, "model.safetensors.index.json").write_text(json.dumps({"weight_map": homes}))
    found = eqreg.diff_files("a", "b", skip_other_files=True)
    assert ([str(each.path) for each in found], list(found.skipped)) == (["b"], [])
    assert eqreg.load("a").keys() == homes.keys()
