"""`catalyst-dl tune`: an Optuna study of a config whose values are `trial.suggest_...` calls."""

import argparse
import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from bridge.base.extras import require
from bridge.cli import fit
from bridge.cli.options import Parser
from bridge.config.calling import ComponentError, call
from bridge.config.config import Config, KeyPath
from bridge.config.overrides import parse_override, set_path
from bridge.config.sections import Section, as_mapping, require_mappings, stage_names
from bridge.errors import suggest
from bridge.notices import notify
from bridge.programs import studies, training
from bridge.programs.flags import Flag, add_flags, add_without_defaults, parser_of, switch
from bridge.programs.release import is_within

_OF_EXPERIMENTS, _OF_RUNNERS = "-20.12", "21.3-"
_DIRECTIONS = ("minimize", "maximize")
_FLAGS = (
    *training.COMMON_FLAGS,
    Flag("--logdir", "one folder for all trials, each over the last", _OF_EXPERIMENTS),
    Flag("--resume", "a checkpoint to start each trial from", _OF_EXPERIMENTS),
    Flag("--seed", "the seed of each trial's run", _OF_EXPERIMENTS, type=int, default=42),
    switch("--apex", "mixed precision", _OF_EXPERIMENTS),
    switch("--amp", "mixed precision", _OF_EXPERIMENTS),
    Flag("--storage", "the study's database, such as sqlite:///study.db"),
    Flag("--study-name", "the study's name there"),
    Flag("--direction", "what to do with the score", _OF_RUNNERS, choices=_DIRECTIONS),
    *studies.FLAGS,
)


def _parser() -> Parser:
    parser = training.parser_for("catalyst-dl tune", "Search a config's values with Optuna.")
    add_without_defaults(parser, _FLAGS)
    return parser


def execute(words: Sequence[str]) -> None:
    """Run the words that follow `tune`."""
    _tune(fit.read_request([*words], _parser()))


def build_args(parser: argparse.ArgumentParser) -> argparse.ArgumentParser:
    return add_flags(parser, _FLAGS)


def parse_args() -> tuple[argparse.Namespace, list[str]]:
    return parser_of(_FLAGS).parse_known_args()


def main(args: argparse.Namespace, unknown_args: Sequence[str]) -> None:
    _tune(training.request_from(args, unknown_args, _FLAGS, _parser()))


def _tune(request: fit.Request) -> None:
    optuna = require("optuna", "`tune`")
    studies.check_request(request)
    config, flags = request.config, copy.copy(request.flags)
    of_args = []
    for override in map(parse_override, request.overrides):
        if override.is_path:  # applied first, since it may replace a suggestion or change the study
            set_path(config.data, override)
        else:
            of_args.append(override)
    config.note_overrides(request.overrides)
    given = {**as_mapping(config.data.get("args")), **vars(flags)}
    given |= {override.path[0]: override.value for override in of_args}
    earlier = Path(str(given.get("logdir")), "checkpoints", f"{given.get('autoresume')}_full.pth")
    if given.get("autoresume") and not earlier.is_file():
        # Decided once for the study, or each trial would resume from the one before it.
        of_args = [override for override in of_args if override.path != ("autoresume",)]
        set_path(config.data, parse_override("--args/autoresume=none:str"))

    def score(trial: Any, own: Config) -> Any:
        own.data = _with_suggestions(own, own.data, (), {"trial": trial, "optuna": optuna})
        seed = as_mapping(own.data.get("args")).get("seed")
        if is_within(_OF_RUNNERS) and seed is not None:  # no flag's default beats it here
            flags.seed = seed
        runner = request.command.fit(own, flags, [override.text for override in of_args], trial)
        if is_within(_OF_EXPERIMENTS):
            return runner.best_valid_metrics[runner.main_metric]
        if not hasattr(trial, "best_score"):
            fix = "add an OptunaPruningCallback to the last stage; its metric is the score"
            raise own.error(("stages",), "nothing gives the trial a score", fix)
        return trial.best_score

    studies.optimize(_take_study(optuna, config, given), request, given, score)


