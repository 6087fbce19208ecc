"""What watching a training run costs. Run it as ``python -m tests.benchmarks.runs``."""

import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from transformers import AutoConfig, AutoModelForCausalLM

import eqreg
from eqreg_torch import watch

ROUNDS = 3


def seconds(function):
    """Processor time, which other work on the machine disturbs less than it does a clock."""
    start = time.process_time()
    function()
    return time.process_time() - start


class TimedJournal(eqreg.Journal):
    spent = 0.0

    def log(self, step, /, **values):
        start = time.process_time()
        super().log(step, **values)
        self.spent += time.process_time() - start


def training(config, tokens):
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(config).train()
    optimizer = torch.optim.AdamW(model.parameters())
    batch = torch.randint(config.vocab_size, tokens)

    def step():
        model(batch, labels=batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    step()
    return model, optimizer, step


def watching(folder):
    config = AutoConfig.from_pretrained("distilbert/distilgpt2")
    model, optimizer, step = training(config, (4, 256))
    shares, path = [], folder / "rank-0.journal"
    # The last of these steps is the one in 16 that also logs the state of large parameters.
    with TimedJournal(folder) as journal, watch(journal, model, optimizer, start=15 - ROUNDS):
        for _ in range(ROUNDS + 1):
            journal.spent, before = 0.0, path.stat().st_size
            whole = seconds(step)
            shares.append(journal.spent / (whole - journal.spent))
    # Each parameter has a gradient, a weight and two moments.
    size = (path.stat().st_size - before) / (4 * len([*model.parameters()]))
    share = (15 * statistics.median(shares[:-1]) + shares[-1]) / 16
    print(
        f"watching distilgpt2 at 1,024 tokens: {share:.1%} of a step of "
        f"{whole - journal.spent:.1f} s   goal 10%: {'met' if share < 0.1 else 'MISSED'}\n"
        f"the journal: {size:,.0f} bytes for each tensor and step"
    )


def small_checksums():
    sizes = {"n_embd": 64, "n_layer": 4, "n_head": 4, "n_positions": 32, "vocab_size": 128}
    sizes |= {"bos_token_id": 0, "eos_token_id": 0}
    model, _, step = training(AutoConfig.for_model("gpt2", **sizes), (2, 16))
    weights = dict(model.named_parameters())
    ratios = [seconds(lambda: eqreg.checksums(weights)) / seconds(step) for _ in range(30)]
    print(f"checksums of {len(weights)} small tensors: {statistics.median(ratios):.0%} of a step")


def long_columns():
    a = {name: np.random.default_rng(0).random(1_000_000) for name in ("loss", "lr", "norm")}
    for row in (1_000, 999_999):
        b = {**a, "loss": a["loss"].copy()}
        b["loss"][row:] += 1
        spent = seconds(lambda b=b: eqreg.first_divergence(a, b))
        print(f"a million rows that part at {row:,}: {spent * 1e3:.0f} ms")


if __name__ == "__main__":
    torch.set_num_threads(1)  # Threads that spin while they wait would count as training.
    small_checksums()
    long_columns()
    with tempfile.TemporaryDirectory() as scratch:
        watching(Path(scratch))
