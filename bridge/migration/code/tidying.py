"""Makes the written project pass ruff, without changing what its code does."""

import glob
import importlib.util
import json
import os
import subprocess
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from bridge.errors import BridgeError

CREDIT = "# From catalyst-lightning-bridge, under the Apache License 2.0."
"""The first line of a module that holds copies of bridge's definitions."""

_OLDEST_PYTHON = "py310"


def tidy(folder: Path, generated: Iterable[str]) -> bool:
    """Format what we wrote, and write `ruff.toml`. False if ruff is not installed.

    The user's files stay as they are, and their findings are listed there. Ours stay findings.
    """
    folder, generated = folder.resolve(), set(generated)
    contents = {file.relative_to(folder).as_posix(): file.read_bytes() for file in _files(folder)}
    unreadable = [name for name, content in contents.items() if not _is_utf8(content)]
    ours = [
        name
        for name, content in contents.items()
        if name in generated or content.startswith(CREDIT.encode())
    ]
    theirs = [name for name in contents if name not in (*ours, *unreadable)]
    ignores: dict[str, set[str]] = {}
    has_ruff = importlib.util.find_spec("ruff") is not None
    if has_ruff:
        _ruff(folder, ours, "check", "--select=I001,RUF022,UP034", "--fix-only")
        _ruff(folder, ours, "format")
        ignores = _findings(folder, theirs)
    (folder / "ruff.toml").write_text(_config(unreadable, theirs, ignores), encoding="utf-8")
    return has_ruff


def formatted(source: str) -> str:
    """Generated code that goes into a file of the user's, which `tidy` leaves alone."""
    if importlib.util.find_spec("ruff") is None:
        return source
    command = [_ruff_program(), "format", "--isolated", "--no-cache", "-"]
    return subprocess.check_output(command, input=source, encoding="utf-8")


def _files(top: Path) -> list[Path]:
    paths = (Path(folder, name) for folder, _, names in os.walk(top) for name in names)
    return sorted(path for path in paths if path.suffix == ".py" and not path.is_symlink())


def _is_utf8(content: bytes) -> bool:
    return content.decode(errors="ignore").encode() == content


def _ruff(folder: Path, files: Collection[str], *words: str) -> str:
    if not files:
        return ""
    options = ["--isolated", "--no-cache", f"--target-version={_OLDEST_PYTHON}"]
    command = [_ruff_program(), *words, *options, "--", *files]
    done = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8", check=False)
    if done.returncode:
        raise BridgeError(f"ruff could not tidy the project:\n{done.stderr.strip()}", where=folder)
    return done.stdout


def _ruff_program() -> str:
    """What `python -m ruff` starts. Python itself would import the project's `types.py` there."""
    return os.fsdecode(importlib.import_module("ruff.__main__").find_ruff_bin())


def _findings(folder: Path, files: Collection[str]) -> dict[str, set[str]]:
    found = defaultdict(set)
    for finding in json.loads(
        _ruff(folder, files, "check", "--exit-zero", "--output-format=json") or "[]"
    ):
        found[Path(finding["filename"]).relative_to(folder).as_posix()].add(finding["code"])
    return found


def _config(
    unreadable: Collection[str],
    unformatted: Collection[str],
    ignores: Mapping[str, Collection[str]],
) -> str:
    lines = ["# Ruff's default rules, whatever the folders above set.", 'include = ["*.py"]']
    lines += [f'target-version = "{_OLDEST_PYTHON}"']
    if unreadable:
        patterns = ", ".join(map(_pattern, unreadable))
        lines += ["# Ruff reads only UTF-8.", f"extend-exclude = [{patterns}]"]
    if unformatted:
        lines += ["", "[format]", "# Copied with the formatting that they had.", "exclude = ["]
        lines += [*(f"    {_pattern(name)}," for name in unformatted), "]"]
    if ignores:
        lines += ["", "[lint.per-file-ignores]"]
        lines += [
            "# Findings in code that was copied as it stood. Mend them, then delete the line."
        ]
        lines += [
            f"{_pattern(name)} = {json.dumps(sorted(ignores[name]))}" for name in sorted(ignores)
        ]
    return "\n".join([*lines, ""])


def _pattern(name: str) -> str:
    """A TOML string that matches this file alone."""
    escaped = glob.escape(name).replace("{", "[{]").replace("}", "[}]")
    return json.dumps(escaped if "/" in name else f"./{escaped}", ensure_ascii=False)
