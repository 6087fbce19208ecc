"""What the core registers."""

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

from eqreg._comparators import containers, objects, records, scalars
from eqreg._comparators.arrays import NumericArrays, NumericScalars, has_array_namespace
from eqreg._comparators.numbers import NUMBERS
from eqreg._comparators.outlines import Shell, Shells
from eqreg._comparators.refusal import Refusal, needs_plugin
from eqreg._comparators.saved import Unsaved, refuse_unsaved
from eqreg._model.comparator import Comparator, compare_as
from eqreg._model.lazy import LazyDict, LazyList
from eqreg._registry.official import OFFICIAL_PLUGINS
from eqreg._registry.registration import Rank, Registration, Target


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
    *_each(scalars.TEXT, str),
    *_each(scalars.BYTES, bytes, bytearray),
    *_each(scalars.SINGLETONS, types.NoneType, types.EllipsisType),
    *_each(scalars.TIMES, date, datetime, time, timedelta),
    *_each(scalars.PATHS, PurePath),
    *_each(scalars.UUIDS, "uuid.UUID"),
    *_each(scalars.ENUMS, _is_enum),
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
    *_each(compare_as(objects.unpack_partial), functools.partial),
    *_each(compare_as(objects.unpack_method), types.MethodType),
    *_each(compare_as(weakref.ref.__call__), weakref.ref),
    *_each(compare_as(objects.unpack_exception), BaseException),
    *_each(Shells(), Shell),
    *_each(compare_as(refuse_unsaved), Unsaved),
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
