"""Starts a kernel, and checks each compiled form of one before it is trusted."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
import triton
from numpy.typing import NDArray

from eqreg_torch._gpu.failure import KernelError

OPTIONS = {"enable_fp_fusion": False}
"""A fused multiply-add would round otherwise than the rule's error terms assume."""

_trusted: set[Hashable] = set()


def launch(
    kernel: Any,
    programs: int,
    table: NDArray[np.int64],
    size: int,
    device: torch.device,
    constants: Mapping[str, object],
) -> torch.Tensor:
    """Queue a kernel on the device's current stream, and give its output of `size` integers."""
    with torch.cuda.device(device) if device.type == "cuda" else nullcontext():
        output = torch.zeros(size, dtype=torch.int64, device=device)
        uploaded = torch.from_numpy(table).to(device, non_blocking=True)
        kernel[(programs,)](uploaded, output, **constants, **OPTIONS)
    return output


def collect(outputs: list[torch.Tensor]) -> list[NDArray[np.int64]]:
    """Bring the outputs of launches to the host, with one wait for each device."""
    fetched = {}
    for device in {output.device for output in outputs}:
        own = [output for output in outputs if output.device == device]
        joined = (torch.cat(own) if len(own) > 1 else own[0]).cpu().numpy()
        fetched[device] = iter(np.split(joined, np.cumsum([len(each) for each in own[:-1]])))
    return [next(fetched[output.device]) for output in outputs]


def verify(
    kernel: Any, form: Hashable, device: torch.device, is_right: Callable[[Any, Any], bool]
) -> None:
    """Raise `KernelError` unless ``is_right(form, device)`` holds, or did on an earlier call."""
    if (form, device) in _trusted:
        return
    # The interpreter would follow a table's addresses on the host, and crash.
    if isinstance(kernel, triton.JITFunction) != (device.type == "cuda"):
        raise KernelError(f"TRITON_INTERPRET does not suit tensors on {device}")
    try:
        right = is_right(form, device)
    except Exception as error:
        if _is_temporary(error):
            raise
        raise KernelError(f"a kernel raised {type(error).__name__}: {error}") from error
    if not right:
        raise KernelError("a kernel gave a wrong answer in its self-check")
    _trusted.add((form, device))


def _is_temporary(error: Exception) -> bool:
    """Tell whether memory ran out or a graph is being captured, which says nothing of a kernel."""
    # A capture on another stream or thread also fails the check, and only the message shows that.
    is_capturing = torch.cuda.is_available() and torch.cuda.is_current_stream_capturing()
    return isinstance(error, torch.OutOfMemoryError) or is_capturing or "captur" in str(error)
