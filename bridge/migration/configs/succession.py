"""What each stage of a config takes over from those before it."""

from typing import Any

from torch import nn

from bridge.descriptions.decisions import BestWeights, Checkpoints, EarlyStop
from bridge.descriptions.optimization import Optimization
from bridge.migration.configs.parts import ConfigParts
from bridge.migration.configs.running import Observed
from bridge.migration.draft import NotPlainError, file_name
from bridge.migration.generating import Handover, Writer, decisions
from bridge.migration.generating.events import ends_on_best
from bridge.migration.generating.form import running_code
from bridge.migration.observing.recipe import Recipe, by_key

_PARTS = ("model", "criterion", "optimizer", "scheduler")


class Succession:
    """Ask for each stage's `handover`, and tell it with `note` what that stage leaves."""

    def __init__(self, stages: list[Observed], logdir: str) -> None:
        self._stages, self._logdir = stages, logdir
        self._recipes = [stage.recipe for stage in stages]
        self._saved: dict[Any, dict[str, str]] = {}
        """The new `best` and `last`, by the folder that had the old ones."""
        self._ended_on = self._counts_from = self._last = ""
        self._trained: Recipe | None = None
        self._evaluated = 0

    def handover(self, index: int, parts: ConfigParts, global_seed: int | None) -> Handover:
        recipes, recipe = self._recipes, self._recipes[index]
        names = [file_name(one.plan.name) for one in recipes]
        name = names[index] if names.count(names[index]) == 1 else f"{index + 1}_{names[index]}"
        handover = Handover(self._logdir, name, global_seed, counts_from=self._counts_from or None)
        handover.is_one_of_several, handover.is_followed = (
            len(recipes) > 1,
            index + 1 < len(recipes),
        )
        handover.gives_optimizer = any(
            _takes_optimizer(one, recipe) for one in recipes[index + 1 :]
        )
        handover.epochs_evaluated, handover.keeps_frozen = self._evaluated, self._keeps_frozen()
        is_kept = index > 0 and recipe.model is recipes[index - 1].model
        if is_kept:
            self._check_kept_model(index, parts)
            handover.weights_from = self._ended_on
        elif recipe.plan.inherits and parts.hooks.extends("get_model"):
            handover.weights_from = self._file(None, recipe.plan.inherits)
        handover.at_start = sources = self._at_start(recipe, handover)
        has_hook = parts.hooks.has("get_model") or parts.hooks.has("_postprocess_model_for_stage")
        if (
            "model" in sources
            and handover.is_one_of_several
            and not (has_hook or running_code(recipe))
        ):
            handover.weights_from = sources.pop("model")
        if (
            index
            and recipe.plan.seeding.parts_follow_epochs
            and not (handover.weights_from or "model" in sources)
        ):
            handover.global_seed = self._seed_of_new_model(index)
        for key, setup in recipe.plan.optimizers.items():
            if setup and setup.continues_from:
                earlier = list(by_key(self._trained and self._trained.optimizer))
                parts.optimizer_from[key] = (
                    self._file(None, setup.continues_from),
                    earlier.index(key),
                )
        return handover

    def note(self, writer: Writer) -> None:
        recipe, handover = writer.recipe, writer.handover
        if not recipe.trains:
            self._ended_on = handover.at_start.get("model") or handover.weights_from or ""
            self._evaluated += int(recipe.plan.num_epochs)
            return
        self._trained, self._last = recipe, handover.checkpoint("last")
        self._ended_on = self._counts_from = handover.checkpoint(
            "final" if writer.form.has_events else "last"
        )
        folders: dict[Any, dict[str, str]] = {}
        for own in (one.description for one in recipe.listeners):
            if not isinstance(own, Checkpoints | BestWeights):
                continue
            best = decisions.best_file(writer, own.watch) if own.watch else self._last
            if ends_on_best(own) and not writer.form.has_events:
                self._ended_on = best
            if isinstance(own, Checkpoints):
                files = {"best": best, "last": self._last}
                folders[own.folder] = files if folders.get(own.folder, files) == files else {}
                beyond = own.at_end and (
                    own.at_end.sources.keys() - {"model"} or not ends_on_best(own)
                )
                if beyond and handover.is_followed:
                    raise NotPlainError("a `load_on_stage_end` of more than the best weights")
        self._saved |= folders

    def _file(self, folder: Any, name: str) -> str:
        if not (path := self._saved.get(folder, {}).get(name)):
            raise NotPlainError(
                f"starting from `{name}`, which no one earlier stage has saved there"
            )
        return path

    def _at_start(self, recipe: Recipe, handover: Handover) -> dict[str, str]:
        sources = {}
        if self._trained is not None:
            shared = [
                part for part in _PARTS[1:] if getattr(recipe, part) is getattr(self._trained, part)
            ]
            sources = {part: self._last for part in shared if getattr(recipe, part)}
            if "optimizer" in sources and recipe.scheduler and "scheduler" not in sources:
                raise NotPlainError("a new scheduler for the optimizer of an earlier training")
        for _, own in recipe.described(Checkpoints):
            for part, name in own.at_start.sources.items() if own.at_start else ():
                if part != "model" and not recipe.trains:
                    continue
                if name not in ("best", "last") and part != "model":
                    raise NotPlainError(f"loading the {part} from a file of Catalyst's")
                path = self._file(own.folder, name) if name in ("best", "last") else str(name)
                if part in _PARTS:
                    sources[part] = path
                elif (
                    part == "counters"
                    and recipe.plan.state.style == "shared_batch"
                    and not self._evaluated
                ):
                    handover.counts_from = path
                else:
                    raise NotPlainError("a stage that takes its counters from a checkpoint")
        criteria = (one for one in by_key(recipe.criterion).values() if isinstance(one, nn.Module))
        if not any(one.state_dict() for one in criteria):
            sources.pop("criterion", None)
        return sources

    def _check_kept_model(self, index: int, parts: ConfigParts) -> None:
        if not self._ended_on:
            raise NotPlainError("a model that is handed on before any stage has trained it")
        if self._stages[index].changes_weights and parts.hooks.has("get_model"):
            raise NotPlainError("a `get_model` that changes the weights of the stage before")
        earlier = self._trained.described(Optimization) if self._trained else ()
        if self._recipes[index].trains and any(
            own.batches_per_step > 1 or one.gates for one, own in earlier
        ):
            raise NotPlainError("gradients that accumulate from one stage into the next")

    def _keeps_frozen(self) -> bool:
        recipes = self._recipes
        code = [own for one in recipes for own in (*running_code(one), one.own_runner) if own]
        freezes = any(
            "requires_grad" in name or "freeze" in name for own in code for name in own.usage.names
        )
        return freezes and len({id(one.model) for one in recipes}) < len(recipes)

    def _seed_of_new_model(self, index: int) -> int:
        earlier = self._recipes[:index]
        if any(any(one.described(EarlyStop)) or running_code(one) for one in earlier):
            raise NotPlainError("a new model whose seed depends on when the stage before stops")
        return (self._recipes[index].plan.seeding.model or 0) + int(
            sum(one.plan.num_epochs for one in earlier)
        )


def _takes_optimizer(later: Recipe, earlier: Recipe) -> bool:
    loaded = {
        part
        for _, own in later.described(Checkpoints)
        if own.at_start
        for part in own.at_start.sources
    }
    continues = any(setup and setup.continues_from for setup in later.plan.optimizers.values())
    return (
        continues
        or bool(loaded & {"optimizer", "scheduler"})
        or later.optimizer is earlier.optimizer
    )
