"""The files that this plugin reads. It names their loaders, and imports none of them."""

import eqreg


@eqreg.hookimpl
def eqreg_loaders() -> dict[str, str]:
    """Name the readers of checkpoints, and the files that mark a Hugging Face folder."""
    pickled = "eqreg_torch._pickled:load_pickled"
    flat = "eqreg_torch._safetensors:load_safetensors"
    sharded = "eqreg_torch._sharded:load_sharded"
    return {
        **dict.fromkeys([".pt", ".pth", ".bin", ".ckpt"], pickled),
        ".safetensors": flat,
        ".safetensors.index.json": sharded,
        ".bin.index.json": sharded,
        "/model.safetensors": flat,
        "/model.safetensors.index.json": sharded,
        "/pytorch_model.bin": pickled,
        "/pytorch_model.bin.index.json": sharded,
        "/adapter_model.safetensors": flat,
    }
