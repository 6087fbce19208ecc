"""Real training with one cause planted at a time. pytest also starts this file as two ranks."""

import contextlib
import copy
import sys
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from torch import nn

import eqreg
from eqreg import Journal, first_divergence
from eqreg_torch import watch
from eqreg_torch._devices import Device
from eqreg_torch._tensors import Tensors
from tests.support import run_two_ranks

STEPS = 6


def network(dropout=0.0):
    torch.manual_seed(0)
    layers = nn.Linear(33, 41), nn.Tanh(), nn.Dropout(dropout), nn.Linear(41, 21), nn.Linear(21, 1)
    return nn.Sequential(*layers)


def batch(step):
    return torch.randn(16, 33, generator=torch.Generator().manual_seed(step))


def train(folder, *, dropout=0.0, parts=1, plant=None, steps=range(STEPS), resume=None, lose=""):
    """`plant(step, model, optimizer)` runs before each optimizer step."""
    model = network(dropout)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 4)
    stateful = {"model": model, "optimizer": optimizer, "scheduler": scheduler}
    if resume:
        for name in stateful.keys() - {lose}:
            stateful[name].load_state_dict(copy.deepcopy(resume[name]))
        if lose != "random":
            torch.set_rng_state(resume["random"])
    with Journal(folder) as journal, watch(journal, model, optimizer, start=steps[0]):
        for step in steps:
            for part in batch(step).chunk(parts):
                (model(part).square().mean() / parts).backward()
            if plant:
                plant(step, model, optimizer)
            optimizer.step()
            optimizer.zero_grad()
            scheduler.step()
    state = {name: each.state_dict() for name, each in stateful.items()}
    return state | {"random": torch.get_rng_state()}


def first(folder, a="a", b="b", **options):
    found = first_divergence(folder / a, folder / b, **options)
    return found and (found.step, *found.diff[0].path)


def scaled_gradient(step, model, optimizer):
    if step == 3:
        model[0].weight.grad *= 1.01


def test_watching_changes_nothing_and_two_equal_runs_agree(tmp_path):
    watched = train(tmp_path / "a", dropout=0.1)
    train(tmp_path / "b", dropout=0.1)
    assert first(tmp_path) is None

    model = network(0.1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 4)
    for step in range(STEPS):
        model(batch(step)).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        scheduler.step()
    eqreg.assert_equal(watched["model"], model.state_dict())
    eqreg.assert_equal(watched["random"], torch.get_rng_state())


def test_a_scaled_gradient_and_how_it_spreads(tmp_path):
    train(tmp_path / "a")
    train(tmp_path / "b", plant=scaled_gradient)
    found = first_divergence(tmp_path / "a", tmp_path / "b")
    assert [tuple(each.path) for each in found.diff] == [
        ("grads", "0.weight"),
        ("weights", "0.weight"),
        ("optimizer", "0.weight", "momentum_buffer"),
    ]
    assert (found.step, found.rank) == (3, None)
    assert 0.005 < found.diff[0].details["estimate"] < 0.02
    assert [step for step, _ in found.growth()["weights"]] == [3, 4, 5]


def test_another_batch(tmp_path, monkeypatch):
    train(tmp_path / "a")
    monkeypatch.setitem(globals(), "batch", lambda step, real=batch: real(step + (step == 2)))
    train(tmp_path / "b")
    assert first(tmp_path) == (2, "grads", "4.bias")


def test_a_changed_setting(tmp_path):
    def plant(step, model, optimizer):
        optimizer.param_groups[0]["momentum"] = 0.9 if step < 2 else 0.8

    train(tmp_path / "a")
    train(tmp_path / "b", plant=plant)
    assert first(tmp_path) == (2, "weights", "0.weight")
    assert "param_groups[0].momentum" in str(first_divergence(tmp_path / "a", tmp_path / "b"))
    assert first(tmp_path, rel_l2=0.5) == (2, "param_groups", 0, "momentum")


@pytest.mark.parametrize(
    ("lose", "expected"),
    [
        ("", None),
        ("random", (2, "grads", "4.bias")),
        ("optimizer", (2, "weights", "0.weight")),
        ("scheduler", (4, "weights", "0.weight")),
    ],
)
def test_a_resumption(tmp_path, lose, expected):
    train(tmp_path / "a", dropout=0.1)
    saved = train(tmp_path / "b", dropout=0.1, steps=range(2))
    train(tmp_path / "b", steps=range(2, 4))  # This attempt is voided by the next.
    for folder in "bc":
        train(tmp_path / folder, dropout=0.1, steps=range(2, STEPS), resume=saved, lose=lose)
        assert first(tmp_path, b=folder) == expected


