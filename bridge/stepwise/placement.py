"""Where a pipeline runs. It is kept outside the pipeline, whose constructor may be skipped."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import torch
from lightning_utilities import apply_to_collection

from bridge.runtime.host import DETACHED, Host


@dataclass
class Placement:
    home: torch.device | None = None
    """Where the net was before training."""

    host: Host = DETACHED

    @property
    def has_moved(self) -> bool:
        return self.host.device not in (None, self.home)

    def follow_net(self, batch: Any) -> Any:
        """Move the tensors that lay with the net. Others, such as lengths on the CPU, stay."""
        if not self.has_moved:
            return batch
        return apply_to_collection(batch, torch.Tensor, self._move, allow_frozen=True)

    def _move(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor.to(self.host.device) if tensor.device == self.home else tensor


_current: ContextVar[Placement | None] = ContextVar("placement", default=None)


def current_placement() -> Placement:
    """Outside training, one that does what plain PyTorch does."""
    return _current.get() or Placement()


@contextlib.contextmanager
def placed(placement: Placement) -> Iterator[None]:
    token = _current.set(placement)
    try:
        yield
    finally:
        _current.reset(token)
