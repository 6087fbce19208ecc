"""The entry point. It names things, and imports none of them."""

from operator import methodcaller

import eqreg


@eqreg.hookimpl
def eqreg_register(registry: eqreg.Registry) -> None:
    """Register each space by name, so that a subclass adds only its own attributes."""
    names = "Space Box Discrete MultiDiscrete MultiBinary Text Tuple Dict Sequence Graph OneOf"
    for name in names.split():
        registry.register(f"gymnasium.spaces.{name}", "eqreg_gymnasium._spaces:Spaces")
    registry.register("eqreg_gymnasium._samples.Sample", "eqreg_gymnasium._forms:Samples")
    for wrapper in ("gymnasium.core.Wrapper", "gymnasium.vector.vector_env.VectorWrapper"):
        registry.register(wrapper, "eqreg_gymnasium._wrappers:Wrappers")
    registry.register("eqreg_gymnasium._copying.Uncopied", eqreg.compare_as(methodcaller("refuse")))
    registry.register("minari.MinariDataset", "eqreg_gymnasium._episodes:Datasets")
    registry.register(
        "stable_baselines3.common.buffers.BaseBuffer", "eqreg_gymnasium._buffers:Buffers"
    )
