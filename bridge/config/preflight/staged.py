"""Checks a config of 19.x or 20.x, where each kind of section has its own registry."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from bridge.config.preflight.inspection import Inspection
from bridge.config.sections import LOADER_KEYS, Section, stage_names, stage_section
from bridge.config.settings import state_section, wrong_settings

OPTIMIZER_KEYS = ("lr_linear_scaling", "layerwise_params", "no_bias_weight_decay", "_model")
"""These keys shape the parameter groups, and never reach the optimizer."""

_STATE_KEYS = ("num_epochs", "main_metric", "minimize_metric", "valid_loader")
_COMPONENT_HOOKS = ("get_experiment_components", "_get_experiment_components", "_build_components")
_STAGE_HOOKS = (
    *("stages", "_get_stages_config"),
    *("run_experiment", "_run_experiment", "_run_stage", "_prepare_for_stage"),
)
_READERS = {
    "state": ("get_state_params", "get_stage_params", "_get_state", "_prepare_inner_state"),
    "loaders": ("get_loaders",),
    "transform": ("get_transforms", "_get_transform"),
    "callback": ("get_callbacks", "_get_callback", "_get_callbacks", "_get_experiment_callbacks"),
    **{
        kind: (f"get_{kind}", f"_get_{kind}", *_COMPONENT_HOOKS)
        for kind in ("model", "criterion", "optimizer", "scheduler")
    },
}


class StagedPass:
    """Checks all stages. `registries` is the module that holds the generation's registries."""

    def __init__(self, inspection: Inspection, registries: Any, generation: int) -> None:
        self._config, self._registries, self._generation = inspection.config, registries, generation
        staged = inspection.doubtful(bool(inspection.code.overrides(_STAGE_HOOKS)))
        self._of = {kind: staged.unless_overridden(*methods) for kind, methods in _READERS.items()}

    def run(self, experiment: Any, layerwise_key: str = "layerwise_params") -> None:
        config, sections = self._config, experiment.STAGE_KEYWORDS
        for kind, where, fault in wrong_settings(config, self._generation):
            self._of[kind].add(where, fault)
        for model in Section.at(config, ("model_params",)).members():
            self._check("model", model, is_needed=True)
        for stage in stage_names(config, sections):
            state = state_section(config, stage, self._generation)
            self._of["state"].warn_of_near_misses(state, _STATE_KEYS)
            parts = {name: stage_section(config, stage, name) for name in sections}
            self._check_stage(parts, [*OPTIMIZER_KEYS, layerwise_key])
            if "data_params" in parts:
                self._check_data(parts["data_params"], experiment)

    def _check_stage(self, parts: Mapping[str, Section], group_keys: Sequence[str]) -> None:
        def members(kind: str) -> list[Section]:
            return parts[f"{kind}_params"].members() if f"{kind}_params" in parts else []

        for criterion in members("criterion"):
            self._check("criterion", criterion)
        for optimizer in members("optimizer"):
            scaled = ["lr"] if optimizer.data.get("lr_linear_scaling") else []
            taken = [*group_keys, *scaled, "load_from_previous_stage", "optimizer_key"]
            self._check("optimizer", optimizer, taken, ["params", *scaled])
        for scheduler in members("scheduler"):
            self._check("scheduler", scheduler, ["_optimizer"], ["optimizer"])
        for transform in members("transform"):
            self._check_transform(transform, is_member=transform is not parts["transform_params"])
        if "callbacks_params" in parts:
            for callback in self._of["callback"].check_entries(parts["callbacks_params"]):
                self._check_callback(callback)

    def _check_callback(self, section: Section, supplied: Collection[str] = ()) -> None:
        self._check("callback", section, ["_wrapper"], supplied, is_needed=True)
        if section.data.get("_wrapper"):
            self._check_callback(section.child("_wrapper"), ["base_callback"])

    def _check_transform(self, section: Section, is_member: bool) -> None:
        """Check a transform.

        It is built only if the project asks for it, so faults may be warnings.
        """
        if section.data.get("transform"):
            inspection = self._of["transform"]
            is_asked_for = not is_member and inspection.code.mentions(".get_transforms(")
            self._check("transform", section, inspection=inspection.doubtful(not is_asked_for))
        inner = section.data.get("transforms")
        for index in range(len(inner) if isinstance(inner, list) else 0):
            self._check_transform(section.child("transforms", index), is_member)

    def _check_data(self, section: Section, experiment: Any) -> None:
        inspection = self._of["loaders"]
        check_get_datasets(inspection, experiment, section)
        for sampler in section.child("samplers_params").children():  # its loader may not exist
            self._check("sampler", sampler, inspection=inspection.doubtful())

    def _check(
        self,
        kind: str,
        section: Section,
        taken: Collection[str] = (),
        supplied: Collection[str] = (),
        is_needed: bool = False,
        inspection: Inspection | None = None,
    ) -> None:
        inspection = inspection or self._of[kind]
        if not section.data.get(kind):
            if is_needed:
                inspection.report_nameless(section, kind)
            else:
                inspection.warn_of_near_misses(section, [kind])
            return
        registry = getattr(self._registries, f"{kind.upper()}S")
        factory = inspection.find(registry, section, kind)
        if factory is not None and not (registry.meta_factory or "meta_factory" in section.data):
            function = getattr(factory, "get_from_params", factory)
            keys = [*taken, kind, "_key_value"]
            inspection.check_call(function, section.data[kind], section, keys, supplied)


def check_get_datasets(inspection: Inspection, owner: Any, section: Section) -> None:
    """Check the keys that go to the project's `get_datasets`. Loader keys vary by release."""
    if inspection.code.overrides(["get_datasets"]):
        inspection.check_call(owner.get_datasets, "get_datasets", section, LOADER_KEYS, None)
