"""Calls a function in a new Python process that has a given hash seed."""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from inspect import getmodule
from pathlib import Path
from types import ModuleType
from typing import Any

_CHILD = """
import pathlib, sys, cloudpickle
exchange = pathlib.Path(sys.argv[1])
exchange.write_bytes(cloudpickle.dumps(cloudpickle.loads(exchange.read_bytes())()))
"""


def pickled(function: Callable[[], object], *parts: object) -> bytes:
    """Pickle a function, with the code of its `parts` where no other process could import it."""
    import cloudpickle

    modules = {getmodule(getattr(part, "func", part)) for part in parts if part}
    with ExitStack() as cleanup:
        for module in modules:
            if module and not _is_importable(module):
                cloudpickle.register_pickle_by_value(module)
                cleanup.callback(cloudpickle.unregister_pickle_by_value, module)
        return bytes(cloudpickle.dumps(function))


def _is_importable(module: ModuleType) -> bool:
    """Ask the finders afresh: pytest loads test modules from folders that are not on the path."""
    package = module.__name__.partition(".")[0]
    return any(finder.find_spec(package, None) for finder in sys.meta_path)


def call_pickled(job: bytes, hash_seed: int) -> Any:
    """Run what `pickled` gave, and return its result."""
    path = os.pathsep.join(sys.path)
    environment = {**os.environ, "PYTHONHASHSEED": str(hash_seed), "PYTHONPATH": path}
    with tempfile.TemporaryDirectory() as folder:
        exchange = Path(folder, "exchange")  # Not standard output, where an environment may print.
        exchange.write_bytes(job)
        done = subprocess.run(
            [sys.executable, "-c", _CHILD, exchange],
            env=environment,
            stderr=subprocess.PIPE,
            errors="replace",
            check=False,
        )
        if done.returncode:
            raise RuntimeError(
                f"the fresh process failed with status {done.returncode}. make_env must itself "
                f"import or register all that it needs\n{done.stderr}"
            )
        return pickle.loads(exchange.read_bytes())
