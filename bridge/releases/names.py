"""What a name under `catalyst` means in a generation. Importing this does not import torch.

Two tables meet here. The *surface* (`surface/vNN.json`, recorded from the real releases) says which
module had which name, and where it was defined. The *names* (`generations/vNN/names/*.py`) say
what serves a definition:

    NAMES = {"bridge.contrib.losses": "DiceLoss HuberLoss=HuberLossV0 contrib.data.Normalize"}
    LEFT_OUT = {"rl contrib.models.MobileUnet": "What to use instead."}

A word is a name, `name=attribute` where ours is called otherwise, or a name qualified by the start
of its defining module where two definitions share it. `LEFT_OUT` also takes whole modules.
Where a definition changed within a generation, `UNTIL = {"20.06": {...}}` holds names like `NAMES`
that serve the releases up to and including that one.
"""

import functools
import importlib
import json
import pkgutil
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import resources

from bridge import releases

NOT_PROVIDED = "bridge does not provide it; copy it into your project or use a library that has it."


@dataclass(frozen=True)
class Origin:
    """Where Catalyst defined a name. An empty `name` stands for the module itself."""

    module: str
    name: str

    def __str__(self) -> str:
        return f"{self.module}.{self.name}".rstrip(".")


@dataclass(frozen=True)
class Provided:
    """The attribute that serves a name."""

    module: str
    attribute: str
    area: str = field(default="", compare=False)
    """The file of the package's `names` that lists it."""


@dataclass(frozen=True)
class LeftOut:
    """A name that imports, and raises with this advice when it is used."""

    advice: str


def _provided(names: Mapping[str, str], area: str) -> dict[str, Provided]:
    return {
        key: Provided(module, attribute or key.rpartition(".")[2], area)
        for module, words in names.items()
        for key, _, attribute in (word.partition("=") for word in words.split())
    }


class NameTable:
    """The modules and names of one generation."""

    def __init__(self, generation: int) -> None:
        recorded = resources.files("bridge.releases") / "surface" / f"v{generation}.json"
        self._surface: dict[str, dict[str, str]] = json.loads(recorded.read_text(encoding="utf-8"))
        self._packages = {module.rpartition(".")[0] for module in self._surface}
        self.entries: dict[str, Provided | LeftOut] = {}
        self.until: dict[tuple[int, ...], dict[str, Provided | LeftOut]] = {}
        package = importlib.import_module(f"bridge.generations.v{generation}.names")
        for found in pkgutil.iter_modules(package.__path__):
            area = importlib.import_module(f"{package.__name__}.{found.name}")
            for words, advice in getattr(area, "LEFT_OUT", {}).items():
                self.entries.update(dict.fromkeys(words.split(), LeftOut(advice)))
            self.entries.update(_provided(getattr(area, "NAMES", {}), found.name))
            for last, names in getattr(area, "UNTIL", {}).items():
                variants = self.until.setdefault(releases.find(last).numbers, {})
                variants.update(_provided(names, found.name))

    def _entries_of(self, release: releases.Release) -> Mapping[str, Provided | LeftOut]:
        bounds = sorted(last for last in self.until if release.numbers <= last)
        return ChainMap(*(self.until[last] for last in bounds), self.entries)

    def provided_by_name(self, release: releases.Release) -> dict[str, set[Provided]]:
        """By the name alone, which a few definitions share."""
        found: dict[str, set[Provided]] = {}
        for key, entry in self._entries_of(release).items():
            if isinstance(entry, Provided):
                found.setdefault(key.rpartition(".")[2], set()).add(entry)
        return found

    @property
    def modules(self) -> list[str]:
        return list(self._surface)

    def has_module(self, module: str) -> bool:
        return module in self._surface

    def is_package(self, module: str) -> bool:
        return module in self._packages

    def names(self, module: str) -> dict[str, Origin]:
        """The names of a module, without its submodules and what it takes by `starred`."""
        found = {}
        for origin, words in self._surface[module].items():
            for name, renamed, original in (word.partition("=") for word in words.split()):
                if name != "*":
                    found[name] = Origin(origin, original if renamed else name)
        return found

    def starred(self, module: str) -> list[str]:
        """The modules of other libraries that a module exports whole."""
        return [origin for origin, words in self._surface[module].items() if "*" in words.split()]

    def serve(self, origin: Origin, release: releases.Release) -> Provided | LeftOut:
        """The entry for a definition; the most specific key wins."""
        library, *parts = origin.module.split(".")
        if library != "catalyst":
            return Provided(origin.module, origin.name)
        entries = self._entries_of(release)
        for length in range(len(parts), 0, -1):
            prefix = ".".join(parts[:length])
            if qualified := entries.get(f"{prefix}.{origin.name}"):
                return qualified
            if isinstance(whole_module := entries.get(prefix), LeftOut):
                return whole_module
        return entries.get(origin.name, LeftOut(NOT_PROVIDED))


@functools.cache
def table_of(generation: int) -> NameTable:
    return NameTable(generation)
