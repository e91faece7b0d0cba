"""A stage's loaders as plain DataLoader arguments, and a look at the datasets behind them."""

import math
import pickle
import random
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset

from bridge.migration.draft import NotPlainError
from bridge.migration.plain.custom import own_classes
from bridge.migration.plain.parts import Part, build
from bridge.migration.plain.recipe import Data
from bridge.notices import notify
from bridge.runtime.stage import is_training_loader

_DECIDED_BY_BATCH_SAMPLER = ("batch_size", "shuffle", "sampler", "drop_last")


def look_at(data: Data, expected: list[str]) -> Mapping[str, Any]:
    """Build the datasets to learn their names and samples. Without them, `expected` is assumed."""
    before = random_state()
    try:
        datasets = _maker(data)()
        may_draw = random_state() != before
        sources = [it if isinstance(it, dict) else {"dataset": it} for it in datasets.values()]
        samples = [_first_sample(it) for it in sources]
    except Exception as error:  # the data need not be on this machine
        notify(
            f"the datasets cannot be built here ({type(error).__name__}: {error}); "
            f"the loaders are taken to be {', '.join(data.datasets or expected)}"
        )
        return dict.fromkeys(data.datasets or expected)
    kinds = set(map(_kind_of_batch, samples))
    data.no_labels = {key for it in samples for key in _keys_of_no_label(it)}
    data.may_draw, data.batch = may_draw, kinds.pop() if len(kinds) == 1 else None
    data.was_seen = True
    data.may_hold_arguments = any(isinstance(it, dict) for it in datasets.values())
    return datasets


def _maker(data: Data) -> Callable[[], Mapping[str, Any]]:
    if data.source is None:
        return lambda: build(data.datasets)
    source = data.source
    if not any("get_datasets" in vars(it) for it in own_classes(source)):
        raise NotPlainError("a stage without datasets")
    return lambda: source.__new__(source).get_datasets(**data.source_args)  # type: ignore[call-overload]


def random_state() -> Any:
    return random.getstate(), pickle.dumps(np.random.get_state()), torch.get_rng_state().tolist()


def _first_sample(source: Mapping[str, Any]) -> Any:
    """None where it says nothing about a batch."""
    dataset = source["dataset"]
    return None if source.get("collate_fn") or isinstance(dataset, IterableDataset) else dataset[0]


def _keys_of_no_label(sample: Any) -> Iterator[Any]:
    listed = enumerate(sample if isinstance(sample, tuple | list) else ())
    for key, value in sample.items() if isinstance(sample, Mapping) else listed:
        is_array = isinstance(value, torch.Tensor | np.ndarray | np.generic)
        is_single = is_array and math.prod(value.shape) == 1
        if not isinstance(value.item() if is_single else value, int):
            yield key


def _kind_of_batch(sample: Any) -> Any:
    if isinstance(sample, Mapping):
        return "dict"
    return "pair" if isinstance(sample, tuple | list) and len(sample) == 2 else None


def arrange_loaders(
    data: Data,
    datasets: Mapping[str, Any],
    common: Mapping[str, Any],
    own: Mapping[str, Any],
    sizes_carry_over: bool,
) -> None:
    """As a config's loaders: training ones shuffle, unless they say otherwise or have an order."""
    common = {"batch_size": 1, **common}
    for name, source in datasets.items():
        arguments = {**common, **(own.get(name) or {})}
        if sizes_carry_over:
            common |= {it: arguments[it] for it in ("batch_size", "num_workers") if it in arguments}
        if not isinstance(arguments.get("collate_fn"), Part | None):
            raise NotPlainError("a `collate_fn` that the config names by text")
        given = {**(source if isinstance(source, dict) else {"dataset": source}), **arguments}
        has_order = given.get("sampler") is not None or isinstance(
            given["dataset"], IterableDataset
        )
        shuffle = is_training_loader(name) if given.get("shuffle") is None else given["shuffle"]
        arguments["shuffle"] = bool(shuffle) and not has_order
        if given.get("batch_sampler") is not None:
            arguments = {k: it for k, it in arguments.items() if k not in _DECIDED_BY_BATCH_SAMPLER}
        data.loaders[name] = {
            key: it
            for key, it in arguments.items()
            if it or key not in ("shuffle", "drop_last") or _says_otherwise(source, key)
        }
        _refuse_epoch_samplers(given)
    finish(data)


def _says_otherwise(source: Any, key: str) -> bool:
    return isinstance(source, dict) and bool(source.get(key))


def take_loaders(data: Data, loaders: Any) -> None:
    """From DataLoaders that the config describes in full."""
    for name, part in loaders.items() if isinstance(loaders, Mapping) else [("", None)]:
        if not isinstance(part, Part) or part.factory is not DataLoader:
            raise NotPlainError("a loader that is not a DataLoader described in the config")
        data.loaders[name] = dict(part.arguments)
        data.datasets[name] = data.loaders[name].pop("dataset", None)
        _refuse_epoch_samplers(part.arguments)
    look_at(data, [])
    finish(data)


def _refuse_epoch_samplers(arguments: Mapping[str, Any]) -> None:
    for sampler in map(arguments.get, ("sampler", "batch_sampler")):
        if hasattr(sampler.factory if isinstance(sampler, Part) else sampler, "set_epoch"):
            raise NotPlainError("a sampler with `set_epoch`, which Lightning calls differently")


def finish(data: Data) -> None:
    if any(it.get("collate_fn") for it in data.loaders.values()):
        data.batch, data.no_labels = None, set()
    if any(map(is_training_loader, list(data.loaders)[1:])):
        raise NotPlainError(
            "a training loader that is not the first loader",
            "Join the training datasets in a `ConcatDataset`, and list it first.",
        )
