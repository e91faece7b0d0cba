"""`ConfigExperiment`: every stage's parts, built anew from a config."""

import copy
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from torch import nn

from bridge.base.lookup import pick
from bridge.base.ranks import run_stamp
from bridge.config.calling import ComponentError
from bridge.config.components import is_folder_set, members_of, take_parameter_groups
from bridge.config.loaders import gpu_factor
from bridge.config.merging import merge_dicts
from bridge.config.stages import split_stages
from bridge.data.transforms import identity
from bridge.generations.v20 import defaults, registry, resuming
from bridge.generations.v20.callbacks.optimizer import IOptimizerCallback
from bridge.generations.v20.components import unpack_checkpoint
from bridge.generations.v20.experiment import IExperiment
from bridge.generations.v20.functional import continue_optimizer
from bridge.generations.v20.loaders import get_loaders_from_params
from bridge.generations.v20.release import quirks
from bridge.generations.v20.transforms import FieldByField, WholeSample, build_transform
from bridge.notices import notify
from bridge.runtime.continuing.run import note_dated_logdir
from bridge.utils.misc import get_short_hash

_SETTINGS = ("state_params", "stage_params")


def _build(kind: registry.Registry, params: Mapping[str, Any], /, **more: Any) -> Any:
    return kind.get_from_params(**_without_flag(params), **more)


def _without_flag(params: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in params.items() if key != "_key_value"}


def _with_one_name(section: Any, *more: Any) -> Any:
    """A stage, or the shared level, with the same settings under both of their names."""
    if not isinstance(section, Mapping):
        return section
    settings = merge_dicts(*(section.get(name) for name in _SETTINGS), *more)
    return {**section, **dict.fromkeys(_SETTINGS, settings)}


