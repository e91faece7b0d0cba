"""The tiny distribution `catalyst` that `bridge enable` installs, written as an installer would.

No installer is called, since an environment need not have one.
"""

import base64
import contextlib
import csv
import hashlib
import importlib.machinery
import importlib.metadata
import io
import json
import os
import shlex
import sys
import sysconfig
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from bridge import releases
from bridge.compat.entry_points import programs_of
from bridge.errors import BridgeError
from bridge.releases import Release

# Enabled environments outlive an upgrade of bridge, so `serve` and the keys of `_CHOICE` must stay.
_CHOICE = "bridge.json"
_PACKAGE = '''\
"""Written by `python -m bridge enable`. `python -m bridge disable` removes it."""

from bridge.cli.startup import serve

serve()
'''
_SCRIPT = """\
import sys

from {module} import main

if __name__ == "__main__":
    sys.exit(main())
"""
# Those of all releases, so that no installer warns of an unknown one.
_EXTRAS = """
    albu all comet contrib cv deepspeed dev dl drl ecosystem fairscale hydra knn log ml mlflow
    neptune nifti nlp onnx onnx-gpu optuna profiler rl tune wandb
""".split()  # noqa: SIM905
_LONGEST_SHEBANG = 127


@dataclass(frozen=True)
class Enabled:
    release: Release
    overrules_pins_in: str | None = None
    """The project that pinned another release when the user named this one."""

    @property
    def overrules_pins(self) -> bool:
        folder = self.overrules_pins_in
        return folder is not None and Path.cwd().is_relative_to(folder)


def enabled() -> Enabled | None:
    """Return what is enabled in this environment."""
    for distribution in importlib.metadata.distributions(name="catalyst"):
        if text := distribution.read_text(_CHOICE):
            choice = json.loads(text)
            return Enabled(releases.find(choice["release"]), choice["overrules_pins_in"])
    return None


def version_of(release: Release) -> str:
    """A local version, which satisfies every pin that the release satisfies."""
    return f"{'.'.join(map(str, release.numbers))}+bridge"


def metadata_of(release: Release) -> dict[str, str]:
    """Return the files that make an installer see the release, by their path in a site folder."""
    fields = [
        "Metadata-Version: 2.1",
        "Name: catalyst",
        f"Version: {version_of(release)}",
        f"Summary: Catalyst {release.name}, served by catalyst-lightning-bridge",
        *(f"Provides-Extra: {extra}" for extra in _EXTRAS),
    ]
    wheel = ["Wheel-Version: 1.0", "Generator: bridge", "Root-Is-Purelib: true"]
    files = {"METADATA": fields, "WHEEL": [*wheel, "Tag: py3-none-any"], "INSTALLER": ["bridge"]}
    return {f"{_info(release)}/{name}": "\n".join([*lines, ""]) for name, lines in files.items()}


def install(choice: Enabled) -> None:
    """Write the distribution into this environment, in place of one that was enabled earlier."""
    site, release = _site(), choice.release
    info, scripts = site / _info(release), _scripts_of(release)
    entries = (f"{name} = {module}:main\n" for name, module in programs_of(release).items())
    stored = {"release": release.name, "overrules_pins_in": choice.overrules_pins_in}
    files = {
        **{site / path: text for path, text in metadata_of(release).items()},
        info / _CHOICE: json.dumps(stored),
        info / "entry_points.txt": "".join(["[console_scripts]\n", *entries]),
        info / "top_level.txt": "catalyst\n",
        info / "REQUESTED": "",
        site / "catalyst" / "__init__.py": _PACKAGE,
        **scripts,
    }
    _refuse_to_replace(files)
    for folder in {site, *(script.parent for script in scripts)}:
        if folder.is_dir() and not os.access(folder, os.W_OK):
            raise _unwritable(folder, "it is read-only")
    uninstall()
    files = {info / "RECORD": _record(files, info / "RECORD"), **files}
    try:
        for path, text in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode())
            if path in scripts:
                path.chmod(0o755)
    except OSError as error:
        with contextlib.suppress(OSError):
            _remove(files)
        raise _unwritable(error.filename, error.strerror) from None


