"""From a stage to its recipe."""

import contextlib
import copy
import functools
import inspect
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import torch
from torch.utils.data import TensorDataset

from bridge.base.introspection import is_ours
from bridge.data.loaders import DeviceLoader
from bridge.descriptions import description_of
from bridge.descriptions.components import StagePlan
from bridge.descriptions.decisions import BatchCheckpoints, Checkpoints
from bridge.descriptions.flow import Group, Wrapped
from bridge.descriptions.metrics import Metric
from bridge.descriptions.optimization import RateFormula
from bridge.migration.observing.definitions import is_users, place_of
from bridge.migration.observing.recipe import HookCall, Listener, Own, Recipe, Sample
from bridge.migration.observing.usage import Usage, usage_of
from bridge.notices import notify
from bridge.runtime.events import NativeCallback
from bridge.runtime.host import DETACHED
from bridge.runtime.stage import Stage

BUILDS = re.compile(r"_?get_(?!attr$|key$)\w+|_(pre|post)process_model_for_stage")
"""The methods through which Catalyst asks a runner or an experiment for a stage's parts."""
_ASSIGNED_HOOKS = frozenset(
    ("_calc_lr", "_calc_lr_log", "_calc_lr_linear", "_optimizer_step_fn", "aggregation_fn")
)
"""Methods of built-in callbacks that a project may replace on the instance."""
_MAIN_RANK = 1
_ASSUMED_LOADERS = ("train", "valid")


def start_and_observe(stage: Stage) -> Recipe:
    """Builds the stage's parts and fires its start event. No batch is trained on."""
    calls: list[HookCall] = []
    missing: list[OSError] = []
    holders = stage.runner, getattr(stage.runner, "experiment", None)
    stage.attach(DETACHED)
    with contextlib.ExitStack() as stack:
        for holder in holders:
            stack.enter_context(_noting_hooks(holder, calls, missing))
        stage.start(None)
    if missing:
        notify(
            f"the datasets cannot be built here ({missing[0]}), so `train` and `valid` are assumed"
        )
    recipe = observe(stage)
    recipe.hook_calls, recipe.has_data = calls, not missing
    return recipe


def observe(stage: Stage) -> Recipe:
    """Of a stage that has started. It reads one batch, and leaves the random generators moved."""
    plan: StagePlan = stage.describe()  # type: ignore[attr-defined]
    runner, callbacks = stage.runner, _named_callbacks(stage, plan)
    natives = [callback for callback in callbacks.values() if isinstance(callback, NativeCallback)]
    listeners = [
        listener
        for name, callback in callbacks.items()
        if callback not in natives
        for listener in _unwrapped(name, callback, (), callback in plan.state.loggers)
    ]
    _join_final_loads(listeners)
    loggers = getattr(runner, "loggers", None) if plan.state.style == "shared_batch" else None
    return Recipe(
        plan=plan,
        model=stage.model,
        criterion=stage.state.criterion,
        optimizer=stage.optimizer,
        scheduler=stage.scheduler,
        loaders={name: _given_loader(loader) for name, loader in stage.loaders.items()},
        listeners=listeners,
        lightning_callbacks=[holder.native for holder in natives],
        loggers=dict(loggers or {}),
        logdir=stage.logdir,
        state=copy.copy(stage.state),
        runner=runner,
        own_runner=_own_runner(runner),
        own_experiment=own_part(getattr(runner, "experiment", None)),
        held_callbacks=_held_callbacks(stage),
        sample=_sample(stage, plan),
    )


def own_part(instance: Any, self_is_state: bool = False) -> Own | None:
    ancestry = type(instance).__mro__
    classes = [kind for kind in ancestry if not is_ours(kind) and not _is_pythons(kind)]
    if not classes:
        return None
    members = [item for kind in reversed(classes) for item in vars(kind).items()]
    methods = {name: member for name, member in members if _is_behaviour(name, member)}
    usage = usage_of([member for _, member in members], self_is_state)
    if isinstance(description_of(instance), RateFormula):  # its base does
        usage.reads.setdefault("optimizer", place_of(type(instance)))
    return Own(instance, classes, next(filter(is_ours, ancestry), None), methods, usage)


def _own_runner(runner: Any) -> Own | None:
    """A GAN's runs through the adapter even without code of the user's."""
    own = own_part(runner, self_is_state=True)
    if any(is_ours(kind) and "GanRunner" in kind.__name__ for kind in type(runner).__mro__):
        return replace(own or Own(runner, [], type(runner), {}, Usage()), is_kept=True)
    return own


def _is_pythons(kind: type) -> bool:
    return kind.__module__ in ("builtins", "abc", "typing")


