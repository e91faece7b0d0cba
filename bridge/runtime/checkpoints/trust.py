"""The user's word that checkpoints may be unpickled, which runs the code that they name."""

import contextlib
import os
from collections.abc import Iterator

# In the environment, so that it reaches other ranks and whatever else a command starts.
VARIABLE = "BRIDGE_TRUST_CHECKPOINTS"
FLAG = "--trust-checkpoints"


def checkpoints_are_trusted() -> bool:
    return os.environ.get(VARIABLE) == "1"


@contextlib.contextmanager
def trusting_checkpoints(trusted: bool | None) -> Iterator[None]:
    """None leaves it to the environment. True also covers the project's own `torch.load` calls."""
    changes = {} if trusted is None else {VARIABLE: str(int(trusted))}
    if trusted and "TORCH_FORCE_WEIGHTS_ONLY_LOAD" not in os.environ:
        changes["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"
    earlier = {name: os.environ[name] for name in changes if name in os.environ}
    os.environ.update(changes)
    try:
        yield
    finally:
        for name in changes:
            os.environ.pop(name, None)
        os.environ.update(earlier)
