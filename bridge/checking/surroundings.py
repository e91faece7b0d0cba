"""What a project needs besides Catalyst: libraries, its own modules and devices."""

import functools
import os
import sys
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from bridge.checking import dependencies
from bridge.checking.devices import NamedDevice, check_devices, devices_in_code, devices_in_config
from bridge.checking.differences import Use
from bridge.checking.files import Files
from bridge.checking.findings import Finding
from bridge.checking.installed import Installed
from bridge.checking.libraries import Call, LibraryCheck, LibraryUse
from bridge.checking.own_imports import check_own_imports
from bridge.checking.sources import Source
from bridge.config.config import Config
from bridge.libraries.prefixes import LIBRARY_OF_PREFIX


class Surroundings:
    """Collects from configs and code, so that the libraries are imported once at most."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._libraries = LibraryCheck(Installed(_library_folders(files)))
        self._uses: list[LibraryUse] = []
        self._devices: list[NamedDevice] = []

    def add_config(self, config: Config) -> None:
        self._devices += devices_in_config(config)

    def check_component(
        self, use: Use, arguments: list[str], is_certain: bool
    ) -> Iterator[Finding]:
        """For a component that a config names by a library's prefix or import path."""
        prefix, _, rest = use.name.partition(".")
        library = LIBRARY_OF_PREFIX.get(prefix, prefix)
        if library in dependencies.SERVED or self._files.is_own(library, Path(use.place.file)):
            return
        if not self._libraries.has(library):
            finding = dependencies.missing_library(library, use.place)
            yield finding if is_certain else finding.softened()
        call = Call(0, {key: use.arguments[key] for key in arguments}, use.places)
        self._uses.append(LibraryUse(f"{library}.{rest}", use.place, is_certain, call=call))

    def check_code(self, needed: Collection[Source]) -> Iterator[Finding]:
        """`needed` are the files that a run is sure to import."""
        sources = self._files.sources
        patched = {name for source in sources for name in source.patched}
        for source in sources:
            is_library = functools.partial(self._is_library, source)
            findings = [
                *dependencies.check_dependencies(source, self._libraries, is_library),
                *check_own_imports(source, self._files),
            ]
            yield from (finding if source in needed else finding.softened() for finding in findings)
            uses = dependencies.library_uses(source, is_library)
            self._uses += (
                replace(use, is_certain=use.is_certain and not source.installs_packages)
                for use in (*uses, *dependencies.own_transform_uses(source))
                if use.name not in patched
            )
            self._devices += (
                device._replace(is_certain=device.is_certain and source in needed)
                for device in devices_in_code(source)
            )
        yield from self._libraries.findings(self._uses)
        yield from check_devices(self._devices, self._libraries.installed)

    def _is_library(self, source: Source, name: str) -> bool:
        top = name.partition(".")[0]
        if top in dependencies.SERVED or self._files.homes(source, top):
            return False
        is_installed = self._libraries.installed.top_level(top) is not None
        return is_installed or not self._files.is_own(top, source.path)


def _library_folders(files: Files) -> list[str]:
    """Python's search path, without the folders from which the project's code could be imported."""
    own = {Path.cwd(), *(parent for path in files.paths for parent in path.resolve().parents)}
    folders = (Path(os.path.realpath(entry)) for entry in sys.path)
    return [str(folder) for folder in folders if folder not in own]
