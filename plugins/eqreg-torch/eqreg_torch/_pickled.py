"""Reads what ``torch.save`` wrote, without running code from the file."""

from __future__ import annotations

import importlib.util
import io
import pickle
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any

import torch

from eqreg_torch._allowlist import PATHS, harmless_globals
from eqreg_torch._identical import is_dense

_MAX_BROADCAST_BYTES = 1 << 30
_ZIP_MAGIC = b"PK\x03\x04"
_SEVERAL_SAVES = "more data follows what torch.save first wrote, and would go uncompared"
_DTENSORS = "torch.distributed.tensor"
# torch allows these packages' classes once they are imported.
_IMPORT_FIRST = {
    "torch.nested": "torch._dynamo",
    "torch._dynamo": "torch._dynamo",
    "torch.distributed": _DTENSORS,
    "tensordict": "tensordict",
}


class _FullUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        """Build a path that any system and any release of Python has pickled."""
        return PATHS.get(f"{module}.{name}") or super().find_class(module, name)


_FULL_PICKLE = SimpleNamespace(__name__="pickle", Unpickler=_FullUnpickler, load=pickle.load)


def load_pickled(
    file: Path | io.BytesIO,
    *,
    allow_pickle: bool = False,
    check_device: bool = False,
    mmap: bool = False,
) -> object:
    """Read a checkpoint onto the CPU, mapping its tensors if asked and its format allows."""
    with file.open("rb") if isinstance(file, Path) else file as stream:
        # Go by the first bytes, as torch does. `is_zipfile` can be misled by a legacy file's data.
        magic = stream.read(len(_ZIP_MAGIC))
        mappable = magic == _ZIP_MAGIC and _prepare_archive(stream) and mmap
        stream.seek(0)
        try:
            with harmless_globals():
                value = torch.load(
                    file if mappable else stream,
                    _stay_on_cpu if check_device else "cpu",
                    _FULL_PICKLE if allow_pickle else None,
                    mmap=mappable,
                    weights_only=not allow_pickle,
                )
        except pickle.UnpicklingError as error:
            raise pickle.UnpicklingError(_why_refused(str(error))) from error
        if magic.startswith(pickle.PROTO) and stream.read(1):  # A legacy file is read in order.
            raise ValueError(_SEVERAL_SAVES)
    parts = list(_parts(value))
    _refuse_enormous(parts)
    _unify_tied(parts)
    if dtensors := [part for part in parts if type(part).__module__.startswith(_DTENSORS)]:
        from eqreg_torch._saved_shards import mark_shards

        mark_shards(dtensors)
    return value


def _prepare_archive(file: IO[bytes]) -> bool:
    """Import the packages that an archive names, and tell whether it can be mapped."""
    with zipfile.ZipFile(file) as archive:
        members = {member.filename.partition("/")[2]: member for member in archive.infolist()}
        if "constants.pkl" in members:
            raise ValueError(
                "it is a TorchScript archive, which is a program and not a checkpoint. "
                "Compare the results of torch.jit.load(path).state_dict() in Python"
            )
        if "data.pkl" not in members:
            raise ValueError("it is a zip archive, but not one that torch.save wrote")
        if min(member.header_offset for member in archive.infolist()):
            raise ValueError(_SEVERAL_SAVES)
        # torch checks no checksums, and after set_crc32_options(False) it writes wrong ones.
        del members["data.pkl"].CRC
        program = archive.read(members["data.pkl"])
    for package, module in _IMPORT_FIRST.items():
        if f"c{package}".encode() in program and importlib.util.find_spec(module):
            importlib.import_module(module)
    return all(member.compress_type == zipfile.ZIP_STORED for member in members.values())


def _stay_on_cpu(storage: Any, device: str) -> Any:
    if device != "cpu":
        raise ValueError(
            f"devices cannot be checked, since its tensors on {device} are read onto the CPU"
        )
    return storage


def _why_refused(message: str) -> str:
    """Find the cause in torch's several paragraphs of advice."""
    if name := re.search(r"GLOBAL (\S+)", message):
        return f"it names {name[1]}"
    cause = message.rpartition("WeightsUnpickler error:")[2].strip().partition("\n")[0]
    if cause == f"Unsupported operand {pickle.FRAME[0]}":
        return "it is in pickle protocol 4 or later, which torch's restricted unpickler lacks"
    return f"torch's restricted unpickler refuses it ({cause})"


def _parts(root: object) -> Iterator[Any]:
    """Visit each object of a checkpoint once."""
    seen, waiting = set(), [root]
    while waiting:
        value = waiting.pop()
        if id(value) not in seen:
            seen.add(id(value))
            yield value
            if isinstance(value, (dict, list, tuple, set, frozenset)):
                waiting += value.values() if isinstance(value, dict) else value
            elif not callable(value) or isinstance(value, torch.nn.Module):
                waiting += getattr(value, "__dict__", {}).values()


def _refuse_enormous(parts: list[Any]) -> None:
    """A few bytes can declare a broadcast tensor that takes hours to read."""
    unbacked = 0
    for value in parts:
        tensor = value._values() if getattr(value, "layout", None) is torch.sparse_coo else value
        if is_dense(tensor):
            unbacked += max(0, tensor.nbytes - tensor.untyped_storage().nbytes())
    if unbacked > _MAX_BROADCAST_BYTES:
        raise ValueError(
            f"its tensors declare {unbacked:,} bytes more than it stores; the limit is 1 GiB"
        )


def _unify_tied(parts: list[Any]) -> None:
    """Make tied weights one object, as they are in a module, so that the tie can be seen."""
    first: dict[object, torch.Tensor] = {}
    for mapping in (part for part in parts if isinstance(part, dict)):
        for key, value in mapping.items():
            if is_dense(value) and value.numel() and not (value.is_quantized or vars(value)):
                view = (
                    value.data_ptr(),
                    value.shape,
                    value.stride(),
                    value.dtype,
                    value.is_conj(),
                    value.is_neg(),
                )
                mapping[key] = first.setdefault(view, value)
