"""The flags that 19.x and 20.x accepted and never passed to the loaders."""

from collections.abc import Mapping, Sequence
from typing import Any

from bridge.config.overrides import parse_override
from bridge.config.sections import as_mapping
from bridge.notices import notify


def apply_loader_sizes(
    config: Mapping[str, Any], flags: Mapping[str, Any], overrides: Sequence[str]
) -> None:
    """Write `-b` and `-j` into every `data_params`. Call it before the overrides, which win."""
    stages = config.get("stages")
    if not isinstance(stages, dict):
        return
    for name in [name for name in ("batch_size", "num_workers") if flags.get(name) is not None]:
        if stages.get("data_params") is None:
            stages["data_params"] = {}
        own = [as_mapping(stage).get("data_params") for stage in stages.values()]
        sections = [data for data in (stages["data_params"], *own) if isinstance(data, dict)]
        for data in sections:
            if data is stages["data_params"] or name in data:
                data[name] = flags[name]
        paths = [override.path for override in map(parse_override, overrides)]
        exceptions = [
            "/".join(map(str, path)) for path in paths if path[-2:] == ("data_params", name)
        ]
        exceptions += [
            f"loaders_params/{loader}/{name}"
            for data in sections
            for loader, arguments in as_mapping(data.get("loaders_params")).items()
            if name in as_mapping(arguments)
        ]
        but = f", but for {', '.join(dict.fromkeys(exceptions))}" if exceptions else ""
        notify(f"--{name.replace('_', '-')} applies to the loaders{but}; Catalyst ignored it")
