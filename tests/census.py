"""Real objects of many libraries. Each is given as the code that builds it, after its imports.

The code depends on `n`, which is 1 for a specimen and its twin, and 2 for a real change. A second
string is what a program does with `x` that must leave it equal, beside reading all that it has.
"""

CENSUS = {
    "torchrl": (
        "import torch; from torchrl import data, envs, modules",
        [
            ("data.Bounded(-1.0, n, (3,))", "x.is_in(x.rand())"),
            "data.Unbounded((n,))",
            "data.Categorical(2 + n)",
            "data.OneHot(2 + n)",
            "data.MultiCategorical([2, 2 + n])",
            "data.Composite(obs=data.Bounded(-1.0, 1.0, (3,)), more={'x': data.Binary(n)})",
            # The original holds a weak reference, which dies whenever its environment is collected.
            "envs.GymEnv(['CartPole-v1', 'Pendulum-v1'][n - 1]).observation_spec.clone()",
            "envs.RewardScaling(0.0, 2.0 * n)",
            ("modules.TanhNormal(torch.zeros(2), torch.ones(2) * n)", "x.log_prob(torch.zeros(2))"),
        ],
    ),
    "transformers": (
        """
import tokenizers, torch, transformers as t
from transformers import modeling_outputs as out
def llama(attention):
    torch.manual_seed(0)
    sizes = dict(vocab_size=8, hidden_size=4, intermediate_size=4, num_hidden_layers=1)
    config = t.LlamaConfig(**sizes, num_attention_heads=1, attn_implementation=attention)
    return t.LlamaForCausalLM(config).eval()
def run(model, tokens):
    model.generate(tokens, max_new_tokens=2, cache_implementation='static')
    model(tokens, labels=tokens, output_hidden_states=True)
def tokenizer(n):
    words = tokenizers.models.WordLevel({'?': 0, 'a' * n: 1}, unk_token='?')
    return t.PreTrainedTokenizerFast(tokenizer_object=tokenizers.Tokenizer(words), pad_token='?')
""",
        [
            "t.GPT2Config(n_layer=n)",
            "t.LlamaConfig(attn_implementation=['eager', 'sdpa'][n - 1])",
            "t.GenerationConfig(do_sample=True, top_k=n)",
            "t.BatchEncoding({'input_ids': [[1, n]]})",
            "t.BatchFeature({'pixels': torch.ones(2) * n})",
            "out.CausalLMOutput(loss=torch.ones(()), logits=torch.ones(2) * n)",
            "t.DynamicCache([(torch.ones(1, 1, 2, 2), torch.ones(1, 1, 2, 2) * n)])",
            "t.LogitsProcessorList([t.TopKLogitsWarper(n)])",
            "t.TrainerState(global_step=n)",
            "t.AddedToken('stop', single_word=n == 1)",
            (
                "llama(['eager', 'sdpa'][n - 1])",
                "run(x, torch.tensor([[1, 2]]))",
            ),
            ("tokenizer(n)", "x(['a', 'a a'], padding=True, truncation=True, max_length=4)"),
            ("tokenizer(n).backend_tokenizer", "x.encode('a')"),
        ],
    ),
    "peft": (
        "import peft",
        ["peft.LoraConfig(target_modules=['q'], r=n)", "peft.IA3Config(fan_in_fan_out=n == 2)"],
    ),
    "flax": (
        "import flax, jax, jax.numpy as jnp, optax; from flax import linen, nnx",
        [
            "flax.core.freeze({'w': jnp.ones(2) * n})",
            ("linen.Dense(n)", "x.init(jax.random.key(0), jnp.ones(2))"),
            "linen.Partitioned(jnp.ones(2), ('x' * n,))",
            ("nnx.Linear(2, 3, rngs=nnx.Rngs(n))", "x(jnp.ones(2))"),
            "nnx.state(nnx.Linear(2, 3, rngs=nnx.Rngs(n)))",
            "optax.adam(0.1).init(jnp.ones(n))",
        ],
    ),
    "networkx": (
        "import networkx as nx",
        [
            "nx.path_graph(2 + n)",
            "nx.MultiDiGraph([(0, 1, {'w': n})])",
            "nx.path_graph(2 + n).nodes",
        ],
    ),
    "omegaconf": (
        "from omegaconf import OmegaConf",
        [
            ("OmegaConf.create({'lr': 0.1 * n, 'opt': {'rate': '${lr}'}})", "x.opt.rate"),
            "OmegaConf.create([1, [n]])",
        ],
    ),
    "h5py": (
        """
import io, h5py
def file(n):
    made = h5py.File(io.BytesIO(), 'w')
    made['x'] = [1, 2]
    made.attrs['unit'] = 'm' * n
    return made
""",
        ["file(n)", "h5py.SoftLink('/x' * n)", "h5py.Empty(f'f{4 * n}')"],
    ),
    "xarray": (
        "import xarray as xr",
        [
            "xr.Dataset({'v': ('x', [1.0])}, {'x': [5]}, {'unit': 'm' * n})",
            "xr.DataArray([1.0], {'x': [5 * n]}, name='v')",
        ],
    ),
    "pandas": (
        "import pandas as pd",
        [
            "pd.DataFrame({'a': [1.0]}, index=['r' * n])",
            "pd.Timestamp(2020, 1, n, tz='UTC')",
            "pd.Interval(0, n)",
            "pd.CategoricalDtype(['a' * n])",
        ],
    ),
    "scipy": (
        "import scipy.optimize, scipy.sparse, scipy.stats",
        [
            "scipy.optimize.OptimizeResult(x=1.0 * n)",
            "scipy.optimize.Bounds(0, n)",
            "scipy.stats.linregress([0, 1, 2], [0, 1, 3 * n])",
            "scipy.sparse.eye_array(2).tocsr() * n",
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
        ["Model(more=n)", "Old(size=n)", "Checked(n)", "pydantic.SecretStr('a' * n)"],
    ),
    "attrs": (
        """
import attrs
@attrs.define
class Job:
    name: str = attrs.field(eq=str.lower)
    started: float = attrs.field(eq=False)
class Queued(Job):
    def __init__(self, place):
        super().__init__('a', 1.0)
        self._place = place
""",
        ["Job('a' * n, 1.0)", "Queued(n)"],
    ),
    "gymnasium": (
        "import gymnasium as gym; from gymnasium.wrappers.utils import RunningMeanStd",
        [
            "RunningMeanStd(epsilon=n, shape=(2,))",
            "gym.envs.registration.EnvSpec('A-v0', 'a:A', max_episode_steps=n)",
        ],
    ),
    "torch": (
        "import torch; from torch.utils import data",
        [
            "data.Subset(data.TensorDataset(torch.ones(3)), [0, n])",
            "torch.nn.utils.rnn.pack_sequence([torch.ones(2) * n])",
            "torch.amp.GradScaler('cpu', init_scale=n)",
            ("torch.nn.LayerNorm(2).requires_grad_(n == 1)", "x(torch.ones(2))"),
            "torch.optim.SGD([torch.ones(1)], lr=0.1 * n)",
        ],
    ),
    "sortedcontainers": (
        "import sortedcontainers as s; from operator import itemgetter",
        ["s.SortedList([2, n])", "s.SortedDict(a=n)", "s.SortedList([(1, 1)], itemgetter(n - 1))"],
    ),
    "packaging": (
        "from packaging import specifiers, version",
        ["version.Version(f'1.{n}')", "specifiers.SpecifierSet(f'>={n}')"],
    ),
    "collections": (
        "import collections as c, email, ipaddress, string",
        [
            "c.ChainMap({'a': 1}, {'a': 2, 'b': n})",
            "c.UserDict(a=n)",
            "email.message_from_string(f'To: {n}')",
            "ipaddress.ip_network(f'10.0.0.0/{8 * n}')",
            ("string.Template('$a' * n)", "x.substitute(a=1)"),
        ],
    ),
}
