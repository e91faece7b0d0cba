"""The bookkeeping around events, which the loop did until 20.10.1 and the runner's `on_*` after."""

from typing import Any

from bridge.base.lookup import require_valid_loader
from bridge.errors import BridgeError, UsageError
from bridge.generations.v20.release import quirks
from bridge.runtime.stage import is_training_loader
from bridge.utils.loaders import (
    length_of,
    measured_batch_size,
    nominal_batch_size,
    set_sampler_epoch,
)
from bridge.utils.misc import maybe_recursive_call
from bridge.utils.seeding import set_global_seed


class RunnerException(BridgeError):
    """A loader that cannot be run."""

    def __init__(self, message: str) -> None:
        super().__init__(message)


def seed_epoch(runner: Any) -> None:
    set_global_seed(runner.experiment.initial_seed + runner.state.global_epoch + 1)


def check_loaders(state: Any) -> None:
    if state.loaders is None:
        raise UsageError("the stage has no loaders")
    for name, loader in state.loaders.items():
        if quirks().refuses_empty_loaders and length_of(loader) == 0:
            raise RunnerException(f"the loader `{name}` is empty")
    if not state.is_infer_stage:
        require_valid_loader(state.loaders, state.valid_loader)
    if state.is_infer_stage and any(map(is_training_loader, state.loaders)):
        fix = "rename the stage, or the loaders that start with `train`"
        raise UsageError(f"the stage `{state.stage}` infers, and cannot train", fix=fix)


def enter_loader(runner: Any, loader: Any) -> None:
    state = runner.state
    state.loader_len = length_of(loader) or 0
    for kind in ("train", "valid", "infer"):
        setattr(state, f"is_{kind}_loader", state.loader_key.startswith(kind))
    if quirks().runner_hears_events:
        size_loader(state, loader)
    maybe_recursive_call(runner.model, "train", mode=state.is_train_loader)
    if quirks().runner_hears_events or not state.is_infer_stage:
        set_sampler_epoch(loader, state.epoch)
    seed_epoch(runner)


def size_loader(state: Any, loader: Any) -> None:
    state.loader_batch_size, state.loader_sample_step = nominal_batch_size(loader), 0
    if not quirks().counts_real_samples:
        state.batch_size = state.loader_batch_size or 0
        head_start = state.global_epoch * state.loader_len * state.batch_size
        state.global_step = state.global_step or head_start


def count_samples(state: Any, batch: Any) -> None:
    if quirks().counts_real_samples or not state.loader_batch_size:
        state.batch_size = measured_batch_size(batch) or state.loader_batch_size or 1
    if not quirks().counts_real_samples:
        state.global_step += state.batch_size
    state.global_sample_step += state.batch_size
    state.loader_sample_step += state.batch_size


def advance_epoch(state: Any) -> None:
    state.epoch += 1
    state.global_epoch += 1
