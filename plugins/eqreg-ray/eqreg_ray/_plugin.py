"""The entry point. It names things, and imports none of them."""

import eqreg


@eqreg.hookimpl
def eqreg_register(registry: eqreg.Registry) -> None:
    """Register RLlib's episodes."""
    registry.register(
        "ray.rllib.env.single_agent_episode.SingleAgentEpisode", "eqreg_ray._episodes:SingleAgent"
    )
    registry.register(
        "ray.rllib.env.multi_agent_episode.MultiAgentEpisode", "eqreg_ray._episodes:MultiAgent"
    )
