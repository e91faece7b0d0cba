"""Which files are the project's own, and where each goes in the new project."""

import os
import sysconfig
from pathlib import Path, PurePosixPath

from bridge.migration.code.modules import find_chain

_BRIDGE = Path(__file__).parents[2]
_NEVER_OWN = (_BRIDGE, Path(sysconfig.get_path("stdlib")))


class Layout:
    def __init__(self, root: Path, expdir: Path | None) -> None:
        self.root = Path(os.path.abspath(root))
        self.expdir = None if expdir is None else Path(os.path.abspath(self.root / expdir))
        self._homes = [(self.root, PurePosixPath())]
        if self.expdir is not None:
            inside = _relative(self.expdir, self.root)
            place = inside if inside and inside.parts else PurePosixPath(self.expdir.name)
            self._homes.insert(0, (self.expdir, place))

    @property
    def expdir_holds_root(self) -> bool:
        return self.expdir is not None and _relative(self.root, self.expdir) is not None

    def place(self, path: Path) -> PurePosixPath | None:
        """Where a file or folder goes, if it is the project's own."""
        if any(path.is_relative_to(folder) for folder in _NEVER_OWN):
            return None
        for home, place in self._homes:
            if (inside := _relative(path, home)) is not None:
                on_the_way = [inside, *inside.parents][:-1]
                is_installed = any(is_environment(home / folder) for folder in on_the_way)
                return None if is_installed else place / inside
        return None


def own_file(module: str, root: Path, expdir: Path | None) -> Path | None:
    """The file of a module, if it is the project's own and no library's."""
    chain = find_chain(module)
    file = chain[-1].file if len(chain) == module.count(".") + 1 else None
    return file if file and Layout(root, expdir).place(file) else None


def is_environment(folder: Path) -> bool:
    return folder.name in ("site-packages", "dist-packages") or any(
        os.path.exists(folder / mark) for mark in ("pyvenv.cfg", "conda-meta")
    )


def is_log_folder(folder: Path) -> bool:
    """A package may be called `checkpoints`, or keep weights in such a folder."""
    if os.path.exists(folder / "configs" / "_config.json"):
        return True
    checkpoints = folder / "checkpoints"
    is_code = any(os.path.exists(home / "__init__.py") for home in (folder, checkpoints))
    return os.path.isdir(checkpoints) and not is_code


def is_clutter(path: Path) -> bool:
    """What tools leave in a project."""
    return (
        path.name.startswith(".")
        or path.name in ("__pycache__", "__MACOSX", "node_modules")
        or path.suffix in (".pyc", ".egg-info")
    )


def _relative(path: Path, folder: Path) -> PurePosixPath | None:
    """As spelled, so that a link inside the project stays there; else as it is on disk."""
    for inner, outer in ((path, folder), (path, _real(folder)), (_real(path), _real(folder))):
        if inner.is_relative_to(outer):
            return PurePosixPath(inner.relative_to(outer).as_posix())
    return None


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
