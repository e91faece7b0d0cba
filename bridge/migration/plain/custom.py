"""The project's own callbacks, runners and experiments, and which of them need Catalyst."""

import ast
import inspect
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

from bridge.base.introspection import is_ours
from bridge.migration.code.rules.detached_bases import only_calls_base
from bridge.migration.draft import Obstacle
from bridge.migration.paths import import_path
from bridge.migration.plain.callbacks import CallbackReader
from bridge.migration.project import LegacyProject

_SUPERVISED = ("SupervisedRunner", "SupervisedConfigRunner")
_DATA_METHODS = {"get_datasets", "get_transforms"}

MODEL_HOOK = "_postprocess_model_for_stage"

_HOOKS = {
    "stage_start": "on_fit_start",
    "experiment_start": "on_fit_start",
    "epoch_start": "on_train_epoch_start",
    "loader_start": "on_train_epoch_start` or `on_validation_epoch_start",
    "batch_start": "on_train_batch_start` and `on_validation_batch_start",
    "batch_end": "on_train_batch_end` and `on_validation_batch_end",
    "loader_end": "on_validation_start` or `on_validation_epoch_end",
    "epoch_end": "on_train_epoch_end",
    "stage_end": "on_fit_end",
    "experiment_end": "on_fit_end",
    "exception": "on_exception",
}
_PLACES = {
    "forward predict_batch handle_batch _handle_batch _run_batch": "the module's `step`",
    "_batch2device _handle_device _process_batch": "the module's `on_before_batch_transfer`",
    "get_model _preprocess_model_for_stage _postprocess_model_for_stage": "the module's `setup`",
    "get_criterion": "the module's `criterion`",
    "get_optimizer get_scheduler _get_optimizer _get_scheduler": "`configure_optimizers`",
    "get_loaders get_datasets get_transforms get_samplers": "the DataModule",
    "get_callbacks": "`trainer.callbacks` in the YAML",
}
_EQUIVALENTS = {
    "ControlFlow": "Use an `if` on `self.current_epoch` or the loader's name in the module.",
    "PeriodicLoader": "Use the Trainer's `check_val_every_n_epoch`.",
    "BatchTransform": "Apply the function in the module's `on_after_batch_transfer` or `step`.",
    "Phase": "Alternate the optimizers in a `training_step` with manual optimisation.",
    "Infer": "Write a `predict_step`, and save with a `BasePredictionWriter`.",
    "LRFinder": "Use `Tuner.lr_find`.",
    "CheckRun": "Use the Trainer's `fast_dev_run`.",
    "Overfit": "Use the Trainer's `overfit_batches`.",
    "Mix": "Mix the batch at the start of the module's `step`.",
    "Checkpoint": "Use `ModelCheckpoint`.",
    "Pruning": "Use `ModelPruning`.",
}


def custom_obstacles(project: LegacyProject) -> list[Obstacle]:
    found = [*_of_classes(project), *_of_callbacks(project)]
    return list(dict.fromkeys(found))


def own_classes(kind: type) -> list[type]:
    """A class and its bases, as far as the project wrote them."""
    return [it for it in kind.__mro__ if not is_ours(it) and not _is_pythons(it)]


def _is_pythons(kind: type) -> bool:
    return kind.__module__ in ("builtins", "abc", "typing")


def _of_classes(project: LegacyProject) -> Iterator[Obstacle]:
    runner = project.runner
    if project.generation == 22:
        name = project.config.data["runner"].get("_target_")
        runner = project.registry("runner").get(name) if isinstance(name, str) else None
    if not inspect.isclass(runner):
        yield Obstacle("a runner that a function makes", "Name SupervisedRunner itself.")
        return
    base = next((it for it in runner.__mro__ if is_ours(it)), runner)
    supplies_data = _DATA_METHODS if project.generation == 21 else set()
    is_keyed = project.generation < 21 and only_sets_keys(runner)
    overridden = [] if is_keyed else _needs_catalyst(runner, supplies_data)
    if overridden or _name_of(base, project) not in _SUPERVISED:
        advice = _advice_for(overridden) or "Write its forward pass as the module's `step`."
        yield Obstacle(f"the runner `{_name_of(runner, project)}`", advice, _where(runner))
    allowed = {*_DATA_METHODS, MODEL_HOOK}
    if project.experiment and (overridden := _needs_catalyst(project.experiment, allowed)):
        what = f"the experiment `{project.experiment.__name__}`"
        yield Obstacle(what, _advice_for(overridden), _where(project.experiment))


