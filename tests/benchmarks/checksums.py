"""Checksums on the host, beside the fingerprint of the same weights."""

import torch

import eqreg
from tests.benchmarks.contests import Contest


def weights(scale):
    torch.manual_seed(0)
    layers = {f"layers.{n}.weight": torch.randn(2048, 1024).bfloat16() for n in range(8 * scale)}
    return layers, None


CONTESTS = [
    Contest(
        "checksums of bfloat16 weights",
        weights,
        lambda layers, _: bool(eqreg.checksums(layers)),
        {"fingerprint": (lambda layers, _: bool(eqreg.fingerprint(layers)), 0.5)},
    ),
]
