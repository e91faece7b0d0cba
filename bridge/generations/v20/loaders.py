"""Loaders from datasets and `data_params`."""

from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any

from bridge.config.calling import call
from bridge.config.loaders import build_loaders, gpu_factor, ranks_to_a_batch
from bridge.errors import ConfigError, suggest
from bridge.generations.experiments.cautions import warn_of_carried_batch_size
from bridge.generations.v20.registry import SAMPLERS
from bridge.generations.v20.release import quirks
from bridge.notices import notify


def get_loaders_from_params(
    batch_size: int = 1,
    num_workers: int = 0,
    drop_last: bool = False,
    per_gpu_scaling: bool = False,
    loaders_params: Mapping[str, Any] | None = None,
    samplers_params: Mapping[str, Any] | None = None,
    initial_seed: int = 42,
    get_datasets_fn: Callable[..., Any] | None = None,
    **data_params: Any,
) -> OrderedDict[str, Any]:
    """The other keywords go to `get_datasets_fn`; without one, they are the datasets."""
    datasets = data_params
    if get_datasets_fn is not None:
        sections = {"loaders_params": loaders_params, "samplers_params": samplers_params}
        if quirks().datasets_see_loader_params:
            data_params |= {name: it for name, it in sections.items() if it is not None}
        datasets = call(get_datasets_fn, "get_datasets", (), data_params)
    sources = {name: _checked(name, it) for name, it in datasets.items()}
    sizes = {"batch_size": batch_size, "num_workers": num_workers}
    own = {name: dict(it or {}) for name, it in (loaders_params or {}).items()}
    for name in sources:
        own[name] = ({} if quirks().loader_sizes_carry_over else sizes) | own.get(name, {})
    warn_of_carried_batch_size(sources, own, batch_size)
    _choose_samplers(sources, samplers_params or {}, own)
    return build_loaders(
        sources,
        batch_size=batch_size,
        num_workers=num_workers,
        drop_last=drop_last,
        loaders_params=own,
        factor=gpu_factor(per_gpu_scaling),
        seed=initial_seed,
        divisor=ranks_to_a_batch(per_gpu_scaling) if quirks().divides_batch_among_ranks else 1,
    )


def _checked(name: str, source: Any) -> Any:
    if isinstance(source, dict):
        return dict(source)
    if not (hasattr(source, "__getitem__") or hasattr(source, "__iter__")):
        raise ConfigError(f"`{name}` must be a dataset or DataLoader arguments, not {source!r}")
    return source


def _choose_samplers(
    sources: Mapping[str, Any], configured: Mapping[str, Any], own: Mapping[str, Any]
) -> None:
    """A configured sampler beats the one that came with the dataset, which is not copied."""
    for name in configured.keys() - sources.keys():
        notify(f"`samplers_params` names `{name}`, which is no loader: {suggest(name, sources)}")
    for name, source in sources.items():
        if isinstance(source, dict) and "sampler" in source:
            own[name]["sampler"] = source.pop("sampler")
        if configured.get(name) is not None:
            own[name]["sampler"] = SAMPLERS.get_from_params(**configured[name])


def validate_loaders(loaders: Any) -> Any:
    """The loaders as they are: the runtime shares them out among ranks."""
    return loaders
