"""Whether the installed libraries have the names, and take the arguments, that a project uses."""

import importlib.util
import inspect
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from bridge.checking import probe
from bridge.checking.findings import Finding, Place
from bridge.checking.installed import Installed, Seen
from bridge.errors import suggest
from bridge.libraries import aliases
from bridge.libraries.albumentations_arguments import dropped_arguments
from bridge.libraries.removals import ALBUMENTATIONS, general_advice, known_advice, pin

_SIZE_IS_A_PAIR = ("RandomResizedCrop", "RandomSizedCrop")


@dataclass
class Call:
    """`is_complete` says that these are all of its arguments."""

    positional: int
    keywords: Mapping[str, Any]
    places: Mapping[str, Place]
    is_complete: bool = False
    has_pair: bool = False
    """One of the first two positional arguments may be a pair, as a size is today."""


@dataclass
class LibraryUse:
    name: str
    place: Place
    is_certain: bool
    """A run would reach it."""

    modules: int = 1
    """So many parts of the name must be modules."""

    call: Call | None = None

    @property
    def library(self) -> str:
        return self.name.partition(".")[0]


@dataclass
class LibraryCheck:
    installed: Installed
    _suspects: list[LibraryUse] = field(default_factory=list)

    def has(self, library: str) -> bool:
        if library in sys.modules or self.installed.top_level(library):
            return True
        return library.isidentifier() and importlib.util.find_spec(library) is not None

    def findings(self, uses: Sequence[LibraryUse]) -> Iterator[Finding]:
        for use in uses:
            yield from _weighed(use, self._by_source(use))
        questions = [(use.name, use.modules) for use in self._suspects]
        answers = probe.ask(questions, self.installed.search_path)
        for use, answer in zip(self._suspects, answers, strict=True):
            yield from _weighed(use, _by_answer(use, answer))

    def _by_source(self, use: LibraryUse) -> Iterator[Finding]:
        if aliases.is_restored(use.name):
            return
        if not self.has(use.library):
            if advice := known_advice(use.name):
                cause = f"today's {use.library} has no `{use.name}`"
                yield Finding(use.place, "warning", "dependency", cause, advice)
            return
        seen = self.installed.look_up(use.name, use.modules)
        if isinstance(seen, str):
            if known_advice(seen):
                yield _missing(use, seen, [])
            else:
                self._suspects.append(use)
        elif use.call and (signature := self.installed.signature(seen)):
            if self._drops_arguments(use, seen, signature):
                yield from _dropped(use, use.call, signature)
            elif any(_misfits(use, use.call, signature)):
                self._suspects.append(use)

    def _drops_arguments(self, use: LibraryUse, seen: Seen, signature: inspect.Signature) -> bool:
        """Whether it is a transform of albumentations 2, none of which has `always_apply`."""
        if use.library != "albumentations" or seen.file is None or "p" not in signature.parameters:
            return False
        base = self.installed.signature(self._seen("albumentations.BasicTransform"))
        is_new = base is not None and "always_apply" not in base.parameters
        return is_new and seen.file.name != "composition.py"

    def _seen(self, dotted_name: str) -> Seen:
        seen = self.installed.look_up(dotted_name)
        return Seen() if isinstance(seen, str) else seen


def _weighed(use: LibraryUse, findings: Iterator[Finding]) -> Iterator[Finding]:
    return (finding if use.is_certain else finding.softened() for finding in findings)


def _by_answer(use: LibraryUse, answer: Mapping[str, Any]) -> Iterator[Finding]:
    if not answer:
        cause = f"`{use.name}` could not be checked, since it does not import by itself"
        yield Finding(use.place, "warning", "dependency", cause, "try to import it")
    elif "missing" in answer:
        yield _missing(use, answer["missing"], answer["known"])
    elif use.call and "outer" in answer and "inner" in answer:
        certain = list(_misfits(use, use.call, probe.signature_of(answer["outer"])))
        likely = _misfits(use, use.call, probe.signature_of(answer["inner"]))
        yield from certain or (finding.softened() for finding in likely)


def _missing(use: LibraryUse, path: str, known: Sequence[str]) -> Finding:
    cause = f"the installed {use.library} has no `{path}`"
    if advice := known_advice(path):
        return Finding(use.place, "error", "dependency", cause, advice)
    fix = _or_pin(use, suggest(path.rpartition(".")[2], known))
    return Finding(use.place, "error", "unknown-name", cause, fix)


def _or_pin(use: LibraryUse, fix: str) -> str:
    return "; or, ".join(filter(None, [fix, general_advice(use.library)]))


def _misfits(use: LibraryUse, call: Call, signature: inspect.Signature) -> Iterator[Finding]:
    name = use.name.rpartition(".")[2]
    parameters = signature.parameters
    keywords, positional = dict.fromkeys(call.keywords), call.positional
    if re.match(r"torch\.optim\.lr_scheduler\.", use.name):  # a run restores `verbose`
        keywords.pop("verbose", None)
        positional -= positional == len(parameters) + 1
        positional -= name == "ReduceLROnPlateau" and positional > 4
    takes_any = any(one.kind is one.VAR_KEYWORD for one in parameters.values())
    unknown = [key for key in keywords if key not in parameters and not takes_any]
    for key in unknown:
        cause, fix = f"`{name}` has no argument `{key}`", _or_pin(use, suggest(key, parameters))
        yield Finding(call.places[key], "error", "unknown-argument", cause, fix)
    bind = signature.bind if call.is_complete else signature.bind_partial
    try:
        if not unknown:
            bind(*range(positional), **keywords)
    except TypeError as error:
        fix = _or_pin(use, f"it takes {', '.join(parameters) or 'nothing'}")
        yield Finding(use.place, "error", "unknown-argument", f"`{name}`: {error}", fix)


def _dropped(use: LibraryUse, call: Call, signature: inspect.Signature) -> Iterator[Finding]:
    name = use.name.rpartition(".")[2]
    errors = list(dropped_arguments(name, signature.parameters, call.positional, call.keywords))
    for error in errors:
        place = call.places.get(error.argument or "", use.place)
        yield Finding(place, "error", "dependency", error.problem, error.fix or "")
    is_apart = call.positional > 1 + (name == "RandomSizedCrop") and not call.has_pair
    if name in _SIZE_IS_A_PAIR and is_apart and not errors:
        cause = f"in albumentations 2, `{name}` takes the height and the width as one `size`"
        fix = f"{pin(ALBUMENTATIONS)}; or write `size=(height, width)`"
        yield Finding(use.place, "error", "dependency", cause, fix)
