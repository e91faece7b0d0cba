"""`ConfigExperiment`: every stage's parts, built anew from a config."""

import contextlib
import copy
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import nn

from bridge.base.lookup import pick
from bridge.base.ranks import run_stamp
from bridge.config.calling import ComponentError
from bridge.config.components import is_folder_set, members_of
from bridge.config.loaders import gpu_factor
from bridge.config.merging import merge_dicts
from bridge.config.stages import split_stages
from bridge.errors import ConfigError, suggest
from bridge.generations.experiments.cautions import warn_of_flattened_groups
from bridge.generations.v19 import registry
from bridge.generations.v19.components import load_checkpoint, unpack_checkpoint
from bridge.generations.v19.config_loaders import loaders_from
from bridge.generations.v19.defaults import TRAINING_CALLBACKS, add_defaults, default_loggers
from bridge.generations.v19.experiment import Experiment
from bridge.generations.v19.parameter_groups import take_parameters
from bridge.generations.v19.release import quirks
from bridge.runtime.checkpoints.earlier_weights import predates_run
from bridge.runtime.continuing.run import note_dated_logdir
from bridge.utils.misc import get_short_hash


def _build(kind: registry.Registry, params: Mapping[str, Any], /, **more: Any) -> Any:
    arguments = {key: value for key, value in params.items() if key != "_key_value"}
    return kind.get_from_params(**arguments, **more)


