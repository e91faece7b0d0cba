"""`ConfigRunner`: every stage's parts, built from a config."""

import copy
import functools
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

from torch import nn
from torch.utils.data import DataLoader

from bridge.base.lookup import pick
from bridge.base.ranks import run_stamp
from bridge.config.calling import ComponentError
from bridge.config.components import is_folder_set, members_of
from bridge.descriptions.components import OptimizerSetup
from bridge.generations.common.optimizers import build_groups, note_setup, take_grouping
from bridge.generations.runners.scaling import flags_beside_engine
from bridge.generations.v21.callbacks.loading import set_resume
from bridge.generations.v21.core import IRunner
from bridge.generations.v21.engines import get_available_engine
from bridge.generations.v21.loaders import loaders_from
from bridge.generations.v21.registry import REGISTRY
from bridge.generations.v21.release import quirks
from bridge.generations.v21.runners.defaults import add_default_callbacks, with_default_loggers
from bridge.generations.v21.runners.supervised import ISelfSupervisedRunner, ISupervisedRunner
from bridge.notices import notify
from bridge.runtime.continuing.run import note_dated_logdir
from bridge.utils.misc import get_short_hash, get_utcnow_time

_ENGINE_FLAGS = ("fp16", "ddp", "amp", "apex")


def without(params: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in params.items() if key not in keys}


