"""The checkpoint helpers of `catalyst.utils` that are 22.x's own."""

import json
import os
import zipfile
from pathlib import Path
from typing import Any

from bridge.generations.runners.checkpoints import save_checkpoint as save_checkpoint
from bridge.notices import notify
from bridge.runtime.checkpoints import io as checkpoint_io

_BEST = ".best.pth"


def load_checkpoint(path: str | os.PathLike[str]) -> Any:
    """Read a checkpoint onto the CPU."""
    checkpoint = checkpoint_io.load_checkpoint(path)
    if (best := _real_best_beside(Path(path))) is not None:
        notify(f"{path} holds the last epoch, as Catalyst 22 wrote it; the best is {best}")
    return checkpoint


def _real_best_beside(path: Path) -> Path | None:
    """The numbered file that is ranked first, if `path` is called the best and differs from it."""
    if not path.name.endswith(_BEST):
        return None
    try:
        ranking = path.with_name(f"{path.name.removesuffix(_BEST)}.storage.json")
        record = json.loads(ranking.read_bytes())
        first = path.with_name(Path(record["storage"][0]["logpath"]).name)
        differs = "earlier_best" not in record and _checksums(first) != _checksums(path)
    except (OSError, ValueError, LookupError, TypeError, zipfile.BadZipFile):
        return None
    return first if differs else None


def _checksums(path: Path) -> list[int]:
    with zipfile.ZipFile(path) as archive:
        return [member.CRC for member in archive.infolist() if "/data/" in member.filename]
