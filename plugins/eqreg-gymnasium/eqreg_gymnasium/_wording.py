"""Words the result of `diff_envs`, and writes the code that shows a difference again."""

from __future__ import annotations

import ast
import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np

import eqreg
from eqreg_gymnasium._lockstep import Lockstep, Parting, Run

_MAX_ACTIONS = 500
_MAX_OPTION = 100
_MAX_VALUE = 400
"""The most characters that a report spends on a list of actions, an option and an observation."""


def of_match(
    steps: int, seeds: int, terminations: int, truncations: int, sync: object
) -> tuple[str, str]:
    """Say how far two environments matched, and what was not compared."""
    counts = {"termination": terminations, "truncation": truncations}
    endings = " and ".join(_count(count, kind) for kind, count in counts.items())
    cautions = []
    if never := " and no ".join(kind for kind, count in counts.items() if not count):
        cautions.append(f"no {never} ever came, so none was compared")
    if sync:
        cautions.append("under sync, what a reset returns was compared for its form only")
    extent = f"{_count(steps, 'step')} under {_count(seeds, 'seed')}"
    return f"the environments match for {extent}, with {endings}", "\n".join(cautions)


def advice_on_spaces(found: eqreg.Diff) -> str:
    """Say how to go on although the spaces differ."""
    names = [*dict.fromkeys(str(each.path[0]) for each in found if each.path)]
    advice = "" if "num_envs" in names else f" To go on regardless, give ignore={names}"
    return f"No step was taken.{advice}"


def place(run: Run, parting: Parting) -> str:
    """Say where two environments differ."""
    start = f"the environments differ under seed {run.seed} at step {run.last_step}"
    if run.size > 1 and not parting.event:
        return f"{start}, in one of the sub-environments"
    episode = f"episode {parting.episode}"
    if run.size > 1 and parting.event:
        episode += f" of sub-environment {parting.event.lane}"
    return f"{start}, in {'the reset that begins ' * _is_in_reset(run, parting)}{episode}"


def details(pair: Lockstep, run: Run, short: Run | None, call: Mapping[str, Any]) -> str:
    """Show what led to a difference, and how to see it again.

    Args:
        pair: The environments that differed.
        run: The run in which they first did.
        short: A shorter one that shows the same, if any did.
        call: The keywords of `diff_envs` that lead to `run`.
    """
    parting, paragraphs = run.parting, []
    assert parting is not None
    if not _is_in_reset(run, parting):
        event, row = parting.event, run.rows[-1]
        shown = eqreg.Comparison(**{k: call[k] for k in ("ignore", "registry") if k in call})
        before = ", ".join(_brief(each, ("observation",), shown) for each in parting.before)
        action = ", ".join(
            _brief(each, ("action",), shown) for each in ([event.action] if event else row)
        )
        paragraphs.append(
            f"observation before    {before:.{_MAX_VALUE}}\n"
            f"action                {action:.{_MAX_VALUE}}"
        )
    if run.shares_generator:
        paragraphs.append(
            "A reset changed the global generator of np.random or random, which both sides share.\n"
            "Environments that draw from it differ for that alone. Use self.np_random."
        )
    if short:
        paragraphs.append(_code(pair.leader.answers(short.rows), short, call))
    else:
        paragraphs.append(
            "The same actions did not show it again. Try assert_deterministic on each."
        )
    return "\n\n".join(paragraphs)


def _is_in_reset(run: Run, parting: Parting) -> bool:
    return parting.event.is_reset if parting.event else not run.steps


