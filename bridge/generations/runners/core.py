"""What the runners of 21.x and 22.x do alike: their loggers, counters and events."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from bridge.base.numbers import numeric_items
from bridge.base.ranks import loop_size
from bridge.base.state import keys
from bridge.generations.runners.state import RunnerState
from bridge.runtime.events import LoopMethod
from bridge.utils.loaders import length_of, measured_batch_size, nominal_batch_size


class BaseRunner(RunnerState):
    """Goes first among the bases of a generation's `IRunner`."""

    _state_keys = keys(
        "loader_batch_len loader_sample_len loader_key is_train_loader is_valid_loader "
        "is_infer_loader loader_batch_size loader_batch_step loader_sample_step batch_size "
        "batch_metrics loader_metrics epoch_metrics need_early_stop",
        skipped_loaders="_skipped_loaders",
    )
    _run_epoch = LoopMethod()
    _run_loader = LoopMethod()

    def _init_runner_state(self, model: Any, engine: Any) -> None:
        self.model, self.engine = model, engine
        self.criterion = self.optimizer = self.scheduler = self.loaders = None
        self.callbacks, self.loggers = {}, {}

        self.loader = self.loader_key = self.batch = None
        self.is_train_loader, self.is_valid_loader, self.is_infer_loader = False, False, True
        self.loader_batch_size = self.loader_batch_len = self.loader_sample_len = 0
        self.loader_batch_step = self.loader_sample_step = self.batch_size = 0

        self.batch_metrics = defaultdict(None)
        self.loader_metrics = defaultdict(None)
        self.epoch_metrics = defaultdict(None)
        self.exception, self.need_early_stop = None, False
        self._skipped_loaders = []

    @property
    def seed(self) -> int:
        return 42

    @property
    def hparams(self) -> Mapping[str, Any]:
        return {}

    def get_loggers(self) -> dict[str, Any]:
        return {}

    # The runner as a logger that stands for all of its loggers

    def _call_loggers(self, method: str, /, *args: Any, **kwargs: Any) -> None:
        if self.engine is None or self.engine._host.keeps_curves:
            for logger in self.loggers.values():
                getattr(logger, method)(*args, **kwargs)

    def _log_image_to_trainer(self, tag: str, image: Any) -> None:
        if self.engine is not None:
            self.engine._host.log_image(f"{self.loader_key}/{tag}", image)

    def flush_log(self) -> None:
        self._call_loggers("flush_log")

    # Counters and metrics

    def _reset_epoch_metrics(self) -> None:
        self.epoch_metrics = defaultdict(None, _epoch_={})
        self._skipped_loaders = []

    def _reset_loader_counters(self, num_samples: int) -> None:
        self.is_train_loader = self.loader_key.startswith("train")
        self.is_valid_loader = self.loader_key.startswith("valid")
        self.is_infer_loader = not (self.is_train_loader or self.is_valid_loader)
        self.loader_batch_size = nominal_batch_size(self.loader) or 0
        self.loader_batch_len = length_of(self.loader) or 0
        self.loader_sample_len = num_samples
        self.loader_batch_step = self.loader_sample_step = 0
        self.loader_metrics = defaultdict(None)

    def _count_loader_batch(self) -> tuple[int, int]:
        """Start a batch. Returns the batches and the samples that it adds, over all ranks."""
        size = measured_batch_size(self.batch)
        self.batch_size = size = (self.loader_batch_size or 1) if size is None else size
        ranks = loop_size()
        self.loader_batch_step += ranks
        self.loader_sample_step += ranks * size
        self.batch_metrics = {}
        return ranks, ranks * size

    def _publish_loader_metrics(self, of_all_ranks: Mapping[str, Any]) -> None:
        self.loader_metrics.update(of_all_ranks)
        self.log_metrics(metrics=self.loader_metrics, scope="loader")
        metrics = self.loader_metrics
        self.epoch_metrics[self.loader_key] = {**metrics, **numeric_items(metrics)}

    # Events

    def _run_event(self, event: str) -> None:
        raise NotImplementedError

    def on_batch_start(self, runner: RunnerState) -> None:
        raise NotImplementedError

    def on_exception(self, runner: RunnerState) -> None:
        raise self.exception
