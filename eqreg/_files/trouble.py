"""Turns whatever a loader raises into one line that names the file and the cause."""

from __future__ import annotations

import errno
import os
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from eqreg._model.errors import ComparisonError, describe
from eqreg._model.text import printable, shorten

LFS_POINTER = "a Git LFS pointer, not the file itself; fetch that with `git lfs pull`"
_LFS_HEADER = b"version https://git-lfs.github.com/spec/"
_NO_ROOM = "the folder for temporary files (TMPDIR) has no room for it"
_SHORTAGES = {
    errno.ENOMEM: "there is not enough memory to read it",
    errno.EMFILE: "too many files are open to read it; raise the limit with `ulimit -n`",
    errno.ENFILE: "the system has too many files open to read it",
    errno.ENOSPC: f"a disk is full: {_NO_ROOM}",
    errno.EDQUOT: f"a disk quota is used up: {_NO_ROOM}",
    errno.EFBIG: f"the size of files is limited: {_NO_ROOM}",
}
# A library that finds damage says so with an error of its own. These come from code that met
# something which it did not foresee, and that may be a sound file of another version.
_UNFORESEEN = (
    AssertionError,
    AttributeError,
    LookupError,
    NameError,
    NotImplementedError,
    TypeError,
)


class UnreadableError(ComparisonError, ValueError):
    """A file's format is unknown, or its content damaged or refused.

    It is a `ComparisonError` too, since a large file is still being read during the walk.
    """

    @classmethod
    def of(cls, name: object, cause: str) -> UnreadableError:
        """Name the file, then the cause."""
        return cls(f"{name}: {cause}")


class ShortageError(UnreadableError, OSError):
    """The system lacks the memory, descriptors or disk space to read a file."""


def one_line(error: BaseException) -> str:
    """Word an error for a user, with its class only if nobody meant it to be shown."""
    if isinstance(error, OSError) and error.filename:
        return printable(f"{error.filename}: {error.strerror}")
    if isinstance(error, MemoryError):
        return "there is not enough memory"
    meant = isinstance(error, (ValueError, TypeError, ComparisonError))
    return printable(str(error)) if meant else describe(error)


def is_lfs_pointer(file: Path) -> bool:
    """Tell whether a file is the few lines that Git checks out in place of a large one."""
    with file.open("rb") as stream:
        return stream.read(len(_LFS_HEADER)) == _LFS_HEADER


@contextmanager
def decoding() -> Iterator[None]:
    """Guard the reading of text, which alone can be saved again in another encoding."""
    try:
        yield
    except UnicodeDecodeError as error:
        raise ValueError(f"it is not {error.encoding} text; save it as UTF-8") from error


@contextmanager
def explaining(file: Path, name: str, *, allow_pickle: bool = False) -> Iterator[None]:
    """Guard a loader. One that reads several files may set `filename` on its error."""
    try:
        yield
    except UnreadableError:
        raise
    except Exception as error:
        part = getattr(error, "filename", None)
        if isinstance(part, os.PathLike):
            file, name = Path(part), str(part)
        if code := _shortage(error):
            shortage = ShortageError(f"{name}: {_SHORTAGES[code]}")
            shortage.errno = code
            raise shortage from error
        if isinstance(error, OSError) and error.errno and part:
            raise
        raise UnreadableError.of(name, _cause(error, file, allow_pickle)) from error


def _shortage(error: BaseException | None) -> int | None:
    """Find what the system ran out of. Libraries wrap its error, or keep only the words."""
    while error:
        if isinstance(error, MemoryError):
            return errno.ENOMEM
        words = getattr(error, "strerror", None) or str(error)
        for code in reversed(_SHORTAGES):  # The words for ENFILE begin with those for EMFILE.
            if os.strerror(code) in words and type(error) is not ValueError:  # That may quote data.
                return code
        error = error.__cause__
    return None


def _cause(error: Exception, file: Path, allow_pickle: bool) -> str:
    if not file.stat().st_size:
        return "it is empty"
    if file.is_file() and is_lfs_pointer(file):
        return f"it is {LFS_POINTER}"
    if isinstance(error, RecursionError):
        return "it is nested too deeply"
    if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
        return f"the system cannot read it ({error.strerror})"  # EINVAL comes of a bad offset.
    text = shorten(str(error).strip().split("\n")[0], 320)
    if isinstance(error, pickle.UnpicklingError) and not allow_pickle:
        remedy = "if you trust the file, pass --allow-pickle (allow_pickle=True in Python)"
        return f"{text}. Full pickle can run code; {remedy}"
    if isinstance(error, ImportError):
        return f"it needs a module that is missing ({text})"
    if isinstance(error, _UNFORESEEN):
        return f"eqreg cannot read it ({describe(error)})"
    return text if type(error) is ValueError else f"it is damaged or cut short ({describe(error)})"
