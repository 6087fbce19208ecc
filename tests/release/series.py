"""Values for every kind of entry, key and flag of a snapshot, by the library that they need.

Each function takes a number `n`. The value for 1 was stored, and that for 2 is its near miss. A
snapshot names a value's class, so the classes here must keep their names and their module. None of
the values holds state that changes with the release of its library, such as a Flax layer's fields.
"""

import argparse
import array
import collections
import dataclasses
import datetime as dt
import enum
import functools
import io
import pathlib
import types
import uuid
from decimal import Decimal
from fractions import Fraction
from math import inf, nan

import numpy as np

from tests.release.specimens import (
    Access,
    Colour,
    Job,
    Level,
    Metres,
    Model,
    Output,
    Plain,
    Point,
    Record,
    Slotted,
    Steps,
    Table,
    Tagged,
    having,
)

IGNORED = {
    "ignored key": "time",
    "ignored item": "[1]",
    "ignored field": "x",
    "ignored attribute": "tag",
    "ignored column": "time",
}
"""What these values were saved and hashed without."""

PRIVATE = "private "
"""A value whose name starts so differs from its near miss only under `check_private`."""

Mode = enum.Enum("Mode", {"TRAIN": "train", "EVAL": "eval"}, type=str)
Rate = enum.Enum("Rate", {"SLOW": 0.5, "ENDLESS": inf}, type=float)
Shape = enum.Enum("Shape", {"LINE": (1,), "SQUARE": (1, 1)})
Bits = enum.IntFlag("Bits", "A B C")


class Name(str):
    pass


class Token(str):
    """Is another key than its text."""

    def __hash__(self):
        return 0


class Moment(dt.datetime):
    pass


@dataclasses.dataclass
class Run:
    size: int
    hook: object = dataclasses.field(compare=False)


def standard(n):
    shared = [n]
    return {
        "json": [None, True, n, -0.5, "é\n"],
        "bare number": n,
        "large integers": [2**53 + n, -(16**100)],
        "floats": [nan, inf, -inf, -0.0, 1 + n * 2.0**-52],
        "other numbers": [complex(nan, n), Decimal("1.50"), Fraction(1, 3), ...],
        "text": ["\ud83d\ude00" * n, b"\0\xff", bytearray(b"a"), collections.UserString("u")],
        "times": [dt.date(2020, 1, 2), dt.time(3), dt.timedelta(1, 2, n), dt.datetime(2020, 1, 2)],
        "aware time": dt.datetime(2020, 1, 2, tzinfo=dt.timezone(dt.timedelta(hours=n))),
        "subclass of a time": Moment(2020, 1, 2, microsecond=n),
        "paths": [pathlib.PurePosixPath("a/b"), pathlib.PureWindowsPath(f"c:/{n}")],
        "uuid": uuid.UUID(int=n),
        "range": range(1, 9, n + 1),
        "subclass of a leaf": having(Name("a"), language=n),
        "subclasses as keys": {Name("a"): 0, Token("b"): n, "b": 3},
        "enums": [Colour(n), Level.HIGH, Mode.EVAL, Rate.SLOW, Rate.ENDLESS, Shape.LINE],
        "flags": [Access.READ, Access.READ | Access.WRITE, Access(0), Bits(4 + n)],
        "keys": {1: 0, "1": 0, None: 0, (n, "a"): 0, Colour.RED: 0, b"b": 0, 0.5: 0},
        "dicts": [collections.OrderedDict(a=n), collections.defaultdict(list, a=[1])],
        "counter": collections.Counter("a" * n + "b"),
        "sequences": [(n,), collections.deque([1]), [], (), {}],
        "sets": [{n, "a"}, frozenset({(1, 2)}), set()],
        "views": [{"a": 1}.keys(), {"a": n}.values(), {"a": 1}.items()],
        "buffers": [memoryview(b"ab"), array.array("i", [n])],
        "shared": [shared, shared],
        "mappings": [types.MappingProxyType({"a": 1}), collections.ChainMap({"a": 1}, {"b": n})],
        "user containers": [having(collections.UserDict(a=1), unit=n), collections.UserList([1])],
        "own mapping": Table(a=n),
        "own sequence": Steps([1, n]),
        "subclass of a list": having(Tagged([1]), tag=n),
        "namedtuple": Point(1, n),
        "dataclass": having(Record(1), window=n),
        "dataclass and dict": Output(n / 2),
        "attrs": Job("a" * n),
        "pydantic": Model(size=1, more=n),
        "namespaces": [types.SimpleNamespace(a=1), argparse.Namespace(a=n)],
        "plain objects": [Plain(1), Slotted(n)],
        "partial": functools.partial(Plain(1), 2, k=n),
        "exceptions": [ValueError("a"), OSError(2, "gone", str(n))],
        "ignored key": {"loss": n, "time": object()},
        "ignored item": [n, object(), 3],
        "ignored field": Point(object(), n),
        "ignored attribute": having(Tagged([n]), tag=object()),
        "opaque private state": Run(n, hook=object()),
        "private field": Record(1, note="a" * n),
        "private attribute": having(collections.UserDict(a=1), _rows=[[n]]),
    }


