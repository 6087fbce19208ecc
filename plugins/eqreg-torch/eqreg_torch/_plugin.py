"""The entry point. It names things, and imports none of them."""

import eqreg
from eqreg_torch._formats import eqreg_loaders

__all__ = ["eqreg_loaders", "eqreg_register"]


@eqreg.hookimpl
def eqreg_register(registry: eqreg.Registry) -> None:
    """Register tensors, modules, optimizers, distributions and torch's small value types."""
    tensors = "eqreg_torch._tensors:Tensors"
    pending = "torch.distributed._functional_collectives.AsyncCollectiveTensor"
    registry.register(["torch.Tensor", "torch.nn.Parameter", pending], tensors)
    registry.register("torch.nested._internal.nested_tensor.NestedTensor", tensors)
    registry.register("torch.masked.MaskedTensor", "eqreg_torch._wrappers:MaskedTensors")
    registry.register("torch.distributed.tensor.DTensor", "eqreg_torch._wrappers:DTensors")
    saved = "eqreg_torch._saved_shards"
    registry.register(f"{saved}.SavedShard", f"{saved}:SavedShards")
    registry.register("torch.nn.Module", "eqreg_torch._modules:Modules")
    for name in ("jit.ScriptModule", "fx.GraphModule"):
        registry.register(f"torch.{name}", "eqreg_torch._modules:CompiledModules")
    registry.register("torch.optim.lr_scheduler.LRScheduler", "eqreg_torch._optimizers:Schedulers")
    registry.register("torch.optim.Optimizer", "eqreg_torch._optimizers:Optimizers")
    registry.register(_is_param_group, "eqreg_torch._optimizers:ParamGroups")
    for name in ("Distribution", "Transform"):
        registry.register(f"torch.distributions.{name}", "eqreg_torch._distributions:Distributions")
    registry.register("torch.distributed.ProcessGroup", "eqreg_torch._settings:ProcessGroups")
    registry.register("torch.Generator", "eqreg_torch._modules:Generators")
    for name in ("dtype", "device", "layout", "memory_format", "qscheme"):
        registry.register(f"torch.{name}", eqreg.compare_as(str))
    _register_hugging_face(registry)


def _register_hugging_face(registry: eqreg.Registry) -> None:
    for target, comparator in {
        "transformers.modeling_utils.PreTrainedModel": "_modules:PretrainedModels",
        "transformers.configuration_utils.PretrainedConfig": "_hugging_face:Configs",
        "transformers.generation.GenerationConfig": "_hugging_face:GenerationConfigs",
        "transformers.tokenization_utils_base.PreTrainedTokenizerBase": "_hugging_face:Tokenizers",
        "tokenizers.AddedToken": "_hugging_face:AddedTokens",
    }.items():
        registry.register(target, f"eqreg_torch.{comparator}")


def _is_param_group(cls: type) -> bool:
    return cls.__name__ == "ParamGroup" and cls.__module__ == "eqreg_torch._optimizers"
