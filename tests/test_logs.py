"""CSV, the logs of killed runs, and zips."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

import eqreg
from eqreg import first_divergence

CLEAN = "step,loss,done,note\n0,1.0,False,007\n1,0.5,True,\n"


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(text.encode())
    return name


def paths(a, b, **options):
    return [str(each.path) for each in eqreg.diff_files(a, b, **options)]


def test_a_csv_is_its_columns():
    eqreg.assert_equal(
        eqreg.load(write("a.csv", CLEAN)),
        {"step": [0, 1], "loss": [1.0, 0.5], "done": [False, True], "note": ["007", None]},
    )
    assert eqreg.load(write("bare.csv", "1,2.5\n")) == {"column 1": [1], "column 2": [2.5]}
    assert eqreg.load(write("one.csv", "text\na;b\nc\nd")) == {"text": ["a;b", "c", "d"]}
    assert eqreg.load(write("gap.csv", 'x\n1\n""\n\n2\n')) == {"x": [1, None, 2]}


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n,,,\n"),
        CLEAN.replace("\n", '\n""\n'),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("1.0", "1").replace("True", "TRUE").rstrip(),
        '"step","loss","done","note"\n"0","1.0","False","007"\n"1","0.5","True",""\n',
        "My run\n\n" + CLEAN,
        "My run,,,\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        '#{"t_start": 1.5, "env_id": "CartPole-v1"}\n' + CLEAN,
    ],
)
def test_csv_as_people_save_it(text):
    write("clean.csv", CLEAN), write("other.csv", CLEAN.replace("0.5", "0.25"))
    assert paths("clean.csv", write("saved.CSV", text)) == []
    assert paths("other.csv", "saved.CSV") == ["loss[1]"]
    assert first_divergence("clean.csv", "saved.CSV") is None
    assert first_divergence("other.csv", "saved.CSV", step="step").step == 1


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("007", "7"),
        ("+7", "7"),
        (" a", "a"),
        ("1_0", "10"),
        ("True", "1"),
        (str(2**53), str(2**53 + 1)),
    ],
)
def test_cells_that_are_not_equal(a, b):
    assert paths(write("a.csv", f"id,x\n{a},0\n"), write("b.csv", f"id,x\n{b},0\n")) == ["id[0]"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Run 3, seed 1\n" + CLEAN, "title above the header"),
        ("a,b\n1\n2,3\n4,5\n", "line 2 has 1 cells"),
        ("a,a\n1,2\n", "two columns are named 'a'"),
        ('a,b\n"1"x,2\n', "line 2"),
        ("\n", "no rows"),
    ],
)
def test_csv_that_is_refused(text, cause):
    with pytest.raises(ValueError, match=cause):
        eqreg.load(write("a.csv", text))


@pytest.mark.parametrize(
    ("suffix", "whole", "end", "path"),
    [
        ("csv", "step,loss,lr\n0,1.5,1\n1,2.5,1\n2,3.5,1\n", -4, "loss[1]"),
        ("csv", 'step,loss,note\n0,1.5,a\n1,2.5,b\n2,3.5,"c, d"\n', -3, "loss[1]"),
        (
            "jsonl",
            "".join(f'{{"step": {n}, "loss": {n + 1.5}}}\n' for n in range(3)),
            -9,
            "[1].loss",
        ),
        (
            "json",
            "".join(f'{{"step": {n}, "loss": {n + 1.5}}}\n' for n in range(3)),
            -9,
            "[1].loss",
        ),
    ],
)
def test_a_log_that_was_cut_off(suffix, whole, end, path):
    a, cut = write(f"a.{suffix}", whole), write(f"cut.{suffix}", whole[:end])
    other = write(f"other.{suffix}", whole.replace("2.5", "2.75")[:end])
    assert path in paths(a, other)
    assert "which is cut off" in str(eqreg.diff_files(a, other))
    for step in (None, "step"):
        for b, expected in ((cut, 2), (other, 1)):
            found = first_divergence(a, b, step=step)
            assert found.step == expected
            assert "which is cut off" in str(found)
    with pytest.raises(ValueError, match="is cut off"):
        eqreg.load(cut)


def test_a_log_with_a_row_for_each_metric(cli):
    """Lightning writes so, and adds a column when its first value comes."""
    whole = write("a/metrics.csv", "step,loss,val\n1,0.5,\n3,0.4,\n3,,0.3\n5,0.2,\n")
    assert cli("diverge", whole, whole, "--step", "step") == (0, "the runs agree in 3 steps\n")
    found = first_divergence(whole, write("b.csv", "step,loss\n1,0.5\n3,0.4\n"), step="step")
    assert found.headline == "the runs part at step 3, in loss, after 1 that agrees"
    with pytest.raises(ValueError, match="Name a log in it"):
        first_divergence("a", "a")


def test_json_lines_that_are_named_json():
    for name, fps in (("a", 1), ("b", 2)):
        write(f"{name}/progress.json", f'{{"loss": 1, "fps": {fps}}}\n{{"loss": 2, "fps": 3}}\n')
    assert paths("a", "b") == ["['progress.json'][0].fps"]
    assert paths(write("lines.json", "1\n2\n"), write("list.json", "[1, 2]")) == ["<root>"]


def test_a_long_log_is_decoded_no_further_than_the_answer():
    rows = [json.dumps({"loss": n, "text": "x" * 3000}) + "\n" for n in range(1000)]
    write("a.jsonl", "".join(rows))
    rows[5], rows[900] = rows[6], "damaged\n"
    assert first_divergence("a.jsonl", write("b.jsonl", "".join(rows))).step == 5


def test_json_lines_to_which_a_resumed_run_appended():
    def log(name, *points):
        return write(name, "".join(json.dumps({"step": n, "loss": x}) + "\n" for n, x in points))

    a = log("a.jsonl", (0, 3), (1, 2), (2, 1))
    for loss, expected in ((2, None), (5, 1)):
        b = log("b.jsonl", (0, 3), (1, 2), (2, 1), (1, loss), (2, 1))
        found = first_divergence(a, b, step="step")
        assert (found and found.step) == expected


def test_a_zip_is_a_folder():
    for name, value in (("a", 1), ("b", 2)):
        write(f"{name}/data", "same")
        np.save(f"{name}/w.npy", np.ones(2) * value)
        shutil.make_archive(f"run_{name}/model_5_steps", "zip", name)
        shutil.make_archive(name, "zip", ".", name)
    assert paths("a.zip", "a") == paths("a.zip", "run_a/model_5_steps.zip") == []
    assert paths("a.zip", "b.zip") == ["['w.npy']"]
    assert paths("run_a", "run_b") == ["['model_5_steps.zip']['w.npy']"]
    assert first_divergence("run_a", "run_b").step == 5
    assert eqreg.load("b.zip")["w.npy"].tolist() == [2, 2]


def test_zips_that_are_refused():
    with zipfile.ZipFile("twice.zip", "w") as archive:
        archive.writestr("x", "1")
        archive.writestr("../x", "2")
    with zipfile.ZipFile("huge.zip", "w") as archive:
        archive.writestr("x", "1")
        archive.infolist()[0].file_size = 1 << 30
    write("text.zip", "text")
    for name, cause in (("twice", "one name"), ("huge", "the limit"), ("text", "damaged")):
        with pytest.raises(ValueError, match=rf"{name}\.zip: .*{cause}"):
            eqreg.diff_files(f"{name}.zip", f"{name}.zip")
    assert not Path("x").exists()
