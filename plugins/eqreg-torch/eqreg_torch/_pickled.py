"""Reads what ``torch.save`` wrote, without running code from the file."""

from __future__ import annotations

import argparse
import importlib.util
import pathlib
import pickle
import re
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import serialization
from torch.torch_version import TorchVersion

from eqreg_torch._identical import is_dense

_MAX_BROADCAST_BYTES = 1 << 30
# torch allows these packages' classes once they are imported.
_IMPORT_FIRST = {
    "torch.nested": "torch._dynamo",
    "torch._dynamo": "torch._dynamo",
    "tensordict": "tensordict",
}


def load_pickled(path: pathlib.Path, *, allow_pickle: bool = False) -> object:
    """Read a checkpoint onto the CPU, mapping its tensors if its format allows."""
    mappable = zipfile.is_zipfile(path) and _is_uncompressed(path)
    if mappable and not allow_pickle:
        _import_what_it_names(path)
    # Leaving the context would also take away what the caller has allowed.
    allowed = [each for each in _harmless_globals() if each not in serialization.get_safe_globals()]
    try:
        with serialization.safe_globals(allowed):
            value = torch.load(path, "cpu", mmap=mappable, weights_only=not allow_pickle)
    except pickle.UnpicklingError as error:
        raise pickle.UnpicklingError(_why_refused(str(error))) from error
    parts = list(_parts(value))
    _refuse_enormous(parts)
    _unify_tied(parts)
    return value


def _why_refused(message: str) -> str:
    """Find the cause in torch's several paragraphs of advice."""
    if name := re.search(r"GLOBAL (\S+)", message):
        return f"it names {name[1]}"
    cause = message.rpartition("WeightsUnpickler error:")[2].strip().partition("\n")[0]
    return f"it is damaged, or no plain checkpoint ({cause})"


def _is_uncompressed(path: pathlib.Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        return all(member.compress_type == zipfile.ZIP_STORED for member in archive.infolist())


def _import_what_it_names(path: pathlib.Path) -> None:
    with zipfile.ZipFile(path) as archive:
        program = b"".join(
            archive.read(name) for name in archive.namelist() if name.endswith("/data.pkl")
        )
    for package, module in _IMPORT_FIRST.items():
        if f"c{package}".encode() in program and importlib.util.find_spec(module):
            importlib.import_module(module)


def _harmless_globals() -> list[Any]:
    """List what ordinary training checkpoints hold besides tensors: RNG states and settings."""
    dtypes = {type(np.dtype(code)) for code in np.typecodes["All"] if code not in "OV"}
    scalar = np.float64(0).__reduce__()[0]
    return [
        *((_blank_array, f"numpy.{core}.multiarray._reconstruct") for core in ("core", "_core")),
        *((scalar, f"numpy.{core}.multiarray.scalar") for core in ("core", "_core")),
        # A file may fill in an array, but not call ndarray: that would turn bytes into pointers.
        (_blank_array, "numpy.ndarray"),
        (np.ndarray, "a name\nthat no file can spell"),
        (_no_bytes, "builtins.bytes"),
        *dtypes,
        *(np.dtype, argparse.Namespace, frozenset, pathlib.PosixPath, TorchVersion),
    ]


def _blank_array(*_: object) -> object:
    return np.empty(0)


def _no_bytes() -> bytes:
    return b""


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