class ConfigExperiment(Experiment):
    """Subclass it with `get_datasets`."""

    STAGE_KEYWORDS: ClassVar[list[str]] = [
        f"{kind}_params"
        for kind in ("criterion", "optimizer", "scheduler", "data", "state", "callbacks")
    ]

    def __init__(self, config: Mapping[str, Any]) -> None:
        self._config: Any = copy.deepcopy(config)
        args = self._config.get("args") or {}
        self._initial_seed = args.get("seed", 42)
        self._verbose = args.get("verbose", False)
        self._logdir = None
        if is_folder_set(args.get("logdir")):
            self._logdir = str(args["logdir"])
        elif is_folder_set(args.get("baselogdir")):
            self._logdir = f"{args['baselogdir']}/{self._get_logdir(self._config)}"
        stages = self._config["stages"]
        shared = (stages.get("state_params"), copy.deepcopy(args), {"logdir": self._logdir})
        stages["state_params"] = merge_dicts(*shared)
        self.stages_config = self._get_stages_config(stages)

    def _get_stages_config(self, stages_config: Mapping[str, Any]) -> OrderedDict[str, Any]:
        return split_stages(stages_config, self.STAGE_KEYWORDS)

    def _get_logdir(self, config: Mapping[str, Any]) -> str:
        note_dated_logdir()
        rank = self.distributed_params.get("rank", -1)
        return f"{run_stamp()}.{get_short_hash(config)}" + (f".rank{rank:02d}" if rank > -1 else "")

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

    def __section(self, stage: str, kind: str) -> dict[str, Any]:
        return self.stages_config[stage].get(f"{kind}_params") or {}

    def __best_checkpoint(self, name: str) -> Any:
        path = None if self.logdir is None else Path(self.logdir, "checkpoints", name)
        if path is None and self._unsaved_best is not None:
            return self._unsaved_best
        is_resumed = any(self.get_state_params(it).get("resume") for it in self.stages)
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
        return self.__section(stage, "state")

    # Model and criterion

    @staticmethod
    def _get_model(**params: Any) -> Any:
        if (members := members_of(params)) is None:
            return _build(registry.MODELS, params)
        models = {key: ConfigExperiment._get_model(**it) for key, it in members.items()}
        return nn.ModuleDict(models) if quirks().models_form_a_module else models

    def _preprocess_model_for_stage(self, stage: str, model: Any) -> Any:
        """Every stage but the first starts from the best weights so far."""
        if stage != self.stages[0] and stage not in self._resumed_stages:
            unpack_checkpoint(self.__best_checkpoint("best.pth"), model=model)
        return model

    def _postprocess_model_for_stage(self, stage: str, model: Any) -> Any:
        """Override it to alter the model, say freeze layers, before the optimizer is built."""
        return model

    def get_model(self, stage: str) -> Any:
        model = self._get_model(**self._config.get("model_params") or {})
        if model is None:
            raise ComponentError("`model_params` names no `model`", argument="model_params")
        return self._postprocess_model_for_stage(
            stage, self._preprocess_model_for_stage(stage, model)
        )

    @staticmethod
    def _get_criterion(**params: Any) -> Any:
        if (members := members_of(params)) is not None:
            return {key: ConfigExperiment._get_criterion(**it) for key, it in members.items()}
        criterion = _build(registry.CRITERIONS, params)
        on_gpu = isinstance(criterion, nn.Module) and torch.cuda.is_available()
        return criterion.cuda() if on_gpu else criterion

    def get_criterion(self, stage: str) -> Any:
        return self._get_criterion(**self.__section(stage, "criterion"))

    # Optimizer and scheduler

    def __take_parameters(self, stage: str, model: Any, params: dict[str, Any]) -> list[Any]:
        data = self.__section(stage, "data")
        gpus = gpu_factor(data.get("per_gpu_scaling", False))
        return take_parameters(model, params, data.get("batch_size", 1) * gpus)

    def _get_optimizer(
        self, stage: Any = None, model: Any = None, *, model_params: Any = None, **params: Any
    ) -> Any:
        if not params.get("optimizer"):
            return None
        key = params.pop("optimizer_key", None)
        reload = params.pop("load_from_previous_stage", False)
        if model_params is None:
            model_params = self.__take_parameters(stage, model, params)
        optimizer = _build(registry.OPTIMIZERS, params, params=model_params)
        reload = reload and stage not in self._resumed_stages
        if reload and (quirks().first_stage_reloads_optimizer or stage != self.stages[0]):
            options = {name: it for name, it in params.items() if name != "optimizer"}
            warn_of_flattened_groups(optimizer, options)
            name = "best_full.pth" if quirks().has_full_checkpoints else "best.pth"
            target = optimizer if key is None else {key: optimizer}
            unpack_checkpoint(self.__best_checkpoint(name), optimizer=target)
            for group in optimizer.param_groups:  # erases the layerwise options, as in Catalyst
                group.update(options)
        return optimizer

    def __one_optimizer(self, stage: str, model: Any, /, **params: Any) -> Any:
        params.pop("_key_value", None)
        if not (quirks().optimizer_hook_takes_parameters and params):
            return self._get_optimizer(stage, model, **params)
        parameters = self.__take_parameters(stage, model, params)
        return self._get_optimizer(model_params=parameters, **params)

    def get_optimizer(self, stage: str, model: Any) -> Any:
        params = dict(self.__section(stage, "optimizer"))
        if quirks().layerwise_key in params:
            params["layerwise_params"] = params.pop(quirks().layerwise_key)
        if (members := members_of(params)) is None:
            return self.__one_optimizer(stage, model, **params)
        return {
            key: self.__one_optimizer(stage, model, **it, optimizer_key=key)
            for key, it in members.items()
        }

    @staticmethod
    def _get_scheduler(*, optimizer: Any, **params: Any) -> Any:
        if (members := members_of(params)) is None:
            return _build_scheduler(None, optimizer, params)
        return {key: _build_scheduler(key, optimizer, it) for key, it in members.items()}

    def get_scheduler(self, stage: str, optimizer: Any) -> Any:
        return self._get_scheduler(optimizer=optimizer, **self.__section(stage, "scheduler"))

    # Loaders and callbacks

    def get_loaders(self, stage: str, epoch: int | None = None) -> OrderedDict[str, Any]:
        return loaders_from(self, stage, self.__section(stage, "data"))

    @staticmethod
    def _get_callback(**params: Any) -> Any:
        wrapper = params.pop("_wrapper", None)
        callback = _build(registry.CALLBACKS, params)
        if callback is None:
            raise ComponentError(f"the callback with {params} has no `callback` to name it")
        if wrapper is None:
            return callback
        return ConfigExperiment._get_callback(**{**wrapper, "base_callback": callback})

    def get_callbacks(self, stage: str) -> Any:
        """The stage's callbacks and the defaults. A null entry switches a shared one off."""
        entries = self.__section(stage, "callbacks").items()
        callbacks = OrderedDict(
            (k, self._get_callback(**it)) for k, it in entries if it is not None
        )
        adds_training = quirks().config_adds_training_callbacks
        if adds_training and not stage.startswith("infer"):
            needed = dict(TRAINING_CALLBACKS)
            if not self.__section(stage, "scheduler"):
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
            return _build(registry.SCHEDULERS, arguments, optimizer=optimizer)
        chosen = next(iter(optimizer)) if len(optimizer) == 1 else key
        if chosen not in optimizer:
            raise ComponentError(
                "a scheduler does not say which optimizer it drives",
                fix=f"set `_optimizer`: {suggest('', optimizer)}",
                component=arguments.get("scheduler"),
            )
    own = pick(optimizer, chosen, "optimizer") if isinstance(optimizer, dict) else optimizer
    return _build(registry.SCHEDULERS, arguments, optimizer=own)
