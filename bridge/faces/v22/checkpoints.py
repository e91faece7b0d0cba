"""The checkpoint helpers of `catalyst.utils` that are 22.x's own."""

import os
from typing import Any

from bridge.runtime.host import DETACHED


def save_checkpoint(checkpoint: Any, path: str | os.PathLike[str]) -> None:
    DETACHED.save(checkpoint, path)
