"""The entry point. It names things, and imports none of them."""

import eqreg


@eqreg.hookimpl
def eqreg_register(registry: eqreg.Registry) -> None:
    """Register tensors, modules, optimizers and torch's small value types."""
    tensors = "eqreg_torch._tensors:Tensors"
    registry.register(["torch.Tensor", "torch.nn.Parameter"], tensors)
    registry.register("torch.nested._internal.nested_tensor.NestedTensor", tensors)
    registry.register("torch.masked.MaskedTensor", "eqreg_torch._wrappers:MaskedTensors")
    registry.register("torch.distributed.tensor.DTensor", "eqreg_torch._wrappers:DTensors")
    registry.register("torch.nn.Module", "eqreg_torch._modules:Modules")
    registry.register("torch.optim.Optimizer", "eqreg_torch._modules:Optimizers")
    registry.register("torch.Generator", "eqreg_torch._modules:Generators")
    for name in ("dtype", "device", "layout", "memory_format", "qscheme"):
        registry.register(f"torch.{name}", eqreg.compare_as(str))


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
