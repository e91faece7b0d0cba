"""A stage's YAML, which holds every hyperparameter."""

from pathlib import PurePosixPath
from typing import Any

from bridge.migration.draft import file_name
from bridge.migration.plain.parts import describe
from bridge.migration.plain.recipe import Optimization, Recipe, Stop
from bridge.migration.plain.sources import Classes

_CALLBACKS, _LOGGERS = "lightning.pytorch.callbacks", "lightning.pytorch.loggers"


class Settings:
    def __init__(self, recipes: list[Recipe], package: str, trainer: dict[str, Any]) -> None:
        self._recipes, self._package, self._given = recipes, package, trainer
        self._logdir = next((str(it.logdir) for it in recipes if it.logdir), "logs")

    def of(self, recipe: Recipe, classes: Classes) -> dict[str, Any]:
        data = recipe.data
        datasets = data.source_args if data.source else data.datasets
        return {
            "seed_everything": False if recipe.seeds.first is None else recipe.seeds.first,
            "trainer": self._trainer(recipe),
            "model": _entry(
                f"{self._package}.module.{classes.module}", **self._model(recipe, classes.features)
            ),
            "data": _entry(
                f"{self._package}.data.{classes.data}",
                datasets=describe(datasets),
                loaders=describe(data.loaders),
            ),
        }

    def _folder_name(self, recipe: Recipe) -> str:
        names = [file_name(it.name) for it in self._recipes]
        index = self._recipes.index(recipe)
        return names[index] if names.count(names[index]) == 1 else f"{index + 1}_{names[index]}"

    def _checkpoints(self, recipe: Recipe) -> PurePosixPath:
        return PurePosixPath(self._logdir, self._folder_name(recipe), "checkpoints")

    def _before(self, recipe: Recipe) -> Recipe | None:
        earlier = self._recipes[: self._recipes.index(recipe)]
        return next((it for it in reversed(earlier) if it.optimization), None)

    def _file_before(self, recipe: Recipe, name: str | None) -> str | None:
        before = self._before(recipe)
        return str(self._checkpoints(before) / f"{name}.ckpt") if before and name else None

    # The module

    def _model(self, recipe: Recipe, features: dict[str, Any]) -> dict[str, Any]:
        criteria = recipe.criteria
        weights = {it.name: it.multiplier for it in recipe.losses if it.multiplier != 1}
        arguments = {
            "stage": recipe.name if recipe.adjusts_model else None,
            "network": recipe.network,
            "criterion": criteria.get(None) or {str(key): it for key, it in criteria.items()},
            "loss_weights": weights | {it.name: it.weights for it in recipe.totals},
            "metrics": {
                it.name: _entry(f"{self._package}.metrics.{it.kind}", **it.settings)
                for it in recipe.scores
            },
            **(
                self._training(recipe, recipe.optimization, features) if recipe.optimization else {}
            ),
            "weights_from": self._file_before(recipe, recipe.starts_from),
        }
        return describe({key: it for key, it in arguments.items() if it not in (None, {})})

    def _training(self, recipe: Recipe, own: Optimization, features: Any) -> dict[str, Any]:
        arguments: dict[str, Any] = {"optimizer": own.optimizer}
        if features["groups"]:
            arguments |= {"layerwise": own.layerwise, "decay_biases": own.decays_biases}
        if features["manual"]:
            arguments["accumulation_steps"] = own.accumulation
            arguments["gradient_clip_val"] = own.clip and own.clip.value
        if schedule := recipe.schedule:
            arguments |= {"scheduler": schedule.scheduler, "scheduler_interval": schedule.interval}
            arguments["scheduler_monitor"] = schedule.watch and schedule.watch.monitor["monitor"]
        arguments["optimizer_from"] = self._file_before(recipe, "best" if own.continues else None)
        return arguments

    # The Trainer

    def _trainer(self, recipe: Recipe) -> dict[str, Any]:
        trainer: dict[str, Any] = {"max_epochs": recipe.epochs} if recipe.optimization else {}
        trainer |= {**recipe.hardware, "num_sanity_val_steps": 0}
        own = recipe.optimization
        if own and own.clip and own.accumulation == 1:
            trainer["gradient_clip_val"] = own.clip.value
            trainer["gradient_clip_algorithm"] = own.clip.algorithm
        folder = self._folder_name(recipe)
        kinds = {"TensorBoardLogger": folder, "CSVLogger": recipe.writes_csv and f"{folder}/csv"}
        loggers = [
            _entry(f"{_LOGGERS}.{kind}", save_dir=self._logdir, name=name)
            for kind, name in kinds.items()
            if name
        ]
        listed = {"logger": loggers, "callbacks": self._callbacks(recipe)}
        given = dict(self._given)
        for name in listed:
            more = given.pop(name, None) or []
            listed[name] += [] if more is True else more if isinstance(more, list) else [more]
        return trainer | listed | given

    def _callbacks(self, recipe: Recipe) -> list[Any]:
        callbacks = [*map(self._stop, recipe.stops), *describe(recipe.callbacks)]
        if recipe.optimization:
            callbacks += self._savers(recipe)
        if recipe.schedule and recipe.schedule.steps_on_validation:
            callbacks.append(_entry(f"{self._package}.quirks.StepSchedulerInValidation"))
        if (seeds := recipe.seeds).offset is not None:
            after = self._file_before(recipe, "last" if seeds.counts_on else None)
            repeats = seeds.stop_repeats_epoch and recipe.stops and recipe is not self._recipes[-1]
            options = {
                "after": after,
                "skipped": after and seeds.skipped,
                "stop_repeats_epoch": bool(repeats),
            }
            arguments = {key: it for key, it in options.items() if it}
            arguments |= {} if seeds.own is None else {"seed": seeds.own}
            callbacks.append(
                _entry(f"{self._package}.quirks.Reseed", offset=seeds.offset, **arguments)
            )
        return callbacks

    def _stop(self, stop: Stop) -> dict[str, Any]:
        arguments = {**stop.watch.monitor, "patience": stop.patience, "min_delta": stop.min_delta}
        if stop.ties_are_progress:
            return _entry(f"{self._package}.quirks.TiesAreProgress", **arguments)
        quirk = f"{self._package}.quirks.FirstEpochIsBad"
        path = quirk if stop.first_is_bad else f"{_CALLBACKS}.EarlyStopping"
        return _entry(path, **arguments, check_finite=False)

    def _savers(self, recipe: Recipe) -> list[dict[str, Any]]:
        def saver(name: str, path: str = f"{_CALLBACKS}.ModelCheckpoint", **more: Any) -> Any:
            folder = str(self._checkpoints(recipe))
            return _entry(path, dirpath=folder, filename=name, **more, enable_version_counter=False)

        savers = []
        for index, (watch, count) in enumerate(recipe.kept.items()):
            name = f"best_{file_name(watch.loader)}_{file_name(watch.metric)}" if index else "best"
            if count == 1:
                savers.append(saver(name, **watch.monitor))
                continue
            savers.append(saver(name + "-{epoch}", **watch.monitor, save_top_k=count))
            if not index and recipe is not self._recipes[-1]:
                only = f"{self._package}.checkpoints.BestCheckpoint"
                savers.append(saver(name, only, **watch.monitor))
        if recipe.latest > 1:
            savers.append(saver("{epoch}", monitor="epoch", mode="max", save_top_k=recipe.latest))
        return [*savers, saver("last")]


def _entry(path: str, /, **arguments: Any) -> dict[str, Any]:
    return {"class_path": path, **({"init_args": arguments} if arguments else {})}
