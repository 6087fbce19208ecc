"""The files that this plugin reads. It names their loaders, and imports none of them."""

from dataclasses import replace

import eqreg

_PICKLED = eqreg.Loader("eqreg_torch._pickled:load_pickled", self_contained=True)
_SAFETENSORS = eqreg.Loader(
    "eqreg_torch._weights:load_safetensors",
    notes="eqreg_torch._weights:safetensors_notes",
    self_contained=True,
    stores_ties_once=True,
)
_SHARDED = eqreg.Loader(
    "eqreg_torch._weights:load_sharded",
    parts="eqreg_torch._weights:list_shards",
    stands_for="eqreg_torch._weights:unsharded_path",
    notes="eqreg_torch._weights:sharded_notes",
    self_contained=True,
)
_DISTRIBUTED = eqreg.Loader(
    "eqreg_torch._distributed_checkpoints:load_distributed",
    parts="eqreg_torch._distributed_checkpoints:list_data_files",
    stands_for="os.path:dirname",
    self_contained=True,
    lazy=True,
    flattens_dicts=True,
)
_WHOLE = {".safetensors": _SAFETENSORS, ".bin": _PICKLED}
_INDEX = {".safetensors": replace(_SHARDED, stores_ties_once=True), ".bin": _SHARDED}
# The files that hold a Hugging Face folder's weights, the best first.
_WEIGHTS = [
    ("model", ".safetensors"),
    ("pytorch_model", ".bin"),
    ("adapter_model", ".safetensors"),
    ("adapter_model", ".bin"),
    ("diffusion_pytorch_model", ".safetensors"),
    ("diffusion_pytorch_model", ".bin"),
]


@eqreg.hookimpl
def eqreg_loaders() -> dict[str, eqreg.Loader]:
    """Name the readers of checkpoints, and the files that stand for a folder."""
    loaders = _WHOLE | dict.fromkeys([".pt", ".pth", ".ckpt", ".pt.tar", ".pth.tar"], _PICKLED)
    for suffix, loader in _INDEX.items():
        for ending in ("index", "index.*", "*.index"):  # A star is a variant, such as fp16.
            loaders[f"{suffix}.{ending}.json"] = loader
    for stem, suffix in _WEIGHTS:
        loaders[f"/{stem}{suffix}"] = _WHOLE[suffix]
        loaders[f"/{stem}{suffix}.index.json"] = _INDEX[suffix]
    return loaders | dict.fromkeys(["/.metadata", "/__0.metadata"], _DISTRIBUTED)
