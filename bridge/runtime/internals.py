"""The only use of Lightning's and torch's insides. `tests/runtime/test_internals.py` watches."""

from collections.abc import Callable
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.overrides.distributed import _register_ddp_comm_hook
from lightning.pytorch.strategies import DDPStrategy, Strategy
from torch import Tensor, nn
from torch.distributed import _composable_state
from torch.nn.parallel import DistributedDataParallel


def callbacks_of(trainer: Trainer) -> list[Callback]:
    """The Trainer's own list. Like many of its attributes, it is missing from its type."""
    return vars(trainer)["callbacks"]


def set_callbacks(trainer: Trainer, callbacks: list[Callback]) -> None:
    """A new list, since Lightning may be going through the old one."""
    vars(trainer)["callbacks"] = callbacks


def drop_callback(trainer: Trainer, dropped: Callback) -> None:
    set_callbacks(trainer, [other for other in callbacks_of(trainer) if other is not dropped])


def setting_of(trainer: Trainer, name: str) -> Any:
    """An argument of the Trainer as it holds it, for those that are missing from its type."""
    if name == "use_distributed_sampler":
        return trainer._accelerator_connector.use_distributed_sampler
    return vars(trainer)["_model_registry" if name == "model_registry" else name]


def override_settings(trainer: Trainer, **settings: Any) -> Callable[[], None]:
    """Returns the function that puts the user's values back."""
    given = {name: vars(trainer)[name] for name in settings}
    vars(trainer).update(settings)
    return lambda: vars(trainer).update(given)


def shadow_methods(holder: object, **methods: Callable[..., Any]) -> Callable[[], None]:
    """Replace methods of one of Lightning's objects. Returns the function that undoes this."""
    vars(holder).update(methods)

    def undo() -> None:
        for name in methods:
            del vars(holder)[name]

    return undo


def take_data_source(trainer: Trainer, loop: str) -> Any:
    """The loaders or the datamodule that a loop was given, if any. It asks the module instead.

    `loop` is "train", "val" or "test".
    """
    is_fitting = trainer.state.fn == "fit"
    validation = trainer.fit_loop.epoch_loop.val_loop if is_fitting else trainer.validate_loop
    loops: dict[str, Any] = {
        "train": trainer.fit_loop,
        "val": validation,
        "test": trainer.test_loop,
    }
    source, module = loops[loop]._data_source, trainer.lightning_module
    given, source.instance = source.instance, module
    return None if given is module else given


def prediction_source(trainer: Trainer) -> Any:
    """The loaders or the datamodule that `predict` was given, if any."""
    given = trainer.predict_loop._data_source.instance
    return None if given is trainer.lightning_module else given


def datamodule_of_call(trainer: Trainer) -> Any:
    """`trainer.datamodule` may be that of an earlier call."""
    selector = trainer._data_connector._datahook_selector
    return None if selector is None else selector.datamodule


def is_from_tuner(callback: Callback) -> bool:
    return getattr(callback, "_early_exit", False)


def end_training_batches(trainer: Trainer) -> None:
    """Make the training batch that has just run the epoch's last, with validation after it.

    The public ways to leave an epoch early all skip validation or end the fit.
    """
    progress = trainer.fit_loop.epoch_loop.batch_progress
    progress.is_last_batch = True
    trainer.val_check_batch = progress.current.ready


def set_max_epochs(trainer: Trainer, max_epochs: int) -> None:
    """A runner knows how many epochs it has only after its Trainer has started."""
    trainer.fit_loop.max_epochs = max_epochs


def set_max_steps(trainer: Trainer, max_steps: int) -> None:
    trainer.fit_loop.epoch_loop.max_steps = max_steps


def set_progress(trainer: Trainer, epochs: int, optimizer_steps: int) -> None:
    """`ckpt_path` would set these too, but then restarts the loops in the middle of an epoch."""
    steps = trainer.fit_loop.epoch_loop.manual_optimization.optim_step_progress
    for progress, done in ((trainer.fit_loop.epoch_progress, epochs), (steps, optimizer_steps)):
        for counters in (progress.total, progress.current):
            counters.load_state_dict(dict.fromkeys(counters.state_dict(), done))


def restart_at_epoch_start(trainer: Trainer, checkpoint: dict[str, Any], epochs: int) -> None:
    """Take the loops' state out of a checkpoint, which would restart them inside its last epoch."""
    loops = checkpoint.pop("loops")["fit_loop"]
    set_progress(trainer, epochs, checkpoint["global_step"])
    batches = loops["epoch_loop.batch_progress"]["total"]
    trainer.fit_loop.epoch_loop.batch_progress.total.load_state_dict(batches)


def set_logging_step(trainer: Trainer, step: int) -> None:
    """The step at which Lightning's own callbacks log."""
    trainer.fit_loop.epoch_loop._batches_that_stepped = step


def validate_at_epoch_end(trainer: Trainer) -> None:
    """Whatever `val_check_interval` says. Called once an epoch's loader is set up."""
    trainer.val_check_batch = trainer.num_training_batches