def numpy(n):
    import ml_dtypes

    codes = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", ">f8", "c8", "c16"]
    shared = np.full(2, n / 2)
    return {
        "numbers": {code: np.array([0, 1, n + 1]).astype(code) for code in codes},
        "special floats": np.array([nan, inf, -inf, -0.0, n * 5e-324]),
        "several lines of words": np.arange(600, dtype="i2").reshape(20, 30).T * np.int16(n),
        "no axes": np.array(n, "i8"),
        "no values": np.ones((0, n)),
        "scalars": [np.float32(n), np.float64(1), np.int64(1), np.bool_(True), np.str_("a")],
        "narrow floats": [np.full(2, n, ml_dtypes.bfloat16), np.ones(2, ml_dtypes.float8_e4m3fn)],
        "text": [np.array(["ab", ""]), np.array([b"a"]), np.array(["a" * n], "T")],
        "raw bytes": np.array([bytes([0, n])], "V2"),
        "times": [np.array([n, "NaT"], "M8[s]"), np.array([1], "m8[ns]"), np.timedelta64(1, "D")],
        "objects": [np.array([[1, "a"], [None, n]], object), np.array(None)],
        "records": np.array([(1, (0.5, n))], [("id", "i4"), ("at", "f8", (2,))]),
        "record": np.array([(1, n)], "i4,f8")[0],
        "masked": [np.ma.array([1.0, 2, 3], mask=[0, n == 1, n == 2]), np.ma.masked],
        "masked objects": np.ma.array([n, "a"], object, mask=[0, 1]),
        "masked records": np.ma.array(np.array([(n, 2), (3, 4)], "i4,f8"), mask=[(0, 1), (0, 0)]),
        "subclass": having(np.ones(2).view(Metres), unit=n),
        "matrix": np.full((1, 2), n / 2).view(np.matrix),
        "shared": [shared, shared],
        "dtypes": [np.dtype(">f4"), np.dtype(f"i{4 * n}")],
        "generators": [np.random.default_rng(n), np.random.SeedSequence(1)],
    }


def torch(n):
    import torch
    from torch import distributions, nn

    def filled(module):
        for parameter in module.parameters():
            nn.init.constant_(parameter, 0.5)
            parameter.grad = torch.ones_like(parameter)
        return module

    def stepped(optimizer):
        optimizer.step()
        return optimizer

    values = torch.tensor([[0.0, 1.0], [n, 0.0]])
    rows = [torch.ones(1, 2), values]
    dtypes = [torch.bool, torch.uint8, torch.int64, torch.float16, torch.complex64]
    scales, zeros = torch.tensor([0.5, 0.25]), torch.zeros(2, dtype=torch.int64)
    normal = distributions.Normal(torch.zeros(2), torch.ones(2))
    return {
        "dense": [values, *(values.to(dtype) for dtype in dtypes), torch.tensor(1.0)],
        "parameter": nn.Parameter(values),
        "narrow floats": [values.bfloat16(), values.to(torch.float8_e4m3fn)],
        "sparse": values.to_sparse(),
        "compressed sparse": [values.to_sparse_csr(), values.to_sparse_bsc((1, 1))],
        "jagged": torch.nested.nested_tensor(rows, layout=torch.jagged),
        "jagged lengths": torch.nested.nested_tensor(
            [torch.ones(n), torch.ones(3 - n)], layout=torch.jagged
        ),
        "strided nested": torch.nested.nested_tensor(rows),
        "quantized": torch.quantize_per_tensor(values, 0.5, 0, torch.qint8),
        "quantized by channel": torch.quantize_per_channel(values, scales, zeros, 0, torch.quint8),
        "masked": torch.masked.masked_tensor(values, values > 0),
        "meta": torch.ones(n, device="meta"),
        "constants": [torch.float32, torch.device("cpu"), torch.strided, torch.Size([n])],
        "module": filled(nn.Sequential(nn.Linear(1, 2), nn.BatchNorm1d(2), nn.Dropout(n / 4))),
        "state dict": nn.BatchNorm1d(n).state_dict(),
        "function among settings": filled(
            nn.TransformerEncoderLayer(2, 1, 2, activation=["relu", "gelu"][n - 1])
        ),
        "optimizer": stepped(
            torch.optim.SGD(filled(nn.Linear(1, 1)).parameters(), lr=0.25, momentum=n / 4)
        ),
        "distribution": distributions.Categorical(probs=torch.tensor([n / 4, 1 - n / 4])),
        "transformed distribution": distributions.TransformedDistribution(
            distributions.Independent(normal, 1), [distributions.AffineTransform(0.0, float(n))]
        ),
        "private setting": distributions.Normal(0.0, 1.0, validate_args=n == 1),
    }


