"""The pass over a 21.x config before training: each section as `ConfigRunner` would build it."""

from bridge.config.preflight import targets
from bridge.config.preflight.inspection import Inspection
from bridge.config.preflight.staged import OPTIMIZER_KEYS, check_get_datasets
from bridge.config.preflight.watching import check_listed_loaders
from bridge.config.sections import Section, stage_names
from bridge.config.settings import wrong_settings
from bridge.config.values import is_built
from bridge.generations.v21.loaders import get_loaders_from_params
from bridge.generations.v21.registry import REGISTRY
from bridge.generations.v21.release import quirks

_STAGE_HOOKS = ("stages", "run", "_run_experiment", "_run_stage", "_setup_components")
_READERS = {
    "state": ("get_stage_len",),
    "engine": ("get_engine",),
    "loggers": ("get_loggers",),
    "loaders": ("get_loaders", "_get_loaders_from_params", "_setup_loaders"),
    "callbacks": ("get_callbacks", "_get_callback_from_params", "_setup_callbacks"),
    **{
        kind: (f"get_{kind}", f"_get_{kind}", f"_get_{kind}_from_params")
        for kind in ("model", "criterion", "optimizer", "scheduler")
    },
}


def inspect_sections(inspection: Inspection, runner: type) -> None:
    config = inspection.config
    staged = inspection.doubtful(bool(inspection.code.overrides(_STAGE_HOOKS)))
    of = {kind: staged.unless_overridden(*methods) for kind, methods in _READERS.items()}
    for kind, where, fault in wrong_settings(config, 21):
        of[kind].add(where, fault)
    top = Section.at(config, ())
    for kind, sections in (
        ("engine", [top.child("engine")]),
        ("loggers", top.child("loggers").children()),
        ("model", top.child("model").members()),
    ):
        for section in sections:
            _check(of[kind], section)
    for name in stage_names(config):
        _check_stage(of, top.child("stages", name), runner)


def _check_stage(of: dict[str, Inspection], stage: Section, runner: type) -> None:
    _check_loaders(of["loaders"], stage.child("loaders"), runner)
    for section in stage.child("criterion").members():
        _check(of["criterion"], section)
    for section in stage.child("optimizer").members():
        scaled = ["lr"] if section.data.get("lr_linear_scaling") else []
        _check(of["optimizer"], section, (*OPTIMIZER_KEYS, *scaled), ("params", *scaled))
    for section in stage.child("scheduler").members():
        _check(of["scheduler"], section, ("_optimizer",), ("optimizer",))
    callbacks = of["callbacks"].check_entries(stage.child("callbacks"))
    for section in callbacks:
        _check_callback(of["callbacks"], section)
    listed = stage.child("loaders", "datasets").data
    builds_own = of["loaders"].code.overrides(("get_datasets", *_READERS["loaders"]))
    if listed and quirks().nested_targets and not (builds_own or is_built(listed)):
        is_infer = str(stage.paths[0][-1]).startswith("infer")
        check_listed_loaders(of["callbacks"], callbacks, list(listed), is_infer)


def _check_loaders(inspection: Inspection, section: Section, runner: type) -> None:
    if not quirks().nested_targets:
        check_get_datasets(inspection, runner, section)
        return
    targets.check_tree(inspection, REGISTRY, section)
    if not (is_built(section.data) or all(map(is_built, section.data.values()))):
        inspection.check_call(get_loaders_from_params, "`loaders`", section, judges_values=False)


def _check_callback(inspection: Inspection, section: Section, *supplied: str) -> None:
    if not is_built(section.data):
        inspection.report_nameless(section, "_target_")
        return
    _check(inspection, section, ("_wrapper",), supplied)
    if section.data.get("_wrapper"):
        _check_callback(inspection, section.child("_wrapper"), "base_callback")


def _check(
    inspection: Inspection,
    section: Section,
    taken: tuple[str, ...] = (),
    supplied: tuple[str, ...] = (),
) -> None:
    check = targets.check_tree if quirks().nested_targets else targets.check_node
    check(inspection, REGISTRY, section, taken, supplied)
