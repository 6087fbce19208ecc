"""Reads TensorBoard's event files as a table of scalars: a column for each tag, and the step."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

_FRAME = 16  # A record's length, and a checksum of that and one of the record.
_CUT_OFF = "cut off"

_Note = Callable[[str], None]


def list_event_files(path: Path) -> list[Path] | None:
    """List the event files beside one, in the order of the times in their names."""

    def order(file: Path) -> list[tuple[int, str]]:
        return [(len(part), part) for part in re.findall(r"\d+", file.name)]

    files = [each for each in path.parent.iterdir() if ".tfevents." in each.name.lower()]
    return sorted(filter(Path.is_file, files), key=order) if path.is_file() else None


def log_path(path: Path) -> Path:
    """Name a folder's log without the time and the host, which no two runs share."""
    return path.with_name("events.tfevents")


def load_event_file(path: Path, *, note_skipped: _Note) -> dict[str, list[object]]:
    """Read one file."""
    return _table([path], note_skipped)


def load_event_folder(path: Path, *, note_skipped: _Note) -> dict[str, list[object]]:
    """Read all files of the folder that holds this one."""
    return _table(list_event_files(path) or [], note_skipped)


def _table(files: Sequence[Path], note_skipped: _Note) -> dict[str, list[object]]:
    """Give a step one row, and another whenever it repeats a tag, as a resumed run does."""
    steps: dict[int, dict[str, list[object]]] = defaultdict(lambda: defaultdict(list))
    plugins: dict[str, str] = {}
    is_cut = False
    for file in files:
        is_cut = False  # A later file resumes the run.
        for event in _events(file):
            if event is None:
                note_skipped(f"the last record of {file.name}, which is cut off")
                is_cut = True
                continue
            if event.session_log.status == event.session_log.START:  # A writer's purge_step.
                for old in [step for step in steps if step >= event.step]:
                    del steps[old]
            for value in event.summary.value:
                if (number := _scalar(value, plugins)) is None:
                    note_skipped(f"{value.tag!r}, which is no scalar")
                else:
                    steps[event.step][value.tag].append(number)
    if plugins and not steps:
        raise ValueError("it holds no scalars, and other summaries are not compared")
    rows: list[dict[str, object]] = [
        {"step": step} | {_name(tag): x[min(n, len(x) - 1)] for tag, x in steps[step].items()}
        for step in sorted(steps)
        for n in range(max(map(len, steps[step].values())))
    ]
    rows += [{"step": f"<{_CUT_OFF}>"}] * is_cut
    names = dict.fromkeys(["step", *(name for row in rows for name in row)])
    return {name: [row.get(name) for row in rows] for name in names}


def _name(tag: str) -> str:
    return f"_{tag}" if tag.lstrip("_") == "step" else tag


def _events(file: Path) -> Iterator[Any]:
    """Give each event, and then None if the file ends in a part of one."""
    try:
        from tensorboard.backend.event_processing.event_file_loader import RawEventFileLoader
        from tensorboard.compat.proto.event_pb2 import Event
    except ImportError as error:
        raise ValueError("reading it needs tensorboard, which is not installed") from error
    size, done = file.stat().st_size, 0
    # The reader stops without a word at a record that is cut off, or whose checksum is wrong.
    for record in RawEventFileLoader(str(file.absolute())).Load():
        done += _FRAME + len(record)
        yield Event.FromString(record)
    if done < size:
        with file.open("rb") as stream:
            stream.seek(done)
            length = int.from_bytes(stream.read(8), "little")
        if done + _FRAME + length <= size or length >= 1 << 31:
            raise ValueError(f"the record at byte {done:,} of {file.name} is damaged")
        yield None


def _scalar(value: Any, plugins: dict[str, str]) -> object:
    """Read a scalar as torch writes it, or as TensorFlow 2 does, which types a tag only once."""
    from tensorboard.util.tensor_util import make_ndarray

    if value.HasField("simple_value"):
        return value.simple_value
    plugin = plugins.setdefault(value.tag, value.metadata.plugin_data.plugin_name)
    return make_ndarray(value.tensor).item() if plugin == "scalars" else None
