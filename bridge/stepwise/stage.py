"""A pipeline as a stage of the runtime. Its epoch is `ckpt_freq` steps and a validation."""

import contextlib
import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import torch
from lightning.pytorch.utilities.seed import isolate_rng
from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import ReduceLROnPlateau

from bridge.base.distributed import get_world_size
from bridge.base.numbers import numeric_items
from bridge.errors import UsageError
from bridge.notices import notify
from bridge.runtime.components import as_one_module
from bridge.runtime.host import Host
from bridge.runtime.loggers.console import say
from bridge.runtime.loop.launch import run_stage
from bridge.runtime.scaling import Scaling
from bridge.runtime.stage import Stage
from bridge.stepwise.folder import RunFolder
from bridge.stepwise.pipeline import BasicPipeline
from bridge.stepwise.placement import Placement
from bridge.stepwise.sharing import DealtBatches, mean_over_ranks, of_first_rank, seed_ranks_apart
from bridge.stepwise.stopping import Patience

_SMOOTHING = 0.99


class _Turns(list[int]):
    """Stands in for a loader. The pipeline draws its own batches, so none is fetched ahead."""

    def __init__(self, for_each_rank: int, batch_size: int | None = None) -> None:
        super().__init__([0] * (for_each_rank * get_world_size()))
        self.batch_size = batch_size


class Endings(NamedTuple):
    """What ends a pipeline's run, or lowers its rate before that."""

    patience: Patience
    scheduler: Any
    max_steps: float


