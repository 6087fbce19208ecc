"""What the core registers, and what it leaves to eqreg's own plugins.

The general rules would misread those plugins' classes, so without the plugin they are refused.
"""

from __future__ import annotations

import enum
import functools
import types
import weakref
from collections import OrderedDict, UserString, defaultdict, deque
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from operator import attrgetter
from pathlib import PurePath
from typing import NamedTuple

from eqreg._comparators import containers, functions, objects, records, scalars
from eqreg._comparators.arrays import NumericArrays, NumericScalars, has_array_namespace
from eqreg._comparators.objects import Refusal, needs_plugin
from eqreg._comparators.scalars import NUMBERS
from eqreg._model.comparator import Comparator, LazyDict, LazyList, compare_as
from eqreg._model.secrets import Secret, SecretBytes
from eqreg._registry.registration import Rank, Registration, Target


class Provides(NamedTuple):
    """The classes and the file formats that need one plugin."""

    targets: Sequence[Target] = ()
    formats: Sequence[str] = ()


def _is_tensorclass(cls: type) -> bool:
    return getattr(cls, "_is_tensorclass", False) is True


def _is_typed_key(cls: type) -> bool:
    return cls.__name__ == "PRNGKeyArray" and cls.__module__.startswith("jax.")


OFFICIAL_PLUGINS = {
    "numpy": Provides(
        [
            "numpy.ma.MaskedArray",
            "numpy.dtype",
            "numpy.random.Generator",
            "numpy.random.RandomState",
            "numpy.random.BitGenerator",
            "numpy.random.SeedSequence",
        ],
        [".npy", ".npz"],
    ),
    "torch": Provides(
        ["torch.Tensor", "torch.nn.Module", "torch.optim.Optimizer", "torch.Generator"],
        [
            ".pt",
            ".pth",
            ".bin",
            ".ckpt",
            ".pt.tar",
            ".pth.tar",
            ".safetensors",
            ".safetensors.index.json",
            ".safetensors.index.*.json",
            ".bin.index.json",
            "/model.safetensors",
            "/model.safetensors.index.json",
            "/.metadata",
            "/__0.metadata",
        ],
    ),
    "tensordict": Provides(["tensordict.TensorDictBase", _is_tensorclass], ["/meta.json"]),
    "gymnasium": Provides(["gymnasium.spaces.Space"]),
    "tables": Provides(
        [
            "pandas.DataFrame",
            "pandas.Series",
            "pandas.Index",
            "pandas.api.extensions.ExtensionArray",
            "polars.DataFrame",
            "polars.Series",
            "datasets.Dataset",
        ],
        [
            ".parquet",
            ".pq",
            ".arrow",
            ".arrows",
            ".feather",
            ".ipc",
            ".tfevents.*",
            "/*.tfevents.*",
        ],
    ),
    "science": Provides(
        [
            *(
                f"scipy.sparse.{name}"
                for name in ("sparray", "spmatrix", "dok_array", "dok_matrix")
            ),
            *(
                f"xarray.{name}"
                for name in ("DataArray", "Dataset", "Variable", "DataTree", "Coordinates")
            ),
            "h5py.Group",
            "h5py.Dataset",
        ],
        [".h5", ".hdf5"],
    ),
    "jax": Provides(
        [_is_typed_key, "jax.experimental.sparse.JAXSparse", "flax.nnx.Variable"],
        ["/_checkpoint_metadata"],
    ),
    "llm": Provides([], [".gguf"]),
    "ray": Provides(
        [
            "ray.ObjectRef",
            "ray.rllib.env.single_agent_episode.SingleAgentEpisode",
            "ray.rllib.env.multi_agent_episode.MultiAgentEpisode",
        ]
    ),
}

PLUGIN_OF_FORMAT = {key: name for name, each in OFFICIAL_PLUGINS.items() for key in each.formats}


def _is_enum(cls: type) -> bool:
    return issubclass(cls, enum.Enum)  # As a predicate, it beats the int or str in an IntEnum.


def _together(comparator: Comparator, *targets: Target) -> list[Registration]:
    return [Registration(targets, comparator, Rank.CORE)]


def _each(comparator: Comparator, *targets: Target) -> list[Registration]:
    return [Registration((target,), comparator, Rank.CORE) for target in targets]


_ARRAYS = NumericArrays()
_SCALARS = NumericScalars()
_DICTS: Sequence[dict[object, object]] = ({}, OrderedDict())

CORE_REGISTRATIONS = (
    *_each(NUMBERS, bool, int, float, complex, Decimal, Fraction),
    *_together(scalars.TEXT, str, Secret),
    *_together(scalars.BYTES, bytes, SecretBytes),
    *_each(scalars.BYTES, bytearray),
    *_each(scalars.SINGLETONS, types.NoneType, types.EllipsisType),
    *_each(scalars.TIMES, date, datetime, time, timedelta, scalars.SpelledTime),
    *_each(scalars.PATHS, PurePath),
    *_each(scalars.UUIDS, "uuid.UUID"),
    *_each(scalars.ENUMS, _is_enum, scalars.Member),
    *_together(containers.MAPPINGS, dict, OrderedDict, defaultdict, LazyDict),
    *_together(containers.SEQUENCES, list, LazyList),
    *_each(containers.SEQUENCES, tuple, deque),
    *_each(containers.SETS, set, frozenset),
    *_each(containers.Ranges(), range),
    *_together(containers.Views(), *(type(each.keys()) for each in _DICTS)),
    *_together(containers.Views(), *(type(each.items()) for each in _DICTS)),
    *_together(containers.Views(), *(type(each.values()) for each in _DICTS)),
    *_each(compare_as(containers.unpack_memoryview), memoryview),
    *_each(compare_as(containers.unpack_array), "array.array"),
    *_each(compare_as(attrgetter("data"), reads=["data"]), UserString),
    *_each(records.NAMEDTUPLES, records.is_namedtuple),
    *_each(records.MODELS, records.is_pydantic_model),
    *_each(objects.Namespaces(), types.SimpleNamespace, "argparse.Namespace"),
    *_each(compare_as(objects.unpack_random, reads=["gauss_next"]), "random.Random"),
    *_each(objects.IDENTITY, "random.SystemRandom"),
    *_each(compare_as(functions.unpack_partial), functools.partial),
    *_each(compare_as(functions.unpack_method), types.MethodType),
    *_each(compare_as(functions.unpack_function), types.FunctionType),
    *_each(objects.Identity(functions.unpack_builtin), types.BuiltinFunctionType),
    *_each(objects.Identity(functions.by_name), type),
    *_each(objects.Identity(functions.unpack_module), types.ModuleType),
    *_each(compare_as(repr), "msgspec.UnsetType"),
    *_each(objects.WeakReferences(), weakref.ref),
    *_each(compare_as(objects.unpack_exception), BaseException),
    *_together(_ARRAYS, "numpy.ndarray", "numpy.memmap"),
    *_each(_ARRAYS, has_array_namespace),
    *_each(_SCALARS, "numpy.generic"),
    *_together(_SCALARS, "numpy.int64", "numpy.longlong"),
    *_together(_SCALARS, "numpy.uint64", "numpy.ulonglong"),
    *(
        Registration((target,), Refusal(needs_plugin(name)), Rank.CORE)
        for name, provides in OFFICIAL_PLUGINS.items()
        for target in provides.targets
    ),
)
