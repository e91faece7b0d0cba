"""From a legacy config project to the files of one that is free of bridge."""

import inspect
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from bridge.migration.configs.data import DataDraft, DataWriter
from bridge.migration.configs.encoding import Encoder
from bridge.migration.configs.parts import ConfigParts
from bridge.migration.configs.running import Observed, observe_stages
from bridge.migration.configs.succession import Succession
from bridge.migration.draft import Draft, NotPlainError, StageDraft
from bridge.migration.generating import GeneratedStage, Generator
from bridge.migration.generating.form import running_code, stands_alone
from bridge.migration.generating.own_code import carried_over, idle_callbacks, obstacles_in
from bridge.migration.generating.project import classes_for
from bridge.migration.generating.trackers import trackers_in
from bridge.migration.hardware import hardware_of
from bridge.migration.idioms import Idioms, with_idioms
from bridge.migration.observing.calls import Calls, Made
from bridge.migration.observing.definitions import place_of
from bridge.migration.project import LegacyProject, texts_in
from bridge.migration.rendering import to_yaml
from bridge.utils.seeding import set_global_seed


class FreeProject:
    """Raises `NotPlainError` for a project that it cannot write to train the same."""

    def __init__(self, project: LegacyProject, fit: Callable[[], Any]) -> None:
        self._project, self._calls = project, Calls()
        self.package = next(
            name for name in ("lit", "lit_project", "lit_project_") if name not in sys.modules
        )
        observed = observe_stages(project, fit, self._calls)
        with_idioms(lambda idioms: self._write(observed, idioms))

    def _write(self, observed: list[Observed], idioms: Idioms) -> None:
        project, self.idioms = self._project, idioms
        self._observed = [replace(one, recipe=idioms.copy_of(one.recipe)) for one in observed]
        self.recipes = [stage.recipe for stage in self._observed]
        idioms.choose(self.recipes, self.package, is_script=False)
        self.generator = Generator(self.package, project.release, self.recipes[0])
        found = (obstacles_in(recipe, self.generator.adapter) for recipe in self.recipes)
        NotPlainError.raise_for([obstacle for of_stage in found for obstacle in of_stage])
        NotPlainError.raise_for(list(carried_over(self.recipes, self.generator.adapter)))
        logdirs = (str(recipe.logdir) for recipe in self.recipes if recipe.logdir)
        self._succession = Succession(self._observed, project.logdir or next(logdirs, "logs"))
        self.parts: list[ConfigParts] = []
        self._data: list[DataDraft] = []
        self.draft = Draft([], provided=self.generator.provided)
        self.old_settings: dict[str, Any] = {}
        for index in range(len(self.recipes)):
            self._add_stage(index)
        self._finish()

    def _add_stage(self, index: int) -> None:
        project, recipe = self._project, self.recipes[index]
        encode = Encoder(self._calls, project.release)
        parts = ConfigParts(recipe, encode, [one for one in self.recipes if one is not recipe])
        NotPlainError.raise_for(list(parts.hooks.obstacles(self.generator.adapter)))
        handover = self._succession.handover(index, parts, self._global_seed(index))
        stage = self.generator.add(recipe, handover, parts, self._arguments_of)
        self._succession.note(stage.writer)
        data = DataWriter(stage.writer, parts.hooks, encode, not self._builds_by_stage).write()
        self._check_draws(index, parts, data)
        self.parts.append(parts)
        self._data.append(data)
        self.old_settings |= encode(parts.hooks.old_settings(project.config.data, project.logdir))
        content = {
            "seed_everything": False if handover.global_seed is None else handover.global_seed,
            "trainer": self._trainer(index, stage, encode),
            "model": {"class_path": "", "init_args": encode(stage.writer.arguments)},
            "data": {"class_path": "", "init_args": data.arguments},
        }
        self.draft.paths |= encode.paths
        self.draft.stages.append(
            StageDraft(recipe.plan.name, content, "fit" if recipe.trains else "validate")
        )

    @property
    def _builds_by_stage(self) -> bool:
        """Otherwise the whole config is built at once, and its calls follow."""
        return self._project.runner is not None

    def _arguments_of(self, part: Any) -> Mapping[str, Any]:
        if part is self.recipes[0].runner:
            return part.experiment.monitoring_params or {}
        made = self._calls.origin(part)
        if made is None:
            raise NotPlainError(f"a `{type(part).__name__}` that no config has made")
        names = inspect.signature(made.factory).parameters
        return {**dict(zip(names, made.args, strict=False)), **made.kwargs}

    def _global_seed(self, index: int) -> int | None:
        if not self._builds_by_stage:
            seeds = [made for made in self._observed[0].made if made.factory is set_global_seed]
            return next(iter([*seeds[0].args, *seeds[0].kwargs.values()])) if seeds else None
        seed = self.recipes[index].plan.seeding.model
        return self._project.args["seed"] if seed is None and not index else seed

    def _check_draws(self, index: int, parts: ConfigParts, data: DataDraft) -> None:
        """The new project must draw its random numbers for the same calls, in the same order."""
        observed: Observed = self._observed[index]
        seen = [
            made
            for made in observed.made
            if made.draws
            and not made.is_nested
            and not getattr(made.factory, "__name__", "").startswith(
                ("get_datasets", "get_loaders")
            )
        ]
        of_model, of_data = (
            [made for made in part if made.draws] for part in (parts.may_draw, data.made)
        )
        if not self._builds_by_stage:
            seen = seen[1:] if seen and seen[0].factory is set_global_seed else seen
            later = (
                [made for made in of_model if made not in self.parts[0].may_draw] if index else []
            )
            is_same = not (later or of_data) if index else seen == [*of_model, *of_data]
        else:
            stray = [made for made in seen if made not in (*of_model, *of_data)]
            if parts.hooks.has("get_model") or parts.hooks.has("_postprocess_model_for_stage"):
                stray = [
                    made for made in stray if made.factory not in [one.factory for one in of_model]
                ]
            if stray and _factories(stray) == _factories(of_data):
                self._build_twice(data)
                stray = []
            is_kept = index > 0 and observed.recipe.plan.seeding.parts_follow_epochs
            is_counted = (
                is_kept
                and of_data
                and self.generator.stages[index].writer.handover.counts_from
                not in (None, *self._ends())
            )
            criteria = [
                made
                for made in of_model
                if made in seen and made.result is observed.recipe.criterion
            ]
            in_order = [made for made in seen if made in of_data] == [
                made for made in of_data if made in seen
            ]
            is_same = in_order and not (stray or is_counted or (is_kept and criteria))
            seen = stray or seen
        if not is_same:
            kind = (seen or of_data)[-1].factory
            name = getattr(kind, "__name__", kind)
            what = f"the random numbers that `{name}` draws as it is built"
            raise NotPlainError(
                what, place_of(kind), "Give it a generator of its own, and migrate again."
            )

    def _ends(self) -> list[str]:
        return [
            stage.writer.handover.checkpoint(name)
            for stage in self.generator.stages
            for name in ("last", "final")
        ]

    @staticmethod
    def _build_twice(data: DataDraft) -> None:
        setup = data.methods["setup(self, stage)"]
        building = "build([self.hparams.datasets, self.hparams.loaders])"
        setup.insert(-2, f"{building}  # quirks: Catalyst built them twice")

    def _trainer(self, index: int, stage: GeneratedStage, encode: Encoder) -> dict[str, Any]:
        hardware = hardware_of(self._project, self._project.stages[index])
        calls_backward = "average_gradients" in str(stage.methods)
        if calls_backward and hardware.get("precision") == "16-mixed":
            raise NotPlainError(
                "a bare `loss.backward()` under a loss scale",
                advice="Migrate without `fp16`, and use `--trainer.precision bf16-mixed`.",
            )
        if hardware.get("strategy") == "ddp" and isinstance(stage.writer.recipe.optimizer, dict):
            hardware["strategy"] = "ddp_find_unused_parameters_true"
        trainer, given = hardware | encode(stage.trainer), dict(self._project.trainer)
        for name in ("logger", "callbacks"):
            more = given.pop(name, None) or []
            trainer[name] += [] if more is True else more if isinstance(more, list) else [more]
        return trainer | given

    def _finish(self) -> None:
        draft, generator, package = self.draft, self.generator, self.package
        home = f"{package}.module"
        if runner := self.idioms.runner:
            self.idioms.take_module(generator)
            draft.paths.add(path := Encoder(self._calls, self._project.release).path(runner))
            home = path.rpartition(".")[0]
        else:
            draft.sources[f"{package}/module.py"] = generator.module_source()
        titles = [recipe.plan.name for recipe in self.recipes]
        source, names = classes_for(
            [(data.base, data.methods) for data in self._data], titles, "Data"
        )
        imports = {line for data in self._data for line in data.imports}
        draft.sources[f"{package}/data.py"] = generator.with_imports(
            '"""The LightningDataModule."""', source, imports
        )
        for stage, generated, name in zip(draft.stages, generator.stages, names, strict=True):
            stage.yaml["model"]["class_path"] = f"{home}.{generated.class_name}"
            stage.yaml["data"]["class_path"] = f"{package}.data.{name}"
        datasets = (
            r"datasets\.\w+" if all(data.has_flat_datasets for data in self._data) else "datasets"
        )
        by_hand = {
            name
            for stage in generator.stages
            for name, kind in stage.writer.annotations.items()
            if kind == "dict"
        }
        draft.nested_settings = sorted({"loaders", "transforms", "periods", datasets, *by_hand})
        draft.detached = self._detached()
        draft.notes = self._notes()
        self._refuse_old_checkpoints()

    def shared_files(self, users: list[str]) -> dict[str, str]:
        """Given the user's rewritten sources."""
        generated = [
            *self.draft.sources.values(),
            *(to_yaml(stage.yaml) for stage in self.draft.stages),
        ]
        files = self.generator.files([*generated, *users])
        if "old_settings" in files.get(f"{self.package}/adapter.py", ""):
            files[f"{self.package}/old_settings.yaml"] = to_yaml(self.old_settings)
        return files

    def _detached(self) -> list[type]:
        """Those that need no base, and the callbacks that no stage runs and none could."""
        builders = (own for one in self.recipes for own in (one.own_runner, one.own_experiment))
        alone = [kind for own in builders if own and stands_alone(own) for kind in own.classes]
        return [*alone, *idle_callbacks(self.recipes, self.draft.provided)]

    def _refuse_old_checkpoints(self) -> None:
        """The new project's checkpoints have other names, and another layout."""
        folders = [
            str(recipe.logdir).removeprefix("./") for recipe in self.recipes[:-1] if recipe.logdir
        ]
        for stage in self.draft.stages[1:]:
            for path, text in texts_in(stage.yaml):
                is_read = text.endswith(".pth") and "export_paths" not in path
                if is_read and text.removeprefix("./").startswith(tuple(folders)):
                    raise NotPlainError(f"`{text}`, which an earlier stage writes")

    def _notes(self) -> list[str]:
        project, written = self._project, str(self._project.config.data)
        writers = [stage.writer for stage in self.generator.stages]
        code = [own for recipe in self.recipes for own in running_code(recipe)]
        assumes_names = not all(recipe.has_data for recipe in self.recipes)
        accumulates = any("accumulation_steps" in writer.arguments for writer in writers)
        decays = any("decay_weights" in str(writer.methods) for writer in writers)
        repeats = any(not one.trains and one.plan.num_epochs > 1 for one in self.recipes)
        tracks = any(any(trackers_in(recipe)) for recipe in self.recipes)
        notes = {
            "The datasets could not be built during the migration, so the names under `loaders` "
            "are assumed. Migrate again with the data if there are others.": assumes_names,
            "`lr_linear_scaling` is worked out: a rate no longer follows the batch "
            "size.": "lr_linear_scaling" in written,
            "`deterministic` is gone. It concerned cuDNN alone, while `trainer.deterministic` "
            "concerns every operation.": project.args.get("deterministic"),
            "`per_gpu_scaling` is gone: under Lightning each device gets a whole "
            "batch.": "per_gpu_scaling" in written,
            "`accumulation_steps` is the number that was in force. Optimisation is manual, since "
            "Lightning would divide the loss and step as each epoch ends.": accumulates,
            "Weight decay shrinks the weights directly, as it did in this release. With Adam that "
            "is AdamW.": decays,
            "A stage that trains nothing runs once, whatever its `num_epochs`.": repeats,
            "Trackers get each metric once an epoch, as `loader/name`. The arguments that chose "
            "other curves are gone, as are MLflow's `registry_uri` and `exclude`.": tracks,
            "On several ranks, each of your callbacks sees its own rank's rows. What it reports "
            "for a loader is averaged over the ranks.": bool(code),
        }
        return [note for note, applies in notes.items() if applies]


def _factories(calls: list[Made]) -> list[Any]:
    return [made.factory for made in calls]
