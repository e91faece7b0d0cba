"""The stages of a config, each merged over the sections that they share."""

import copy
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from typing import Any

from bridge.config.merging import merge_dicts
from bridge.errors import ConfigError, suggest
from bridge.notices import notify


def split_stages(stages: Mapping[str, Any], sections: Sequence[str]) -> OrderedDict[str, Any]:
    """Merge each stage over the shared sections. Any other key that is not null is a stage."""
    merged: OrderedDict[str, Any] = OrderedDict()
    for name, stage in stages.items():
        if name in sections or stage is None:
            continue
        if not isinstance(stage, Mapping):
            raise ConfigError(f"the stage `{name}` must be a mapping, not {stage!r}")
        merged[name] = {
            section: merge_dicts(stages.get(section), copy.deepcopy(stage.get(section)))
            for section in sections
        }
    return merged


def warn_of_unread_keys(stages: Mapping[str, Any], sections: Sequence[str]) -> None:
    for name, stage in stages.items():
        if name not in sections and isinstance(stage, Mapping):
            if name.endswith("_params"):
                notify(
                    f"`{name}` runs as a stage, since it is no section: {suggest(name, sections)}"
                )
            for key in (key for key in stage if key not in sections):
                notify(
                    f"Catalyst does not read `{key}` of stage `{name}`: {suggest(key, sections)}"
                )
