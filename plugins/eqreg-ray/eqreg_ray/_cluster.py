"""What every function that talks to Ray shares."""

from __future__ import annotations


def require_running(function: str) -> None:
    """Raise unless Ray is running: Ray itself would silently start a new instance."""
    import ray

    if not ray.is_initialized():
        raise RuntimeError(f"{function} needs a running Ray instance; call ray.init() first")


def summarize(error: BaseException) -> str:
    """Give the class and the first line of a remote error, without its traceback."""
    cause = getattr(error, "cause", None) or error
    return f"{type(cause).__name__}: {next(iter(str(cause).strip().splitlines()), '')}"
