"""Finds what an HDF5 file names: the targets of links, external storage and virtual sources.

HDF5 looks for other files in the working folder too, so two files could both read a third. It
also gives fill values for what is missing. Here a name resolves beside the file that holds it.
"""

from __future__ import annotations

import io
import itertools
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import h5py

from eqreg import ComparisonError
from eqreg_science._hdf5_stamps import ChangedError, remember, require_unchanged

_MAX_LINKS = 16  # HDF5's own limit, for soft and external links together.
_MAX_REPEATED_MEMBERS = 1_000_000
_TROUBLE = (ComparisonError, OSError, KeyError, RuntimeError, ValueError)


def follow(group: Any, path: str | bytes) -> Any:
    """Open what a path leads to."""
    here, steps, links = group, _steps(path), 0
    while steps:
        name = steps.pop()
        if name == b"/":
            here = here["/"]
            continue
        if not (isinstance(here, h5py.Group) and here.id.links.exists(name)):
            shown = name.decode(errors="replace")
            raise ComparisonError(f"{here.name} in {_file(here).name} has no member {shown}")
        kind = here.id.links.get_info(name).type
        if kind not in (h5py.h5l.TYPE_SOFT, h5py.h5l.TYPE_EXTERNAL):
            here = here[name]
            continue
        if (links := links + 1) > _MAX_LINKS:
            raise ComparisonError(f"it lies behind more than {_MAX_LINKS} links, or a loop of them")
        target = here.id.links.get_val(name)
        if kind == h5py.h5l.TYPE_EXTERNAL:
            file, target = target
            here = h5py.File(_located(here, os.fsdecode(file)), "r")
        steps += _steps(target)
    return here


def _steps(path: str | bytes) -> list[bytes]:
    """Split a path, last step first. The root is the step ``/``."""
    raw = path.encode(errors="surrogateescape") if isinstance(path, str) else path
    names = [name for name in raw.split(b"/") if name not in (b"", b".")]
    return [*reversed(names), *[b"/"] * raw.startswith(b"/")]


def limit_repeats(root: Any) -> None:
    """Count what links to groups repeat, since a few of them can stand for billions of paths."""
    sizes = {root.id: len(root)}  # The paths below each group.
    stack, repeated = [(root.id, _subgroups(root))], 0
    while stack:
        parent, groups = stack[-1]
        if (group := next(groups, None)) is None:
            stack.pop()
            if stack:
                sizes[stack[-1][0]] += sizes[parent]
        elif group.id not in sizes:
            sizes[group.id] = len(group)
            stack.append((group.id, _subgroups(group)))
        elif all(group.id != above for above, _ in stack):  # A link back up repeats nothing.
            sizes[parent] += sizes[group.id]
            if (repeated := repeated + sizes[group.id]) > _MAX_REPEATED_MEMBERS:
                raise ValueError(
                    f"its links repeat over {_MAX_REPEATED_MEMBERS:,} members, the limit"
                )


def _subgroups(group: Any) -> Iterator[Any]:
    """Open the groups among the members. Trouble is left for the comparison to report."""
    names: list[bytes] = []
    with suppress(*_TROUBLE):
        group.id.links.iterate(names.append)
    for name in names:
        with suppress(*_TROUBLE):
            kind = h5py.h5g.get_objinfo(group.id, name, follow_link=False).type
            if kind != h5py.h5g.DATASET and isinstance(member := follow(group, name), h5py.Group):
                yield member


def with_own_storage(dataset: Any) -> Any:
    """Give a dataset to read in place of one whose values lie in raw files beside its own."""
    segments = _segments(dataset)
    if dataset.dtype.hasobject:  # Its raw files hold addresses in its own file.
        _require_read_in_place(dataset)
    if not segments or dataset.dtype.hasobject:
        return dataset
    # Where HDF5 looks is fixed once anybody has opened a dataset. A new one can have full names.
    creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    creation.set_fill_time(h5py.h5d.FILL_TIME_NEVER)  # So that nothing is ever written to them.
    for path, offset, size in segments:
        creation.set_external(os.fsencode(path), offset, size)
    scratch = h5py.File(io.BytesIO(), "w")
    kind, space = dataset.id.get_type().copy(), dataset.id.get_space()
    return h5py.Dataset(h5py.h5d.create(scratch.id, b"values", kind, space, creation))


def _segments(dataset: Any) -> list[tuple[Path, int, int]]:
    """Locate external storage. HDF5 would read zeros past the end of a file that is too short."""
    folder = _file(dataset).parent / _storage_prefix(dataset)
    segments, unread = [], dataset.size * dataset.id.get_type().get_size()
    for name, offset, size in dataset.external or ():
        path, needed = folder / name, min(size, unread)
        require_unchanged(dataset, path)
        if needed and not path.is_file():
            raise _missing(name)
        if needed and path.stat().st_size < offset + needed:
            raise ComparisonError(f"its values are in {name}, which is too short for them")
        segments.append((path, offset, size))
        unread -= needed
    return segments


def _storage_prefix(dataset: Any) -> str:
    return os.fsdecode(dataset.id.get_access_plist().get_efile_prefix() or b"")


def _require_read_in_place(dataset: Any) -> None:
    """Refuse external storage that HDF5 itself must find, and would look for elsewhere."""
    for (name, *_), (path, *_) in zip(dataset.external or (), _segments(dataset), strict=True):
        if Path(_storage_prefix(dataset), name).resolve() != path.resolve():
            raise ComparisonError(
                f"its values are in {path}, which HDF5 would look for in the working folder. "
                "Set HDF5_EXTFILE_PREFIX to ${ORIGIN}"
            )


