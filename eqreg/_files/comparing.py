"""Compares two files or folders."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from eqreg._call import DEFAULT_LIMIT, Call, OptionKeywords, check_limit
from eqreg._files.loading import Reader, StrPath
from eqreg._model.options import anywhere
from eqreg._report.diff import Diff
from eqreg._report.stats import Stats
from eqreg._scopes.scope import REARRANGING
from eqreg._walk.observers import Measurer, Observer

if TYPE_CHECKING:
    from typing_extensions import Unpack


def diff_files(
    a: StrPath,
    b: StrPath,
    /,
    *,
    select_a: str | None = None,
    select_b: str | None = None,
    strip_prefix: str | Sequence[str] = (),
    skip_other_files: bool = False,
    allow_pickle: bool = False,
    limit: int = DEFAULT_LIMIT,
    format: str | None = None,  # noqa: A002
    _observer: Observer | None = None,
    **options: Unpack[OptionKeywords],
) -> Diff:
    """Find where two files or folders differ, as ``eqreg diff`` does.

    Two folders are equal only if every file is. One of their files that cannot be read, or such a
    part of any file, is a difference of the kind ``unreadable``, and the rest is still compared.

    Args:
        a: The left file or folder.
        b: The right file or folder.
        select_a: The path of the subtree to take from `a`.
        select_b: The path of the subtree to take from `b`.
        strip_prefix: Text to remove from the start of keys, before `rename` applies.
        skip_other_files: Compare only the folders' weights. `Diff.skipped` names the rest.
        allow_pickle: Allow files that need full pickle, which can run code from the file.
        limit: The most differences to report.
        format: The suffix to go by for a name that tells nothing or, if both do, for both.
        **options: Those of `diff`. `check_types` is off by default between unlike formats.

    Raises:
        OSError: If a path cannot be opened.
        ValueError: If a file that was asked for is damaged or refused.
        ComparisonError: If eqreg cannot tell.
    """
    from eqreg._files.folders import find_subtree
    from eqreg._files.pairs import Comparison

    check_limit(limit)
    with (
        Call(with_stripping(options, strip_prefix), _observer) as call,
        Reader(
            options.get("registry"),
            allow_pickle=allow_pickle,
            check_device=anywhere(options, "check_device"),
            may_stream=not anywhere(options, *REARRANGING),
        ) as reader,
    ):
        comparison = Comparison(call, reader, options, limit, _observer)
        left, right = reader.open([a, b], format)
        whole = not (skip_other_files or select_a or select_b)
        if whole and isinstance(left, Path) and isinstance(right, Path):
            found = comparison.of_folders(left, right)
        else:
            parts = find_subtree(reader, left, select_a), find_subtree(reader, right, select_b)
            found = comparison.of_files(*parts)
        return call.report(found, truncated=comparison.findings.truncated, skipped=reader.skipped)


def stats_files(a: StrPath, b: StrPath, /, **options: Any) -> Stats:
    """Measure how far apart two files or folders are, as ``eqreg diff --stats`` does.

    It takes the keywords of `diff_files`, and raises what that does.
    """
    measurer = Measurer()
    return measurer.result(diff_files(a, b, _observer=measurer, **options))


def with_stripping(
    options: Mapping[str, object], prefixes: str | Iterable[str]
) -> Mapping[str, object]:
    """Put before the rules of `rename` one that removes prefixes, in any order and number."""
    texts = [prefixes] if isinstance(prefixes, str) else prefixes
    choices = "|".join(re.escape(text) for text in texts if text != "")
    rules = options.get("rename", {})
    if not (choices and isinstance(rules, Mapping)):
        return options
    return {**options, "rename": {f"^(?:{choices})+": "", **rules}}
