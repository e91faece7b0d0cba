"""`catalyst-run`: build the whole config, then make the calls under `run`."""

import argparse
import inspect
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from bridge.config.calling import ComponentError, check_arguments
from bridge.config.config import Config
from bridge.config.targets import TreeBuilder
from bridge.errors import suggest
from bridge.faces.v22.registry import REGISTRY
from bridge.notices import notify
from bridge.runtime.unused import checking_every_stage
from bridge.utils.devices import prepare_cudnn


def settle(config: Config, flags: argparse.Namespace, overrides: Sequence[str]) -> None:
    """No flag reaches the config."""
    given = vars(flags).keys() - {"deterministic", "benchmark", "check"}
    if vars(flags).get("check"):
        notify("--check only reports unused parameters; in Catalyst 22 `check: true` cuts a run")
    if ignored := [*(f"--{it.replace('_', '-')}" for it in vars(flags) if it in given), *overrides]:
        notify(f"ignoring {' '.join(ignored)}, as Catalyst 22 did; merge a second config instead")
    _check_shape(config)


def fit(config: Config, flags: argparse.Namespace, overrides: Sequence[str]) -> Any:
    """Nothing is seeded before the config is built, so it must seed for itself."""
    settle(config, flags, overrides)
    prepare_cudnn(vars(flags).get("deterministic"), vars(flags).get("benchmark"))
    if os.getcwd() not in map(os.path.abspath, sys.path):
        sys.path.insert(0, os.getcwd())
    built = TreeBuilder(REGISTRY, variables={}, locate=config.locate).build(config.data)
    runner = built["runner"]
    if isinstance(runner, Mapping):
        raise config.error(("runner",), "`runner` builds nothing", fix="give it a `_target_`")
    calls = [_prepare(config, runner, *entry) for entry in enumerate(built["run"])]
    for method, arguments in calls:
        with checking_every_stage(bool(vars(flags).get("check"))):
            result = method(**arguments)
        if inspect.isgenerator(result):
            notify(f"`_call_: {method.__name__}` predicts nothing, since no one reads its result")
    return runner


def _check_shape(config: Config) -> None:
    for key in ("runner", "run"):
        if config.data.get(key) is None:
            raise config.error((key,), f"a Catalyst 22 config needs `{key}`")
    if not isinstance(config.data["run"], list):
        raise config.error(("run",), "`run` must be a list", fix="begin each call with `- _call_:`")


def _prepare(config: Config, runner: Any, index: int, entry: Any) -> tuple[Any, dict[str, Any]]:
    """One call, checked before the first of them trains for hours."""
    if not isinstance(entry, Mapping) or not isinstance(entry.get("_call_"), str):
        raise config.error(("run", index), "this entry has no `_call_`", fix="add `_call_: train`")
    arguments = dict(entry)
    name = arguments.pop("_call_")
    method = getattr(runner, name, None)
    if not callable(method):
        fix = suggest(name, (it for it in dir(runner) if not it.startswith(("_", "on_", "get_"))))
        raise config.error(("run", index, "_call_"), f"the runner has no method `{name}`", fix)
    try:
        check_arguments(method, f"`{name}`", (), arguments)
    except ComponentError as error:
        error.where = config.locate(("run", index, error.argument))
        raise
    return method, arguments
