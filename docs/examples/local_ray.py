"""Starts a Ray instance that talks to loopback only. Import this before Ray."""

import os
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"


@contextmanager
def local_ray():
    """Run Ray for the length of a ``with`` block."""
    with tempfile.TemporaryDirectory() as home, patch.dict(os.environ, HOME=home):
        # Without this file, Ray asks cloud metadata addresses where it is running.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        import ray

        ray.init(address="local", include_dashboard=False, num_cpus=2, log_to_driver=False)
        try:
            yield ray
        finally:
            ray.shutdown()
