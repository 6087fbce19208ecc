import collections
import dataclasses
import itertools
import json
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import eqreg
from eqreg import ComparisonError, first_divergence
from tests.support import seeded

Scan = collections.namedtuple("Scan", ["loss", "state"])


def table(library):
    def make(columns):
        module = pytest.importorskip(library)
        return module.table(columns) if library == "pyarrow" else module.DataFrame(columns)

    return make


def rows(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


FORMS = {
    "list": (rows, "[40].loss"),
    "iterator": (lambda columns: iter(rows(columns)), "[40].loss"),
    "lists": (dict, "loss[40]"),
    "arrays": (lambda columns: {name: np.array(each) for name, each in columns.items()}, "loss"),
    **{library: (table(library), "loss") for library in ("pandas", "pyarrow", "polars")},
}


def log(steps=range(100), parts_at=None):
    late = [parts_at is not None and step >= parts_at for step in steps]
    return {
        "step": list(steps),
        "phase": [
            "late" if step > 50 and odd else "train" for step, odd in zip(steps, late, strict=True)
        ],
        "loss": [1 / (1 + step) + 0.001 * odd for step, odd in zip(steps, late, strict=True)],
    }


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_run(form):
    make, path = FORMS[form]

    def part(b, **options):
        return first_divergence(make(log()), make(b), **options)

    assert part(log()) is None
    found = part(log(parts_at=40))
    assert (found.step, [str(each.path) for each in found.diff]) == (40, [path])
    assert part(log(parts_at=40), atol=0.01).step == 51
    assert part(log(parts_at=40), atol=0.01, ignore="**.phase") is None
    assert part(log(range(70))).step == 70
    assert part(log(range(70), parts_at=40)).step == 40

    assert part(log(range(30, 100)), step="step") is None
    found = part(log(range(9, 100, 10), parts_at=40), step="step")
    assert (found.step, found.diff.skipped) == (49, ("the steps that only the left run has",))
    assert part(log(range(30, 70)), step="step").step == 70
    with pytest.raises(ComparisonError, match="no step in common"):
        part(log(range(200, 300)), step="step")
    with pytest.raises(ComparisonError, match="step='iteration' names no"):
        part(log(), step="iteration")


@pytest.mark.parametrize(("left", "right"), itertools.combinations(["list", "lists", "pandas"], 2))
def test_two_forms_meet(left, right):
    a = FORMS[left][0](log())
    for parts_at in (None, 40):
        found = first_divergence(a, FORMS[right][0](log(parts_at=parts_at)), check_types=False)
        assert (found and found.step) == parts_at


@seeded
@given(st.integers(0, 300), st.integers(0, 300), st.sets(st.integers(0, 299), max_size=3))
def test_blocks_find_the_step_that_rows_do(left, right, wrong):
    a, b = np.zeros((left, 2)), np.zeros((right, 2))
    b[[row for row in wrong if row < right], 1] = 1
    by_blocks, by_rows = first_divergence({"x": a}, {"x": b}), first_divergence([*a], [*b])
    assert (by_blocks and by_blocks.step) == (by_rows and by_rows.step)


def test_it_stops_reading_and_never_reads_ahead():
    def run(bug):
        state = {"step": 0, "w": np.zeros(2)}
        while True:
            yield state
            state["step"] += 1
            state["w"] += 1 + (state["step"] == bug)

    for step in (None, "step"):
        a = run(None)
        assert first_divergence(a, run(5), step=step).step == 5
        assert next(a)["step"] == 6


def test_a_nest_of_stacked_arrays():
    def scan():
        return Scan(np.ones(9), {"h": (np.ones((9, 2)), np.ones((9, 3))), "layers": [np.ones(9)]})

    a, b = scan(), scan()
    b.state["h"][1][6, 2] = b.state["layers"][0][4] = b.loss[7] = 2
    found = first_divergence(a, b)
    assert (found.step, str(found.diff[0].path)) == (4, "state.layers[0]")
    assert first_divergence(a, b, ignore="state.layers").step == 6
    assert first_divergence(a, b, where=np.arange(9) > 6).step == 7
    assert first_divergence(a.loss, b.loss, where=np.arange(9) > 2).step == 7
    with pytest.raises(ComparisonError, match="9 rows at loss but 10 at obs"):
        first_divergence(*[{"loss": np.ones(9), "obs": np.ones(10)}] * 2)


def test_the_index_of_a_frame():
    a, b = (table("pandas")(log(parts_at=step)) for step in (None, 40))
    assert first_divergence(a, a[30:], step="step") is None
    assert first_divergence(a.set_index("step"), b.set_index("step")[30:], step="index").step == 40
    dated = a.set_index(np.arange(100).astype("M8[s]"))
    assert first_divergence(a, dated, step="step").diff[0].path == ("index",)
    noted = a.copy()
    noted.attrs["seed"] = 1
    assert "attrs" in str(first_divergence(a, noted[30:], step="step"))


def test_a_record_keeps_its_class_and_its_secrets():
    fields = [("step", object), ("key", object, dataclasses.field(repr=False))]
    Run, Other = (dataclasses.make_dataclass(name, fields) for name in ("Run", "Other"))  # noqa: N806
    steps = np.arange(2)
    assert first_divergence(Run(steps, ""), Other(steps, ""), step="step").diff[0].kind == "type"
    for a, b in (("hunter1", "hunter2"), (["", "hunter1"], ["", "hunter2"])):
        report = str(first_divergence(Run(steps, a), Run(steps, b)))
        assert "secret text differs" in report
        assert "hunter" not in report


def test_no_tolerance_reaches_coordinates():
    xarray = pytest.importorskip("xarray")
    a, b = (xarray.Dataset({"x": ("t", np.ones(3))}, {"t": [0, 1, end]}) for end in (2.0, 2.01))
    assert first_divergence(a, b, atol=0.1).step == 2


def test_masks():
    a, b, mask = np.float32([1, 2, 3, 4]), np.float32([1, 0, 0, 4]), [True, False, True, True]
    assert first_divergence(a, b, where=mask).step == 2
    assert first_divergence({"x": a}, {"x": b[:2]}, where=mask).step == 2
    assert first_divergence(a, {"values": a}, where=mask).diff[0].kind == "type"
    assert first_divergence(np.ma.array(a, mask=[0, 1, 0, 0]), np.ma.array(a)).step == 1
    shuffled = {"step": np.arange(4)[::-1], "x": b[::-1]}
    assert (
        first_divergence({"step": np.arange(4), "x": a}, shuffled, step="step", where=mask).step
        == 2
    )
    with pytest.raises(ComparisonError, match="has 2 rows, and the left run 4 steps"):
        first_divergence(a, b, where=mask[:2])


def test_options_mean_for_a_row_what_they_do_for_its_column():
    a = np.float32([1, 2, 3])
    assert first_divergence(a, a.astype("f8"), check_dtype=False, rel_l2=1e-3) is None
    assert first_divergence(a, a.astype("f8"), rel_l2=1e-3).diff[0].kind == "dtype"
    centred = {"x": {"convert": lambda x: x - x.mean()}}
    assert first_divergence({"x": a}, {"x": 2 * a}, at=centred)


def test_a_list_takes_the_patterns_of_diff():
    a, b = ([{"info": time, "reward": step * time} for step in range(3)] for time in (1, 2))
    assert first_divergence(a, b, ignore="[*].info").diff[0].path == (1, "reward")


def test_a_tensordict():
    torch, tensordict = pytest.importorskip("torch"), pytest.importorskip("tensordict")
    a = tensordict.TensorDict(
        {"next": {"reward": torch.zeros(2, 5)}, "x": torch.zeros(2, 5)}, (2, 5)
    )
    b = a.clone()
    b["x"][0, 1] = b["next", "reward"][1, 3] = b["next", "reward"][0, 4] = 1
    assert first_divergence(a, b).step == 1
    assert first_divergence(a, b, ignore="x").step == 3
    assert first_divergence(a, b, where=torch.arange(10).view(2, 5) // 2 == 2).step == 4


def test_an_empty_pass_is_judged_once_for_the_run():
    a, b = ([{"time": time}, {"time": time, "eval": 1}] for time in (1, 2))
    assert first_divergence(a, b, only="[*].eval") is None
    with pytest.raises(ComparisonError, match="nothing"):
        first_divergence(a[:1], b[:1], ignore="**.time")


def test_what_no_row_shows_differs_from_the_start():
    ones = np.ones(9, "i4")
    for b in ({"x": ones.astype("i8"), "seed": 0}, {"x": ones, "seed": 1}, {"x": ones}):
        assert first_divergence({"x": ones, "seed": 0}, b).step == 0
    assert first_divergence(Scan(ones, ones), {"loss": ones, "state": ones}).diff[0].kind == "type"


def test_an_allowance_judges_each_step_alone():
    a = np.ones((1000, 4))
    b = a + 1e-6
    b[700] += 0.01
    assert eqreg.equal(a, b, rel_l2=1e-3)
    assert first_divergence(a, b, rel_l2=1e-3).step == 700


def test_a_resumed_log_must_agree_each_time():
    again = [*range(60), *range(50, 100)]
    assert first_divergence(log(), log(again), step="step") is None
    b = log(again)
    b["loss"][62] = 0
    assert first_divergence(log(), b, step="step").step == 52
    rows_of_a_step = [{"step": 0, "loss": 1}, {"step": 0, "eval": 2}]
    assert first_divergence(rows_of_a_step, rows_of_a_step * 2, step="step") is None
    with pytest.raises(ComparisonError, match="goes back from 59 to 50"):
        first_divergence(rows(log()), iter(rows(b)), step="step")


def test_what_is_no_run():
    steps = iter([1, 2])
    with pytest.raises(ValueError, match="same iterator"):
        first_divergence(steps, steps)
    with pytest.raises(ComparisonError, match="no step in common"):
        first_divergence(iter([]), iter([]))
    with pytest.raises(ComparisonError, match="no step in common"):
        first_divergence(*([{"seed": 0}, {"step": step}] for step in (1, 2)), step="step")
    for value in (1.5, {"lr": 0.1}, {1, 2}):
        with pytest.raises(TypeError, match="not a run"):
            first_divergence(value, value)
    with pytest.raises(FileNotFoundError):
        first_divergence("no such run", [])


def test_growth_the_page_and_a_pickle():
    a = [{"<b>": 1.0, "w": np.ones(2)} for _ in range(1000)]
    b = [{"<b>": 1.0 + max(0, step - 9), "w": np.ones(2)} for step in range(1000)]
    found = first_divergence(iter(a), iter(b))
    assert pickle.loads(pickle.dumps(found)) == found
    [curve] = found.growth().values()
    assert (curve[0], curve[-1][0]) == ((10, 0.5), 999)
    assert len(curve) < 400
    assert "<polyline" in found.to_html()
    assert "<b>" not in found.to_html()


def test_numbered_checkpoints(tmp_path):
    for run, parts_at in (("a", 99), ("b", 4)):
        for step in (2, 4, 10):
            folder = tmp_path / run / f"checkpoint-{step}"
            folder.mkdir(parents=True)
            np.savez(folder / "model.npz", w=np.ones(3) + (step >= parts_at) * step)
        for rank in range(8):
            (tmp_path / run / f"node{20 + rank}.log").write_text(run)
    found = first_divergence(tmp_path / "a", tmp_path / "b")
    assert (found.step, found.diff[0].path) == (4, ("model.npz", "w"))
    assert "node20.log" in found.diff.skipped
    assert [step for step, _ in found.growth()["['model.npz']"]] == [4, 10]
    assert first_divergence(tmp_path / "a", tmp_path / "b", atol=10) is None


@pytest.mark.parametrize(
    "name",
    [
        "epoch=1-step={}-v2.json",
        "gpt2_{}.json",
        "ckpt_{}_rank_0.json",
        "{}.json",
        "rl_{}_steps.json",
        "step{0}-{0:x}.json",
    ],
)
def test_names_of_checkpoints(tmp_path, name):
    for run in "ab":
        (tmp_path / run).mkdir()
        for step in (9, 10, 100):
            (tmp_path / run / name.format(step)).write_text(json.dumps(step > 9 and run))
        (tmp_path / run / "last-v1.ckpt").write_text(run)
    assert first_divergence(tmp_path / "a", tmp_path / "b").step == 10


def test_the_files_of_ranks_are_no_steps(tmp_path):
    for name in ("rng_state_0.json", "rng_state_1.json", "weights.json"):
        (tmp_path / name).write_text("0")
    with pytest.raises(ValueError, match="no numbered checkpoints"):
        first_divergence(tmp_path, tmp_path)


def test_the_command(cli, tmp_path):
    for name, columns in (("a", log()), ("b", log(parts_at=40)), ("c", log(range(50, 100)))):
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows(columns))))
    assert cli("diverge", "a.jsonl", "c.jsonl", "--step", "step") == (
        0,
        "the runs agree in 50 steps\nnot compared: the steps that only the left run has\n",
    )
    status, text = cli("diverge", "a.jsonl", "b.jsonl", "--growth", "--html", "page.html")
    assert status == 1
    assert text.startswith("the runs part at step 40, in loss, after 40 that agree")
    assert text.endswith("loss: rel_l2 0.039 at step 40, 0.091 at step 99\n")
    assert "<svg" in (tmp_path / "page.html").read_text()
    report = json.loads(cli("diverge", "a.jsonl", "b.jsonl", "--json", "--atol", "0.01")[1])
    assert (report["step"], report["diff"]["differences"][0]["path"]) == (51, "[51].phase")
    assert cli("diverge", "a.jsonl", "a.jsonl", "--html", "page.html")[0] == 0
    assert cli("diverge", "a.jsonl", "b.jsonl", "--html", "c.jsonl")[0] == 2
    assert cli("diverge", "a.jsonl", "missing.jsonl")[0] == 2
