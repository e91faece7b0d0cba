"""Groups the releases that would train a project identically."""

import dataclasses
import re
from collections.abc import Iterable, Iterator
from typing import Any

from bridge.compat.detection.usage import CONFIG, STAGES, Usage
from bridge.releases import Release
from bridge.releases.calls import callers_in
from bridge.releases.names import table_of
from bridge.releases.quirks import numerical_values

# Numerical quirks that affect only some projects: a pattern of the quirks' names, and the patterns
# that a project must all mention. Any other numerical quirk affects every project.
NEEDS = {
    "accumulation": ["accumulation"],
    "apex": ["opt_level"],
    "averages_losses": ["CriterionCallback|loss_key"],
    "callback_loads_best|keeps_model": [CONFIG, STAGES],
    "callbacks_sorted_by": ["callback"],
    "config_|parameter_groups": [CONFIG],
    "counters_span|between_stages": [STAGES],
    "decay": ["weight_decay"],
    "early_stop_advances": ["early_?stop", STAGES],
    "filter_fn": ["filter_fn"],
    "first_epoch_can_be_bad|tolerates_drop": ["EarlyStop"],
    "forward_method": [r"Runner\.(forward|predict_batch)"],
    "iteration_saver": ["IterationCheckpoint"],
    "loader_sizes|loaders_params": ["loaders_params"],
    "module_dict": ["_key_value"],
    "one_cycle": ["OneCycle"],
    "own_compute_loss": ["_compute_loss|Mixup|Cutmix"],
    "plateau": ["plateau"],
    "resume|first_stage_loads|loads_best_on_end": ["resume|load_on_stage|load_best"],
    "runner_params": ["runner_params"],
    "samplers_params": ["samplers_params"],
    "scheduler": ["schedul"],
    "skipped_validation": ["Periodic"],
    "state_kwargs": ["state_kwargs"],
}
# Quirks that change numbers only in a project with such code or settings.
THROUGH_THE_PROJECT = {
    "divides_batch_among_ranks": [CONFIG, "^-*distributed$"],
    "first_batch_step": ["loader_(batch_)?step"],
    "forward_handles_batch": [r"Runner\.forward"],
    "layerwise_key": ["layerwise_params"],
    "runner_hears_events": [r"Runner\.on_"],
}
_AREAS_THAT_TRAIN = ("core", "contrib", "data", "metrics")
_UTILS_THAT_TRAIN = ("imread", "mimread", "get_loader", "process_model_params")


def training_alike(candidates: Iterable[Release], usage: Usage) -> list[list[Release]]:
    """Group the candidates that would train the project identically, keeping their order."""
    met = {
        pattern: all(map(usage.mentions, needs))
        for pattern, needs in (NEEDS | THROUGH_THE_PROJECT).items()
    }
    private = sorted(override for override in usage.overrides() if override[1].startswith("_"))
    groups: dict[tuple[Any, ...], list[Release]] = {}
    for release in candidates:
        loop = (release.generation, *_quirks_met(release, met)) if usage.has_runner else ()
        called = (method in callers_in(release, base) for base, method in private)
        groups.setdefault((*loop, *called, *_formulas(release, usage)), []).append(release)
    return list(groups.values())


def _quirks_met(release: Release, met: dict[str, bool]) -> Iterator[Any]:
    numerical = numerical_values(release.quirks)
    for name in (field.name for field in dataclasses.fields(release.quirks)):
        if name in numerical:
            counts = next((met[pattern] for pattern in NEEDS if re.search(pattern, name)), True)
        else:
            counts = name in THROUGH_THE_PROJECT and met[name]
        if counts:
            yield getattr(release.quirks, name)


def _formulas(release: Release, usage: Usage) -> Iterator[Any]:
    """Yield the implementation of each loss, metric or sampler in use. Loggers do not count."""
    served = table_of(release.generation).provided_by_name(release)
    for name in sorted(usage.names):
        found = served.get(name, ())
        yield frozenset(
            origin
            for origin in found
            if origin.area in _AREAS_THAT_TRAIN or name in _UTILS_THAT_TRAIN
        )
