"""What a project needs besides Catalyst: libraries, its own modules and devices."""

import functools
import inspect
import os
import sys
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from bridge.base.extras import EXTRA_OF_LIBRARY
from bridge.checking import code, dependencies
from bridge.checking.arguments import Call, call_in
from bridge.checking.catalog import Catalog
from bridge.checking.definitions import Definition, Definitions
from bridge.checking.devices import NamedDevice, check_devices, devices_in_code, devices_in_config
from bridge.checking.differences import Use
from bridge.checking.files import Files
from bridge.checking.findings import Finding, Place
from bridge.checking.installed import Installed
from bridge.checking.libraries import LibraryCheck, LibraryUse
from bridge.checking.own_code import check_own_code
from bridge.checking.own_imports import check_own_imports
from bridge.checking.sources import Source
from bridge.config.config import Config
from bridge.libraries.prefixes import LIBRARY_OF_PREFIX

_LIBRARY_OF_PART = {
    name: library
    for library, names in {
        "torchvision": "ResnetEncoder ResnetFPNUnet ResnetLinknet ResnetPSPnet ResnetUnet",
        "wandb": "WandbLogger WandbRunner SupervisedWandbRunner",
        "mlflow": "MLflowLogger",
        "comet_ml": "CometLogger",
        "sklearn": "KNNMetricCallback",
    }.items()
    for name in names.split()
}


class Surroundings:
    """Collects from configs and code, so that the libraries are imported once at most."""

    def __init__(self, files: Files) -> None:
        self.files, self.definitions = files, Definitions(files)
        self.built: list[Definition] = []
        """The project's functions and constructors that configs name."""
        self._libraries = LibraryCheck(Installed(_library_folders(files)))
        self._uses: list[LibraryUse] = []
        self._devices: list[NamedDevice] = []

    def add_config(self, config: Config) -> None:
        self._devices += devices_in_config(config)

    def signature(self, path: str) -> inspect.Signature | None:
        installed = self._libraries.installed
        seen = installed.look_up(path)
        return None if isinstance(seen, str) else installed.signature(seen)

    def check_component(self, use: Use, call: Call, is_certain: bool) -> Iterator[Finding]:
        """For a component that a config names by a library's prefix or import path."""
        prefix, _, rest = use.name.partition(".")
        library = LIBRARY_OF_PREFIX.get(prefix, prefix)
        if library in dependencies.SERVED or self.files.is_own(library, Path(use.place.file)):
            return
        if not self._libraries.has(library):
            finding = dependencies.missing_library(library, use.place)
            yield finding if is_certain else finding.softened()
        self._uses.append(LibraryUse(library, use.place, is_certain, is_needed=is_certain))
        self._uses.append(LibraryUse(f"{library}.{rest}", use.place, is_certain, call=call))

    def check_needs(self, part: str, place: Place, is_certain: bool) -> Iterator[Finding]:
        """For a class of Catalyst's, which may need one of bridge's extras."""
        if library := _LIBRARY_OF_PART.get(part):
            yield from self.check_extra(library, part, place, is_certain)

    def check_extra(
        self, library: str, user: str, place: Place, is_certain: bool = True
    ) -> Iterator[Finding]:
        if self._libraries.has(library):
            self._uses.append(LibraryUse(library, place, is_certain, is_needed=is_certain))
            return
        cause = f"`{user}` needs `{library}`, which is not installed"
        fix = f"pip install 'catalyst-lightning-bridge[{EXTRA_OF_LIBRARY[library]}]'"
        yield Finding(place, "error" if is_certain else "warning", "dependency", cause, fix)

    def expand_stars(self, source: Source) -> None:
        is_library = functools.partial(self._is_library, source)
        dependencies.expand_stars(source, self._libraries, is_library)

    def check_through_catalyst(
        self, source: Source, catalog: Catalog, is_needed: bool
    ) -> Iterator[Finding]:
        """The libraries that a file uses by way of Catalyst's names."""
        for name, call in code.constructed(source, self.definitions, catalog):
            is_certain = is_needed and source.always_runs(call) and not source.installs_packages
            if not source.expects_absence(call):
                yield from self.check_needs(name, source.place(call), is_certain)
        for path, call in code.passed_on(source, self.definitions, catalog):
            is_certain = not source.is_conditional(call)
            if not source.expects_absence(call):
                given = call_in(source, call)
                self._uses.append(LibraryUse(path, source.place(call), is_certain, call=given))

    def check_code(self, needed: Collection[Source], release: str | None) -> Iterator[Finding]:
        """`needed` are the files that a run is sure to import. This comes last."""
        sources = self.files.sources
        patched = {name for source in sources for name in source.patched}

        def is_ambiguous(top: str) -> bool:
            is_installed = self._libraries.installed.top_level(top) is not None
            return self.files.edits_path or is_installed or top in dependencies.SERVED

        for source in sources:
            is_library = functools.partial(self._is_library, source)
            findings = [
                *dependencies.check_dependencies(source, self._libraries, is_library),
                *check_own_imports(source, self.files, is_ambiguous),
                *check_own_code(source, self.definitions),
            ]
            yield from (finding if source in needed else finding.softened() for finding in findings)
            is_settled = not source.installs_packages
            self._uses += (
                replace(
                    use,
                    is_certain=use.is_certain and is_settled,
                    is_needed=use.is_needed and source in needed,
                )
                for use in dependencies.library_uses(source, self.definitions, is_library)
                if use.name not in patched
            )
            self._devices += (
                device._replace(is_certain=device.is_certain and source in needed)
                for device in devices_in_code(source)
            )
        yield from self._libraries.findings(self._uses, release)
        yield from check_devices(self._devices, self._libraries.installed)

    def _is_library(self, source: Source, name: str) -> bool:
        top = name.partition(".")[0]
        if top in dependencies.SERVED or self.files.homes(source, top):
            return False
        is_installed = self._libraries.installed.top_level(top) is not None
        return is_installed or not self.files.is_own(top, source.path)


def _library_folders(files: Files) -> list[str]:
    """Python's search path, without the folders from which the project's code could be imported."""
    own = {Path.cwd(), *(parent for path in files.paths for parent in path.resolve().parents)}
    folders = (Path(os.path.realpath(entry)) for entry in sys.path)
    return [str(folder) for folder in folders if folder not in own]
