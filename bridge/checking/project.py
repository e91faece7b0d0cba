"""Checking a set of paths: the release that each file would run under, and what it meets there."""

import functools
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from bridge import releases
from bridge.checking.catalog import catalog_of, is_catalysts
from bridge.checking.code import check_code, expand_stars
from bridge.checking.components import ComponentCheck
from bridge.checking.configs import Outline, is_overlay
from bridge.checking.files import Files
from bridge.checking.findings import Finding, Place, Report
from bridge.checking.overrides import Lineage
from bridge.checking.reach import trace_runs
from bridge.checking.registered import Registered
from bridge.checking.sources import Source
from bridge.checking.surroundings import Surroundings
from bridge.compat.choosing import preferring_enabled
from bridge.compat.detection import Detection, decide
from bridge.compat.detection.clues import Clue, distinct
from bridge.compat.detection.code import clues_beside, clues_in_code, files_of
from bridge.compat.detection.pins import find_pins, is_exact, pins_in_notebook
from bridge.compat.detection.shapes import clues_in_config
from bridge.compat.detection.usage import usage_of
from bridge.config.config import Config
from bridge.config.sections import as_mapping
from bridge.config.templates import template_in
from bridge.errors import BridgeError
from bridge.releases import Release


def check(paths: Sequence[Path], release: Release | None = None) -> Report:
    """The project's own modules that the files import or name are checked with them."""
    return _Project(Files(paths), release).check()


