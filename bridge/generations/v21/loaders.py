"""DataLoaders from datasets and parameters, as `train` and configs give them."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

from torch.utils.data import DataLoader, Dataset

from bridge.config.calling import call
from bridge.config.loaders import build_loaders, gpu_factor, ranks_to_a_batch
from bridge.generations.common.loaders import apply_shuffle
from bridge.generations.v21.registry import REGISTRY
from bridge.generations.v21.release import quirks
from bridge.notices import notify

_Named = Mapping[str, Any] | None


def are_loader_params(loaders: Any) -> bool:
    """`train(loaders=...)` takes the arguments of `get_loaders_from_params` too."""
    if not loaders or isinstance(next(iter(loaders.values())), DataLoader):
        return False
    keys = {"batch_size", "datasets", "datasets_fn"}
    return any(name in keys or isinstance(value, Dataset | dict) for name, value in loaders.items())


def loaders_from(params: Mapping[str, Any], seed: int) -> Any:
    build = get_loaders_from_params if quirks().nested_targets else get_loaders_from_function
    return call(build, "`loaders`", (), {**params, "initial_seed": seed})


def get_loaders_from_params(
    batch_size: int = 1,
    num_workers: int = 0,
    drop_last: bool = False,
    per_gpu_scaling: bool = False,
    loaders_params: _Named = None,
    samplers: _Named = None,
    datasets: _Named = None,
    initial_seed: int = 42,
) -> Any:
    """A loader for each dataset, which may be a dict of DataLoader arguments."""
    sources, own = dict(datasets or {}), copy.deepcopy(dict(loaders_params or {}))
    for name, arguments in own.items():
        if arguments and arguments.get("sampler") is not None:
            notify(f"`{name}` uses the sampler in its `loaders_params`, which Catalyst ignored")
    for name, source in sources.items():
        own[name] = {"batch_size": batch_size, "num_workers": num_workers, **(own.get(name) or {})}
        if isinstance(source, dict) and "sampler" in source:
            sources[name] = rest = dict(source)
            own[name]["sampler"] = rest.pop("sampler")
    for name, sampler in copy.deepcopy(dict(samplers or {})).items():
        own[name] = {**(own.get(name) or {}), "sampler": sampler}
    return build_loaders(
        sources,
        batch_size=batch_size,
        num_workers=num_workers,
        drop_last=drop_last,
        loaders_params=apply_shuffle(sources, own),
        factor=gpu_factor(per_gpu_scaling),
        seed=initial_seed,
        divisor=ranks_to_a_batch(per_gpu_scaling),
    )


def get_loaders_from_function(
    batch_size: int = 1,
    num_workers: int = 0,
    drop_last: bool = False,
    per_gpu_scaling: bool = False,
    loaders_params: _Named = None,
    samplers_params: _Named = None,
    initial_seed: int = 42,
    datasets_fn: Callable[..., Any] | None = None,
    **data_params: Any,
) -> Any:
    """`get_loaders_from_params` up to 21.05: the other keywords are, or make, the datasets."""
    datasets = call(datasets_fn, "get_datasets", (), data_params) if datasets_fn else data_params
    configured = samplers_params or {}
    samplers = {
        name: REGISTRY.get_from_params(**copy.deepcopy(configured[name]))
        for name in datasets
        if configured.get(name)
    }
    common = batch_size, num_workers, drop_last, per_gpu_scaling
    return get_loaders_from_params(*common, loaders_params, samplers, datasets, initial_seed)
