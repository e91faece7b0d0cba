"""A call's old settings for devices and precision, as the Trainer's arguments."""

from typing import Any

import libcst as cst

from bridge.migration.scripts.files import called_name
from bridge.migration.scripts.layout import operand
from bridge.migration.scripts.outputs import code
from bridge.migration.scripts.settings import Settings
from bridge.migration.scripts.sites import Given, Site

_HALF = ("fp16", "amp", "apex")
_RANKS = ("ddp", "distributed")
ARGUMENTS = ("engine", "cpu", *_HALF, *_RANKS)


def hardware_of(
    site: Site, settings: Settings, given: dict[str, Given], device: str | None
) -> dict[str, Any]:
    """`device` is the runner's."""
    given = {name: one for name, one in given.items() if one.value or not one.is_constant}
    engine = _stock_engine(site, given.get("engine"))
    if "engine" in given and not engine:
        device = site.text(given["engine"])
    if cpu := given.get("cpu"):
        device = '"cpu"' if cpu.is_constant else f'"cpu" if {site.text(cpu)} else {device}'
    trainer: dict[str, Any] = {"accelerator": "cpu", "devices": 1}
    if device != '"cpu"':
        trainer["accelerator"] = code(
            f"{settings.helper('devices.accelerator_of')}({device or ''})"
        )
    if device not in (None, "None", '"cpu"', '"cuda"'):
        trainer["devices"] = code(f"{settings.helper('devices.devices_of')}({device})")
    ranks = [given[name] for name in _RANKS if name in given]
    for flag in ranks:
        settings.fix(flag)
    if "Distributed" in engine or any(flag.value for flag in ranks):
        trainer |= {"devices": "auto", "strategy": "ddp"}
    halves = [given[name] for name in _HALF if name in given]
    if (
        "AMP" in engine
        or "APEX" in engine
        or any(one.value is True and one.is_constant for one in halves)
    ):
        trainer["precision"] = "16-mixed"
    elif halves:
        asked = " or ".join(operand(site.text(one)) for one in halves)
        trainer["precision"] = code(f"{settings.helper('devices.precision_of')}({asked})")
    return trainer


def refuse_half_precision(site: Site, settings: Settings, given: dict[str, Given]) -> None:
    """A bare `loss.backward()` knows nothing of a loss scale."""
    for flag in (given[name] for name in _HALF if name in given):
        settings.conditions += [f"not {operand(site.text(flag))}"] * (not flag.is_constant)


def _stock_engine(site: Site, given: Given | None) -> str:
    """The name of one that is more than a device, if the call makes it without arguments."""
    node = given and given.node
    is_made_here = isinstance(node, cst.Call) and not node.args and site.file.catalysts(node.func)
    return called_name(node) if is_made_here and site.file.has_calls(node) else ""  # type: ignore[arg-type]
