"""A tree of `_target_` and `_var_` nodes as parts, without building any."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from bridge.config.calling import parameters_of
from bridge.migration.draft import NotPlainError
from bridge.migration.plain.parts import Part, make_part
from bridge.migration.project import LegacyProject


@dataclass(frozen=True)
class ParametersOf:
    """`_var_: model.parameters`."""

    model: Part


class TreeReader:
    def __init__(self, project: LegacyProject) -> None:
        self._project = project
        self._variables: dict[str, Any] = {}
        self.parts: list[Part] = []

    def read(self, node: Any) -> Any:
        if isinstance(node, list | tuple):
            return [self.read(item) for item in node]
        if not isinstance(node, Mapping):
            return node
        is_flat = self._project.generation == 21 and not self._project.release.quirks.nested_targets
        if is_flat and "_target_" in node and "_target_" in str(list(node.values())):
            raise NotPlainError("a `_target_` inside another, which this release does not build")
        arguments = {key: self.read(item) for key, item in node.items()}
        variable, _, attribute = str(arguments.pop("_var_", None) or "").partition(".")
        if variable in self._variables:
            return self._reference(variable, attribute, arguments)
        if variable and (attribute or not arguments):
            raise NotPlainError(f"the variable `{variable}`, which is defined elsewhere")
        value = self._part(arguments) if "_target_" in arguments else arguments
        if variable:
            self._variables[variable] = value
        return value

    def _reference(self, variable: str, attribute: str, arguments: dict[str, Any]) -> Any:
        value = self._variables[variable]
        if not attribute:
            return value
        if attribute == "parameters" and isinstance(value, Part) and not arguments:
            return ParametersOf(value)
        raise NotPlainError(f"`_var_: {variable}.{attribute}`", "Write the value itself.")

    def _part(self, arguments: dict[str, Any]) -> Part:
        name, mode = str(arguments.pop("_target_")), arguments.pop("_mode_", "auto")
        factory = self._project.registry("_target_").get(name)
        part = make_part(factory, name, arguments, self._project.release)
        is_function = not inspect.isclass(factory)
        part.is_partial = mode == "partial" or (mode == "auto" and is_function)
        for key, parameter in parameters_of(factory).items():
            if parameter.kind is parameter.VAR_POSITIONAL:
                part.positional = list(part.arguments.pop(key, ()))
            elif parameter.kind is parameter.VAR_KEYWORD:
                part.arguments |= part.arguments.pop(key, {})
        self.parts.append(part)
        return part
