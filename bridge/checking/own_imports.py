"""Whether the project's modules have what its other modules import from them."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

from bridge.checking.files import Files
from bridge.checking.findings import Finding
from bridge.checking.sources import Source
from bridge.errors import suggest

_MAY_MAKE_NAMES = {
    *("*", "__getattr__", "__path__", "globals", "locals", "vars", "setattr", "exec", "modules")
}


def check_own_imports(
    source: Source, files: Files, is_ambiguous: Callable[[str], bool]
) -> Iterator[Finding]:
    """`is_ambiguous` says that a top-level name might be imported from elsewhere."""
    for node, name, _, _ in source.imports:
        if name[0] != "." and is_ambiguous(name.partition(".")[0]):
            continue
        parts = name.lstrip(".").removesuffix(".*").split(".")
        faults = [fault_on_path(home, parts, files) for home in files.homes(source, name)]
        if faults and all(faults) and parts != ["*"] and (fault := faults[0]):
            finding = Finding(source.place(node), "error", "unknown-name", *fault)
            yield from source.weigh(
                node, finding if source.always_runs(node) else finding.softened()
            )


def fault_on_path(folder: Path, parts: list[str], files: Files) -> tuple[str, str] | None:
    """The cause and the fix, if an import path leads nowhere from the folder of its first part."""
    part, *rest = parts
    if (folder / part).is_dir() and not (folder / f"{part}.py").is_file():
        return fault_on_path(folder / part, rest, files) if rest else None
    if module := files.source_at(folder / f"{part}.py"):
        is_package_too = (folder / part).is_dir()
        return _lack(module, rest[0]) if rest and not is_package_too else None
    if any(folder.glob(f"{part}.*")):  # compiled, or unreadable
        return None
    if (folder / "__init__.py").is_file():
        package = files.source_at(folder / "__init__.py")
        if package is None or (package.words & _MAY_MAKE_NAMES) or part in package.names:
            return None
    known = (re.sub(r"\.py$", "", file.name) for file in folder.glob("[!_.]*"))
    return f"the folder `{folder}` has no module or name `{part}`", suggest(part, known)


def _lack(module: Source, name: str) -> tuple[str, str] | None:
    if name in module.names or name.startswith("__") or module.words & _MAY_MAKE_NAMES:
        return None
    return f"{module.path} has no `{name}`", suggest(name, module.names)