def validate_after_this_batch(trainer: Trainer) -> Callable[[], None]:
    """Returns the function that makes the epoch's end the next validation again."""
    trainer.val_check_batch = trainer.fit_loop.epoch_loop.batch_progress.current.ready
    return lambda: validate_at_epoch_end(trainer)


def is_in_training_step(module: LightningModule) -> bool:
    return module._current_fx_name == "training_step"


def count_optimizer_steps(trainer: Trainer, steps: int) -> None:
    """Add to `global_step` the steps that Lightning has not seen."""
    progress = trainer.fit_loop.epoch_loop.manual_optimization.optim_step_progress
    for _ in range(steps):
        progress.increment_ready()
        progress.increment_completed()


def show_to_callbacks(module: LightningModule, metrics: dict[str, float]) -> None:
    """What `log_dict(logger=False)` does at an epoch's end, less a millisecond for each metric."""
    dtype = torch.promote_types(torch.get_default_dtype(), torch.float32)
    module.trainer.callback_metrics.update(
        {
            name: torch.tensor(value, dtype=dtype, device=module.device)
            for name, value in metrics.items()
        }
    )


class LeanModule(LightningModule):
    """Skips bookkeeping that takes longer than a small training step. It has one batch hook."""

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "_current_fx_name":  # set some 30 times a step
            self.__dict__[name] = value
        else:
            super().__setattr__(name, value)

    def _on_before_batch_transfer(self, batch: Any, dataloader_idx: int = 0) -> Any:
        return batch

    def _apply_batch_transfer_handler(
        self, batch: Any, device: torch.device | None = None, dataloader_idx: int = 0
    ) -> Any:
        return self.transfer_batch_to_device(batch, device or self.device, dataloader_idx)


def note_sigterm_alone(trainer: Trainer) -> None:
    """Lightning's handler broadcasts, in the middle of whatever the other ranks exchange."""
    fields = vars(trainer._signal_connector)
    fields["_sigterm_notifier_fn"] = lambda *_: fields.update(received_sigterm=True)


def keep_in_place_at_teardown(strategy: Strategy) -> None:
    """Lightning ends by moving the module and the optimizers' state to the CPU. Once, skip that."""

    def teardown() -> None:
        del vars(strategy)["teardown"]
        optimizers, module = strategy.optimizers, strategy.lightning_module
        strategy.optimizers, vars(module)["cpu"] = [], lambda: module
        try:
            strategy.teardown()
        finally:
            strategy.optimizers = optimizers
            del vars(module)["cpu"]

    vars(strategy)["teardown"] = teardown


def ddp_options(strategy: DDPStrategy) -> dict[str, Any]:
    """The keywords that the strategy passes on to `DistributedDataParallel`."""
    return strategy._ddp_kwargs


def configure_ddp(
    strategy: DDPStrategy, options: dict[str, Any], earlier: DistributedDataParallel | None
) -> None:
    """Have the strategy wrap its module, with more options and an earlier wrapper's hook."""
    given, strategy._ddp_kwargs = strategy._ddp_kwargs, strategy._ddp_kwargs | options
    try:
        type(strategy).configure_ddp(strategy)
    finally:
        strategy._ddp_kwargs = given
    wrapper = strategy.model
    if not isinstance(wrapper, DistributedDataParallel) or wrapper._comm_hooks:
        return
    if earlier is not None and earlier._comm_hooks:
        hook, state = earlier._comm_hooks[0]
        wrapper.register_comm_hook(state, hook)
    else:  # Lightning registers the strategy's hook on CUDA alone
        parts = strategy._ddp_comm_state, strategy._ddp_comm_hook, strategy._ddp_comm_wrapper
        _register_ddp_comm_hook(wrapper, *parts)


def progress_in_checkpoint(epochs: int, steps: int) -> dict[str, Any]:
    """The entries of a checkpoint from which a fit goes on after these epochs and steps."""
    trainer = Trainer(accelerator="cpu", barebones=True)
    names = (f"{kind}_loop" for kind in ("fit", "validate", "test", "predict"))
    loops = {name: getattr(trainer, name).state_dict() for name in names}
    loop = loops["fit_loop"]
    for counts in loop["epoch_progress"].values():
        counts.update(dict.fromkeys(counts, epochs))
    automatic = loop["epoch_loop.automatic_optimization.optim_progress"]["optimizer"]["step"]
    for counts in (automatic, loop["epoch_loop.manual_optimization.optim_step_progress"]):
        counts["total"].update(ready=steps, completed=steps)
    return {"epoch": epochs, "global_step": steps, "loops": loops}


# torch

SCHEDULER_COUNTERS = ("_step_count", "_last_lr")


def forget_workers(loader: Any) -> None:
    """For a copy of a DataLoader, which would share the original's persistent workers."""
    loader._iterator = None


