"""Where a stage keeps its checkpoints, and what it takes from those of others."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass
class Handover:
    logdir: str
    name: str
    """Of the stage's folder there."""
    global_seed: int | None = None
    """What `seed_everything` is given before the module is built."""

    weights_from: str | None = None
    """The model has these weights before any code of the user's sees it."""
    at_start: Mapping[str, str] = field(default_factory=dict)
    """The files that parts such as `model` and `optimizer` are loaded from as the stage starts."""
    counts_from: str | None = None
    """The checkpoint whose epochs and batches this stage counts on from."""
    epochs_evaluated: int = 0
    """Those of the stages since then, which have trained nothing."""
    keeps_frozen: bool = False
    """Parameters stay frozen from one stage to the next."""

    is_script: bool = False
    """Its optimizer may be another in another run, and the script goes on with its model."""
    may_decay: bool = False
    """Another run's optimizer may have a weight decay, where this one's has none."""
    criterion_may_vary: bool = False
    saves_counts: bool = False
    """Its `.pth` files hold the numbers of batches and samples."""
    is_one_of_several: bool = False
    is_followed: bool = False
    gives_optimizer: bool = False
    """A later stage goes on from this one's optimizer or scheduler."""

    def checkpoint(self, name: str) -> str:
        return f"{self.folder}/{name}.ckpt"

    @property
    def folder(self) -> str:
        return f"{self.logdir.rstrip('/')}/{self.name}/checkpoints"
