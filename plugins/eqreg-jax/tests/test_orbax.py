import numpy as np
import pytest

import eqreg

jax = pytest.importorskip("jax")
ocp = pytest.importorskip("orbax.checkpoint")
jnp = jax.numpy


def state(**changes):
    return {
        "layers": [{"w": jnp.ones((2, 3), jnp.bfloat16)}, {"w": np.arange(3.0)}],
        "a.b": {"0": jnp.zeros(())},
        "step": 3,
        "name": "run",
        "key": jax.random.key(0),
        "empty": {},
        "none": None,
        **changes,
    }


def save(folder, tree, custom_metadata=None, **layout):
    with ocp.Checkpointer(ocp.PyTreeCheckpointHandler(**layout)) as saver:
        saver.save(folder, tree, custom_metadata=custom_metadata)
    return folder


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return save(tmp_path_factory.mktemp("orbax") / "saved", state())


def test_a_checkpoint_loads_as_the_tree_that_was_saved(saved):
    loaded = eqreg.load(saved)
    eqreg.assert_equal(loaded, state(), check_types=False)
    assert type(loaded["step"]) is int


@pytest.mark.parametrize("layout", [{}, {"use_zarr3": True}, {"use_ocdbt": False}], ids=str)
def test_two_saves_of_one_tree_are_equal_in_any_layout(saved, tmp_path, layout):
    found = eqreg.diff_files(saved, save(tmp_path / "again", state(), **layout))
    assert (list(found), list(found.skipped)) == ([], [])


def test_each_change_has_its_path(saved, tmp_path):
    changed = state(step=4, name="other", key=jax.random.key(1), empty=[])
    changed["layers"][1]["w"][2] = 5
    other = save(tmp_path / "other", changed, custom_metadata={"epoch": 1})
    (other / "notes.txt").write_text("mine")
    paths = {found.path[0] for found in eqreg.diff_files(saved, other)}
    assert paths == {"step", "name", "key", "empty", "layers", "__metadata__", "notes.txt"}


def test_the_steps_of_a_manager(saved, tmp_path):
    for name, last in (("a", 2), ("b", 2), ("c", 5)):
        with ocp.CheckpointManager(tmp_path / name) as manager:
            for step, value in ((1, 1), (2, last)):
                items = {
                    "params": ocp.args.StandardSave({"w": np.full(2, value)}),
                    "config": ocp.args.JsonSave({"width": value}),
                }
                manager.save(step, args=ocp.args.Composite(**items))
    assert not eqreg.diff_files(tmp_path / "a", tmp_path / "b")
    paths = {tuple(found.path) for found in eqreg.diff_files(tmp_path / "a", tmp_path / "c")}
    assert paths == {("2", "params", "w"), ("2/config/metadata",)}

    with ocp.CheckpointManager(tmp_path / "plain") as manager:
        manager.save(1, args=ocp.args.PyTreeSave(state()))
    assert not eqreg.diff_files(tmp_path / "plain/1", saved)


def test_a_tree_that_is_a_list(tmp_path):
    a, b = (save(tmp_path / name, [np.ones(2)], {"by": name}) for name in "ab")
    assert eqreg.load(a)[0].tolist() == [1, 1]
    [found] = eqreg.diff_files(a, b)
    assert found.path == ("__metadata__", "custom_metadata", "by")


def test_a_lost_chunk_is_not_read_as_zeros(tmp_path):
    folder = save(tmp_path / "a", {"w": np.zeros(2)}, use_ocdbt=False)
    (folder / "w/0").unlink()
    with pytest.raises((ValueError, OSError), match="_METADATA"):
        eqreg.load(folder)


def test_another_file_named_metadata_is_left_alone(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "_metadata").write_text(name)
    assert [found.kind for found in eqreg.diff_files(tmp_path / "a", tmp_path / "b")] == ["bytes"]
