"""The checkpoint helper of `catalyst.utils` that 21.x and 22.x share."""

import os
from typing import Any

from bridge.runtime.host import DETACHED


def save_checkpoint(checkpoint: Any, path: str | os.PathLike[str]) -> None:
    DETACHED.save(checkpoint, path)
