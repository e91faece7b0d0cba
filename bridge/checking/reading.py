"""Finding a project's files, and reading each. One that cannot be used becomes a finding."""

import ast
import os
import re
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import yaml

from bridge.checking.configs import is_overlay
from bridge.checking.findings import Finding, Place, Severity
from bridge.checking.notebooks import MAGIC, is_another_language, parse_notebook
from bridge.checking.sources import Source
from bridge.compat.detection.pins import INSTALLING
from bridge.config import limits
from bridge.config.config import Config
from bridge.config.reading import read_text
from bridge.config.sections import STAGED_SECTIONS, as_mapping
from bridge.errors import BridgeError, ConfigError, each_mistake
from bridge.notices import BridgeWarning
from bridge.settings import run_settings

_TEMPLATES = {".j2", ".jinja", ".jinja2"}
_CONFIGS = {".yml", ".yaml", ".json"}
_SUFFIXES = {".py", ".ipynb", *_CONFIGS, *_TEMPLATES}
_NOT_SOURCE = {"__pycache__", "site-packages", "node_modules"}
_LARGEST_CONFIG = 500_000
_CONFIG_WORDS = re.compile(r"\b(stages|_call_)\b")
_COMPONENT_WORDS = re.compile(r"""\b((model|optimizer|callbacks)_params|_target_)["']?\s*:""")
_JINJA = re.compile(r"^[^#\n]*(\{%|(?<!\$)\{\{)", re.MULTILINE)


def find_files(path: Path) -> list[Path]:
    """A file that is named is taken whatever it is."""
    if not os.path.exists(path):
        raise BridgeError("there is no such file or folder", where=path)
    return list(_walk(path)) if path.is_dir() else [path]


def _walk(top: Path) -> Iterator[Path]:
    for folder, folders, names in os.walk(top):
        folders[:] = sorted(name for name in folders if _holds_source(Path(folder, name)))
        for name in sorted(names):
            if name[0] != "." and os.path.splitext(name)[1].lower() in _SUFFIXES:
                file = Path(folder, name)
                if file.is_file() and (file.suffix.lower() != ".json" or holds_sections(file)):
                    yield file


def _holds_source(folder: Path) -> bool:
    """False for virtual environments, and for the copy of the code in a log folder."""
    marks = ("pyvenv.cfg", "conda-meta", "configs/_config.json")
    is_foreign = any(os.path.exists(folder / mark) for mark in marks)
    return not (folder.name[0] == "." or folder.name in _NOT_SOURCE or is_foreign)


def holds_sections(file: Path) -> bool:
    """Tells a config's part from data, of which a project may have thousands of JSON files."""
    try:
        is_small = file.stat().st_size < _LARGEST_CONFIG
        return is_small and bool(_COMPONENT_WORDS.search(read_text(file)))
    except ConfigError:
        return False


def read(path: Path, is_named: bool) -> Iterator[Source | Config | Finding]:
    suffix = path.suffix.lower()
    try:
        if suffix == ".py":
            yield _read_python(path, is_named)
        elif suffix == ".ipynb":
            yield from _read_notebook(path, is_named)
        else:
            yield from _read_config(path, is_named)
    except ConfigError as error:
        yield _unreadable(Place.parse(error.where), is_named, error.problem, error.fix)


def _unreadable(place: Place, is_needed: bool, cause: str, fix: str | None = None) -> Finding:
    severity: Severity = "error" if is_needed else "warning"
    return Finding(place, severity, "unreadable", cause, fix or "mend the file, and check again")


def _parse(code: str | bytes) -> ast.Module:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(code)
    except (ValueError, RecursionError, MemoryError) as error:
        raise SyntaxError(str(error)) from None


def _read_python(path: Path, is_named: bool) -> Source | Finding:
    text = read_text(path)
    try:
        return Source(path, _parse(path.read_bytes()))
    except SyntaxError as error:
        place = Place(str(path), error.lineno or 1)
        if _JINJA.match("".join(text.split("\n")[place.line - 1 : place.line])):
            return _template(path, text)
        is_needed = is_named or bool(re.search(r"(from|import) catalyst\b", text))
        return _unreadable(place, is_needed, f"not valid Python: {error.msg}")


def _read_notebook(path: Path, is_named: bool) -> Iterator[Source | Finding]:
    try:
        _, codes = parse_notebook(read_text(path), path)
    except ConfigError as error:
        yield _unreadable(Place(str(path)), is_named, error.problem, error.fix)
        return
    body, starts, before = [], [], 0
    for number, code in codes.items():
        try:
            body += ast.increment_lineno(_parse_cell(code), before).body
        except SyntaxError as error:
            place = Place(str(path), error.lineno or 1, number)
            yield _unreadable(place, False, f"this cell is not valid Python: {error.msg}")
        starts.append((number, before))
        before += code.count("\n") + 1
    installs_packages = any(map(INSTALLING.search, codes.values()))
    yield Source(path, ast.Module(body, []), starts, installs_packages)


