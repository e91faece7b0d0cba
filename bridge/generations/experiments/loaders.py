"""The samplers and sizes that `data_params` gives each loader, in 19.x and 20.x."""

from collections.abc import Iterable, Mapping
from typing import Any

from bridge.errors import suggest
from bridge.generations.experiments.registry import Registry
from bridge.notices import notify


def with_samplers(
    datasets: Mapping[str, Any],
    loaders_params: Mapping[str, Any],
    samplers_params: Mapping[str, Any],
    registry: Registry,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Move each sampler to its loader's own arguments, where it is not copied with the dataset.

    A configured sampler beats the one that came with the dataset.
    """
    for name in samplers_params.keys() - datasets.keys():
        notify(f"`samplers_params` names `{name}`, which is no loader: {suggest(name, datasets)}")
    sources, own = {}, dict(loaders_params)
    for name, source in datasets.items():
        sources[name] = source = dict(source) if isinstance(source, dict) else source
        sampler = source.pop("sampler", None) if isinstance(source, dict) else None
        if samplers_params.get(name) is not None:
            sampler = registry.get_from_params(**samplers_params[name])
        if sampler is not None:
            own[name] = {**(own.get(name) or {}), "sampler": sampler}
    return sources, own


def warn_of_carried_batch_size(
    names: Iterable[str], loaders_params: Mapping[str, Any], batch_size: int
) -> None:
    size = batch_size
    for name in names:
        if "batch_size" in (loaders_params.get(name) or {}):
            size = loaders_params[name]["batch_size"]
        elif size != batch_size:
            notify(
                f"as in this Catalyst, `{name}` has the batch size of the loader before it, "
                f"{size}, not {batch_size}; give it its own in `loaders_params`"
            )
