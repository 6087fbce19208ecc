"""The entry point. It names Ray's classes, and imports none of them."""

import eqreg
from eqreg_ray._refs import refuse


@eqreg.hookimpl
def eqreg_register(registry: eqreg.Registry) -> None:
    """Register RLlib's episodes, buffers and batches, and refuse references."""
    registry.register("ray.ObjectRef", eqreg.compare_as(refuse))
    registry.register(
        "ray.rllib.env.single_agent_episode.SingleAgentEpisode", "eqreg_ray._episodes:SingleAgent"
    )
    registry.register(
        "ray.rllib.env.multi_agent_episode.MultiAgentEpisode", "eqreg_ray._episodes:MultiAgent"
    )
    registry.register(
        "ray.rllib.env.utils.infinite_lookback_buffer.InfiniteLookbackBuffer",
        "eqreg_ray._episodes:Buffers",
    )
    registry.register(
        "ray.rllib.policy.sample_batch.SampleBatch", "eqreg_ray._batches:SampleBatches"
    )
