"""Where the new project finds what the old config named: classes, data and log folders."""

import contextlib
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bridge.base.introspection import is_ours
from bridge.config.components import is_folder_set
from bridge.config.targets import locate
from bridge.errors import BridgeError
from bridge.migration.code.layout import Layout
from bridge.migration.project import LOG_KEYS, texts_in
from bridge.releases import Release
from bridge.releases.names import table_of
from bridge.releases.serving import resolve


def import_path(factory: Any, release: Release, written: str = "") -> str | None:
    """A path that needs neither a registry nor `catalyst`. None for a lambda and its like."""
    name = getattr(factory, "__qualname__", "<")
    if is_ours(factory):
        return _compat_path(factory, release, written.rpartition(".")[2] or name)
    parts = str(getattr(factory, "__module__", "")).split(".")
    is_library = "site-packages" in str(getattr(sys.modules.get(parts[0]), "__file__", ""))
    # A library's shortest path is its public one. A project's packages may lose re-exports.
    lengths = range(1, len(parts) + 1) if is_library else [len(parts)]
    candidates = [".".join([*parts[:length], name]) for length in lengths]
    as_written = [written] if "." in written and not written.startswith("catalyst.") else []
    for path in (*as_written, *candidates):
        with contextlib.suppress(BridgeError, ImportError):
            if "<" not in path and locate(path) == factory:
                return path
    return None


def _compat_path(factory: Any, release: Release, likely: str) -> str | None:
    """A release's variant of a class has another name inside bridge."""
    table, own = table_of(release.generation), getattr(factory, "__name__", "")
    for module in sorted(table.modules, key=lambda name: (name.count("."), len(name))):
        for name, origin in table.names(module).items():
            entry = table.serve(origin, release) if origin.name else None
            may_be_it = name == likely or getattr(entry, "attribute", None) == own
            if may_be_it and origin.name and resolve(release, origin) is factory:
                return f"bridge.compat.v{release.generation}{module[len('catalyst') :]}.{name}"
    return None


class Relocation:
    """The new project runs in another folder, and must not write into the old one."""

    def __init__(self, config: Mapping[str, Any], out: Path) -> None:
        self._out, self._layout = out, Layout(Path.cwd(), None)
        written = (text for path, text in texts_in(config) if path[-1] in LOG_KEYS)
        self.log_folders = sorted(set(filter(is_folder_set, written)), key=len)

    def apply(self, node: Any, key: Any = None) -> Any:
        if isinstance(node, Mapping):
            return {name: self.apply(item, name) for name, item in node.items()}
        if isinstance(node, list | tuple):
            return [self.apply(item, key) for item in node]
        return self._moved(node, str(key)) if isinstance(node, str) else node

    def is_in_logs(self, text: str) -> bool:
        return any(Path(text).is_relative_to(folder) for folder in self.log_folders if text)

    def _moved(self, text: str, key: str) -> str:
        if key.startswith("resume") and os.path.exists(text):
            return os.path.relpath(text, self._out)
        for folder in filter(_leaves_project, self.log_folders):
            if Path(text).is_relative_to(folder):
                return Path("logs", Path(folder).name, Path(text).relative_to(folder)).as_posix()
        if text.startswith("../") and os.path.exists(text):
            return os.path.relpath(text, self._out) + "/" * text.endswith("/")
        if os.path.isabs(text) and (place := self._layout.place(Path(os.path.normpath(text)))):
            return str(place) + "/" * text.endswith("/")
        return text


def _leaves_project(folder: str) -> bool:
    return os.path.isabs(folder) or os.path.normpath(folder).split(os.sep)[0] == ".."
