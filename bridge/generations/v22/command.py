"""`catalyst-run`: build the whole config, then make the calls under `run`."""

import argparse
import inspect
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from bridge.base.lookup import UnknownNameError
from bridge.config.config import Config
from bridge.config.preflight.inspection import Inspection
from bridge.config.preflight.own_code import OwnCode, is_library
from bridge.config.preflight.targets import check_node, code_named_by
from bridge.config.preflight.watching import check_listed_loader, check_listed_loaders, locate_name
from bridge.config.sections import Section, as_mapping
from bridge.config.targets import TreeBuilder
from bridge.config.values import Fault, is_built
from bridge.errors import UsageError, raise_together, suggest
from bridge.generations.v22.registry import REGISTRY
from bridge.notices import notify
from bridge.settings import run_settings
from bridge.utils.devices import prepare_cudnn

_OF_TRAIN = ("logdir", "resume", "num_epochs", "verbose", "timeit", "overfit", "fp16", "ddp")
_OF_THE_COMMAND = ("deterministic", "benchmark", "check", "seed")


def settle(config: Config, flags: argparse.Namespace, overrides: Sequence[str]) -> None:
    """A flag that `train` has as an argument goes to each call of it; any other is refused."""
    _check_shape(config)
    given = vars(flags)
    calls = [entry for entry in config.data["run"] if as_mapping(entry).get("_call_") == "train"]
    arguments = {name: given[name] for name in _OF_TRAIN if name in given and calls}
    foreign = [name for name in given if name not in (*arguments, *_OF_THE_COMMAND)]
    if refused := [*map(_as_flag, foreign), *overrides]:
        raise UsageError(
            f"Catalyst 22 has no {' '.join(refused)}", fix="leave it out, or merge a second config"
        )
    if given.get("check"):
        notify("--check only reports unused parameters; in Catalyst 22 `check: true` cuts a run")
    if "seed" in given:
        notify("the config's seed holds and --seed does not, as in Catalyst 22")
    if arguments:
        notify(f"`train` gets {' '.join(map(_as_flag, arguments))}, which Catalyst 22 ignored")
    for call in calls:
        call.update(arguments)


def _as_flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def fit(
    config: Config, flags: argparse.Namespace, overrides: Sequence[str], trial: Any = None
) -> Any:
    """Nothing is seeded before the config is built, so it must seed for itself."""
    settle(config, flags, overrides)
    prepare_cudnn(vars(flags).get("deterministic"), vars(flags).get("benchmark"))
    preflight(config)
    variables = {} if trial is None else {"trial": trial}
    built = TreeBuilder(REGISTRY, variables, locate=config.locate).build(config.data)
    runner = built["runner"]
    if isinstance(runner, Mapping):
        raise config.error(("runner",), "`runner` builds nothing", fix="give it a `_target_`")
    if trial is not None:
        runner._trial = trial
    inspection = Inspection(config, OwnCode())
    for index, entry in enumerate(built["run"]):
        _check_call(inspection, runner, Section(config, as_mapping(entry), (("run", index),)))
    raise_together(inspection.errors)
    for index, entry in enumerate(built["run"]):
        arguments = dict(entry)
        method = getattr(runner, arguments.pop("_call_"))
        try:
            with run_settings.using(reports_unused_parameters=bool(vars(flags).get("check"))):
                result = method(**arguments)
        except UnknownNameError as error:
            error.where = error.where or locate_name(config, error, ("run", index))
            raise
        if inspect.isgenerator(result):
            notify(f"`_call_: {method.__name__}` predicts nothing, since no one reads its result")
    return runner


def preflight(config: Config) -> None:
    """Raise together the mistakes that show before anything is built."""
    if os.getcwd() not in map(os.path.abspath, sys.path):
        sys.path.insert(0, os.getcwd())
    inspection = Inspection(config, code_named_by(config))
    top, runner = Section.at(config, ()), None
    for section in top.descendants():
        factory = check_node(inspection, REGISTRY, section)
        runner = factory if section.paths[0] == ("runner",) else runner
    is_stock = inspect.isclass(runner) and is_library(runner.__module__)
    for index in range(len(config.data["run"])):
        entry = top.child("run", index)
        if is_stock and not is_built(entry.data):
            _check_call(inspection, runner, entry)
        if entry.data.get("_call_") == "train":
            _check_loaders(inspection.doubtful(not is_stock), entry)
    inspection.finish()


def _check_shape(config: Config) -> None:
    for key, example in (("runner", "{_target_: ...}"), ("run", "[{_call_: train, ...}]")):
        if config.data.get(key) is None:
            fix = f"add `{key}: {example}`, or pass the file that has it too"
            raise config.error((key,), f"a Catalyst 22 config needs `{key}`", fix)
    if not isinstance(config.data["run"], list):
        raise config.error(("run",), "`run` must be a list", fix="begin each call with `- _call_:`")


def _check_call(inspection: Inspection, runner: Any, entry: Section) -> None:
    """`runner` is the object, or before it is built its class."""
    name = entry.data.get("_call_")
    if not isinstance(name, str):
        inspection.add(entry.where(), Fault("this entry has no `_call_`", "add `_call_: train`"))
    elif not callable(method := getattr(runner, name, None)):
        fix = suggest(
            name, (known for known in dir(runner) if not known.startswith(("_", "on_", "get_")))
        )
        inspection.add(entry.where("_call_"), Fault(f"the runner has no method `{name}`", fix))
    else:
        inspection.check_call(method, f"`{name}`", entry, ["_call_", "_var_"], ["self"])


def _check_loaders(inspection: Inspection, entry: Section) -> None:
    loaders, given = entry.child("loaders").data, entry.data
    if not loaders or is_built(loaders):
        return
    listed = given.get("callbacks")
    keys = range(len(listed)) if isinstance(listed, list) else as_mapping(listed)
    callbacks = [] if is_built(listed) else [entry.child("callbacks", key) for key in keys]
    check_listed_loaders(inspection, callbacks, list(loaders))
    ranking = ("logdir", "valid_metric", "minimize_valid_metric")
    names = (str(callback.data.get("_target_")) for callback in callbacks)
    has_own_saver = is_built(listed) or any(
        not is_library(name) or "Checkpoint" in name for name in names
    )
    is_watched = not has_own_saver and all(given.get(key) is not None for key in ranking)
    check_listed_loader(inspection.doubtful(not is_watched), entry, "valid_loader", list(loaders))
