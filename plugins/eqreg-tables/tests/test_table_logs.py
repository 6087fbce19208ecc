"""TensorBoard's event files, and folders of Parquet parts."""

import pytest

import eqreg
from eqreg import first_divergence

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")


def summary_writer(folder, **settings):
    pytest.importorskip("tensorboard")
    return pytest.importorskip("torch.utils.tensorboard").SummaryWriter(folder, **settings)


def log(folder, steps, parts_at=None, **settings):
    with summary_writer(folder, **settings) as writer:
        writer.add_text("config", "lr")
        for step in steps:
            writer.add_scalar("train/loss", step + (step == parts_at), step)
            if step % 20 == 0:
                writer.add_scalar("step", 0.5, step, new_style=True)
    return folder


def test_scalars_by_step(tmp_path):
    a = log(tmp_path / "a", range(0, 30, 10))
    assert eqreg.load(a) == {
        "step": [0, 10, 20],
        "train/loss": [0, 10, 20],
        "_step": [0.5, None, 0.5],
    }
    found = eqreg.diff_files(a, log(tmp_path / "b", range(0, 30, 10), parts_at=10))
    assert [each.path for each in found] == [("train/loss", 1)]
    assert "'config/text_summary', which is no scalar" in found.skipped[0]
    assert first_divergence(a, tmp_path / "b").step == 10
    assert first_divergence(*a.iterdir(), *(tmp_path / "b").iterdir()).step == 10


def test_a_resumed_run_has_several_files(tmp_path):
    a = log(tmp_path / "a/runs", range(50))
    b = log(tmp_path / "b/runs", range(30), parts_at=25)
    log(b, range(20, 50), purge_step=20)
    assert first_divergence(a, b) is None
    assert not eqreg.diff_files(a.parent, b.parent)
    assert eqreg.diff_files(*b.iterdir())  # A file that is named stands for itself alone.


def test_a_step_that_is_logged_again_with_more_tags(tmp_path):
    for name, tags in (("a", ["loss", "eval"]), ("b", ["loss", "loss", "eval"])):
        with summary_writer(tmp_path / name) as writer:
            for tag in tags:
                writer.add_scalar(tag, 1, 0)
    assert first_divergence(tmp_path / "a", tmp_path / "b") is None


def test_curves_in_subfolders(tmp_path):
    for name, wrong in (("a", None), ("b", None), ("c", 3)):
        with summary_writer(tmp_path / name) as writer:
            for step in range(5):
                writer.add_scalars("norm", {"0": 1, "1": step == wrong}, step)
        (tmp_path / name / "hparams.yaml").write_text("lr: 1")
    assert first_divergence(tmp_path / "a", tmp_path / "b") is None
    found = first_divergence(tmp_path / "a", tmp_path / "c")
    assert (found.step, found.diff[0].path[0]) == (3, "norm_1/norm")
    assert found.diff.skipped == ("hparams.yaml",)


def test_an_event_file_that_is_cut_off_or_damaged(tmp_path):
    a, b = (log(tmp_path / name, range(10)) for name in "ab")
    [file] = b.iterdir()
    whole = file.read_bytes()
    file.write_bytes(whole[:-5])
    found = first_divergence(a, b)
    assert found.step == 9
    assert "cut off" in str(found)
    file.write_bytes(whole.replace(b"train", b"trail", 1))
    with pytest.raises(ValueError, match="is damaged"):
        first_divergence(a, b)


def test_partitions_with_random_names(tmp_path):
    for name, last in (("a", 3), ("b", 3), ("c", 4)):
        table = pa.table({"split": ["007", "test", "test"], "step": [0, 1, 2], "x": [1, 2, last]})
        pq.write_to_dataset(table, tmp_path / name, partition_cols=["split"])
    assert not eqreg.diff_files(tmp_path / "a", tmp_path / "b")
    [found] = eqreg.diff_files(tmp_path / "a", tmp_path / "c")
    assert found.path == ("split=test/parts.parquet", "x")
    eqreg.assert_equal(eqreg.load(tmp_path / "c"), table)
    assert first_divergence(tmp_path / "a", tmp_path / "c", step="step").step == 2


def test_parts_join_in_the_order_of_their_numbers(tmp_path):
    table = pa.table({"x": range(24)})
    for name, size in (("a", 2), ("b", 12)):
        (tmp_path / name).mkdir()
        for number in range(24 // size):
            part = table.slice(number * size, size)
            pq.write_table(part, tmp_path / name / f"part-{number}.parquet")
    pq.write_table(table, tmp_path / "whole.parquet")
    for other in ("b", "whole.parquet"):
        assert not eqreg.diff_files(tmp_path / "a", tmp_path / other)
        assert first_divergence(tmp_path / "a", tmp_path / other) is None
    pq.write_table(part.replace_schema_metadata({"note": "1"}), tmp_path / "b/part-1.parquet")
    assert eqreg.diff_files(tmp_path / "a", tmp_path / "b")
    (tmp_path / "b/part-1.parquet").write_text("damaged")
    assert "part-1.parquet" in eqreg.diff_files(tmp_path / "a", tmp_path / "b")[0].message


def test_splits_are_no_parts(tmp_path):
    for name, rows in (("a", [[1], [2, 3]]), ("b", [[1, 2], [3]])):
        (tmp_path / name).mkdir()
        for split, x in zip(("test", "train"), rows, strict=True):
            pq.write_table(pa.table({"x": x}), tmp_path / name / f"{split}-0-of-1.parquet")
    assert len(eqreg.diff_files(tmp_path / "a", tmp_path / "b")) == 2