def tensordict(n):
    import torch
    from tensordict import NonTensorData, NonTensorStack, TensorDict, lazy_stack, tensorclass

    @tensorclass
    class Batch:
        x: torch.Tensor
        note: str
        absent: object = None

    x = torch.tensor([0.0, n])
    jagged = torch.nested.nested_tensor([torch.ones(1), x], layout=torch.jagged)
    return {
        "dense": TensorDict({"x": torch.ones(2), "in": {"y": x[:, None]}}, [2]),
        "batch size": TensorDict({"x": torch.ones(2, 2)}, [2] * n),
        "names": TensorDict({"x": torch.ones(2)}, [2], names=["t" * n]),
        "jagged": TensorDict({"ids": jagged}, [2]),
        "one payload": TensorDict({"uid": NonTensorData("a" * n, batch_size=[2])}, [2]),
        "payload for each row": TensorDict({"uid": NonTensorStack("a", "b" * n)}, [2]),
        "lazy stack": lazy_stack([TensorDict(x=torch.ones(2)), TensorDict(x=x)]),
        "unlike lazy members": lazy_stack([TensorDict(x=torch.ones(1)), TensorDict(x=x, y=x)]),
        "tensorclass": Batch(x=x, note="a", batch_size=[2]),
    }


def pandas(n):
    import pandas as pd

    levels = pd.MultiIndex.from_arrays([[1, 1], [0.5, n]], names=["run", "rate"])
    times = pd.DatetimeIndex(np.array([0, n], "M8[ns]"), name="at").tz_localize("UTC")
    noted = pd.DataFrame({"x": [1.0]})
    noted.attrs["seed"] = n
    return {
        "frame": pd.DataFrame({"x": [0.5, nan], "k": [1, n], "ok": [True, False]}),
        "nulls": pd.DataFrame({"x": pd.array([None, 0] if n == 1 else [0, None], "Int64")}),
        "values beside nulls": pd.DataFrame({"x": pd.array([n, None], "Float64")}),
        "text": pd.Series(["a" * n, None], dtype="string", name="word"),
        "objects": pd.Series([[n], {"a": 1}, None], dtype=object),
        "categories": pd.Series(pd.Categorical([10, None], categories=[10, 20 * n])),
        "ordered categories": pd.Categorical([1, 2], categories=[n, 3 - n], ordered=True),
        "index": pd.DataFrame({"x": [1.0, 2.0]}, index=pd.Index([5, n], name="step")),
        "levels": pd.Series([1.0, 2.0], index=levels),
        "times": pd.DataFrame({"span": np.array([1, "NaT"], "m8[s]")}, index=times),
        "bare index": pd.Index([1.5, n], name="x"),
        "attrs": noted,
        "scalars": [pd.Timestamp(n, unit="ns"), pd.Timedelta(1, "ns"), pd.NA, pd.NaT],
        "ignored column": pd.DataFrame({"x": [n], "time": [0.5]}),
    }


def pyarrow(n):
    import pyarrow as pa

    return {
        "table": pa.table({"x": [0.5, nan], "word": ["a", "b" * n]}),
        "batch": pa.record_batch({"x": [1, n]}),
        "nulls": pa.table({"x": [None, 0] if n == 1 else [0, None], "word": ["a", None]}),
        "chunks": pa.chunked_array([[1], [None, n]]),
        "lists": pa.table({"ids": [[1], [2, n]], "gaps": [[1, None], None]}),
        "structs": pa.array([{"a": n, "b": "x"}, None]),
        "dictionary": pa.array(["a", "b" * n, None]).dictionary_encode(),
        "ordered dictionary": pa.DictionaryArray.from_arrays([0], ["a", "b" * n], ordered=True),
        "times and decimals": pa.table(
            {"at": pa.array([n], pa.timestamp("ns", "UTC")), "price": [Decimal("1.50")]}
        ),
        "metadata": pa.table({"x": [1]}, metadata={"seed": str(n)}),
    }


def polars(n):
    import polars as pl

    return {
        "frame": pl.DataFrame({"x": [0.5, nan], "word": ["a", "b" * n]}),
        "nulls": pl.DataFrame({"x": [None, 0] if n == 1 else [0, None], "word": ["a", None]}),
        "series": pl.Series("x", [1, n]),
        "lists and structs": pl.DataFrame({"ids": [[1], [2, n]], "at": [{"a": 1}, None]}),
        "categories": pl.Series("kind", ["a", "b" * n, None], pl.Categorical),
        "enum": pl.Series("kind", ["a"], pl.Enum(["a", "b" * n])),
        "times": pl.DataFrame({"day": [dt.date(2020, 1, n), None]}),
    }


