"""What a project gets in place of the helpers that are tied to bridge's runtime.

These are copied like any other definition. `REPLACES` says for which each one stands.
"""

import contextlib
import json
import os
import re
import shutil
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import torch
import yaml

from bridge.callbacks.packing import _entries, _load_each, load_weights
from bridge.config.files import _PlainLoader, _with_mappings
from bridge.config.reading import format_of

_HERE = __name__
_LOAD = "bridge.runtime.checkpoints.allowlist.load_plain"

REPLACES = {
    "bridge.base.files.replacing": f"{_HERE}.replacing",
    "bridge.callbacks.packing.pack_checkpoint": f"{_HERE}.pack_checkpoint",
    "bridge.callbacks.packing.unpack_checkpoint": f"{_HERE}.unpack_checkpoint",
    "bridge.config.files.load_config": f"{_HERE}.load_config",
    "bridge.config.files.load_ordered_yaml": f"{_HERE}.load_ordered_yaml",
    "bridge.generations.runners.checkpoints.save_checkpoint": f"{_HERE}.save_checkpoint",
    "bridge.generations.v19.components.save_checkpoint": f"{_HERE}.save_with_copies",
    "bridge.generations.v20.components.save_checkpoint": f"{_HERE}.save_with_copies",
    "bridge.generations.v22.checkpoints.load_checkpoint": _LOAD,
    "bridge.runtime.checkpoints.io.load_checkpoint": _LOAD,
}


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """Open a new file beside `path`, which replaces it once it is complete."""
    partial = Path(f"{os.fspath(path)}.{os.getpid()}.partial")
    partial.parent.mkdir(parents=True, exist_ok=True)
    try:
        with partial.open("wb") as stream:
            yield stream
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def pack_checkpoint(
    model: Any = None,
    criterion: Any = None,
    optimizer: Any = None,
    scheduler: Any = None,
    **kwargs: Any,
) -> dict[str, Any]:
    """The state of each component, beside the other keyword arguments."""
    parts = {"model": model, "criterion": criterion, "optimizer": optimizer, "scheduler": scheduler}
    return kwargs | {name: member.state_dict() for name, member in _entries(parts)}


def unpack_checkpoint(
    checkpoint: Mapping[str, Any],
    model: Any = None,
    criterion: Any = None,
    optimizer: Any = None,
    scheduler: Any = None,
) -> None:
    """Load the state of each component that is given."""
    if model is not None:
        load_weights(checkpoint, model)
    _load_each(checkpoint, criterion=criterion, optimizer=optimizer, scheduler=scheduler)


def save_checkpoint(checkpoint: Any, path: str | os.PathLike[str]) -> None:
    with replacing(path) as stream:
        torch.save(checkpoint, stream)


def save_with_copies(
    checkpoint: Any,
    logdir: str | os.PathLike[str],
    suffix: str,
    is_best: bool = False,
    is_last: bool = False,
    special_suffix: str = "",
    saver_fn: Callable[[Any, str], Any] = save_checkpoint,
) -> str:
    """Write `{suffix}.pth`, and its copies `best` and `last` if asked. Returns its path."""
    os.makedirs(logdir, exist_ok=True)
    saver_fn(checkpoint, path := f"{logdir}/{suffix}.pth")
    for name, is_wanted in (("best", is_best), ("last", is_last)):
        if is_wanted and name + special_suffix != suffix:
            shutil.copyfile(path, f"{logdir}/{name}{special_suffix}.pth")
    return path


class _ExponentLoader(_PlainLoader):
    """Reads `1e-3` as a number, which plain YAML does not."""


_ExponentLoader.add_implicit_resolver(
    "tag:yaml.org,2002:float",
    re.compile(r"^[-+]?[0-9][0-9_]*(\.[0-9_]*)?[eE][-+]?[0-9]+$"),
    list("-+0123456789"),
)


def load_ordered_yaml(
    stream: Any, Loader: Any = None, object_pairs_hook: Callable[..., Any] = OrderedDict
) -> Any:
    """Read YAML. `Loader` is accepted, but Python tags are never run."""
    return _with_mappings(yaml.load(stream, _ExponentLoader), object_pairs_hook)


def load_config(
    path: str | os.PathLike[str],
    ordered: bool = False,
    data_format: str | None = None,
    encoding: str = "utf-8",
) -> Any:
    """Read a YAML or JSON file. `1e-3` in YAML is a number only if `ordered`."""
    file = Path(path)
    content = file.read_bytes() if encoding == "utf-8" else file.read_text(encoding)
    if format_of(file, data_format) == "json":
        data = json.loads(content, object_pairs_hook=OrderedDict if ordered else dict)
    else:
        data = load_ordered_yaml(content) if ordered else yaml.load(content, _PlainLoader)
    return {} if data is None else data
