"""Times `match` on a converted checkpoint, against `diff` of the checkpoint and its copy.

Run it as `python -m tests.benchmarks.conversions [LAYERS]`. The default of 21 layers makes 2 GiB.
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import torch
from safetensors.torch import save_file

import eqreg
from tests.benchmarks.checkpoints import peak_growth

WIDTH, HIDDEN, GROUPS, HEAD = 2048, 5632, 4, 64
SHAPES = {
    "q": (WIDTH, WIDTH),
    "k": (GROUPS * HEAD, WIDTH),
    "v": (GROUPS * HEAD, WIDTH),
    "o": (WIDTH, WIDTH),
    "gate": (HIDDEN, WIDTH),
    "up": (HIDDEN, WIDTH),
    "down": (WIDTH, HIDDEN),
    "norm": (WIDTH,),
}


def checkpoint(layers):
    shapes = {f"layers.{n}.{k}": shape for n in range(layers) for k, shape in SHAPES.items()}
    shapes["embed"] = (3200 * layers, WIDTH)
    return {name: torch.randn(shape, dtype=torch.bfloat16) for name, shape in shapes.items()}


def rotary(weight):
    return weight.view(-1, 2, HEAD // 2, WIDTH).transpose(1, 2).reshape(weight.shape)


def converted(state, layers):
    target = {"embed": torch.nn.functional.pad(state["embed"], (0, 0, 0, 64))}
    for n in range(layers):
        x = {kind: state[f"layers.{n}.{kind}"] for kind in SHAPES}
        parts = [each.view(GROUPS, -1, WIDTH) for each in (rotary(x["q"]), rotary(x["k"]), x["v"])]
        target |= {
            f"blk.{n}.qkv": torch.cat(parts, 1).view(-1, WIDTH),
            f"blk.{n}.out": x["o"].T.contiguous(),
            f"blk.{n}.gate_up": torch.cat([x["gate"], x["up"]]),
            f"blk.{n}.down": x["down"].T.contiguous(),
            f"blk.{n}.norm": x["norm"] - 1,
        }
    return target


def measure(function, *arguments):
    """Give the result, the processor time and the growth of anonymous memory in MiB."""
    results = []

    def timed():
        start = time.process_time()
        results.extend([function(*arguments), time.process_time() - start])

    timed()
    return *results[:2], peak_growth(timed) / 2**20


def main(layers):
    with tempfile.TemporaryDirectory() as folder:
        source, copy, target, rounded, other = (Path(folder, f"{x}.safetensors") for x in "abcde")
        save_file(state := checkpoint(layers), source)
        shutil.copy(source, copy)
        save_file(state := converted(state, layers), target)
        save_file({name: tensor.half() for name, tensor in state.items()}, rounded)
        save_file(converted(state := checkpoint(layers), layers), other)
        del state
        eqreg.diff_files(source, copy)
        found, baseline, _ = measure(eqreg.diff_files, source, copy)
        assert not found
        print(f"diff of {source.stat().st_size / 2**30:.2f} GiB and its copy: {baseline:.2f} s")
        for title, path in (("converted", target), ("to float16", rounded), ("unrelated", other)):
            found, seconds, growth = measure(eqreg.match, source, path)
            assert found.ok is (path != other), found
            print(f"match, {title}: {seconds / baseline:.1f} times as long, {growth:.0f} MiB more")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 21)
