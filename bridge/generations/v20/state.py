"""The fields that callbacks read and write: on a `State` until 20.05.1, then on the runner."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bridge.base.distributed import get_rank
from bridge.base.state import keys
from bridge.generations.v20.release import quirks
from bridge.runtime.host import DETACHED, Host
from bridge.utils.misc import get_attr

_UNLIMITED_EPOCHS = 2**31 - 1


def _other_name_of(field: str) -> Any:
    return property(
        lambda state: getattr(state, field), lambda state, value: setattr(state, field, value)
    )


class IRunnerLegacy:
    """The names that fields had in earlier releases."""

    batch_in = _other_name_of("input")
    batch_out = _other_name_of("output")
    loader_name = _other_name_of("loader_key")
    loader_step = _other_name_of("loader_batch_step")
    need_backward_pass = _other_name_of("is_train_loader")
    stage_name = _other_name_of("stage")


class StageFields(IRunnerLegacy):
    """Mixin: everything that starts afresh with a stage."""

    _state_keys = keys(
        "epoch global_epoch global_batch_step global_sample_step global_step loader_len "
        "valid_metrics best_valid_metrics is_best_valid loader_key is_train_loader "
        "is_valid_loader is_infer_loader loader_batch_size loader_batch_step loader_sample_step "
        "batch_size batch_metrics loader_metrics epoch_metrics need_early_stop",
        unsaved="_unsaved",
    )
    experiment: Any
    resume: Any
    autoresume: Any
    phase: Any
    batch_metrics: dict[str, Any]
    loader_metrics: dict[str, Any]
    epoch_metrics: dict[str, Any]
    valid_metrics: dict[str, Any]
    best_valid_metrics: dict[str, Any]
    _host: Host = DETACHED
    _unsaved: dict[str, Any]
    """Without a logdir, the checkpoints `best` and `last`."""

    def _prepare_inner_state(
        self,
        stage: str = "infer",
        device: Any = None,
        model: Any = None,
        criterion: Any = None,
        optimizer: Any = None,
        scheduler: Any = None,
        callbacks: Any = None,
        loaders: Any = None,
        logdir: Any = None,
        num_epochs: int | None = 1,
        main_metric: str = "loss",
        minimize_metric: bool = True,
        valid_loader: str = "valid",
        checkpoint_data: dict[str, Any] | None = None,
        is_check_run: bool = False,
        verbose: bool = False,
        **kwargs: Any,
    ) -> None:
        self.device, self.model = device, model
        self.criterion, self.optimizer, self.scheduler = criterion, optimizer, scheduler
        self.callbacks, self.loaders = callbacks or {}, loaders
        self.stage, self.is_infer_stage = stage, stage.startswith("infer")
        self.num_epochs = _UNLIMITED_EPOCHS if num_epochs is None else num_epochs
        self.main_metric, self.minimize_metric = main_metric, minimize_metric
        self.valid_loader, self.verbose, self.is_check_run = valid_loader, verbose, is_check_run
        self.expdir: Any = None
        self.logdir = None if logdir is None else Path(logdir)
        self.checkpoint_data = checkpoint_data or {}
        self.__reset_position()
        self.__reset_results()
        for name, value in kwargs.items():
            setattr(self, name, value)

    def __reset_position(self) -> None:
        self.epoch = self.global_epoch = 1
        self.global_batch_step = self.global_sample_step = 0
        self.loader_batch_step = self.loader_sample_step = 0
        self.loader_len = self.loader_batch_size = self.batch_size = 0
        if not quirks().counts_real_samples:
            self.global_step = 0
        if quirks().runner_hears_events:
            self.loader: Any = None
        self.loader_key: Any = None
        self.is_train_loader = self.is_valid_loader = False
        self.is_infer_loader = quirks().predict_loader_resets_runner
        self.distributed_rank = get_rank()
        self.is_distributed_worker = self.distributed_rank > 0
        self.is_distributed_master = not self.is_distributed_worker

    def __reset_results(self) -> None:
        self.input: Any = None
        self.output: Any = None
        for kind in ("batch", "loader", "epoch", "valid", "best_valid"):
            setattr(self, f"{kind}_metrics", defaultdict(None))
        self.is_best_valid = self.need_early_stop = False
        self.need_exception_reraise = True
        self.exception: BaseException | None = None

    def get_attr(self, key: str, inner_key: Any = None) -> Any:
        """A field, or one item of it."""
        return get_attr(self, key, inner_key)

    def set_attr(self, value: Any, key: str, inner_key: Any = None) -> None:
        """Set a field, or one item of it."""
        if inner_key is not None:
            getattr(self, key)[inner_key] = value
        else:
            setattr(self, key, value)

    def _freeze(self) -> None:
        """Fields can always be added."""

    _unfreeze = _freeze


class State(StageFields):
    """One stage's fields. Any further keyword becomes one."""

    def __init__(self, **fields: Any) -> None:
        self._unsaved = {}
        self._prepare_inner_state(**fields)


def metrics_of(epoch_metrics: Mapping[str, Any], loader: str) -> dict[str, Any]:
    """One loader's share of the flat epoch metrics. `valid` also gets those of `valid_clean`."""
    own = (item for item in epoch_metrics.items() if item[0].startswith(loader))
    return {name.replace(f"{loader}_", ""): value for name, value in own}
