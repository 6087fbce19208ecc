"""The files of a folder: listed, paired, taken as one value, and compared by their bytes."""

from __future__ import annotations

import codecs
import pickle
import pkgutil
from collections.abc import Callable, Hashable
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

from xxhash import xxh3_128

from eqreg._files.archives import unpack
from eqreg._files.loading import ZIP, Formats, Reader, Source, parts_of, read_whole
from eqreg._files.trouble import LFS_POINTER, UnreadableError, is_lfs_pointer, one_line
from eqreg._model.comparator import LazyDict
from eqreg._model.difference import Difference
from eqreg._model.path import Step, parse_pattern
from eqreg._model.text import excerpt, parting
from eqreg._registry.rules import Rules
from eqreg._scopes.lookup import select
from eqreg._scopes.scope import UNPATTERNED

TOP = "."
_MAX_RELISTED = 10_000


class Folder:
    """The entries of a folder and of all below it. A file's parts, such as shards, are not listed.

    Attributes:
        entries: By their names relative to `path`.
        weights: For each subfolder, the names of the entries that can stand for it, the best first.
    """

    def __init__(self, path: Path, formats: Formats) -> None:
        self.path = path
        self.entries: dict[str, Source] = {}
        self.weights: dict[str, list[str]] = {}
        self._formats = formats
        self._parts: set[Path] = set()
        self._listed: set[Path] = set()
        self._relisted = 0
        self._add_folder(path, above=(), links=0)

    def _add_folder(self, folder: Path, above: tuple[Path, ...], links: int) -> None:
        if (real := folder.resolve()) in above:
            raise UnreadableError.of(folder, "it links to a folder that holds it")
        inside = [each for each in sorted(folder.iterdir()) if each not in self._parts]
        if links > 1 and real in self._listed:  # Each further level of links can double the count.
            self._relisted += 1 + len(inside)
        self._listed.add(real)
        files = [each for each in inside if each.is_file()]
        markers = {source.file: source for source in self._formats.of_folder(files)}
        sources = [markers.get(file) or self._formats.of_file(file, str(file)) for file in files]
        self._parts |= parts_of(sources)
        names = {each.file: self._add(each) for each in sources if each.file not in self._parts}
        self.weights[self._relative(folder)] = [names[file] for file in markers if file in names]
        for path in sorted({*inside} - {*files}):
            try:
                path.stat()  # A broken link fails here.
                if not path.is_dir():  # Opening a pipe could block for ever.
                    raise UnreadableError.of(path, "it is not a regular file")
                self._add_folder(path, (*above, real), links + path.is_symlink())
            except (OSError, ValueError) as error:
                self._add(Source(path, str(path), obstacle=error))
            if self._relisted > _MAX_RELISTED:
                cause = f"its nested links repeat over {_MAX_RELISTED:,} entries, the limit"
                raise UnreadableError.of(self.path, cause)

    def _add(self, source: Source) -> str:
        name = self._relative(source.file)
        if source.loader and source.loader.stands_for:
            whole = Path(pkgutil.resolve_name(source.loader.stands_for)(source.file))
            is_another_file = whole.is_file() and whole not in source.parts
            if not (is_another_file or whole == self.path or self._relative(whole) in self.entries):
                name = self._relative(whole)
        self.entries[name] = source
        return name

    def _relative(self, path: Path) -> str:
        return path.relative_to(self.path).as_posix()


def paired_entries(a: Folder, b: Folder) -> tuple[dict[str, Source], dict[str, Source], str | None]:
    """Give both folders' entries by name, and the name of the top folders' weights.

    The weights of two like-named folders get one name, even if their formats are unlike.
    """
    left, right, top = dict(a.entries), dict(b.entries), None
    for folder, ours in a.weights.items():
        if ours and (theirs := b.weights.get(folder)):
            shared = [name for name in (ours[0], theirs[0]) if name in ours and name in theirs]
            x, y = (shared[0], shared[0]) if shared else (ours[0], theirs[0])
            name = min(x, y)
            left[name], right[name] = left.pop(x), right.pop(y)
            top = name if folder == TOP else top
    return left, right, top


class Subtree(NamedTuple):
    """The part of one file that `steps` lead to. `path` is how the user wrote them."""

    source: Source
    steps: tuple[Step, ...] = ()
    path: str = ""

    @property
    def has_notes(self) -> bool:
        """Whether it is all of a file, in a format that has notes."""
        return bool(not self.steps and self.source.loader and self.source.loader.notes)

    def read(self, reader: Reader, rules: Rules, *, skips_notes: bool = True) -> object:
        """Read the file, and go down to the part."""
        value = reader.read(self.source, skips_notes=skips_notes)
        try:
            return select(value, self.steps, rules, UNPATTERNED)
        except LookupError as error:
            place = f"{self.source.name}: {self.path}"
            raise ValueError(f"{place} does not name one subtree; {error}") from None


def find_subtree(reader: Reader, opened: Source | Path, path: str | None) -> Subtree:
    """Follow a path into a file, or into a folder, whose other files are then noted as left out.

    As in a report, a path into a folder begins with a file's name, or else within the weights.
    """
    pattern = parse_pattern(path or "")
    steps = pattern.steps
    if isinstance(opened, Source):
        return Subtree(opened, steps, pattern.text)
    entries = Folder(opened, reader.formats).entries
    if len(named := [entries[name] for name in entries if steps and steps[0](name)]) == 1:
        source, steps = named[0], steps[1:]
    else:
        source = reader.formats.main_source(opened)
    others = [name for name, each in entries.items() if each.file != source.file]
    reader.skipped |= dict.fromkeys(others)
    return Subtree(source, steps, pattern.text)


