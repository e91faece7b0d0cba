"""Makes the written project pass ruff, without changing what its code does."""

import ast
import glob
import importlib.util
import json
import os
import subprocess
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from bridge.errors import BridgeError
from bridge.migration.code.modules import Module
from bridge.migration.code.source import Source


def tidy(folder: Path, generated: Iterable[str]) -> bool:
    """Sort imports, format, and write `ruff.toml`. False if ruff is not installed.

    Findings in the user's files are listed there, not fixed. Those in `generated` stay findings.
    """
    folder = folder.resolve()
    sources = {file.relative_to(folder).as_posix(): Source.read(file) for file in _files(folder)}
    unreadable = [name for name, it in sources.items() if not _is_utf8(it.content)]
    names = [name for name in sources if name not in unreadable]
    ignores: dict[str, set[str]] = {}
    has_ruff = importlib.util.find_spec("ruff") is not None
    if has_ruff:
        ours = set(generated)
        sortable = [it for it in names if not _order_matters(sources[it], sources.values())]
        _ruff(folder, sortable, "check", "--select=I001", "--fix-only")
        _ruff(folder, names, "check", "--select=RUF022", "--fix-only")
        _ruff(folder, names, "format")
        ignores = _findings(folder, [name for name in names if name not in ours])
    (folder / "ruff.toml").write_text(_config(unreadable, ignores), encoding="utf-8")
    return has_ruff


def _files(top: Path) -> list[Path]:
    paths = (Path(folder, name) for folder, _, names in os.walk(top) for name in names)
    return sorted(it for it in paths if it.suffix == ".py" and not it.is_symlink())


def _is_utf8(content: bytes) -> bool:
    return content.decode(errors="ignore").encode() == content


def _order_matters(source: Source, everything: Iterable[Source]) -> bool:
    """Imports may shadow each other, and a package's modules may take names from its first ones."""
    imports = [it for it in source.tree.body if isinstance(it, ast.Import | ast.ImportFrom)]
    origins = {
        (alias.asname or alias.name, getattr(it, "module", None), alias.name)
        for it in imports
        for alias in it.names
    }
    bound = Counter(name for name, _, _ in origins)
    if "*" in bound or max(bound.values(), default=1) > 1:
        return True
    folder = source.path.parent
    return source.path.name == "__init__.py" and any(
        Module(None, (folder,)).child(alias.name) is None
        for other in everything
        if other is not source and folder in other.path.parents
        for it in other.tree.body
        if isinstance(it, ast.ImportFrom) and _names_package(it, other.path, folder)
        for alias in it.names
    )


def _names_package(statement: ast.ImportFrom, file: Path, package: Path) -> bool:
    if statement.module:
        return statement.module.rpartition(".")[2] == package.name
    return package in file.parents[statement.level - 1 : statement.level]


def _ruff(folder: Path, files: Collection[str], *words: str) -> str:
    if not files:
        return ""
    command = [_ruff_program(), *words, "--isolated", "--no-cache", "--", *files]
    done = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8", check=False)
    if done.returncode:
        raise BridgeError(f"ruff could not tidy the project:\n{done.stderr.strip()}", where=folder)
    return done.stdout


def _ruff_program() -> str:
    """What `python -m ruff` starts. Python itself would import the project's `types.py` there."""
    return os.fsdecode(importlib.import_module("ruff.__main__").find_ruff_bin())


def _findings(folder: Path, files: Collection[str]) -> dict[str, set[str]]:
    found = defaultdict(set)
    for it in json.loads(
        _ruff(folder, files, "check", "--exit-zero", "--output-format=json") or "[]"
    ):
        found[Path(it["filename"]).relative_to(folder).as_posix()].add(it["code"])
    return found


def _config(unreadable: Collection[str], ignores: Mapping[str, Collection[str]]) -> str:
    lines = ["# Ruff's default rules, whatever the folders above set.", 'include = ["*.py"]']
    if unreadable:
        patterns = ", ".join(map(_pattern, unreadable))
        lines += ["# Ruff reads only UTF-8.", f"extend-exclude = [{patterns}]"]
    if ignores:
        lines += ["", "[lint.per-file-ignores]"]
        lines += [
            "# Findings in code that was copied as it stood. Mend them, then delete the line."
        ]
        lines += [f"{_pattern(it)} = {json.dumps(sorted(ignores[it]))}" for it in sorted(ignores)]
    return "\n".join([*lines, ""])


def _pattern(name: str) -> str:
    """A TOML string that matches this file alone."""
    escaped = glob.escape(name).replace("{", "[{]").replace("}", "[}]")
    return json.dumps(escaped if "/" in name else f"./{escaped}", ensure_ascii=False)
