"""Checks a config's sections against the real factories, and collects the mistakes."""

import copy
import inspect
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from bridge.base.overrides import refuse_idle_overrides
from bridge.config.calling import has_lost_verbose
from bridge.config.config import Config
from bridge.config.preflight.own_code import OwnCode, is_library
from bridge.config.registry import BaseRegistry
from bridge.config.sections import Section
from bridge.config.templates import template_in
from bridge.config.values import (
    Fault,
    judge,
    judge_argument,
    misspelt_number,
    split_decimal,
    unrendered,
)
from bridge.errors import BridgeError, ConfigError, nearest, raise_together, suggest
from bridge.notices import notify
from bridge.releases.placeholders import Placeholder

_NAMED = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


class Inspection:
    """Collects mistakes, which `finish` raises together. Doubtful ones become warnings."""

    def __init__(self, config: Config, code: OwnCode) -> None:
        self.config, self.code = config, code
        self.errors: list[BridgeError] = []
        self._warnings: dict[str, None] = {}
        self._places: set[str] = set()
        self._is_doubtful = self._is_silent = False
        self._knows_all_names = True

    @classmethod
    def without_code(cls, config: Config, error: BridgeError) -> "Inspection":
        """Inspect a project that cannot be imported, where an unknown name may be its own."""
        inspection = cls(config, OwnCode())
        if error.where is None:
            name, argument = (getattr(error, field, None) for field in ("component", "argument"))
            error.where = config.locate_component(name, argument) if name or argument else None
        inspection.errors.append(error)
        inspection._places.add(str(error.where))
        inspection._knows_all_names = False
        return inspection

    def unless_overridden(self, *methods: str) -> "Inspection":
        """Return a view for a section that these methods read.

        If the project overrides one, faults are warnings; if the override never calls `super`, they
        are dropped.
        """
        view = copy.copy(self)
        for method in self.code.overrides(methods):
            code = getattr(inspect.unwrap(getattr(method, "__func__", method)), "__code__", None)
            view._is_doubtful = True
            view._is_silent |= "super" not in getattr(code, "co_names", ())
        return view

    def doubtful(self, is_doubtful: bool = True) -> "Inspection":
        view = copy.copy(self)
        view._is_doubtful |= is_doubtful
        return view

    def add(self, where: str, fault: Fault) -> None:
        if self._is_silent:
            return
        self._places.add(where)
        error = ConfigError(fault.problem, where=where, fix=fault.fix)
        if fault.is_certain and not self._is_doubtful and not self.code.may_edit_config:
            self.errors.append(error)
        else:
            self._warnings[str(error)] = None

    def finish(self) -> None:
        self._warn_of_templates()
        for warning in self._warnings:
            notify(warning)
        raise_together(sorted(self.errors, key=_position))

    def _warn_of_templates(self) -> None:
        """Warn of unrendered templates, which run as plain text, such as a folder's name."""
        for path, mapping in self.config.mappings():
            for key, value in mapping.items():
                items = value if isinstance(value, list | tuple) else [value]
                for template in filter(None, map(template_in, items)):
                    if (where := self.config.locate((*path, key))) not in self._places:
                        self.doubtful().add(where, unrendered(template))

    def find(self, registry: BaseRegistry, section: Section, key: str) -> Any:
        """Return the factory that a section names, or None if there is none."""
        name = section.data[key]
        try:
            factory = registry.get(name)
            refuse_idle_overrides([factory])  # now, and not after earlier stages have trained
            # Calling a placeholder raises its error.
            return factory() if isinstance(factory, Placeholder) else factory
        except BridgeError as error:
            if not self._knows_all_names:
                return None
            template = template_in(name)
            fault = unrendered(template) if template else Fault(error.problem, error.fix or "")
            self.doubtful(self.code.may_register(str(name))).add(section.where(key), fault)
            return None

    def check_call(
        self,
        function: Any,
        name: str,
        section: Section,
        taken: Collection[str] = (),
        supplied: Collection[str] | None = (),
        *,
        judges_values: bool = True,
    ) -> None:
        """Check a call whose arguments are the section's keys, minus `taken`, plus `supplied`.

        If `supplied` is None, any argument may be supplied later.
        """
        given = {key: value for key, value in section.data.items() if key not in taken}
        if has_lost_verbose(function):
            given.pop("verbose", None)
        # A project's own decorator may take other arguments than what it wraps.
        follows = is_library(getattr(function, "__globals__", {}).get("__name__"))
        try:
            parameters = inspect.signature(function, follow_wrapped=follows).parameters.values()
        except (ValueError, TypeError):
            return
        named = {parameter.name: parameter for parameter in parameters if parameter.kind in _NAMED}
        takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
        unknown = [
            key for key in given if not isinstance(key, str) or not (takes_any or key in named)
        ]
        meant = [
            key
            for key in (*named, *taken)
            if key[0] != "_" and key not in ("self", *(supplied or ()))
        ]
        for key in unknown:
            fault = Fault(f"{name} has no argument `{key}`", suggest(key, meant))
            self.add(section.where(key), split_decimal(key, given[key]) or fault)
        for key in (argument for argument in given if argument in named and judges_values):
            if wrong := _judge_argument(function, named[key], given[key]):
                self.add(section.where(key), wrong)
        if judges_values and "grad_clip_params" in given:
            self._check_clipping(section.child("grad_clip_params"))
        for key, parameter in named.items() if supplied is not None and not unknown else ():
            if parameter.default is parameter.empty and key not in {*given, *(supplied or ())}:
                fault = Fault(f"{name} is missing the argument `{key}`", f"add `{key}`")
                self.add(section.where(), fault)

    def _check_clipping(self, section: Section) -> None:
        """Check the clipping arguments now, since their first use may be stages later."""
        for key, value in section.data.items():
            is_limit = key in ("max_norm", "clip_value")
            if fault := judge(key, value, "float") if is_limit else split_decimal(key, value):
                self.add(section.where(key), fault)

    def warn_of_near_misses(self, section: Section, known: Iterable[str]) -> None:
        """Warn of misspelt keys in a section that takes any key, where they would do nothing."""
        missing = [key for key in known if key not in section.data]
        for key in section.data:
            if meant := nearest(key, missing, cutoff=0.85):
                fault = Fault(f"Catalyst does not read `{key}`", f"did you mean `{meant}`?")
                self.doubtful().add(section.where(key), fault)

    def check_entries(self, section: Section) -> list[Section]:
        """Check the entries of a section of callbacks, and return those that are not null."""
        for key, entry in section.data.items():
            if not isinstance(entry, Mapping | None):
                fix = "write the callback's name and arguments below it, as `key: value` lines"
                self.add(
                    section.where(key), Fault(f"`{key}` must be a mapping, not {entry!r}", fix)
                )
        return section.children()

    def report_nameless(self, section: Section, key: str) -> None:
        misspelt = nearest(key, [str(other) for other in section.data if other != key])
        fix = f"did you mean `{key}` by `{misspelt}`?" if misspelt else f"write `{key}: NAME`"
        fault = Fault(f"`{section.paths[0][-1]}` has no `{key}` to name what it builds", fix)
        self.add(section.where(misspelt or key), fault)


def _judge_argument(function: Any, parameter: inspect.Parameter, value: Any) -> Fault | None:
    """Judge a value by its annotation. In a project's own code, only warn of a misspelt number."""
    annotation, name = parameter.annotation, parameter.name
    if annotation is parameter.empty:
        annotation = type(parameter.default)
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    reader = function.__init__ if inspect.isclass(function) else function
    module = str(getattr(reader, "__module__", None))
    if is_library(module):
        return judge_argument(module, name, value, text)
    fault = judge(name, value, text) and misspelt_number(name, value)
    return Fault(fault.problem, fault.fix, is_certain=False) if fault else None


def _position(error: BridgeError) -> tuple[str, int]:
    file, _, line = str(error.where).rpartition(":")
    return (file, int(line)) if line.isdigit() else (str(error.where), 0)