def _brief(value: Any, path: tuple[Any, ...], shown: eqreg.Comparison) -> str:
    """Show a value as any report would, with no secrets and nothing ignored, but with numbers."""
    with_it: Any = {path[-1]: value}
    without_it: Any = {}
    for key in reversed(path[:-1]):
        with_it, without_it = {key: with_it}, {key: without_it}
    if not (found := shown.diff(with_it, without_it)):
        return "..."
    if type(value) is dict:
        items = (f"{key!r}: {_brief(item, (*path, key), shown)}" for key, item in value.items())
        return f"{{{', '.join(items)}}}"
    if type(value) in (list, tuple):
        parts = (_brief(item, (*path, index), shown) for index, item in enumerate(value))
        return ("[{}]" if type(value) is list else "({})").format(", ".join(parts))
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        with np.printoptions(threshold=24, edgeitems=3):
            return " ".join((repr(value) if value.ndim else str(value)).split())
    return str(found[0].details["left"])


def _code(answers: list[Any], short: Run, call: Mapping[str, Any]) -> str:
    """Write the call that shows a difference again, with the few actions if they can be written."""
    keywords = {
        name: _option(name, value) for name, value in call.items() if _is_given(name, value)
    }
    count, lines = _count(short.steps, "step"), []
    if not answers:
        introduction = "To see it again"
        keywords["steps"] = "0"
    elif actions := _actions(answers):
        introduction = f"To see it again in {count}"
        keywords |= {"steps": str(short.steps), "policy": "lambda _: next(actions)"}
        lines.append(f"actions = iter({actions})")
    else:
        condition = ", if the policy repeats itself" * ("policy" in keywords)
        introduction = f"The result's .actions take {count}. To see it again{condition}"
    spelt = ", ".join(f"{name}={keywords[name]}" for name in call if name in keywords)
    lines.append(f"print(diff_envs(make_a, make_b, seeds=[{short.seed}], {spelt}))")
    return f"{introduction}:\n\n" + textwrap.indent("\n".join(lines), "    ")


def _is_given(name: str, value: object) -> bool:
    return value is not None or name not in ("policy", "sync")  # But atol=None has a meaning.


def _option(name: str, value: object) -> str:
    """Write the value of a keyword. One that has no short literal goes by the keyword's name."""
    text = repr(value)
    try:
        ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return name
    return text if len(text) <= _MAX_OPTION else name


def _actions(answers: list[Any]) -> str | None:
    """Write a list of actions, unless it is too long or would not read back as it is."""
    if len(answers) > _MAX_ACTIONS:
        return None
    try:
        text = _literal(_stacked(answers))
    except TypeError:
        return None
    return text if len(text) <= _MAX_ACTIONS else None


def _stacked(answers: list[Any]) -> Any:
    """Give one array whose rows are the actions, if there is one, since it is shorter to write."""
    first = answers[0]
    has_rows = isinstance(first, np.generic) or (type(first) is np.ndarray and first.ndim > 0)
    is_uniform = has_rows and all(
        type(each) is type(first) and (each.dtype, each.shape) == (first.dtype, first.shape)
        for each in answers
    )
    return np.stack(answers) if is_uniform else answers


def _literal(value: Any) -> str:
    """Write a value with its very types, on which an environment's arithmetic may depend.

    Raises:
        TypeError: If there is no such literal, as for a tensor.
    """
    cls = type(value)
    if cls is dict:
        items = (f"{_literal(key)}: {_literal(item)}" for key, item in value.items())
        return f"{{{', '.join(items)}}}"
    if cls is list:
        return f"[{', '.join(map(_literal, value))}]"
    if cls is tuple:
        return f"({', '.join(map(_literal, value))}{',' * (len(value) == 1)})"
    if cls is float and not np.isfinite(value):
        return f"float('{value}')"
    if value is None or cls in (bool, int, float, str):
        return repr(value)
    is_numpy = cls is np.ndarray or isinstance(value, np.generic)
    if not (is_numpy and value.dtype.kind in "biuf" and 0 < value.size <= _MAX_ACTIONS):
        raise TypeError
    digits = np.asarray(value).astype(str).astype(float) if value.dtype.kind == "f" else value
    constructor = "np.bool_" if value.dtype.kind == "b" else f"np.{value.dtype.name}"
    text = f"{constructor}({_literal(digits.tolist())})"
    return f"np.array({text})" if cls is np.ndarray and not value.ndim else text


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