def folder_value(path: Path, reader: Reader) -> object:
    """Give a folder's weights, and each other file under its name, at the paths of a report.

    Weights that are alone are the value. Those that cannot take further keys lie under ``"."``.
    """
    folder = Folder(path, reader.formats)
    if not folder.entries:
        raise UnreadableError.of(path, "it holds no file")
    files: dict[Hashable, Callable[[], object]] = {
        name: partial(_file_value, source, reader) for name, source in folder.entries.items()
    }
    if not folder.weights[TOP]:
        return LazyDict(files)
    name = folder.weights[TOP][0]
    del files[name]
    weights = reader.read(folder.entries[name])
    if not files:
        return weights
    if isinstance(weights, (dict, LazyDict)) and not weights.keys() & {TOP, *files}:
        return LazyDict({key: partial(weights.__getitem__, key) for key in weights} | files)
    return LazyDict({TOP: lambda: weights, **files})


def load_zip(path: Path, *, allow_pickle: bool, note_skipped: Callable[[str], None]) -> object:
    """Read the files of a zip by their names. A zip in it goes by its bytes, which ends nesting."""
    with Reader(allow_pickle=allow_pickle, may_stream=False, mmap=False) as reader:
        scratch = reader.scratch()
        entries = Folder(unpack(path, scratch), reader.formats).entries
        value = {
            name: _digest(x.file) if x.loader is ZIP else read_whole(_file_value(x, reader))
            for name, x in entries.items()
        }
    for what in reader.skipped:
        note_skipped(what.removeprefix(f"{scratch / path.name}/"))
    return value


def _file_value(source: Source, reader: Reader) -> object:
    """Go by the bytes of a file that has no format, or that only pickle could read."""
    try:
        if source.is_known:
            try:
                return reader.read(source)
            except UnreadableError as error:
                is_whole = source.loader and source.loader.self_contained and not source.parts
                if not (is_whole and isinstance(error.__cause__, pickle.UnpicklingError)):
                    raise
        return _digest(source.file)
    except OSError as error:  # The engine would take it for a fault of the value.
        raise UnreadableError(one_line(error)) from error


def _digest(file: Path) -> bytes:
    hasher = xxh3_128()
    with file.open("rb") as stream:
        while block := stream.read(_BLOCK):
            hasher.update(block)
    return hasher.digest()


_BLOCK = 1 << 20
_CONTEXT = 1 << 10


def first_unlike_byte(a: Path, b: Path) -> int | None:
    """Find where two files part, if they do."""
    offset = 0
    with a.open("rb") as left, b.open("rb") as right:
        while (x := left.read(_BLOCK)) == (y := right.read(_BLOCK)):
            if not x:
                return None
            offset += len(x)
    return offset + parting(x, y)


def same_bytes(a: Path, b: Path) -> bool:
    """Tell whether two files are identical. Two links to one file, as in a cache, are not read."""
    if a.stat().st_size != b.stat().st_size:
        return False
    return a.samefile(b) or first_unlike_byte(a, b) is None


def diff_bytes(a: Path, b: Path) -> list[Difference]:
    """Describe the first difference, if there is one: for text its line, or else its offset."""
    offset = None if a.samefile(b) else first_unlike_byte(a, b)
    if offset is None:
        return []
    sizes = a.stat().st_size, b.stat().st_size
    details: dict[str, object] = {"offset": offset, "left_size": sizes[0], "right_size": sizes[1]}
    with a.open("rb") as left, b.open("rb") as right:
        if _is_text(left) and _is_text(right):
            number, x, y = (
                _line_number(left, offset),
                _line_at(left, offset),
                _line_at(right, offset),
            )
            shown = [
                excerpt(line, parting(x, y)) if line else "the end of the file" for line in (x, y)
            ]
            details |= {"line": number, "left": shown[0], "right": shown[1]}
            message = f"line {number:,}: {shown[0]} != {shown[1]}"
        else:
            message = f"bytes differ from offset {offset:,}"
            message += f"; size {sizes[0]:,} != {sizes[1]:,}" * (sizes[0] != sizes[1])
    for side, file in (("left", a), ("right", b)):
        message += f"\nthe {side} is {LFS_POINTER}" * is_lfs_pointer(file)
    return [Difference(kind="bytes", message=message, details=details)]


def _is_text(file: BinaryIO) -> bool:
    start = file.read(_CONTEXT)
    try:
        return "\0" not in codecs.getincrementaldecoder("utf-8")().decode(start)
    except UnicodeDecodeError:
        return False


def _line_number(file: BinaryIO, offset: int) -> int:
    file.seek(0)
    blocks = (file.read(min(_BLOCK, offset - start)) for start in range(0, offset, _BLOCK))
    return 1 + sum(block.count(b"\n") for block in blocks)


def _line_at(file: BinaryIO, offset: int) -> str:
    """Give the line around an offset, with its ending, since that may be what differs."""
    start = file.seek(max(0, offset - _CONTEXT))
    before = file.read(offset - start).rpartition(b"\n")[2]
    return (before + file.readline(_CONTEXT)).decode(errors="backslashreplace")
