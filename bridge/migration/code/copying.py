"""Everything of the user's that goes into the new project. Nothing is written here."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from bridge.errors import BridgeError
from bridge.migration.code.data import Data, read_bytes
from bridge.migration.code.gathering import Gathering, search_path_of
from bridge.migration.code.layout import Layout
from bridge.migration.code.libraries import imported_libraries
from bridge.migration.code.modules import places_of
from bridge.migration.code.project import CopiedProject, Rule
from bridge.migration.code.rewriting import rewrite
from bridge.migration.code.rules import detached_bases, own_paths
from bridge.migration.code.rules.installation import INSTALL
from bridge.migration.code.served import Served
from bridge.migration.code.uses import CompatUse, bridge_uses, first_uses
from bridge.releases import Release


@dataclass
class CopiedCode:
    """Paths are POSIX, and relative to the new project."""

    files: dict[str, bytes]
    links: dict[str, Path]
    """The large data files and the folders, which may be linked."""
    search_path: list[str]
    """The folders, other than the root, that must be on `sys.path`."""
    compat_uses: list[CompatUse]
    keeps_registration: bool
    libraries: list[str]
    """The distributions that the copied code imports."""


def copy_code(
    *,
    root: Path,
    release: Release,
    expdir: Path | None = None,
    script: Path | None = None,
    modules: Iterable[str] = (),
    texts: Iterable[str] = (),
    detached: Iterable[type] = (),
    provided: Mapping[str, str] | None = None,
    rules: Iterable[Rule] = (),
    keep_registration: bool = False,
) -> CopiedCode:
    """A project with an expdir must be imported as `fit` imports it. A script is only read.

    Args:
        root: The folder that the project runs from.
        release: The one that the project was written for.
        expdir: Its experiment folder, if it has one.
        script: Its script or notebook, if it starts from one.
        modules: Those that the config's parts come from, own or not.
        texts: The strings of the config or the script's arguments, some of which name data.
        detached: Own classes that lose their Catalyst bases.
        provided: From the name of a Catalyst class to the dotted path that replaces it.
        rules: Rewrites that come first, while each file is still as it was written.
        keep_registration: Whether something else than the code looks up registered names.
    """
    layout, texts, provided = Layout(root, expdir), list(texts), provided or {}
    script = script and Path(os.path.abspath(layout.root / script))
    if script is not None and layout.place(script) is None:
        raise BridgeError(f"this is not in {layout.root}", fix="run from its folder", where=script)
    first_rules: list[Rule] = [
        *rules,
        partial(detached_bases.rewrite, detached=list(detached)),
        partial(own_paths.rewrite, root=layout.root),
    ]
    with search_path_of(script, layout.root):
        gathered = Gathering(layout, modules, texts, script)
        locate = cache(lambda name: [place for place in places_of(name) if layout.place(place)])
        project = CopiedProject(gathered.sources, Served(release), lambda name, _: locate(name))
        project, keeps_registration = rewrite(
            project, first_rules, provided, keep_registration, script
        )
        libraries = imported_libraries(
            project, (path.partition(".")[0] for path in provided.values())
        )
        uses = [
            use
            for path, source in sorted(project.sources.items())
            for use in first_uses(source, str(layout.place(path)), bridge_uses(project, source))
            if use.name != INSTALL
        ]

    data = Data(layout, [*gathered.sources, *gathered.compiled])
    data.add_texts(texts)
    for source in project.sources.values():
        data.add_literals(source)
    files, links = data.split()
    code = {path: source.content for path, source in project.sources.items()}
    code |= {path: read_bytes(path) for path in gathered.compiled}
    return CopiedCode(
        files=dict(sorted((files | _by_place(code, layout)).items())),
        links=links,
        search_path=gathered.search_path,
        compat_uses=uses,
        keeps_registration=keeps_registration,
        libraries=libraries,
    )


def _by_place(code: dict[Path, bytes], layout: Layout) -> dict[str, bytes]:
    paths: dict[str, Path] = {}
    for path in code:
        other = paths.setdefault(place := str(layout.place(path)), path)
        if not other.samefile(path):
            raise BridgeError(
                f"{other} and {path} would both become `{place}`", fix="rename one of their folders"
            )
    return {place: code[path] for place, path in paths.items()}
