"""The recipes of a 22.x config: one for each call under `run`."""

import importlib
from collections.abc import Mapping
from typing import Any

from bridge.migration.draft import NotPlainError
from bridge.migration.hardware import hardware_of
from bridge.migration.plain import loaders
from bridge.migration.plain.callbacks import CallbackReader, in_running_order
from bridge.migration.plain.parts import Part, make_part, parts_in
from bridge.migration.plain.recipe import Data, Keys, Optimization, Recipe, Seeds
from bridge.migration.plain.trees import ParametersOf, TreeReader
from bridge.migration.project import LegacyProject, LegacyStage

_SEEDERS = ("set_global_seed", "seed_everything", "manual_seed")
_ONLY_SHOWN = ("verbose", "timeit", "hparams")
_HARDWARE = ("engine", "cpu", "fp16", "ddp")
_LIGHTNING_LOGS_TOO = ("ConsoleLogger", "CSVLogger", "TensorboardLogger")


def read_calls(project: LegacyProject) -> list[Recipe]:
    return _CallsReader(project).read()


class _CallsReader:
    def __init__(self, project: LegacyProject) -> None:
        self._project = project
        reader = TreeReader(project)
        self._tree = reader.read(project.config.data)
        self._parts = reader.parts
        self._runner: Part = self._tree["runner"]
        self._network = self._runner.arguments.get("model")
        self._optimizers: list[Part] = []
        self._ended_on: Any = None

    def read(self) -> list[Recipe]:
        seeders = [it for it in self._parts if it.name in _SEEDERS and not it.is_partial]
        used = {*parts_in([self._runner, self._tree["run"]]), *seeders}
        for part in (it for it in self._parts if it not in used and not it.is_partial):
            raise NotPlainError(f"`{part.name}`, which is built but never used", "Remove it.")
        seed = next((it.arguments.get("seed", *it.positional[:1]) for it in seeders), None)
        entries = zip(self._project.stages, self._tree["run"], strict=True)
        recipes = [self._recipe(stage, dict(entry), seed) for stage, entry in entries]
        if recipes[0].optimization is None:
            raise NotPlainError("a run that does not begin by training")
        self._check_order(seeders, recipes)
        return recipes

    def _check_order(self, seeders: list[Part], recipes: list[Recipe]) -> None:
        """The new project seeds, builds the model, and then the stage's datasets."""
        drawing = [it for it in recipes if it.data.may_draw]
        parts = [*seeders, *parts_in([self._network, [it.data.datasets for it in drawing]])]
        positions = [it.position for it in parts]
        is_in_order = positions == sorted(set(positions)) and drawing in ([], recipes[:1])
        if len(seeders) > 1 or not is_in_order:
            raise NotPlainError(
                "parts that are shared, or draw random numbers in another order than Lightning's",
                "Seed once, then describe the model in one piece, then the datasets.",
            )

    def _recipe(self, stage: LegacyStage, given: dict[str, Any], seed: Any) -> Recipe:
        trains = given.pop("_call_") == "train"
        if not trains and stage.rest["_call_"] != "evaluate_loader":
            raise NotPlainError(f"the call of `{stage.rest['_call_']}`")
        network = given.pop("model", None) or self._network
        if not isinstance(network, Part) or self._network not in (None, network):
            raise NotPlainError("more or less than one model")
        self._network, data = network, Data()
        loaders.take_loaders(
            data, given.pop("loaders", None) or {"valid": given.pop("loader", None)}
        )
        criterion, scheduler = given.pop("criterion", None), given.pop("scheduler", None)
        runner = self._runner
        recipe = Recipe(
            stage.name,
            given.pop("num_epochs", 1),
            Keys(*map(runner.value_of, ("input_key", "output_key", "target_key"))),
            network,
            data,
            Seeds(seed, offset=1, own=given.pop("seed", 42)),
            weighs_batches=True,
            criteria={None: criterion} if isinstance(criterion, Part) else dict(criterion or {}),
            optimization=self._optimization(given.pop("optimizer", None), scheduler, trains),
            starts_from=self._ended_on,
            hardware=hardware_of(self._project, stage),
            logdir=given.get("logdir"),
            writes_csv=True,
        )
        reader = CallbackReader(self._project, recipe, scheduler, main=None)
        for part in in_running_order(self._callbacks(given, recipe, scheduler), self._project):
            reader.read(part)
        reader.finish()
        if trains:
            wants_best = given.get("load_best_on_end") or reader.loads.get("end")
            is_handed_on = given.get("load_best_on_end") and stage is not self._project.stages[-1]
            if is_handed_on and not _ranks_by(recipe, given):
                raise NotPlainError("`load_best_on_end` by another ranking than the checkpoints'")
            self._ended_on = "best" if wants_best and recipe.kept else "last"
        self._refuse_the_rest(given)
        return recipe

    def _optimization(self, optimizer: Any, scheduler: Any, trains: bool) -> Optimization | None:
        if not trains:
            return None
        if not isinstance(optimizer, Part) or optimizer in self._optimizers:
            raise NotPlainError("a call that has not one optimizer of its own")
        self._optimizers.append(optimizer)
        if optimizer.arguments.pop("params", None) != ParametersOf(self._network):
            raise NotPlainError("an optimizer of other parameters than `model.parameters`")
        optimizer.check(())
        if scheduler is not None and (
            not isinstance(scheduler, Part)
            or scheduler.arguments.pop("optimizer", None) is not optimizer
            or any(parts_in(scheduler.arguments))
        ):
            raise NotPlainError("more than one scheduler")
        return Optimization(optimizer)

    def _callbacks(self, given: dict[str, Any], recipe: Recipe, scheduler: Any) -> list[Part]:
        """Those listed, then those that `train` added."""
        listed = given.pop("callbacks", None) or []
        parts = list(listed.values() if isinstance(listed, Mapping) else listed)
        loss = {"metric_key": self._runner.value_of("loss_key")}
        keys = {"input_key": recipe.keys.output, "target_key": recipe.keys.target}
        watch = {"loader_key": given.get("valid_loader"), "metric_key": given.get("valid_metric")}
        ranking = {"logdir": "", **watch, "minimize": given.get("minimize_valid_metric")}
        wanted = {
            "CriterionCallback": None in recipe.criteria and keys | loss,
            "BackwardCallback": recipe.optimization and loss,
            "OptimizerCallback": recipe.optimization and loss,
            "SchedulerCallback": scheduler and watch,
            "CheckpointCallback": (recipe.logdir or given.get("load_best_on_end")) and ranking,
        }
        dl = importlib.import_module("bridge.compat.v22.dl")
        for name, arguments in wanted.items():
            if arguments and name not in [it.name for it in parts]:
                parts.append(make_part(getattr(dl, name), name, arguments, self._project.release))
        return parts

    def _refuse_the_rest(self, given: dict[str, Any]) -> None:
        for logger in (given.pop("loggers", None) or {}).values():
            if logger.name not in _LIGHTNING_LOGS_TOO:
                raise NotPlainError(f"the logger `{logger.name}`", "Name one as `trainer.logger`.")
        read = (
            "logdir",
            "valid_loader",
            "valid_metric",
            "minimize_valid_metric",
            "load_best_on_end",
        )
        for name in given.keys() - {*read, *_ONLY_SHOWN, *_HARDWARE}:
            if given[name]:
                raise NotPlainError(f"the argument `{name}`")


def _ranks_by(recipe: Recipe, given: Mapping[str, Any]) -> bool:
    """Whether the checkpoints go by the `valid_metric` of a call, if it has one."""
    metric, minimize = given.get("valid_metric"), given.get("minimize_valid_metric")
    watched = given.get("valid_loader") or "valid", metric
    return metric is None or any(
        (it.loader, it.metric) == watched and minimize in (None, it.minimize) for it in recipe.kept
    )