class _Project:
    def __init__(self, files: Files, release: Release | None) -> None:
        self._files, self._named_release = files, release
        self._report = Report()
        self._releases: dict[Source, Release | None] = {}
        self._pins = functools.cache(lambda folder: tuple(find_pins([folder, Path.cwd()])))
        self._clues_in = functools.cache(lambda source: clues_in_code({source.path: source.tree}))
        self._packages = functools.cache(files.packages)
        self._registered = functools.cache(Registered)
        self._clues_beside = functools.cache(clues_beside)
        self._surroundings = Surroundings(files)
        self._entries: list[Source] = []

    def check(self) -> Report:
        findings = list(self._check_configs())
        self._detect_scripts()
        self._detect_the_rest()
        findings += self._check_code()
        findings += self._report.findings
        self._report.findings = sorted(dict.fromkeys(findings), key=_position)
        self._report.files = len(self._files)
        return self._report

    def _check_code(self) -> Iterator[Finding]:
        files, surroundings = self._files, self._surroundings
        for source in files.sources:
            surroundings.expand_stars(source)
            if release := self._releases.get(source):
                expand_stars(source, catalog_of(release))
        entries = [source for source in files.unimported() if source.uses_catalyst]
        entries += [*self._entries, *filter(files.is_named, files.sources)]
        needed = trace_runs(files, surroundings.definitions, entries, surroundings.built)
        lineage = Lineage(files.sources)
        for source in files.sources:
            if release := self._releases.get(source):
                catalog = catalog_of(release)
                found = list(check_code(source, lineage, surroundings.definitions, catalog))
                # Code that branches on the release holds parts that are meant for other ones.
                reached = files.reach([source.path]) if found else []
                adapts = any(source.adapts_to_release for source in reached)
                yield from (finding.softened() if adapts else finding for finding in found)
                yield from surroundings.check_through_catalyst(source, catalog, source in needed)
        names = list(self._report.releases)
        yield from surroundings.check_code(needed, names[0] if len(names) == 1 else None)
        imported = files.unreadable_among_imports(needed)
        for finding in files.findings:
            stops = (
                finding.code == "unreadable" and os.path.realpath(finding.place.file) in imported
            )
            yield replace(finding, severity="error") if stops else finding

    def _check_configs(self) -> Iterator[Finding]:
        """An overlay is checked with a complete config from its folder or the parent folder."""
        bases: dict[Path, tuple[Config, Release | None]] = {}
        for config in sorted(self._files.configs, key=is_overlay):
            folders = config.paths[0].resolve().parents
            base = next((bases[folder] for folder in list(folders)[:2] if folder in bases), None)
            if base and is_overlay(config):
                whole, release = base
            else:
                whole, release = config, self._detect_config(config)
                bases.setdefault(folders[0], (config, release))
            if release:
                self._surroundings.add_config(config)
                outline = Outline(config, release)
                yield from self._check_expdir(config, release, outline.dialect.is_hydra)
                yield from self._component_check(outline, whole, release).findings()

    def _detect_config(self, config: Config) -> Release | None:
        entries = [*self._expdir(config), *_target_files(config)]
        reached = self._files.reach(entries)
        self._entries += filter(None, map(self._files.source_at, entries))
        shape = clues_in_config(config, {source.path: source.tree for source in reached})
        return self._detect(config.paths[0], reached, shape, config=config)

    def _check_expdir(self, config: Config, release: Release, is_hydra: bool) -> Iterator[Finding]:
        named = as_mapping(config.data.get("args")).get("expdir")
        if (
            not named
            or release.generation == 22
            or template_in(named)
            or (is_hydra and named == ".")
        ):
            return
        place = Place.parse(config.locate(("args", "expdir")))
        if not (expdir := self._expdir(config)):
            cause = f"there is no `{named}/__init__.py` here, beside the config or above it"
            fix = "name the folder of the project's package, here or by --expdir"
            yield Finding(place, "error", "unknown-name", cause, fix)
        elif release.generation < 21 and (package := self._files.source_at(expdir[0])):
            chosen = {*config.data, *as_mapping(config.data.get("runner_params"))}
            chosen |= {*as_mapping(config.data.get("experiment_params"))}
            for name in ("Experiment", "Runner"):
                if not (package.names & {name, "*", "__getattr__"} or name.lower() in chosen):
                    cause, fix = f"{package.path} has no `{name}`", "define or import it there"
                    yield Finding(place, "error", "unknown-name", cause, fix)

    def _component_check(
        self, outline: Outline, config: Config, release: Release
    ) -> ComponentCheck:
        expdir = self._expdir(config)
        sources = self._files.reach([*expdir, *_target_files(config)])
        own = self._registered(tuple(sources if expdir else self._files.sources))
        return ComponentCheck(
            outline,
            catalog_of(release),
            own,
            self._surroundings,
            # Neither Hydra nor 22.x needs an expdir.
            is_complete=bool(expdir) or release.generation == 22 or outline.dialect.is_hydra,
            roots=_roots(config),
            is_whole=not self._files.has_partial_configs,
        )

    def _expdir(self, config: Config) -> list[Path]:
        """The expdir's `__init__.py`. If the config names none, the only candidate package's."""
        args = config.data.get("args")
        if named := args.get("expdir") if isinstance(args, Mapping) else None:
            folders = [*_roots(config), *config.paths[0].parents]
            candidates = [folder / str(named) / "__init__.py" for folder in folders]
            return list(filter(os.path.isfile, candidates))[:1]
        roots = {root.resolve() for root in _roots(config)[:2] if "stages" in config.data}
        near = [
            package.path
            for package in self._packages()
            if package.path.parent.resolve().parent in roots
        ]
        return near if len(near) == 1 else []

    def _detect_scripts(self) -> None:
        """Each script by itself and what it imports, as `bridge run` does."""
        if not any(source.uses_catalyst for source in self._files.sources):
            return
        for script in [script for script in self._files.scripts() if script not in self._releases]:
            reached = self._files.reach([script.path])
            if any(source.uses_catalyst for source in reached):
                self._entries.append(script)
                self._detect(script.path, reached, named=script.installed_release)

    def _detect_the_rest(self) -> None:
        """A module that nothing imports gets the release of the files near it."""
        known: dict[Path | None, set[Release]] = {}
        for source, release in self._releases.items():
            for folder in source.path.resolve().parents:
                known.setdefault(folder, set()).update(filter(None, [release]))
        groups: dict[tuple[Path | None, tuple[Clue, ...]], list[Source]] = {}
        for source in (source for source in self._files.sources if source not in self._releases):
            nearest = next(
                (parent for parent in source.path.resolve().parents if parent in known), None
            )
            groups.setdefault((nearest, self._pins(source.path.parent)), []).append(source)
        for (nearest, _), group in groups.items():
            hint = Clue(
                "the files around it are of that release",
                frozenset(known.get(nearest, ())),
                weight=0.5,
            )
            if user := next((member for member in group if member.uses_catalyst), None):
                self._detect(user.path, group, [hint])

    def _detect(
        self,
        file: Path,
        sources: Sequence[Source],
        clues: Sequence[Clue] = (),
        named: tuple[str, Place] | None = None,
        config: Config | None = None,
    ) -> Release | None:
        """Decide, and give the release to those of the sources that have none yet."""
        release = None
        try:
            if self._named_release:
                detection = Detection(self._named_release, "--catalyst names it")
            elif named:
                detection = Detection(releases.find(named[0]), f"{named[1]} installs it")
            else:
                in_code = distinct(clue for source in sources for clue in self._clues_in(source))
                usage = usage_of({source.path: source.tree for source in sources}, config)
                pins = [*pins_in_notebook(file), *self._pins(file.parent)]
                beside = () if config or is_exact(pins) else self._clues_beside(file.parent)
                detection = preferring_enabled(
                    lambda: decide(pins, [*clues, *in_code], usage, siblings=beside)
                )
            release = detection.release
            self._announce(detection, Place(str(file)))
        except BridgeError as error:
            place = named[1] if named else Place(str(file))
            self._report.findings.append(
                Finding(place, "error", "release", error.problem, error.fix or "")
            )
        for source in sources:
            self._releases.setdefault(source, release)
        return release

    def _announce(self, detection: Detection, place: Place) -> None:
        name, rivals = detection.release.name, detection.rivals
        if name not in self._report.releases and rivals:
            others = " to ".join(dict.fromkeys([rivals[0].name, rivals[-1].name]))
            cause = f"{name} is a guess, so a run is refused: {others} would train differently"
            self._report.findings.append(Finding(place, "warning", "release", cause, detection.fix))
        self._report.releases.setdefault(name, detection.reason)


def _roots(config: Config) -> list[Path]:
    """A config may be meant to run from its own folder, from one above, or from here."""
    folder = config.paths[0].parent
    return [folder, folder / "..", folder / ".." / "..", Path()]


def _target_files(config: Config) -> list[Path]:
    targets = {
        str(mapping["_target_"]) for _, mapping in config.mappings() if "_target_" in mapping
    }
    paths = sorted(target for target in targets if "." in target and not is_catalysts(target))
    return [file for path in paths for file in files_of(path, _roots(config))]


def _position(finding: Finding) -> tuple[str, int, int]:
    return finding.place.file, finding.place.cell or 0, finding.place.line
