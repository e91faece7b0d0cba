"""Whether the installed libraries have the names, and take the arguments, that a project uses."""

import importlib.util
import inspect
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from bridge.checking import probe
from bridge.checking.arguments import Call, miscounts, misfits
from bridge.checking.findings import Finding, Place
from bridge.checking.installed import Installed, Seen
from bridge.errors import suggest
from bridge.libraries import aliases
from bridge.libraries.albumentations_arguments import dropped_arguments
from bridge.libraries.explaining import advice_for
from bridge.libraries.removals import (
    ALBUMENTATIONS,
    general_advice,
    how_to_install,
    known_advice,
    pin,
)

_SIZE_IS_A_PAIR = ("RandomResizedCrop", "RandomSizedCrop")
# Every run imports these, so they are no fault of a project's.
_REQUIRED = {"torch", "lightning", "torchmetrics", "numpy", "yaml", "tensorboard", "tqdm", "jinja2"}


@dataclass
class LibraryUse:
    name: str
    place: Place
    is_certain: bool
    """A run would reach it."""

    modules: int = 1
    """So many parts of the name must be modules."""

    call: Call | None = None
    is_needed: bool = False
    """Every run imports it."""

    @property
    def library(self) -> str:
        return self.name.partition(".")[0]


@dataclass
class LibraryCheck:
    installed: Installed
    _suspects: list[LibraryUse] = field(default_factory=list)

    def has(self, library: str) -> bool:
        if library in sys.modules:
            return sys.modules[library] is not None  # Python's way to bar an import
        if self.installed.top_level(library):
            return True
        return library.isidentifier() and importlib.util.find_spec(library) is not None

    def findings(self, uses: Sequence[LibraryUse], release: str | None) -> Iterator[Finding]:
        to_replace = set()
        for use in uses:
            for finding in _weighed(use, self._by_source(use)):
                to_replace |= {use.library} if finding.severity == "error" else set()
                yield finding
        imports = [use for use in uses if use.library not in to_replace and self._needs_trying(use)]
        asked = [*imports, *self._suspects]
        questions = [(use.name, use.modules) for use in asked]
        answers = probe.ask(questions, self.installed.search_path, release)
        broken = set()
        for use, answer in zip(asked, answers, strict=True):
            if use.library not in broken:
                broken |= {use.library} if "error" in answer else set()
                yield from _weighed(use, _by_answer(use, answer))

    def _needs_trying(self, use: LibraryUse) -> bool:
        """An installed library may still fail to import, which no source shows."""
        module = ".".join(use.name.split(".")[: use.modules])
        if not use.is_needed or use.library in _REQUIRED or module in sys.modules:
            return False
        return self.installed.may_fail_to_import(use.library)

    def has_member(self, module: str, name: str) -> bool:
        """Whether the source of a module shows a name."""
        seen = self.installed.look_up(f"{module}.{name}", module.count(".") + 1)
        return not isinstance(seen, str) and seen.file is not None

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
    elif "error" in answer:
        yield _broken(use, answer["error"])
    elif "missing" in answer:
        yield _missing(use, answer["missing"], answer["known"])
    elif use.call and "outer" in answer and "inner" in answer:
        certain = list(_misfits(use, use.call, probe.signature_of(answer["outer"])))
        likely = _misfits(use, use.call, probe.signature_of(answer["inner"]))
        yield from certain or (finding.softened() for finding in likely)


def _broken(use: LibraryUse, error: str) -> Finding:
    cause = f"`{use.library}` is installed, but importing it fails: {error.strip().splitlines()[0]}"
    if absent := re.search(r"No module named '(\w+)'", error):
        return Finding(use.place, "error", "dependency", cause, how_to_install(absent[1]))
    fix = advice_for(error) or "install a version of it that fits the other libraries here"
    return Finding(use.place, "error", "dependency", cause, fix)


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
    if re.match(r"torch\.optim\.lr_scheduler\.", use.name):  # a run restores `verbose`
        keywords = {key: value for key, value in call.keywords.items() if key != "verbose"}
        positional = call.positional - (call.positional == len(signature.parameters) + 1)
        positional -= name == "ReduceLROnPlateau" and positional > 4
        call = replace(call, positional=positional, keywords=keywords)
    for finding in misfits(name, use.place, call, signature):
        yield replace(finding, fix=_or_pin(use, finding.fix))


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
    elif not errors:
        for finding in miscounts(name, use.place, call, signature):
            yield replace(finding, fix=_or_pin(use, finding.fix))
