"""`transform_params` as a function of a sample."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from bridge.config.components import members_of
from bridge.generations.v20.registry import TRANSFORMS


@dataclass
class WholeSample:
    """Calls a transform with the fields of a sample as keywords."""

    transform: Callable[..., Any]

    def __call__(self, dict_: Mapping[str, Any]) -> Any:
        return self.transform(**dict_)


@dataclass
class FieldByField:
    """Gives each named field to a transform of its own, as a keyword, and takes it back."""

    transforms: Mapping[str, Callable[..., Any]]

    def __call__(self, dict_: Mapping[str, Any]) -> dict[str, Any]:
        changed = {
            key: transform(**{key: dict_[key]})[key] for key, transform in self.transforms.items()
        }
        return {**dict_, **changed}


def build_transform(params: Mapping[str, Any]) -> Any:
    """None if the mapping names nothing."""
    if (members := members_of(params)) is not None:
        return FieldByField({key: build_transform(own) for key, own in members.items()})
    arguments = {key: value for key, value in params.items() if key != "_key_value"}
    if "transforms" in arguments:
        arguments["transforms"] = [build_transform(own) for own in arguments["transforms"]]
    return TRANSFORMS.get_from_params(**arguments)
