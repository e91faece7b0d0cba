"""An epoch's loaders, divided between Lightning's training loop and its evaluation loop."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import torch

from bridge.runtime.loop.loader_sequence import LoaderSequence
from bridge.runtime.loop.mid_epoch import MidEpochValidation
from bridge.runtime.loop.session import Session
from bridge.runtime.stage import Stage, is_training_loader


def split_loaders(names: Iterable[str]) -> tuple[list[str], list[str]]:
    """Those up to the last training loader, and the rest."""
    listed = list(names)
    ends = (index for index, name in enumerate(listed, 1) if is_training_loader(name))
    split = max(ends, default=0)
    return listed[:split], listed[split:]


class Plan:
    """`is_limited` says whether the Trainer limits the evaluation's batches."""

    def __init__(
        self,
        stage: Stage,
        session: Session,
        loaders: Mapping[str, Any],
        names: list[str],
        is_limited: bool,
    ) -> None:
        self._stage, self._session = stage, session
        training, validation = split_loaders(names)
        sequence = partial(LoaderSequence, stage, session, loaders)
        self._new_validation = partial(sequence, validation, counts_idle_steps=is_limited)
        self.names = names
        self.training = sequence(training, counts_idle_steps=True)
        self.validation = self._new_validation()
        self.mid_epoch: MidEpochValidation | None = None
        self.has_ended = False
        """The runner has heard of the epoch's end."""

    def pause_training(self) -> MidEpochValidation:
        self.mid_epoch = MidEpochValidation(self._stage)
        self.mid_epoch.enter_context(self._session.replicas.paused())
        self.mid_epoch.enter_context(self._session.losses.paused())
        self.validation.on_loader_start = self.mid_epoch.note_resets
        return self.mid_epoch

    def resume_training(self) -> bool:
        """After a validation in the middle of a loader. False if that has stopped the training."""
        assert self.mid_epoch is not None
        self.mid_epoch.close()
        self.mid_epoch, session = None, self._session
        session.host.mid_epoch_step = session.limits.batches
        try:
            with torch.enable_grad():
                stops = self._stage.follow_validation(unfinished=self.training.name)
        finally:
            session.host.mid_epoch_step = None
        if session.limits.decide_stop(bool(session.replicas.most(stops))):
            return False
        self.validation = self._new_validation()
        return True
