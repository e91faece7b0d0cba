"""DataLoaders from datasets and a config's loader parameters."""

import functools
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

import torch
from torch.utils.data import DataLoader, DistributedSampler, IterableDataset

from bridge.base import ranks
from bridge.config.calling import call
from bridge.config.merging import merge_dicts
from bridge.config.targets import TargetRegistry
from bridge.errors import ConfigError, suggest
from bridge.notices import notify
from bridge.runtime.stage import is_training_loader
from bridge.utils.seeding import set_global_seed

_DECIDED_BY_BATCH_SAMPLER = ("batch_size", "shuffle", "sampler", "drop_last")


def gpu_factor(per_gpu_scaling: bool) -> int:
    """Return the factor on the batch size: with `per_gpu_scaling`, the number of devices."""
    return ranks.share.split_among if per_gpu_scaling else 1


def ranks_to_a_batch(per_gpu_scaling: bool) -> int:
    """Return the divisor of the batch size, which from 20.12 is global unless scaled per GPU."""
    return 1 if per_gpu_scaling else ranks.share.project_ranks


def seed_worker(seed: int, worker: int) -> None:
    set_global_seed(seed + worker)


def build_loaders(
    datasets: Mapping[str, Any],
    *,
    batch_size: int,
    num_workers: int,
    drop_last: bool,
    loaders_params: Mapping[str, Any],
    factor: int,
    seed: int | None,
    has_rank: bool = False,
    divisor: int = 1,
) -> OrderedDict[str, DataLoader[Any]]:
    """Build a loader per dataset, which may be a dict of arguments that the config overrides.

    As in Catalyst, a loader's own `batch_size` and `num_workers` stay in force for later loaders.
    Without a `seed`, workers are left to PyTorch. `has_rank` is for a config that names its own.
    """
    for name in loaders_params.keys() - datasets.keys():
        notify(
            f"`loaders_params` names `{name}`, which is no loader here: {suggest(name, datasets)}"
        )
    loaders = OrderedDict()
    for name, source in datasets.items():
        own = dict(loaders_params.get(name) or {})
        batch_size = own.pop("batch_size", batch_size)
        num_workers = own.pop("num_workers", num_workers)
        if factor > 1:
            batch_size, num_workers = batch_size * factor, num_workers * factor
        if divisor > 1 and batch_size % divisor:
            raise ConfigError(
                f"the batch size {batch_size} of `{name}` cannot be divided among {divisor} ranks",
                fix="choose a multiple, or set `per_gpu_scaling` to give each rank a whole batch",
            )
        size = batch_size // divisor if divisor > 1 else batch_size
        sizes = {"batch_size": size, "num_workers": num_workers, "drop_last": drop_last}
        arguments = {"pin_memory": torch.cuda.is_available(), **sizes, **own}
        if isinstance(source, dict):
            arguments = merge_dicts(source, arguments)
        else:
            arguments["dataset"] = source
        if seed is not None:  # the same stream in every epoch, as in Catalyst
            arguments.setdefault("worker_init_fn", functools.partial(seed_worker, seed))
        _choose_sampling(name, arguments, has_rank)
        _build_collate_fn(name, arguments)
        loaders[name] = call(DataLoader, "DataLoader", (), arguments)
    return loaders


def _build_collate_fn(name: str, arguments: dict[str, Any]) -> None:
    """Build a `collate_fn` that is named by its import path, or by `_target_` with arguments."""
    named = arguments.get("collate_fn")
    if named is None or callable(named):
        return
    node = {"_target_": named} if isinstance(named, str) else named
    if not isinstance(node, Mapping) or "_target_" not in node:
        fix = "give an import path such as bridge.model_utils.pad_collate, alone or as `_target_`"
        raise ConfigError(f"`collate_fn` of the loader `{name}` names no function", fix=fix)
    arguments["collate_fn"] = TargetRegistry().get_from_params(**node)


def _choose_sampling(name: str, arguments: dict[str, Any], has_rank: bool) -> None:
    if "dataset" not in arguments:
        raise ConfigError(f"the DataLoader arguments of `{name}` have no `dataset`")
    has_batch_sampler = arguments.get("batch_sampler") is not None
    if has_rank:
        if arguments.get("sampler") is None:
            arguments["sampler"] = DistributedSampler(arguments["dataset"])
        if has_batch_sampler or not isinstance(arguments["sampler"], DistributedSampler):
            raise ConfigError(f"with a `rank`, `{name}` can only have a DistributedSampler")
    has_own_order = arguments.get("sampler") is not None or isinstance(
        arguments["dataset"], IterableDataset
    )
    shuffle = is_training_loader(name) and not has_own_order
    if bool(arguments.get("shuffle", shuffle)) != shuffle and not has_batch_sampler:
        notify(f"`shuffle` of the loader `{name}` is {shuffle} whatever is set, as in Catalyst")
    arguments["shuffle"] = shuffle
    for key in _DECIDED_BY_BATCH_SAMPLER if has_batch_sampler else ():
        arguments.pop(key, None)
