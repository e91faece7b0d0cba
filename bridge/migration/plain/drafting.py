"""From a legacy project to the files of a plain one."""

import itertools
import sys
from typing import Any

from bridge.migration.draft import Draft, NotPlainError, StageDraft
from bridge.migration.paths import import_path
from bridge.migration.plain.calls import read_calls
from bridge.migration.plain.custom import own_classes
from bridge.migration.plain.recipe import Optimization, Recipe
from bridge.migration.plain.settings import Settings
from bridge.migration.plain.sources import Sources, needs_bare_dict
from bridge.migration.plain.staged import read_stages
from bridge.migration.project import LegacyProject, texts_in


def read_recipes(project: LegacyProject) -> list[Recipe]:
    for name in project.trainer.keys() & {"max_steps", "val_check_interval"}:
        raise NotPlainError(f"the Trainer's `{name}`", "Leave it out, and set it afterwards.")
    recipes = read_calls(project) if project.generation == 22 else read_stages(project)
    for recipe in recipes:
        _check_stage(recipe)
    trained = [it for it in recipes if it.optimization]
    for before, recipe in itertools.pairwise(recipes):
        _check_handover(before if before.optimization else trained[0], recipe, project)
    return recipes


def _check_stage(recipe: Recipe) -> None:
    own, names = recipe.optimization, list(recipe.data.loaders)
    if own and not names[0].startswith("train"):
        raise NotPlainError("a stage with an optimizer, but no training loader")
    clips_sums = own and own.accumulation > 1 and own.clip and own.clip.each_backward
    if clips_sums and recipe.hardware.get("precision") == "16-mixed":
        raise NotPlainError("clipping while scaled gradients accumulate", "Use bf16.")
    for watch in (*recipe.kept, *(it.watch for it in recipe.stops)):
        if watch.loader not in names:
            raise NotPlainError(f"deciding by the loader `{watch.loader}`, which is not there")


def _check_handover(before: Recipe, recipe: Recipe, project: LegacyProject) -> None:
    earlier, own = before.optimization, recipe.optimization
    assert earlier is not None
    needs_best = recipe.starts_from == "best" or (own and own.continues)
    if needs_best and len(before.kept) != 1:
        raise NotPlainError(
            "a stage that starts from the best epoch, without one ranking before it"
        )
    keeps_model = getattr(project.release.quirks, "keeps_model_across_stages", False)
    if own and earlier.accumulation > 1 and (keeps_model or project.generation == 22):
        raise NotPlainError("gradients that accumulate from one stage into the next")
    if own and own.continues and not _replaces_all_options(own, earlier):
        raise NotPlainError("`load_from_previous_stage` with options that this stage does not set")


def _replaces_all_options(own: Optimization, earlier: Optimization) -> bool:
    """Catalyst kept the earlier value of an option that the stage does not write."""
    options = {
        *earlier.optimizer.arguments,
        *(key for it in earlier.layerwise.values() for key in it),
    }
    options |= {"weight_decay"} if earlier.has_decay else set()
    return own.optimizer.factory is earlier.optimizer.factory and options <= {
        *own.optimizer.arguments
    }


def draft_plain(project: LegacyProject, recipes: list[Recipe]) -> Draft:
    package = next(it for it in ("lit", "lit_project", "lit_project_") if it not in sys.modules)
    source = next((it.data.source for it in recipes if it.data.source), None)
    source_path = None if source is None else import_path(source, project.release)
    if source and not source_path:
        raise NotPlainError(f"`{source.__name__}`, which cannot be imported by a name")
    sources = Sources(recipes, outputs_join_batch=project.generation > 20, source=source_path)
    settings = Settings(recipes, package, project.trainer)
    datasets = "datasets" if any(map(needs_bare_dict, recipes)) else r"datasets\.\w+"
    draft = Draft([], nested_settings=["loaders", datasets, "layerwise"])
    for recipe in recipes:
        classes, command = sources.classes_for(recipe), "fit" if recipe.optimization else "validate"
        content = settings.of(recipe, classes)
        draft.stages.append(StageDraft(recipe.name, content, command, classes.features))
    paths = {
        it for stage in draft.stages for key, it in texts_in(stage.yaml) if key[-1] == "class_path"
    }
    ours = {it.rpartition(".")[2] for it in paths if it.startswith(f"{package}.")}
    draft.sources = {f"{package}/{name}": text for name, text in sources.files(ours).items()}
    draft.paths = {it for it in (*paths, source_path) if it and not it.startswith(f"{package}.")}
    draft.detached = [
        it for kind in (project.experiment, _runner_of(project)) if kind for it in own_classes(kind)
    ]
    draft.notes = list(dict.fromkeys(note for it in recipes for note in _notes(project, it)))
    return draft


def _runner_of(project: LegacyProject) -> Any:
    return project.runner or project.registry("runner").get(
        project.config.data["runner"]["_target_"]
    )


def _notes(project: LegacyProject, recipe: Recipe) -> list[str]:
    own, written = recipe.optimization, str(project.config.data)
    shortfall = getattr(project.release.quirks, "accumulation_shortfall", 0)
    notes = {
        "The datasets could not be built during the migration, so the names under `loaders` are "
        "assumed. Add any that `get_datasets` gives beside them.": not recipe.data.was_seen,
        "`lr_linear_scaling` is worked out: a rate no longer follows the batch size.": (
            "lr_linear_scaling" in written
        ),
        "`deterministic` is gone. It concerned cuDNN alone, while `trainer.deterministic` "
        "concerns every operation: set that if you need it.": project.args.get("deterministic"),
        "`per_gpu_scaling` is gone: under Lightning each device gets a whole batch.": (
            "per_gpu_scaling" in written
        ),
        "This release stepped one batch earlier than `accumulation_steps` said. The YAML has the "
        "number that was in force.": shortfall and "accumulation_steps" in written,
        "Weight decay shrinks the weights directly, as it did in this release. With Adam that is "
        "AdamW.": own and own.decouples_decay and own.has_decay,
        "Optimisation is manual, because Lightning's `accumulate_grad_batches` would divide the "
        "loss and step at the end of each epoch.": own and own.accumulation > 1,
    }
    return [note for note, applies in notes.items() if applies]
