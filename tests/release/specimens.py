"""One value for each kind that a fingerprint labels, by the library that it needs.

A fingerprint names a value's class, so the classes here must keep their names and their module.
"""

import argparse
import array
import collections
import collections.abc
import dataclasses
import datetime as dt
import enum
import functools
import pathlib
import random
import types
import uuid
import weakref
from decimal import Decimal
from fractions import Fraction

import attrs
import numpy as np
import pydantic

import eqreg

Point = collections.namedtuple("Point", "x y")
Colour = enum.Enum("Colour", "RED GREEN")
Level = enum.IntEnum("Level", "LOW HIGH")
Access = enum.Flag("Access", "READ WRITE")


@dataclasses.dataclass
class Record:
    size: int
    note: str = dataclasses.field(default="", compare=False)


@dataclasses.dataclass
class Output(dict):
    loss: float


@attrs.define
class Job:
    name: str


class Model(pydantic.BaseModel, extra="allow"):
    size: int
    _cache: int = 3


class Plain:
    def __init__(self, size):
        self.size = size

    def __call__(self):
        return self.size


class Slotted:
    __slots__ = ("size",)

    def __init__(self, size):
        self.size = size


class Tagged(list):
    pass


class Metres(np.ndarray):
    pass


class Dice(random.Random):
    pass


class Steps(collections.abc.Sequence):
    def __init__(self, steps):
        self.steps = steps

    def __getitem__(self, index):
        return self.steps[index]

    def __len__(self):
        return len(self.steps)


class Table(collections.abc.Mapping):
    def __init__(self, **columns):
        self.columns, self.title = columns, "scores"

    def __getitem__(self, key):
        return self.columns[key]

    def __iter__(self):
        return iter(self.columns)

    def __len__(self):
        return len(self.columns)


def having(value, **attributes):
    vars(value).update(attributes)
    return value


REFERENT = Plain(1)


def standard():
    return {
        "singletons": [None, ...],
        "numbers": [True, 2**70, -0.5, float("nan"), 1j, Decimal("1.50"), Fraction(1, 3)],
        "text": ["é", b"b", bytearray(b"a"), collections.UserString("u")],
        "times": [dt.date(2020, 1, 2), dt.time(3), dt.timedelta(1), dt.datetime(2020, 1, 2, 3)],
        "aware time": dt.datetime(2020, 1, 2, tzinfo=dt.timezone(dt.timedelta(hours=2))),
        "paths": [pathlib.PurePosixPath("a/b"), pathlib.PureWindowsPath("c:/a")],
        "uuid": uuid.UUID(int=5),
        "enums": [Colour.RED, Level.HIGH, Access.READ | Access.WRITE],
        "dicts": [{1: 2}, collections.OrderedDict(a=1), collections.defaultdict(list, a=1)],
        "counter": collections.Counter("aab"),
        "sequences": [[], (1,), collections.deque([1]), range(1, 9, 2)],
        "sets": [{1, "a"}, frozenset({(1, 2)})],
        "views": [{"a": 1}.keys(), {"a": 1}.values(), {"a": 1}.items()],
        "buffers": [memoryview(b"ab"), array.array("i", [1])],
        "mapping proxy": types.MappingProxyType({"a": 1}),
        "user dict": having(collections.UserDict(a=1), unit="m"),
        "user list": having(collections.UserList([1]), unit="m"),
        "chain map": collections.ChainMap({"a": 1}, {"a": 2, "b": 3}),
        "own mapping": Table(a=1),
        "own sequence": Steps([1, 2]),
        "namedtuple": Point(1, 2),
        "dataclass": having(Record(1, "skipped"), window=2, _memo=3),
        "dataclass and dict": Output(0.5),
        "attrs": Job("a"),
        "pydantic": Model(size=1, more=2),
        "namespaces": [types.SimpleNamespace(a=1), argparse.Namespace(a=1)],
        "plain objects": [Plain(1), Slotted(1)],
        "subclass": having(Tagged([1]), tag="m"),
        "random": [random.Random(1), having(Dice(1), sides=6)],
        "partial": functools.partial(Plain(1), 2, k=3),
        "method": types.MethodType(Plain(1), 2),
        "weak reference": weakref.ref(REFERENT),
        "exceptions": [ValueError("a"), OSError(2, "gone", "a")],
        "object keys": {Plain(1): 1, (1, "a"): 2},
    }


def numpy():
    import ml_dtypes

    return {
        "numbers": [
            np.arange(3).astype(code)
            for code in ["?", "i1", "u2", "i8", "u8", "f2", "f4", "f8", "c8"]
        ],
        "scalars": [np.float32(1), np.int64(1), np.uint64(1), np.bool_(True), np.str_("a")],
        "narrow floats": np.ones(2, ml_dtypes.bfloat16),
        "text": [np.array(["ab", ""]), np.array([b"a"]), np.array(["a"], "T")],
        "times": [np.array([1], "M8[s]"), np.timedelta64(1, "D")],
        "objects": [np.array([1, "a"], object), np.array(None)],
        "records": [np.ones(2, "i4,f8"), np.ones(2, "i4,f8")[0]],
        "masked": [np.ma.array([1, 2], mask=[0, 1]), np.ma.masked],
        "masked objects": np.ma.array([1, "a"], object, mask=[0, 1]),
        "subclass": having(np.ones(2).view(Metres), unit="m"),
        "matrix": np.ones((1, 2)).view(np.matrix),
        "dtypes": [np.dtype(">f4"), np.dtype("i8")],
        "generators": [np.random.default_rng(1), np.random.RandomState(1), np.random.PCG64(1)],
        "seed sequence": np.random.SeedSequence(1),
    }


