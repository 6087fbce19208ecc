"""What eqreg's own plugins provide, so that the core can name the one that is missing.

The general rules would misread these classes, and no other loader knows these formats.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from eqreg._registry.registration import Target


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
        [".parquet", ".pq", ".arrow", ".arrows", ".feather", ".ipc"],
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
    "jax": Provides([_is_typed_key, "jax.experimental.sparse.JAXSparse", "flax.nnx.Variable"]),
    "ray": Provides(
        [
            "ray.ObjectRef",
            "ray.rllib.env.single_agent_episode.SingleAgentEpisode",
            "ray.rllib.env.multi_agent_episode.MultiAgentEpisode",
        ]
    ),
}

PLUGIN_OF_FORMAT = {key: name for name, each in OFFICIAL_PLUGINS.items() for key in each.formats}
