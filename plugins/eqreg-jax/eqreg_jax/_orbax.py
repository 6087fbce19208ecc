"""Reads Orbax checkpoints an array at a time, onto the host, whatever devices saved them.

Orbax itself restores a whole tree at once, so this goes to TensorStore, which holds its arrays.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

_TREE = "_METADATA"
_STEP = "_CHECKPOINT_METADATA"
_NOTES = "__metadata__"
_STRINGS = "_strings.json"
_STORAGE = (
    _TREE, _STEP, _STRINGS, "_sharding", "commit_success.txt", "array_metadatas/*",
    "manifest.ocdbt", "d/*", "ocdbt.process_*/**/*",
)  # fmt: skip
_EMPTY: dict[str, Callable[[], object]] = {
    "None": type(None),
    "Dict": dict,
    "List": list,
    "Tuple": tuple,
    "NamedTuple": tuple,
}
_STORED = ("jax.Array", "np.ndarray", "scalar", "string")
_INDEX = 1
"""The ``key_type`` of a position in a list or a tuple."""


def list_storage(marker: Path) -> list[Path] | None:
    """List the files that hold the trees, if `marker` is the file that stands for them."""
    folder = marker.parent
    if marker.name != (_TREE if _is_tree(folder) else _STEP):  # Parquet has a _metadata too.
        return None
    files = [*folder.glob("commit_success.txt"), *folder.glob("*/commit_success.txt")]
    for tree in map(_Tree, _trees(folder)):
        files += tree.files()
    return sorted({file for file in files if file.is_file()} - {marker})


def load_orbax(marker: Path, *, check_device: bool) -> object:
    """Give the tree, or those of a manager's step by item, with a function for each leaf."""
    if check_device:
        raise ValueError("devices cannot be checked, since its arrays are read onto the host")
    trees = {folder.name: _Tree(folder).nest() for folder in _trees(marker.parent)}
    is_alone = marker.name == _TREE or list(trees) == ["default"]  # An item that has no name.
    nest: Any = trees.popitem()[1] if is_alone else trees
    if not (notes := _notes(marker.parent)):
        return nest
    keyed = nest if isinstance(nest, dict) else dict(enumerate(nest))
    if _NOTES in keyed:
        raise ValueError(f"its tree has the key {_NOTES}, which would hide its custom metadata")
    return keyed | {_NOTES: notes}


def _notes(folder: Path) -> dict[str, object]:
    """Give what the user saved beside the trees. The times of saving are not among that."""
    files = [folder / _STEP, *(tree / _TREE for tree in _trees(folder))]
    notes = {}
    for file in filter(Path.is_file, files):
        record = json.loads(file.read_bytes())
        prefix = "" if file.parent == folder else f"{file.parent.name}/"
        for key in filter(record.get, ("custom_metadata", "metrics")):
            notes[prefix + key] = record[key]
    return notes


def _is_tree(folder: Path) -> bool:
    return (folder / _TREE).is_file() and b'"tree_metadata"' in (folder / _TREE).read_bytes()


def _trees(folder: Path) -> list[Path]:
    return [folder] if _is_tree(folder) else sorted(filter(_is_tree, folder.iterdir()))


class _Tree:
    """One saved pytree. Its arrays are stored under their keys, joined by dots."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._record = json.loads((folder / _TREE).read_bytes())
        self._leaves = list(self._record["tree_metadata"].values())
        self._is_ocdbt = (folder / "manifest.ocdbt").exists()

    def files(self) -> list[Path]:
        found = [file for pattern in _STORAGE for file in self._folder.glob(pattern)]
        names = () if self._is_ocdbt else set(map(_name, self._leaves))
        arrays = (each for each in self._folder.iterdir() if each.name in names)
        return found + [file for array in arrays for file in array.rglob("*")]

    def nest(self) -> object:
        key_kinds = self._kinds_of_random_keys()
        root: dict[object, Any] = {}
        for leaf in self._leaves:
            level, last = root, None
            for step in leaf["key_metadata"]:
                level = level.setdefault(last, {})
                last = int(step["key"]) if step["key_type"] == _INDEX else step["key"]
            level[last] = partial(self._read, leaf, key_kinds.get(_name(leaf)))
        return _with_lists(root.get(None, {}))

    def _kinds_of_random_keys(self) -> dict[str, str | None]:
        arrays = (
            each["array_metadata"]
            for file in self._folder.glob("array_metadatas/*")
            for each in json.loads(file.read_bytes())["array_metadatas"]
        )
        return {
            each["param_name"]: (each.get("ext_metadata") or {}).get("random_key_impl")
            for each in arrays
        }

    def _read(self, leaf: dict[str, Any], key_kind: str | None) -> object:
        name, kind = _name(leaf), leaf["value_metadata"]["value_type"]
        if kind in _EMPTY:
            return _EMPTY[kind]()
        if leaf["value_metadata"]["skip_deserialize"] or kind not in _STORED:
            raise ValueError(f"{name} was saved as {kind} in a way that eqreg cannot read")
        if kind == "string":
            return json.loads((self._folder / _STRINGS).read_bytes())[name]
        array = self._read_array(name)
        if key_kind:
            import jax

            return jax.random.wrap_key_data(array, impl=key_kind)
        return array.item() if kind == "scalar" else array

    def _read_array(self, name: str) -> Any:
        import tensorstore

        files = {"driver": "file", "path": f"{self._folder.resolve()}/"}
        store = {"driver": "ocdbt", "base": files} if self._is_ocdbt else files
        spec = {
            "driver": "zarr3" if self._record.get("use_zarr3") else "zarr",
            "kvstore": store,
            "path": name,
            # If every chunk was written, then one that is missing was lost, and is not zeros.
            "fill_missing_data_reads": not self._record.get("store_array_data_equal_to_fill_value"),
        }
        return tensorstore.open(spec, open=True, read=True).result().read().result()


def _name(leaf: dict[str, Any]) -> str:
    return ".".join(step["key"] for step in leaf["key_metadata"])


def _with_lists(level: object) -> object:
    if not isinstance(level, dict):
        return level
    if level and all(type(key) is int for key in level):
        return [_with_lists(level[index]) for index in range(len(level))]
    return {key: _with_lists(item) for key, item in level.items()}
