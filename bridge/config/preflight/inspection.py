"""Holding the parts of a config against live factories, and collecting what does not fit."""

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
    """`finish` raises the mistakes together. Doubtful ones become warnings."""

    def __init__(self, config: Config, code: OwnCode) -> None:
        self.config, self.code = config, code
        self.errors: list[BridgeError] = []
        self._warnings: dict[str, None] = {}
        self._places: set[str] = set()
        self._is_doubtful = self._is_silent = False
        self._knows_all_names = True

    @classmethod
    def without_code(cls, config: Config, error: BridgeError) -> "Inspection":
        """The project cannot be imported, so a name that is not known may be one of its own."""
        inspection = cls(config, OwnCode())
        if error.where is None:
            name, argument = (getattr(error, it, None) for it in ("component", "argument"))
            error.where = config.locate_component(name, argument) if name or argument else None
        inspection.errors.append(error)
        inspection._places.add(str(error.where))
        inspection._knows_all_names = False
        return inspection

    def unless_overridden(self, *methods: str) -> "Inspection":
        """For a section that these methods read. An override that calls `super` may pass it on."""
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
        """As text they do run, such as into a folder of that name."""
        for path, mapping in self.config.mappings():
            for key, value in mapping.items():
                items = value if isinstance(value, list | tuple) else [value]
                for template in filter(None, map(template_in, items)):
                    if (where := self.config.locate((*path, key))) not in self._places:
                        self.doubtful().add(where, unrendered(template))

    def find(self, registry: BaseRegistry, section: Section, key: str) -> Any:
        """The factory that a section names; None if there is none."""
        name = section.data[key]
        try:
            factory = registry.get(name)
            refuse_idle_overrides([factory])  # or a later stage's would be refused after training
            return factory() if isinstance(factory, Placeholder) else factory  # it refuses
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
        """The section's keys are the arguments, less those `taken` out and plus those `supplied`.

        With None for those, any may be supplied.
        """
        given = {key: it for key, it in section.data.items() if key not in taken}
        if has_lost_verbose(function):
            given.pop("verbose", None)
        # A project's own decorator may take other arguments than what it wraps.
        follows = is_library(getattr(function, "__globals__", {}).get("__name__"))
        try:
            parameters = inspect.signature(function, follow_wrapped=follows).parameters.values()
        except (ValueError, TypeError):
            return
        named = {it.name: it for it in parameters if it.kind in _NAMED}
        takes_any = any(it.kind is it.VAR_KEYWORD for it in parameters)
        unknown = [it for it in given if not isinstance(it, str) or not (takes_any or it in named)]
        meant = [
            it for it in (*named, *taken) if it[0] != "_" and it not in ("self", *(supplied or ()))
        ]
        for key in unknown:
            fault = Fault(f"{name} has no argument `{key}`", suggest(key, meant))
            self.add(section.where(key), split_decimal(key, given[key]) or fault)
        for key in (it for it in given if it in named and judges_values):
            if wrong := _judge_argument(function, named[key], given[key]):
                self.add(section.where(key), wrong)
        if judges_values and "grad_clip_params" in given:
            self._check_clipping(section.child("grad_clip_params"))
        for key, parameter in named.items() if supplied is not None and not unknown else ():
            if parameter.default is parameter.empty and key not in {*given, *(supplied or ())}:
                fault = Fault(f"{name} is missing the argument `{key}`", f"add `{key}`")
                self.add(section.where(), fault)

    def _check_clipping(self, section: Section) -> None:
        """Its function is first called at a step, maybe in a late stage."""
        for key, value in section.data.items():
            is_limit = key in ("max_norm", "clip_value")
            if fault := judge(key, value, "float") if is_limit else split_decimal(key, value):
                self.add(section.where(key), fault)

    def warn_of_near_misses(self, section: Section, known: Iterable[str]) -> None:
        """For a section that takes any key, so that a misspelt one does nothing."""
        missing = [it for it in known if it not in section.data]
        for key in section.data:
            if meant := nearest(key, missing, cutoff=0.85):
                fault = Fault(f"Catalyst does not read `{key}`", f"did you mean `{meant}`?")
                self.doubtful().add(section.where(key), fault)

    def check_entries(self, section: Section) -> list[Section]:
        """Those of a list of callbacks. A null one is switched off."""
        for key, entry in section.data.items():
            if not isinstance(entry, Mapping | None):
                fix = "write the callback's name and arguments below it, as `key: value` lines"
                self.add(
                    section.where(key), Fault(f"`{key}` must be a mapping, not {entry!r}", fix)
                )
        return section.children()

    def report_nameless(self, section: Section, key: str) -> None:
        misspelt = nearest(key, [str(it) for it in section.data if it != key])
        fix = f"did you mean `{key}` by `{misspelt}`?" if misspelt else f"write `{key}: NAME`"
        fault = Fault(f"`{section.paths[0][-1]}` has no `{key}` to name what it builds", fix)
        self.add(section.where(misspelt or key), fault)


def _judge_argument(function: Any, parameter: inspect.Parameter, value: Any) -> Fault | None:
    """A project's annotations bind nothing, so there only a misspelt number is worth a warning."""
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
