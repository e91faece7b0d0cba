"""The bookkeeping around events, which the loop did until 20.10.1 and the runner's `on_*` after."""

from typing import Any

from bridge.base.lookup import require_valid_loader
from bridge.errors import BridgeError, UsageError
from bridge.generations.experiments.stage import ExperimentRunner, refuse_training_loaders
from bridge.generations.v20.release import quirks
from bridge.generations.v20.state import StageFields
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


def epoch_seed(runner: ExperimentRunner, global_epoch: int) -> int:
    return runner.experiment.initial_seed + global_epoch + 1


def seed_epoch(runner: ExperimentRunner) -> None:
    set_global_seed(epoch_seed(runner, runner.state.global_epoch))


def check_loaders(state: StageFields) -> None:
    if state.loaders is None:
        raise UsageError("the stage has no loaders")
    for name, loader in state.loaders.items():
        if quirks().refuses_empty_loaders and length_of(loader) == 0:
            raise RunnerException(f"the loader `{name}` is empty")
    if not state.is_infer_stage:
        require_valid_loader(state.loaders, state.valid_loader)
    else:
        refuse_training_loaders(state.stage, state.loaders)


def enter_loader(runner: ExperimentRunner, loader: Any) -> None:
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


def size_loader(state: StageFields, loader: Any) -> None:
    size: Any = nominal_batch_size(loader)  # None if the loader does not say
    state.loader_batch_size, state.loader_sample_step = size, 0
    if not quirks().counts_real_samples:
        state.batch_size = state.loader_batch_size or 0
        head_start = state.global_epoch * state.loader_len * state.batch_size
        state.global_step = state.global_step or head_start


def count_samples(state: StageFields, batch: Any) -> None:
    counts_real_samples = quirks().counts_real_samples
    if counts_real_samples or not state.loader_batch_size:
        state.batch_size = measured_batch_size(batch) or state.loader_batch_size or 1
    if not counts_real_samples:
        state.global_step += state.batch_size
    state.global_sample_step += state.batch_size
    state.loader_sample_step += state.batch_size


def advance_epoch(state: StageFields) -> None:
    state.epoch += 1
    state.global_epoch += 1
