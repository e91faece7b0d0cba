"""Checks the `_target_` nodes, of which configs are made from 21.x on."""

import inspect
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from bridge.config.calling import parameters_of
from bridge.config.config import Config
from bridge.config.preflight.imports import installed_root, project_root, unimported
from bridge.config.preflight.inspection import Inspection
from bridge.config.preflight.own_code import OwnCode
from bridge.config.sections import Section
from bridge.config.targets import TargetRegistry

_OWN_KEYS = ("_target_", "_var_", "_mode_", "_key_value")


def code_named_by(config: Config, classes: Iterable[Any] = (), *folders: Path) -> OwnCode:
    names = {
        mapping["_target_"]
        for _, mapping in config.mappings()
        if isinstance(mapping.get("_target_"), str)
    }
    roots, installed = (
        filter(None, {find(name) for name in names if "." in name})
        for find in (project_root, installed_root)
    )
    return OwnCode(classes, [*roots, *folders], installed)


def check_tree(
    inspection: Inspection,
    registry: TargetRegistry,
    section: Section,
    taken: Collection[str] = (),
    supplied: Collection[str] = (),
) -> None:
    """Check a node and all below it. `taken` are its keys that a runner reads itself."""
    check_node(inspection, registry, section, taken, supplied)
    depth = len(section.paths[0])
    for inner in section.descendants():
        if (below := inner.paths[0][depth:]) and below[0] not in taken:
            check_node(inspection, registry, inner, (), supplied)


def check_node(
    inspection: Inspection,
    registry: TargetRegistry,
    section: Section,
    taken: Collection[str] = (),
    supplied: Collection[str] = (),
) -> Any:
    """Check one node, and return its factory if that is known before the run."""
    name = section.data.get("_target_")
    if not isinstance(name, str):
        if name is None:
            inspection.warn_of_near_misses(section, ["_target_"])
        return None
    if not registry.is_registered(name) and (module := unimported(name)):
        if fault := module.fault(name):
            inspection.add(section.where("_target_"), fault)
        return None
    factory = inspection.find(registry, section, "_target_")
    if not callable(factory) or "_meta_factory_" in section.data:
        return None
    function, mode = (
        getattr(factory, "get_from_params", factory),
        section.data.get("_mode_", "auto"),
    )
    is_called = function is not factory or mode == "call"
    is_called |= mode == "auto" and inspect.isclass(factory)
    starred = [
        parameter.name
        for parameter in parameters_of(factory).values()
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        and parameter.name in section.data
    ]
    keys = [*taken, *_OWN_KEYS, *starred]
    others = supplied if is_called and not starred else None
    inspection.doubtful(not is_called).check_call(function, name, section, keys, others)
    return factory
