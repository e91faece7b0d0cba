"""Mixed precision as Catalyst had it, on the type and the scaler of Lightning's plugin.

Autocast covers the models' forward passes, whose outputs come back in full precision. Each backward
pass is scaled and unscaled at once, so `.grad` always holds true values: whoever clips, accumulates
or reads it, and however many optimizers step, needs to know nothing of the scaler.
"""

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.plugins import MixedPrecision, Precision
from lightning.pytorch.strategies import Strategy
from lightning_utilities import apply_to_collection
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook

from bridge.runtime import internals
from bridge.runtime.backwards import BackwardsThrough, leaves_of
from bridge.utils.optimizers import stepped_by

_HALVES = (torch.float16, torch.bfloat16)


class FullPrecision:
    """Everything runs in float32, so these do nothing."""

    name = "32-true"
    scaler: Any = None

    def batch(self) -> contextlib.AbstractContextManager[Any]:
        """Around one batch of the runner's."""
        return contextlib.nullcontext()

    def autocast(self) -> contextlib.AbstractContextManager[Any]:
        return contextlib.nullcontext()

    def without_autocast(self) -> contextlib.AbstractContextManager[Any]:
        """Around a backward pass or a step that goes through Lightning."""
        return contextlib.nullcontext()

    def call_as_a_whole(self, forward: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """A model's forward pass that must meet none of our hooks, since it is compiled."""
        return forward(*args, **kwargs)

    def follow(self, modules: Iterable[nn.Module], parameters: list[nn.Parameter]) -> None: ...

    def overflowed(self, optimizer: Any) -> bool:
        """Whether the optimizer's next step must be skipped."""
        return False

    def note_step(self, optimizer: Any) -> None: ...
    def close(self) -> None: ...


class RunnerMixedPrecision(MixedPrecision):
    """Lightning's plugin, which leaves the use of its scaler to `HalfPrecision`."""

    def pre_backward(self, tensor: Tensor, module: LightningModule) -> Any:  # type: ignore[override]
        return Precision.pre_backward(self, tensor, module)

    def optimizer_step(self, *args: Any, **kwargs: Any) -> Any:
        return Precision.optimizer_step(self, *args, **kwargs)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Lightning stores a plugin's state under the name of its class."""
        if state := checkpoint.pop(type(self).__qualname__, None):
            checkpoint[MixedPrecision.__qualname__] = state

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if state := checkpoint.get(MixedPrecision.__qualname__):
            self.load_state_dict(state)


class HalfPrecision(FullPrecision):
    """Until `close`, the strategy has a plugin that does not scale a second time."""

    def __init__(self, strategy: Strategy, plugin: MixedPrecision) -> None:
        self._strategy, self._plugin = strategy, plugin
        if plugin.scaler is not None:
            stand_in = RunnerMixedPrecision("16-mixed", plugin.device, plugin.scaler)
            strategy.precision_plugin = stand_in
        self.name, self.scaler = plugin.precision, plugin.scaler
        self._device_type = torch.device(plugin.device).type
        self._modules: set[nn.Module] = set()
        self._parameters: list[nn.Parameter] = []
        self._outermost: tuple[nn.Module, Any] | None = None
        self._depth = self._thread = 0
        self._called_directly: set[nn.Module] = set()
        self._hooks, self._is_in_a_whole = contextlib.ExitStack(), False
        self._overflowed: set[Tensor] = set()
        self._steps_skipped: list[bool] = []

    def follow(self, modules: Iterable[nn.Module], parameters: list[nn.Parameter]) -> None:
        self._modules = set(modules)
        self._parameters = parameters

    def autocast(self) -> contextlib.AbstractContextManager[Any]:
        return self._plugin.autocast_context_manager()

    def without_autocast(self) -> contextlib.AbstractContextManager[Any]:
        return torch.autocast(self._device_type, enabled=False)

    def close(self) -> None:
        self._strategy.precision_plugin = self._plugin

    @contextlib.contextmanager
    def batch(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            stack.enter_context(self.without_autocast())
            self._add_hooks()
            stack.callback(self._hooks.close)
            stack.callback(self._called_directly.clear)
            if self.scaler is not None and torch.is_grad_enabled():
                stack.enter_context(BackwardsThrough(self._scaled_backward))
            yield
        self._update_scale()

    def _add_hooks(self) -> None:
        """Hooks on the models themselves would be copied and pickled with them."""
        self._hooks.enter_context(register_module_forward_pre_hook(self._before_forward))
        after = register_module_forward_hook(self._after_forward, always_call=True)
        self._hooks.enter_context(after)

    def call_as_a_whole(self, forward: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if self._is_in_a_whole:  # one model calls another
            return forward(*args, **kwargs)
        self._hooks.close()
        self._is_in_a_whole = True
        try:
            with self.autocast():
                output = forward(*args, **kwargs)
        finally:
            self._is_in_a_whole = False
            self._add_hooks()
        return apply_to_collection(output, Tensor, _in_full_precision, allow_frozen=True)

    def _before_forward(self, module: nn.Module, _: Any) -> None:
        if self._outermost is None and self._starts_autocast(module):
            self._outermost, self._thread = (module, self.autocast()), threading.get_ident()
            self._outermost[1].__enter__()
            self._called_directly.add(module)
        if self._outermost is None:
            return
        if module is self._outermost[0]:
            self._depth += 1
        elif threading.get_ident() != self._thread:
            # DataParallel tells its threads that autocast is on, but not its type.
            torch.set_autocast_dtype(self._device_type, _HALVES[self.name == "bf16-mixed"])

    def _starts_autocast(self, module: nn.Module) -> bool:
        if not internals.is_in_backward():
            return module in self._modules
        # A checkpointed part runs again, under the autocast that it first had.
        return module in self._called_directly and not torch.is_autocast_enabled(self._device_type)

    def _after_forward(self, module: nn.Module, _: Any, output: Any) -> Any:
        if self._outermost is None or module is not self._outermost[0]:
            return None
        self._depth -= 1
        if self._depth:  # a model that calls itself
            return None
        (_, context), self._outermost = self._outermost, None
        context.__exit__(None, None, None)
        return apply_to_collection(output, Tensor, _in_full_precision, allow_frozen=True)

    def _scaled_backward(self, losses: list[Tensor], backward: Callable[..., None], _: Any) -> None:
        leaves = leaves_of(losses).union(leaf for leaf in self._parameters if leaf.requires_grad)
        earlier = {leaf: leaf.grad for leaf in leaves}
        self._overflowed -= {leaf for leaf, gradient in earlier.items() if gradient is None}
        for leaf in leaves:
            leaf.grad = None
        inverse = 1 / self.scaler.get_scale()
        try:
            backward(self.scaler.scale(losses))
        finally:
            reached = {leaf: leaf.grad for leaf in leaves if leaf.grad is not None}
            if reached and not _all_finite(list(reached.values())):
                self._overflowed |= reached.keys()
            for leaf, gradient in earlier.items():
                new = reached[leaf] * inverse if leaf in reached else None
                leaf.grad = gradient if new is None else new if gradient is None else gradient + new

    def overflowed(self, optimizer: Any) -> bool:
        return bool(self._overflowed) and not self._overflowed.isdisjoint(stepped_by(optimizer))

    def note_step(self, optimizer: Any) -> None:
        if self.scaler is not None:
            self._steps_skipped.append(self.overflowed(optimizer))
            self._overflowed.difference_update(stepped_by(optimizer) if self._overflowed else ())

    def _update_scale(self) -> None:
        """Once, after a batch's last step. A scaler learns of overflows only by unscaling."""
        if self._steps_skipped:
            probe = torch.zeros(1, device=self._plugin.device, requires_grad=True)
            value = torch.inf if any(self._steps_skipped) else 0
            probe.grad = self.scaler.scale(torch.full_like(probe, value))
            self.scaler.unscale_(torch.optim.SGD([probe]))
            self.scaler.update()
            self._steps_skipped.clear()


def _in_full_precision(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.dtype in _HALVES else tensor


def _all_finite(gradients: list[Tensor]) -> bool:
    values = [
        gradient.coalesce().values() if gradient.is_sparse else gradient for gradient in gradients
    ]
    return bool(
        nn.utils.get_total_norm([value for value in values if value.numel()], torch.inf).isfinite()
    )