class ConfigRunner(IRunner):
    """Subclass it with `handle_batch`. It adds no criterion, optimizer or scheduler callback."""

    def __init__(self, config: Any) -> None:
        super().__init__()
        self._config: Any = copy.deepcopy(config)
        self._stage_config = pick(self._config, "stages", "config section")
        args = self._read_section("args")
        for flag in (*_ENGINE_FLAGS, "verbose", "timeit", "check", "overfit"):
            setattr(self, f"_{flag}", args.get(flag, False))
        self._seed = 42 if args.get("seed") is None else args["seed"]
        self._name, self._logdir = self._get_run_name(), self._get_run_logdir()
        self._trial = None
        set_resume(self, args.get("resume"))

    def _read_section(self, *keys: str) -> dict[str, Any]:
        """A copy of a mapping in the config as it stands now; empty if it is missing or null."""
        section = self._plain_config()
        for key in keys:
            section = section.get(key) or {}
        return copy.deepcopy(section)

    def _plain_config(self) -> dict[str, Any]:
        return {**self._config, "stages": self._stage_config}

    @classmethod
    def _build_target(cls, params: Mapping[str, Any], /, **shared: Any) -> Any:
        """`shared` goes to every `_target_` inside, such as a wrapped optimizer's."""
        return REGISTRY.get_from_params(**without(params, "_key_value"), shared_params=shared)

    def _build_each(self, *keys: str) -> OrderedDict[str, Any]:
        entries = self._read_section(*keys).items()
        return OrderedDict(
            (key, self._build_target(own)) for key, own in entries if own is not None
        )

    # The experiment

    def _get_run_name(self) -> str:
        stamp = f"{get_utcnow_time()}-{get_short_hash(self._read_section())}"
        return self._read_section("args").get("name") or stamp

    def _get_logdir(self, config: Any) -> str:
        note_dated_logdir()
        return f"{run_stamp()}.{get_short_hash(self._read_section())}"

    def _get_run_logdir(self) -> str | None:
        logdir, base = map(self._read_section("args").get, ("logdir", "baselogdir"))
        if is_folder_set(logdir):
            return str(logdir)
        return f"{base}/{self._get_logdir(self._config)}" if is_folder_set(base) else None

    @property
    def logdir(self) -> str | None:
        return self._logdir

    @property
    def seed(self) -> int:
        return self._seed

    @property
    def name(self) -> str:
        return self._name

    @property
    def hparams(self) -> Mapping[str, Any]:
        return OrderedDict(self._read_section())

    @property
    def stages(self) -> list[str]:
        return [name for name, stage in self._read_section("stages").items() if stage is not None]

    def get_stage_len(self, stage: str) -> int:
        return self._read_section("stages", stage).get("num_epochs", 1)

    def get_trial(self) -> Any:
        return self._trial

    def get_engine(self) -> Any:
        flags = {name: getattr(self, f"_{name}") for name in _ENGINE_FLAGS}
        if not (params := self._read_section("engine")):
            return get_available_engine(**flags)
        self._engine_flags = flags_beside_engine(flags)
        return self._build_target(params)

    def get_loggers(self) -> dict[str, Any]:
        return with_default_loggers(self._build_each("loggers"), self._logdir)

    # Data

    def get_datasets(self, stage: str) -> Mapping[str, Any]:
        if not (datasets := self._build_each("stages", stage, "loaders", "datasets")):
            fix = "list them under `loaders.datasets`, or write the runner's `get_datasets`"
            raise ComponentError(
                f"the stage `{stage}` has no datasets", fix=fix, argument="loaders"
            )
        return datasets

    def get_samplers(self, stage: Any = None) -> Mapping[str, Any]:
        return self._build_each("stages", stage, "loaders", "samplers")

    def _get_loaders_from_params(self, **params: Any) -> Any:
        """The section's loaders if it is nothing else. Its datasets are built either way."""
        built = dict(self._build_target(params))
        return (
            built
            if built and all(isinstance(loader, DataLoader) for loader in built.values())
            else None
        )

    def get_loaders(self, stage: str) -> Mapping[str, Any]:
        params = self._read_section("stages", stage, "loaders")
        if quirks().used_up_loader_params:
            self.__warn_of_shared_params(stage)
        if not quirks().nested_targets:
            source = functools.partial(self.get_datasets, stage=stage)
            return loaders_from({**params, "datasets_fn": source}, self.seed)
        if loaders := self._get_loaders_from_params(**params):
            return loaders
        params["datasets"] = self.get_datasets(stage=stage)
        return loaders_from({**params, "samplers": self.get_samplers(stage=stage)}, self.seed)

    def __warn_of_shared_params(self, stage: str) -> None:
        stages = self._plain_config()["stages"]
        names = self.stages[: self.stages.index(stage) + 1]
        *earlier, own = (stages[name].get("loaders") or {} for name in names)
        for key in ("loaders_params", "samplers_params"):
            if own.get(key) and any(loaders.get(key) is own[key] for loaders in earlier):
                notify(
                    f"`{key}` apply to every stage that shares them by an alias; "
                    "this release used them in the first alone, so results differ"
                )

    # Model, criterion, optimizer and scheduler

    @classmethod
    def _get_model_from_params(cls, /, **params: Any) -> Any:
        if (members := members_of(params)) is None:
            return cls._build_target(params)
        models = {key: cls._get_model_from_params(**own) for key, own in members.items()}
        return nn.ModuleDict(models) if quirks().models_as_module_dict else models

    def get_model(self, stage: str) -> Any:
        if self.model is not None and quirks().keeps_model_across_stages:
            return self.model
        callbacks = self._read_section("stages", stage, "callbacks").values()
        reloads = any(entry and entry.get("load_on_stage_start") for entry in callbacks)
        if stage != self.stages[0] and not reloads:
            if stage.startswith("infer") and self.model is not None:
                notify(f"the stage `{stage}` runs the trained model; this release built a new one")
                return self.model
            notify(
                f"the stage `{stage}` starts on a new model, as in this release; it can take over "
                "weights by `load_on_stage_start`"
            )
        if not (params := self._read_section("model")):
            raise ComponentError("the config has no `model`", fix="add one, with a `_target_`")
        return self._get_model_from_params(**params)

    @classmethod
    def _get_criterion_from_params(cls, /, **params: Any) -> Any:
        if (members := members_of(params)) is None:
            return cls._build_target(params)
        return {key: cls._get_criterion_from_params(**own) for key, own in members.items()}

    def get_criterion(self, stage: str) -> Any:
        params = self._read_section("stages", stage, "criterion")
        return self._get_criterion_from_params(**params) if params else None

    def _optimizer_setup(self, stage: str, params: Mapping[str, Any]) -> OptimizerSetup:
        arguments = without(params, "_key_value")
        grouping = take_grouping(arguments, self._read_section("stages", stage, "loaders"))
        name = arguments.pop("_target_", None)
        return OptimizerSetup(name=name, arguments=arguments, grouping=grouping)

    def describe_optimizers(self, stage: str) -> dict[str | None, OptimizerSetup]:
        """What the config asks for, by key or under None, without building anything."""
        params = self._read_section("stages", stage, "optimizer")
        if (members := members_of(params)) is None:
            return {None: self._optimizer_setup(stage, params)} if params else {}
        return {key: self._optimizer_setup(stage, own) for key, own in members.items()}

    def _get_optimizer_from_params(self, model: Any, stage: str, **params: Any) -> Any:
        setup = self._optimizer_setup(stage, params)
        assert setup.grouping is not None
        groups = build_groups(model, setup.grouping)
        target = {} if setup.name is None else {"_target_": setup.name}
        return note_setup(self._build_target({**target, **setup.arguments}, params=groups), setup)

    def get_optimizer(self, model: Any, stage: str) -> Any:  # type: ignore[override]
        params = self._read_section("stages", stage, "optimizer")
        build = functools.partial(self._get_optimizer_from_params, model=model, stage=stage)
        if (members := members_of(params)) is None:
            return build(**params) if params else None
        return {key: build(**own) for key, own in members.items()}

    @classmethod
    def _get_scheduler_from_params(cls, /, *, optimizer: Any, **params: Any) -> Any:
        if key := params.pop("_optimizer", None):
            optimizer = pick(optimizer, key, "optimizer")
        if (members := members_of(params)) is None:
            return cls._build_target({**params, "optimizer": optimizer})
        build = functools.partial(cls._get_scheduler_from_params, optimizer=optimizer)
        return {name: build(**own) for name, own in members.items()}

    def get_scheduler(self, optimizer: Any, stage: str) -> Any:  # type: ignore[override]
        params = self._read_section("stages", stage, "scheduler")
        if params and quirks().scheduled_a_copy:
            notify(
                "the scheduler changes the rate; this release scheduled a copy of the optimizer "
                "and trained at a constant rate. Remove the scheduler to repeat that run"
            )
        return self._get_scheduler_from_params(optimizer=optimizer, **params) if params else None

    # Callbacks

    @classmethod
    def _get_callback_from_params(cls, /, **params: Any) -> Any:
        wrapper = params.pop("_wrapper", None)
        if "_target_" not in params and "_var_" not in params:
            raise ComponentError(f"the callback with {params} has no `_target_` to name it")
        callback = cls._build_callback(params)
        return (
            cls._get_callback_from_params(**wrapper, base_callback=callback)
            if wrapper
            else callback
        )

    @classmethod
    def _build_callback(cls, params: Mapping[str, Any]) -> Any:
        return cls._build_target(params)

    def get_callbacks(self, stage: str) -> Any:
        entries = self._read_section("stages", stage, "callbacks").items()
        callbacks = OrderedDict(
            (key, self._get_callback_from_params(**own)) for key, own in entries if own is not None
        )
        add_default_callbacks(callbacks, self)
        return callbacks


class SupervisedConfigRunner(ISupervisedRunner, ConfigRunner):
    """Features in, logits out."""

    def __init__(
        self,
        config: Any = None,
        input_key: Any = "features",
        output_key: Any = "logits",
        target_key: str = "targets",
        loss_key: str = "loss",
    ) -> None:
        ISupervisedRunner.__init__(self, input_key, output_key, target_key, loss_key)
        ConfigRunner.__init__(self, config)


class SelfSupervisedConfigRunner(ISelfSupervisedRunner, ConfigRunner):
    """Runs each encoder on two augmented views and the original."""

    def __init__(
        self,
        config: Any = None,
        input_key: str = "features",
        target_key: str = "target",
        loss_key: str = "loss",
        augemention_prefix: str = "augment",
        projection_prefix: str = "projection",
        embedding_prefix: str = "embedding",
    ) -> None:
        prefixes = augemention_prefix, projection_prefix, embedding_prefix
        ISelfSupervisedRunner.__init__(self, input_key, target_key, loss_key, *prefixes)
        ConfigRunner.__init__(self, config)