def torch():
    import torch

    def filled(module):
        for parameter in module.parameters():
            torch.nn.init.constant_(parameter, 0.5)
        return module

    rows = [torch.ones(1), torch.ones(2)]
    hooked = torch.nn.Identity()
    hooked.register_forward_hook(print)
    return {
        "dense": [torch.ones(2), torch.nn.Parameter(torch.ones(1)), torch.ones(1).bfloat16()],
        "jagged": torch.nested.nested_tensor(rows, layout=torch.jagged),
        "strided nested": torch.nested.nested_tensor(rows),
        "sparse": [torch.eye(2).to_sparse(), torch.eye(2).to_sparse_csr()],
        "quantized": torch.quantize_per_tensor(torch.ones(2), 0.5, 0, torch.qint8),
        "meta": torch.ones(2, device="meta"),
        "masked": torch.masked.masked_tensor(torch.ones(2), torch.tensor([True, False])),
        "constants": [torch.float32, torch.device("cpu"), torch.strided, torch.Size([1])],
        "generator": torch.Generator().manual_seed(1),
        "module": filled(torch.nn.Sequential(torch.nn.Linear(1, 2), torch.nn.BatchNorm1d(2))),
        "function among settings": filled(torch.nn.TransformerEncoderLayer(2, 1, 2)),
        "hook": hooked,
        "lazy module": torch.nn.LazyLinear(2).weight,
        "wrapper": torch.nn.DataParallel(filled(torch.nn.Linear(1, 1))),
        "optimizer": torch.optim.SGD(filled(torch.nn.Linear(1, 1)).parameters(), lr=0.1),
    }


def tensordict():
    import torch
    from tensordict import NonTensorData, NonTensorStack, TensorDict, lazy_stack, tensorclass

    @tensorclass
    class Batch:
        x: torch.Tensor
        absent: object = None

    unlike = [TensorDict(x=torch.ones(1)), TensorDict(x=torch.ones(2), y=torch.ones(1))]
    return {
        "dense": TensorDict({"x": torch.ones(2), "in": {"y": torch.ones(2, 1)}}, [2]),
        "one payload": TensorDict({"uid": NonTensorData("a", batch_size=[2])}, [2]),
        "payload for each row": TensorDict({"uid": NonTensorStack("a", "b")}, [2]),
        "unlike lazy members": lazy_stack(unlike),
        "tensorclass": Batch(x=torch.ones(2), batch_size=[2]),
    }


def gymnasium():
    from gymnasium import spaces

    from eqreg_gymnasium import Reset, Rollout, Step

    class Scaled(spaces.Box):
        pass

    box, two = spaces.Box(0, 1, (2,), seed=1), spaces.Discrete(2)
    step = Step(np.ones(2), 1.0, True, False, {"t": 1}, 0, Reset(np.zeros(2), {}))
    return {
        "array spaces": [box, two, spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(2)],
        "text": spaces.Text(3),
        "composite": [spaces.Tuple([two]), spaces.Dict(a=two), spaces.OneOf([two, box])],
        "unbounded": [spaces.Sequence(two), spaces.Graph(box, None)],
        "subclass": having(Scaled(0, 1, (2,), seed=1), unit="m"),
        "rollout": Rollout(np.zeros(2), [step], info={"seeded": True}),
    }


def rllib():
    from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
    from ray.rllib.env.single_agent_episode import SingleAgentEpisode

    single, multi = SingleAgentEpisode(), MultiAgentEpisode()
    single.add_env_reset(np.zeros(2))
    single.add_env_step(np.ones(2), action=0, reward=1.0)
    multi.add_env_reset(observations={"red": 0})
    multi.add_env_step({"red": 1}, {"red": 0}, {"red": 1.0})
    return {"single agent": [single, single.cut(len_lookback_buffer=1)], "multi agent": multi}


BY_LIBRARY = {
    "builtins": standard,
    "numpy": numpy,
    "torch": torch,
    "tensordict": tensordict,
    "gymnasium": gymnasium,
    "ray.rllib": rllib,
}


def a_diff():
    """Compare two values that differ in every kind."""
    a = {
        "type": 1,
        "number": 1.0,
        "text": "a" * 50 + "b",
        "array": np.zeros((2, 3)),
        "identity": len,
        "length": [1],
        "members": {1},
        "shape": np.ones(1),
        "dtype": np.ones(1),
        "order": {1: 1, 2: 2},
        "meta": np.dtype("f4").newbyteorder(),
        ("left", 0): 0,
    }
    b = {
        "type": "",
        "number": 2.0,
        "text": "a" * 50 + "c",
        "array": np.array([[0, 1, 0], [0, 5, np.nan]]),
        "identity": abs,
        "length": [],
        "members": {2},
        "shape": np.ones(2),
        "dtype": np.ones(1, "f4"),
        "order": {2: 2, 1: 1},
        "meta": np.dtype("f4"),
        "right": 0,
    }
    return eqreg.diff(a, b, check_key_order=True, atol=0.5, ignore="typo")
