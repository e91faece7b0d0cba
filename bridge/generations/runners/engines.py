"""What the engines of 21.x and 22.x share: they ask the Trainer for hardware, and use its host."""

from collections.abc import Callable, Mapping
from typing import Any

import torch

from bridge.runtime.host import DETACHED, Host
from bridge.runtime.scaling import Scaling


class BaseEngine:
    _host: Host = DETACHED
    _asked: Mapping[str, Any] = {}
    """The fields of `Scaling` that it sets."""

    def _ask(self, **fields: Any) -> None:
        self._asked = {**self._asked, **fields}

    @property
    def _scaling(self: Any) -> Scaling:
        fields: dict[str, Any] = {"data_parallel": False, **self._asked}
        return Scaling(torch.device(self.device), **fields)

    def _attach(self, host: Host) -> None:
        self._host = host

    def spawn(self, fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Calls `fn` here, since the Trainer starts the processes."""
        return fn(*args, **kwargs)
