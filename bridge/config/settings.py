"""Checks the types of the values that Catalyst reads itself, and passes to no component."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from bridge.config.config import Config
from bridge.config.sections import STAGED_SECTIONS, Section, stage_names, stage_section
from bridge.config.values import Fault, judge

_STATE = {"num_epochs": "int | None", "minimize_metric": "bool"}
_LOADER = {"batch_size": "int | None", "num_workers": "int", "drop_last": "bool"}
_SCALING = {"lr": "float", "base_batch_size": "float"}
_GROUP = {"lr": "float", "weight_decay": "float", "momentum": "float"}


class WrongSetting(NamedTuple):
    kind: str
    """`state`, `loaders` or `optimizer`: a project may read any of these in its own way."""
    where: str
    fault: Fault


def wrong_settings(config: Config, generation: int) -> Iterator[WrongSetting]:
    """Yield the settings of a wrong type. 22.x has no settings, only arguments."""
    if generation < 21:
        for stage in stage_names(config, STAGED_SECTIONS) or [None]:
            data, optimizer = (
                stage_section(config, stage, f"{kind}_params") for kind in ("data", "optimizer")
            )
            yield from _in_state(state_section(config, stage, generation), generation)
            yield from _in_stage(data, optimizer)
    elif generation == 21:
        for stage in stage_names(config):
            own = Section.at(config, ("stages", stage))
            yield from _in_state(own, generation)
            yield from _in_stage(own.child("loaders"), own.child("optimizer"))


def state_section(config: Config, stage: Any, generation: int) -> Section:
    """Return a stage's state settings up to 20.x: its own, then `args`, then the shared ones."""
    names = ["stage_params", "state_params"] if generation == 20 else ["state_params"]
    own, shared = [("stages", stage, name) for name in names], [("stages", name) for name in names]
    return Section.at(config, *own, ("args",), *shared)


def _in_state(state: Section, generation: int) -> Iterator[WrongSetting]:
    """Check the state settings. From 20.x on, `num_epochs` may be 1.5 or `.inf`."""
    is_compared = generation > 19 and isinstance(state.data.get("num_epochs"), float)
    yield from _judged("state", state, _STATE | ({"num_epochs": "float"} if is_compared else {}))


def _in_stage(data: Section, optimizer: Section) -> Iterator[WrongSetting]:
    for loader in (data, *data.child("loaders_params").children()):
        yield from _judged("loaders", loader, _LOADER)
    for member in optimizer.members():
        yield from _judged("optimizer", member.child("lr_linear_scaling"), _SCALING)
        for group in member.child("layerwise_params").children():
            for kind, where, fault in _judged("optimizer", group, _GROUP):
                # Its pattern may match no parameter.
                yield WrongSetting(kind, where, Fault(fault.problem, fault.fix, is_certain=False))


def _judged(kind: str, section: Section, types: Mapping[str, str]) -> Iterator[WrongSetting]:
    for key, annotation in types.items():
        if key in section.data and (fault := judge(key, section.data[key], annotation, True)):
            yield WrongSetting(kind, section.where(key), fault)
