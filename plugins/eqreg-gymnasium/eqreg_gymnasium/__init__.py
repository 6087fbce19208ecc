"""Teaches eqreg Gymnasium's spaces, compares environments, and records and replays rollouts.

Its modules import Gymnasium, NumPy and dm-tree only inside functions, or are loaded by name.
"""

from eqreg import Divergence, first_divergence
from eqreg_gymnasium._env_diff import EnvDiff, assert_envs_match, diff_envs
from eqreg_gymnasium._recording import assert_deterministic, assert_replays, record
from eqreg_gymnasium._rollout import Reset, Rollout, Step, concat_rollouts
from eqreg_gymnasium._samples import diff_samples

__all__ = [
    "Divergence",
    "EnvDiff",
    "Reset",
    "Rollout",
    "Step",
    "assert_deterministic",
    "assert_envs_match",
    "assert_replays",
    "concat_rollouts",
    "diff_envs",
    "diff_samples",
    "first_divergence",
    "record",
]
