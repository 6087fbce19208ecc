"""Real objects of many libraries. Each is given as the code that builds it, after its imports."""

CENSUS = {
    "torchrl": (
        "import torch; from torchrl import data, envs, modules",
        [
            "data.Bounded(-1.0, 1.0, (3,))",
            "data.Unbounded((3,))",
            "data.Categorical(3)",
            "data.OneHot(3)",
            "data.MultiCategorical([2, 3])",
            "data.Composite(obs=data.Bounded(-1.0, 1.0, (3,)), more={'x': data.Binary(2)})",
            # The original holds a weak reference, which dies whenever its environment is collected.
            "envs.GymEnv('CartPole-v1').observation_spec.clone()",
            "envs.RewardScaling(0.0, 2.0)",
            "modules.TanhNormal(torch.zeros(2), torch.ones(2))",
        ],
    ),
    "transformers": (
        "import torch, transformers as t; from transformers import modeling_outputs as out",
        [
            "t.GPT2Config(n_layer=1)",
            "t.LlamaConfig(attn_implementation='eager')",
            "t.GenerationConfig(do_sample=True, top_k=3)",
            "t.BatchEncoding({'input_ids': [[1, 2]]})",
            "t.BatchFeature({'pixels': torch.ones(2)})",
            "out.CausalLMOutput(loss=torch.ones(()), logits=torch.ones(2))",
            "t.DynamicCache([(torch.ones(1, 1, 2, 2), torch.ones(1, 1, 2, 2))])",
            "t.LogitsProcessorList([t.TopKLogitsWarper(3)])",
            "t.TrainerState(global_step=3)",
            "t.AddedToken('stop', single_word=True)",
        ],
    ),
    "peft": ("import peft", ["peft.LoraConfig(target_modules=['q'])", "peft.IA3Config()"]),
    "flax": (
        "import flax, jax.numpy as jnp, optax; from flax import linen, nnx",
        [
            "flax.core.freeze({'w': jnp.ones(2)})",
            "linen.Dense(2)",
            "linen.Partitioned(jnp.ones(2), ('x',))",
            "nnx.Linear(2, 3, rngs=nnx.Rngs(0))",
            "nnx.state(nnx.Linear(2, 3, rngs=nnx.Rngs(0)))",
            "optax.adam(0.1).init(jnp.ones(2))",
        ],
    ),
    "networkx": (
        "import networkx as nx",
        ["nx.path_graph(3)", "nx.MultiDiGraph([(0, 1, {'w': 2})])", "nx.path_graph(3).nodes"],
    ),
    "omegaconf": (
        "from omegaconf import OmegaConf",
        ["OmegaConf.create({'lr': 0.1, 'opt': {'rate': '${lr}'}})", "OmegaConf.create([1, [2]])"],
    ),
    "h5py": (
        """
import io, h5py
def file():
    made = h5py.File(io.BytesIO(), 'w')
    made['x'] = [1, 2]
    made.attrs['unit'] = 'm'
    return made
""",
        ["file()", "h5py.SoftLink('/x')", "h5py.Empty('f4')"],
    ),
    "xarray": (
        "import xarray as xr",
        [
            "xr.Dataset({'v': ('x', [1.0])}, {'x': [5]}, {'unit': 'm'})",
            "xr.DataArray([1.0], {'x': [5]}, name='v')",
        ],
    ),
    "pandas": (
        "import pandas as pd",
        [
            "pd.DataFrame({'a': [1.0]}, index=['r'])",
            "pd.Timestamp('2020-01-01', tz='UTC')",
            "pd.Interval(0, 1)",
            "pd.CategoricalDtype(['a'])",
        ],
    ),
    "scipy": (
        "import scipy.optimize, scipy.sparse, scipy.stats",
        [
            "scipy.optimize.OptimizeResult(x=1.0)",
            "scipy.optimize.Bounds(0, 1)",
            "scipy.stats.linregress([0, 1, 2], [0, 1, 3])",
            "scipy.sparse.eye_array(2).tocsr()",
        ],
    ),
    "pydantic": (
        """
import pydantic
from pydantic import v1
class Model(pydantic.BaseModel, extra='allow'):
    size: int = 1
    _seen: int = 0
class Old(v1.BaseModel):
    size: int = 1
    _seen: int = v1.PrivateAttr(0)
@pydantic.dataclasses.dataclass
class Checked:
    size: int = 1
""",
        ["Model(more=2)", "Old()", "Checked()", "pydantic.SecretStr('a')"],
    ),
    "attrs": (
        """
import attrs
@attrs.define
class Job:
    name: str = attrs.field(eq=str.lower)
    started: float = attrs.field(eq=False)
class Queued(Job):
    def __init__(self):
        super().__init__('a', 1.0)
        self._place = 3
""",
        ["Job('a', 1.0)", "Queued()"],
    ),
    "gymnasium": (
        "import gymnasium as gym; from gymnasium.wrappers.utils import RunningMeanStd",
        ["RunningMeanStd(shape=(2,))", "gym.envs.registration.EnvSpec('A-v0', 'a:A')"],
    ),
    "torch": (
        "import torch; from torch.utils import data",
        [
            "data.Subset(data.TensorDataset(torch.ones(3)), [0, 1])",
            "torch.nn.utils.rnn.pack_sequence([torch.ones(2)])",
            "torch.amp.GradScaler('cpu')",
        ],
    ),
    "sortedcontainers": (
        "import sortedcontainers as s",
        ["s.SortedList([2, 1])", "s.SortedDict(a=1)"],
    ),
    "packaging": (
        "from packaging import specifiers, version",
        ["version.Version('1.2')", "specifiers.SpecifierSet('>=1')"],
    ),
    "collections": (
        "import collections as c, email.message, ipaddress, string",
        [
            "c.ChainMap({'a': 1}, {'a': 2})",
            "c.UserDict(a=1)",
            "email.message.Message()",
            "ipaddress.ip_network('10.0.0.0/8')",
            "string.Template('$a')",
        ],
    ),
}
