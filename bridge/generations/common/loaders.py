"""What the loaders of a config have in common, from 19.x to 21.x."""

from collections.abc import Mapping
from typing import Any

from torch.utils.data import IterableDataset, RandomSampler, SequentialSampler

from bridge.notices import notify
from bridge.runtime.stage import is_training_loader


def apply_shuffle(sources: Mapping[str, Any], loaders_params: Mapping[str, Any]) -> dict[str, Any]:
    """Turn a `shuffle` that goes against the loader's name into the sampler that it stands for.

    Catalyst shuffled by the name alone. A sampler or a stream still decides its own order.
    """
    loaders_params = dict(loaders_params)
    for name, source in sources.items():
        own = loaders_params.get(name) or {}
        arguments = {**(source if isinstance(source, dict) else {"dataset": source}), **own}
        shuffle, dataset = arguments.get("shuffle"), arguments.get("dataset")
        has_sampler = any(arguments.get(key) is not None for key in ("sampler", "batch_sampler"))
        if has_sampler or dataset is None or isinstance(dataset, IterableDataset):
            continue
        if shuffle is not None and bool(shuffle) != is_training_loader(name):
            notify(f"`shuffle: {shuffle}` applies to the loader `{name}`; Catalyst ignored it")
            if shuffle:
                sampler: Any = RandomSampler(dataset, generator=arguments.get("generator"))
            else:
                sampler = SequentialSampler(dataset)
            loaders_params[name] = {**own, "sampler": sampler, "shuffle": False}
    return loaders_params


def validate_loaders(loaders: Any) -> Any:
    """The loaders as they are: the runtime divides them among ranks."""
    return loaders
