"""Lists every file of a folder, and pairs the files of two."""

from __future__ import annotations

import pkgutil
from pathlib import Path

from eqreg._files.formats import Formats, Source, parts_of
from eqreg._files.trouble import UnreadableError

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
