"""A 20.x runner or state, as the shared callbacks see it."""

from collections.abc import Mapping
from typing import Any

from bridge.callbacks.view import optional
from bridge.callbacks.wrapping import get_original_callback
from bridge.generations.experiments.view import ExperimentView
from bridge.generations.v20.state import StageFields


class SkipsValidation:
    """Mixin of a callback that can leave the validation loader out of an epoch."""

    def _skips_validation(self, runner: StageFields) -> bool:
        raise NotImplementedError


class View(ExperimentView):
    """Some fields were renamed within 20.x. A runner has both names, and a stand-in has one."""

    __slots__ = ()
    _getter = "get_attr"
    runner: StageFields

    @property
    def stage(self) -> str:
        return self.__renamed("stage", str, "stage_name")

    @property
    def epoch(self) -> int:
        return getattr(self.runner, "epoch", 1)

    @property
    def global_epoch(self) -> int:
        return self.runner.global_epoch

    @property
    def loader_name(self) -> str:
        return self.__renamed("loader_key", str, "loader_name")

    @property
    def loader_length(self) -> int:
        return self.runner.loader_len

    @property
    def is_train_loader(self) -> bool:
        flag = getattr(self.runner, "is_train_loader", None)  # the short way, for every batch
        return flag is True or self.__renamed("is_train_loader", bool, "need_backward_pass")

    is_training = is_train_loader

    @property
    def valid_metrics(self) -> Mapping[str, Any]:
        return self.runner.valid_metrics

    @property
    def unsaved(self) -> dict[str, Any]:
        """Without a logdir, the checkpoints `best` and `last`."""
        held = self.runner._unsaved = optional(self.runner, "_unsaved", dict, {})
        return held

    def has_validated(self, loader: str | None = None) -> bool:
        """False also where a callback has let another loader stand in for the validation loader."""
        return not self.is_left_out(loader) and not any(
            isinstance(callback, SkipsValidation) and callback._skips_validation(self.runner)
            for callback in map(get_original_callback, self.callbacks.values())
        )

    def end_quietly(self) -> None:
        self.runner.need_exception_reraise = False

    def __renamed(self, name: str, kind: type, earlier_name: str) -> Any:
        value = getattr(self.runner, name, None)
        return value if isinstance(value, kind) else getattr(self.runner, earlier_name, value)
