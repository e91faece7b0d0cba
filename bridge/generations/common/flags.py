"""How the flags of `fit` and a config's own settings combine, up to 21.x."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from bridge.config.overrides import parse_override
from bridge.config.sections import as_mapping
from bridge.notices import notify


def configured_args(config: Mapping[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
    """The config's `args` with the overrides of them, before any flag is written there."""
    args = dict(as_mapping(config.get("args")))
    for override in map(parse_override, overrides):
        if len(override.path) == 2 and override.path[0] == "args":
            args[override.path[1]] = override.value
    return args


def switch_defaults(
    variables: Mapping[str, str], configured: Mapping[str, Any], flags: Mapping[str, Any]
) -> dict[str, bool]:
    """Without its flag, a switch is on if its environment variable or the config says so."""
    switches = {name: os.getenv(variable) == "1" for name, variable in variables.items()}
    for name in variables:
        if configured.get(name) and not (switches[name] or name in flags):
            notify(f"the config's `{name}` applies; in Catalyst it lost to the flag's default")
            switches[name] = True
    return switches


def warn_of_overruled(
    names: Sequence[str],
    configured: Mapping[str, Any],
    flags: Mapping[str, Any],
    settled: Mapping[str, Any],
) -> None:
    """For the settings, such as the seed, in which a flag's default beats the config."""
    for name in names:
        if name not in flags and configured.get(name) not in (None, settled[name]):
            notify(
                f"the config's `{name}: {configured[name]}` loses to the default of --{name}, "
                f"{settled[name]}, as in Catalyst; pass the flag to change it"
            )
