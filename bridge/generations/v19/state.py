"""`RunnerState`: everything that 19.x callbacks see of a stage."""

import os
from collections import OrderedDict, defaultdict
from pathlib import Path
from typing import Any

from torch.optim import Optimizer

from bridge.base.state import keys
from bridge.callbacks.ranking import worst_score
from bridge.generations.experiments.metric_manager import MetricManager
from bridge.generations.v19.release import quirks
from bridge.runtime.host import DETACHED, Host
from bridge.utils.frozen import FrozenClass
from bridge.utils.misc import get_attr
from bridge.utils.timing import TimeManager

_ENDLESS = 2**31 - 1


class RunnerState(FrozenClass):
    """Frozen: a field of the user's must be declared as a keyword argument."""

    _state_keys = keys(
        "epoch stage_epoch step batch_size loader_len loader_name loss lr momentum "
        "need_backward early_stop phase",
        unsaved_best="_unsaved_best",
    )
    _host: Host = DETACHED
    _unsaved_best: dict[str, Any] | None = None
    """Without a logdir, the best epoch's checkpoint, for the next stage to start from."""

    def __init__(
        self,
        *,
        device: Any = None,
        model: Any = None,
        criterion: Any = None,
        optimizer: Any = None,
        scheduler: Any = None,
        logdir: str | os.PathLike[str] | None = None,
        stage: str = "infer",
        num_epochs: int = 1,
        main_metric: str = "loss",
        minimize_metric: bool = True,
        valid_loader: str = "valid",
        verbose: bool = False,
        checkpoint_data: dict[str, Any] | None = None,
        batch_consistant_metrics: bool = True,
        **kwargs: Any,
    ) -> None:
        self.stage, self.num_epochs, self.verbose = stage, num_epochs, verbose
        if quirks().no_epochs_means_endless:
            self.num_epochs = num_epochs or _ENDLESS
        self.logdir: Any = None if logdir is None else Path(logdir)
        self.checkpoint_data = checkpoint_data or {}
        self.model, self.device = model, device
        self.criterion, self.optimizer, self.scheduler = criterion, optimizer, scheduler

        self.epoch = self.stage_epoch = self.step = self.loader_len = self.batch_size = 0
        self.loader_name: Any = None
        self.loaders: Any = None
        self.loader: Any = None
        self.phase: Any = None
        self.input: Any = None
        self.output: Any = None
        self.loss: Any = None
        self.model_grads: dict[str, Any] = {}
        self.need_backward = self.early_stop = False

        self.valid_loader, self.main_metric = valid_loader, main_metric
        self.minimize_metric = minimize_metric
        self.metrics = self.metric_manager = MetricManager(
            valid_loader, main_metric, minimize_metric, batch_consistant_metrics
        )
        self.timer = TimeManager()
        self.loggers: Any = OrderedDict()
        by_key = not isinstance(optimizer, Optimizer)
        self.lr: Any = defaultdict(type(None)) if by_key else None
        self.momentum: Any = defaultdict(type(None)) if by_key else None

        for name, value in kwargs.items():
            setattr(self, name, value)
        self.exception: Any = None
        self.need_reraise_exception = True
        self._freeze()

    @property
    def epoch_log(self) -> int:
        return self.epoch + 1

    @property
    def stage_epoch_log(self) -> int:
        return self.stage_epoch + 1

    def get_key(self, key: str, inner_key: Any = None) -> Any:
        """A field, or one item of it."""
        return get_attr(self, key, inner_key)

    def set_key(self, value: Any, key: str, inner_key: Any = None) -> None:
        """Set a field, or one item of it."""
        if inner_key is not None:
            getattr(self, key)[inner_key] = value
        else:
            setattr(self, key, value)

    def _handle_runner_metrics(self) -> None:
        values = dict(self.timer.elapsed)
        for name, field in (("_base/lr", self.lr), ("_base/momentum", self.momentum)):
            for key, value in field.items() if isinstance(field, dict) else ((None, field),):
                if value is not None:
                    values[name if key is None else f"{name}/{key}"] = value
        if "_timers/batch_time" in values:
            values["_timers/_fps"] = self.batch_size / max(values["_timers/batch_time"], 1e-9)
        self.metrics.add_batch_value(metrics_dict=values)

    # The runner calls a `_pre` hook before an event's callbacks, and a `_post` hook after them.

    def on_epoch_start_pre(self) -> None:
        self.metrics.begin_epoch()

    def on_loader_start_pre(self) -> None:
        self.metrics.begin_loader(self.loader_name)

    def on_batch_start_pre(self) -> None:
        self.metrics.begin_batch()

    def on_batch_end_post(self) -> None:
        self._handle_runner_metrics()
        self.metrics.end_batch()

    def on_loader_end_pre(self) -> None:
        if quirks().means_published == "before":
            self.metrics.end_loader()
        elif quirks().means_published == "twice":
            self.metrics.publish_means()

    def on_loader_end_post(self) -> None:
        if quirks().means_published != "before":
            self.metrics.end_loader()

    def on_epoch_end_pre(self) -> None:
        if self.stage.startswith("infer"):
            return
        if self.valid_loader in self._host.skipped_loaders:
            # Users' callbacks read the main metric in every epoch. This one never wins.
            self.metrics.valid_values = {self.main_metric: worst_score(self.minimize_metric)}
            self.metrics.is_best = False
        else:
            self.metrics.end_epoch_train()

    def _do_nothing(self) -> None: ...

    on_stage_start_pre = on_stage_start_post = on_stage_end_pre = on_stage_end_post = _do_nothing
    on_epoch_start_post = on_epoch_end_post = on_loader_start_post = _do_nothing
    on_batch_start_post = on_batch_end_pre = on_exception_pre = on_exception_post = _do_nothing


class CoreState(RunnerState):
    """`catalyst.core._State`, which by default trains without end and without validation."""

    def __init__(
        self, *, num_epochs: Any = None, valid_loader: str = "train", **kwargs: Any
    ) -> None:
        super().__init__(num_epochs=num_epochs, valid_loader=valid_loader, **kwargs)
