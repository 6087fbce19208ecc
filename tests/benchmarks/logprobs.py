"""Plants each cause of a mismatch in real rollouts, and counts how many eqreg-llm names.

python -m tests.benchmarks.logprobs FOLDER [logprobs|million|logits|cost ...]

It downloads 1.4 GB of models, and keeps 9 GB of logits in the folder for the next run.
"""

import sys
import time
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import torch

from eqreg_llm import diff_logits, diff_logprobs
from tests.benchmarks.rollouts import HELD_OUT, RUNS, cached, cut, load


def sides_of(run, logits):
    """Give the logits of the engine and of each trainer, and the temperature to divide them by."""
    right = logits["float32"]
    yield "padding", right.index_copy(0, logits["padded_rows"], logits["padded"]), run.temperature
    for name in ("engine", "float32", "bfloat16", "stale", "staler"):
        yield name, logits[name], run.temperature
    for ratio in (0.7, 0.85, 0.95, 1.15):
        yield ratio, right, run.temperature / ratio


def logprobs_of(run, folder):
    """Give the log-probabilities of the sampled tokens, for the engine and for each trainer."""

    def pick(logits, tokens, temperature, top_p=1):
        blocks = zip(logits.flatten(0, 1).split(4), tokens.reshape(-1, 1).split(4), strict=True)
        picked = [
            cut(block.float() / temperature, top_p).log_softmax(-1).gather(-1, chosen)
            for block, chosen in blocks
        ]
        return torch.cat(picked).view_as(tokens)

    def compute():
        logits = cached(run, folder)
        tokens = logits["tokens"]
        sides = {name: pick(each, tokens, t) for name, each, t in sides_of(run, logits)}
        if run.top_p < 1:
            sides["top-p"] = pick(logits["engine"], tokens, run.temperature, run.top_p)
        return sides | {"padded_rows": logits["padded_rows"]}

    return cached(run, folder, compute, ".logprobs.pt")


def cases(run, sides):
    """Give a title, the kind and the rows to be named, a pair, and whether it has a baseline."""
    right, engine, every = sides["float32"], sides["engine"], tuple(range(run.rows))

    def changed(index, values):
        trainer = right.clone()
        trainer[index] = values
        return trainer, engine

    for name in ("float32", "bfloat16"):
        yield f"clean, {name} trainer", None, (), (sides[name], engine)
    yield "shift by one", "shift", every, (right.roll(1, 1), engine)
    half = run.tokens // 2
    yield (
        "shift in one row, from half-way",
        "shift",
        (1,),
        changed((1, slice(half, -1)), right[1, half + 1 :]),
    )
    yield "two rows swapped", "swap", (0, 1), changed([0, 1], right[[1, 0]])
    yield "all rows rotated", "swap", every, (right.roll(1, 0), engine)
    for ratio in (0.7, 0.85, 0.95, 1.15):
        yield f"temperature times {ratio}", "tilt", every, (sides[ratio], engine)
    if run.top_p < 1 and "top-p" in sides:
        yield "top-p on one side", "tilt", every, (right, sides["top-p"])
    padded = tuple(sorted(sides["padded_rows"].tolist()))
    yield "padding attended to", "rows", padded, (sides["padding"], engine)
    for name in ("stale", "staler"):
        roundings = (sides[name] - right).abs().mean() / (engine - right).abs().mean()
        size = "under 1" if roundings < 1 else "1 to 4" if roundings < 4 else "over 4"
        yield f"stale, by {size} roundings", "level", every, (sides[name], engine)
    yield "one NaN", "nonfinite", (1,), changed((1, 3), torch.nan)


def score(title, compare, batches):
    """Print how often each cause was the only kind named, and how often anything was flagged."""
    tallies, figures = defaultdict(Counter), defaultdict(list)
    for run, sides in batches:
        for case, kind, rows, pair in cases(run, sides):
            found = compare(*pair)
            kinds = {each.kind for each in found.findings}
            blamed = {row for each in found.findings for row in each.rows}
            tallies[case].update(
                runs=1, flagged=bool(found), named=kinds == {kind} and blamed <= set(rows)
            )
            if compare is diff_logprobs:
                trusted = sides["float32" if "bfloat16" in case else "bfloat16"], sides["engine"]
                tallies[case].update(by_baseline=bool(compare(*pair, baseline=trusted)))
            figures[case].append([found.metrics[key] for key in ("level", "correlation", "lean")])
    print(f"\n{title:<34}runs flagged named baseline  level        correlation   lean")
    for case, tally in sorted(tallies.items()):
        counts = "".join(f"{tally.get(key, '-'):>7}" for key in _COLUMNS)
        ends = zip(np.min(figures[case], axis=0), np.max(figures[case], axis=0), strict=True)
        print(f"  {case:<32}{counts}  ", *(f"{low:5.2f} to {high:5.2f} " for low, high in ends))


_COLUMNS = ("runs", "flagged", "named", "by_baseline")


def by_logprobs(folder):
    for title, runs in (("log-probabilities", RUNS), ("held out", HELD_OUT)):
        score(title, diff_logprobs, ((run, logprobs_of(run, folder)) for run in runs))


def at_a_million(folder):
    """Draw clean rows again, and compare them as they are and joined into 250 long rows."""
    flagged = []
    for run in RUNS + HELD_OUT:
        sides = logprobs_of(run, folder)
        rows = np.random.default_rng(run.seed).integers(run.rows, size=10**6 // run.tokens)
        pair = sides["bfloat16"][rows], sides["engine"][rows]
        joined = [each.flatten()[: 250 * 3999].view(250, -1) for each in pair]
        found = diff_logprobs(*pair).findings + diff_logprobs(*joined).findings
        flagged += [f"{run}: {each}" for each in found[:1]]
    print(f"\nclean rows drawn again up to a million tokens: {len(flagged)} runs flagged")
    print(*flagged, sep="\n")


def by_logits(folder):
    def tempered(run):
        logits = cached(run, folder)
        sides = {name: each.float() / t for name, each, t in sides_of(run, logits)}
        return sides | {"padded_rows": logits["padded_rows"]}

    score("logits, held out", diff_logits, ((run, tempered(run)) for run in HELD_OUT[:2]))


def cost(folder):
    """Time both comparisons against the forward pass that made the trainer's side."""

    def seconds(function, *arguments):
        start = time.process_time()
        function(*arguments)
        return time.process_time() - start

    print("\nshare of a float32 forward pass")
    for run in RUNS[:2]:
        logits, sides = cached(run, folder), logprobs_of(run, folder)
        calls = {
            "forward": (torch.no_grad()(load(run.model)[1]), logits["tokens"]),
            "diff_logprobs": (diff_logprobs, sides["float32"], sides["engine"]),
            "diff_logprobs, shifted": (diff_logprobs, sides["float32"].roll(1, 1), sides["engine"]),
            "diff_logits": (diff_logits, logits["float32"], logits["engine"]),
        }
        times = {name: min(seconds(*call) for _ in range(3)) for name, call in calls.items()}
        forward = times.pop("forward")
        print(f"  {run.model}:", *(f"{name} {each / forward:.2%};" for name, each in times.items()))


if __name__ == "__main__":
    parts = {"logprobs": by_logprobs, "million": at_a_million, "logits": by_logits, "cost": cost}
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    for name in sys.argv[2:] or parts:
        parts[name](Path(sys.argv[1]))
