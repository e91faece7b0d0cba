"""What the runtime and the metrics need to know of the other processes of a run."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from torch import distributed as dist

from bridge.errors import UnsupportedError
from bridge.notices import notify
from bridge.utils.distributed import all_gather, get_rank, get_world_size
from bridge.utils.misc import get_utcnow_time
from bridge.utils.numbers import numeric_items

STARTED_AT = "BRIDGE_STARTED_AT"


@dataclass
class Share:
    """This rank's part in the loader that is running."""

    can_pool: bool = False
    """The ranks shared the loader out, and all have come to its end."""

    samples: int = 0
    split_among: int = 1
    """The number of devices that each batch is split among, as under DataParallel."""


share = Share()
_stamp: str | None = None


@contextlib.contextmanager
def own_share() -> Iterator[None]:
    """For a stage that may run inside a loader of another."""
    outer = vars(share).copy()
    try:
        yield
    finally:
        vars(share).update(outer)


def launched_world_size() -> int:
    """The number of processes that a launcher started, known before they have met."""
    return int(os.environ.get("WORLD_SIZE", 1)) if "RANK" in os.environ else 1


def is_main_process() -> bool:
    if get_rank() >= 0:
        return get_rank() == 0
    return launched_world_size() == 1 or os.environ["RANK"] == "0"


@contextlib.contextmanager
def going_first(is_first: bool) -> Iterator[None]:
    """Lets one rank download or cache something before the others look for it."""
    if not is_first and get_world_size() > 1:
        dist.barrier()
    yield
    if is_first and get_world_size() > 1:
        dist.barrier()


def run_stamp() -> str:
    """The time in the name of a dated logdir. Processes started later are told the same."""
    global _stamp
    if launched_world_size() == 1:
        _stamp = get_utcnow_time()
    elif STARTED_AT in os.environ:
        _stamp = os.environ[STARTED_AT]
    else:
        problem = "each process would date `baselogdir` by its own clock"
        raise UnsupportedError(problem, fix="pass --logdir")
    return _stamp


def stamp_for_ranks() -> str:
    return _stamp or get_utcnow_time()


def agreed(metrics: Mapping[Any, Any]) -> dict[Any, Any]:
    """The same loader metrics on every rank: where they differ, the mean weighted by samples."""
    if get_world_size() == 1:
        return dict(metrics)
    gathered = all_gather((numeric_items(metrics), share.samples))
    merged = dict(metrics)
    for name in dict.fromkeys(name for values, _ in gathered for name in values):
        having = [(values[name], weight) for values, weight in gathered if name in values]
        merged[name] = weighted_mean(having)
        if not str(name).startswith("_") and len({repr(value) for value, _ in having}) > 1:
            notify(
                f"each rank computed `{name}` on its own share, and they are averaged by samples: "
                "that is exact for a mean, but not for a score such as AUC or F1"
            )
    return merged


def weighted_mean(pairs: list[tuple[float, int]]) -> float:
    pairs = [it for it in pairs if it[1]] or pairs[:1]
    first = pairs[0][0]
    if all(value == first for value, _ in pairs) or len(pairs) == 1:
        return first
    return sum(value * weight for value, weight in pairs) / sum(weight for _, weight in pairs)
