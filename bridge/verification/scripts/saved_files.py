"""The numbers in a file that a script has saved, such as its predictions or its weights."""

import contextlib
import csv
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from bridge.runtime.continuing.manifest import FOLDER
from bridge.verification.trace import CLOCKED, Weights

_MOST_BYTES = 2**28


def arrays_in(path: Path) -> Weights | None:
    """None for a file of another kind, and none of them for one that cannot be read."""
    readers = {".npy": np.load, ".npz": np.load, ".pt": _load, ".pth": _load, ".csv": _columns}
    read: Any = readers.get(path.suffix)
    if read is None or FOLDER in path.parts[-3:] or not path.is_file():
        return None
    try:
        return dict(_arrays(read(path), "")) if path.stat().st_size <= _MOST_BYTES else {}
    except Exception:  # the comparison says that it was left out
        return {}


def _load(path: Path) -> Any:
    return torch.load(path, "cpu", weights_only=False)  # this process has just written it


def _columns(path: Path) -> dict[str, Any]:
    """Those that hold only numbers."""
    with open(path, newline="", encoding="utf-8") as file:
        rows = [row for row in csv.reader(file) if row]
    columns = {}
    for number, (heading, *cells) in enumerate(zip(*rows, strict=True), 1):
        with contextlib.suppress(ValueError):
            float(heading)
            heading, cells = f"column {number}", [heading, *cells]
        with contextlib.suppress(ValueError):
            columns[heading] = np.array([float(cell or "nan") for cell in cells])
    return columns


def _arrays(content: Any, name: str) -> Iterator[tuple[str, torch.Tensor]]:
    if isinstance(content, nn.Module):
        content = content.state_dict()
    if isinstance(content, list | tuple):
        content = {str(index): item for index, item in enumerate(content)}
    if isinstance(content, torch.Tensor):
        yield name, content.detach()
    elif isinstance(content, np.ndarray) and content.dtype.kind in "biuf":
        yield name, torch.from_numpy(content.astype("float64"))
    elif isinstance(content, Mapping):
        for key, item in content.items():
            # An optimizer numbers its state in the order of its groups, which a port may change.
            if isinstance(key, str) and not CLOCKED.search(key):
                yield from _arrays(item, f"{name}.{key}" if name else key)