def remove_reducer_hooks(wrapper: DistributedDataParallel) -> None:
    wrapper._remove_autograd_hooks()


def module_of(parameters: list[Tensor]) -> nn.Module:
    """Unlike a `ParameterList`, it keeps a trained tensor that is no `Parameter` as it is."""
    module = nn.Module()
    module._parameters.update({str(index): parameter for index, parameter in enumerate(parameters)})  # type: ignore[misc]
    return module


def default_store() -> torch.distributed.Store:
    return torch.distributed.distributed_c10d._get_default_store()


def gives_sparse_gradient(node: Any) -> bool:
    """For a node of a backward pass."""
    if type(node).__name__.startswith("Embedding"):
        return getattr(node, "_saved_sparse", False)
    return type(node).__name__.startswith("Gather") and getattr(node, "_saved_sparse_grad", False)


def run_backward(roots: list[Tensor], gradients: list[Tensor]) -> None:
    """A backward pass that no `TorchFunctionMode` or redirection gets between."""
    torch.autograd.graph._engine_run_backward(
        tuple(roots),
        tuple(gradients),
        False,
        False,
        (),
        allow_unreachable=True,
        accumulate_grad=True,
    )


def redirect_backward_passes(run: Callable[..., None]) -> Callable[[], None]:
    """Every `backward` ends in this one function of torch's. Returns the function that undoes this.

    `run` gets the losses, the call to make with them or with scaled ones, and its keywords.
    """
    names = vars(torch.autograd)
    engine = names["_engine_run_backward"]

    def redirected(roots: Any, *args: Any, **kwargs: Any) -> Any:
        if not kwargs.get("accumulate_grad"):  # `autograd.grad`
            return engine(roots, *args, **kwargs)
        _, _, create_graph, inputs = args
        options = {"create_graph": create_graph, "inputs": inputs}
        return run(list(roots), lambda losses: engine(tuple(losses), *args, **kwargs), options)

    names["_engine_run_backward"] = redirected
    return lambda: names.update(_engine_run_backward=engine)


def watch_clipping(watch: Callable[[], None]) -> Callable[[], None]:
    """torch's clipping functions all call this helper, however they were imported.

    Returns the function that undoes this.
    """
    names, helper = vars(nn.utils.clip_grad), "_group_tensors_by_device_and_dtype"
    group = names[helper]

    def watched(*args: Any, **kwargs: Any) -> Any:
        watch()
        return group(*args, **kwargs)

    names[helper] = watched
    return lambda: names.update({helper: group})


def note_step_for_schedulers(optimizer: Any) -> None:
    """Or a scheduler that steps after a skipped step warns of the wrong order."""
    vars(optimizer)["_opt_called"] = True


def is_in_backward() -> bool:
    return torch._C._current_graph_task_id() != -1


def count_collectives() -> int:
    """The collective calls in the default process group so far."""
    group: Any = torch.distributed.group.WORLD
    backends = {backend.name(): backend for backend in map(group._get_backend, group._device_types)}
    counting = (backend for name, backend in backends.items() if name in ("gloo", "nccl"))
    return sum(backend._get_sequence_number_for_group() for backend in counting)


def redirect_calls(model: nn.Module, call: Callable[..., Any]) -> Callable[[], None]:
    """As `model.compile()` does, which cannot be undone. Returns the function that undoes this."""
    earlier, model._compiled_call_impl = model._compiled_call_impl, call
    if earlier is None:
        return lambda: delattr(model, "_compiled_call_impl")
    return lambda: setattr(model, "_compiled_call_impl", earlier)


def call_plainly(model: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
    """With its hooks, but past any redirection."""
    return model._call_impl(*args, **kwargs)


def is_view(tensor: Tensor) -> bool:
    return tensor._is_view()


def count_writes(tensor: Tensor) -> int:
    return 0 if nn.parameter.is_lazy(tensor) or tensor.is_inference() else tensor._version


def count_gradient_hooks(leaf: Tensor) -> int:
    return len(leaf._backward_hooks or ()) + len(leaf._post_accumulate_grad_hooks or ())


def undoing_fully_shard(model: nn.Module) -> Callable[[], None]:
    """Returns the function that takes a later `fully_shard` off the modules, but for parameters."""
    kinds = {module: type(module) for module in model.modules()}

    def undo() -> None:
        for module, kind in kinds.items():
            module.__class__ = kind
            _composable_state._module_state_mapping.pop(module, None)
            for name, value in list(vars(module).items()):
                if name.startswith(("__composable_api", "_is_fsdp_", "_fsdp_")):
                    del vars(module)[name]
                elif name.endswith("_hooks") and isinstance(value, dict):
                    for key in [key for key, hook in value.items() if _is_fsdps(hook)]:
                        del value[key]
                        module._forward_pre_hooks_with_kwargs.pop(key, None)

    return undo


def _is_fsdps(hook: Any) -> bool:
    return str(getattr(hook, "__module__", "")).startswith("torch.distributed.fsdp")