def only_sets_keys(runner: type) -> bool:
    """Whether the project's runner has nothing but an `__init__` that passes arguments on."""
    own = own_classes(runner)
    try:
        trees: list[Any] = [ast.parse(textwrap.dedent(inspect.getsource(it))) for it in own]
    except (OSError, SyntaxError):
        return False
    classes = [tree.body[0] for tree in trees]
    members = [it for each in classes for it in each.body[ast.get_docstring(each) is not None :]]
    return bool(members) and all(map(only_calls_base, members))


def _name_of(kind: type, project: LegacyProject) -> str:
    """Catalyst's, where bridge calls a release's variant otherwise."""
    return (import_path(kind, project.release) or kind.__name__).rpartition(".")[2]


def _needs_catalyst(kind: type, allowed: set[str]) -> list[str]:
    """What a class overrides of Catalyst's, or takes from it."""
    own = own_classes(kind)
    defined = {name for it in own for name in vars(it)}
    inherited = {name for it in kind.__mro__ if is_ours(it) for name in vars(it)}
    is_hook = lambda name: not name.startswith(("__", "_abc")) or name == "__init__"  # noqa: E731
    overridden = [name for name in sorted(defined & inherited - allowed) if is_hook(name)]
    overridden += [name for name in sorted(defined - inherited) if name == "__init__"]
    if overridden:
        return overridden
    try:
        trees = [ast.parse(textwrap.dedent(inspect.getsource(it))) for it in own]
    except (OSError, SyntaxError):
        return ["__init__"]
    nodes = [node for tree in trees for node in ast.walk(tree)]
    on_self = [it for it in nodes if isinstance(it, ast.Attribute) and _is_self(it.value)]
    stored = {it.attr for it in on_self if isinstance(it.ctx, ast.Store)}
    calls_base = any(isinstance(it, ast.Name) and it.id == "super" for it in nodes)
    taken = {it.attr for it in on_self} - defined - stored
    return [*(f"self.{name}" for name in sorted(taken)), *["super()"] * calls_base]


def _is_self(node: ast.expr) -> bool:
    return isinstance(node, ast.Name) and node.id in ("self", "cls")


def _advice_for(names: list[str]) -> str:
    sentences = []
    for name in names:
        place = next((it for words, it in _PLACES.items() if name in words.split()), "the module")
        if hook := _HOOKS.get(name.removeprefix("on_")):
            place = f"`{hook}`"
        is_use = name.startswith(("self.", "super("))
        sentences.append(
            f"Do without `{name}`, which is Catalyst's." if is_use else f"Move `{name}` to {place}."
        )
    return " ".join(sentences)


def _of_callbacks(project: LegacyProject) -> Iterator[Obstacle]:
    key = "callback" if project.generation < 21 else "_target_"
    for stage in project.stages:
        listed = stage.sections.get("callbacks") or stage.rest.get("callbacks") or {}
        for entry in listed.values() if isinstance(listed, Mapping) else listed:
            for name in _names_in(entry, key):
                factory, short = project.registry(key).get(name), name.rpartition(".")[2]
                if not CallbackReader.translates(factory, short):
                    yield _callback_obstacle(factory, short)


def overrides_without_callbacks(project: LegacyProject) -> list[str]:
    """Those that leave out every callback in the way, where nothing else is."""
    if project.generation == 22 or any(_of_classes(project)):
        return []
    key, section = (
        ("callback", "callbacks_params") if project.generation < 21 else ("_target_", "callbacks")
    )
    return [
        f"--stages/{stage.name}/{section}/{label}=none:str"
        for stage in project.stages
        for label, entry in stage.sections["callbacks"].items()
        if not all(
            CallbackReader.translates(project.registry(key).get(it), it.rpartition(".")[2])
            for it in _names_in(entry, key)
        )
    ]


def _names_in(entry: Any, key: str) -> Iterator[str]:
    if isinstance(entry, Mapping) and isinstance(entry.get(key), str):
        yield entry[key]
        for inner in ("_wrapper", "base_callback"):
            yield from _names_in(entry.get(inner), key)


def _callback_obstacle(factory: Any, name: str) -> Obstacle:
    if is_ours(factory):
        metric = "Compute it in the module's `step`, with torchmetrics if it is a metric."
        advice = next((it for word, it in _EQUIVALENTS.items() if word in name), metric)
        return Obstacle(f"Catalyst's `{name}`", advice)
    own = own_classes(factory) if inspect.isclass(factory) else []
    events = [it for it in _HOOKS if any(f"on_{it}" in vars(kind) for kind in own)]
    moves = ", ".join(f"`on_{it}` as `{_HOOKS[it]}`" for it in events)
    advice = (
        f"Rewrite it as a `lightning.Callback`, with {moves}."
        if events
        else "Compute it in the module's `step`, and `self.log` the result."
    )
    return Obstacle(f"the callback `{name}`", advice, _where(factory))


def _where(factory: Any) -> str:
    return "" if is_ours(factory) else str(getattr(factory, "__module__", ""))
