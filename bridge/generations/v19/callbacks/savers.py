"""What the checkpoint callbacks of one stage know of each other, in 19.x and 20.x."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from bridge.base.state import Stateful, keys
from bridge.callbacks.ranking import beats
from bridge.runtime.host import DETACHED, Host

# A stage has a host of its own, and a 19.x callback has no other way to find its neighbours.
_BY_STAGE: WeakKeyDictionary[Host, WeakSet["Saver"]] = WeakKeyDictionary()


class Saver(Stateful):
    """Mixin: a stage's savers share one folder, and give an epoch's file the same name."""

    _state_keys = keys(earlier_best="_earlier_best")
    _host: Host = DETACHED

    _earlier_best: Mapping[str, Any] | None = None
    """The metrics of the `best.pth` that a resumed stage found, until an epoch beats them."""

    def _kept_paths(self) -> Iterable[str]:
        return ()

    def _join_stage(self, host: Host) -> None:
        self._earlier_best = None
        if host is not DETACHED:
            _BY_STAGE.setdefault(host, WeakSet()).add(self)

    def __savers(self, host: Host) -> list["Saver"]:
        return [self, *_BY_STAGE.get(host, ())]

    def _discard(self, path: str, *, has_twin: bool = False) -> None:
        """Remove a file and its `_full` twin, unless a saver still keeps it."""
        if not any(path in it._kept_paths() for it in self.__savers(self._host)):
            self._host.remove(path)
            if has_twin:
                self._host.remove(f"{path.removesuffix('.pth')}_full.pth")

    def _beats_earlier_best(self, state: Any, scores: Mapping[str, Any]) -> bool:
        name = state.main_metric
        for earlier in filter(None, (it._earlier_best for it in self.__savers(state._host))):
            if not beats(scores[name], earlier[name], state.minimize_metric):
                return False
        self._earlier_best = None
        return True


def lies_in_logdir(path: Any, logdir: Any) -> bool:
    """Whether a checkpoint is in the folder that this run saves to."""
    folder = os.path.dirname(os.path.realpath(path))
    return logdir is not None and folder == os.path.realpath(Path(logdir, "checkpoints"))