def uninstall() -> None:
    """Remove what `install` wrote into this environment, and nothing else."""
    try:
        _remove(_installed_files())
    except OSError as error:
        raise _unwritable(error.filename, error.strerror) from None


def _site() -> Path:
    return Path(sysconfig.get_path("purelib"))


def _info(release: Release) -> str:
    return f"catalyst-{version_of(release)}.dist-info"


def _scripts_of(release: Release) -> dict[Path, str]:
    folder, programs = Path(sysconfig.get_path("scripts")), programs_of(release).items()
    if os.name == "nt":
        return {
            folder / f"{name}.cmd": f'@"{sys.executable}" -m {module} %*\r\n'
            for name, module in programs
        }
    start = f"#!{sys.executable}\n"
    if " " in start or len(os.fsencode(start)) > _LONGEST_SHEBANG:
        # The shell takes the second line for a command, and Python takes it for a string.
        start = f"#!/bin/sh\n'''exec' {shlex.quote(sys.executable)} \"$0\" \"$@\"\n' '''\n"
    return {folder / name: start + _SCRIPT.format(module=module) for name, module in programs}


def _record(files: dict[Path, str], own_path: Path) -> str:
    def row(path: Path, *facts: object) -> list[object]:
        return [Path(os.path.relpath(path, _site())).as_posix(), *facts]

    rows = io.StringIO()
    writer = csv.writer(rows, lineterminator="\n")
    for path, text in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest())
        writer.writerow(row(path, f"sha256={digest.decode().rstrip('=')}", len(text.encode())))
    writer.writerow(row(own_path, "", ""))
    return rows.getvalue()


def _installed_files() -> list[Path]:
    found = importlib.metadata.distributions(name="catalyst", path=[str(_site())])
    return [
        Path(os.path.normpath(_site() / file))
        for distribution in found
        if distribution.read_text(_CHOICE)
        for file in distribution.files or ()
    ]


def _refuse_to_replace(files: Iterable[Path]) -> None:
    for distribution in importlib.metadata.distributions(name="catalyst"):
        if not distribution.version.endswith("+bridge"):
            raise BridgeError(
                f"the real Catalyst {distribution.version} is installed",
                where=distribution.locate_file(""),
                fix="remove it with `pip uninstall catalyst`, or use `bridge run`, "
                "which leaves it in place",
            )
    folders = [folder for folder in sys.path if folder != releases.SPAWN_PATH]
    found = importlib.machinery.PathFinder.find_spec("catalyst", folders)
    if found and found.origin and Path(found.origin).read_bytes() != _PACKAGE.encode():
        raise BridgeError(
            "`import catalyst` already finds this",
            where=found.origin,
            fix="move it away, or use `bridge run`, which leaves it in place",
        )
    ours = _installed_files()
    for path in files:
        if os.path.lexists(path) and path not in ours:
            raise BridgeError("bridge did not write this file", where=path, fix="remove it")


def _remove(files: Iterable[Path]) -> None:
    """The metadata goes last, so that a removal that fails can be repeated."""
    present = sorted(filter(os.path.lexists, files), key=lambda file: ".dist-info" in str(file))
    folders = {file.parent for file in present if file.parent.parent == _site()}
    caches = [folder / "__pycache__" for folder in folders]
    for file in [*(file for cache in caches for file in cache.glob("__init__.*.pyc")), *present]:
        file.unlink()
    for folder in [*caches, *folders]:
        if folder.is_dir() and not any(folder.iterdir()):
            folder.rmdir()


def _unwritable(path: object, cause: str | None) -> BridgeError:
    return BridgeError(
        f"cannot change this environment: {cause}",
        where=path,
        fix="use a virtual environment of your own, or `bridge run`, which installs nothing",
    )
