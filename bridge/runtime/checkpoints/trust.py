"""The user's word that checkpoints may be unpickled, which runs the code that they name."""

import contextlib
import os

from bridge.base.environment import with_variables

# In the environment, so that it reaches other ranks and whatever else a command starts.
VARIABLE = "BRIDGE_TRUST_CHECKPOINTS"
FLAG = "--trust-checkpoints"


def checkpoints_are_trusted() -> bool:
    return os.environ.get(VARIABLE) == "1"


def trusting_checkpoints(trusted: bool | None) -> contextlib.AbstractContextManager[None]:
    """None leaves it to the environment. True also covers the project's own `torch.load` calls."""
    changes = {} if trusted is None else {VARIABLE: str(int(trusted))}
    if trusted and "TORCH_FORCE_WEIGHTS_ONLY_LOAD" not in os.environ:
        changes["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"
    return with_variables(**changes)
