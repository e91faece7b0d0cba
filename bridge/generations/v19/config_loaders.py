"""A stage's loaders, from its `data_params`."""

from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

from bridge.config.calling import call
from bridge.config.loaders import build_loaders, gpu_factor
from bridge.errors import suggest
from bridge.generations.experiments.cautions import warn_of_carried_batch_size
from bridge.generations.v19.registry import SAMPLERS
from bridge.generations.v19.release import quirks
from bridge.notices import notify


def loaders_from(
    experiment: Any, stage: str, data_params: Mapping[str, Any]
) -> OrderedDict[str, Any]:
    params, release = dict(data_params), quirks()
    defaults = {"batch_size": 1, "num_workers": 0, "drop_last": False}
    common: dict[str, Any] = {name: params.pop(name, it) for name, it in defaults.items()}
    factor = gpu_factor(params.pop("per_gpu_scaling", False))
    if not release.reads_loaders_params:  # later releases scale again for each loader
        common |= {name: common[name] * factor for name in ("batch_size", "num_workers")}
        factor = 1
    datasets = call(experiment.get_datasets, "get_datasets", (), {"stage": stage, **params})
    own = _section(params, "loaders_params", release.reads_loaders_params)
    samplers = _section(params, "samplers_params", release.reads_samplers_params)
    if release.reads_samplers_params:
        datasets, own = _with_samplers(datasets, own, samplers)
    warn_of_carried_batch_size(datasets, own, common["batch_size"])
    seed = experiment.initial_seed if release.reseeds else None
    has_rank = experiment.distributed_params.get("rank", -1) > -1
    return build_loaders(
        datasets, **common, loaders_params=own, factor=factor, seed=seed, has_rank=has_rank
    )


def _section(params: Mapping[str, Any], name: str, is_read: bool) -> dict[str, Any]:
    if params.get(name) and not is_read:
        notify(f"this Catalyst only passes `{name}` to `get_datasets`, and does not apply it")
    return dict(params.get(name) or {}) if is_read else {}


def _with_samplers(
    datasets: Mapping[str, Any], own: dict[str, Any], configured: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Move each sampler to its loader's own arguments, where it is not copied with the dataset."""
    for name in configured.keys() - datasets.keys():
        notify(f"`samplers_params` names `{name}`, which is no loader: {suggest(name, datasets)}")
    sources = {name: dict(it) if isinstance(it, dict) else it for name, it in datasets.items()}
    for name, source in sources.items():
        sampler = source.pop("sampler", None) if isinstance(source, dict) else None
        if configured.get(name) is not None:
            sampler = SAMPLERS.get_from_params(**configured[name])
        if sampler is not None:
            own[name] = {**(own.get(name) or {}), "sampler": sampler}
    return sources, own