def test_accumulation_is_noise_and_a_bug_in_it_is_found(tmp_path):
    train(tmp_path / "a")
    train(tmp_path / "b", parts=4)
    train(tmp_path / "c", parts=4, plant=scaled_gradient)
    assert first(tmp_path)[:2] == (0, "grads")
    noise = {"rel_l2": 1e-4}
    assert first(tmp_path, **noise) is None
    assert first(tmp_path, b="c", **noise) == (3, "grads", "0.weight")


@pytest.mark.parametrize("fused", [False, True])
def test_a_scaler_is_undone_and_its_skipped_steps_count(tmp_path, fused):
    original = torch.amp.GradScaler.step
    for folder, scale, bug in (("a", 2.0**8, None), ("b", 2.0**12, None), ("c", 2.0**8, 4)):
        model, scaler = network(), torch.amp.GradScaler("cpu", init_scale=scale)
        optimizer = torch.optim.Adam(model.parameters(), fused=fused)
        with Journal(tmp_path / folder) as journal, watch(journal, model, optimizer):
            for step in range(STEPS):
                factor = {2: float("inf"), bug: 1.5}.get(step, 1)
                scaler.scale(model(batch(step)).square().mean() * factor).backward()
                scaler.step(optimizer)
                scaler.update()
                model.zero_grad()
    assert first(tmp_path) is None
    assert first(tmp_path, b="c") == (4, "grads", "4.bias")
    assert torch.amp.GradScaler.step is original


def test_large_state_is_logged_at_every_16th_step(tmp_path):
    for folder, beta in (("a", 0.9), ("b", 0.8)):
        model = nn.Linear(1025, 1024)
        optimizer = torch.optim.Adam(model.parameters(), betas=(beta, 0.99))
        with Journal(tmp_path / folder) as journal, watch(journal, model, optimizer, start=14):
            for _ in range(2):
                model(torch.ones(1025)).sum().backward()
                optimizer.step()
    assert first(tmp_path, only="optimizer") == (14, "optimizer", "bias", "exp_avg")
    assert first(tmp_path, only="optimizer.weight") == (15, "optimizer", "weight", "exp_avg")


def test_gradients_that_a_closure_computes(tmp_path):
    for folder, factor in (("a", 1), ("b", 2)):
        model = network()
        optimizer = torch.optim.SGD(model.parameters())

        def closure(model=model, factor=factor):
            (factor * model(batch(0)).sum()).backward()

        with Journal(tmp_path / folder) as journal, watch(journal, model, optimizer):
            optimizer.step(closure)
    assert first(tmp_path) == (0, "grads", "4.bias")


def test_a_journal_that_cannot_be_written_leaves_the_model_alone(tmp_path):
    model = network()
    optimizer = torch.optim.Adam(model.parameters())
    model(batch(0)).sum().backward()
    journal = Journal(tmp_path)
    journal.close()
    with pytest.raises(ValueError, match="closed"), watch(journal, model, optimizer):
        optimizer.step()
    eqreg.assert_equal(model.state_dict(), network().state_dict())
    assert not optimizer.state
    optimizer.step()  # The hooks are gone.


def test_tensors_without_data_are_no_pass(tmp_path):
    for name in "ab":
        with Journal(tmp_path / name) as journal:
            journal.log(0, x=torch.empty(3, device="meta"))
    with pytest.raises(eqreg.ComparisonError):
        first(tmp_path)


def test_a_trainer(tmp_path):
    pytest.importorskip("accelerate")
    transformers = pytest.importorskip("transformers")

    class Watch(transformers.TrainerCallback):
        def __init__(self, folder):
            self.folder, self.stack = folder, contextlib.ExitStack()

        def on_train_begin(self, args, state, control, model, optimizer, **_):
            journal = self.stack.enter_context(eqreg.Journal(self.folder))
            self.stack.enter_context(watch(journal, model, optimizer, start=state.global_step))

        def on_train_end(self, *_, **__):
            self.stack.close()

    for folder, decay in (("a", 0.0), ("b", 0.0), ("c", 0.1)):
        torch.manual_seed(0)
        config = transformers.GPT2Config(n_embd=16, n_layer=1, n_head=2, vocab_size=32)
        rows = [{"input_ids": row, "labels": row} for row in torch.randint(32, (12, 8))]
        arguments = transformers.TrainingArguments(
            tmp_path / "out",
            max_steps=3,
            per_device_train_batch_size=2,
            gradient_accumulation_steps=2,
            weight_decay=decay,
            save_strategy="no",
            report_to=[],
            use_cpu=True,
        )
        model, callbacks = transformers.GPT2LMHeadModel(config), [Watch(tmp_path / folder)]
        transformers.Trainer(model, arguments, train_dataset=rows, callbacks=callbacks).train()
    assert first(tmp_path) is None
    assert first(tmp_path, b="c") == (0, "weights", "transformer.wte.weight")


