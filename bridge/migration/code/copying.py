"""Everything of the user's that goes into the new project. Nothing is written here."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from bridge.errors import BridgeError
from bridge.migration.code.data import Data, read_bytes
from bridge.migration.code.gathering import Gathering
from bridge.migration.code.layout import Layout
from bridge.migration.code.libraries import imported_libraries
from bridge.migration.code.project import CopiedProject
from bridge.migration.code.rewriting import rewrite
from bridge.migration.code.uses import CompatUse, compat_uses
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
    expdir: Path | None,
    modules: Iterable[str],
    texts: Iterable[str],
    release: Release,
    detached: Iterable[type] = (),
    keep_registration: bool = False,
) -> CopiedCode:
    """The release must be installed, and the project imported as `fit` imports it.

    Args:
        root: The folder that the project runs from.
        expdir: Its experiment folder, if it has one.
        modules: Those that the config's parts come from, own or not.
        texts: The strings of the config, some of which name data.
        release: The one that the project was written for.
        detached: Own classes that lose their Catalyst bases.
        keep_registration: Whether something else than the code looks up registered names.
    """
    layout, texts = Layout(root, expdir), list(texts)
    gathered = Gathering(layout, modules, texts)
    project = CopiedProject(gathered.sources, layout, f"bridge.compat.v{release.generation}")
    project, keeps_registration = rewrite(project, list(detached), keep_registration)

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
        compat_uses=compat_uses(project),
        keeps_registration=keeps_registration,
        libraries=imported_libraries(project),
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