class ConfigExperiment(IExperiment):
    """Subclass it with `get_datasets`."""

    STAGE_KEYWORDS: ClassVar[list[str]] = [
        *(f"{it}_params" for it in ("criterion", "optimizer", "scheduler", "data", "transform")),
        *_SETTINGS,
        "callbacks_params",
    ]

    def __init__(self, config: Mapping[str, Any]) -> None:
        self._config: dict[str, Any] = dict(copy.deepcopy(config))
        args = self._config.get("args") or {}
        self._trial: Any = None
        self._initial_seed = args.get("seed", 42)
        flags = (args.get(name, False) for name in ("verbose", "timeit", "check", "overfit"))
        self._verbose, self._check_time, self._check_run, self._overfit = flags
        self._prepare_logdir()
        shared = copy.deepcopy(args), {"logdir": self._logdir}
        self._config.update(stages=_with_one_name(self._config["stages"], *shared))
        self.stages_config = self._get_stages_config(self._config["stages"])

    def _prepare_logdir(self) -> None:
        args = self._config.get("args") or {}
        self._logdir = None
        if is_folder_set(args.get("logdir")):
            self._logdir = str(args["logdir"])
        elif is_folder_set(args.get("baselogdir")):
            self._logdir = f"{args['baselogdir']}/{self._get_logdir(self._config)}"

    def _get_logdir(self, config: Mapping[str, Any]) -> str:
        note_dated_logdir()
        return f"{run_stamp()}.{get_short_hash(config)}"

    def _get_stages_config(self, stages_config: Mapping[str, Any]) -> OrderedDict[str, Any]:
        sections = list(dict.fromkeys([*self.STAGE_KEYWORDS, *_SETTINGS]))
        stages = {k: it if k in sections else _with_one_name(it) for k, it in stages_config.items()}
        merged = split_stages(stages, sections)
        for stage in merged.values():
            stage["state_params"] = stage["stage_params"]
        return merged

    def _plan_resume(self) -> resuming.ResumePlan:
        shared = self._config["stages"].get("stage_params") or {}
        return resuming.plan_resume(shared, self.logdir, list(self.stages))

    @property
    def initial_seed(self) -> int:
        return self._initial_seed

    @property
    def logdir(self) -> str | None:
        return self._logdir

    @property
    def hparams(self) -> OrderedDict[str, Any]:
        return OrderedDict(self._config)

    @property
    def trial(self) -> Any:
        return self._trial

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

    def get_stage_params(self, stage: str) -> dict[str, Any]:
        return self.__section(stage, "state" if quirks().has_state else "stage")

    get_state_params = get_stage_params

    # Model and criterion

    @staticmethod
    def _get_model(**params: Any) -> Any:
        if (members := members_of(params)) is None:
            return _build(registry.MODELS, params)
        return nn.ModuleDict({k: ConfigExperiment._get_model(**it) for k, it in members.items()})

    def _preprocess_model_for_stage(self, stage: str, model: Any) -> Any:
        if not quirks().callback_loads_best and (source := self.__inherited(stage)):
            unpack_checkpoint(resuming.read(self, source), model=model)
        return model

    def __inherited(self, stage: str) -> str | None:
        """The checkpoint that a stage takes over: `best`, or `last` after `save_n_best: 0`."""
        stages, plan = list(self.stages), getattr(self, "_resume_plan", None)
        if stage not in stages[1:] or (plan is not None and stage in plan.stages):
            return None
        trained = [it for it in stages[: stages.index(stage)] if not it.startswith("infer")]
        entries = [it for name in trained[-1:] for it in self.__section(name, "callbacks").values()]
        return "last" if any(it and it.get("save_n_best") == 0 for it in entries) else "best"

    def _postprocess_model_for_stage(self, stage: str, model: Any) -> Any:
        """Until 20.05.1, the place to alter the model before the optimizer is built."""
        return model

    def get_model(self, stage: str) -> Any:
        model = self._get_model(**self._config.get("model_params") or {})
        if model is None:
            raise ComponentError("`model_params` names no `model`", argument="model_params")
        for name in ("_preprocess_model_for_stage", "_postprocess_model_for_stage"):
            if quirks().has_model_hooks:
                model = getattr(self, name)(stage, model)
            elif getattr(type(self), name) is not getattr(ConfigExperiment, name):
                notify(f"this Catalyst never calls `{name}` of {type(self).__name__}")
        if quirks().callback_loads_best and stage.startswith("infer"):
            self.__load_for_inference(stage, model)
        return model

    def __load_for_inference(self, stage: str, model: Any) -> None:
        """Such a stage gets no checkpoint callback unasked. One that it lists loads later."""
        entries = filter(None, self.__section(stage, "callbacks").values())
        if any(it.get("callback") == "CheckpointCallback" for it in entries):
            return
        if (source := self.__inherited(stage)) and resuming.exists(self, source):
            notify(f"stage `{stage}` infers with `{source}`; this Catalyst used new weights")
            unpack_checkpoint(resuming.read(self, source), model=model)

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

    def _get_optimizer(self, stage: str, model: Any, **params: Any) -> Any:
        if not params.get("optimizer"):
            return None
        key = params.pop("optimizer_key", None)
        source = params.pop("load_from_previous_stage", False) and self.__inherited(stage)
        data = self.__section(stage, "data")
        gpus = gpu_factor(data.get("per_gpu_scaling", False))
        groups = take_parameter_groups(model, params, data.get("batch_size", 1) * gpus)
        optimizer = _build(registry.OPTIMIZERS, params, params=groups)
        if source:
            continue_optimizer(optimizer, resuming.read(self, f"{source}_full"), key, params)
        return optimizer

    def get_optimizer(self, stage: str, model: Any) -> Any:
        params = self.__section(stage, "optimizer")
        if (members := members_of(params)) is None:
            return self._get_optimizer(stage, model, **_without_flag(params))
        build = self._get_optimizer
        return {key: build(stage, model, **it, optimizer_key=key) for key, it in members.items()}

    @staticmethod
    def _get_scheduler(*, optimizer: Any, **params: Any) -> Any:
        if (key := params.pop("_optimizer", None)) is not None:
            optimizer = pick(optimizer if isinstance(optimizer, dict) else {}, key, "optimizer")
        return _build(registry.SCHEDULERS, params, optimizer=optimizer)

    def get_scheduler(self, stage: str, optimizer: Any) -> Any:
        params = self.__section(stage, "scheduler")
        if (members := members_of(params)) is None:
            return self._get_scheduler(optimizer=optimizer, **params)
        return {key: self._get_scheduler(optimizer=optimizer, **it) for key, it in members.items()}

    # Data and callbacks

    @staticmethod
    def _get_transform(**params: Any) -> Any:
        return build_transform(params)

    def get_transforms(self, stage: Any = None, dataset: str | None = None) -> Any:
        """A function from a sample's dict to a dict."""
        params = copy.deepcopy(self.__section(stage, "transform"))
        if params.pop("_key_value", False):
            params = params.get(dataset or "") or {}
        transform = self._get_transform(**params)
        if transform is None:
            return identity
        return transform if isinstance(transform, FieldByField) else WholeSample(transform)

    def get_loaders(self, stage: str, epoch: int | None = None) -> OrderedDict[str, Any]:
        fixed: Any = {"get_datasets_fn": self.get_datasets, "initial_seed": self.initial_seed}
        return get_loaders_from_params(**self.__section(stage, "data") | fixed, stage=stage)

    @staticmethod
    def _get_callback(**params: Any) -> Any:
        wrapper = params.pop("_wrapper", None)
        if (callback := _build(registry.CALLBACKS, params)) is None:
            raise ComponentError(f"the callback with {params} has no `callback` to name it")
        if wrapper is None:
            return callback
        return ConfigExperiment._get_callback(**{**wrapper, "base_callback": callback})

    def get_callbacks(self, stage: str) -> OrderedDict[str, Any]:
        """The stage's callbacks, then the defaults. A null entry switches a shared one off."""
        entries = (it for it in self.__section(stage, "callbacks").items() if it[1] is not None)
        callbacks = OrderedDict((key, self._get_callback(**it)) for key, it in entries)
        is_infer, optimizes = stage.startswith("infer"), bool(self.__section(stage, "optimizer"))
        defaults.add_default_callbacks(
            callbacks,
            *(self._verbose, self._check_time, self._check_run, self._overfit),
            is_infer=is_infer,
            is_logger=self.logdir is not None,
            is_criterion=bool(self.__section(stage, "criterion")),
            is_optimizer=optimizes and quirks().config_steps_optimizer,
            is_scheduler=bool(self.__section(stage, "scheduler")),
        )
        if optimizes and not (is_infer or defaults.has_callback(callbacks, IOptimizerCallback)):
            notify(f"stage `{stage}` lists no OptimizerCallback, and this Catalyst adds none")
        is_saved = is_infer or defaults.has_callback(callbacks, defaults.CheckpointCallback)
        if not is_saved and len(self.stages) > 1:
            notify("without a logdir, stages hand on their weights in memory; Catalyst lost them")
            callbacks["_saver"] = defaults.CheckpointCallback()
        if quirks().callback_loads_best:
            self.__carry_weights(stage, callbacks)
        return callbacks

    def __carry_weights(self, stage: str, callbacks: Mapping[str, Any]) -> None:
        index = list(self.stages_config).index(stage)
        if self.__inherited(stage) == "last":
            defaults.process_callbacks(callbacks, index, source="last")
        if quirks().processes_callbacks_by_index:
            self._process_callbacks(callbacks, index)
        elif index:
            self._process_callbacks(callbacks)

    _process_callbacks = staticmethod(defaults.process_callbacks)
