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

    _settled: ClassVar[tuple[str, ...]] = ()
    """The attributes that the first batch sets, and that a rank without batches lacks."""

    def _shard(self) -> State:
        return {name: _portable(vars(self).get(name)) for name in self._totalled + self._settled}

    def _snapshot(self) -> State:
        """The attributes, safe from later updates in place."""
        state = dict(vars(self))
        for name in state.keys() & self._totalled:
            state[name] = _copied(state[name])
        return state

    def _merge(self, shards: list[State]) -> State:
        merged = {name: total([it[name] for it in shards]) for name in self._totalled}
        return merged | {name: shards[0][name] for name in self._settled}


def _copied(value: Any) -> Any:
    twin = value.clone() if isinstance(value, Tensor) else copy.copy(value)
    if isinstance(twin, dict):
        twin.update({key: _copied(it) for key, it in twin.items()})
    return twin


def _portable(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _portable(it) for key, it in value.items()}
    return value.detach().cpu() if isinstance(value, Tensor) else value


def total(shards: list[Any]) -> Any:
    """Lists take turns, which puts batches back in the order that they were dealt in."""
    given = [it for it in shards if it is not None]
    if not given:
        return None
    if isinstance(given[0], Mapping):
        keys = dict.fromkeys(itertools.chain(*given))
        return {key: total([it.get(key) for it in given]) for key in keys}
    if isinstance(given[0], list):
        return [it for turn in itertools.zip_longest(*given) for it in turn if it is not None]
    return functools.reduce(operator.add, given)


def of_all_ranks(state: Any) -> Any:
    """The `total` of a state that is not kept in a metric. Every rank must ask."""
    return total(all_gather(_portable(state))) if ranks.share.can_pool else state


def means_of_all_ranks(meters: Mapping[str, Any], weight: str = "n") -> dict[str, Any]:
    """Each meter's `mean`, also of those that only another rank has. Every rank must ask."""
    if not ranks.share.can_pool:
        return {name: meter.mean for name, meter in meters.items()}
    pairs = {name: [(it.mean, getattr(it, weight))] for name, it in meters.items()}
    return {name: ranks.weighted_mean(it) for name, it in of_all_ranks(pairs).items()}


def joint_moments(shards: list[State], weight: str) -> State:
    """`mean`, `m_s` (the sum of squared deviations) and `std`, of values with these weights."""
    filled = [it for it in shards if it[weight]]
    count = sum(it[weight] for it in filled)
    if len(filled) < 2:
        return (filled or shards)[0]
    mean = sum(it["mean"] * it[weight] for it in filled) / count
    m_s = sum(it["m_s"] + it[weight] * (it["mean"] - mean) ** 2 for it in filled)
    std = (m_s / (count - 1)) ** 0.5 if count > 1 else math.nan
    return {weight: count, "mean": mean, "m_s": m_s, "std": std}


def _parts(holder: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Poolable]]:
    if isinstance(holder, Poolable):
        yield path, holder
        holder = {name: it for name, it in vars(holder).items() if name not in holder._totalled}
    if isinstance(holder, Mapping | list | tuple):
        for key, it in holder.items() if isinstance(holder, Mapping) else enumerate(holder):
            yield from _parts(it, (*path, key))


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
            vars(part).update(part._merge([it[path] for it in gathered if path in it]))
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