class PipelineStage(Stage):
    needs_gradients = True  # `validate` turns them off itself, if it wants to
    is_verbose = trains = prints_metrics = True
    seeds_its_loop = False
    num_epochs = 1
    logdir = None  # its folder serves one run

    def __init__(
        self,
        pipeline: BasicPipeline,
        folder: RunFolder,
        patience: Patience,
        scheduler: Any,
        ckpt_freq: int,
        max_steps: int | None,
    ) -> None:
        self.runner = self._pipeline = pipeline
        self.title = str(pipeline.name)
        self._folder, self._patience, self._scheduler = folder, patience, scheduler
        self._ckpt_freq = ckpt_freq
        self._max_steps = math.inf if max_steps is None else max_steps
        self._home = _device_of(self.model)
        self._placement = Placement(self._home)
        self._until_first_step, self._until_end = contextlib.ExitStack(), contextlib.ExitStack()
        self._dealt: DealtBatches | None = None
        self._loaders: dict[str, _Turns] = {}
        self._turns: Any = ()
        self._is_training = self._has_stopped = False
        self._step = 0
        self._step_log: dict[str, float] = {}
        self._smoothed: dict[str, float] = {}
        self._validation: dict[str, float] | None = None

    def run(self) -> None:
        with self._placing_pipelines(), self._until_end, self._until_first_step:
            self._until_end.callback(self._folder.close)
            # As it starts, Lightning repeats an earlier `seed_everything`.
            self._until_first_step.enter_context(isolate_rng(torch.cuda.is_initialized()))
            run_stage(self)

    @contextlib.contextmanager
    def _placing_pipelines(self) -> Iterator[None]:
        """A pipeline may leave its steps to others that it holds."""
        pipelines = [self._pipeline, *self._attributes(BasicPipeline).values()]
        for pipeline in pipelines:
            pipeline._placement = self._placement
        try:
            yield
        finally:
            for pipeline in pipelines:
                vars(pipeline).pop("_placement", None)

    @property
    def endings(self) -> Endings:
        return Endings(self._patience, self._scheduler, self._max_steps)

    @property
    def preferred_device(self) -> torch.device:
        return self._home

    @property
    def scaling(self) -> Scaling:
        return Scaling(self._home, data_parallel=False)

    @property
    def callbacks(self) -> Mapping[Any, Any]:
        return {}

    @property
    def model(self) -> Any:
        net = getattr(self._pipeline, "_net", None)
        return net if isinstance(net, nn.Module) else self._attributes(nn.Module)

    @property
    def optimizer(self) -> Any:
        return {"_opt": getattr(self._pipeline, "_opt", None), **self._attributes(Optimizer)}

    def _attributes(self, kind: type) -> dict[str, Any]:
        return {
            name: value for name, value in vars(self._pipeline).items() if isinstance(value, kind)
        }

    @property
    def loaders(self) -> Mapping[str, Any]:
        return self._loaders

    @property
    def epochs_left(self) -> int:
        """One more, as far as anyone knows."""
        return int(not self._has_stopped and self._step < self._max_steps)

    @property
    def loss(self) -> float | None:
        return self._smoothed.get("loss") if self._is_training else None

    @property
    def batch_metrics(self) -> Mapping[str, Any]:
        return self._step_log

    @property
    def epoch_metrics(self) -> Mapping[str, Mapping[str, Any]]:
        return {"valid": self._validation or {}}

    def attach(self, host: Host) -> None:
        self._placement.host = host

    def start(self, num_epochs: int | None) -> None:
        criterion = getattr(self._pipeline, "_criterion", None)
        if self._placement.has_moved and isinstance(criterion, nn.Module):
            criterion.to(self._placement.host.device)
        if get_world_size() > 1:
            if not any(True for _ in _parameters_of(self.model)):
                raise UsageError(
                    "the pipeline has no net to keep alike on the ranks", fix="keep it in `_net`"
                )
            self._dealt = self._until_end.enter_context(DealtBatches(self._pipeline).standing_in())

    def start_epoch(self) -> None:
        steps = int(min(self._ckpt_freq, self._max_steps - self._step))
        batch_size = getattr(self._pipeline, "_batch_size", None)
        self._loaders = {"train": _Turns(steps, batch_size), "valid": _Turns(1)}
        self._validation = None

    def start_evaluation(self) -> None:
        self._loaders = {"valid": _Turns(1)}

    def start_loader(self, name: str, loader: Any) -> None:
        self._until_first_step.close()
        self._is_training, self._turns = name == "train", loader

    def batches(self) -> Iterator[Any]:
        return iter(self._turns)

    def run_batch(self, batch: Any) -> None:
        if self._is_training:
            self._train()
        else:
            self._validate()

    def _train(self) -> None:
        self._step_log = mean_over_ranks(_numbers(self._pipeline.train_step(), "train_step"))
        self._step += 1
        self._folder.log(self._step_log, self._step)
        self._show_progress()
        if self._step == 1 and self._dealt is not None and not self._dealt.was_read:
            notify(
                "`train_step` draws its own data, which is not dealt out: ranks whose own "
                "generators are seeded alike repeat each other's work"
            )
            seed_ranks_apart()

    def _show_progress(self) -> None:
        key = "loss" if "loss" in self._step_log else "reward"
        if (value := self._step_log.get(key)) is not None:
            earlier = self._smoothed.get(key, value)
            self._smoothed[key] = _SMOOTHING * earlier + (1 - _SMOOTHING) * value
        self._placement.host.show(self._smoothed)

    def _validate(self) -> dict[str, float]:
        self._validation = of_first_rank(_numbers(self._pipeline.validate(), "validate"))
        self._folder.log(self._validation, self._step, prefix="val_")
        values = " | ".join(f"val_{key}={value:.4g}" for key, value in self._validation.items())
        say(f"Step {self._step}: {values}")
        return self._validation

    def end_epoch(self) -> None:
        # Lightning may leave validation out when a callback stops it.
        log = self._validate() if self._validation is None else self._validation
        metric = self._patience.metric_of(log)
        self._folder.save(self._step, metric)
        if isinstance(self._scheduler, ReduceLROnPlateau):
            self._scheduler.step(metric)
        elif self._scheduler is not None:
            self._scheduler.step()
        self._has_stopped = self._patience.runs_out_at(metric, self._step)

    def end_loader(self) -> None: ...
    def end(self) -> None: ...
    def fail(self, exception: BaseException) -> None: ...


def _parameters_of(model: Any) -> Iterator[nn.Parameter]:
    module = as_one_module(model)
    return iter(()) if module is None else module.parameters()


def _device_of(model: Any) -> torch.device:
    return next((parameter.device for parameter in _parameters_of(model)), torch.device("cpu"))


def _numbers(log: Any, method: str) -> dict[str, float]:
    if not isinstance(log, Mapping):
        raise UsageError(f"`{method}` must return a dict of numbers, not {type(log).__name__}")
    return numeric_items(log)
