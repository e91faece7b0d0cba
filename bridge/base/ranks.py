"""What the runtime and the metrics need to know of the other processes of a run."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from torch import distributed as dist

from bridge.base.distributed import all_gather, get_rank, get_world_size
from bridge.base.numbers import numeric_items
from bridge.notices import notify

STARTED_AT = "BRIDGE_STARTED_AT"


@dataclass
class Share:
    """This rank's share of the running loader."""

    can_pool: bool = False
    """The loader was split among the ranks, and all have finished it."""

    is_part: bool = False
    """A loader is running, and the other ranks run different rows of it."""

    samples: int = 0
    split_among: int = 1
    """The number of devices that each batch is split among, as under DataParallel."""

    project_ranks: int = 1
    """The number of ranks, if the project itself has asked for them."""


@dataclass
class _Logdirs:
    """What this process knows of the log folders, which must be the same on all ranks."""

    stamp: str | None = None
    """The timestamp in the name of the latest dated logdir."""

    aliases: dict[str, str] = field(default_factory=dict)
    """Rank 0's folder, for each of this rank's that has another name."""


share = Share()
_logdirs = _Logdirs()


@contextlib.contextmanager
def own_share() -> Iterator[None]:
    """Restore `share` afterwards, for a stage that may run inside another's loader."""
    outer = vars(share).copy()
    try:
        yield
    finally:
        vars(share).update(outer)


def launched_world_size() -> int:
    """Return the number of processes that a launcher started, even before they connect."""
    return int(os.environ.get("WORLD_SIZE", 1)) if "RANK" in os.environ else 1


def loop_rank() -> int:
    """Return the rank to add to a seed: -1, as in one process, unless the loader is split."""
    return get_rank() if share.is_part else -1


def loop_size() -> int:
    """Return the number of ranks that the running loader is split among."""
    return get_world_size() if share.is_part else 1


def alias_folder(own: str | os.PathLike[str], first_ranks: str | os.PathLike[str]) -> None:
    _logdirs.aliases[os.path.abspath(own)] = os.fspath(first_ranks)


def on_first_rank(path: str | os.PathLike[str]) -> str | os.PathLike[str]:
    """Translate a path in this rank's log folder to rank 0's, the only one that is written."""
    for own, first_ranks in _logdirs.aliases.items():
        if Path(os.path.abspath(path)).is_relative_to(own):
            return os.path.normpath(os.path.join(first_ranks, os.path.relpath(path, own)))
    return path


def is_main_process() -> bool:
    if get_rank() >= 0:
        return get_rank() == 0
    return launched_world_size() == 1 or os.environ["RANK"] == "0"


@contextlib.contextmanager
def going_first(is_first: bool) -> Iterator[None]:
    """Let one rank download or cache something before the others look for it."""
    if not is_first and get_world_size() > 1:
        dist.barrier()
    yield
    if is_first and get_world_size() > 1:
        dist.barrier()


def utc_stamp(format: str = "%y%m%d.%H%M%S") -> str:
    return datetime.now(timezone.utc).replace(tzinfo=None).strftime(format)


def run_stamp() -> str:
    """Return the timestamp for a dated logdir, which is the same on all ranks."""
    is_inherited = launched_world_size() > 1 and STARTED_AT in os.environ
    _logdirs.stamp = os.environ[STARTED_AT] if is_inherited else utc_stamp()
    return _logdirs.stamp


def stamp_for_ranks() -> str:
    return _logdirs.stamp or utc_stamp()


def agreed(metrics: Mapping[Any, Any]) -> dict[Any, Any]:
    """Return the same loader metrics on every rank: where they differ, their mean by samples."""
    if get_world_size() == 1:
        return dict(metrics)
    gathered = all_gather((numeric_items(metrics), share.samples))
    merged = dict(metrics)
    for name in dict.fromkeys(name for values, _ in gathered for name in values):
        having = [(values[name], weight) for values, weight in gathered if name in values]
        merged[name] = weighted_mean(having)
        if not str(name).startswith("_") and len({repr(value) for value, _ in having}) > 1:
            notify(
                f"each rank computed another `{name}`, and they are averaged by samples: "
                "that is exact for a mean, but not for a score such as AUC or F1"
            )
    return merged


def weighted_mean(pairs: list[tuple[float, int]]) -> float:
    pairs = [pair for pair in pairs if pair[1]] or pairs[:1]
    first = pairs[0][0]
    if all(value == first for value, _ in pairs) or len(pairs) == 1:
        return first
    return sum(value * weight for value, weight in pairs) / sum(weight for _, weight in pairs)
