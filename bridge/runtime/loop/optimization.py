"""What the Trainer adds to a runner's backward passes and steps: hooks, accumulation, clipping."""

import contextlib
import threading
from collections.abc import Callable, Collection, Iterator
from typing import Any

from lightning.pytorch import LightningModule
from torch import Tensor, nn
from torch.optim.optimizer import register_optimizer_step_pre_hook

from bridge.errors import UnsupportedError
from bridge.runtime import fast_path, internals
from bridge.runtime.backwards import BackwardsThrough, backwards_through
from bridge.runtime.events import users_calling_line
from bridge.runtime.loop.accumulation import GradientAccumulator
from bridge.runtime.loop.clipping import GradientClipper, watching_clipping
from bridge.runtime.stepping import StepOptions, StepRoute
from bridge.runtime.trainer_host import TrainerHost


class RunnerOptimization(StepOptions):
    """A runner calls `backward` and `step` itself, so the Trainer's options get in between."""

    def __init__(self, module: LightningModule, host: TrainerHost) -> None:
        trainer = module.trainer
        self._module, self._trainer, self._host = module, trainer, host
        is_fitting = trainer.state.fn == "fit"
        accumulates = is_fitting and trainer.accumulate_grad_batches > 1
        clips = is_fitting and bool(trainer.gradient_clip_val)
        self._accumulator = (
            GradientAccumulator(trainer.accumulate_grad_batches) if accumulates else None
        )
        self._clipper = GradientClipper(trainer) if clips else None
        self.last_batch_stepped = True
        """False if the last training batch has left its gradients for a later step."""
        self._routes: list[StepRoute] = []
        self._parameters: list[nn.Parameter] = []
        self._has_backward_hooks = self._has_run_backward = self._knows_length = False

    @property
    def changes_steps(self) -> bool:
        return self._accumulator is not None or self._clipper is not None

    @property
    def watches_batches(self) -> bool:
        return self.changes_steps or self._has_backward_hooks

    @property
    def _option(self) -> str:
        return "`gradient_clip_val`" if self._accumulator is None else "`accumulate_grad_batches`"

    def refuse_doubled_options(self, callbacks: Collection[Any]) -> None:
        if self._accumulator is not None:
            self._accumulator.refuse_accumulating_callbacks(callbacks)
        if self._clipper is not None:
            self._clipper.refuse_clipping_callbacks(callbacks)

    def follow(self, optimizers: list[Any], parameters: list[nn.Parameter]) -> None:
        """Called as each loader of a fit starts, since callbacks may replace an optimizer."""
        self._parameters = parameters
        self._has_backward_hooks = fast_path.has_backward_hooks(self._module)
        if list(map(id, optimizers)) == [id(route.optimizer) for route in self._routes]:
            return
        self.close()
        self._trainer.optimizers = optimizers
        wrappers: Any = self._module.optimizers()
        listed = wrappers if isinstance(wrappers, list) else [wrappers]
        self._routes = [StepRoute(wrapper, self._host, self) for wrapper in listed]

    def close(self) -> None:
        while self._routes:
            self._routes.pop().close()

    # A batch

    @contextlib.contextmanager
    def batch(self, batches_left: int | None) -> Iterator[None]:
        """Entered last, so that hooks see the loss and the gradients without the loss scale."""
        with contextlib.ExitStack() as stack:
            is_scaled = self._host.precision.scaler is not None
            through = BackwardsThrough if is_scaled else backwards_through
            stack.enter_context(through(self._backward))
            self._has_run_backward, self._knows_length = False, batches_left is not None
            if self.changes_steps:
                stack.enter_context(self._refusing_other_optimizers())
                stack.enter_context(watching_clipping(self._note_clipping))
            if self._accumulator is not None:
                self._accumulator.start_batch(is_last=batches_left == 0)
                stack.callback(self._accumulator.end_batch)
                self.last_batch_stepped = False
            yield

    def _backward(self, losses: list[Tensor], backward: Callable[..., None], _: Any) -> None:
        self._has_run_backward = True
        if self._accumulator is not None:
            losses = self._accumulator.before_backward(losses)
        plugin = self._trainer.precision_plugin
        calls_hooks = self._has_backward_hooks and not self._host.is_in_backward
        for loss in losses if calls_hooks else ():
            plugin.pre_backward(loss, self._module)
        backward(losses)
        if calls_hooks:
            plugin.post_backward(losses[0], self._module)
        if self._accumulator is not None:
            self._accumulator.after_backward(self._parameters)

    def _note_clipping(self, function: str) -> None:
        if self._clipper is not None:
            self._clipper.refuse_call(function)
        elif not self._knows_length:
            raise UnsupportedError(
                f"under `accumulate_grad_batches`, the project's `{function}` would miss the last "
                "step of a loader that has no length",
                fix="clip by `gradient_clip_val` instead",
            )
        elif self._accumulator is not None:
            self._accumulator.may_flush = False

    def _refusing_other_optimizers(self) -> contextlib.AbstractContextManager[Any]:
        thread = threading.get_ident()

        def refuse(optimizer: Any, *_: Any) -> None:
            is_routed = any(route.is_stepping for route in self._routes)
            if not is_routed and threading.get_ident() == thread:
                raise UnsupportedError(
                    f"{self._option} cannot reach the {type(optimizer).__name__} that steps at "
                    f"{users_calling_line()}",
                    fix="give it to the runner as `optimizer`, in a dict if there are several",
                )

        return register_optimizer_step_pre_hook(refuse)

    def end_training_loader(self) -> bool:
        """Returns whether a step was still due, as it is after a stream or an early stop."""
        if self.changes_steps and not self._routes:
            raise UnsupportedError(
                f"{self._option} has no optimizer to act on",
                fix="give it to the runner as `optimizer`",
            )
        steps = 0 if self._accumulator is None else self._accumulator.flush()
        internals.count_optimizer_steps(self._trainer, steps)
        return steps > 0

    # A step

    def skips_step(self, optimizer: Any) -> bool:
        return self._accumulator is not None and self._accumulator.skips_step(optimizer)

    def postpone(self, optimizer: Any, preparation: Callable[[], None]) -> None:
        assert self._accumulator is not None
        self._accumulator.prepare_step(optimizer, preparation)

    def before_step(self, optimizer: Any, has_closure: bool) -> bool:
        is_averaged = has_closure or self._has_run_backward
        if self._accumulator is not None:
            is_made = self._accumulator.before_step(optimizer, has_closure)
            self.last_batch_stepped |= is_made
            return is_made
        if self._clipper and self._trainer.world_size > 1 and not is_averaged:
            raise UnsupportedError(
                "`gradient_clip_val` would clip each rank's own gradients, since no backward "
                f"pass has averaged them before the step at {users_calling_line()}",
                fix="use `loss.backward()`, or clip in the runner's own code",
            )
        return True

    def clip(self, optimizer: Any) -> None:
        if self._clipper is not None:
            self._clipper.clip(optimizer)
