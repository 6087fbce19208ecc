"""Teaches eqreg RLlib's episodes, and compares and dispatches data over Ray.

Ray, RLlib and tensordict are imported only inside the functions that need them.
"""

from eqreg_ray._concat import concat_episodes

__all__ = ["concat_episodes"]
