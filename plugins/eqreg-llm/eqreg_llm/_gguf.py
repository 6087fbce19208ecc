"""GGUF files: their tensors by name, plain or quantized, and their metadata."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike, NDArray

from eqreg import Comparator, ComparisonError, Node, Options

_METADATA = "__metadata__"
_HEADER = "GGUF."  # The reader lists the version and two counts among the metadata.


class Metadata(dict[str, object]):
    """The keys and values of a file. Numbers are NumPy's, since a reader insists on their types."""

    __eqreg_name__ = "gguf.Metadata"


@dataclass(frozen=True, eq=False)
class Quantized:
    """A tensor in one of GGUF's block formats.

    Attributes:
        codes: The bytes of each row's blocks, with their scales.
        dtype: The name of the format, such as ``Q4_K``.
        shape: That of the values.
    """

    __eqreg_name__ = "gguf.Quantized"

    codes: NDArray[np.uint8]
    dtype: str
    shape: tuple[int, ...]

    def dequantize(self) -> NDArray[np.float32]:
        """Give the values that the codes stand for."""
        try:
            return gguf.dequantize(self.codes, gguf.GGMLQuantizationType[self.dtype])
        except NotImplementedError:
            raise ComparisonError(f"the gguf package cannot dequantize {self.dtype}") from None

    def __repr__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"


class Settings(Comparator):
    """No tolerance that is meant for weights reaches the metadata."""

    def unpack(self, metadata: Metadata, options: Options, /) -> Node:
        return Node(metadata, attrs=True, exact=list(metadata))


class Codes(Comparator):
    """Codes are exact, since a gap of one between them can stand for any gap between values."""

    def unpack(self, tensor: Quantized, options: Options, /) -> Node:
        meta = {"shape": tensor.shape, "dtype": tensor.dtype, "codes": tensor.codes}
        return Node(
            {"is_coded": True}, meta=meta, attrs=True, meets_arrays=True, decoded=tensor.dequantize
        )

    def reads(self, registered: type, /) -> Collection[str]:
        return ("codes", "dtype", "shape")


class _Reader(gguf.GGUFReader):
    """The library's reader, with the one method replaced through which it reads all bytes.

    Its own gives nothing past the end of the file, so that a damaged length makes it loop until
    memory runs out. It also spends seconds on a vocabulary, in making a `memmap` for each word.
    """

    def _get(
        self, offset: int, dtype: DTypeLike, count: int = 1, override_order: Any = None
    ) -> NDArray[Any]:
        ordered = np.dtype(dtype).newbyteorder(override_order or self.byte_order)
        if int(offset) + int(count) * ordered.itemsize > self.data.size:
            raise ValueError("it ends before all that its header lists")
        return np.frombuffer(self.data, ordered, int(count), int(offset))


def load_gguf(path: Path, *, mmap: bool = False) -> dict[str, object]:
    """Give the tensors in NumPy's order of axes, and the metadata under ``__metadata__``."""
    reader = _Reader(path)
    tensors = {each.name: _tensor(each, reader.byte_order == "S", mmap) for each in reader.tensors}
    if _METADATA in tensors:
        raise ValueError(f"a tensor is named {_METADATA}, which would hide the metadata")
    fields = (field for name, field in reader.fields.items() if not name.startswith(_HEADER))
    return {_METADATA: Metadata({field.name: _value(field) for field in fields}), **tensors}


def _tensor(tensor: gguf.ReaderTensor, is_swapped: bool, mmap: bool) -> object:
    data, kind = tensor.data if mmap else tensor.data.copy(), tensor.tensor_type
    if data.dtype != np.uint8:
        return data.astype(data.dtype.newbyteorder("="), copy=False)
    if is_swapped:
        raise ValueError(f"{tensor.name} is {kind.name}, which is read only in native byte order")
    if kind is gguf.GGMLQuantizationType.BF16:
        return data.view(ml_dtypes.bfloat16)
    return Quantized(data, kind.name, tuple(tensor.shape.tolist()[::-1]))


def _value(field: gguf.ReaderField) -> object:
    outer, *inner = field.types
    parts = [field.parts[index] for index in field.data]
    if gguf.GGUFValueType.ARRAY in inner:
        raise ValueError(f"{field.name} has arrays within arrays, which the gguf package flattens")
    if field.types[-1] is gguf.GGUFValueType.STRING:
        # A token may be a part of a character, which is no valid UTF-8.
        items: Any = [part.tobytes().decode(errors="surrogateescape") for part in parts]
    else:
        items = np.concatenate(parts) if parts else []
    return items if outer is gguf.GGUFValueType.ARRAY else items[0]
