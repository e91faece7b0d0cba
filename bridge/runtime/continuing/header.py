"""A saved state's metadata, by which it is found before anything is restored."""

from dataclasses import dataclass, field
from typing import Any

from bridge.runtime.continuing.fingerprint import Fingerprint


@dataclass
class Header:
    number: int
    title: str
    logdir: str
    command: str
    """The digest of the script's arguments."""
    fingerprint: Fingerprint | None
    """None in a state of format 1, which is known by its place among the trainings."""
    num_epochs: int
    """The epochs that were planned."""
    epoch: int = 0
    """The epochs that are done."""
    serial: int = 0
    """The order in which the folder's states were saved."""
    is_finished: bool = False
    is_stopped: bool = False
    """By an early stop that the restored runner would not know of, such as Lightning's."""
    last_step: int | None = None
    """If `max_steps` has ended it inside an epoch."""
    is_limited: bool = False
    """The Trainer left batches out, as for a smoke test."""
    files: dict[str, str] = field(default_factory=dict)
    """The digests of the checkpoints that it has left, by their paths from the logdir."""

    def to_store(self) -> dict[str, Any]:
        assert self.fingerprint is not None
        return vars(self) | {"fingerprint": self.fingerprint.to_store()}

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "Header":
        return cls(**{**stored, "fingerprint": Fingerprint.from_stored(stored["fingerprint"])})
