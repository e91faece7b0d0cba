"""A runner's state inside a Trainer's own checkpoints, for `fit(ckpt_path=...)`."""

import os
import secrets
from typing import Any

import numpy as np
from lightning.pytorch import LightningModule

from bridge.base.secrets import Secrets
from bridge.errors import UnsupportedError
from bridge.runtime import internals
from bridge.runtime.components import members_of
from bridge.runtime.continuing.manifest import FORMAT_VERSION
from bridge.runtime.continuing.matching import WITHOUT_VARIABLE, not_waived
from bridge.runtime.continuing.progress import EpochEnd
from bridge.runtime.continuing.state import StageState
from bridge.runtime.loop.runner_files import RankedFiles, list_files
from bridge.runtime.loop.session import Session
from bridge.runtime.stage import Stage

KEY = "bridge"


class ResumableState:
    """Made once a stage has started, since only what changes from then on is stored."""

    def __init__(
        self, module: LightningModule, stage: Stage, session: Session, salt: str | None = None
    ) -> None:
        self._trainer, self._stage, self._host = module.trainer, stage, session.host
        self._salt = salt or secrets.token_hex(8)
        counters = {"rhythm": session.limits, "reporter": session.host.reporter}
        self._state = StageState(module, stage, counters, self._secrets, with_callbacks=False)

    def _secrets(self) -> Secrets:
        return Secrets(os.environ, salt=self._salt)

    def capture(self, end: EpochEnd) -> dict[str, Any]:
        """Called on every rank. Its tensors are those of the checkpoint, and take no more room."""
        return self._state.capture()[KEY] | {
            "format_version": FORMAT_VERSION,
            "salt": self._salt,
            "epochs_done": end.epochs_done,
            "files": list_files(self._stage) if self._trainer.is_global_zero else [],
            "schedulers": [
                _numbers_of(scheduler) for scheduler in members_of(self._stage.scheduler)
            ],
        }

    def restore(self, checkpoint: dict[str, Any]) -> None:
        """Lightning then loads the weights, the optimizers and its own callbacks."""
        own = checkpoint[KEY]
        files = RankedFiles(self._stage, own["files"])
        if lost := not_waived(self._state.restore(checkpoint, own["epochs_done"], files.relocate)):
            raise UnsupportedError(
                f"`ckpt_path` cannot restore this state of the project: {', '.join(lost)}",
                fix="give its holder `state_dict` and `load_state_dict` for the next run; if it "
                f"does not shape the result, name it in {WITHOUT_VARIABLE}",
            )
        # A scheduler that has trained before may have moved where the saved one had not.
        schedulers = members_of(self._stage.scheduler)
        for scheduler, numbers in zip(schedulers, own["schedulers"], strict=False):
            vars(scheduler).update(numbers)
        self._trainer.strategy.barrier()  # the other ranks have looked at the files
        if self._trainer.is_global_zero:
            files.put_back(self._host.remove)
        internals.restart_at_epoch_start(self._trainer, checkpoint, own["epochs_done"])


def _numbers_of(scheduler: Any) -> dict[str, Any]:
    attributes = vars(scheduler).items()
    return {name: value for name, value in attributes if type(value) in (bool, int, float)}


def salt_of_resumable(checkpoint: dict[str, Any]) -> str:
    """Refuses a checkpoint from which the training would not go on exactly."""
    own = checkpoint.get(KEY, {})
    if "epochs_done" not in own or "optimizer_states" not in checkpoint:
        raise UnsupportedError(
            "`ckpt_path` needs a whole checkpoint of a wrapped runner from the end of an epoch, "
            "since a runner cannot take a loader up in the middle",
            fix="save with ModelCheckpoint(save_on_train_epoch_end=True), or start from these "
            "weights with `bridge.WrappedRunner.load_from_checkpoint`",
        )
    if own["format_version"] > FORMAT_VERSION:
        raise UnsupportedError("a newer bridge wrote this checkpoint", fix="upgrade bridge")
    return own["salt"]


def make_rates_plain(checkpoint: dict[str, Any]) -> None:
    """Catalyst's schedulers set NumPy numbers, which `weights_only` would refuse to load."""
    for state in checkpoint.get("optimizer_states", ()):
        for group in state.get("param_groups", ()):
            group.update({name: _plain(value) for name, value in group.items()})


def _plain(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_plain, value))
    return value.item() if isinstance(value, np.generic) else value
