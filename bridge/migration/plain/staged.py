"""The recipes of a config with stages: 19.x, 20.x and 21.x."""

import copy
import importlib
from collections.abc import Mapping
from typing import Any

import torch

from bridge.migration.draft import NotPlainError
from bridge.migration.hardware import hardware_of
from bridge.migration.plain import loaders
from bridge.migration.plain.callbacks import CallbackReader, in_running_order
from bridge.migration.plain.custom import MODEL_HOOK, only_sets_keys, own_classes
from bridge.migration.plain.parts import Part, make_part, parts_in
from bridge.migration.plain.recipe import Data, Keys, Optimization, Recipe, Seeds, Watch
from bridge.migration.plain.trees import TreeReader
from bridge.migration.project import LegacyProject, LegacyStage, texts_in

_CHANGES_THE_RUN = ("resume", "autoresume", "check", "overfit")
_INSTEAD = "Leave it out. `--checkpoint` converts a checkpoint, and Lightning has `fast_dev_run`."
_LIGHTNING_LOGS_TOO = ("ConsoleLogger", "CSVLogger", "TensorboardLogger")


def read_stages(project: LegacyProject) -> list[Recipe]:
    recipes: list[Recipe] = []
    ended_on, handed_on = "last", "best"
    for stage in project.stages:
        reader = _StageReader(project, stage)
        recipe, loads = reader.read()
        if recipes:
            recipe.starts_from = reader.weights_from(loads, ended_on, handed_on)
            if handed_on == "last" and recipe.optimization and recipe.optimization.continues:
                raise NotPlainError("`load_from_previous_stage` after `save_n_best: 0`")
        elif "start" in loads:
            raise NotPlainError("`load_on_stage_start` in the first stage", _INSTEAD)
        ended_on = loads.get("end", "last")
        handed_on = "best" if reader.numbers_files or project.generation != 20 else "last"
        recipes.append(recipe)
    return recipes


