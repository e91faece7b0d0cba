"""The statements that take the place of one observed call: a module, a Trainer and its run."""

import functools
from dataclasses import replace
from typing import Any

from bridge.descriptions.decisions import Checkpoints
from bridge.descriptions.optimization import Optimization
from bridge.migration.draft import NotPlainError
from bridge.migration.generating import Call, Generator, as_source, losses, written_as
from bridge.migration.generating.restarts import Restart
from bridge.migration.observing.definitions import is_users
from bridge.migration.observing.recipe import Recipe, by_key
from bridge.migration.paths import import_path
from bridge.migration.scripts import hardware
from bridge.migration.scripts.arguments import Arguments
from bridge.migration.scripts.layout import constant, operand
from bridge.migration.scripts.outputs import Outputs, ScriptHandover, code
from bridge.migration.scripts.runners import Owner
from bridge.migration.scripts.running import Observed
from bridge.migration.scripts.settings import Context, Settings
from bridge.migration.scripts.sites import Site


class StageCode:
    """Make one for each stage, let the generator name its classes, and take the `statements`."""

    def __init__(
        self, site: Site, observed: Observed, owner: Owner, context: Context, generator: Generator
    ) -> None:
        self._site, self._owner, self._context = site, owner, context
        self._file, self._used = site.file, set[int]()
        self.recipe: Recipe = observed.recipe
        self.settings = Settings(site, self.recipe, context)
        self.arguments = given = Arguments(site, observed, owner, self.settings)
        self._outputs = Outputs(site, self.recipe, self.settings, given.logdir)
        self._hardware = hardware.hardware_of(site, self.settings, given.by_name, owner.device)
        handover = ScriptHandover(self._outputs.variable, "", may_decay=given.parts.may_decay)
        handover.criterion_may_vary = given.parts.criterion_may_vary
        self._resumes = any(self.recipe.described(Restart))
        handover.saves_counts = context.generation == 22 and any(
            own.saves_training_state for _, own in self.recipe.described(Checkpoints)
        )
        handover.gives_optimizer = self._resumes or handover.saves_counts
        trackers = self._outputs.tracker_arguments
        self._stage = generator.add(self.recipe, handover, given.parts, trackers)
        self._check_optimization()
        forward = self.recipe.plan.forward
        if forward and not self._stage.writer.own_step and owner.predicts and self.recipe.trains:
            self._stage.methods["predict_batch(self, batch)"] = _prediction(forward)
            if context.generation < 21 and owner.counts_on:
                constructor = next(iter(self._stage.methods.values()))
                constructor.append(f"self.output_key = {constant(forward.output_key)}")
                constructor.append("self.epochs_before = 0  # for the quirks' seeds")

    def _check_optimization(self) -> None:
        writer, given = self._stage.writer, self.arguments
        if "average_gradients" in str(self._stage.methods):
            hardware.refuse_half_precision(self._site, self.settings, given.by_name)
            if self._hardware.get("precision") == "16-mixed":
                advice = 'Migrate without `fp16`, and give the Trainer `precision="bf16-mixed"`.'
                raise NotPlainError("a bare `loss.backward()` under a loss scale", advice=advice)
        if "strategy" in self._hardware and len(by_key(self.recipe.optimizer)) > 1:
            self._hardware["strategy"] = "ddp_find_unused_parameters_true"
        clips = (own.clip for _, own in self.recipe.described(Optimization))
        if writer.form.is_automatic and any(clip and clip.covers == "model" for clip in clips):
            parts = ", ".join(given.parts.texts[name] for name in ("optimizer", "model"))
            self.settings.conditions.append(f"{self.settings.helper('guards.holds_all')}({parts})")

    @property
    def trainer(self) -> str:
        return self._file.new_name("trainer")

    @property
    def module(self) -> str:
        owner = self._owner
        if not self.recipe.trains:
            return self._file.new_name("evaluation")
        is_shared = owner.text and not owner.is_kept
        return str(owner.text) if is_shared else self._file.new_name("module", owner.text)

    def statements(self, is_full: bool) -> list[str]:
        recipe, writer, given = self.recipe, self._stage.writer, self.arguments
        lines = [f"{text}.use()" for text in self.settings.single_use]
        if not recipe.trains:
            lines.append(self._take_model())
        trainer = self._trainer_arguments(is_full)
        if trainer.get("enable_checkpointing", recipe.trains):
            lines.append(f"{self._outputs.variable} = {self._outputs.folder}")
        path = f"{self._context.package}.module.{self._stage.class_name}"
        lines.append(f"{self.module} = {self._owner.making(path, writer.arguments, self._source)}")
        lines.append(f"{self.trainer} = {self._source(Call('lightning.pytorch.Trainer', trainer))}")
        run = [self.module, *given.parts.data(writer, given.lone_loader)]
        run += [] if recipe.trains else ["verbose=False"]
        lines.append(f"{self.trainer}.{'fit' if recipe.trains else 'validate'}({', '.join(run)})")
        self.settings.check_all_used(self._used)
        return lines

    def _take_model(self) -> str:
        named = {"model": self.arguments.model, "resume": self.arguments.resume}
        given = [str(self._owner.text), *(f"{key}={one}" for key, one in named.items() if one)]
        return f"{self.settings.helper('predicting.take_model')}({', '.join(given)})"

    # The Trainer

    def _trainer_arguments(self, is_full: bool) -> dict[str, Any]:
        recipe, writer, package = self.recipe, self._stage.writer, self._context.package
        generated = dict(self._stage.trainer)
        callbacks, loggers = generated.pop("callbacks"), generated.pop("logger")
        calls = [one for one in callbacks if isinstance(one, Call)]
        seeds = [one for one in calls if one.path.endswith((".Seeds", ".Reseed"))]
        every_saver = [one for one in calls if "dirpath" in one.kwargs]
        savers = self._outputs.savers(writer, every_saver)
        others = [one for one in callbacks if one not in (*seeds, *every_saver)]
        files = self._outputs.weight_files(writer, self._context, self._entries(is_full))
        ends_training = {"training": True} if list(recipe.plan.loaders.values())[-1] else {}
        tables = self._outputs.logs_by_loader(self._context)
        leaving = Call(f"{package}.results.LeaveModel", ends_training)
        trainer = {"max_epochs": self.arguments.epochs} if recipe.trains else {}
        trainer |= self._hardware | {k: v for k, v in generated.items() if k != "max_epochs"}
        if not recipe.trains:
            del trainer["num_sanity_val_steps"]
        elif not savers:
            trainer["enable_checkpointing"] = False
        if (verbose := self.arguments.verbose) is not True:
            trainer["enable_progress_bar"] = verbose
        return trainer | {
            "logger": self._outputs.loggers(loggers) or False,
            "callbacks": [*others, *savers, *files, *tables, leaving, *self._seeds(seeds)],
        }

    def _entries(self, is_full: bool) -> dict[str, Any]:
        """The arguments of `PthCheckpoints`."""
        entries: dict[str, Any] = {"full": True} if is_full or self._resumes else {}
        is_19 = self._context.generation == 19
        if entries and is_19 and not self._context.release.quirks.has_full_checkpoints:
            entries["plain_is_full"] = True
        if self._earlier_epochs:
            entries["epochs_before"] = code(self._earlier_epochs)
        if is_19 and (self._earlier_epochs or self._resumes):
            entries["epoch_is_global"] = True
        if any("epoch_metrics" in one.text for one in self._file.project.sources.values()):
            entries["scores"] = (
                "flat" if self.recipe.plan.state.style == "flat_metrics" else "nested"
            )
        if data := self.arguments.by_name.get("checkpoint_data"):
            entries["checkpoint_data"] = code(self._site.text(data))
        return entries

    @property
    def _counts_epochs(self) -> bool:
        seeding, owner = self.recipe.plan.seeding, self._owner
        counts = seeding.counts_across_stages and (
            self._context.generation < 21 or self._site.method == "run"
        )
        return bool(counts and owner.text and owner.counts_on)

    @property
    def _earlier_epochs(self) -> str | None:
        is_new = self.recipe.trains and not self._owner.is_kept
        return f"{self._owner.text}.epochs_before" if self._counts_epochs and not is_new else None

    def _seeds(self, generated: list[Call]) -> list[Call]:
        seeding, earlier = self.recipe.plan.seeding, self._earlier_epochs
        before = {"epochs_before": code(earlier)} if earlier else {}
        seeds = [
            replace(one, kwargs={**one.kwargs, "seed": self._base_seed(), **before})
            for one in generated
        ]
        if not self._counts_epochs:
            return seeds
        loads = (own.at_end for _, own in self.recipe.described(Checkpoints) if own.at_end)
        rewinds = any("counters" in load.sources for load in loads)
        options = {
            "skipped": seeding.skipped_between_stages,
            "stop_repeats_epoch": seeding.early_stop_repeats_seed and self.recipe.trains,
            "rewinds_to": rewinds and self._stage.writer.arguments.get("ends_on"),
        }
        given = {name: value for name, value in options.items() if value}
        path = f"{self._context.package}.quirks.CountEpochs"
        return [*seeds, Call(path, given, (code(str(self._owner.text)),))]

    def _base_seed(self) -> Any:
        base, given = self.recipe.plan.seeding.model or 0, self.arguments.seed
        if given is None or given.is_constant:
            return base
        text = self._site.text(given)
        is_lower = (given.value - base) % 2**32 == 1  # some releases added a rank of -1
        return written_as(f"{operand(text)} - 1" if is_lower else text, base)

    # Values

    def _source(self, value: Any) -> str:
        return as_source(value, self._source_of)

    def _source_of(self, value: Any) -> str:
        if isinstance(value, Call):
            if value.is_partial:
                self._file.imported("functools")
            home, _, name = value.path.rpartition(".")
            is_quirk = home.endswith(".quirks")
            return (
                f"{self._file.imported(home)}.{name}"
                if is_quirk
                else self._file.imported(value.path)
            )
        if id(value := self.settings.original(value)) in self.settings.objects:
            self._used.add(id(value))
            return self.settings.objects[id(value)]
        if isinstance(value, functools.partial):
            given = (value.func, *value.args)
            return self._source(Call("functools.partial", dict(value.keywords), given))
        if isinstance(value, dict):
            return self._source(dict(value))
        made = self._context.run.calls.origin(value)
        named = made.factory if made else value
        path = None if is_users(named) else import_path(named, self._context.release)
        if path is None and getattr(named, "__module__", "").startswith("bridge."):
            path = (
                f"{named.__module__}.{named.__qualname__}"
                if hasattr(named, "__qualname__")
                else None
            )
        if path is None or "<" in path:
            raise NotPlainError(f"a `{type(value).__name__}` that the call does not name")
        return (
            self._source(Call(path, dict(made.kwargs), tuple(made.args)))
            if made
            else self._file.imported(path)
        )


def _prediction(forward: Any) -> list[str]:
    named = losses.naming(forward, "named_inputs")
    return [
        f"batch = self.transfer_batch_to_device({named or 'batch'}, self.device, 0)",
        "with torch.no_grad():",
        *(f"    {line}" for line in losses.forward_pass(forward, "batch", "output")),
        "return output",
    ]
