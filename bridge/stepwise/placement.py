"""Where a pipeline runs. The default does what plain PyTorch does."""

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

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A pipeline that is saved or copied while it trains does not take the Trainer along."""
        return Placement, ()
