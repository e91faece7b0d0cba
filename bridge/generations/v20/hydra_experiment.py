"""`HydraConfigExperiment`: every stage's parts, built by Hydra from an OmegaConf config."""

import copy
import functools
import os
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

from torch.utils.data import DataLoader

from bridge.base.extras import require
from bridge.base.lookup import pick
from bridge.config.calling import call
from bridge.config.loaders import gpu_factor, seed_worker
from bridge.config.targets import locate
from bridge.generations.common.hydra_jobs import instantiate
from bridge.generations.common.optimizers import build_groups, take_grouping
from bridge.generations.v20 import defaults
from bridge.generations.v20.experiment import IExperiment
from bridge.generations.v20.functional import load_optimizer_from_checkpoint


def as_plain(node: Any) -> dict[str, Any]:
    """A copy of a section as dicts and lists, with its interpolations resolved."""
    omega = require("omegaconf", "HydraConfigExperiment").OmegaConf
    return omega.to_container(node, resolve=True) if omega.is_config(node) else dict(node or {})


class HydraConfigExperiment(IExperiment):
    """Each kind of part is a dict by name. The logdir is the working folder, the job's own."""

    def __init__(self, cfg: Any) -> None:
        self._config = copy.deepcopy(cfg)
        args = self._config.args
        self._trial, self._logdir, self._initial_seed = None, os.getcwd(), args.seed
        self._verbose, self._check_time = args.verbose, args.timeit
        self._check_run, self._overfit = args.check, args.overfit

    @property
    def initial_seed(self) -> int:
        return self._initial_seed

    @property
    def logdir(self) -> str:
        return self._logdir

    @property
    def hparams(self) -> OrderedDict[str, Any]:
        return OrderedDict(as_plain(self._config))

    @property
    def trial(self) -> Any:
        return self._trial

    @property
    def distributed_params(self) -> dict[str, Any]:
        return as_plain(self._config.get("distributed"))

    @property
    def stages(self) -> list[str]:
        return list(self._config.stages)

    def __section(self, stage: Any, name: str) -> Mapping[str, Any]:
        return self._config.stages[stage].get(name) or {}

    def __build_each(self, stage: Any, section: str, build: Any) -> dict[str, Any]:
        return {name: build(node) for name, node in self.__section(stage, section).items()}

    def get_stage_params(self, stage: str) -> dict[str, Any]:
        return {"logdir": self.logdir, **as_plain(self.__section(stage, "params"))}

    @staticmethod
    def _get_model(params: Any) -> Any:
        return instantiate(params, "model")

    def get_model(self, stage: str) -> dict[str, Any]:
        nodes = pick(self._config, "models", "config section")
        return {name: self._get_model(node) for name, node in nodes.items()}

    @staticmethod
    def _get_criterion(params: Any) -> Any:
        return instantiate(params, "criterion")

    def get_criterion(self, stage: str) -> dict[str, Any]:
        return self.__build_each(stage, "criterions", self._get_criterion)

    def _get_optimizer(self, stage: str, models: Any, name: str, params: Any) -> Any:
        arguments = as_plain(params)
        arguments["_model"] = arguments.pop("models", None)
        # Catalyst looked for the batch size under `datasets`, where it cannot be a loader's.
        sizes = [self.__section(stage, key).get("train") or {} for key in ("loaders", "datasets")]
        groups = build_groups(models, take_grouping(arguments, {**sizes[0], **sizes[1]}))
        continues = arguments.pop("load_from_previous_stage", False)
        optimizer = instantiate(arguments, "optimizer", params=groups)
        if not continues or stage == self.stages[0]:
            return optimizer
        source = f"{self.logdir}/checkpoints/best_full.pth"
        settings = {key: value for key, value in arguments.items() if not key.startswith("_")}
        return load_optimizer_from_checkpoint(optimizer, source, name, groups, settings)

    def get_optimizer(self, stage: str, model: Any) -> dict[str, Any]:
        nodes = self.__section(stage, "optimizers")
        return {name: self._get_optimizer(stage, model, name, nodes[name]) for name in nodes}

    @staticmethod
    def _get_scheduler(optimizers: Any, params: Any) -> Any:
        arguments = as_plain(params)
        optimizer = pick(optimizers, arguments.pop("optimizer", None), "optimizer")
        return instantiate(arguments, "scheduler", optimizer=optimizer)

    def get_scheduler(self, stage: str, optimizer: Any) -> dict[str, Any]:
        build = functools.partial(self._get_scheduler, optimizer)
        return self.__build_each(stage, "schedulers", build)

    @staticmethod
    def _get_transform(params: Any) -> Any:
        return instantiate(params, "transform")

    def get_transforms(self, stage: str | None = None, dataset: str | None = None) -> Any:
        return self.__build_each(stage, "transforms", self._get_transform)

    @staticmethod
    def _get_dataset(transform: Any, params: Any) -> Any:
        return instantiate(params, "dataset", transform=transform)

    def get_datasets(self, stage: str, epoch: int | None = None, **kwargs: Any) -> Any:
        transforms, nodes = self.get_transforms(stage), self.__section(stage, "datasets")
        return {name: self._get_dataset(transforms.get(name), nodes[name]) for name in nodes}

    @staticmethod
    def _get_sampler(params: Any) -> Any:
        return instantiate(params, "sampler")

    def get_samplers(self, stage: str) -> dict[str, Any]:
        return self.__build_each(stage, "samplers", self._get_sampler)

    @staticmethod
    def _get_loader(dataset: Any, sampler: Any, initial_seed: int, params: Any) -> Any:
        arguments = as_plain(params)
        factor = gpu_factor(arguments.pop("per_gpu_scaling", False))
        for key in ("batch_size", "num_workers"):
            if factor > 1 and key in arguments:
                arguments[key] *= factor
        unnamed = {
            "worker_init_fn": functools.partial(seed_worker, initial_seed),
            "collate_fn": None,
        }
        for key, default in unnamed.items():
            arguments[key] = locate(arguments[key]) if arguments.get(key) else default
        arguments["shuffle"] = sampler is None and arguments.get("shuffle", False)
        return call(DataLoader, "DataLoader", (dataset,), {**arguments, "sampler": sampler})

    def get_loaders(self, stage: str, epoch: int | None = None) -> dict[str, Any]:
        datasets, samplers = self.get_datasets(stage), self.get_samplers(stage)
        return {
            name: self._get_loader(
                pick(datasets, name, "dataset"), samplers.get(name), self._initial_seed, node
            )
            for name, node in self.__section(stage, "loaders").items()
        }

    @staticmethod
    def _get_callback(params: Any) -> Any:
        return instantiate(
            {**as_plain(params), "_recursive_": False, "_convert_": "all"}, "callback"
        )

    def get_callbacks(self, stage: str) -> OrderedDict[str, Any]:
        callbacks = OrderedDict(self.__build_each(stage, "callbacks", self._get_callback))
        switches = self._verbose, self._check_time, self._check_run, self._overfit
        parts = (
            bool(self.__section(stage, key)) for key in ("criterions", "optimizers", "schedulers")
        )
        is_infer, is_logger = stage.startswith("infer"), self.logdir is not None
        defaults.add_default_callbacks(callbacks, *switches, is_infer, is_logger, *parts)
        defaults.process_callbacks(callbacks, self.stages.index(stage))
        return callbacks
