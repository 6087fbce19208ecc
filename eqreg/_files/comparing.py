"""Compares two files or folders."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from eqreg._engine.call import DEFAULT_LIMIT, Call, check_limit
from eqreg._engine.keywords import OptionKeywords
from eqreg._files.loading import Reader, StrPath
from eqreg._report.diff import Diff
from eqreg._scopes.scope import REARRANGING
from eqreg._walk.observers import Observer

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

    Two folders are equal only if every file is. One that cannot be read is a difference of the
    kind ``unreadable``, so that the others are still compared.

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
    from eqreg._files.folders import Folder, pair_entries
    from eqreg._files.pairs import PairComparer, anywhere
    from eqreg._files.reshape import find_subtree, with_stripping

    check_limit(limit)
    keywords = with_stripping(options, strip_prefix)
    with (
        Call(keywords, _observer) as call,
        Reader(
            allow_pickle=allow_pickle,
            check_device=anywhere(options, "check_device"),
            may_stream=not anywhere(options, *REARRANGING),
        ) as reader,
    ):
        comparer = PairComparer(call, reader, options, limit, _observer)
        left, right = reader.open([a, b], format)
        whole = not (skip_other_files or select_a or select_b)
        if whole and isinstance(left, Path) and isinstance(right, Path):
            folders = Folder(left, reader.formats), Folder(right, reader.formats)
            if not any(folder.entries for folder in folders):  # Two jobs that died do not agree.
                raise ValueError(f"neither {left} nor {right} holds a file to compare")
            found = comparer.compare_entries(list(pair_entries(*folders)))
        else:
            ours, theirs = (
                find_subtree(reader, left, select_a),
                find_subtree(reader, right, select_b),
            )
            found = comparer.compare(ours, theirs, call.root)
        return call.report(found, truncated=comparer.truncated, skipped=reader.skipped)