class _StageReader:
    def __init__(self, project: LegacyProject, stage: LegacyStage) -> None:
        self._project, self._stage = project, stage
        self._generation, self._quirks = project.generation, project.release.quirks
        self._settings = {**project.args, **stage.rest.get("state_params", {})}
        self.numbers_files = True

    def read(self) -> tuple[Recipe, dict[str, Any]]:
        project, stage, settings = self._project, self._stage, self._settings
        self._refuse_what_is_special()
        network = project.config.data.get("model" if self._generation == 21 else "model_params")
        recipe = Recipe(
            str(stage.name),
            stage.epochs,
            self._keys(),
            self._part("model", network),
            self._data(),
            self._seeds(),
            weighs_batches=getattr(self._quirks, "counts_real_samples", self._generation == 21),
            criteria=self._criteria(),
            optimization=self._optimization(),
            hardware=hardware_of(project, stage),
            logdir=project.logdir,
            writes_csv=self._generation == 21,
        )
        main = Watch(
            settings.get("valid_loader", "valid"),
            settings.get("main_metric", "loss"),
            settings.get("minimize_metric", True),
        )
        section = stage.sections["scheduler"]
        scheduler = self._part("scheduler", section) if section else None
        reader = CallbackReader(project, recipe, scheduler, main if self._generation < 21 else None)
        for part in in_running_order(self._callbacks(), project):
            reader.read(part)
        reader.finish()
        if scheduler is not None and recipe.schedule is None:
            raise NotPlainError("a scheduler that nothing steps", "Remove it.")
        recipe.adjusts_model = self._adjusts_model(recipe.network)
        self.numbers_files = reader.numbers_files
        return recipe, reader.loads

    def _adjusts_model(self, network: Part) -> bool:
        """The experiment may freeze layers for a stage. Then it does not matter when that is."""
        experiment = self._project.experiment
        if not any(MODEL_HOOK in vars(it) for it in own_classes(experiment or object)):
            return False
        if not getattr(self._quirks, "has_model_hooks", True):
            return False
        model = network.build()
        before, draws = copy.deepcopy(model.state_dict()), loaders.random_state()
        after = getattr(experiment.__new__(experiment), MODEL_HOOK)(self._stage.name, model)
        state = model.state_dict()
        is_same = (
            after is model and state.keys() == before.keys() and draws == loaders.random_state()
        )
        if not (is_same and all(torch.equal(state[key], it) for key, it in before.items())):
            raise NotPlainError(
                f"`{MODEL_HOOK}`, which does more than freeze", "Move it to the module's `setup`."
            )
        return True

    def _refuse_what_is_special(self) -> None:
        if str(self._stage.name).startswith("infer"):
            raise NotPlainError(
                f"the stage `{self._stage.name}`, which infers",
                "Leave it out, and use `python main.py validate` or a `predict_step`.",
            )
        if not isinstance(self._stage.epochs, int):
            raise NotPlainError("a stage without a number of epochs", "Set `num_epochs`.")
        for name in filter(self._settings.get, _CHANGES_THE_RUN):
            raise NotPlainError(f"`{name}`", _INSTEAD)
        if not self._settings.get("migrate_from_previous_stage", True):
            raise NotPlainError("`migrate_from_previous_stage`")
        for logger in (self._project.config.data.get("loggers") or {}).values():
            if (name := str(logger.get("_target_")).rpartition(".")[2]) not in _LIGHTNING_LOGS_TOO:
                raise NotPlainError(f"the logger `{name}`", "Name Lightning's as `trainer.logger`.")

    def _part(self, kind: str, section: Any) -> Part:
        if not isinstance(section, Mapping) or section.get("_key_value"):
            raise NotPlainError(f"more or less than one {kind}")
        section = {key: it for key, it in section.items() if key != "_key_value"}
        if self._generation == 21:
            part = TreeReader(self._project).read(section)
        elif name := section.pop(kind, None):
            factory = self._project.registry(kind).get(name)
            part = make_part(factory, name, section, self._project.release)
        else:
            part = None
        if not isinstance(part, Part) or (part.is_partial and kind != "sampler"):
            raise NotPlainError(f"a {kind} section that builds none")
        written = (it for each in parts_in(part) for _, it in texts_in(each.arguments))
        looked_up = self._project.registered_names().intersection(written)
        if looked_up and part.path.startswith("bridge."):
            raise NotPlainError(f"`{min(looked_up)}`, which {part.name} finds in a registry")
        return part

    def _keys(self) -> Keys:
        given = self._project.runner_params
        if only_sets_keys(self._project.runner):
            runner = self._project.runner(**given)
            if runner.model is not None:
                raise NotPlainError("a runner that brings its own model")
            return Keys(runner.input_key, runner.output_key, runner.target_key)
        target = given.get("input_target_key", given.get("target_key", "targets"))
        return Keys(given.get("input_key", "features"), given.get("output_key", "logits"), target)

    def _seeds(self) -> Seeds:
        quirks, seed = self._quirks, self._project.args["seed"]
        if self._generation == 21:
            first = (seed + quirks.lowest_seed_rank) % 2**32
            return Seeds(first, offset=1, data="by_epoch", counts_on=True)
        if self._generation == 20:
            repeats = not quirks.early_stop_advances_epoch
            counts_on = quirks.counters_span_stages
            return Seeds(seed, 2, data="fixed", counts_on=counts_on, stop_repeats_epoch=repeats)
        if not quirks.reseeds:
            return Seeds(seed if self._stage is self._project.stages[0] else None)
        return Seeds(
            seed,
            quirks.epoch_seed_offset,
            data="fixed",
            counts_on=True,
            skipped=quirks.epochs_skipped_between_stages,
            stop_repeats_epoch=True,
        )

    # Data

    def _data(self) -> Data:
        project, params = self._project, dict(self._stage.sections["loaders"])
        reseeds = getattr(self._quirks, "reseeds", True)
        data = Data(worker_seed=project.args["seed"] if reseeds else None)
        if self._generation == 21 and self._quirks.nested_targets:
            params = TreeReader(project).read(params)
            if params and all(isinstance(it, Part) for it in params.values()):
                data.worker_seed = None
                loaders.take_loaders(data, params)
                return data
            data.datasets, data.builds_twice = params.pop("datasets", None) or {}, True
        params.pop("per_gpu_scaling", None)
        common = {
            k: params.pop(k) for k in ("batch_size", "num_workers", "drop_last") if k in params
        }
        own = self._loader_arguments(params)
        source = project.experiment or project.runner
        if any("get_datasets" in vars(it) for it in own_classes(source)):
            if data.datasets or "_target_" in str(params):
                raise NotPlainError("datasets both in the config and in `get_datasets`")
            data.source, data.source_args = source, {"stage": self._stage.name, **params}
            data.builds_twice = False
        elif not data.datasets or params:
            raise NotPlainError("a `loaders` section that names no datasets, or unknown keys")
        expected = dict.fromkeys(["train", self._settings.get("valid_loader", "valid"), *own])
        datasets = loaders.look_at(data, list(expected))
        carries = getattr(self._quirks, "loader_sizes_carry_over", self._generation == 19)
        loaders.arrange_loaders(data, datasets, common, own, carries)
        return data

    def _loader_arguments(self, params: dict[str, Any]) -> dict[str, Any]:
        """Takes out of `params` what the release did not pass on to `get_datasets`."""
        quirks = self._quirks
        passes_on = getattr(quirks, "datasets_see_loader_params", self._generation == 19)
        take = params.get if passes_on else params.pop
        own = take("loaders_params", None) if getattr(quirks, "reads_loaders_params", True) else {}
        own = {name: dict(it or {}) for name, it in (own or {}).items()}
        samplers = params.pop("samplers", None) or {} if self._generation == 21 else {}
        if getattr(quirks, "reads_samplers_params", True):
            configured = (take("samplers_params", None) or {}).items()
            samplers |= {name: self._part("sampler", it) for name, it in configured if it}
        for name, sampler in samplers.items():
            own.setdefault(name, {})["sampler"] = sampler
        return own

    # Criterion and optimizer

    def _criteria(self) -> dict[str | None, Part]:
        section = self._stage.sections["criterion"]
        is_several = section.get("_key_value") or (
            self._generation == 21 and "_target_" not in section
        )
        if not is_several:
            return {None: self._part("criterion", section)}
        members = ((key, it) for key, it in section.items() if key != "_key_value" and it)
        return {key: self._part("criterion", it) for key, it in members}

    def _optimization(self) -> Optimization:
        section = dict(self._stage.sections["optimizer"])
        layout = getattr(self._quirks, "parameter_groups", "per_tensor")
        if getattr(self._quirks, "layerwise_key", "") == "_key_value" and "_key_value" in section:
            section["layerwise_params"] = section.pop("_key_value")
        layerwise = {k: dict(it) for k, it in (section.pop("layerwise_params", None) or {}).items()}
        if scaling := section.pop("lr_linear_scaling", None):
            size = self._stage.sections["loaders"].get("batch_size", 1)
            factor = size / scaling.get("base_batch_size", 256)
            section["lr"] = scaling["lr"] * factor
            for options in (it for it in layerwise.values() if "lr" in it):
                options["lr"] *= factor
        is_continued = section.get("load_from_previous_stage") and section.get("weight_decay")
        if is_continued and section.get("no_bias_weight_decay") and not layerwise:
            raise NotPlainError("`no_bias_weight_decay` beside `load_from_previous_stage`")
        spares = section.pop("no_bias_weight_decay", True) and layout in ("by_bias", "per_tensor")
        continues = section.pop("load_from_previous_stage", False)
        optimizer = self._part("optimizer", section)
        optimizer.check(())
        if layout == "by_bias" and spares and optimizer.arguments.get("weight_decay"):
            raise NotPlainError("weight decay in two groups, as this release had it")
        if any(parts_in(optimizer.arguments)):
            raise NotPlainError("an optimizer inside another")
        return Optimization(
            optimizer,
            layout={"all": "whole", "by_bias": "whole"}.get(layout, layout),  # type: ignore[arg-type]
            layerwise=layerwise,
            decays_biases=not spares or layout == "by_bias",
            continues=continues and self._stage is not self._project.stages[0],
        )

    # Callbacks

    def _callbacks(self) -> list[Part]:
        """Those listed, then those that the release added."""
        project, sections = self._project, self._stage.sections
        parts = [self._part("callback", it) for it in sections["callbacks"].values() if it]
        adds = getattr(self._quirks, "config_adds_training_callbacks", self._generation == 20)
        always_saves = getattr(self._quirks, "always_times_and_saves", self._generation == 19)
        hands_on = self._generation == 20 and len(project.stages) > 1
        wanted = {
            "CriterionCallback": adds,
            "OptimizerCallback": adds and getattr(self._quirks, "config_steps_optimizer", True),
            "SchedulerCallback": adds and sections["scheduler"],
            "CheckpointCallback": adds and (project.logdir or always_saves or hands_on),
        }
        for name in (it for it in wanted if wanted[it] and it not in [p.name for p in parts]):
            dl = importlib.import_module(f"bridge.compat.v{self._generation}.dl")
            parts.append(make_part(getattr(dl, name), name, {}, project.release))
        return parts

    def weights_from(self, loads: Mapping[str, Any], ended_on: Any, handed_on: str) -> Any:
        """The checkpoint of the stage before that this one starts from."""
        if self._generation == 21:
            is_kept = self._quirks.keeps_model_across_stages
            source = loads.get("start", ended_on if is_kept else "new weights")
        else:
            source = loads.get("start", handed_on)
        if source not in ("best", "last"):
            raise NotPlainError(f"a stage that starts from {source}", "Load `best` or `last`.")
        return source
