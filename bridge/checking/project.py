"""Checking a set of paths: which files there are, the release of each, and what they meet."""

import ast
import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from bridge.checking.catalog import catalog_of, is_catalysts
from bridge.checking.code import check_code
from bridge.checking.configs import ConfigCheck
from bridge.checking.dependencies import check_dependencies
from bridge.checking.findings import Finding, Place, Report
from bridge.checking.overrides import Lineage
from bridge.checking.reading import find_files, read
from bridge.checking.registered import Registered
from bridge.checking.sources import Source
from bridge.compat.detection import Detection, _decide
from bridge.compat.detection.clues import Clue
from bridge.compat.detection.code import clues_in_code, files_of, read_project
from bridge.compat.detection.pins import find_pins
from bridge.compat.detection.shapes import clues_in_config
from bridge.compat.releases import Release
from bridge.config.config import Config
from bridge.errors import BridgeError


def check(paths: Sequence[Path], release: Release | None = None) -> Report:
    """The project's own modules that the files import or name are checked with them."""
    return _Project(paths, release).check()


class _Project:
    def __init__(self, paths: Sequence[Path], release: Release | None) -> None:
        self._named_release = release
        self._report = Report()
        self._sources: dict[Path, Source] = {}
        self._configs: list[Config] = []
        self._releases: dict[Path, Release] = {}
        self._pins = functools.cache(lambda folder: find_pins([folder, Path.cwd()]))
        self._reach = functools.cache(self._follow_imports)
        self._clues = functools.cache(lambda sources: clues_in_code(_trees(sources)))
        self._registered = functools.cache(Registered)
        files = find_files(paths)
        self._seen = {it.resolve() for it in files}
        for file in files:
            self._read(file, is_named=file in paths)
        self._reach(tuple(it for it in paths if it.suffix == ".py"))

    def check(self) -> Report:
        for config in self._configs:
            self._check_config(config)
        sources = list(self._sources.values())
        self._detect_scripts([it for it in sources if it.path not in self._releases])
        lineage, findings = Lineage(sources), self._report.findings
        for source in sources:
            findings += check_dependencies(source)
            if release := self._releases.get(source.path):
                findings += check_code(source, lineage, catalog_of(release))
        findings[:] = sorted(dict.fromkeys(findings), key=_position)
        self._report.files = len(self._seen)
        return self._report

    def _read(self, file: Path, is_named: bool) -> None:
        for result in read(file, is_named):
            if isinstance(result, Source):
                self._sources[file.resolve()] = result
            elif isinstance(result, Config):
                self._configs.append(result)
            else:
                self._report.findings.append(result)

    def _follow_imports(self, entries: tuple[Path, ...]) -> tuple[Source, ...]:
        files = [*filter(Path.is_file, entries), *read_project(entries)]
        for file in files:
            if file.resolve() not in self._seen:
                self._seen.add(file.resolve())
                self._read(Path(os.path.normpath(file)), is_named=True)
        found = dict.fromkeys(it.resolve() for it in files)
        return tuple(self._sources[it] for it in found if it in self._sources)

    def _check_config(self, config: Config) -> None:
        entries, is_complete = _entry_files(config)
        reached = self._reach(entries)
        clues = [*clues_in_config(config, _trees(reached)), *self._clues(reached)]
        if release := self._detect(config.paths[0], clues):
            for source in reached:
                self._releases.setdefault(source.path, release)
            own = self._registered(reached if is_complete else tuple(self._sources.values()))
            check = ConfigCheck(config, catalog_of(release), own, is_complete)
            self._report.findings += check.findings()

    def _detect_scripts(self, sources: Sequence[Source]) -> None:
        """Files under one pin are one project, whose configs have a say if it has any."""
        groups: dict[tuple[Clue, ...], list[Source]] = {}
        for source in sources:
            groups.setdefault(tuple(self._pins(source.path.parent)), []).append(source)
        hints = [
            Clue("its configs are of that release", frozenset([it]), weight=0.5)
            for it in dict.fromkeys(self._releases.values())
        ]
        for group in groups.values():
            users = [it for it in group if any(is_catalysts(name) for _, name, *_ in it.imports)]
            clues = [*clues_in_code(_trees(users)), *hints]
            if users and (release := self._detect(users[0].path, clues)):
                self._releases.update({it.path: release for it in group})

    def _detect(self, file: Path, clues: Sequence[Clue]) -> Release | None:
        place = Place(str(file))
        try:
            if self._named_release:
                detection = Detection(self._named_release, "--catalyst names it")
            else:
                detection = _decide(self._pins(file.parent), clues)
        except BridgeError as error:
            self._report.findings.append(
                Finding(place, "error", "release", error.problem, error.fix or "")
            )
            return None
        name, rivals = detection.release.name, detection.rivals
        if name not in self._report.releases and rivals:
            others = " to ".join(dict.fromkeys([rivals[0].name, rivals[-1].name]))
            cause = f"{name} is a guess: {others} would fit too and train differently"
            fix = "pin the release in requirements.txt, or name it with --catalyst"
            self._report.findings.append(Finding(place, "warning", "release", cause, fix))
        self._report.releases.setdefault(name, detection.reason)
        return detection.release


def _entry_files(config: Config) -> tuple[tuple[Path, ...], bool]:
    """The code that a config refers to, and whether that is all. It may run from a folder above."""
    folder = config.paths[0].parent
    roots = [*(Path(os.path.normpath(folder.joinpath(*[".."] * up))) for up in range(3)), Path()]
    args = config.data.get("args")
    expdir = args.get("expdir") if isinstance(args, Mapping) else None
    packages = [root / str(expdir) / "__init__.py" for root in roots] if expdir else []
    package = list(filter(os.path.isfile, packages))[:1]
    targets = {str(it["_target_"]) for _, it in config.mappings() if "_target_" in it}
    paths = sorted(it for it in targets if "." in it and not is_catalysts(it))
    modules = [file for it in paths for file in files_of(it, roots) if os.path.isfile(file)]
    return tuple(dict.fromkeys([*package, *modules])), bool(package)


def _trees(sources: Sequence[Source]) -> dict[Path, ast.Module]:
    return {it.path: it.tree for it in sources}


def _position(finding: Finding) -> tuple[str, int, int]:
    return finding.place.file, finding.place.cell or 0, finding.place.line