class AsIfOnGpu(Tensors):
    def backend_of(self, tensor):
        return Device(tensor.device)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64])
def test_a_sketch_is_the_same_in_torchs_operations(tmp_path, dtype):
    registry = eqreg.Registry()
    registry.register(torch.Tensor, AsIfOnGpu())
    values = torch.randn(1100, 1000, generator=torch.Generator().manual_seed(0)).to(dtype).T
    with Journal(tmp_path / "a") as host, Journal(tmp_path / "b", registry=registry) as device:
        host.log(0, x=values)
        device.log(0, x=values)
        values = values.clone()
        host.log(1, x=values)
        values[5, 5] += 2
        gap = (values[5, 5] - 2).double() - values[5, 5].double()
        device.log(1, x=values)
    found = first_divergence(tmp_path / "a", tmp_path / "b")
    assert found.step == 1
    truth = float(abs(gap) / values.double().norm())
    assert found.diff[0].details["estimate"] == pytest.approx(truth, rel=0.02)


def train_rank(folder, layout, rank, *, bug=False):
    from torch.distributed.fsdp import fully_shard
    from torch.distributed.tensor import Shard

    def by_column(parameter):
        return Shard(1) if parameter.shape == (41, 34) else None

    model = network()
    model[0] = nn.Linear(34, 41)  # FSDP cuts only an even number of columns.
    if layout == "ddp":
        model = nn.parallel.DistributedDataParallel(model)
    elif layout != "single":
        fully_shard(model, shard_placement_fn=by_column if layout == "columns" else None)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    with Journal(folder) as journal, watch(journal, model, optimizer):
        for step in range(4):
            rows = nn.functional.pad(batch(step), (0, 1), value=1.0)
            model(rows if layout == "single" else rows.chunk(2)[rank]).square().mean().backward()
            if bug and (step, rank) == (2, 1):
                grad = next(model.parameters()).grad
                (grad if layout == "ddp" else grad.to_local()).mul_(1.1)
            optimizer.step()
            optimizer.zero_grad()


def train_on_a_partial_sum(folder, factor):
    from torch.distributed.tensor import DTensor, Partial, distribute_module

    mesh = dist.init_device_mesh("cpu", (2,))
    model = distribute_module(network()[0], mesh)
    model.bias.grad = DTensor.from_local(torch.full((41,), factor), mesh, [Partial()])
    optimizer = torch.optim.SGD(model.parameters())
    with Journal(folder) as journal, watch(journal, model, optimizer):
        optimizer.step()


@pytest.mark.skipif(sys.platform != "linux", reason="the loopback interface is named lo")
def test_ranks_and_layouts(tmp_path):
    run_two_ranks(__file__, tmp_path)
    train_rank(tmp_path / "single", "single", 0)

    for layout in ("ddp", "fsdp", "columns"):
        assert first(tmp_path, "ddp", layout) is None  # Halving and adding two floats is exact.
        assert first(tmp_path, "single", layout, rel_l2=1e-4) is None
        found = first_divergence(tmp_path / layout, tmp_path / f"{layout} bug")
        assert (found.step, found.rank, found.diff[0].path) == (2, 1, ("grads", "0.weight"))
        assert first(tmp_path, "single", f"{layout} bug", rel_l2=1e-4) == (2, "grads", "0.weight")

    assert first_divergence(tmp_path / "partial", tmp_path / "partial bug").rank == 1
    with pytest.raises(eqreg.ComparisonError, match="lacks shards"):
        first(tmp_path, "single", "fsdp/rank-0.journal")


if __name__ == "__main__":
    number, root = int(sys.argv[1]), Path(sys.argv[2])
    dist.init_process_group(
        "gloo", init_method=(root / "store").as_uri(), rank=number, world_size=2
    )
    for name in ("ddp", "fsdp", "columns"):
        train_rank(root / name, name, number)
        train_rank(root / f"{name} bug", name, number, bug=True)
    train_on_a_partial_sum(root / "partial", 1.0)
    train_on_a_partial_sum(root / "partial bug", 1.0 + number)
    dist.barrier()
    dist.destroy_process_group()