def datasets(n):
    from datasets import ClassLabel, Dataset, Features

    features = Features({"label": ClassLabel(names=["a", "b" * n])})
    return {"dataset": Dataset.from_dict({"label": [0, 1]}, features)}


def xarray(n):
    import xarray as xr

    grid = xr.DataArray(np.eye(2), {"x": [0.5, n]}, ("x", "y"), "heat", {"unit": "K"})
    return {
        "variable": xr.Variable(("x" * n,), [1.0, nan]),
        "array": grid,
        "dataset": xr.Dataset({"heat": grid}, attrs={"seed": 1}),
        "tree": xr.DataTree.from_dict({"/run": xr.Dataset({"loss": ("step", [1.0, n])})}),
    }


def scipy(n):
    from scipy import sparse

    values = np.array([[0.0, 1.0], [n, 0.0]])
    return {
        "arrays": [sparse.csr_array(values), sparse.coo_array(values), sparse.dok_array(values)],
        "matrix": sparse.csc_matrix(values),
        "too large to be dense": sparse.coo_array(([1.0], ([n], [7])), shape=(10**6, 10**6)),
    }


def h5py(n):
    import h5py

    file = h5py.File(io.BytesIO(), "w")
    file["run/loss"] = [0.5, n]
    file["run/loss"].attrs["unit"] = "nats"
    return {"file": file, "dataset": file["run/loss"]}


def jax(n):
    import jax
    import jax.numpy as jnp
    from jax.experimental import sparse

    @jax.tree_util.register_pytree_node_class
    class Conv:
        def __init__(self, kernel, stride):
            self.kernel, self.stride = kernel, stride

        def tree_flatten(self):
            return (self.kernel,), self.stride

        @classmethod
        def tree_unflatten(cls, stride, children):
            return cls(*children, stride)

    values = jnp.array([[0, 1], [n, 0]], "float32")
    return {
        "arrays": [values, values.astype("bfloat16"), values.astype("int32")],
        "key": jax.random.key(n, impl="threefry2x32"),
        "sparse": sparse.BCOO.fromdense(values),
        "pytree": Conv(values, 1),
        "static data": Conv(jnp.ones(2), n),
    }


def flax(n):
    import jax.numpy as jnp
    from flax import core, nnx, struct

    @struct.dataclass
    class State:
        params: object
        name: str = struct.field(pytree_node=False)

    class Scale(nnx.Module):
        def __init__(self):
            self.weight, self.axis = nnx.Param(jnp.array([0.5, n])), 0

    return {
        "struct": State(core.freeze({"w": jnp.ones(2)}), "a" * n),
        "module": Scale(),
        "state": nnx.state(Scale()),
    }


def gymnasium(n):
    from gymnasium import spaces

    from eqreg_gymnasium import Reset, Rollout, Step

    box, some = spaces.Box(0, n, (2,)), spaces.Discrete(n + 1)
    step = Step(np.ones(2), 1.0, True, False, {"t": 1}, 0, Reset(np.full(2, n / 2), {}))
    return {
        "array spaces": [box, some, spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(2)],
        "text": spaces.Text(3, charset="abc"[: n + 1]),
        "composite": [spaces.Tuple([some]), spaces.Dict(a=some), spaces.OneOf([some, box])],
        "unbounded": [spaces.Sequence(some), spaces.Graph(box, None)],
        "rollout": Rollout(np.zeros(2), [step], info={"seeded": True}),
        "private generator": spaces.Discrete(2, seed=n),
    }


def rllib(n):
    from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
    from ray.rllib.env.single_agent_episode import SingleAgentEpisode
    from ray.rllib.policy.sample_batch import SampleBatch

    single, multi = SingleAgentEpisode(), MultiAgentEpisode()
    single.add_env_reset(np.zeros(2))
    single.add_env_step(np.ones(2), action=0, reward=float(n))
    multi.add_env_reset(observations={"red": 0})
    multi.add_env_step({"red": 1}, {"red": 0}, {"red": float(n)})
    return {
        "single agent": single,
        "lookback": single.cut(len_lookback_buffer=1),
        "multi agent": multi,
        "batch": SampleBatch({"rewards": np.array([0.5, n])}),
    }


BY_LIBRARY = {
    "builtins": standard,
    "numpy": numpy,
    "torch": torch,
    "tensordict": tensordict,
    "pandas": pandas,
    "pyarrow": pyarrow,
    "polars": polars,
    "datasets": datasets,
    "xarray": xarray,
    "scipy": scipy,
    "h5py": h5py,
    "jax": jax,
    "flax": flax,
    "gymnasium": gymnasium,
    "ray.rllib": rllib,
}
