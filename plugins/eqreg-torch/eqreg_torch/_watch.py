"""Logs the gradients, the weights and the optimizer of each training step to a journal."""

from __future__ import annotations

import operator
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import Any

import torch
from torch import nn
from torch.amp import GradScaler

import eqreg
from eqreg_torch._optimizers import ParamGroup

# What torch.compile, activation checkpointing and FSDP put into the names of parameters.
_WRAPPERS = re.compile(r"(?<![^.])_(orig_mod|checkpoint_wrapped_module|fsdp_wrapped_module)\.")

# Adam's state would double the cost of watching, and a change in it shows in the weights at once.
_LARGE = 1 << 20
_LARGE_STATE_EVERY = 16


@contextmanager
def watch(
    journal: eqreg.Journal, model: nn.Module, optimizer: torch.optim.Optimizer, start: int = 0
) -> Iterator[None]:
    """Log ``grads`` before each step of the optimizer, and ``weights`` after it.

    After the weights come the model's ``buffers``, the ``optimizer``'s state and the settings of
    its ``param_groups``. Tensors go by their parameters' names, without those of wrappers.
    The state of a parameter with over a million values is logged only at every 16th step.

    Args:
        journal: This rank's journal.
        model: It is only read, and no rank waits for another.
        optimizer: Its steps are counted, and so are those that a ``GradScaler`` skips.
        start: The number of the first step, for a run that resumes.
    """
    # Accelerate and Lightning wrap the optimizer, and the hooks run in the one inside.
    while isinstance(inner := getattr(optimizer, "optimizer", None), torch.optim.Optimizer):
        optimizer = inner
    watcher = _Watcher(journal, model, optimizer, operator.index(start))
    with ExitStack() as stack:
        stack.enter_context(optimizer.register_step_pre_hook(watcher.before))
        stack.enter_context(optimizer.register_step_post_hook(watcher.after))
        stack.enter_context(_SCALERS.reporting_to(watcher))
        yield


class _Watcher:
    """The hooks of one optimizer. A subclass's step may run them twice, one pair inside another."""

    def __init__(
        self, journal: eqreg.Journal, model: nn.Module, optimizer: torch.optim.Optimizer, step: int
    ) -> None:
        self.optimizer, self.step = optimizer, step
        self._journal, self._model = journal, model
        self._is_stepping = False
        own = {id(each) for each in model.parameters()}
        if not any(id(each) in own for group in optimizer.param_groups for each in group["params"]):
            raise ValueError("the optimizer holds none of the model's parameters")

    def before(self, _: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Log the gradients or, if a closure is yet to compute them, have it do so."""
        if self._is_stepping:
            return None
        changed = None
        if closure := kwargs.get("closure"):
            changed = args, {**kwargs, "closure": self._logging(closure)}
        elif len(args) > 1 and callable(args[1]):  # The first is the optimizer.
            changed = (args[0], self._logging(args[1]), *args[2:]), kwargs
        else:
            self.log_gradients()
        self._is_stepping = True
        return changed

    def after(self, *_: object) -> None:
        if self._is_stepping:
            self._is_stepping = False
            self.log_state()

    def log_gradients(self) -> None:
        """Log them last layer first, which is the order in which they were computed."""
        found = {name: each.grad for name, each in reversed(self._parameters().items())}
        grads = {name: _readable(grad) for name, grad in found.items() if grad is not None}
        # A fused optimizer is handed the gradients as the scaler left them, with their scale.
        scale = getattr(self.optimizer, "grad_scale", None)
        self._journal.log(self.step, grads=grads if scale is None else _Unscaled(grads, scale))

    def log_state(self) -> None:
        """Log what the step has left, and count it."""
        weights = self._parameters()
        values: dict[str, object] = {"weights": weights}
        if buffers := _plainly_named(self._model, nn.Module.named_buffers):
            values["buffers"] = buffers
        # The optimizer may hold more than the model, such as a learned temperature.
        names = {id(each): name for name, each in weights.items()}
        groups = self.optimizer.param_groups
        state = getattr(self.optimizer, "optim", self.optimizer).state  # ZeRO has its part there.
        held = enumerate(each for group in groups for each in group["params"])
        is_due = (self.step + 1) % _LARGE_STATE_EVERY == 0
        values["optimizer"] = {
            names.get(id(each), number): state[each]
            for number, each in held
            if state.get(each) and (is_due or each.numel() <= _LARGE)
        }
        values["param_groups"] = [
            ParamGroup({key: x for key, x in group.items() if key not in ("params", "param_names")})
            for group in groups
        ]
        step, self.step = self.step, self.step + 1
        self._journal.log(step, **values)

    def _parameters(self) -> dict[str, torch.Tensor]:
        return _plainly_named(self._model, nn.Module.named_parameters)

    def _logging(self, closure: Callable[[], object]) -> Callable[[], object]:
        def run() -> object:
            loss = closure()
            self.log_gradients()
            return loss

        return run


def _readable(grad: Any) -> Any:
    """Under sequence parallelism, a gradient may be a sum over ranks. Give this one's term."""
    is_partial = any(each.is_partial() for each in getattr(grad, "placements", ()))
    return grad.to_local() if is_partial else grad


def _plainly_named(model: nn.Module, members: Callable[[nn.Module], Any]) -> dict[str, Any]:
    while isinstance(model, (nn.parallel.DistributedDataParallel, nn.DataParallel)) or hasattr(
        model, "_orig_mod"
    ):
        model = next(model.children())
    return {_WRAPPERS.sub("", name): each for name, each in members(model)}


class _Unscaled(Mapping[str, torch.Tensor]):
    """Divides one gradient at a time, since copies of all of them might not fit."""

    __eqreg_name__ = "dict"

    def __init__(self, grads: Mapping[str, torch.Tensor], scale: torch.Tensor) -> None:
        self._grads, self._scale = grads, scale

    def __getitem__(self, name: str) -> torch.Tensor:
        return self._grads[name] / self._scale.to(self._grads[name].device)

    def __iter__(self) -> Iterator[str]:
        return iter(self._grads)

    def __len__(self) -> int:
        return len(self._grads)


class _Scalers:
    """Tells watchers of the steps that a scaler skips.

    It skips one by not calling the optimizer, and has no hook. So while anything is watched, its
    public method ``step`` is wrapped.
    """

    def __init__(self) -> None:
        self._watchers: list[_Watcher] = []
        self._lock = threading.Lock()
        self._original = GradScaler.step

    @contextmanager
    def reporting_to(self, watcher: _Watcher) -> Iterator[None]:
        with self._lock:
            if not self._watchers:
                self._original = GradScaler.step
                GradScaler.step = self._wrapped(self._original)  # type: ignore[method-assign]
            self._watchers.append(watcher)
        try:
            yield
        finally:
            with self._lock:
                self._watchers.remove(watcher)
                if not self._watchers:
                    GradScaler.step = self._original  # type: ignore[method-assign]

    def _wrapped(self, original: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(original)
        def step(scaler: GradScaler, optimizer: Any, *args: object, **kwargs: object) -> object:
            groups = optimizer.param_groups  # A wrapper has those of the optimizer inside.
            before = {x: x.step for x in self._watchers if x.optimizer.param_groups is groups}
            result = original(scaler, optimizer, *args, **kwargs)
            for watcher in [each for each, number in before.items() if each.step == number]:
                watcher.log_gradients()
                watcher.log_state()
            return result

        return step


_SCALERS = _Scalers()
