"""The Trainer that a stage gets when the user brings none."""

import contextlib
import copy
import inspect
import logging
import os
import warnings
from collections.abc import Iterator
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.accelerators import CUDAAccelerator
from lightning.pytorch.callbacks import Checkpoint, ProgressBar
from lightning.pytorch.plugins.environments import ClusterEnvironment, LightningEnvironment
from lightning.pytorch.strategies import DDPStrategy, Strategy
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from bridge.errors import BridgeError, suggest
from bridge.notices import notify
from bridge.runtime.coordination import processes, sync_points
from bridge.runtime.data_parallel import DataParallelStrategy
from bridge.runtime.fast_path import NoProfiler
from bridge.runtime.fsdp.strategy import ShardStrategy, asks_for_shards
from bridge.runtime.loop.progress_bar import EpochSummary, Opening, StageProgressBar
from bridge.runtime.loop.requirements import NO_SANITY_CHECK, refuse_deepspeed, refuse_unfit_trainer
from bridge.runtime.scaling import (
    count_devices,
    data_parallel_devices,
    trainer_arguments,
    uses_gpus,
)
from bridge.runtime.stage import Stage
from bridge.settings import run_settings

# Advice that is wrong for a runner, or is about Lightning's own use of torch.
_NOISE = (
    r"Found \d+ module\(s\) in eval mode",
    r"Total length of `list` across ranks is zero",
    r"It is recommended to use `self.log.*sync_dist=True",
    r"GPU available but not used",
    r"The number of training batches \(\d+\) is smaller than the logging interval",
    r"`isinstance\(treespec, LeafSpec\)` is deprecated",
)


def build_trainer(stage: Stage, options: dict[str, Any]) -> Trainer:
    """A Trainer that adds nothing to what Catalyst did, then the user's `options` over that."""
    _check_names(options)
    arguments: dict[str, Any] = {
        "max_epochs": -1,
        "logger": False,
        "enable_checkpointing": False,
        "enable_model_summary": False,
        "enable_progress_bar": stage.trains or stage.is_verbose,
        "inference_mode": False,
        "profiler": None if options.get("barebones") else NoProfiler(),
        "detect_anomaly": torch.is_anomaly_enabled(),
        **trainer_arguments(stage.scaling, options),
    }
    refuse_deepspeed(strategy := arguments.get("strategy", "auto"))
    ranks = 1 if run_settings.is_apart_from_ranks else start_ranks(arguments)
    if run_settings.is_apart_from_ranks:
        arguments |= {"devices": _own_device(arguments), "num_nodes": 1, "strategy": "auto"}
    elif ranks > 1:
        arguments["strategy"] = _strategy_for_ranks(strategy, ranks, stage.scaling.backend)
        sync_points.exchange("starts a training")  # a process group would wait for ever
    elif asks_for_shards(strategy, ranks):
        notify("one device holds the whole model: --trainer.devices N shards it over N")
        arguments["strategy"] = "auto"
    elif isinstance(strategy, Strategy):
        arguments["strategy"] = copy.copy(strategy)  # each stage's Trainer takes one over
    elif gpus := data_parallel_devices(stage.scaling, options):
        arguments["strategy"] = DataParallelStrategy(gpus)
    arguments["plugins"] = _with_environment(arguments, ranks)
    given = options.get("callbacks") or []
    callbacks: list[Callback] = [*(given if isinstance(given, list) else [given])]
    if not all(isinstance(callback, Callback) for callback in callbacks):
        raise BridgeError("the Trainer's `callbacks` must be Lightning callbacks")
    if arguments["enable_progress_bar"] and not any(isinstance(c, ProgressBar) for c in callbacks):
        callbacks.append(StageProgressBar(stage.title))
    if "enable_checkpointing" not in options and any(isinstance(c, Checkpoint) for c in callbacks):
        arguments["enable_checkpointing"] = True
    arguments["callbacks"] = [Opening(stage), *callbacks, EpochSummary(stage)]
    try:
        trainer = Trainer(**arguments)
    except (MisconfigurationException, TypeError, ValueError) as error:
        raise BridgeError(
            f"Lightning refuses the Trainer's arguments {options}: {error}"
        ) from error
    refuse_unfit_trainer(trainer)
    return trainer


def _check_names(options: dict[str, Any]) -> None:
    known = inspect.signature(Trainer).parameters
    for name in options:
        if name not in known:
            raise BridgeError(f"the Trainer has no argument `{name}`", fix=suggest(name, known))
    if options.get("num_sanity_val_steps"):
        raise BridgeError(
            f"--trainer.num_sanity_val_steps is refused: {NO_SANITY_CHECK}", fix="leave it out"
        )


def start_ranks(arguments: dict[str, Any]) -> int:
    """Start the processes that a Trainer's arguments ask for, unless they run; return how many."""
    per_node = count_devices(arguments.get("accelerator", "auto"), arguments.get("devices", 1))
    nodes = count_devices("cpu", arguments.get("num_nodes", 1))
    processes.start(per_node, nodes)
    return per_node * nodes


def _own_device(arguments: dict[str, Any]) -> Any:
    """The one among a Trainer's `devices` that is this rank's."""
    accelerator, devices = arguments["accelerator"], arguments["devices"]
    if not uses_gpus(accelerator):
        return 1
    gpus = CUDAAccelerator.parse_devices(-1 if devices == "auto" else devices) or [0]
    return [gpus[int(os.environ.get("LOCAL_RANK", 0)) % len(gpus)]]


def _strategy_for_ranks(strategy: Any, ranks: int, backend: str | None) -> Any:
    if asks_for_shards(strategy, ranks):
        return ShardStrategy(ranks)
    if not isinstance(strategy, str) or not strategy.startswith(("auto", "ddp")):
        return copy.copy(strategy)
    if any(word in strategy for word in ("spawn", "fork", "notebook")):
        notify(f"each rank repeats the command, as with `ddp`; `{strategy}` is for bridge.wrap")
    return DDPStrategy(process_group_backend=backend)


def _with_environment(arguments: dict[str, Any], ranks: int) -> list[Any]:
    """Lightning would go by the job's variables, which may describe other tasks than our ranks."""
    given = arguments.get("plugins") or []
    plugins = list(given) if isinstance(given, list | tuple) else [given]
    own = [*plugins, getattr(arguments.get("strategy"), "cluster_environment", None)]
    if any(isinstance(plugin, ClusterEnvironment) for plugin in own):
        return plugins
    environment = LightningEnvironment() if ranks == 1 else processes.cluster_environment()
    return plugins if environment is None else [*plugins, environment]


@contextlib.contextmanager
def quiet_lightning() -> Iterator[None]:
    """Keep Lightning's tips and start-up lines, which every stage would repeat, off the console."""
    logger = logging.getLogger("lightning.pytorch.utilities.rank_zero")
    level = logger.level
    logger.setLevel(logging.WARNING)
    for message in _NOISE:
        warnings.filterwarnings("ignore", message=message)
    try:
        yield
    finally:
        logger.setLevel(level)
