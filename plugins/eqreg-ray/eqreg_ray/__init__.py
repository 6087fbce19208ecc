"""Teaches eqreg RLlib's episodes, and compares and dispatches data over Ray.

Ray, RLlib and tensordict are imported only inside the functions that need them.
"""

from eqreg_ray._concat import concat_episodes
from eqreg_ray._dispatch import WorkerError, dispatch
from eqreg_ray._refs import diff_refs

__all__ = ["WorkerError", "concat_episodes", "diff_refs", "dispatch"]
