"""The attributes of a 21.x or 22.x runner that callbacks read and write."""

from typing import Any

Metrics = dict[str, Any]


class RunnerState:
    """The type of a callback's `runner`. The runners extend it, so callbacks import no runner."""

    model: Any
    criterion: Any
    optimizer: Any
    scheduler: Any
    engine: Any
    loaders: Any
    callbacks: dict[Any, Any]
    loggers: dict[str, Any]

    loader: Any
    loader_key: Any
    is_train_loader: bool
    is_valid_loader: bool
    is_infer_loader: bool
    loader_batch_size: int
    loader_batch_len: int
    loader_sample_len: int
    loader_batch_step: int
    loader_sample_step: int
    batch: Any
    batch_size: int

    batch_metrics: Metrics
    loader_metrics: Metrics
    epoch_metrics: Metrics

    exception: Any
    need_early_stop: bool
    _skipped_loaders: list[str]
    _engine_flags: tuple[str, ...] = ()
    """The flags, such as `fp16`, that were given beside an engine."""

    def log_metrics(self, *args: Any, **kwargs: Any) -> None: ...
    def log_image(self, tag: str, image: Any, *args: Any, **kwargs: Any) -> None: ...
    def log_artifact(self, *args: Any, **kwargs: Any) -> None: ...
    def log_hparams(self, *args: Any, **kwargs: Any) -> None: ...