def _is_behaviour(name: str, member: Any) -> bool:
    is_special = name.startswith(("__", "_abc_"))
    return not is_special or (inspect.isfunction(member) and is_users(member))


def _named_callbacks(stage: Stage, plan: StagePlan) -> dict[str, Any]:
    """Under the keys that the project gave them, or else under their classes' names."""
    holders = (getattr(stage.runner, name, None) for name in ("callbacks", "loggers"))
    mappings = [stage.callbacks, *(holder for holder in holders if isinstance(holder, Mapping))]
    keys = {id(value): key for mapping in mappings for key, value in mapping.items()}
    named: dict[str, Any] = {}
    for callback in (*stage.callbacks.values(), *plan.state.loggers):
        key = keys.get(id(callback))
        words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", type(callback).__name__).lower()
        name = stem = key if isinstance(key, str) else words.removesuffix("_callback")
        while name in named:
            name = f"{stem}_{len(named)}" if name == stem else f"{name}_"
        named[name] = callback
    return named


def _held_callbacks(stage: Stage) -> dict[Any, Any]:
    held = getattr(stage.runner, "callbacks", None)
    return dict(held if isinstance(held, Mapping) else stage.callbacks)


def _unwrapped(
    name: str, callback: Any, gates: tuple[Wrapped, ...], is_logger: bool
) -> Iterator[Listener]:
    description, own = description_of(callback), own_part(callback)
    if description is not None and not _ASSIGNED_HOOKS.isdisjoint(vars(callback)):
        description = own = None  # nothing says what it does now, so it is refused
    is_stock = description is not None and not (
        isinstance(description, Metric) and description.formula.code
    )
    if own and is_stock and own.methods.keys() <= {"__init__"}:
        own = None  # it only chooses its base's arguments
    if not own and isinstance(description, Wrapped):
        yield from _unwrapped(name, description.callback, (*gates, description), is_logger)
    elif not own and isinstance(description, Group):
        for index, member in enumerate(description.members):
            yield from _unwrapped(f"{name}_{index}", member.callback, gates, is_logger)
    else:
        is_alone = is_logger or getattr(callback, "node", None) == _MAIN_RANK
        described = None if own else description
        yield Listener(name, callback, described, own, gates, is_alone, is_logger)


def _join_final_loads(listeners: list[Listener]) -> None:
    """The best epoch that an iteration's saver ends a stage on is the epochs' saver's."""
    described = [listener.description for listener in listeners]
    loads = [own.at_end for own in described if isinstance(own, BatchCheckpoints) and own.at_end]
    for listener, own in zip(listeners, described, strict=True):
        if loads and isinstance(own, Checkpoints) and own.keep:
            listener.description = replace(own, at_end=loads[-1])


def _given_loader(loader: Any) -> Any:
    """Without the wrapper by which an engine moves its batches."""
    return loader.origin if type(loader) is DeviceLoader else loader


def _sample(stage: Stage, plan: StagePlan) -> Sample:
    """It only makes the new code plainer, so whatever the user's code raises leaves it unknown."""
    batch = output = None
    with contextlib.suppress(Exception), torch.no_grad():
        batch = next(iter(_given_loader(next(iter(stage.loaders.values())))))
        if plan.forward is not None and isinstance(plan.forward.input_key, str):
            is_pair = isinstance(batch, list | tuple)
            features = batch[0] if is_pair else batch[plan.forward.input_key]
            result = copy.deepcopy(stage.model).cpu().eval()(features[:2])
            output = {plan.forward.output_key: result} if torch.is_tensor(result) else None
    return Sample(batch, output)  # type: ignore[arg-type]


@contextlib.contextmanager
def _noting_hooks(holder: Any, calls: list[HookCall], missing: list[OSError]) -> Iterator[None]:
    own = own_part(holder)
    names = [name for name in (own.methods if own else ()) if BUILDS.fullmatch(name)]
    methods = {name: getattr(holder, name) for name in names}

    def noting(name: str, method: Any) -> Any:
        @functools.wraps(method)
        def noted(*args: Any, **kwargs: Any) -> Any:
            given = copy.deepcopy(kwargs) if name == "get_datasets" else kwargs
            try:
                result = method(*args, **kwargs)
            except OSError as error:
                if name != "get_datasets":
                    raise
                missing.append(error)
                result = dict.fromkeys(_ASSUMED_LOADERS, TensorDataset(torch.empty(2**16, 0)))
            calls.append(
                HookCall(name, args, given, copy.copy(result) if given is not kwargs else result)
            )
            return result

        return noted

    spies = {name: noting(name, method) for name, method in methods.items() if callable(method)}
    for name, spy in spies.items():
        vars(holder)[name] = spy
    try:
        yield
    finally:
        for name in spies:
            vars(holder).pop(name, None)
