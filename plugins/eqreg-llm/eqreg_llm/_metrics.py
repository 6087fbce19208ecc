"""The figures that trainers log, and the two that tell a tilt."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from eqreg_llm._logits import Figures
from eqreg_llm._rows import Floats, Indices
from eqreg_llm._tokens import Tokens

_TAILS = {"min": 0, "p01": 0.01, "p99": 0.99, "max": 1}


class Estimate(NamedTuple):
    """A figure between -1 and 1, and how far chance alone would typically move it."""

    value: float
    standard_error: float

    @classmethod
    def of(cls, terms: Floats, scale: float) -> Estimate:
        """Add up terms that noise gives either sign. A few large ones make the sum unsure."""
        if not scale:
            return cls(0, 0)
        return cls(float(terms.sum() / scale), float(np.linalg.norm(terms) / scale))


def correlation(tokens: Tokens, among: Indices) -> Estimate:
    """Tell how closely the gaps follow the log-probability: of the tokens, or of all words."""
    if tokens.spreads:
        ours, theirs, gap = (each[among] for each in tokens.spreads)
        middle = (ours + theirs) / 2 - gap / 4
        return Estimate.of((theirs - ours) / 2, math.sqrt(max(0, gap.sum() * middle.sum())))
    gaps, engine = tokens.engine[among] - tokens.trainer[among], tokens.engine[among]
    x, y = gaps - gaps.mean(), engine - engine.mean()
    return Estimate.of(x * y, float(np.linalg.norm(x) * np.linalg.norm(y)))


def lean(tokens: Tokens, among: Indices) -> Estimate:
    """Give the mean gap in probability over its mean size, which is 1 if the engine's is higher."""
    gaps = np.exp(tokens.engine[among]) - np.exp(tokens.trainer[among])
    return Estimate.of(gaps, np.abs(gaps).sum())


def temperature_ratio(tokens: Tokens, among: Indices) -> float:
    """Give the engine's temperature over the trainer's, by how widely each spreads its logits."""
    assert tokens.spreads
    ours, theirs = tokens.spreads.trainer[among].sum(), tokens.spreads.engine[among].sum()
    return math.sqrt(ours / theirs) if min(ours, theirs) > 0 else math.nan


def logprob_metrics(tokens: Tokens) -> dict[str, Any]:
    """Give the figures of the tokens. The importance ratio is the trainer's over the engine's."""
    row, position, among = tokens.places.row, tokens.places.position, tokens.unpadded
    if not len(row):
        return {"tokens": 0}
    log_ratio = tokens.trainer - tokens.engine
    gap, prob_gap = np.abs(log_ratio), np.abs(np.exp(tokens.trainer) - np.exp(tokens.engine))
    log_row_ratio = np.bincount(row, log_ratio).astype(float)[np.unique(row)]
    with np.errstate(over="ignore", invalid="ignore"):
        figures = {
            "level": tokens.level(among),
            "correlation": correlation(tokens, among).value,
            "lean": lean(tokens, among).value,
            "logprob_gap_mean": gap.mean(),
            "logprob_gap_max": gap.max(),
            "prob_gap_mean": prob_gap.mean(),
            "prob_gap_max": prob_gap.max(),
            "kl_k3": (np.expm1(log_ratio) - log_ratio).mean(),
            "exp_gap_mean": np.exp(gap).mean(),
            **_tails("token_ratio", log_ratio),
            **_tails("row_ratio", log_row_ratio),
        }
        by_position = np.bincount(position, gap) / np.bincount(position)
    numbers = {name: float(value) for name, value in figures.items()}
    return {"tokens": len(row), **numbers, "gap_by_position": by_position.tolist()}


def _tails(name: str, logs: Floats) -> dict[str, float]:
    values = np.exp(np.quantile(logs, list(_TAILS.values())))
    return {f"{name}_{tail}": value for tail, value in zip(_TAILS, values, strict=True)}


def logit_metrics(tokens: Tokens, figures: Figures) -> dict[str, Any]:
    """Give the figures that take the whole vocabulary."""
    if not len(figures.kl):
        return {}
    other = tokens.places.take(figures.same_top == 0)
    rows, firsts = np.unique(other.row, return_index=True)
    first_of = dict(zip(rows.tolist(), other.position[firsts].tolist(), strict=True))
    return {
        "kl": max(0.0, float(figures.kl.mean())),
        "kl_max": max(0.0, float(figures.kl.max())),
        "top1_agreement": float(figures.same_top.mean()),
        "top5_agreement": float(figures.shared_top_k.mean()),
        "temperature_ratio": temperature_ratio(tokens, tokens.unpadded),
        "first_other_token": [first_of.get(row) for row in range(tokens.rows)],
    }
