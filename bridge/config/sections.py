"""A config's sections as a run merges them, with the line of each value."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bridge.config import limits
from bridge.config.config import Config, KeyPath, mappings_in
from bridge.config.merging import merge_dicts
from bridge.errors import raise_together

STAGED_SECTIONS = tuple(
    f"{kind}_params"
    for kind in (
        *("model", "data", "state", "stage", "transform"),
        *("criterion", "optimizer", "scheduler", "callbacks"),
    )
)
"""The sections of configs up to 20.x."""

LOADER_KEYS = (
    *("batch_size", "num_workers", "drop_last", "per_gpu_scaling"),
    *("loaders_params", "samplers_params", "initial_seed"),
)
"""The keys of `data_params` that never reach `get_datasets`."""

_ABSENT = object()


@dataclass(frozen=True)
class Section:
    """The mappings at `paths`, merged so that the first wins. Other values count as empty."""

    config: Config
    data: Mapping[Any, Any]
    paths: tuple[KeyPath, ...]

    @classmethod
    def at(cls, config: Config, *paths: KeyPath) -> "Section":
        found = [as_mapping(value_at(config.data, path)) for path in reversed(paths)]
        return cls(config, found[0] if len(found) == 1 else merge_dicts(*found), paths)

    def child(self, *keys: Any) -> "Section":
        paths = tuple((*path, *keys) for path in self.paths)
        return Section(self.config, as_mapping(value_at(self.data, keys)), paths)

    def children(self) -> list["Section"]:
        return [self.child(key) for key, value in self.data.items() if isinstance(value, Mapping)]

    def members(self) -> list["Section"]:
        """Return the entries of a `_key_value` section, or else the section itself."""
        if not self.data.get("_key_value"):
            return [self]
        return [member for child in self.children() for member in child.members()]

    def descendants(self) -> Iterator["Section"]:
        """Yield this section and every mapping inside it."""
        return (self.child(*below) for below, _ in mappings_in(self.data, ()))

    def where(self, *keys: Any) -> str:
        paths = [(*path, *keys) for path in self.paths]
        written = (
            path for path in paths if value_at(self.config.data, path, _ABSENT) is not _ABSENT
        )
        if (path := next(written, None)) is not None:
            return self.config.locate(path)
        return self.where(*keys[:-1]) if keys else self.config.locate(paths[-1])


def stage_names(config: Config, sections: Sequence[str] = ()) -> list[Any]:
    stages = as_mapping(config.data.get("stages")).items()
    return [name for name, stage in stages if isinstance(stage, Mapping) and name not in sections]


def stage_section(config: Config, stage: Any, name: str) -> Section:
    """Return a stage's section as up to 20.x: its own values override the shared ones."""
    return Section.at(config, ("stages", stage, name), ("stages", name))


def require_mappings(config: Config, paths: Sequence[KeyPath]) -> None:
    values = ((path, value_at(config.data, path)) for path in paths)
    fix = "write its settings below it, as indented `key: value` lines"
    raise_together(
        config.error(path, f"`{path[-1]}` must be a mapping, not {value!r}", fix)
        for path, value in values
        if not isinstance(value, Mapping | None)
    )


def limit_sharing(config: Config, sections: Sequence[str]) -> None:
    """Refuse a config that grows too large when each stage copies the shared sections."""
    paths = [("args",), *(("stages", name) for name in sections)]
    shared = sum(_count_values(value_at(config.data, path)) for path in paths)
    if shared * (len(stage_names(config, sections)) - 1) > limits.REPEATED_VALUES:
        problem = (
            f"the stages repeat more than {limits.REPEATED_VALUES:,} shared values, "
            "the limit for a config"
        )
        raise config.error(("stages",), problem, fix="move the data to its own file")


def _count_values(value: Any) -> int:
    items = value.values() if isinstance(value, Mapping) else value
    return 1 + (sum(map(_count_values, items)) if isinstance(value, Mapping | list | tuple) else 0)


def as_mapping(value: Any) -> Mapping[Any, Any]:
    return value if isinstance(value, Mapping) else {}


def value_at(data: Any, path: KeyPath, default: Any = None) -> Any:
    try:
        for key in path:
            data = data[key]
    except (LookupError, TypeError):
        return default
    return data
