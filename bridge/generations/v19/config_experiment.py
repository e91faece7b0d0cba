"""`ConfigExperiment`: every stage's parts, built anew from a config."""

import contextlib
import copy
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from bridge.base.lookup import pick
from bridge.callbacks.packing import unpack_checkpoint
from bridge.config.calling import ComponentError
from bridge.config.components import members_of
from bridge.config.merging import merge_dicts
from bridge.config.stages import split_stages
from bridge.descriptions.components import GroupLayout
from bridge.errors import ConfigError, suggest
from bridge.generations.common.optimizers import build_groups
from bridge.generations.experiments.config_experiment import (
    BaseConfigExperiment,
    CheckpointName,
    build,
    build_callback,
    build_criterion,
    build_model,
)
from bridge.generations.v19 import registry
from bridge.generations.v19.config_loaders import loaders_from
from bridge.generations.v19.defaults import TRAINING_CALLBACKS, add_defaults, default_loggers
from bridge.generations.v19.experiment import Experiment
from bridge.generations.v19.release import quirks
from bridge.runtime.checkpoints.earlier_weights import predates_run
from bridge.runtime.checkpoints.io import load_checkpoint


class ConfigExperiment(BaseConfigExperiment, Experiment):
    """Subclass it with `get_datasets`."""

    STAGE_KEYWORDS: ClassVar[list[str]] = [
        f"{kind}_params"
        for kind in ("criterion", "optimizer", "scheduler", "data", "state", "callbacks")
    ]
    _optimizer_registry = registry.OPTIMIZERS

    def __init__(self, config: Mapping[str, Any]) -> None:
        self._config: Any = copy.deepcopy(config)
        args = self._config.get("args") or {}
        self._initial_seed = args.get("seed", 42)
        self._verbose = args.get("verbose", False)
        self._logdir = self._logdir_from_args()
        stages = self._config["stages"]
        shared = (stages.get("state_params"), copy.deepcopy(args), {"logdir": self._logdir})
        stages["state_params"] = merge_dicts(*shared)
        self.stages_config = self._get_stages_config(stages)

    def _get_stages_config(self, stages_config: Mapping[str, Any]) -> OrderedDict[str, Any]:
        return split_stages(stages_config, self.STAGE_KEYWORDS)

    def _get_logdir(self, config: Mapping[str, Any]) -> str:
        rank = self.distributed_params.get("rank", -1)
        return super()._get_logdir(config) + (f".rank{rank:02d}" if rank > -1 else "")

    def __best_checkpoint(self, name: str) -> Any:
        path = None if self.logdir is None else Path(self.logdir, "checkpoints", name)
        if path is None and self._unsaved_best is not None:
            return self._unsaved_best
        is_resumed = any(self.get_state_params(stage).get("resume") for stage in self.stages)
        is_missing = path is None or not path.exists()
        if path is None or is_missing or (predates_run(path) and not is_resumed):
            state = "is not there" if is_missing else "is from an earlier run"
            raise ConfigError(
                f"this stage starts from {path or 'the best checkpoint'}, which {state}",
                fix="add a CheckpointCallback to the stage before it, and see that its main "
                "metric is not NaN in every epoch",
            )
        return load_checkpoint(path)

    def get_state_params(self, stage: str) -> dict[str, Any]:
        return self._stage_section(stage, "state")

    # Model and criterion

    @staticmethod
    def _get_model(**params: Any) -> Any:
        return build_model(registry.MODELS, params, quirks().models_form_a_module)

    def _inherits(self, stage: str) -> CheckpointName | None:
        """Every stage but the first starts from the best weights so far."""
        return "best" if stage != self.stages[0] and stage not in self._resumed_stages else None

    def _preprocess_model_for_stage(self, stage: str, model: Any) -> Any:
        if self._inherits(stage):
            unpack_checkpoint(self.__best_checkpoint("best.pth"), model=model)
        return model

    def get_model(self, stage: str) -> Any:
        model = self._preprocess_model_for_stage(stage, self._configured_model())
        return self._postprocess_model_for_stage(stage, model)

    @staticmethod
    def _get_criterion(**params: Any) -> Any:
        return build_criterion(registry.CRITERIONS, params)

    # Optimizer and scheduler

    def _group_layout(self) -> GroupLayout:
        return quirks().parameter_groups

    def _optimizer_section(self, stage: str) -> dict[str, Any]:
        params = super()._optimizer_section(stage)
        if quirks().layerwise_key in params:
            params["layerwise_params"] = params.pop(quirks().layerwise_key)
        return params

    def _optimizer_source(self, stage: Any) -> CheckpointName | None:
        has_source = quirks().first_stage_reloads_optimizer or stage != self.stages[0]
        return "best" if has_source and stage not in self._resumed_stages else None

    def _read_optimizer_source(self, name: CheckpointName) -> Any:
        ending = "_full" if quirks().has_full_checkpoints else ""
        return self.__best_checkpoint(f"{name}{ending}.pth")

    def _get_optimizer(
        self, stage: Any = None, model: Any = None, *, model_params: Any = None, **params: Any
    ) -> Any:
        if not params.get("optimizer"):
            return None
        if model_params is None:
            model_params = build_groups(model, self._take_grouping(stage, params))
        setup = self._optimizer_setup(stage, params, getattr(model_params, "grouping", None))
        return self._build_from_setup(setup, model_params, params.get("optimizer_key"))

    def __one_optimizer(self, stage: str, model: Any, params: dict[str, Any]) -> Any:
        if not (quirks().optimizer_hook_takes_parameters and params):
            return self._get_optimizer(stage, model, **params)
        groups = build_groups(model, self._take_grouping(stage, params))
        return self._get_optimizer(model_params=groups, **params)

    def get_optimizer(self, stage: str, model: Any) -> Any:
        sections = self._optimizer_sections(stage).items()
        built = {key: self.__one_optimizer(stage, model, params) for key, params in sections}
        return built.get(None, built)

    @staticmethod
    def _get_scheduler(*, optimizer: Any, **params: Any) -> Any:
        if (members := members_of(params)) is None:
            return _build_scheduler(None, optimizer, params)
        return {key: _build_scheduler(key, optimizer, own) for key, own in members.items()}

    def get_scheduler(self, stage: str, optimizer: Any) -> Any:
        return self._get_scheduler(optimizer=optimizer, **self._stage_section(stage, "scheduler"))

    # Loaders and callbacks

    def get_loaders(self, stage: str, epoch: int | None = None) -> OrderedDict[str, Any]:
        return loaders_from(self, stage, self._stage_section(stage, "data"))

    @staticmethod
    def _get_callback(**params: Any) -> Any:
        return build_callback(registry.CALLBACKS, params)

    def get_callbacks(self, stage: str) -> Any:
        """The stage's callbacks, then the defaults."""
        callbacks = self._configured_callbacks(stage)
        adds_training = quirks().config_adds_training_callbacks
        if adds_training and not stage.startswith("infer"):
            needed = dict(TRAINING_CALLBACKS)
            if not self._stage_section(stage, "scheduler"):
                del needed["_scheduler"]
            add_defaults(callbacks, needed, unwrap=True)
        if not quirks().state_owns_loggers:
            add_defaults(callbacks, default_loggers(stage, self._verbose), unwrap=adds_training)
        return list(callbacks.values()) if quirks().callbacks_are_lists else callbacks


def _build_scheduler(key: str | None, optimizer: Any, params: Mapping[str, Any]) -> Any:
    """Of several optimizers, a scheduler gets the one that `_optimizer` or its own key names."""
    if members_of(params) is not None:
        return ConfigExperiment._get_scheduler(optimizer=optimizer, **params)
    arguments = dict(params)
    chosen = arguments.pop("_optimizer", None)
    if isinstance(optimizer, dict) and chosen is None:
        # Catalyst handed over the whole dict, so a project's factory may pick from it itself.
        with contextlib.suppress(TypeError, AttributeError):
            return build(registry.SCHEDULERS, arguments, optimizer=optimizer)
        chosen = next(iter(optimizer)) if len(optimizer) == 1 else key
        if chosen not in optimizer:
            raise ComponentError(
                "a scheduler does not say which optimizer it drives",
                fix=f"set `_optimizer`: {suggest('', optimizer)}",
                component=arguments.get("scheduler"),
            )
    own = pick(optimizer, chosen, "optimizer") if isinstance(optimizer, dict) else optimizer
    return build(registry.SCHEDULERS, arguments, optimizer=own)
