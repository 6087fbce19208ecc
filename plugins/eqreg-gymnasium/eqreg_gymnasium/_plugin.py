"""The entry point. It names things, and imports none of them."""

import eqreg


@eqreg.hookimpl
def eqreg_register(registry: eqreg.Registry) -> None:
    """Register each space by name, so that a subclass adds only its own attributes."""
    names = "Space Box Discrete MultiDiscrete MultiBinary Text Tuple Dict Sequence Graph OneOf"
    for name in names.split():
        registry.register(f"gymnasium.spaces.{name}", "eqreg_gymnasium._spaces:Spaces")
    registry.register("eqreg_gymnasium._samples.Sample", "eqreg_gymnasium._forms:Samples")
