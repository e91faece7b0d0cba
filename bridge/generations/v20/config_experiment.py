"""`ConfigExperiment`: every stage's parts, built anew from a config."""

import copy
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, ClassVar

from bridge.base.lookup import pick
from bridge.config.components import members_of
from bridge.config.merging import merge_dicts
from bridge.config.stages import split_stages
from bridge.data.transforms import identity
from bridge.generations.common.optimizers import build_groups
from bridge.generations.experiments.config_experiment import (
    BaseConfigExperiment,
    CheckpointName,
    build,
    build_callback,
    build_criterion,
    build_model,
)
from bridge.generations.v20 import defaults, registry, resuming
from bridge.generations.v20.callbacks.optimizer import IOptimizerCallback
from bridge.generations.v20.components import unpack_checkpoint
from bridge.generations.v20.experiment import IExperiment
from bridge.generations.v20.loaders import get_loaders_from_params
from bridge.generations.v20.release import quirks
from bridge.generations.v20.transforms import FieldByField, WholeSample, build_transform
from bridge.notices import notify

_SETTINGS = ("state_params", "stage_params")


def _with_one_name(section: Any, *more: Any) -> Any:
    """A stage, or the shared level, with the same settings under both of their names."""
    if not isinstance(section, Mapping):
        return section
    settings = merge_dicts(*(section.get(name) for name in _SETTINGS), *more)
    return {**section, **dict.fromkeys(_SETTINGS, settings)}