def _with_suggestions(config: Config, value: Any, path: KeyPath, names: dict[str, Any]) -> Any:
    """Evaluate each text with `trial.suggest_` in it, in file order."""
    if isinstance(value, dict):
        return type(value)(
            (key, _with_suggestions(config, item, (*path, key), names))
            for key, item in value.items()
        )
    if isinstance(value, list):
        return [
            _with_suggestions(config, item, (*path, index), names)
            for index, item in enumerate(value)
        ]
    if not (isinstance(value, str) and "trial.suggest_" in value):
        return value
    try:
        return eval(value, dict(names))
    except (SyntaxError, NameError, AttributeError, TypeError, ValueError) as error:
        fix = "write a Python expression, such as trial.suggest_float('lr', 1e-4, 1e-1, log=True)"
        raise config.error(path, f"`{value}` gives no suggestion: {error}", fix) from None


def _take_study(optuna: Any, config: Config, given: Mapping[str, Any]) -> Any:
    """Create the study, and take its sections out of the config."""
    section = "study" if is_within(_OF_RUNNERS) else "study_params"
    require_mappings(config, [(section,)])
    options = dict(Section.at(config, (section,)).data)
    for kind in ("sampler", "pruner"):
        path: KeyPath = (section, kind if is_within(_OF_RUNNERS) else f"{kind}_params")
        if is_within("-20.9.1"):
            path = (f"optuna_{kind}_params",)
        options.pop(path[-1], None)
        options[kind] = _build(getattr(optuna, f"{kind}s"), config, path, kind)
    for key in (section, "optuna_sampler_params", "optuna_pruner_params"):
        config.data.pop(key, None)
    options |= {name: given[name] for name in ("storage", "study_name") if given.get(name)}
    if is_within(_OF_EXPERIMENTS):
        options["direction"] = _direction(config, options.get("direction"))
    else:
        options["direction"] = given.get("direction") or options.get("direction", "minimize")
    if options["direction"] not in _DIRECTIONS:
        fix = suggest(options["direction"], _DIRECTIONS)
        raise config.error((section, "direction"), "this is no direction", fix)
    try:
        return call(optuna.create_study, "the study", (), options)
    except ComponentError as error:
        error.where = config.locate((section, error.argument))
        raise
    except optuna.exceptions.DuplicatedStudyError:
        fix = f"add `load_if_exists: true` under `{section}`, or pass another --study-name"
        raise config.error((section,), "the storage has this study already", fix) from None


def _build(library: Any, config: Config, path: KeyPath, kind: str) -> Any:
    """The sampler or the pruner that a section names, or None for Optuna's default."""
    require_mappings(config, [path])
    arguments = dict(Section.at(config, path).data)
    key = "_target_" if is_within(_OF_RUNNERS) else kind
    if (name := arguments.pop(key, None)) is None:
        if arguments:
            notify(f"`{path[-1]}` has no `{key}`, so Optuna's default {kind} is used")
        return None
    if (factory := getattr(library, str(name).rpartition(".")[2], None)) is None:
        fix = suggest(name, library.__all__)
        raise config.error((*path, key), f"Optuna has no {kind} `{name}`", fix)
    try:
        return call(factory, name, (), arguments)
    except ComponentError as error:
        error.where = config.locate((*path, error.argument))
        raise


def _direction(config: Config, named: str | None) -> str:
    """That of the last stage's main metric, which is the score."""
    stages = [name for name in stage_names(config) if not str(name).endswith("_params")]
    levels = [*(("stages", name) for name in stages[-1:]), ("stages",)]
    paths = [(*level, f"{kind}_params") for level in levels for kind in ("stage", "state")]
    last, shared = (
        _DIRECTIONS[not Section.at(config, *places).data.get("minimize_metric", True)]
        for places in (paths, [("stages", "stage_params")])
    )
    if (direction := named or last) != shared:
        notify(f"the study is to {direction} the main metric; Catalyst would {shared} it")
    return direction
