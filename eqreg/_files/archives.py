"""Unpacks a zip, which is then read as the folder that it holds."""

from __future__ import annotations

from pathlib import Path

MAX_UNPACKED_MIB = 256
MAX_RATIO = 100
TOO_ENORMOUS = (
    f"it unpacks to over {MAX_UNPACKED_MIB} MiB at over {MAX_RATIO} to 1, which is the limit. "
    "If that is meant, unpack it first"
)
_BLOCK_ON_DISK = 1 << 12


def unpack(archive: Path, scratch: Path) -> Path:
    """Unpack into an empty folder, and give the folder that stands for the archive."""
    import zipfile

    top = scratch / archive.name  # Messages then name the archive.
    top.mkdir()
    with zipfile.ZipFile(archive) as opened:
        members = [each for each in opened.infolist() if not each.is_dir()]
        if any(each.flag_bits & 1 for each in members):
            raise ValueError("it is encrypted; unpack it first")
        size = sum(max(each.file_size, _BLOCK_ON_DISK) for each in members)
        if size > max(MAX_UNPACKED_MIB << 20, MAX_RATIO * archive.stat().st_size):
            raise ValueError(TOO_ENORMOUS)
        for member in members:
            opened.extract(member, top)  # It keeps every name inside, and makes no links.
    if sum(each.is_file() for each in top.rglob("*")) < len(members):
        raise ValueError("two of its files have one name, so one would go uncompared")
    own = top / archive.stem  # As `zip -r run.zip run` makes it.
    return own if own.is_dir() and [*top.iterdir()] == [own] else top
