"""Writes a file so that no failure, and no mistaken name, loses the one that was there."""

from __future__ import annotations

import errno
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

DRAFTS = ".eqreg-*.tmp"
"""The names of drafts. One stays behind only if its process is killed."""


def check_replaceable(path: Path, kind: str, is_of_kind: Callable[[IO[bytes]], bool]) -> None:
    """Refuse a path that holds anything but an empty file or one of the kind to be written."""
    if not path.exists():
        return
    if path.is_file():
        with path.open("rb") as file:
            if not path.stat().st_size or is_of_kind(file):
                return
    cause = f"It is not {kind}, so eqreg will not replace it"
    raise FileExistsError(errno.EEXIST, cause, str(path))


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Give a draft to write, which takes the place of the file at `path` only once it is whole."""
    target = path.resolve()  # Through a link, not over it.
    target.parent.stat()  # An error should name the missing folder.
    draft = target.with_name(DRAFTS.replace("*", secrets.token_hex(8)))
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):  # The user knows of no draft.
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        with suppress(OSError):
            draft.unlink()