class ConfigExperiment(BaseConfigExperiment, IExperiment):
    """Subclass it with `get_datasets`."""

    STAGE_KEYWORDS: ClassVar[list[str]] = [
        *(
            f"{kind}_params"
            for kind in ("criterion", "optimizer", "scheduler", "data", "transform")
        ),
        *_SETTINGS,
        "callbacks_params",
    ]
    _optimizer_registry = registry.OPTIMIZERS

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
        self._logdir = self._logdir_from_args()

    def _get_stages_config(self, stages_config: Mapping[str, Any]) -> OrderedDict[str, Any]:
        sections = list(dict.fromkeys([*self.STAGE_KEYWORDS, *_SETTINGS]))
        stages = {
            name: body if name in sections else _with_one_name(body)
            for name, body in stages_config.items()
        }
        merged = split_stages(stages, sections)
        for stage in merged.values():
            stage["state_params"] = stage["stage_params"]
        return merged

    def _plan_resume(self) -> resuming.ResumePlan:
        shared = self._config["stages"].get("stage_params") or {}
        return resuming.plan_resume(shared, self.logdir, list(self.stages))

    @property
    def hparams(self) -> OrderedDict[str, Any]:
        return OrderedDict(self._config)

    @property
    def trial(self) -> Any:
        return self._trial

    def get_stage_params(self, stage: str) -> dict[str, Any]:
        return self._stage_section(stage, "state" if quirks().has_state else "stage")

    get_state_params = get_stage_params

    # Model and criterion

    @staticmethod
    def _get_model(**params: Any) -> Any:
        return build_model(registry.MODELS, params)

    def _preprocess_model_for_stage(self, stage: str, model: Any) -> Any:
        if not quirks().callback_loads_best and (source := self.__inherited(stage)):
            unpack_checkpoint(resuming.read(self, source), model=model)
        return model

    def _inherits(self, stage: str) -> CheckpointName | None:
        """What `get_model` loads. Otherwise a callback may load it as the stage starts."""
        entries = filter(None, self._stage_section(stage, "callbacks").values())
        has_saver = any(entry.get("callback") == "CheckpointCallback" for entry in entries)
        if quirks().callback_loads_best and (has_saver or not stage.startswith("infer")):
            return None
        return self.__inherited(stage)

    def __inherited(self, stage: str) -> CheckpointName | None:
        """The checkpoint that a stage takes over: `best`, or `last` after `save_n_best: 0`."""
        stages, plan = list(self.stages), getattr(self, "_resume_plan", None)
        if stage not in stages[1:] or (plan is not None and stage in plan.stages):
            return None
        trained = [name for name in stages[: stages.index(stage)] if not name.startswith("infer")]
        entries = self._stage_section(trained[-1], "callbacks").values() if trained else ()
        keeps_none = any(entry and entry.get("save_n_best") == 0 for entry in entries)
        return "last" if keeps_none else "best"

    def get_model(self, stage: str) -> Any:
        model = self._configured_model()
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
        if (source := self._inherits(stage)) and resuming.exists(self, source):
            notify(f"stage `{stage}` infers with `{source}`; this Catalyst used new weights")
            unpack_checkpoint(resuming.read(self, source), model=model)

    @staticmethod
    def _get_criterion(**params: Any) -> Any:
        return build_criterion(registry.CRITERIONS, params)

    # Optimizer and scheduler

    def _optimizer_source(self, stage: Any) -> CheckpointName | None:
        return self.__inherited(stage)

    def _read_optimizer_source(self, name: CheckpointName) -> Any:
        return resuming.read(self, f"{name}_full")

    def _get_optimizer(self, stage: str, model: Any, **params: Any) -> Any:
        if not params.get("optimizer"):
            return None
        grouping = self._take_grouping(stage, params)
        setup = self._optimizer_setup(stage, params, grouping)
        groups = build_groups(model, grouping)
        return self._build_from_setup(setup, groups, params.get("optimizer_key"))

    def get_optimizer(self, stage: str, model: Any) -> Any:
        sections = self._optimizer_sections(stage).items()
        built = {key: self._get_optimizer(stage, model, **params) for key, params in sections}
        return built.get(None, built)

    @staticmethod
    def _get_scheduler(*, optimizer: Any, **params: Any) -> Any:
        if (key := params.pop("_optimizer", None)) is not None:
            optimizer = pick(optimizer if isinstance(optimizer, dict) else {}, key, "optimizer")
        return build(registry.SCHEDULERS, params, optimizer=optimizer)

    def get_scheduler(self, stage: str, optimizer: Any) -> Any:
        params = self._stage_section(stage, "scheduler")
        if (members := members_of(params)) is None:
            return self._get_scheduler(optimizer=optimizer, **params)
        return {
            key: self._get_scheduler(optimizer=optimizer, **own) for key, own in members.items()
        }

    # Data and callbacks

    @staticmethod
    def _get_transform(**params: Any) -> Any:
        return build_transform(params)

    def get_transforms(self, stage: Any = None, dataset: str | None = None) -> Any:
        """A function from a sample's dict to a dict."""
        params = copy.deepcopy(self._stage_section(stage, "transform"))
        if params.pop("_key_value", False):
            params = params.get(dataset or "") or {}
        transform = self._get_transform(**params)
        if transform is None:
            return identity
        return transform if isinstance(transform, FieldByField) else WholeSample(transform)

    def get_loaders(self, stage: str, epoch: int | None = None) -> OrderedDict[str, Any]:
        fixed: Any = {"get_datasets_fn": self.get_datasets, "initial_seed": self.initial_seed}
        return get_loaders_from_params(**self._stage_section(stage, "data") | fixed, stage=stage)

    @staticmethod
    def _get_callback(**params: Any) -> Any:
        return build_callback(registry.CALLBACKS, params)

    def get_callbacks(self, stage: str) -> OrderedDict[str, Any]:
        """The stage's callbacks, then the defaults."""
        callbacks = self._configured_callbacks(stage)
        is_infer, optimizes = (
            stage.startswith("infer"),
            bool(self._stage_section(stage, "optimizer")),
        )
        defaults.add_default_callbacks(
            callbacks,
            *(self._verbose, self._check_time, self._check_run, self._overfit),
            is_infer=is_infer,
            is_logger=self.logdir is not None,
            is_criterion=bool(self._stage_section(stage, "criterion")),
            is_optimizer=optimizes and quirks().config_steps_optimizer,
            is_scheduler=bool(self._stage_section(stage, "scheduler")),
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
