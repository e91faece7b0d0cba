"""What the `ConfigExperiment`s of 19.x and 20.x share: building a stage's parts from a config."""

from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, ClassVar, Literal

import torch
from torch import nn

from bridge.base.ranks import run_stamp
from bridge.config.calling import ComponentError
from bridge.config.components import is_folder_set, members_of
from bridge.descriptions.components import GroupLayout, OptimizerSetup, ParameterGrouping
from bridge.generations.common.optimizers import note_setup, take_grouping
from bridge.generations.experiments.optimizers import continue_optimizer
from bridge.generations.experiments.registry import Registry
from bridge.runtime.continuing.run import note_dated_logdir
from bridge.utils.misc import get_short_hash

CheckpointName = Literal["best", "last"]


def without_flag(params: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in params.items() if key != "_key_value"}


def build(registry: Registry, params: Mapping[str, Any], /, **more: Any) -> Any:
    return registry.get_from_params(**without_flag(params), **more)


# Catalyst's hooks are static methods, which build nested sections without a subclass's override.


def build_criterion(registry: Registry, params: Mapping[str, Any]) -> Any:
    if (members := members_of(params)) is not None:
        return {key: build_criterion(registry, member) for key, member in members.items()}
    criterion = build(registry, params)
    on_gpu = isinstance(criterion, nn.Module) and torch.cuda.is_available()
    return criterion.cuda() if on_gpu else criterion


def build_model(registry: Registry, params: Mapping[str, Any], as_module: bool = True) -> Any:
    if (members := members_of(params)) is None:
        return build(registry, params)
    models = {key: build_model(registry, member, as_module) for key, member in members.items()}
    return nn.ModuleDict(models) if as_module else models


def build_callback(registry: Registry, params: Mapping[str, Any]) -> Any:
    params = dict(params)
    wrapper = params.pop("_wrapper", None)
    if (callback := build(registry, params)) is None:
        raise ComponentError(f"the callback with {params} has no `callback` to name it")
    if wrapper is None:
        return callback
    return build_callback(registry, {**wrapper, "base_callback": callback})


class BaseConfigExperiment(ABC):
    """Goes before the generation's experiment among the bases."""

    _optimizer_registry: ClassVar[Registry]
    _config: Any
    _initial_seed: int
    _logdir: str | None
    stages_config: OrderedDict[str, Any]

    _get_model: Any
    _get_criterion: Any
    _get_callback: Any

    def _logdir_from_args(self) -> str | None:
        args = self._config.get("args") or {}
        if is_folder_set(args.get("logdir")):
            return str(args["logdir"])
        if is_folder_set(args.get("baselogdir")):
            return f"{args['baselogdir']}/{self._get_logdir(self._config)}"
        return None

    def _get_logdir(self, config: Mapping[str, Any]) -> str:
        note_dated_logdir()
        return f"{run_stamp()}.{get_short_hash(config)}"

    @property
    def initial_seed(self) -> int:
        return self._initial_seed

    @property
    def logdir(self) -> str | None:
        return self._logdir

    @property
    def stages(self) -> list[str]:
        return list(self.stages_config)

    @property
    def distributed_params(self) -> Mapping[str, Any]:
        return self._config.get("distributed_params") or {}

    @property
    def monitoring_params(self) -> Mapping[str, Any]:
        return self._config.get("monitoring_params") or {}

    def _stage_section(self, stage: str, kind: str) -> dict[str, Any]:
        return self.stages_config[stage].get(f"{kind}_params") or {}

    def _configured_model(self) -> Any:
        model = self._get_model(**self._config.get("model_params") or {})
        if model is None:
            raise ComponentError("`model_params` names no `model`", argument="model_params")
        return model

    def _postprocess_model_for_stage(self, stage: str, model: Any) -> Any:
        """Until 20.05.1, the place to alter the model, say freeze layers, for a stage."""
        return model

    def get_criterion(self, stage: str) -> Any:
        return self._get_criterion(**self._stage_section(stage, "criterion"))

    def _configured_callbacks(self, stage: str) -> OrderedDict[str, Any]:
        """A null entry switches a shared callback off."""
        entries = self._stage_section(stage, "callbacks").items()
        return OrderedDict(
            (key, self._get_callback(**params)) for key, params in entries if params is not None
        )

    # Optimizers

    def _group_layout(self) -> GroupLayout:
        return "per_tensor"

    @abstractmethod
    def _optimizer_source(self, stage: Any) -> CheckpointName | None:
        """The checkpoint that `load_from_previous_stage` reads, if it acts in this stage."""

    @abstractmethod
    def _read_optimizer_source(self, name: CheckpointName) -> Any: ...

    def _optimizer_section(self, stage: str) -> dict[str, Any]:
        return dict(self._stage_section(stage, "optimizer"))

    def _optimizer_sections(self, stage: str) -> dict[str | None, dict[str, Any]]:
        """By key, or under None if there is one optimizer."""
        params = self._optimizer_section(stage)
        if (members := members_of(params)) is None:
            return {None: without_flag(params)}
        return {key: {**without_flag(own), "optimizer_key": key} for key, own in members.items()}

    def _take_grouping(self, stage: str, params: dict[str, Any]) -> ParameterGrouping:
        return take_grouping(params, self._stage_section(stage, "data"), self._group_layout())

    def _optimizer_setup(
        self, stage: Any, params: Mapping[str, Any], grouping: ParameterGrouping | None
    ) -> OptimizerSetup:
        arguments = without_flag(params)
        arguments.pop("optimizer_key", None)
        continues = arguments.pop("load_from_previous_stage", False)
        return OptimizerSetup(
            name=arguments.pop("optimizer"),
            arguments=arguments,
            grouping=grouping,
            continues_from=self._optimizer_source(stage) if continues else None,
        )

    def describe_optimizers(self, stage: str) -> dict[str | None, OptimizerSetup]:
        """What the config asks for, by key or under None, without building anything."""
        setups = {}
        for key, params in self._optimizer_sections(stage).items():
            if params.get("optimizer"):
                grouping = self._take_grouping(stage, params)
                setups[key] = self._optimizer_setup(stage, params, grouping)
        return setups

    def _build_from_setup(self, setup: OptimizerSetup, groups: Any, key: str | None) -> Any:
        params = {"optimizer": setup.name, **setup.arguments}
        optimizer = build(self._optimizer_registry, params, params=groups)
        if setup.continues_from is not None:
            checkpoint = self._read_optimizer_source(setup.continues_from)
            is_explicit = setup.grouping is not None and setup.grouping.is_explicit
            continue_optimizer(optimizer, checkpoint, key, setup.arguments, is_explicit)
        return note_setup(optimizer, setup)
