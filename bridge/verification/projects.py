"""The two projects: how each is started, and what it needs in a scratch folder."""

import json
import math
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from bridge.config.reading import read_text
from bridge.errors import BridgeError
from bridge.verification.scratch.mirror import Mirror

_LOG_KEYS = {
    "logdir",
    "baselogdir",
    "log_dir",
    "dirpath",
    "save_dir",
    "default_root_dir",
    "out_dir",
}
_SERVER_KEYS = {"tracking_uri", "registry_uri"}
_ACCUMULATION_KEYS = {"accumulation_steps", "accumulate_grad_batches"}
_LIGHTNINGS_FOLDERS = ("lightning_logs", "checkpoints")
_PATH_IN_WORD = re.compile(r"(--[^=]+=)?(.*?)(:str)?", re.DOTALL)

LEGACY, MIGRATED = "legacy", "migrated"

Setting = tuple[str, Any]


@dataclass(frozen=True)
class RunnableProject:
    name: str
    folder: Path
    """The working folder, absolute."""

    command: list[str]
    """What follows `python`."""

    configs: list[Path]
    settings: list[Setting]
    """Each value of its configs and flags, with the key that it stands under."""

    script: Path | None = None
    """The file that runs, absolute, if the project is a script or a notebook."""

    notebook_code: str | None = None
    """What `script` holds. That file is only in the mirror."""

    earlier_runs: list[Path] = field(default_factory=list)
    """Folders that a script does not get to see."""

    counts_steps: bool = False
    """The legacy project validates every so many steps, as `bridge.stepwise` does."""

    notes: list[str] = field(default_factory=list)

    @property
    def is_script(self) -> bool:
        return self.script is not None

    def accumulation(self) -> int:
        """A number of batches after which no optimizer is in the middle of accumulating."""
        counts = (str(value) for key, value in self.settings if key in _ACCUMULATION_KEYS)
        return math.lcm(*(int(count) or 1 for count in counts if count.isdecimal()))


def settings_in(value: Any, key: str = "") -> Iterator[Setting]:
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from settings_in(item, re.split(r"[./]", str(name))[-1])
    elif isinstance(value, list | tuple):
        for item in value:
            yield from settings_in(item, key)
    else:
        yield key, value


def migrated_project(given: Path) -> RunnableProject:
    folder, fix = given.resolve(), "name the folder that `bridge migrate --out` wrote"
    if not (folder / "main.py").is_file():
        problem = "has no main.py" if folder.is_dir() else "is not a folder"
        raise BridgeError(f"`{given}` {problem}", fix=fix)
    stages, single = sorted(folder.glob("stages/*.yaml")), folder / "config.yaml"
    if not (stages or single.is_file()):
        raise BridgeError(f"`{given}` has neither config.yaml nor stages/*.yaml", fix=fix)
    command = ["main.py"] if stages else ["main.py", "fit", "--config", single.name]
    configs = stages or [single]
    return RunnableProject(
        MIGRATED, folder, command, configs, [*settings_in([*map(_load, configs)])]
    )


def _load(path: Path) -> Any:
    """Only for the paths in it; what else it may hold is for LightningCLI to say."""
    try:
        return yaml.load(read_text(path), yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise BridgeError(f"this is not valid YAML: {error}", where=path) from None


def move_to(mirror: Mirror, project: RunnableProject) -> RunnableProject:
    """The project in a mirror, with empty log folders but for what it reads from them."""
    if project.script is not None:
        return _move_script(mirror, project, project.script)
    texts = [(key, value) for key, value in project.settings if isinstance(value, str) and value]
    named = [(key, _locate(value, project.folder)) for key, value in texts]
    logs = [path for key, path in named if key in _LOG_KEYS]
    configs = [_locate(str(path), project.folder) for path in project.configs]
    needed = [project.folder, *configs, *(path for key, path in named if key == "expdir")]
    emptied = [project.folder / _LIGHTNINGS_FOLDERS[0]]
    for folder in logs:
        is_shared = any(path.is_relative_to(folder) for path in needed)
        emptied += [folder / name for name in _LIGHTNINGS_FOLDERS] if is_shared else [folder]
    for folder in emptied:
        mirror.leave_out(folder)
    mirror.copy_small_files(project.folder)
    for path in sorted(_inputs_among_logs(named, emptied)):
        mirror.copy_in(path)

    servers = {text for key, text in texts if key in _SERVER_KEYS}

    def redirect(text: str) -> str:
        if text in servers:
            return mirror.root.with_name("mlruns").as_uri()
        path = _locate(text, project.folder)
        is_moved = path in configs or any(map(path.is_relative_to, logs))
        return str(mirror.place(path)) if is_moved and _is_absolute(text) else text

    for path in configs if any(redirect(value) != value for _, value in texts) else ():
        text = read_text(path)
        if (redirected := _replace_scalars(text, redirect)) != text:
            mirror.copy_in(path)
            mirror.place(path).write_text(redirected, encoding="utf-8")
    words = (_PATH_IN_WORD.fullmatch(word) for word in project.command)
    command = [f"{match[1] or ''}{redirect(match[2])}{match[3] or ''}" for match in words if match]
    return replace(project, folder=mirror.place(project.folder), command=command)


def _move_script(mirror: Mirror, project: RunnableProject, script: Path) -> RunnableProject:
    for folder in project.earlier_runs:
        mirror.leave_out(folder)
    for folder in dict.fromkeys([script.parent, project.folder]):
        mirror.copy_small_files(folder)
    if project.notebook_code is not None:
        mirror.leave_out(script)
        mirror.place(script).write_text(project.notebook_code, encoding="utf-8")
    return replace(project, folder=mirror.place(project.folder), script=mirror.place(script))


def _is_absolute(text: str) -> bool:
    return os.path.isabs(os.path.expanduser(text))


def _locate(text: str, folder: Path) -> Path:
    return Path(os.path.normpath(folder / os.path.expanduser(text)))


def _inputs_among_logs(named: list[tuple[str, Path]], emptied: list[Path]) -> set[Path]:
    """What a setting names in a log folder, and what `autoresume` and its kin look for there."""
    wanted = {
        path
        for _, path in named
        if not any(log_folder.is_relative_to(path) for log_folder in emptied)
    }
    if any("resume" in key for key, _ in named):
        folders = [*emptied, *(path for key, path in named if key == "resume_dir")]
        for folder in [*folders, *(parent / "checkpoints" for parent in folders)]:
            wanted.update(folder.glob("*best*.pth"), folder.glob("*last*.pth"))
            wanted.update(folder / path.name for key, path in named if key == "resume")
    return {
        candidate
        for candidate in wanted
        if any(map(candidate.is_relative_to, emptied)) and os.path.exists(candidate)
    }


def _replace_scalars(text: str, change: Callable[[str], str]) -> str:
    """Edit YAML or JSON in place, so that an error still names the right line."""
    tokens = yaml.scan(text.replace("\t", " "))  # JSON may be indented by tabs
    for token in reversed([found for found in tokens if isinstance(found, yaml.ScalarToken)]):
        if (new := change(token.value)) != token.value:
            start, end = token.start_mark.index, token.end_mark.index
            ending = "\n" if text[end - 1] == "\n" else ""
            text = text[:start] + json.dumps(new, ensure_ascii=False) + ending + text[end:]
    return text
