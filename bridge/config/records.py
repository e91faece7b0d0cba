"""What a config run keeps beside its logs: the config, the environment and the source."""

import importlib.metadata
import os
import platform
import re
import shutil
import sys
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

from bridge.base.extras import require
from bridge.base.files import reporting_write_errors, write_json, write_text
from bridge.base.ranks import is_main_process
from bridge.base.secrets import without_credentials
from bridge.runtime.continuing.run import may_record
from bridge.utils.misc import get_utcnow_time

_SOURCE_SUFFIXES = (".py", ".ipynb", ".yml", ".yaml", ".sh")
_StrPath = str | os.PathLike[str]


def get_environment_vars() -> dict[str, Any]:
    """Return the interpreter, the machine and the time."""
    machine = platform.uname()
    return {
        "python_version": sys.version,
        "conda_environment": os.environ.get("CONDA_DEFAULT_ENV", ""),
        "creation_time": get_utcnow_time(),
        "sysname": machine.system,
        "nodename": machine.node,
        "release": machine.release,
        "version": machine.version,
        "architecture": machine.machine,
        "user": os.environ.get("USER", ""),
        "path": os.getcwd(),
    }


def list_pip_packages() -> str:
    found = set(map(_as_requirement, importlib.metadata.distributions()))
    return "\n".join(sorted(found, key=str.lower))


def _as_requirement(package: importlib.metadata.Distribution) -> str:
    """Return `name==version`, without `package.name`, which is slow for all packages."""
    text = package.read_text("METADATA") or ""
    name, version = (re.search(rf"^{field}: (.+)", text, re.M) for field in ("Name", "Version"))
    return f"{name[1]}=={version[1]}" if name and version else f"{package.name}=={package.version}"


def dump_environment(
    experiment_config: Any, logdir: _StrPath, configs_path: Iterable[_StrPath] | None = None
) -> None:
    """Write the merged config, the files it came from and the environment to `configs/`."""
    if not may_record(logdir, "configs"):
        return
    folder = Path(logdir, "configs")
    if type(experiment_config).__module__.startswith("omegaconf"):
        omega = require("omegaconf").OmegaConf
        experiment_config = omega.to_container(experiment_config, resolve=True)
        write_text(folder / "config.yaml", omega.to_yaml(without_credentials(experiment_config)))
    write_json(folder / "_config.json", without_credentials(experiment_config))
    write_json(folder / "_environment.json", get_environment_vars())
    write_text(folder / "pip-packages.txt", list_pip_packages())
    for path in map(Path, configs_path or ()):
        _copy(path, folder / path.name)


def dump_code(expdir: _StrPath, logdir: _StrPath) -> None:
    """Copy the source files of an experiment folder to `code/`. Its data stays behind."""
    if not may_record(logdir, "code"):
        return
    source, logs = Path(expdir).resolve(), Path(logdir).resolve()
    for path in source_files(source, skipped=(logs, logs / "code")):
        _copy(path, logs / "code" / source.name / path.relative_to(source))


def source_files(folder: Path, skipped: Collection[Path] = ()) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if _holds_source(Path(parent, name), skipped)]
        yield from (Path(parent, name) for name in files if name.endswith(_SOURCE_SUFFIXES))


def _holds_source(folder: Path, skipped: Collection[Path]) -> bool:
    """Return False for hidden folders, environments, and the logs of any run."""
    markers = ("pyvenv.cfg", "configs/_config.json")
    is_ours = folder in skipped
    return not (
        is_ours or folder.name[0] == "." or any((folder / marker).exists() for marker in markers)
    )


def dump_python_files(src: _StrPath, dst: _StrPath) -> None:
    """Copy the scripts and notebooks that lie directly in a folder."""
    for path in (*Path(src).glob("*.py"), *Path(src).glob("*.ipynb")):
        _copy(path, Path(dst, path.name))


def dump_base_experiment_code(src: _StrPath, dst: _StrPath) -> None:
    """Copy a folder's scripts to `code/`, or to a dated folder if that exists."""
    folder = Path(dst, "code")
    dump_python_files(src, Path(dst, f"code-{get_utcnow_time()}") if folder.exists() else folder)


def _copy(source: Path, target: Path) -> None:
    if is_main_process() and source.is_file() and source.resolve() != target.resolve():
        with reporting_write_errors(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)