def sources(dataset: Any) -> Iterator[Any]:
    """Give the datasets that a virtual one reads, at any depth, and refuse it if one is missing."""
    above, done = {dataset.id}, set()
    stack = [(dataset, _direct_sources(dataset))]
    while stack:
        source = next(stack[-1][1], None)
        if source is None:
            finished = stack.pop()[0].id
            above.remove(finished)
            done.add(finished)
        elif source.id in above:  # Reading it would crash HDF5.
            raise ComparisonError(f"the virtual dataset {source.name} is among its own sources")
        elif source.id not in done:
            _require_read_in_place(source)
            yield source
            above.add(source.id)
            stack.append((source, _direct_sources(source)))


def _mappings(dataset: Any) -> Iterable[tuple[str, str]]:
    """Give the file and the path of each source, as a virtual dataset spells them."""
    if not dataset.is_virtual:
        return ()
    creation = dataset.id.get_create_plist()
    return dict.fromkeys(
        (creation.get_virtual_filename(number), creation.get_virtual_dsetname(number))
        for number in range(creation.get_virtual_count())
    )


def _direct_sources(dataset: Any) -> Iterator[Any]:
    for file, path in _mappings(dataset):
        if _numbered(file + path, 0) == _numbered(file + path, 1):
            yield _source(dataset, _numbered(file, 0), _numbered(path, 0))
            continue
        # A name with `%b` stands for a series, which ends at the first that is missing.
        for number in itertools.count():
            try:
                source = _source(dataset, _numbered(file, number), _numbered(path, number))
            except ChangedError:
                raise
            except ComparisonError:
                if not number or (
                    file != _numbered(file, 0) and Path(_numbered(file, number)).exists()
                ):
                    raise
                break
            yield source


def _numbered(pattern: str, number: int) -> str:
    return "%".join(part.replace("%b", str(number)) for part in pattern.split("%%"))


def _source(dataset: Any, name: str, path: str) -> Any:
    file = dataset.file if name == "." else h5py.File(_located(dataset, name), "r")
    source = follow(file, path)
    if not isinstance(source, h5py.Dataset):
        raise ComparisonError(f"its values are in {path} of {name}, which is no dataset")
    return source


def _located(owner: Any, name: str) -> Path:
    for place in _places(owner, name):
        require_unchanged(owner, place)
        if place.is_file():
            return place
    raise _missing(name)


def _places(owner: Any, name: str) -> list[Path]:
    """List where HDF5 seeks a group's link or a dataset's source, short of the working folder."""
    variable, prefix = "HDF5_EXT_PREFIX", ""
    if isinstance(owner, h5py.Dataset):
        variable = "HDF5_VDS_PREFIX"
        prefix = os.fsdecode(owner.id.get_access_plist().get_virtual_prefix() or b"")
    here, path = _file(owner).parent, Path(name)
    prefixes = filter(None, [*os.environ.get(variable, "").split(os.pathsep), prefix])
    folders = [*(each.replace("${ORIGIN}", str(here)) for each in prefixes), str(here)]
    places = [Path(folder, path.name if path.is_absolute() else path) for folder in folders]
    return [place.absolute() for place in [path] * path.is_absolute() + places]


def remember_named_files(copy: Any) -> None:
    """Have the files that a copy in memory names refused, once they have changed."""
    remember(copy, _named_files(copy), _files_named_in)


def _files_named_in(path: Path) -> Iterator[Path]:
    with suppress(OSError):  # Raw storage, or a file that is missing, names none.
        if path.is_file():
            yield from _named_files(h5py.File(path, "r"))


def _named_files(file: Any) -> Iterator[Path]:
    """Give each place where a file's members may lie. Trouble is left for the comparison."""
    names: list[bytes] = []
    with suppress(*_TROUBLE):
        file.id.links.visit(names.append)
    for name in names:
        with suppress(*_TROUBLE):
            kind = file.id.links.get_info(name).type
            if kind == h5py.h5l.TYPE_EXTERNAL:
                yield from _places(file, os.fsdecode(file.id.links.get_val(name)[0]))
            elif kind == h5py.h5l.TYPE_HARD and _lies_elsewhere(h5py.h5o.open(file.id, name)):
                yield from _files_behind(file[name])


def _lies_elsewhere(member: Any) -> bool:
    """Ask the bare identifier, since making h5py's own object for every dataset is slow."""
    if not isinstance(member, h5py.h5d.DatasetID):
        return False
    creation = member.get_create_plist()
    return bool(creation.get_external_count() or creation.get_layout() == h5py.h5d.VIRTUAL)


def _files_behind(dataset: Any) -> Iterator[Path]:
    for name, *_ in dataset.external or ():
        yield _file(dataset).parent / _storage_prefix(dataset) / name
    for pattern, _ in _mappings(dataset):
        for number in itertools.count():
            yield from (places := _places(dataset, name := _numbered(pattern, number)))
            if name == _numbered(pattern, number + 1) or not any(map(Path.is_file, places)):
                break


def _file(owner: Any) -> Path:
    return Path(os.fsdecode(h5py.h5f.get_name(owner.id))).absolute()


def _missing(name: str) -> ComparisonError:
    return ComparisonError(f"its values are in {name}, which is missing")
