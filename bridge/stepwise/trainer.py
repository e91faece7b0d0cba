"""The entry point: checks the arguments, and hands a pipeline to the runtime."""

import os
from numbers import Integral
from typing import Any

from bridge.base.numbers import as_number
from bridge.errors import UnsupportedError, UsageError
from bridge.runtime.signals import ending_on_sigterm
from bridge.settings import run_settings, trainer_options
from bridge.stepwise.folder import RunFolder
from bridge.stepwise.pipeline import BasicPipeline
from bridge.stepwise.stage import PipelineStage
from bridge.stepwise.stopping import Patience

_UNLIMITED = -1
_SET_ELSEWHERE = {
    "gradient_clip_val": "give the pipeline a `grad_fn`",
    "gradient_clip_algorithm": "give the pipeline a `grad_fn`",
    "accumulate_grad_batches": "override `train_step`",
    "val_check_interval": "set `ckpt_freq`",
    "check_val_every_n_epoch": "set `ckpt_freq`",
    "limit_train_batches": "set `ckpt_freq` or `max_steps`",
    "limit_val_batches": "shorten the validation batcher",
    "overfit_batches": "shorten the training batcher",
    "fast_dev_run": "pass max_steps=1",
}
_MINIMA = ("min_steps", "min_epochs")
_PARTS_OF_THE_LOOP = ("log", "validate", "checkpoint", "check_stop")


class BasicTrainer:
    """Trains a pipeline until `patience` validations in a row bring no strict improvement.

    Every `ckpt_freq` steps it validates, saves, steps the scheduler and checks for a stop.
    """

    def __init__(
        self,
        pipeline: BasicPipeline,
        save_dir: str | os.PathLike[str],
        ckpt_freq: int,
        patience: int,
        scheduler: Any = None,
        val_mode: str | None = None,
    ) -> None:
        if not isinstance(pipeline, BasicPipeline):
            raise UsageError(f"`pipeline` must be a BasicPipeline, not {type(pipeline).__name__}")
        if val_mode not in (None, "loss", "score"):
            raise UsageError(f'`val_mode` must be "loss" or "score", not {val_mode!r}')
        if as_number(patience) is None:
            raise UsageError(f"`patience` must be a number of validations, not {patience!r}")
        self._pipeline = pipeline
        self._save_dir = save_dir
        self._ckpt_freq = _count_of_steps("ckpt_freq", ckpt_freq, least=1)
        self._patience = patience
        self._sched = scheduler
        self._val_mode = val_mode

    def train(self, **trainer_arguments: Any) -> None:
        """Takes the arguments of Lightning's Trainer. `max_steps` counts calls of `train_step`."""
        with ending_on_sigterm():
            try:
                self._train(run_settings.trainer_options | trainer_arguments)
            finally:
                self._pipeline.terminate()

    def _train(self, options: dict[str, Any]) -> None:
        for name in (part for part in _PARTS_OF_THE_LOOP if hasattr(type(self), part)):
            raise UnsupportedError(
                f"{type(self).__name__} defines `{name}`, which would never be called",
                fix="move its code into the pipeline, or into a Lightning callback",
            )
        for name, fix in _SET_ELSEWHERE.items():
            if name in options:
                raise UnsupportedError(f"`{name}` does not apply to a pipeline", fix=fix)
        if options.get("num_sanity_val_steps"):
            fix = "call the pipeline's `validate` first"
            raise UnsupportedError("`num_sanity_val_steps` does not apply to a pipeline", fix=fix)
        limit = options.get("max_steps")
        max_steps = None if limit in (None, _UNLIMITED) else _count_of_steps("max_steps", limit, 0)
        folder = RunFolder(self._save_dir, self._pipeline)
        folder.refuse_if_used()
        steps, epochs = (_count_of_steps(name, options.pop(name, None) or 0, 0) for name in _MINIMA)
        patience = Patience(self._patience, self._val_mode, steps, epochs)
        stage = PipelineStage(
            self._pipeline, folder, patience, self._sched, self._ckpt_freq, max_steps
        )
        # Lightning's `max_steps` would count optimizer steps, and its default is 1000 epochs.
        options["max_steps"] = _UNLIMITED
        if options.get("max_epochs") is None:
            options["max_epochs"] = _UNLIMITED
        with trainer_options(lambda: options):
            stage.run()


def _count_of_steps(name: str, value: Any, least: int) -> int:
    is_whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if not is_whole or int(value) < least:
        raise UsageError(f"`{name}` must be a whole number of at least {least}, not {value!r}")
    return int(value)
