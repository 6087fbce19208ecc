"""The two comparisons."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from eqreg import ComparisonError
from eqreg_llm._causes import Noise, find_causes, plural
from eqreg_llm._logits import read_logits
from eqreg_llm._metrics import logit_metrics, logprob_metrics
from eqreg_llm._report import GapMap, LogprobDiff
from eqreg_llm._rows import split
from eqreg_llm._tokens import Tokens, read_logprobs

_FEWEST_LOGPROBS = 200
_FEWEST_LOGITS = 16  # Each token then brings a whole distribution.


def diff_logprobs(
    trainer: object,
    engine: object,
    /,
    *,
    where: object = None,
    baseline: Sequence[object] | None = None,
) -> LogprobDiff:
    """Tell whether the log-probabilities of sampled tokens differ by more than noise, and why.

    Args:
        trainer: Shaped [rows, tokens]: an array of any library, a jagged tensor or a list of rows.
        engine: Those of the same tokens, from the engine that sampled them.
        where: A mask of the tokens that count. A row may also hold only those that it keeps.
        baseline: A trainer's and an engine's values that you trust, which set the level of noise.
            `where` masks them too if they have as many rows, unless their own mask comes third.

    Raises:
        ComparisonError: If the lengths do not fit, a value is above zero, or too few tokens count.
    """

    def read(*batches: object) -> Tokens:
        return _enough(read_logprobs(*batches), _FEWEST_LOGPROBS)

    tokens = read(trainer, engine, where)
    return _judge(tokens, _noise(read, baseline, where, tokens.rows), logprob_metrics(tokens))


def diff_logits(
    trainer: object,
    engine: object,
    /,
    *,
    where: object = None,
    baseline: Sequence[object] | None = None,
) -> LogprobDiff:
    """Do as `diff_logprobs` does, from logits shaped [rows, tokens, vocabulary].

    They are read in blocks. A constant that is added to all of a token's logits changes nothing.

    Raises:
        ComparisonError: If the lengths or the vocabularies do not fit, or too few tokens count.
    """

    def read(*batches: object) -> Tokens:
        return _enough(read_logits(*batches)[0], _FEWEST_LOGITS)

    tokens, figures = read_logits(trainer, engine, where)
    metrics = logprob_metrics(_enough(tokens, _FEWEST_LOGITS)) | logit_metrics(tokens, figures)
    return _judge(tokens, _noise(read, baseline, where, tokens.rows), metrics)


def _enough(tokens: Tokens, fewest: int) -> Tokens:
    if (count := len(tokens.unpadded) + len(tokens.nonfinite)) < fewest:
        raise ComparisonError(
            f"a verdict needs {fewest} tokens, and this has {plural(count, 'token')} besides "
            "the padding and NaNs that both sides share. Join several batches"
        )
    return tokens


def _noise(
    read: Callable[..., Tokens], baseline: Sequence[object] | None, where: object, rows: int
) -> Noise:
    if baseline is None:
        return Noise()
    if not (isinstance(baseline, (tuple, list)) and len(baseline) in (2, 3)):
        raise TypeError("baseline must be (trainer, engine) or (trainer, engine, where)")
    try:
        usual = where if len(split(baseline[0], "trainer")) == rows else None
        trusted = read(*(*baseline, usual)[:3])
    except ComparisonError as error:
        raise ComparisonError(f"in the baseline, {error}") from None
    for finding in find_causes(trusted, Noise()):
        if finding.kind in ("nonfinite", "swap", "shift"):  # No level of noise explains these.
            raise ComparisonError(f"the baseline has a fault of its own. {finding}")
    return Noise.of(trusted)


def _judge(tokens: Tokens, noise: Noise, metrics: dict[str, Any]) -> LogprobDiff:
    metrics = metrics | {"noise_level": noise.level}
    return LogprobDiff(find_causes(tokens, noise), metrics, _map=GapMap(tokens))
