"""Makes a metric that saw one rank's share of a loader answer for the whole loader."""

import contextlib
import copy
import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, TypeVar, cast

from torch import Tensor

from bridge.base import ranks
from bridge.base.distributed import all_gather

State = dict[str, Any]
_Method = TypeVar("_Method", bound=Callable[..., Any])


class Poolable:
    """A metric or a meter. Those that it holds as attributes are pooled with it."""

    _totalled: ClassVar[tuple[str, ...]] = ()
    """The attributes that add up: numbers, arrays, lists with an item per batch, dicts of them."""

    _set_by_first_batch: ClassVar[tuple[str, ...]] = ()
    """The attributes that the first batch sets, and that a rank without batches lacks."""

    def _shard(self) -> State:
        names = self._totalled + self._set_by_first_batch
        return {name: _portable(vars(self).get(name)) for name in names}

    def _snapshot(self) -> State:
        """The attributes, safe from later updates in place."""
        state = dict(vars(self))
        for name in state.keys() & self._totalled:
            state[name] = _copied(state[name])
        return state

    def _merge(self, shards: list[State]) -> State:
        merged = {name: total([shard[name] for shard in shards]) for name in self._totalled}
        return merged | {name: shards[0][name] for name in self._set_by_first_batch}


def _copied(value: Any) -> Any:
    duplicate = value.clone() if isinstance(value, Tensor) else copy.copy(value)
    if isinstance(duplicate, dict):
        duplicate.update({key: _copied(item) for key, item in duplicate.items()})
    return duplicate


def _portable(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _portable(item) for key, item in value.items()}
    return value.detach().cpu() if isinstance(value, Tensor) else value


def total(shards: list[Any]) -> Any:
    """The shards' sum. Lists are interleaved, which restores the loader's order of batches."""
    given = [shard for shard in shards if shard is not None]
    if not given:
        return None
    if isinstance(given[0], Mapping):
        keys = dict.fromkeys(itertools.chain(*given))
        return {key: total([shard.get(key) for shard in given]) for key in keys}
    if isinstance(given[0], list):
        return [item for turn in itertools.zip_longest(*given) for item in turn if item is not None]
    return functools.reduce(operator.add, given)


def of_all_ranks(state: Any) -> Any:
    """The `total` of a state that is not kept in a metric. Every rank must ask."""
    return total(all_gather(_portable(state))) if ranks.share.can_pool else state


def means_of_all_ranks(meters: Mapping[str, Any], weight: str = "n") -> dict[str, Any]:
    """Each meter's `mean`, also of those that only another rank has. Every rank must ask."""
    if not ranks.share.can_pool:
        return {name: meter.mean for name, meter in meters.items()}
    pairs = {name: [(meter.mean, getattr(meter, weight))] for name, meter in meters.items()}
    return {name: ranks.weighted_mean(means) for name, means in of_all_ranks(pairs).items()}


def joint_moments(shards: list[State], weight: str) -> State:
    """`mean`, `m_s` (the sum of squared deviations) and `std`, of values with these weights."""
    filled = [shard for shard in shards if shard[weight]]
    count = sum(shard[weight] for shard in filled)
    if len(filled) < 2:
        return (filled or shards)[0]
    mean = sum(shard["mean"] * shard[weight] for shard in filled) / count
    m_s = sum(shard["m_s"] + shard[weight] * (shard["mean"] - mean) ** 2 for shard in filled)
    std = (m_s / (count - 1)) ** 0.5 if count > 1 else math.nan
    return {weight: count, "mean": mean, "m_s": m_s, "std": std}


def _parts(holder: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Poolable]]:
    if isinstance(holder, Poolable):
        yield path, holder
        holder = {
            name: value for name, value in vars(holder).items() if name not in holder._totalled
        }
    if isinstance(holder, Mapping | list | tuple):
        for key, item in holder.items() if isinstance(holder, Mapping) else enumerate(holder):
            yield from _parts(item, (*path, key))


def metrics_in(holder: Any) -> list[Poolable]:
    """Every metric and meter in a metric, or in lists and dicts of them."""
    return [part for _, part in _parts(holder)]


@contextlib.contextmanager
def pooled(metrics: Any) -> Iterator[None]:
    """Inside, a metric, or a list or dict of them, holds the state of all ranks.

    Once a shared-out loader has ended, every rank must enter. At any other time it does nothing.
    """
    if not ranks.share.can_pool:
        yield
        return
    parts = dict(_parts(metrics))
    gathered = all_gather({path: part._shard() for path, part in parts.items()})
    own = [(part, copy.copy(vars(part))) for part in parts.values()]
    ranks.share.can_pool = False
    try:
        for path, part in parts.items():
            vars(part).update(part._merge([rank[path] for rank in gathered if path in rank]))
        yield
    finally:
        ranks.share.can_pool = True
        for part, attributes in own:
            vars(part).update(attributes)


def over_all_ranks(method: _Method) -> _Method:
    """For a `compute` that gathered from the other ranks in Catalyst too."""

    @functools.wraps(method)
    def compute(self: Poolable) -> Any:
        with pooled(self):
            return method(self)

    return cast(_Method, compute)