def _parse_cell(code: str) -> ast.Module:
    if is_another_language(code):
        return _parse("")
    try:
        return _parse(code)
    except SyntaxError:
        plain = MAGIC.sub(lambda match: f"{match[1]}pass" + "\n" * match[0].count("\n"), code)
        return _parse(textwrap.dedent(plain))


def _read_config(path: Path, is_named: bool) -> Iterator[Config | Finding]:
    suffix = path.suffix.lower()
    text = read_text(path) if suffix in _CONFIGS | _TEMPLATES else ""
    if suffix in _TEMPLATES:
        yield _template(path, text)
        return
    if not text or (len(text) > _LARGEST_CONFIG and not _CONFIG_WORDS.search(text)):
        yield _foreign(path)
        return
    try:
        config, notices = _with_notices([path])
    except ConfigError as error:
        yield from _explain(path, text, error, is_named)
        return
    if _is_catalysts(config):
        yield config
        yield from notices
        yield from [_template(path, text)] if _JINJA.search(text) else []
    else:
        yield _template(path, text) if _JINJA.search(text) else _foreign(path)


def read_together(paths: Sequence[Path]) -> tuple[Config, list[Finding]] | None:
    """Merge the configs among the paths as `fit` does, unless they are alternatives.

    They are if several have a model and stages, and these are alike in naming an expdir or not.
    """
    files = [path for path in paths if path.suffix.lower() in _CONFIGS and path.is_file()]
    if len(files) < 2:
        return None
    try:
        merged, notices = _with_notices(files)
        parts = [
            _with_notices([file])[0] for file in files if _CONFIG_WORDS.search(read_text(file))
        ]
    except ConfigError:
        return None  # each file then tells its own fault
    whole = [part for part in parts if _is_catalysts(part) and not is_overlay(part)]
    kinds = {"expdir" in as_mapping(part.data.get("args")) for part in whole}
    are_alternatives = len(whole) > 1 and len(kinds) == 1
    return (merged, notices) if _is_catalysts(merged) and not are_alternatives else None


def _with_notices(paths: Sequence[Path]) -> tuple[Config, list[Finding]]:
    """What the reader would print during a run is caught as warnings."""
    with warnings.catch_warnings(record=True) as caught, run_settings.using(printed_notices=None):
        warnings.simplefilter("always")
        config = Config(paths)
    notices = (
        str(warning.message).partition(": `")
        for warning in caught
        if warning.category is BridgeWarning
    )
    return config, [
        Finding(Place.parse(where), "warning", "unread-key", f"`{cause}", "delete one of them")
        for where, _, cause in notices
        if cause
    ]


def _explain(path: Path, text: str, error: ConfigError, is_named: bool) -> list[Finding]:
    if _JINJA.search(text):
        return [_template(path, text)]
    is_meant = bool(_CONFIG_WORDS.search(text) and _COMPONENT_WORDS.search(text))
    if not is_meant and _is_yaml(text):
        return [_foreign(path)]
    return [
        _unreadable(Place.parse(mistake.where), is_named or is_meant, mistake.problem, mistake.fix)
        for mistake in each_mistake(error)
    ]


def _is_yaml(text: str) -> bool:
    """Other tools' files may be lists, or have their own tags or several documents."""
    depth = 0
    try:
        for event in yaml.parse(text, yaml.SafeLoader) if len(text) <= limits.FILE_BYTES else ():
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > limits.DEPTH:
                return False
    except (yaml.YAMLError, ValueError, OverflowError):
        return False
    return True


def _is_catalysts(config: Config) -> bool:
    """DVC and CI files have `stages` too, but not these sections."""
    keys = {str(key) for _, mapping in config.mappings() for key in mapping}
    if isinstance(config.data.get("stages"), Mapping):
        return "_target_" in keys or not keys.isdisjoint(STAGED_SECTIONS)
    return isinstance(config.data.get("run"), list) and bool({"_target_", "_call_"} & keys)


def _foreign(path: Path) -> Finding:
    cause = "not a Catalyst config: it has no `stages` or `run` with components"
    fix = "nothing, unless it is merged into one: its names are not checked"
    return Finding(Place(str(path)), "note", "not-a-config", cause, fix)


def _template(path: Path, text: str) -> Finding:
    first = _JINJA.search(text)
    place = Place(str(path), text.count("\n", 0, first.start() if first else 0) + 1)
    fix = "render it, and check the result"
    return Finding(place, "note", "template", "a Jinja template, not a config or code yet", fix)
